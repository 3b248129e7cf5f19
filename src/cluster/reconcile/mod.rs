//! One look at one node or account: the cache goes in, and records and effects come out.
//!
//! A look goes by the state that it finds, never by the change that led to it, so it is safe to repeat, and any number of
//! replicas may take it.

mod account;
mod gang;
mod hang;
mod pod;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

pub(super) use self::account::AccountReconciler;
pub(super) use self::pod::PodReconciler;

use self::pod::{Look, Outcome};
use super::cache::{Cache, CachedPod, GANG_PERIOD, Work};
use super::observer::Observer;
use super::queue::Next;
use super::records::Records;
use crate::domain::key::Id;
use crate::domain::time::{after, elapsed};
use crate::domain::unrecorded::Unrecorded;
use crate::service::Service;
use crate::sync::lock;

/// A parallel Job's pods are looked at together, so that their entries share writes to its account.
const CONCURRENT_PODS: usize = 128;
const WHILE_THE_OUTBOX_IS_FULL: Duration = Duration::from_secs(5);

pub(super) struct Reconciler {
    pub pods: PodReconciler,
    pub accounts: AccountReconciler,
    pub cache: Arc<Cache>,
    pub observer: Observer,
    pub records: Arc<Records>,
    pub service: Arc<Service>,
}

impl Reconciler {
    pub(super) async fn reconcile(self: Arc<Self>, work: Work) -> Next {
        match work {
            Work::Node(node_id) => self.reconcile_node(&node_id).await,
            Work::Job(uid) => self.accounts.reconcile_job(&uid).await,
            Work::Workflow(uid) => self.accounts.reconcile_workflow(&uid).await,
        }
    }

    async fn reconcile_node(&self, node_id: &Id) -> Next {
        let due = lock(&self.cache.pods).take_due(node_id, self.service.now());
        for pods in due.chunks(CONCURRENT_PODS) {
            let looks = join_all(pods.iter().map(|cached| self.pods.look_at(cached))).await;
            pods.iter().zip(looks).for_each(|(cached, look)| self.conclude(node_id, cached, look));
            tokio::task::yield_now().await;
        }
        let is_settling = gang::record_attempts(&self.cache, &self.observer, &self.records, node_id);
        let next_pod = lock(&self.cache.pods).next_due(node_id).map(|due| elapsed(self.service.now(), due));
        next_pod.into_iter().chain(is_settling.then_some(GANG_PERIOD)).min().map_or(Next::Never, Next::After)
    }

    /// A pod is closed only once its record is in the outbox, so that a placement finds it in one or the other.
    fn conclude(&self, node_id: &Id, cached: &CachedPod, look: Look) {
        let look_again = |wait| lock(&self.cache.pods).look_again_at(&cached.uid, after(self.service.now(), wait));
        if self.records.is_full() && (look.retry.is_some() || matches!(look.outcome, Outcome::Record(_))) {
            return look_again(WHILE_THE_OUTBOX_IS_FULL);
        }
        if let Some(retry) = look.retry {
            self.records.push(Unrecorded::Retry(retry));
        }
        match look.outcome {
            Outcome::Record(observed) => {
                self.records.push(Unrecorded::Attempt(observed));
                lock(&self.cache.pods).close(&cached.uid);
            }
            Outcome::Dismiss => lock(&self.cache.pods).close(&cached.uid),
            Outcome::TellItsGang => lock(&self.cache.pods).note_gang_news(node_id),
            Outcome::LookAgain(wait) => look_again(wait),
            Outcome::AwaitAChange => {}
        }
    }
}
