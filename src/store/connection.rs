//! One connection, outside the pools, for transactions and batches. Its user sets the deadlines, and drops it after an
//! error, which rolls back whatever was begun.

use std::fmt::Write;

use sqlx::error::BoxDynError;
use sqlx::postgres::PgArguments;
use sqlx::{Arguments, AssertSqlSafe, Connection as _, SqlSafeStr, SqliteConnection};

use super::StoreError;
use super::postgres::Session;
use super::statement::{Columns, Parameter, Row, bound};

pub(super) enum Connection {
    Postgres(Box<Session>),
    Sqlite(SqliteConnection),
}

/// Work at which replicas take turns, a transaction at a time.
#[derive(Clone, Copy)]
pub(super) enum Lock {
    Schema,
    Index,
    Notices,
}

/// Whether a statement's plan is worth keeping, where a session lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    Kept,
    Fresh,
}

impl Lock {
    pub(super) fn statement(self) -> &'static str {
        match self {
            // A role's own time-outs must not end the wait for another replica's turn.
            Self::Schema => {
                "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; \
                 SET LOCAL idle_in_transaction_session_timeout = '1min'; SELECT pg_advisory_xact_lock(hashtext('retryd schema'))"
            }
            Self::Index => {
                "SET LOCAL idle_in_transaction_session_timeout = '10s'; \
                 SELECT pg_advisory_xact_lock(hashtext('retryd index'))"
            }
            Self::Notices => {
                "SET LOCAL idle_in_transaction_session_timeout = '10s'; \
                 SELECT pg_advisory_xact_lock(hashtext('retryd notices'))"
            }
        }
    }
}

impl Connection {
    pub(super) fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub(super) fn is_pooled(&self) -> bool {
        matches!(self, Self::Postgres(session) if session.is_pooled)
    }

    pub(super) fn is_sharded(&self) -> bool {
        matches!(self, Self::Postgres(session) if session.is_sharded)
    }

    pub(super) async fn execute(&mut self, sql: &'static str) -> Result<(), StoreError> {
        match self {
            Self::Postgres(session) => sqlx::raw_sql(sql).execute(&mut session.connection).await.map(drop)?,
            Self::Sqlite(connection) => sqlx::raw_sql(sql).execute(connection).await.map(drop)?,
        }
        Ok(())
    }

    /// Begins a transaction that may write.
    pub(super) async fn begin(&mut self) -> Result<(), StoreError> {
        let sql = match self {
            Self::Postgres(session) => session.begin(),
            Self::Sqlite(_) => "BEGIN IMMEDIATE",
        };
        self.execute(sql).await
    }

    /// SQLite has one lock for all writers.
    pub(super) async fn begin_under(&mut self, lock: Lock) -> Result<(), StoreError> {
        self.begin().await?;
        if self.is_postgres() { self.execute(lock.statement()).await } else { Ok(()) }
    }

    pub(super) async fn commit(&mut self) -> Result<(), StoreError> {
        self.execute("COMMIT").await
    }

    /// These two go around reads, which need a transaction only to keep their session.
    pub(super) async fn begin_if_pooled(&mut self) -> Result<(), StoreError> {
        if self.is_pooled() { self.begin().await } else { Ok(()) }
    }

    pub(super) async fn commit_if_pooled(&mut self) -> Result<(), StoreError> {
        if self.is_pooled() { self.commit().await } else { Ok(()) }
    }

    pub(super) async fn fetch<T: Row>(
        &mut self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
        plan: Plan,
    ) -> Result<Vec<T>, StoreError> {
        Ok(match self {
            Self::Postgres(session) => {
                bound!(sql, parameters).persistent(plan == Plan::Kept).fetch_all(&mut session.connection).await?
            }
            Self::Sqlite(connection) => bound!(sql, parameters).fetch_all(connection).await?,
        })
    }

    /// Runs a statement in which `{rows}` stands for a query that gives these rows, and `{columns}` for their columns.
    /// SQLite runs it once for each row, which within a transaction is as quick.
    pub(super) async fn with_rows<'r, R: Columns + 'r, T: Row>(
        &mut self,
        template: &'static str,
        rows: impl IntoIterator<Item = &'r R>,
        plan: Plan,
    ) -> Result<Vec<T>, StoreError> {
        let rows: Vec<_> = rows.into_iter().collect();
        let rows = rows.as_slice();
        match (self, rows) {
            (_, []) => Ok(Vec::new()),
            (Self::Postgres(session), _) => {
                let (sql, arguments) = for_postgres(template, rows);
                let query = sqlx::query_as_with(AssertSqlSafe(sql), arguments.map_err(sqlx::Error::Encode)?);
                Ok(query.persistent(plan == Plan::Kept).fetch_all(&mut session.connection).await?)
            }
            (Self::Sqlite(connection), _) => {
                let sql = filled_in::<R>(template, "SELECT ", " WHERE TRUE");
                let mut results = Vec::new();
                for row in rows {
                    let arguments = row.sqlite_values().map_err(sqlx::Error::Encode)?;
                    let query = sqlx::query_as_with(AssertSqlSafe(sql.as_str()), arguments);
                    results.extend(query.fetch_all(&mut *connection).await?);
                }
                Ok(results)
            }
        }
    }

    /// The same on Postgres alone, with a list of numbers for which `{extra}` stands.
    pub(super) async fn with_rows_and<R: Columns, T: Row>(
        &mut self,
        template: &'static str,
        rows: &[&R],
        extra: Vec<i64>,
    ) -> Result<Vec<T>, StoreError> {
        let Self::Postgres(session) = self else { return Err(StoreError::Refused("this is for Postgres".into())) };
        let (sql, arguments) = for_postgres(template, rows);
        let sql = sql.replace("{extra}", &format!("${}", R::NAMES.len() + 1));
        let mut arguments = arguments.map_err(sqlx::Error::Encode)?;
        arguments.add(extra).map_err(sqlx::Error::Encode)?;
        Ok(sqlx::query_as_with(AssertSqlSafe(sql), arguments).fetch_all(&mut session.connection).await?)
    }

    pub(super) async fn has_table(&mut self, name: &str) -> Result<bool, StoreError> {
        let sql = match self {
            Self::Postgres(_) => "SELECT 1 WHERE to_regclass($1) IS NOT NULL",
            Self::Sqlite(_) => "SELECT 1 FROM sqlite_master WHERE name = $1",
        };
        Ok(!self.fetch::<()>(sql, &[Parameter::Text(name)], Plan::Fresh).await?.is_empty())
    }

    pub(super) async fn close(self) {
        _ = match self {
            Self::Postgres(session) => session.connection.close().await,
            Self::Sqlite(connection) => connection.close().await,
        };
    }
}

fn for_postgres<R: Columns>(template: &str, rows: &[&R]) -> (String, Result<PgArguments, BoxDynError>) {
    match rows {
        // Setting up the arrays takes Postgres longer than one row does.
        [row] => (filled_in::<R>(template, "VALUES (", ")"), row.postgres_values()),
        _ => (filled_in::<R>(template, "SELECT * FROM unnest(", ")"), R::postgres_arrays(rows)),
    }
}

fn filled_in<R: Columns>(template: &str, before: &str, after: &str) -> String {
    let mut rows = format!("{before}$1");
    for number in 2..=R::NAMES.len() {
        _ = write!(rows, ", ${number}");
    }
    template.replace("{columns}", &R::NAMES.join(", ")).replace("{rows}", &(rows + after))
}
