//! Many pods are reclaimed within ten seconds, while the database is 200 ms away and one of two replicas restarts.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::lab::{JOBS, Lab, PODS};
use crate::relay::{Relay, distant};
use crate::{Effort, Results};

const STORM: Duration = Duration::from_secs(10);
const OWN_LIMIT: u64 = 1;

pub async fn free_share(database: &str, effort: Effort, results: &mut Results) {
    let database = distant(database).await;
    let pods = 2 * effort.indexes;
    let mut all_free = 0.0;
    for (what, jobs, mode) in
        [("one Job", 1, "NonIndexed"), ("one Indexed Job", 1, "Indexed"), ("Jobs of 4 pods", pods / 4, "NonIndexed")]
    {
        let (free, took) = storm(&database, jobs, pods / jobs, mode).await;
        results.note(&format!("free in {what}, written in {took:.0?}"), free as f64, pods as f64, "");
        all_free += free as f64;
    }
    results.at_least("storm_free_share", all_free, 3.0 * pods as f64, "", 1.0);
}

/// Returns how many failures cost their Job no retry, and how long the API server took to accept them all.
async fn storm(database: &str, jobs: usize, width: usize, mode: &str) -> (u64, Duration) {
    let lab = Arc::new(Lab::up().await);
    let pods = start_jobs(&lab, jobs, width, mode).await;
    let [(_staying, stays_at), (leaving, leaves_at)] = [(); 2].map(|()| lab.serve(database, true));
    let service = Relay::to(vec![stays_at.clone(), leaves_at], Duration::ZERO).await;
    lab.register(&service.address, None).await;
    sleep(Duration::from_secs(2)).await;

    let started = Instant::now();
    let (its_lab, database) = (Arc::clone(&lab), database.to_owned());
    let restart = tokio::task::spawn_blocking(move || {
        std::thread::sleep(STORM / 2);
        *service.servers.lock().unwrap() = vec![stays_at];
        leaving.shut_down();
        let (replica, address) = its_lab.serve(&database, true);
        service.servers.lock().unwrap().push(address);
        replica
    });
    let reclaim_in_turn = async |(number, name): (usize, &String)| {
        sleep_until(started + STORM.mul_f64(number as f64 / pods.len() as f64)).await;
        reclaim(&lab, name, number % 2 == 0).await;
    };
    join_all(pods.iter().enumerate().map(reclaim_in_turn)).await;
    let took = started.elapsed();
    let _replica = restart.await.unwrap();
    (count_free(&lab, width as u64).await, took)
}

/// Returns the pods' names, once all are running.
async fn start_jobs(lab: &Lab, jobs: usize, width: usize, mode: &str) -> Vec<String> {
    let pod =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/step:1"}]}});
    let spec = json!({"completionMode": mode, "completions": width, "parallelism": width, "backoffLimit": OWN_LIMIT, "template": pod});
    for number in 0..jobs {
        lab.send("POST", JOBS, json!({"metadata": {"name": format!("job-{number}")}, "spec": spec})).await;
    }
    let mut bound = Vec::new();
    while bound.len() < jobs * width {
        sleep(Duration::from_secs(2)).await;
        bound = lab.list(&format!("{PODS}?fieldSelector=spec.nodeName!=")).await;
    }
    // Host by host, as they would be reclaimed.
    bound.sort_by_key(|pod| pod["spec"]["nodeName"].to_string());
    let names: Vec<String> = bound.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().into()).collect();
    let start =
        async |name| lab.send("PATCH", &format!("{PODS}/{name}/status"), json!({"status": {"phase": "Running"}})).await;
    stream::iter(&names).map(start).buffer_unordered(8).count().await;
    names
}

/// By a drain, or by its host's shutdown. A Job that has failed may have deleted it already.
async fn reclaim(lab: &Lab, name: &str, is_drained: bool) {
    if is_drained {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        _ = lab.try_send("POST", &format!("{PODS}/{name}/eviction"), eviction).await;
    } else {
        let message = "Pod was terminated in response to imminent node shutdown.";
        let status = json!({"status": {"phase": "Failed", "reason": "Terminated", "message": message}});
        _ = lab.try_send("PATCH", &format!("{PODS}/{name}/status"), status).await;
    }
}

/// Once every Job has counted all its pods. Of a Job that has failed, none was free.
async fn count_free(lab: &Lab, width: u64) -> u64 {
    let has_failed = |job: &Value| job["status"]["conditions"].to_string().contains("FailureTarget");
    let refunds = |job: &Value| job["spec"]["backoffLimit"].as_u64().unwrap().saturating_sub(OWN_LIMIT);
    for _ in 0..60 {
        sleep(Duration::from_secs(2)).await;
        let jobs = lab.list(JOBS).await;
        if jobs.iter().all(|job| job["status"]["failed"] == width || has_failed(job)) {
            return jobs.iter().filter(|job| !has_failed(job)).map(refunds).sum();
        }
    }
    panic!("some pods were never reclaimed");
}
