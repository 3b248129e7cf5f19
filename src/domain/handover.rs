//! What is written on a Node when it is quarantined and released, for people and for the tools that repair hosts.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fleet::{Enforcement, HostState, Ledger, Mark};
use super::kube::Host;
use super::time::{elapsed, minutes};

pub const CONDITION: &str = "RetrydQuarantined";
/// Half the life of an Event. An older one may have been written and have expired.
const NEWS_FOR: Duration = minutes(30);

/// An Event that is due on a Node.
#[derive(Debug, PartialEq)]
pub struct Notice<'a> {
    pub host: &'a str,
    pub is_a_release: bool,
    /// When the mark began, which tells it from the host's others.
    pub marked: Timestamp,
    pub message: String,
}

pub fn notices(ledger: &Ledger, enforcement: Enforcement, now: Timestamp) -> Vec<Notice<'_>> {
    let all = ledger.marks(None, now).map(|mark| (mark, false)).chain(ledger.ended().map(|mark| (mark, true)));
    let mut notices = Vec::new();
    for ((host, mark), has_ended) in all.filter(|((_, mark), _)| is_quarantined(mark, enforcement)) {
        let notice = |is_a_release, message| Notice { host, is_a_release, marked: mark.since, message };
        if elapsed(mark.since, now) < NEWS_FOR {
            let scope = mark.namespace.as_ref().map(|only| format!("For namespace {only} only. ")).unwrap_or_default();
            notices.push(notice(false, scope + &mark.explanation(enforcement)));
        }
        if has_ended && mark.until.is_some_and(|until| elapsed(until, now) < NEWS_FOR) {
            notices.push(notice(true, mark.release_explanation()));
        }
    }
    notices
}

/// The patches to Nodes' statuses that leave the condition true on at most `most` hosts that are out for all
/// namespaces. Those that have it keep it, and then the oldest marks come first, so that replicas agree.
pub fn condition_patches<'a>(
    ledger: &Ledger,
    hosts: impl Iterator<Item = &'a Host>,
    enforcement: Enforcement,
    most: usize,
    now: Timestamp,
) -> Vec<(String, Value)> {
    let has_it = |host: &Host| host.status.conditions.iter().any(|own| own.r#type == CONDITION && own.is("True"));
    let marks: Vec<_> = ledger
        .marks(None, now)
        .filter(|(_, mark)| mark.namespace.is_none() && is_quarantined(mark, enforcement))
        .collect();
    let mark_of = |host: &Host| marks.iter().find(|(name, _)| *name == host.name()).map(|(_, mark)| *mark);
    let mut concerned: Vec<_> =
        hosts.map(|host| (host, mark_of(host))).filter(|(host, mark)| mark.is_some() || has_it(host)).collect();
    concerned.sort_by_key(|(host, mark)| (mark.is_none(), !has_it(host), mark.map(|mark| mark.since), host.name()));
    let patch = |(position, (host, mark)): (usize, (&Host, Option<&Mark>))| {
        let (status, reason, message) = match mark.filter(|_| position < most) {
            Some(mark) if !has_it(host) => ("True", "Quarantined", mark.explanation(enforcement)),
            None if has_it(host) => ("False", "Released", "retryd has released the host.".into()),
            _ => return None,
        };
        let time = now.strftime("%FT%TZ").to_string();
        let condition = json!({"type": CONDITION, "status": status, "reason": reason, "message": message, "lastTransitionTime": time, "lastHeartbeatTime": time});
        // With the UID, the API server refuses it for a new machine of the same name.
        Some((
            host.name().into(),
            json!({"metadata": {"uid": host.metadata.uid}, "status": {"conditions": [condition]}}),
        ))
    };
    concerned.into_iter().enumerate().filter_map(patch).collect()
}

fn is_quarantined(mark: &Mark, enforcement: Enforcement) -> bool {
    enforcement != Enforcement::Off && mark.state(enforcement) == HostState::Quarantined
}
