//! Unmodified engines get their retries placed, and never lose a pod to retryd.

use super::rig::{Rig, admissions, history, own_pod};
use crate::support::certificates::Certificates;
use crate::support::lab::Background;
use crate::support::proxy::Fault;
use crate::support::*;

#[track_caller]
fn assert_moves_on_and_is_still_placed(hosts: &[String]) {
    assert!(hosts[0] != hosts[1] && hosts[1] != hosts[2] && hosts[0] != hosts[2] && hosts[3] == hosts[0], "{hosts:?}");
}

/// Left alone, the scheduler would put this pod on h1 every time.
fn liking_h1(pod: Value) -> Value {
    with(
        pod,
        json!({"spec": {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": term(HOSTNAME, "In", &["h1"])}]}}}}),
    )
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn retries_of_unmodified_engines_move_to_new_hosts() {
    let rig = Rig::up(&[]);
    let server = rig.serve(&[]);
    rig.register(&server, &rig.certificates);
    std::thread::scope(|scope| {
        // The Job controller waits 70 seconds in all.
        let (lab, job) = (&rig.lab, scope.spawn(|| a_jobs_pods_move_on(&rig)));
        let pod = |name: String, owner: Value, more: Value| {
            liking_h1(with(
                template(json!({})),
                json!({"metadata": with(json!({"name": name, "ownerReferences": [owner]}), more)}),
            ))
        };
        let owner = |api: &str, kind: &str| json!({"apiVersion": api, "kind": kind, "name": "wf", "uid": fresh()});
        let engines = || {
            let (id, argo, v1, v2) = (
                fresh(),
                owner("argoproj.io/v1alpha1", "Workflow"),
                owner("flyte.lyft.com/v1alpha1", "flyteworkflow"),
                owner("flyte.org/v1", "TaskAction"),
            );
            let argo_marks = |n| json!({"labels": {"workflows.argoproj.io/workflow": id}, "annotations": {"workflows.argoproj.io/node-name": format!("wf.train({n})")}});
            [
                ([0, 1, 2, 3].map(|n| pod(fresh(), argo.clone(), argo_marks(n))), false),
                (
                    [0, 1, 2, 3].map(|n| {
                        pod(
                            format!("{id}-n0-{n}"),
                            v1.clone(),
                            json!({"labels": {"execution-id": id, "node-id": "n0"}}),
                        )
                    }),
                    false,
                ),
                // Flyte v2 deletes the failed pod, and gives the next the same name.
                ([0; 4].map(|_| pod(id.clone(), v2.clone(), json!({"labels": {"flyte.org/run": id}}))), true),
            ]
        };
        let run = |(pods, deletes): ([Value; 4], bool)| {
            let hosts = pods.map(|pod| {
                let name = lab.create(&pod)["metadata"]["name"].text();
                let host = lab.end(&name, 1)["spec"]["nodeName"].text();
                deletes.then(|| lab.delete(&name));
                host
            });
            assert_moves_on_and_is_still_placed(&hosts);
        };
        (0..3).flat_map(|_| engines()).for_each(run);
        the_python_example_drives_a_step(&rig, &server);
        job.join().unwrap();

        // The race, made certain: the watch delivers nothing at all.
        rig.proxy.set(Fault::Hold("watch=true"));
        engines().into_iter().filter(|(_, deletes)| !deletes).for_each(run);
        rig.proxy.set(Fault::None);
    });
    a_deleted_pod_that_the_watch_has_not_reported_is_still_avoided(&rig, &server);
    pods_are_created_whatever_is_down(&rig, server);
}

fn a_jobs_pods_move_on(rig: &Rig) {
    let spec = json!({"template": {"spec": liking_h1(template(json!({})))["spec"]}});
    rig.lab.apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec}));
    let hosts = [1, 1, 1, 0].map(|code| {
        let pod = eventually("the Job makes a pod", || {
            rig.lab.pods("job-name=job").into_iter().find(|pod| pod["status"]["phase"] == "Pending")
        });
        rig.lab.end(&pod["metadata"]["name"].text(), code)["spec"]["nodeName"].text()
    });
    assert_moves_on_and_is_still_placed(&hosts);
}

fn the_python_example_drives_a_step(rig: &Rig, server: &Server) {
    let path = format!("{}:{}", std::env::var("KUBE_LAB_BIN").unwrap(), std::env::var("PATH").unwrap());
    let mut command = python();
    command
        .args(["examples/orchestrator/orchestrator.py", "--image=x", "--address", &server.address])
        .stdout(Stdio::piped());
    let mut example = Background(
        command
            .env("PYTHONPATH", "clients/python/src")
            .env("PATH", path)
            .env("KUBECONFIG", rig.lab.kubeconfig())
            .spawn()
            .unwrap(),
    );
    let hosts = [1, 0].map(|code| {
        let is_its_next =
            |pod: &Value| pod["metadata"]["generateName"] == "step-" && pod["status"]["phase"] == "Pending";
        let pod = eventually("the example makes a pod", || rig.lab.pods("").into_iter().find(is_its_next));
        rig.lab.end(&pod["metadata"]["name"].text(), code)["spec"]["nodeName"].text()
    });
    assert!(eventually("the example exits", || example.0.try_wait().unwrap()).success() && hosts[0] != hosts[1]);
    assert_contains!(
        std::io::read_to_string(example.0.stdout.take().unwrap()).unwrap(),
        format!("Excluded the tried host {}", hosts[0])
    );
}

fn a_deleted_pod_that_the_watch_has_not_reported_is_still_avoided(rig: &Rig, server: &Server) {
    let (first, second) =
        (liking_h1(own_pod("vanishing", "vanishing-0")), liking_h1(own_pod("vanishing", "vanishing-1")));
    rig.lab.create(&first);
    rig.lab.host_of("vanishing-0");
    // Once a later pod is recorded, the watch has shown where the first one is.
    rig.lab.create(&own_pod("marker", "marker"));
    rig.lab.end("marker", 0);
    until("the watch has caught up", || history(server, "marker") != json!([]));
    rig.proxy.set(Fault::Hold("watch=true"));
    rig.lab.end("vanishing-0", 1);
    assert_contains!(rig.dry_run(&second)["metadata"]["annotations"], "h1");
    assert_eq!(history(server, "vanishing"), json!([]), "a dry run stored an attempt");
    rig.lab.delete("vanishing-0");
    let placed = rig.lab.create(&second);
    assert_ne!(rig.lab.host_of("vanishing-1"), "h1");
    rig.proxy.set(Fault::None);
    until("the deleted pod is recorded", || history(server, "vanishing") != json!([]));
    let again = rig.dry_run(&json!({"metadata": with(second["metadata"].clone(), json!({"name": "again", "annotations": placed["metadata"]["annotations"]})), "spec": placed["spec"]}));
    assert_eq!(again["spec"]["affinity"], placed["spec"]["affinity"], "a second invocation changed the pod");
}

fn pods_are_created_whatever_is_down(rig: &Rig, server: Server) {
    let retry = || own_pod("vanishing", &fresh());
    let is_patched = |pod: Value| pod["spec"]["affinity"].is_object();
    let rotated = Certificates::new();
    rig.certificates.rotate_to(&rotated);
    server.await_log("reloaded");
    rig.register(&server, &rotated);
    assert!(is_patched(rig.dry_run(&retry())));

    let review = |object: &str| format!(r#"{{"request": {{"uid": "u", "operation": "CREATE", "object": {object}}}}}"#);
    for body in [review(r#"{"spec": 7}"#), review(&("[".repeat(500) + &"]".repeat(500))), "junk".into()] {
        let url = format!("https://{}{}", server.address_of("--webhook-listen").unwrap(), rig.path_for_pods());
        assert_contains!(
            printed(
                Command::new("curl").args([
                    "-s",
                    "--noproxy",
                    "*",
                    "--cacert",
                    &rotated.authority.path,
                    "--data-binary",
                    "@-",
                    &url
                ]),
                body
            ),
            r#""allowed":true"#
        );
    }
    assert_eq!(admissions(&server, "unreadable"), 3.0);

    rig.database.crash();
    assert!(
        !is_patched(rig.lab.create(&retry()))
            && admissions(&server, "database_down") + admissions(&server, "timed_out") > 0.0
    );
    rig.database.restart();
    drop(server);
    assert!(!is_patched(rig.lab.create(&retry())));

    rig.proxy.set(Fault::Hold("/nodes"));
    let observer = rig.start(&["--webhook-mode=observe"]);
    rig.register(&observer, &rotated);
    assert!(!is_patched(rig.lab.create(&retry())) && admissions(&observer, "not_loaded") > 0.0);
    rig.proxy.set(Fault::None);
    let observed = eventually("the observer has loaded", || {
        Some(rig.dry_run(&retry())).filter(|pod| pod["metadata"]["annotations"].is_object())
    });
    assert_contains!(observed["metadata"]["annotations"]["retryd/would-change"], "Excluded the tried host h1");
    assert!(observed["metadata"]["annotations"].as_object().unwrap().len() == 1 && !is_patched(observed));
}
