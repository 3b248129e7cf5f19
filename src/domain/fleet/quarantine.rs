//! One cluster's marked hosts. The ledger is stored whole and replaced only if unchanged, so its caps hold when
//! replicas race. Its JSON form is a storage format: fields may only be added.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Accusation, Strike};
use crate::domain::kube::Host;
use crate::domain::outage::Quarantine;
use crate::domain::place::Inventory;
use crate::domain::time::{after, elapsed, minutes, scale};
use crate::domain::vocabulary::vocabulary;

const FORGIVEN_AFTER: Duration = minutes(24 * 60);
/// Five new quarantines in 30 minutes, with a burst of ten.
const PACE: Duration = minutes(6);
const BURST: u32 = 10;
const MAX_HELD_BACK: usize = 100;
const EVIDENCE_KEPT_FOR: Duration = minutes(7 * 24 * 60);
const MAX_ENDED: usize = 100;

vocabulary! {
    HostState "HOST_STATE_" {
        Healthy = 1 "HEALTHY",
        Suspect = 2 "SUSPECT",
        Quarantined = 3 "QUARANTINED",
    }
}

/// How long a host stays out. Each repeat without a clean day between is `growth` times as long.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub first: Duration,
    pub growth: f64,
    pub longest: Duration,
}

impl Default for Terms {
    fn default() -> Self {
        Self { first: minutes(10), growth: 2.0, longest: minutes(4 * 60) }
    }
}

/// What the server does with the evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Off,
    Observe,
    Enforce,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    marks: BTreeMap<String, Mark>,
    released: BTreeMap<String, Release>,
    /// Each host's last mark, with `until` as when it ended.
    ended: BTreeMap<String, Mark>,
    /// When the allowance for new quarantines will be whole again.
    rested_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    pub since: Timestamp,
    /// `None` until an operator releases it.
    pub until: Option<Timestamp>,
    pub namespace: Option<String>,
    pub strikes: Vec<Strike>,
    /// The operator's reason, for a mark made by hand.
    pub by_hand: Option<String>,
    /// Who made it; empty for a mark from before that was kept.
    pub actor: String,
    /// Why a convicted host stays in service.
    pub held_back: Option<String>,
    uid: String,
    boot_id: String,
    pool: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Release {
    time: Timestamp,
    /// Terms served without a clean day between them.
    terms: u32,
}

impl Mark {
    fn new(host: Option<&Host>, now: Timestamp) -> Self {
        let mut mark = Self { since: now, ..Self::default() };
        if let Some(host) = host {
            mark.uid = host.metadata.uid.clone();
            mark.boot_id = host.status.node_info.boot_id.clone();
            mark.pool = host.pool().into();
        }
        mark
    }

    pub fn state(&self, enforcement: Enforcement) -> HostState {
        let is_enforced = self.by_hand.is_some() || (enforcement == Enforcement::Enforce && self.held_back.is_none());
        if is_enforced { HostState::Quarantined } else { HostState::Suspect }
    }

    pub fn explanation(&self, enforcement: Enforcement) -> String {
        if let Some(reason) = &self.by_hand {
            let why = if reason.is_empty() { ".".into() } else { format!(": {reason}") };
            return format!("An operator quarantined it{why}");
        }
        let effect = match (&self.held_back, enforcement) {
            (Some(why), _) => format!("It stays in service, because {why}; look for a fault in the pool or its image."),
            (None, Enforcement::Enforce) => "New pods are steered away; have it checked.".into(),
            (None, _) => "It is only marked; have it checked, or run with --quarantine enforce.".into(),
        };
        format!("{}. {effect}", self.grounds())
    }

    /// For a mark that has ended.
    pub fn release_explanation(&self) -> String {
        let grounds = if self.by_hand.is_some() { self.explanation(Enforcement::Enforce) } else { self.grounds() };
        format!("Its mark has ended. {}.", grounds.trim_end_matches('.'))
    }

    fn grounds(&self) -> String {
        if self.strikes.iter().all(|strike| strike.is_of_hardware) {
            format!("{} attempts failed here with faults of its hardware", self.strikes.len())
        } else {
            format!("{} steps in a row failed here that mostly succeed on other hosts", self.strikes.len())
        }
    }

    /// A new machine, or for an automatic mark a reboot, ends it early.
    fn holds(&self, host: Option<&Host>, now: Timestamp) -> bool {
        let differ = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        let is_renewed = host.is_some_and(|host| {
            differ(&self.uid, &host.metadata.uid)
                || (self.by_hand.is_none() && differ(&self.boot_id, &host.status.node_info.boot_id))
        });
        !is_renewed && self.until.is_none_or(|until| now < until)
    }
}

impl Ledger {
    /// The marks that hold now, whether or not `tidy` has run.
    pub fn marks<'a>(
        &'a self,
        inventory: Option<&'a Inventory>,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a String, &'a Mark)> {
        self.marks.iter().filter(move |(name, mark)| mark.holds(host_in(inventory, name), now))
    }

    /// Each host's last mark that has ended within a week, as of the last `tidy`.
    pub fn ended(&self) -> impl Iterator<Item = (&String, &Mark)> {
        self.ended.iter()
    }

    fn end(&mut self, name: &str, mark: Mark, time: Timestamp) {
        self.ended.insert(name.into(), Mark { until: Some(time), ..mark });
        if self.ended.len() > MAX_ENDED
            && let Some((oldest, _)) = self.ended.iter().min_by_key(|(_, mark)| mark.until)
        {
            self.ended.remove(&oldest.clone());
        }
    }

    /// The hosts to keep this namespace's pods from.
    pub fn quarantined(
        &self,
        namespace: &str,
        enforcement: Enforcement,
        inventory: Option<&Inventory>,
        now: Timestamp,
    ) -> Vec<String> {
        let applies = |mark: &Mark| {
            mark.state(enforcement) == HostState::Quarantined
                && mark.namespace.as_ref().is_none_or(|only| only == namespace)
        };
        self.marks(inventory, now)
            .filter(|(_, mark)| enforcement != Enforcement::Off && applies(mark))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// As a verdict needs them.
    pub fn quarantines(&self, enforcement: Enforcement) -> HashMap<String, Quarantine> {
        let enforced = self.marks.iter().filter(|(_, mark)| mark.state(enforcement) == HostState::Quarantined);
        let terms = |mark: &Mark| Quarantine { namespace: mark.namespace.clone(), until: mark.until };
        enforced.filter(|_| enforcement != Enforcement::Off).map(|(name, mark)| (name.clone(), terms(mark))).collect()
    }

    /// Out for every namespace. A host that is out for one can still be convicted by the others.
    pub(super) fn is_out(&self, host: &str) -> bool {
        self.marks.get(host).is_some_and(|mark| mark.held_back.is_none() && mark.namespace.is_none())
    }

    pub(super) fn released_at(&self, host: &str) -> Option<Timestamp> {
        self.released.get(host).map(|release| release.time)
    }

    /// Releases the hosts whose marks no longer hold.
    pub fn tidy(&mut self, inventory: Option<&Inventory>, now: Timestamp) {
        for (name, mark) in
            self.marks.extract_if(.., |name, mark| !mark.holds(host_in(inventory, name), now)).collect::<Vec<_>>()
        {
            if mark.held_back.is_none() {
                let served = mark.until.filter(|until| *until <= now && mark.by_hand.is_none());
                let terms = served.map_or(0, |_| self.terms_served(&name).saturating_add(1));
                self.released.insert(name.clone(), Release { time: served.unwrap_or(now), terms });
            }
            let time = mark.until.map_or(now, |until| until.min(now));
            self.end(&name, mark, time);
        }
        self.ended.retain(|_, mark| mark.until.is_some_and(|until| elapsed(until, now) < EVIDENCE_KEPT_FOR));
        self.released.retain(|_, release| elapsed(release.time, now) < FORGIVEN_AFTER);
    }

    fn terms_served(&self, host: &str) -> u32 {
        self.released.get(host).map_or(0, |release| release.terms)
    }

    /// Without an inventory, the `hosts_seen` at work count as one pool.
    pub fn convict(
        &mut self,
        accusation: Accusation,
        terms: Terms,
        inventory: Option<&Inventory>,
        hosts_seen: usize,
        now: Timestamp,
    ) {
        let Accusation { host: name, uid, namespace, strikes } = accusation;
        let mut mark = Mark { namespace, strikes, ..Mark::new(host_in(inventory, &name), now) };
        if mark.uid.is_empty() {
            mark.uid = uid;
        } else if !uid.is_empty() && uid != mark.uid {
            return;
        }
        if self.released_at(&name).is_some_and(|released| mark.strikes.iter().any(|strike| strike.time <= released)) {
            return;
        }
        let standing = self.marks.get(&name).filter(|standing| standing.held_back.is_none());
        if let Some(standing) = standing {
            if standing.namespace.is_none() || standing.namespace == mark.namespace {
                return;
            }
            // Two namespaces have each convicted it.
            mark.namespace = None;
        }
        mark.held_back = self.objection(&mark, inventory, hosts_seen, now).map(String::from);
        if mark.held_back.is_some() {
            let held_back = self.marks.values().filter(|mark| mark.held_back.is_some()).count();
            if self.marks.contains_key(&name) || held_back >= MAX_HELD_BACK {
                return;
            }
        } else if mark.namespace.is_none() {
            self.rested_at = after(self.rested_at.max(now), PACE);
        }
        mark.until =
            Some(after(now, scale(terms.first, terms.growth.powf(self.terms_served(&name).into())).min(terms.longest)));
        self.marks.insert(name, mark);
    }

    /// One namespace's marks count only towards its own caps, so that it cannot use up those of the rest.
    fn objection(
        &self,
        new: &Mark,
        inventory: Option<&Inventory>,
        hosts_seen: usize,
        now: Timestamp,
    ) -> Option<&'static str> {
        let pool = new.pool.as_str();
        let is_taken = |mark: &&Mark| {
            mark.held_back.is_none()
                && mark.pool == pool
                && (mark.namespace.is_none() || mark.namespace == new.namespace)
        };
        // A mark made by hand outlives its host.
        let exists = |name: &str| inventory.is_none_or(|inventory| inventory.host(name).is_some());
        let taken = self.marks.iter().filter(|(name, mark)| exists(name) && is_taken(mark)).count();
        let (size, usable) = inventory.map_or((hosts_seen, hosts_seen.saturating_sub(taken)), |inventory| {
            let members = || inventory.contents().hosts.iter().filter(|host| host.pool() == pool);
            (
                members().count(),
                members().filter(|host| host.is_healthy() && !self.marks.get(host.name()).iter().any(is_taken)).count(),
            )
        });
        if taken >= (size / 10).max(1) {
            Some("a tenth of its pool is already out")
        } else if usable <= 1 {
            Some("it is its pool's last usable host")
        } else if new.namespace.is_none() && elapsed(now, self.rested_at) > PACE * (BURST - 1) {
            Some("too many hosts were convicted lately")
        } else {
            None
        }
    }

    /// No cap binds an operator, though the mark counts towards it.
    pub fn quarantine(
        &mut self,
        name: &str,
        actor: &str,
        reason: &str,
        term: Option<Duration>,
        inventory: Option<&Inventory>,
        now: Timestamp,
    ) -> Mark {
        let strikes = self.marks.remove(name).map(|mark| mark.strikes).unwrap_or_default();
        let mark = Mark {
            by_hand: Some(reason.into()),
            actor: actor.into(),
            until: term.map(|term| after(now, term)),
            strikes,
            ..Mark::new(host_in(inventory, name), now)
        };
        self.marks.insert(name.into(), mark.clone());
        mark
    }

    /// Returns whether the host was marked. Its failures so far no longer count.
    pub fn release(&mut self, name: &str, now: Timestamp) -> bool {
        let Some(mark) = self.marks.remove(name) else { return false };
        self.released.insert(name.into(), Release { time: now, terms: 0 });
        self.end(name, mark, now);
        true
    }
}

fn host_in<'a>(inventory: Option<&'a Inventory>, name: &str) -> Option<&'a Host> {
    inventory?.host(name)
}
