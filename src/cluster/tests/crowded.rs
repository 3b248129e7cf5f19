//! On a full or shared cluster.

use super::*;
use crate::domain::time::minutes;

/// It takes a whole host.
fn large(pod: Value) -> Value {
    merged(pod, json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}}))
}

fn of_argo(attempt: u32, pod: Value) -> Value {
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "wf", "uid": "flow"});
    let name = json!({"workflows.argoproj.io/node-name": format!("wf({attempt})")});
    merged(pod, json!({"metadata": {"namespace": "ml", "ownerReferences": [owner], "annotations": name}}))
}

impl Rig {
    async fn fill(&self, hosts: &[&str]) {
        for host in hosts {
            self.api.put("pods", large(running(&format!("resident-{host}"), host)));
        }
        self.settle().await;
    }

    /// Stores the pod as one for which the scheduler has found no host for six minutes.
    async fn leave_pending(&self, pod: Value) {
        let since = self.fixture.service.now();
        let condition = json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": since});
        self.api.put("pods", merged(pod, json!({"status": {"conditions": [condition]}})));
        self.settle().await;
        self.fixture.clock.advance(minutes(6));
        self.reconcile().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_room_is_counted_on_by_one_retry_only() {
    let rig = Rig::up().await;
    rig.fill(&["h3"]).await;
    for index in 0..2 {
        rig.api.put("pods", of_job(Some(index), large(exited(&format!("first-{index}"), "h1", 1))));
        rig.attempts(&format!("job[{index}]"), 1).await;
    }
    let first = rig.admit(of_job(Some(0), large(new_pod("a")))).await;
    assert_eq!(kept_off(&first), json!([["h1"], []]));
    assert_eq!(rig.admit(first.clone()).await, first, "a second invocation changed the pod");
    assert_eq!(kept_off(&rig.admit(of_job(Some(1), large(new_pod("b")))).await), json!([[], ["h1"]]));
}

/// Another replica may be admitting the other retry at this very moment.
#[tokio::test(start_paused = true)]
async fn a_retry_does_not_count_on_room_that_its_workflows_other_retries_may_take() {
    let rig = Rig::up().await;
    rig.fill(&["h3"]).await;
    for index in 0..2 {
        let name = format!("first-{index}");
        rig.api.put("pods", of_job(Some(index), large(running(&name, "h1"))));
        rig.api.put("pods", of_job(Some(index), large(exited(&name, "h1", 1))));
        rig.attempts(&format!("job[{index}]"), 1).await;
    }
    assert_eq!(kept_off(&rig.admit(of_job(Some(0), large(new_pod("a")))).await), json!([[], ["h1"]]));
}

#[tokio::test(start_paused = true)]
async fn in_a_parallel_job_a_failure_steers_one_replacement() {
    let rig = Rig::up().await;
    for (number, host) in ["h1", "h2"].into_iter().enumerate() {
        rig.api.put("pods", of_job(None, exited(host, host, 1)));
        rig.attempts("job", number + 1).await;
    }
    rig.fixture.clock.advance(Duration::from_secs(10));
    for (name, wanted) in [("a", json!([["h2"], ["h1"]])), ("b", json!([["h1"], ["h2"]])), ("c", json!([[], []]))] {
        let pod = rig.admit(of_job(None, new_pod(name))).await;
        assert_eq!(kept_off(&pod), wanted, "{name}");
        rig.api.put("pods", merged(pod, json!({"metadata": {"creationTimestamp": rig.fixture.service.now()}})));
        rig.settle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stranded_pod_is_deleted_only_while_the_tried_host_has_room_and_its_engine_charges_nothing() {
    for (is_argos, is_h1_full, deletions) in [(true, false, 1), (true, true, 0), (false, false, 0)] {
        let rig = Rig::up().await;
        let of_engine =
            |attempt, pod| if is_argos { of_argo(attempt, large(pod)) } else { of_job(Some(0), large(pod)) };
        rig.api.put("pods", of_engine(0, exited("a", "h1", 1)));
        rig.settle().await;
        let retry = rig.admit(of_engine(1, new_pod("b"))).await;
        assert_eq!(kept_off(&retry), json!([["h1"], []]));
        rig.fill(if is_h1_full { &["h1", "h2", "h3"] } else { &["h2", "h3"] }).await;
        rig.leave_pending(retry).await;
        assert_eq!(rig.api.requests("DELETE").len(), deletions, "{is_argos} {is_h1_full}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_queues_beside_a_quarantined_host_is_left_to_wait() {
    let rig = Rig::up().await;
    rig.fill(&["h2", "h3"]).await;
    rig.fixture.service.quarantine("", "h1", "", "", None).await.unwrap();
    let first = rig.admit(of_argo(0, large(new_pod("a")))).await;
    assert_eq!(kept_off(&first), json!([["h1"], []]));
    rig.leave_pending(first).await;
    rig.settle().await;
    assert_eq!(rig.api.requests("").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_workflow_whose_patched_pods_never_appear_is_left_alone_for_a_while() {
    let rig = Rig::up().await;
    rig.fixture.service.quarantine("", "h1", "", "", None).await.unwrap();
    let is_patched_after = async |seconds, index| {
        rig.fixture.clock.advance(Duration::from_secs(seconds));
        let pod = of_job(Some(index), new_pod("a"));
        rig.admit(pod.clone()).await != pod
    };
    for (seconds, index, is_patched) in [(0, 0, true), (1, 0, true), (2, 0, false), (0, 1, false), (601, 1, true)] {
        assert_eq!(is_patched_after(seconds, index).await, is_patched, "{seconds} {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_the_watch_of_pods_a_jobs_retry_is_steered_softly() {
    let rig = Rig::up().await;
    rig.api.put("pods", of_job(Some(0), exited("a", "h1", 1)));
    rig.attempts("job[0]", 1).await;
    rig.api.forbid("pods");
    let live = rig.fixture.service.live("");
    rig.until(async || !crate::sync::lock(&live.occupancy).is_current).await;
    assert_eq!(kept_off(&rig.admit(of_job(Some(0), new_pod("b"))).await), json!([[], ["h1"]]));
}

#[tokio::test(start_paused = true)]
async fn a_grace_period_of_centuries_is_read() {
    let rig = Rig::up().await;
    let deleted = json!({"deletionGracePeriodSeconds": 5_000_000_000u64, "deletionTimestamp": "2185-06-26T20:53:20Z"});
    rig.api.put("pods", merged(of_step("step", exited("a", "h1", 137)), json!({"metadata": deleted})));
    assert_eq!(rig.attempts("step", 1).await[0].cause(), Some(crate::domain::Cause::PodDeleted));
}
