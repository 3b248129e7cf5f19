//! Runs one statement on either database, within a deadline. Users' text reaches SQL only as a parameter.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, PgPool, Pool, SqlSafeStr, SqlitePool};

use super::StoreError;

/// Short enough for a call to fail within five seconds.
pub(super) const DEADLINE: Duration = Duration::from_secs(3);
const SCAN_DEADLINE: Duration = Duration::from_secs(25);
const SCAN_CONNECTIONS: u32 = 4;

#[derive(Clone)]
pub(super) enum Database {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

#[derive(Clone, Copy)]
pub(super) enum Parameter<'a> {
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl From<Timestamp> for Parameter<'_> {
    fn from(time: Timestamp) -> Self {
        Self::Integer(time.as_microsecond())
    }
}

pub(super) trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

impl Database {
    /// A second, small pool on the same database, for which callers wait longer.
    pub(super) fn for_scans(&self) -> Self {
        fn small<D: sqlx::Database>(pool: &Pool<D>) -> Pool<D> {
            let options = pool.options().clone().max_connections(SCAN_CONNECTIONS).acquire_timeout(SCAN_DEADLINE);
            options.connect_lazy_with(pool.connect_options().as_ref().clone())
        }
        match self {
            Self::Postgres(pool) => Self::Postgres(small(pool)),
            Self::Sqlite(pool) => Self::Sqlite(small(pool)),
        }
    }

    pub(super) async fn fetch<T: Row>(
        &self,
        sql: &'static str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.query(sql, parameters, DEADLINE, true).await
    }

    pub(super) async fn run(&self, sql: &'static str, parameters: &[Parameter<'_>]) -> Result<(), StoreError> {
        self.fetch::<()>(sql, parameters).await.map(drop)
    }

    /// For a statement that may take long. It is planned anew each time, since the best plan depends on its window.
    pub(super) async fn scan<T: Row>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.query(sql, parameters, SCAN_DEADLINE, false).await
    }

    async fn query<T: Row>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
        allowed: Duration,
        keep_plan: bool,
    ) -> Result<Vec<T>, StoreError> {
        let deadline = tokio::time::Instant::now() + allowed;
        macro_rules! on {
            ($pool:expr) => {{
                let query = parameters.iter().fold(sqlx::query_as(sql).persistent(keep_plan), |query, parameter| {
                    match *parameter {
                        Parameter::Integer(number) => query.bind(number),
                        Parameter::Text(text) => query.bind(text),
                        Parameter::Bytes(bytes) => query.bind(bytes),
                    }
                });
                let mut connection = $pool.acquire().await?;
                let rows = tokio::time::timeout_at(deadline, query.fetch_all(&mut *connection)).await;
                if rows.is_err() {
                    // Returned to the pool, it would hold its place while it waits for the lost reply.
                    drop(connection.detach());
                }
                Ok(rows??)
            }};
        }
        match self {
            Self::Postgres(pool) => on!(pool),
            Self::Sqlite(pool) => on!(pool),
        }
    }

    pub(super) async fn close(&self) {
        let closed = async {
            match self {
                Self::Postgres(pool) => pool.close().await,
                Self::Sqlite(pool) => pool.close().await,
            }
        };
        _ = tokio::time::timeout(Duration::from_secs(1), closed).await;
    }
}
