//! Placement at 5,000 hosts: beside the real scheduler's filters, and beside itself at 50.

use std::process::Command;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod as ApiPod};
use kube::api::{Api, PostParams};
use retryd::internals::convert::Allowance;
use retryd::internals::convert::objects;
use retryd::internals::domain::NodeKey;
use retryd::internals::domain::history::History;
use retryd::internals::domain::kube::{Pod, View};
use retryd::internals::domain::place::rewrite;
use retryd::internals::domain::place::{Context, steer};
use retryd::internals::domain::policy::Policy;
use retryd::internals::proto::fleet_service_client::FleetServiceClient;
use retryd::internals::proto::retry_service_client::RetryServiceClient;
use retryd::internals::proto::{ComputeRetryAffinityRequest, Inventory, Object, PutInventoryRequest};

use crate::load::{CALLERS, load};
use crate::objects::{host, host_name, list, template};
use crate::process::Process;
use crate::{Effort, Results, median};

const HOSTS: usize = 5000;
const PODS: usize = 40;

fn tried() -> Vec<String> {
    [0, 1, 4, 6, 10].map(host_name).into()
}

fn inventory(hosts: usize, images: usize) -> Inventory {
    Inventory {
        hosts: vec![Object::json_text(list((0..hosts).map(|number| host(number, images))))],
        ..Inventory::default()
    }
}

pub async fn create_hosts(count: usize) {
    let nodes = Api::<Node>::all(kube::Client::try_default().await.unwrap());
    let create = async |number| {
        nodes.create(&PostParams::default(), &serde_json::from_value(host(number, 0)).unwrap()).await.map(drop).unwrap()
    };
    stream::iter(0..count).for_each_concurrent(16, create).await;
}

pub async fn against_the_scheduler(scheduler: &str, hosts: usize, results: &mut Results) {
    let inventory = objects::inventory(&inventory(hosts, 0), &Allowance::new(usize::MAX)).unwrap();
    let (template, policy, history, tried) = (template(), Policy::default(), History::default(), tried());
    let context =
        Context { tried_hosts: &tried, inventory: Some(&inventory), admitted: true, ..Context::new(&policy, &history) };
    let (pod, key) = (Pod::from_json(&template).unwrap(), NodeKey::default());
    let patched = rewrite(Some(&template), &key, context).unwrap();
    assert_eq!(patched.excluded_hosts.len(), 5);

    // The scheduler gets the pod as retryd patched it, one at a time, so that nothing competes for the cores.
    let pods = Api::<ApiPod>::default_namespaced(kube::Client::try_default().await.unwrap());
    let schedule = async |count| {
        for _ in 0..count {
            let name = pods
                .create(&PostParams::default(), &serde_json::from_value(patched.pod.clone()).unwrap())
                .await
                .unwrap()
                .metadata
                .name
                .unwrap();
            while pods.get(&name).await.unwrap().spec.unwrap().node_name.is_none() {
                tokio::time::sleep(Duration::from_millis(15)).await;
            }
        }
        filter_totals(scheduler)
    };
    let (before, after) = (schedule(3).await, schedule(PODS).await);
    let filter = (after.0 - before.0) / (after.1 - before.1) * 1e6;
    results.at_least(
        "placement_vs_scheduler_filter",
        filter,
        microseconds(|| steer(Some(&pod), context)),
        " µs",
        100.0,
    );
    results.note(
        "the same, with reading and patching the pod's JSON",
        filter,
        microseconds(|| rewrite(Some(&template), &key, context)),
        " µs",
    );
}

fn microseconds<T>(work: impl Fn() -> T) -> f64 {
    let batch = |_| {
        let started = Instant::now();
        (0..200).for_each(|_| drop(std::hint::black_box(work())));
        started.elapsed().as_secs_f64() * 1e6 / 200.0
    };
    median((0..25).map(batch).collect())
}

/// The seconds spent in the Filter extension point, and the pods that they were spent on.
fn filter_totals(scheduler: &str) -> (f64, f64) {
    let metrics =
        Command::new("curl").args(["-sk", "--noproxy", "*", &format!("{scheduler}/metrics")]).output().unwrap().stdout;
    let metrics = String::from_utf8(metrics).unwrap();
    let total = |suffix: &str| {
        let name = format!("scheduler_framework_extension_point_duration_seconds_{suffix}{{extension_point=\"Filter\"");
        metrics
            .lines()
            .filter(|line| line.starts_with(&name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    (total("sum"), total("count"))
}

fn affinity_request(hosts: usize) -> ComputeRetryAffinityRequest {
    ComputeRetryAffinityRequest {
        cluster: hosts.to_string(),
        workflow: "w".into(),
        node: "n".into(),
        pod: Some(Object::json_text(template().to_string())),
        tried_hosts: tried(),
        ..Default::default()
    }
}

/// Calls a second, each about another step.
async fn affinity_rate(server: &Process, length: Duration) -> f64 {
    let client = RetryServiceClient::new(server.channel().await);
    let request = affinity_request(HOSTS);
    let call = move |number: usize, id: u64| {
        let mut client = client.clone();
        let request = ComputeRetryAffinityRequest { workflow: format!("{id:x}-{number}"), ..request.clone() };
        async move { drop(client.compute_retry_affinity(request).await.unwrap()) }
    };
    load(CALLERS, length, call).await.per_second
}

pub async fn against_a_small_cluster(database: &str, effort: Effort, results: &mut Results) {
    let server = Process::serve(database, |command| command);
    let (mut retry, mut fleet) =
        (RetryServiceClient::new(server.channel().await), FleetServiceClient::new(server.channel().await));
    let mut latencies = [(50, Vec::new()), (HOSTS, Vec::new())];
    for (hosts, _) in &latencies {
        fleet
            .put_inventory(PutInventoryRequest { cluster: hosts.to_string(), inventory: Some(inventory(*hosts, 30)) })
            .await
            .unwrap();
    }
    for _ in 0..400 {
        for (hosts, all) in &mut latencies {
            let request = affinity_request(*hosts);
            let started = Instant::now();
            assert_eq!(retry.compute_retry_affinity(request).await.unwrap().into_inner().excluded_hosts.len(), 5);
            all.push(started.elapsed().as_secs_f64() * 1e6);
        }
    }
    let [small, large] = latencies.map(|(_, all)| median(all));
    results.at_most("affinity_5000_vs_50_hosts", large, small, " µs", 2.0);
    results.megabytes("server with 5,000 hosts loaded", server.resident_mb(), 100.0);
    let noop = Process::noop();
    let mut calls = Vec::new();
    let mut noops = Vec::new();
    for _ in 0..effort.rounds {
        calls.push(affinity_rate(&server, effort.run / 2).await);
        noops.push(affinity_rate(&noop, effort.run / 2).await);
    }
    results.at_least("affinity_vs_noop", median(calls), median(noops), "/s", 0.3);
}
