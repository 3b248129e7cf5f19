//! Opens an SQLite file, durably.

use std::str::FromStr;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Sqlite};

use super::StoreError;
use super::pools::Pools;

pub(super) async fn open(url: &str) -> Result<Pools<Sqlite>, StoreError> {
    if url.contains(":memory:")
        || url.contains("mode=memory")
        || url.trim_start_matches("sqlite:").trim_start_matches('/').is_empty()
    {
        return Err(StoreError::Misconfigured("--database names no file; write sqlite://PATH".into()));
    }
    let options = SqliteConnectOptions::from_str(url)
        .map_err(|error| StoreError::unusable(&error))?
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(2))
        .disable_statement_logging();
    let path = options.get_filename().to_owned();
    let unusable = |error: &dyn std::fmt::Display| {
        StoreError::Misconfigured(format!(
            "cannot open {}: {error}; check the path and its permissions",
            path.display()
        ))
    };
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| unusable(&error))?;
    let pools = Pools::new(SqlitePoolOptions::new().test_before_acquire(false), options);
    match pools.calls.acquire().await {
        Ok(_) => Ok(pools),
        Err(error) if error.to_string().contains("locked") => Err(error.into()),
        Err(error) => Err(unusable(&error)),
    }
}
