//! The gRPC adapter. A call passes the gate, is opened against its token's scope, converted, and handed to the service.

mod fleet;
mod gate;
mod health;
mod memory;
mod retry;
mod scope;
mod status;
mod upload;

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;
use tower::util::BoxCloneService;

pub use health::Health;

use self::gate::Gate;
use self::memory::Memory;
use crate::access::Access;
use crate::proto::fleet_service_server::{self, FleetServiceServer};
use crate::proto::retry_service_server::{self, RetryServiceServer};
use crate::service::Service;

/// What a listener serves.
pub type Handler = BoxCloneService<Request<Body>, Response<Body>, Infallible>;

#[derive(Clone)]
struct Api {
    service: Arc<Service>,
    memory: Arc<Memory>,
}

struct Services {
    gate: Gate,
    retry: RetryServiceServer<Api>,
    fleet: FleetServiceServer<Api>,
    /// Health and the schema are open to all, and answer however busy the rest is.
    open: Routes,
}

pub fn handler(service: &Arc<Service>, access: Access, max_calls: usize, health: &Health) -> anyhow::Result<Handler> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(crate::proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let open = Routes::new(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    let api = Api { service: Arc::clone(service), memory: Arc::default() };
    let services = Arc::new(Services {
        gate: Gate::new(access, max_calls, Arc::clone(&service.metrics)),
        // The gate holds each method to its own limit.
        retry: RetryServiceServer::new(api.clone()).max_decoding_message_size(upload::GANG_BYTES),
        fleet: FleetServiceServer::new(api).max_decoding_message_size(upload::INVENTORY_BYTES),
        open: health.add_to(open).prepare(),
    });
    Ok(Handler::new(tower::service_fn(move |request| Arc::clone(&services).answer(request))))
}

impl Services {
    async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        match request.uri().path().split('/').nth(1) {
            Some(retry_service_server::SERVICE_NAME) => Ok(self.gate.pass(request, &self.retry).await),
            Some(fleet_service_server::SERVICE_NAME) => Ok(self.gate.pass(request, &self.fleet).await),
            _ => self.open.clone().oneshot(request).await,
        }
    }
}
