//! The reason and message on the pod itself, which its kubelet or whatever stands in for one has put there.

use jiff::Timestamp;

use super::{Evidence, Finding};
use crate::domain::Cause;
use crate::domain::kube::ContainerStatus;
use crate::domain::signatures::{Place, Statement};

pub(super) fn pod_reason(evidence: &Evidence) -> Option<Finding> {
    of_pod(evidence).or_else(|| of_outcome(evidence))
}

pub(super) fn of_pod(evidence: &Evidence) -> Option<Finding> {
    read(evidence, &evidence.pod.status.reason, &evidence.pod.status.message)
}

pub(super) fn of_outcome(evidence: &Evidence) -> Option<Finding> {
    let outcome = &evidence.outcome;
    // With an exit code the message is the application's, unless the reason is a pod's.
    let is_applications = outcome.exit_code.is_some() && read(evidence, &outcome.reason, "").is_none();
    read(evidence, &outcome.reason, &outcome.message).filter(|_| !is_applications)
}

/// Whether the kubelet has said its last word, though the phase may not show it.
pub(super) fn has_ended_the_pod(evidence: &Evidence) -> bool {
    let status = &evidence.pod.status;
    // A host can come back from `NodeLost`, and old kubelets keep a pod Pending while they block it.
    status.phase != "Pending"
        && of_pod(evidence).is_some_and(|found| found.cause != Cause::HostLost)
        && status
            .container_statuses
            .iter()
            .all(|container| container.state.running.is_none() || status.unready_since().is_some())
}

/// Whether the step's exit at this time was only its answer to an eviction. A handler may exit 0 with the work undone.
pub(super) fn began_to_evict_by(evidence: &Evidence, exit: Option<Timestamp>) -> bool {
    let Some(exit) = exit else { return false };
    let is_an_eviction = |reason: &str, message: &str| {
        read(evidence, reason, message)
            .is_some_and(|found| matches!(found.cause, Cause::StorageLimit | Cause::HostPressure))
    };
    let events = evidence.pod_events().into_iter().filter(|event| event.reason == "Evicted");
    let announced = events.filter(|event| is_an_eviction("", &event.message)).filter_map(|event| event.first_seen());
    let noted = evidence.disruption().filter(|condition| is_an_eviction("", &condition.message));
    if let Some(began) = announced.chain(noted.and_then(|condition| condition.last_transition_time)).min() {
        return began <= exit;
    }
    // The pod's reason has no time. But a kubelet evicts only a pod that runs, so it is too late only if something else did.
    let status = &evidence.pod.status;
    let ran_on =
        |container: &ContainerStatus| container.ended().and_then(|end| end.finish()).is_none_or(|end| end > exit);
    is_an_eviction(&status.reason, &status.message) && !status.containers().any(ran_on)
}

pub(super) fn read(evidence: &Evidence, reason: &str, message: &str) -> Option<Finding> {
    evidence.recognise(Place::PodStatus, Statement::new(reason, message))
}
