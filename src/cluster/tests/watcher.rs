use super::*;
use crate::domain::time::minutes;
use crate::domain::{Cause, Delivery};

fn eviction_of(pod: &str) -> Value {
    json!({
        "metadata": {"namespace": "ml", "name": "event"},
        "involvedObject": {"kind": "Pod", "name": pod},
        "reason": "Preempted",
        "message": "Preempted by pod other on node h1",
    })
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_recorded_as_advice_and_announced() {
    let rig = Rig::up().await;
    rig.api.put("pods", of_step("step", exited("a", "h1", 1)));
    let attempt = &rig.attempts("step", 1).await[0];
    assert_eq!((attempt.answer.delivery, attempt.host_name()), (Delivery::Advice, "h1"));
    rig.until(async || !rig.api.requests("POST events").is_empty()).await;
    let message = "APP_ERROR, a USER fault. Container main exited with code 1. Read the container's log.";
    assert_eq!(rig.api.requests("POST events")[0]["message"], message);
}

#[tokio::test(start_paused = true)]
async fn events_come_from_their_watch_and_are_listed_only_without_it() {
    for (is_forbidden, lists) in [(false, 0), (true, 1)] {
        let api = ScriptedApi::default();
        api.put("events", eviction_of("a"));
        if is_forbidden {
            api.forbid("events");
        }
        let rig = Rig::on(api).await;
        rig.api.put("pods", of_step("step", exited("a", "h1", 137)));
        assert_eq!(rig.attempts("step", 1).await[0].cause(), Some(Cause::Preempted));
        assert_eq!(rig.api.requests("GET").len(), lists);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_cannot_be_read_or_stored_costs_only_itself() {
    let api = ScriptedApi::default();
    let odd = |name| merged(of_step("odd", running(name, "h1")), json!({"status": {"startTime": "soon"}}));
    api.put("pods", odd("listed"));
    api.put("pods", of_step("step", exited("a", "h1", 1)));
    let rig = Rig::on(api).await;
    rig.api.put("pods", odd("watched"));
    rig.api.put("pods", of_step("nul\0", exited("unstorable", "h1", 1)));
    rig.api.put("pods", of_step("step", exited("b", "h2", 1)));
    rig.attempts("step", 2).await;
    rig.until(async || rig.has_metric("retryd_unreadable_objects_total{resource=\"pods\"} 3")).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_vanished_unseen_failed_only_if_it_was_already_ending() {
    let rig = Rig::up().await;
    let well = of_step("well", running("a", "h1"));
    let ending = json!({"metadata": {"deletionTimestamp": "2027-01-15T12:00:00Z"}});
    let ending = merged(of_step("ending", running("b", "h1")), ending);
    for pod in [&well, &ending] {
        rig.api.put("pods", pod.clone());
        rig.api.remove_unseen("pods", pod);
    }
    rig.api.fail_watch("pods", 410);
    assert_eq!(rig.attempts("ending", 1).await[0].cause(), Some(Cause::PodDeleted));
    assert_eq!(rig.attempts("well", 0).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_host_is_what_failed_its_pods() {
    let rig = Rig::up().await;
    let pod = of_step("step", running("a", "h1"));
    rig.api.put("pods", pod.clone());
    rig.api.remove("nodes", &host("h1"));
    rig.until(async || rig.fixture.service.hosts("", false, "", 9).await.unwrap().len() == 2).await;
    rig.api.remove("pods", &pod);
    assert_eq!(rig.attempts("step", 1).await[0].cause(), Some(Cause::HostLost));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_pod_is_announced_after_its_grace_period_and_not_recorded() {
    let rig = Rig::up().await;
    let waiting = json!({"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}});
    let status = json!({"phase": "Pending", "startTime": rig.fixture.service.now(), "containerStatuses": [waiting]});
    rig.api.put("pods", merged(of_step("step", running("a", "h1")), json!({"status": status})));
    rig.settle().await;
    rig.reconcile().await;
    rig.settle().await;
    assert_eq!(rig.api.requests("POST events").len(), 0);
    rig.fixture.clock.advance(minutes(6));
    rig.reconcile().await;
    rig.until(async || !rig.api.requests("POST events").is_empty()).await;
    assert_eq!(rig.api.requests("POST events")[0]["reason"], "PodStuck");
    assert_eq!(rig.attempts("step", 0).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_down_shows_in_metrics() {
    let rig = Rig::up().await;
    rig.until(async || rig.has_metric("retryd_watch_up{resource=\"nodes\"} 1")).await;
    rig.api.forbid("nodes");
    rig.until(async || rig.has_metric("retryd_watch_up{resource=\"nodes\"} 0")).await;
}
