//! Reads a pod or a gang together with all that the cache knows of it. It waits for nothing.

use std::sync::Arc;

use super::cache::{Cache, CachedPod, Presence, Recognition};
use super::settings::Settings;
use crate::domain::gang::{Patience, split_into_attempts};
use crate::domain::hold;
use crate::domain::key::Id;
use crate::domain::kube::Pod;
use crate::domain::observe::Evidence;
use crate::domain::report::ObservedReport;
use crate::domain::watch::{self, Past, WatchedPod};
use crate::service::{Service, block_in_place};
use crate::sync::lock;

#[derive(Clone)]
pub(super) struct Observer {
    cache: Arc<Cache>,
    service: Arc<Service>,
    settings: Settings,
}

impl Observer {
    pub(super) fn new(cache: Arc<Cache>, service: Arc<Service>, settings: Settings) -> Self {
        Self { cache, service, settings }
    }

    /// `None` for a pod that is not recognised.
    pub(super) fn observe(&self, mut pod: Pod, past: Past, is_gone: bool) -> Option<WatchedPod> {
        let Recognition { identity, key, owner, marked } = self.cache.recognise(&pod.metadata)?;
        if let Some(marked) = marked {
            pod.metadata = marked;
        }
        let policy = self.service.policies_in(&key.cluster).for_pod(&key.namespace, &pod.metadata);
        let cluster = key.cluster.clone();
        let mut watched = WatchedPod::new(identity, key, self.evidence_of(pod, is_gone), policy, owner, past);
        watched.observed.note_the_other_hosts(|pod| self.service.has_no_other_host_for(&cluster, pod));
        let can_be_held = self.settings.holds(&watched.observed.report.policy)
            && hold::can_be_held(&watched.evidence().pod, &watched.identity, &watched.owner);
        watched.observed.report.can_be_held = can_be_held;
        watched.observed.report.incidents = self.service.incidents(&cluster);
        Some(watched)
    }

    pub(super) fn observe_cached(&self, cached: &CachedPod) -> Option<WatchedPod> {
        self.observe(cached.pod(), cached.past, cached.presence != Presence::Present)
    }

    /// The members of each of a gang's unrecorded attempts, oldest first. `written` takes the place of its cached copy.
    pub(super) fn gang_attempts(&self, node_id: &Id, written: Option<Pod>) -> Vec<Vec<Evidence>> {
        let members = lock(&self.cache.pods).open_pods(node_id);
        block_in_place(|| {
            let parse = |cached: CachedPod| (cached.pod(), cached.presence != Presence::Present);
            let mut pods: Vec<_> = members.into_iter().map(parse).collect();
            if let Some(written) = written {
                pods.retain(|(pod, _)| pod.metadata.uid != written.metadata.uid);
                pods.push((written, false));
            }
            split_into_attempts(pods.into_iter().map(|(pod, is_gone)| self.evidence_of(pod, is_gone)).collect())
        })
    }

    pub(super) fn observe_gang(&self, members: Vec<Evidence>, patience: Patience) -> Option<ObservedReport> {
        let first = &members.first()?.pod.metadata;
        let Recognition { identity, key, marked, .. } = self.cache.recognise(first)?;
        let policy = self.service.policies_in(&key.cluster).for_pod(&key.namespace, marked.as_ref().unwrap_or(first));
        let mut observed = block_in_place(|| watch::observe_gang(&identity, key, members, policy, patience));
        observed.report.incidents = self.service.incidents(&self.settings.cluster);
        Some(observed)
    }

    fn evidence_of(&self, pod: Pod, is_gone: bool) -> Evidence {
        let mut evidence = Evidence::of_pod(pod, self.service.now());
        evidence.pod_is_gone = is_gone;
        evidence.events = self.cache.events_of(&evidence.pod.metadata).unwrap_or_default();
        if let Some((host, is_gone)) = self.cache.inventory.host(&evidence.pod.spec.node_name, evidence.start_time()) {
            evidence.host = Some(host);
            evidence.host_is_gone = is_gone;
        }
        evidence
    }
}
