//! What the flags allow in one cluster.

use crate::domain::WebhookMode;
use crate::domain::engines::{Deletion, Identity};
use crate::domain::kube::ObjectName;
use crate::domain::policy::Policy;
use crate::domain::stamping::Stamping;

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: String,
    /// As kubectl takes it; empty for all.
    pub namespace_selector: String,
    /// For pods whose policy sets none.
    pub webhook_mode: WebhookMode,
    pub deletes_stranded_pods: bool,
    pub ends_hung_pods: bool,
    pub holds_retries: bool,
    pub stamping: Stamping,
    /// The ConfigMap of Argo's controller.
    pub argo_config: ObjectName,
    /// How many quarantined Nodes may carry a condition that says so.
    pub max_node_conditions: usize,
}

impl Settings {
    pub(super) fn enforces(&self, policy: &Policy) -> bool {
        policy.webhook_mode.unwrap_or(self.webhook_mode) == WebhookMode::Enforce
    }

    pub(super) fn holds(&self, policy: &Policy) -> bool {
        self.holds_retries && self.enforces(policy)
    }

    /// Whether such a pod, if it were stranded, would be replaced free of charge.
    pub(super) fn can_replace(&self, identity: &Identity) -> bool {
        self.deletes_stranded_pods && identity.behaviour.on_deletion == Deletion::Free
    }
}
