//! Stores what the watcher has seen of one node, many attempts at a time, so that a distant database keeps up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::histories::Turn;
use super::{Error, Service};
use crate::domain::NodeKey;
use crate::domain::decide::{Decision, decide};
use crate::domain::history::{Attempt, History};
use crate::domain::kube::Pod;
use crate::domain::report::ObservedReport;
use crate::domain::throttle::Bucket;
use crate::domain::unrecorded::Unrecorded;
use crate::store::StoreError;
use crate::telemetry::traces;

/// Nobody waits for it, and it may lose races with the other replicas, which record the same attempts.
const DEADLINE: Duration = Duration::from_secs(10);

pub struct Recorded {
    /// For each entry; `None` where it said nothing new.
    pub decisions: Vec<Option<Decision>>,
    /// As stored, with these.
    pub history: Arc<History>,
}

impl Service {
    /// The verdict on a history that the caller has in memory. It stores nothing, and waits for nothing.
    pub fn decide_on(&self, observed: &ObservedReport, history: &History) -> Arc<Attempt> {
        decide(observed, history, Bucket::default()).attempt
    }

    /// For the watcher's own cluster, whose inventory is in memory.
    pub fn has_no_other_host_for(&self, cluster: &str, pod: &Pod) -> bool {
        self.clusters.last_inventory(cluster).is_some_and(|inventory| inventory.has_no_other_host_for(pod))
    }

    /// Returns once all are durable. With no entries it only reads.
    pub async fn record_all(&self, key: &NodeKey, entries: &[Unrecorded]) -> Result<Recorded, Error> {
        key.validate()?;
        let recorded = timeout(DEADLINE, self.commit_all(key, entries)).await.map_err(StoreError::from)??;
        for decision in recorded.decisions.iter().flatten() {
            if !decision.replayed {
                self.metrics.count_verdict(&decision.attempt);
            }
            traces::describe_verdict(key, &decision.attempt);
        }
        Ok(recorded)
    }

    async fn commit_all(&self, key: &NodeKey, entries: &[Unrecorded]) -> Result<Recorded, StoreError> {
        let mut turn = self.histories.turn(key).await;
        let mut decisions = Vec::new();
        loop {
            turn.catch_up(&self.store).await?;
            let rest = &entries[decisions.len()..];
            let takes_a_token = |entry: &Unrecorded| entry.takes_a_token(turn.history());
            match rest.first() {
                // A token is taken together with its record, and so one at a time.
                Some(first @ Unrecorded::Attempt(observed)) if takes_a_token(first) => {
                    decisions.extend(self.try_commit(observed, &mut turn).await?.map(Some));
                }
                _ => {
                    let batch = &rest[..rest.iter().position(takes_a_token).unwrap_or(rest.len())];
                    decisions.extend(self.try_commit_batch(key, batch, &mut turn).await?.into_iter().flatten());
                }
            }
            if decisions.len() == entries.len() {
                return Ok(Recorded { decisions, history: Arc::clone(turn.history()) });
            }
        }
    }

    /// `None` if the history has moved on.
    async fn try_commit_batch(
        &self,
        key: &NodeKey,
        entries: &[Unrecorded],
        turn: &mut Turn<'_>,
    ) -> Result<Option<Vec<Option<Decision>>>, StoreError> {
        let mut history = History::clone(turn.history());
        let decisions: Vec<_> = entries.iter().map(|entry| entry.add_to(&mut history)).collect();
        let new = decisions.iter().flatten().filter(|decision| decision.must_store);
        let new: Vec<_> = new.map(|decision| Arc::clone(&decision.attempt)).collect();
        let now = self.now();
        if !self.store.append(key, &new, turn.last_stored_at(), now).await? {
            return Ok(None);
        }
        new.into_iter().for_each(|attempt| turn.add(attempt, now));
        Ok(Some(decisions))
    }
}
