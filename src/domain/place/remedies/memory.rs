//! More memory for a container that was killed for want of it.

use super::Draft;
use crate::domain::history::{History, Outgrown};
use crate::domain::kube::{Container, Limit, Pod, StringMap, Toleration};
use crate::domain::observe::OomKill;
use crate::domain::place::{Context, Inventory};
use crate::domain::policy::MemoryGrowth;
use crate::domain::text::excerpt;
use crate::domain::{Cause, Quantity};

const MEBIBYTE: u64 = 1 << 20;

/// An amount of memory, and what kept it from being more.
struct Target {
    bytes: u64,
    bound: Option<&'static str>,
}

impl Target {
    fn limit_to(&mut self, most: Option<u64>, bound: &'static str) {
        if let Some(most) = most.filter(|most| *most < self.bytes) {
            self.bytes = most;
            self.bound = Some(bound);
        }
    }

    /// Lowers it to the most that `fits`, if `current` does: by bisection, in whole mebibytes.
    fn fit(&mut self, current: u64, bound: &'static str, mut fits: impl FnMut(u64) -> bool) {
        if self.bytes <= current || fits(self.bytes) {
            return;
        }
        let mut fitting = current / MEBIBYTE;
        let mut too_much = self.bytes.div_ceil(MEBIBYTE);
        while too_much - fitting > 1 {
            let middle = fitting.midpoint(too_much);
            if fits(middle * MEBIBYTE) { fitting = middle } else { too_much = middle }
        }
        self.limit_to(Some(fitting * MEBIBYTE), bound);
    }
}

pub(super) fn apply(draft: &mut Draft<'_>, pod: &Pod, context: Context<'_>) {
    let Some(growth) = context.policy.remedies.memory else { return };
    // Each container's growth takes from what a host has left for the next.
    let mut trial = context.inventory.and_then(|inventory| Trial::new(pod, inventory));
    let mut raised = pod.clone();
    for (position, container) in pod.spec.all_containers().enumerate() {
        let kills = kills_of(container, pod, context.history);
        let needed_before = needed_before(container, pod, context.outgrown);
        if kills.is_empty() && needed_before == 0 {
            continue;
        }
        let name = excerpt(&container.name);
        let Some(current) = container.resources.memory().map(Quantity::units) else {
            draft.warn(format!("Container {name} ran out of memory, but has no limit or request to raise; set one."));
            continue;
        };
        if pod.spec.resources.memory().is_some() {
            draft.warn(format!("Container {name} ran out of memory, but the pod sets memory as a whole; raise that."));
            continue;
        }
        let mut target = Target { bytes: grown(current, &kills, growth).max(needed_before), bound: None };
        target.limit_to(growth.max.map(Quantity::units), "the policy's ceiling");
        target.limit_to(context.policy.memory_ceiling.map(Quantity::units), "the operator's ceiling");
        if let Some(trial) = &mut trial {
            target.fit(current, "the most that a host can hold", |bytes| trial.request(position, bytes).fits());
        }
        let with = |bytes| with_memory(&raised, position, container, bytes);
        for limit in context.limits {
            target.fit(current, bound_of(limit), |bytes| limit.allows_the_memory_of(&with(bytes)));
        }
        // A pod that has grown too large for every host's free room may wait for ever, where it would have run.
        if let Some((inventory, room)) = context.inventory.zip(context.room)
            && !inventory.can_provision(&raised.spec)
        {
            target
                .fit(current, "the most that a host has room for", |bytes| inventory.has_room_for(&with(bytes), room));
        }
        raised = with(target.bytes.max(current));
        if let Some(trial) = &mut trial {
            trial.request(position, target.bytes.max(current));
        }

        let bound = target.bound.map(|bound| format!(", {bound}")).unwrap_or_default();
        if target.bytes <= current {
            draft.say(format!("Container {name} keeps its {} of memory{bound}.", Quantity::from_units(current)));
        } else {
            let amount = Quantity::from_units(target.bytes);
            raise(draft, container, amount);
            let why = if kills.is_empty() { ", since an earlier run with this spec was killed with less" } else { "" };
            draft.say(format!("Raised the memory of container {name} to {amount}{bound}{why}."));
        }
    }
}

/// The most that it passed with in an earlier run that had been killed; 0 if none was.
fn needed_before(container: &Container, pod: &Pod, outgrown: &[Outgrown]) -> u64 {
    // Some engines give the step's container a new name each time.
    let is_about_it = |earlier: &&Outgrown| match pod.spec.container(&earlier.container) {
        Some(named) => named.name == container.name,
        None => pod.step_container() == Some(&container.name),
    };
    outgrown.iter().filter(is_about_it).map(|earlier| earlier.passed_with_bytes).max().unwrap_or(0)
}

/// One for each attempt in which this container was killed, oldest first.
fn kills_of<'a>(container: &Container, pod: &Pod, history: &'a History) -> Vec<&'a OomKill> {
    let is_about_it = |kill: &&OomKill| {
        if pod.spec.all_containers().any(|known| known.name == kill.container) {
            kill.container == container.name
        } else {
            kill.is_primary && pod.step_container() == Some(&container.name)
        }
    };
    let killed = history.failures().filter(|attempt| attempt.cause() == Some(Cause::OutOfMemory));
    killed.filter_map(|attempt| attempt.observation.pod.oom_suspects.iter().find(is_about_it)).collect()
}

/// The last killed limit times the factor. Kills whose limit was not reported are taken to have had the grown one.
fn grown(current: u64, kills: &[&OomKill], growth: MemoryGrowth) -> u64 {
    let grow = |bytes: u64| ((bytes as f64 * growth.factor) as u64).div_ceil(MEBIBYTE).saturating_mul(MEBIBYTE);
    kills.iter().fold(current, |limit, kill| grow(kill.limit_bytes.unwrap_or(limit)))
}

/// Tries sizes on a copy of the pod. A limit counts as a request, since the container is known to use it.
struct Trial<'a> {
    pod: Pod,
    inventory: &'a Inventory,
    needs_a_healthy_host: bool,
}

impl<'a> Trial<'a> {
    /// `None` if the pod fits nowhere as it is, so that the inventory says nothing of its size.
    fn new(pod: &Pod, inventory: &'a Inventory) -> Option<Self> {
        let mut trial = Self { pod: pod.clone(), inventory, needs_a_healthy_host: true };
        if !trial.fits() {
            // Hosts that are closed for the moment still show how large hosts are here.
            trial.pod.spec.tolerations = vec![Toleration::exists("", "", None)];
            trial.needs_a_healthy_host = false;
        }
        trial.fits().then_some(trial)
    }

    fn fits(&self) -> bool {
        self.inventory.has_host_for(&self.pod, self.needs_a_healthy_host)
            || self.inventory.can_provision(&self.pod.spec)
    }

    fn request(&mut self, position: usize, bytes: u64) -> &Self {
        if let Some(container) = container_at(&mut self.pod, position) {
            set_memory(&mut container.resources.requests, bytes);
        }
        self
    }
}

fn bound_of(limit: &Limit) -> &'static str {
    if limit.is_quota() { "the most that the namespace's quota leaves" } else { "the most that a LimitRange allows" }
}

fn container_at(pod: &mut Pod, position: usize) -> Option<&mut Container> {
    pod.spec.init_containers.iter_mut().chain(&mut pod.spec.containers).nth(position)
}

fn set_memory(amounts: &mut StringMap, bytes: u64) {
    *amounts = amounts.iter().chain([("memory", &*bytes.to_string())]).collect();
}

/// The pod as `raise` would leave it.
fn with_memory(pod: &Pod, position: usize, container: &Container, bytes: u64) -> Pod {
    let mut pod = pod.clone();
    if let Some(Container { resources, .. }) = container_at(&mut pod, position) {
        for kind in raised_kinds(container) {
            set_memory(if kind == "limits" { &mut resources.limits } else { &mut resources.requests }, bytes);
        }
    }
    pod
}

fn raise(draft: &mut Draft<'_>, container: &Container, amount: Quantity) {
    for kind in raised_kinds(container) {
        draft.set(Some(&container.name), &["resources", kind, "memory"], &amount.to_string());
    }
}

/// A request that equalled the limit follows it, which keeps the pod's QoS class. A lower one stays.
fn raised_kinds(container: &Container) -> Vec<&'static str> {
    match (container.resources.limits.quantity("memory"), container.resources.requests.quantity("memory")) {
        (Some(limit), Some(request)) if limit == request => vec!["limits", "requests"],
        (Some(_), _) => vec!["limits"],
        (None, _) => vec!["requests"],
    }
}
