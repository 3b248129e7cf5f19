//! Takes back what was paid for a failure that never came, and closes the account of a Job that has ended.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;

use crate::cluster::api::ApiServer;
use crate::cluster::cache::Cache;
use crate::cluster::effects::Accounts;
use crate::cluster::queue::Next;
use crate::domain::engines::account::{Account, Entry, PodTag};
use crate::domain::key::Id;
use crate::domain::kube::Job;
use crate::domain::time::elapsed;
use crate::domain::watch::is_over;
use crate::service::Service;
use crate::sync::lock;

/// A write that was reviewed has shown well within this time, unless it was refused, as a drain's eviction often is.
const WRITE_SHOWS_WITHIN: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_secs(2);

pub struct JobReconciler {
    /// By Job: its pods that were paid for and are still going, each with since when.
    unused: Mutex<HashMap<Id, HashMap<PodTag, Timestamp>>>,
    cache: Arc<Cache>,
    accounts: Arc<Accounts>,
    api: ApiServer,
    service: Arc<Service>,
}

impl JobReconciler {
    pub fn new(cache: Arc<Cache>, accounts: Arc<Accounts>, api: ApiServer, service: Arc<Service>) -> Self {
        Self { unused: Mutex::default(), cache, accounts, api, service }
    }

    pub(super) async fn reconcile(&self, uid: &Id) -> Next {
        let earlier = lock(&self.unused).remove(uid).unwrap_or_default();
        let Some(job) = lock(&self.cache.jobs).get(uid) else { return Next::Never };
        if job.is_ending() {
            return self.close(&job).await;
        }
        let now = self.service.now();
        let going: Vec<_> = {
            let pods = lock(&self.cache.pods);
            Account::of(&job).pods().filter(|pod| pods.going(*pod).is_some()).collect()
        };
        if going.is_empty() {
            return Next::Never;
        }
        let since: HashMap<_, _> =
            going.into_iter().map(|pod| (pod, earlier.get(&pod).copied().unwrap_or(now))).collect();
        let (overdue, recent): (HashMap<_, _>, _) =
            since.into_iter().partition(|(_, since)| elapsed(*since, now) >= WRITE_SHOWS_WITHIN);
        join_all(overdue.into_keys().map(|pod| self.revoke_if_going(&job, pod))).await;
        lock(&self.unused).insert(*uid, recent);
        Next::After(RECHECK)
    }

    /// The API server is asked, since this replica's watch may lag, and taking back what was used would end the Job.
    async fn revoke_if_going(&self, job: &Job, tag: PodTag) {
        let Some(known) = lock(&self.cache.pods).going(tag).map(|cached| cached.pod().metadata) else { return };
        let current = self.api.get_pod(&known).await.ok().flatten();
        if current.is_some_and(|pod| pod.metadata.uid == known.uid && !is_over(&pod)) {
            _ = self.accounts.enter(job, Entry::Revoke(tag)).await;
        }
    }

    async fn close(&self, job: &Job) -> Next {
        let is_open = job.has_ended() && Account::of(job).own_limit() != job.backoff_limit();
        if is_open && self.accounts.enter(job, Entry::Close).await.is_err() { Next::Retry } else { Next::Never }
    }
}
