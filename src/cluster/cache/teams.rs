//! Follows RetryPolicies, and compiles a namespace's anew when they or the policy file change.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use tokio::time::timeout;

use super::feed::changes;
use super::mirror::Mirror;
use crate::cluster::api::{ApiServer, RETRY_POLICIES};
use crate::domain::kube::RetryPolicy;
use crate::domain::policy::{Catalog, TeamPolicies};
use crate::service::{LiveCluster, Service, Teams, block_in_place};
use crate::sync::lock;

const FILE_CHECKED_EVERY: Duration = Duration::from_millis(250);
/// Over all namespaces.
const MAX_PATTERN_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct TeamFeed {
    has_started: AtomicBool,
    is_listed: AtomicBool,
}

impl TeamFeed {
    /// It has listed them, or has failed to.
    pub(super) fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    pub(super) fn is_listed(&self) -> bool {
        self.is_listed.load(Relaxed)
    }

    pub(super) async fn follow(&self, api: &ApiServer, service: &Service, live: &LiveCluster) {
        let mut mirror = Mirror::<RetryPolicy>::default();
        let mut file = service.policies.get();
        let mut batches = pin!(changes::<RetryPolicy>(api, RETRY_POLICIES).ready_chunks(256));
        while let Some(batch) = timeout(FILE_CHECKED_EVERY, batches.next()).await.unwrap_or(Some(Vec::new())) {
            let mut touched = BTreeSet::new();
            for change in batch {
                touched.extend(change.namespace().map(String::from));
                let gone = mirror.apply(change, |policy| Ok(policy.slim().into()), service.now()).gone;
                touched.extend(gone.iter().map(|policy| policy.metadata.namespace.clone()));
            }
            let earlier_file = std::mem::replace(&mut file, service.policies.get());
            if !Arc::ptr_eq(&earlier_file, &file) {
                touched.extend(mirror.all().map(|policy| policy.metadata.namespace.clone()));
            }
            if !touched.is_empty() {
                let mut teams = Teams::clone(&lock(&live.teams));
                block_in_place(|| {
                    touched.into_iter().for_each(|name| compile(&mut teams, name, &mirror, file.catalog()))
                });
                *lock(&live.teams) = teams.into();
            }
            self.is_listed.store(mirror.is_listed, Relaxed);
            self.has_started.fetch_or(mirror.is_listed || mirror.is_down, Relaxed);
        }
    }
}

fn compile(teams: &mut Teams, namespace: String, mirror: &Mirror<RetryPolicy>, catalog: &Catalog) {
    teams.remove(&namespace);
    let objects: Vec<_> = mirror.within(&namespace).cloned().collect();
    if !objects.is_empty() {
        let room = MAX_PATTERN_BYTES.saturating_sub(teams.values().map(|team| team.pattern_bytes).sum());
        let compiled = TeamPolicies::compile(catalog, &namespace, objects, room);
        teams.insert(namespace, compiled.into());
    }
}
