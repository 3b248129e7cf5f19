//! The namespaces that the watcher keeps to.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::StreamExt;

use super::feed::changes_among;
use super::mirror::Mirror;
use crate::cluster::api::{ApiServer, NAMESPACES};
use crate::domain::kube::Namespace;
use crate::service::Service;
use crate::sync::lock;

pub struct Namespaces {
    /// Empty for all.
    selector: String,
    selected: Mutex<Mirror<Namespace>>,
}

impl Namespaces {
    pub(super) fn new(selector: &str) -> Self {
        Self { selector: selector.into(), selected: Mutex::default() }
    }

    /// None is until they are listed, so that a bad selector does not open them all.
    pub fn is_selected(&self, name: &str) -> bool {
        self.selector.is_empty() || lock(&self.selected).get(name).is_some()
    }

    pub(super) fn are_known(&self) -> bool {
        self.selector.is_empty() || lock(&self.selected).is_listed
    }

    /// Never returns.
    pub(super) async fn follow(&self, api: &ApiServer, service: &Service) {
        if self.selector.is_empty() {
            return std::future::pending().await;
        }
        let mut changes = pin!(changes_among::<Namespace>(api, NAMESPACES, &self.selector));
        while let Some(change) = changes.next().await {
            lock(&self.selected).apply(change, |namespace| Ok(Arc::new(namespace)), service.now());
        }
    }
}
