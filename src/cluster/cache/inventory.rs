//! Mirrors the cluster's Nodes, NodePools, DeviceClasses, volumes and claims.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::feed::changes;
use super::mirror::{Admit, Mirror};
use crate::cluster::api::{ApiServer, CLAIMS, DEVICE_CLASSES, Kind, NODES, POOLS, VOLUMES};
use crate::domain::kube::{DeviceClass, Host, Pool, View, Volume};
use crate::domain::place::Contents;
use crate::domain::time::{elapsed, minutes};
use crate::domain::watch::{departed, host_of};
use crate::service::Service;
use crate::sync::lock;

/// The garbage collector takes a minute or so to fail a deleted Node's pods.
const REMEMBER_DEPARTED: Duration = minutes(30);

#[derive(Default)]
pub struct Mirrors {
    hosts: Mutex<Mirror<Host>>,
    pools: Mutex<Mirror<Pool>>,
    volumes: Mutex<Mirror<Volume>>,
    claims: Mutex<Mirror<Volume>>,
    device_classes: Mutex<Mirror<DeviceClass>>,
    /// Deleted Nodes, and when each went.
    departed: Mutex<HashMap<String, (Timestamp, Arc<Host>)>>,
    pub changed: Notify,
    pub(super) hosts_changed: Notify,
}

impl Mirrors {
    /// The Node that a pod which started at `started` ran on, and whether it has been deleted.
    pub fn host(&self, name: &str, started: Option<Timestamp>) -> Option<(Host, bool)> {
        let current = lock(&self.hosts).get(name).cloned();
        let departed = lock(&self.departed).get(name).map(|(_, host)| Arc::clone(host));
        host_of(started, current.as_deref(), departed.as_deref())
    }

    pub fn hosts(&self) -> Vec<Arc<Host>> {
        lock(&self.hosts).listed().unwrap_or_default()
    }

    pub(super) fn has_listed_hosts(&self) -> bool {
        lock(&self.hosts).is_listed
    }

    /// With those that were deleted lately.
    pub(super) fn dead_hosts(&self) -> HashSet<String> {
        let mut dead: HashSet<_> = lock(&self.departed).keys().cloned().collect();
        dead.extend(lock(&self.hosts).all().filter(|host| host.is_dead()).map(|host| host.name().into()));
        dead
    }

    fn remember_departed(&self, hosts: Vec<Arc<Host>>, now: Timestamp) {
        let mut known = lock(&self.departed);
        known.retain(|_, (left, _)| elapsed(*left, now) < REMEMBER_DEPARTED);
        for host in hosts {
            known.insert(host.name().into(), (now, Arc::new(departed(&host, now))));
        }
    }

    /// With when its hosts were last known to be current. `None` unless every watch is up: an inventory that may be
    /// out of date is left to go stale.
    pub fn contents(&self) -> Option<(Contents, Timestamp)> {
        fn current<T: View + Default + PartialEq>(mirror: &Mutex<Mirror<T>>) -> Option<Vec<Arc<T>>> {
            let mirror = lock(mirror);
            mirror.listed().filter(|_| !mirror.is_down)
        }
        let as_of = lock(&self.hosts).heard_at;
        let volumes = [current(&self.volumes)?, current(&self.claims)?].concat();
        // Without them a few hosts seem not to fit, which is no reason to go without all the rest.
        let device_classes = lock(&self.device_classes).listed().unwrap_or_default();
        Some((Contents { hosts: current(&self.hosts)?, pools: current(&self.pools)?, volumes, device_classes }, as_of))
    }

    pub(super) async fn follow(&self, api: &ApiServer, service: &Service) {
        let note_hosts = |gone: Vec<Arc<Host>>| {
            self.remember_departed(gone, service.now());
            self.hosts_changed.notify_one();
        };
        tokio::select! {
            () = self.mirror(api, service, NODES, &self.hosts, Host::admitted, note_hosts) => {}
            () = self.mirror(api, service, POOLS, &self.pools, Pool::admitted, drop) => {}
            () = self.mirror(api, service, DEVICE_CLASSES, &self.device_classes, DeviceClass::admitted, drop) => {}
            () = self.mirror(api, service, VOLUMES, &self.volumes, Volume::admitted, drop) => {}
            () = self.mirror(api, service, CLAIMS, &self.claims, Volume::admitted, drop) => {}
        }
    }

    /// `on_change` takes the objects that have gone.
    async fn mirror<T: View + Default + PartialEq + Send>(
        &self,
        api: &ApiServer,
        service: &Service,
        kind: Kind,
        mirror: &Mutex<Mirror<T>>,
        admit: Admit<T>,
        on_change: impl Fn(Vec<Arc<T>>),
    ) {
        let mut changes = pin!(changes::<T>(api, kind));
        while let Some(change) = changes.next().await {
            let mut mirror = lock(mirror);
            let was_down = mirror.is_down;
            let applied = mirror.apply(change, admit, service.now());
            if applied.has_changed || was_down {
                on_change(applied.gone);
                self.changed.notify_one();
            }
        }
    }
}
