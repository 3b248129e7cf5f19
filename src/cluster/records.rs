//! The attempts that the watcher has seen end, on their way into the store.
//!
//! Each node has an outbox, which is written in order and many at a time, and tried again until it is. Meanwhile the
//! node's history is kept in memory with the outbox laid over it. So a stamp counts every earlier failure, however slow
//! the database is, and waits for none.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;

use super::api::PODS;
use super::cache::Cache;
use super::counts::Counts;
use super::effects::Events;
use super::queue::{Next, Queue};
use crate::domain::NodeKey;
use crate::domain::history::History;
use crate::domain::key::Id;
use crate::domain::time::{elapsed, minutes};
use crate::domain::unrecorded::{Unrecorded, overlay};
use crate::service::{Error, Recorded, Service};
use crate::sync::lock;

const BATCH: usize = 100;
/// Over all outboxes, at several kilobytes each. Further pods wait in the cache, where they take less.
const MAX_WAITING: usize = 10_000;
/// Over all histories, at about a kilobyte each.
const MAX_KEPT_ATTEMPTS: usize = 30_000;
/// A Job takes up to ten minutes to replace a pod.
const FAILURES_KEPT_FOR: Duration = minutes(15);
const TIDY_EVERY: Duration = Duration::from_secs(10);
/// For a history that is being read, as it is just after a start.
const PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Records {
    state: Mutex<State>,
    /// A history has been read.
    read: tokio::sync::Notify,
    queue: Queue<Id>,
    cache: Arc<Cache>,
    events: Events,
    service: Arc<Service>,
}

#[derive(Default)]
struct State {
    nodes: HashMap<Id, Node>,
    waiting: usize,
    waiting_by_workflow: Counts,
}

#[derive(Default)]
struct Node {
    key: NodeKey,
    outbox: VecDeque<Unrecorded>,
    /// As stored when last read, and with all that was pushed since.
    history: Arc<History>,
    is_read: bool,
    /// It may have attempts that only the store knows of.
    must_be_read: bool,
    /// The store refuses some entry, so they are written one by one.
    has_a_bad_entry: bool,
    used: Timestamp,
}

impl State {
    fn node(&mut self, key: &NodeKey, now: Timestamp) -> &mut Node {
        let node = self.nodes.entry(key.node_id()).or_insert_with(|| Node { key: key.clone(), ..Node::default() });
        node.used = now;
        node
    }
}

impl Records {
    pub(super) fn new(queue: Queue<Id>, cache: Arc<Cache>, events: Events, service: Arc<Service>) -> Self {
        Self { state: Mutex::default(), read: tokio::sync::Notify::new(), queue, cache, events, service }
    }

    pub(super) fn is_full(&self) -> bool {
        lock(&self.state).waiting >= MAX_WAITING
    }

    pub(super) fn has_waiting(&self, workflow_id: &Id) -> bool {
        lock(&self.state).waiting_by_workflow.has_any(workflow_id)
    }

    pub(super) fn push(&self, entry: Unrecorded) {
        let report = &entry.observed().report;
        if let Err(invalid) = report.validate() {
            return self.give_up_on(&entry, &invalid.into());
        }
        let node_id = report.key.node_id();
        let mut state = lock(&self.state);
        state.waiting_by_workflow.add(report.key.workflow_id());
        let node = state.node(&report.key, self.service.now());
        entry.add_to(Arc::make_mut(&mut node.history));
        node.outbox.push_back(entry);
        state.waiting += 1;
        self.queue.add(node_id);
    }

    /// Reads the node's history in the background, so that it is in memory when a pod fails.
    pub(super) fn preload(&self, key: &NodeKey) {
        lock(&self.state).node(key, self.service.now()).must_be_read = true;
        self.queue.add(key.node_id());
    }

    /// From memory. What the store has not told in time is left out, which can only make retryd give up later.
    pub(super) async fn history(&self, node_id: &Id) -> Arc<History> {
        let is_being_read =
            || lock(&self.state).nodes.get(node_id).is_some_and(|node| node.must_be_read && !node.is_read);
        let read = async {
            loop {
                let read = self.read.notified();
                if !is_being_read() {
                    return;
                }
                read.await;
            }
        };
        _ = tokio::time::timeout(PATIENCE, read).await;
        self.known_history(node_id)
    }

    pub(super) fn known_history(&self, node_id: &Id) -> Arc<History> {
        lock(&self.state).nodes.get(node_id).map(|node| Arc::clone(&node.history)).unwrap_or_default()
    }

    pub(super) fn unrecorded(&self, node_id: &Id) -> Vec<Unrecorded> {
        lock(&self.state).nodes.get(node_id).map(|node| node.outbox.iter().cloned().collect()).unwrap_or_default()
    }

    /// Writes the first of the node's outbox, and reads its history.
    pub(super) async fn flush(self: Arc<Self>, node_id: Id) -> Next {
        let Some((key, batch)) = self.next_batch(&node_id) else { return Next::Never };
        let outcome = self.service.record_all(&key, &batch).await;
        match &outcome {
            // Also after a replay: the replica that stored the verdict may have died before it wrote the Event.
            Ok(recorded) => {
                for (entry, decision) in batch.iter().zip(&recorded.decisions) {
                    if let (Unrecorded::Attempt(observed), Some(decision)) = (entry, decision) {
                        self.events.announce_failure(observed, &decision.attempt);
                    }
                }
            }
            Err(error) if error.is_transient() => return Next::Retry,
            Err(_) if batch.len() > 1 => {
                lock(&self.state).node(&key, self.service.now()).has_a_bad_entry = true;
                return Next::After(Duration::ZERO);
            }
            Err(error) => batch.iter().for_each(|entry| self.give_up_on(entry, error)),
        }
        self.finish_batch(&key, batch.len(), outcome.ok())
    }

    fn next_batch(&self, node_id: &Id) -> Option<(NodeKey, Vec<Unrecorded>)> {
        let state = lock(&self.state);
        let node = state.nodes.get(node_id)?;
        let size = if node.has_a_bad_entry { 1 } else { BATCH };
        Some((node.key.clone(), node.outbox.iter().take(size).cloned().collect()))
    }

    fn finish_batch(&self, key: &NodeKey, size: usize, recorded: Option<Recorded>) -> Next {
        let mut state = lock(&self.state);
        state.waiting -= size;
        state.waiting_by_workflow.take(key.workflow_id(), size);
        let node = state.node(key, self.service.now());
        node.outbox.drain(..size);
        // In a storm the history in memory stays as it is, which saves deciding all that waits again.
        if let Some(recorded) = recorded.filter(|_| node.outbox.is_empty() || !node.is_read) {
            node.history = overlay(recorded.history, &node.outbox);
        }
        node.is_read = true;
        self.read.notify_waiters();
        if node.outbox.is_empty() { Next::Never } else { Next::After(Duration::ZERO) }
    }

    fn give_up_on(&self, entry: &Unrecorded, error: &Error) {
        let pod = &entry.observed().report.evidence.pod.metadata;
        self.service.metrics.count_unreadable_object(PODS.plural);
        tracing::warn!(namespace = pod.namespace, name = pod.name, %error, "a pod cannot be recorded");
    }

    /// Never returns.
    pub(super) async fn keep_tidy(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            self.tidy();
        }
    }

    /// Drops the histories that no stamp will need, and then the least used ones beyond the bound.
    fn tidy(&self) {
        let now = self.service.now();
        let mut state = lock(&self.state);
        self.service.metrics.records_waiting.set(state.waiting as i64);
        state.nodes.retain(|node_id, node| {
            let is_needed =
                || elapsed(node.used, now) < FAILURES_KEPT_FOR || lock(&self.cache.pods).has_open_pods(node_id);
            !node.outbox.is_empty() || !node.is_read || (node.history.failures().next().is_some() && is_needed())
        });
        let mut idle: Vec<_> = state.nodes.iter().filter(|(_, node)| node.outbox.is_empty() && node.is_read).collect();
        idle.sort_by_key(|(_, node)| std::cmp::Reverse(node.used));
        let mut kept = 0;
        let beyond_the_bound = idle.into_iter().skip_while(|(_, node)| {
            kept += node.history.attempts().len();
            kept <= MAX_KEPT_ATTEMPTS
        });
        for node_id in beyond_the_bound.map(|(node_id, _)| *node_id).collect::<Vec<_>>() {
            state.nodes.remove(&node_id);
        }
    }
}
