//! Real Airflow, with its scheduler and triggerer, runs the DAGs in tests/airflow. The test plays the kubelet.

mod deployment;
mod kubelet;

use self::deployment::Airflow;
use self::kubelet::Kubelet;
use super::rig::Rig;
use crate::support::guide::Guide;
use crate::support::*;

#[test]
#[ignore = "needs Airflow and a control plane: run scripts/test"]
fn unchanged_dags_obey_retryd() {
    let rig = Rig::up(&[]);
    rig.lab.add_host("h4", json!({}));
    let policies = File::new("default: quick\npolicies: {quick: {backoff: {initial: 1s, max: 1s}}}");
    let address = free_address();
    let flags = ["--policies", &policies.path, "--listen", &address];
    let server = rig.serve(&flags);
    rig.register(&server, &rig.certificates);
    let mut guide = Guide::read("docs/airflow.md");
    let airflow = Airflow::start(&rig.lab, &address, &guide);
    airflow.open_to(&mut guide);
    guide.use_lab(&rig.lab);
    let mut kubelet = Kubelet::of(&rig.lab);

    with_the_watcher_and_webhook(&airflow, &mut kubelet, &server);
    a_cleared_task_gets_its_retries_again(&airflow, &mut kubelet, &server);
    drop(server);

    let server = Server::on(&rig.database.url, &flags);
    without_the_watcher(&airflow, &mut kubelet, &server);
    the_guide_saves_a_retry(guide, &mut kubelet);
    drop(server);

    airflow.trigger("alone");
    kubelet.serve_until(|| airflow.is_idle("alone"));
    assert_eq!(airflow.tasks("alone"), ["train: failed after 2"]);
    assert_contains!(airflow.log("alone", "train"), "retryd gave no answer");
}

fn history(server: &Server, dag: &str, task: &str) -> Value {
    let key = json!({"namespace": "default", "workflow": format!("{dag}/run"), "node": format!("{task}/operator")});
    server.step_at(key).history()
}

/// Each attempt's cause and verdict, all of which must have been given to Airflow.
fn story(server: &Server, dag: &str, task: &str) -> String {
    let attempts = history(server, dag, task);
    assert!(!attempts.to_string().contains("hunter2") && !attempts.to_string().contains("ADVICE"), "{attempts}");
    let line = |attempt: &Value| format!("{} {}", &attempt["cause"].text()[6..], &attempt["verdict"].text()[8..]);
    attempts.as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(", ").replace("UNSPECIFIED ", "")
}

fn with_the_watcher_and_webhook(airflow: &Airflow, kubelet: &mut Kubelet, server: &Server) {
    airflow.trigger("watched");
    kubelet.serve_until(|| airflow.is_idle("watched"));
    let wanted = [
        "deferred: success after 3",
        "invalid: failed after 1",
        "kept: failed after 2",
        "mapped: success after 2",
        "mapped: failed after 1",
        "patient: up_for_retry after 2",
        "skipped: skipped after 1",
        "strict: failed after 1",
        "stuck: success after 2",
        "train: failed after 4",
        "typo: failed after 2",
        "worker: failed after 2",
    ];
    assert_eq!(airflow.tasks("watched"), wanted);
    for (task, wanted) in [
        ("train", "HOST_REJECTED RETRY, HOST_REJECTED RETRY, APP_ERROR RETRY, APP_ERROR GIVE_UP"),
        ("mapped[0]", "HOST_REJECTED RETRY, SUCCEEDED"),
        ("deferred", "HOST_REJECTED RETRY, POD_DELETED RETRY, SUCCEEDED"),
        ("stuck", "IMAGE_PULL RETRY, SUCCEEDED"),
        ("typo", "IMAGE_PULL RETRY, IMAGE_PULL GIVE_UP"),
        ("invalid", "BAD_SPEC GIVE_UP"),
        ("strict", "HOST_REJECTED GIVE_UP"),
        ("worker", ""),
    ] {
        assert_eq!(story(server, "watched", task), wanted, "{task}");
    }
    let attempts = history(server, "watched", "train");
    let hosts: std::collections::HashSet<_> = attempts.as_array().unwrap().iter().map(|a| a["host"].text()).collect();
    assert_eq!(hosts.len(), 4);
    assert_contains!(airflow.log("watched", "train"), "The kubelet refused the pod (OutOfcpu)");
    assert_contains!(airflow.log("watched", "train"), "Excluded the tried host");

    let left = kubelet.pods_not_deleted();
    let labels = column(&column(&json!(left), "metadata"), "labels");
    assert_eq!(
        [column(&labels, "task_id"), column(&labels, "own-callback")],
        [json!(["kept", "kept"]), json!(["ran", "ran"])]
    );
}

fn a_cleared_task_gets_its_retries_again(airflow: &Airflow, kubelet: &mut Kubelet, server: &Server) {
    airflow.run(&["tasks", "clear", "watched", "--task-regex=train", "--yes"]);
    kubelet.serve_until(|| airflow.is_idle("watched"));
    assert!(story(server, "watched", "train").ends_with("APP_ERROR GIVE_UP, APP_ERROR RETRY, SUCCEEDED"));
    assert_eq!(column(&history(server, "watched", "train"), "attempt"), json!([0, 1, 2, 3, 0, 1]));
}

fn without_the_watcher(airflow: &Airflow, kubelet: &mut Kubelet, server: &Server) {
    airflow.trigger("unwatched");
    kubelet.serve_until(|| airflow.is_idle("unwatched"));
    let wanted =
        ["once: failed after 1", "opted-out: failed after 1", "timed: failed after 1", "train: success after 3"];
    assert_eq!(airflow.tasks("unwatched"), wanted);
    assert_eq!(story(server, "unwatched", "train"), "POD_DELETED RETRY, APP_ERROR RETRY, SUCCEEDED");
    assert_eq!(story(server, "unwatched", "once"), "POD_DELETED GIVE_UP");
    assert_eq!(story(server, "unwatched", "timed"), "DEADLINE_EXCEEDED GIVE_UP");
    assert_eq!(story(server, "unwatched", "opted-out"), "");
}

fn the_guide_saves_a_retry(mut guide: Guide, kubelet: &mut Kubelet) {
    let reader = std::thread::spawn(move || {
        guide.run_up_to("delete pod");
        // As the guide tells its reader to.
        std::thread::sleep(Duration::from_secs(10));
        guide.run_to_the_end();
    });
    kubelet.serve_until(|| reader.is_finished());
    assert!(reader.join().is_ok(), "the guide is not true");
}
