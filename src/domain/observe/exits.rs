//! The order in which the signs of a failure within the pod are read.

use super::finding::{GPU_FAULT, HOST_SIGNAL};
use super::rule::{Rule, first_match};
use super::{Evidence, Finding, container, engine_message, host};

/// The strongest evidence comes first.
pub(super) const CONTAINER_RULES: &[Rule] = &[
    ("oom-killed", container::oom_killed),
    ("status-lost", container::status_lost),
    ("start-error", container::start_error),
    (GPU_FAULT, container::accelerator_fault),
    (HOST_SIGNAL, host::signal),
    ("application-message", container::application_message),
    ("engine-message", engine_message::read),
    ("exit-code", container::plain_exit),
];

/// What the containers themselves did, whatever was done to the pod.
pub fn diagnose_containers(evidence: &Evidence) -> Option<Finding> {
    first_match(CONTAINER_RULES, evidence)
}
