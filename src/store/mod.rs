//! All SQL. Postgres and SQLite share every statement but the batch's two, and behave alike.
//!
//! A call returns only after its write is committed, and within a deadline whatever the database does.

mod attempts;
mod batch;
mod connect;
mod database;
mod documents;
mod reports;
mod row;
mod throttles;
mod workflows;

use jiff::Timestamp;

pub use reports::{FailedStep, Scope};
pub use workflows::{NodeSummary, WorkflowSummary};

use self::batch::Writers;
use self::database::Database;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The write may or may not have happened; a repeat is safe.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    /// Only from `open`, and not worth trying again.
    #[error("{0}")]
    Misconfigured(String),
}

pub struct Store {
    database: Database,
    writers: Writers,
    /// A few connections of their own for long queries, which even once abandoned then hold up no other call.
    scans: Database,
}

impl Store {
    /// Connects and migrates. Safe when several replicas do so at once.
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let database = connect::open(url).await?;
        Ok(Self { writers: Writers::start(&database), scans: database.for_scans(), database })
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        self.database.run("SELECT version FROM documents LIMIT 1", &[]).await
    }

    /// False once a writer has died, which only a new process mends.
    pub fn can_write(&self) -> bool {
        self.writers.are_running()
    }

    /// Leaves an SQLite database whole in its one file.
    pub async fn close(&self) {
        self.writers.stop();
        self.scans.close().await;
        self.database.close().await;
    }

    async fn scan<T: database::Row>(
        &self,
        sql: &'static str,
        parameters: &[database::Parameter<'_>],
    ) -> Result<Vec<T>, StoreError> {
        // A frozen database must fail a report as soon as it fails any other call.
        self.ping().await?;
        self.scans.scan(sql, parameters).await
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for StoreError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Unavailable("it did not answer in time".into())
    }
}

fn time_of(microseconds: i64) -> Timestamp {
    Timestamp::from_microsecond(microseconds).unwrap_or_default()
}
