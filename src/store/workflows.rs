//! Lists workflows and their nodes.

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::category::kind_is;
use super::names::containing;
use super::statement::Parameter::{Bytes, Integer, Text};
use super::statement::Parameters;
use super::statement::time_of;
use super::{Scope, Store, StoreError};
use crate::domain::NodeKey;
use crate::domain::fleet::Search;

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct WorkflowSummary {
    pub id: Vec<u8>,
    pub namespace: String,
    pub workflow: String,
    pub attempts: i64,
    pub failures: i64,
    updated_at: i64,
}

impl WorkflowSummary {
    /// When its latest attempt was stored.
    pub fn updated_at(&self) -> Timestamp {
        time_of(self.updated_at)
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct NodeSummary {
    pub id: Vec<u8>,
    pub node: String,
    pub attempts: i64,
    pub failures: i64,
}

macro_rules! node_summaries {
    ($rest:literal) => {
        concat!(
            "SELECT node_id AS id, min(node) AS node, count(*) AS attempts, \
             count(*) FILTER (WHERE ",
            kind_is!(failure),
            ") AS failures FROM attempts WHERE workflow_id = $1 AND NOT superseded ",
            $rest
        )
    };
}

impl Store {
    /// By id, from after `after`. An empty namespace or search is no filter.
    pub async fn workflows(
        &self,
        cluster: &str,
        namespace: &str,
        search: &Search,
        after: &[u8],
        limit: i64,
    ) -> Result<Vec<WorkflowSummary>, StoreError> {
        let scope = Scope { cluster: cluster.into(), namespace: namespace.into(), ..Scope::default() };
        let pattern = containing(search.text());
        let mut parameters = Parameters::default();
        let in_range =
            format!("{} AND workflow_id > {}", scope.conditions("", &mut parameters), parameters.bind(Bytes(after)));
        let listing = |chosen: String| {
            AssertSqlSafe(format!(
                "SELECT workflow_id AS id, namespace, workflow, attempts, failures, updated_at FROM workflows \
                 WHERE {chosen} ORDER BY workflow_id LIMIT {limit}"
            ))
        };
        if search.text().is_empty() {
            return self.scan(listing(in_range), &parameters.0).await;
        }
        // Materialised, or a rare text is looked for in index order, which reads the table at random.
        let matching = format!(
            "workflow_id IN (WITH found AS MATERIALIZED (SELECT workflow_id FROM attempt_index WHERE {in_range} \
             AND names LIKE {} ESCAPE '!') SELECT DISTINCT workflow_id FROM found ORDER BY workflow_id LIMIT {limit})",
            parameters.bind(Text(&pattern))
        );
        self.search(listing(matching), &parameters.0).await
    }

    /// The nodes of the key's workflow, by id, from after `after`.
    pub async fn nodes(&self, key: &NodeKey, after: &[u8], limit: i64) -> Result<Vec<NodeSummary>, StoreError> {
        let sql = node_summaries!("AND node_id > $2 GROUP BY node_id ORDER BY node_id LIMIT $3");
        self.ping().await?;
        self.scan(sql, &[Bytes(&key.workflow_id()), Bytes(after), Integer(limit)]).await
    }

    /// The same by path, with those that failed most on top.
    pub async fn worst_nodes(&self, key: &NodeKey, skipped: u32, limit: i64) -> Result<Vec<NodeSummary>, StoreError> {
        let sql = node_summaries!("GROUP BY node_id ORDER BY 4 DESC, 2 LIMIT $2 OFFSET $3");
        self.ping().await?;
        self.scan(sql, &[Bytes(&key.workflow_id()), Integer(limit), Integer(skipped.into())]).await
    }

    /// The paths of those that have had a failure. It is for retryd's own work, and leaves the readers' connections alone.
    pub async fn failing_nodes(&self, key: &NodeKey) -> Result<Vec<String>, StoreError> {
        let sql = concat!(
            "SELECT DISTINCT node FROM attempts WHERE workflow_id = $1 AND NOT superseded AND ",
            kind_is!(failure)
        );
        let rows: Vec<(String,)> = self.database.fetch_slowly(sql, &[Bytes(&key.workflow_id())]).await?;
        Ok(rows.into_iter().map(|(node,)| node).collect())
    }

    pub async fn count_attempts(&self, key: &NodeKey) -> Result<u32, StoreError> {
        let sql = node_summaries!("AND node_id = $2 GROUP BY node_id");
        let node = self.scan::<NodeSummary>(sql, &[Bytes(&key.workflow_id()), Bytes(&key.node_id())]).await?.pop();
        Ok(node.map_or(0, |node| node.attempts as u32))
    }
}
