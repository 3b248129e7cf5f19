//! What the watcher should do about a pod that it sees. The watcher itself only fetches and carries out.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::engines::{Identity, Membership};
use super::explain;
use super::gang::{MAX_MEMBERS, Patience};
use super::history::{Attempt, History};
use super::kube::{Condition, Event, Host, Pod};
use super::observe::{Evidence, Finding, Outcome, Reading, has_ended};
use super::policy::Policy;
use super::report::{AttemptReport, ObservedReport};
use super::time::{elapsed, minutes};
use super::{Cause, Delivery, NodeKey};

/// A pod that ended longer ago than this is history, not news, and is dated by its own finish.
const NEWS_FOR: Duration = Duration::from_secs(10);

/// How long the API server keeps Events.
const EVENT_LIFE: Duration = minutes(60);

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

pub fn observe_pod(identity: &Identity, key: NodeKey, evidence: Evidence, policy: Arc<Policy>) -> ObservedReport {
    let now: Timestamp = evidence.now;
    let backdated_to = Some(evidence.finish_time()).filter(|finish| elapsed(*finish, now) > NEWS_FOR);
    let report = AttemptReport {
        key,
        delivery: Delivery::Advice,
        attempt: identity.attempt,
        evidence,
        policy,
        backdated_to,
        ..AttemptReport::default()
    };
    report.observe(now)
}

/// What has become of a watched gang.
#[derive(Debug, PartialEq)]
pub enum GangState {
    Running,
    /// A member has failed, and the others may yet show why.
    Settling,
    /// Its attempt is over, and is to be recorded.
    Ended,
    /// Members have gone as its controller meant them to.
    Dismissed,
}

pub fn observe_gang(
    identity: &Identity,
    key: NodeKey,
    mut members: Vec<Evidence>,
    policy: Arc<Policy>,
    patience: Patience,
) -> ObservedReport {
    if members.len() > MAX_MEMBERS {
        members.sort_by_key(|member| member.pod.status.phase != "Failed" && !member.host_is_dead());
        members.truncate(MAX_MEMBERS);
    }
    let now = members.iter().map(|member| member.now).max().unwrap_or_default();
    let report = AttemptReport {
        key,
        delivery: Delivery::Advice,
        attempt: identity.attempt,
        members,
        patience,
        policy,
        ..AttemptReport::default()
    };
    let mut observed = report.observe(now);
    observed.report.backdated_to =
        Some(observed.observation.finish_time).filter(|finish| elapsed(*finish, now) > NEWS_FOR);
    observed
}

pub fn state_of_gang(observed: &ObservedReport) -> GangState {
    let members = &observed.report.members;
    let ends_by_deletion = Membership::of(&observed.report.evidence.pod).ends_by_deletion;
    match &observed.reading {
        Reading::Unfinished { .. } if observed.is_settling => GangState::Settling,
        Reading::Unfinished { .. } if ends_by_deletion => GangState::Dismissed,
        Reading::Unfinished { .. } => GangState::Running,
        Reading::Failed(finding) if ends_by_deletion && finding.cause == Cause::PodDeleted => GangState::Dismissed,
        // Members that are only stuck may yet start or come back.
        Reading::Failed(_)
            if !members.iter().any(|member| has_ended(member) && member.pod.status.phase != "Succeeded") =>
        {
            GangState::Running
        }
        Reading::Failed(_) | Reading::Succeeded(_) => GangState::Ended,
    }
}

/// The UIDs of the members that no later attempt can have. After a failure, its controller may keep those that run.
pub fn done_with(observed: &ObservedReport) -> impl Iterator<Item = &str> {
    let is_done = |member: &&Evidence| match observed.reading {
        Reading::Succeeded(_) => true,
        Reading::Failed(_) => is_over(&member.pod) || has_ended(member),
        Reading::Unfinished { .. } => member.pod_is_gone || member.pod.status.is_terminal(),
    };
    observed.report.members.iter().filter(is_done).map(Evidence::pod_uid)
}

/// The attempt that the watcher took for a success, if this pod is its retry.
pub fn hidden_failure<'a>(history: &'a History, retry: &Identity, created: Timestamp) -> Option<&'a Attempt> {
    let mut run = history.run(history.latest_run());
    let earlier = run.rfind(|earlier| retry.retries(earlier.number, earlier.observation.finish_time, created))?;
    (earlier.is_advice() && !earlier.has_failed()).then_some(earlier)
}

/// The report that corrects such an attempt. Its pod is often gone by now, so it is made from the record.
pub fn correction(hidden: &Attempt, retry: &ObservedReport) -> ObservedReport {
    let observation = &hidden.observation;
    let outcome = Outcome {
        host: observation.host().name.clone(),
        pod_uid: observation.pod.uid.clone(),
        exit_code: Some(0),
        start_time: observation.start_time,
        finish_time: Some(observation.finish_time),
        ..Outcome::default()
    };
    let report = AttemptReport {
        key: retry.report.key.clone(),
        delivery: Delivery::Advice,
        attempt: Some(hidden.number),
        evidence: Evidence { outcome, was_retried: true, now: retry.received, ..Evidence::default() },
        workload: observation.workload.clone(),
        policy: Arc::clone(&retry.report.policy),
        ..AttemptReport::default()
    };
    report.observe(retry.received)
}

pub fn state_of(observed: &ObservedReport) -> PodState<'_> {
    let report = &observed.report;
    let is_over = || has_ended(&report.evidence) || report.evidence.pod.metadata.deletion_timestamp.is_some();
    match &observed.reading {
        Reading::Succeeded(_) => PodState::Ended,
        Reading::Unfinished { recheck_after, .. } => {
            PodState::Running { recheck_after: (*recheck_after).min(report.policy.grace.stuck) }
        }
        Reading::Failed(_) if is_over() => PodState::Ended,
        Reading::Failed(finding) if finding.cause == Cause::Unschedulable && report.is_stranded_by_retryd() => {
            PodState::Stranded(finding)
        }
        Reading::Failed(finding) => PodState::Stuck(finding),
    }
}

/// Whether a pod that was deleted while the watch was down is to be recorded, given how it was last seen. One that was
/// well may have succeeded and been cleaned up, so it is no failure.
pub fn was_ending(last_seen: &ObservedReport) -> bool {
    let evidence = &last_seen.report.evidence;
    evidence.pod.metadata.deletion_timestamp.is_some()
        || evidence.host_is_dead()
        || state_of(last_seen) == PodState::Ended
}

/// It has finished or is being deleted.
pub fn is_over(pod: &Pod) -> bool {
    pod.status.is_terminal() || pod.metadata.deletion_timestamp.is_some()
}

/// Whether the pod's Events could change how it is read.
pub fn needs_events(observed: &ObservedReport) -> bool {
    let evidence = &observed.report.evidence;
    let is_older_than = |time: Option<Timestamp>, age| time.is_some_and(|time| elapsed(time, evidence.now) >= age);
    match &observed.reading {
        Reading::Succeeded(_) => false,
        Reading::Failed(finding) => {
            finding.cause != Cause::Unschedulable && !is_older_than(observed.report.backdated_to, EVENT_LIFE)
        }
        // Only Events say why a pod that has a host does not start.
        Reading::Unfinished { .. } => {
            let is_starting = evidence.pod.status.phase == "Pending" && !evidence.pod.spec.node_name.is_empty();
            is_starting && is_older_than(evidence.start_time(), observed.report.policy.grace.stuck)
        }
    }
}

/// A fresh failure that looks like the work of something outside the pod, which does not say what.
pub fn may_be_explained_by_an_event(observed: &ObservedReport) -> bool {
    let Reading::Failed(finding) = &observed.reading else { return false };
    let was_killed = finding.cause == Cause::AppError && matches!(observed.observation.pod.exit_code, Some(137 | 143));
    observed.report.backdated_to.is_none()
        && (was_killed || matches!(finding.cause, Cause::PodDeleted | Cause::Unknown))
}

pub fn with_events(observed: ObservedReport, events: Vec<Event>) -> ObservedReport {
    if events.is_empty() {
        return observed;
    }
    let mut report = observed.report;
    report.evidence.events = events;
    report.observe(observed.received)
}

/// Whether a failure is fresh enough for an Event. An older one's may have been written and have expired.
pub fn is_news(attempt: &Attempt, now: Timestamp) -> bool {
    elapsed(attempt.recorded_time, now) < EVENT_LIFE / 2
}

/// `advice` replaces the usual one for the cause.
pub fn stuck_message(finding: &Finding, advice: Option<&str>) -> String {
    let advice = advice.unwrap_or_else(|| explain::advice(finding.cause, finding.fault));
    explain::event(finding, finding.cause, finding.fault, advice)
}

/// Which of two Nodes of one name a pod ran on, and whether that is the deleted one.
pub fn host_of(started: Option<Timestamp>, current: Option<&Host>, departed: Option<&Host>) -> Option<(Host, bool)> {
    let joined_after_the_pod =
        |host: &Host| host.metadata.creation_timestamp.zip(started).is_some_and(|(joined, started)| joined > started);
    match (current, departed) {
        (Some(host), None) => Some((host.clone(), false)),
        (Some(host), Some(_)) if !joined_after_the_pod(host) => Some((host.clone(), false)),
        (_, departed) => Some((departed?.clone(), true)),
    }
}

/// A deleted Node as evidence. Its death is dated, so that a pod which had failed well before keeps its own cause.
pub fn departed(host: &Host, now: Timestamp) -> Host {
    let mut departed = host.clone();
    departed.status.conditions = vec![Condition {
        r#type: "Ready".into(),
        status: "Unknown".into(),
        last_transition_time: host.dead_since().or(Some(now)),
        ..Condition::default()
    }];
    departed
}
