//! Reads an attempt: did it succeed, is it still going, or what made it fail?
//!
//! `progress` says whether the attempt has ended. If it has, the first of [`RULES`] that matches names the cause.
//! If it has not, `stuck` looks for a problem and times it.

mod container;
mod disruption;
mod engine_message;
mod evidence;
mod kubelet;
mod progress;
mod runtime;
mod stuck;

use std::time::Duration;

pub use evidence::{Evidence, Outcome};
pub use progress::has_ended;
pub use stuck::{STUCK, is_stranded_by_retryd};

use super::text::excerpt;
use super::time::minutes;
use super::{Cause, Fault};

/// How long a problem may last before an unfinished pod counts as failed.
#[derive(Clone, Copy, Debug)]
pub struct Grace {
    pub stuck: Duration,
    pub unschedulable: Option<Duration>,
}

impl Default for Grace {
    fn default() -> Self {
        Self { stuck: minutes(5), unschedulable: None }
    }
}

/// What has become of an attempt.
#[derive(Clone, Debug)]
pub enum Reading {
    Succeeded(String),
    Unfinished { why: String, recheck_after: Duration },
    Failed(Finding),
}

/// Why an attempt failed.
#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    pub fault: Fault,
    /// The name of the rule that matched.
    pub rule: &'static str,
    /// The evidence, as a sentence without its full stop.
    pub evidence: String,
}

impl Finding {
    fn new(cause: Cause, evidence: impl Into<String>) -> Self {
        Self { cause, fault: cause.usual_fault(), rule: "", evidence: evidence.into() }
    }

    /// A finding that quotes Kubernetes' own message, if there is one.
    fn quoting(cause: Cause, evidence: &str, message: &str) -> Self {
        match excerpt(message) {
            message if message.is_empty() => Self::new(cause, evidence),
            message => Self::new(cause, format!("{evidence}: \"{message}\"")),
        }
    }
}

type Rule = (&'static str, fn(&Evidence) -> Option<Finding>);

/// Strongest evidence first.
const RULES: &[Rule] = &[
    ("failed-before-disruption", disruption::failed_before),
    ("pod-reason", kubelet::pod_reason),
    ("disruption-target", disruption::condition),
    ("disruption-event", disruption::event),
    ("dead-host", disruption::dead_host),
    ("deleted", disruption::deleted),
    ("oom-killed", container::oom_killed),
    ("status-lost", container::status_lost),
    ("start-error", container::start_error),
    ("gpu-fault", container::gpu_fault),
    ("engine-message", engine_message::read),
    ("exit-code", container::plain_exit),
    ("never-started", stuck::never_started),
];

/// The rules that read only what the containers did.
const OWN_RULES: std::ops::Range<usize> = 6..12;

pub fn classify(evidence: &Evidence, grace: Grace) -> Reading {
    if evidence.outcome.fault.is_none() && !evidence.outcome.permanent {
        if let Some(why) = progress::success(evidence) {
            return Reading::Succeeded(why);
        }
        if !progress::has_ended(evidence) {
            return stuck::judge(evidence, grace);
        }
    }
    Reading::Failed(diagnose(evidence))
}

/// The cause of an attempt that is known to have failed, on an engine's word if not on retryd's.
pub fn diagnose(evidence: &Evidence) -> Finding {
    let mut finding = first_match(RULES, evidence).unwrap_or_else(|| {
        let message = evidence.messages().next().unwrap_or_default();
        let finding = match evidence.outcome.fault {
            Some(Fault::User) => Finding::quoting(Cause::AppError, "The engine reports that the step failed", message),
            _ => Finding::quoting(Cause::Unknown, "The attempt failed with no sign of why", message),
        };
        Finding { rule: "no-evidence", ..finding }
    });
    if let Some(fault) = evidence.outcome.fault.filter(|fault| *fault != finding.fault) {
        finding.fault = fault;
        finding.evidence += &format!("; the engine calls it a {fault} fault");
    }
    finding
}

fn first_match(rules: &[Rule], evidence: &Evidence) -> Option<Finding> {
    rules.iter().find_map(|(rule, matches)| Some(Finding { rule, ..matches(evidence)? }))
}
