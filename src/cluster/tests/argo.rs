//! What is written to Argo's Workflows and pods. `scripts/argo-scenario` shows what Argo makes of it.

use super::*;
use crate::domain::Delivery;
use crate::domain::fleet::Category;
use crate::domain::testing::{NOON, refused};
use crate::domain::time::minutes;

const HELD: [&str; 1] = ["workflows.argoproj.io/status"];

fn given() -> Value {
    json!({"retryPolicy": "OnTransientError", "limit": "100", "expression": "lastRetry.message startsWith '[retryd:retry]'"})
}

pub(super) fn template(strategy: &Value) -> Value {
    json!({"name": "step", "container": {"image": "step"}, "retryStrategy": strategy})
}

pub(super) fn workflow(strategy: &Value) -> Value {
    json!({
        "metadata": {"namespace": "ml", "name": "wf", "uid": "flow"},
        "spec": {"entrypoint": "step", "templates": [template(strategy)]},
        "status": {"startedAt": NOON - minutes(60)},
    })
}

pub(super) fn of_template(template: &Value, attempt: u32, pod: Value) -> Value {
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "wf", "uid": "flow"});
    let node = if template["retryStrategy"].is_null() { "wf".into() } else { format!("wf({attempt})") };
    let notes = json!({"workflows.argoproj.io/node-name": node});
    let init = json!({"name": "init", "env": [{"name": "ARGO_TEMPLATE", "value": template.to_string()}]});
    let metadata = json!({"namespace": "ml", "ownerReferences": [owner], "annotations": notes});
    merged(pod, json!({"metadata": metadata, "spec": {"initContainers": [init]}}))
}

pub(super) fn of_argo(strategy: &Value, attempt: u32, pod: Value) -> Value {
    of_template(&template(strategy), attempt, pod)
}

fn evicted(name: &str) -> Value {
    merged(
        exited(name, "h1", 137),
        json!({"status": {"reason": "Evicted", "message": "The node was low on resource: memory."}}),
    )
}

async fn with_settings(workflow: Value, settings: Value) -> Rig {
    in_mode(WebhookMode::Enforce, workflow, settings).await
}

async fn in_mode(mode: WebhookMode, workflow: Value, settings: Value) -> Rig {
    let rig = Rig::stamping(mode, false).await;
    rig.api.put("configmaps", json!({"metadata": {"name": "settings"}, "data": {"config": settings.to_string()}}));
    rig.api.put("workflows", workflow);
    rig.pass(Duration::from_secs(6)).await;
    assert!(rig.watcher.cache.argo.get().is_some());
    rig
}

pub(super) async fn running_argo(workflow: Value) -> Rig {
    with_settings(workflow, json!({})).await
}

fn is_marked(pod: &Value) -> bool {
    pod["status"]["message"].as_str().is_some_and(|message| message.starts_with("[retryd:"))
}

fn refunds(rig: &Rig) -> usize {
    let workflow = rig.api.get("workflows", "wf");
    let account = workflow["metadata"]["annotations"]["retryd/refunds"].as_str().unwrap_or("{}");
    serde_json::from_str::<Value>(account).unwrap()["refunds"].as_array().map_or(0, Vec::len)
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_marked_paid_for_and_a_saving_only_where_argo_will_retry_it_free() {
    let own = |limit| json!({"limit": limit});
    let deleted = |finalizers: &[&str]| {
        let preempted = json!([{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]);
        let metadata = json!({"deletionTimestamp": NOON, "finalizers": finalizers});
        merged(exited("a", "h1", 143), json!({"metadata": metadata, "status": {"conditions": preempted}}))
    };
    let marked = |mark: &str| json!({"metadata": {"labels": {"retryd/rerun": mark}}});
    let none = || json!({});
    for (strategy, changes, pod, wanted) in [
        (given(), none(), refused("a", "h1"), (true, 0)),
        (given(), none(), evicted("a"), (false, 0)),
        (given(), marked("always"), evicted("a"), (true, 0)),
        (given(), marked("always"), exited("a", "h1", 1), (false, 0)),
        (own(1), none(), evicted("a"), (true, 1)),
        (own(1), none(), exited("a", "h1", 1), (false, 0)),
        (own(0), none(), evicted("a"), (false, 0)),
        (own(0), none(), refused("a", "h1"), (true, 1)),
        (own(1), none(), deleted(&HELD), (true, 1)),
        (own(1), none(), deleted(&[]), (false, 0)),
        (own(1), json!({"spec": {"shutdown": "Stop"}}), evicted("a"), (false, 0)),
        (own(1), json!({"spec": {"activeDeadlineSeconds": 60}}), evicted("a"), (false, 0)),
        (json!({"limit": 1, "retryPolicy": "OnError"}), none(), evicted("a"), (false, 0)),
        (json!({"limit": 1, "expression": "lastRetry.exitCode == '137'"}), none(), evicted("a"), (false, 1)),
        (json!({"limit": 1, "expression": "lastRetry.exitCode == '137' && false"}), none(), evicted("a"), (false, 0)),
        (json!(null), none(), refused("a", "h1"), (false, 0)),
    ] {
        let rig = running_argo(merged(workflow(&strategy), changes.clone())).await;
        let pod = of_argo(&strategy, 0, pod);
        let stamped = rig.write_status(&not_started(&pod), pod).await;
        rig.api.put("pods", stamped.clone());
        let category = Category::of(&rig.attempts("wf", 1).await[0]);
        assert_eq!((is_marked(&stamped), refunds(&rig)), wanted, "{strategy} {changes} {stamped}");
        assert_eq!(
            (category.saved_a_user_retry, category.would_save_a_user_retry),
            (wanted != (false, 0), false),
            "{stamped}"
        );
        assert_eq!(rig.api.requests("PATCH workflows").len(), wanted.1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_argo_restarts_by_itself_is_not_paid_for() {
    let strategy = json!({"limit": 0});
    let rig = with_settings(workflow(&strategy), json!({"failedPodRestart": {"enabled": true}})).await;
    for (reason, wanted) in [("NodeAffinity", 0), ("OutOfcpu", 1)] {
        let pod = of_argo(&strategy, 0, merged(refused(reason, "h1"), json!({"status": {"reason": reason}})));
        rig.write_status(&not_started(&pod), pod).await;
        assert_eq!(refunds(&rig), wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_goes_back_if_its_write_never_shows_or_its_attempt_then_fails_by_itself() {
    let strategy = json!({"limit": 1});
    let rig = running_argo(workflow(&strategy)).await;
    let pod = of_argo(&strategy, 0, refused("a", "h1"));
    rig.write_status(&not_started(&pod), pod.clone()).await;
    assert_eq!(refunds(&rig), 1);
    rig.pass(Duration::from_secs(1)).await;
    rig.fixture.clock.advance(minutes(1));
    rig.until(async || refunds(&rig) == 0).await;

    rig.write_status(&not_started(&pod), pod).await;
    assert_eq!(refunds(&rig), 1);
    assert_eq!(rig.fail(of_argo(&strategy, 0, exited("b", "h1", 1))).await, "retryd/Retry");
    assert_eq!(refunds(&rig), 0);
}

#[tokio::test(start_paused = true)]
async fn the_marker_comes_back_after_each_of_the_kubelets_writes_until_argo_is_done() {
    let rig = running_argo(workflow(&given())).await;
    let failed = of_argo(&given(), 0, merged(refused("a", "h1"), json!({"status": {"message": "No cpu"}})));
    let stamped = rig.write_status(&not_started(&failed), failed.clone()).await;
    assert_eq!(stamped["status"]["message"], "[retryd:retry] No cpu");
    assert_eq!(rig.write_status(&stamped, stamped.clone()).await, stamped);
    let rewritten = merged(stamped.clone(), json!({"status": {"message": failed["status"]["message"]}}));
    assert_eq!(rig.write_status(&stamped, rewritten.clone()).await, stamped);
    let done = merged(rewritten, json!({"metadata": {"labels": {"workflows.argoproj.io/completed": "true"}}}));
    assert_eq!(rig.write_status(&stamped, done.clone()).await, done);
    assert_eq!(rig.write_status(&failed, failed.clone()).await, failed, "it was stamped after Argo could have acted");
}

#[tokio::test(start_paused = true)]
async fn only_a_refused_container_set_gets_entries_for_its_containers() {
    let strategy = json!({"limit": 1});
    let rig = running_argo(workflow(&strategy)).await;
    let set = json!({"containerSet": {"containers": [{"name": "main"}]}});
    for (changes, wanted) in [(json!({}), json!(null)), (set, json!([{"name": "main", "image": "step"}]))] {
        let pod = merged(refused("a", "h1"), json!({"spec": {"containers": [{"name": "main", "image": "step"}]}}));
        let pod = of_template(&merged(template(&strategy), changes), 0, pod);
        assert_eq!(rig.write_status(&not_started(&pod), pod).await["status"]["containerStatuses"], wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn what_argo_takes_for_a_success_is_never_stamped() {
    let rig = running_argo(workflow(&given())).await;
    let ended = |name, code| json!({"name": name, "state": {"terminated": {"exitCode": code}}});
    let status =
        json!({"phase": "Failed", "containerStatuses": [ended("main", 0), ended("wait", 0), ended("mesh", 137)]});
    let pod = merged(of_argo(&given(), 0, running("a", "h1")), json!({"status": status}));
    assert_eq!(rig.write_status(&not_started(&pod), pod.clone()).await, pod);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_its_workflow_stopped_or_ignores_is_no_attempt() {
    let let_go = json!({"metadata": {"labels": {"workflows.argoproj.io/completed": "true"}}});
    for (of_workflow, of_pod) in [
        (json!({"spec": {"shutdown": "Terminate"}}), json!({})),
        (json!({"metadata": {"labels": {"retryd/ignore": "true"}}}), json!({})),
        (json!({}), let_go),
    ] {
        let rig = running_argo(merged(workflow(&given()), of_workflow)).await;
        let pod = merged(of_argo(&given(), 0, exited("a", "h1", 143)), of_pod);
        assert_eq!(rig.write_status(&not_started(&pod), pod.clone()).await, pod);
        rig.api.put("pods", pod);
        rig.reconcile().await;
        assert_eq!(rig.attempts("wf", 0).await.len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_workflow_that_is_run_again_by_hand_gets_new_budgets_and_no_old_refunds() {
    let strategy = json!({"limit": 1});
    let rig = running_argo(workflow(&strategy)).await;
    for attempt in 0..11 {
        let wanted = if attempt < 10 { "retryd/FreeRetry" } else { "retryd/Retry" };
        assert_eq!(rig.fail(of_argo(&strategy, attempt, refused(&attempt.to_string(), "h1"))).await, wanted);
    }
    assert_eq!(refunds(&rig), 10);
    rig.fixture.clock.advance(minutes(1));
    let restarted = json!({"status": {"startedAt": rig.fixture.service.now()}});
    rig.api.put("workflows", merged(rig.api.get("workflows", "wf"), restarted));
    rig.until(async || refunds(&rig) == 0).await;
    assert_eq!(rig.fail(of_argo(&strategy, 0, refused("again", "h1"))).await, "retryd/FreeRetry");
    assert_eq!(rig.attempts("wf", 12).await[11].answer.delivery, Delivery::Stamped);
}

#[tokio::test(start_paused = true)]
async fn a_new_workflow_is_changed_only_if_its_marks_allow_and_its_controller_is_known() {
    let plain = merged(workflow(&json!(null)), json!({"status": null}));
    let unknown = Rig::stamping(WebhookMode::Enforce, false).await;
    assert_eq!(unknown.patched("/mutate/workflow", review(&plain)).await, plain);
    let rig = running_argo(plain.clone()).await;
    let admitted = rig.patched("/mutate/workflow", review(&plain)).await;
    assert_eq!(admitted["spec"]["templates"][0]["retryStrategy"], given());
    assert_eq!(rig.patched("/mutate/workflow", review(&admitted)).await, admitted);
    for changes in [
        json!({"metadata": {"labels": {"retryd/ignore": "true"}}}),
        json!({"metadata": {"labels": {"workflows.argoproj.io/controller-instanceid": "other"}}}),
        json!({"spec": {"podMetadata": {"annotations": {"retryd/rerun": "sometimes"}}}}),
        json!({"status": {"nodes": {"wf": {}}}}),
    ] {
        let workflow = merged(plain.clone(), changes);
        assert_eq!(rig.patched("/mutate/workflow", review(&workflow)).await, workflow);
    }
}

#[tokio::test(start_paused = true)]
async fn observe_mode_predicts_the_rescue_of_a_step_that_would_be_given_a_strategy() {
    let plain = merged(workflow(&json!(null)), json!({"status": null}));
    let rig = in_mode(WebhookMode::Observe, plain.clone(), json!({})).await;
    let noted = rig.patched("/mutate/workflow", review(&plain)).await["spec"]["templates"][0].take();
    assert_eq!(noted["retryStrategy"], Value::Null);
    rig.api.put("pods", merged(of_argo(&json!(null), 0, refused("a", "h1")), json!({"metadata": noted["metadata"]})));
    assert!(Category::of(&rig.attempts("wf", 1).await[0]).would_save_a_user_retry);
}
