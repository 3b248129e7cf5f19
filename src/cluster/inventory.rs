//! Mirrors the cluster's Nodes, NodePools, volumes and claims, and stores them as its inventory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::Watcher;
use super::api::{CLAIMS, Change, Kind, NODES, POOLS, VOLUMES};
use crate::domain::Invalid;
use crate::domain::object::{Condition, Host, Pool, View, Volume};
use crate::domain::placement::{Contents, Inventory};
use crate::domain::time::{elapsed, minutes};
use crate::service::{Error, unhurried};
use crate::sync::lock;

/// The garbage collector takes a minute or so to fail a deleted Node's pods.
const REMEMBER_DEPARTED: Duration = minutes(30);
const CONFIRM_EVERY: Duration = minutes(1);
const LEAST_PAUSE: Duration = Duration::from_millis(100);
/// A busy cluster changes all the time; storing it may take a twentieth of the time.
const PAUSE_FACTOR: u32 = 20;

#[derive(Default)]
pub(super) struct Mirrors {
    hosts: Mutex<Mirror<Host>>,
    pools: Mutex<Mirror<Pool>>,
    volumes: Mutex<Mirror<Volume>>,
    claims: Mutex<Mirror<Volume>>,
    departed: Mutex<HashMap<String, (Timestamp, Arc<Host>)>>,
    changed: Notify,
}

#[derive(Default)]
struct Mirror<T> {
    /// By namespace and name, so that all replicas store the same bytes.
    objects: BTreeMap<(String, String), Arc<T>>,
    /// During a relist: what it has not repeated yet.
    unconfirmed: HashSet<(String, String)>,
    is_listed: bool,
    failed_at: Option<Instant>,
}

impl<T: View + PartialEq> Mirror<T> {
    /// Returns whether anything changed, and the objects that are gone.
    fn apply(&mut self, change: Change<T>, admit: fn(T) -> Result<Arc<T>, Invalid>) -> (bool, Vec<Arc<T>>) {
        let key = |object: &T| (object.metadata().namespace.clone(), object.metadata().name.clone());
        let gone: Vec<_> = match change {
            Change::RelistBegins => {
                self.unconfirmed = self.objects.keys().cloned().collect();
                return (false, Vec::new());
            }
            Change::Present(object) => {
                let key = key(&object);
                self.unconfirmed.remove(&key);
                match admit(object) {
                    Ok(object) if self.objects.get(&key).is_some_and(|known| *known == object) => {
                        return (false, Vec::new());
                    }
                    Ok(object) => {
                        let uid = object.metadata().uid.clone();
                        return (
                            true,
                            self.objects
                                .insert(key, object)
                                .into_iter()
                                .filter(|old| old.metadata().uid != uid)
                                .collect(),
                        );
                    }
                    Err(error) => {
                        tracing::warn!(name = key.1, %error, "left an object out of the inventory");
                        vec![key]
                    }
                }
            }
            Change::Deleted(object) => vec![key(&object)],
            Change::RelistEnds | Change::NotServed => {
                let was_listed = std::mem::replace(&mut self.is_listed, true);
                let gone = if matches!(change, Change::NotServed) {
                    self.objects.keys().cloned().collect()
                } else {
                    std::mem::take(&mut self.unconfirmed)
                };
                if gone.is_empty() {
                    return (!was_listed, Vec::new());
                }
                gone.into_iter().collect()
            }
            Change::Failed => {
                self.failed_at = Some(Instant::now());
                return (false, Vec::new());
            }
        };
        (true, gone.iter().filter_map(|key| self.objects.remove(key)).collect())
    }

    fn listed(&self) -> Option<Vec<Arc<T>>> {
        self.is_listed.then(|| self.objects.values().cloned().collect())
    }
}

impl Mirrors {
    /// The Node that a pod which started at `started` ran on, and whether it has been deleted.
    pub(super) fn host(&self, name: &str, started: Option<Timestamp>) -> Option<(Host, bool)> {
        let current = lock(&self.hosts).objects.get(&(String::new(), name.into())).cloned();
        let predates_the_pod = |host: &Arc<Host>| {
            host.metadata.creation_timestamp.zip(started).is_none_or(|(born, started)| born <= started)
        };
        match (current, lock(&self.departed).get(name)) {
            (Some(host), departed) if departed.is_none() || predates_the_pod(&host) => {
                Some((Host::clone(&host), false))
            }
            (_, departed) => departed.map(|(_, host)| (Host::clone(host), true)),
        }
    }

    pub(super) fn has_listed_hosts(&self) -> bool {
        lock(&self.hosts).is_listed
    }

    pub(super) fn dead_hosts(&self) -> HashSet<String> {
        lock(&self.hosts).objects.values().filter(|host| host.is_dead()).map(|host| host.name().into()).collect()
    }

    fn remember_departed(&self, hosts: Vec<Arc<Host>>) {
        let (now, mut departed) = (Timestamp::now(), lock(&self.departed));
        departed.retain(|_, (left, _)| elapsed(*left, now) < REMEMBER_DEPARTED);
        for mut host in hosts.into_iter().map(Arc::unwrap_or_clone) {
            // Dated, so that a pod which had failed well before is still judged by its own cause.
            let since = host.dead_since().or(Some(now));
            host.status.conditions = vec![Condition {
                r#type: "Ready".into(),
                status: "Unknown".into(),
                last_transition_time: since,
                ..Condition::default()
            }];
            departed.insert(host.name().into(), (now, Arc::new(host)));
        }
    }

    fn contents(&self) -> Option<Contents> {
        let volumes = [lock(&self.volumes).listed()?, lock(&self.claims).listed()?].concat();
        Some(Contents { hosts: lock(&self.hosts).listed()?, pools: lock(&self.pools).listed()?, volumes })
    }
}

impl Watcher {
    pub(super) async fn follow_inventory(&self) {
        let mirrors = &self.mirrors;
        tokio::select! {
            () = self.follow(NODES, &mirrors.hosts, Host::admitted, |gone| mirrors.remember_departed(gone)) => {}
            () = self.follow(POOLS, &mirrors.pools, Pool::admitted, drop) => {}
            () = self.follow(VOLUMES, &mirrors.volumes, Volume::admitted, drop) => {}
            () = self.follow(CLAIMS, &mirrors.claims, Volume::admitted, drop) => {}
        }
    }

    async fn follow<T>(
        &self,
        kind: Kind,
        mirror: &Mutex<Mirror<T>>,
        admit: fn(T) -> Result<Arc<T>, Invalid>,
        bury: impl Fn(Vec<Arc<T>>),
    ) where
        T: View + Clone + Debug + PartialEq + Send + 'static,
    {
        let mut changes = std::pin::pin!(self.changes::<T>(kind));
        while let Some(change) = changes.next().await {
            let (has_changed, gone) = lock(mirror).apply(change, admit);
            if !gone.is_empty() {
                bury(gone);
            }
            if has_changed {
                self.mirrors.changed.notify_one();
            }
        }
    }

    pub(super) async fn publish_inventory(&self) {
        let confirm_every = CONFIRM_EVERY.min(self.service.settings.inventory_stale_after / 3).max(LEAST_PAUSE);
        loop {
            let has_changed = tokio::time::timeout(confirm_every, self.mirrors.changed.notified()).await.is_ok();
            // Silence proves nothing while the API server is out of reach: let the inventory go stale.
            let is_failing = lock(&self.mirrors.hosts).failed_at.is_some_and(|at| at.elapsed() < CONFIRM_EVERY);
            if !has_changed
                && (is_failing
                    || !tokio::time::timeout(confirm_every, self.client.apiserver_version())
                        .await
                        .is_ok_and(|answer| answer.is_ok()))
            {
                continue;
            }
            let Some(contents) = self.mirrors.contents() else { continue };
            let started = Instant::now();
            let pause = match self.publish(contents).await {
                Ok(()) => (started.elapsed() * PAUSE_FACTOR).clamp(LEAST_PAUSE, Duration::from_secs(10)),
                Err(error) => {
                    tracing::warn!(%error, "the inventory was not stored");
                    self.mirrors.changed.notify_one();
                    Duration::from_secs(2)
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn publish(&self, contents: Contents) -> Result<(), Error> {
        let hosts = contents.hosts.len();
        self.service.put_inventory(&self.cluster, unhurried(|| Inventory::new(contents))?).await?;
        if !self.has_inventory.swap(true, Ordering::Relaxed) {
            tracing::info!(hosts, "the inventory is loaded");
        }
        Ok(())
    }
}
