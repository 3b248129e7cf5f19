//! What every RPC passes before its message is read: the token and role, the size, and room for one more call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tonic::{Code, Status};
use tracing::Instrument;

use super::status::status;
use crate::access::{Access, Right};
use crate::telemetry::Metrics;

const MIB: usize = 1 << 20;
/// The API server stores no object over 1.5 MiB, which leaves room for its Node and Events, indented.
const ORDINARY_BYTES: usize = 8 * MIB;
pub(super) const INLINE_INVENTORY_BYTES: usize = 32 * MIB;
/// 15,000 Nodes as kubectl prints them, at up to 35 KB each.
pub(super) const INVENTORY_BYTES: usize = 512 * MIB;
/// The messages of all calls in flight, but for one large inventory.
const BYTES_IN_FLIGHT: usize = 48 * MIB;
/// A caller that stalls halfway through its message must not keep its place.
const DEADLINE: Duration = Duration::from_secs(60);

/// A method that is not listed is refused.
const METHODS: [(&str, Right, usize); 12] = [
    ("ShouldRetry", Right::Decide, ORDINARY_BYTES),
    ("ComputeRetryAffinity", Right::Decide, INLINE_INVENTORY_BYTES),
    ("ExplainPlacement", Right::Inspect, INLINE_INVENTORY_BYTES),
    ("GetHistory", Right::Inspect, MIB),
    ("PutInventory", Right::Operate, INVENTORY_BYTES),
    ("ListHosts", Right::Browse, MIB),
    ("QuarantineHost", Right::Operate, MIB),
    ("ReleaseHost", Right::Operate, MIB),
    ("GetReport", Right::Browse, MIB),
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

pub(super) struct Gate {
    access: Access,
    calls: Semaphore,
    bytes: Semaphore,
    large_inventories: Semaphore,
    metrics: Arc<Metrics>,
}

pub(super) async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let name = request.uri().path().rsplit('/').next();
    let Some((method, right, limit)) = METHODS.into_iter().find(|(method, ..)| Some(*method) == name) else {
        return Status::unimplemented("there is no such method; list them through reflection").into_http();
    };
    let span =
        trace_ids(request.headers()).map(|(trace_id, parent_id)| tracing::error_span!("call", trace_id, parent_id));
    let (is_traced, started) = (span.is_some(), Instant::now());
    let call = async {
        let outcome = tokio::time::timeout(DEADLINE, gate.admit(request, next, right, limit)).await;
        let outcome = outcome.unwrap_or_else(|_| {
            Err(status(Code::DeadlineExceeded, "TOO_SLOW", "the call took over a minute; send it again"))
        });
        let response = outcome.unwrap_or_else(Status::into_http);
        // A unary call that fails has its status in the headers.
        let code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
        let (code, took) = (CODES.get(code as usize).unwrap_or(&CODES[2]), started.elapsed());
        gate.metrics.count_call(method, code, took);
        if is_traced {
            tracing::info!(method, code, ?took, "answered");
        } else {
            tracing::debug!(method, code, ?took, "answered");
        }
        response
    };
    call.instrument(span.unwrap_or_else(tracing::Span::none)).await
}

impl Gate {
    pub(super) fn new(access: Access, max_calls: usize, metrics: Arc<Metrics>) -> Self {
        Self {
            access,
            calls: Semaphore::new(max_calls),
            bytes: Semaphore::new(BYTES_IN_FLIGHT),
            large_inventories: Semaphore::new(1),
            metrics,
        }
    }

    async fn admit(&self, request: Request, next: Next, right: Right, limit: usize) -> Result<Response, Status> {
        let (mut head, body) = request.into_parts();
        head.extensions.insert(self.access.admit(&head.headers, right)?);
        let _place = self.calls.try_acquire().map_err(|_| self.shed())?;
        let (size, body) = announced_size(body).await?;
        if size > limit {
            let problem = format!("the request is {size} bytes, and this method takes {} MiB; send less", limit / MIB);
            return Err(status(Code::ResourceExhausted, "TOO_LARGE", problem));
        }
        let room = if size > INLINE_INVENTORY_BYTES {
            self.large_inventories.try_acquire()
        } else {
            self.bytes.try_acquire_many(size as u32)
        };
        let _room = room.map_err(|_| self.shed())?;
        Ok(next.run(Request::from_parts(head, body)).await)
    }

    fn shed(&self) -> Status {
        self.metrics.calls_shed.inc();
        status(Code::Unavailable, "OVERLOADED", "too many calls are in flight; ask again after a short wait")
    }
}

/// Reads the length from the message's five-byte prefix, and returns a body that ends with that message: tonic would
/// decode any further ones, which no limit has counted.
async fn announced_size(body: Body) -> Result<(usize, Body), Status> {
    let (mut rest, mut read, mut prefix) = (body.into_data_stream(), Vec::new(), Vec::<u8>::with_capacity(5));
    while prefix.len() < 5 {
        let chunk: Bytes = rest
            .next()
            .await
            .and_then(Result::ok)
            .ok_or_else(|| Status::invalid_argument("the request has no message; send one"))?;
        prefix.extend(chunk.iter().take(5 - prefix.len()));
        read.extend((!chunk.is_empty()).then_some(Ok(chunk)));
    }
    let size = prefix[1..].iter().fold(0, |size, byte| size << 8 | usize::from(*byte));
    let mut left = size + prefix.len();
    let message = stream::iter(read).chain(rest).map(move |chunk| {
        chunk.map(|mut chunk| {
            chunk.truncate(left);
            left -= chunk.len();
            chunk
        })
    });
    Ok((size, Body::from_stream(message)))
}

/// The trace and parent ids of a W3C `traceparent` header.
fn trace_ids(headers: &http::HeaderMap) -> Option<(&str, &str)> {
    let mut parts = headers.get("traceparent")?.to_str().ok()?.split('-').skip(1);
    let mut id =
        |length| parts.next().filter(|id| id.len() == length && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Some((id(32)?, id(16)?))
}
