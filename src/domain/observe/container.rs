//! What the containers' own exits say.

use super::finding::{GPU_FAULT, who};
use super::{Evidence, Finding, start};
use crate::domain::kube::Terminated;
use crate::domain::signatures::{Place, Statement};
use crate::domain::{Cause, Fault};

/// The containers' bad ends, from the pod and from the engine's outcome.
fn ends(evidence: &Evidence) -> impl Iterator<Item = Statement<'_>> {
    let outcome = &evidence.outcome;
    let of_pod = evidence.failed_exits().into_iter().map(|exit| statement(exit.container, exit.state));
    let reported = outcome.exit_code.is_some() || !outcome.reason.is_empty();
    let of_outcome = Statement { exit_code: outcome.exit_code, ..Statement::new(&outcome.reason, &outcome.message) };
    of_pod.chain(reported.then_some(of_outcome))
}

fn statement<'a>(container: &'a str, end: &'a Terminated) -> Statement<'a> {
    Statement { container, exit_code: end.exit_code, reason: &end.reason, message: &end.message }
}

/// For evidence that is one exit and nothing else.
pub(super) fn read_lone_exit(evidence: &Evidence) -> Option<Finding> {
    [oom_killed, status_lost, start_error, accelerator_fault, application_message, plain_exit]
        .iter()
        .find_map(|read| read(evidence))
}

pub(super) fn oom_killed(evidence: &Evidence) -> Option<Finding> {
    let end = ends(evidence).find(|end| end.reason == "OOMKilled")?;
    Some(Finding::new(Cause::OutOfMemory, format!("{} was killed for using too much memory", who(end.container))))
}

pub(super) fn status_lost(evidence: &Evidence) -> Option<Finding> {
    // containerd reports Unknown and 255 for containers that it finds dead after a restart of the host.
    let is_lost = |end: &Statement<'_>| {
        end.reason == "ContainerStatusUnknown" || (end.reason == "Unknown" && end.exit_code == Some(255))
    };
    // The kubelet also marks containers that never ran because an init container failed.
    let init_failed = evidence.pod.status.init_container_statuses.iter().any(|init| {
        let own = |end: &Terminated| !end.is_clean() && end.finish().is_some() && end.reason != "Unknown";
        init.ended().is_some_and(own) && !evidence.pod.spec.is_sidecar(&init.name)
    });
    let who = who(ends(evidence).find(is_lost).filter(|_| !init_failed)?.container);
    let what = format!("{who} vanished from its host, as after a restart of the machine or its runtime");
    Some(Finding::new(Cause::HostLost, what))
}

pub(super) fn start_error(evidence: &Evidence) -> Option<Finding> {
    // After a plain exit the message is the application's.
    ends(evidence).filter(|end| !matches!(end.reason, "" | "Error")).find_map(|end| start::read(evidence, end))
}

/// Nothing but the application's own message reports a failed accelerator on the pod.
pub(super) fn accelerator_fault(evidence: &Evidence) -> Option<Finding> {
    let statements = ends(evidence).chain(evidence.messages().map(|text| Statement::new("", text)));
    statements
        .filter_map(|statement| evidence.recognise(Place::Application, statement))
        .find(|found| found.rule == GPU_FAULT)
}

/// What only the host or the cluster can cause, and the operator's own signatures.
pub(super) fn application_message(evidence: &Evidence) -> Option<Finding> {
    let outcome = &evidence.outcome;
    let passed_on = (outcome.fault == Some(Fault::User)).then(|| Statement::new("", &outcome.message));
    // Any other outcome without an exit code is in the engine's words.
    let mut statements = ends(evidence).filter(|end| end.exit_code.is_some() || end.reason == "Error").chain(passed_on);
    statements.find_map(|statement| evidence.recognise(Place::Application, statement))
}

pub(super) fn plain_exit(evidence: &Evidence) -> Option<Finding> {
    let failed = |end: &Statement<'_>| end.exit_code.map_or(end.reason == "Error", |code| code != 0);
    let end = ends(evidence).find(|end| failed(end) && end.reason != "ContainerStatusUnknown")?;
    if let Some(finding) = stopped_at_its_deadline(evidence).or_else(|| evidence.recognise(Place::ContainerExit, end)) {
        return Some(finding);
    }
    let who = who(end.container);
    let what = match end.exit_code {
        Some(code @ (137 | 143)) => format!("{who} was killed (exit code {code}) with no sign of a disruption"),
        Some(code) => format!("{who} exited with code {code}"),
        None => format!("{who} failed"),
    };
    Some(Finding::guessing(Cause::AppError, &what, end.message))
}

/// An executor that kills the step says so in its own container, which may exit 0.
fn stopped_at_its_deadline(evidence: &Evidence) -> Option<Finding> {
    let all = evidence.pod.status.containers().filter_map(|status| Some(statement(&status.name, status.ended()?)));
    all.filter(|end| !end.message.is_empty())
        .filter_map(|end| evidence.recognise(Place::ContainerExit, end))
        .find(|finding| finding.cause == Cause::DeadlineExceeded)
}
