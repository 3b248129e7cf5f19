//! Steps away from whole groups of hosts: a zone or other domain that keeps failing, and spot hosts.

use std::collections::BTreeMap;

use super::{Context, ExclusionReason, Planner};
use crate::domain::Cause;
use crate::domain::PlacementMode;
use crate::domain::kube::{NodeSelector, SPOT_LABELS, is_spot};
use crate::domain::place::naming::{self, Handle, Target};
use crate::domain::text::count;

impl<'a> Planner<'a> {
    pub(super) fn avoid_domains(&mut self) {
        let Context { policy, inventory, .. } = self.context;
        let Some(step) = &policy.placement.avoid_domain else { return };
        let values: Vec<_> = naming::avoidable(self.context)
            .into_iter()
            .filter_map(|(_, host)| Target::of(host, inventory).label(&step.label))
            .collect();
        let mut failures = BTreeMap::<&str, u32>::new();
        for value in &values {
            *failures.entry(value).or_default() += 1;
        }
        let mut soft = Vec::new();
        for value in values {
            let Some(failures) = failures.remove(value).filter(|failures| *failures >= step.after) else { continue };
            let handle = Handle::Label(&step.label, value);
            let outcome = if policy.placement.mode == PlacementMode::Preferred {
                Err("the mode is PREFERRED".into())
            } else if self.under_karpenter && !self.stays_provisionable(&[handle]) {
                Err("Karpenter could then create no host".into())
            } else {
                self.try_require(&[handle], ExclusionReason::KnownBad)
            };
            let domain = format!("{}={value} had {}", step.label, count(failures, "failure", "failures"));
            match outcome {
                Ok(()) => self.say(format!("{domain}, and is excluded.")),
                Err(why) => {
                    self.say(format!("{domain}, and is avoided softly, because {why}."));
                    soft.push(handle);
                }
            }
        }
        self.prefer(&soft);
    }

    pub(super) fn leave_spot(&mut self) {
        let Context { policy, history, inventory, .. } = self.context;
        let engine_says_so = policy.engine.as_ref().is_some_and(|engine| engine.leaves_spot(&history.latest_tally()));
        let after = policy.remedies.leave_spot_after as usize;
        if after == 0 && !engine_says_so {
            return;
        }
        let lost = history.failures().filter(|attempt| attempt.cause().is_some_and(Cause::is_host_loss));
        let lost_on_spot: Vec<_> = lost
            .filter_map(|attempt| Target::of(attempt.observation.host(), inventory).labels)
            .filter(|labels| is_spot(labels))
            .collect();
        if !engine_says_so && lost_on_spot.len() < after {
            return;
        }
        // Only this cluster's keys: Karpenter makes up a value for a foreign one, and GKE Autopilot refuses it.
        let in_use = |(key, value): &(&str, &str)| {
            inventory.is_some_and(|inventory| inventory.uses_spot_label((key, value)))
                || lost_on_spot.iter().any(|labels| labels.get(key) == Some(value))
        };
        let handles: Vec<_> =
            SPOT_LABELS.into_iter().filter(in_use).map(|(key, value)| Handle::Label(key, value)).collect();
        if handles.is_empty() {
            return self.say("The step should leave spot hosts, but no known host is labelled as one.");
        }
        match self.try_require_counting_on_pools(&handles, ExclusionReason::KnownBad) {
            Ok(()) => self.say("Spot hosts kept going away, so a steady host is required; it costs more."),
            Err(why) => {
                self.prefer(&handles);
                self.say(format!("Spot hosts kept going away, but a steady host is only preferred, because {why}."));
            }
        }
    }

    /// Karpenter drops a pod's required terms, all but the last, before it drops a preference that no pool can meet.
    fn prefer(&mut self, handles: &[Handle<'a>]) {
        let may_lose_a_term =
            self.under_karpenter && self.pod.spec.required_terms().is_some_and(|terms| terms.len() > 1);
        if !handles.is_empty() && (!may_lose_a_term || self.stays_provisionable(handles)) {
            self.steering.preferred.push(naming::term(handles));
        }
    }

    pub(super) fn stays_provisionable(&self, handles: &[Handle<'a>]) -> bool {
        let added = naming::term(&[&self.hard, handles].concat());
        let mut spec = self.pod.spec.clone();
        match &mut spec.affinity.node_affinity.required {
            Some(selector) => {
                let terms = selector.node_selector_terms.iter_mut().filter(|term| !term.is_empty());
                terms.for_each(|term| term.match_expressions.extend(added.match_expressions.iter().cloned()));
            }
            none => *none = Some(NodeSelector { node_selector_terms: vec![added] }),
        }
        self.context.inventory.is_some_and(|inventory| inventory.can_provision(&spec))
    }
}
