//! Argo reads no conditions, but a retry strategy sees the pod's message. A verdict goes there as a leading marker, which
//! a task cannot forge, since Argo puts the container's name before a task's own words.

use serde_json::{Value, json};

use super::pod::last_retry;
use crate::domain::kube::Pod;
use crate::domain::kube::tree::slot;
use crate::domain::observe::{Evidence, Finding};
use crate::domain::stamp::StampKind;

pub(super) const RETRY: &str = "[retryd:retry]";
pub(super) const STOP: &str = "[retryd:stop]";

pub fn is_on(pod: &Pod) -> bool {
    [RETRY, STOP].iter().any(|marker| pod.status.message.starts_with(marker))
}

/// The kubelet keeps writing its own message back, so this is asked again until Argo has done with the pod.
pub fn write(written: &mut Value, evidence: &Evidence, finding: &Finding, kind: StampKind) {
    let pod = &evidence.pod;
    if super::is_done_with(&pod.metadata) {
        return;
    }
    if !is_on(pod) {
        let marker = if kind == StampKind::GiveUp { STOP } else { RETRY };
        // A message hides the text that Argo would have made from the containers, so that text follows.
        let text = last_retry(evidence, finding).message;
        let message = if text.is_empty() { format!("{marker} {finding}") } else { format!("{marker} {text}") };
        *slot(written, &["status", "message"]) = message.into();
    }
    if let Some(statuses) = statuses_for_a_container_set(pod) {
        *slot(written, &["status", "containerStatuses"]) = statuses;
    }
}

/// Argo ends a container set's inner nodes only for containers that have a status, and a refused pod has none. While
/// one is left Pending, Argo runs the step once more after its last attempt. An entry with no state prevents that, and
/// claims nothing.
fn statuses_for_a_container_set(pod: &Pod) -> Option<Value> {
    let members = &pod.argo_template()?.container_set.containers;
    let containers = members.iter().filter_map(|member| pod.spec.container(&member.name));
    let is_needed = pod.status.container_statuses.is_empty() && !members.is_empty();
    is_needed.then(|| containers.map(|member| json!({"name": member.name, "image": member.image})).collect())
}
