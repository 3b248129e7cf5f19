//! A Job: its limits and rules, and how far it has come. Its template is not kept, since its pods show that.

use std::time::Duration;

use compact_str::CompactString;
use jiff::Timestamp;
use serde_json::Value;

use super::tree::items;
use super::{Condition, MARK_PREFIX, Meta, Scalar};
use crate::domain::time::after;

const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// With either of these the controller deletes the pods that are left, before it ends the Job.
const ENDING: [&str; 2] = ["FailureTarget", "SuccessCriteriaMet"];
const ENDED: [&str; 2] = ["Failed", "Complete"];

object! {
    pub struct Job {
        pub kind: CompactString,
        pub metadata: Meta,
        pub spec: JobSpec,
        pub status: JobStatus,
    }

    pub struct JobSpec {
        pub parallelism: Option<u32>,
        pub completions: Option<u32>,
        pub completion_mode: CompactString,
        pub backoff_limit: Option<u32>,
        pub backoff_limit_per_index: Option<u32>,
        pub pod_failure_policy: Option<Box<Value>>,
        pub pod_replacement_policy: CompactString,
        pub active_deadline_seconds: Option<u64>,
        pub managed_by: CompactString,
    }

    pub struct JobStatus {
        pub start_time: Option<Timestamp>,
        pub active: u32,
        pub succeeded: u32,
        pub failed: u32,
        pub failed_indexes: String,
        pub uncounted_terminated_pods: Uncounted,
        pub conditions: Vec<Condition>,
    }

    pub struct Uncounted {
        pub succeeded: Vec<Scalar>,
        pub failed: Vec<Scalar>,
    }
}

impl Job {
    /// Without what nothing reads, for callers that keep many Jobs.
    pub fn slim(mut self) -> Self {
        let meta = &mut self.metadata;
        // A patch must know whether there are any, so one always stays.
        let first = meta.annotations.iter().next().map(|(key, _)| (key, ""));
        let marks = meta.annotations.iter().filter(|(key, _)| key.starts_with(MARK_PREFIX));
        meta.annotations = first.into_iter().chain(marks).collect();
        meta.labels.retain(|key, _| !key.ends_with("controller-uid") && !key.ends_with("job-name"));
        meta.owner_references.retain(|owner| owner.controller);
        meta.owner_references.shrink_to_fit();
        meta.finalizers = Vec::new();
        let conditions = &mut self.status.conditions;
        conditions.retain(|condition| condition.is("True") && condition.r#type != "Suspended");
        conditions.iter_mut().for_each(|condition| condition.message = String::new());
        conditions.shrink_to_fit();
        self
    }

    pub fn backoff_limit(&self) -> u32 {
        self.spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)
    }

    /// The failures that it has counted so far.
    pub fn failures(&self) -> u32 {
        self.status.failed.saturating_add(self.status.uncounted_terminated_pods.failed.len() as u32)
    }

    pub fn is_indexed(&self) -> bool {
        self.spec.completion_mode == "Indexed"
    }

    /// Whether several indexes draw on one limit.
    pub fn shares_its_limit(&self) -> bool {
        self.is_indexed() && self.spec.backoff_limit_per_index.is_none() && self.spec.completions > Some(1)
    }

    /// How many of its pods run side by side.
    pub fn places(&self) -> u32 {
        self.spec.parallelism.unwrap_or(1).min(self.spec.completions.unwrap_or(u32::MAX)).max(1)
    }

    /// How many more pods its controller is trying to create, as of its last status.
    pub fn pods_wanted(&self) -> u32 {
        let status = &self.status;
        let succeeded = status.succeeded.saturating_add(status.uncounted_terminated_pods.succeeded.len() as u32);
        let over = succeeded.saturating_add(count_indexes(&status.failed_indexes));
        let left = self.spec.completions.map_or(u32::MAX, |completions| completions.saturating_sub(over));
        self.spec.parallelism.unwrap_or(1).min(left).saturating_sub(status.active)
    }

    /// Otherwise it counts a pod as failed, and replaces it, as soon as that is being deleted.
    pub fn waits_for_the_phase(&self) -> bool {
        self.spec.pod_failure_policy.is_some() || self.spec.pod_replacement_policy == "Failed"
    }

    /// Whether one of its rules could end it, or an index, for the way in which a pod was killed.
    pub fn may_fail_on_an_exit_code(&self) -> bool {
        let rules = self.spec.pod_failure_policy.as_deref().map_or(&[][..], |policy| items(&policy["rules"]));
        rules
            .iter()
            .any(|rule| !rule["onExitCodes"].is_null() && rule["action"] != "Ignore" && rule["action"] != "Count")
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        Some(after(self.status.start_time?, Duration::from_secs(self.spec.active_deadline_seconds?)))
    }

    /// The condition with which its controller decided how it ends.
    pub fn ending(&self) -> Option<&Condition> {
        self.condition_among(&ENDING).or_else(|| self.condition_among(&ENDED))
    }

    pub fn has_ended(&self) -> bool {
        self.end().is_some()
    }

    /// The condition that it has once all its pods have ended.
    pub fn end(&self) -> Option<&Condition> {
        self.condition_among(&ENDED)
    }

    /// It will make no further pod.
    pub fn is_ending(&self) -> bool {
        self.ending().is_some() || self.metadata.deletion_timestamp.is_some()
    }

    fn condition_among(&self, types: &[&str]) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.is("True") && types.contains(&&*condition.r#type))
    }
}

/// In a list such as `1,3-5`.
fn count_indexes(list: &str) -> u32 {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.saturating_add(1))
    };
    list.split(',').filter_map(count).fold(0, u32::saturating_add)
}
