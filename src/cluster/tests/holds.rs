//! Retries that the webhook refuses until they are due, and what an outage does to an owner's account.

use super::argo::{of_argo, of_template, running_argo, template, workflow};
use super::*;
use crate::domain::outage::Declaration;
use crate::domain::policy::Catalog;
use crate::domain::settings::Field;
use crate::domain::testing::NOON;
use crate::domain::time::minutes;
use crate::service::Policies;

impl Rig {
    fn set_policy(&self, policy: Value) {
        let catalog = Catalog::read(&Field::root(&json!({"policies": {"default": policy}}))).unwrap();
        self.fixture.service.policies.set(Policies::new(catalog));
    }

    async fn is_held(&self, pod: Value) -> bool {
        let response = self.post("/mutate", review(&pod).to_string()).await;
        assert_eq!(response["status"]["code"] == 429, response["allowed"] == false);
        response["allowed"] == false
    }

    async fn set_job(&self, spec: Value, status: Value) {
        self.api.put("jobs", merged(job(merged(json!({"backoffLimit": 9}), spec)), json!({"status": status})));
        self.settle().await;
    }

    /// It began a minute ago.
    async fn declare_an_outage(&self) {
        let start = Some(self.fixture.service.now() - minutes(1));
        let declaration = Declaration { name: "db".into(), start, ..Declaration::default() };
        self.fixture.service.declare_outage("", declaration).await.unwrap();
    }
}

async fn with_a_backoff_of_ten_minutes() -> Rig {
    let rig = Rig::with_job(json!({"backoffLimit": 9})).await;
    rig.set_policy(json!({"backoff": {"initial": "10m", "jitter": 0}}));
    rig
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_a_backoff_that_was_written_and_is_then_patched() {
    let rig = with_a_backoff_of_ten_minutes().await;
    rig.fail(of_job(None, exited("a", "h1", 1))).await;
    for _ in 0..9 {
        rig.fixture.clock.advance(minutes(1));
        assert!(rig.is_held(of_job(None, new_pod(""))).await);
    }
    rig.fixture.clock.advance(minutes(1));
    assert_ne!(kept_off(&rig.admit(of_job(None, new_pod(""))).await), json!([[], []]));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_held_by_default_in_observe_mode_or_for_another_engine() {
    let rig = Rig::with_job(json!({"backoffLimit": 9})).await;
    rig.fail(of_job(None, exited("a", "h1", 1))).await;
    assert!(!rig.is_held(of_job(None, new_pod(""))).await);

    let rig = with_a_backoff_of_ten_minutes().await;
    rig.fail(numbered(0, exited("a", "h1", 1))).await;
    assert!(!rig.is_held(numbered(1, new_pod("b"))).await);
    rig.fail(of_job(None, exited("c", "h1", 1))).await;
    rig.set_policy(json!({"backoff": {"initial": "10m"}, "webhook_mode": "observe"}));
    assert!(!rig.is_held(of_job(None, new_pod(""))).await);
}

#[tokio::test(start_paused = true)]
async fn a_job_is_held_only_while_it_has_no_first_attempt_waiting() {
    for index in [None, Some(0)] {
        let rig = with_a_backoff_of_ten_minutes().await;
        rig.fail(of_job(index, exited("a", "h1", 1))).await;
        let spec = json!({"parallelism": 3, "completions": 5});
        let statuses = [(2, 0, true), (0, 4, true), (1, 1, false)];
        for (active, succeeded, is_held) in statuses {
            rig.set_job(spec.clone(), json!({"active": active, "succeeded": succeeded})).await;
            assert_eq!(rig.is_held(of_job(index, new_pod(""))).await, is_held, "{index:?} {active} {succeeded}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_attempt_is_not_held_for_a_failure_that_has_had_its_retry() {
    let rig = with_a_backoff_of_ten_minutes().await;
    rig.fail(of_job(None, exited("a", "h1", 1))).await;
    let created = json!({"metadata": {"creationTimestamp": NOON + minutes(1)}});
    rig.api.put("pods", merged(of_job(None, running("b", "h2")), created));
    rig.set_job(json!({"parallelism": 2, "completions": 5}), json!({"active": 1})).await;
    assert!(!rig.is_held(of_job(None, new_pod(""))).await);
}

#[tokio::test(start_paused = true)]
async fn half_the_time_before_the_owners_deadline_stays_for_the_retry() {
    let rig = with_a_backoff_of_ten_minutes().await;
    rig.set_job(json!({"activeDeadlineSeconds": 600}), json!({"startTime": NOON})).await;
    rig.fail(of_job(None, exited("a", "h1", 1))).await;
    rig.fixture.clock.advance(Duration::from_secs(239));
    assert!(rig.is_held(of_job(None, new_pod(""))).await);
    rig.fixture.clock.advance(Duration::from_secs(1));
    assert!(!rig.is_held(of_job(None, new_pod(""))).await);
}

#[tokio::test(start_paused = true)]
async fn a_throttle_spreads_the_retries_of_a_jobs_indexes() {
    let rig = Rig::with_job(json!({"backoffLimit": 9})).await;
    rig.set_policy(json!({"throttle": {"burst": 1, "interval": "1m"}}));
    for index in 0..3 {
        rig.fail(of_job(Some(index), exited(&format!("pod-{index}"), "h1", 1))).await;
    }
    rig.fixture.clock.advance(Duration::from_secs(90));
    for (index, is_held) in [(2, true), (1, false), (0, false)] {
        assert_eq!(rig.is_held(of_job(Some(index), new_pod(""))).await, is_held, "{index}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_pays_a_job_back_and_holds_its_retry_until_it_ends() {
    let rig = Rig::with_job(json!({"backoffLimit": 1})).await;
    assert_eq!(rig.fail(of_job(None, exited("a", "h1", 1))).await, "retryd/Retry");
    rig.declare_an_outage().await;
    assert_eq!(rig.fail(of_job(None, exited("b", "h2", 1))).await, "retryd/FreeRetry");
    assert_eq!(rig.backoff_limit(), 3);
    assert!(rig.is_held(of_job(None, new_pod(""))).await);
    rig.fixture.service.end_outage("", "db", "ann").await.unwrap();
    rig.fixture.clock.advance(Duration::from_secs(10));
    assert!(!rig.is_held(of_job(None, new_pod(""))).await);
}

#[tokio::test(start_paused = true)]
async fn an_outage_pays_an_argo_step_back_and_holds_it_unless_it_has_a_timeout() {
    let strategy = json!({"limit": "1"});
    let rig = running_argo(workflow(&strategy)).await;
    rig.fail(of_argo(&strategy, 0, exited("a", "h1", 1))).await;
    rig.declare_an_outage().await;
    rig.fail(of_argo(&strategy, 1, exited("b", "h2", 1))).await;
    let account = rig.api.get("workflows", "wf")["metadata"]["annotations"]["retryd/refunds"].take();
    let account: Value = serde_json::from_str(account.as_str().unwrap()).unwrap();
    assert_eq!(account["refunds"].as_array().unwrap().len(), 2);
    assert!(rig.is_held(of_argo(&strategy, 2, new_pod("c"))).await);
    let in_a_hurry = merged(template(&strategy), json!({"timeout": "5m"}));
    assert!(!rig.is_held(of_template(&in_a_hurry, 2, new_pod("c"))).await);
}
