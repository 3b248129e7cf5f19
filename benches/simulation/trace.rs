//! The bad-host rule on a trace of real hosts' faults, each taken for a black hole. Times are seconds.
//!
//! A year is too long to run pod by pod, so pods are only run while a faulty host is in service, and shortly before.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use retryd::internals::domain::fleet::{Category, Enforcement, Ledger, Sample, Terms, Thresholds, Window, accuse};
use retryd::internals::domain::observe::Observation;
use retryd::internals::domain::time::minutes;
use retryd::internals::domain::{Cause, Fault, NodeKey};
use serde::Deserialize;

use crate::real::{numbers, time};
use crate::scenario::WORKLOADS;

const HOSTS: usize = 400;
const POOL: usize = 50;
const CAP: usize = POOL / 10;
const HOUR: u64 = 3600;
const TICK: u64 = 5;
const WARM_UP: u64 = 300;
/// These two are the black hole scenario's, for each second: steps that end in a pool, and crashes on its bad host.
const ENDS: f64 = 0.4;
const CRASHES: f64 = 0.09;
const CHANCE_OF_ERROR: f64 = 0.02;

#[derive(Deserialize)]
struct Event {
    node_id: String,
    /// In days.
    event_time: f64,
    event_type: String,
}

struct Breakdown {
    host: usize,
    time: Range<u64>,
}

#[derive(Clone, Copy)]
enum Rule {
    Plain,
    /// Out for so long, once three steps have failed there and then passed elsewhere.
    Confirmed(u64),
    Retryd(Terms),
}

#[derive(Default)]
struct Outcome {
    attempts_lost: f64,
    /// Those of them while as many hosts were out as the cap allows.
    lost_at_the_cap: f64,
    healthy_seconds_held: u64,
}

/// One pool under one rule.
struct Pool<'a> {
    faults: Vec<&'a Breakdown>,
    rule: Rule,
    luck: Rng,
    steps: usize,
    out_until: BTreeMap<usize, u64>,
    /// Under `Confirmed`: when the retry of each of a host's crashes will have passed.
    confirmations: HashMap<usize, Vec<u64>>,
    window: Window,
    ledger: Ledger,
}

pub fn print_table(path: &str) {
    let faults = read(path);
    let terms = |first, growth, longest: u64| {
        Rule::Retryd(Terms { first: minutes(first), growth, longest: minutes(60 * longest) })
    };
    let rules = [
        ("plain retry", Rule::Plain),
        ("Spark-style: out for 1 h", Rule::Confirmed(HOUR)),
        ("Hadoop-style: out for 24 h", Rule::Confirmed(24 * HOUR)),
        ("retryd: 10 min times 2 up to 4 h", terms(10, 2.0, 4)),
        ("retryd: 10 min times 2 up to 24 h", terms(10, 2.0, 24)),
        ("retryd: 10 min times 1.5 up to 8 h", terms(10, 1.5, 8)),
        ("retryd: 10 min times 1.25 up to 8 h", terms(10, 1.25, 8)),
    ];
    println!("Pools,Rule,Attempts lost,Of those at the cap,Healthy host-hours held");
    for (title, pools) in [("1 to 4", 0..4), ("5 to 8", 4..8)] {
        for (name, rule) in rules {
            let outcomes: Vec<_> = std::thread::scope(|scope| {
                let faults = &faults;
                let threads: Vec<_> =
                    pools.clone().map(|pool| scope.spawn(move || Pool::new(faults, pool, rule).run())).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            let lost: f64 = outcomes.iter().map(|outcome| outcome.attempts_lost).sum();
            let at_the_cap: f64 = outcomes.iter().map(|outcome| outcome.lost_at_the_cap).sum();
            let held: u64 = outcomes.iter().map(|outcome| outcome.healthy_seconds_held).sum();
            println!("{title},{name},{lost:.0},{at_the_cap:.0},{}", held / HOUR);
        }
    }
}

/// Hosts are dealt to the pools in the order of their ids, which are random.
fn read(path: &str) -> Vec<Breakdown> {
    let events: Vec<Event> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let ids: BTreeSet<_> = events.iter().map(|event| &event.node_id).collect();
    let mut faults = Vec::new();
    for (host, id) in ids.into_iter().enumerate() {
        let times = |kind: &'static str| {
            let of_it = events.iter().filter(move |event| event.node_id == *id && event.event_type == kind);
            of_it.map(|event| (event.event_time * 24.0 * HOUR as f64) as u64)
        };
        faults.extend(
            times("fault_start").zip(times("fault_end")).map(|(start, end)| Breakdown { host, time: start..end }),
        );
    }
    faults
}

impl<'a> Pool<'a> {
    fn new(faults: &'a [Breakdown], number: usize, rule: Rule) -> Self {
        Self {
            faults: faults.iter().filter(|fault| fault.host % (HOSTS / POOL) == number).collect(),
            rule,
            luck: Rng::with_seed(number as u64),
            steps: 0,
            out_until: BTreeMap::new(),
            confirmations: HashMap::new(),
            window: Window::default(),
            ledger: Ledger::default(),
        }
    }

    fn run(mut self) -> Outcome {
        let mut outcome = Outcome::default();
        let mut now = 0;
        loop {
            self.out_until.retain(|_, until| *until > now);
            let faulty: BTreeSet<_> = self
                .faults
                .iter()
                .filter(|fault| fault.time.contains(&now))
                .map(|fault| fault.host / (HOSTS / POOL))
                .collect();
            let in_service: Vec<_> = faulty.iter().copied().filter(|host| !self.out_until.contains_key(host)).collect();
            let changes = self.faults.iter().flat_map(|fault| [fault.time.start, fault.time.end]);
            let Some(next_change) = changes.chain(self.out_until.values().copied()).filter(|time| *time > now).min()
            else {
                return outcome;
            };
            let is_capped = matches!(self.rule, Rule::Retryd(_)) && self.out_until.len() >= CAP;
            let is_quiet = (in_service.is_empty() || is_capped) && next_change - now > WARM_UP;
            let length = match self.rule {
                Rule::Plain => next_change - now,
                _ if is_quiet => next_change - now - WARM_UP,
                _ => TICK.min(next_change - now),
            };
            let lost = CRASHES * (length * in_service.len() as u64) as f64;
            outcome.attempts_lost += lost;
            outcome.lost_at_the_cap += if is_capped { lost } else { 0.0 };
            outcome.healthy_seconds_held +=
                length * self.out_until.keys().filter(|host| !faulty.contains(host)).count() as u64;
            now += length;
            match self.rule {
                Rule::Confirmed(term) if !is_quiet => self.confirm(&in_service, term, now),
                Rule::Retryd(terms) if !is_quiet => self.weigh(&faulty, &in_service, terms, now),
                _ => {}
            }
        }
    }

    fn confirm(&mut self, black_holes: &[usize], term: u64, now: u64) {
        self.confirmations.retain(|host, _| black_holes.contains(host));
        for host in black_holes {
            let passes = self.confirmations.entry(*host).or_default();
            if self.luck.f64() < CRASHES * TICK as f64 {
                passes.push(now + self.luck.u64(60..=540));
            }
            if passes.iter().filter(|passed| **passed <= now).count() >= 3 {
                self.out_until.insert(*host, now + term);
            }
        }
    }

    fn weigh(&mut self, faulty: &BTreeSet<usize>, black_holes: &[usize], terms: Terms, now: u64) {
        for _ in 0..(ENDS * TICK as f64) as usize {
            let host = self.luck.usize(..POOL);
            if !faulty.contains(&host) && !self.out_until.contains_key(&host) {
                let (fails, ran) = (self.luck.f64() < CHANCE_OF_ERROR, self.luck.u64(60..=540));
                self.end_an_attempt(host, fails, ran, now);
            }
        }
        for host in black_holes {
            if self.luck.f64() < CRASHES * TICK as f64 {
                let ran = self.luck.u64(10..=30);
                self.end_an_attempt(*host, true, ran, now);
            }
        }
        self.window.expire(time(now));
        self.ledger.tidy(None, time(now));
        for accusation in accuse(&self.window, &self.ledger, Thresholds::default(), time(now)) {
            self.ledger.convict(accusation, terms, None, POOL, time(now));
        }
        // A mark for one namespace lets the others' pods in, so only one for all takes the host out.
        for (host, quarantine) in self.ledger.quarantines(Enforcement::Enforce) {
            if let Some(until) = quarantine.until.filter(|_| quarantine.namespace.is_none()) {
                self.out_until.insert(numbers(&[host])[0], until.duration_since(time(0)).as_secs() as u64);
            }
        }
    }

    fn end_an_attempt(&mut self, host: usize, fails: bool, ran: u64, now: u64) {
        self.steps += 1;
        let workload = self.luck.usize(..WORKLOADS);
        let key = NodeKey {
            namespace: format!("team-{}", workload % 3),
            workflow: self.steps.to_string(),
            ..NodeKey::default()
        };
        let mut observation =
            Observation { workload: workload.to_string(), finish_time: time(now), ..Observation::default() };
        observation.start_time = Some(time(now) - Duration::from_secs(ran));
        observation.pod.host.name = host.to_string();
        let category = Category {
            failure: fails.then_some((Cause::AppError, Fault::User)),
            may_be_the_hosts: fails,
            ..Category::default()
        };
        self.window.add(&host.to_string(), "", Sample::new(&key, 0, time(now), category, &observation).unwrap());
    }
}
