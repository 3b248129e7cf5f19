//! Chooses what to require of a retry's host and what only to prefer.
//!
//! Exclusions are taken in order of importance. Each becomes a requirement only while a healthy host that fits remains,
//! and the pod runs no risk of being stranded that `risk` forbids. Otherwise it becomes a preference. The one exception
//! is the `REQUIRED` mode, in which the caller takes the risk.

mod groups;
mod risk;
#[cfg(test)]
mod tests;
mod timeouts;

use std::cell::OnceCell;

pub use risk::tried_hosts_are_full;

use self::risk::ExclusionReason;
use super::Context;
use super::filter::undecidable;
use super::index::HostSet;
use super::naming::{self, Handle, Target};
use super::room::Slots;
use crate::domain::Cause;
use crate::domain::PlacementMode;
use crate::domain::history::Attempt;
use crate::domain::kube::{HOSTNAME, Pod, Term};
use crate::domain::text::{count, excerpt, listing};

/// Past this many, naming closed or faulty hosts would bloat the pod for little gain.
const MAX_CLOSED_HOSTS: usize = 20;
/// What hosts' names may take up in one term, and so in the annotation; and in all of a pod's terms together.
const MAX_TERM_BYTES: usize = 96 << 10;
const MAX_AFFINITY_BYTES: usize = 256 << 10;
/// A `matchFields` entry, without its name.
const BYTES_AROUND_A_NAME: usize = 56;

#[derive(Clone, Debug, Default)]
pub struct Steering {
    /// To add to every required term.
    pub required: Term,
    pub preferred: Vec<Term>,
    pub excluded_hosts: Vec<String>,
    pub avoided_hosts: Vec<String>,
    /// A gang timed out on them. Other hosts are preferred, and none of these is blamed.
    pub doubted_hosts: Vec<String>,
    /// Those of both that the step has failed on.
    pub tried_hosts: Vec<String>,
    /// It requires more than to keep off quarantined hosts.
    pub may_strand: bool,
    pub sentences: Vec<String>,
    pub warnings: Vec<String>,
}

struct Planner<'a> {
    context: Context<'a>,
    pod: &'a Pod,
    /// The healthy hosts that fit and are not excluded yet, or why that cannot be known.
    remaining: Result<HostSet, String>,
    /// Counted when first needed, over all the healthy hosts that fit.
    slots: OnceCell<Option<Slots>>,
    /// Hosts that the pod's tolerations let it onto, though they are dead or leaving.
    closed: Vec<Target<'a>>,
    /// Hosts that fit, but whose own agents say that they are bad.
    faulty: Vec<Target<'a>>,
    under_karpenter: bool,
    hard: Vec<Handle<'a>>,
    soft_hosts: Vec<Handle<'a>>,
    steering: Steering,
}

/// `pod` is `None` if the caller did not send it.
pub fn steer(pod: Option<&Pod>, context: Context<'_>) -> Steering {
    let placement = &context.policy.placement;
    let unknown = Pod::default();
    let terms = pod.and_then(|pod| pod.spec.required_terms()).map_or(1, <[Term]>::len).max(1);
    let mut bytes = MAX_TERM_BYTES.min(MAX_AFFINITY_BYTES / terms);
    let mut tried = naming::tried(context);
    let mut quarantined: Vec<_> =
        context.quarantined.iter().map(|name| Target::named(name, context.inventory)).collect();
    let left_out = keep_within(&mut tried, &mut bytes) + keep_within(&mut quarantined, &mut bytes);
    let mut planner = Planner::new(pod.unwrap_or(&unknown), pod.is_some(), context, &tried);
    if left_out > 0 {
        let hosts = count(left_out as u64, "more host is", "more hosts are");
        planner.steering.warnings.push(format!("{hosts} not named, because the pod would grow too large."));
    }
    planner.leave_spot();
    if placement.mode == PlacementMode::Off {
        planner.say("Placement is off, so no host is avoided.");
        return planner.finish();
    }
    let is_tried = |target: &Target<'_>| tried.iter().any(|tried| tried.name == target.name);
    if placement.mode == PlacementMode::Required {
        planner.require_all(&tried);
        quarantined.retain(|target| !is_tried(target));
        planner.keep_from(&quarantined, Group::Quarantined);
    } else {
        // A tried host is a better last resort than one that fails everybody's pods.
        planner.keep_from(&quarantined, Group::Quarantined);
        let mut others = tried.clone();
        others.retain(|target| !context.quarantined.iter().any(|name| name == target.name));
        planner.keep_from(&others, Group::Tried);
    }
    planner.narrow_down_timeouts(&tried, &mut bytes);
    planner.avoid_the_wave();
    planner.avoid_domains();
    let is_a_retry = !tried.is_empty() || context.attempts().next().is_some_and(Attempt::has_failed);
    if is_a_retry && placement.mode != PlacementMode::Required {
        let mut faulty = std::mem::take(&mut planner.faulty);
        faulty.retain(|target| !is_tried(target) && !context.quarantined.iter().any(|name| name == target.name));
        keep_within(&mut faulty, &mut bytes);
        planner.keep_from(&faulty, Group::Faulty);
    }
    if placement.mode == PlacementMode::Adaptive && !tried.is_empty() {
        let mut closed = std::mem::take(&mut planner.closed);
        closed.retain(|target| !is_tried(target));
        keep_within(&mut closed, &mut bytes);
        planner.keep_from(&closed, Group::Closed);
    }
    if tried.is_empty() {
        planner.say("The step has no tried host to avoid.");
    }
    planner.finish()
}

/// Why hosts are to be kept from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Quarantined,
    Tried,
    Faulty,
    Closed,
}

impl Group {
    fn adjective(self) -> &'static str {
        match self {
            Self::Quarantined => "quarantined",
            Self::Tried => "tried",
            Self::Faulty => "faulty",
            Self::Closed => "dead or departing",
        }
    }

    fn exclusion_reason(self, target: &Target<'_>) -> ExclusionReason {
        match self {
            Self::Quarantined => ExclusionReason::Unusable,
            Self::Faulty | Self::Closed => ExclusionReason::KnownBad,
            Self::Tried if target.is_known_bad => ExclusionReason::KnownBad,
            Self::Tried => ExclusionReason::Caution,
        }
    }
}

/// Keeps the first hosts whose names fit in the bytes that are left, and returns how many it drops.
fn keep_within(targets: &mut Vec<Target<'_>>, bytes: &mut usize) -> usize {
    let before = targets.len();
    targets.retain(|target| {
        let left = bytes.checked_sub(target.name.len() + BYTES_AROUND_A_NAME);
        *bytes = left.unwrap_or(*bytes);
        left.is_some()
    });
    before - targets.len()
}

impl<'a> Planner<'a> {
    fn new(pod: &'a Pod, pod_is_known: bool, context: Context<'a>, tried: &[Target<'a>]) -> Self {
        let mut closed = Vec::new();
        let mut faulty = Vec::new();
        let remaining = match context.inventory {
            None => Err("there is no current inventory".to_owned()),
            Some(inventory) => {
                let mut hosts = inventory.feasible(pod);
                let target = |at: usize| Target::named(inventory.contents().hosts[at].name(), Some(inventory));
                closed.extend(hosts.intersection(&inventory.closed).take(MAX_CLOSED_HOSTS).map(target));
                hosts.intersect_with(&inventory.healthy);
                let alarmed = inventory.alarmed(&context.policy.host_signals);
                faulty.extend(hosts.intersection(&alarmed).take(MAX_CLOSED_HOSTS).map(target));
                hosts.difference_with(&alarmed);
                Ok(hosts)
            }
        };
        let mut planner = Self {
            under_karpenter: tried.iter().any(Target::is_karpenters)
                || context.inventory.is_some_and(|i| i.can_provision(&pod.spec)),
            context,
            pod,
            remaining,
            slots: OnceCell::new(),
            closed,
            faulty,
            hard: Vec::new(),
            soft_hosts: Vec::new(),
            steering: Steering::default(),
        };
        let doubt = match context.inventory {
            None => None,
            Some(_) if !pod_is_known => Some("the request has no pod".into()),
            Some(_) if !pod.spec.node_name.is_empty() => Some("the pod has spec.nodeName set".into()),
            Some(_) if context.attempts().next().and_then(|last| last.cause()) == Some(Cause::Unschedulable) => {
                Some("the last attempt could not be scheduled".into())
            }
            Some(inventory) => undecidable(pod, inventory, context.admitted),
        };
        if let Some(doubt) = doubt {
            planner.remaining = Err(doubt);
        }
        if !pod.spec.node_name.is_empty() && !tried.is_empty() {
            planner
                .steering
                .warnings
                .push("spec.nodeName is set, so the scheduler will not move the pod; remove it.".into());
        }
        planner
    }

    fn say(&mut self, sentence: impl Into<String>) {
        self.steering.sentences.push(sentence.into());
    }

    fn leave_out(&self, hosts: &mut HostSet, handles: &[Handle<'_>]) {
        let Some(inventory) = self.context.inventory else { return };
        for handle in handles {
            match *handle {
                Handle::Label(key, value) => inventory.index.remove_labelled(hosts, key, value),
                Handle::Name(name) => inventory.position(name).into_iter().for_each(|position| hosts.remove(position)),
            }
        }
    }

    /// Makes a requirement of the handles if a healthy host that fits remains; `Err` says why it did not.
    fn try_require(&mut self, handles: &[Handle<'a>], reason: ExclusionReason) -> Result<(), String> {
        let mut left = self.remaining.clone()?;
        self.leave_out(&mut left, handles);
        if left.is_clear() {
            return Err("no other healthy host fits the pod".into());
        }
        self.check_risk(&left, handles, reason)?;
        self.steering.may_strand |= reason != ExclusionReason::Unusable;
        self.remaining = Ok(left);
        self.hard.extend(handles);
        Ok(())
    }

    /// A pool that can create a host will do as well as one that exists, if the pod can be replaced should that fail.
    fn try_require_counting_on_pools(&mut self, handles: &[Handle<'a>], reason: ExclusionReason) -> Result<(), String> {
        let outcome = self.try_require(handles, reason);
        if outcome.is_ok() || self.remaining.is_err() || !self.may_wait() || !self.stays_provisionable(handles) {
            return outcome;
        }
        self.steering.may_strand = true;
        self.remaining.iter_mut().for_each(HostSet::clear);
        self.hard.extend(handles);
        Ok(())
    }

    fn handle(&mut self, target: &Target<'a>, peers: &[Target<'a>]) -> Option<Handle<'a>> {
        let placement = &self.context.policy.placement;
        // ADAPTIVE promises to avoid the host, which a label that it is known to lack cannot do.
        let serves = |key: &&str| {
            placement.mode != PlacementMode::Adaptive || target.labels.is_none() || target.label(key).is_some()
        };
        let host_label = placement.host_label.as_deref().filter(serves);
        let handle = target.handle(host_label, self.context.inventory, peers);
        let warning = match (handle, host_label) {
            (None, _) => "is no valid name for a Node, so it cannot be avoided".into(),
            (_, Some(key)) if target.labels.is_some() && target.label(key).is_none() => {
                format!("lacks the label {key}, so it may not be avoided")
            }
            _ => return handle,
        };
        self.steering.warnings.push(format!("Host {} {warning}.", excerpt(target.name)));
        handle
    }

    fn require_all(&mut self, tried: &[Target<'a>]) {
        for target in tried {
            let Some(handle) = self.handle(target, tried) else { continue };
            self.hard.push(handle);
            self.steering.excluded_hosts.push(target.name.into());
            self.steering.tried_hosts.push(target.name.into());
            self.steering.may_strand = true;
        }
        if self.steering.excluded_hosts.is_empty() {
            return;
        }
        self.say(format!("Excluded the tried {}.", hosts(&self.steering.excluded_hosts)));
        if let Some(inventory) = self.context.inventory {
            let mut left = inventory.feasible(self.pod);
            left.intersect_with(&inventory.healthy);
            self.leave_out(&mut left, &self.hard);
            if left.is_clear() {
                self.steering
                    .warnings
                    .push("No healthy host that fits the pod remains, so it may stay Pending; use ADAPTIVE.".into());
            }
            self.remaining = self.remaining.clone().map(|_| left);
        }
        if self.under_karpenter
            && self.hard.iter().any(|handle| matches!(handle, Handle::Name(_) | Handle::Label(HOSTNAME, _)))
        {
            self.steering
                .warnings
                .push("Karpenter creates no host for a pod that requires a host's name; use ADAPTIVE.".into());
        }
    }

    fn keep_from(&mut self, targets: &[Target<'a>], group: Group) {
        let kind = group.adjective();
        let mut excluded = Vec::new();
        let mut avoided = Vec::new();
        let mut reason = None;
        let mode = self.context.policy.placement.mode;
        for target in targets {
            let Some(handle) = self.handle(target, targets) else { continue };
            // Only Karpenter's own hosts have a label whose exclusion it honours: cluster-autoscaler would copy it
            // to its template, and stop growing the group.
            let has_own_label =
                matches!(handle, Handle::Label(key, _) if key != HOSTNAME && target.label(key).is_some());
            let outcome = match mode {
                PlacementMode::Preferred => Err("the mode is PREFERRED".into()),
                _ if (self.under_karpenter || target.is_karpenters()) && !(has_own_label && target.is_karpenters()) => {
                    Err("Karpenter creates no host for a pod that requires a host's name".into())
                }
                _ if group == Group::Tried && has_own_label => {
                    self.try_require_counting_on_pools(&[handle], group.exclusion_reason(target))
                }
                _ => self.try_require(&[handle], group.exclusion_reason(target)),
            };
            if group == Group::Tried {
                self.steering.tried_hosts.push(target.name.into());
            }
            match outcome {
                Ok(()) => excluded.push(target.name),
                Err(_) if mode == PlacementMode::Required => {}
                Err(why) => {
                    self.soft_hosts.push(handle);
                    avoided.push(target.name);
                    reason.get_or_insert(why);
                }
            }
        }
        if !excluded.is_empty() {
            let left = match self.remaining.as_ref().map_or(0, |hosts| hosts.count_ones(..) as u64) {
                0 => "Karpenter to create a host".into(),
                left => count(left, "healthy host that fits", "healthy hosts that fit"),
            };
            self.say(format!("Excluded the {kind} {}, which leaves {left}.", hosts(&excluded)));
        }
        if let Some(reason) = reason {
            self.say(format!("The {kind} {} can only be avoided softly, because {reason}.", hosts(&avoided)));
        }
        self.steering.excluded_hosts.extend(excluded.into_iter().map(String::from));
        self.steering.avoided_hosts.extend(avoided.into_iter().map(String::from));
    }

    /// Only softly, since another pod answers for each of those failures.
    fn avoid_the_wave(&mut self) {
        if self.context.wave.is_empty() || self.context.policy.placement.mode == PlacementMode::Required {
            return;
        }
        let wave = naming::tried(Context { lineage: Some(self.context.wave), tried_hosts: &[], ..self.context });
        let mut avoided = Vec::new();
        for target in &wave {
            let mut named = self.steering.excluded_hosts.iter().chain(&self.steering.avoided_hosts);
            if named.all(|name| name != target.name)
                && let Some(handle) = self.handle(target, &wave)
            {
                self.soft_hosts.push(handle);
                avoided.push(target.name);
            }
        }
        if !avoided.is_empty() {
            self.say(format!(
                "Other pods of the step have just failed on {}, so that is avoided softly.",
                hosts(&avoided)
            ));
        }
        self.steering.avoided_hosts.extend(avoided.into_iter().map(String::from));
    }

    fn finish(mut self) -> Steering {
        self.steering.required = naming::term(&self.hard);
        if !self.soft_hosts.is_empty() {
            // Karpenter heeds only the first of the heaviest preferences, and a host that it creates is never a tried one.
            let place = if self.under_karpenter { self.steering.preferred.len() } else { 0 };
            self.steering.preferred.insert(place, naming::term(&self.soft_hosts));
        }
        self.steering
    }
}

fn hosts<T: AsRef<str>>(names: &[T]) -> String {
    format!("{} {}", if names.len() == 1 { "host" } else { "hosts" }, excerpt(&listing(names)))
}
