//! What each request touches, and the one place where that is held against the caller's token.

use std::sync::Arc;

use tonic::{Request, Status};

use crate::access::{Denied, Grant, Reach};
use crate::proto;

pub(super) trait Scoped {
    /// The cluster, and the namespaces in it.
    fn scope(&self) -> (&str, Reach<'_>);
}

/// Handlers get their message from here and nowhere else.
pub(super) fn open<T: Scoped>(request: Request<T>) -> Result<T, Status> {
    let (cluster, reach) = request.get_ref().scope();
    grant_of(&request)?.check(cluster, reach)?;
    Ok(request.into_inner())
}

pub(super) fn grant_of<T>(request: &Request<T>) -> Result<Arc<Grant>, Denied> {
    request.extensions().get::<Arc<Grant>>().cloned().ok_or(Denied::Unknown)
}

macro_rules! scopes {
    ($($($message:ident),+ => |$request:pat_param| $reach:expr;)*) => {$($(
        impl Scoped for proto::$message {
            fn scope(&self) -> (&str, Reach<'_>) {
                let $request = self;
                (&self.cluster, $reach)
            }
        }
    )+)*};
}

scopes! {
    ShouldRetryRequest, ComputeRetryAffinityRequest, GetHistoryRequest, ListNodesRequest, DeleteWorkflowRequest,
    ResetBudgetRequest
        => |request| Reach::One(&request.namespace);
    GetReportRequest, ListWorkflowsRequest, ListAttemptsRequest, ReplayPoliciesRequest, ListOutagesRequest
        => |request| Reach::of_filter(&request.namespace);
    // The handlers of both placements also check the namespace of the pod's claims.
    ExplainPlacementRequest => |_| Reach::None;
    // The evidence against a host names other namespaces' workflows.
    PutInventoryRequest, ListHostsRequest, QuarantineHostRequest, ReleaseHostRequest => |_| Reach::All;
    DeclareOutageRequest, EndOutageRequest => |_| Reach::All;
}
