//! The API server, as the user of `doctor` sees it. Whatever is not a read is a dry run.

use std::time::Duration;

use anyhow::anyhow;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::domain::kube::tree::items;

/// A dry run waits for every webhook that it cannot reach.
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Api(kube::Client);

impl Api {
    pub(super) async fn connect() -> anyhow::Result<Self> {
        crate::cluster::connect().await.map(Self)
    }

    /// `None` if there is no such object or kind.
    pub(super) async fn get(&self, path: &str) -> anyhow::Result<Option<Value>> {
        self.send(http::Request::get(path).body(Vec::new())?).await
    }

    pub(super) async fn list(&self, path: &str, labels: &str) -> anyhow::Result<Vec<Value>> {
        let query = serde_urlencoded::to_string([("labelSelector", labels)])?;
        Ok(self.get(&format!("{path}?{query}")).await?.map(|list| items(&list["items"]).to_vec()).unwrap_or_default())
    }

    pub(super) async fn dry_run(&self, method: &str, path: &str, body: &Value) -> anyhow::Result<Option<Value>> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request =
            http::Request::builder().method(method).uri(format!("{path}?dryRun=All")).header("content-type", kind);
        self.send(request.body(body.to_string().into())?).await
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> anyhow::Result<Option<Value>> {
        let answer = tokio::time::timeout(DEADLINE, self.0.request(request)).await;
        match answer.map_err(|_| anyhow!("the API server did not answer; check KUBECONFIG"))? {
            Ok(object) => Ok(Some(object)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => Err(anyhow!(status.message)),
            Err(error) => Err(anyhow!("the API server cannot be reached ({error}); check KUBECONFIG")),
        }
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn decoded(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(base64)).unwrap_or_default()
}
