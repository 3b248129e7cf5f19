//! Kueue's real controller, which `scripts/kueue-scenario` is given, preempts a Job. The test plays the kubelet.

use super::rig::Rig;
use crate::support::lab::{Background, Lab};
use crate::support::*;

const KUEUE: &str = "kueue.x-k8s.io/v1beta1";

#[test]
#[ignore = "needs Kueue's controller: run scripts/kueue-scenario"]
fn a_preemption_by_kueue_is_no_failure_and_a_refund_does_not_upset_it() {
    let rig = Rig::up(&["webhook.stampVerdicts=true"]);
    let server = rig.serve(&["--stamp-verdicts"]);
    rig.register(&server, &rig.certificates);
    let _controller = start_controller(&rig);
    let lab = &rig.lab;
    lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "plain"}}));

    let [with_retryd, without] = ["default", "plain"].map(|namespace| preempt(lab, namespace));
    assert_eq!(with_retryd, without);
    let report = server.call("GetReport", json!({"namespace": "default"}))["report"].take();
    assert_eq!(report["causes"], json!([]));

    submit(lab, "default", "refused", "low");
    let refusal = json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}});
    write(lab, &next_pod(lab, "default", "refused"), &refusal);
    write(lab, &next_pod(lab, "default", "refused"), &Lab::ending(0, "Completed"));
    assert_eq!(ending(lab, "default", "refused"), json!(["Complete", 1, 0]));
}

/// Returns how the preempted Job ended, and the affinity of the pod with which it went on.
fn preempt(lab: &Lab, namespace: &str) -> Value {
    make_queues(lab, namespace);
    submit(lab, namespace, "training", "low");
    let first = next_pod(lab, namespace, "training");
    write(lab, &first, &json!({"status": {"phase": "Running"}}));
    submit(lab, namespace, "urgent", "high");
    until("it is preempted", || lab.get(&path_of(&first))["metadata"]["deletionTimestamp"].is_string());
    write(lab, &first, &Lab::ending(143, "Error"));
    lab.send("DELETE", &path_of(&first), &json!({"gracePeriodSeconds": 0})).unwrap();
    write(lab, &next_pod(lab, namespace, "urgent"), &Lab::ending(0, "Completed"));
    let second = next_pod(lab, namespace, "training");
    write(lab, &second, &Lab::ending(0, "Completed"));
    let ending = ending(lab, namespace, "training");
    assert_eq!(ending, json!(["Complete", 0, 0]));
    json!([ending, second["spec"]["affinity"]])
}

/// Its own webhooks are not registered, and its certificates are only for itself.
fn start_controller(rig: &Rig) -> (Background, tempfile::TempDir) {
    let setting = |name: &str| std::env::var(name).expect("run scripts/kueue-scenario");
    printed(rig.lab.kubectl("create -f").arg(setting("KUEUE_CRDS")), "");
    rig.lab.await_definitions();
    let folder = tempfile::tempdir().unwrap();
    for place in [folder.path(), "/etc/kueue/metrics/certs".as_ref()] {
        std::fs::create_dir_all(place).unwrap();
        std::fs::copy(&rig.certificates.certificate.path, place.join("tls.crt")).unwrap();
        std::fs::copy(&rig.certificates.key.path, place.join("tls.key")).unwrap();
    }
    let configuration = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta1", "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "certDir": folder.path()},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": free_address()},
        "leaderElection": {"leaderElect": false},
        "internalCertManagement": {"enable": false},
        "integrations": {"frameworks": ["batch/job"]},
    });
    std::fs::write(folder.path().join("config.yaml"), configuration.to_string()).unwrap();
    let mut controller = Command::new(setting("KUEUE_CONTROLLER"));
    controller.arg("--config").arg(folder.path().join("config.yaml")).env("KUBECONFIG", rig.lab.kubeconfig());
    controller.args(["--feature-gates=VisibilityOnDemand=false", "--zap-log-level=error"]);
    (Background(controller.spawn().unwrap()), folder)
}

/// With room for one Job.
fn make_queues(lab: &Lab, namespace: &str) {
    let flavour = json!({"name": "any", "resources": [{"name": "cpu", "nominalQuota": 1}]});
    let queue = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavour]}],
    });
    for object in [
        json!({"kind": "ResourceFlavor", "metadata": {"name": "any"}}),
        json!({"kind": "WorkloadPriorityClass", "metadata": {"name": "low"}, "value": 1}),
        json!({"kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 2}),
        json!({"kind": "ClusterQueue", "metadata": {"name": namespace}, "spec": queue}),
        json!({"kind": "LocalQueue", "metadata": {"name": "queue", "namespace": namespace}, "spec": {"clusterQueue": namespace}}),
    ] {
        lab.apply(with(object, json!({"apiVersion": KUEUE})));
    }
}

fn submit(lab: &Lab, namespace: &str, name: &str, priority: &str) {
    let labels = json!({"kueue.x-k8s.io/queue-name": "queue", "kueue.x-k8s.io/priority-class": priority});
    let main = json!({"name": "main", "image": "x", "resources": {"requests": {"cpu": "1"}}});
    let spec = json!({"suspend": true, "backoffLimit": 0, "template": {"spec": template(json!({"containers": [main]}))["spec"]}});
    let job = json!({"metadata": {"name": name, "labels": labels}, "spec": spec});
    lab.send("POST", &format!("/apis/batch/v1/namespaces/{namespace}/jobs"), &job).unwrap();
}

fn next_pod(lab: &Lab, namespace: &str, job: &str) -> Value {
    eventually(&format!("{job} has a pod"), || {
        let selection = format!("labelSelector=job-name={job}&fieldSelector=status.phase=Pending,spec.nodeName!=");
        lab.get(&format!("namespaces/{namespace}/pods?{selection}"))["items"].get(0).cloned()
    })
}

/// Its end, the failures that it counted, and its limit.
fn ending(lab: &Lab, namespace: &str, name: &str) -> Value {
    eventually(&format!("{name} ends with its owner's limit"), || {
        let job = lab.get(&format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}"));
        let mut types = job["status"]["conditions"].as_array()?.iter().map(|condition| &condition["type"]);
        let end = types.find(|kind| **kind == "Complete" || **kind == "Failed")?;
        let limit = &job["spec"]["backoffLimit"];
        (limit == 0).then(|| json!([end, job["status"]["failed"].as_u64().unwrap_or(0), limit]))
    })
}

fn path_of(pod: &Value) -> String {
    format!("namespaces/{}/pods/{}", pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text())
}

fn write(lab: &Lab, pod: &Value, status: &Value) {
    lab.send("PATCH", &format!("{}/status", path_of(pod)), status).unwrap();
}
