//! Made-up objects of a real size and shape.

use serde_json::{Value, json};

/// An Argo pod of 8 KB, 3 KB of it `managedFields`: failed, or else running.
pub fn pod(number: usize, uid: &str, has_failed: bool) -> Value {
    let time = "2026-05-07T17:30:00Z";
    let container = |name: &str| {
        let env: Vec<_> = (0..9)
            .map(|n| json!({"name": format!("ARGO_SETTING_{n}"), "value": "a-value-of-ordinary-length"}))
            .collect();
        json!({"name": name, "image": "registry.example.com/team/step:1.4.2", "command": ["/var/run/argo/argoexec", "emissary", "--"], "env": env,
            "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}},
            "volumeMounts": [{"name": "var-run-argo", "mountPath": "/var/run/argo"}]})
    };
    let status = |name: &str, state: &Value| json!({"name": name, "ready": false, "restartCount": 0, "state": state, "containerID": format!("containerd://{number:064}")});
    let ended = |code: i32| json!({"terminated": {"exitCode": code, "reason": if code == 0 { "Completed" } else { "Error" }, "startedAt": time, "finishedAt": time}});
    let running = json!({"running": {"startedAt": time}});
    let (main, wait) = if has_failed { (ended(1), ended(0)) } else { (running.clone(), running) };
    let managed: serde_json::Map<_, _> = (0..49)
        .map(|n| (format!("k:{{\"name\":\"ARGO_SETTING_{n}\"}}"), json!({".": {}, "f:name": {}, "f:value": {}})))
        .collect();
    let condition = |kind: &str| json!({"type": kind, "status": if has_failed && kind.ends_with("Ready") { "False" } else { "True" }, "lastTransitionTime": time});
    let toleration =
        |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let workflow = format!("pipeline-{}", number / 10);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": format!("{workflow}-train-{number}"), "namespace": "ml", "uid": uid, "resourceVersion": "1", "creationTimestamp": time,
            "labels": {"workflows.argoproj.io/workflow": workflow, "workflows.argoproj.io/completed": "false"},
            "annotations": {"workflows.argoproj.io/node-name": format!("{workflow}.train-{}(0)", number % 10), "kubectl.kubernetes.io/default-container": "main"},
            "ownerReferences": [{"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": workflow, "uid": format!("{:036}", number / 10 + 1)}],
            "managedFields": [{"manager": "workflow-controller", "operation": "Update", "fieldsV1": managed}],
        },
        "spec": {
            "nodeName": host_name(number % 5000), "restartPolicy": "Never",
            "initContainers": [container("init")], "containers": [container("wait"), container("main")],
            "volumes": [{"name": "var-run-argo", "emptyDir": {}}],
            "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration)),
        },
        "status": {
            "phase": if has_failed { "Failed" } else { "Running" }, "startTime": time,
            "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
            "initContainerStatuses": [status("init", &ended(0))], "containerStatuses": [status("main", &main), status("wait", &wait)],
        },
    })
}

pub fn job(number: usize) -> Value {
    let (name, uid) = (format!("nightly-report-{number}"), format!("job-{number:032}"));
    let labels = json!({"batch.kubernetes.io/controller-uid": uid, "batch.kubernetes.io/job-name": name, "team": "ml"});
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "namespace": "ml", "uid": uid, "resourceVersion": "1", "labels": labels},
        "spec": {"backoffLimit": 3, "completions": 1, "parallelism": 1, "template": {"spec": pod(number, "", false)["spec"]}},
        "status": {"active": 1, "startTime": "2026-05-07T17:30:00Z"},
    })
}

pub fn host_name(number: usize) -> String {
    format!("worker-{number:05}")
}

/// A Node in one of three zones and four pools, every tenth one tainted. `images` pads it to kubectl's size.
pub fn host(number: usize, images: usize) -> Value {
    let name = host_name(number);
    let mut labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("zone-{}", number % 3), "example.com/pool": format!("pool-{}", number % 4)});
    (0..12).for_each(|n| labels[format!("example.com/trait-{n}")] = format!("value-{}", number % (n + 1)).into());
    let size = json!({"cpu": "16", "memory": format!("{}Ki", 64_000_000 + number % 97), "ephemeral-storage": "100Gi", "pods": "110"});
    let image = |n| json!({"names": [format!("registry.example.com/team/image-{n}@sha256:{n:064}"), format!("registry.example.com/team/image-{n}:1.4.2")], "sizeBytes": 123_456_789});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": if number % 10 == 9 { json!([{"key": "example.com/gpu", "effect": "NoSchedule"}]) } else { json!([]) }},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}], "images": (0..images).map(image).collect::<Vec<_>>()},
    })
}

/// A pod to place: two of the zones, not one of the pools, and some CPU and memory.
pub fn template() -> Value {
    let term = json!({"matchExpressions": [
        {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-0", "zone-1"]},
        {"key": "example.com/pool", "operator": "NotIn", "values": ["pool-3"]},
    ]});
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "step-"},
        "spec": {
            "containers": [{"name": "main", "image": "example.com/step:1", "resources": {"requests": {"cpu": "2", "memory": "4Gi"}}}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        },
    })
}

pub fn list(items: impl Iterator<Item = Value>) -> String {
    format!(
        r#"{{"kind":"List","metadata":{{}},"items":[{}]}}"#,
        items.map(|item| item.to_string()).collect::<Vec<_>>().join(",")
    )
}

/// As the clients send it. The pod above has no annotation that they would blank, and no Argo template.
pub fn trimmed(pod: Value) -> Value {
    fn keep(value: Value, fields: &Value) -> Value {
        match value {
            _ if fields == "environment" => json!([]),
            Value::Array(items) => items.into_iter().map(|item| keep(item, fields)).collect(),
            Value::Object(entries) if fields.is_object() => entries
                .into_iter()
                .filter_map(|(key, inner)| Some((key.clone(), keep(inner, fields.get(&key)?))))
                .collect(),
            whole => whole,
        }
    }
    keep(pod, &serde_json::from_str::<Value>(include_str!("../../schema/fields.json")).unwrap()["pod"])
}
