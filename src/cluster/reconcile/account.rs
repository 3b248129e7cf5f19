//! Takes back what was paid for a failure that never came, and closes an account whose run has ended.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;

use crate::cluster::api::ApiServer;
use crate::cluster::cache::Cache;
use crate::cluster::queue::Next;
use crate::cluster::stamper::Stamper;
use crate::domain::engines::account::{Account, Entry};
use crate::domain::engines::{PodTag, argo};
use crate::domain::key::Id;
use crate::domain::kube::Job;
use crate::domain::time::elapsed;
use crate::domain::watch::is_over;
use crate::sync::lock;

/// A write that was reviewed has shown well within this time, unless it was refused, as a drain's eviction often is.
const WRITE_SHOWS_WITHIN: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_secs(2);

pub struct AccountReconciler {
    /// By owner: its pods that were paid for and are still going, each with since when.
    unused: Mutex<HashMap<Id, HashMap<PodTag, Timestamp>>>,
    cache: Arc<Cache>,
    stamper: Arc<Stamper>,
    api: ApiServer,
}

impl AccountReconciler {
    pub(in crate::cluster) fn new(cache: Arc<Cache>, stamper: Arc<Stamper>, api: ApiServer) -> Self {
        Self { unused: Mutex::default(), cache, stamper, api }
    }

    pub(super) async fn reconcile_job(&self, uid: &Id) -> Next {
        let job = lock(&self.cache.jobs).get(uid);
        let going = job.as_ref().filter(|job| !job.is_ending());
        let paid = going.map(|job| Account::of(job).pods().collect()).unwrap_or_default();
        let (unused, next) = self.unused_among(uid, paid).await;
        let Some(job) = job else { return Next::Never };
        if job.is_ending() {
            return self.close(&job).await;
        }
        if !unused.is_empty() {
            _ = self.stamper.jobs.enter(&job, unused.into_iter().map(Entry::Revoke).collect::<Vec<_>>()).await;
        }
        next
    }

    pub(super) async fn reconcile_workflow(&self, uid: &Id) -> Next {
        use argo::account::{Account, Entry};
        let workflow = lock(&self.cache.workflows).get(uid).filter(|_| self.stamper.settings.stamping.is_on);
        let account = workflow.as_deref().map(Account::of).unwrap_or_default();
        let (unused, next) = self.unused_among(uid, account.refunds().map(|(_, pod)| pod).collect()).await;
        let Some(workflow) = workflow else { return Next::Never };
        let revoked =
            account.refunds().filter(|(_, pod)| unused.contains(pod)).map(|(attempt, _)| Entry::Revoke(attempt));
        let entries: Vec<_> = revoked.chain(Account::is_left_over(&workflow).then_some(Entry::Tidy)).collect();
        if !entries.is_empty() && self.stamper.workflows.enter(&workflow, entries).await.is_err() {
            return Next::Retry;
        }
        next
    }

    /// Those of an owner's pods that were paid for long ago and are still going, and when to look for more.
    async fn unused_among(&self, uid: &Id, mut paid: Vec<PodTag>) -> (Vec<PodTag>, Next) {
        let earlier = lock(&self.unused).remove(uid).unwrap_or_default();
        let now = self.stamper.service.now();
        {
            let pods = lock(&self.cache.pods);
            paid.retain(|pod| pods.going(*pod).is_some());
        }
        if paid.is_empty() {
            return (paid, Next::Never);
        }
        let since = paid.into_iter().map(|pod| (pod, earlier.get(&pod).copied().unwrap_or(now)));
        let (overdue, recent): (HashMap<_, _>, _) =
            since.partition(|(_, since)| elapsed(*since, now) >= WRITE_SHOWS_WITHIN);
        lock(&self.unused).insert(*uid, recent);
        let confirmed = join_all(overdue.into_keys().map(|pod| self.if_going(pod))).await;
        (confirmed.into_iter().flatten().collect(), Next::After(RECHECK))
    }

    /// The API server is asked, since this replica's watch may lag, and taking back what was used would end the step.
    async fn if_going(&self, tag: PodTag) -> Option<PodTag> {
        let known = lock(&self.cache.pods).going(tag)?.pod().metadata;
        let current = self.api.get_pod(&known).await.ok()??;
        (current.metadata.uid == known.uid && !is_over(&current)).then_some(tag)
    }

    async fn close(&self, job: &Job) -> Next {
        let is_open = job.has_ended() && Account::of(job).own_limit() != job.backoff_limit();
        if is_open && self.stamper.jobs.enter(job, [Entry::Close]).await.is_err() { Next::Retry } else { Next::Never }
    }
}
