//! A watched gang, whose pods are one attempt.

use std::sync::Arc;

use super::news::backdating;
use super::pod::is_over;
use crate::domain::engines::{Identity, Membership};
use crate::domain::gang::{MAX_MEMBERS, Patience};
use crate::domain::observe::{Evidence, Reading, has_ended};
use crate::domain::policy::Policy;
use crate::domain::report::{AttemptReport, ObservedReport};
use crate::domain::stamp::{NO_STAMPS, Obedience, Stamp, StampKind};
use crate::domain::{Cause, Delivery, NodeKey};

/// What has become of a watched gang.
#[derive(Debug, PartialEq)]
pub enum GangState {
    Running,
    /// A member has failed, and the others may yet show why.
    Settling,
    /// Its attempt is over, and is to be recorded.
    Ended,
    /// Members have gone as its controller meant them to.
    Dismissed,
}

pub fn observe_gang(
    identity: &Identity,
    key: NodeKey,
    mut members: Vec<Evidence>,
    policy: Arc<Policy>,
    patience: Patience,
) -> ObservedReport {
    if members.len() > MAX_MEMBERS {
        members.sort_by_key(|member| member.pod.status.phase != "Failed" && !member.host_is_dead());
        members.truncate(MAX_MEMBERS);
    }
    let now = members.iter().map(|member| member.now).max().unwrap_or_default();
    let report = AttemptReport {
        key,
        delivery: Delivery::Advice,
        attempt: identity.attempt,
        stamp: first_stamp(&members),
        engines_limit: identity.behaviour.limit,
        obedience: obedience(identity),
        members,
        patience,
        policy,
        ..AttemptReport::default()
    };
    let mut observed = report.observe(now);
    observed.report.backdated_to = backdating(observed.observation.finish_time, now);
    if observed.report.stamp.is_some() && identity.behaviour.reads_stamps && observed.observation.finding.is_some() {
        observed.report.delivery = Delivery::Stamped;
    }
    observed
}

/// A gang is only ever stamped in its favour.
fn obedience(identity: &Identity) -> Obedience {
    if identity.behaviour.reads_stamps {
        return Obedience { ignored: vec![StampKind::GiveUp], why: "a gang is never stopped", ..Obedience::default() };
    }
    Obedience { ignored: StampKind::ALL.into(), why: NO_STAMPS, ..Obedience::default() }
}

/// A gang's controller acts on the first member to fail, so only that one's stamp was obeyed.
fn first_stamp(members: &[Evidence]) -> Option<Stamp> {
    let failed = members.iter().filter(|member| member.pod.status.phase == "Failed");
    let stamps = failed.map(|member| (member.finish_time(), Stamp::on(&member.pod)));
    stamps.min_by_key(|(time, stamp)| (*time, stamp.is_none()))?.1
}

pub fn state_of_gang(observed: &ObservedReport) -> GangState {
    let members = &observed.report.members;
    let ends_by_deletion = Membership::of(&observed.report.evidence.pod).ends_by_deletion;
    match &observed.reading {
        Reading::Unfinished { .. } if observed.is_settling => GangState::Settling,
        Reading::Unfinished { .. } if ends_by_deletion => GangState::Dismissed,
        Reading::Unfinished { .. } => GangState::Running,
        Reading::Failed(finding) if ends_by_deletion && finding.cause == Cause::PodDeleted => GangState::Dismissed,
        // Members that are only stuck may yet start or come back.
        Reading::Failed(_)
            if !members.iter().any(|member| has_ended(member) && member.pod.status.phase != "Succeeded") =>
        {
            GangState::Running
        }
        Reading::Failed(_) | Reading::Succeeded(_) => GangState::Ended,
    }
}

/// The UIDs of the members that no later attempt can have. After a failure, its controller may keep those that run.
pub fn done_with(observed: &ObservedReport) -> impl Iterator<Item = &str> {
    let is_done = |member: &&Evidence| match observed.reading {
        Reading::Succeeded(_) => true,
        Reading::Failed(_) => is_over(&member.pod) || has_ended(member),
        Reading::Unfinished { .. } => member.pod_is_gone || member.pod.status.is_terminal(),
    };
    observed.report.members.iter().filter(is_done).map(Evidence::pod_uid)
}
