//! Writes Jobs' accounts.
//!
//! A Job has one writer on each replica, which takes all the entries that have queued in one write. The write holds only
//! if the account is still the one that was read, so replicas that race lose nothing and overdraw nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OnceCell, oneshot};
use tokio::time::{Instant, sleep};

use crate::cluster::api::{ApiServer, JOBS, has_status};
use crate::cluster::cache::Cache;
use crate::domain::engines::account::{Account, Entry};
use crate::domain::key::{Id, digest};
use crate::domain::kube::Job;
use crate::sync::lock;

const MAX_RACES: usize = 20;
/// After a write a replica rests for twice its time, so that one which lost the race to it gets its turn. On a busy API
/// server that one needs most of a second to learn that it has lost.
const LONGEST_REST: Duration = Duration::from_secs(1);
const REGISTRATION_KNOWN_FOR: Duration = Duration::from_secs(5);

/// The API server could not be reached, or refused. That has been logged.
#[derive(Clone, Copy, Debug)]
pub struct NotWritten;

type Waiting = (Entry, oneshot::Sender<Result<Arc<Job>, NotWritten>>);

/// When a namespace was asked about, and whether the webhook sees it.
type Registration = (Instant, Arc<OnceCell<bool>>);

pub struct Accounts {
    /// By the Job's UID, for as long as it has a writer.
    waiting: Mutex<HashMap<Id, Vec<Waiting>>>,
    /// By namespace.
    registrations: Mutex<HashMap<String, Registration>>,
    api: ApiServer,
    cache: Arc<Cache>,
}

impl Accounts {
    pub fn new(api: ApiServer, cache: Arc<Cache>) -> Self {
        Self { waiting: Mutex::default(), registrations: Mutex::default(), api, cache }
    }

    /// Returns the Job once the entry has been made, or refused. It is made even if the caller leaves.
    pub async fn enter(self: &Arc<Self>, job: &Job, entry: Entry) -> Result<Arc<Job>, NotWritten> {
        let uid = digest(&[&job.metadata.uid]);
        let (reply_to, reply) = oneshot::channel();
        let start_a_writer = || {
            tokio::spawn(Arc::clone(self).write_all(uid));
            Vec::new()
        };
        lock(&self.waiting).entry(uid).or_insert_with(start_a_writer).push((entry, reply_to));
        reply.await.unwrap_or(Err(NotWritten))
    }

    /// Whether the Job's namespace has opted in. Only the webhook's registration says, so a dry run is sent through it.
    pub async fn is_registered(&self, job: &Job) -> bool {
        let known = {
            let mut all = lock(&self.registrations);
            all.retain(|_, (asked, _)| asked.elapsed() < REGISTRATION_KNOWN_FOR);
            Arc::clone(&all.entry(job.metadata.namespace.clone()).or_insert_with(|| (Instant::now(), Arc::default())).1)
        };
        let ask = async || {
            let reviewed = self.api.patch_job(&job.metadata, &Account::probe(job), true).await?;
            Ok::<_, kube::Error>(Account::on(&reviewed.metadata).is_some_and(|account| account.is_reviewed()))
        };
        known.get_or_try_init(ask).await.is_ok_and(|is_registered| *is_registered)
    }

    async fn write_all(self: Arc<Self>, uid: Id) {
        loop {
            let mut batch = Vec::new();
            let mut took = Duration::ZERO;
            let mut outcome = Err(NotWritten);
            for _ in 0..MAX_RACES {
                batch.extend(lock(&self.waiting).get_mut(&uid).map(std::mem::take).unwrap_or_default());
                let Some(job) = lock(&self.cache.jobs).get(&uid) else { break };
                let started = Instant::now();
                match self.write(job, batch.iter().map(|(entry, _)| *entry).collect()).await {
                    Ok(None) => continue,
                    Ok(Some(job)) => outcome = Ok(job),
                    Err(error) if has_status(&error, 404) => {}
                    Err(error) => self.api.report_failure(JOBS, &error),
                }
                took = started.elapsed();
                break;
            }
            batch.into_iter().for_each(|(_, reply_to)| _ = reply_to.send(outcome.clone()));
            sleep(LONGEST_REST.min(took * 2)).await;
            let mut waiting = lock(&self.waiting);
            if waiting.get(&uid).is_none_or(Vec::is_empty) {
                waiting.remove(&uid);
                return;
            }
        }
    }

    /// `None` if the account has changed meanwhile. The cache then has the new one.
    async fn write(&self, job: Arc<Job>, entries: Vec<Entry>) -> kube::Result<Option<Arc<Job>>> {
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
        let refusal = match self.api.patch_job(&job.metadata, patch, false).await {
            Ok(written) => return Ok(Some(lock(&self.cache.jobs).refresh(written))),
            // So the API server answers when a patch's test fails.
            Err(refusal) if has_status(&refusal, 422) || has_status(&refusal, 409) => refusal,
            Err(error) => return Err(error),
        };
        let shown = lock(&self.cache.jobs).get(&digest(&[&job.metadata.uid]));
        if shown.is_some_and(|shown| Account::of(&shown) != Account::of(job)) {
            return Ok(None);
        }
        let current = self.api.get_job(&job.metadata).await?;
        if current.metadata.resource_version == job.metadata.resource_version {
            return Err(refusal);
        }
        lock(&self.cache.jobs).refresh(current);
        Ok(None)
    }
}
