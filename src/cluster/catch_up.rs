//! Closes the race between a failure and its retry.
//!
//! An engine creates the retry moments after the failure, often before the watch has delivered it. So the webhook
//! asks the API server about the step's earlier pods, and records those that have ended. Only the watch can tell how
//! a pod that is already deleted ended: that is waited for briefly, and failing it the pod's host counts as tried.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use kube::api::ListParams;
use tokio::time::{Instant, sleep, timeout_at};

use super::Watcher;
use super::api::PODS;
use super::pods::Seen;
use crate::domain::NodeKey;
use crate::domain::identity::Identity;
use crate::domain::object::Pod;
use crate::service::Error;
use crate::sync::lock;

/// Of the webhook's 500 ms.
const PATIENCE: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(10);
/// More unfinished pods than this are a parallel Job's, and the new pod is no one's retry in particular.
const MAX_SIBLINGS: usize = 8;
const MAX_LISTED: u32 = 500;

impl Watcher {
    pub(super) fn is_loaded(&self) -> bool {
        self.has_inventory.load(Ordering::Relaxed) && self.has_pods.load(Ordering::Relaxed)
    }

    /// Returns the hosts of earlier attempts that could not be recorded. A dry run records none.
    pub(super) async fn catch_up(
        &self,
        identity: &Identity,
        key: &NodeKey,
        is_dry_run: bool,
    ) -> Result<Vec<String>, Error> {
        let deadline = Instant::now() + PATIENCE;
        let Some(known) = lock(&self.roster).open_pods(&key.node_id(), MAX_SIBLINGS) else { return Ok(Vec::new()) };
        let mut missing = self.misses_the_last_attempt(identity, key).await?;
        // Without a number, a first pod looks like a retry whose predecessor the watch has not shown yet.
        let should_list = known.is_empty() && (missing || identity.attempt.is_none());
        let current =
            timeout_at(deadline, self.current_pods(identity, key, &known, should_list)).await.unwrap_or_default();

        let mut unrecorded = Vec::new();
        let mut vanished: Vec<_> =
            known.into_iter().filter(|pod| current.iter().all(|now| now.metadata.uid != pod.metadata.uid)).collect();
        for pod in current {
            let seen = if pod.metadata.deletion_timestamp.is_some() { Seen::Gone } else { Seen::Present };
            let host = pod.spec.node_name.clone();
            let is_superseded = Identity::of(&pod)
                .and_then(|earlier| earlier.attempt)
                .zip(identity.attempt)
                .is_some_and(|(was, is)| was < is);
            match self.sight(pod, seen) {
                Some(sight) if sight.has_ended() && !is_dry_run => {
                    self.record(&sight, deadline.duration_since(Instant::now()) / 3).await?
                }
                // The engine has given up on it, though the pod does not show why yet.
                Some(sight) if is_superseded || (sight.has_ended() && sight.attempt.cause().is_some()) => {
                    unrecorded.push(host)
                }
                _ => continue,
            }
            missing &= !is_superseded;
        }
        loop {
            vanished.retain(|pod| lock(&self.roster).is_open(&pod.metadata.uid));
            missing = missing && self.misses_the_last_attempt(identity, key).await?;
            if (vanished.is_empty() && !missing) || Instant::now() + POLL >= deadline {
                break;
            }
            sleep(POLL).await;
        }
        unrecorded.extend(vanished.into_iter().map(|pod| pod.spec.node_name));
        Ok(unrecorded)
    }

    async fn misses_the_last_attempt(&self, identity: &Identity, key: &NodeKey) -> Result<bool, Error> {
        let Some(previous) = identity.attempt.and_then(|attempt| attempt.checked_sub(1)) else { return Ok(false) };
        Ok(self.service.history(key).await?.attempts().iter().all(|attempt| attempt.number != previous))
    }

    /// The step's pods that may be unrecorded, as the API server has them now.
    async fn current_pods(&self, identity: &Identity, key: &NodeKey, known: &[Pod], should_list: bool) -> Vec<Pod> {
        let api = self.api::<Pod>(PODS, &key.namespace);
        let mut found = Vec::new();
        for (pod, answer) in known.iter().zip(join_all(known.iter().map(|pod| api.get_opt(&pod.metadata.name))).await) {
            found.extend(answer.map_or_else(|_| Some(pod.clone()), |current| current.map(|watched| watched.object)));
        }
        if should_list && !identity.selector.is_empty() {
            let labels: Vec<_> = identity.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
            match api.list(&ListParams::default().labels(&labels.join(",")).limit(MAX_LISTED)).await {
                Ok(list) => found.extend(list.items.into_iter().map(|watched| watched.object)),
                Err(error) => self.report_failure(PODS, &error),
            }
        }
        let is_of_this_step =
            |pod: &Pod| Identity::of(pod).is_some_and(|other| other.key(&key.cluster, &key.namespace) == *key);
        found.retain(|pod| is_of_this_step(pod) && !lock(&self.roster).is_recorded(&pod.metadata.uid));
        found.sort_by_key(|pod| pod.metadata.creation_timestamp);
        found.split_off(found.len().saturating_sub(MAX_SIBLINGS))
    }
}
