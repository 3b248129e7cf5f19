//! Narrows down a host that makes a gang time out without a word.
//!
//! If one host is to blame, it was in each of those attempts. A restart that prefers other hosts therefore either passes
//! or clears those that it left out. It is only a preference, and blames no host, since a deadlock in the user's code
//! leaves the same trace.

use std::collections::BTreeSet;

use super::risk::ExclusionReason;
use super::{Planner, hosts, keep_within};
use crate::domain::PlacementMode;
use crate::domain::gang::NO_CULPRIT;
use crate::domain::history::Attempt;
use crate::domain::place::Context;
use crate::domain::place::naming::{Handle, Target};

/// After so many, the one host that they all had is named.
const TIMEOUTS_TO_SUSPECT: usize = 3;
/// Every member's pod names them. Leaving out only so many still narrows the rest down.
const MAX_DOUBTED: usize = 256;

/// The hosts of the gang's latest failures without a culprit.
#[derive(Default)]
struct Timeouts<'a> {
    /// How many in a row had a host in common.
    failures: usize,
    in_all: BTreeSet<&'a str>,
    in_any: BTreeSet<&'a str>,
}

impl<'a> Timeouts<'a> {
    fn of(context: Context<'a>) -> Self {
        let has_no_culprit = |attempt: &&Attempt| {
            attempt.observation.finding.as_ref().is_some_and(|found| found.rule == NO_CULPRIT)
                && attempt.cause().is_some_and(|cause| context.policy.placement.avoids(cause))
        };
        let mut timeouts = Self::default();
        let mut is_one_trouble = true;
        for attempt in context.attempts().take_while(|attempt| attempt.has_failed()).filter(has_no_culprit) {
            let names = attempt.observation.pods().map(|pod| &*pod.host.name);
            let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
            let shared = if timeouts.failures == 0 { names.clone() } else { &timeouts.in_all & &names };
            is_one_trouble &= !shared.is_empty();
            if is_one_trouble {
                timeouts.failures += 1;
                timeouts.in_all = shared;
            }
            timeouts.in_any.extend(names);
        }
        timeouts
    }
}

impl<'a> Planner<'a> {
    pub(super) fn narrow_down_timeouts(&mut self, tried: &[Target<'a>], bytes: &mut usize) {
        if self.context.policy.placement.mode == PlacementMode::Required {
            return;
        }
        let Timeouts { failures, in_all, in_any } = Timeouts::of(self.context);
        let is_named = in_all.len() == 1 && failures >= TIMEOUTS_TO_SUSPECT;
        // The scheduler tells the hosts of one preference apart no further, so all are named only if the gang needs none.
        let names = if !is_named && self.can_do_without(&in_any) { in_any } else { in_all };
        let untried = names.into_iter().filter(|name| tried.iter().all(|tried| tried.name != *name));
        let mut doubted: Vec<_> =
            untried.take(MAX_DOUBTED).map(|name| Target::named(name, self.context.inventory)).collect();
        keep_within(&mut doubted, bytes);
        if doubted.is_empty() {
            return;
        }
        let handles: Vec<_> = doubted.iter().filter_map(|host| self.handle(host, &doubted)).collect();
        self.soft_hosts.extend(handles);
        let names: Vec<_> = doubted.iter().map(|host| host.name.to_owned()).collect();
        let hosts = hosts(&names);
        if is_named {
            self.say(format!("The gang had only {hosts} each time it timed out, so that is avoided softly."));
            self.steering.avoided_hosts.extend(names);
        } else {
            self.say(format!(
                "The gang timed out on {hosts}. None is blamed, but others are preferred, to narrow it down."
            ));
            self.steering.doubted_hosts = names;
        }
    }

    fn can_do_without(&self, names: &BTreeSet<&'a str>) -> bool {
        let Some(remaining) = self.remaining.as_ref().ok().filter(|_| (1..=MAX_DOUBTED).contains(&names.len())) else {
            return false;
        };
        let handles: Vec<_> = names.iter().map(|name| Handle::Name(name)).collect();
        let mut left = remaining.clone();
        self.leave_out(&mut left, &handles);
        !left.is_clear() && self.check_risk(&left, &handles, ExclusionReason::Caution).is_ok()
    }
}
