//! Finds the Postgres host that takes writes, follows a failover, and sets up each session.
//!
//! Behind a pooler in transaction mode a session belongs to retryd for one transaction only. So there every statement
//! runs in a transaction that carries its own settings, and none is prepared under a name.

use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection as _, PgConnection, Row as _};

use super::pools::{DEADLINE, Pools};
use super::{StoreError, url};
use crate::sync::lock;

/// Soon enough to leave room in a pooler in session mode, where an idle connection holds a server's.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// An acknowledged verdict must survive a crash, whatever the server's default. Stronger settings stay. The time-out
/// ends a query that retryd has stopped waiting for.
macro_rules! common_settings {
    ($scope:literal, $is_local:literal) => {
        concat!(
            "SET ",
            $scope,
            " statement_timeout = '30s'; SET ",
            $scope,
            " jit = off; ",
            "SELECT set_config('synchronous_commit', 'on', ",
            $is_local,
            ") WHERE current_setting('synchronous_commit') = 'off'; "
        )
    };
}

/// For statements that look rows up by key. A plan made while the table was nearly empty would otherwise go on scanning
/// it as it grows. The time-out frees the locks of a replica that has frozen.
macro_rules! keyed_settings {
    ($scope:literal) => {
        concat!(
            "SET ",
            $scope,
            " enable_seqscan = off; SET ",
            $scope,
            " enable_hashjoin = off; SET ",
            $scope,
            " enable_mergejoin = off; ",
            "SET ",
            $scope,
            " plan_cache_mode = force_generic_plan; SET ",
            $scope,
            " idle_in_transaction_session_timeout = '2s'; "
        )
    };
}

/// Citus can plan most statements only once it knows their parameters.
macro_rules! sharded_settings {
    ($scope:literal) => {
        concat!(keyed_settings!($scope), "SET ", $scope, " plan_cache_mode = auto; ")
    };
}

macro_rules! begin {
    ($($settings:expr),*) => {
        concat!("BEGIN ISOLATION LEVEL READ COMMITTED; ", $($settings),*)
    };
}

pub(super) const BEGIN_POOLED: &str = begin!(common_settings!("LOCAL", true));

pub(super) struct Postgres {
    hosts: Vec<PgConnectOptions>,
    pub is_pooled: bool,
    primary: Mutex<Primary>,
}

#[derive(Clone)]
struct Primary {
    /// Its place in the URL.
    host: usize,
    pools: Pools<sqlx::Postgres>,
}

/// A connection outside the pools.
pub(super) struct Session {
    pub connection: PgConnection,
    pub is_pooled: bool,
    /// Citus has distributed the attempts by workflow.
    pub is_sharded: bool,
    host: usize,
}

impl Session {
    /// The statement that begins a transaction.
    pub(super) fn begin(&self) -> &'static str {
        match (self.is_pooled, self.is_sharded) {
            (false, _) => begin!(),
            (true, false) => begin!(common_settings!("LOCAL", true), keyed_settings!("LOCAL")),
            (true, true) => begin!(common_settings!("LOCAL", true), sharded_settings!("LOCAL")),
        }
    }
}

impl Postgres {
    /// Also returns a session to migrate in, which is safe behind a pooler whether or not there is one.
    pub(super) async fn open(url: &str, is_pooled: bool) -> Result<(Self, Session), StoreError> {
        let options = |url: &String| {
            let options = PgConnectOptions::from_str(url).map_err(|_| url::malformed())?;
            // PgBouncer refuses this start-up parameter, and no column holds a float.
            let options = options.extra_float_digits(None).application_name("retryd").disable_statement_logging();
            Ok(if is_pooled { options.statement_cache_capacity(0) } else { options })
        };
        let hosts = url::for_each_host(url)?.iter().map(options).collect::<Result<Vec<_>, StoreError>>()?;
        let (host, mut connection) = find_primary(&hosts).await?;
        tokio::time::timeout(DEADLINE, check_encoding(&mut connection)).await??;
        let primary = Mutex::new(Primary::new(&hosts, host, is_pooled));
        Ok((Self { hosts, is_pooled, primary }, Session { connection, is_pooled: true, is_sharded: false, host }))
    }

    pub(super) fn pools(&self) -> Pools<sqlx::Postgres> {
        lock(&self.primary).pools.clone()
    }

    /// For statements that look rows up by key.
    pub(super) async fn session(&self) -> Result<Session, StoreError> {
        let Primary { host, pools } = lock(&self.primary).clone();
        let mut connection = pools.calls.acquire().await?.detach();
        // A standby would answer reads from an old history.
        check_writable(&mut connection).await?;
        let is_sharded = is_sharded(&mut connection).await?;
        if !self.is_pooled {
            let settings = if is_sharded { sharded_settings!("SESSION") } else { keyed_settings!("SESSION") };
            sqlx::raw_sql(settings).execute(&mut connection).await?;
        }
        Ok(Session { connection, is_pooled: self.is_pooled, is_sharded, host })
    }

    pub(super) fn is_current(&self, session: &Session) -> bool {
        lock(&self.primary).host == session.host
    }

    /// For when a write has failed: moves to another host, if that one now takes writes.
    pub(super) async fn follow_the_primary(&self) {
        if self.hosts.len() < 2 {
            return;
        }
        let Ok((host, connection)) = find_primary(&self.hosts).await else { return };
        _ = tokio::time::timeout(DEADLINE, connection.close()).await;
        let mut primary = lock(&self.primary);
        if primary.host != host {
            let options = &self.hosts[host];
            tracing::warn!(host = options.get_host(), port = options.get_port(), "moved to another database host");
            *primary = Primary::new(&self.hosts, host, self.is_pooled);
        }
    }
}

impl Primary {
    fn new(hosts: &[PgConnectOptions], host: usize, is_pooled: bool) -> Self {
        let mut options = PgPoolOptions::new().idle_timeout(IDLE_TIMEOUT);
        if !is_pooled {
            options = options.after_connect(|connection, _| {
                Box::pin(async move {
                    sqlx::raw_sql(common_settings!("SESSION", false)).execute(connection).await.map(drop)
                })
            });
        }
        Self { host, pools: Pools::new(options, hosts[host].clone()) }
    }
}

/// The first in the URL that takes writes, as libpq chooses. All are asked at once, so dead ones cost one deadline.
async fn find_primary(hosts: &[PgConnectOptions]) -> Result<(usize, PgConnection), StoreError> {
    let mut probes: FuturesUnordered<_> =
        hosts.iter().enumerate().map(|(host, options)| async move { (host, connect(options).await) }).collect();
    let mut outcomes: Vec<_> = hosts.iter().map(|_| None).collect();
    let mut errors = Vec::new();
    while let Some((host, outcome)) = probes.next().await {
        outcomes[host] = Some(outcome);
        while let Some(outcome) = outcomes.get_mut(errors.len()).and_then(Option::take) {
            match outcome {
                Ok(connection) => return Ok((errors.len(), connection)),
                Err(error) => errors.push(error),
            }
        }
    }
    // A wrong password is worth more to hear of than a host that is down.
    Err(errors.into_iter().min_by_key(StoreError::is_transient).unwrap_or_else(url::malformed))
}

/// Not through a pool, which would hide why it cannot connect.
async fn connect(options: &PgConnectOptions) -> Result<PgConnection, StoreError> {
    let connected = async {
        let mut connection = options.clone().statement_cache_capacity(0).connect().await.map_err(connection_failure)?;
        check_writable(&mut connection).await?;
        Ok(connection)
    };
    tokio::time::timeout(DEADLINE, connected).await?
}

fn connection_failure(error: sqlx::Error) -> StoreError {
    match &error {
        sqlx::Error::Database(refusal) if refusal.code().is_some_and(|code| !code.starts_with('5')) => {
            StoreError::unusable(&error)
        }
        sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => StoreError::unusable(&error),
        sqlx::Error::Io(io) if io.kind() == std::io::ErrorKind::InvalidData => StoreError::unusable(&error),
        _ => error.into(),
    }
}

async fn check_writable(connection: &mut PgConnection) -> Result<(), StoreError> {
    match setting(connection, "SHOW transaction_read_only").await?.as_str() {
        "off" => Ok(()),
        _ => Err(StoreError::Unavailable("it is read-only, as a standby is; name the primary in --database".into())),
    }
}

/// Asked for each new connection, so the tables may be distributed while retryd runs.
async fn is_sharded(connection: &mut PgConnection) -> Result<bool, StoreError> {
    let has_citus = "SELECT 1 WHERE to_regclass('pg_dist_partition') IS NOT NULL";
    let has_shards = "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = 'attempts'::regclass";
    Ok(!sqlx::raw_sql(has_citus).fetch_all(&mut *connection).await?.is_empty()
        && !sqlx::raw_sql(has_shards).fetch_all(connection).await?.is_empty())
}

/// SQL_ASCII stores any bytes as they are.
async fn check_encoding(connection: &mut PgConnection) -> Result<(), StoreError> {
    match setting(connection, "SHOW server_encoding").await?.as_str() {
        "UTF8" | "SQL_ASCII" => Ok(()),
        other => Err(StoreError::Misconfigured(format!(
            "the database's encoding is {other}, which cannot hold every pod's text; \
             create one with ENCODING 'UTF8', and restore a pg_dump of this one there"
        ))),
    }
}

async fn setting(connection: &mut PgConnection, show: &'static str) -> Result<String, StoreError> {
    Ok(sqlx::raw_sql(show).fetch_one(connection).await?.try_get(0)?)
}
