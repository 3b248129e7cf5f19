//! Writes a Job's account, and with it the Job's limit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::accounts::{Ledger, NotWritten};
use super::not_written;
use crate::cluster::api::{ApiServer, JOBS, has_status};
use crate::cluster::cache::Cache;
use crate::domain::engines::account::{Account, Entry};
use crate::domain::key::{Id, digest};
use crate::domain::kube::Job;
use crate::sync::lock;

const REGISTRATION_KNOWN_FOR: Duration = Duration::from_secs(5);

/// When a namespace was asked about, and whether the webhook sees it.
type Registration = (Instant, Arc<OnceCell<bool>>);

pub struct Jobs {
    /// By namespace.
    registrations: Mutex<HashMap<String, Registration>>,
    api: ApiServer,
    cache: Arc<Cache>,
}

impl Ledger for Jobs {
    type Object = Job;
    type Entry = Entry;

    async fn write(&self, uid: &Id, entries: Vec<Entry>) -> Result<Option<Arc<Job>>, NotWritten> {
        let job = lock(&self.cache.jobs).get(uid).ok_or(NotWritten)?;
        self.enter(job, entries).await.map_err(|error| not_written(&self.api, JOBS, &error))
    }
}

impl Jobs {
    pub fn new(api: ApiServer, cache: Arc<Cache>) -> Self {
        Self { registrations: Mutex::default(), api, cache }
    }

    /// Whether the Job's namespace has opted in. Only the webhook's registration says, so a dry run is sent through it.
    pub async fn is_registered(&self, job: &Job) -> bool {
        let known = {
            let mut all = lock(&self.registrations);
            all.retain(|_, (asked, _)| asked.elapsed() < REGISTRATION_KNOWN_FOR);
            Arc::clone(&all.entry(job.metadata.namespace.clone()).or_insert_with(|| (Instant::now(), Arc::default())).1)
        };
        let ask = async || {
            let reviewed: Job = self.api.patch(JOBS, &job.metadata, &Account::probe(job), true).await?;
            Ok::<_, kube::Error>(Account::on(&reviewed.metadata).is_some_and(|account| account.is_reviewed()))
        };
        known.get_or_try_init(ask).await.is_ok_and(|is_registered| *is_registered)
    }

    /// `None` if the account has changed meanwhile. The cache then has the new one.
    async fn enter(&self, job: Arc<Job>, entries: Vec<Entry>) -> kube::Result<Option<Arc<Job>>> {
        let before = Account::of(&job);
        let mut account = before.clone();
        entries.into_iter().for_each(|entry| account.enter(entry, &job));
        if account == before && account.wanted_limit(&job) == job.backoff_limit() {
            return Ok(Some(job));
        }
        let Some(job) = self.patch(&job, &account.patch(&job)).await? else { return Ok(None) };
        let account = Account::of(&job);
        if account.wanted_limit(&job) == job.backoff_limit() {
            return Ok(Some(job));
        }
        // The webhook was not reached, as when a replica has just gone.
        self.patch(&job, &account.patch_with_limit(&job)).await
    }

    async fn patch(&self, job: &Job, patch: &serde_json::Value) -> kube::Result<Option<Arc<Job>>> {
        let refusal = match self.api.patch(JOBS, &job.metadata, patch, false).await {
            Ok(written) => return Ok(Some(lock(&self.cache.jobs).refresh(written))),
            // So the API server answers when a patch's test fails.
            Err(refusal) if has_status(&refusal, 422) || has_status(&refusal, 409) => refusal,
            Err(error) => return Err(error),
        };
        let shown = lock(&self.cache.jobs).get(&digest(&[&job.metadata.uid]));
        if shown.is_some_and(|shown| Account::of(&shown) != Account::of(job)) {
            return Ok(None);
        }
        let current: Job = self.api.get(JOBS, &job.metadata.namespace, &job.metadata.name).await?;
        if current.metadata.resource_version == job.metadata.resource_version {
            return Err(refusal);
        }
        lock(&self.cache.jobs).refresh(current);
        Ok(None)
    }
}
