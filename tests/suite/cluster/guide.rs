//! The Job guide, and what the Argo guide shares with it: the installation, and a kubelet whose first pod is drained.

use super::rig::Rig;
use crate::deploy::{object_of_kind, rendered};
use crate::support::guide::Guide;
use crate::support::lab::Lab;
use crate::support::*;

const JOB_GUIDE: &str = "docs/job.md";

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_job_guide_saves_a_retry() {
    let (rig, server) = install();
    follow(JOB_GUIDE, &rig.lab, &server, "demo");
}

/// The chart with the Job guide's values, and a server with the webhook's flags that those values lead to.
pub fn install() -> (Rig, Server) {
    let guide = Guide::read(JOB_GUIDE);
    let values = guide.helm_values();
    let deployment = object_of_kind(&rendered(&values).stdout, "Deployment");
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let flags: Vec<_> = arguments
        .iter()
        .filter_map(Value::as_str)
        .filter(|flag| flag.starts_with("--webhook-mode=") || *flag == "--stamp-verdicts")
        .collect();
    let rig = Rig::up(&values);
    let server = rig.serve(&flags);
    rig.register(&server, &rig.certificates);
    (rig, server)
}

/// Runs the guide's commands, and meanwhile plays the kubelet for the pods in `namespace`.
pub fn follow(path: &str, lab: &Lab, server: &Server, namespace: &str) {
    let mut guide = Guide::read(path);
    guide.use_server(server);
    guide.use_lab(lab);
    // Not a scoped thread: if the kubelet gives up, the test must end although a drain still waits.
    let reader = std::thread::spawn(move || guide.run_to_the_end());
    let deadline = Instant::now() + Duration::from_secs(600);
    let mut first_pod = None;
    while !reader.is_finished() {
        assert!(Instant::now() < deadline, "the commands of {path} never ended");
        let pods = lab.get(&format!("namespaces/{namespace}/pods"));
        for pod in pods["items"].as_array().unwrap().iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let uid = pod["metadata"]["uid"].text();
            let is_first = *first_pod.get_or_insert_with(|| uid.clone()) == uid;
            play_kubelet(lab, pod, is_first);
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    assert!(reader.join().is_ok(), "{path} is not true");
}

/// The first pod runs until it is evicted, and any later one succeeds. A write that fails is made again next time.
fn play_kubelet(lab: &Lab, pod: &Value, is_first: bool) {
    let metadata = &pod["metadata"];
    let path = format!("namespaces/{}/pods/{}", metadata["namespace"].text(), metadata["name"].text());
    let is_evicted = metadata["deletionTimestamp"].is_string();
    let enter = |phase: &str| _ = lab.send("PATCH", &format!("{path}/status"), &status_in(phase, pod));
    match pod["status"]["phase"].as_str() {
        Some("Pending") if is_first => enter("Running"),
        Some("Pending") => enter("Succeeded"),
        Some("Running") if is_evicted => enter("Failed"),
        Some("Failed") if is_evicted => _ = lab.send("DELETE", &path, &json!({"gracePeriodSeconds": 0})),
        _ => {}
    }
}

fn status_in(phase: &str, pod: &Value) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let status_of = |container: &Value| {
        let state = match phase {
            "Running" => json!({"running": {"startedAt": now}}),
            "Failed" if container["name"] == "main" => json!({"terminated": {"exitCode": 143, "finishedAt": now}}),
            _ => json!({"terminated": {"exitCode": 0, "finishedAt": now}}),
        };
        json!({"name": container["name"], "image": container["image"], "ready": phase == "Running", "state": state})
    };
    let statuses: Vec<_> = pod["spec"]["containers"].as_array().unwrap().iter().map(status_of).collect();
    json!({"status": {"phase": phase, "containerStatuses": statuses}})
}
