//! A second made-up cluster, with a cloud's long names: nightly pipelines of many steps, and a gang that loses a GPU.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::engine::{Cluster, End, OUT_OF_MEMORY, Step, Try, ended};
use crate::domain::NodeKey;
use crate::domain::kube::Meta;
use crate::domain::policy::Policy;
use crate::domain::report::AttemptReport;
use crate::domain::time::{after, before, minutes};
use crate::service::{Error, Service};

pub(super) const CLUSTER: &str = "gke-prod-europe-west4";
const HOSTS: u64 = 12;
const SHARDS: u64 = 258;
const GANG_SIZE: usize = 8;
/// Each with its UID, and how many hours ago it began.
const RUNS: [(&str, &str, u64); 3] = [
    ("nightly-feature-backfill-x7k2p", "3f1c9a52-7e0b-4d68-9a41-c52b80e6d713", 21),
    ("nightly-feature-backfill-m4qzr", "b86e04d9-21fa-4c37-8e95-07d3a1f4c26b", 13),
    ("nightly-feature-backfill-9tw5c", "5d72c8e1-b043-49af-a6d2-e9184b37f0c5", 5),
];

pub(super) async fn play(service: &Service) -> anyhow::Result<()> {
    let host = |number| format!("gke-prod-europe-west4-batch-a3-highgpu-pool-8c41d7e2-{:04x}", 0x1a3f + 0x9d1 * number);
    let cluster = Cluster::new(service, CLUSTER, (0..HOSTS).map(host).collect()).await?;
    let settings = || Ok(json!({"remedies": {"memory": {"factor": 2}}}));
    let policy = service.policies_in(CLUSTER).for_request("", &Meta::default(), b"demo", settings)?;
    for run in RUNS {
        play_a_pipeline(&cluster, run, &policy).await?;
    }
    Ok(play_a_gang(&cluster).await?)
}

async fn play_a_pipeline(cluster: &Cluster<'_>, run: (&str, &str, u64), policy: &Arc<Policy>) -> Result<(), Error> {
    let (name, uid, hours_ago) = run;
    let step = |path: String, pod: String, workload: &str, minute: u64| Step {
        key: NodeKey {
            cluster: CLUSTER.into(),
            namespace: "feature-platform".into(),
            workflow: uid.into(),
            node: path,
        },
        workload: format!("{workload} europe-west4-docker.pkg.dev/example/pipelines/features:2.14.1"),
        name: format!("{name}-{pod}"),
        requests: json!({"cpu": "2", "memory": "4Gi"}),
        policy: Arc::clone(policy),
        start: before(cluster.now, minutes(60 * hours_ago - minute)),
    };
    let run_a_shard = |shard| {
        let step = step(
            format!("transform({shard}:partition-{shard:03})"),
            format!("transform-{shard}"),
            "transform",
            shard / 3,
        );
        cluster.run(step, |attempt| match attempt.luck {
            ..0.05 => (End::Disrupted("PreemptionByScheduler"), minutes(1)),
            _ => (End::Success, minutes(4)),
        })
    };
    stream::iter(0..SHARDS).map(Ok).try_for_each_concurrent(32, run_a_shard).await?;
    let needs_more_memory = |attempt: Try<'_>| {
        let has_enough = attempt.pod["spec"]["containers"][0]["resources"]["limits"]["memory"] != "4Gi";
        if has_enough { (End::Success, minutes(25)) } else { (OUT_OF_MEMORY, minutes(11)) }
    };
    cluster.run(step("merge".into(), "merge".into(), "merge", 95), needs_more_memory).await?;
    let fails_in_the_latest = |attempt: Try<'_>| match attempt.number {
        _ if hours_ago > 5 => (End::Success, minutes(40)),
        0 => (End::Disrupted("DeletionByPodGC"), minutes(110)),
        _ => (End::Exit(1, "Error", "ValueError: Spalte 'größe' fehlt"), Duration::from_secs(8)),
    };
    cluster.run(step("Überprüfung".into(), "verify".into(), "verify", 135), fails_in_the_latest).await
}

async fn play_a_gang(cluster: &Cluster<'_>) -> Result<(), Error> {
    let step = Step {
        key: NodeKey {
            cluster: CLUSTER.into(),
            namespace: "research".into(),
            workflow: "pretrain-7b".into(),
            node: "gang".into(),
        },
        workload: "pretrain".into(),
        name: "pretrain-7b".into(),
        requests: json!({"cpu": "88", "memory": "900Gi", "nvidia.com/gpu": "8"}),
        policy: Arc::default(),
        start: before(cluster.now, minutes(600)),
    };
    let broken = &cluster.hosts[3];
    for number in 0..2 {
        let start = after(step.start, minutes(200 * u64::from(number)));
        let finish = after(start, minutes(190));
        let member = |(rank, host): (usize, &String)| {
            let end = match number {
                0 if host == broken => {
                    End::Exit(1, "Error", "RuntimeError: CUDA error: uncorrectable ECC error encountered")
                }
                0 => End::Exit(1, "Error", "Watchdog caught collective operation timeout"),
                _ => End::Success,
            };
            let mut pod = step.template();
            pod["metadata"] = json!({"labels": {"retryd/gang": step.name, "retryd/gang-rank": rank.to_string()}});
            ended(pod, &format!("{}-{number}-worker-{rank}", step.name), host, end, start..finish)
        };
        let hosts = cluster.hosts.iter().filter(|host| number == 0 || *host != broken).take(GANG_SIZE);
        let members = hosts.enumerate().map(member).collect::<Result<_, _>>()?;
        cluster.service.should_retry(AttemptReport { members, ..step.report(number, finish) }.into()).await?;
    }
    Ok(())
}
