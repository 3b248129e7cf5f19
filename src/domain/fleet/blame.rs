//! Blame by surprise: a failure counts against a host as much as it is unusual for that workload elsewhere.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::window::{FailedSample, HostWindow, Sample};
use super::{Ledger, Window};
use crate::domain::history::Attempt;
use crate::domain::key::Id;
use crate::domain::time::{before, minutes};
use crate::domain::{Cause, Fault};

pub(super) const STREAK_SPAN: Duration = minutes(30);
const BASELINE_LEAD: Duration = minutes(5);
/// No single failure is conclusive, however reliable its workload.
const LEAST_FAILURE_RATE: f64 = 0.02;
pub(super) const MAX_STRIKES: usize = 10;
/// The failures that must remain without any one namespace's, for a host to be blamed for all.
const INDEPENDENT_STRIKES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub failures: usize,
    pub weight: f64,
    /// A streak over this many workloads needs no witness of the same workload: they do not all break at once, so a
    /// later success of any workload on another host rules out a shared outage.
    pub diverse_workloads: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { failures: 3, weight: 5.0, diverse_workloads: 3 }
    }
}

#[derive(Clone, Debug)]
pub struct Accusation {
    pub host: String,
    pub uid: String,
    /// Set if the case rests on this namespace, whose pods or token could have made up any failure.
    pub namespace: Option<String>,
    pub strikes: Vec<Strike>,
}

/// A failure that counted. It is stored with the mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strike {
    pub namespace: String,
    pub workflow: String,
    pub node: String,
    pub workload: String,
    pub cause: Cause,
    pub time: Timestamp,
    /// The workload's estimated failure rate on other hosts.
    pub rate_elsewhere: f64,
    /// A host on which a step succeeded afterwards.
    pub witness: String,
    #[serde(default)]
    pub is_of_hardware: bool,
}

impl Strike {
    /// Without a witness. `None` for a success.
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        let FailedSample { cause, namespace, workflow, node, workload, is_of_hardware, .. } =
            sample.failed.as_deref()?.clone();
        let witness = String::new();
        Some(Self {
            namespace,
            workflow,
            node,
            workload,
            cause,
            time: sample.end,
            rate_elsewhere: 0.0,
            witness,
            is_of_hardware,
        })
    }

    pub fn weight(&self) -> f64 {
        -self.rate_elsewhere.max(LEAST_FAILURE_RATE).log10()
    }
}

impl Accusation {
    pub fn weight(&self) -> f64 {
        self.strikes.iter().map(Strike::weight).sum()
    }
}

/// Plain exits count, because a broken mount or driver looks like the user's error.
pub(super) fn may_be_the_hosts(attempt: &Attempt) -> bool {
    let Some(failure) = &attempt.answer.failure else { return false };
    match failure.cause {
        // As with any other, it counts only once the same workload has passed elsewhere.
        _ if attempt.answer.second_opinion.is_some() => true,
        Cause::AppError | Cause::Unknown | Cause::HostFault | Cause::HostPressure => true,
        Cause::ImagePull => failure.fault == Fault::System,
        Cause::HostRejected => !attempt.observation.host().was_new,
        _ => false,
    }
}

/// The hosts that the evidence convicts and that are not already out, worst first.
pub fn accuse(window: &Window, ledger: &Ledger, thresholds: Thresholds, now: Timestamp) -> Vec<Accusation> {
    let mut peers = None;
    let mut accusations = Vec::new();
    for (host, seen) in window.hosts.iter().filter(|(host, _)| !ledger.is_out(host)) {
        let since = before(now, STREAK_SPAN).max(ledger.released_at(host).unwrap_or(Timestamp::MIN));
        // Kept apart, so that CPU pods' successes cannot hide a dead GPU.
        let streaks = [false, true].map(|gpu| streak(seen, gpu, since));
        let strikes = streaks.iter().filter(|streak| streak.len() >= thresholds.failures).find_map(|streak| {
            let strikes = peers.get_or_insert_with(|| Peers::new(window, ledger)).weigh(host, streak, thresholds);
            (strikes.len() >= thresholds.failures
                && strikes.iter().take(MAX_STRIKES).map(Strike::weight).sum::<f64>() >= thresholds.weight)
                .then_some(strikes)
        });
        let Some(mut strikes) = strikes else { continue };
        let namespace = sole_witness(&strikes);
        strikes.truncate(MAX_STRIKES);
        accusations.push(Accusation { host: host.clone(), uid: seen.uid.clone(), namespace, strikes });
    }
    accusations.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
    accusations
}

pub(super) fn sole_witness(strikes: &[Strike]) -> Option<String> {
    let mut by_namespace = BTreeMap::<&str, usize>::new();
    for strike in strikes {
        *by_namespace.entry(&strike.namespace).or_default() += 1;
    }
    let (namespace, own) = by_namespace.into_iter().max_by_key(|(_, own)| *own)?;
    (strikes.len() - own < INDEPENDENT_STRIKES).then(|| namespace.into())
}

/// The host's failures that started after its latest success did, one for each step, oldest first.
fn streak(host: &HostWindow, gpu: bool, since: Timestamp) -> Vec<&Sample> {
    let alike = || host.seen.iter().filter(move |seen| seen.uses_gpu == gpu);
    let last_success = alike().filter(|seen| seen.failed.is_none()).map(|seen| seen.start).max();
    let mut steps = HashSet::new();
    alike()
        .filter(|seen| {
            seen.failed.is_some() && seen.end > since && Some(seen.start) > last_success && steps.insert(seen.step)
        })
        .collect()
}

/// What the hosts that are in service have seen, by workload.
struct Peers<'a> {
    attempts: HashMap<Id, Vec<(&'a str, &'a Sample)>>,
    witnesses: HashMap<Id, Witnesses<'a>>,
    any_witness: Witnesses<'a>,
    /// For a workload, since a minute.
    baselines: HashMap<(Id, i64), Baseline<'a>>,
}

/// Each host's failure fraction, and their sum.
#[derive(Default)]
struct Baseline<'a> {
    fractions: HashMap<&'a str, f64>,
    sum: f64,
}

/// The latest successes of two different hosts, so that one is always another's than the accused's.
#[derive(Default)]
struct Witnesses<'a>(Vec<(Timestamp, &'a str)>);

impl<'a> Witnesses<'a> {
    fn add(&mut self, end: Timestamp, host: &'a str) {
        self.0.push((end, host));
        self.0.sort_unstable_by(|a, b| b.cmp(a));
        let latest = self.0[0];
        self.0.retain(|entry| *entry == latest || entry.1 != latest.1);
        self.0.dedup();
        self.0.truncate(2);
    }

    fn after(&self, time: Timestamp, accused: &str) -> Option<&'a str> {
        self.0.iter().find(|(end, host)| *end > time && *host != accused).map(|(_, host)| *host)
    }
}

impl<'a> Peers<'a> {
    fn new(window: &'a Window, ledger: &Ledger) -> Self {
        let mut peers = Self {
            attempts: HashMap::new(),
            witnesses: HashMap::new(),
            any_witness: Witnesses::default(),
            baselines: HashMap::new(),
        };
        for (host, seen) in window.hosts.iter().filter(|(host, _)| !ledger.is_out(host)) {
            for seen in &seen.seen {
                peers.attempts.entry(seen.workload).or_default().push((host, seen));
                if seen.failed.is_none() {
                    peers.witnesses.entry(seen.workload).or_default().add(seen.end, host);
                    peers.any_witness.add(seen.end, host);
                }
            }
        }
        peers
    }

    fn weigh(&mut self, host: &str, streak: &[&Sample], thresholds: Thresholds) -> Vec<Strike> {
        let is_diverse =
            streak.iter().map(|seen| seen.workload).collect::<HashSet<_>>().len() >= thresholds.diverse_workloads;
        let strikes = streak.iter().filter_map(|seen| {
            let same_workload = self.witnesses.get(&seen.workload)?.after(seen.end, host);
            let witness = same_workload.or_else(|| self.any_witness.after(seen.end, host).filter(|_| is_diverse))?;
            let rate_elsewhere = self.rate_elsewhere(host, seen);
            (rate_elsewhere < 0.5).then_some(Strike { rate_elsewhere, witness: witness.into(), ..Strike::of(seen)? })
        });
        strikes.collect()
    }

    /// Averaged over hosts, not attempts, so that one black hole's many failures cannot hide another.
    fn rate_elsewhere(&mut self, accused: &str, failure: &Sample) -> f64 {
        let minute = before(failure.end, BASELINE_LEAD).as_second() / 60;
        let baseline = self.baselines.entry((failure.workload, minute)).or_insert_with(|| {
            let recent = self
                .attempts
                .get(&failure.workload)
                .into_iter()
                .flatten()
                .filter(|(_, seen)| seen.end.as_second() / 60 >= minute);
            let recent: Vec<_> = recent.collect();
            let mut baseline = Baseline::default();
            for of_one_host in recent.chunk_by(|a, b| a.0 == b.0) {
                let failures = of_one_host.iter().filter(|(_, sample)| sample.failed.is_some()).count();
                let fraction = failures as f64 / of_one_host.len() as f64;
                baseline.fractions.insert(of_one_host[0].0, fraction);
                baseline.sum += fraction;
            }
            baseline
        });
        let own = baseline.fractions.get(accused);
        let other_hosts = baseline.fractions.len() - usize::from(own.is_some());
        // One more host that fails half its attempts is assumed, so that few hosts give no certainty.
        (baseline.sum - own.copied().unwrap_or(0.0) + 0.5) / (other_hosts as f64 + 1.0)
    }
}
