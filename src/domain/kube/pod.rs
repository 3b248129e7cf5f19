//! A Pod or pod template: who it is, and what decides where it can run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use compact_str::CompactString;

use super::argo_template::{ArgoTemplate, Environment};
use super::selector::{check_label_key, check_label_value};
use super::status::{PodStatus, Terminated};
use super::{MARK_PREFIX, Meta, NodeSelector, StringMap, Term, Toleration};
use crate::domain::invalid::{check_each, check_length};
use crate::domain::text::excerpt;
use crate::domain::{Invalid, Quantity};

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// What a service mesh adds to a pod.
pub const MESH_PROXIES: [&str; 3] = ["istio-proxy", "linkerd-proxy", "kuma-sidecar"];
pub const MESH_INIT_CONTAINERS: [&str; 6] =
    ["istio-init", "istio-validation", "linkerd-init", "linkerd-network-validator", "kuma-init", "kuma-validation"];

/// Where nearly every container has a token, and nothing else.
const TOKENS: &str = "/var/run/secrets/";

const MAX_CONTAINERS: usize = 1000;
const MAX_TOLERATIONS: usize = 1000;
const MAX_VOLUMES: usize = 1000;

object! {
    pub struct Pod {
        pub kind: CompactString,
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodSpec {
        pub node_name: String,
        pub restart_policy: CompactString,
        pub host_network: super::Scalar,
        pub scheduler_name: CompactString,
        pub runtime_class_name: String,
        pub priority_class_name: String,
        pub active_deadline_seconds: Option<i64>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Resources,
        pub overhead: StringMap,
        pub node_selector: StringMap,
        pub affinity: Affinity,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<Spread>,
        pub volumes: Vec<PodVolume>,
        pub resource_claims: Vec<Present>,
        pub scheduling_gates: Vec<Present>,
    }

    pub struct Container {
        pub name: CompactString,
        pub image: String,
        pub restart_policy: CompactString,
        pub restart_policy_rules: Vec<RestartRule>,
        pub resources: Resources,
        pub ports: Vec<Port>,
        pub env: Environment,
        pub volume_mounts: Vec<Mount>,
    }

    pub struct Mount {
        pub mount_path: CompactString,
    }

    pub struct RestartRule {
        pub action: String,
        pub exit_codes: ExitCodes,
    }

    pub struct ExitCodes {
        pub operator: String,
        pub values: Vec<i32>,
    }

    pub struct Port {
        pub host_port: super::Scalar,
    }

    pub struct Resources {
        pub requests: StringMap,
        pub limits: StringMap,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<Preference>,
    }

    pub struct Preference {
        pub weight: i64,
        pub preference: Term,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<Present>,
    }

    pub struct Spread {
        pub when_unsatisfiable: String,
    }

    pub struct PodVolume {
        pub persistent_volume_claim: Option<ClaimName>,
        pub ephemeral: Option<Present>,
    }

    pub struct ClaimName {
        pub claim_name: String,
    }

    /// An object of which only the presence matters.
    pub struct Present {}
}

impl Pod {
    /// The container whose exit is the step's result; none where every container counts.
    pub fn primary_container(&self) -> Option<&str> {
        let annotations = &self.metadata.annotations;
        let named =
            ["primary_container_name", "kubectl.kubernetes.io/default-container"].map(|key| annotations.get(key));
        named.into_iter().flatten().chain(["main", "base"]).find(|name| self.has_container(name))
    }

    /// The containers whose exits decide the step. `of_engine` are those that its engine names, if it does.
    pub fn deciding_containers<'a>(&'a self, of_engine: &'a [String]) -> Vec<&'a str> {
        if !of_engine.is_empty() {
            return of_engine.iter().map(String::as_str).collect();
        }
        if let Some(primary) = self.primary_container() {
            return vec![primary];
        }
        let own: Vec<_> = self.container_names().filter(|name| !MESH_PROXIES.contains(name)).collect();
        if own.is_empty() { self.container_names().collect() } else { own }
    }

    /// The primary container, or else the only one.
    pub fn step_container(&self) -> Option<&str> {
        self.primary_container().or(match self.spec.containers.as_slice() {
            [only] => Some(&only.name),
            _ => None,
        })
    }

    /// Without the init containers. A trimmed pod may have only its status.
    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        let of_status = self.status.container_statuses.iter().filter(|_| self.spec.containers.is_empty());
        self.spec.containers.iter().map(|container| &*container.name).chain(of_status.map(|status| &*status.name))
    }

    pub fn has_container(&self, name: &str) -> bool {
        self.spec.containers.iter().any(|container| container.name == name)
            || self.status.container_statuses.iter().any(|status| status.name == name)
    }

    /// Whether it asks the autoscalers not to remove its host.
    pub fn is_protected_from_eviction(&self) -> bool {
        let annotations = &self.metadata.annotations;
        annotations.get(SAFE_TO_EVICT) == Some("false")
            || annotations.get(DO_NOT_DISRUPT).is_some_and(|value| value != "false")
    }

    /// DaemonSet and static pods belong to one host, and must outlast its troubles.
    pub fn is_bound_to_its_host(&self) -> bool {
        let meta = &self.metadata;
        meta.owner_references.iter().any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
            || meta.annotations.get("kubernetes.io/config.mirror").is_some()
            || meta.annotations.get("kubernetes.io/config.source").is_some_and(|source| source != "api")
    }

    /// Drops other tools' annotations that hold whole JSON documents, for callers that keep many pods.
    pub fn slim(mut self) -> Self {
        self.metadata.annotations.retain(|key, value| key.starts_with(MARK_PREFIX) || !value.starts_with("{\""));
        for container in self.spec.containers.iter_mut().chain(&mut self.spec.init_containers) {
            container.volume_mounts.retain(|mount| !mount.mount_path.starts_with(TOKENS));
            container.volume_mounts.shrink_to_fit();
        }
        if !self.is_being_resized() {
            self.status.forget_resources();
        }
        self.spec.volumes.retain(|volume| *volume != PodVolume::default());
        self.spec.volumes.shrink_to_fit();
        self.spec.containers.shrink_to_fit();
        self.spec.init_containers.shrink_to_fit();
        self.spec.tolerations.shrink_to_fit();
        self.status.conditions.shrink_to_fit();
        self.status.container_statuses.shrink_to_fit();
        self.status.init_container_statuses.shrink_to_fit();
        self.metadata.owner_references.shrink_to_fit();
        self
    }

    /// Where its claims are looked up, if it has any. `otherwise` is for a pod that names no namespace.
    pub fn namespace_of_claims<'a>(&'a self, otherwise: &'a str) -> Option<&'a str> {
        let has_claims = self.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some());
        [&self.metadata.namespace, otherwise, "default"].into_iter().find(|name| has_claims && !name.is_empty())
    }

    /// Whether the path may be on a volume of this container, or of any if it has no such. A name that is looked up, or a
    /// relative path, may be on any volume but those that the platform adds.
    pub fn may_be_on_a_volume(&self, container: &str, path: &str) -> bool {
        let named = self.spec.container(container);
        let containers = self.spec.all_containers().filter(|other| named.is_none() || other.name == container);
        let mut mounts =
            containers.flat_map(|one| &one.volume_mounts).map(|mount| mount.mount_path.to_ascii_lowercase());
        if path.starts_with('/') {
            mounts.any(|mount| Path::new(&path.to_ascii_lowercase()).starts_with(mount.as_str()))
        } else {
            mounts.any(|mount| {
                ![TOKENS, "/var/run/argo", "/argo/staging", "/tekton/"].iter().any(|own| mount.starts_with(own))
            })
        }
    }

    /// Each container that still holds more of a resource than its spec now asks for, with that amount.
    fn unreleased(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.status.containers().flat_map(|status| {
            let asked = self.spec.container(&status.name).map(|container| &container.resources.requests);
            let held = status.resources.iter().flat_map(|resources| resources.requests.iter());
            let is_more = move |(resource, amount): &(&str, &str)| {
                asked.is_some_and(|asked| Quantity::parse(amount) > asked.quantity(resource))
            };
            let amounts = held.chain(status.allocated_resources.iter()).filter(is_more);
            amounts.map(|(resource, amount)| (status.name.as_str(), resource, amount))
        })
    }

    fn is_being_resized(&self) -> bool {
        self.unreleased().next().is_some()
    }

    /// Its spec as the scheduler counts it: during a resize in place, with the larger of the old and the new requests.
    pub fn spec_in_effect(&self) -> Cow<'_, PodSpec> {
        let mut spec = Cow::Borrowed(&self.spec);
        for (name, resource, amount) in self.unreleased() {
            let PodSpec { containers, init_containers, .. } = spec.to_mut();
            for container in containers.iter_mut().chain(init_containers).filter(|container| container.name == name) {
                let requests = &mut container.resources.requests;
                if Quantity::parse(amount) > requests.quantity(resource) {
                    *requests =
                        requests.iter().filter(|(other, _)| *other != resource).chain([(resource, amount)]).collect();
                }
            }
        }
        spec
    }

    pub fn argo_template(&self) -> Option<&ArgoTemplate> {
        self.spec.all_containers().find_map(|container| container.env.0.as_deref())
    }

    pub fn check_size(&self) -> Result<(), Invalid> {
        check_length("spec.containers", self.spec.all_containers().count(), MAX_CONTAINERS)?;
        check_length("spec.tolerations", self.spec.tolerations.len(), MAX_TOLERATIONS)?;
        check_length("spec.volumes", self.spec.volumes.len(), MAX_VOLUMES)?;
        check_length("status.containerStatuses", self.status.containers().count(), MAX_CONTAINERS)
    }

    /// Refuses what the API server would refuse in the fields that placement reads.
    pub fn validate_for_placement(&self) -> Result<(), Invalid> {
        self.check_size()?;
        self.spec.validate().map_err(|error| error.within("spec"))
    }
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.all_containers().find(|container| container.name == name)
    }

    pub fn requests_an_accelerator(&self) -> bool {
        !self.resource_claims.is_empty() || self.demand().iter().any(|(resource, _)| is_an_accelerator(resource))
    }

    /// One that several containers ask for comes as often.
    pub fn requested_resources(&self) -> impl Iterator<Item = &str> {
        let amounts =
            self.all_containers().flat_map(|one| one.resources.requests.iter().chain(one.resources.limits.iter()));
        amounts.map(|(resource, _)| resource)
    }

    pub fn required_terms(&self) -> Option<&[Term]> {
        self.affinity.node_affinity.required.as_ref().map(|selector| selector.node_selector_terms.as_slice())
    }

    pub fn uses_a_host_port(&self) -> bool {
        let mut ports = self.all_containers().flat_map(|container| &container.ports);
        ports.any(|port| &*self.host_network == "true" || !matches!(&*port.host_port, "" | "0"))
    }

    pub fn is_sidecar(&self, name: &str) -> bool {
        self.init_containers.iter().any(|container| container.name == name && container.restart_policy == "Always")
    }

    /// What the pod needs of a host, in the scheduler's units, without the resources that it needs none of.
    pub fn demand(&self) -> Vec<(&str, u64)> {
        let mut running = BTreeMap::<&str, Quantity>::new();
        let mut starting = BTreeMap::<&str, Quantity>::new();
        for container in &self.init_containers {
            for (resource, amount) in container.resources.effective_requests() {
                // An init container runs beside the sidecars that come before it.
                let together = amount.plus(running.get(resource).copied().unwrap_or_default());
                if container.restart_policy == "Always" {
                    running.insert(resource, together);
                }
                let peak = starting.entry(resource).or_default();
                *peak = together.max(*peak);
            }
        }
        let add = |total: &mut Quantity, amount| *total = total.plus(amount);
        for (resource, amount) in self.containers.iter().flat_map(|c| c.resources.effective_requests()) {
            add(running.entry(resource).or_default(), amount);
        }
        for (resource, peak) in starting {
            let total = running.entry(resource).or_default();
            *total = peak.max(*total);
        }
        // A pod-level limit stands in for a missing request, except where the containers' CPU or memory does.
        for (resource, limit) in self.resources.limits.quantities() {
            if resource.starts_with("hugepages-") || !running.contains_key(resource) {
                running.insert(resource, limit);
            }
        }
        running.extend(self.resources.requests.quantities());
        for (resource, amount) in self.overhead.quantities() {
            add(running.entry(resource).or_default(), amount);
        }
        running.insert("pods", Quantity::from_units(1));
        running.into_iter().map(|(name, amount)| (name, amount.scheduled(name))).filter(|(_, n)| *n > 0).collect()
    }

    fn validate(&self) -> Result<(), Invalid> {
        for (key, value) in self.node_selector.iter() {
            let checked = check_label_key(key).and_then(|()| check_label_value(value));
            checked.map_err(|error| error.within(&format!("nodeSelector.{}", excerpt(key))))?;
        }
        let affinity = &self.affinity.node_affinity;
        if let Some(required) = &affinity.required {
            let path = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
            required.validate().map_err(|error| error.within(path))?;
        }
        check_each(
            "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
            &affinity.preferred,
            |entry| {
                if !(1..=100).contains(&entry.weight) {
                    return Err(Invalid::new("weight", format!("is {}", entry.weight), "use 1 to 100"));
                }
                entry.preference.validate().map_err(|error| error.within("preference"))
            },
        )?;
        check_each("tolerations", &self.tolerations, Toleration::validate)?;
        check_each("containers", &self.containers, |container| container.resources.validate())?;
        check_each("initContainers", &self.init_containers, |container| container.resources.validate())?;
        self.resources.validate()?;
        self.overhead.check_quantities("overhead")
    }
}

pub(super) fn is_an_accelerator(resource: &str) -> bool {
    ["gpu", "mig-", "tpu", "neuron", "gaudi"].iter().any(|word| resource.contains(word))
}

impl Container {
    /// Whether the kubelet starts it again after this end; `None` if it leaves that to the pod's policy.
    pub fn restarts_after(&self, end: &Terminated) -> Option<bool> {
        let matches = |rule: &&RestartRule| {
            let ExitCodes { operator, values } = &rule.exit_codes;
            end.exit_code.is_some_and(|code| values.contains(&code) == (operator == "In"))
        };
        if self.restart_policy_rules.iter().find(matches).is_some_and(|rule| rule.action.starts_with("Restart")) {
            return Some(true);
        }
        match self.restart_policy.as_str() {
            "Always" => Some(true),
            "OnFailure" => Some(!end.is_clean()),
            "Never" => Some(false),
            _ => None,
        }
    }
}

impl Resources {
    /// A limit without a request is a request too, as the API server defaults it.
    fn effective_requests(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let implied = self.limits.quantities().filter(|(resource, _)| self.requests.get(resource).is_none());
        self.requests.quantities().chain(implied)
    }

    /// The memory limit or, without one, the request.
    pub fn memory(&self) -> Option<Quantity> {
        self.limits.quantity("memory").or_else(|| self.requests.quantity("memory"))
    }

    fn validate(&self) -> Result<(), Invalid> {
        self.requests.check_quantities("resources.requests")?;
        self.limits.check_quantities("resources.limits")
    }
}
