//! The Node that a pod ran on, which may have gone since.

use jiff::Timestamp;

use crate::domain::kube::{Condition, Host};

/// Which of two Nodes of one name a pod ran on, and whether that is the deleted one.
pub fn host_of(started: Option<Timestamp>, current: Option<&Host>, departed: Option<&Host>) -> Option<(Host, bool)> {
    let joined_after_the_pod =
        |host: &Host| host.metadata.creation_timestamp.zip(started).is_some_and(|(joined, started)| joined > started);
    match (current, departed) {
        (Some(host), None) => Some((host.clone(), false)),
        (Some(host), Some(_)) if !joined_after_the_pod(host) => Some((host.clone(), false)),
        (_, departed) => Some((departed?.clone(), true)),
    }
}

/// A deleted Node as evidence. Its death is dated, so that a pod which had failed well before keeps its own cause.
pub fn departed(host: &Host, now: Timestamp) -> Host {
    let mut departed = host.clone();
    departed.status.conditions = vec![Condition {
        r#type: "Ready".into(),
        status: "Unknown".into(),
        last_transition_time: host.dead_since().or(Some(now)),
        ..Condition::default()
    }];
    departed
}
