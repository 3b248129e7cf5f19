//! The use cases, shared by gRPC, the webhook, the watcher and the status page. This layer owns the clock.

mod clusters;
mod hosts;
mod placing;
mod policies;
mod reporting;
mod retention;
mod verdicts;
mod weighing;

use std::sync::Arc;
use std::time::Duration;

pub use hosts::HostStanding;
pub use placing::NextPod;
pub use policies::Policies;
pub use reporting::Summary;

use self::clusters::Clusters;
use crate::domain::Invalid;
use crate::domain::fleet::Enforcement;
use crate::reload::Live;
use crate::store::{Store, StoreError};
use crate::telemetry::Metrics;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The request is sound, but the server or the cluster is not in a state to meet it.
    #[error("{0}")]
    Precondition(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub enforcement: Enforcement,
    pub inventory_stale_after: Duration,
    /// Zero keeps everything.
    pub retention: Duration,
}

pub struct Service {
    pub store: Arc<Store>,
    pub policies: Arc<Live<Policies>>,
    pub metrics: Arc<Metrics>,
    pub settings: Settings,
    clusters: Arc<Clusters>,
}

impl Service {
    pub fn new(store: Store, policies: Arc<Live<Policies>>, metrics: Arc<Metrics>, settings: Settings) -> Self {
        let store = Arc::new(store);
        Self { clusters: Arc::new(Clusters::new(Arc::clone(&store))), store, policies, metrics, settings }
    }
}

/// Runs work that may take a while without holding up the calls that share its thread.
pub fn unhurried<T>(work: impl FnOnce() -> T) -> T {
    match tokio::runtime::Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(tokio::runtime::RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
