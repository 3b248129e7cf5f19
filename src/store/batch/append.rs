//! Adds records to their nodes' logs.

use std::collections::HashSet;

use super::Request;
use crate::store::connection::{Connection, Plan};
use crate::store::row::{AttemptRow, Slot, supersede};
use crate::store::{StoreError, sharded};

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

/// The reply says whether the row's slot was free.
pub(in crate::store) struct Append(pub AttemptRow);

impl Request for Append {
    type Reply = bool;

    async fn run(connection: &mut Connection, requests: &[Self]) -> Result<Vec<bool>, StoreError> {
        let rows: Vec<_> = requests.iter().map(|request| &request.0).collect();
        let is_one_statement =
            connection.is_postgres() && !connection.is_sharded() && !rows.iter().any(|row| row.is_a_correction());
        if is_one_statement && !connection.is_pooled() {
            return connection.insert(&rows).await;
        }
        connection.begin().await?;
        let written = connection.insert(&rows).await?;
        connection.commit().await?;
        Ok(written)
    }
}

impl Connection {
    /// Says for each row whether its slot was free. Of two for the same slot, the first has it.
    pub(in crate::store) async fn insert(&mut self, rows: &[&AttemptRow]) -> Result<Vec<bool>, StoreError> {
        // Sorted by key, or two replicas that write the same nodes in different orders deadlock.
        let mut distinct = rows.to_vec();
        distinct.sort_by(|a, b| a.key().cmp(&b.key()));
        distinct.dedup_by(|a, b| a.key() == b.key());
        let mut written: HashSet<_> = self.insert_distinct(distinct).await?.into_iter().map(AttemptRow::slot).collect();
        Ok(rows.iter().map(|row| written.remove(&row.slot())).collect())
    }

    /// Returns those whose slots were free.
    async fn insert_distinct<'a>(&mut self, mut rows: Vec<&'a AttemptRow>) -> Result<Vec<&'a AttemptRow>, StoreError> {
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
        let slots: Vec<(Vec<u8>, i32)> = self.with_rows(sql, rows.iter().copied(), Plan::Kept).await?;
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
