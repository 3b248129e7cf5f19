//! Small Kubernetes objects and requests.

use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn fresh() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// `base` with `more` merged in, as a JSON merge patch.
pub fn with(mut base: Value, more: Value) -> Value {
    json_patch::merge(&mut base, &more);
    base
}

pub fn host(name: &str, labels: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": with(json!({HOSTNAME: name}), labels)},
        "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub fn hosts(names: &[&str]) -> Value {
    json!({"hosts": names.iter().map(|name| host(name, json!({}))).collect::<Vec<_>>()})
}

pub fn template(spec: Value) -> Value {
    let base = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/step:1"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "step"}, "spec": with(base, spec)})
}

pub fn exited(host: &str, code: i32, reason: &str) -> Value {
    let main = json!({"name": "main", "state": {"terminated": {"exitCode": code, "reason": reason}}});
    let status = json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [main]});
    with(template(json!({"nodeName": host})), json!({"metadata": {"uid": fresh()}, "status": status}))
}

pub fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

/// The part of a spec that requires one of the terms.
pub fn requiring(terms: &[Value]) -> Value {
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

/// A report of a plain failure.
pub fn crash(host: &str) -> Value {
    json!({"outcome": {"host": host, "exit_code": 1}})
}

/// A report of a failure for this reason.
pub fn ended(host: &str, reason: &str) -> Value {
    json!({"outcome": {"host": host, "reason": reason}})
}

pub fn under(policy: Value, request: Value) -> Value {
    with(request, json!({"policy": policy}))
}

/// The field of each entry of a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

pub fn seconds(duration: &Value) -> f64 {
    duration.as_str().unwrap_or("0s").trim_end_matches('s').parse().unwrap()
}
