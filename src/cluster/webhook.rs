//! The mutating webhook. It gives a new pod the patch that ComputeRetryAffinity would, and never refuses one.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::routing::post;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::Watcher;
use crate::domain::additions::slot;
use crate::domain::identity::Identity;
use crate::domain::object::{Pod, View};
use crate::service::{Error, NextPod, Service};

const DEADLINE: Duration = Duration::from_millis(500);
const MAX_BODY_BYTES: usize = 6 << 20;
const MAX_IN_FLIGHT: usize = 256;
const WOULD_CHANGE: &str = "retryd/would-change";

pub struct Webhook {
    pub service: Arc<Service>,
    pub watcher: Option<Arc<Watcher>>,
    pub cluster: String,
    pub observes: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Review {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    operation: String,
    namespace: String,
    sub_resource: String,
    dry_run: Option<bool>,
    /// Left unparsed here, so that an object which cannot be read still gets an answer under its UID.
    object: Option<Box<RawValue>>,
}

/// Why a pod is admitted unchanged, as the metric's label.
type Unchanged = &'static str;

impl Webhook {
    pub fn routes(self) -> axum::Router {
        axum::Router::new().route("/mutate", post(mutate)).with_state(Arc::new((self, Semaphore::new(MAX_IN_FLIGHT))))
    }

    async fn patch(&self, request: &Request) -> Result<json_patch::Patch, Unchanged> {
        let object = request.object.as_ref().filter(|_| !request.uid.is_empty()).ok_or("unreadable")?;
        if request.operation != "CREATE" || !request.sub_resource.is_empty() {
            return Err("ignored");
        }
        let template: Value = serde_json::from_str(object.get()).map_err(|_| "unreadable")?;
        let pod = Pod::from_json(&template).map_err(|_| "unreadable")?;
        let identity = Identity::of(&pod).ok_or("ignored")?;
        let key = identity.key(
            &self.cluster,
            if request.namespace.is_empty() { &pod.metadata.namespace } else { &request.namespace },
        );
        let failure = |error: Error| if matches!(error, Error::Invalid(_)) { "unreadable" } else { "database_down" };
        let tried_hosts = match &self.watcher {
            Some(watcher) if !watcher.is_loaded() => return Err("not_loaded"),
            Some(watcher) => watcher.catch_up(&identity, &key, request.dry_run == Some(true)).await.map_err(failure)?,
            None => Vec::new(),
        };
        let policy = self.service.policies.get().for_pod(&key.namespace, &pod.metadata);
        let next = NextPod { key, template: Some(template), policy, tried_hosts, inventory: None, admitted: true };
        let rewrite = self.service.place(&next).await.map_err(failure)?;
        let template = next.template.unwrap_or_default();
        let mut patched = rewrite.pod;
        if self.observes && patched != template {
            patched = template.clone();
            *slot(&mut patched, &["metadata", "annotations", WOULD_CHANGE]) = rewrite.explanation.into();
        }
        if patched == template { Err("unchanged") } else { Ok(json_patch::diff(&template, &patched)) }
    }
}

async fn mutate(State(state): State<Arc<(Webhook, Semaphore)>>, body: Body) -> Json<Value> {
    let ((webhook, in_flight), deadline) = (&*state, Instant::now() + DEADLINE);
    let bytes = timeout_at(deadline, axum::body::to_bytes(body, MAX_BODY_BYTES))
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_default();
    let Review { request } = serde_json::from_slice(&bytes).unwrap_or_default();
    let patch = match in_flight.try_acquire() {
        Ok(_place) => timeout_at(deadline, webhook.patch(&request)).await.unwrap_or(Err("timed_out")),
        Err(_) => Err("overloaded"),
    };
    let mut response = json!({"uid": request.uid, "allowed": true});
    let outcome = match patch {
        Ok(patch) => {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
            if webhook.observes { "observed" } else { "patched" }
        }
        Err(why) => why,
    };
    webhook.service.metrics.count_admission(outcome);
    tracing::debug!(outcome, "admitted a pod");
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
