//! Closes the race between a failure and its retry.
//!
//! Some engines create the retry moments after the failure, before the watch has delivered it. For such a pod, and
//! never for a first one, the API server is asked about the step's earlier pods. Only the watch can tell how a pod that
//! is already deleted ended: that is waited for briefly, and failing it the pod's host counts as tried.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::api::ListParams;
use tokio::time::{Instant, sleep, timeout_at};

use super::Watcher;
use super::api::PODS;
use super::pods::Presence;
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::kube::Pod;
use crate::domain::watch::{PodState, state_of};
use crate::service::Error;
use crate::sync::lock;

/// Of the webhook's 500 ms.
const PATIENCE: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(10);
/// With more unrecorded pods than this in its step, the new pod is no one's retry in particular.
const MAX_SIBLINGS: usize = 8;
const MAX_LISTED: u32 = 500;

/// A pod that is being admitted.
pub(in crate::cluster) struct Arrival<'a> {
    pub identity: &'a Identity,
    pub key: &'a NodeKey,
    pub is_dry_run: bool,
}

impl Watcher {
    /// Returns the hosts of earlier attempts that could not be recorded. A dry run records none.
    pub(in crate::cluster) async fn catch_up(&self, arrival: &Arrival<'_>) -> Result<Vec<String>, Error> {
        if arrival.identity.gang.is_some() {
            return self.catch_up_with_gang(arrival.key.node_id(), arrival.is_dry_run).await;
        }
        let deadline = Instant::now() + PATIENCE;
        let behaviour = arrival.identity.behaviour;
        let is_first = arrival.identity.attempt == Some(0);
        let step = arrival.key.node_id();
        let mut known = lock(&self.pods).open_pods(&step, behaviour.shares_its_node || is_first, MAX_SIBLINGS);
        if behaviour.waits_before_a_retry || is_first {
            return self.wait_for_the_watch(arrival, known, false, deadline).await;
        }

        let mut lacks_previous = self.lacks_the_previous_attempt(arrival).await?;
        let asked = self.current_pods(arrival, &known, known.is_empty() && lacks_previous);
        let current = timeout_at(deadline, asked).await.unwrap_or_default();
        known.retain(|pod| current.iter().all(|now| now.metadata.uid != pod.metadata.uid));
        let mut tried = Vec::new();
        for pod in current {
            let is_earlier = Identity::of(&pod).is_some_and(|other| other.is_before(arrival.identity));
            lacks_previous &= !is_earlier;
            if let Some(host) = self.record_or_name_host(pod, is_earlier, arrival.is_dry_run, deadline).await? {
                tried.push(host);
            }
        }
        tried.extend(self.wait_for_the_watch(arrival, known, lacks_previous, deadline).await?);
        Ok(tried)
    }

    /// Returns the pod's host if it counts as tried without being recorded.
    async fn record_or_name_host(
        &self,
        pod: Pod,
        is_earlier: bool,
        is_dry_run: bool,
        deadline: Instant,
    ) -> Result<Option<String>, Error> {
        let host = pod.spec.node_name.clone();
        let presence = if pod.metadata.deletion_timestamp.is_some() { Presence::Gone } else { Presence::Present };
        let Some(observed) = self.observe(pod, presence) else { return Ok(None) };
        if state_of(&observed) != PodState::Ended {
            // If it is an earlier attempt, its engine has given up on it, though the pod does not show why yet.
            return Ok(is_earlier.then_some(host));
        }
        if is_dry_run {
            return Ok((is_earlier || observed.observation.finding.is_some()).then_some(host));
        }
        let observed = self.with_events(observed, deadline.duration_since(Instant::now()) / 3).await;
        self.record(&Arc::new(observed)).await?;
        Ok(None)
    }

    /// Returns the hosts of those pods that are still unrecorded at the deadline, unless they have succeeded.
    async fn wait_for_the_watch(
        &self,
        arrival: &Arrival<'_>,
        mut pods: Vec<Pod>,
        mut lacks_previous: bool,
        deadline: Instant,
    ) -> Result<Vec<String>, Error> {
        loop {
            pods.retain(|pod| pod.status.phase != "Succeeded" && lock(&self.pods).is_open(&pod.metadata.uid));
            lacks_previous = lacks_previous && self.lacks_the_previous_attempt(arrival).await?;
            if (pods.is_empty() && !lacks_previous) || Instant::now() + POLL >= deadline {
                return Ok(pods.into_iter().map(|pod| pod.spec.node_name).collect());
            }
            sleep(POLL).await;
        }
    }

    async fn lacks_the_previous_attempt(&self, arrival: &Arrival<'_>) -> Result<bool, Error> {
        let Some(previous) = arrival.identity.attempt.and_then(|attempt| attempt.checked_sub(1)) else {
            return Ok(false);
        };
        let history = self.service.history(arrival.key).await?;
        Ok(history.attempts().all(|attempt| attempt.number != previous))
    }

    /// The step's pods that may be unrecorded, as the API server has them now.
    async fn current_pods(&self, arrival: &Arrival<'_>, known: &[Pod], should_list: bool) -> Vec<Pod> {
        let Arrival { identity, key, .. } = arrival;
        let answers = join_all(known.iter().map(|pod| self.api.get_pod(&pod.metadata))).await;
        let as_now_or_as_known = |(answer, pod): (kube::Result<_>, &Pod)| answer.unwrap_or_else(|_| Some(pod.clone()));
        let mut found: Vec<Pod> = answers.into_iter().zip(known).filter_map(as_now_or_as_known).collect();
        if should_list && !identity.selector.is_empty() {
            let labels: Vec<_> = identity.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let selection = ListParams::default().labels(&labels.join(",")).limit(MAX_LISTED);
            found.extend(self.api.list(PODS, &key.namespace, &selection).await);
        }
        let is_of_this_step =
            |pod: &Pod| Identity::of(pod).is_some_and(|other| other.key(&key.cluster, &key.namespace) == **key);
        found.retain(|pod| is_of_this_step(pod) && !lock(&self.pods).is_recorded(&pod.metadata.uid));
        found.sort_by_key(|pod| pod.metadata.creation_timestamp);
        found.split_off(found.len().saturating_sub(MAX_SIBLINGS))
    }
}
