//! Reads a short stretch of each of many nodes' logs.

use super::Request;
use crate::domain::key::Id;
use crate::store::StoreError;
use crate::store::connection::{Connection, Plan};
use crate::store::row::{RecordRow, SELECT_RECORDS, record_columns};
use crate::store::statement::Parameter::{Bytes, Integer};

/// For each node. A longer log must not hold up the others' reads.
pub(in crate::store) const READ_LIMIT: usize = 64;

pub(in crate::store) struct Read {
    pub workflow_id: Id,
    pub node_id: Id,
    pub from_seq: i64,
}

#[derive(sqlx::FromRow)]
struct Found {
    /// The request's place in the batch, from 1.
    request: i64,
    #[sqlx(flatten)]
    record: RecordRow,
}

impl Request for Read {
    type Reply = Vec<RecordRow>;

    async fn run(connection: &mut Connection, requests: &[Self]) -> Result<Vec<Vec<RecordRow>>, StoreError> {
        let mut replies: Vec<Vec<RecordRow>> = requests.iter().map(|_| Vec::new()).collect();
        connection.begin_if_pooled().await?;
        match connection {
            Connection::Postgres(session) if !session.is_sharded => {
                let sql = concat!(
                    "SELECT request, found.* FROM unnest($1, $2, $3) WITH ORDINALITY \
                     AS wanted (workflow_id, node_id, from_seq, request), LATERAL (SELECT ",
                    record_columns!(),
                    " FROM attempts WHERE workflow_id = wanted.workflow_id AND node_id = wanted.node_id \
                     AND seq >= wanted.from_seq ORDER BY seq LIMIT $4) AS found ORDER BY request, seq"
                );
                let query = sqlx::query_as::<_, Found>(sql)
                    .bind(requests.iter().map(|request| request.workflow_id).collect::<Vec<_>>())
                    .bind(requests.iter().map(|request| request.node_id).collect::<Vec<_>>())
                    .bind(requests.iter().map(|request| request.from_seq).collect::<Vec<_>>())
                    .bind(READ_LIMIT as i64);
                for found in query.fetch_all(&mut session.connection).await? {
                    if let Some(reply) = replies.get_mut(found.request as usize - 1) {
                        reply.push(found.record);
                    }
                }
            }
            _ => {
                for (Self { workflow_id, node_id, from_seq }, reply) in requests.iter().zip(&mut replies) {
                    let parameters =
                        [Bytes(workflow_id), Bytes(node_id), Integer(*from_seq), Integer(READ_LIMIT as i64)];
                    *reply = connection.fetch(SELECT_RECORDS, &parameters, Plan::Kept).await?;
                }
            }
        }
        connection.commit_if_pooled().await?;
        Ok(replies)
    }
}
