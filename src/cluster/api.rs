//! Single requests to the API server, each with a deadline. Answers are read as the domain's narrow views, so other
//! fields are never parsed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::domain::kube::{Meta, Pod, View};
use crate::domain::text::excerpt;
use crate::telemetry::Metrics;

const DEADLINE: Duration = Duration::from_secs(5);
const LIST_DEADLINE: Duration = Duration::from_secs(60);

/// A kind of object, and its name in URLs and metrics.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind {
    prefix: &'static str,
    pub plural: &'static str,
    /// A field selector for its watch; empty for all objects.
    pub watched: &'static str,
    /// Small pages keep a relist's memory flat.
    pub page_size: u32,
}

pub(super) const PODS: Kind = Kind::core("pods");
pub(super) const NODES: Kind = Kind::core("nodes");
pub(super) const VOLUMES: Kind = Kind::core("persistentvolumes");
pub(super) const CLAIMS: Kind = Kind::core("persistentvolumeclaims");
pub(super) const RANGES: Kind = Kind::core("limitranges");
pub(super) const QUOTAS: Kind = Kind::core("resourcequotas");
pub(super) const JOBS: Kind = Kind { prefix: "/apis/batch/v1", ..Kind::core("jobs") };
pub(super) const CONFIG_MAPS: Kind = Kind::core("configmaps");
/// Each may take a megabyte.
pub(super) const WORKFLOWS: Kind =
    Kind { prefix: "/apis/argoproj.io/v1alpha1", page_size: 25, ..Kind::core("workflows") };
pub(super) const TASK_RUNS: Kind = Kind { prefix: "/apis/tekton.dev/v1", page_size: 100, ..Kind::core("taskruns") };
pub(super) const DEVICE_CLASSES: Kind = Kind { prefix: "/apis/resource.k8s.io/v1", ..Kind::core("deviceclasses") };
pub(super) const POOLS: Kind = Kind { prefix: "/apis/karpenter.sh/v1", ..Kind::core("nodepools") };
pub(super) const NAMESPACES: Kind = Kind::core("namespaces");
pub(super) const RETRY_POLICIES: Kind =
    Kind { prefix: "/apis/retryd.internal/v1", page_size: 100, ..Kind::core("retrypolicies") };
pub(super) const EVENTS: Kind = Kind {
    watched: "involvedObject.kind=Pod,reason!=Scheduled,reason!=FailedScheduling,source!=retryd",
    ..Kind::core("events")
};

impl Kind {
    const fn core(plural: &'static str) -> Self {
        Self { prefix: "/api/v1", plural, watched: "", page_size: 250 }
    }

    pub(super) fn everywhere(self) -> Request {
        Request::new(format!("{}/{}", self.prefix, self.plural))
    }

    fn within(self, namespace: &str) -> Request {
        Request::new(format!("{}/namespaces/{namespace}/{}", self.prefix, self.plural))
    }
}

/// One page of a list. Its objects stay unparsed, so that one which cannot be read costs only itself.
#[derive(Deserialize)]
pub(super) struct Page {
    pub metadata: PageMeta,
    pub items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageMeta {
    pub resource_version: String,
    pub r#continue: String,
}

#[derive(Clone)]
pub(super) struct ApiServer {
    pub client: kube::Client,
    pub metrics: Arc<Metrics>,
}

/// Reads the client's configuration. The API server itself may be down.
pub async fn connect() -> anyhow::Result<kube::Client> {
    // The loader's own message can quote the file, credentials and all.
    let config = kube::Config::infer().await.ok();
    let config = config.context("there is no usable cluster; set KUBECONFIG, or run in a pod")?;
    kube::Client::try_from(config).context("the cluster's configuration cannot be used")
}

impl ApiServer {
    pub(super) fn new(client: kube::Client, metrics: Arc<Metrics>) -> Self {
        Self { client, metrics }
    }

    /// `None` if there is no such pod.
    pub(super) async fn get_pod(&self, pod: &Meta) -> kube::Result<Option<Pod>> {
        match self.send(PODS.within(&pod.namespace).get(&pod.name, &GetParams::default())).await {
            Ok(json) => parse(&json).map(Some),
            Err(error) if has_status(&error, 404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The readable objects of the first page; none if the request fails.
    pub(super) async fn list<T: View>(&self, kind: Kind, namespace: &str, selection: &ListParams) -> Vec<T> {
        match self.page(&kind.within(namespace), selection).await {
            Ok(page) => page.items.iter().flatten().filter_map(|item| serde_json::from_str(item.get()).ok()).collect(),
            Err(error) => {
                self.report_failure(kind, &error);
                Vec::new()
            }
        }
    }

    pub(super) async fn page(&self, objects: &Request, selection: &ListParams) -> kube::Result<Page> {
        parse(&self.send_within(LIST_DEADLINE, objects.list(selection)).await?)
    }

    /// Only this very version of the pod: one that has found a host since must stay.
    pub(super) async fn delete_pod(&self, pod: &Meta) -> kube::Result<()> {
        let same = Preconditions { uid: Some(pod.uid.clone()), resource_version: Some(pod.resource_version.clone()) };
        let options = DeleteParams { preconditions: Some(same), ..DeleteParams::default() };
        self.send(PODS.within(&pod.namespace).delete(&pod.name, &options)).await?;
        Ok(())
    }

    pub(super) async fn patch_status(&self, pod: &Meta, patch: &Value) -> kube::Result<()> {
        let patch = Patch::Strategic(patch);
        self.send(PODS.within(&pod.namespace).patch_subresource("status", &pod.name, &PatchParams::default(), &patch))
            .await?;
        Ok(())
    }

    pub(super) async fn patch_pod(&self, pod: &Meta, patch: &Value) -> kube::Result<()> {
        self.send(PODS.within(&pod.namespace).patch(&pod.name, &PatchParams::default(), &Patch::Strategic(patch)))
            .await?;
        Ok(())
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, kind: Kind, namespace: &str, name: &str) -> kube::Result<T> {
        parse(&self.send(kind.within(namespace).get(name, &GetParams::default())).await?)
    }

    /// By a JSON patch. Returns the object as it was stored, or as it would be.
    pub(super) async fn patch<T: View>(
        &self,
        kind: Kind,
        object: &Meta,
        patch: &Value,
        dry_run: bool,
    ) -> kube::Result<T> {
        let patch = Patch::<()>::Json(json_patch::Patch::deserialize(patch).map_err(kube::Error::SerdeError)?);
        let options = PatchParams { dry_run, field_manager: Some("retryd".into()), ..PatchParams::default() };
        parse(&self.send(kind.within(&object.namespace).patch(&object.name, &options, &patch)).await?)
    }

    pub(super) async fn patch_policy_status(&self, policy: &Meta, patch: &Value) -> kube::Result<()> {
        let policies = RETRY_POLICIES.within(&policy.namespace);
        self.send(policies.patch_subresource("status", &policy.name, &PatchParams::default(), &Patch::Merge(patch)))
            .await?;
        Ok(())
    }

    pub(super) async fn patch_node_status(&self, name: &str, patch: &Value) -> kube::Result<()> {
        let patch = Patch::Strategic(patch);
        self.send(NODES.everywhere().patch_subresource("status", name, &PatchParams::default(), &patch)).await?;
        Ok(())
    }

    pub(super) async fn create_event(&self, namespace: &str, event: &Value) -> kube::Result<()> {
        self.send(EVENTS.within(namespace).create(&PostParams::default(), event.to_string().into())).await?;
        Ok(())
    }

    pub(super) fn report_failure(&self, kind: Kind, error: &dyn std::fmt::Display) {
        self.metrics.count_watch_error(kind.plural);
        let error = excerpt(&error.to_string());
        tracing::warn!(resource = kind.plural, error, "a request to the API server failed");
    }

    async fn send(&self, request: Built) -> kube::Result<String> {
        self.send_within(DEADLINE, request).await
    }

    async fn send_within(&self, deadline: Duration, request: Built) -> kube::Result<String> {
        let answer = self.client.request_text(request.map_err(kube::Error::BuildRequest)?);
        tokio::time::timeout(deadline, answer).await.map_err(|late| kube::Error::Service(late.into()))?
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

fn parse<T: DeserializeOwned>(json: &str) -> kube::Result<T> {
    serde_json::from_str(json).map_err(kube::Error::SerdeError)
}

pub(super) fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
