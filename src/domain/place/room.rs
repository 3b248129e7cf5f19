//! What pods take of each host, and so whether one more would find room.
//!
//! The answer errs towards no. Pods that still wait for a host are taken to get theirs first, and to choose the worst.

use std::collections::HashMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::domain::kube::{Host, Pod, PodSpec, StringMap};

/// With more kinds of waiting pods than this, their selectors are not looked at, which bounds the work.
const MAX_SELECTORS: usize = 256;

/// Amounts by resource, in the scheduler's units, sorted by name. None is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Amounts(Vec<(CompactString, u64)>);

/// What one pod takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    Bound { host: CompactString, amounts: Amounts },
    Waiting(Waiting),
}

/// A pod that waits for a host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Waiting {
    amounts: Amounts,
    /// Never stored, as a part of the pod's spec. Without it the pod is taken to want any host.
    #[serde(skip)]
    node_selector: StringMap,
}

/// Its JSON form is a storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Room {
    used: HashMap<CompactString, Amounts>,
    /// How many pods of each kind wait for a host.
    #[serde(with = "as_pairs")]
    waiting: HashMap<Waiting, u64>,
}

/// How many more pods of one size would find room.
#[derive(Debug)]
pub(super) struct Slots {
    /// By the host's position in the inventory, without full hosts.
    free: Vec<(usize, u64)>,
    /// The most that waiting pods could take of those.
    contested: u64,
}

impl Amounts {
    fn of(spec: &PodSpec) -> Self {
        Self(spec.demand().into_iter().map(|(resource, amount)| (resource.into(), amount)).collect())
    }

    fn get(&self, resource: &str) -> u64 {
        self.0.iter().find(|(name, _)| name == resource).map_or(0, |(_, amount)| *amount)
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        for (resource, amount) in &other.0 {
            match self.0.binary_search_by(|(name, _)| name.cmp(resource)) {
                Ok(index) => self.0[index].1 = operation(self.0[index].1, *amount),
                Err(index) => self.0.insert(index, (resource.clone(), operation(0, *amount))),
            }
        }
        self.0.retain(|(_, amount)| *amount > 0);
    }
}

impl Claim {
    /// `None` for a pod that has finished, or that a gate keeps from the scheduler.
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = &pod.spec;
        if pod.status.is_terminal() {
            None
        } else if !spec.node_name.is_empty() {
            Some(Self::Bound { host: spec.node_name.as_str().into(), amounts: Amounts::of(&pod.spec_in_effect()) })
        } else if spec.scheduling_gates.is_empty() {
            Some(Self::Waiting(Waiting { amounts: Amounts::of(spec), node_selector: spec.node_selector.clone() }))
        } else {
            None
        }
    }
}

impl Room {
    pub fn add(&mut self, claim: &Claim) {
        match claim {
            Claim::Bound { host, amounts } => {
                self.used.entry(host.clone()).or_default().combine(amounts, u64::saturating_add)
            }
            Claim::Waiting(kind) => *self.waiting.entry(kind.clone()).or_default() += 1,
        }
    }

    pub fn remove(&mut self, claim: &Claim) {
        match claim {
            Claim::Bound { host, amounts } => {
                let Some(used) = self.used.get_mut(host) else { return };
                used.combine(amounts, u64::saturating_sub);
                if used.0.is_empty() {
                    self.used.remove(host);
                }
            }
            Claim::Waiting(kind) => match self.waiting.get_mut(kind) {
                Some(pods) if *pods > 1 => *pods -= 1,
                _ => _ = self.waiting.remove(kind),
            },
        }
    }

    /// Whether the host could take the pod now, if no other pod wanted it.
    pub fn fits(&self, host: &Host, spec: &PodSpec) -> bool {
        self.slots_on(host, &Amounts::of(spec)) > 0
    }

    pub(super) fn slots<'a>(&self, hosts: impl Iterator<Item = (usize, &'a Host)>, spec: &PodSpec) -> Slots {
        let size = Amounts::of(spec);
        let mut free = Vec::new();
        let mut open_hosts = Vec::new();
        let mut most_free = Amounts::default();
        for (position, host) in hosts {
            let slots = self.slots_on(host, &size);
            if slots > 0 {
                free.push((position, slots));
                if !self.waiting.is_empty() {
                    open_hosts.push(host);
                    most_free.combine(&self.free_on(host), u64::max);
                }
            }
        }
        let mut contested = 0u64;
        for (Waiting { amounts: waiting, node_selector }, pods) in &self.waiting {
            let selects =
                |host: &&Host| node_selector.iter().all(|(key, value)| host.metadata.labels.get(key) == Some(value));
            let may_fit = waiting.0.iter().all(|(resource, amount)| *amount <= most_free.get(resource));
            if may_fit && (self.waiting.len() > MAX_SELECTORS || open_hosts.iter().any(selects)) {
                let taken = size.0.iter().map(|(resource, amount)| waiting.get(resource).div_ceil(*amount)).max();
                contested = contested.saturating_add(taken.unwrap_or(0).saturating_mul(*pods));
            }
        }
        Slots { free, contested }
    }

    fn slots_on(&self, host: &Host, size: &Amounts) -> u64 {
        let used = self.used.get(host.name());
        let free = |resource: &str| {
            let has = host.allocatable().quantity(resource).map_or(0, |amount| amount.scheduled(resource));
            has.saturating_sub(used.map_or(0, |used| used.get(resource)))
        };
        size.0.iter().map(|(resource, amount)| free(resource) / amount).min().unwrap_or(0)
    }

    fn free_on(&self, host: &Host) -> Amounts {
        let amounts = host.allocatable().quantities().map(|(name, amount)| (name.into(), amount.scheduled(name)));
        let mut free = Amounts(amounts.collect());
        if let Some(used) = self.used.get(host.name()) {
            free.combine(used, u64::saturating_sub);
        }
        free
    }
}

impl Slots {
    pub(super) fn remaining_on(&self, is_allowed: impl Fn(usize) -> bool) -> u64 {
        let allowed = self.free.iter().filter(|(position, _)| is_allowed(*position));
        allowed.fold(0u64, |sum, (_, slots)| sum.saturating_add(*slots)).saturating_sub(self.contested)
    }
}

/// JSON has only text for keys.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, HashMap, Waiting};

    pub fn serialize<S: Serializer>(map: &HashMap<Waiting, u64>, output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<HashMap<Waiting, u64>, D::Error> {
        let mut map = HashMap::new();
        for (kind, pods) in Vec::<(Waiting, u64)>::deserialize(input)? {
            *map.entry(kind).or_default() += pods;
        }
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::kube::View;

    fn pod(host: &str, cpu: u32) -> Pod {
        let container = json!({"resources": {"requests": {"cpu": cpu}}});
        Pod::from_json(&json!({"spec": {"nodeName": host, "containers": [container]}})).unwrap()
    }

    fn has_room(pods: &[Pod], cpu: u32) -> bool {
        let host = json!({"metadata": {"name": "h1"}, "status": {"allocatable": {"cpu": 8, "pods": 110}}});
        let mut room = Room::default();
        for claim in pods.iter().filter_map(Claim::of) {
            room.add(&claim);
        }
        room.slots([(0, &Host::from_json(&host).unwrap())].into_iter(), &pod("", cpu).spec).remaining_on(|_| true) > 0
    }

    #[test]
    fn waiting_pods_go_first_unless_they_fit_nowhere() {
        assert!(has_room(&[pod("h1", 4), pod("h2", 8)], 4));
        assert!(!has_room(&[pod("h1", 5)], 4));
        assert!(!has_room(&[pod("h1", 4), pod("", 1)], 4));
        assert!(!has_room(&[pod("", 6)], 3));
        assert!(has_room(&[pod("", 2), pod("", 2), pod("", 64)], 2));
        let mut for_another_pool = pod("", 8);
        for_another_pool.spec.node_selector = [("pool", "other")].into_iter().collect();
        assert!(has_room(&[for_another_pool], 4));
    }

    #[test]
    fn a_pod_that_is_being_resized_takes_the_larger_of_its_sizes() {
        for (asked, held, wanted) in [(2, 6, false), (6, 2, false), (2, 3, true)] {
            let container = |cpu| json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
            let json = json!({"spec": {"nodeName": "h1", "containers": container(asked)}, "status": {"containerStatuses": container(held)}});
            assert_eq!(has_room(&[Pod::from_json(&json).unwrap().slim()], 4), wanted, "{asked} {held}");
        }
    }

    #[test]
    fn removing_every_claim_leaves_nothing() {
        let claims = [pod("h1", 2), pod("h1", 3), pod("", 2), pod("", 2)].map(|pod| Claim::of(&pod).unwrap());
        let mut room = Room::default();
        claims.iter().for_each(|claim| room.add(claim));
        assert_eq!(serde_json::from_value::<Room>(json!(room)).unwrap(), room);
        claims.iter().for_each(|claim| room.remove(claim));
        assert_eq!(room, Room::default());
    }
}
