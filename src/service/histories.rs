//! Each node's history as this replica last read it, so that a long log is parsed once.
//!
//! The store stays the only truth: every use first reads what was added since, and a write whose slot is taken is
//! decided again. Calls about one node take turns, so that a replica does not race itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;

use crate::domain::NodeKey;
use crate::domain::history::{Attempt, History};
use crate::domain::key::Id;
use crate::store::{Record, Store, StoreError};
use crate::sync::lock;

/// A shorter history is as quickly read again.
const LEAST_KEPT: usize = 8;
/// Over all nodes, at about a kilobyte each.
const MAX_KEPT: usize = 30_000;
const PURGE_AFTER: usize = 4096;

type SharedLog = Arc<tokio::sync::Mutex<Log>>;

#[derive(Default)]
pub(super) struct Histories(Mutex<Nodes>);

#[derive(Default)]
struct Nodes {
    /// Those that a call is using or that are kept. Dead entries are purged now and then.
    live: HashMap<Id, Weak<tokio::sync::Mutex<Log>>>,
    added_since_purge: usize,
    kept: HashMap<Id, Kept>,
    kept_attempts: usize,
    uses: u64,
}

struct Kept {
    _log: SharedLog,
    attempts: usize,
    last_use: u64,
}

#[derive(Default)]
struct Log {
    history: Arc<History>,
    /// When the last record was stored. Another time in its slot means that the workflow was deleted since.
    last_stored_at: Timestamp,
}

/// One call's turn at a node.
pub(super) struct Turn<'a> {
    histories: &'a Histories,
    key: &'a NodeKey,
    id: Id,
    log: OwnedMutexGuard<Log>,
}

impl Histories {
    pub(super) async fn turn<'a>(&'a self, key: &'a NodeKey) -> Turn<'a> {
        let id = key.node_id();
        let log = lock(&self.0).log(id);
        Turn { histories: self, key, id, log: log.lock_owned().await }
    }
}

impl Turn<'_> {
    /// As last read, which may be long ago or never.
    pub(super) fn history(&self) -> &Arc<History> {
        &self.log.history
    }

    /// When the last record was stored. The next one is written only if that record is still there.
    pub(super) fn last_stored_at(&self) -> Timestamp {
        self.log.last_stored_at
    }

    /// Reads what was added since. What it has read stays, even if the caller gives up halfway.
    pub(super) async fn catch_up(&mut self, store: &Store) -> Result<(), StoreError> {
        let last_seq = self.log.history.next_seq().checked_sub(1);
        let (mut records, mut has_more) = store.records(self.key, last_seq.unwrap_or(0)).await?;
        if last_seq.is_some() {
            if records.first().is_some_and(|last| last.stored_at == self.log.last_stored_at) {
                records.remove(0);
            } else {
                *self.log = Log::default();
                (records, has_more) = store.records(self.key, 0).await?;
            }
        }
        loop {
            for Record { attempt, stored_at } in records {
                self.add(attempt.into(), stored_at);
            }
            if !has_more {
                return Ok(());
            }
            (records, has_more) = Box::pin(store.more_records(self.key, self.log.history.next_seq())).await?;
        }
    }

    /// Brings an archived record back into memory.
    pub(super) async fn restore(&mut self, store: &Store, seq: u32) -> Result<(), StoreError> {
        let (records, _) = store.records(self.key, seq).await?;
        if let Some(record) = records.into_iter().next() {
            Arc::make_mut(&mut self.log.history).add(record.attempt.into());
        }
        Ok(())
    }

    /// Takes the node's next record, once it is committed.
    pub(super) fn add(&mut self, attempt: Arc<Attempt>, stored_at: Timestamp) {
        Arc::make_mut(&mut self.log.history).add(attempt);
        self.log.last_stored_at = stored_at;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let attempts = self.log.history.attempts().len();
        if attempts >= LEAST_KEPT {
            lock(&self.histories.0).keep(self.id, OwnedMutexGuard::mutex(&self.log), attempts);
        }
    }
}

impl Nodes {
    fn log(&mut self, id: Id) -> SharedLog {
        if let Some(log) = self.live.get(&id).and_then(Weak::upgrade) {
            return log;
        }
        self.added_since_purge += 1;
        if self.added_since_purge > PURGE_AFTER {
            self.live.retain(|_, log| log.strong_count() > 0);
            self.added_since_purge = 0;
        }
        let log = SharedLog::default();
        self.live.insert(id, Arc::downgrade(&log));
        log
    }

    fn keep(&mut self, id: Id, log: &SharedLog, attempts: usize) {
        self.uses += 1;
        let replaced = self.kept.insert(id, Kept { _log: Arc::clone(log), attempts, last_use: self.uses });
        self.kept_attempts = self.kept_attempts + attempts - replaced.map_or(0, |old| old.attempts);
        while self.kept_attempts > MAX_KEPT && self.kept.len() > 1 {
            let oldest = self.kept.iter().min_by_key(|(_, kept)| kept.last_use).map(|(id, _)| *id);
            self.kept_attempts -= oldest.and_then(|id| self.kept.remove(&id)).map_or(0, |kept| kept.attempts);
        }
    }
}
