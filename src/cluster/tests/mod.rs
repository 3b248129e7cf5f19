//! The watcher and the webhook together, against a scripted API server and clocks that only the test moves.

mod argo;
mod crowded;
mod gangs;
mod holds;
mod jobs;
mod rig;
mod stamps;
mod storms;
mod watcher;
mod webhook;

use std::time::Duration;

use serde_json::{Value, json};

use self::rig::Rig;
use super::scripted::ScriptedApi;
use crate::domain::history::Attempt;
use crate::domain::testing::{exited, merged, running};
use crate::domain::{NodeKey, WebhookMode};

const FINALIZER: [&str; 1] = ["batch.kubernetes.io/job-tracking"];

fn review(pod: &Value) -> Value {
    let request = json!({
        "uid": "review", "operation": "CREATE", "namespace": "ml", "name": "", "userInfo": {}, "object": pod,
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn host(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "uid": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {
            "allocatable": {"cpu": "2", "memory": "8Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A pod that has no host yet.
fn new_pod(name: &str) -> Value {
    merged(running(name, ""), json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}}))
}

fn of_step(node: &str, pod: Value) -> Value {
    merged(pod, json!({"metadata": {"namespace": "ml", "labels": {"retryd/workflow": "flow", "retryd/node": node}}}))
}

fn of_job(index: Option<usize>, pod: Value) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "flow", "controller": true});
    let index = json!({"batch.kubernetes.io/job-completion-index": index.map(|index| index.to_string())});
    merged(pod, json!({"metadata": {"namespace": "ml", "ownerReferences": [owner], "annotations": index}}))
}

fn numbered(attempt: u32, pod: Value) -> Value {
    merged(of_step("step", pod), json!({"metadata": {"annotations": {"retryd/attempt": attempt.to_string()}}}))
}

/// The hosts that the pod cannot run on, and those that it would rather not.
fn kept_off(pod: &Value) -> Value {
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
    let required = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0];
    let preferred = &affinity["preferredDuringSchedulingIgnoredDuringExecution"][0]["preference"];
    json!(
        [required, preferred].map(|term| term["matchExpressions"][0]["values"].as_array().cloned().unwrap_or_default())
    )
}

fn job(spec: Value) -> Value {
    json!({"metadata": {"namespace": "ml", "name": "job", "uid": "flow"}, "spec": spec})
}

/// The same pod before its kubelet has said anything.
fn not_started(pod: &Value) -> Value {
    let mut pod = merged(pod.clone(), json!({"metadata": {"deletionTimestamp": null}}));
    pod["status"] = json!({"phase": "Pending"});
    pod
}

fn stamp_of(pod: &Value) -> Value {
    let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    let mut types = conditions.filter_map(|condition| condition["type"].as_str());
    types.find(|kind| kind.starts_with("retryd/")).into()
}
