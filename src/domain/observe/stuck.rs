//! A pod that has not ended: is something wrong with it, and for how long has it been?

use std::time::Duration;

use super::finding::who;
use super::obstacle::{Problem, cannot_start, is_stranded_by_retryd};
use super::{Evidence, Finding, Grace, Qualifier, Reading, crashes, disruption};
use crate::domain::Cause;
use crate::domain::kube::Host;
use crate::domain::text::excerpt;
use crate::domain::time::{elapsed, minutes, show_duration};

/// The rule for a pod whose problem has outlasted its grace period.
pub const STUCK: &str = "stuck";

const RECHECK: Duration = Duration::from_secs(30);
const OWN_EXCLUSION_GRACE: Duration = minutes(5);

pub(super) fn classify(evidence: &Evidence, grace: Grace) -> Reading {
    let pod = &evidence.pod;
    let wait = |why: String, left: Duration| Reading::Unfinished {
        why,
        recheck_after: left.clamp(Duration::from_secs(1), RECHECK),
    };
    if let Some(due) = pod.metadata.deletion_timestamp {
        return wait(
            "The pod is being deleted, and may yet finish within its grace period.".into(),
            elapsed(evidence.now, due),
        );
    }
    let Some(Problem { finding, since }) = dead_host(evidence).or_else(|| cannot_start(evidence)) else {
        return wait(without_a_problem(evidence, grace), RECHECK);
    };
    let allowed = match finding.cause {
        Cause::Unschedulable => {
            grace.unschedulable.into_iter().chain(is_stranded_by_retryd(evidence).then_some(OWN_EXCLUSION_GRACE)).min()
        }
        _ => Some(grace.stuck),
    };
    let Some(allowed) = allowed else {
        return wait(format!("{finding}. Queueing is no failure; set grace.unschedulable to bound it."), RECHECK);
    };
    // A time in the future is by a clock that is ahead. A pod that has not started has had its problem from the start.
    let has_not_started = pod.status.phase == "Pending" && finding.cause != Cause::HostLost;
    let lasted = since
        .filter(|since| *since <= evidence.now || !has_not_started)
        .or_else(|| evidence.start_time())
        .map_or(Duration::ZERO, |since| elapsed(since, evidence.now));
    if lasted < allowed {
        let left = allowed - lasted;
        return wait(format!("{finding}. It counts as failed if that lasts {} more.", show_duration(left)), left);
    }
    Reading::Failed(finding.by_rule(STUCK).qualified(Qualifier::Lasted(lasted)))
}

fn without_a_problem(evidence: &Evidence, grace: Grace) -> String {
    let pod = &evidence.pod;
    if !pod.spec.scheduling_gates.is_empty() {
        return "The pod is held by a scheduling gate.".into();
    }
    if pod.status.is_restarting_all() {
        return "The kubelet is restarting all of the pod's containers in place.".into();
    }
    if let Some(crashes) = crashes::earlier_crashes(evidence) {
        return crashes;
    }
    let lasted = evidence.start_time().map_or(Duration::ZERO, |start| elapsed(start, evidence.now));
    let is_running = pod.status.containers().any(|container| container.state.running.is_some());
    let waiting = pod.status.containers().find_map(|container| Some((container, container.state.waiting.as_ref()?)));
    match waiting.filter(|_| pod.status.phase == "Pending" && !is_running && lasted >= grace.stuck) {
        Some((container, waiting)) => {
            let who = who(&container.name);
            let hint = if evidence.pod_events().is_empty() {
                "Its Events would tell why"
            } else {
                "Its Events show no fault, so it may be a slow pull"
            };
            format!("{who} has been in {} for {}. {hint}.", excerpt(&waiting.reason), show_duration(lasted))
        }
        None => "The pod has not finished, and nothing is wrong.".into(),
    }
}

fn dead_host(evidence: &Evidence) -> Option<Problem> {
    let status = &evidence.pod.status;
    if let Some(finding) = disruption::dead_host(evidence) {
        return Some(Problem {
            finding,
            since: evidence.host.as_ref().and_then(Host::dead_since).or(status.unready_since()).or(Some(evidence.now)),
        });
    }
    if evidence.host.is_some() {
        return None;
    }
    // Without the Node, the pod's own status and Events must show it.
    let since = status.unready_since();
    if status.reason == "NodeLost" || status.phase == "Unknown" {
        return Some(Problem {
            finding: Finding::quoting(Cause::HostLost, "The host stopped answering", &status.message),
            since,
        });
    }
    if let Some(collected) = evidence.disruption().filter(|condition| condition.reason == "DeletionByPodGC") {
        return Some(Problem { finding: disruption::condition(evidence)?, since: collected.last_transition_time });
    }
    // Only a kubelet writes these, so one of them after the warning means that the host came back.
    let is_sign_of_life = |reason: &str| {
        ["Pulling", "Pulled", "Created", "Started", "Killing", "BackOff", "Failed", "Unhealthy", "SandboxChanged"]
            .contains(&reason)
    };
    let events = evidence.pod_events();
    let latest = events
        .iter()
        .take_while(|event| !is_sign_of_life(&event.reason))
        .find(|event| event.reason == "NodeNotReady" && since.is_some())?;
    Some(Problem {
        finding: disruption::read(&latest.reason, &latest.message, evidence)?,
        since: latest.last_seen().max(since),
    })
}
