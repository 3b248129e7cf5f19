//! Whether an attempt has succeeded or otherwise ended. The pod's phase lags behind, and at times never follows.

use super::{Evidence, disruption, engine_message, kubelet, start};
use crate::domain::Cause;
use crate::domain::kube::Terminated;
use crate::domain::text::excerpt;

/// Why the attempt counts as a success, if it does.
pub(super) fn success(evidence: &Evidence) -> Option<String> {
    let status = &evidence.pod.status;
    let outcome = &evidence.outcome;
    if outcome.exit_code.is_some_and(|code| code != 0) || status.is_restarting_all() {
        return None;
    }
    let deciding = evidence.deciding_containers();
    let last_ends = deciding.iter().filter(|name| !is_restarted_by_its_own_policy(evidence, name));
    let ends: Vec<_> = last_ends.filter_map(|name| status.container(name)?.ended()).collect();
    let last_exit = ends.iter().filter_map(|end| end.finish()).max();
    if ends.iter().any(|end| !end.is_clean()) || kubelet::began_to_evict_by(evidence, last_exit) {
        return None;
    }
    if !ends.is_empty() && ends.len() == deciding.len() {
        let disrupted = evidence.disruption_time().zip(ends[0].finish()).is_some_and(|(began, exit)| began <= exit);
        let ended_in_time = |end: &&Terminated| end.finish().is_some() && end.finish() < evidence.disruption_time();
        if evidence.is_abandoned && !ends.iter().all(ended_in_time) {
            return None;
        }
        let caveat =
            if disrupted { " A disruption began before the exit: check that the work was complete." } else { "" };
        let noun = if deciding.len() == 1 { "Container" } else { "Containers" };
        return Some(format!("{noun} {} exited 0.{caveat}", excerpt(&deciding.join(" and "))));
    }
    if status.phase == "Succeeded" && !evidence.is_abandoned {
        return Some("The pod's phase is Succeeded.".into());
    }
    // "0 alone": Argo also reports 0 for a step whose helper failed, or whose pod was deleted afterwards.
    let alone = matches!(outcome.reason.as_str(), "" | "Completed" | "Succeeded")
        && engine_message::quoted_exit(evidence).is_none();
    (outcome.exit_code == Some(0) && alone).then(|| "The engine reports exit code 0.".into())
}

/// Whether the attempt is over, given that it has not succeeded.
pub fn has_ended(evidence: &Evidence) -> bool {
    let pod = &evidence.pod;
    let outcome = &evidence.outcome;
    let cannot_finish =
        || evidence.host_is_dead() || pod.spec.node_name.is_empty() || start::waiting_step(evidence).is_some();
    let deletion_is_due = pod.metadata.deletion_timestamp.is_some_and(|due| due <= evidence.now || cannot_finish());
    !evidence.has_pod
        || evidence.pod_is_gone
        || pod.status.is_terminal()
        || deletion_is_due
        || outcome.exit_code.is_some()
        || kubelet::has_ended_the_pod(evidence)
        || kubelet::of_outcome(evidence).is_some()
        || disruption::read(&outcome.reason, &outcome.message, evidence).is_some()
        // An engine also passes on why a pod is pending, which its grace period is for.
        || engine_message::read(evidence).is_some_and(|found| ends_a_pod(found.cause))
        || has_failed_for_good(evidence)
}

fn ends_a_pod(cause: Cause) -> bool {
    cause.is_host_loss() || matches!(cause, Cause::PodDeleted | Cause::Preempted | Cause::DeadlineExceeded)
}

/// A container that decides the step has failed, and the kubelet will not restart it.
fn has_failed_for_good(evidence: &Evidence) -> bool {
    let pod = &evidence.pod;
    let failed = |name: &str| {
        let Some(end) = pod.status.container(name).and_then(|status| status.ended()) else { return false };
        let by_the_pods_policy = matches!(pod.spec.restart_policy.as_str(), "Always" | "OnFailure");
        !end.is_clean()
            && !pod.spec.container(name).and_then(|own| own.restarts_after(end)).unwrap_or(by_the_pods_policy)
    };
    let mut inits = pod.status.init_container_statuses.iter().filter(|init| !pod.spec.is_sidecar(&init.name));
    !pod.status.is_restarting_all()
        && (inits.any(|init| failed(&init.name)) || evidence.deciding_containers().into_iter().any(failed))
}

fn is_restarted_by_its_own_policy(evidence: &Evidence, name: &str) -> bool {
    let pod = &evidence.pod;
    let restarts = || pod.spec.container(name)?.restarts_after(pod.status.container(name)?.ended()?);
    !pod.status.is_terminal() && restarts() == Some(true)
}
