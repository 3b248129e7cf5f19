//! What the fleet knows and one step cannot: that a shared dependency is down, or that its host is quarantined.
//!
//! `fleet` recognises an [`Outage`] in the background, or an operator declares one. A verdict only looks at the
//! [`Incidents`] that its replica last read, and so waits for none of that.

mod register;
mod symptom;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::register::{Declaration, Outages};
pub use self::symptom::{Symptom, shape, telling_line};
use super::observe::Observation;
use super::time::{after, before, elapsed, minutes, scale};

/// While its end is unknown, a hold grows from the first of these to the second.
const FIRST_HOLD: Duration = minutes(5);
pub const LONGEST_HOLD: Duration = minutes(15);
/// An operator may end it sooner than was declared, of which a caller that waits does not hear.
const LONGEST_DECLARED_HOLD: Duration = minutes(60);
const FIRST_PROBE_AFTER: Duration = Duration::from_secs(30);
const BETWEEN_PROBES: Duration = Duration::from_secs(20);
/// Once it is over, held retries go at this pace, and all within these bounds.
const BETWEEN_RELEASES: Duration = Duration::from_millis(500);
const SHORTEST_RELEASE: Duration = Duration::from_secs(10);
const LONGEST_RELEASE: Duration = minutes(5);

/// A namespace, and a workload's name in it.
pub type WorkloadName = (String, String);

/// Its JSON form is a storage format: fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outage {
    pub name: String,
    /// `None` for a declared one, which covers every plain failure.
    pub symptom: Option<Symptom>,
    pub start: Timestamp,
    /// A declared one has it from the beginning.
    pub end: Option<Timestamp>,
    /// Those that it covers. A declared one with none covers all.
    pub namespaces: BTreeSet<String>,
    /// Those that have shown it, and whose passes therefore end it.
    pub workloads: BTreeSet<WorkloadName>,
    /// Those that were failing anyway, of which a quick exit says nothing new.
    pub exempt: BTreeSet<WorkloadName>,
    /// The most steps that were seen failing in it at one time.
    pub steps: u32,
    /// Who declared it, and why.
    pub actor: String,
    pub reason: String,
    /// Who ended it, if a person did.
    pub ended_by: Option<String>,
}

/// What one replica knows of one cluster.
#[derive(Clone, Debug, Default)]
pub struct Incidents {
    pub outages: Arc<Outages>,
    /// By host.
    pub quarantines: HashMap<String, Quarantine>,
}

#[derive(Clone, Debug, Default)]
pub struct Quarantine {
    /// Set if it holds for this namespace only.
    pub namespace: Option<String>,
    pub until: Option<Timestamp>,
}

impl Incidents {
    pub fn is_quarantined(&self, host: &str, namespace: &str, now: Timestamp) -> bool {
        self.quarantines.get(host).is_some_and(|quarantine| {
            quarantine.namespace.as_ref().is_none_or(|only| only == namespace)
                && quarantine.until.is_none_or(|until| now < until)
        })
    }
}

impl Outage {
    pub fn is_open(&self, now: Timestamp) -> bool {
        self.start <= now && !self.has_ended(now)
    }

    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.end.is_some_and(|end| end <= now)
    }

    pub fn reaches(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace) || (self.symptom.is_none() && self.namespaces.is_empty())
    }

    /// Whether a plain failure is one of its own. `ended` is by the server's clock.
    pub fn covers(&self, namespace: &str, observation: &Observation, ended: Timestamp) -> bool {
        let began = before(ended, observation.run_time());
        let is_exempt = || self.exempt.contains(&(namespace.into(), observation.workload.clone()));
        self.start <= ended
            && !self.has_ended(began)
            && self.reaches(namespace)
            && (self.symptom.is_none() || (self.symptom == Symptom::of(observation) && !is_exempt()))
    }

    /// How long to hold the retry of an attempt that ended then. `draw`, from 0 to 1, is the step's place in the queue.
    ///
    /// The first few go soon and one by one, as probes. All the rest are due within a bound, whether or not any probe
    /// comes back. Both grow with its age, so that a step's system budget lasts for about two hours.
    pub fn hold(&self, ended: Timestamp, draw: f64) -> Duration {
        if let Some(release) = self.release(draw) {
            return elapsed(ended, release).min(LONGEST_DECLARED_HOLD);
        }
        let age = elapsed(self.start, ended);
        let as_a_probe = scale(BETWEEN_PROBES.max(age / 10), f64::from(self.steps) * draw);
        let bound = scale(age.saturating_mul(2).clamp(FIRST_HOLD, LONGEST_HOLD), 0.5 + draw / 2.0);
        as_a_probe.saturating_add(FIRST_PROBE_AFTER.max(age / 4)).min(bound)
    }

    /// When a held retry may go, once the end is known.
    pub fn release(&self, draw: f64) -> Option<Timestamp> {
        let all = BETWEEN_RELEASES.saturating_mul(self.steps).clamp(SHORTEST_RELEASE, LONGEST_RELEASE);
        Some(after(self.end?, scale(all, draw)))
    }

    /// A sentence without its full stop.
    pub fn summary(&self) -> String {
        match &self.symptom {
            Some(symptom) => format!("Workloads that usually pass fail {symptom}"),
            None if self.reason.is_empty() => "An operator declared it".into(),
            None => format!("An operator declared it: {}", self.reason.trim_end_matches('.')),
        }
    }

    /// As one namespace may see it.
    pub fn within(mut self, namespace: &str) -> Self {
        self.namespaces.retain(|other| other == namespace);
        self.workloads.retain(|(other, _)| other == namespace);
        self.exempt.clear();
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::testing::NOON;

    fn holds(outage: &Outage, age: Duration) -> Vec<Duration> {
        let place = |number| f64::from(number) / f64::from(outage.steps);
        (0..outage.steps).map(|number| outage.hold(after(NOON, age), place(number))).collect()
    }

    #[test]
    fn a_few_go_as_probes_and_every_hold_is_bounded() {
        let outage = Outage { start: NOON, steps: 1000, ..Outage::default() };
        let early = holds(&outage, minutes(1));
        assert_eq!(early.iter().filter(|hold| **hold < minutes(2)).count(), 5);
        assert!(early.iter().all(|hold| (FIRST_PROBE_AFTER..=FIRST_HOLD).contains(hold)));
        assert!(holds(&outage, minutes(10_000)).iter().all(|hold| *hold <= LONGEST_HOLD));
    }

    #[test]
    fn the_rest_go_gradually_once_it_is_over() {
        let outage = Outage { start: NOON, end: Some(after(NOON, minutes(10))), steps: 240, ..Outage::default() };
        let holds = holds(&outage, minutes(9));
        assert_eq!((holds[0], holds[120]), (minutes(1), minutes(2)));
        assert_eq!(outage.hold(after(NOON, minutes(13)), 0.99), Duration::ZERO);
    }
}
