//! Whether an attempt may have done any of its owner's work. Only proof says that it has not.

use std::time::Duration;

use super::stuck::STUCK;
use super::{Evidence, Finding};
use crate::domain::Cause;
use crate::domain::kube::{ContainerStatus, Event, MESH_INIT_CONTAINERS, MESH_PROXIES, Pod};
use crate::domain::time::{elapsed, minutes};

/// Of its start time, for a pod that its kubelet refuses on arrival.
const REFUSED_WITHIN: Duration = minutes(1);
/// With these a runtime ends a container whose process it could not start.
const START_ERRORS: [&str; 2] = ["StartError", "ContainerCannotRun"];

/// `finding` is why the attempt failed, if it did.
pub(super) fn may_have_begun(evidence: &Evidence, finding: Option<&Finding>) -> bool {
    if evidence.outcome.work_began {
        return true;
    }
    if !evidence.has_pod {
        return !outcome_shows_no_start(evidence, finding);
    }
    let pod = &evidence.pod;
    if shows_work_started(pod, &evidence.step_containers, evidence.engine_containers) {
        return true;
    }
    if is_out_of_date(evidence, finding) {
        return true;
    }
    if evidence.host_name().is_empty() {
        return evidence.outcome.exit_code.is_some();
    }
    if evidence.was_refused() {
        // A kubelet that restarts may refuse a pod that is running, and drops its containers' statuses.
        return was_admitted_earlier(evidence);
    }
    // What a lost host last said may be long out of date.
    let host_is_silent = evidence.host_is_dead() || finding.is_some_and(|finding| finding.cause == Cause::HostLost);
    let mut containers = work_containers(pod, &evidence.step_containers, evidence.engine_containers).peekable();
    // When a pod is deleted, its kubelet calls the containers that were still waiting unknown.
    let was_left_waiting =
        |status: &ContainerStatus| evidence.was_seen_waiting && !status.has_begun() && status.restart_count == 0;
    let is_unstarted =
        |name| pod.status.container(name).is_some_and(|status| is_unstarted(status) || was_left_waiting(status));
    host_is_silent || containers.peek().is_none() || !containers.all(is_unstarted)
}

/// Its caller tells of an end that this copy of the pod does not show, so it may have started since.
fn is_out_of_date(evidence: &Evidence, finding: Option<&Finding>) -> bool {
    let (pod, outcome) = (&evidence.pod, &evidence.outcome);
    let shows_an_end = pod.status.is_terminal() || pod.metadata.deletion_timestamp.is_some();
    let is_told_of_one = !outcome.reason.is_empty() || !outcome.message.is_empty() || outcome.fault.is_some();
    is_told_of_one && !shows_an_end && finding.is_some_and(|finding| finding.rule != STUCK)
}

/// The Event of the start expires after an hour, but that of a late refusal is fresh.
fn was_admitted_earlier(evidence: &Evidence) -> bool {
    let status = &evidence.pod.status;
    let is_late = |event: &Event| {
        status.start_time.zip(event.first_seen()).is_some_and(|(start, seen)| elapsed(start, seen) > REFUSED_WITHIN)
    };
    evidence
        .pod_events()
        .iter()
        .any(|event| event.reason == "Started" || (event.reason == status.reason && is_late(event)))
}

/// Whether this status of the pod shows that the owner's work has started.
pub fn shows_work_started(pod: &Pod, step_containers: &[String], engine_containers: &[&str]) -> bool {
    let mut statuses = work_containers(pod, step_containers, engine_containers)
        .filter_map(|name| pod.status.container(name))
        .peekable();
    if statuses.peek().is_none() {
        return matches!(pod.status.phase.as_str(), "Running" | "Succeeded");
    }
    statuses.any(|status| status.has_begun() && !is_unstarted(status))
}

/// The step's containers, and the owner's init containers.
fn work_containers<'a>(
    pod: &'a Pod,
    step_containers: &'a [String],
    engine_containers: &'a [&str],
) -> impl Iterator<Item = &'a str> {
    let declared = pod.spec.init_containers.iter().map(|container| container.name.as_str());
    let reported = pod.status.init_container_statuses.iter().map(|status| status.name.as_str());
    let is_the_owners = move |name: &&str| {
        !engine_containers.contains(name) && !MESH_INIT_CONTAINERS.contains(name) && !MESH_PROXIES.contains(name)
    };
    declared.chain(reported).chain(pod.deciding_containers(step_containers)).filter(is_the_owners)
}

/// The kubelet says so. One that it has lost track of may have run.
fn is_unstarted(status: &ContainerStatus) -> bool {
    let could_not_start = status.ended().is_some_and(|end| START_ERRORS.contains(&end.reason.as_str()));
    (status.state.waiting.is_some() || could_not_start)
        && status.restart_count == 0
        && status.last_state.terminated.is_none()
}

/// Without the pod, an image that could not be pulled may have been a later container's.
fn outcome_shows_no_start(evidence: &Evidence, finding: Option<&Finding>) -> bool {
    let had_no_host = evidence.host_name().is_empty();
    let precedes_any_start = |finding: &Finding| match finding.cause {
        Cause::HostRejected | Cause::Unschedulable => true,
        Cause::ControlPlane | Cause::BadSpec => had_no_host && evidence.pod_uid().is_empty(),
        _ => false,
    };
    evidence.outcome.exit_code.is_none() && finding.is_some_and(precedes_any_start)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::domain::kube::{Event, Host, View};
    use crate::domain::report::AttemptReport;
    use crate::domain::testing::{NOON, merged, refused, report, running};
    use crate::domain::time::{before, minutes};

    fn may_have_begun(report: AttemptReport) -> bool {
        !report.observe(NOON).observation.work_had_not_begun
    }

    /// A failed pod whose init container and `main` are in these states.
    fn ended(init: (&str, &Value), main: &Value) -> Value {
        let status = json!({
            "phase": "Failed",
            "initContainerStatuses": [{"name": init.0, "state": init.1}],
            "containerStatuses": [{"name": "main", "state": main}],
        });
        merged(running("u", "h1"), json!({"status": status}))
    }

    #[test]
    fn only_the_kubelets_word_or_the_lack_of_a_host_shows_that_nothing_began() {
        let waiting = json!({"waiting": {"reason": "PodInitializing"}});
        let done = json!({"terminated": {"exitCode": 0}});
        let lost = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
        let unstartable = json!({"terminated": {"exitCode": 128, "reason": "StartError"}});
        let pending = |host| merged(running("u", host), json!({"status": {"phase": "Pending"}}));
        for (pod, wanted) in [
            (pending(""), false),
            (pending("h1"), true),
            (refused("u", "h1"), false),
            (running("u", "h1"), true),
            (ended(("migrate", &waiting), &waiting), false),
            (ended(("migrate", &done), &waiting), true),
            (ended(("istio-init", &done), &waiting), false),
            (ended(("istio-init", &done), &unstartable), false),
            (ended(("istio-init", &done), &lost), true),
        ] {
            assert_eq!(may_have_begun(report(pod.clone())), wanted, "{pod}");
        }
    }

    #[test]
    fn a_refusal_proves_nothing_once_the_pod_was_seen_to_start() {
        let mut seen = report(refused("u", "h1"));
        seen.evidence.outcome.work_began = true;
        let mut announced = report(refused("u", "h1"));
        announced.evidence.events.push(Event::from_json(&json!({"reason": "Started"})).unwrap());
        let mut late = report(merged(refused("u", "h1"), json!({"status": {"startTime": before(NOON, minutes(90))}})));
        late.evidence.events.push(Event::from_json(&json!({"reason": "OutOfcpu", "eventTime": NOON})).unwrap());
        assert_eq!([seen, announced, late].map(may_have_begun), [true; 3]);
    }

    #[test]
    fn a_copy_from_before_the_pod_had_a_host_says_nothing_of_how_it_ended() {
        let mut report = report(merged(running("u", ""), json!({"status": {"phase": "Pending"}})));
        report.evidence.outcome.message = "pod deleted".into();
        assert!(may_have_begun(report));
    }

    #[test]
    fn a_silent_host_says_nothing() {
        let waiting = json!({"waiting": {"reason": "ContainerCreating"}});
        let mut report = report(ended(("istio-init", &waiting), &waiting));
        let dead = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        report.evidence.host = Some(Host::from_json(&dead).unwrap());
        assert!(may_have_begun(report));
    }
}
