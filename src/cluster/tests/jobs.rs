//! A Job's account, and the pods that its own controller removes.

use super::*;
use crate::domain::Cause;
use crate::domain::testing::refused;

impl Rig {
    pub(super) async fn with_job(spec: Value) -> Self {
        let rig = Self::stamping(WebhookMode::Enforce, false).await;
        rig.api.put("jobs", job(spec));
        rig.settle().await;
        rig
    }

    pub(super) fn backoff_limit(&self) -> Value {
        self.api.get("jobs", "job")["spec"]["backoffLimit"].take()
    }

    async fn ask_to_evict(&self, name: &str) {
        let eviction = json!({"request": {"subResource": "eviction", "name": name}});
        self.post("/mutate/deletion?timeout=5s", merged(review(&json!({})), eviction).to_string()).await;
    }

    fn deleted(&self, pod: Value) -> Value {
        merged(pod, json!({"metadata": {"deletionTimestamp": self.fixture.service.now()}}))
    }
}

fn tracked(name: &str) -> Value {
    merged(of_job(None, running(name, "h1")), json!({"metadata": {"finalizers": FINALIZER}}))
}

#[tokio::test(start_paused = true)]
async fn a_job_that_allows_no_retry_is_paid_only_for_a_pod_that_never_started() {
    let rig = Rig::with_job(json!({"backoffLimit": 0})).await;
    assert_eq!(rig.fail(of_job(None, refused("new", "h1"))).await, "retryd/FreeRetry");
    let refused_later = rig.write_status(&tracked("running"), of_job(None, refused("running", "h1"))).await;
    assert_eq!((stamp_of(&refused_later), rig.backoff_limit()), (json!("retryd/Retry"), json!(1)));
}

#[tokio::test(start_paused = true)]
async fn what_was_paid_for_an_eviction_that_was_refused_is_taken_back() {
    let rig = Rig::with_job(json!({"backoffLimit": 1})).await;
    rig.api.put("pods", tracked("a"));
    rig.settle().await;
    for _ in 0..3 {
        rig.ask_to_evict("a").await;
    }
    assert_eq!(rig.backoff_limit(), 2);
    rig.settle().await;
    let is_taken_back = async || {
        rig.fixture.clock.advance(Duration::from_secs(1));
        rig.backoff_limit() == 1
    };
    rig.until(is_taken_back).await;
    assert_eq!(rig.attempts("job", 0).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_review_of_a_pod_that_does_not_exist_changes_nothing() {
    let rig = Rig::with_job(json!({"backoffLimit": 1})).await;
    let pod = of_job(None, refused("made-up", "h1"));
    let update = json!({"request": {"operation": "UPDATE", "subResource": "status", "oldObject": not_started(&pod)}});
    assert_eq!(rig.patched("/mutate/status?timeout=5s", merged(review(&pod), update)).await, pod);
    assert_eq!(rig.backoff_limit(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_its_controller_removes_is_no_attempt_and_one_deleted_by_hand_is_not_paid_for() {
    let rig = Rig::with_job(json!({"backoffLimit": 1})).await;
    let released = merged(tracked("suspended"), json!({"metadata": {"finalizers": null}}));
    for pod in [tracked("suspended"), released.clone(), tracked("by-hand"), rig.deleted(tracked("by-hand"))] {
        rig.api.put("pods", pod);
    }
    rig.api.remove("pods", &rig.deleted(released));
    rig.api.remove("pods", &rig.deleted(of_job(None, running("by-hand", "h1"))));
    rig.settle().await;
    rig.fixture.clock.advance(Duration::from_secs(5));
    rig.reconcile().await;
    let attempts = rig.attempts("job", 1).await;
    let causes: Vec<_> = attempts.iter().map(|attempt| (&*attempt.observation.pod.uid, attempt.cause())).collect();
    assert_eq!((causes, rig.backoff_limit()), (vec![("by-hand", Some(Cause::PodDeleted))], json!(1)));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_slow_to_stop_is_judged_when_its_job_judges_it() {
    let rig = Rig::with_job(json!({"backoffLimitPerIndex": 1, "podReplacementPolicy": "Failed"})).await;
    let deleted = rig.deleted(tracked("a"));
    rig.api.put("pods", deleted.clone());
    rig.fixture.clock.advance(Duration::from_secs(60));
    rig.reconcile().await;
    rig.api.put("pods", merged(deleted, exited("a", "h1", 0)));
    assert_eq!(rig.attempts("job", 1).await[0].cause(), None);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_one_attempt_of_another_engine_is_not_paid() {
    for (label, limit, wanted) in
        [("team", 0, 1), ("dagster/run-id", 1, 1), ("prefect.io/flow-run-id", 0, 0), ("prefect.io/flow-run-id", 1, 2)]
    {
        let rig = Rig::with_job(json!({"backoffLimit": limit})).await;
        let pod = merged(of_job(None, refused("a", "h1")), json!({"metadata": {"labels": {label: "a"}}}));
        rig.write_status(&not_started(&pod), pod).await;
        assert_eq!(rig.backoff_limit(), wanted, "{label}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mark_that_cannot_be_read_gets_a_warning() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let marked = merged(job(json!({"template": {}})), json!({"metadata": {"annotations": {"retryd/rerun": "nevr"}}}));
    let response = rig.post("/mutate/job", review(&marked).to_string()).await;
    assert!(response["warnings"][0].as_str().unwrap().contains("retryd/rerun"), "{response}");
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_was_missed_is_made_up_for_only_until_the_job_has_replaced_the_pod() {
    for (is_replaced, wanted) in [(false, 0), (true, 3)] {
        let rig = Rig::with_job(json!({"backoffLimit": 3})).await;
        let mut failed = of_job(None, exited("a", "h1", 1));
        failed["metadata"]["annotations"]["retryd/rerun"] = json!("never");
        failed["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"] =
            json!(rig.fixture.service.now());
        rig.fixture.clock.advance(Duration::from_secs(10));
        if is_replaced {
            let created = json!({"metadata": {"creationTimestamp": rig.fixture.service.now()}});
            rig.api.put("pods", merged(tracked("b"), created));
        }
        rig.api.put("pods", failed);
        rig.attempts("job", 1).await;
        assert_eq!(rig.backoff_limit(), wanted);
    }
}
