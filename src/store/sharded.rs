//! The verdict's writes where Citus has distributed the tables by workflow.
//!
//! Citus sends a statement that names one workflow straight to its shard, and takes ten times as long over any other.
//! So a batch is still one transaction here, but each row has statements of its own.

use super::StoreError;
use super::connection::{Connection, Plan};
use super::row::{AttemptRow, supersede};
use super::statement::Parameter::{Bytes, Integer};

const INSERT: &str = "INSERT INTO attempts ({columns}) {rows} ON CONFLICT DO NOTHING RETURNING seq";
const SUPERSEDE: &str = concat!(supersede!(), " RETURNING seq");
const QUEUE: &str = "INSERT INTO index_queue (workflow_id, node_id, seq) VALUES ($1, $2, $3)";

/// Within a transaction. Returns whether the row's slot was free.
pub(super) async fn insert(connection: &mut Connection, row: &AttemptRow) -> Result<bool, StoreError> {
    let mut changed: Vec<(i32,)> = connection.with_rows(INSERT, [row], Plan::Kept).await?;
    if changed.is_empty() {
        return Ok(false);
    }
    if row.is_a_correction() {
        changed.extend(connection.fetch::<(i32,)>(SUPERSEDE, &row.supersede_parameters(), Plan::Kept).await?);
    }
    for (seq,) in changed {
        let slot = [Bytes(&row.workflow_id), Bytes(&row.node_id), Integer(seq.into())];
        connection.fetch::<()>(QUEUE, &slot, Plan::Kept).await?;
    }
    Ok(true)
}
