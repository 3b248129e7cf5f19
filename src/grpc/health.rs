//! gRPC health, which follows the database, and waits for the watcher.

use std::time::Duration;

use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use crate::proto::{fleet_service_server, retry_service_server};
use crate::service::Service;

const READINESS: [&str; 3] = ["", retry_service_server::SERVICE_NAME, fleet_service_server::SERVICE_NAME];
/// Serving as long as the process is: restarting it would not bring the database back.
const LIVENESS: &str = "liveness";
/// Serving once the cluster is listed. Failures are reviewed from memory, so they should arrive while the database is down.
const WATCHER: &str = "watcher";
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Health(HealthReporter);

impl Health {
    pub async fn new(is_ready: bool) -> Self {
        let health = Self(HealthReporter::new());
        health.0.set_service_status(LIVENESS, ServingStatus::Serving).await;
        health.set_ready(is_ready).await;
        health
    }

    pub fn add_to(&self, routes: Routes) -> Routes {
        routes.add_service(HealthServer::new(HealthService::from_health_reporter(self.0.clone())))
    }

    /// Returns only if the store has lost a writer, which the process should not outlive.
    pub async fn follow(&self, service: &Service, is_loaded: impl Fn() -> bool) {
        // A replica that took reviews before it had listed the cluster would let failures through unpaid.
        while !is_loaded() {
            service.metrics.database_up.set(service.check_store().await.is_ok().into());
            tokio::time::sleep(PERIOD / 5).await;
        }
        self.set_ready(true).await;
        let mut was_up = true;
        while service.can_write() {
            let outcome = service.check_store().await;
            let is_up = outcome.is_ok();
            service.metrics.database_up.set(is_up.into());
            if is_up != was_up {
                was_up = is_up;
                self.set(&READINESS, is_up).await;
                match outcome {
                    Ok(()) => tracing::info!("the database is back"),
                    Err(error) => tracing::error!(%error, "not serving"),
                }
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    pub async fn set_ready(&self, is_ready: bool) {
        self.set(&READINESS, is_ready).await;
        self.set(&[WATCHER], is_ready).await;
    }

    async fn set(&self, names: &[&str], is_serving: bool) {
        let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        for name in names {
            self.0.set_service_status(name, status).await;
        }
    }

    /// Ends the Watch streams, which would otherwise hold their connections open through a drain.
    pub async fn end_watches(&mut self) {
        for name in READINESS.into_iter().chain([WATCHER, LIVENESS]) {
            self.0.clear_service_status(name).await;
        }
        self.0.set_service_status(LIVENESS, ServingStatus::Serving).await;
        self.set_ready(false).await;
    }
}
