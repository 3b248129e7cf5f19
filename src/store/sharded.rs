//! The verdict's writes where Citus has distributed the tables by workflow.
//!
//! Citus sends a statement that names one workflow straight to its shard, and takes ten times as long over any other.
//! So a batch is still one transaction here, but each row has statements of its own.

use sqlx::PgConnection;

use super::StoreError;
use super::connection::{Connection, Plan};
use super::row::{AttemptRow, supersede};
use super::statement::Parameter::{Bytes, Integer};

const INSERT: &str = "INSERT INTO attempts ({columns}) {rows} ON CONFLICT DO NOTHING RETURNING seq";
const SUPERSEDE: &str = concat!(supersede!(), " RETURNING seq");
const QUEUE: &str = "INSERT INTO index_queue (workflow_id, node_id, seq) VALUES ($1, $2, $3)";

/// Asked for each new connection, so the tables may be distributed while retryd runs.
pub(super) async fn is_sharded(connection: &mut PgConnection) -> Result<bool, StoreError> {
    let has_citus = "SELECT 1 WHERE to_regclass('pg_dist_partition') IS NOT NULL";
    let has_shards = "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = 'attempts'::regclass";
    Ok(!sqlx::raw_sql(has_citus).fetch_all(&mut *connection).await?.is_empty()
        && !sqlx::raw_sql(has_shards).fetch_all(connection).await?.is_empty())
}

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
