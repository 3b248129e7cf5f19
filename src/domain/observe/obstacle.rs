//! What keeps a pod from getting a host, or its containers from running.

use std::time::Duration;

use jiff::Timestamp;

use super::finding::who;
use super::{Evidence, Finding, crashes, kubelet, start};
use crate::domain::kube::additions::Additions;
use crate::domain::kube::{Condition, Container, ContainerStatus, Event, Pod};
use crate::domain::signatures::{Place, Statement};
use crate::domain::time::{elapsed, minutes};
use crate::domain::{Cause, Fault, Quantity};

/// Sandboxes and volumes often fail for a moment as a pod starts.
const PASSING_TROUBLE: Duration = minutes(1);

pub(super) struct Problem {
    pub finding: Finding,
    pub since: Option<Timestamp>,
}

/// Why a pod that was deleted had not started, which is why engines delete one. Queueing is no such reason.
pub(super) fn before_deletion(evidence: &Evidence) -> Option<Finding> {
    if let Some(finding) = start::waiting_step(evidence).or_else(|| start::failed_before_deletion(evidence)) {
        return Some(finding);
    }
    let Problem { finding, since } = cannot_start(evidence)?;
    let has_run = evidence.pod.status.container_statuses.iter().any(ContainerStatus::has_begun);
    let deleted = evidence.deletion_time().unwrap_or(evidence.now);
    let is_lasting =
        finding.fault == Fault::User || since.is_some_and(|since| elapsed(since, deleted) > PASSING_TROUBLE);
    (!has_run && is_lasting && finding.cause != Cause::Unschedulable).then_some(finding)
}

/// What kept a pod from starting, however long it has lasted.
pub(super) fn never_started(evidence: &Evidence) -> Option<Finding> {
    cannot_start(evidence).map(|problem| problem.finding)
}

/// The pod finds no host, while one that retryd's caution keeps it from has room, or may have.
pub fn is_stranded_by_retryd(evidence: &Evidence) -> bool {
    let pod = &evidence.pod;
    unschedulable(pod).is_some() && !evidence.tried_hosts_are_full && Additions::of(pod).may_strand()
}

fn unschedulable(pod: &Pod) -> Option<&Condition> {
    let waits_for_a_host = pod.spec.node_name.is_empty() && pod.spec.scheduling_gates.is_empty();
    pod.status.condition("PodScheduled", "False").filter(|c| waits_for_a_host && c.reason != "SchedulingGated")
}

pub(super) fn cannot_start(evidence: &Evidence) -> Option<Problem> {
    let status = &evidence.pod.status;
    if let Some(problem) = finds_no_host(evidence) {
        return Some(problem);
    }
    // A container's turn comes when the init containers before it are done.
    let turn = status
        .init_container_statuses
        .iter()
        .filter_map(|init| init.ended().filter(|end| end.is_clean())?.finish())
        .max();
    // A pod that ran well for a while has had its problem only since it stopped being Ready.
    let since = turn.or_else(|| evidence.start_time()).max(status.unready_since());
    let of_its_start = kubelet::of_pod(evidence).filter(|_| status.phase == "Pending");
    match of_its_start.or_else(|| start::waiting_container(evidence)) {
        Some(finding) => Some(Problem { finding, since }),
        None => match crashes::crash_loop(evidence) {
            Some((finding, began)) => Some(Problem { finding, since: began.or(since) }),
            None => Some(Problem { finding: failed_setup(evidence)?, since }),
        },
    }
}

fn finds_no_host(evidence: &Evidence) -> Option<Problem> {
    let pod = &evidence.pod;
    // Fargate's scheduler sets no condition.
    let by_event = || {
        let is_queued = pod.spec.node_name.is_empty() && pod.spec.scheduling_gates.is_empty();
        let event = evidence.pod_events().into_iter().find(|event| is_queued && event.reason == "FailedScheduling")?;
        Some((&event.message, pod.metadata.creation_timestamp.or(event.first_seen())))
    };
    let by_condition = unschedulable(pod).map(|condition| (&condition.message, condition.last_transition_time));
    let (message, since) = by_condition.or_else(by_event)?;
    let what = if is_stranded_by_retryd(evidence) {
        "No host that retryd's exclusion leaves can take the pod"
    } else {
        "No host can take the pod"
    };
    let finding = evidence.recognise(Place::Scheduling, Statement::new("", message));
    Some(Problem { finding: finding.unwrap_or_else(|| Finding::quoting(Cause::Unschedulable, what, message)), since })
}

/// A pod with no container running yet, whose latest Events tell of a sandbox or volume that fails.
fn failed_setup(evidence: &Evidence) -> Option<Finding> {
    let status = &evidence.pod.status;
    if evidence.pod.spec.node_name.is_empty() || status.containers().any(|container| container.state.running.is_some())
    {
        return None;
    }
    let events = evidence.pod_events();
    let since_progress = events
        .iter()
        .take_while(|event| !matches!(event.reason.as_str(), "Pulling" | "Pulled" | "Created" | "Started"));
    let read = |event: &Event| evidence.recognise(Place::SetupEvent, Statement::new(&event.reason, &event.message));
    let mut warnings = since_progress.filter_map(|event| Some((event.last_seen(), read(event)?)));
    let (latest_time, latest) = warnings.next()?;
    if let Some(finding) = too_little_memory(&evidence.pod, &latest) {
        return Some(finding);
    }
    // The kubelet's general time-out alternates with the warning that names a missing object.
    let is_current = |time: &Option<Timestamp>| {
        time.zip(latest_time).is_none_or(|(time, latest)| elapsed(time, latest) <= minutes(5))
    };
    Some(
        warnings
            .find(|(time, finding)| finding.cause != Cause::HostFault && is_current(time))
            .map_or(latest, |(_, named)| named),
    )
}

/// As with `2500m`, which is two and a half bytes. The pod's limit is its sandbox's too, whose first process then dies.
fn too_little_memory(pod: &Pod, failure: &Finding) -> Option<Finding> {
    const LEAST_BYTES: u64 = 1 << 20;
    let limit_of = |container: &Container| container.resources.limits.quantity("memory").map(Quantity::units);
    let container =
        pod.spec.containers.iter().find(|one| limit_of(one).is_some_and(|bytes| (1..LEAST_BYTES).contains(&bytes)))?;
    let what = format!("{} has a memory limit of under 1Mi, too little to start", who(&container.name));
    failure.quote.contains("sandbox").then(|| Finding::quoting(Cause::BadSpec, &what, &failure.quote))
}
