//! Follows pods: records each attempt that ends, and looks over those that seem stuck.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::api::ListParams;

use super::Watcher;
use super::api::{Change, EVENTS, PODS};
use crate::domain::attempt::Attempt;
use crate::domain::classify::{Evidence, has_ended};
use crate::domain::decide::{Decision, Report, decide};
use crate::domain::history::History;
use crate::domain::identity::Identity;
use crate::domain::key::Id;
use crate::domain::object::{Event, Pod};
use crate::domain::time::{elapsed, minutes};
use crate::domain::{Cause, Verdict};
use crate::service::Error;
use crate::store::StoreError;
use crate::sync::lock;

const CONCURRENT_RECORDS: usize = 64;
const SWEEP_PERIOD: Duration = Duration::from_secs(2);
/// How long the API server keeps Events.
const EVENT_LIFE: Duration = minutes(60);
const EVENTS_DEADLINE: Duration = Duration::from_secs(2);

/// How a pod came to be looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Present,
    /// Deleted, or being deleted while its engine already replaces it.
    Gone,
}

/// A pod's attempt as it would be reported, and what it comes to without its node's history.
pub(super) struct Sight {
    pub report: Report,
    pub attempt: Attempt,
}

impl Sight {
    /// A stuck pod may yet start or come back, and a verdict is for good, so only an attempt that ended is recorded.
    pub(super) fn has_ended(&self) -> bool {
        let evidence = &self.report.evidence;
        match self.attempt.answer.verdict {
            Verdict::Wait => false,
            Verdict::Succeeded => true,
            Verdict::Retry | Verdict::GiveUp => {
                has_ended(evidence) || evidence.pod.metadata.deletion_timestamp.is_some()
            }
        }
    }
}

/// Something that the watch has left to do.
enum Work {
    Pod(Box<Pod>, Seen),
    /// It was deleted while the watch was down.
    Vanished(Box<Pod>),
    /// A list comes in the order of names, so a step's pods are taken together and by age.
    Step(Id),
}

impl Watcher {
    pub(super) async fn follow_pods(&self) {
        // A pod's Node tells a dead host from a drained one.
        while !self.mirrors.has_listed_hosts() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let to_judge = self.changes::<Pod>(PODS).flat_map(|change| stream::iter(self.take_in(change)));
        to_judge.for_each_concurrent(CONCURRENT_RECORDS, |work| self.work(work)).await;
    }

    async fn work(&self, work: Work) {
        match work {
            Work::Pod(pod, seen) => self.settle(*pod, seen).await,
            Work::Vanished(pod) => {
                // One that was well when last seen may have succeeded and been cleaned up, so it is no failure.
                let was_doomed = pod.metadata.deletion_timestamp.is_some()
                    || self
                        .sight(Pod::clone(&pod), Seen::Present)
                        .is_some_and(|sight| sight.has_ended() || sight.report.evidence.host_is_dead());
                if was_doomed {
                    self.settle(*pod, Seen::Gone).await
                } else {
                    lock(&self.roster).forget(&pod.metadata.uid)
                }
            }
            Work::Step(step) => {
                let pods = lock(&self.roster).listed_pods(&step);
                for uid in pods {
                    let Some(pod) = lock(&self.roster).pod(&uid) else { continue };
                    self.settle(pod, Seen::Present).await;
                    tokio::task::coop::consume_budget().await;
                }
            }
        }
    }

    /// Updates the roster, in the watch's order, and returns what may have to be recorded.
    fn take_in(&self, change: Change<Pod>) -> Vec<Work> {
        let (pod, seen) = match change {
            Change::Present(pod) => (pod, Seen::Present),
            Change::Deleted(pod) => (pod, Seen::Gone),
            Change::RelistBegins => {
                lock(&self.roster).begin_relist();
                return Vec::new();
            }
            Change::RelistEnds => {
                if !self.has_pods.swap(true, Ordering::Relaxed) {
                    tracing::info!("the pods are listed");
                }
                let (vanished, steps) = lock(&self.roster).end_relist();
                return vanished
                    .into_iter()
                    .map(|pod| Work::Vanished(pod.into()))
                    .chain(steps.into_iter().map(Work::Step))
                    .collect();
            }
            Change::NotServed | Change::Failed => return Vec::new(),
        };
        let mut roster = lock(&self.roster);
        let step = Identity::of(&pod).map(|identity| identity.key(&self.cluster, &pod.metadata.namespace).node_id());
        let is_open = step.is_some_and(|step| roster.note(step, &pod));
        if step.is_none() || (!is_open && seen == Seen::Gone) {
            roster.forget(&pod.metadata.uid);
        }
        if is_open && !roster.is_relisting() { vec![Work::Pod(pod.into(), seen)] } else { Vec::new() }
    }

    /// Waits out a database outage. That holds up the watch, which the API server then resumes or has relisted.
    async fn settle(&self, pod: Pod, seen: Seen) {
        let uid = pod.metadata.uid.clone();
        if let Some(sight) = self.sight(pod, seen).filter(Sight::has_ended) {
            while let Err(error) = self.record(&sight, EVENTS_DEADLINE).await {
                if !matches!(error, Error::Store(StoreError::Unavailable(_))) {
                    tracing::warn!(uid, %error, "a pod's attempt cannot be recorded");
                    lock(&self.roster).mark_recorded(&uid);
                    break;
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        if seen == Seen::Gone {
            lock(&self.roster).forget(&uid);
        }
    }

    /// `None` for a pod that is not recognised.
    pub(super) fn sight(&self, pod: Pod, seen: Seen) -> Option<Sight> {
        let (identity, namespace) = (Identity::of(&pod)?, &pod.metadata.namespace);
        let (key, policy) =
            (identity.key(&self.cluster, namespace), self.service.policies.get().for_pod(namespace, &pod.metadata));
        let mut evidence = Evidence { pod_is_gone: seen == Seen::Gone, ..Evidence::of_pod(pod, Timestamp::now()) };
        if let Some((host, is_gone)) = self.mirrors.host(&evidence.pod.spec.node_name, evidence.start_time()) {
            (evidence.host, evidence.host_is_gone) = (Some(host), is_gone);
        }
        // A pod that ended before the watcher started is history, not news. A fresh one keeps the clock's precision.
        let (finish, now) = (evidence.finish_time(), evidence.now);
        let recorded_time = if elapsed(finish, now) > Duration::from_secs(10) { finish } else { now };
        let report = Report {
            key,
            attempt: identity.attempt,
            evidence,
            policy,
            recorded_time,
            is_observed: true,
            ..Report::default()
        };
        Some(Sight { attempt: decide(&report, &History::default()).attempt, report })
    }

    pub(super) async fn record(&self, sight: &Sight, events_deadline: Duration) -> Result<(), Error> {
        let mut report = sight.report.clone();
        let is_recent_failure =
            sight.attempt.cause().is_some() && elapsed(report.recorded_time, report.evidence.now) < EVENT_LIFE;
        if is_recent_failure {
            report.evidence.events = self.events_of(&report.evidence.pod, events_deadline).await;
        }
        let Decision { attempt, .. } = self.service.should_retry(report).await?;
        let pod = &sight.report.evidence.pod;
        lock(&self.roster).mark_recorded(&pod.metadata.uid);
        // Also after a replay: the replica that stored the verdict may have died before it wrote the Event.
        if is_recent_failure && elapsed(attempt.recorded_time, Timestamp::now()) < EVENT_LIFE / 2 {
            self.announce_failure(pod, &attempt.answer);
        }
        Ok(())
    }

    /// Empty if they cannot be had in time: they only sharpen the answer.
    async fn events_of(&self, pod: &Pod, deadline: Duration) -> Vec<Event> {
        let about_it = ListParams::default().fields(&format!("involvedObject.name={}", pod.metadata.name)).limit(200);
        match tokio::time::timeout(deadline, self.api::<Event>(EVENTS, &pod.metadata.namespace).list(&about_it)).await {
            Ok(Ok(list)) => list.items.into_iter().map(|watched| watched.object).collect(),
            Ok(Err(error)) => {
                self.report_failure(EVENTS, &error);
                Vec::new()
            }
            Err(_) => Vec::new(),
        }
    }

    /// Grace periods run out without any change to the pod, so no watch event tells of them.
    pub(super) async fn sweep_pods(&self) {
        loop {
            tokio::time::sleep(SWEEP_PERIOD).await;
            let dead_hosts = self.mirrors.dead_hosts();
            let troubled = lock(&self.roster).troubled(&dead_hosts);
            for uid in troubled {
                let Some(pod) = lock(&self.roster).pod(&uid) else { continue };
                let rest = self.look_over(pod).await;
                lock(&self.roster).rest(&uid, rest);
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    /// Returns how long the pod can be left alone.
    async fn look_over(&self, pod: Pod) -> Duration {
        let Some(sight) = self.sight(pod, Seen::Present) else { return minutes(1) };
        if sight.has_ended() {
            _ = self.record(&sight, EVENTS_DEADLINE).await;
            return Duration::ZERO;
        }
        let Sight { mut report, attempt } = sight;
        let evidence = &report.evidence;
        let has_not_started = evidence.pod.status.phase == "Pending" && !evidence.pod.spec.node_name.is_empty();
        let is_overdue = has_not_started
            && evidence.start_time().is_some_and(|start| elapsed(start, evidence.now) >= report.policy.grace.stuck);
        if attempt.cause().is_none() && !is_overdue {
            return attempt.answer.recheck_after.unwrap_or_default().min(report.policy.grace.stuck);
        }
        if attempt.cause() != Some(Cause::Unschedulable) {
            report.evidence.events = self.events_of(&report.evidence.pod, EVENTS_DEADLINE).await;
        }
        let is_settled = self.handle_stuck(&report, &decide(&report, &History::default()).attempt.answer).await;
        if is_settled { minutes(5) } else { SWEEP_PERIOD }
    }
}
