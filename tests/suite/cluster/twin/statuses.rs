//! What a kubelet would write of a pod, as merge patches of its status.

use crate::support::*;

pub fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

pub fn running() -> Value {
    json!({"running": {"startedAt": now()}})
}

pub fn waiting() -> Value {
    json!({"waiting": {"reason": "PodInitializing"}})
}

pub fn exit(code: i32) -> Value {
    let reason = if code == 0 { "Completed" } else { "Error" };
    json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now()}})
}

pub fn killed_for_memory() -> Value {
    with(exit(137), json!({"terminated": {"reason": "OOMKilled"}}))
}

pub fn missing_command() -> Value {
    let message = r#"failed to create containerd task: exec: "trian": executable file not found in $PATH: unknown"#;
    with(exit(128), json!({"terminated": {"reason": "StartError", "message": message}}))
}

/// Init containers have run, and sidecars are as `others`.
pub fn of_pod(pod: &Value, phase: &str, main: &Value, others: &Value) -> Value {
    let status_of = |container: &Value| {
        let state = match container["name"].as_str() {
            Some("work") => main.clone(),
            Some("prepare") => exit(0),
            _ => others.clone(),
        };
        json!({"name": container["name"], "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state})
    };
    let all = |field: &str| pod["spec"][field].as_array().into_iter().flatten().map(status_of).collect::<Vec<_>>();
    json!({"status": {"phase": phase, "initContainerStatuses": all("initContainers"), "containerStatuses": all("containers")}})
}

pub fn ended(pod: &Value, main: &Value) -> Value {
    let phase = if main["terminated"]["exitCode"] == 0 { "Succeeded" } else { "Failed" };
    of_pod(pod, phase, main, &exit(0))
}

/// A refusal replaces the whole status.
pub fn refused() -> Value {
    json!({"status": {
        "phase": "Failed",
        "reason": "OutOfcpu",
        "message": "Pod was rejected: Node didn't have enough resource: cpu",
        "containerStatuses": null,
        "initContainerStatuses": null,
    }})
}

/// As the scheduler or the taint manager announces a deletion.
pub fn disrupted(reason: &str) -> Value {
    let condition =
        json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": now()});
    json!({"status": {"conditions": [condition]}})
}
