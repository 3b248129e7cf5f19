//! What every RPC passes before its message is read: the token and role, the size, and room for one more call.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Request, Response};
use tokio::sync::Semaphore;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{Service, ServiceExt};
use tracing::Instrument;

use super::status::{overloaded, status};
use super::upload::{Budgets, GANG_BYTES, INLINE_INVENTORY_BYTES, INVENTORY_BYTES, MIB, ORDINARY_BYTES, Upload};
use crate::access::{Access, Right};
use crate::service::block_in_place;
use crate::telemetry::{Metrics, traces};

const DEADLINE: Duration = Duration::from_secs(60);

/// An RPC's name, the right that it needs, and its largest request in bytes.
type Method = (&'static str, Right, usize);

/// A method that is not listed is refused.
const METHODS: [Method; 19] = [
    ("ShouldRetry", Right::Decide, GANG_BYTES),
    ("ComputeRetryAffinity", Right::Decide, INLINE_INVENTORY_BYTES),
    ("ExplainPlacement", Right::Inspect, INLINE_INVENTORY_BYTES),
    ("GetHistory", Right::Inspect, MIB),
    ("PutInventory", Right::Operate, INVENTORY_BYTES),
    ("ListHosts", Right::Browse, MIB),
    ("QuarantineHost", Right::Operate, MIB),
    ("ReleaseHost", Right::Operate, MIB),
    ("ListOutages", Right::Browse, MIB),
    ("DeclareOutage", Right::Operate, MIB),
    ("EndOutage", Right::Operate, MIB),
    ("GetReport", Right::Browse, MIB),
    ("ListAttempts", Right::Browse, MIB),
    ("ReplayPolicies", Right::Browse, 2 * MIB),
    ("ResetBudget", Right::Operate, MIB),
    ("GetAccess", Right::Inspect, MIB),
    ("ListWorkflows", Right::Browse, MIB),
    ("ListNodes", Right::Browse, MIB),
    ("DeleteWorkflow", Right::Operate, MIB),
];

const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// Plain functions and no stack of layers, each of which would be cloned and boxed for every call.
pub(super) struct Gate {
    access: Access,
    budgets: Budgets,
    /// One for each call in flight.
    places: Semaphore,
    metrics: Arc<Metrics>,
}

/// One of the generated servers.
pub(super) trait Methods: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone {}

impl<S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone> Methods for S {}

impl Gate {
    pub(super) fn new(access: Access, max_calls: usize, metrics: Arc<Metrics>) -> Self {
        Self { access, budgets: Budgets::default(), places: Semaphore::new(max_calls), metrics }
    }

    pub(super) async fn pass(&self, request: Request<Body>, methods: &impl Methods) -> Response<Body> {
        let name = request.uri().path().rsplit('/').next();
        let Some(method) = METHODS.iter().find(|(method, ..)| Some(*method) == name) else {
            return Status::unimplemented("there is no such method; list them through reflection").into_http();
        };
        let span =
            trace_ids(request.headers()).map(|(trace_id, parent_id)| tracing::error_span!("call", trace_id, parent_id));
        let is_traced = span.is_some();
        let trace = traces::Trace::of_request(request.uri().path(), request.headers());
        let started = Instant::now();
        let call = async {
            let response = match tokio::time::timeout(DEADLINE, self.admit(request, method, methods)).await {
                Ok(outcome) => outcome.unwrap_or_else(Status::into_http),
                Err(_) => {
                    status(Code::DeadlineExceeded, "TOO_SLOW", "the call took over a minute; send it again").into_http()
                }
            };
            self.record(method.0, &response, started.elapsed(), is_traced);
            response
        };
        trace.follow(call.instrument(span.unwrap_or_else(tracing::Span::none))).await
    }

    /// A call takes its place only once its message has arrived, but for the one huge upload.
    async fn admit(
        &self,
        request: Request<Body>,
        &(_, right, limit): &Method,
        methods: &impl Methods,
    ) -> Result<Response<Body>, Status> {
        let count_if_shed = |refusal: &Status| {
            if refusal.code() == Code::Unavailable {
                self.metrics.calls_shed.inc();
            }
        };
        let (mut head, body) = request.into_parts();
        head.extensions.insert(self.access.admit(&head.headers, right)?);
        let Upload { body, size, charges: _charges } =
            self.budgets.receive(body, limit).await.inspect_err(count_if_shed)?;
        let _place = self.places.try_acquire().map_err(|_| overloaded()).inspect_err(count_if_shed)?;
        let Ok(response) = methods.clone().oneshot(Request::from_parts(head, body)).await;
        if size > ORDINARY_BYTES {
            // The allocator would keep the message's pages for as long as the server is quiet.
            block_in_place(|| mimalloc::collect(true));
        }
        Ok(response)
    }

    fn record(&self, method: &'static str, response: &Response<Body>, took: Duration, is_traced: bool) {
        // A unary call that fails has its status in the headers.
        let code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
        let code = CODES.get(code as usize).unwrap_or(&CODES[2]);
        self.metrics.count_call(method, code, took);
        traces::describe_status("rpc.response.status_code", code, *code != "OK");
        if is_traced {
            tracing::info!(method, code, ?took, "answered");
        } else {
            tracing::debug!(method, code, ?took, "answered");
        }
    }
}

/// The trace and parent ids of a W3C `traceparent` header.
fn trace_ids(headers: &http::HeaderMap) -> Option<(&str, &str)> {
    let mut parts = headers.get("traceparent")?.to_str().ok()?.split('-').skip(1);
    let mut id =
        |length| parts.next().filter(|id| id.len() == length && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Some((id(32)?, id(16)?))
}
