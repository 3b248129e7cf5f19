//! Many failures at once, two replicas, and a database or an API server that has stopped answering.

use futures::future::join_all;

use super::*;
use crate::domain::stamping::Stamping;
use crate::domain::testing::{NOON, refused};
use crate::domain::time::minutes;

impl Rig {
    /// Returns how many of the pods were given a free retry. All are reviewed before the watch shows any.
    async fn refuse_all(&self, names: impl Iterator<Item = usize>) -> usize {
        let pods: Vec<_> = names.map(|name| of_job(None, refused(&name.to_string(), "h1"))).collect();
        pods.iter().for_each(|pod| self.api.put("pods", not_started(pod)));
        self.pass(Duration::from_secs(1)).await;
        let refuse = async |pod: &Value| self.write_status(&not_started(pod), pod.clone()).await;
        let stamped = join_all(pods.iter().map(refuse)).await;
        stamped.iter().for_each(|pod| self.api.put("pods", pod.clone()));
        stamped.iter().filter(|pod| stamp_of(pod) == "retryd/FreeRetry").count()
    }
}

#[tokio::test(start_paused = true)]
async fn every_place_of_a_parallel_job_has_a_budget() {
    let rig = Rig::with_job(json!({"backoffLimit": 1, "parallelism": 12})).await;
    assert_eq!((rig.refuse_all(0..12).await, rig.backoff_limit()), (12, json!(13)));
}

#[tokio::test(start_paused = true)]
async fn two_replicas_overdraw_no_budget() {
    let one = Rig::with_job(json!({"backoffLimit": 1})).await;
    let other = one.another_replica().await;
    let (first, second) = tokio::join!(one.refuse_all(0..8), other.refuse_all(8..16));
    assert_eq!((first + second, one.backoff_limit()), (10, json!(11)));
}

#[tokio::test(start_paused = true)]
async fn stamps_and_the_watch_go_on_while_the_database_is_silent_and_all_is_recorded_afterwards() {
    let rig = Rig::with_job(json!({"backoffLimit": 1, "parallelism": 300})).await;
    let outage = rig.fixture.block_writes().await;
    assert_eq!(rig.refuse_all(0..290).await, 290);
    assert_eq!(rig.refuse_all(290..300).await, 10);
    drop(outage);
    assert_eq!(rig.attempts("job", 300).await.len(), 300);
}

#[tokio::test(start_paused = true)]
async fn a_dead_hosts_pods_are_ended_together_while_the_database_is_silent() {
    let rig = Rig::with_job(json!({"parallelism": 20, "podReplacementPolicy": "Failed"})).await;
    let _outage = rig.fixture.block_writes().await;
    let dead = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": NOON}]);
    rig.api.put("nodes", merged(host("h1"), json!({"status": {"conditions": dead}})));
    rig.fixture.clock.advance(minutes(6));
    let evicted =
        json!({"metadata": {"deletionTimestamp": NOON + minutes(5), "annotations": {"retryd/rerun": "always"}}});
    for name in 0..20 {
        rig.api.put("pods", merged(of_job(None, running(&name.to_string(), "h1")), evicted.clone()));
    }
    let started = tokio::time::Instant::now();
    rig.until(async || rig.api.requests("PATCH pods/").len() >= 20).await;
    assert!(started.elapsed() < Duration::from_secs(4));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_never_answered_is_given_up() {
    let rig = Rig::with_job(json!({"backoffLimit": 1})).await;
    rig.api.go_silent("events");
    rig.api.put("pods", of_step("step", exited("a", "h1", 1)));
    rig.until(async || rig.api.requests("POST events").len() == 1).await;
    rig.pass(Duration::from_secs(8)).await;
    assert_eq!(rig.api.requests("POST events").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_watch_gives_no_free_retry_that_it_cannot_count_and_is_noticed() {
    let rig = Rig::with_job(json!({"backoffLimit": 1})).await;
    rig.pass(Duration::from_secs(1)).await;
    rig.api.go_silent("pods");
    assert_eq!(rig.refuse_all(0..25).await, 0);
    rig.pass(Duration::from_secs(16)).await;
    assert!(rig.has_metric("retryd_watch_up{resource=\"pods\"} 0"));
}

#[tokio::test(start_paused = true)]
async fn only_an_expired_watch_is_listed_again() {
    let rig = Rig::up().await;
    rig.api.renew_watches();
    rig.api.fail_watch("pods", 500);
    rig.settle().await;
    assert!(rig.has_metric("retryd_watch_errors_total{resource=\"pods\"} 1"));
    assert_eq!(rig.api.lists("pods"), 1);
    rig.api.fail_watch("pods", 410);
    rig.until(async || rig.api.lists("pods") == 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_is_not_loaded_before_it_has_listed_the_pods() {
    let api = ScriptedApi::default();
    api.go_silent("pods");
    let rig = Rig::with(api, WebhookMode::Enforce, Stamping::default()).await;
    rig.until(async || rig.fixture.service.hosts("", false, "", 9).await.unwrap().len() == 3).await;
    rig.pass(Duration::from_secs(1)).await;
    assert!(!rig.watcher.is_loaded());
}

#[tokio::test(start_paused = true)]
async fn two_replicas_keep_a_parallel_jobs_replacements_off_all_its_failed_hosts() {
    let one = Rig::with_job(json!({"parallelism": 7})).await;
    let other = one.another_replica().await;
    let hosts: Vec<_> = (1..=7).map(|number| format!("bad-{number}")).collect();
    for name in &hosts {
        one.api.put("nodes", host(name));
        one.api.put("pods", of_job(None, exited(name, name, 1)));
    }
    one.attempts("job", 7).await;
    one.until(async || one.fixture.service.hosts("", false, "", 99).await.unwrap().len() == 10).await;
    other.pass(Duration::from_secs(3)).await;
    one.fixture.clock.advance(Duration::from_secs(10));
    let mut avoided = String::new();
    for (number, replica) in [&one, &other].into_iter().cycle().take(7).enumerate() {
        avoided += &kept_off(&replica.admit(of_job(None, new_pod(&number.to_string()))).await).to_string();
    }
    assert!(hosts.iter().all(|name| avoided.contains(name)), "{avoided}");
}

#[tokio::test(start_paused = true)]
async fn a_reinvoked_review_takes_room_once_and_a_dry_run_neither_takes_nor_gives_any() {
    let rig = Rig::up().await;
    let half =
        |pod| merged(pod, json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}));
    rig.api.remove("nodes", &host("h3"));
    for index in 0..3 {
        rig.api.put("pods", of_job(Some(index), half(exited(&format!("first-{index}"), "h1", 1))));
        rig.attempts(&format!("job[{index}]"), 1).await;
    }
    rig.until(async || rig.fixture.service.hosts("", false, "", 9).await.unwrap().len() == 2).await;
    let retry = |index: usize| of_job(Some(index), half(new_pod(&format!("second-{index}"))));
    let dry_run =
        async |pod: &Value| rig.patched("/mutate", merged(review(pod), json!({"request": {"dryRun": true}}))).await;

    let first = rig.admit(retry(0)).await;
    rig.admit(first).await;
    dry_run(&dry_run(&merged(retry(0), json!({"metadata": {"name": "tried", "uid": "tried"}}))).await).await;
    assert_eq!(kept_off(&rig.admit(retry(1)).await), json!([["h1"], []]));
    assert_eq!(kept_off(&rig.admit(retry(2)).await), json!([[], ["h1"]]));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_replica_does_not_overwrite_a_newer_inventory() {
    let stalled = Rig::up().await;
    let (contents, as_of) = stalled.watcher.cache.inventory.contents().unwrap();
    stalled.fixture.clock.advance(minutes(1));
    stalled.api.put("nodes", host("h4"));
    let service = &stalled.fixture.service;
    stalled.until(async || service.hosts("", false, "", 9).await.unwrap().len() == 4).await;
    let outdated = crate::domain::place::Inventory::new(contents).unwrap();
    assert!(!service.put_inventory("", outdated, as_of).await.unwrap());
}
