//! The tables that lists and reports read, kept equal to the logs without costing a verdict more than a queued key.
//!
//! Every change to a slot of `attempts` puts that slot in `index_queue`, in the same transaction. The indexer takes
//! slots off the queue, removes what it had for each, and adds what the log holds now. That is right in any order and
//! however often it is done. A reader first has it finish what was queued, so it sees every verdict given so far.

mod entry;
mod notices;
pub(super) mod rollup;

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

pub(super) use entry::hash_of;

use self::entry::{Entry, LogRow, SlotKey, WorkflowChange};
use self::rollup::Changes;
use super::connection::{Connection, Lock, Plan};
use super::pools::LONG_DEADLINE;
use super::statement::Parameter::Integer;
use super::{Store, StoreError};

const POSTGRES_BATCH: i64 = 2000;
/// SQLite has one lock for all writers, so its batches are short, with a pause in which verdicts get it.
const SQLITE_BATCH: i64 = 250;
const SQLITE_PAUSE: Duration = Duration::from_millis(10);

/// One batch at a time on each replica, on a connection of its own.
#[derive(Default)]
pub(super) struct Indexer(Mutex<Option<Connection>>);

impl Indexer {
    pub(super) async fn close(&self) {
        let connection = self.0.try_lock().ok().and_then(|mut kept| kept.take());
        if let Some(connection) = connection {
            _ = timeout(Duration::from_secs(1), connection.close()).await;
        }
    }
}

impl Store {
    /// Returns once all that was stored before the call is indexed.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        let Some(last) = self.last_queued().await? else { return Ok(()) };
        let caught_up = async {
            while self.index_up_to(last).await? {}
            Ok(())
        };
        timeout(LONG_DEADLINE, caught_up).await?
    }

    /// For a backlog that may take longer than any reader would wait.
    pub async fn index_everything(&self) -> Result<(), StoreError> {
        while self.index_a_batch().await? {}
        Ok(())
    }

    /// Returns whether there may be more.
    pub async fn index_a_batch(&self) -> Result<bool, StoreError> {
        match self.last_queued().await? {
            Some(last) => timeout(LONG_DEADLINE, self.index_up_to(last)).await?,
            None => Ok(false),
        }
    }

    async fn last_queued(&self) -> Result<Option<i64>, StoreError> {
        let rows: Vec<(i64,)> = self.database.fetch_once("SELECT id FROM index_queue ORDER BY id DESC LIMIT 1").await?;
        Ok(rows.first().map(|(id,)| *id))
    }

    async fn index_up_to(&self, last: i64) -> Result<bool, StoreError> {
        let mut kept = self.indexer.0.lock().await;
        let mut connection = self.database.renewed(kept.take()).await?;
        let limit = if connection.is_postgres() { POSTGRES_BATCH } else { SQLITE_BATCH };
        connection.begin_under(Lock::Index).await?;
        // A commit that a crash loses leaves its work in the queue. Across shards, though, a part of it could be lost.
        if connection.is_postgres() && !connection.is_sharded() {
            connection.execute("SET LOCAL synchronous_commit = off").await?;
        }
        // A range, since Postgres takes the queue for empty, as it mostly is, and would join a backlog row by row.
        let sql = "DELETE FROM index_queue WHERE id <= \
            (SELECT max(id) FROM (SELECT id FROM index_queue WHERE id <= $1 ORDER BY id LIMIT $2) AS oldest) \
            RETURNING workflow_id, node_id, seq";
        let mut slots: Vec<SlotKey> = connection.fetch(sql, &[Integer(last), Integer(limit)], Plan::Fresh).await?;
        let is_full = slots.len() as i64 >= limit;
        slots.sort();
        slots.dedup();
        reindex(&mut connection, &slots).await?;
        connection.commit().await?;
        if is_full && !connection.is_postgres() {
            tokio::time::sleep(SQLITE_PAUSE).await;
        }
        *kept = Some(connection);
        Ok(is_full)
    }
}

async fn reindex(connection: &mut Connection, slots: &[SlotKey]) -> Result<(), StoreError> {
    // Only bitmap scans are left, which need a key. A table that was empty when analysed would else be read whole.
    if connection.is_postgres() {
        connection.execute("SET LOCAL enable_indexscan = off").await?;
    }
    let sql = "DELETE FROM attempt_index WHERE ({columns}) IN ({rows}) RETURNING *";
    let removed: Vec<Entry> = connection.with_rows(sql, slots, Plan::Fresh).await?;
    let sql = "SELECT workflow_id, node_id, seq, stored_at, ended_at, kind, run_ms, cluster, namespace, workflow, node, \
        workload, host, observation FROM attempts WHERE ({columns}) IN ({rows}) AND NOT superseded";
    let rows: Vec<LogRow> = connection.with_rows(sql, slots, Plan::Fresh).await?;
    let added: Vec<_> = rows.iter().map(Entry::of).collect();
    let sql = "INSERT INTO attempt_index ({columns}) {rows}";
    connection.with_rows::<_, ()>(sql, &added, Plan::Fresh).await?;

    notices::add(connection, &added).await?;

    let mut sums = Changes::default();
    let mut workflows = HashMap::new();
    for (entry, row) in added.iter().zip(&rows) {
        sums.count(entry, 1);
        workflows
            .entry(&entry.workflow_id)
            .or_insert_with(|| WorkflowChange::new(entry, &row.workflow))
            .count(entry, 1);
    }
    for entry in &removed {
        sums.count(entry, -1);
        workflows.entry(&entry.workflow_id).or_insert_with(|| WorkflowChange::new(entry, "")).count(entry, -1);
    }
    sums.write(connection).await?;
    write_workflows(connection, &workflows.into_values().collect::<Vec<_>>()).await
}

async fn write_workflows(connection: &mut Connection, changes: &[WorkflowChange]) -> Result<(), StoreError> {
    let sql = "INSERT INTO workflows ({columns}) {rows} ON CONFLICT (workflow_id) DO UPDATE SET \
        attempts = workflows.attempts + excluded.attempts, failures = workflows.failures + excluded.failures, \
        updated_at = CASE WHEN excluded.updated_at > workflows.updated_at THEN excluded.updated_at ELSE workflows.updated_at END \
        RETURNING workflow_id, attempts";
    let counts: Vec<(Vec<u8>, i64)> = connection.with_rows(sql, changes, Plan::Fresh).await?;
    let emptied: Vec<_> = counts
        .into_iter()
        .filter(|(_, attempts)| *attempts == 0)
        .map(|(workflow_id, _)| WorkflowKey { workflow_id })
        .collect();
    let sql = "DELETE FROM workflows WHERE workflow_id IN ({rows})";
    connection.with_rows::<_, ()>(sql, &emptied, Plan::Fresh).await.map(drop)
}

super::statement::columns! {
    struct WorkflowKey {
        workflow_id: Vec<u8>,
    }
}
