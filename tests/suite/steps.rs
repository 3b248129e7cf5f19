//! Which of a pod's containers are the step, and when they have ended.

use crate::support::*;

const RUNS: i32 = -1;

/// A running pod whose containers, in the spec's order, exited with these codes a second apart.
fn pod(metadata: Value, containers: &[(&str, i32)]) -> Value {
    let status = |(index, (name, code)): (usize, &(&str, i32))| {
        let end = json!({"terminated": {"exitCode": code, "finishedAt": format!("2026-05-07T10:00:0{index}Z")}});
        json!({"name": name, "state": if *code == RUNS { json!({"running": {}}) } else { end }})
    };
    let mut statuses: Vec<_> = containers.iter().enumerate().map(status).collect();
    statuses.sort_by_key(|status| status["name"].text());
    let specs: Vec<_> = containers.iter().map(|(name, _)| json!({"name": name, "image": name})).collect();
    let status = json!({"phase": "Running", "containerStatuses": statuses});
    with(exited("h1", 0, ""), json!({"metadata": metadata, "spec": {"containers": specs}, "status": status}))
}

fn argo(containers: &[(&str, i32)]) -> Value {
    let last = containers.last().unwrap().0;
    let marks = json!({"workflows.argoproj.io/node-name": "wf", "kubectl.kubernetes.io/default-container": last});
    pod(json!({"annotations": marks}), containers)
}

#[track_caller]
fn check(server: &Server, pod: Value, verdict: &str, explanation: &str) {
    let answer = server.step().report(json!({"pod": pod}));
    assert_eq!(answer["verdict"], format!("VERDICT_{verdict}"), "{answer}");
    assert_contains!(answer["explanation"], explanation);
}

#[test]
fn all_of_tektons_steps_count_and_no_sidecar_does() {
    let server = Server::new(&[]);
    let marks = json!({"labels": {"tekton.dev/taskRun": "t"}, "annotations": {"kubectl.kubernetes.io/default-container": "step-z"}});
    let tekton = |codes: [i32; 4]| {
        let containers: Vec<_> = ["step-z", "step-y", "step-a", "sidecar-db"].into_iter().zip(codes).collect();
        pod(marks.clone(), &containers)
    };
    check(&server, tekton([0, RUNS, RUNS, RUNS]), "WAIT", "");
    check(&server, tekton([0, 7, 1, RUNS]), "RETRY", "step-y exited with code 7");
    check(&server, tekton([0, 0, 0, RUNS]), "SUCCEEDED", "");
    check(&server, tekton([0, 0, 0, 137]), "SUCCEEDED", "");
    check(&server, tekton([0, RUNS, RUNS, 1]), "WAIT", "");
}

#[test]
fn all_members_of_a_container_set_count_and_no_sidecar_does() {
    let server = Server::new(&[]);
    check(&server, argo(&[("wait", 0), ("a", 1), ("b", 0)]), "RETRY", "Container a exited");
    check(&server, argo(&[("wait", 0), ("b", 64), ("a", 3)]), "RETRY", "Container a exited");
    check(&server, argo(&[("wait", 0), ("a", 1), ("main", 0)]), "RETRY", "Container a exited");
    check(&server, argo(&[("wait", RUNS), ("a", RUNS), ("b", 0)]), "WAIT", "");
    check(&server, argo(&[("wait", 0), ("a", 0), ("b", 0), ("db", 143)]), "SUCCEEDED", "");
    check(&server, argo(&[("wait", 0), ("main", 0), ("db", 1)]), "SUCCEEDED", "");

    let mut declared = argo(&[("wait", 0), ("main", 0), ("check", 1)]);
    let set = json!({"containerSet": {"containers": [{"name": "main"}, {"name": "check"}]}});
    declared["spec"]["initContainers"] =
        json!([{"name": "init", "env": [{"name": "ARGO_TEMPLATE", "value": set.to_string()}]}]);
    check(&server, declared, "RETRY", "Container check exited");
}

#[test]
fn sparks_driver_decides_whatever_its_sidecar_does() {
    let server = Server::new(&[]);
    check(&server, pod(json!({}), &[("logs", 143), ("spark-kubernetes-driver", 0)]), "SUCCEEDED", "");
    check(&server, pod(json!({}), &[("logs", 1), ("spark-kubernetes-driver", RUNS)]), "WAIT", "");
}

#[test]
fn a_container_that_will_restart_in_place_has_not_ended() {
    let server = Server::new(&[]);
    let rule = |operator: &str| {
        let rule = json!({"action": "Restart", "exitCodes": {"operator": operator, "values": [42]}});
        json!({"restartPolicy": "Never", "restartPolicyRules": [rule]})
    };
    for (pods_policy, own, code, verdict) in [
        ("Never", json!({"restartPolicy": "OnFailure"}), 1, "WAIT"),
        ("Never", json!({"restartPolicy": "OnFailure"}), 0, "SUCCEEDED"),
        ("OnFailure", json!({"restartPolicy": "Never"}), 1, "RETRY"),
        ("Never", rule("In"), 42, "WAIT"),
        ("Never", rule("In"), 1, "RETRY"),
        ("Never", rule("NotIn"), 0, "WAIT"),
    ] {
        let spec = json!({"restartPolicy": pods_policy, "containers": [with(json!({"name": "main"}), own)]});
        check(&server, with(pod(json!({}), &[("main", code)]), json!({"spec": spec})), verdict, "");
    }
}

#[test]
fn a_pod_that_is_deleted_because_it_cannot_start_keeps_that_cause() {
    let server = Server::new(&[]);
    let deleted = |phase: &str, state: Value, events: Value| {
        let status = json!({"phase": phase, "containerStatuses": [{"name": "main", "state": state}]});
        let pod = json!({"metadata": {"deletionTimestamp": "2026-05-07T10:00:30Z"}, "status": status});
        let request = json!({"pod": with(exited("h1", 1, ""), pod), "events": events, "now": "2026-05-07T10:00:01Z"});
        let answer = server.step().report(request);
        format!("{} {}", answer["verdict"].text(), answer["cause"].text())
    };
    let typo = "Failed to pull image \"fti:7\": manifest unknown";
    let pulling = json!({"waiting": {"reason": "ErrImagePull", "message": typo}});
    let given_up = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
    let failed = |message: &str| json!([{"reason": "Failed", "message": message}]);
    assert_eq!(deleted("Pending", pulling, json!([])), "VERDICT_RETRY CAUSE_IMAGE_PULL");
    assert_eq!(deleted("Failed", given_up.clone(), failed(typo)), "VERDICT_RETRY CAUSE_IMAGE_PULL");
    assert_eq!(
        deleted("Failed", given_up.clone(), failed("Error: secret \"a\" not found")),
        "VERDICT_RETRY CAUSE_BAD_SPEC"
    );
    assert_eq!(deleted("Failed", given_up, json!([])), "VERDICT_RETRY CAUSE_POD_DELETED");
    let killed = json!({"terminated": {"exitCode": 143, "reason": "Error"}});
    assert_eq!(deleted("Failed", killed, failed(typo)), "VERDICT_RETRY CAUSE_POD_DELETED");
}
