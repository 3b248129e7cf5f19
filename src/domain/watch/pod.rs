//! A watched pod, read once together with its owner and with what its earlier changes showed.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::news::{EVENT_LIFE, backdating};
use super::owner::Owner;
use crate::domain::engines::account::Account;
use crate::domain::engines::{self, EnginesLimit, Identity, PodTag, Tracking, argo};
use crate::domain::kube::{Job, Meta, Pod};
use crate::domain::observe::{DELETED, Evidence, Finding, Reading, has_ended, shows_work_started};
use crate::domain::policy::Policy;
use crate::domain::report::{AttemptReport, ObservedReport};
use crate::domain::stamp::Stamp;
use crate::domain::time::{after, elapsed};
use crate::domain::{Cause, Delivery, NodeKey};

/// A Job says that it ends only after it has deleted its pods, and a deletion is dated to the second.
const JOB_TELLS_WITHIN: Duration = Duration::from_secs(3);

/// What a pod's earlier changes showed, and its present state may not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Past {
    pub tracking: Tracking,
    pub work_began: bool,
    pub was_waiting: bool,
    /// Argo had done with it while it was still going, as with a daemon or a step that it stops.
    pub was_let_go: bool,
}

#[derive(Clone, Debug)]
pub struct WatchedPod {
    pub identity: Identity,
    pub owner: Owner,
    pub tracking: Tracking,
    was_let_go: bool,
    pub observed: ObservedReport,
}

/// What has become of a watched pod.
#[derive(Debug, PartialEq)]
pub enum PodState<'a> {
    /// Its attempt is over, and is to be recorded.
    Ended,
    /// Its problem has outlasted its grace period. It may yet start or come back, so it is not recorded.
    Stuck(&'a Finding),
    /// It is stuck only because of retryd's own exclusion.
    Stranded(&'a Finding),
    Running {
        recheck_after: Duration,
    },
}

impl Past {
    /// Once the pod has changed to this.
    pub fn after(self, pod: &Pod) -> Self {
        let has_started = || shows_work_started(pod, &engines::step_containers(pod), engines::engine_containers(pod));
        Self {
            tracking: self.tracking.after(pod),
            work_began: self.work_began || has_started(),
            was_waiting: self.was_waiting || pod.status.containers().any(|status| status.state.waiting.is_some()),
            was_let_go: self.was_let_go || (argo::is_done_with(&pod.metadata) && !pod.status.is_terminal()),
        }
    }
}

impl WatchedPod {
    /// Its report is advice until a verdict is delivered.
    pub fn new(
        identity: Identity,
        key: NodeKey,
        mut evidence: Evidence,
        policy: Arc<Policy>,
        owner: Owner,
        past: Past,
    ) -> Self {
        evidence.outcome.work_began = past.work_began;
        evidence.was_seen_waiting = past.was_waiting;
        let mut report = AttemptReport {
            key,
            delivery: Delivery::Advice,
            attempt: identity.attempt,
            stamp: Stamp::on(&evidence.pod).filter(|_| evidence.pod.status.phase == "Failed"),
            policy,
            ..AttemptReport::default()
        };
        if let Some(job) = owner.job() {
            let account = Account::of(job);
            let is_refunded = account.has(PodTag::of(evidence.pod_uid()));
            evidence.is_abandoned = is_abandoned(&evidence.pod, job, past.tracking, is_refunded);
            evidence.owners_deadline = job.deadline();
            let own_limit = account.own_limit().min(job.spec.backoff_limit_per_index.unwrap_or(u32::MAX));
            report.engines_limit = EnginesLimit::Known(own_limit);
            report.places = Some(job.places()).filter(|_| !job.is_indexed());
            report.is_refunded = is_refunded.then_some(true);
        } else if let Some(workflow) = owner.workflow() {
            let step = argo::Step::of(&evidence.pod, workflow);
            let is_refunded = step.is_some_and(|step| argo::account::Account::of(workflow).has(&step.tag()));
            evidence.owners_deadline = workflow.deadline();
            report.engines_limit = argo::own_limit(&evidence.pod, workflow);
            report.run_began = workflow.status.started_at;
            report.is_refunded = is_refunded.then_some(true);
        } else if let Owner::TaskRun(run) = &owner {
            report.engines_limit = EnginesLimit::Known(run.spec.retries);
        } else if report.stamp.is_some() {
            report.engines_limit = identity.behaviour.limit;
        }
        report.charges_are_final = owner.job().is_none() && owner.workflow().is_none();
        let now = evidence.now;
        report.backdated_to = backdating(evidence.finish_time(), now);
        report.evidence = evidence;
        Self { identity, owner, tracking: past.tracking, was_let_go: past.was_let_go, observed: report.observe(now) }
    }

    pub fn evidence(&self) -> &Evidence {
        &self.observed.report.evidence
    }

    pub fn metadata(&self) -> &Meta {
        &self.evidence().pod.metadata
    }

    pub fn tag(&self) -> PodTag {
        PodTag::of(self.evidence().pod_uid())
    }

    pub fn is_refunded(&self) -> bool {
        self.observed.report.is_refunded == Some(true)
    }

    /// Why it has failed, if it has.
    pub fn finding(&self) -> Option<&Finding> {
        self.observed.observation.finding.as_ref()
    }

    pub fn state(&self) -> PodState<'_> {
        let report = &self.observed.report;
        match &self.observed.reading {
            Reading::Succeeded(_) => PodState::Ended,
            Reading::Unfinished { recheck_after, .. } => {
                PodState::Running { recheck_after: (*recheck_after).min(report.policy.grace.stuck) }
            }
            Reading::Failed(_) if has_ended(&report.evidence) || self.is_deleted() => PodState::Ended,
            Reading::Failed(finding) if finding.cause == Cause::Unschedulable && report.is_stranded_by_retryd() => {
                PodState::Stranded(finding)
            }
            Reading::Failed(finding) => PodState::Stuck(finding),
        }
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata().deletion_timestamp.is_some() || self.evidence().pod_is_gone
    }

    /// Whether its own controller removed it, so that it did not fail.
    pub fn was_removed(&self) -> bool {
        if self.tracking == Tracking::Released {
            return self.is_deleted();
        }
        if let Some(workflow) = self.owner.workflow() {
            let is_stopped = workflow.stops(self.metadata()) && (self.is_only_deleted() || self.was_killed());
            let is_overdue = workflow.deadline().is_some_and(|deadline| deadline <= self.evidence().finish_time());
            return is_stopped || (self.was_let_go && self.finding().is_some() && !is_overdue);
        }
        if !self.is_only_deleted() || self.is_refunded() || self.evidence().was_deleted_at_its_owners_deadline() {
            return false;
        }
        match &self.owner {
            Owner::Unknown | Owner::Workflow(..) => false,
            Owner::Deleted => true,
            Owner::TaskRun(run) => run.is_cancelled(),
            // One that was deleted unseen may have been suspended or scaled away.
            Owner::Job(job) => self.tracking == Tracking::Unknown || has_cleared_away(job, self.evidence()),
        }
    }

    /// For a deleted pod: until when its Job may yet show that it has removed it.
    pub fn awaits_its_job_until(&self) -> Option<Timestamp> {
        self.owner.job().filter(|_| self.is_only_deleted())?;
        let evidence = self.evidence();
        Some(after(evidence.deletion_time()?, JOB_TELLS_WITHIN)).filter(|until| *until > evidence.now)
    }

    /// Nothing but its deletion ended it.
    fn is_only_deleted(&self) -> bool {
        self.finding().is_some_and(|finding| finding.rule == DELETED)
    }

    /// A signal ended it, and it does not say who sent that.
    fn was_killed(&self) -> bool {
        self.finding().is_some_and(|finding| finding.cause == Cause::AppError)
            && matches!(self.observed.observation.pod.exit_code, Some(137 | 143))
    }

    /// For a pod that has ended: whether nothing that it does from now on can change its record.
    pub fn is_settled(&self) -> bool {
        let evidence = self.evidence();
        // Past its grace period it may still exit 0, which such a Job takes for a success.
        if self.owner.job().is_some_and(|job| job.waits_for_the_phase()) {
            return evidence.pod.status.is_terminal() || evidence.pod_is_gone || evidence.host_is_dead();
        }
        // Its kubelet may have started it just as it was deleted, and has yet to say so.
        let may_show_a_start = self.observed.observation.work_had_not_begun;
        !evidence.is_abandoned || has_ended(evidence) || (self.tracking != Tracking::Deleted && !may_show_a_start)
    }

    /// For a pod that was deleted while the watch was down, as it was last seen. One that was well may have succeeded
    /// and been cleaned up, so it is no failure.
    pub fn was_ending(&self) -> bool {
        self.is_deleted() || self.evidence().host_is_dead() || self.state() == PodState::Ended
    }

    /// Whether it can become stuck with no change to the pod itself.
    pub fn is_troubled(&self) -> bool {
        let evidence = self.evidence();
        evidence.pod.status.condition("Ready", "True").is_none() || evidence.host_is_dead() || self.is_deleted()
    }

    /// Whether the pod's Events could change how it is read.
    pub fn needs_events(&self) -> bool {
        let report = &self.observed.report;
        let evidence = self.evidence();
        let is_older_than = |time: Option<Timestamp>, age| time.is_some_and(|time| elapsed(time, evidence.now) >= age);
        match &self.observed.reading {
            Reading::Succeeded(_) => false,
            Reading::Failed(finding) => {
                finding.cause != Cause::Unschedulable && !is_older_than(report.backdated_to, EVENT_LIFE)
            }
            // Only Events say why a pod that has a host does not start.
            Reading::Unfinished { .. } => {
                let is_starting = evidence.pod.status.phase == "Pending" && !evidence.pod.spec.node_name.is_empty();
                is_starting && is_older_than(evidence.start_time(), report.policy.grace.stuck)
            }
        }
    }

    /// A fresh failure that looks like the work of something outside the pod, which does not say what.
    pub fn may_be_explained_by_an_event(&self) -> bool {
        let Some(finding) = self.finding() else { return false };
        self.observed.report.backdated_to.is_none()
            && (self.was_killed() || matches!(finding.cause, Cause::PodDeleted | Cause::Unknown))
    }

    pub fn without_grace(mut self) -> Self {
        Arc::make_mut(&mut self.observed.report.policy).grace.stuck = Duration::ZERO;
        self.observe_again()
    }

    /// For when its evidence has been added to.
    pub fn observe_again(self) -> Self {
        Self { observed: self.observed.report.observe(self.observed.received), ..self }
    }
}

/// It has finished or is being deleted.
pub fn is_over(pod: &Pod) -> bool {
    pod.status.is_terminal() || pod.metadata.deletion_timestamp.is_some()
}

/// Whether the Job counts the pod as failed for being deleted.
fn is_abandoned(pod: &Pod, job: &Job, tracking: Tracking, is_refunded: bool) -> bool {
    let is_counted = match tracking {
        Tracking::Deleted | Tracking::CountedAsDeleted => true,
        Tracking::Unknown => pod.status.phase != "Succeeded" || is_refunded,
        Tracking::Tracked | Tracking::Released | Tracking::Succeeded => false,
    };
    is_counted && pod.metadata.deletion_timestamp.is_some() && !job.waits_for_the_phase()
}

/// A Job that ends deletes the pods that are left. Its only pod's deletion is rather what ended it.
fn has_cleared_away(job: &Job, evidence: &Evidence) -> bool {
    let decided = job.ending().and_then(|ending| ending.last_transition_time);
    let was_decided_first = decided.is_some() && decided <= evidence.deletion_time();
    job.metadata.deletion_timestamp.is_some() || (was_decided_first && job.places() > 1)
}
