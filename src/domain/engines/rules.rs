//! What an engine's own retry settings must be able to say, to serve as a policy.

use std::fmt::Debug;
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::history::{Budget, Tally};
use crate::domain::observe::{Evidence, Finding};
use crate::domain::{Invalid, PlacementMode};

pub trait Rules: Debug + Send + Sync {
    /// Their key in a policy.
    fn key(&self) -> &'static str;

    /// The engine's name, to stand in a sentence.
    fn name(&self) -> &'static str;

    fn limits(&self) -> Limits;

    /// Whether every failure, the system's too, is charged to the user's limit.
    fn has_one_counter(&self) -> bool;

    /// What the engine would make of the pod.
    fn progress(&self, evidence: &Evidence) -> Progress;

    /// `tally` counts the failures before this one.
    fn rule(&self, evidence: &Evidence, finding: &Finding, tally: &Tally) -> Ruling;

    /// Set if the engine's own deadline for the run ends a pod that has not finished.
    fn expiry(&self, _evidence: &Evidence, _tally: &Tally) -> Option<Finding> {
        None
    }

    /// What the engine counts its back-off from, where that is not the attempt's finish as retryd sees it.
    fn finish_time(&self, _evidence: &Evidence) -> Option<Timestamp> {
        None
    }

    /// What the patterns in its settings take in memory.
    fn pattern_bytes(&self) -> usize {
        0
    }

    /// A setting that the engine accepts and then fails on.
    fn defect(&self) -> Option<&Invalid> {
        None
    }

    fn placement_mode(&self) -> Option<PlacementMode> {
        None
    }

    /// Whether the engine's own rules now take the step off spot hosts.
    fn leaves_spot(&self, _tally: &Tally) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Succeeded,
    Unfinished,
    Failed,
}

/// What the engine's rules say about a failed attempt.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// How the engine sees the failure, as a sentence without its full stop.
    pub reading: String,
    pub budget: Budget,
    pub delay: Duration,
    pub veto: Option<Veto>,
}

/// A reason not to retry, whatever budget is left.
#[derive(Clone, Debug)]
pub struct Veto {
    pub why: String,
    /// The user wrote the setting behind it. Split budgets lift the other vetoes from a system fault.
    pub is_chosen: bool,
}

impl Veto {
    pub(super) fn chosen(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_chosen: true }
    }
}

/// The limits on the two budgets; `None` is unlimited.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub user: Option<u32>,
    pub system: Option<u32>,
}

/// The engine's reading of the pod; `None` where the caller has itself said how the attempt ended.
pub fn progress(rules: &dyn Rules, evidence: &Evidence) -> Option<Progress> {
    let outcome = &evidence.outcome;
    let says_it_failed =
        outcome.fault.is_some() || outcome.permanent || outcome.exit_code.is_some_and(|code| code != 0);
    if !evidence.has_pod || says_it_failed {
        return None;
    }
    let has_news = outcome.exit_code.is_some() || !outcome.reason.is_empty() || !outcome.message.is_empty();
    Some(rules.progress(evidence)).filter(|progress| *progress != Progress::Unfinished || !has_news)
}
