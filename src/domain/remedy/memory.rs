//! More memory for a container that was killed for want of it.

use super::Draft;
use crate::domain::Quantity;
use crate::domain::attempt::OomKill;
use crate::domain::object::{Container, Pod};
use crate::domain::placement::Wishes;
use crate::domain::policy::MemoryGrowth;
use crate::domain::text::excerpt;

const MEBIBYTE: u64 = 1 << 20;

pub fn apply(draft: &mut Draft, pod: &Pod, wishes: Wishes<'_>) {
    let Some(growth) = wishes.policy.remedies.memory else { return };
    // Each container's growth takes from what the host has left for the next.
    let mut spare = spare_memory(pod, wishes);
    for container in pod.spec.all_containers() {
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
        let wanted = grown(current, &kills, growth);
        let requested = container.resources.requests.quantity("memory").map_or(current, Quantity::units);
        let bounds = [
            (Some(wanted), ""),
            (growth.max.map(Quantity::units), ", the policy's ceiling"),
            (
                spare.map(|spare| requested.saturating_add(spare) / MEBIBYTE * MEBIBYTE),
                ", the most that a host can hold",
            ),
        ];
        let (target, bound) =
            bounds.into_iter().filter_map(|(bytes, why)| Some((bytes?, why))).min().unwrap_or((wanted, ""));
        if target <= current {
            draft
                .sentences
                .push(format!("Container {name} keeps its {} of memory{bound}.", Quantity::from_units(current)));
            continue;
        }
        raise(draft, container, Quantity::from_units(target));
        spare = spare.map(|spare| spare.saturating_sub(target - current));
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

/// What the largest host that fits has beyond the pod's requests; unknown if a pool might create a larger one.
fn spare_memory(pod: &Pod, wishes: Wishes<'_>) -> Option<u64> {
    let inventory = wishes.inventory.filter(|inventory| !inventory.can_provision(&pod.spec))?;
    let requested =
        pod.spec.demand().into_iter().find(|(resource, _)| *resource == "memory").map_or(0, |(_, bytes)| bytes);
    Some(inventory.most_memory_for(pod)?.saturating_sub(requested))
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
