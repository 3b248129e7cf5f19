//! Reads which version of each of a cluster's documents is stored, once for all the placements that wait for it.

use std::collections::HashMap;
use std::sync::Arc;

use super::Request;
use crate::store::StoreError;
use crate::store::connection::{Connection, Plan};
use crate::store::statement::Parameter::Text;

pub(in crate::store) struct ReadRevisions {
    pub cluster: String,
}

#[derive(sqlx::FromRow)]
pub(in crate::store) struct RevisionRow {
    pub kind: String,
    pub revision: i64,
    pub confirmed_at: i64,
}

impl Request for ReadRevisions {
    type Reply = Arc<[RevisionRow]>;

    async fn run(connection: &mut Connection, requests: &[Self]) -> Result<Vec<Self::Reply>, StoreError> {
        let sql = "SELECT kind, revision, confirmed_at FROM documents WHERE cluster = $1";
        let mut read = HashMap::<&str, Self::Reply>::new();
        let mut replies = Vec::new();
        connection.begin_if_pooled().await?;
        for Self { cluster } in requests {
            let rows = match read.get(cluster.as_str()) {
                Some(rows) => Arc::clone(rows),
                None => connection.fetch(sql, &[Text(cluster)], Plan::Kept).await?.into(),
            };
            read.insert(cluster, Arc::clone(&rows));
            replies.push(rows);
        }
        connection.commit_if_pooled().await?;
        Ok(replies)
    }
}
