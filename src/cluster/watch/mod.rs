//! The watcher: it follows the cluster, records attempts that end, and stores the inventory.

mod api;
mod catch_up;
mod effects;
mod event_cache;
mod feed;
mod gangs;
mod handover;
mod inventory;
mod limits;
mod mirror;
mod pod_cache;
mod pods;
mod stamps;
mod sweep;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use tokio::task::JoinSet;

pub(super) use catch_up::Arrival;

use self::api::ApiServer;
use self::event_cache::EventCache;
use self::inventory::Mirrors;
use self::pod_cache::PodCache;
use crate::domain::WebhookMode;
use crate::domain::engines::{Deletion, Identity};
use crate::domain::key::Id;
use crate::domain::place::Sibling;
use crate::domain::policy::Policy;
use crate::domain::stamping::Stamping;
use crate::service::{LiveCluster, Service};
use crate::sync::lock;

/// What the flags allow in one cluster.
#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: String,
    /// For pods whose policy sets none.
    pub webhook_mode: WebhookMode,
    pub deletes_stranded_pods: bool,
    pub stamping: Stamping,
    /// How many quarantined Nodes may carry a condition that says so.
    pub max_node_conditions: usize,
}

impl Settings {
    pub(super) fn enforces(&self, policy: &Policy) -> bool {
        policy.webhook_mode.unwrap_or(self.webhook_mode) == WebhookMode::Enforce
    }
}

pub struct Watcher {
    service: Arc<Service>,
    api: ApiServer,
    live: Arc<LiveCluster>,
    settings: Settings,
    mirrors: Mirrors,
    pods: Mutex<PodCache>,
    events: Mutex<EventCache>,
    due_gangs: Mutex<HashMap<Id, gangs::Due>>,
    /// A restart's pods arrive together, and only the first need read the gang.
    gang_turns: gangs::Turns,
    has_stored_inventory: AtomicBool,
    has_listed_pods: AtomicBool,
}

/// Reads the client's configuration. The API server itself may be down.
pub async fn connect() -> anyhow::Result<kube::Client> {
    // The loader's own message can quote the file, credentials and all.
    let config = kube::Config::infer().await.ok();
    let config = config.context("--watch finds no usable cluster; set KUBECONFIG, or run in a pod")?;
    kube::Client::try_from(config).context("--watch cannot use the cluster's configuration")
}

impl Watcher {
    pub fn new(service: Arc<Service>, client: kube::Client, settings: Settings) -> Self {
        Self {
            api: ApiServer::new(client, Arc::clone(&service.metrics)),
            live: service.live(&settings.cluster),
            service,
            settings,
            mirrors: Mirrors::default(),
            pods: Mutex::default(),
            events: Mutex::default(),
            due_gangs: Mutex::default(),
            gang_turns: gangs::Turns::default(),
            has_stored_inventory: AtomicBool::new(false),
            has_listed_pods: AtomicBool::new(false),
        }
    }

    /// Returns only if one of its tasks ends, which none should.
    pub async fn run(self: Arc<Self>) {
        // In tasks of their own, so that a relist of pods does not hold up the hosts.
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(&self).follow_inventory());
        tasks.spawn(Arc::clone(&self).publish_inventory());
        tasks.spawn(Arc::clone(&self).follow_limits());
        tasks.spawn(Arc::clone(&self).follow_events());
        tasks.spawn(Arc::clone(&self).follow_pods());
        tasks.spawn(Arc::clone(&self).hand_over_for_ever());
        tasks.spawn(self.sweep_for_ever());
        tasks.join_next().await;
    }

    /// Whether such a pod, if it were stranded, would be replaced free of charge.
    pub(super) fn can_replace(&self, identity: &Identity) -> bool {
        self.settings.deletes_stranded_pods && identity.behaviour.on_deletion == Deletion::Free
    }

    pub(super) fn siblings(&self, step: &Id) -> Vec<Sibling> {
        lock(&self.pods).siblings(step)
    }

    pub(super) fn ended_members(&self, gang: &Id) -> usize {
        lock(&self.pods).ended_count(gang)
    }

    /// Failures are being recorded, so budgets are being spent.
    pub(super) fn is_current(&self) -> bool {
        self.is_loaded() && lock(&self.live.occupancy).is_current
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.has_stored_inventory.load(Ordering::Relaxed) && self.has_listed_pods.load(Ordering::Relaxed)
    }
}
