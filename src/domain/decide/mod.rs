//! From a report and its node's history to an answer, and to the record that must be stored before it is sent.

mod facts;
mod judgement;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use judgement::limits;

use super::attempt::{Answer, Attempt, Balance};
use super::classify::{Evidence, Finding, Reading, STUCK, classify, diagnose, is_stranded_by_retryd};
use super::engine::{Engine, Progress};
use super::history::{Counts, History, Tally};
use super::invalid::check_length;
use super::key::check_name;
use super::policy::{Mode, Policy};
use super::{Cause, Fault, Invalid, NodeKey, Verdict};

/// A run gives up after this many attempts, under any policy.
pub const MAX_ATTEMPTS: u32 = 1000;
/// A caller that goes on regardless is still answered, but no longer fills the store.
const MAX_STORED_ATTEMPTS: usize = 2000;
const MAX_EVENTS: usize = 5000;
const RECHECK: Duration = Duration::from_secs(30);

/// One caller's account of one attempt.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub key: NodeKey,
    pub run: i64,
    pub attempt: Option<u32>,
    pub prior: Counts,
    pub evidence: Evidence,
    /// Empty to derive it from the pod.
    pub workload: String,
    pub policy: Arc<Policy>,
    /// By a clock that the server trusts.
    pub recorded_time: Timestamp,
    /// The least wait that the throttle allows a retry, from `evidence.now`.
    pub throttle_wait: Duration,
    /// It comes from the watcher, which knows nothing of runs.
    pub is_observed: bool,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub attempt: Attempt,
    pub replayed: bool,
    /// The attempt is new or corrected, and must be stored before the answer is sent.
    pub must_store: bool,
}

impl Report {
    /// An engine with one counter has charged the user for the system's failures too.
    fn prior_as_charged(&self) -> Counts {
        let has_one_counter =
            self.policy.system_limit.is_none() && self.policy.engine.as_ref().is_some_and(Engine::has_one_counter);
        if has_one_counter { Counts { user: self.prior.total(), system: 0 } } else { self.prior }
    }

    /// retryd's own cautious exclusion left the pod no host, which would not have happened to the engine alone.
    pub fn is_stranded_by_retryd(&self) -> bool {
        self.policy.placement.mode != Mode::Required && is_stranded_by_retryd(&self.evidence.pod)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let evidence = &self.evidence;
        self.key.validate()?;
        if self.attempt.is_none() && evidence.pod_uid().is_empty() {
            return Err(Invalid::new(
                "attempt",
                "is absent, and there is no pod UID; send either, so that a repeat is known",
            ));
        }
        evidence.pod.check_size().map_err(|error| error.within("pod"))?;
        check_length("events", evidence.events.len(), MAX_EVENTS)?;
        let (pod, outcome) = (&evidence.pod, &evidence.outcome);
        [
            ("workload", &self.workload),
            ("pod.metadata.name", &pod.metadata.name),
            ("pod.metadata.uid", &pod.metadata.uid),
            ("pod.spec.nodeName", &pod.spec.node_name),
            ("outcome.host", &outcome.host),
            ("outcome.pod_uid", &outcome.pod_uid),
        ]
        .into_iter()
        .try_for_each(|(field, name)| check_name(field, name))?;
        let Some(host) = &evidence.host else { return Ok(()) };
        check_name("host.metadata.name", host.name())?;
        check_name("host.metadata.uid", &host.metadata.uid)?;
        if !host.name().is_empty() && host.name() != evidence.host_name() {
            let problem = format!("is not {:?}, where the attempt ran; send that Node, or none", evidence.host_name());
            return Err(Invalid::new("host.metadata.name", problem));
        }
        Ok(())
    }
}

/// The first verdict for an attempt wins; see "Repeats and gaps" in docs/api.md.
pub fn decide(report: &Report, history: &History) -> Decision {
    let Some(stored) = stored_match(report, history) else {
        let number = report.attempt.unwrap_or_else(|| history.next_number(report.run));
        let attempt = judge(report, history, report.run, number);
        let has_room = history.run(report.run).count() < MAX_STORED_ATTEMPTS;
        return Decision { must_store: attempt.answer.verdict != Verdict::Wait && has_room, attempt, replayed: false };
    };
    if stored.answer.verdict == Verdict::Succeeded && report.evidence.outcome.fault.is_some() {
        let mut attempt = Attempt { replaces: Some(stored.seq), ..judge(report, history, stored.run, stored.number) };
        attempt.facts.complete_from(&stored.facts);
        return Decision { attempt, replayed: false, must_store: true };
    }
    let mut attempt = stored.clone();
    let adopts_the_pod = stored.facts.pod_uid.is_empty() && !report.evidence.pod_uid().is_empty();
    if adopts_the_pod {
        attempt.facts.complete_from(&facts::of(report, stored.answer.failure.as_ref(), None));
    }
    // Filed under the engine's run, or that run would take it for a gap and charge the user.
    let is_claimed = stored.facts.is_observed && !report.is_observed;
    if is_claimed {
        let own_number = || if report.run == stored.run { stored.number } else { history.next_number(report.run) };
        (attempt.run, attempt.number, attempt.facts.is_observed) =
            (report.run, report.attempt.unwrap_or_else(own_number), false);
    }
    let must_store = adopts_the_pod || is_claimed;
    if must_store {
        (attempt.seq, attempt.replaces) = (history.next_seq(), Some(stored.seq));
    }
    Decision { attempt, replayed: true, must_store }
}

fn stored_match<'a>(report: &Report, history: &'a History) -> Option<&'a Attempt> {
    let uid = report.evidence.pod_uid();
    let by_uid = history.attempts().iter().find(|stored| !uid.is_empty() && stored.facts.pod_uid == uid);
    by_uid.or_else(|| {
        let mut numbered = history.run(report.run).filter(|stored| Some(stored.number) == report.attempt);
        numbered.find(|stored| uid.is_empty() || stored.facts.pod_uid.is_empty())
    })
}

fn judge(report: &Report, history: &History, run: i64, number: u32) -> Attempt {
    let tally = history.tally(run, number, report.prior_as_charged());
    let limits = limits(&report.policy);
    let mut answer = Answer {
        verdict: Verdict::Succeeded,
        failure: None,
        explanation: String::new(),
        policy: report.policy.name.clone(),
        warnings: report.policy.warnings.iter().map(Invalid::to_string).collect(),
        user_budget: Balance { failures: tally.user, limit: limits.user },
        system_budget: Balance { failures: tally.system, limit: limits.system },
        recheck_after: None,
    };
    match read(report, &tally) {
        Reading::Succeeded(why) => answer.explanation = why,
        Reading::Unfinished { why, recheck_after } => {
            (answer.verdict, answer.explanation, answer.recheck_after) = (Verdict::Wait, why, Some(recheck_after));
        }
        Reading::Failed(finding) => {
            let attempts = number.max(history.run(run).count() as u32).saturating_add(1);
            let case = judgement::Case { report, tally: &tally, attempts, draw: report.key.draw(run, number) };
            case.judge(finding, &mut answer);
        }
    }
    let previous = history.run(run).rfind(|earlier| earlier.number <= number);
    let facts = facts::of(report, answer.failure.as_ref(), previous);
    Attempt { seq: history.next_seq(), replaces: None, run, number, recorded_time: report.recorded_time, facts, answer }
}

/// retryd's reading of the attempt, unless the policy is an engine's and that engine reads it otherwise.
fn read(report: &Report, tally: &Tally) -> Reading {
    let own = classify(&report.evidence, report.policy.grace);
    let Some(engine) = &report.policy.engine else { return own };
    match (engine.progress(&report.evidence, tally), own) {
        (Some(Progress::Failed), Reading::Succeeded(_) | Reading::Unfinished { .. }) => {
            Reading::Failed(diagnose(&report.evidence))
        }
        (Some(Progress::Succeeded), Reading::Failed(_) | Reading::Unfinished { .. }) => {
            Reading::Succeeded(format!("By the rules of {} the pod has succeeded.", engine.name()))
        }
        (Some(Progress::PastDeadline), Reading::Succeeded(_) | Reading::Unfinished { .. }) => {
            let evidence = "The Job ran past its activeDeadlineSeconds".into();
            Reading::Failed(Finding {
                cause: Cause::DeadlineExceeded,
                fault: Fault::User,
                rule: "job-deadline",
                evidence,
            })
        }
        (Some(Progress::Unfinished), Reading::Failed(finding))
            if finding.rule == STUCK && (report.policy.states_grace || report.is_stranded_by_retryd()) =>
        {
            Reading::Failed(finding)
        }
        (Some(Progress::Unfinished), own) => {
            let aside =
                if let Reading::Failed(finding) = own { format!(" {}.", finding.evidence) } else { String::new() };
            Reading::Unfinished {
                why: format!("By the rules of {} the pod has not finished.{aside}", engine.name()),
                recheck_after: RECHECK,
            }
        }
        (_, own) => own,
    }
}
