//! Each cluster's inventory and ledger, parsed and indexed once for each version.
//!
//! Every use first asks the store for the current versions, so no replica answers from an older one than another.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::Timestamp;

use super::block_in_place;
use crate::domain::fleet::Ledger;
use crate::domain::place::{Contents, Inventory, Usage};
use crate::store::{Document, Store, StoreError};
use crate::sync::lock;

const MAX_CLUSTERS: usize = 256;
const MAX_HOSTS: usize = 100_000;

pub(super) struct Clusters {
    store: Arc<Store>,
    cached: Mutex<HashMap<String, Cached>>,
    /// One load at a time, so that a burst of calls parses a new inventory once.
    loading: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Cached {
    inventory: Option<(i64, Arc<Inventory>)>,
    ledger: (i64, Arc<Ledger>),
    usage: (i64, Arc<Usage>),
    used: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Cluster {
    /// With when it was last confirmed.
    pub inventory: Option<(Arc<Inventory>, Timestamp)>,
    /// With when it was sent.
    pub usage: Option<(Arc<Usage>, Timestamp)>,
    pub ledger: Arc<Ledger>,
    pub ledger_version: i64,
}

impl Cluster {
    pub(super) fn known_inventory(&self) -> Option<&Inventory> {
        self.inventory.as_ref().map(|(inventory, _)| &**inventory)
    }
}

impl Clusters {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { store, cached: Mutex::default(), loading: tokio::sync::Mutex::default() }
    }

    pub(super) async fn get(self: &Arc<Self>, name: &str) -> Result<Cluster, StoreError> {
        let revisions = self.store.revisions(name).await?;
        let mut cluster = Cluster::default();
        if let Some(revision) = revisions.of::<Contents>() {
            let inventory = self.inventory(name, revision.version).await?;
            cluster.inventory = inventory.map(|inventory| (inventory, revision.confirmed_at));
        }
        if let Some(revision) = revisions.of::<Ledger>() {
            let (version, ledger) = self.document(name, revision.version, |cached| &mut cached.ledger).await?;
            cluster.ledger_version = version;
            cluster.ledger = ledger;
        }
        if let Some(revision) = revisions.of::<Usage>() {
            let (_, usage) = self.document(name, revision.version, |cached| &mut cached.usage).await?;
            cluster.usage = Some((usage, revision.confirmed_at));
        }
        Ok(cluster)
    }

    /// With its version, which may be later than the one asked for.
    async fn document<T: Document + Default>(
        &self,
        name: &str,
        version: i64,
        place: fn(&mut Cached) -> &mut (i64, Arc<T>),
    ) -> Result<(i64, Arc<T>), StoreError> {
        let cached = self.update(name, |cached| place(cached).clone());
        if cached.0 == version {
            return Ok(cached);
        }
        let (version, document) = Box::pin(self.store.document::<T>(name)).await?.unwrap_or_default();
        let loaded = (version, Arc::new(document));
        self.update(name, |cached| *place(cached) = loaded.clone());
        Ok(loaded)
    }

    pub(super) fn remember(&self, name: &str, version: i64, inventory: Arc<Inventory>) {
        // Dropped outside the lock, since freeing a large one takes a while.
        drop(self.update(name, |cached| cached.inventory.replace((version, inventory))));
    }

    async fn inventory(self: &Arc<Self>, name: &str, version: i64) -> Result<Option<Arc<Inventory>>, StoreError> {
        if let Some(inventory) = self.cached_inventory(name, version) {
            return Ok(Some(inventory));
        }
        // In a task of its own, so that a caller with a short deadline still leaves it loaded for the next.
        let clusters = Arc::clone(self);
        let name = name.to_owned();
        let load = tokio::spawn(async move {
            let _turn = clusters.loading.lock().await;
            if let Some(inventory) = clusters.cached_inventory(&name, version) {
                return Ok(Some(inventory));
            }
            let Some((version, contents)) = clusters.store.document::<Contents>(&name).await? else { return Ok(None) };
            let inventory = Arc::new(
                block_in_place(|| Inventory::new(contents))
                    .map_err(|error| StoreError::Unreadable(error.to_string()))?,
            );
            clusters.remember(&name, version, Arc::clone(&inventory));
            Ok(Some(inventory))
        });
        load.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    /// As it was last read or written here.
    pub(super) fn last_inventory(&self, name: &str) -> Option<Arc<Inventory>> {
        self.update(name, |cached| cached.inventory.clone()).map(|(_, inventory)| inventory)
    }

    fn cached_inventory(&self, name: &str, version: i64) -> Option<Arc<Inventory>> {
        self.update(name, |cached| cached.inventory.clone())
            .filter(|(known, _)| *known == version)
            .map(|(_, inventory)| inventory)
    }

    fn update<T>(&self, name: &str, change: impl FnOnce(&mut Cached) -> T) -> T {
        let mut all = lock(&self.cached);
        if !all.contains_key(name) {
            let hosts = |all: &HashMap<String, Cached>| {
                all.values().flat_map(|cached| &cached.inventory).map(|(_, i)| i.contents().hosts.len()).sum::<usize>()
            };
            while all.len() >= MAX_CLUSTERS || hosts(&all) > MAX_HOSTS {
                let least_used = all.iter().min_by_key(|(_, cached)| cached.used).map(|(name, _)| name.clone());
                all.remove(&least_used.unwrap_or_default());
            }
        }
        let cached = all.entry(name.into()).or_default();
        cached.used = Some(Instant::now());
        change(cached)
    }
}
