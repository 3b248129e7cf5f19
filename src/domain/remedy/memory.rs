//! More memory for a container that was killed for want of it.

use super::Draft;
use crate::domain::Quantity;
use crate::domain::attempt::OomKill;
use crate::domain::object::{Container, Pod, Toleration};
use crate::domain::placement::{Inventory, Wishes};
use crate::domain::policy::MemoryGrowth;
use crate::domain::text::excerpt;

const MEBIBYTE: u64 = 1 << 20;

pub fn apply(draft: &mut Draft, pod: &Pod, wishes: Wishes<'_>) {
    let Some(growth) = wishes.policy.remedies.memory else { return };
    // Each container's growth takes from what a host has left for the next.
    let mut room = wishes.inventory.and_then(|inventory| Room::new(pod, inventory));
    for (position, container) in pod.spec.all_containers().enumerate() {
        let is_about = |kill: &&OomKill| match pod.spec.all_containers().any(|known| known.name == kill.container) {
            true => kill.container == container.name,
            false => kill.is_primary && pod.step_container() == Some(&container.name),
        };
        let kills: Vec<_> = wishes
            .history
            .attempts()
            .iter()
            .filter_map(|attempt| attempt.facts.oom_kills.iter().find(is_about))
            .collect();
        if kills.is_empty() {
            continue;
        }
        let name = excerpt(&container.name);
        let Some(current) = container.resources.memory().map(Quantity::units) else {
            draft
                .warnings
                .push(format!("Container {name} ran out of memory, but has no limit or request to raise; set one."));
            continue;
        };
        if pod.spec.resources.memory().is_some() {
            draft
                .warnings
                .push(format!("Container {name} ran out of memory, but the pod sets memory as a whole; raise that."));
            continue;
        }
        let (mut target, mut bound) = (grown(current, &kills, growth), "");
        if let Some(ceiling) = growth.max.map(Quantity::units).filter(|ceiling| *ceiling < target) {
            (target, bound) = (ceiling, ", the policy's ceiling");
        }
        if let Some(most) = room.as_mut().map(|room| room.take(position, current, target)).filter(|most| *most < target)
        {
            (target, bound) = (most, ", the most that a host can hold");
        }
        if target <= current {
            draft
                .sentences
                .push(format!("Container {name} keeps its {} of memory{bound}.", Quantity::from_units(current)));
            continue;
        }
        raise(draft, container, Quantity::from_units(target));
        draft
            .sentences
            .push(format!("Raised the memory of container {name} to {}{bound}.", Quantity::from_units(target)));
    }
}

/// The last killed limit times the factor. Kills whose limit was not reported are taken to have had the grown one.
fn grown(current: u64, kills: &[&OomKill], growth: MemoryGrowth) -> u64 {
    let grow = |bytes: u64| ((bytes as f64 * growth.factor) as u64).div_ceil(MEBIBYTE).saturating_mul(MEBIBYTE);
    kills.iter().fold(current, |limit, kill| grow(kill.limit_bytes.unwrap_or(limit)))
}

/// Tries sizes on a copy of the pod. A limit counts as a request, since the container is known to use it.
struct Room<'a> {
    trial: Pod,
    inventory: &'a Inventory,
    needs_a_healthy_host: bool,
}

impl<'a> Room<'a> {
    /// `None` if the pod fits nowhere as it is, so that the inventory says nothing of its size.
    fn new(pod: &Pod, inventory: &'a Inventory) -> Option<Self> {
        let mut room = Self { trial: pod.clone(), inventory, needs_a_healthy_host: true };
        if !room.fits() {
            // Hosts that are closed for the moment still show how large hosts are here.
            (room.trial.spec.tolerations, room.needs_a_healthy_host) = (vec![Toleration::exists("", "", None)], false);
        }
        room.fits().then_some(room)
    }

    fn fits(&self) -> bool {
        self.inventory.has_host_for(&self.trial, self.needs_a_healthy_host)
            || self.inventory.can_provision(&self.trial.spec)
    }

    fn fits_with(&mut self, position: usize, bytes: u64) -> bool {
        let spec = &mut self.trial.spec;
        if let Some(container) = spec.init_containers.iter_mut().chain(&mut spec.containers).nth(position) {
            let requests = &mut container.resources.requests;
            *requests = requests.iter().chain([("memory", &*bytes.to_string())]).collect();
        }
        self.fits()
    }

    /// The most, up to `wanted`, that the container can have: by bisection, in whole mebibytes.
    fn take(&mut self, position: usize, current: u64, wanted: u64) -> u64 {
        if wanted <= current || self.fits_with(position, wanted) {
            return wanted;
        }
        let (mut fitting, mut too_much) = (current / MEBIBYTE, wanted.div_ceil(MEBIBYTE));
        while too_much - fitting > 1 {
            let middle = fitting.midpoint(too_much);
            *if self.fits_with(position, middle * MEBIBYTE) { &mut fitting } else { &mut too_much } = middle;
        }
        self.fits_with(position, fitting * MEBIBYTE);
        fitting * MEBIBYTE
    }
}

/// A request that equalled the limit follows it, which keeps the pod's QoS class. A lower one stays.
fn raise(draft: &mut Draft, container: &Container, amount: Quantity) {
    let (limit, request) =
        (container.resources.limits.quantity("memory"), container.resources.requests.quantity("memory"));
    for (kind, follows) in
        [("limits", limit.is_some()), ("requests", request.is_some() && (limit.is_none() || limit == request))]
    {
        if follows {
            draft.additions.set_memory(&mut draft.json, &container.name, kind, &amount.to_string());
        }
    }
}
