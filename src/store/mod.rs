//! All SQL. The store keeps what it is given and decides nothing.
//!
//! Each node has a log of records, and a record's slot in it is part of the primary key: of two writers that decided
//! on the same history, one finds its slot taken. A call returns only after its write is committed, and within a
//! deadline whatever the database does. Lists and reports read the `index`, which is derived from the logs apart from
//! the verdicts. Postgres and SQLite behave alike, and share nearly every statement.

mod attempts;
mod batch;
mod category;
mod connection;
mod database;
mod deletion;
mod documents;
mod earlier_runs;
mod error;
mod filter;
mod format1;
mod index;
mod lists;
mod migrate;
mod names;
mod outbox;
mod pools;
mod postgres;
mod reports;
mod row;
mod sharded;
mod sqlite;
mod statement;
mod url;
mod workflows;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::SqlSafeStr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use attempts::Record;
pub use documents::Document;
pub use error::StoreError;
pub use filter::{AttemptFilter, Scope};
pub use lists::{AttemptPage, ListedAttempt, Position};
pub use outbox::DueMessage;
pub use reports::Trend;
pub use workflows::{NodeSummary, WorkflowSummary};

use self::batch::Batchers;
use self::database::Database;
use self::index::Indexer;
use self::pools::{LONG_DEADLINE, READER_CONNECTIONS};
use self::statement::{OwnedParameter, Parameter, Row};

/// Replicas seldom share a row of `health_checks`, and restarts leave no more than these.
const HEALTH_ROWS: u64 = 256;

pub struct Store {
    database: Database,
    batchers: Batchers,
    indexer: Indexer,
    /// The readers' places, each held until its query has ended, even if its caller has left.
    readers: Arc<Semaphore>,
    /// A search for a part of a name reads far more than it returns, so those get only some of the readers' places.
    searches: Arc<Semaphore>,
    health_row: i64,
    /// A verdict was committed since health was last checked.
    has_stored: AtomicBool,
}

impl Store {
    /// Connects and migrates. Safe when several replicas do so at once.
    pub async fn open(url: &str, is_pooled: bool) -> Result<Self, StoreError> {
        let (database, connection) = Database::open(url, is_pooled).await?;
        let has_converted = migrate::migrate(connection).await?;
        let store = Self {
            batchers: Batchers::start(&database),
            indexer: Indexer::default(),
            readers: Semaphore::new(READER_CONNECTIONS as usize).into(),
            searches: Semaphore::new(READER_CONNECTIONS as usize / 2).into(),
            health_row: (RandomState::new().hash_one(()) % HEALTH_ROWS) as i64,
            has_stored: AtomicBool::new(false),
            database,
        };
        if has_converted {
            tracing::info!("indexing the converted attempts");
            store.index_everything().await?;
        }
        Ok(store)
    }

    /// Commits a write, unless a verdict just has. If that fails, it looks for another primary.
    pub async fn check_health(&self) -> Result<(), StoreError> {
        if self.has_stored.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let sql = "INSERT INTO health_checks (id, passed) VALUES ($1, 1) \
            ON CONFLICT (id) DO UPDATE SET passed = health_checks.passed + 1";
        let outcome = self.database.fetch::<()>(sql, &[Parameter::Integer(self.health_row)]).await;
        if let (Err(_), Database::Postgres(postgres)) = (&outcome, &self.database) {
            postgres.follow_the_primary().await;
        }
        outcome.map(drop)
    }

    /// False once a writer has died, which only a new process mends.
    pub fn can_write(&self) -> bool {
        self.batchers.are_running()
    }

    /// Leaves an SQLite database whole in its one file.
    pub async fn close(&self) {
        self.batchers.stop();
        self.indexer.close().await;
        self.database.close().await;
    }

    /// A frozen database must fail a long query as soon as it fails any other call.
    async fn ping(&self) -> Result<(), StoreError> {
        self.database.fetch::<()>("SELECT revision FROM documents LIMIT 1", &[]).await.map(drop)
    }

    /// Runs a reader's query.
    async fn scan<T: Row + 'static>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        self.scan_holding(vec![place_in(&self.readers).await?], sql, parameters).await
    }

    /// Runs a reader's query that looks for a part of a name.
    async fn search<T: Row + 'static>(
        &self,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        let places = vec![place_in(&self.searches).await?, place_in(&self.readers).await?];
        self.scan_holding(places, sql, parameters).await
    }

    /// A database goes on with a query whose caller has left, so its places stay taken.
    async fn scan_holding<T: Row + 'static>(
        &self,
        places: Vec<OwnedSemaphorePermit>,
        sql: impl SqlSafeStr,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        let database = self.database.clone();
        let sql = sql.into_sql_str();
        let parameters: Vec<_> = parameters.iter().map(OwnedParameter::from).collect();
        let query = tokio::spawn(async move {
            let _places = places;
            database.scan(sql, &parameters.iter().map(Parameter::from).collect::<Vec<_>>()).await
        });
        query.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

async fn place_in(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, StoreError> {
    let place = tokio::time::timeout(LONG_DEADLINE, Arc::clone(places).acquire_owned()).await?;
    place.map_err(|error| StoreError::Unavailable(error.to_string()))
}
