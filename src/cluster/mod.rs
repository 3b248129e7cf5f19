//! The Kubernetes adapter: a watcher that learns the history and the inventory, and a webhook that patches the next pod.
//!
//! Both go through the same service as gRPC does. Neither is needed for a pod to be created.

mod api;
mod catch_up;
mod effects;
mod inventory;
mod pods;
mod roster;
mod webhook;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use anyhow::Context;

pub use webhook::Webhook;

use self::inventory::Mirrors;
use self::roster::Roster;
use crate::service::Service;

pub struct Watcher {
    service: Arc<Service>,
    client: kube::Client,
    cluster: String,
    deletes_stranded_pods: bool,
    mirrors: Mirrors,
    roster: Mutex<Roster>,
    /// Set once the inventory is stored, and once the pods have been listed.
    has_inventory: AtomicBool,
    has_pods: AtomicBool,
}

impl Watcher {
    /// Reads the client's configuration. The API server itself may be down.
    pub async fn connect(
        service: Arc<Service>,
        cluster: String,
        deletes_stranded_pods: bool,
    ) -> anyhow::Result<Arc<Self>> {
        // The loader's own message can quote the file, credentials and all.
        let config = kube::Config::infer()
            .await
            .ok()
            .context("--watch finds no usable cluster; set KUBECONFIG, or run in a pod")?;
        let client = kube::Client::try_from(config).context("--watch cannot use the cluster's configuration")?;
        let (has_inventory, has_pods) = Default::default();
        Ok(Arc::new(Self {
            service,
            client,
            cluster,
            deletes_stranded_pods,
            mirrors: Mirrors::default(),
            roster: Mutex::default(),
            has_inventory,
            has_pods,
        }))
    }

    /// Returns only if one of its watches ends, which none should.
    pub async fn run(self: Arc<Self>) {
        // In tasks of their own, so that a relist of pods does not hold up the hosts.
        let mut tasks = tokio::task::JoinSet::new();
        let [hosts, publisher, pods] = [(); 3].map(|()| Arc::clone(&self));
        tasks.spawn(async move { hosts.follow_inventory().await });
        tasks.spawn(async move { publisher.publish_inventory().await });
        tasks.spawn(async move { pods.follow_pods().await });
        tasks.spawn(async move { self.sweep_pods().await });
        tasks.join_next().await;
    }
}
