//! What a verdict changed, against what its engine would have done alone, and how its step ended.
//!
//! The JSON forms are a storage format: fields may be added with a default, and never renamed or removed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attempt, Budget, Failure};
use crate::domain::kube::lenient::is_default;
use crate::domain::vocabulary::vocabulary;
use crate::domain::{Cause, Verdict};

vocabulary! {
    /// For advice, what enforcing it would have done.
    Effect "EFFECT_" {
        Rescued = 1 "RESCUED",
        FailedAfterRescue = 2 "FAILED_AFTER_RESCUE",
        Saved = 3 "SAVED",
        Spared = 4 "SPARED",
        EndedEarly = 5 "ENDED_EARLY",
        LeftAlone = 6 "LEFT_ALONE",
    }
}

/// What only the moment of the verdict could tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bearing {
    /// The engine's own limit would have ended the step here, had retryd not paid for a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub rescue: Option<Rescue>,
    #[serde(skip_serializing_if = "is_default")]
    pub follows_a_rescue: bool,
    /// It gives up while the engine has retries left.
    #[serde(skip_serializing_if = "is_default")]
    pub ends_early: bool,
    /// A rule of the engine's own ignores the failure.
    #[serde(skip_serializing_if = "is_default")]
    pub is_uncounted: bool,
    /// For advice that would have mattered: why enforcing it would change nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub left_alone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rescue {
    Made,
    /// The payment was only advice.
    Advised,
}

/// The engine ended the step after this failure, by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// In the engine's word, such as `BackoffLimitExceeded`.
    pub reason: String,
    pub time: Timestamp,
}

impl Attempt {
    /// Its step ended failed with it, whoever decided that.
    pub fn is_final_failure(&self) -> bool {
        (self.answer.verdict == Verdict::GiveUp && !self.is_advice()) || self.answer.ending.is_some()
    }

    /// Whether its engine's own limit counts it.
    pub fn is_counted(&self) -> bool {
        let is_stranding = |failure: &Failure| failure.charged == Budget::Free && failure.cause == Cause::Unschedulable;
        self.answer.failure.as_ref().is_some_and(|failure| !is_stranding(failure)) && !self.answer.bearing.is_uncounted
    }
}

/// Whether the last of these failures, which are all that count against one limit, is the one that would have spent it,
/// and did not.
pub fn rescue(counted: &[&Attempt], limit: u32) -> Option<Rescue> {
    let last = counted.last().filter(|_| counted.len() as u64 == u64::from(limit) + 1)?;
    if last.answer.verdict != Verdict::Retry || last.answer.is_unheeded {
        return None;
    }
    let pays = |attempt: &&&Attempt| {
        (attempt.is_a_free_retry() || !attempt.answer.refunded.is_empty()) && !attempt.answer.is_unheeded
    };
    let is_only_advice = counted.iter().filter(pays).map(|payment| payment.is_advice()).min()?;
    Some(if is_only_advice { Rescue::Advised } else { Rescue::Made })
}
