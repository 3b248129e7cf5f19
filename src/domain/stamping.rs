//! Verdicts for unmodified engines: which pods get a stamp, what it takes for their engine to act on it, what is
//! written, and which pods retryd must end itself.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::decide::refunded;
use super::engines::account::{Account, Entry};
use super::engines::{self, Deletion, PodTag, Tracking, argo, tekton};
use super::hang::Overrun;
use super::history::{Attempt, Budget, History};
use super::kube::tree::{items, list_mut};
use super::kube::{Condition, Job, Pod};
use super::observe::{ENDED_AS_HUNG, Finding};
use super::policy::marked_rerun;
use super::report::ObservedReport;
use super::stamp::{Channel, NO_STAMPS, Obedience, Stamp, StampKind};
use super::time::{after, elapsed, minutes};
use super::watch::{Owner, PodState, WatchedPod};
use super::{Delivery, Fault, Rerun};

/// After this long a Job has replaced a failed pod, and its limit is not changed for that pod any more.
const JOB_MOVES_ON_AFTER: Duration = minutes(1);

/// After a failure a Job makes no pod for 10 s. This is less, since the times are to the second and from two clocks.
const JOB_WAITS_AT_LEAST: Duration = Duration::from_secs(5);

/// What the server is allowed to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamping {
    pub is_on: bool,
    pub ends_stuck_pods: bool,
}

/// A stamp must not turn into a failure what the pod's engine takes for a success, nor guess at a mark.
pub fn may_be_stamped(observed: &ObservedReport) -> bool {
    observed.observation.finding.is_some()
        && !engines::takes_for_a_success(&observed.report.evidence)
        && observed.report.policy.bad_marks().next().is_none()
}

/// How the pod's engine would act on this verdict; `None` if it would not.
pub fn channel(pod: &WatchedPod, kind: StampKind) -> Option<Channel> {
    let finding = pod.finding()?;
    if pod.identity.behaviour.reads_stamps {
        return Some(Channel::Stamp);
    }
    if let Owner::Workflow(workflow, controller) = &pod.owner {
        return argo::channel(workflow, controller.as_deref()?, pod.evidence(), finding, kind);
    }
    if let Owner::TaskRun(run) = &pod.owner {
        return tekton::channel(run, &pod.metadata().name, kind);
    }
    let job = pod.owner.job()?;
    let channel = job_channel(pod, job, finding, kind).ok()?;
    // A Job that is ending has acted on what its account holds, and on nothing more.
    let is_too_late = channel == Channel::BackoffLimit && job.is_ending() && !is_in_the_account(pod, kind);
    (!is_too_late).then_some(channel)
}

fn job_channel(pod: &WatchedPod, job: &Job, finding: &Finding, kind: StampKind) -> Result<Channel, &'static str> {
    let listed = &pod.observed.report.policy.steer_only_jobs;
    let is_left_alone = engines::owns_the_retries_of(job, pod.metadata())
        || listed.are_on(&job.metadata)
        || listed.are_on(pod.metadata());
    engines::job_channel(job, pod.evidence(), finding, kind, is_left_alone)
}

/// What its engine would have done with each verdict, had that come in time.
pub fn obedience(pod: &WatchedPod) -> Obedience {
    let Some(finding) = pod.finding() else { return Obedience::default() };
    let evidence = pod.evidence();
    let why_not = |kind: &StampKind| match &pod.owner {
        _ if pod.observed.report.policy.bad_marks().next().is_some() => Some("one of its retryd marks cannot be read"),
        _ if !may_be_stamped(&pod.observed) => Some("its engine takes that pod for a success"),
        _ if pod.identity.behaviour.reads_stamps => None,
        Owner::Job(job) => job_channel(pod, job, finding, *kind).err(),
        Owner::Workflow(..) if argo::would_obey_once_enforced(evidence, *kind) => None,
        Owner::Workflow(workflow, controller) => {
            let channel = argo::channel(workflow, &controller.clone().unwrap_or_default(), evidence, finding, *kind);
            channel
                .is_none()
                .then_some("its Argo step has no strategy that retries that failure, and was not noted as getting one")
        }
        Owner::TaskRun(run) => {
            let is_in_time = evidence.pod.status.is_terminal() && !pod.is_deleted();
            (!is_in_time || !tekton::is_heeded(run, *kind)).then_some("Tekton would end the attempt by itself")
        }
        Owner::Unknown | Owner::Deleted => Some(NO_STAMPS),
    };
    let job = pod.owner.job();
    Obedience {
        ignored: StampKind::ALL.into_iter().filter(|kind| why_not(kind).is_some()).collect(),
        why: StampKind::ALL.iter().find_map(why_not).unwrap_or_default(),
        is_uncounted: job.is_some_and(|job| engines::job_ignores(job, evidence, finding)),
        shares_its_limit: job.is_some_and(|job| job.shares_its_limit()),
    }
}

/// Whether its engine would act on any verdict.
pub fn obeys(pod: &WatchedPod) -> bool {
    StampKind::ALL.into_iter().any(|kind| channel(pod, kind).is_some())
}

/// Whether the Job's limit is as this verdict needs it.
pub fn is_in_the_account(pod: &WatchedPod, kind: StampKind) -> bool {
    match kind {
        StampKind::FreeRetry => pod.is_refunded(),
        StampKind::Retry => !pod.is_refunded(),
        StampKind::GiveUp => pod.owner.job().is_some_and(|job| Account::of(job).is_stopped()),
    }
}

/// Whether the pod's Job counts it as failed by now.
pub fn is_counted(pod: &WatchedPod) -> bool {
    let evidence = pod.evidence();
    pod.owner.job().is_some() && (evidence.is_abandoned || evidence.pod.status.phase == "Failed")
}

/// Whether the Job can still be kept from acting on the pod's failure as it would alone.
pub fn is_fresh(pod: &WatchedPod) -> bool {
    elapsed(counted_at(pod), pod.evidence().now) < JOB_MOVES_ON_AFTER
}

/// Whether a pod of the same Job that was created then came after the Job had counted this one.
pub fn may_replace(pod: &WatchedPod, created: Timestamp) -> bool {
    elapsed(counted_at(pod), created) >= JOB_WAITS_AT_LEAST
}

fn counted_at(pod: &WatchedPod) -> Timestamp {
    let evidence = pod.evidence();
    let conditions = StampKind::ALL.map(|kind| evidence.pod.status.condition(kind.condition(), "True"));
    let stamped = conditions.into_iter().flatten().find_map(|stamp| stamp.last_transition_time);
    let counted = stamped.or(evidence.deletion_time().filter(|_| evidence.is_abandoned));
    counted.unwrap_or_else(|| evidence.finish_time())
}

/// The entry that pays for a free retry. `attempt` is the pod's, as it was decided on `history`.
pub fn refund(pod: &WatchedPod, attempt: &Attempt, history: &History) -> Entry {
    let is_of_the_system_budget =
        |attempt: &Attempt| attempt.answer.failure.as_ref().is_some_and(|failure| failure.charged == Budget::System);
    let budget = attempt.answer.system_budget.limit.filter(|_| is_of_the_system_budget(attempt));
    // One account serves all the indexes, each of which has a budget, and the free retries that other budgets pay for.
    let indexes = pod.owner.job().filter(|job| job.is_indexed()).and_then(|job| job.spec.completions).unwrap_or(1);
    let others = history.failures().filter(|other| other.is_a_free_retry() && !is_of_the_system_budget(other)).count();
    let most = budget.map_or(usize::MAX, |budget| budget.saturating_mul(indexes) as usize + others);
    Entry::Refund { pod: pod.tag(), most }
}

/// The pod and the number of each earlier attempt that its owner was charged for, and that was an outage's.
pub fn earlier_refunds(attempt: &Attempt, history: &History) -> Vec<(PodTag, u32)> {
    let newly = history.run(attempt.run).filter(|earlier| attempt.answer.refunded.contains(&earlier.first_seq));
    let all = refunded(history, attempt.run).into_iter().chain(newly.map(AsRef::as_ref));
    all.map(|earlier| (PodTag::of(&earlier.observation.pod.uid), earlier.number)).collect()
}

/// What its Job's account lacks of those. The system budget was checked when they were refunded.
pub fn arrears_of_its_job(pod: &WatchedPod, refunds: &[(PodTag, u32)]) -> Vec<Entry> {
    let can_be_paid = || channel(pod, StampKind::FreeRetry) == Some(Channel::BackoffLimit);
    let Some(job) = pod.owner.job().filter(|_| !refunds.is_empty() && can_be_paid()) else { return Vec::new() };
    let account = Account::of(job);
    let unpaid = refunds.iter().filter(|(earlier, _)| !account.has(*earlier));
    unpaid.map(|(earlier, _)| Entry::Refund { pod: *earlier, most: usize::MAX }).collect()
}

/// The same for its Workflow's account.
pub fn arrears_of_its_workflow(pod: &WatchedPod, refunds: &[(PodTag, u32)]) -> Vec<argo::account::Entry> {
    use argo::account::{Account, Entry};
    let can_be_paid =
        || matches!(channel(pod, StampKind::FreeRetry), Some(Channel::Strategy { needs_a_refund: true, .. }));
    let of_argo = argo_step(pod).zip(pod.owner.workflow()).filter(|_| !refunds.is_empty() && can_be_paid());
    let Some((step, workflow)) = of_argo else { return Vec::new() };
    let account = Account::of(workflow);
    let unpaid = refunds.iter().filter(|(_, number)| !account.has(&step.tag_of(*number)));
    let entries = |(earlier, number): &(PodTag, u32)| {
        let template = String::from(step.template);
        [Entry::Adapt(template.clone()), Entry::Refund { template, attempt: step.tag_of(*number), pod: *earlier }]
    };
    unpaid.flat_map(entries).collect()
}

/// For a pod that was paid for, and then succeeded or was removed: the entry that takes that back.
pub fn unused_refund(pod: &WatchedPod) -> Option<Entry> {
    if !pod.is_refunded() {
        return None;
    }
    if pod.was_removed() {
        return Some(Entry::Revoke(pod.tag()));
    }
    let has_succeeded = pod.state() == PodState::Ended && pod.finding().is_none();
    // It may have exited 0 just as its Job counted it.
    let is_in_doubt = pod.tracking == Tracking::Succeeded && pod.is_deleted();
    has_succeeded.then(|| if is_in_doubt { Entry::RevokeIfSpare(pod.tag()) } else { Entry::Revoke(pod.tag()) })
}

/// The step of an Argo pod, if that has a retry strategy.
pub fn argo_step(pod: &WatchedPod) -> Option<argo::Step<'_>> {
    argo::Step::of(&pod.evidence().pod, pod.owner.workflow()?)
}

/// What its Workflow's account still lacks for Argo to act on this verdict.
pub fn entries_for_its_workflow(pod: &WatchedPod, kind: StampKind) -> Vec<argo::account::Entry> {
    use argo::account::{Account, Entry};
    let Some((step, workflow)) = argo_step(pod).zip(pod.owner.workflow()) else { return Vec::new() };
    let mut entries = Vec::new();
    if let Some(Channel::Strategy { needs_a_refund, .. }) = channel(pod, kind) {
        if !Account::of(workflow).has_adapted(step.template) {
            entries.push(Entry::Adapt(step.template.into()));
        }
        if needs_a_refund && !pod.is_refunded() {
            entries.push(Entry::Refund { template: step.template.into(), attempt: step.tag(), pod: pod.tag() });
        }
    }
    entries
}

/// Only where a strategy will act on it, since it changes the message that users see.
pub fn needs_a_marker(pod: &WatchedPod, kind: StampKind) -> bool {
    match channel(pod, kind) {
        Some(Channel::Marker) => true,
        Some(Channel::Strategy { needs_a_marker, .. }) => {
            needs_a_marker && entries_for_its_workflow(pod, kind).is_empty()
        }
        Some(Channel::Stamp | Channel::BackoffLimit) | None => false,
    }
}

/// Makes the pod's report that of the verdict, if its engine has acted on it. Otherwise that was only advice.
pub fn deliver(pod: &mut WatchedPod, stamp: Stamp) {
    let is_obeyed = match channel(pod, stamp.kind) {
        // Argo may have let go of the pod, or ended its workflow, since.
        _ if pod.owner.workflow().is_some() && (argo::marker::is_on(&pod.evidence().pod) || pod.is_refunded()) => true,
        Some(Channel::Strategy { needs_a_marker: false, needs_a_refund: false }) => true,
        Some(Channel::Stamp) => pod.observed.report.stamp.is_some(),
        Some(Channel::BackoffLimit) => is_in_the_account(pod, stamp.kind),
        Some(Channel::Marker | Channel::Strategy { .. }) | None => false,
    };
    let report = &mut pod.observed.report;
    report.delivery = if is_obeyed { Delivery::Stamped } else { Delivery::Advice };
    report.stamp = Some(stamp);
}

/// Whether earlier attempts may bear on the verdict for a pod that has just appeared.
pub fn may_have_a_past(pod: &WatchedPod) -> bool {
    match pod.owner.job() {
        _ if pod.identity.behaviour.reads_stamps => pod.identity.attempt != Some(0),
        // A Job does not count the failures that its rules ignore.
        Some(job) => job.failures() > 0 || job.spec.pod_failure_policy.is_some(),
        None => (argo_step(pod).is_some() || matches!(pod.owner, Owner::TaskRun(_))) && pod.identity.attempt != Some(0),
    }
}

/// Such a pod is recorded with its verdict, and so not before the write on which its engine acts.
pub fn awaits_its_stamp(pod: &WatchedPod, stamping: Stamping) -> bool {
    let evidence = pod.evidence();
    let is_done = evidence.pod.status.is_terminal() || evidence.pod_is_gone || evidence.is_abandoned;
    stamping.is_on && !is_done && pod.identity.gang.is_none() && obeys(pod)
}

/// Whether retryd itself is to mark the pod Failed. `enforces` is false in observe mode.
pub fn must_be_ended(pod: &WatchedPod, stamping: Stamping, enforces: bool) -> bool {
    if !awaits_its_stamp(pod, stamping) || !may_be_stamped(&pod.observed) {
        return false;
    }
    let evidence = pod.evidence();
    // It may still be running there, and without retryd nothing would start beside it.
    if evidence.host_is_dead() && marked_rerun(pod.metadata()) != Some(Rerun::Always) {
        return false;
    }
    if let Some(due) = pod.metadata().deletion_timestamp {
        return enforces && pod.owner.job().is_some() && due <= evidence.now && evidence.host_is_dead();
    }
    match pod.state() {
        // In any mode, since it is retryd that keeps the pod waiting.
        PodState::Stranded(_)
            if pod.owner.job().is_some() || pod.identity.behaviour.on_deletion == Deletion::Charged =>
        {
            channel(pod, StampKind::FreeRetry).is_some()
        }
        // Nothing shows that the webhook sees its TaskRun, so it could cost a retry. Tekton has time-outs of its own.
        PodState::Stuck(_) if matches!(pod.owner, Owner::TaskRun(_)) => false,
        PodState::Stuck(_) | PodState::Stranded(_) => enforces && stamping.ends_stuck_pods,
        PodState::Ended | PodState::Running { .. } => false,
    }
}

/// A pod that the cluster holds up may yet run, so it is not ended at its owner's charge. One that is being deleted won't.
pub fn is_worth_ending(pod: &WatchedPod, stamp: &Stamp) -> bool {
    let is_the_systems = pod.finding().is_some_and(|finding| finding.fault == Fault::System);
    let is_charged = stamp.kind == StampKind::Retry || channel(pod, stamp.kind).is_none();
    pod.is_deleted() || !(is_the_systems && is_charged)
}

/// Whether the engine would, by itself, retry this running pod if it were killed now.
pub fn is_sure_of_a_retry(pod: &WatchedPod) -> bool {
    match &pod.owner {
        _ if pod.identity.gang.is_some() => false,
        Owner::Job(job) => {
            let per_index = job.spec.backoff_limit_per_index;
            job.failures() < job.backoff_limit()
                && per_index.is_none_or(|limit| pod.identity.attempt.is_some_and(|number| number < limit))
                && !job.may_fail_on_an_exit_code()
                && !engines::owns_the_retries_of(job, pod.metadata())
        }
        Owner::Workflow(workflow, _) => {
            !workflow.is_ending(pod.evidence().now) && argo_step(pod).is_some_and(|step| step.is_sure_of_a_retry())
        }
        Owner::Unknown | Owner::TaskRun(_) | Owner::Deleted => false,
    }
}

/// A patch that has the kubelet kill this very pod, and only then call it failed, so that no retry runs beside it.
pub fn ending_as_hung(pod: &WatchedPod, overrun: Overrun) -> Value {
    let own_deadline = pod.evidence().pod.spec.active_deadline_seconds.unwrap_or(i64::MAX);
    json!({
        "metadata": {"uid": pod.metadata().uid, "annotations": {ENDED_AS_HUNG: overrun.to_string()}},
        "spec": {"activeDeadlineSeconds": own_deadline.min(overrun.ran.as_secs() as i64).max(1)},
    })
}

/// The pod as it will be once a deletion that is being reviewed has been made.
pub fn as_deleted(mut pod: Pod, now: Timestamp) -> Pod {
    if pod.metadata.deletion_timestamp.is_none() {
        const GRACE_SECONDS: u64 = 30;
        pod.metadata.deletion_timestamp = Some(after(now, Duration::from_secs(GRACE_SECONDS)));
        pod.metadata.deletion_grace_period_seconds = GRACE_SECONDS as i64;
    }
    pod
}

/// With the condition that an eviction sets, for which there is no review of the status.
pub fn as_evicted(mut pod: Pod, now: Timestamp) -> Pod {
    pod.status.conditions.push(Condition {
        r#type: "DisruptionTarget".into(),
        status: "True".into(),
        reason: "EvictionByEvictionAPI".into(),
        message: "Eviction API: evicting".into(),
        last_transition_time: Some(now),
    });
    pod
}

/// Adds the stamp to a pod's JSON, and Argo's marker to its message if that is asked for. It changes nothing twice.
pub fn write(pod: &mut Value, stamp: &Stamp, observed: &ObservedReport, with_a_marker: bool) {
    let evidence = &observed.report.evidence;
    if items(&pod["status"]["conditions"]).iter().all(|condition| condition["type"] != stamp.kind.condition()) {
        list_mut(pod, &["status", "conditions"]).push(stamp.to_condition(evidence.now));
    }
    if let Some(finding) = observed.observation.finding.as_ref().filter(|_| with_a_marker) {
        argo::marker::write(pod, evidence, finding, stamp.kind);
    }
}

/// A strategic merge patch for this very version of the pod: one that has started or ended since must stay as it is.
pub fn ending(pod: &WatchedPod, stamp: &Stamp) -> Value {
    let mut patch =
        json!({"metadata": {"resourceVersion": pod.metadata().resource_version}, "status": {"phase": "Failed"}});
    write(&mut patch, stamp, &pod.observed, needs_a_marker(pod, stamp.kind));
    patch
}
