//! Deletes and expires whole workflows, and what is left of clusters that are no longer used.
//!
//! A `DELETE` does not see a record that is committed while it runs, though it removes the ones that that record follows.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;
use tokio::time::timeout;

use super::connection::{Connection, Plan};
use super::database::Database;
use super::statement::Parameter::{Bytes, Integer};
use super::statement::{Parameters, time_of};
use super::{Store, StoreError};
use crate::domain::NodeKey;
use crate::domain::time::minutes;

/// Few, so that no delete holds locks or fills the log for long.
const WORKFLOWS_PER_STEP: i64 = 50;
const IDS_PER_STATEMENT: usize = 1000;

/// The index may lag, so the log itself must show no attempt since the cutoff. The `+ 0` keeps the planner from finding a
/// maximum by walking the index of times.
const IS_AGED: &str = "workflow_id IN (WITH aged AS MATERIALIZED (SELECT workflow_id FROM workflows \
    WHERE updated_at > $1 AND updated_at <= $2 \
    AND (SELECT max(stored_at + 0) FROM attempts WHERE workflow_id = workflows.workflow_id) < $3) \
    SELECT workflow_id FROM aged)";

/// For a row of this table: its cluster has neither an inventory nor a workflow left.
macro_rules! is_of_an_idle_cluster {
    ($table:literal) => {
        concat!(
            "cluster NOT IN (SELECT cluster FROM documents WHERE kind = 'inventory') \
             AND NOT EXISTS (SELECT 1 FROM workflows WHERE workflows.cluster = ",
            $table,
            ".cluster)"
        )
    };
}

impl Store {
    /// Returns whether there was anything to delete.
    pub async fn delete_workflow(&self, key: &NodeKey) -> Result<bool, StoreError> {
        self.ping().await?;
        let parameters = [Bytes(&key.workflow_id())];
        let mut has_deleted = false;
        while !self.database.fetch_slowly::<()>(self.delete_where("workflow_id = $1"), &parameters).await?.is_empty() {
            has_deleted = true;
        }
        Ok(has_deleted)
    }

    /// When the last of the next few workflows after `after` was updated, of those that were before `cutoff`.
    pub async fn next_aged(&self, after: Timestamp, cutoff: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        let sql = "SELECT max(updated_at) FROM (SELECT updated_at FROM workflows WHERE updated_at > $1 AND updated_at < $2 \
            ORDER BY updated_at LIMIT $3) AS few";
        let parameters = [after.into(), cutoff.into(), Integer(WORKFLOWS_PER_STEP)];
        let last: Option<(Option<i64>,)> = self.database.fetch_slowly(sql, &parameters).await?.pop();
        Ok(last.and_then(|(time,)| time).map(time_of))
    }

    /// Deletes the workflows that were updated after `after` and up to `until`, and returns how many rows went. One that
    /// gets a new attempt meanwhile stays whole.
    pub async fn expire_workflows(
        &self,
        after: Timestamp,
        until: Timestamp,
        cutoff: Timestamp,
    ) -> Result<usize, StoreError> {
        let expire = async {
            let mut connection = self.database.renewed(None).await?;
            let parameters = [after.into(), until.into(), cutoff.into()];
            loop {
                connection.begin().await?;
                let deleted: Vec<(Vec<u8>,)> =
                    connection.fetch(self.delete_where(IS_AGED), &parameters, Plan::Fresh).await?;
                let workflows = deleted.iter().map(|(id,)| &id[..]).collect();
                if !any_is_left(&mut connection, workflows).await? {
                    connection.commit().await?;
                    connection.close().await;
                    return Ok(deleted.len());
                }
                connection.execute("ROLLBACK").await?;
            }
        };
        timeout(minutes(1), expire).await?
    }

    /// A statement that queues the rows for the indexer too, and returns each one's workflow.
    fn delete_where(&self, condition: &str) -> AssertSqlSafe<String> {
        let delete = format!("DELETE FROM attempts WHERE {condition} RETURNING workflow_id");
        AssertSqlSafe(match self.database {
            Database::Postgres(_) => format!(
                "WITH deleted AS ({delete}, node_id, seq) \
                 INSERT INTO index_queue (workflow_id, node_id, seq) SELECT * FROM deleted RETURNING workflow_id"
            ),
            Database::Sqlite(_) => delete,
        })
    }

    /// Deletes the buckets, hosts and documents that nothing has touched since `cutoff`.
    pub async fn expire_the_rest(&self, cutoff: Timestamp) -> Result<(), StoreError> {
        for sql in [
            "DELETE FROM throttles WHERE full_at < $1",
            "DELETE FROM documents WHERE kind IN ('inventory', 'usage') AND confirmed_at < $1",
            concat!("DELETE FROM documents WHERE confirmed_at < $1 AND ", is_of_an_idle_cluster!("documents")),
            "DELETE FROM host_lives WHERE removed_at BETWEEN 1 AND $1",
            concat!("DELETE FROM host_lives WHERE born_at < $1 AND ", is_of_an_idle_cluster!("host_lives")),
        ] {
            self.database.fetch_slowly::<()>(sql, &[cutoff.into()]).await?;
        }
        Ok(())
    }
}

async fn any_is_left(connection: &mut Connection, workflows: BTreeSet<&[u8]>) -> Result<bool, StoreError> {
    for some in Vec::from_iter(workflows).chunks(IDS_PER_STATEMENT) {
        let mut parameters = Parameters::default();
        let ids: Vec<_> = some.iter().map(|id| parameters.bind(Bytes(id))).collect();
        let sql = format!("SELECT seq FROM attempts WHERE workflow_id IN ({}) LIMIT 1", ids.join(", "));
        if !connection.fetch::<()>(AssertSqlSafe(sql), &parameters.0, Plan::Fresh).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
