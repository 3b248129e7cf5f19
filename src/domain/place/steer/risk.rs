//! Whether an exclusion is worth the risk that the pod then waits beside a host that could run it.

use super::Planner;
use crate::domain::kube::Pod;
use crate::domain::kube::additions::Additions;
use crate::domain::place::index::HostSet;
use crate::domain::place::naming::Handle;
use crate::domain::place::{Inventory, Room};

/// What speaks against the hosts to be excluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ExclusionReason {
    /// One failure that may have had nothing to do with them.
    Caution,
    /// Enough to wait a bounded time.
    KnownBad,
    /// They are quarantined, so a wait for other hosts is plain queueing.
    Unusable,
}

impl<'a> Planner<'a> {
    /// `left` are the hosts that would remain. `Err` says why the risk is too great.
    pub(super) fn check_risk(
        &self,
        left: &HostSet,
        handles: &[Handle<'a>],
        reason: ExclusionReason,
    ) -> Result<(), String> {
        if !self.fits_the_gang(left) {
            return Err("too few other hosts fit the whole gang".into());
        }
        if reason == ExclusionReason::Unusable {
            return Ok(());
        }
        let is_replaceable = self.context.is_replaceable;
        match self.has_room(left) {
            Some(true) => Ok(()),
            None if is_replaceable => Ok(()),
            None => Err("the room on other hosts is unknown, and retryd could not replace a stranded pod".into()),
            // A pool may fail to grow, so it is counted on only where a stranding can be undone.
            Some(false) if self.context.gang_size.is_some() => {
                Err("the other hosts have no room for the whole gang".into())
            }
            Some(false)
                if is_replaceable && (reason == ExclusionReason::KnownBad || self.stays_provisionable(handles)) =>
            {
                Ok(())
            }
            Some(false) => Err("no other host that fits has room".into()),
        }
    }

    /// A gang's other members would hold their hosts while one waits.
    pub(super) fn may_wait(&self) -> bool {
        self.context.is_replaceable && self.context.gang_size.is_none()
    }

    /// Whether the hosts would hold it if they were empty. Members that request nothing are taken to need one each.
    fn fits_the_gang(&self, hosts: &HostSet) -> bool {
        let Some((size, inventory)) = self.context.gang_size.zip(self.context.inventory) else { return true };
        let requests_nothing = self.pod.spec.demand().iter().all(|(resource, _)| *resource == "pods");
        hosts.count_ones(..) as u64 >= size
            || (!requests_nothing
                && Room::default().slots(inventory.hosts_in(hosts), &self.pod.spec).remaining_on(|_| true) >= size)
    }

    fn has_room(&self, hosts: &HostSet) -> Option<bool> {
        let slots = self.slots.get_or_init(|| {
            let candidates = self.context.inventory?.hosts_in(self.remaining.as_ref().ok()?);
            Some(self.context.room?.slots(candidates, &self.pod.spec))
        });
        let needed = self.context.other_retries_due + self.context.gang_size.unwrap_or(1);
        Some(slots.as_ref()?.remaining_on(|position| hosts.contains(position)) >= needed)
    }
}

/// Whether a waiting pod would gain nothing if it were let onto the tried hosts. False wherever that is unknown.
pub fn tried_hosts_are_full(pod: &Pod, inventory: &Inventory, room: &Room) -> bool {
    let added = Additions::of(pod);
    let could_take_it = |name: &String| inventory.host(name).is_some_and(|host| room.fits(host, &pod.spec));
    !added.excludes_groups() && !added.tried.is_empty() && !added.tried.iter().any(could_take_it)
}
