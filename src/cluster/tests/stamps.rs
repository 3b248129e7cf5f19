//! Verdicts for engines that do not call retryd.

use super::*;
use crate::domain::testing::{NOON, refused};
use crate::domain::time::minutes;
use crate::domain::{Delivery, Verdict};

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
    assert_eq!(rig.api.requests("GET jobs").len() + rig.api.requests("GET pods").len(), 0);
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
    let own_rule = json!({"action": "Count", "onExitCodes": {"operator": "In", "values": [42]}});
    let rig = Rig::with_job(json!({"podFailurePolicy": {"rules": [own_rule]}})).await;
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
        (&stuck, true, json!(["retryd/Retry"])),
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

#[tokio::test(start_paused = true)]
async fn a_second_opinion_that_has_the_same_complaint_is_ended_without_a_second_grace() {
    let rig = Rig::stamping(WebhookMode::Enforce, true).await;
    rig.api.put("jobs", merged(job(json!({"backoffLimit": 50})), json!({"status": {"failed": 1}})));
    let lacking = |name, host, phase| {
        let waiting =
            json!({"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "manifest unknown"}}});
        let status = json!({"phase": phase, "startTime": NOON, "containerStatuses": [waiting]});
        merged(of_job(None, running(name, host)), json!({"metadata": {"creationTimestamp": NOON}, "status": status}))
    };
    assert_eq!(rig.fail(lacking("a", "h1", "Failed")).await, "retryd/Retry");
    rig.api.put("pods", lacking("b", "h2", "Pending"));
    rig.until(async || !rig.api.requests("PATCH pods/b/status").is_empty()).await;
    assert_eq!(rig.api.requests("PATCH pods/b/status")[0]["status"]["conditions"][0]["type"], "retryd/GiveUp");
}
