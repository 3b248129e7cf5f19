//! A made-up day in a small cluster: everyday failures, a scale-down, and in the last minutes a bad host.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::engine::{Cluster, End, OUT_OF_MEMORY, Step, Try};
use crate::domain::NodeKey;
use crate::domain::time::{before, elapsed, minutes};
use crate::service::Service;

const HOSTS: usize = 20;
/// One a minute through the day, and then a busy last quarter of an hour.
const STEPS: u64 = 1400;
const LATE_STEPS: u64 = 140;
const BAD_HOST: &str = "worker-07";
/// Each with its namespace and its GPUs.
const WORKLOADS: [(&str, &str, u32); 5] =
    [("train", "ml", 4), ("evaluate", "ml", 1), ("extract", "data", 0), ("compact", "data", 0), ("build", "ci", 0)];

pub(super) async fn play(service: &Service) -> anyhow::Result<()> {
    let cluster = Cluster::new(service, "", (0..HOSTS).map(|number| format!("worker-{number:02}")).collect()).await?;
    let run = |number| {
        let step = step(number, cluster.now);
        let workload = step.workload.clone();
        cluster.run(step, move |attempt| story(&workload, &attempt, cluster.now))
    };
    stream::iter(0..STEPS + LATE_STEPS).map(Ok).try_for_each_concurrent(32, run).await?;
    // The evidence is weighed in the background.
    for _ in 0..50 {
        if !service.hosts("", true, "", 1).await?.is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

fn step(number: u64, now: Timestamp) -> Step {
    let (workload, namespace, gpus) = WORKLOADS[number as usize % WORKLOADS.len()];
    let workflow = format!("{namespace}-run-{number:04}");
    let ago =
        if number < STEPS { minutes(STEPS + 25 - number) } else { Duration::from_secs(900 - 5 * (number - STEPS)) };
    Step {
        key: NodeKey {
            namespace: namespace.into(),
            node: workload.into(),
            workflow: workflow.clone(),
            ..NodeKey::default()
        },
        workload: workload.into(),
        name: format!("{workflow}-{workload}"),
        requests: json!({"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": gpus.to_string()}),
        policy: Default::default(),
        start: before(now, ago),
    }
}

fn story(workload: &str, attempt: &Try<'_>, now: Timestamp) -> (End, Duration) {
    let ago = elapsed(attempt.start, now);
    if ago < minutes(25) {
        let broken = End::Exit(128, "StartError", "failed to create shim task: input/output error");
        let is_broken = attempt.host == BAD_HOST && ago < minutes(16);
        return (if is_broken { broken } else { End::Success }, Duration::from_secs(45));
    }
    let hours_ago = ago.as_secs() / 3600;
    let end = match attempt.luck {
        ..0.45 if (14..16).contains(&hours_ago) => End::Disrupted("EvictionByEvictionAPI"),
        ..0.6 if hours_ago == 6 && workload == "train" => OUT_OF_MEMORY,
        ..0.04 => End::Exit(1, "Error", "AssertionError: 3 rows failed validation"),
        ..0.07 => End::Disrupted("PreemptionByScheduler"),
        ..0.085 => End::Disrupted("DeletionByPodGC"),
        ..0.1 => OUT_OF_MEMORY,
        _ => End::Success,
    };
    (end, Duration::from_secs(60 + ((attempt.luck * 1000.0).fract() * 420.0) as u64))
}
