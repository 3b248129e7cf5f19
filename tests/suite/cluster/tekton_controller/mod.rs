//! Tekton's real controller, which `scripts/tekton-scenario` is given, runs the same tasks in a namespace with retryd and
//! in one without. The test plays the kubelet.

mod kubelet;

use self::kubelet::End::{self, *};
use self::kubelet::{Run, TEKTON};
use super::rig::Rig;
use crate::support::lab::{Background, Lab};
use crate::support::proxy::Proxy;
use crate::support::*;

const NAMESPACE: &str = "tekton-pipelines";

fn setting(name: &str) -> String {
    std::env::var(name).expect("run scripts/tekton-scenario")
}

/// Without Tekton's own webhook, which only validates, sets defaults and converts old versions.
fn install(lab: &Lab) {
    let config = setting("TEKTON_CONFIG");
    for namespace in [NAMESPACE, "plain"] {
        lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    }
    printed(lab.kubectl("create -f").arg(format!("{config}/300-crds")), "");
    for definition in printed(&mut lab.kubectl("get crd -o name"), "").lines() {
        let unconverted = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;
        printed(&mut lab.kubectl(&format!("patch {definition} --type=merge -p {unconverted}")), "");
    }
    for file in std::fs::read_dir(&config).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().starts_with("config-") {
            printed(lab.kubectl("apply -f").arg(file.path()), "");
        }
    }
    lab.await_definitions();
}

fn start_controller(lab: &Lab) -> Background {
    let mut controller = Command::new(setting("TEKTON_CONTROLLER"));
    controller.args(["-disable-ha", "-kube-api-qps=200", "-kube-api-burst=400", "-kubeconfig", &lab.kubeconfig()]);
    let images = [
        "entrypoint-image",
        "sidecarlogresults-image",
        "nop-image",
        "shell-image",
        "shell-image-win",
        "workingdirinit-image",
    ];
    controller.args(images.map(|image| format!("-{image}=example.com/tekton")));
    controller.env("SYSTEM_NAMESPACE", NAMESPACE).env("METRICS_DOMAIN", "tekton.dev/pipeline");
    Background(controller.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

/// With a command, so that Tekton asks no registry for one.
fn task() -> Value {
    json!({"steps": [{"name": "main", "image": "example.com/step:1", "command": ["train"]}]})
}

fn task_run(retries: u32, more: &Value) -> Value {
    with(json!({"kind": "TaskRun", "spec": {"retries": retries, "timeout": "1h", "taskSpec": task()}}), more.clone())
}

fn marked(rerun: &str) -> Value {
    json!({"metadata": {"annotations": {"retryd/rerun": rerun}}})
}

/// The run, how its pods end before they succeed, its story under plain Tekton, and that with retryd if it differs.
type Case = (Value, Vec<End>, &'static str, Option<&'static str>);

fn task_cases() -> Vec<Case> {
    let plain = |retries| task_run(retries, &json!({}));
    let timed = |retries| task_run(retries, &json!({"spec": {"timeout": "15s"}}));
    let impatient = json!({"metadata": {"annotations": {"retryd/policy": "impatient"}}});
    vec![
        (plain(0), vec![], "1 Succeeded", None),
        (plain(0), vec![Exits(1)], "1 StepFailed", None),
        (plain(2), vec![Exits(1); 9], "3 StepFailed", None),
        (plain(5), vec![Exits(1); 9], "6 StepFailed", None),
        (plain(0), vec![Refused, Refused], "1 Failed", Some("3 Succeeded")),
        (plain(0), vec![Refused; 9], "1 Failed", Some("4 Failed")),
        (plain(0), vec![Evicted], "1 PodEvicted", None),
        (task_run(0, &marked("always")), vec![Evicted], "1 PodEvicted", Some("2 Succeeded")),
        (plain(1), vec![Evicted, Exits(1), Refused, Exits(1), Exits(1)], "2 StepFailed", Some("4 StepFailed")),
        (plain(1), vec![Preempted, Preempted], "2 StepFailed", Some("3 Succeeded")),
        (task_run(2, &marked("never")), vec![Evicted], "2 Succeeded", Some("1 PodEvicted")),
        (plain(3), vec![Exits(42)], "2 Succeeded", Some("1 StepFailed")),
        (plain(0), vec![CannotPull], "1 TaskRunImagePullFailed", None),
        (plain(1), vec![Refused, CannotPull], "2 TaskRunImagePullFailed", Some("3 Succeeded")),
        (with(timed(0), impatient), vec![NeverStarts], "1 TaskRunTimeout", None),
        (plain(1), vec![DeletedByHand; 2], "2 StepFailed", None),
        (plain(0), vec![Vanishes], "2 Succeeded", None),
        (plain(1), vec![Vanishes, Exits(1), Exits(1)], "3 StepFailed", None),
        (plain(1), vec![StepEndsFirst; 2], "2 StepFailed", None),
        (plain(1), vec![Refused, StepEndsFirst, StepEndsFirst], "2 StepFailed", Some("3 StepFailed")),
        (plain(2), vec![Cancelled], "1 TaskRunCancelled", None),
        (plain(1), vec![Refused, Cancelled], "2 TaskRunCancelled", None),
        (timed(0), vec![Hangs], "1 TaskRunTimeout", None),
        (timed(1), vec![Hangs, Hangs], "2 TaskRunTimeout", None),
        (timed(1), vec![Refused, Hangs, Hangs], "2 TaskRunTimeout", Some("3 TaskRunTimeout")),
        (task_run(0, &json!({"metadata": {"labels": {"retryd/ignore": "true"}}})), vec![Refused], "1 Failed", None),
    ]
}

/// Each has a `finally` task, whose pod is the last and succeeds, unless the whole pipeline times out.
fn pipeline_cases() -> Vec<Case> {
    let pipeline = |first: Value, timeouts: Value| {
        let first = with(json!({"name": "first", "taskSpec": task()}), first);
        let spec = json!({"tasks": [first], "finally": [{"name": "last", "taskSpec": task()}]});
        json!({"kind": "PipelineRun", "spec": {"pipelineSpec": spec, "timeouts": timeouts}})
    };
    let (long, short) = (json!({"pipeline": "1h"}), json!({"pipeline": "15s"}));
    let matrix = json!({"matrix": {"params": [{"name": "x", "value": ["a", "b"]}]}, "taskSpec": {"params": [{"name": "x", "type": "string"}]}});
    vec![
        (pipeline(json!({}), long.clone()), vec![Exits(1)], "2 Failed", None),
        (pipeline(json!({}), long.clone()), vec![Refused], "2 Failed", Some("3 Succeeded")),
        (pipeline(json!({"retries": 2}), long.clone()), vec![Exits(42)], "3 Succeeded", Some("2 Failed")),
        (pipeline(json!({"onError": "continue"}), long.clone()), vec![Exits(1)], "2 Succeeded", None),
        (pipeline(matrix.clone(), long.clone()), vec![Exits(1)], "3 Failed", None),
        (pipeline(matrix, long), vec![Refused], "3 Failed", Some("4 Succeeded")),
        (pipeline(json!({"retries": 2}), short), vec![Hangs], "1 PipelineRunTimeout", None),
    ]
}

fn play(lab: &Lab, namespace: &str, prefix: &str, cases: &[Case], has_retryd: bool) -> Vec<String> {
    std::thread::scope(|scope| {
        let play_one = |(number, (run, ends, alone, obeying)): (usize, &Case)| {
            let (run, ends, wanted) = (run.clone(), ends.clone(), obeying.filter(|_| has_retryd).unwrap_or(alone));
            scope.spawn(move || {
                let story = Run::submit(lab, namespace, &format!("{prefix}{number}"), run).play(&ends);
                (story != wanted).then(|| format!("{namespace}/{prefix}{number}, {ends:?}: {story}, not {wanted}"))
            })
        };
        let players: Vec<_> = cases.iter().enumerate().map(play_one).collect();
        players.into_iter().filter_map(|player| player.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs Tekton's controller: run scripts/tekton-scenario"]
fn tekton_differs_with_retryd_only_where_meant_and_not_at_all_once_it_is_down() {
    let rig = Rig::up(&["webhook.stampVerdicts=true"]);
    let lab = &rig.lab;
    install(lab);
    let controller = start_controller(lab);
    let policies = File::new(
        "default: small\npolicies: {impatient: {grace: {stuck: 6s}}, small: {system_limit: 3, rules: [{when: {exit_codes: {one_of: [42]}}, action: give_up}]}}",
    );
    let replicas = [(); 2].map(|()| rig.serve(&["--stamp-verdicts", "--end-stuck-pods", "--policies", &policies.path]));
    let balancer = Proxy::to(replicas[0].webhook_port());
    balancer.balance_between(replicas.iter().map(Server::webhook_port).collect());
    let ignored = || replicas.iter().map(|replica| super::rig::admissions(replica, "ignored")).sum();
    rig.register_at(balancer.port, &rig.certificates, ignored);

    let cases = [task_cases(), pipeline_cases()].concat();
    let surprises = std::thread::scope(|scope| {
        let alone = scope.spawn(|| play(lab, "plain", "t", &cases, false));
        [play(lab, "default", "t", &cases, true), alone.join().unwrap()].concat()
    });
    assert!(surprises.is_empty(), "{surprises:#?}");
    let task_runs = || lab.get(&format!("{TEKTON}/namespaces/default/taskruns"))["items"].take();
    let saved = lab.get(&format!("{TEKTON}/namespaces/default/taskruns/t4"));
    let uid = &saved["metadata"]["uid"];
    let history = replicas[1].step_at(json!({"namespace": "default", "workflow": uid, "node": uid})).history();
    assert_eq!(column(&history, "delivery")[0], "DELIVERY_STAMPED");
    let hosts: std::collections::BTreeSet<_> =
        history.as_array().unwrap().iter().map(|one| one["host"].text()).collect();
    assert_eq!(hosts.len(), 3, "{history}");

    // A controller that starts looks at every TaskRun again, and must find nothing to do for those that retryd stopped.
    drop((replicas, balancer, controller));
    let before = column(&column(&task_runs(), "status"), "conditions");
    let _controller = start_controller(lab);
    let surprises = play(lab, "default", "z", &cases, false);
    assert!(surprises.is_empty(), "{surprises:#?}");
    let after = column(&column(&task_runs(), "status"), "conditions");
    assert!(after.as_array().unwrap().starts_with(before.as_array().unwrap()), "{before}\n{after}");
}
