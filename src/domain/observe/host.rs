//! What a host's own agents said of it while an attempt ran.

use std::time::Duration;

use jiff::Timestamp;

use super::finding::HOST_SIGNAL;
use super::{Evidence, Finding};
use crate::domain::Cause;
use crate::domain::text::excerpt;
use crate::domain::time::{after, before, minutes};

/// A collective's usual time-out. A fault that is older than this and than the attempt did not keep it from running.
const LEAD: Duration = minutes(10);
/// Agents poll.
const LAG: Duration = minutes(1);

pub(super) fn signal(evidence: &Evidence) -> Option<Finding> {
    signal_within(evidence, LAG).map(|(finding, _)| finding)
}

/// A signal that explains the attempt's end and came at most `lag` after it, with its time if it has one.
pub fn signal_within(evidence: &Evidence, lag: Duration) -> Option<(Finding, Option<Timestamp>)> {
    let (summary, sign, since) = unhealthy_device(evidence).or_else(|| {
        let mut alarms = evidence.host_signals.alarms(evidence.host.as_ref()?);
        let alarm = alarms.find(|alarm| {
            let finish = evidence.finish_time();
            let earliest = before(finish, LEAD).min(evidence.start_time().unwrap_or(finish));
            alarm.since.is_none_or(|since| (earliest..=after(finish, lag)).contains(&since))
        })?;
        Some((alarm.summary, alarm.sign, alarm.since))
    })?;
    let what = format!("Host {} reports {}", excerpt(evidence.host_name()), excerpt(summary));
    Some((Finding::quoting(Cause::HostFault, &what, &sign).by_rule(HOST_SIGNAL), since))
}

fn unhealthy_device(evidence: &Evidence) -> Option<(&'static str, String, Option<Timestamp>)> {
    let mut allocations = evidence.pod.status.containers().flat_map(|container| &container.allocated_resources_status);
    let allocation = allocations.find(|given| given.resources.iter().any(|device| device.health == "Unhealthy"))?;
    Some(("a fault of the pod's device", format!("{}=Unhealthy", allocation.name), None))
}
