//! Closes the race between a failure and its retry.
//!
//! A new pod is placed by its node's stored history, and by the earlier pods that are not stored yet. Most of those are
//! in the cache. But some engines create the retry moments after the failure, before the watch has delivered it. For
//! such a pod, and never for a first one, the API server is asked. Only the watch can tell how a pod that is already
//! deleted ended: that is waited for briefly, and failing it the pod's host counts as tried. Nothing is recorded here.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::api::ListParams;
use tokio::time::{Instant, timeout_at};

use crate::cluster::api::PODS;
use crate::cluster::cache::{CachedPod, Lookup};
use crate::cluster::watcher::Watcher;
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::gang::Patience;
use crate::domain::history::History;
use crate::domain::key::Id;
use crate::domain::kube::Pod;
use crate::domain::unrecorded::Unrecorded;
use crate::domain::watch::{GangState, Past, PodState, WatchedPod, state_of_gang};
use crate::service::{EarlierPods, Error, Service};
use crate::sync::lock;

/// Of the webhook's 500 ms.
const PATIENCE: Duration = Duration::from_millis(300);
/// With more open pods than this in its node, the new pod is no one's retry in particular.
const MAX_SIBLINGS: usize = 8;
const MAX_LISTED: u32 = 500;

/// For one pod that is being admitted.
pub(super) struct CatchUp<'a> {
    watcher: &'a Watcher,
    service: &'a Service,
    identity: &'a Identity,
    key: &'a NodeKey,
    node_id: Id,
}

impl<'a> CatchUp<'a> {
    pub(super) fn new(watcher: &'a Watcher, service: &'a Service, identity: &'a Identity, key: &'a NodeKey) -> Self {
        Self { watcher, service, identity, key, node_id: key.node_id() }
    }

    /// A pod goes from the cache to the outbox and then to the store, so they are read in that order.
    pub(super) async fn earlier_pods(&self) -> Result<EarlierPods, Error> {
        let mut earlier = if self.identity.gang.is_some() { self.of_gang().await } else { self.of_lone_pods().await? };
        earlier.unrecorded.splice(..0, self.watcher.records.unrecorded(&self.node_id));
        if self.identity.behaviour.shares_its_node {
            earlier.siblings = lock(&self.watcher.cache.pods).siblings(&self.node_id);
        }
        Ok(earlier)
    }

    /// A restart's pods arrive together, and only the first need read the gang.
    async fn of_gang(&self) -> EarlierPods {
        let Some(news) = lock(&self.watcher.cache.pods).gang_news(&self.node_id) else { return EarlierPods::default() };
        news.get_or_init(async || self.read_the_gang()).await.clone()
    }

    /// An attempt whose evidence has not settled yet only names the hosts that it blames so far.
    fn read_the_gang(&self) -> EarlierPods {
        let observer = &self.watcher.observer;
        let ended_members = lock(&self.watcher.cache.pods).ending_pods(&self.node_id).len();
        let mut earlier = EarlierPods { ended_members, ..EarlierPods::default() };
        for members in observer.gang_attempts(&self.node_id, None) {
            let Some(observed) = observer.observe_gang(members, Patience::UntilSettled) else { continue };
            match state_of_gang(&observed) {
                GangState::Running | GangState::Dismissed => {}
                GangState::Ended => earlier.unrecorded.push(Unrecorded::Attempt(Arc::new(observed))),
                GangState::Settling => {
                    let so_far = observer.observe_gang(observed.report.members, Patience::None);
                    earlier.tried_hosts = so_far.map(|so_far| so_far.observation.guilty_hosts()).unwrap_or_default();
                    break;
                }
            }
        }
        earlier
    }

    async fn of_lone_pods(&self) -> Result<EarlierPods, Error> {
        let behaviour = self.identity.behaviour;
        let is_first = self.identity.attempt == Some(0);
        let cached = self.cached_pods(behaviour.shares_its_node || is_first);
        let mut pods = if behaviour.waits_before_a_retry || is_first {
            cached
                .iter()
                .filter_map(|cached| self.watcher.observer.observe_cached(cached))
                .map(|pod| (pod, false))
                .collect()
        } else {
            self.current_pods(cached).await?
        };
        pods.sort_by_key(|(pod, _)| pod.metadata().creation_timestamp);
        let mut earlier = EarlierPods::default();
        for (pod, is_gone_unseen) in pods.into_iter().filter(|(pod, _)| !pod.was_removed()) {
            if pod.state() == PodState::Ended {
                earlier.unrecorded.push(Unrecorded::Attempt(Arc::new(pod.observed)));
            } else if is_gone_unseen || pod.is_deleted() || pod.identity.is_before(self.identity) {
                // Its engine has given up on it, though the pod does not show why yet.
                earlier.tried_hosts.push(pod.evidence().host_name().into());
            }
        }
        Ok(earlier)
    }

    fn cached_pods(&self, only_ending: bool) -> Vec<CachedPod> {
        let pods = lock(&self.watcher.cache.pods);
        let cached = if only_ending { pods.ending_pods(&self.node_id) } else { pods.open_pods(&self.node_id) };
        if cached.len() > MAX_SIBLINGS { Vec::new() } else { cached }
    }

    /// The node's open pods as the API server has them now, each with whether it is gone and the watch has not said how.
    async fn current_pods(&self, cached: Vec<CachedPod>) -> Result<Vec<(WatchedPod, bool)>, Error> {
        let deadline = Instant::now() + PATIENCE;
        let known: Vec<_> = cached.iter().map(CachedPod::pod).collect();
        let is_unknown = known.is_empty() && self.lacks_the_previous_attempt().await?;
        let found = if is_unknown {
            timeout_at(deadline, self.list()).await
        } else {
            timeout_at(deadline, self.get(&known)).await
        };
        let found = found.unwrap_or_default();
        let is_found = |pod: &Pod| found.iter().any(|current| current.metadata.uid == pod.metadata.uid);
        let missing: Vec<_> = known.into_iter().filter(|pod| !is_found(pod)).map(|pod| pod.metadata.uid).collect();

        let is_shown = |uid: &String| self.as_cached(uid).is_none_or(|pod| pod.state() == PodState::Ended);
        let has_the_previous = || {
            !is_unknown
                || !found.is_empty()
                || !self.cached_pods(true).is_empty()
                || self.has_the_previous_attempt(&self.watcher.records.known_history(&self.node_id))
        };
        let has_caught_up = || (missing.iter().all(is_shown) && has_the_previous()).then_some(());
        self.watcher.cache.await_change(deadline.duration_since(Instant::now()), has_caught_up).await;

        let late = if is_unknown && found.is_empty() { self.cached_pods(true) } else { Vec::new() };
        let mut pods: Vec<_> = found.into_iter().filter_map(|pod| self.observe(pod)).map(|pod| (pod, false)).collect();
        pods.extend(missing.iter().filter_map(|uid| self.as_cached(uid)).map(|pod| (pod, true)));
        pods.extend(
            late.iter().filter_map(|cached| self.watcher.observer.observe_cached(cached)).map(|pod| (pod, true)),
        );
        Ok(pods)
    }

    async fn get(&self, known: &[Pod]) -> Vec<Pod> {
        let answers = join_all(known.iter().map(|pod| self.watcher.api.get_pod(&pod.metadata))).await;
        let as_now_or_as_known = |(answer, pod): (kube::Result<_>, &Pod)| answer.unwrap_or_else(|_| Some(pod.clone()));
        answers.into_iter().zip(known).filter_map(as_now_or_as_known).collect()
    }

    async fn list(&self) -> Vec<Pod> {
        if self.identity.selector.is_empty() {
            return Vec::new();
        }
        let labels: Vec<_> = self.identity.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let selection = ListParams::default().labels(&labels.join(",")).limit(MAX_LISTED);
        let mut found: Vec<Pod> = self.watcher.api.list(PODS, &self.key.namespace, &selection).await;
        found.retain(|pod| self.is_open_and_of_this_node(pod));
        found.sort_by_key(|pod| pod.metadata.creation_timestamp);
        found.split_off(found.len().saturating_sub(MAX_SIBLINGS))
    }

    fn is_open_and_of_this_node(&self, pod: &Pod) -> bool {
        let cache = &self.watcher.cache;
        cache.recognise(&pod.metadata).is_some_and(|recognition| recognition.key == *self.key)
            && !matches!(lock(&cache.pods).look_up(&pod.metadata.uid), Some(Lookup::Closed))
    }

    /// Only a deletion that its engine has already acted on brings a retry, so such a pod counts as gone.
    fn observe(&self, pod: Pod) -> Option<WatchedPod> {
        let is_gone = pod.metadata.deletion_timestamp.is_some();
        let past = Past::default().after(&pod);
        self.is_open_and_of_this_node(&pod).then(|| self.watcher.observer.observe(pod, past, is_gone))?
    }

    /// `None` once it is closed.
    fn as_cached(&self, uid: &str) -> Option<WatchedPod> {
        let Some(Lookup::Open(cached)) = lock(&self.watcher.cache.pods).look_up(uid) else { return None };
        self.watcher.observer.observe_cached(&cached)
    }

    async fn lacks_the_previous_attempt(&self) -> Result<bool, Error> {
        if self.has_the_previous_attempt(&self.watcher.records.known_history(&self.node_id)) {
            return Ok(false);
        }
        Ok(!self.has_the_previous_attempt(&*self.service.history(self.key).await?))
    }

    /// True also where attempts are not numbered.
    fn has_the_previous_attempt(&self, history: &History) -> bool {
        let previous = self.identity.attempt.and_then(|attempt| attempt.checked_sub(1));
        previous.is_none_or(|previous| history.attempts().any(|attempt| attempt.number == previous))
    }
}
