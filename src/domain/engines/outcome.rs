//! How a whole Job or Workflow ended, from the engine's own object.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct WorkflowOutcome {
    /// As in its pods' identities.
    pub workflow: String,
    /// It failed, and not by a deadline or by hand.
    pub has_failed: bool,
    /// When its deadline passes.
    pub deadline: Option<Timestamp>,
    /// The retries that the engine allows a step.
    pub limit: Option<u32>,
    /// By node, where they have their own.
    pub node_limits: HashMap<String, u32>,
    /// All its steps draw on the one limit.
    pub is_limit_shared: bool,
    /// It would act on no verdict.
    pub is_only_steered: bool,
}

impl WorkflowOutcome {
    pub fn limit_of(&self, node: &str) -> Option<u32> {
        self.node_limits.get(node).copied().or(self.limit)
    }
}

/// Written as a number or as text.
pub(super) fn limit_in(json: &Value) -> Option<u32> {
    json.as_u64().and_then(|number| number.try_into().ok()).or_else(|| json.as_str()?.parse().ok())
}
