//! Retry or give up: applies the policy's rules, budgets, ceilings and deadlines to a failure, and says why.

use std::time::Duration;

use super::{MAX_ATTEMPTS, Report};
use crate::domain::attempt::{AFTER_EVIDENCE, Answer, Balance, Failure};
use crate::domain::classify::Finding;
use crate::domain::engine::Limits;
use crate::domain::history::{Budget, Tally};
use crate::domain::policy::{Action, DEFAULT_SYSTEM_LIMIT, DEFAULT_USER_LIMIT, Policy, Rule};
use crate::domain::remedy::protection::{DID_NOT_HOLD, guards_against, is_protected};
use crate::domain::text::count;
use crate::domain::time::{after, elapsed, show_duration};
use crate::domain::{Cause, Fault, Verdict};

pub(super) struct Case<'a> {
    pub report: &'a Report,
    pub tally: &'a Tally,
    /// The run's attempts, this one included.
    pub attempts: u32,
    pub draw: f64,
}

/// The terms on which a retry could be had.
struct Terms {
    budget: Budget,
    /// The engine's, if its back-off applies.
    delay: Option<Duration>,
    veto: Option<String>,
    notes: Vec<String>,
}

/// The limits in force: the policy's own, its engine's, or the defaults.
pub fn limits(policy: &Policy) -> Limits {
    let defaults = Limits { user: Some(DEFAULT_USER_LIMIT), system: Some(DEFAULT_SYSTEM_LIMIT) };
    let base = policy.engine.as_ref().map_or(defaults, |engine| engine.limits());
    let capped = |limit: Option<u32>| limit.into_iter().chain(policy.retry_ceiling).min();
    Limits { user: capped(policy.user_limit.or(base.user)), system: capped(policy.system_limit.or(base.system)) }
}

impl Case<'_> {
    pub(super) fn judge(&self, mut finding: Finding, answer: &mut Answer) {
        let (policy, evidence) = (&*self.report.policy, &self.report.evidence);
        let rule = self.matching_rule(&finding, &mut answer.warnings);
        if let Some(rule) = rule {
            finding.fault = rule.fault.or(rule.cause.map(Cause::usual_fault)).unwrap_or(finding.fault);
            finding.cause = rule.cause.unwrap_or(finding.cause);
        }
        let terms = self.terms(&finding, rule);
        let failures = self.tally.spent(&terms.budget).saturating_add(1);
        let mut own = Balance { failures, limit: rule.and_then(|rule| rule.limit) };
        let balance = match terms.budget {
            Budget::User => &mut answer.user_budget,
            Budget::System => &mut answer.system_budget,
            Budget::Rule(_) | Budget::Free => &mut own,
        };
        balance.failures = failures;
        let balance = *balance;
        let delay = match (rule.and_then(|rule| rule.backoff).or(policy.backoff), terms.delay) {
            (None, Some(engines)) => engines,
            (backoff, _) => backoff.unwrap_or_default().wait(failures, self.draw),
        };
        let refusal = self.bound_reached(delay).or(terms.veto).or_else(|| exhausted(&terms.budget, balance));
        let wait = self.throttled(delay);

        let rule_name = rule.map_or(finding.rule, |rule| &rule.name);
        let Finding { evidence: seen, cause, fault, .. } = &finding;
        let mut sentences = vec![format!("{seen}.{AFTER_EVIDENCE}{cause}, a {fault} fault (rule {rule_name}).")];
        sentences.extend(terms.notes);
        sentences.push(match &refusal {
            Some(why) => format!("Give up: {why}."),
            None => grant(wait, wait > delay, &terms.budget, balance),
        });
        let delete_pod = evidence.has_pod && !evidence.pod.status.is_terminal() && !evidence.pod_is_gone;
        let may_still_be_running = finding.cause == Cause::HostLost && evidence.may_still_be_running();
        sentences.extend(
            may_still_be_running.then(|| "The host is unreachable, so the attempt may still be running there.".into()),
        );
        sentences.extend((guards_against(finding.cause) && is_protected(&evidence.pod)).then(|| DID_NOT_HOLD.into()));
        sentences.push(finding.cause.advice(finding.fault).into());

        answer.verdict = if refusal.is_some() { Verdict::GiveUp } else { Verdict::Retry };
        answer.explanation = sentences.join(" ");
        answer.failure = Some(Failure {
            fault: finding.fault,
            cause: finding.cause,
            rule: rule_name.into(),
            charged: terms.budget,
            retry_after: refusal.is_none().then_some(wait),
            throttled: refusal.is_none() && wait > delay,
            delete_pod,
            may_still_be_running,
        });
    }

    fn matching_rule(&self, finding: &Finding, warnings: &mut Vec<String>) -> Option<&Rule> {
        self.report.policy.rules.iter().find(|rule| {
            rule.matches(&self.report.evidence, finding, self.tally.failures).unwrap_or_else(|problem| {
                warnings.push(format!("Rule {} was passed over, because its expression fails: {problem}.", rule.name));
                false
            })
        })
    }

    fn terms(&self, finding: &Finding, rule: Option<&Rule>) -> Terms {
        let mut terms = self.base_terms(finding, rule.is_some_and(|rule| rule.fault.is_some()));
        if let Some(rule) = rule {
            if rule.limit.is_some() {
                terms.budget = Budget::Rule(rule.name.clone());
            }
            if rule.action == Some(Action::GiveUp) {
                terms.veto = Some(format!("rule {} says so", rule.name));
            } else if rule.asks_for_a_retry() {
                terms.veto = None;
            }
        }
        if self.report.evidence.outcome.permanent {
            terms.veto = Some("the engine calls the failure permanent".into());
        }
        terms
    }

    /// The terms before a policy's rule has its say.
    fn base_terms(&self, finding: &Finding, fault_is_ruled: bool) -> Terms {
        let policy = &self.report.policy;
        let Some(engine) = &policy.engine else {
            let is_hopeless =
                matches!((finding.cause, finding.fault), (Cause::BadSpec, _) | (Cause::ImagePull, Fault::User));
            let veto = is_hopeless.then(|| "a retry would fail in the same way".into());
            return Terms { budget: finding.fault.into(), delay: None, veto, notes: Vec::new() };
        };
        let ruling = engine.rule(&self.report.evidence, finding, self.tally);
        if self.report.is_stranded_by_retryd() {
            let notes = vec!["retryd's placement caused this, so it is not charged.".into()];
            return Terms { budget: Budget::Free, delay: Some(Duration::ZERO), veto: None, notes };
        }
        let is_split = policy.system_limit.is_some();
        let spared = is_split && finding.fault == Fault::System;
        let budget = match ruling.budget {
            Budget::Free if !spared => Budget::Free,
            _ if is_split => finding.fault.into(),
            _ if fault_is_ruled && finding.fault == Fault::User => Budget::User,
            engines => engines,
        };
        let mut notes = vec![format!("{}.", ruling.reading)];
        if finding.fault == Fault::System && budget == Budget::User {
            notes.push(format!(
                "The rules of {} charge the user for the cluster's fault; set system_limit to stop that.",
                engine.name()
            ));
        }
        let veto = ruling.veto.filter(|veto| veto.is_chosen || !spared).map(|veto| veto.why);
        Terms { budget, delay: Some(ruling.delay), veto, notes }
    }

    /// The bounds that hold over all budgets and rules.
    fn bound_reached(&self, delay: Duration) -> Option<String> {
        let (policy, evidence) = (&self.report.policy, &self.report.evidence);
        let finish = evidence.finish_time();
        let wasted = self
            .tally
            .wasted
            .saturating_add(evidence.start_time().map(|start| elapsed(start, finish)).unwrap_or_default());
        if self.attempts > MAX_ATTEMPTS {
            return Some(format!("the run has had {MAX_ATTEMPTS} attempts"));
        }
        if let Some(ceiling) = policy.retry_ceiling.filter(|ceiling| self.tally.spent_in_all() >= *ceiling) {
            return Some(format!("the operator's ceiling of {} is reached", count(ceiling, "retry", "retries")));
        }
        if self.time_left().is_some_and(|left| left <= delay.max(elapsed(finish, evidence.now))) {
            return Some(format!("the retry would start after the deadline of {}", show_duration(policy.deadline?)));
        }
        let most = policy.max_wasted_time.filter(|most| wasted >= *most)?;
        Some(format!("failed attempts have run for {}, and {} is allowed", show_duration(wasted), show_duration(most)))
    }

    /// From this attempt's finish to the policy's deadline.
    fn time_left(&self) -> Option<Duration> {
        let evidence = &self.report.evidence;
        let began = self.tally.began(evidence).unwrap_or_else(|| evidence.finish_time());
        Some(elapsed(evidence.finish_time(), after(began, self.report.policy.deadline?)))
    }

    /// The throttle only lengthens a wait, and leaves half the time before the deadline for the retry to run in.
    fn throttled(&self, delay: Duration) -> Duration {
        let Report { evidence, throttle_wait, .. } = self.report;
        if throttle_wait.is_zero() {
            return delay;
        }
        let asked = elapsed(evidence.finish_time(), after(evidence.now, *throttle_wait));
        self.time_left().map_or(asked, |left| asked.min(left / 2)).max(delay)
    }
}

fn budget_name(budget: &Budget) -> String {
    match budget {
        Budget::User => "the user budget".into(),
        Budget::System => "the system budget".into(),
        Budget::Rule(name) => format!("the budget of rule {name}"),
        Budget::Free => "no budget".into(),
    }
}

fn exhausted(budget: &Budget, balance: Balance) -> Option<String> {
    let limit = balance.limit.filter(|limit| balance.failures > *limit)?;
    Some(match limit {
        0 => format!("{} allows no retries", budget_name(budget)),
        _ => format!("{} of {} is spent", budget_name(budget), count(limit, "retry", "retries")),
    })
}

fn grant(wait: Duration, throttled: bool, budget: &Budget, balance: Balance) -> String {
    let when = if wait.is_zero() { "at once".into() } else { format!("after {}", show_duration(wait)) };
    let why = if throttled { " (the throttle is holding back this workload's retries)" } else { "" };
    match (balance.remaining(), balance.limit) {
        (Some(left), Some(limit)) => format!("Retry {when}{why}; {} has {left} of {limit} left.", budget_name(budget)),
        _ => format!("Retry {when}{why}, charged to {}.", budget_name(budget)),
    }
}
