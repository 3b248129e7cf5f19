//! Builders for unit tests, which show only what matters to a case.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::decide::{Decision, decide};
use super::history::History;
use super::kube::{Pod, View};
use super::observe::{Evidence, Outcome};
use super::policy::{Catalog, Policy};
use super::report::AttemptReport;
use super::settings::Field;
use super::throttle::Bucket;
use super::time::before;
use super::{Delivery, NodeKey};

pub const NOON: Timestamp = Timestamp::constant(1_800_014_400, 0);

pub fn merged(mut base: Value, more: Value) -> Value {
    json_patch::merge(&mut base, &more);
    base
}

pub fn running(uid: &str, host: &str) -> Value {
    json!({
        "metadata": {"name": uid, "uid": uid},
        "spec": {"nodeName": host, "containers": [{"name": "main"}]},
        "status": {"phase": "Running"},
    })
}

pub fn exited(uid: &str, host: &str, code: i32) -> Value {
    let main = json!({"name": "main", "state": {"terminated": {"exitCode": code}}});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    merged(running(uid, host), json!({"status": {"phase": phase, "containerStatuses": [main]}}))
}

/// A pod that a kubelet refused.
pub fn refused(uid: &str, host: &str) -> Value {
    merged(running(uid, host), json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}}))
}

pub fn evidence(pod: Value) -> Evidence {
    Evidence::of_pod(Pod::from_json(&pod).unwrap(), NOON)
}

pub fn policy(settings: Value) -> Arc<Policy> {
    Catalog::default().resolve(&Policy::default(), "", &Field::root(&settings), &Default::default()).unwrap()
}

/// An engine's report of a pod, without an attempt number.
pub fn report(pod: Value) -> AttemptReport {
    let key = NodeKey { workflow: "flow".into(), node: "step".into(), ..NodeKey::default() };
    AttemptReport { key, evidence: evidence(pod), ..AttemptReport::default() }
}

pub fn watched(pod: Value) -> AttemptReport {
    AttemptReport { delivery: Delivery::Advice, ..report(pod) }
}

/// A node whose history and bucket are kept in memory.
#[derive(Default)]
pub struct Node {
    pub history: History,
    pub bucket: Bucket,
}

impl Node {
    pub fn decide(&mut self, report: AttemptReport) -> Decision {
        let decision = decide(&report.observe(NOON), &self.history, self.bucket);
        if decision.must_store {
            self.history.add(Arc::clone(&decision.attempt));
            self.bucket = decision.bucket;
        }
        decision
    }
}

/// An engine's report of a plain exit 1 after so many seconds, without a pod.
pub fn crashed(workload: &str, host: &str, message: &str, seconds: u64) -> AttemptReport {
    let outcome = Outcome {
        host: host.into(),
        exit_code: Some(1),
        message: message.into(),
        start_time: Some(before(NOON, Duration::from_secs(seconds))),
        ..Outcome::default()
    };
    let evidence = Evidence { outcome, now: NOON, ..Evidence::default() };
    AttemptReport { evidence, workload: workload.into(), attempt: Some(0), ..report(json!({})) }
}
