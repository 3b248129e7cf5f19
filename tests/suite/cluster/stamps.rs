//! How Jobs obey verdicts, under the real Job controller. The twin test compares them with Jobs that do not.

use super::job::{JOBS, Job, manifest};
use super::rig::Rig;
use crate::support::lab::Lab;
use crate::support::*;

const POLICIES: &str = "
policies:
  default: {system_limit: 2, grace: {stuck: 3s}}
";

fn refusal() -> Value {
    json!({"status": {"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: Node didn't have enough resource: cpu"}})
}

fn missing_command() -> Value {
    let mut ending = Lab::ending(128, "StartError");
    ending["status"]["containerStatuses"][0]["state"]["terminated"]["message"] =
        r#"failed to create containerd task: exec: "trian": executable file not found in $PATH: unknown"#.into();
    ending
}

fn exit(code: i32) -> Value {
    Lab::ending(code, "Error")
}

fn stamp_of(pod: &Value) -> Value {
    let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.map(|condition| condition["type"].clone()).find(|kind| kind.text().starts_with("retryd/")).into()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn jobs_that_never_mention_retryd_obey_it() {
    let rig = Rig::up(&["webhook.stampVerdicts=true"]);
    let policies = File::new(POLICIES);
    let server = rig.serve(&["--stamp-verdicts", "--end-stuck-pods", "--policies", &policies.path]);
    rig.register(&server, &rig.certificates);
    let scenarios: [fn(&Lab); 9] = [
        a_refusal_is_retried_elsewhere_free_of_charge,
        a_missing_command_ends_the_job,
        a_job_with_a_limit_for_each_index_opts_in_with_the_manuals_rules,
        a_plain_exit_follows_the_backoff_limit,
        the_jobs_own_rules_win_and_its_manifest_can_be_applied_again,
        endless_refusals_stop_after_the_system_budget,
        an_image_that_will_never_pull_ends_the_job,
        a_new_job_is_admitted_unchanged_and_a_copy_loses_the_account,
        an_eviction_that_is_refused_earns_no_retry,
    ];
    // Side by side, since a Job waits 10 s before its first retry and twice as long before each further one.
    let lab = &rig.lab;
    std::thread::scope(|scope| {
        for scenario in scenarios {
            scope.spawn(move || scenario(lab));
        }
    });
    until("the report counts what was obeyed, and no more", || {
        let report = &server.call("GetReport", json!({}))["report"];
        json!([report["user_retries_saved"], report["hopeless_retries_spared"]]) == json!([5, 3])
    });

    policies.replace("ceilings: {retries: 0}");
    server.await_log("reloaded");
    let stopped = Job::new(lab, "stopped", json!({"backoffLimit": 6}));
    stopped.run(&[exit(1)]);
    assert_eq!(stopped.ending(), json!(["BackoffLimitExceeded", 1, 1]));

    rig.database.crash();
    until("it gives no verdicts", || !server.is_serving(""));
    assert!(server.is_serving("watcher"), "a Service would send it no failures");
}

fn a_refusal_is_retried_elsewhere_free_of_charge(lab: &Lab) {
    let job = Job::new(lab, "refused", json!({"backoffLimit": 0}));
    let pods = job.run(&[refusal(), exit(0)]);
    assert_eq!(job.ending(), json!(["CompletionsReached", 1, 2]));
    until("it has its owner's limit again", || job.get()["spec"]["backoffLimit"] == 0);
    assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);
    assert_eq!([stamp_of(&pods[0]), stamp_of(&pods[1])], [json!("retryd/FreeRetry"), Value::Null]);
}

fn a_missing_command_ends_the_job(lab: &Lab) {
    let job = Job::new(lab, "hopeless", json!({"backoffLimit": 6}));
    job.run(&[missing_command()]);
    assert_eq!(job.ending(), json!(["BackoffLimitExceeded", 1, 1]));
    let events = "namespaces/default/events?fieldSelector=involvedObject.name=hopeless,reason=RetriesStopped";
    until("its owner is told why", || lab.get(events).text().contains("executable file not found"));
}

fn a_job_with_a_limit_for_each_index_opts_in_with_the_manuals_rules(lab: &Lab) {
    let manual = std::fs::read_to_string("docs/job.md").unwrap();
    let example = manual.split("```yaml\n").find(|block| block.contains("FailIndex")).unwrap().split("```").next();
    let opting_in: Value = serde_saphyr::from_str(example.unwrap()).unwrap();
    let spec = json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimitPerIndex": 3});
    let indexed = Job::new(lab, "indexed", with(opting_in["spec"].clone(), spec));
    indexed.run(&[missing_command(), refusal(), exit(0)]);
    assert_eq!(indexed.ending(), json!(["FailedIndexes", 1, 3]));
}

/// The second Job fails six times, which is past retryd's own default of three retries.
fn a_plain_exit_follows_the_backoff_limit(lab: &Lab) {
    let job = Job::new(lab, "plain", json!({"backoffLimit": 1}));
    job.run(&[exit(1), exit(1)]);
    assert_eq!(job.ending(), json!(["BackoffLimitExceeded", 2, 2]));
    let wide = Job::new(lab, "wide", json!({"backoffLimit": 5, "completions": 6, "parallelism": 6}));
    until("all its pods are there", || wide.pods().len() == 6);
    let pods = wide.run(&vec![exit(1); 6]);
    assert!(pods.iter().all(|pod| stamp_of(pod) == "retryd/Retry"));
    assert_eq!(wide.ending(), json!(["BackoffLimitExceeded", 6, 6]));
}

fn the_jobs_own_rules_win_and_its_manifest_can_be_applied_again(lab: &Lab) {
    let rule = json!({"action": "Count", "onExitCodes": {"operator": "In", "values": [128]}});
    let spec = json!({"backoffLimit": 1, "podFailurePolicy": {"rules": [rule]}});
    let job = Job::new(lab, "ruled", spec.clone());
    lab.apply(manifest("ruled", spec));
    job.run(&[missing_command(), exit(0)]);
    assert_eq!(job.ending(), json!(["CompletionsReached", 1, 2]));
}

fn endless_refusals_stop_after_the_system_budget(lab: &Lab) {
    let job = Job::new(lab, "endless", json!({"backoffLimit": 0}));
    let stamps: Vec<_> = job.run(&[refusal(), refusal(), refusal()]).iter().map(stamp_of).collect();
    assert_eq!(stamps, ["retryd/FreeRetry", "retryd/FreeRetry", "retryd/Retry"]);
    assert_eq!(job.ending(), json!(["BackoffLimitExceeded", 3, 3]));
}

fn an_image_that_will_never_pull_ends_the_job(lab: &Lab) {
    let job = Job::new(lab, "unpullable", json!({"backoffLimit": 6}));
    let state = json!({"waiting": {"reason": "ErrImagePull", "message": "example.com/step:1: not found"}});
    let main = json!({"name": "main", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let stuck = json!({"status": {"containerStatuses": [main]}});
    let first = job.run(std::slice::from_ref(&stuck)).remove(0);
    until("retryd ends it", || lab.pod(&first["metadata"]["name"].text())["status"]["phase"] == "Failed");
    let second_opinion = job.run(&[stuck]).remove(0);
    assert_ne!(first["spec"]["nodeName"], second_opinion["spec"]["nodeName"]);
    assert_eq!(job.ending(), json!(["BackoffLimitExceeded", 2, 2]));
}

/// MultiKueue copies a Job's annotations and spec to another cluster.
fn a_new_job_is_admitted_unchanged_and_a_copy_loses_the_account(lab: &Lab) {
    let job = Job::new(lab, "original", json!({"backoffLimit": 0}));
    assert!(!job.get().to_string().contains("retryd"));
    job.run(&[refusal()]);
    let paid = job.get();
    let copy = manifest("copy", json!({"backoffLimit": paid["spec"]["backoffLimit"]}));
    let copy = with(copy, json!({"metadata": {"annotations": paid["metadata"]["annotations"]}}));
    let admitted = lab.send("POST", &format!("{JOBS}?dryRun=All"), &copy).unwrap();
    assert_eq!([&paid["spec"]["backoffLimit"], &admitted["spec"]["backoffLimit"]], [1, 0]);
    assert!(!admitted.to_string().contains("ownLimit"), "{admitted}");
}

fn an_eviction_that_is_refused_earns_no_retry(lab: &Lab) {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"job-name": "guarded"}}});
    lab.apply(
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "all"}, "spec": spec}),
    );
    let job = Job::new(lab, "guarded", json!({"backoffLimit": 1}));
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    let name = job.run(&[running])[0]["metadata"]["name"].text();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    until("it is paid for", || {
        assert!(lab.send("POST", &format!("namespaces/default/pods/{name}/eviction"), &eviction).is_err());
        job.get()["spec"]["backoffLimit"] == 2
    });
    until("that is taken back", || job.get()["spec"]["backoffLimit"] == 1);
}
