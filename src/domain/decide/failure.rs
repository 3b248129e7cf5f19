//! Retry or give up: applies the policy's rules, budgets, ceilings, deadlines and throttle to a failure.

use std::time::Duration;

use super::second_opinion::Suspicions;
use crate::domain::engines::account::MAX_REFUNDS;
use crate::domain::engines::{self, EnginesLimit, Rules};
use crate::domain::explain::{self, Grounds, Note, Refusal};
use crate::domain::expression::Variables;
use crate::domain::history::{Answer, Balance, Budget, Failure, SecondOpinion, Tally};
use crate::domain::observe::{DELETED, Evidence, Finding, Observation};
use crate::domain::outage::Outage;
use crate::domain::policy::{Action, Policy, Rule};
use crate::domain::report::{AttemptReport, ObservedReport};
use crate::domain::throttle::{Bucket, Throttle};
use crate::domain::time::{after, elapsed};
use crate::domain::{Cause, Delivery, Fault, Rerun, Verdict};

/// A run gives up after this many failures, under any policy.
pub(super) const MAX_FAILURES: u32 = 1000;

/// The same for a node with many places, as far as a Job's account can go.
pub(super) fn most_failures(report: &AttemptReport) -> u32 {
    report.for_all_places(MAX_FAILURES).min(MAX_REFUNDS as u32)
}

pub(super) struct Case<'a> {
    pub observed: &'a ObservedReport,
    /// These two are the report's, with what history adds.
    pub observation: &'a Observation,
    pub finding: &'a Finding,
    /// Of the failures before this one.
    pub tally: &'a Tally,
    pub suspicions: &'a Suspicions<'a>,
    pub throttle: Option<Throttle>,
    /// The one that it failed in.
    pub outage: Option<&'a Outage>,
    /// Jitter, from 0 to 1.
    pub draw: f64,
}

/// The terms on which a retry could be had.
struct Terms {
    budget: Budget,
    /// What the engine would charge by itself.
    engines_budget: Budget,
    /// It counts as it would without retryd, so no limit of retryd's ends the step.
    is_left_to_the_engine: bool,
    /// The engine's, if its back-off applies.
    delay: Option<Duration>,
    veto: Option<Refusal>,
    second_opinion: Option<SecondOpinion>,
    notes: Vec<Note>,
}

impl Terms {
    fn new(budget: Budget) -> Self {
        let engines_budget = Budget::User;
        Self {
            budget,
            engines_budget,
            is_left_to_the_engine: false,
            delay: None,
            veto: None,
            second_opinion: None,
            notes: Vec::new(),
        }
    }

    fn leave_to_the_engine(&mut self, why: Note) {
        if self.budget != self.engines_budget {
            self.budget = self.engines_budget.clone();
            self.is_left_to_the_engine = true;
            self.notes.push(why);
        }
    }
}

impl Case<'_> {
    /// Fills in the answer, and takes the token for a retry.
    pub(super) fn decide(&self, answer: &mut Answer, bucket: &mut Bucket) {
        let report = &self.observed.report;
        let evidence = self.evidence();
        let rule = if self.is_retryds_doing() {
            None
        } else {
            matching_rule(report, self.finding, self.tally, &mut answer.warnings)
        };
        let finding = reclassified(self.finding, rule);
        let mut terms = self.terms(&finding, rule);
        if self.was_deleted_on_purpose(&finding) && !rule.is_some_and(Rule::asks_for_a_retry) {
            terms.leave_to_the_engine(Note::DeletedOnPurpose);
        }
        self.require_consent(&mut terms);
        self.defer_to_the_engines_limit(&mut terms, answer);

        let failures = self.tally.spent(&terms.budget).saturating_add(1);
        let balance = match terms.budget {
            Budget::User => {
                answer.user_budget.failures = failures;
                answer.user_budget
            }
            Budget::System => {
                answer.system_budget.failures = failures;
                answer.system_budget
            }
            Budget::Rule(_) | Budget::Free => Balance { failures, limit: rule.and_then(|rule| rule.limit) },
        };
        let written_backoff = rule.and_then(|rule| rule.backoff).or(self.policy().backoff);
        let delay = match (written_backoff, terms.delay) {
            _ if self.is_retryds_doing() => Duration::ZERO,
            (None, Some(engines)) => engines,
            (backoff, _) => backoff.unwrap_or_default().wait(failures, self.draw),
        };
        let is_the_engines_to_end = terms.is_left_to_the_engine || terms.budget == Budget::System;
        let limit = balance.limit.filter(|_| !(is_the_engines_to_end && self.engine_has_a_limit()));
        let spent = limit.filter(|limit| failures > *limit).map(|limit| Refusal::BudgetSpent { limit });
        let refusal = self.bound_reached(delay).or(terms.veto).or(spent);
        let user_limit = match report.engines_limit {
            EnginesLimit::Known(limit) => Some(limit),
            EnginesLimit::Unknown | EnginesLimit::None => balance.limit,
        };
        answer.second_opinion = terms.second_opinion;
        if refusal.is_none() && terms.second_opinion == Some(SecondOpinion::Asked) {
            terms.notes.push(Note::SecondOpinion);
        }
        let is_hopeless = matches!(refusal, Some(Refusal::Hopeless | Refusal::Confirmed));
        let spared_retries = is_hopeless && user_limit.is_some_and(|limit| failures <= limit);
        // An unmodified engine has a back-off of its own, so retryd's default is not added to that.
        let delay = if report.can_be_held && written_backoff.is_none() { Duration::ZERO } else { delay };
        let own_wait = refusal.is_none().then(|| self.throttled(delay, finding.cause, bucket));
        let outage_hold = self.outage_hold(&terms.budget);
        let retry_after = own_wait.map(|wait| wait.max(outage_hold));
        let is_held = !outage_hold.is_zero() || (report.can_be_held && own_wait > Some(Duration::ZERO));
        terms.notes.extend(
            self.outage.map(|outage| Note::InAnOutage { name: outage.name.clone(), summary: outage.summary() }),
        );
        terms.notes.extend((!answer.refunded.is_empty()).then_some(Note::Refunded(answer.refunded.len() as u32)));
        let failure = Failure {
            fault: finding.fault,
            cause: finding.cause,
            rule: rule.map_or_else(|| finding.rule.to_string(), |rule| rule.name.clone()),
            charged: terms.budget,
            spared_retries,
            // A stamp cannot carry a delay.
            retry_after: retry_after
                .filter(|_| is_held || (answer.delivery != Delivery::Stamped && !report.can_be_held)),
            held_at_least: own_wait.filter(|_| is_held),
            throttled: own_wait.is_some_and(|wait| wait > delay),
            delete_pod: answer.delivery != Delivery::Stamped
                && evidence.has_pod
                && !evidence.pod.status.is_terminal()
                && !evidence.pod_is_gone,
            may_still_be_running: finding.cause == Cause::HostLost && evidence.may_still_be_running(),
        };
        answer.verdict = if refusal.is_some() { Verdict::GiveUp } else { Verdict::Retry };
        answer.explanation = explain::verdict(&Grounds {
            observation: self.observation,
            finding: self.finding,
            failure: &failure,
            delivery: answer.delivery,
            balance,
            engine_has_a_limit: self.engine_has_a_limit(),
            refusal: refusal.as_ref(),
            notes: &terms.notes,
            grows_memory: self.policy().remedies.memory.is_some(),
            was_protected: evidence.pod.is_protected_from_eviction(),
        });
        answer.notify.clone_from(&self.policy().notify);
        answer.failure = Some(failure);
    }

    /// Work that may have begun is run again only as its owner allows, whatever a rule says.
    fn require_consent(&self, terms: &mut Terms) {
        let report = &self.observed.report;
        match report.rerun() {
            _ if self.observation.work_had_not_begun => {}
            Rerun::Never => terms.veto = Some(Refusal::NoRerun),
            Rerun::IfAllowed if !report.allows_a_retry() => terms.leave_to_the_engine(Note::NoRetryAllowed),
            Rerun::IfAllowed | Rerun::Always => {}
        }
    }

    /// A Job or an Argo step has a limit of its own, which stays the user's. No default of retryd's may end it sooner.
    fn defer_to_the_engines_limit(&self, terms: &mut Terms, answer: &mut Answer) {
        if !self.engine_has_a_limit() {
            return;
        }
        if self.policy().user_limit.is_none() && self.policy().engine.is_none() {
            answer.user_budget.limit = None;
        }
        let report = &self.observed.report;
        let system_is_spent =
            answer.system_budget.limit.is_some_and(|limit| self.tally.spent(&Budget::System) >= limit);
        let none_is_left =
            (terms.budget == Budget::System && system_is_spent) || self.tally.failures >= most_failures(report);
        if report.is_refunded.map_or(none_is_left, |is_refunded| !is_refunded) && terms.budget != Budget::User {
            terms.budget = Budget::User;
            terms.notes.push(Note::NoFreeRetryLeft);
        }
        if self.evidence().was_deleted_at_its_owners_deadline() {
            terms.veto = Some(Refusal::ByEngine("its owner's activeDeadlineSeconds has passed".into()));
        }
    }

    /// Deleting its pod is how people stop a Job.
    fn was_deleted_on_purpose(&self, finding: &Finding) -> bool {
        self.engine_has_a_limit()
            && finding.rule == DELETED
            && finding.cause != Cause::Drained
            && !self.is_retryds_doing()
    }

    fn engine_has_a_limit(&self) -> bool {
        self.observed.report.engines_limit != EnginesLimit::None
    }

    /// No rule, budget or ceiling may charge the step for it, but the stop switch still holds.
    fn is_retryds_doing(&self) -> bool {
        self.observed.report.is_stranded_by_retryd() && !self.evidence().outcome.permanent
    }

    fn policy(&self) -> &Policy {
        &self.observed.report.policy
    }

    fn evidence(&self) -> &Evidence {
        &self.observed.report.evidence
    }

    fn terms(&self, finding: &Finding, rule: Option<&Rule>) -> Terms {
        if self.is_retryds_doing() {
            let notes = vec![Note::CausedByRetryd];
            return Terms { delay: Some(Duration::ZERO), notes, ..Terms::new(Budget::Free) };
        }
        let mut terms = match &self.policy().engine {
            Some(engine) => self.engines_terms(engine.as_ref(), finding, rule.is_some_and(|rule| rule.fault.is_some())),
            None => self.own_terms(finding),
        };
        if let Some(rule) = rule {
            if rule.limit.is_some() {
                terms.budget = Budget::Rule(rule.name.clone());
            }
            if rule.action == Some(Action::GiveUp) {
                terms.veto = Some(Refusal::ByRule(rule.name.clone()));
            } else if rule.asks_for_a_retry() {
                terms.veto = None;
            }
        }
        if self.evidence().outcome.permanent {
            terms.veto = Some(Refusal::Permanent);
        }
        terms
    }

    fn own_terms(&self, finding: &Finding) -> Terms {
        let mut terms = Terms::new(finding.fault.into());
        // These engines delete no pod that cannot start. A person does, after mending what it lacked.
        let is_stamped = self.observed.report.delivery == Delivery::Stamped || self.engine_has_a_limit();
        let is_mended = is_stamped && self.evidence().pod.metadata.deletion_timestamp.is_some();
        if !finding.cause.is_hopeless(finding.fault) || is_mended {
            return terms;
        }
        terms.second_opinion = finding.is_a_suspicion().then(|| self.suspicions.judge(self.observation, finding));
        terms.veto = match terms.second_opinion {
            None => Some(Refusal::Hopeless),
            Some(SecondOpinion::Confirmed) => Some(Refusal::Confirmed),
            Some(SecondOpinion::Asked | SecondOpinion::Refuted) => None,
        };
        terms
    }

    /// Setting `system_limit` on top of an engine's rules splits the budgets by retryd's own fault.
    fn engines_terms(&self, engine: &dyn Rules, finding: &Finding, a_rule_set_the_fault: bool) -> Terms {
        let ruling = engine.rule(self.evidence(), finding, self.tally);
        let is_split = self.policy().system_limit.is_some();
        let is_spared = is_split && finding.fault == Fault::System;
        let budget = if ruling.budget == Budget::Free && !is_spared {
            Budget::Free
        } else if is_split || (a_rule_set_the_fault && finding.fault == Fault::User) {
            finding.fault.into()
        } else {
            ruling.budget.clone()
        };
        let mut notes = vec![Note::EngineReads(ruling.reading)];
        if finding.fault == Fault::System && budget == Budget::User {
            notes.push(Note::EngineChargesTheUser(engine.name()));
        }
        let veto = ruling.veto.filter(|veto| veto.is_chosen || !is_spared).map(|veto| Refusal::ByEngine(veto.why));
        Terms { engines_budget: ruling.budget, delay: Some(ruling.delay), veto, notes, ..Terms::new(budget) }
    }

    /// The bounds that hold over all budgets and rules.
    fn bound_reached(&self, delay: Duration) -> Option<Refusal> {
        let policy = self.policy();
        if self.tally.failures >= MAX_FAILURES && !self.engine_has_a_limit() {
            return Some(Refusal::TooManyFailures(MAX_FAILURES));
        }
        let spent = if self.is_retryds_doing() { 0 } else { self.tally.spent_in_all() };
        if let Some(ceiling) =
            policy.retry_ceiling.filter(|ceiling| spent >= self.observed.report.for_all_places(*ceiling))
        {
            return Some(Refusal::Ceiling(ceiling));
        }
        let since_finish = elapsed(self.evidence().finish_time(), self.evidence().now);
        if self.time_left().is_some_and(|left| left <= delay.max(since_finish)) {
            return policy.deadline.map(Refusal::Deadline);
        }
        let wasted = self.tally.wasted.saturating_add(self.observed.observation.run_time());
        let allowed = policy.max_wasted_time.filter(|allowed| wasted >= *allowed)?;
        Some(Refusal::TimeWasted { wasted, allowed })
    }

    /// From this attempt's finish to the policy's deadline.
    fn time_left(&self) -> Option<Duration> {
        let deadline = self.policy().deadline?;
        let finish = self.evidence().finish_time();
        let began = self.tally.began(self.evidence()).unwrap_or(finish);
        Some(elapsed(finish, after(began, deadline)))
    }

    /// Like the throttle, it leaves half the time before the deadline for the retry to run in.
    fn outage_hold(&self, budget: &Budget) -> Duration {
        let report = &self.observed.report;
        let can_wait =
            (report.delivery == Delivery::Answered || report.can_be_held) && self.policy().charges_by_fault();
        let Some(outage) = self.outage.filter(|_| can_wait && *budget != Budget::User) else { return Duration::ZERO };
        let hold = outage.hold(self.observed.ended(), self.draw);
        self.time_left().map_or(hold, |left| hold.min(left / 2))
    }

    /// The throttle only lengthens a wait, and leaves half the time before the deadline for the retry to run in.
    fn throttled(&self, delay: Duration, cause: Cause, bucket: &mut Bucket) -> Duration {
        let Some(throttle) = &self.throttle else { return delay };
        let from_now = throttle.take(bucket, cause, self.observed.received, self.draw);
        if from_now.is_zero() {
            return delay;
        }
        let from_finish = elapsed(self.evidence().finish_time(), after(self.evidence().now, from_now));
        self.time_left().map_or(from_finish, |left| from_finish.min(left / 2)).max(delay)
    }
}

pub(super) fn matching_rule<'a>(
    report: &'a AttemptReport,
    finding: &Finding,
    tally: &Tally,
    warnings: &mut Vec<String>,
) -> Option<&'a Rule> {
    let evidence = &report.evidence;
    let variables = || Variables::of(&engines::last_retry(evidence, finding), evidence, finding, tally.failures);
    for rule in &report.policy.rules {
        match rule.matches(evidence, finding, variables) {
            Ok(true) => return Some(rule),
            Ok(false) => {}
            Err(problem) => {
                let name = &rule.name;
                warnings.push(format!("Rule {name} was passed over, because its expression fails: {problem}."));
            }
        }
    }
    None
}

/// A new cause brings its usual fault, unless the rule sets that too.
fn reclassified(finding: &Finding, rule: Option<&Rule>) -> Finding {
    let mut finding = finding.clone();
    if let Some(rule) = rule {
        finding.fault = rule.fault.or(rule.cause.map(Cause::usual_fault)).unwrap_or(finding.fault);
        finding.cause = rule.cause.unwrap_or(finding.cause);
    }
    finding
}
