//! ComputeRetryAffinity, ExplainPlacement, and the stored inventory that they use.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::clusters::Cluster;
use super::{Error, LiveCluster, Service, block_in_place};
use crate::domain::NodeKey;
use crate::domain::history::{History, Outgrown};
use crate::domain::invalid::check_length;
use crate::domain::key::check_name;
use crate::domain::kube::{Limit, Pod};
use crate::domain::observe::is_stranded_by_retryd;
use crate::domain::place::{
    Context, Explained, Inventory, Occupancy, Rewrite, Room, Usage, explain, rewrite, tried_hosts_are_full,
};
use crate::domain::policy::Policy;
use crate::domain::report::AttemptReport;
use crate::domain::time::{elapsed, minutes, show_duration};
use crate::sync::lock;

const MAX_TRIED_HOSTS: usize = 1000;
/// The room that came with a stored inventory says nothing after this long.
const ROOM_STALE_AFTER: Duration = minutes(2);

/// A pod that an engine is about to create.
#[derive(Debug, Default)]
pub struct NextPod {
    pub key: NodeKey,
    pub template: Option<Value>,
    pub policy: Arc<Policy>,
    /// Set if the pod has claims, of which the answer tells.
    pub namespace_of_claims: Option<String>,
    /// Set if the policy asks for what its earlier runs needed.
    pub fingerprint: Option<i64>,
    pub tried_hosts: Vec<String>,
    pub gang_size: Option<u64>,
    /// Instead of the stored one.
    pub inventory: Option<(Inventory, Usage)>,
}

/// What is read for a placement.
pub(super) struct PlacementInputs {
    pub history: Arc<History>,
    pub cluster: Cluster,
    pub live: Arc<LiveCluster>,
    pub now: Timestamp,
}

/// The best that is known of the cluster, from the request, the watcher or the store.
pub(super) struct Known<'a> {
    inventory: Option<&'a Inventory>,
    room: Option<&'a Room>,
    limits: Vec<Arc<Limit>>,
    quarantined: Vec<String>,
}

impl Known<'_> {
    pub(super) fn context<'a>(&'a self, policy: &'a Policy, history: &'a History) -> Context<'a> {
        let Self { inventory, room, limits, quarantined } = self;
        Context { inventory: *inventory, room: *room, limits, quarantined, ..Context::new(policy, history) }
    }
}

impl Service {
    pub async fn place(&self, next: &NextPod) -> Result<Rewrite, Error> {
        let NextPod { key, template, policy, tried_hosts, gang_size, inventory, .. } = next;
        check_length("tried_hosts", tried_hosts.len(), MAX_TRIED_HOSTS)?;
        let (inputs, outgrown) = tokio::try_join!(self.placement_inputs(key), self.outgrown(next.fingerprint))?;
        // A request with an inventory of its own must not hold up the watcher.
        let unknown = std::sync::Mutex::default();
        let mut occupancy = lock(if inventory.is_some() { &unknown } else { &inputs.live.occupancy });
        occupancy.admissions(inputs.now);
        let known = self.known(&inputs, key, inventory.as_ref(), &occupancy);
        let context = Context {
            tried_hosts,
            gang_size: *gang_size,
            outgrown: &outgrown,
            ..known.context(policy, &inputs.history)
        };
        let mut rewritten = rewrite(template.as_ref(), key, context)?;
        if inventory.is_none() {
            rewritten.warnings.extend(self.current_inventory(&inputs.cluster).err());
        }
        rewritten.warnings.extend(policy.warnings.iter().map(ToString::to_string));
        Ok(rewritten)
    }

    /// For a pod that may be stranded, adds to its evidence whether the hosts that it excludes have room.
    pub async fn add_room(&self, report: &mut AttemptReport) -> Result<(), Error> {
        if !is_stranded_by_retryd(&report.evidence) {
            return Ok(());
        }
        // Boxed, so that this rare path does not enlarge every verdict's future.
        let inputs = Box::pin(self.placement_inputs(&report.key)).await?;
        let occupancy = lock(&inputs.live.occupancy);
        let known = self.known(&inputs, &report.key, None, &occupancy);
        if let Some((inventory, room)) = known.inventory.zip(known.room) {
            report.evidence.tried_hosts_are_full = tried_hosts_are_full(&report.evidence.pod, inventory, room);
        }
        Ok(())
    }

    pub(super) async fn placement_inputs(&self, key: &NodeKey) -> Result<PlacementInputs, Error> {
        key.validate()?;
        let cluster = async { Ok(self.clusters.get(&key.cluster).await?) };
        let (history, cluster) = tokio::try_join!(self.history(key), cluster)?;
        Ok(PlacementInputs { history, cluster, live: self.live_if_any(&key.cluster), now: self.now() })
    }

    pub(super) async fn outgrown(&self, fingerprint: Option<i64>) -> Result<Vec<Outgrown>, Error> {
        match fingerprint {
            Some(fingerprint) => Ok(Box::pin(self.store.outgrown(fingerprint)).await?),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn known<'a>(
        &self,
        inputs: &'a PlacementInputs,
        key: &NodeKey,
        sent: Option<&'a (Inventory, Usage)>,
        occupancy: &'a Occupancy,
    ) -> Known<'a> {
        let PlacementInputs { cluster, live, now, .. } = inputs;
        let stored_usage = |allowed: Duration| {
            cluster.usage.as_ref().filter(|(_, sent)| elapsed(*sent, *now) <= allowed).map(|(usage, _)| &**usage)
        };
        let stale_after = self.settings.inventory_stale_after;
        let (inventory, room, usage) = match sent {
            Some((inventory, usage)) => (Some(inventory), usage.room.as_ref(), Some(usage)),
            None => {
                let stored_room = || stored_usage(ROOM_STALE_AFTER.min(stale_after))?.room.as_ref();
                let inventory = self.current_inventory(cluster).ok().flatten();
                (inventory, occupancy.room().or_else(stored_room), stored_usage(stale_after))
            }
        };
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        let mut limits = live.limits(namespace);
        let of_usage = usage.into_iter().flat_map(|usage| &usage.limits);
        limits.extend(of_usage.filter(|limit| limit.metadata.namespace == namespace).cloned());
        let quarantined = cluster.ledger.quarantined(&key.namespace, self.settings.enforcement, inventory, *now);
        Known { inventory, room, limits, quarantined }
    }

    pub async fn explain_placement(
        &self,
        cluster: &str,
        pod: &Pod,
        inventory: Option<Inventory>,
    ) -> Result<Explained, Error> {
        check_name("cluster", cluster)?;
        pod.validate_for_placement().map_err(|error| error.within("pod"))?;
        if let Some(inventory) = inventory {
            return Ok(block_in_place(|| explain(pod, &inventory)));
        }
        let cluster = self.clusters.get(cluster).await?;
        let missing =
            || Error::Precondition("inventory: the cluster has none stored; send one, or call PutInventory".into());
        let inventory = self.current_inventory(&cluster).map_err(Error::Precondition)?.ok_or_else(missing)?;
        Ok(block_in_place(|| explain(pod, inventory)))
    }

    /// `as_of` is when the inventory was known to be current. Returns false if a later one is stored, which then stays.
    pub async fn put_inventory(&self, cluster: &str, inventory: Inventory, as_of: Timestamp) -> Result<bool, Error> {
        check_name("cluster", cluster)?;
        let Some(version) = self.store.put_inventory(cluster, inventory.contents(), as_of).await? else {
            return Ok(false);
        };
        self.clusters.remember(cluster, version, Arc::new(inventory));
        Ok(true)
    }

    /// For the pods and limits that a caller sent with an inventory.
    pub async fn put_usage(&self, cluster: &str, usage: Usage) -> Result<(), Error> {
        Ok(self.store.put_usage(cluster, usage, self.now()).await?)
    }

    /// `Err` says that the stored inventory is stale.
    fn current_inventory<'a>(&self, cluster: &'a Cluster) -> Result<Option<&'a Inventory>, String> {
        let allowed = self.settings.inventory_stale_after;
        match &cluster.inventory {
            Some((_, confirmed)) if elapsed(*confirmed, self.now()) > allowed => Err(format!(
                "The stored inventory is stale, not confirmed for over {}; call PutInventory more often, or serve with --watch.",
                show_duration(allowed)
            )),
            _ => Ok(cluster.known_inventory()),
        }
    }
}
