//! Signs that something outside the pod ended it: a condition, Events, a dead host, a deletion.

use std::time::Duration;

use jiff::Timestamp;

use super::evidence::Exit;
use super::exits::diagnose_containers;
use super::{Evidence, Finding, Qualifier, kubelet, obstacle};
use crate::domain::Cause;
use crate::domain::kube::{ContainerStatus, Event, Host};
use crate::domain::signatures::{Place, Statement};
use crate::domain::text::excerpt;
use crate::domain::time::{elapsed, minutes};

/// A container that failed this long before a disruption was not killed by it.
const UNRELATED_AFTER: Duration = Duration::from_secs(60);
/// An Event this long before the end did not cause it: an eviction can be called off, and a host can recover.
const EVENT_IS_STALE_AFTER: Duration = minutes(15);

pub(super) fn failed_before(evidence: &Evidence) -> Option<Finding> {
    let deciding = evidence.deciding_containers();
    let is_init = |name: &str| evidence.pod.status.init_container_statuses.iter().any(|init| init.name == name);
    let decides = |name: &str| deciding.contains(&name) || (is_init(name) && !evidence.pod.spec.is_sidecar(name));
    let failed = evidence.failed_exits().iter().find(|exit| decides(exit.container))?.state.finish()?;
    let host_died = evidence.host.as_ref().and_then(Host::dead_since);
    let announced = disrupting_events(evidence).filter_map(|(event, _)| event.first_seen()).min();
    let of_pod = evidence.disruption_time().into_iter().chain(announced).min();
    // A kubelet's own reason carries no time, and the host's later death says nothing about it. But the containers
    // that it killed ended within their grace period of it.
    let is_untimed = of_pod.is_none() && (kubelet::pod_reason(evidence).is_some() || host_died.is_none());
    let began = if is_untimed { last_kill(evidence, &decides) } else { of_pod.into_iter().chain(host_died).min() }?;
    if elapsed(failed, began) <= UNRELATED_AFTER {
        return None;
    }
    // Containers that the disruption killed later are no evidence.
    let mut earlier = evidence.clone();
    let ended_earlier =
        |container: &ContainerStatus| container.ended().and_then(|end| end.finish()).is_some_and(|at| at < began);
    earlier.pod.status.container_statuses.retain(ended_earlier);
    earlier.pod.status.init_container_statuses.retain(ended_earlier);
    Some(diagnose_containers(&earlier)?.qualified(Qualifier::BeforeDisruption))
}

/// When a container that outlived the step was killed or lost.
fn last_kill(evidence: &Evidence, decides: &impl Fn(&str) -> bool) -> Option<Timestamp> {
    let is_disruption =
        |exit: &&Exit<'_>| kubelet::pod_reason(evidence).is_some() || exit.state.reason.ends_with("Unknown");
    let exits = evidence.failed_exits();
    let kills = exits.iter().filter(|exit| !decides(exit.container)).filter(is_disruption);
    // A lost container has no finish time, but was lost after a step that ended by itself.
    let undated = has_own_exit(evidence).then_some(evidence.now);
    kills.filter_map(|exit| exit.state.finish().or(undated)).max()
}

pub(super) fn condition(evidence: &Evidence) -> Option<Finding> {
    let of_pod = evidence.disruption().map(|condition| {
        read(&condition.reason, &condition.message, evidence).unwrap_or_else(|| {
            let preempted = format!("{}{}", condition.reason, condition.message).to_lowercase().contains("preempt");
            let cause = if preempted { Cause::Preempted } else { Cause::Drained };
            let what = format!("The pod was disrupted ({})", excerpt(&condition.reason));
            Finding::guessing(cause, &what, &condition.message)
        })
    });
    of_pod.or_else(|| read(&evidence.outcome.reason, &evidence.outcome.message, evidence))
}

pub(super) fn event(evidence: &Evidence) -> Option<Finding> {
    disrupting_events(evidence).next().map(|(_, finding)| finding)
}

fn disrupting_events(evidence: &Evidence) -> impl Iterator<Item = (&Event, Finding)> {
    let events = evidence.pod_events();
    let calls_off =
        |event: &Event| event.message.starts_with("Cancelling deletion") || event.reason == "ScaleDownFailed";
    let called_off = events.iter().find(|event| calls_off(event)).map(|event| event.last_seen());
    let exited = evidence.failed_exits().first().and_then(|exit| exit.state.finish());
    events.into_iter().filter_map(move |event| {
        let is_stale_by = |end: Timestamp| event.last_seen().is_some_and(|at| elapsed(at, end) > EVENT_IS_STALE_AFTER);
        let finding = match event.reason.as_str() {
            "TaintManagerEviction" | "ScaleDown" if called_off.is_some_and(|at| event.last_seen() <= at) => None,
            // The host may have come back, so this counts only where nothing says more.
            "NodeNotReady" if has_own_exit(evidence) || has_recovered(evidence) || exited.is_some_and(is_stale_by) => {
                None
            }
            "NodeNotReady" if evidence.host.is_some() && (exited.is_none() || evidence.host_is_dead()) => None,
            "NodeNotReady" => read(&event.reason, &event.message, evidence),
            _ if is_stale_by(evidence.finish_time()) && evidence.pod.metadata.deletion_timestamp.is_none() => None,
            // Drains and hosts' agents use the kubelet's word.
            "Evicted" => kubelet::read(evidence, "", &event.message)
                .or_else(|| read(&event.reason, &event.message, evidence))
                .or_else(|| {
                    Some(Finding::quoting(Cause::Drained, "The pod was evicted from its host", &event.message))
                }),
            "Preempting" | "DeadlineExceeded" | "NodeShutdown" | "Shutdown" => {
                kubelet::read(evidence, &event.reason, &event.message)
            }
            reason => read(reason, &event.message, evidence),
        };
        Some((event, finding?))
    })
}

/// A kubelet saw a container end by itself, so the host was alive then.
fn has_own_exit(evidence: &Evidence) -> bool {
    let own = |code| !matches!(code, 137 | 143 | 255);
    evidence.failed_exits().iter().any(|exit| exit.state.exit_code.is_some_and(own) || exit.state.is_oom())
}

fn has_recovered(evidence: &Evidence) -> bool {
    evidence.pod.status.condition("Ready", "True").is_some()
}

/// Reads a condition or an Event that may report a disruption.
pub(super) fn read(reason: &str, message: &str, evidence: &Evidence) -> Option<Finding> {
    match reason {
        "DeletionByTaintManager" | "TaintManagerEviction" if evidence.host.is_some() && !evidence.host_is_dead() => {
            Some(Finding::quoting(Cause::Drained, "A NoExecute taint evicted the pod from a Ready host", message))
        }
        "TerminationByKubelet" => kubelet::read(evidence, "", message)
            .or_else(|| Some(Finding::guessing(Cause::HostShutdown, "The kubelet ended the pod", message))),
        _ => evidence.recognise(Place::Disruption, Statement::new(reason, message)),
    }
}

pub(super) fn dead_host(evidence: &Evidence) -> Option<Finding> {
    let name = excerpt(evidence.host_name());
    if evidence.host_is_gone {
        return Some(Finding::new(Cause::HostLost, format!("Host {name} was removed")));
    }
    let host = evidence.host.as_ref().filter(|host| host.is_dead())?;
    let message = host.ready_condition().map_or("", |ready| &ready.message);
    let cause = if message.contains("shutting down") { Cause::HostShutdown } else { Cause::HostLost };
    Some(Finding::quoting(cause, &format!("Host {name} is not Ready"), message))
}

pub(super) fn deleted(evidence: &Evidence) -> Option<Finding> {
    if evidence.pod.metadata.deletion_timestamp.is_none() && !evidence.pod_is_gone {
        return None;
    }
    // Engines delete failed pods at once: a deletion that came after the failure did not cause it.
    let exits = evidence.failed_exits();
    let failed_first = exits.first().is_some_and(|exit| {
        let before_deletion = exit.state.finish().zip(evidence.deletion_time()).is_some_and(|(end, asked)| end < asked);
        has_own_exit(evidence) && (before_deletion || evidence.pod.metadata.deletion_timestamp.is_none())
    });
    if failed_first {
        return None;
    }
    if evidence.was_deleted_at_its_owners_deadline() {
        Some(Finding::new(Cause::DeadlineExceeded, "The pod was deleted when its owner's activeDeadlineSeconds passed"))
    } else if obstacle::is_stranded_by_retryd(evidence) {
        obstacle::never_started(evidence)
    } else if evidence.host.as_ref().is_some_and(Host::is_leaving) {
        Some(Finding::new(Cause::Drained, "The pod was deleted from a host that is being drained"))
    } else {
        obstacle::before_deletion(evidence)
            .or_else(|| Some(Finding::new(Cause::PodDeleted, "The pod was deleted before it finished")))
    }
}
