//! A Kubernetes Node, which retryd calls a host.

use std::sync::Arc;

use jiff::Timestamp;

use super::pod::is_an_accelerator;
use super::{Condition, Meta, NO_SCHEDULE, StringMap, Taint};
use crate::domain::Invalid;
use crate::domain::invalid::check_each;
use crate::domain::key::check_name;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// Each platform's label for a host that can be taken back, with the value that says so.
pub const SPOT_LABELS: [(&str, &str); 5] = [
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

const POOL_LABELS: [&str; 5] = [
    NODE_POOL,
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
];

/// Beginnings of the taint keys that announce a host's removal. `DeletionCandidateOfClusterAutoscaler` is not one:
/// it is only a hint, and goes away once a pod lands there.
const REMOVAL_TAINTS: [&str; 9] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "remediator.kubernetes.azure.com/unschedulable",
    "remediator.aks.microsoft.com/unschedulable",
    "node.cloudprovider.kubernetes.io/shutdown",
    OUT_OF_SERVICE,
];
const IN_MAINTENANCE: (&str, &str) = ("cloud.google.com/active-node-maintenance", "ONGOING");
const PRESSURES: [&str; 4] = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
const DEAD_TAINTS: [&str; 3] = [NOT_READY, UNREACHABLE, OUT_OF_SERVICE];
const CORDONED: &str = "node.kubernetes.io/unschedulable";

object! {
    pub struct Host {
        pub kind: String,
        pub metadata: Meta,
        pub spec: HostSpec,
        pub status: HostStatus,
    }

    pub struct HostSpec {
        pub unschedulable: bool,
        pub taints: Vec<Taint>,
    }

    pub struct HostStatus {
        pub allocatable: StringMap,
        pub capacity: StringMap,
        pub conditions: Vec<Condition>,
        pub node_info: NodeInfo,
    }

    pub struct NodeInfo {
        #[serde(rename = "bootID")]
        pub boot_id: String,
    }
}

/// The taint that a pod must tolerate to ignore a cordon.
pub fn cordon_taint() -> Taint {
    Taint::new(CORDONED, NO_SCHEDULE)
}

pub fn is_spot(labels: &StringMap) -> bool {
    SPOT_LABELS.iter().any(|(key, value)| labels.get(key) == Some(value))
}

impl Host {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == "Ready")
    }

    /// Not Ready, or tainted as such. A Node that states no condition is not known to be dead.
    pub fn is_dead(&self) -> bool {
        self.ready_condition().is_some_and(|ready| !ready.is("True"))
            || self.has_taint(|key| DEAD_TAINTS.contains(&key))
    }

    pub fn dead_since(&self) -> Option<Timestamp> {
        let by_taint = || {
            self.spec
                .taints
                .iter()
                .filter(|taint| DEAD_TAINTS.contains(&taint.key.as_str()))
                .filter_map(|taint| taint.time_added)
                .min()
        };
        match self.ready_condition() {
            Some(ready) if !ready.is("True") => ready.last_transition_time.or_else(by_taint),
            // A host that has just come back keeps its taint for a moment.
            ready => by_taint().max(ready.and_then(|ready| ready.last_transition_time)).filter(|_| self.is_dead()),
        }
    }

    /// Cordoned, or about to be removed.
    pub fn is_leaving(&self) -> bool {
        self.spec.unschedulable
            || self.metadata.deletion_timestamp.is_some()
            || self.metadata.labels.get(IN_MAINTENANCE.0) == Some(IN_MAINTENANCE.1)
            || self.has_taint(|key| key == CORDONED || REMOVAL_TAINTS.iter().any(|start| key.starts_with(start)))
    }

    /// Whether a retry may count on it.
    pub fn is_healthy(&self) -> bool {
        self.ready_condition().is_some() && !self.is_dead() && !self.is_leaving()
    }

    pub fn has_an_accelerator(&self) -> bool {
        self.allocatable().iter().any(|(resource, amount)| is_an_accelerator(resource) && amount != "0")
    }

    fn has_taint(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.spec.taints.iter().any(|taint| wanted(&taint.key))
    }

    /// The node pool or group; empty where the platform names none.
    pub fn pool(&self) -> &str {
        POOL_LABELS.iter().find_map(|key| self.metadata.labels.get(key)).unwrap_or_default()
    }

    /// The API server fills in a missing `allocatable` from `capacity`.
    pub fn allocatable(&self) -> &StringMap {
        if self.status.allocatable.is_empty() { &self.status.capacity } else { &self.status.allocatable }
    }

    fn validate(&self) -> Result<(), Invalid> {
        if self.name().is_empty() {
            return Err(Invalid::new("metadata.name", "is empty", "send the Node as kubectl prints it"));
        }
        check_name("metadata.name", self.name())?;
        check_name("metadata.uid", &self.metadata.uid)?;
        self.status.allocatable.check_quantities("status.allocatable")?;
        self.status.capacity.check_quantities("status.capacity")?;
        check_each("spec.taints", &self.spec.taints, Taint::validate)
    }

    /// Checks it, and drops what an inventory has no use for, so that a heartbeat does not count as a change.
    pub fn admitted(mut self) -> Result<Arc<Self>, Invalid> {
        self.validate()?;
        self.kind = String::new();
        self.metadata.resource_version = String::new();
        self.metadata.annotations = StringMap::default();
        self.metadata.owner_references = Vec::new();
        self.metadata.finalizers = Vec::new();
        // Any other may be a signal that the policy file names.
        self.status.conditions.retain(|condition| !PRESSURES.contains(&&*condition.r#type) || condition.is("True"));
        for condition in self.status.conditions.iter_mut().filter(|condition| condition.r#type != "Ready") {
            condition.message = String::new();
        }
        self.status.conditions.shrink_to_fit();
        if !self.status.allocatable.is_empty() {
            self.status.capacity = StringMap::default();
        }
        Ok(Arc::new(self))
    }
}
