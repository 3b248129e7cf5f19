//! What the handlers of all paths work with.

use std::sync::Arc;
use std::time::Duration;

use super::review::Outcome;
use crate::cluster::cache::Lookup;
use crate::cluster::settings::Settings;
use crate::cluster::watcher::Watcher;
use crate::domain::kube::Meta;
use crate::service::{ClusterPolicies, Service};
use crate::sync::lock;

/// A kubelet may refuse a pod before this replica's watch has shown it.
const WATCH_SHOWS_WITHIN: Duration = Duration::from_millis(500);

pub(super) struct Context {
    pub service: Arc<Service>,
    pub watcher: Option<Arc<Watcher>>,
    pub settings: Settings,
}

impl Context {
    pub(super) fn policies(&self) -> ClusterPolicies {
        self.service.policies_in(&self.settings.cluster)
    }

    pub(super) fn watcher(&self) -> Result<&Watcher, Outcome> {
        self.watcher.as_deref().ok_or(Outcome::NotLoaded)
    }

    /// Only a pod that the watch has shown gets a verdict. So a review that is made up changes nothing, and a watch that
    /// has stalled cannot give retry after retry that it never counts.
    pub(super) async fn look_up(&self, pod: &Meta) -> Result<Lookup, Outcome> {
        let cache = &self.watcher()?.cache;
        if !cache.is_current_for(pod) {
            return Err(Outcome::NotLoaded);
        }
        cache.await_owner_of(pod, WATCH_SHOWS_WITHIN).await;
        cache.recognise(pod).ok_or(Outcome::Ignored)?;
        cache.await_change(WATCH_SHOWS_WITHIN, || lock(&cache.pods).look_up(&pod.uid)).await.ok_or(Outcome::NotLoaded)
    }
}
