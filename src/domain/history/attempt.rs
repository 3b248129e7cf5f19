//! The stored record of one attempt: what happened, and the answer that it got.
//!
//! Its JSON form is a storage format: fields may be added with a default, and never renamed or removed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Reset;
use super::effect::{Bearing, Ending};
use crate::domain::kube::lenient::is_default;
use crate::domain::observe::Observation;
use crate::domain::{Cause, Delivery, Fault, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// The record's slot in the node's history. Two writers cannot take the same one, which orders all changes to a node.
    pub seq: u32,
    /// The slot of the attempt's first record. A record that corrects another keeps it, so it names the attempt.
    pub first_seq: u32,
    pub run: i64,
    pub number: u32,
    /// When it ended by a clock that the server trusts: its own, or the cluster's for what the watcher saw.
    pub recorded_time: Timestamp,
    pub observation: Observation,
    pub answer: Answer,
}

/// What was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub verdict: Verdict,
    pub delivery: Delivery,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// Kept word for word, so that a repeat gets the same answer from any later release.
    pub explanation: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    pub user_budget: Balance,
    pub system_budget: Balance,
    /// The engine's own counts before this attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prior: Counts,
    /// How many pods shared the node's budgets, if several did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub places: Option<u32>,
    /// For a retry: whether it ran on another host than the attempt before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outgrown: Option<Box<Outgrown>>,
    /// Added later, by an operator. The rest of the answer stands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset: Option<Box<Reset>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub second_opinion: Option<SecondOpinion>,
    /// It is advice that its engine could not have been made to act on, so it is no saving, not even a possible one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unheeded: bool,
    /// The `first_seq` of each earlier failure that the user had paid for, and that is now known to be an outage's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refunded: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bearing: Bearing,
    /// Added later, by the watcher. The rest of the answer stands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: Option<Box<Ending>>,
    /// The destinations to tell, should its step end with this failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notify: Vec<String>,
    #[serde(skip)]
    pub recheck_after: Option<Duration>,
}

/// An attempt's part in testing a failure that only looks hopeless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecondOpinion {
    /// It failed so, and the next attempt is the test.
    Asked,
    /// It was the test, and showed the same complaint.
    Confirmed,
    /// It was the test, and succeeded.
    Refuted,
}

/// For a success: an earlier attempt of its run was killed with less memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgrown {
    pub container: String,
    pub killed_at_bytes: u64,
    pub passed_with_bytes: u64,
}

/// The part of an answer that only a failed attempt has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// These two are the observation's, unless a rule of the policy changed them.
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
    /// It was hopeless, and the engine would have tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spared_retries: bool,
    /// Set if `retry_after` is an outage's hold, or the webhook enforces it: how much of it stands once any outage is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_at_least: Option<Duration>,
}

/// What a failure is charged to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Budget {
    User,
    System,
    /// A rule with a limit of its own.
    Rule(String),
    /// The engine does not count it, or retryd caused it.
    Free,
}

/// The failures charged to a budget, this attempt's included, and the retries that it allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    pub failures: u32,
    pub limit: Option<u32>,
}

/// Failures by fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub user: u32,
    pub system: u32,
}

impl From<Fault> for Budget {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::User => Self::User,
            Fault::System => Self::System,
        }
    }
}

impl Balance {
    pub fn remaining(self) -> Option<u32> {
        Some(self.limit?.saturating_sub(self.failures))
    }
}

impl Counts {
    pub fn total(self) -> u32 {
        self.user.saturating_add(self.system)
    }
}

impl Attempt {
    /// `None` for a success.
    pub fn cause(&self) -> Option<Cause> {
        Some(self.answer.failure.as_ref()?.cause)
    }

    pub fn has_failed(&self) -> bool {
        self.answer.failure.is_some()
    }

    /// Only the watcher saw it, so its verdict binds no engine.
    pub fn is_advice(&self) -> bool {
        self.answer.delivery == Delivery::Advice
    }

    pub fn host_name(&self) -> &str {
        &self.observation.host().name
    }

    /// A retry that would have been the user's to pay for under one shared budget.
    pub fn is_a_free_retry(&self) -> bool {
        let is_spared = |failure: &Failure| failure.fault == Fault::System && failure.charged != Budget::User;
        self.answer.verdict == Verdict::Retry && self.answer.failure.as_ref().is_some_and(is_spared)
    }
}
