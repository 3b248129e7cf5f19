//! What this replica's watcher and webhook know of their cluster. It changes too fast to be stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Service;
use super::policies::{ClusterPolicies, Teams};
use crate::domain::kube::Limit;
use crate::domain::place::Occupancy;
use crate::sync::lock;

#[derive(Default)]
pub struct LiveCluster {
    pub occupancy: Mutex<Occupancy>,
    pub teams: Mutex<Arc<Teams>>,
    /// By namespace.
    limits: Mutex<HashMap<String, Vec<Arc<Limit>>>>,
}

impl LiveCluster {
    pub fn set_limits(&self, namespace: &str, limits: Vec<Arc<Limit>>) {
        if limits.is_empty() {
            lock(&self.limits).remove(namespace);
        } else {
            lock(&self.limits).insert(namespace.into(), limits);
        }
    }

    pub fn limits(&self, namespace: &str) -> Vec<Arc<Limit>> {
        lock(&self.limits).get(namespace).cloned().unwrap_or_default()
    }
}

impl Service {
    /// For the watcher and the webhook, whose cluster a flag names. No caller's text may make an entry.
    pub fn live(&self, cluster: &str) -> Arc<LiveCluster> {
        Arc::clone(lock(&self.live).entry(cluster.into()).or_default())
    }

    pub fn policies_in(&self, cluster: &str) -> ClusterPolicies {
        let teams = lock(&self.live).get(cluster).map(|live| Arc::clone(&lock(&live.teams)));
        ClusterPolicies { file: self.policies.get(), teams }
    }

    pub(super) fn live_if_any(&self, cluster: &str) -> Arc<LiveCluster> {
        lock(&self.live).get(cluster).cloned().unwrap_or_default()
    }
}
