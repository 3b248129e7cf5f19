//! The stored record of one attempt and the answer that it got.
//!
//! Its JSON form is the storage format: fields may be added with a default, and never renamed or removed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::{Budget, Counts};
use super::object::StringMap;
use super::object::lenient::is_default;
use super::time::elapsed;
use super::{Cause, Fault, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Its slot in the node's history. Two writers cannot take the same one, which orders all changes to a node.
    pub seq: u32,
    /// The slot of the record that this one corrects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: Option<u32>,
    pub run: i64,
    pub number: u32,
    /// When it ended by a clock that the server trusts: its own, or the cluster's for what the watcher saw.
    pub recorded_time: Timestamp,
    pub facts: Facts,
    pub answer: Answer,
}

/// What happened. Nothing here comes from the pod's spec but a container's name and memory limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub pod_uid: String,
    pub pod_name: String,
    pub workload: String,
    pub host: HostRecord,
    #[serde(skip_serializing_if = "is_default")]
    pub creation_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Timestamp>,
    pub finish_time: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// The engine's own counts before this attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub prior: Counts,
    #[serde(skip_serializing_if = "is_default")]
    pub oom_kills: Vec<OomKill>,
    /// Whether the pod was protected from eviction; unknown without a pod.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: Option<bool>,
    /// For a retry: whether it ran on another host than the attempt before it.
    #[serde(skip_serializing_if = "is_default")]
    pub moved: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub uses_gpu: bool,
    /// The failure is of a kind that a bad host could cause.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_the_hosts: bool,
    /// Only the watcher reported it, so no engine acted on its verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub is_observed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRecord {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    /// Kept for failures, because the Node may be gone when the retry is placed.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: StringMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OomKill {
    pub container: String,
    /// Flyte renames the primary container on each attempt.
    pub is_primary: bool,
    pub limit_bytes: Option<u64>,
}

/// What the caller was told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    pub explanation: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    pub user_budget: Balance,
    pub system_budget: Balance,
    #[serde(skip)]
    pub recheck_after: Option<Duration>,
}

/// The part of an answer that only a failed attempt has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub fault: Fault,
    pub cause: Cause,
    /// The policy's rule that matched, or else the classifier's.
    pub rule: String,
    pub charged: Budget,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_after: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub throttled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_pod: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_still_be_running: bool,
}

/// The failures charged to a budget, this attempt's included, and the retries that it allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    pub failures: u32,
    pub limit: Option<u32>,
}

/// Follows the evidence in a failure's explanation.
pub const AFTER_EVIDENCE: &str = " That is ";

impl Answer {
    /// The explanation without the verdict.
    pub fn evidence(&self) -> &str {
        let rest = self.failure.as_ref().map(|failure| format!("{AFTER_EVIDENCE}{}, ", failure.cause));
        rest.and_then(|rest| self.explanation.split_once(&rest)).map_or(&self.explanation, |(evidence, _)| evidence)
    }
}

impl Balance {
    pub fn remaining(self) -> Option<u32> {
        Some(self.limit?.saturating_sub(self.failures))
    }
}

impl Facts {
    pub fn run_time(&self) -> Duration {
        self.start_time.map(|start| elapsed(start, self.finish_time)).unwrap_or_default()
    }
}

impl Attempt {
    pub fn cause(&self) -> Option<Cause> {
        Some(self.answer.failure.as_ref()?.cause)
    }

    pub fn charged(&self) -> Option<&Budget> {
        Some(&self.answer.failure.as_ref()?.charged)
    }

    /// A retry that would have been the user's to pay for under one shared budget.
    pub fn saved_a_user_retry(&self) -> bool {
        let spared = |failure: &Failure| failure.fault == Fault::System && failure.charged != Budget::User;
        !self.facts.is_observed
            && self.answer.verdict == Verdict::Retry
            && self.answer.failure.as_ref().is_some_and(spared)
    }
}
