//! Adds records to their nodes' logs.
//!
//! A record is written only while the one before it exists, and locks that one until it commits. Otherwise a workflow
//! that is deleted meanwhile would leave a verdict that rests on attempts which are gone, and that a repeat contradicts.

use std::collections::HashSet;

use super::Request;
use crate::store::connection::{Connection, Plan};
use crate::store::row::{AttemptRow, NextRow, Slot, supersede};
use crate::store::statement::Parameter::{Bytes, Integer};
use crate::store::{StoreError, sharded};

/// The last parameter holds each row's `follows`. A record that is being deleted is skipped, so that nothing deadlocks.
const INSERT_IF_PRECEDED: &str = "WITH written AS (INSERT INTO attempts ({columns}) SELECT {columns} \
    FROM (SELECT *, row_number() OVER () AS position FROM ({rows}) AS given ({columns})) AS new \
    WHERE seq = 0 OR EXISTS (SELECT FROM attempts AS last WHERE last.workflow_id = new.workflow_id \
    AND last.node_id = new.node_id AND last.seq = new.seq - 1 AND last.stored_at = ({extra})[position] \
    FOR KEY SHARE SKIP LOCKED) ON CONFLICT DO NOTHING RETURNING workflow_id, node_id, seq), \
    queued AS (INSERT INTO index_queue (workflow_id, node_id, seq) SELECT * FROM written) \
    SELECT node_id, seq FROM written";
macro_rules! find_the_last {
    () => {
        "SELECT seq FROM attempts WHERE workflow_id = $1 AND node_id = $2 AND seq = $3 AND stored_at = $4"
    };
}
const INSERT_AND_QUEUE: &str = "WITH written AS \
    (INSERT INTO attempts ({columns}) {rows} ON CONFLICT DO NOTHING RETURNING workflow_id, node_id, seq), \
    queued AS (INSERT INTO index_queue (workflow_id, node_id, seq) SELECT * FROM written) \
    SELECT node_id, seq FROM written";
/// For one correction at a time, since a join that was planned for an empty table would go on reading all of it.
const SUPERSEDE_AND_QUEUE: &str = concat!(
    "WITH corrected AS (",
    supersede!(),
    " RETURNING workflow_id, node_id, seq) INSERT INTO index_queue (workflow_id, node_id, seq) SELECT * FROM corrected"
);
/// For SQLite, where triggers do the rest.
const INSERT: &str = "INSERT INTO attempts ({columns}) {rows} ON CONFLICT DO NOTHING RETURNING node_id, seq";

/// A node's next records. The reply says whether they were written.
pub(in crate::store) struct Append {
    pub first: NextRow,
    /// Nobody else can have their slots once the first is written, since that one is not committed yet.
    pub rest: Vec<AttemptRow>,
}

impl Request for Append {
    type Reply = bool;

    async fn run(connection: &mut Connection, requests: &[Self]) -> Result<Vec<bool>, StoreError> {
        let firsts: Vec<_> = requests.iter().map(|request| &request.first).collect();
        let is_plain = |request: &Self| request.rest.is_empty() && !request.first.row.is_a_correction();
        let is_one_statement = connection.is_postgres() && !connection.is_sharded() && requests.iter().all(is_plain);
        if is_one_statement && !connection.is_pooled() {
            return connection.insert(&firsts).await;
        }
        connection.begin().await?;
        let written = connection.insert(&firsts).await?;
        let begun = requests.iter().zip(&written).filter(|(_, is_written)| **is_written);
        connection.insert_unchecked(begun.flat_map(|(request, _)| &request.rest).collect()).await?;
        connection.commit().await?;
        Ok(written)
    }
}

impl Connection {
    /// Says for each row whether it was written. Of two for the same slot, the first has it.
    pub(in crate::store) async fn insert(&mut self, rows: &[&NextRow]) -> Result<Vec<bool>, StoreError> {
        // Sorted by key, or two replicas that write the same nodes in different orders deadlock.
        let mut distinct = rows.to_vec();
        distinct.sort_by(|a, b| a.row.key().cmp(&b.row.key()));
        distinct.dedup_by(|a, b| a.row.key() == b.row.key());
        let mut written: HashSet<_> =
            self.insert_if_preceded(&distinct).await?.into_iter().map(AttemptRow::slot).collect();
        Ok(rows.iter().map(|next| written.remove(&next.row.slot())).collect())
    }

    /// Returns those that were written.
    async fn insert_if_preceded<'a>(&mut self, all: &[&'a NextRow]) -> Result<Vec<&'a AttemptRow>, StoreError> {
        let mut rows = Vec::new();
        if self.is_postgres() && !self.is_sharded() && all.iter().any(|next| next.row.seq > 0) {
            rows.extend(all.iter().map(|next| &next.row));
            let follows = all.iter().map(|next| next.follows.as_microsecond()).collect();
            let slots = self.with_rows_and(INSERT_IF_PRECEDED, &rows, follows).await?;
            return self.finish_inserts(rows, &slots).await;
        }
        for next in all {
            if next.row.seq == 0 || self.is_preceded(next).await? {
                rows.push(&next.row);
            }
        }
        self.insert_unchecked(rows).await
    }

    /// Within a transaction.
    async fn is_preceded(&mut self, NextRow { row, follows }: &NextRow) -> Result<bool, StoreError> {
        let sql =
            if self.is_postgres() { concat!(find_the_last!(), " FOR KEY SHARE SKIP LOCKED") } else { find_the_last!() };
        let last = [Bytes(&row.workflow_id), Bytes(&row.node_id), Integer((row.seq - 1).into()), (*follows).into()];
        Ok(!self.fetch::<()>(sql, &last, Plan::Kept).await?.is_empty())
    }

    /// Returns those whose slots were free.
    pub(in crate::store) async fn insert_unchecked<'a>(
        &mut self,
        rows: Vec<&'a AttemptRow>,
    ) -> Result<Vec<&'a AttemptRow>, StoreError> {
        if self.is_sharded() {
            let mut written = Vec::new();
            for row in rows {
                if sharded::insert(self, row).await? {
                    written.push(row);
                }
            }
            return Ok(written);
        }
        let sql = if self.is_postgres() { INSERT_AND_QUEUE } else { INSERT };
        let slots = self.with_rows(sql, rows.iter().copied(), Plan::Kept).await?;
        self.finish_inserts(rows, &slots).await
    }

    /// Returns the rows that took these slots, once the rows that they correct are marked.
    async fn finish_inserts<'a>(
        &mut self,
        mut rows: Vec<&'a AttemptRow>,
        slots: &[(Vec<u8>, i32)],
    ) -> Result<Vec<&'a AttemptRow>, StoreError> {
        let slots: HashSet<Slot<'_>> = slots.iter().map(|(node_id, seq)| (&node_id[..], *seq)).collect();
        rows.retain(|row| slots.contains(&row.slot()));
        if self.is_postgres() {
            for row in rows.iter().filter(|row| row.is_a_correction()) {
                self.fetch::<()>(SUPERSEDE_AND_QUEUE, &row.supersede_parameters(), Plan::Kept).await?;
            }
        }
        Ok(rows)
    }
}
