//! kube-scheduler's filters, host by host and in its order, with its words as of 1.34.

use std::collections::{BTreeMap, HashSet};

use super::{Inventory, Requirements, provisionable};
use crate::domain::kube::{Host, Pod, PodSpec, Term, cordon_taint};
use crate::domain::text::excerpt;

const CONFLICT: &str = "pod affinity terms conflict";

/// Which hosts and pools fit a pod. Each has a reason, whether it fits or not.
#[derive(Clone, Debug, Default)]
pub struct Explained {
    pub hosts: Vec<Fit>,
    pub pools: Vec<Fit>,
    /// The scheduler's message, when no host fits.
    pub message: String,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Fit {
    pub name: String,
    pub fits: bool,
    pub reason: String,
}

/// The scheduler's reasons, and what it leaves out.
struct Refusal {
    reasons: Vec<String>,
    detail: String,
}

/// A selector's terms, each as its label and its name requirements.
struct Selector<'a>(Vec<(Requirements<'a>, Requirements<'a>)>);

struct Filters<'a> {
    spec: &'a PodSpec,
    /// The only hosts that the scheduler looks at, if every term names some.
    named: Option<HashSet<&'a str>>,
    affinity: Option<Selector<'a>>,
    volumes: Vec<Selector<'a>>,
    demand: Vec<(&'a str, u64)>,
}

pub fn explain(pod: &Pod, inventory: &Inventory) -> Explained {
    let filters = Filters {
        spec: &pod.spec,
        named: pod.spec.required_terms().and_then(named_hosts),
        affinity: pod.spec.required_terms().map(Selector::of),
        volumes: inventory
            .volume_selectors(pod)
            .flatten()
            .map(|selector| Selector::of(&selector.node_selector_terms))
            .collect(),
        demand: inventory.demand_on_hosts(&pod.spec),
    };
    let mut explained = Explained::default();
    let mut counts = BTreeMap::<String, usize>::new();
    for host in &inventory.contents().hosts {
        let refusal = filters.refusal(host);
        let reason = match &refusal {
            Some(Refusal { reasons, detail }) if detail.is_empty() => reasons.join(", "),
            Some(Refusal { reasons, detail }) => format!("{}: {detail}", reasons.join(", ")),
            None if host.is_healthy() => "passes every filter".into(),
            None => "passes every filter, but is not Ready or is being removed".into(),
        };
        explained.hosts.push(Fit { name: host.name().into(), fits: refusal.is_none(), reason });
        refusal
            .into_iter()
            .flat_map(|refusal| refusal.reasons)
            .for_each(|reason| *counts.entry(reason).or_default() += 1);
    }
    for pool in &inventory.contents().pools {
        let refusal = provisionable(pool, &pod.spec).err();
        let fits = refusal.is_none();
        let reason = refusal.unwrap_or_else(|| "can create a host, if the cloud has a machine that fits".into());
        explained.pools.push(Fit { name: pool.metadata.name.clone(), fits, reason });
    }
    if explained.hosts.iter().all(|host| !host.fits) {
        // Sorted as text, count included, as the scheduler does.
        let mut entries: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        entries.sort();
        explained.message = match explained.hosts.len() {
            0 => "no nodes available to schedule pods".into(),
            total if counts.contains_key(CONFLICT) => format!("0/{total} nodes are available: {CONFLICT}."),
            total => format!("0/{total} nodes are available: {}.", entries.join(", ")),
        };
    }
    explained
        .warnings
        .extend(undecidable(pod, inventory, false).map(|why| format!("The scheduler may refuse more hosts: {why}.")));
    explained
}

/// A constraint that depends on more than the inventory shows. `admitted` says that the API server's own admission
/// has already run on the pod.
pub(super) fn undecidable(pod: &Pod, inventory: &Inventory, admitted: bool) -> Option<String> {
    let spec = &pod.spec;
    if let Some(claim) = inventory.volume_selectors(pod).find_map(Result::err) {
        return Some(format!("the inventory does not say where claim {} can be mounted", excerpt(claim)));
    }
    let what = if !spec.scheduling_gates.is_empty() {
        "a scheduling gate, whose owner may yet choose its host"
    } else if !spec.affinity.pod_affinity.required.is_empty() {
        "a required pod affinity"
    } else if !spec.affinity.pod_anti_affinity.required.is_empty() {
        "a required pod anti-affinity"
    } else if spec.topology_spread_constraints.iter().any(|spread| spread.when_unsatisfiable != "ScheduleAnyway") {
        "a hard spread constraint"
    } else if spec.volumes.iter().any(|volume| volume.ephemeral.is_some()) {
        "a volume that is yet to be made"
    } else if spec.uses_a_host_port() {
        "a host port, which another pod may hold"
    } else if !spec.resource_claims.is_empty() {
        "a claim on a device"
    } else if spec.requested_resources().any(|resource| inventory.is_served_by_dra(resource)) {
        "a request for a device that DRA serves"
    } else if !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        "a scheduler of its own"
    } else if !spec.runtime_class_name.is_empty() && spec.overhead.is_empty() && !admitted {
        "a RuntimeClass that may add a selector"
    } else {
        return None;
    };
    Some(format!("the pod has {what}"))
}

fn named_hosts(terms: &[Term]) -> Option<HashSet<&str>> {
    let mut names = HashSet::new();
    for term in terms {
        let wanted = Requirements::of(term.match_fields.iter().filter(|field| field.operator == "In"));
        names.extend(wanted.iter().next()?.1.listed());
    }
    Some(names)
}

impl<'a> Selector<'a> {
    fn of(terms: &'a [Term]) -> Self {
        let usable = terms.iter().filter(|term| !term.is_empty());
        Self(
            usable
                .map(|term| (Requirements::of(&term.match_expressions), Requirements::of(&term.match_fields)))
                .collect(),
        )
    }

    /// For each term the key that the host fails; `None` if a term matches.
    fn mismatch(&self, host: &Host) -> Option<String> {
        let failed = self.0.iter().map(|(labels, names)| {
            let by_label = labels.find_key(|key, set| !set.admits(host.metadata.labels.get(key)));
            by_label.or_else(|| names.find_key(|_, set| !set.admits(Some(host.name()))))
        });
        let mut keys = failed.collect::<Option<Vec<_>>>()?;
        keys.dedup();
        Some(if keys.is_empty() { "an empty term matches no host".into() } else { excerpt(&keys.join(", ")) })
    }
}

impl Filters<'_> {
    fn refusal(&self, host: &Host) -> Option<Refusal> {
        let refuse = |reason: &str, detail: String| Some(Refusal { reasons: vec![reason.into()], detail });
        let spec = self.spec;
        match &self.named {
            Some(names) if names.is_empty() => {
                return refuse(CONFLICT, "each term requires two different names".into());
            }
            Some(names) if !names.contains(host.name()) => {
                return refuse(
                    "node(s) didn't satisfy plugin(s) [NodeAffinity]",
                    "matchFields names other hosts".into(),
                );
            }
            _ => {}
        }
        if host.spec.unschedulable && !cordon_taint().is_tolerated(&spec.tolerations) {
            return refuse("node(s) were unschedulable", "it is cordoned".into());
        }
        if !spec.node_name.is_empty() && spec.node_name != host.name() {
            return refuse("node(s) didn't match the requested node name", String::new());
        }
        if let Some(taint) =
            host.spec.taints.iter().find(|taint| taint.blocks_placement() && !taint.is_tolerated(&spec.tolerations))
        {
            return refuse("node(s) had untolerated taint(s)", excerpt(&format!("{}:{}", taint.key, taint.effect)));
        }
        let unselected = spec.node_selector.iter().find(|(key, value)| host.metadata.labels.get(key) != Some(value));
        if let Some(keys) = unselected.map(|(key, _)| key.into()).or_else(|| self.affinity.as_ref()?.mismatch(host)) {
            return refuse("node(s) didn't match Pod's node affinity/selector", keys);
        }
        let has = |resource| host.allocatable().quantity(resource).map_or(0, |amount| amount.scheduled(resource));
        let lacking = self.demand.iter().filter(|(resource, needed)| *needed > has(resource));
        let reasons: Vec<_> = lacking
            .map(|(resource, _)| match *resource {
                "pods" => "Too many pods".into(),
                _ => format!("Insufficient {}", excerpt(resource)),
            })
            .collect();
        if !reasons.is_empty() {
            return Some(Refusal { reasons, detail: String::new() });
        }
        let keys = self.volumes.iter().find_map(|selector| selector.mismatch(host))?;
        refuse("node(s) didn't match PersistentVolume's node affinity", keys)
    }
}
