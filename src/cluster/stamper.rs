//! Gives a watched pod's failure its verdict, from memory, and makes its Job or Workflow obey.
//!
//! A free retry must be paid for before the engine counts the failure, so that is done while the write is being reviewed.
//! That write may never happen, so nothing that could end a Job is done until the watch has shown it.

use std::sync::Arc;

use super::cache::Cache;
use super::effects::{Accounts, Events, Jobs, NotWritten, Workflows};
use super::records::Records;
use super::settings::Settings;
use crate::domain::Delivery;
use crate::domain::engines::account::{Account, Entry};
use crate::domain::engines::{PodTag, argo};
use crate::domain::report::ObservedReport;
use crate::domain::stamp::{Channel, Stamp, StampKind};
use crate::domain::stamping::{self, channel};
use crate::domain::unrecorded::{Unrecorded, overlay};
use crate::domain::watch::{GangState, Owner, WatchedPod, state_of_gang};
use crate::service::Service;
use crate::sync::lock;

pub(super) struct Stamper {
    pub cache: Arc<Cache>,
    pub records: Arc<Records>,
    pub jobs: Arc<Accounts<Jobs>>,
    pub workflows: Arc<Accounts<Workflows>>,
    pub events: Events,
    pub service: Arc<Service>,
    pub settings: Settings,
}

/// A verdict, and what it takes to pay for it if it is a free retry.
pub(super) struct Verdict {
    pub stamp: Stamp,
    refund: Entry,
    /// The step's earlier failures that have turned out to be an outage's.
    earlier_refunds: Vec<(PodTag, u32)>,
}

impl Stamper {
    /// Changes nothing. `None` for a pod that gets no stamp.
    pub(super) async fn decide(&self, pod: &WatchedPod) -> Option<Verdict> {
        if !stamping::may_be_stamped(&pod.observed) || pod.was_removed() {
            return None;
        }
        let mut observed = pod.observed.clone();
        observed.report.delivery = if stamping::obeys(pod) { Delivery::Stamped } else { Delivery::Advice };
        let history = self.records.history(&observed.report.key.node_id()).await;
        let attempt = self.service.decide_on(&observed, &history);
        Some(Verdict {
            stamp: Stamp::of_answer(&attempt.answer)?,
            refund: stamping::refund(pod, &attempt, &history),
            earlier_refunds: stamping::earlier_refunds(&attempt, &history),
        })
    }

    /// While a gang's evidence is still coming in, only a verdict in its favour is safe to act on. `others` are its
    /// other attempts that are not recorded yet, without which a gang that fails fast would never spend its budget.
    pub(super) async fn decide_for_a_gang(
        &self,
        mut observed: ObservedReport,
        others: Vec<ObservedReport>,
    ) -> Option<Stamp> {
        if !stamping::may_be_stamped(&observed) {
            return None;
        }
        observed.report.delivery = Delivery::Stamped;
        let ended = others.into_iter().filter(|attempt| state_of_gang(attempt) == GangState::Ended);
        let ended: Vec<_> = ended.map(|attempt| Unrecorded::Attempt(attempt.into())).collect();
        let history = overlay(self.records.history(&observed.report.key.node_id()).await, &ended);
        Stamp::of_answer(&self.service.decide_on(&observed, &history).answer)
            .filter(|stamp| stamp.kind == StampKind::FreeRetry)
    }

    /// Pays for the verdict if it is a free retry, and for earlier failures that are owed. Returns the stamp that then holds.
    pub(super) async fn pay(&self, pod: &mut WatchedPod, verdict: Verdict) -> Result<Option<Stamp>, NotWritten> {
        let arrears = stamping::arrears_of_its_job(pod, &verdict.earlier_refunds);
        if !arrears.is_empty() {
            self.enter(pod, arrears).await?;
        }
        let mut entries = stamping::arrears_of_its_workflow(pod, &verdict.earlier_refunds);
        entries.extend(stamping::entries_for_its_workflow(pod, verdict.stamp.kind));
        if !entries.is_empty() {
            self.enter_for_a_step(pod, entries).await?;
        }
        let is_owed =
            |pod: &WatchedPod| channel(pod, StampKind::FreeRetry) == Some(Channel::BackoffLimit) && !pod.is_refunded();
        if verdict.stamp.kind != StampKind::FreeRetry || !is_owed(pod) {
            return Ok(Some(verdict.stamp));
        }
        self.enter(pod, vec![verdict.refund]).await?;
        if pod.is_refunded() {
            return Ok(Some(verdict.stamp));
        }
        // Other pods have had the last of the budget meanwhile, or the Job has ended.
        pod.observed.report.is_refunded = is_owed(pod).then_some(false);
        Ok(self.decide(pod).await.map(|verdict| verdict.stamp))
    }

    /// For a write that is about to make the pod fail. `is_going` if nothing has ended the pod so far.
    pub(super) async fn before_a_write(
        &self,
        pod: &mut WatchedPod,
        is_going: bool,
    ) -> Result<Option<Stamp>, NotWritten> {
        let stamp = match self.decide(pod).await {
            Some(verdict) => self.pay(pod, verdict).await?,
            None => None,
        };
        // It was paid for when an eviction was asked for, which was refused, or Argo has made the attempt's pod anew.
        if is_going && pod.is_refunded() && stamp.as_ref().is_none_or(|stamp| stamp.kind != StampKind::FreeRetry) {
            self.revoke(pod, Entry::Revoke(pod.tag())).await?;
        }
        Ok(stamp)
    }

    /// For a pod that the watch shows ended: brings its owner's account into line, and notes whether its engine obeyed.
    pub(super) async fn after_the_write(&self, pod: &mut WatchedPod) -> Result<(), NotWritten> {
        if let Some(entry) = stamping::unused_refund(pod) {
            // If this fails, its owner keeps one retry to spare, which is no reason to leave the pod unrecorded.
            _ = self.revoke(pod, entry).await;
        }
        let stamp = match pod.observed.report.stamp.clone() {
            Some(stamp) => Some(stamp),
            None => self.verdict_without_a_stamp(pod).await?,
        };
        let Some(stamp) = stamp else { return Ok(()) };
        let is_owed =
            channel(pod, stamp.kind) == Some(Channel::BackoffLimit) && !stamping::is_in_the_account(pod, stamp.kind);
        if is_owed && self.settings.stamping.is_on && stamping::is_fresh(pod) {
            self.carry_out(pod, &stamp).await?;
        }
        stamping::deliver(pod, stamp);
        Ok(())
    }

    /// A Job counts a deleted pod before that has failed, and a review may have been missed.
    async fn verdict_without_a_stamp(&self, pod: &mut WatchedPod) -> Result<Option<Stamp>, NotWritten> {
        let Some(job) = pod.owner.job().cloned().filter(|_| stamping::is_counted(pod)) else { return Ok(None) };
        let may_act = self.settings.stamping.is_on && self.settings.enforces(&pod.observed.report.policy);
        let is_in_time = may_act && stamping::is_fresh(pod);
        if !pod.is_refunded() && !is_in_time {
            return Ok(None);
        }
        let Some(verdict) = self.decide(pod).await else { return Ok(None) };
        let kind = verdict.stamp.kind;
        if kind == StampKind::GiveUp {
            let siblings = lock(&self.cache.pods).siblings(&pod.observed.report.key.node_id());
            // A stop would now kill the replacement in the middle of its work.
            if siblings.iter().any(|sibling| stamping::may_replace(pod, sibling.created)) {
                return Ok(None);
            }
        }
        let needs_a_write = kind != StampKind::Retry && channel(pod, kind) == Some(Channel::BackoffLimit);
        if pod.is_refunded() || (needs_a_write && self.jobs.ledger.is_registered(&job).await) {
            return self.pay(pod, verdict).await;
        }
        Ok(None)
    }

    async fn carry_out(&self, pod: &mut WatchedPod, stamp: &Stamp) -> Result<(), NotWritten> {
        let entry = match stamp.kind {
            // The budget was checked when the stamp was written.
            StampKind::FreeRetry => Entry::Refund { pod: pod.tag(), most: usize::MAX },
            StampKind::Retry => Entry::Revoke(pod.tag()),
            StampKind::GiveUp => Entry::Stop,
        };
        self.enter(pod, vec![entry]).await?;
        if let Some(job) = pod.owner.job().filter(|job| entry == Entry::Stop && Account::of(job).is_stopped()) {
            let message =
                format!("retryd set backoffLimit to 0 after pod {}. {}", pod.metadata().name, stamp.explanation);
            self.events.warn_of_job(&job.metadata, "RetriesStopped", &message);
        }
        Ok(())
    }

    /// `of_a_job` is the entry that does it for a Job's pod.
    async fn revoke(&self, pod: &mut WatchedPod, of_a_job: Entry) -> Result<(), NotWritten> {
        match stamping::argo_step(pod).map(|step| step.tag()) {
            Some(attempt) => self.enter_for_a_step(pod, vec![argo::account::Entry::Revoke(attempt)]).await,
            None => self.enter(pod, vec![of_a_job]).await,
        }
    }

    async fn enter_for_a_step(
        &self,
        pod: &mut WatchedPod,
        entries: Vec<argo::account::Entry>,
    ) -> Result<(), NotWritten> {
        let Owner::Workflow(workflow, _) = &mut pod.owner else { return Err(NotWritten) };
        *workflow = self.workflows.enter(workflow, entries).await?;
        let account = argo::account::Account::of(workflow);
        pod.observed.report.is_refunded =
            stamping::argo_step(pod).filter(|step| account.has(&step.tag())).map(|_| true);
        Ok(())
    }

    async fn enter(&self, pod: &mut WatchedPod, entries: Vec<Entry>) -> Result<(), NotWritten> {
        let job = self.jobs.enter(pod.owner.job().ok_or(NotWritten)?, entries).await?;
        pod.observed.report.is_refunded = Account::of(&job).has(pod.tag()).then_some(true);
        pod.owner = Owner::Job(job);
        Ok(())
    }
}
