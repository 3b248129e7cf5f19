//! Every write to the API server. Each has a deadline, and is harmless if another replica makes it too.

mod accounts;
mod events;
mod jobs;
mod workflows;

use serde_json::Value;

pub(super) use self::accounts::{Accounts, NotWritten};
pub(super) use self::events::{Event, Events};
pub(super) use self::jobs::Jobs;
pub(super) use self::workflows::Workflows;

use super::api::{ApiServer, Kind, NODES, PODS, RETRY_POLICIES, has_status};
use crate::domain::kube::Meta;

/// What became of a write to one version of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Written {
    Yes,
    /// The object has changed or gone, which the watch will show.
    Outdated,
    Failed,
}

pub(super) async fn end_pod(api: &ApiServer, pod: &Meta, patch: &Value) -> Written {
    let written = outcome(api, PODS, api.patch_status(pod, patch).await);
    if written == Written::Yes {
        tracing::info!(namespace = pod.namespace, pod = pod.name, "marked a pod Failed");
    }
    written
}

pub(super) async fn end_hung_pod(api: &ApiServer, pod: &Meta, patch: &Value) {
    if outcome(api, PODS, api.patch_pod(pod, patch).await) == Written::Yes {
        tracing::info!(namespace = pod.namespace, pod = pod.name, "set the deadline of a pod that hangs");
    }
}

pub(super) async fn delete_stranded_pod(api: &ApiServer, pod: &Meta) -> Written {
    let written = outcome(api, PODS, api.delete_pod(pod).await);
    if written == Written::Yes {
        tracing::info!(namespace = pod.namespace, pod = pod.name, "deleted a stranded pod");
    }
    written
}

pub(super) async fn set_host_condition(api: &ApiServer, host: &str, patch: &Value) {
    if outcome(api, NODES, api.patch_node_status(host, patch).await) == Written::Yes {
        tracing::info!(host, "changed a Node's condition");
    }
}

pub(super) async fn set_policy_status(api: &ApiServer, policy: &Meta, patch: &Value) -> Written {
    outcome(api, RETRY_POLICIES, api.patch_policy_status(policy, patch).await)
}

fn outcome(api: &ApiServer, kind: Kind, answer: kube::Result<()>) -> Written {
    match answer {
        Ok(()) => Written::Yes,
        Err(error) if has_status(&error, 404) || has_status(&error, 409) => Written::Outdated,
        Err(error) => {
            api.report_failure(kind, &error);
            Written::Failed
        }
    }
}

fn not_written(api: &ApiServer, kind: Kind, error: &kube::Error) -> NotWritten {
    if !has_status(error, 404) {
        api.report_failure(kind, error);
    }
    NotWritten
}
