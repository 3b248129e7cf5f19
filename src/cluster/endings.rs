//! One look at a Job, Workflow or TaskRun that has ended: once its pods are recorded, so is how its steps ended.

use std::sync::Arc;
use std::time::Duration;

use super::cache::Cache;
use super::effects::Events;
use super::queue::Next;
use super::records::Records;
use crate::domain::key::Id;
use crate::domain::time::{elapsed, minutes};
use crate::domain::watch::OwnerEnd;
use crate::service::Service;
use crate::sync::lock;

const SOON: Duration = Duration::from_secs(2);
/// A pod may outlast its owner, as on a host that has died.
const PODS_AWAITED_FOR: Duration = minutes(1);

pub(super) struct Endings {
    pub cache: Arc<Cache>,
    pub records: Arc<Records>,
    pub events: Events,
    pub service: Arc<Service>,
    pub cluster: String,
}

impl Endings {
    pub(super) async fn record(self: Arc<Self>, uid: Id) -> Next {
        let Some((end, seen)) = lock(&self.cache.ends).get(&uid).cloned() else { return Next::Never };
        if self.is_waiting(&end, elapsed(seen, self.service.now()) < PODS_AWAITED_FOR) {
            return Next::After(SOON);
        }
        if self.cache.namespaces.is_selected(&end.owner.namespace) {
            match self.service.record_end(&self.cluster, &end).await {
                Ok(failures) => self.events.announce_the_end(&end, &failures),
                Err(error) if error.is_transient() => return Next::Retry,
                Err(error) => {
                    let owner = &end.owner;
                    tracing::warn!(namespace = owner.namespace, name = owner.name, %error, "an end cannot be recorded");
                }
            }
        }
        // It may have been run again, and have ended again, meanwhile.
        let mut ends = lock(&self.cache.ends);
        if ends.get(&uid).is_some_and(|(latest, _)| Arc::ptr_eq(latest, &end)) {
            ends.remove(&uid);
        }
        Next::Never
    }

    /// A pod is closed only once it is in the outbox, so the two are asked in that order.
    fn is_waiting(&self, end: &OwnerEnd, awaits_pods: bool) -> bool {
        let key = end.key(&self.cluster, end.only_node.clone().unwrap_or_default());
        let pods = lock(&self.cache.pods);
        let has_open_pods = if end.only_node.is_some() {
            pods.has_open_pods(&key.node_id())
        } else {
            pods.has_open_pods_in(&key.workflow_id())
        };
        let is_listing = !pods.is_listed() || pods.is_relisting();
        drop(pods);
        is_listing
            || (has_open_pods && (awaits_pods || self.records.is_full()))
            || self.records.has_waiting(&key.workflow_id())
    }
}
