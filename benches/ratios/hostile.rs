//! A server's peak memory under floods of the heaviest requests that are within its limits, or just past them.

use futures::future::join_all;
use retryd::internals::proto::fleet_service_client::FleetServiceClient;
use retryd::internals::proto::retry_service_client::RetryServiceClient;
use retryd::internals::proto::*;
use serde_json::json;
use tonic::transport::Channel;

use crate::Results;
use crate::objects::{host, list};
use crate::process::Process;

const CALLERS: usize = 32;
const BOUND: f64 = 512.0;

fn repeated(entry: &str, count: usize) -> String {
    format!("[{}]", vec![entry; count].join(","))
}

fn report(pod: String) -> ShouldRetryRequest {
    let pod = (!pod.is_empty()).then(|| Object::json_text(pod));
    ShouldRetryRequest { workflow: "flow".into(), node: "step".into(), attempt: Some(0), pod, ..Default::default() }
}

fn placement(pod: String) -> ComputeRetryAffinityRequest {
    let pod = Some(Object::json_text(pod));
    ComputeRetryAffinityRequest { workflow: "flow".into(), node: "step".into(), pod, ..Default::default() }
}

pub async fn floods(database: &str, results: &mut Results) {
    let statuses = |count| format!(r#"{{"status": {{"containerStatuses": {}}}}}"#, repeated("{}", count));
    let events = vec![Object::json_text(repeated("{}", 2_000_000))];
    let member = Member { pod: Some(Object::json_text(statuses(1000))), ..Member::default() };
    let reports = [
        ShouldRetryRequest { events, ..report(statuses(1)) },
        ShouldRetryRequest { members: vec![member; 4096], ..report(String::new()) },
        report(statuses(40_000)),
    ];
    let tree = |count| format!(r#"{{"metadata": {{"managedFields": {}}}}}"#, repeated(r#"{"a":0}"#, count));
    let placements = [placement(tree(49_000)), placement(tree(2_000_000))];
    let rules = vec![json!({"when": {"message": r"\pL{16}x"}, "action": "retry"}); 15];
    let policy_file = json!({"policies": {"default": {"rules": rules}}}).to_string();

    let server = Process::serve(database, |command| command);
    let channel = server.channel().await;
    for request in reports {
        flood(&channel, async |channel| _ = RetryServiceClient::new(channel).should_retry(request.clone()).await).await;
    }
    for request in placements {
        let call = async |channel| _ = RetryServiceClient::new(channel).compute_retry_affinity(request.clone()).await;
        flood(&channel, call).await;
    }
    let request = ReplayPoliciesRequest { policy_file, ..Default::default() };
    flood(&channel, async |channel| _ = FleetServiceClient::new(channel).replay_policies(request.clone()).await).await;
    results.megabytes("server under floods of the heaviest requests, peak", server.peak_mb(), BOUND);

    let hosts = vec![Object::json_text(list((0..15_000).map(|number| host(number, 80))))];
    let inventory = Some(Inventory { hosts, ..Inventory::default() });
    let request = PutInventoryRequest { cluster: "largest".into(), inventory };
    FleetServiceClient::new(channel).put_inventory(request).await.unwrap();
    results.megabytes("the same server after the largest inventory, peak", server.peak_mb(), BOUND);
}

async fn flood(channel: &Channel, call: impl AsyncFn(Channel)) {
    join_all((0..CALLERS).map(|_| call(channel.clone()))).await;
}
