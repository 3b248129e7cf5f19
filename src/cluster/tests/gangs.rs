//! Gangs under controllers that do not call retryd.

use super::*;
use crate::domain::time::minutes;
use crate::domain::{Cause, Delivery};

const ECC: &str = "CUDA error: uncorrectable ECC error encountered";
const TIMEOUT: &str = "Watchdog caught collective operation timeout";

fn member(restart: u32, rank: u32, pod: Value) -> Value {
    let labels = json!({
        "jobset.sigs.k8s.io/jobset-uid": "flow",
        "jobset.sigs.k8s.io/restart-attempt": restart.to_string(),
        "batch.kubernetes.io/job-completion-index": rank.to_string(),
    });
    let name = format!("r{restart}-{rank}");
    let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "2"}}}]);
    merged(
        pod,
        json!({"metadata": {"namespace": "ml", "name": name, "uid": name, "labels": labels}, "spec": {"containers": containers}}),
    )
}

impl Rig {
    fn failing(&self, host: &str, message: &str) -> Value {
        let mut pod = exited("", host, 1);
        pod["status"]["containerStatuses"][0]["state"]["terminated"] =
            json!({"exitCode": 1, "message": message, "finishedAt": self.fixture.service.now()});
        pod
    }

    async fn gang_attempts(&self) -> Vec<Attempt> {
        self.reconcile().await;
        self.attempts("gang", 0).await
    }

    /// Where each member of a restart is kept off.
    async fn restart(&self, size: u32) -> Vec<Value> {
        self.settle().await;
        let mut all = Vec::new();
        for rank in 0..size {
            all.push(kept_off(&self.admit(member(1, rank, new_pod(""))).await));
        }
        all
    }
}

#[tokio::test(start_paused = true)]
async fn a_gang_that_is_torn_down_is_one_attempt_and_its_restart_avoids_one_host() {
    let rig = Rig::up().await;
    let pods = [member(0, 0, rig.failing("h1", TIMEOUT)), member(0, 1, rig.failing("h2", ECC))];
    pods.iter().for_each(|pod| rig.api.put("pods", pod.clone()));
    pods.iter().for_each(|pod| rig.api.remove("pods", pod));
    assert_eq!(rig.restart(2).await, vec![json!([["h2"], []]); 2]);
    let attempts = rig.gang_attempts().await;
    assert_eq!((attempts.len(), attempts[0].cause(), attempts[0].host_name()), (1, Some(Cause::HostFault), "h2"));
}

#[tokio::test(start_paused = true)]
async fn a_guilty_host_is_only_avoided_while_the_rest_have_no_room_for_all() {
    let rig = Rig::up().await;
    for (rank, host, message) in [(0, "h1", TIMEOUT), (1, "h2", ECC), (2, "h3", TIMEOUT)] {
        rig.api.put("pods", member(0, rank, rig.failing(host, message)));
    }
    assert_eq!(rig.restart(3).await, vec![json!([[], ["h2"]]); 3]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_comes_early_is_steered_by_what_is_known_and_later_evidence_still_counts() {
    let rig = Rig::up().await;
    rig.api.put("pods", member(0, 0, rig.failing("h1", ECC)));
    rig.api.put("pods", member(0, 1, running("", "h2")));
    rig.settle().await;
    assert!(kept_off(&rig.admit(member(0, 0, new_pod(""))).await).to_string().contains("h1"));
    assert_eq!(rig.gang_attempts().await, []);

    rig.fixture.clock.advance(minutes(3));
    assert_eq!(rig.gang_attempts().await.len(), 1);
    rig.api.put("pods", member(0, 1, rig.failing("h2", TIMEOUT)));
    assert_eq!(rig.gang_attempts().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_member_is_stamped_only_if_it_asks_and_its_gang_has_a_free_restart() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let asking = |rank, pod| {
        merged(member(0, rank, pod), json!({"metadata": {"annotations": {"retryd/free-restarts": "true"}}}))
    };
    let stamp = async |pod: Value| stamp_of(&rig.write_status(&not_started(&pod), pod).await);
    assert_eq!(stamp(member(0, 0, rig.failing("h1", ECC))).await, json!(null));
    assert_eq!(stamp(asking(1, rig.failing("h2", TIMEOUT))).await, json!(null));

    rig.api.put("pods", asking(1, running("", "h2")));
    let guilty = asking(0, rig.failing("h1", ECC));
    rig.api.put("pods", rig.write_status(&not_started(&guilty), guilty).await);
    rig.settle().await;
    assert_eq!(stamp(asking(1, rig.failing("h2", TIMEOUT))).await, "retryd/FreeRetry");
    rig.api.put("pods", asking(1, rig.failing("h2", TIMEOUT)));
    assert_eq!(rig.gang_attempts().await[0].answer.delivery, Delivery::Stamped);
}

#[tokio::test(start_paused = true)]
async fn a_gang_that_fails_faster_than_it_is_recorded_still_spends_its_budget() {
    let rig = Rig::stamping(WebhookMode::Enforce, false).await;
    let mut free = 0;
    for restart in 0..12 {
        let asking = json!({"metadata": {"annotations": {"retryd/free-restarts": "true"}}});
        let guilty = merged(member(restart, 0, rig.failing("h1", ECC)), asking);
        let written = rig.write_status(&not_started(&guilty), guilty).await;
        free += u32::from(stamp_of(&written) == "retryd/FreeRetry");
        rig.api.put("pods", written);
    }
    assert_eq!(free, 10);
}

#[tokio::test(start_paused = true)]
async fn a_ray_worker_that_is_scaled_down_is_no_failure() {
    let rig = Rig::up().await;
    let labels = json!({"ray.io/cluster": "flow-x7k2q", "ray.io/node-type": "worker"});
    let worker = |pod| merged(pod, json!({"metadata": {"namespace": "ml", "labels": labels}}));
    rig.api.put("pods", worker(running("stays", "h1")));
    rig.api.remove(
        "pods",
        &worker(merged(running("goes", "h2"), json!({"metadata": {"deletionTimestamp": rig.fixture.service.now()}}))),
    );
    rig.settle().await;
    rig.fixture.clock.advance(minutes(3));
    assert_eq!(rig.gang_attempts().await, []);
    rig.api.put("pods", worker(merged(rig.failing("h1", ECC), json!({"metadata": {"name": "stays", "uid": "stays"}}))));
    assert_eq!(rig.gang_attempts().await[0].observation.pods().count(), 1);
}

/// Under JobSet's `InPlaceRestart` and `RestartJob` the gang's number stays, and only the failed member is replaced.
#[tokio::test(start_paused = true)]
async fn each_failure_of_a_gang_that_restarts_in_part_is_one_attempt() {
    let rig = Rig::up().await;
    let killed = json!({"terminated": {"exitCode": 137, "reason": "RestartingAllContainers", "finishedAt": rig.fixture.service.now()}});
    let restarting = json!({
        "conditions": [{"type": "AllContainersRestarting", "status": "True"}],
        "containerStatuses": [{"name": "main", "restartCount": 2, "state": killed}],
    });
    rig.api.put("pods", member(0, 0, rig.failing("h1", ECC)));
    rig.api.put("pods", member(0, 1, merged(running("", "h2"), json!({"status": restarting}))));
    rig.settle().await;
    let replacement = kept_off(&rig.admit(member(0, 0, new_pod(""))).await).to_string();
    assert!(replacement.contains("h1") && !replacement.contains("h2"), "{replacement}");

    rig.fixture.clock.advance(minutes(3));
    let first = rig.gang_attempts().await;
    assert_eq!((first.len(), first[0].observation.guilty_hosts()), (1, vec!["h1".into()]));

    let metadata = json!({"name": "again", "uid": "again", "creationTimestamp": rig.fixture.service.now()});
    rig.api.put("pods", member(0, 1, running("", "h2")));
    rig.fixture.clock.advance(minutes(3));
    rig.api.put("pods", merged(member(0, 0, rig.failing("h3", "")), json!({"metadata": metadata})));
    rig.settle().await;
    rig.fixture.clock.advance(minutes(3));
    let causes: Vec<_> = rig.gang_attempts().await.iter().map(Attempt::cause).collect();
    assert_eq!(causes, [Some(Cause::HostFault), Some(Cause::AppError)]);
}
