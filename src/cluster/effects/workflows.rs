//! Writes a Workflow's account, and adapts the templates that need it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::accounts::{Ledger, NotWritten};
use super::not_written;
use crate::cluster::api::{ApiServer, WORKFLOWS, has_status};
use crate::cluster::cache::Cache;
use crate::domain::engines::argo::account::{self, Entry};
use crate::domain::key::Id;
use crate::domain::kube::{View, Workflow};
use crate::sync::lock;

/// Each holds a whole Workflow in memory.
const CONCURRENT_WRITES: usize = 16;

pub struct Workflows {
    turns: Semaphore,
    api: ApiServer,
    cache: Arc<Cache>,
}

/// A Workflow without its nodes, which are most of it.
#[derive(Deserialize, Serialize)]
struct Templates {
    metadata: Value,
    spec: Value,
    #[serde(default)]
    status: Stored,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    started_at: Value,
    stored_templates: Value,
    stored_workflow_template_spec: Value,
}

impl Workflows {
    pub fn new(api: ApiServer, cache: Arc<Cache>) -> Self {
        Self { turns: Semaphore::new(CONCURRENT_WRITES), api, cache }
    }
}

impl Ledger for Workflows {
    type Object = Workflow;
    type Entry = Entry;

    async fn write(&self, uid: &Id, entries: Vec<Entry>) -> Result<Option<Arc<Workflow>>, NotWritten> {
        let _turn = self.turns.acquire().await;
        let known = lock(&self.cache.workflows).get(uid).ok_or(NotWritten)?;
        let controller = self.cache.argo.get().ok_or(NotWritten)?;
        let failed = |error| not_written(&self.api, WORKFLOWS, &error);
        let current = self.api.get::<Templates>(WORKFLOWS, &known.metadata.namespace, &known.metadata.name).await;
        let before = json!(current.map_err(failed)?);
        let workflow = Workflow::from_json(&before).ok().filter(|current| current.metadata.uid == known.metadata.uid);
        let workflow = workflow.ok_or(NotWritten)?;
        let mut after = before.clone();
        account::enter(&mut after, &workflow, entries, &controller);
        if after == before {
            return Ok(Some(lock(&self.cache.workflows).refresh(workflow)));
        }
        // With its version written into it, the Workflow is refused if it has changed meanwhile.
        let version = &workflow.metadata.resource_version;
        let mut patch = vec![json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})];
        patch.extend(json_patch::diff(&before, &after).iter().map(|operation| json!(operation)));
        match self.api.patch(WORKFLOWS, &workflow.metadata, &patch.into(), false).await {
            Ok(written) => Ok(Some(lock(&self.cache.workflows).refresh(written))),
            Err(error) if has_status(&error, 409) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }
}
