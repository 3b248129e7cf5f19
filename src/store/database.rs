//! Runs one statement on either database, within a deadline.

use std::sync::Arc;

use sqlx::{SqlSafeStr, Sqlite};
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Plan};
use super::pools::{DEADLINE, LONG_DEADLINE, Pools, Purpose};
use super::postgres::{BEGIN_POOLED, Postgres};
use super::statement::{Parameter, Row, bound};
use super::{StoreError, sqlite};

#[derive(Clone)]
pub(super) enum Database {
    Postgres(Arc<Postgres>),
    Sqlite(Pools<Sqlite>),
}

impl Database {
    /// Also returns a connection to migrate on.
    pub(super) async fn open(url: &str, is_pooled: bool) -> Result<(Self, Connection), StoreError> {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => {
                let (postgres, session) = Postgres::open(url, is_pooled).await?;
                Ok((Self::Postgres(postgres.into()), Connection::Postgres(session.into())))
            }
            Some("sqlite") if is_pooled => {
                Err(StoreError::Misconfigured("--database-pooled is for Postgres; give a postgres:// URL".into()))
            }
            Some("sqlite") => {
                let database = Self::Sqlite(sqlite::open(url).await?);
                let connection = database.dedicated_connection().await?;
                Ok((database, connection))
            }
            _ => Err(StoreError::Misconfigured("--database must start with postgres:// or sqlite://".into())),
        }
    }

    async fn dedicated_connection(&self) -> Result<Connection, StoreError> {
        Ok(match self {
            Self::Postgres(postgres) => Connection::Postgres(postgres.session().await?.into()),
            Self::Sqlite(pools) => Connection::Sqlite(pools.calls.acquire().await?.detach()),
        })
    }

    /// For a task that keeps a connection of its own: that one, unless it has none or the primary has moved.
    pub(super) async fn renewed(&self, kept: Option<Connection>) -> Result<Connection, StoreError> {
        let is_current = |connection: &Connection| match (self, connection) {
            (Self::Postgres(postgres), Connection::Postgres(session)) => postgres.is_current(session),
            _ => true,
        };
        match kept.filter(is_current) {
            Some(connection) => Ok(connection),
            None => self.dedicated_connection().await,
        }
    }

    pub(super) async fn fetch<T: Row>(
        &self,
        sql: &'static str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.query(sql, parameters, Purpose::Call, Plan::Kept).await
    }

    /// For a table whose size swings so widely that no plan should be kept.
    pub(super) async fn fetch_once<T: Row>(&self, sql: &'static str) -> Result<Vec<T>, StoreError> {
        self.query(sql, &[], Purpose::Call, Plan::Fresh).await
    }

    /// For a statement of retryd's own work that may take long.
    pub(super) async fn fetch_slowly<T: Row>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.query(sql, parameters, Purpose::LongCall, Plan::Fresh).await
    }

    /// For lists and reports. It is planned anew each time, since the best plan depends on its window.
    pub(super) async fn scan<T: Row>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.query(sql, parameters, Purpose::Reader, Plan::Fresh).await
    }

    async fn query<T: Row>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
        purpose: Purpose,
        plan: Plan,
    ) -> Result<Vec<T>, StoreError> {
        let deadline = Instant::now() + if purpose == Purpose::Call { DEADLINE } else { LONG_DEADLINE };
        macro_rules! on {
            ($pools:expr, $needs_a_transaction:expr) => {{
                let query = bound!(sql, parameters).persistent(plan == Plan::Kept);
                let mut connection = Lent { connection: Some($pools.of(purpose).acquire().await?) };
                let rows = timeout_at(deadline, async {
                    let connection = connection.get()?;
                    if $needs_a_transaction {
                        sqlx::raw_sql(BEGIN_POOLED).execute(&mut *connection).await?;
                    }
                    let rows = query.fetch_all(&mut *connection).await?;
                    if $needs_a_transaction {
                        sqlx::raw_sql("COMMIT").execute(connection).await?;
                    }
                    Ok::<_, sqlx::Error>(rows)
                })
                .await??;
                connection.give_back();
                Ok(rows)
            }};
        }
        match self {
            Self::Postgres(postgres) => on!(postgres.pools(), postgres.is_pooled),
            Self::Sqlite(pools) => on!(pools, false),
        }
    }

    pub(super) async fn close(&self) {
        match self {
            Self::Postgres(postgres) => postgres.pools().close().await,
            Self::Sqlite(pools) => pools.close().await,
        }
    }
}

/// A pool's connection, which goes back only after a success. After anything else it may be in a transaction, or be
/// waiting for a reply that never comes.
struct Lent<D: sqlx::Database> {
    connection: Option<sqlx::pool::PoolConnection<D>>,
}

impl<D: sqlx::Database> Lent<D> {
    fn get(&mut self) -> Result<&mut D::Connection, sqlx::Error> {
        self.connection.as_deref_mut().ok_or(sqlx::Error::PoolClosed)
    }

    fn give_back(mut self) {
        self.connection = None;
    }
}

impl<D: sqlx::Database> Drop for Lent<D> {
    fn drop(&mut self) {
        drop(self.connection.take().map(sqlx::pool::PoolConnection::detach));
    }
}
