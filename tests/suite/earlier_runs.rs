//! What a step gains from its workload's earlier runs.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

on_both_stores!(the_next_run_starts_with_the_memory_that_passed, a_step_that_runs_far_longer_than_ever_is_named);

fn with_memory(image: &str, amount: &str) -> Value {
    template(json!({"containers": [{"name": "main", "image": image, "resources": {"limits": {"memory": amount}}}]}))
}

/// The patched pod, as it ends.
fn ran(pod: &Value, code: i32, reason: &str) -> Value {
    let ended = exited("h1", code, reason);
    json!({"pod": with(pod.clone(), json!({"metadata": {"uid": ended["metadata"]["uid"]}, "status": ended["status"]}))})
}

fn the_next_run_starts_with_the_memory_that_passed(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let asking = |most: &str| json!({"policy": {"remedies": {"memory": {"max": most}}}});
    let memory_of = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"]["memory"].text();
    let spec = with_memory("etl:1", "1Gi");
    let mut night = server.step_at(json!({"namespace": "ml"}));
    night.report(ran(&spec, 137, "OOMKilled"));
    night.report(ran(&night.place(&spec, asking("8Gi")).0, 0, "Completed"));
    // It sees all that was stored before it, so the index has caught up.
    server.call("GetReport", json!({}));

    let first_pod =
        |namespace: &str, pod: &Value, request| server.step_at(json!({"namespace": namespace})).place(pod, request);
    let (pod, answer) = first_pod("ml", &spec, asking("8Gi"));
    assert_eq!(memory_of(&pod), "2Gi");
    assert_contains!(answer["explanation"], "an earlier run with this spec was killed with less");
    assert_eq!(first_pod("ml", &pod, asking("8Gi")).1["json_patch"], "[]");
    assert_eq!(memory_of(&first_pod("ml", &spec, asking("1536Mi")).0), "1536Mi");
    for (namespace, pod, request) in [
        ("ml", &spec, json!({})),
        ("web", &spec, asking("8Gi")),
        ("ml", &with_memory("etl:2", "1Gi"), asking("8Gi")),
        ("ml", &with_memory("etl:1", "1200Mi"), asking("8Gi")),
    ] {
        assert_eq!(first_pod(namespace, pod, request).1["json_patch"], "[]");
    }
}

fn a_step_that_runs_far_longer_than_ever_is_named(database: &Database) {
    let server = Server::on(&database.url, &["--http-listen=127.0.0.1:0"]);
    let started = |minutes| json!({"status": {"startTime": Timestamp::now() - SignedDuration::from_mins(minutes)}});
    let pass = |workload: &str, minutes| {
        let pod = with(exited("h1", 0, "Completed"), started(minutes));
        server.step_at(json!({})).report(json!({"pod": pod, "workload": workload}));
    };
    (0..9).for_each(|_| ["known", "new"].into_iter().for_each(|workload| pass(workload, 5)));
    pass("known", 20);
    let hangs = || server.call("GetReport", json!({}))["report"]["hangs"].take();
    assert_eq!(hangs(), json!([]));

    let running = |workload: &str, minutes| {
        let pod = with(
            template(json!({"nodeName": "h1"})),
            json!({"metadata": {"uid": "long"}, "status": {"phase": "Running"}}),
        );
        json!({"pod": with(pod, started(minutes)), "workload": workload})
    };
    let step = server.step_at(json!({}));
    for request in [running("known", 59), running("new", 600)] {
        assert_contains!(step.ask(0, request)["explanation"], "nothing is wrong");
    }
    let answer = step.ask(0, running("known", 61));
    assert_eq!(answer["verdict"], "VERDICT_WAIT");
    assert_contains!(answer["explanation"], "never took over 20m to pass, so it may hang");
    assert_eq!(column(&hangs(), "workflow"), json!([step.key["workflow"]]));
    assert_contains!(server.get("/", ""), "Steps that may hang now");
    assert_contains!(printed(retryd().args(["report", "--address", &server.address]), ""), "STEP THAT MAY HANG");

    let ended = step.ask(0, under(json!({"remedies": {"end_hangs": {}}}), running("known", 61)));
    assert_eq!([&ended["verdict"], &ended["rule"]], ["VERDICT_RETRY", "hang"]);
    assert_eq!((&ended["delete_pod"], hangs()), (&json!(true), json!([])));
}
