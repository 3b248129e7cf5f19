//! Verdicts for unmodified engines: which pods get a stamp, what is written, and which pods retryd must end itself.

use serde_json::{Value, json};

use super::Delivery;
use super::engines::{self, Identity};
use super::kube::tree::{items, list_mut};
use super::observe::Reading;
use super::report::ObservedReport;
use super::stamp::Stamp;
use super::watch::{PodState, state_of};

/// What the server is allowed to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamping {
    pub is_on: bool,
    pub ends_stuck_pods: bool,
}

/// Makes a watched pod's report that of the stamp which it has, or would get.
pub fn prepare(observed: &mut ObservedReport, identity: &Identity, stamping: Stamping) {
    let report = &mut observed.report;
    report.stamp = Stamp::on(&report.evidence.pod).filter(|_| report.evidence.pod.status.phase == "Failed");
    if stamping.is_on || report.stamp.is_some() {
        report.engines_limit = identity.behaviour.limit;
    }
    if report.stamp.is_some() {
        address(observed, identity);
    }
}

/// A gang's controller acts on the first member to fail, so only that one's stamp was obeyed.
pub fn prepare_gang(observed: &mut ObservedReport, identity: &Identity) {
    let report = &mut observed.report;
    report.engines_limit = identity.behaviour.limit;
    let failed = report.members.iter().filter(|member| member.pod.status.phase == "Failed");
    let stamps = failed.map(|member| (member.finish_time(), Stamp::on(&member.pod)));
    report.stamp = stamps.min_by_key(|(time, stamp)| (*time, stamp.is_none())).and_then(|(_, stamp)| stamp);
    if report.stamp.is_some() {
        address(observed, identity);
    }
}

/// A stamp that the engine will not act on is only advice.
pub fn address(observed: &mut ObservedReport, identity: &Identity) {
    if is_obeyed(observed, identity) {
        observed.report.delivery = Delivery::Stamped;
    }
}

fn is_obeyed(observed: &ObservedReport, identity: &Identity) -> bool {
    let Reading::Failed(finding) = &observed.reading else { return false };
    identity.behaviour.reads_stamps && !engines::overrides_stamp(&observed.report.evidence, finding)
}

/// A stamp must not turn into a failure what the pod's engine takes for a success.
pub fn may_be_stamped(observed: &ObservedReport) -> bool {
    matches!(observed.reading, Reading::Failed(_)) && !engines::takes_for_a_success(&observed.report.evidence)
}

/// Such a pod is recorded with its stamp, and so not before the write that ends it.
pub fn awaits_its_stamp(observed: &ObservedReport, identity: &Identity, stamping: Stamping) -> bool {
    let evidence = &observed.report.evidence;
    stamping.is_on
        && identity.behaviour.reads_stamps
        && identity.gang.is_none()
        && !evidence.pod.status.is_terminal()
        && !evidence.pod_is_gone
}

/// Whether retryd itself is to mark the pod Failed. `enforces` is false in observe mode.
pub fn must_be_ended(observed: &ObservedReport, identity: &Identity, stamping: Stamping, enforces: bool) -> bool {
    if !awaits_its_stamp(observed, identity, stamping) {
        return false;
    }
    let evidence = &observed.report.evidence;
    if let Some(due) = evidence.pod.metadata.deletion_timestamp {
        // In any mode, since it is retryd's rules that make the engine wait.
        return identity.behaviour.waits_for_the_phase && due <= evidence.now && evidence.host_is_dead();
    }
    match state_of(observed) {
        PodState::Stranded(_) if identity.behaviour.waits_for_the_phase => is_obeyed(observed, identity),
        PodState::Stuck(_) | PodState::Stranded(_) => enforces && stamping.ends_stuck_pods,
        PodState::Ended | PodState::Running { .. } => false,
    }
}

/// Adds the stamp to a pod's JSON, and the marker to its message if its engine reads one. It changes nothing twice.
pub fn write(pod: &mut Value, stamp: &Stamp, observed: &ObservedReport) {
    let evidence = &observed.report.evidence;
    if items(&pod["status"]["conditions"]).iter().all(|condition| condition["type"] != stamp.kind.condition()) {
        list_mut(pod, &["status", "conditions"]).push(stamp.to_condition(evidence.now));
    }
    if let Reading::Failed(finding) = &observed.reading {
        engines::add_to_stamp(pod, evidence, finding, stamp.kind);
    }
}

/// A strategic merge patch for this very version of the pod: one that has started or ended since must stay as it is.
pub fn ending(observed: &ObservedReport, stamp: Option<&Stamp>) -> Value {
    let pod = &observed.report.evidence.pod.metadata;
    let mut patch = json!({"metadata": {"resourceVersion": pod.resource_version}, "status": {"phase": "Failed"}});
    if let Some(stamp) = stamp {
        write(&mut patch, stamp, observed);
    }
    patch
}
