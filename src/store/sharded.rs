//! The verdict's writes where Citus has distributed the tables by workflow.
//!
//! Citus sends a statement that names one workflow straight to its shard, and takes ten times as long over any other.
//! So a batch is still one transaction here, but each row has statements of its own.

use sqlx::PgConnection;

use super::StoreError;
use super::connection::{Connection, Plan};
use super::row::AttemptRow;
use super::statement::Parameter::{Bytes, Integer};

const INSERT: &str = "INSERT INTO attempts ({columns}) {rows} ON CONFLICT DO NOTHING RETURNING seq";
const SUPERSEDE: &str = "UPDATE attempts SET superseded = TRUE WHERE workflow_id = $1 AND node_id = $2 \
    AND seq >= $3 AND seq < $4 AND first_seq = $3 AND NOT superseded RETURNING seq";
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
    let workflow_id = Bytes(&row.workflow_id);
    let node_id = Bytes(&row.node_id);
    if row.is_a_correction() {
        let parameters = [workflow_id, node_id, Integer(row.first_seq.into()), Integer(row.seq.into())];
        changed.extend(connection.fetch::<(i32,)>(SUPERSEDE, &parameters, Plan::Kept).await?);
    }
    for (seq,) in changed {
        connection.fetch::<()>(QUEUE, &[workflow_id, node_id, Integer(seq.into())], Plan::Kept).await?;
    }
    Ok(true)
}
