//! A container that the step depends on, which its kubelet restarts in place and which keeps failing.

use std::time::Duration;

use jiff::Timestamp;

use super::exits::diagnose_containers;
use super::finding::who;
use super::{Evidence, Finding, Qualifier};
use crate::domain::Cause;
use crate::domain::kube::{ContainerStatus, Pod, State};
use crate::domain::text::count;
use crate::domain::time::{elapsed, minutes};

/// With this many restarts, the kubelet's back-offs alone have taken five minutes.
const MANY: u32 = 5;
/// The longest back-off, and the run after which the kubelet takes a container for sound again.
const LONGEST_ROUND: Duration = minutes(15);

/// With when it began, if the container has done little else. The pod is Ready between crashes, so that cannot tell.
pub(super) fn crash_loop(evidence: &Evidence) -> Option<(Finding, Option<Timestamp>)> {
    needed(evidence).find_map(|container| {
        let has_done_little_else = |start: &Timestamp| {
            container.restart_count >= MANY && elapsed(*start, evidence.now) / container.restart_count <= LONGEST_ROUND
        };
        let began = evidence.start_time().filter(has_done_little_else);
        let crash = match &container.state {
            State { waiting: Some(waiting), .. } if waiting.reason == "CrashLoopBackOff" => &container.last_state,
            State { terminated: Some(end), .. } if container.restart_count > 0 && !end.is_clean() => &container.state,
            _ if began.is_some() && has_yet_to_get_further(container, evidence.now) => &container.last_state,
            _ => return None,
        };
        Some((diagnose(evidence, ContainerStatus { state: crash.clone(), ..container.clone() }), began))
    })
}

/// For a container that runs again, and may get through this time.
pub(super) fn earlier_crashes(evidence: &Evidence) -> Option<String> {
    let container = needed(evidence).find(|container| container.last_crash().is_some())?;
    let last = diagnose(evidence, ContainerStatus { state: container.last_state.clone(), ..container.clone() });
    let restarts = count(container.restart_count, "restart", "restarts");
    let last = Finding { qualifiers: Vec::new(), ..last };
    Some(format!("{} is trying again, after {restarts} in place. Last time: {last}.", who(&container.name)))
}

fn needed(evidence: &Evidence) -> impl Iterator<Item = &ContainerStatus> {
    let status = &evidence.pod.status;
    let deciding = evidence.deciding_containers();
    let is_needed = move |container: &&ContainerStatus| {
        let is_done = container.ended().is_some_and(|end| end.is_clean());
        !status.is_restarting_all() && !is_done && (status.phase == "Pending" || deciding.contains(&&*container.name))
    };
    status.containers().filter(is_needed)
}

/// It runs, but not yet for longer than when it last crashed.
fn has_yet_to_get_further(container: &ContainerStatus, now: Timestamp) -> bool {
    let lasted = || {
        let crash = container.last_crash()?;
        Some((elapsed(crash.started_at?, crash.finish()?), elapsed(container.state.running.as_ref()?.started_at?, now)))
    };
    lasted().is_some_and(|(last_time, this_time)| this_time <= last_time.max(minutes(1)))
}

fn diagnose(evidence: &Evidence, crashed: ContainerStatus) -> Finding {
    let mut alone =
        Evidence { signatures: evidence.signatures.clone(), ..Evidence::of_pod(Pod::default(), evidence.now) };
    alone.pod.spec.containers.extend(evidence.pod.spec.all_containers().cloned());
    alone.engine_containers = evidence.engine_containers;
    alone.pod.status.container_statuses.push(crashed);
    let unknown = || Finding::new(Cause::Unknown, "The attempt failed with no sign of why");
    diagnose_containers(&alone).unwrap_or_else(unknown).qualified(Qualifier::KeepsCrashing)
}
