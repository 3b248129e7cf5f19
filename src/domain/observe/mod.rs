//! What happened to an attempt: did it succeed, is it still going, or what made it fail?
//!
//! Everything here is read from one report's [`Evidence`], without history. `progress` says whether the attempt has
//! ended. If it has, the first rule that matches names the cause. If it has not, `stuck` looks for a problem and times
//! it. The rules say where to look, and `signatures` what the words there mean. What is worth keeping becomes an
//! [`Observation`].

mod container;
mod crashes;
mod disruption;
mod engine_message;
mod evidence;
mod exits;
mod finding;
mod host;
mod kubelet;
mod observation;
mod obstacle;
mod progress;
mod reading;
mod rule;
mod start;
mod stuck;
mod work;

pub use evidence::{Evidence, Outcome};
pub use exits::diagnose_containers;
pub use finding::{DELETED, ENDED_AS_HUNG, Finding, HANG, HOST_SIGNAL, Qualifier};
pub use host::signal_within;
pub use observation::{HostRecord, Observation, OomKill, PodRecord, Role};
pub use obstacle::is_stranded_by_retryd;
pub use progress::has_ended;
pub use reading::{Grace, Reading};
pub use stuck::STUCK;
pub use work::shows_work_started;

use self::exits::CONTAINER_RULES;
use self::finding::{NO_EVIDENCE, RETRIED};
use self::rule::{Rule, first_match};
use super::{Cause, Fault};

/// Something outside the containers ended the attempt. In each of these lists the strongest evidence comes first.
const DISRUPTION_RULES: &[Rule] = &[
    ("failed-before-disruption", disruption::failed_before),
    ("pod-reason", kubelet::pod_reason),
    ("disruption-target", disruption::condition),
    ("disruption-event", disruption::event),
    ("dead-host", disruption::dead_host),
    (DELETED, disruption::deleted),
];

const LAST_RULES: &[Rule] = &[("never-started", obstacle::never_started), (NO_EVIDENCE, |_| None)];

fn all_rules() -> impl Iterator<Item = &'static Rule> {
    DISRUPTION_RULES.iter().chain(CONTAINER_RULES).chain(LAST_RULES)
}

pub fn classify(evidence: &Evidence, grace: Grace) -> Reading {
    if evidence.outcome.fault.is_none() && !evidence.outcome.permanent {
        if let Some(why) = progress::success(evidence) {
            if evidence.was_retried {
                let what = "The pod exited 0, but its engine started another attempt, so the task had failed";
                return Reading::Failed(Finding::new(Cause::AppError, what).by_rule(RETRIED));
            }
            return Reading::Succeeded(why);
        }
        if !progress::has_ended(evidence) && !evidence.is_abandoned {
            return stuck::classify(evidence, grace);
        }
    }
    Reading::Failed(diagnose(evidence))
}

/// The cause of an attempt that is known to have failed, on an engine's word if not on retryd's.
pub fn diagnose(evidence: &Evidence) -> Finding {
    let finding = first_match(all_rules(), evidence).unwrap_or_else(|| {
        let message = evidence.messages().next().unwrap_or_default();
        let finding = match evidence.outcome.fault {
            Some(Fault::User) => Finding::guessing(Cause::AppError, "The engine reports that the step failed", message),
            _ => Finding::guessing(Cause::Unknown, "The attempt failed with no sign of why", message),
        };
        finding.by_rule(NO_EVIDENCE)
    });
    let ended_as_hung = evidence.pod.metadata.annotations.get(ENDED_AS_HUNG);
    let finding = match ended_as_hung.filter(|_| finding.cause == Cause::DeadlineExceeded) {
        Some(why) => Finding::quoting(Cause::DeadlineExceeded, "retryd ended the pod", why).by_rule(HANG),
        None => finding,
    };
    finding.on_the_word_of(evidence.outcome.fault)
}

/// For a pod that has not ended: its dead host, or else what keeps it from starting, however briefly.
pub fn trouble(evidence: &Evidence) -> Option<Finding> {
    const RULES: &[Rule] = &[("dead-host", disruption::dead_host), ("never-started", obstacle::never_started)];
    first_match(RULES, evidence)
}

/// Whether one finding about a pod rests on stronger evidence than another. Only the rules above are ranked.
pub fn is_stronger(finding: &Finding, other: &Finding) -> bool {
    let rank = |finding: &Finding| all_rules().position(|(name, _)| *name == finding.rule);
    rank(finding).zip(rank(other)).is_some_and(|(own, others)| own < others)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::testing::{evidence, exited, merged};

    #[test]
    fn a_disruption_outranks_the_exit_that_it_caused() {
        let killed = exited("u", "h1", 143);
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
        let preempted = diagnose(&evidence(merged(killed.clone(), json!({"status": {"conditions": [condition]}}))));
        let plain = diagnose(&evidence(killed));
        assert_eq!((preempted.cause, plain.cause), (Cause::Preempted, Cause::AppError));
        assert!(is_stronger(&preempted, &plain) && !is_stronger(&plain, &preempted));
    }

    #[test]
    fn the_engines_word_sets_the_fault_but_not_the_cause() {
        let mut evidence = evidence(exited("u", "h1", 1));
        evidence.outcome.fault = Some(Fault::System);
        let finding = diagnose(&evidence);
        assert_eq!((finding.cause, finding.fault), (Cause::AppError, Fault::System));
        assert_eq!(finding.to_string(), "Container main exited with code 1; the engine calls it a SYSTEM fault");
    }
}
