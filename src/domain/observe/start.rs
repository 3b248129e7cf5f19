//! Why a container could not be pulled, created or started.

use std::time::Duration;

use super::finding::who;
use super::{Evidence, Finding};
use crate::domain::kube::{ContainerStatus, Event};
use crate::domain::signatures::{Place, Statement};
use crate::domain::time::{elapsed, minutes};
use crate::domain::{Cause, Fault};

const PULL_REASONS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"];
/// The kubelet's back-off between two tries is at most half of this.
const EVENT_IS_CURRENT_FOR: Duration = minutes(10);

/// Reads the state of a container that is waiting, or that ended without having run.
pub(super) fn read(evidence: &Evidence, state: Statement<'_>) -> Option<Finding> {
    if !PULL_REASONS.contains(&state.reason) {
        return evidence.recognise(Place::ContainerState, state);
    }
    // A back-off's message may leave out the error, which an Event then has.
    let events = evidence.pod_events();
    let errors = events.iter().filter(|event| is_a_failed_pull(event)).map(|event| &*event.message);
    let messages = || std::iter::once(state.message).chain(errors.clone());
    if let Some(message) = messages().find(|message| lacks_its_own_namespaces_secret(evidence, message)) {
        let what = "The pod was made before OpenShift gave its service account a pull secret";
        return Some(Finding { fault: Fault::System, ..Finding::quoting(Cause::ImagePull, what, message) });
    }
    let known = messages().find_map(|message| evidence.recognise(Place::ImagePull, Statement { message, ..state }));
    // Whatever else they say, these two reasons are given for the registry's and the host's own troubles.
    let known = known.filter(|found| match state.reason {
        "RegistryUnavailable" => found.fault == Fault::System,
        "ImageInspectError" => found.fault == Fault::User && !state.message.contains("not found"),
        _ => true,
    });
    known.or_else(|| {
        let has_the_error = |message: &&str| message.contains(": ");
        let message = messages().find(has_the_error).unwrap_or(state.message);
        evidence.recognise(Place::ContainerState, Statement { message, ..state })
    })
}

/// Every account of a namespace may pull that namespace's images, once it has its secret.
fn lacks_its_own_namespaces_secret(evidence: &Evidence, message: &str) -> bool {
    let namespace = &evidence.pod.metadata.namespace;
    message.contains("authentication required")
        && message.contains(&format!("image-registry.openshift-image-registry.svc:5000/{namespace}/"))
}

pub(super) fn waiting_container(evidence: &Evidence) -> Option<Finding> {
    evidence.pod.status.containers().find_map(|container| read_waiting(evidence, container))
}

/// The same for the containers that the step cannot do without.
pub(super) fn waiting_step(evidence: &Evidence) -> Option<Finding> {
    let status = &evidence.pod.status;
    let deciding = evidence.deciding_containers();
    let of_step = status.container_statuses.iter().filter(|container| deciding.contains(&container.name.as_str()));
    status.init_container_statuses.iter().chain(of_step).find_map(|container| read_waiting(evidence, container))
}

fn read_waiting(evidence: &Evidence, container: &ContainerStatus) -> Option<Finding> {
    let waiting = container.state.waiting.as_deref()?;
    if waiting.reason == "CreateContainerConfigError" && was_tried_only_once(evidence, &waiting.message) {
        let what = format!("{} failed to start once, and its kubelet has not tried since", who(&container.name));
        return Some(Finding::quoting(Cause::HostFault, &what, &waiting.message));
    }
    read(evidence, Statement { container: &container.name, ..Statement::new(&waiting.reason, &waiting.message) })
}

/// A kubelet tries again within seconds, and its Event then recurs. Otherwise the complaint may be long out of date.
fn was_tried_only_once(evidence: &Evidence, complaint: &str) -> bool {
    evidence.pod_events().first().is_some_and(|latest| {
        let once = latest.first_timestamp.filter(|first| Some(*first) == latest.last_seen());
        latest.count == 1
            && latest.message.ends_with(complaint)
            && once.is_some_and(|time| elapsed(time, evidence.now) > 2 * EVENT_IS_CURRENT_FOR)
    })
}

/// When a pod is deleted, the kubelet replaces what its containers were waiting for. Only its Events still say.
pub(super) fn failed_before_deletion(evidence: &Evidence) -> Option<Finding> {
    let never_ran = |container: &&ContainerStatus| container.ended().is_some() && !container.has_begun();
    let container = &evidence.pod.status.containers().find(never_ran)?.name;
    let deleted = evidence.deletion_time().unwrap_or(evidence.now);
    let is_current =
        |event: &&Event| event.last_seen().is_none_or(|time| elapsed(time, deleted) <= EVENT_IS_CURRENT_FOR);
    evidence.pod_events().into_iter().filter(is_current).find_map(|event| {
        let reason = match event.message.strip_prefix("Error: ") {
            _ if is_a_failed_pull(event) => "ErrImagePull",
            Some(reason @ ("InvalidImageName" | "ErrImageNeverPull")) => reason,
            Some(_) if event.reason == "Failed" => "CreateContainerConfigError",
            _ => return None,
        };
        let found = read(evidence, Statement { container, ..Statement::new(reason, &event.message) })?;
        (!found.unrecognised || found.cause == Cause::ImagePull).then_some(found)
    })
}

fn is_a_failed_pull(event: &Event) -> bool {
    event.message.contains("Failed to pull image")
}
