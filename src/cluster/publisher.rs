//! Stores the cache's hosts, pools and volumes as the cluster's inventory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::cache::Cache;
use crate::domain::place::{Contents, Inventory};
use crate::domain::time::minutes;
use crate::service::{Error, Service, block_in_place};

const CONFIRM_EVERY: Duration = minutes(1);
const LEAST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const PAUSE_BEFORE_A_RETRY: Duration = Duration::from_secs(2);
/// A busy cluster changes all the time; storing it may take a twentieth of the time.
const PAUSE_FACTOR: u32 = 20;

pub(super) struct Publisher {
    cache: Arc<Cache>,
    service: Arc<Service>,
    cluster: String,
    has_published: AtomicBool,
}

impl Publisher {
    pub(super) fn new(cache: Arc<Cache>, service: Arc<Service>, cluster: String) -> Self {
        Self { cache, service, cluster, has_published: AtomicBool::new(false) }
    }

    /// The store holds this replica's inventory, or a later one.
    pub(super) fn has_published(&self) -> bool {
        self.has_published.load(Ordering::Relaxed)
    }

    /// Never returns.
    pub(super) async fn run(self: Arc<Self>) {
        let mirrors = &self.cache.inventory;
        let confirm_every = CONFIRM_EVERY.min(self.service.settings.inventory_stale_after / 3).max(LEAST_PAUSE);
        loop {
            // Unchanged contents are stored too, which confirms them.
            _ = timeout(confirm_every, mirrors.changed.notified()).await;
            let Some((contents, as_of)) = mirrors.contents() else { continue };
            let started = Instant::now();
            let outcome = self.publish(contents, as_of).await;
            if let Err(error) = &outcome {
                tracing::warn!(%error, "the inventory was not stored");
            }
            if matches!(outcome, Ok(true)) {
                sleep((started.elapsed() * PAUSE_FACTOR).clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
            } else {
                mirrors.changed.notify_one();
                sleep(PAUSE_BEFORE_A_RETRY).await;
            }
        }
    }

    /// Returns false if another replica has stored a later one.
    async fn publish(&self, contents: Contents, as_of: Timestamp) -> Result<bool, Error> {
        let hosts = contents.hosts.len();
        let inventory = block_in_place(|| Inventory::new(contents))?;
        let is_stored = self.service.put_inventory(&self.cluster, inventory, as_of).await?;
        if !self.has_published.swap(true, Ordering::Relaxed) {
            tracing::info!(hosts, "the inventory is loaded");
        }
        Ok(is_stored)
    }
}
