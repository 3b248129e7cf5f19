//! The use cases, shared by gRPC, the webhook, the watcher and the status page. This layer owns the clock.

mod admitting;
mod breakdown;
mod clusters;
mod documents;
mod endings;
mod hangs;
mod histories;
mod hosts;
mod live;
mod notifying;
mod outages;
mod placing;
mod policies;
mod recording;
mod replaying;
mod reporting;
mod retention;
#[cfg(test)]
pub mod testing;
mod verdicts;
mod weighing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;

pub use admitting::{Admitted, ArrivingPod, EarlierPods};
pub use breakdown::Breakdown;
pub use hosts::HostStatus;
pub use live::LiveCluster;
pub use notifying::Notification;
pub use placing::NextPod;
pub use policies::{ClusterPolicies, Policies, Teams};
pub use recording::Recorded;
pub use replaying::ReplayPage;
pub use reporting::Summary;

pub use crate::store::{AttemptFilter, ListedAttempt, Position, Scope, StoreError, Trend, WorkflowSummary};

use self::clusters::Clusters;
use self::hangs::LongestRuns;
use self::histories::Histories;
use crate::clock::Clock;
use crate::domain::Invalid;
use crate::domain::fleet::Enforcement;
use crate::domain::history::ResetRefusal;
use crate::domain::outage::Incidents;
use crate::reload::Live;
use crate::store::Store;
use crate::telemetry::Metrics;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The request is sound, but the server or the cluster is not in a state to meet it.
    #[error("{0}")]
    Precondition(String),
    #[error(transparent)]
    Reset(#[from] ResetRefusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_transient())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub enforcement: Enforcement,
    pub inventory_stale_after: Duration,
    /// Zero keeps everything.
    pub retention: Duration,
}

pub struct Service {
    pub policies: Arc<Live<Policies>>,
    pub metrics: Arc<Metrics>,
    pub settings: Settings,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    clusters: Arc<Clusters>,
    histories: Histories,
    live: Mutex<HashMap<String, Arc<LiveCluster>>>,
    /// By cluster, as last read or written here. One that has never had any is not listed.
    incidents: Mutex<HashMap<String, Arc<Incidents>>>,
    longest_runs: LongestRuns,
}

impl Service {
    pub fn new(
        store: Store,
        clock: Arc<dyn Clock>,
        policies: Arc<Live<Policies>>,
        metrics: Arc<Metrics>,
        settings: Settings,
    ) -> Self {
        let store = Arc::new(store);
        let clusters = Arc::new(Clusters::new(Arc::clone(&store)));
        Self {
            policies,
            metrics,
            settings,
            store,
            clock,
            clusters,
            histories: Histories::default(),
            live: Mutex::default(),
            incidents: Mutex::default(),
            longest_runs: LongestRuns::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub async fn check_store(&self) -> Result<(), StoreError> {
        self.store.check_health().await
    }

    /// False once the store has lost a writer, which only a new process mends.
    pub fn can_write(&self) -> bool {
        self.store.can_write()
    }

    pub async fn close(&self) {
        self.store.close().await;
    }
}

/// Runs work that may take a while without holding up the calls that share its thread.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match tokio::runtime::Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(tokio::runtime::RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
