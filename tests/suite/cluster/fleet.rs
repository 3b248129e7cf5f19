//! What unmodified Jobs gain from the fleet's history, under the real Job controller: on a cluster with a dead host and a
//! full one, with two replicas and a distant database. Each Job has a twin that retryd is told to ignore.

use super::job::Job;
use super::rig::{Rig, admissions};
use crate::support::lab::Lab;
use crate::support::proxy::Proxy;
use crate::support::*;

const POLICIES: &str = "
policies:
  default: {}
  slow: {backoff: {initial: 24s, jitter: 0}}
  mended: {remedies: {memory: {}, end_hangs: {min_run_time: 6s}}}
";

fn spec(image: &str, backoff_limit: u32, labels: Value) -> Value {
    let main = json!({"name": "main", "image": image, "resources": {"limits": {"memory": "1Gi"}}});
    json!({"backoffLimit": backoff_limit, "template": {"metadata": {"labels": labels}, "spec": {"containers": [main]}}})
}

fn ignored() -> Value {
    json!({"retryd/ignore": "true"})
}

fn pass() -> Value {
    Lab::ending(0, "Completed")
}

fn cut_off(name: &str) -> Value {
    let mut ending = Lab::ending(1, "Error");
    ending["status"]["containerStatuses"][0]["state"]["terminated"]["message"] =
        format!("{name} cannot reach db-1.prod: connection refused").into();
    ending
}

fn events_of(lab: &Lab, name: &str) -> String {
    column(&lab.get(&format!("namespaces/default/events?fieldSelector=involvedObject.name={name}"))["items"], "message")
        .text()
}

/// Side by side, since each Job waits by itself.
fn each<T: Send>(names: &[String], work: impl Fn(&str) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = names.iter().map(|name| scope.spawn(|| work(name))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn rides_out_an_outage(lab: &Lab, replicas: &[Server]) {
    let names = |prefix: &str, count: usize| (0..count).map(|number| format!("{prefix}-{number}")).collect::<Vec<_>>();
    let create = |name: &str, labels: Value| {
        let number: usize = name.rsplit('-').next().unwrap().parse().unwrap();
        let pinned = json!({"template": {"spec": {"nodeSelector": {HOSTNAME: format!("h{}", number % 5 + 1)}}}});
        Job::new(lab, name, with(spec(&format!("etl-{}", number % 3), 1, labels), pinned));
    };
    let pass_once = |name: &str| {
        create(name, json!({}));
        Job { lab, name }.run(&[pass()]);
    };
    each(&names("before", 9), pass_once);
    std::thread::sleep(Duration::from_secs(2));
    let (stricken, plain) = (names("with", 10), names("plain", 2));
    each(&[stricken.clone(), plain.clone()].concat(), |name| {
        create(name, if name.starts_with("plain") { ignored() } else { json!({}) });
        let job = Job { lab, name };
        for _ in 0..2 {
            // An ending holds the time at which it is made.
            job.next_pod();
            job.run(&[cut_off(name)]);
        }
    });
    assert_eq!(each(&plain, |name| Job { lab, name }.ending()), vec![json!(["BackoffLimitExceeded", 2, 2]); 2]);
    let outages = || replicas[0].call("ListOutages", json!({}))["outages"].take();
    let outage = eventually("it is recognised", || outages()[0]["name"].as_str().map(String::from));
    until("a retry is held", || stricken.iter().any(|name| events_of(lab, name).contains(&outage)));
    assert_eq!(each(&stricken, |name| Job { lab, name }.get()["spec"]["backoffLimit"].take()), [3; 10]);

    each(&names("after", 3), pass_once);
    each(&stricken, |name| {
        let job = Job { lab, name };
        job.next_pod();
        let told = job.run(&[pass()])[0]["metadata"]["annotations"].take();
        assert_eq!([&told["retryd/attempt-number"], &told["retryd/last-cause"]], ["2", "OUTAGE"]);
        assert_eq!(job.ending(), json!(["CompletionsReached", 2, 3]));
    });
    assert!(replicas[1].call("ListOutages", json!({}))["outages"][0]["end_time"].is_string());
}

fn waits_for_its_backoff(lab: &Lab) {
    let wait_of = |name: &str, labels: Value, more: Value| {
        let job = Job::new(lab, name, with(spec("slow", 1, labels), more));
        let pods = job.run(&[Lab::ending(3, "Error"), pass()]);
        assert_eq!(job.ending(), json!(["CompletionsReached", 1, 2]));
        let created = |pod: &Value| pod["metadata"]["creationTimestamp"].text().parse::<jiff::Timestamp>().unwrap();
        (created(&pods[1]).duration_since(created(&pods[0])).as_secs(), pods[1].to_string())
    };
    let slow = json!({"retryd/policy": "slow"});
    let (wait, retry) = wait_of("slow", slow.clone(), json!({}));
    assert!(wait >= 24, "{wait}");
    assert_contains!(retry, "NotIn");
    assert_contains!(events_of(lab, "slow"), "retryd holds this retry back");
    wait_of("hurried", slow, json!({"activeDeadlineSeconds": 100}));
    assert!(!events_of(lab, "hurried").contains("retryd holds"));
}

fn starts_with_the_memory_that_passed(lab: &Lab, replicas: &[Server]) {
    let memory_of = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"]["memory"].text();
    let mended = json!({"retryd/policy": "mended"});
    let first =
        Job::new(lab, "nightly-1", spec("big", 1, mended.clone())).run(&[Lab::ending(137, "OOMKilled"), pass()]);
    assert_eq!(first.iter().map(memory_of).collect::<Vec<_>>(), ["1Gi", "2Gi"]);
    until("it is recorded", || replicas[0].call("GetReport", json!({"workload": "big"}))["report"]["attempts"] == 2);
    let first_pod = |name, image, labels| memory_of(&Job::new(lab, name, spec(image, 1, labels)).run(&[pass()])[0]);
    assert_eq!(first_pod("nightly-2", "big", mended.clone()), "2Gi");
    assert_eq!([first_pod("nightly-3", "big:2", mended), first_pod("nightly-4", "big", ignored())], ["1Gi", "1Gi"]);
}

fn is_ended_only_for_a_retry(lab: &Lab, replicas: &[Server]) {
    let mended = json!({"retryd/policy": "mended"});
    let just_started = || json!({"status": {"phase": "Running", "startTime": jiff::Timestamp::now()}});
    let names: Vec<_> = (0..10).map(|number| format!("report-{number}")).collect();
    each(&names, |name| Job::new(lab, name, spec("quick", 1, json!({}))).run(&[with(just_started(), pass())]));
    until("they are recorded", || {
        replicas[0].call("GetReport", json!({"workload": "quick"}))["report"]["attempts"] == 10
    });
    let jobs = [
        ("report-10", 1, mended.clone()),
        ("report-11", 0, mended),
        ("report-12", 1, json!({"retryd/policy": "mended", "retryd/rerun": "never"})),
    ];
    let jobs = jobs.map(|(name, limit, labels)| Job::new(lab, name, spec("quick", limit, labels)));
    let pods = jobs.each_ref().map(|job| job.run(&[just_started()])[0]["metadata"]["name"].text());
    until("each has an Event", || pods.iter().all(|pod| events_of(lab, pod).contains("its workload never took over")));
    let has_a_deadline = pods.each_ref().map(|pod| lab.pod(pod)["spec"]["activeDeadlineSeconds"].is_number());
    assert_eq!(has_a_deadline, [true, false, false]);

    let killed = with(Lab::ending(143, "Error"), json!({"status": {"reason": "DeadlineExceeded"}}));
    let ended = lab.send("PATCH", &format!("namespaces/default/pods/{}/status", pods[0]), &killed).unwrap();
    assert_contains!(ended["status"]["conditions"], "retryd ended the pod");
    jobs[0].run(&[pass()]);
    assert_eq!(jobs[0].ending(), json!(["CompletionsReached", 1, 2]));
    let hangs = replicas[1].call("GetReport", json!({"workload": "quick"}))["report"]["hangs"].take();
    assert_eq!(hangs.as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn jobs_ride_out_an_outage_wait_and_learn_from_earlier_runs() {
    let mut rig = Rig::up(&["webhook.stampVerdicts=true", "webhook.holdRetries=true", "watch.endHungPods=true"]);
    let _distance = rig.database.move_away();
    let policies = File::new(POLICIES);
    let flags =
        ["--stamp-verdicts", "--hold-retries", "--end-hung-pods", "--quarantine=enforce", "--policies", &policies.path];
    let replicas = [rig.serve(&flags), rig.serve(&flags)];
    let balancer = Proxy::to(0);
    balancer.balance_between(replicas.iter().map(Server::webhook_port).collect());
    let count = |outcome| replicas.iter().map(|replica| admissions(replica, outcome)).sum::<f64>();
    rig.register_at(balancer.port, &rig.certificates, || count("ignored"));

    let lab = &rig.lab;
    ["h4", "h5", "full", "dead"].into_iter().for_each(|name| lab.add_host(name, json!({})));
    lab.create(&template(json!({"nodeName": "full", "containers": [{"name": "main", "image": "x", "resources": {"requests": {"memory": "32Gi"}}}]})));
    lab.send(
        "PATCH",
        "nodes/dead",
        &json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}),
    )
    .unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| rides_out_an_outage(lab, &replicas));
        scope.spawn(|| waits_for_its_backoff(lab));
        scope.spawn(|| starts_with_the_memory_that_passed(lab, &replicas));
        scope.spawn(|| is_ended_only_for_a_retry(lab, &replicas));
    });
    assert_eq!(count("patch_refused"), 0.0);
}
