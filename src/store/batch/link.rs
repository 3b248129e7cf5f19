//! A writer's own connection, and the two statements of a batch in each database's dialect.

use std::collections::HashSet;

use sqlx::{Connection, PgConnection, SqliteConnection};

use crate::domain::key::Id;
use crate::store::database::Database;
use crate::store::row::{Ids, NewRow, columns};

pub(super) enum Link {
    Postgres(Box<PgConnection>),
    Sqlite(SqliteConnection),
}

/// Evaluates to the node's id if the row's slot was free.
macro_rules! insert_one {
    ($row:expr, $connection:expr) => {{
        let sql = concat!(
            "INSERT INTO attempts (",
            columns!(),
            ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17) \
             ON CONFLICT DO NOTHING"
        );
        let row: &NewRow<'_> = $row;
        let query = sqlx::query(sql).bind(&row.ids.0[..]).bind(&row.ids.1[..]);
        let query = row.times().into_iter().fold(query, |query, time| query.bind(time));
        let query = row.numbers().into_iter().fold(query, |query, number| query.bind(number));
        let query = row.texts().into_iter().fold(query, |query, text| query.bind(text));
        (query.execute($connection).await?.rows_affected() > 0).then(|| row.ids.1.to_vec())
    }};
}

impl Link {
    pub(super) async fn open(database: &Database) -> Result<Self, sqlx::Error> {
        Ok(match database {
            Database::Postgres(pool) => {
                let mut connection = pool.acquire().await?.detach();
                // A plan made while the table was nearly empty would otherwise go on scanning it as it grows.
                sqlx::raw_sql("SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan")
                    .execute(&mut connection)
                    .await?;
                Self::Postgres(Box::new(connection))
            }
            Database::Sqlite(pool) => Self::Sqlite(pool.acquire().await?.detach()),
        })
    }

    pub(super) async fn close(self) {
        _ = match self {
            Self::Postgres(connection) => connection.close().await,
            Self::Sqlite(connection) => connection.close().await,
        };
    }

    /// The records of these nodes, each with its node's id.
    pub(super) async fn read(&mut self, nodes: &[Ids]) -> Result<Vec<(Vec<u8>, String)>, sqlx::Error> {
        match self {
            Self::Postgres(connection) => {
                // OFFSET keeps it one index probe for each node.
                let sql = "SELECT wanted.node_id, found.record FROM unnest($1::bytea[], $2::bytea[]) AS wanted (workflow_id, node_id), \
                    LATERAL (SELECT record FROM attempts WHERE workflow_id = wanted.workflow_id AND node_id = wanted.node_id OFFSET 0) AS found";
                let (workflows, nodes): (Vec<Id>, Vec<Id>) = nodes.iter().copied().unzip();
                sqlx::query_as(sql).bind(workflows).bind(nodes).fetch_all(&mut **connection).await
            }
            Self::Sqlite(connection) => {
                let mut records = Vec::new();
                for (workflow, node) in nodes {
                    let query =
                        sqlx::query_as("SELECT node_id, record FROM attempts WHERE workflow_id = $1 AND node_id = $2");
                    records.extend(query.bind(&workflow[..]).bind(&node[..]).fetch_all(&mut *connection).await?);
                }
                Ok(records)
            }
        }
    }

    /// Commits the rows whose slots are free, and returns their nodes' ids.
    pub(super) async fn append(&mut self, rows: &[NewRow<'_>]) -> Result<HashSet<Vec<u8>>, sqlx::Error> {
        match self {
            // Setting up seventeen arrays takes Postgres longer than inserting one row.
            Self::Postgres(connection) if rows.len() == 1 => {
                Ok(insert_one!(&rows[0], &mut **connection).into_iter().collect())
            }
            Self::Postgres(connection) => {
                let sql = concat!(
                    "INSERT INTO attempts (",
                    columns!(),
                    ") SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::int8[], $4::int8[], \
                     $5::int4[], $6::int4[], $7::int4[], $8::int4[], $9::text[], $10::text[], $11::text[], $12::text[], \
                     $13::text[], $14::text[], $15::text[], $16::text[], $17::text[]) ON CONFLICT DO NOTHING RETURNING node_id"
                );
                let (workflows, nodes): (Vec<Id>, Vec<Id>) = rows.iter().map(|row| row.ids).unzip();
                let query = sqlx::query_scalar(sql).bind(workflows).bind(nodes);
                let query = transpose(rows.iter().map(NewRow::times))
                    .into_iter()
                    .fold(query, |query, column| query.bind(column));
                let query = transpose(rows.iter().map(NewRow::numbers))
                    .into_iter()
                    .fold(query, |query, column| query.bind(column));
                let query = transpose(rows.iter().map(NewRow::texts))
                    .into_iter()
                    .fold(query, |query, column| query.bind(column));
                Ok(query.fetch_all(&mut **connection).await?.into_iter().collect())
            }
            Self::Sqlite(connection) => {
                let (mut transaction, mut written) = (connection.begin_with("BEGIN IMMEDIATE").await?, HashSet::new());
                for row in rows {
                    written.extend(insert_one!(row, &mut *transaction));
                }
                transaction.commit().await?;
                Ok(written)
            }
        }
    }
}

fn transpose<T, const N: usize>(rows: impl ExactSizeIterator<Item = [T; N]>) -> [Vec<T>; N] {
    let mut columns = std::array::from_fn(|_| Vec::with_capacity(rows.len()));
    rows.for_each(|row| columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value)));
    columns
}
