//! JobSet's real controller, which `scripts/jobset-scenario` is given. The test plays the kubelet.

use super::gangs::{end_with, excluded, history, member_spec};
use super::rig::Rig;
use crate::gangs::{ECC, TIMEOUT};
use crate::support::lab::{Background, Lab};
use crate::support::*;

const JOBSETS: &str = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets";

#[test]
#[ignore = "needs JobSet's controller: run scripts/jobset-scenario"]
fn a_jobset_restarts_off_its_guilty_host_and_for_free_if_it_asks() {
    let rig = Rig::up(&["webhook.stampVerdicts=true"]);
    rig.lab.add_host("h4", json!({}));
    let policies = File::new("policies: {default: {system_limit: 1}}");
    let server = rig.serve(&["--stamp-verdicts", "--policies", &policies.path]);
    rig.register(&server, &rig.certificates);
    let _controller = start_controller(&rig);
    let lab = &rig.lab;

    let uid = submit(lab, "plain", json!({"spec": {"failurePolicy": {"maxRestarts": 1}}}));
    let guilty = fail(lab, "plain", 0, [TIMEOUT, ECC, TIMEOUT])[1]["spec"]["nodeName"].clone();
    for pod in members(lab, "plain", 1) {
        assert_eq!((excluded(&pod), pod["spec"]["nodeName"] == guilty), (&json!([guilty]), false), "{pod}");
    }
    until("it is recorded", || history(&server, &uid) != json!([]));
    let attempts = history(&server, &uid);
    assert_eq!(json!([column(&attempts, "fault"), attempts[0]["guilty_hosts"]]), json!([["FAULT_SYSTEM"], [guilty]]));
    fail(lab, "plain", 1, ["ValueError: no rows"; 3]);
    assert_ends_failed(lab, "plain", 1);

    // The manual's example, with no restart of the user's own, and one of the system's.
    let manual = std::fs::read_to_string("docs/gangs.md").unwrap();
    let example = manual.split("```yaml\n").find(|block| block.contains("kind: JobSet")).unwrap().split("```").next();
    let asking =
        with(serde_saphyr::from_str(example.unwrap()).unwrap(), json!({"spec": {"failurePolicy": {"maxRestarts": 0}}}));
    let uid = submit(lab, "free", asking);
    fail(lab, "free", 0, [ECC, TIMEOUT, TIMEOUT]);
    fail(lab, "free", 1, [ECC, TIMEOUT, TIMEOUT]);
    assert_ends_failed(lab, "free", 1);
    until("both are recorded", || history(&server, &uid).as_array().unwrap().len() == 2);
    assert_eq!(column(&history(&server, &uid), "delivery"), json!(["DELIVERY_STAMPED", "DELIVERY_ADVICE"]));
}

/// Its own webhooks are not registered, and all its ports are on loopback.
fn start_controller(rig: &Rig) -> (Background, tempfile::TempDir) {
    let setting = |name: &str| std::env::var(name).expect("run scripts/jobset-scenario");
    printed(rig.lab.kubectl("create -f").arg(setting("JOBSET_CRD")), "");
    rig.lab.await_definitions();
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(&rig.certificates.certificate.path, folder.path().join("tls.crt")).unwrap();
    std::fs::copy(&rig.certificates.key.path, folder.path().join("tls.key")).unwrap();
    let port: u16 = free_address().rsplit(':').next().unwrap().parse().unwrap();
    let configuration = json!({
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1", "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": folder.path()},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": free_address()},
        "leaderElection": {"leaderElect": false},
        "internalCertManagement": {"enable": false},
    });
    std::fs::write(folder.path().join("config.yaml"), configuration.to_string()).unwrap();
    let mut controller = Command::new(setting("JOBSET_CONTROLLER"));
    controller.arg("--config").arg(folder.path().join("config.yaml")).env("KUBECONFIG", rig.lab.kubeconfig());
    (Background(controller.arg("--zap-log-level=error").spawn().unwrap()), folder)
}

/// With three members, and the defaults that JobSet's webhook would add. Returns its UID.
fn submit(lab: &Lab, name: &str, more: Value) -> String {
    let job = json!({"completionMode": "Indexed", "parallelism": 3, "completions": 3, "backoffLimit": 0, "template": {"spec": member_spec()}});
    let mut jobs = with(
        json!({"name": "workers", "replicas": 1}),
        json!({"template": more.pointer("/spec/replicatedJobs/0/template")}),
    );
    jobs = with(jobs, json!({"template": {"spec": job}}));
    let spec = json!({"replicatedJobs": [jobs], "successPolicy": {"operator": "All"}, "network": {"enableDNSHostnames": false}});
    let base =
        json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": name}, "spec": spec});
    lab.send("POST", JOBSETS, &with(more, base)).unwrap()["metadata"]["uid"].text()
}

fn members(lab: &Lab, name: &str, restart: u32) -> Vec<Value> {
    eventually(&format!("{name} has restart {restart}"), || {
        let pods =
            lab.pods(&format!("jobset.sigs.k8s.io/jobset-name={name},jobset.sigs.k8s.io/restart-attempt={restart}"));
        (pods.len() == 3 && pods.iter().all(|pod| pod["spec"]["nodeName"].is_string())).then_some(pods)
    })
}

fn fail(lab: &Lab, name: &str, restart: u32, messages: [&str; 3]) -> Vec<Value> {
    let pods = members(lab, name, restart);
    pods.iter().zip(messages).map(|(pod, message)| end_with(lab, &pod["metadata"]["name"].text(), message)).collect()
}

fn assert_ends_failed(lab: &Lab, name: &str, restarts: u32) {
    let status = || lab.get(&format!("{JOBSETS}/{name}"))["status"].take();
    until(&format!("{name} fails"), || status()["terminalState"] == "Failed");
    assert_eq!(status()["restarts"], restarts);
}
