//! Changes to a pod, other than its host, that keep the same failure from happening again.

pub mod memory;
pub mod protection;
pub mod tolerations;

use serde_json::Value;

use super::additions::Additions;

/// A pod that is being changed, and what there is to say about it.
#[derive(Debug)]
pub struct Draft {
    pub json: Value,
    pub additions: Additions,
    pub sentences: Vec<String>,
    pub warnings: Vec<String>,
}
