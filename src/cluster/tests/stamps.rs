//! Verdicts for engines that do not call retryd.

use super::*;
use crate::domain::testing::{NOON, refused};
use crate::domain::time::minutes;
use crate::domain::{Delivery, Verdict};

fn of_argo(attempt: u32, pod: Value) -> Value {
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "wf", "uid": "flow"});
    let notes = json!({"workflows.argoproj.io/node-name": format!("wf({attempt})"), "retryd/verdict-message": "true"});
    merged(pod, json!({"metadata": {"namespace": "ml", "ownerReferences": [owner], "annotations": notes}}))
}

#[tokio::test(start_paused = true)]
async fn no_default_of_retryds_ends_a_job_and_free_retries_run_out() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    for number in 0..12 {
        let wanted = if number < 10 { "retryd/FreeRetry" } else { "retryd/Retry" };
        assert_eq!(rig.fail(of_job(None, refused(&format!("refused-{number}"), "h1"))).await, wanted, "{number}");
        assert_eq!(rig.fail(of_job(None, exited(&format!("exited-{number}"), "h1", 1))).await, "retryd/Retry");
    }
    let attempts = rig.attempts("job", 24).await;
    assert!(attempts.iter().all(|attempt| attempt.answer.delivery == Delivery::Stamped));
    assert_eq!(
        attempts.iter().filter(|attempt| crate::domain::fleet::Category::of(attempt).saved_a_user_retry).count(),
        10
    );
    assert_eq!(rig.api.requests("GET").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_pod_that_could_not_start_does_not_end_its_job() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "InvalidImageName"}}}]);
    let stuck = |name| of_job(None, merged(exited(name, "h1", 1), json!({"status": {"containerStatuses": waiting}})));
    let deleted = json!({"metadata": {"deletionTimestamp": NOON - minutes(1), "finalizers": FINALIZER}});
    assert_eq!(rig.fail(merged(stuck("a"), deleted)).await, "retryd/Retry");
    assert_eq!(rig.fail(stuck("b")).await, "retryd/GiveUp");
}

#[tokio::test(start_paused = true)]
async fn a_stamp_that_the_job_does_not_act_on_is_recorded_as_advice() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let own_rule = json!({"action": "Count", "onExitCodes": {"operator": "In", "values": [42]}});
    rig.api.put("jobs", job(json!({"podFailurePolicy": {"rules": [own_rule]}})));
    for pod in [exited("a", "h1", 42), exited("b", "h1", 1)] {
        assert!(rig.fail(of_job(None, pod)).await.is_string());
    }
    let deliveries: Vec<_> = rig.attempts("job", 2).await.iter().map(|attempt| attempt.answer.delivery).collect();
    assert_eq!(deliveries, [Delivery::Advice, Delivery::Stamped]);
}

#[tokio::test(start_paused = true)]
async fn history_agrees_with_the_stamp_whatever_retryd_would_say_by_then() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let stamp = json!({"type": "retryd/GiveUp", "status": "True", "reason": "APP_ERROR", "message": "Stopped."});
    rig.api.put("pods", merged(of_job(None, exited("a", "h1", 1)), json!({"status": {"conditions": [stamp]}})));
    let answer = &rig.attempts("job", 1).await[0].answer;
    assert_eq!((answer.verdict, answer.explanation.as_str()), (Verdict::GiveUp, "Stopped."));
}

#[tokio::test(start_paused = true)]
async fn observe_mode_and_a_broken_watch_change_no_pod_and_no_job() {
    for mode in [WebhookMode::Observe, WebhookMode::Enforce] {
        let rig = Rig::stamping(mode, true).await;
        if mode == WebhookMode::Enforce {
            rig.api.forbid("pods");
            rig.until(async || rig.has_metric("retryd_watch_up{resource=\"pods\"} 0")).await;
        }
        let pod = of_job(None, refused("a", "h1"));
        assert_eq!(rig.write_status(&not_started(&pod), pod.clone()).await, pod);
        assert_eq!(rig.api.requests("PATCH").len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn argos_marker_comes_back_after_each_of_the_kubelets_writes_until_argo_is_done() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let mut failed = of_argo(0, exited("a", "h1", 1));
    failed["status"]["containerStatuses"][0]["state"]["terminated"]["reason"] = "Error".into();
    let stamped = rig.write_status(&not_started(&failed), failed.clone()).await;
    assert_eq!(stamped["status"]["message"], "[retryd:retry] main: Error (exit code 1)");
    assert_eq!(rig.write_status(&stamped, stamped.clone()).await, stamped);
    let rewritten = merged(stamped.clone(), json!({"status": {"message": null}}));
    assert_eq!(rig.write_status(&stamped, rewritten.clone()).await, stamped);
    let done = merged(rewritten, json!({"metadata": {"labels": {"workflows.argoproj.io/completed": "true"}}}));
    assert_eq!(rig.write_status(&stamped, done.clone()).await, done);
    assert_eq!(rig.write_status(&failed, failed.clone()).await, failed, "it was stamped after Argo could have acted");
}

#[tokio::test(start_paused = true)]
async fn only_a_refused_container_set_gets_entries_for_its_containers() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    for (names, wanted) in
        [(["main", "wait"], json!(null)), (["fetch", "wait"], json!([{"name": "fetch", "image": "step"}]))]
    {
        let containers = names.map(|name| json!({"name": name, "image": "step"}));
        let pod = merged(of_argo(0, refused("a", "h1")), json!({"spec": {"containers": containers}}));
        assert_eq!(rig.write_status(&not_started(&pod), pod).await["status"]["containerStatuses"], wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn what_argo_takes_for_a_success_is_never_stamped() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let ended = |name, code| json!({"name": name, "state": {"terminated": {"exitCode": code}}});
    let status =
        json!({"phase": "Failed", "containerStatuses": [ended("main", 0), ended("wait", 0), ended("mesh", 137)]});
    let pod = merged(of_argo(0, running("a", "h1")), json!({"status": status}));
    assert_eq!(rig.write_status(&not_started(&pod), pod.clone()).await, pod);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_run_again_by_hand_gets_new_budgets() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let mut stamps = Vec::new();
    for (name, attempt) in [0, 1, 2, 3, 0, 1].into_iter().enumerate() {
        let created = json!({"metadata": {"creationTimestamp": rig.fixture.service.now()}});
        stamps.push(rig.fail(merged(of_argo(attempt, exited(&name.to_string(), "h1", 1)), created)).await);
        rig.fixture.clock.advance(minutes(1));
    }
    assert_eq!(stamps, ["Retry", "Retry", "Retry", "GiveUp", "Retry", "Retry"].map(|kind| format!("retryd/{kind}")));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_pod_is_ended_only_if_that_was_asked_for_and_a_stranded_one_always() {
    let waiting =
        json!({"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "manifest unknown"}}});
    let since = NOON;
    let stuck = json!({"status": {"phase": "Pending", "startTime": since, "containerStatuses": [waiting]}});
    let stuck = merged(of_job(None, running("a", "h1")), stuck);
    let added = json!({"required": {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["h1"]}]}});
    let unscheduled = json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": since});
    let stranded = json!({"metadata": {"annotations": {"retryd/added": added.to_string()}}, "status": {"conditions": [unscheduled]}});
    let stranded = merged(of_job(None, new_pod("a")), stranded);
    for (pod, ends_stuck_pods, wanted) in [
        (&stuck, false, json!([])),
        (&stuck, true, json!(["retryd/GiveUp"])),
        (&stranded, false, json!(["retryd/FreeRetry"])),
    ] {
        let rig = Rig::stamping(WebhookMode::Enforce, ends_stuck_pods).await;
        rig.api.put("pods", pod.clone());
        rig.settle().await;
        rig.fixture.clock.advance(minutes(6));
        rig.reconcile().await;
        let patches = rig.api.requests("PATCH pods/a/status");
        assert_eq!(
            json!(patches.iter().map(|patch| &patch["status"]["conditions"][0]["type"]).collect::<Vec<_>>()),
            wanted
        );
    }
}
