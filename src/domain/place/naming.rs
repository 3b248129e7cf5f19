//! Which hosts to keep a pod from, and how a selector can name each.

use std::collections::{HashMap, HashSet};

use super::{Context, Inventory};
use crate::domain::history::{Attempt, Failure};
use crate::domain::kube::{HOSTNAME, NAME_FIELD, NODE_POOL, Requirement, StringMap, Term, is_dns_name, is_label_value};
use crate::domain::observe::{HostRecord, Qualifier};
use crate::domain::{Cause, Fault};

/// A host to keep the pod from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target<'a> {
    pub name: &'a str,
    /// From the inventory, or else from when it was tried.
    pub labels: Option<&'a StringMap>,
    /// A pod is better off waiting a while than running here.
    pub is_known_bad: bool,
}

/// What a selector says to leave a host out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handle<'a> {
    Label(&'a str, &'a str),
    Name(&'a str),
}

impl<'a> Target<'a> {
    pub(super) fn named(name: &'a str, inventory: Option<&'a Inventory>) -> Self {
        let labels = inventory.and_then(|inventory| inventory.host(name)).map(|host| &host.metadata.labels);
        Self { name, labels, is_known_bad: false }
    }

    pub(super) fn of(record: &'a HostRecord, inventory: Option<&'a Inventory>) -> Self {
        let current = Self::named(&record.name, inventory);
        Self { labels: current.labels.or(Some(&record.labels).filter(|labels| !labels.is_empty())), ..current }
    }

    pub(super) fn label(&self, key: &str) -> Option<&'a str> {
        self.labels?.get(key).filter(|value| !value.is_empty() && is_label_value(value))
    }

    pub(super) fn is_karpenters(&self) -> bool {
        self.label(NODE_POOL).is_some()
    }

    /// `None` for a name that no Node can have. `peers` are the other tried hosts.
    pub(super) fn handle(
        &self,
        host_label: Option<&'a str>,
        inventory: Option<&Inventory>,
        peers: &[Self],
    ) -> Option<Handle<'a>> {
        let by_label = match host_label {
            Some(key) => self
                .label(key)
                .or(Some(self.name).filter(|name| is_label_value(name)))
                .map(|value| Handle::Label(key, value)),
            None => self
                .label(HOSTNAME)
                .filter(|value| !self.shares(value, inventory, peers))
                .map(|value| Handle::Label(HOSTNAME, value)),
        };
        by_label.or_else(|| is_dns_name(self.name).then_some(Handle::Name(self.name)))
    }

    fn shares(&self, hostname: &str, inventory: Option<&Inventory>, peers: &[Self]) -> bool {
        match inventory {
            Some(inventory) => {
                inventory.index.count_labelled(HOSTNAME, hostname) > usize::from(inventory.host(self.name).is_some())
            }
            None => peers
                .iter()
                .any(|peer| peer.name != self.name && peer.labels.is_some_and(|l| l.get(HOSTNAME) == Some(hostname))),
        }
    }
}

/// The failures that count against hosts, newest first, each with one such host. A later success on a host clears it.
pub(super) fn avoidable(context: Context<'_>) -> Vec<(&Attempt, &HostRecord)> {
    let mut cleared = HashSet::new();
    let mut failing_ranks = HashSet::new();
    let mut failures = Vec::new();
    for attempt in context.attempts() {
        let observation = &attempt.observation;
        if observation.finding.as_ref().is_some_and(|finding| finding.qualifiers.contains(&Qualifier::FollowsItsRank)) {
            failing_ranks.insert(&observation.pod.rank);
        }
        match attempt.cause() {
            None => cleared.extend(observation.hosts().map(|host| &host.name)),
            Some(Cause::AppError) if failing_ranks.contains(&observation.pod.rank) => {}
            Some(cause) if context.policy.placement.avoids(cause) => {
                let mut seen = HashSet::new();
                let hosts = observation.hosts().filter(|host| !cleared.contains(&host.name) && seen.insert(&host.name));
                failures.extend(hosts.map(|host| (attempt, host)));
            }
            Some(_) => {}
        }
    }
    failures
}

/// The tried hosts, newest first and each once. Those that only the engine knows of count as newest.
pub(super) fn tried(context: Context<'_>) -> Vec<Target<'_>> {
    let Context { history, tried_hosts, inventory, policy, .. } = context;
    let mut stored = avoidable(context);
    stored.retain(|(attempt, host)| !is_reborn(attempt, host, inventory));
    let mut is_known_bad = HashMap::new();
    for (attempt, host) in &stored {
        let is_its_fault = attempt.answer.failure.as_ref().is_some_and(is_the_hosts_fault);
        is_known_bad.entry(host.name.as_str()).and_modify(|is_bad| *is_bad = true).or_insert(is_its_fault);
    }
    // Where a lineage is followed, the history's other failures say nothing of this pod.
    let reported: HashSet<_> = history
        .failures()
        .filter(|_| context.lineage.is_none())
        .flat_map(|attempt| attempt.observation.hosts())
        .map(|host| host.name.as_str())
        .collect();
    let unreported = tried_hosts.iter().rev().filter(|name| !name.is_empty() && !reported.contains(name.as_str()));
    let all = unreported
        .map(|name| Target::named(name, inventory))
        .chain(stored.into_iter().map(|(_, host)| Target::of(host, inventory)))
        .map(|target| Target { is_known_bad: is_known_bad.get(target.name) == Some(&true), ..target });
    let cap = match policy.placement.max_excluded_hosts {
        0 => usize::MAX,
        cap => cap as usize,
    };
    let mut seen = HashSet::new();
    all.filter(|target| seen.insert(target.name)).take(cap).collect()
}

fn is_the_hosts_fault(failure: &Failure) -> bool {
    let is_its_trouble = matches!(failure.cause, Cause::HostLost | Cause::HostShutdown | Cause::ImagePull);
    failure.fault == Fault::System && (is_its_trouble || failure.cause.is_the_hosts_own())
}

/// Another machine has taken the name since.
fn is_reborn(attempt: &Attempt, tried: &HostRecord, inventory: Option<&Inventory>) -> bool {
    let Some(current) = inventory.and_then(|inventory| inventory.host(&tried.name)).map(|host| &host.metadata) else {
        return false;
    };
    if tried.uid.is_empty() || current.uid.is_empty() {
        return current.creation_timestamp.is_some_and(|born| born > attempt.recorded_time);
    }
    tried.uid != current.uid
}

/// The requirements that leave out all of these: one `NotIn` for each key, and one for each name.
pub(super) fn term(handles: &[Handle<'_>]) -> Term {
    let mut term = Term::default();
    for handle in handles {
        match *handle {
            Handle::Name(name) => term.match_fields.push(Requirement::not_in(NAME_FIELD, [name])),
            Handle::Label(key, value) => {
                match term.match_expressions.iter_mut().find(|requirement| requirement.key == key) {
                    Some(requirement) if requirement.values.iter().any(|known| **known == *value) => {}
                    Some(requirement) => requirement.values.push(value.into()),
                    None => term.match_expressions.push(Requirement::not_in(key, [value])),
                }
            }
        }
    }
    term
}
