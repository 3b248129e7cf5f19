//! kube-rs over the domain's narrow views, so that a watched object's other fields are never even parsed.

use std::borrow::Cow;

use futures::{Stream, StreamExt};
use kube::api::{Api, ApiResource, GroupVersionKind, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::{WatchStreamExt, watcher};
use serde::{Deserialize, Deserializer};

use super::Watcher;
use crate::domain::object::View;
use crate::domain::text::excerpt;

/// Small pages keep a relist's memory flat.
const PAGE_SIZE: u32 = 250;

/// A kind of object, and its name in URLs and metrics.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind {
    group: &'static str,
    kind: &'static str,
    pub plural: &'static str,
}

pub(super) const PODS: Kind = Kind { group: "", kind: "Pod", plural: "pods" };
pub(super) const NODES: Kind = Kind { group: "", kind: "Node", plural: "nodes" };
pub(super) const EVENTS: Kind = Kind { group: "", kind: "Event", plural: "events" };
pub(super) const VOLUMES: Kind = Kind { group: "", kind: "PersistentVolume", plural: "persistentvolumes" };
pub(super) const CLAIMS: Kind = Kind { group: "", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };
pub(super) const POOLS: Kind = Kind { group: "karpenter.sh", kind: "NodePool", plural: "nodepools" };

#[derive(Clone, Debug)]
pub(super) struct Watched<T> {
    meta: ObjectMeta,
    pub object: T,
}

impl<'de, T: View> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let object = T::deserialize(input)?;
        Ok(Self {
            meta: ObjectMeta {
                resource_version: Some(object.metadata().resource_version.clone()),
                ..ObjectMeta::default()
            },
            object,
        })
    }
}

impl<T> kube::Resource for Watched<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// What a watch delivers. A relist repeats every object between its two marks, and what it leaves out is gone.
pub(super) enum Change<T> {
    RelistBegins,
    Present(T),
    Deleted(T),
    RelistEnds,
    /// The API server does not serve this kind.
    NotServed,
    Failed,
}

impl Kind {
    pub(super) fn resource(self) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.group, "v1", self.kind), self.plural)
    }
}

impl Watcher {
    pub(super) fn api<T: View>(&self, kind: Kind, namespace: &str) -> Api<Watched<T>> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }

    /// Lists and watches for ever, through restarts of the API server and expired watches.
    pub(super) fn changes<T: View + Clone + std::fmt::Debug + Send + 'static>(
        &self,
        kind: Kind,
    ) -> impl Stream<Item = Change<T>> + Send {
        let api = Api::<Watched<T>>::all_with(self.client.clone(), &kind.resource());
        watcher(api, watcher::Config::default().page_size(PAGE_SIZE)).default_backoff().map(move |event| match event {
            Ok(watcher::Event::Init) => Change::RelistBegins,
            Ok(watcher::Event::InitApply(watched) | watcher::Event::Apply(watched)) => Change::Present(watched.object),
            Ok(watcher::Event::Delete(watched)) => Change::Deleted(watched.object),
            Ok(watcher::Event::InitDone) => Change::RelistEnds,
            Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error))
                if has_status(&error, 404) =>
            {
                Change::NotServed
            }
            Err(error) => {
                self.report_failure(kind, &error);
                Change::Failed
            }
        })
    }

    pub(super) fn report_failure(&self, kind: Kind, error: &dyn std::error::Error) {
        self.service.metrics.count_watch_error(kind.plural);
        tracing::warn!(
            resource = kind.plural,
            error = excerpt(&error.to_string()),
            "a request to the API server failed"
        );
    }
}

pub(super) fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
