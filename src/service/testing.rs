//! A service for unit tests, on an SQLite file of its own and a clock that the test moves.

use std::sync::{Arc, Mutex};

use sqlx::{Connection, Executor, SqliteConnection};

use super::{Service, Settings};
use crate::clock::ManualClock;
use crate::domain::fleet::Enforcement;
use crate::domain::testing::NOON;
use crate::domain::time::minutes;
use crate::store::Store;

pub struct Fixture {
    pub service: Arc<Service>,
    pub clock: Arc<ManualClock>,
    folder: Arc<tempfile::TempDir>,
}

impl Fixture {
    pub async fn new() -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let clock = Arc::new(ManualClock(Mutex::new(NOON)));
        Self { service: replica(&folder, &clock).await, clock, folder }
    }

    pub async fn another_replica(&self) -> Self {
        let service = replica(&self.folder, &self.clock).await;
        Self { service, clock: Arc::clone(&self.clock), folder: Arc::clone(&self.folder) }
    }

    /// No write is answered until the connection is dropped.
    pub async fn block_writes(&self) -> SqliteConnection {
        let mut connection = SqliteConnection::connect(&url(&self.folder)).await.unwrap();
        connection.execute("BEGIN IMMEDIATE").await.unwrap();
        connection
    }
}

fn url(folder: &tempfile::TempDir) -> String {
    format!("sqlite://{}/retryd.db", folder.path().display())
}

async fn replica(folder: &tempfile::TempDir, clock: &Arc<ManualClock>) -> Arc<Service> {
    let store = Store::open(&url(folder), false).await.unwrap();
    let settings =
        Settings { enforcement: Enforcement::Enforce, inventory_stale_after: minutes(15), retention: minutes(0) };
    Arc::new(Service::new(store, Arc::clone(clock) as _, Arc::default(), Arc::default(), settings))
}
