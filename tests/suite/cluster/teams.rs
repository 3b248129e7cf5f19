//! Teams' own policies, the namespaces that the watcher keeps to, and how a Job's end is recorded and told. On two
//! replicas, with a distant database.

use super::job::{Job, manifest};
use super::rig::{Rig, admissions};
use crate::support::lab::Lab;
use crate::support::proxy::Proxy;
use crate::support::receiver::Receiver;
use crate::support::*;

/// Returns its condition, once that is of this version.
fn apply_policy(lab: &Lab, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    lab.apply(json!({"apiVersion": "retryd.internal/v1", "kind": "RetryPolicy", "metadata": metadata, "spec": spec}));
    eventually("it has a status", || {
        let policy = lab.get(&format!("/apis/retryd.internal/v1/namespaces/{namespace}/retrypolicies/{name}"));
        (policy["status"]["observedGeneration"] == policy["metadata"]["generation"])
            .then(|| policy["status"]["conditions"][0].clone())
    })
}

fn spec(image: &str, backoff_limit: u32, labels: Value) -> Value {
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}});
    json!({"backoffLimit": backoff_limit, "template": pod})
}

fn refused() -> Value {
    json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}})
}

fn policies_hold_in_their_own_namespace(lab: &Lab, replicas: &[Server]) {
    let strict =
        json!({"selector": {"matchLabels": {"team": "a"}}, "userLimit": 0, "systemLimit": 99, "notify": ["chat"]});
    assert_eq!(apply_policy(lab, "default", "strict", strict)["status"], "True");
    assert_eq!(apply_policy(lab, "retryd", "greedy", json!({"selector": {}, "userLimit": 1}))["status"], "True");
    let typo = apply_policy(lab, "default", "typo", json!({"userLimt": 1}));
    assert_eq!(typo["status"], "False");
    assert_contains!(typo["message"], "spec.userLimt");
    for replica in replicas {
        let pod = with(exited("h1", 1, "Error"), json!({"metadata": {"labels": {"team": "a"}}}));
        let ask =
            |namespace| replica.step_at(json!({"namespace": namespace})).report(json!({"pod": pod, "dry_run": true}));
        until("the replica has it", || ask("default")["policy"] == "default/strict");
        assert_eq!(
            json!([ask("default")["system_budget"]["limit"], ask("other")["verdict"]]),
            json!([7, "VERDICT_RETRY"])
        );
    }
}

fn run_the_jobs(lab: &Lab) {
    let (crash, pass) = (|| Lab::ending(1, "Error"), || Lab::ending(0, "Completed"));
    let jobs = [
        ("stopped", 5, json!({"team": "a"}), vec![crash()], json!(["BackoffLimitExceeded", 1, 1])),
        ("spent", 1, json!({}), vec![crash(), crash()], json!(["BackoffLimitExceeded", 2, 2])),
        ("rescued", 0, json!({}), vec![refused(), pass()], json!(["CompletionsReached", 1, 2])),
        ("saved", 3, json!({}), vec![refused(), pass()], json!(["CompletionsReached", 1, 2])),
        ("misspelt", 0, json!({"retryd/policy": "typo"}), vec![refused()], json!(["BackoffLimitExceeded", 1, 1])),
        ("observed", 0, json!({"mode": "observe"}), vec![refused()], json!(["BackoffLimitExceeded", 1, 1])),
    ];
    std::thread::scope(|scope| {
        for (name, limit, labels, statuses, ending) in jobs {
            scope.spawn(move || {
                let job = Job::new(lab, name, spec(name, limit, labels));
                job.run(&statuses);
                assert_eq!(job.ending(), ending, "{name}");
            });
        }
    });
}

fn fail_outside(lab: &Lab) {
    let pinned = json!({"backoffLimit": 0, "template": {"spec": {"nodeName": "h1"}}});
    lab.apply(with(manifest("outside", pinned), json!({"metadata": {"namespace": "retryd"}})));
    let pod = eventually("it has a pod", || {
        lab.get("namespaces/retryd/pods?labelSelector=job-name")["items"][0]["metadata"]["name"]
            .as_str()
            .map(String::from)
    });
    lab.send("PATCH", &format!("namespaces/retryd/pods/{pod}/status"), &Lab::ending(1, "Error")).unwrap();
}

#[test]
#[ignore = "needs a control plane, Chromium and Python: run scripts/test"]
fn teams_own_their_policies_and_hear_once_of_each_final_failure() {
    let mut rig = Rig::up(&["webhook.stampVerdicts=true"]);
    let _distance = rig.database.move_away();
    let (chat, ops) = (Receiver::start(), Receiver::start());
    let file = json!({
        "ceilings": {"retries": 7},
        "destinations": {"chat": {"url": chat.url, "namespaces": "default"}, "ops": {"url": ops.url, "interval": "1s"}},
        "policies": {"default": {"notify": "ops"}, "watched": {"webhook_mode": "observe"}},
        "select": [{"labels": {"mode": "observe"}, "policy": "watched"}],
    });
    let file = File::new(file.to_string());
    let flags = ["--stamp-verdicts", "--namespace-selector=retryd/webhook=enabled", "--policies", &file.path];
    // A proxy in the environment is passed by for the hosts that NO_PROXY names.
    let mut behind_a_proxy = server::serve(&rig.database.url, &flags);
    behind_a_proxy.env("HTTPS_PROXY", "http://127.0.0.1:1").env("NO_PROXY", "127.0.0.1");
    let replicas = [rig.serve(&flags), rig.start_with(behind_a_proxy)];
    replicas[1].await_log("the pods are listed");
    let balancer = Proxy::to(0);
    balancer.balance_between(replicas.iter().map(Server::webhook_port).collect());
    rig.register_at(balancer.port, &rig.certificates, || {
        replicas.iter().map(|replica| admissions(replica, "ignored")).sum()
    });

    let lab = &rig.lab;
    policies_hold_in_their_own_namespace(lab, &replicas);
    fail_outside(lab);
    run_the_jobs(lab);

    let cli =
        |arguments: &str| printed(retryd().args(arguments.split(' ')).env("RETRYD_ADDRESS", &replicas[0].address), "");
    until("all ends are recorded", || cli("failures --gave-up").lines().count() == 5);
    assert_eq!(cli("failures --gave-up").matches("ENDED (BackoffLimitExceeded)").count(), 3);
    let report = replicas[1].call("GetReport", json!({}))["report"].take();
    let figures =
        ["steps_rescued", "advised_steps_rescued", "user_retries_saved", "advised_user_retries_saved", "gave_up"];
    assert_eq!(figures.map(|figure| report[figure].clone()), [1, 1, 2, 1, 4]);
    assert_eq!(column(&report["previews"], "workload"), json!(["observed", "misspelt"]));
    assert_contains!(cli("report"), "rerun free");
    assert_contains!(cli("report --cluster typo"), "Nothing is stored of cluster typo");

    let events = |selector: &str| lab.get(&format!("events?fieldSelector=source=retryd,{selector}"))["items"].take();
    until("each owner has its Event", || events("reason=StepFailed").as_array().unwrap().len() == 4);
    assert_contains!(events("reason=StepFailed"), "Step spent in default has failed after 2 attempts");
    assert_eq!(events("metadata.namespace=retryd"), json!([]));
    assert_eq!(column(&chat.after(1)[0].1["data"]["failures"], "step"), json!(["stopped"]));
    let told = || ops.after(1).iter().map(|(_, event)| event["data"]["count"].as_u64().unwrap()).sum::<u64>();
    until("the operator is told", || told() >= 2);

    let page = format!("http://{}/", replicas[0].address_of("--http-listen").unwrap());
    printed(python().args(["tests/browser/watched.py", &page]), "");
    assert_eq!((told(), chat.after(1).len()), (2, 1));
}
