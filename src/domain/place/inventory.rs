//! A cluster's hosts, pools and volumes, indexed once.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::index::{HostSet, Index};
use super::{Requirements, ValueSet};
use crate::domain::Invalid;
use crate::domain::invalid::check_length;
use crate::domain::kube::{
    DEVICE_CLASS_PREFIX, DeviceClass, Host, NO_EXECUTE, NODE_POOL, NodeSelector, Pod, PodSpec, Pool, SPOT_LABELS, Term,
    Volume,
};
use crate::domain::signatures::HostSignals;
use crate::domain::text::excerpt;

const MAX_HOSTS: usize = 50_000;
const MAX_POOLS: usize = 1000;
const MAX_DEVICE_CLASSES: usize = 1000;
const MAX_VOLUMES: usize = 500_000;

/// An inventory as it is sent and stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub hosts: Vec<Arc<Host>>,
    pub pools: Vec<Arc<Pool>>,
    pub volumes: Vec<Arc<Volume>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_classes: Vec<Arc<DeviceClass>>,
}

#[derive(Debug, Default)]
pub struct Inventory {
    contents: Contents,
    positions: HashMap<Box<str>, usize>,
    pub(super) index: Index,
    pub(super) healthy: HostSet,
    /// Dead or departing hosts that rely on a taint or a cordon to keep pods away.
    pub(super) closed: HostSet,
    /// The hosts that show any of these signals, which change only with the policy file.
    alarmed: Mutex<Option<(HostSignals, Arc<HostSet>)>>,
    /// The volume of each bound claim, by namespace and name.
    claims: HashMap<(String, String), Arc<Volume>>,
}

impl Inventory {
    /// Each entry must come from its own `admitted`.
    pub fn new(contents: Contents) -> Result<Self, Invalid> {
        check_length("hosts", contents.hosts.len(), MAX_HOSTS)?;
        check_length("pools", contents.pools.len(), MAX_POOLS)?;
        check_length("volumes", contents.volumes.len(), MAX_VOLUMES)?;
        check_length("device_classes", contents.device_classes.len(), MAX_DEVICE_CLASSES)?;
        let index = Index::new(&contents.hosts);
        let mut positions = HashMap::new();
        let mut healthy = index.none();
        let mut closed = index.none();
        for (position, host) in contents.hosts.iter().enumerate() {
            if positions.insert(host.name().into(), position).is_some() {
                return Err(Invalid::new("hosts", format!("lists {:?} twice", excerpt(host.name())), "keep one"));
            }
            let is_marked = host.spec.unschedulable || host.spec.taints.iter().any(|taint| taint.blocks_placement());
            healthy.set(position, host.is_healthy());
            closed.set(position, is_marked && (host.is_dead() || host.is_leaving()));
        }
        Ok(Self {
            claims: bound_claims(&contents.volumes),
            contents,
            positions,
            index,
            healthy,
            closed,
            alarmed: Mutex::default(),
        })
    }

    pub(super) fn alarmed(&self, signals: &HostSignals) -> Arc<HostSet> {
        let mut known = self.alarmed.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|(earlier, _)| earlier != signals);
        let (_, hosts) = known.get_or_insert_with(|| {
            let mut hosts = self.index.none();
            let all = self.contents.hosts.iter().enumerate();
            hosts.extend(all.filter(|(_, host)| signals.alarms(host).next().is_some()).map(|(position, _)| position));
            (signals.clone(), Arc::new(hosts))
        });
        Arc::clone(hosts)
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.position(name).map(|position| &*self.contents.hosts[position])
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The node affinity of each of the pod's claims, or the claim's name where its volume is unknown.
    pub(super) fn volume_selectors<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = Result<&'a NodeSelector, &'a str>> {
        let claims = pod.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims.filter_map(|claim| match self.claims.get(&claim_key(&pod.metadata.namespace, &claim.claim_name)) {
            Some(volume) if !volume.is_pinned_by_label() => volume.spec.node_affinity.required.as_ref().map(Ok),
            _ => Some(Err(claim.claim_name.as_str())),
        })
    }

    /// A host may then have it though its allocatable does not say so.
    pub(super) fn is_served_by_dra(&self, resource: &str) -> bool {
        resource.starts_with(DEVICE_CLASS_PREFIX)
            || self.contents.device_classes.iter().any(|class| class.spec.extended_resource_name == resource)
    }

    pub(super) fn demand_on_hosts<'a>(&self, spec: &'a PodSpec) -> Vec<(&'a str, u64)> {
        let mut demand = spec.demand();
        demand.retain(|(resource, _)| !self.is_served_by_dra(resource));
        demand
    }

    /// The hosts that pass the scheduler's filters when empty. `filter` answers the same, host by host, with reasons.
    pub(super) fn feasible(&self, pod: &Pod) -> HostSet {
        let spec = &pod.spec;
        let mut hosts = self.index.all();
        self.index.keep_tolerated(&mut hosts, &spec.tolerations);
        if !spec.node_name.is_empty() {
            self.keep_named(&mut hosts, &ValueSet::one(&spec.node_name));
        }
        for (key, value) in spec.node_selector.iter() {
            self.index.keep_admitted(&mut hosts, key, &ValueSet::one(value));
        }
        let of_volumes = self.volume_selectors(pod).flatten().map(|selector| selector.node_selector_terms.as_slice());
        for terms in spec.required_terms().into_iter().chain(of_volumes) {
            let mut any = self.index.none();
            terms.iter().filter(|term| !term.is_empty()).for_each(|term| any.union_with(&self.matching(term, &hosts)));
            hosts = any;
        }
        for (resource, amount) in self.demand_on_hosts(spec) {
            self.index.keep_large_enough(&mut hosts, resource, amount);
        }
        hosts
    }

    pub fn feasible_names(&self, pod: &Pod) -> Vec<&str> {
        self.feasible(pod).ones().map(|position| self.contents.hosts[position].name()).collect()
    }

    fn matching(&self, term: &Term, among: &HostSet) -> HostSet {
        let mut hosts = among.clone();
        Requirements::of(&term.match_expressions)
            .iter()
            .for_each(|(key, set)| self.index.keep_admitted(&mut hosts, key, set));
        Requirements::of(&term.match_fields).iter().for_each(|(_, names)| self.keep_named(&mut hosts, names));
        hosts
    }

    fn keep_named(&self, hosts: &mut HostSet, names: &ValueSet<'_>) {
        let mut listed = self.index.none();
        listed.extend(names.listed().filter_map(|name| self.position(name)));
        if names.is_complement() { hosts.difference_with(&listed) } else { hosts.intersect_with(&listed) }
    }

    /// Whether the pod's host is the only one in service that fits it, and no pool could make another.
    pub fn has_no_other_host_for(&self, pod: &Pod) -> bool {
        let mut unbound = pod.clone();
        unbound.spec.node_name.clear();
        let mut others = self.feasible(&unbound);
        others.intersect_with(&self.healthy);
        let is_its_own = |position: usize| self.contents.hosts[position].name() == pod.spec.node_name;
        self.host(&pod.spec.node_name).is_some() && others.ones().all(is_its_own) && !self.can_provision(&unbound.spec)
    }

    pub fn has_host_for(&self, pod: &Pod, must_be_healthy: bool) -> bool {
        let hosts = self.feasible(pod);
        if must_be_healthy { !hosts.is_disjoint(&self.healthy) } else { !hosts.is_clear() }
    }

    /// Whether a healthy host that fits the pod has room for it.
    pub(super) fn has_room_for(&self, pod: &Pod, room: &super::Room) -> bool {
        let mut hosts = self.feasible(pod);
        hosts.intersect_with(&self.healthy);
        room.slots(self.hosts_in(&hosts), &pod.spec).remaining_on(|_| true) > 0
    }

    pub(super) fn hosts_in<'a>(&'a self, set: &'a HostSet) -> impl Iterator<Item = (usize, &'a Host)> {
        set.ones().map(|position| (position, &*self.contents.hosts[position]))
    }

    pub fn uses_karpenter(&self) -> bool {
        !self.contents.pools.is_empty()
            || self.contents.hosts.iter().any(|host| host.metadata.labels.get(NODE_POOL).is_some())
    }

    pub fn can_provision(&self, spec: &PodSpec) -> bool {
        self.contents.pools.iter().any(|pool| super::provisionable(pool, spec).is_ok())
    }

    /// The keys of the `NoExecute` taints on hosts and in pools' templates.
    pub fn no_execute_keys(&self) -> BTreeSet<&str> {
        let templates = self.contents.pools.iter().map(|pool| &pool.spec.template.spec);
        let of_pools = templates.flat_map(|template| template.taints.iter().chain(&template.startup_taints));
        self.index
            .taints()
            .chain(of_pools)
            .filter(|taint| taint.effect == NO_EXECUTE)
            .map(|taint| taint.key.as_str())
            .collect()
    }

    /// Whether a host or a pool uses this one of [`SPOT_LABELS`].
    pub(super) fn uses_spot_label(&self, (key, value): (&str, &str)) -> bool {
        self.index.count_labelled(key, value) > 0 || (key == SPOT_LABELS[0].0 && !self.contents.pools.is_empty())
    }
}

fn claim_key(namespace: &str, name: &str) -> (String, String) {
    (if namespace.is_empty() { "default" } else { namespace }.into(), name.into())
}

fn bound_claims(entries: &[Arc<Volume>]) -> HashMap<(String, String), Arc<Volume>> {
    let volumes: HashMap<_, _> =
        entries.iter().filter(|entry| !entry.is_claim()).map(|v| (v.metadata.name.as_str(), v)).collect();
    let mut bound = HashMap::new();
    for volume in entries.iter().filter(|entry| !entry.is_claim()) {
        bound.extend(
            volume.spec.claim_ref.iter().map(|claim| (claim_key(&claim.namespace, &claim.name), Arc::clone(volume))),
        );
    }
    // The claim has the last word: a released volume still names a claim that was since made anew.
    for claim in entries.iter().filter(|entry| entry.is_claim()) {
        let key = claim_key(&claim.metadata.namespace, &claim.metadata.name);
        if let Some(volume) = volumes.get(claim.spec.volume_name.as_str()) {
            bound.insert(key, Arc::clone(volume));
        } else {
            bound.remove(&key);
        }
    }
    bound
}
