//! How Argo reads a pod: Failed or Error, and with which message.

use super::containers::{self, HELPERS};
use crate::domain::Cause;
use crate::domain::engines::Progress;
use crate::domain::expression::LastRetry;
use crate::domain::kube::{ContainerStatus, Pod};
use crate::domain::observe::{Evidence, Finding};
use crate::domain::time::elapsed;

pub(super) const FAILED: &str = "Failed";
pub(super) const ERROR: &str = "Error";

pub(super) fn progress(evidence: &Evidence) -> Progress {
    match evidence.pod.status.phase.as_str() {
        "Succeeded" => Progress::Succeeded,
        "Failed" if failure(&evidence.pod).is_none() => Progress::Succeeded,
        "Failed" | "Unknown" => Progress::Failed,
        _ if evidence.pod_is_gone => Progress::Failed,
        _ => Progress::Unfinished,
    }
}

/// The attempt as Argo's expressions see it.
pub fn last_retry(evidence: &Evidence, finding: &Finding) -> LastRetry {
    let pod = &evidence.pod;
    let (status, message) = match pod.status.phase.as_str() {
        "Failed" => failure(pod).unwrap_or_else(|| reported(evidence, finding)),
        "Unknown" => (ERROR, "Unexpected pod phase: Unknown".into()),
        _ if evidence.pod_is_gone => (ERROR, "pod deleted".into()),
        _ => reported(evidence, finding),
    };
    let exit_code = pod.status.container("main").and_then(ContainerStatus::exit_code).or(evidence.outcome.exit_code);
    let span = evidence.creation_time().zip(finish_time(evidence));
    LastRetry {
        status,
        message,
        exit_code: exit_code.unwrap_or(-1),
        duration: span.map(|(start, end)| elapsed(start, end)).unwrap_or_default(),
    }
}

/// `None` for a pod none of whose containers ran.
pub(super) fn finish_time(evidence: &Evidence) -> Option<jiff::Timestamp> {
    let status = &evidence.pod.status;
    let unfinished = (!status.is_terminal()).then_some(evidence.now);
    evidence.outcome.finish_time.or(status.last_finish()).or(unfinished)
}

/// From the outcome alone, which is all that Argo has where it decides on a retry.
fn reported(evidence: &Evidence, finding: &Finding) -> (&'static str, String) {
    let outcome = &evidence.outcome;
    let is_error = matches!(finding.cause, Cause::PodDeleted | Cause::ControlPlane)
        || (outcome.reason == ERROR && outcome.exit_code.is_none_or(|code| code == 0))
        || outcome.message.starts_with("Pod failed before")
        || outcome
            .message
            .split_once(": ")
            .is_some_and(|(name, rest)| HELPERS.contains(&name) && rest.contains("(exit code "));
    (if is_error { ERROR } else { FAILED }, outcome.message.clone())
}

/// For a pod in phase Failed; `None` if Argo counts it a success all the same.
fn failure(pod: &Pod) -> Option<(&'static str, String)> {
    let status = &pod.status;
    if !status.message.is_empty() {
        return Some((FAILED, status.message.clone()));
    }
    if status.containers().next().is_none() {
        return Some((FAILED, format!("can't find failed message for pod {}", pod.metadata.name)));
    }
    let code = |name| status.container(name).and_then(ContainerStatus::exit_code);
    let mut members = containers::of_step(pod).unwrap_or_default();
    members.retain(|name| !HELPERS.contains(&name.as_str()));
    let is_a_member = |name: &str| name == "main" || members.iter().any(|member| member == name);
    let mut others: Vec<_> = status.container_statuses.iter().collect();
    others.sort_by_key(|container| match container.name.as_str() {
        "supervisor" if code("main") == Some(65) => 0,
        name if is_a_member(name) => 1,
        "wait" | "supervisor" => 2,
        _ => 3,
    });
    let mut in_order = status.init_container_statuses.iter().chain(others);
    in_order.find_map(|container| container_failure(container, is_a_member(&container.name))).or_else(|| {
        let has_a_result =
            status.container_statuses.iter().any(|one| is_a_member(&one.name) && one.exit_code() == Some(0));
        let succeeded = has_a_result && code("wait").or(code("supervisor")) == Some(0);
        (!succeeded).then(|| (FAILED, "pod failed: its main and wait containers did not both exit 0".into()))
    })
}

fn container_failure(container: &ContainerStatus, is_a_member: bool) -> Option<(&'static str, String)> {
    let name = container.name.as_str();
    if let Some(waiting) = &container.state.waiting {
        return Some((
            ERROR,
            format!("Pod failed before {name} container starts due to {}: {}", waiting.reason, waiting.message),
        ));
    }
    let end = container.ended()?;
    let status = match end.exit_code? {
        0 => return None,
        _ if HELPERS.contains(&name) => ERROR,
        137 | 143 if !is_a_member => return None,
        _ => FAILED,
    };
    let detail = if end.message.is_empty() { String::new() } else { format!(": {}", end.message) };
    Some((status, format!("{name}: {} (exit code {}){detail}", end.reason, end.exit_code?)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::testing::evidence;

    #[test]
    fn a_killed_member_fails_its_container_set_and_a_killed_sidecar_does_not() {
        let ended =
            |name, code| json!({"name": name, "state": {"terminated": {"exitCode": code, "reason": "OOMKilled"}}});
        for (names, wanted) in [(["wait", "a", "main"], Progress::Failed), (["wait", "main", "a"], Progress::Succeeded)]
        {
            let pod = json!({
                "spec": {"containers": names.map(|name| json!({"name": name}))},
                "status": {"phase": "Failed", "containerStatuses": [ended("a", 137), ended("main", 0), ended("wait", 0)]},
            });
            assert_eq!(progress(&evidence(pod)), wanted, "{names:?}");
        }
    }
}
