//! What the passes of one spec tell of its next run. Each reading costs a few rows of an index, which may lag a second.

use std::time::Duration;

use super::category::kind_is;
use super::row::{RecordRow, record_columns};
use super::statement::Parameter::Integer;
use super::{Store, StoreError};
use crate::domain::history::Outgrown;

/// The parts of a parallel step may each need another amount.
const OUTGROWN_READ: i64 = 20;

impl Store {
    /// The longest first.
    pub async fn longest_passes(&self, fingerprint: i64, limit: usize) -> Result<Vec<Duration>, StoreError> {
        let sql = "SELECT run_ms FROM attempt_index WHERE fingerprint = $1 AND fingerprint <> 0 ORDER BY run_ms DESC LIMIT $2";
        let rows: Vec<(i64,)> = self.database.fetch(sql, &[Integer(fingerprint), Integer(limit as i64)]).await?;
        Ok(rows.into_iter().map(|(run_ms,)| Duration::from_millis(run_ms.unsigned_abs())).collect())
    }

    /// Of the latest passes that came after a kill with less memory.
    pub async fn outgrown(&self, fingerprint: i64) -> Result<Vec<Outgrown>, StoreError> {
        let sql = concat!(
            "SELECT ",
            record_columns!(),
            " FROM (SELECT workflow_id, node_id, seq FROM attempt_index WHERE fingerprint = $1 AND fingerprint <> 0 AND ",
            kind_is!(outgrown),
            " ORDER BY ended_at DESC LIMIT $2) AS latest JOIN attempts USING (workflow_id, node_id, seq)"
        );
        let rows: Vec<RecordRow> = self.database.fetch(sql, &[Integer(fingerprint), Integer(OUTGROWN_READ)]).await?;
        Ok(rows.iter().filter_map(|row| row.attempt().ok()?.answer.outgrown).map(|outgrown| *outgrown).collect())
    }
}
