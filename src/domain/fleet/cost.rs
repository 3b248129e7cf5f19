//! What attempts took of a cluster: time, and what their pods had requested over that time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::observe::Observation;
use crate::domain::time::{elapsed, minutes};

/// A caller can claim any requests. This is millions of hours, and keeps every sum within 64 bits.
const MAX_SECONDS: f64 = (1u64 << 36) as f64;
const GIBIBYTE: f64 = (1u64 << 30) as f64;
/// A report that claims to be later than this has a wrong clock, or is an example.
const LATEST_REPORT: Duration = minutes(30 * 24 * 60);
const RANKED: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub run_time: Duration,
    /// For a host.
    pub wait: Duration,
    pub cpu_seconds: u64,
    pub memory_gib_seconds: u64,
    pub gpu_seconds: u64,
}

/// A host, a workload or a namespace, with its failures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offender {
    /// A workload's.
    pub namespace: String,
    pub name: String,
    pub failures: u64,
    pub lost: Cost,
}

impl Cost {
    pub fn of(observation: &Observation) -> Self {
        let run_time = observation.run_time();
        let requests = observation.requests();
        let over_its_run = |amount: f64| (amount * run_time.as_secs_f64()).round().min(MAX_SECONDS) as u64;
        let placed = observation.start_time.unwrap_or(observation.finish_time);
        Self {
            run_time,
            wait: observation.creation_time.map(|created| elapsed(created, placed)).unwrap_or_default(),
            cpu_seconds: over_its_run(requests.cpu_millis as f64 / 1000.0),
            memory_gib_seconds: over_its_run(requests.memory_bytes as f64 / GIBIBYTE),
            gpu_seconds: over_its_run(requests.gpus as f64),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            run_time: self.run_time.saturating_add(other.run_time),
            wait: self.wait.saturating_add(other.wait),
            cpu_seconds: self.cpu_seconds.saturating_add(other.cpu_seconds),
            memory_gib_seconds: self.memory_gib_seconds.saturating_add(other.memory_gib_seconds),
            gpu_seconds: self.gpu_seconds.saturating_add(other.gpu_seconds),
        }
    }

    /// Of GPUs, CPUs and GiB of memory.
    pub fn hours(self) -> [f64; 3] {
        [self.gpu_seconds, self.cpu_seconds, self.memory_gib_seconds].map(|seconds| seconds as f64 / 3600.0)
    }
}

/// When lists and reports take an attempt to have ended. `recorded` is by the server's clock.
pub fn end_time(observation: &Observation, recorded: Timestamp) -> Timestamp {
    let finish = observation.finish_time.min(recorded);
    if elapsed(finish, recorded) > LATEST_REPORT { recorded } else { finish }
}

/// The first few of some offenders, and the sum of the rest.
#[derive(Clone, Debug, Default)]
pub struct Ranking {
    pub top: Vec<Offender>,
    pub others: usize,
    /// It has no name.
    pub rest: Offender,
}

impl Offender {
    pub fn add(&mut self, other: &Self) {
        self.failures += other.failures;
        self.lost = self.lost.plus(other.lost);
    }
}

impl Ranking {
    pub fn total(&self) -> Offender {
        let mut total = self.rest.clone();
        self.top.iter().for_each(|offender| total.add(offender));
        total
    }
}

pub fn most_failing(offenders: &[Offender]) -> Ranking {
    rank(offenders, |offender| offender.failures)
}

/// No price is known, so the dearest resource decides.
pub fn costliest(offenders: &[Offender]) -> Ranking {
    rank(offenders, |Offender { lost, .. }| {
        (lost.gpu_seconds, lost.cpu_seconds, lost.memory_gib_seconds, lost.run_time)
    })
}

fn rank<K: Ord>(offenders: &[Offender], measure: impl Fn(&Offender) -> K) -> Ranking {
    let mut ranked: Vec<_> = offenders.iter().collect();
    ranked.sort_by_key(|offender| (Reverse(measure(offender)), &offender.name, &offender.namespace));
    let others = ranked.split_off(RANKED.min(ranked.len()));
    let mut rest = Offender::default();
    others.iter().for_each(|offender| rest.add(offender));
    Ranking { top: ranked.into_iter().cloned().collect(), others: others.len(), rest }
}

pub fn sum_by_namespace(workloads: &[Offender]) -> Vec<Offender> {
    let mut sums = BTreeMap::<&str, Offender>::new();
    for workload in workloads {
        let sum = sums.entry(&workload.namespace).or_default();
        sum.name.clone_from(&workload.namespace);
        sum.add(workload);
    }
    sums.into_values().collect()
}
