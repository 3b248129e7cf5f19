//! A cluster that runs steps second by second, and asks a strategy what to do about each failure.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use crate::scenario::{Scenario, WORKLOADS};
const MEAN_RUN: f64 = 300.0;
const REPLACED_AFTER: u64 = 120;
/// As a Job does whose pod is refused.
const ASKS_EVERY: u64 = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Success,
    Error,
    Reclaimed,
    Unscheduled,
}

pub struct Failure {
    pub host: Option<usize>,
    pub ending: Ending,
    pub time: u64,
}

/// How an attempt has just ended.
pub struct End {
    pub host: Option<usize>,
    pub ending: Ending,
    pub started: u64,
    pub message: String,
}

pub struct Step {
    pub id: usize,
    pub workload: usize,
    pub failures: Vec<Failure>,
    run_time: u64,
    arrived: u64,
}

#[derive(Default)]
pub struct Placement {
    pub excluded: Vec<usize>,
    pub avoided: Vec<usize>,
    /// How long the pod may wait beside an excluded host that has room, before the attempt counts as failed.
    pub patience: Option<u64>,
}

pub trait Strategy {
    fn place(&mut self, step: &Step, world: &World) -> Placement;
    /// The wait before a retry; `None` if the step is over. The step does not list this ending yet.
    fn ended(&mut self, step: &Step, end: &End, world: &World) -> Option<u64>;
    fn newly_blamed(&mut self, world: &World) -> Vec<usize>;
    /// Whether a retry that waits may go already.
    fn is_released(&self, _step: &Step, _world: &World) -> bool {
        false
    }
    fn outages_declared(&self) -> usize {
        0
    }
}

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub attempts: usize,
    pub lost: usize,
    pub wasted: usize,
    pub stranded: usize,
    /// From arrival to success, over the steps that succeeded.
    pub mean_seconds: f64,
    pub healthy_blamed: usize,
    pub outages: usize,
    /// The bad host's crashes before it was first blamed.
    pub caught_after: Option<usize>,
}

struct Running {
    step: Step,
    started: u64,
    ends: u64,
    ending: Ending,
    message: String,
}

pub struct World {
    pub now: u64,
    scenario: Scenario,
    /// A host's id, modulo the number of hosts, is the place that it fills.
    hosts: BTreeMap<usize, Vec<Running>>,
    births: BTreeMap<u64, Vec<usize>>,
    due: BTreeMap<u64, Vec<Step>>,
    pending: VecDeque<(Step, Placement, u64)>,
    /// Arrivals and reclaims have a stream of their own, so that every strategy meets the same ones.
    fate: Rng,
    luck: Rng,
    outcome: Outcome,
    seconds: Vec<u64>,
    bad_crashes: usize,
}

pub fn simulate(scenario: Scenario, strategy: &mut dyn Strategy, seed: u64) -> Outcome {
    let mut world = World {
        now: 0,
        scenario,
        hosts: (0..scenario.hosts()).map(|id| (id, Vec::new())).collect(),
        births: BTreeMap::new(),
        due: BTreeMap::new(),
        pending: VecDeque::new(),
        fate: Rng::with_seed(seed),
        luck: Rng::with_seed(!seed),
        outcome: Outcome::default(),
        seconds: Vec::new(),
        bad_crashes: 0,
    };
    while world.now < scenario.length()
        || !world.due.is_empty()
        || !world.pending.is_empty()
        || world.hosts.values().any(|pods| !pods.is_empty())
    {
        world.now += 1;
        world.arrive();
        world.finish(strategy);
        for host in strategy.newly_blamed(&world) {
            match scenario.is_bad(host) {
                true => world.outcome.caught_after = world.outcome.caught_after.or(Some(world.bad_crashes)),
                false => world.outcome.healthy_blamed += 1,
            }
        }
        world.release(strategy);
        world.schedule(strategy);
    }
    let mean_seconds = world.seconds.iter().sum::<u64>() as f64 / world.seconds.len() as f64;
    Outcome { mean_seconds, outages: strategy.outages_declared(), ..world.outcome }
}

impl World {
    pub fn hosts(&self) -> impl Iterator<Item = usize> {
        self.hosts.keys().copied()
    }

    pub fn free_slots(&self, host: usize) -> usize {
        self.scenario.slots(host) - self.hosts[&host].len()
    }

    pub fn queue_length(&self) -> usize {
        self.pending.len()
    }

    fn arrive(&mut self) {
        let slots: usize = (0..self.scenario.hosts()).map(|host| self.scenario.slots(host)).sum();
        let rate = slots as f64 * self.scenario.load() / MEAN_RUN;
        for chance in 0..4 {
            if self.fate.f64() < rate / 4.0 && self.now < self.scenario.length() {
                let (workload, run_time) = (self.fate.usize(..WORKLOADS), self.fate.u64(60..=540));
                let step = Step {
                    id: self.now as usize * 4 + chance,
                    workload,
                    failures: Vec::new(),
                    run_time,
                    arrived: self.now,
                };
                self.due.entry(self.now).or_default().push(step);
            }
        }
        self.hosts.extend(self.births.remove(&self.now).into_iter().flatten().map(|id| (id, Vec::new())));
    }

    fn finish(&mut self, strategy: &mut dyn Strategy) {
        let (now, places, mut ended) = (self.now, self.scenario.hosts(), Vec::new());
        for (id, pods) in &mut self.hosts {
            ended.extend(pods.extract_if(.., |pod| pod.ends <= now).map(|pod| (*id, pod)));
        }
        for id in self.hosts().collect::<Vec<_>>() {
            if self.scenario.spot_life(id % places).is_some_and(|life| self.fate.f64() < 1.0 / life) {
                ended.extend(
                    self.hosts
                        .remove(&id)
                        .into_iter()
                        .flatten()
                        .map(|pod| (id, Running { ending: Ending::Reclaimed, ..pod })),
                );
                self.births.entry(now + REPLACED_AFTER).or_default().push(id + places);
            }
        }
        for (id, pod) in ended {
            self.bad_crashes += usize::from(
                self.scenario.is_bad(id) && pod.ending == Ending::Error && pod.started >= crate::scenario::ONSET,
            );
            self.end(
                strategy,
                pod.step,
                End { host: Some(id), ending: pod.ending, started: pod.started, message: pod.message },
            );
        }
    }

    fn end(&mut self, strategy: &mut dyn Strategy, mut step: Step, end: End) {
        let End { host, ending, .. } = end;
        self.outcome.attempts += 1;
        self.outcome.wasted += usize::from(ending != Ending::Success);
        match strategy.ended(&step, &end, self) {
            None if ending == Ending::Success => self.seconds.push(self.now - step.arrived),
            None => self.outcome.lost += 1,
            Some(wait) => {
                step.failures.push(Failure { host, ending, time: self.now });
                self.due.entry(self.now + wait.max(1)).or_default().push(step);
            }
        }
    }

    fn release(&mut self, strategy: &dyn Strategy) {
        if !self.now.is_multiple_of(ASKS_EVERY) {
            return;
        }
        for (time, steps) in std::mem::take(&mut self.due) {
            for step in steps {
                let time = if strategy.is_released(&step, self) { self.now } else { time };
                self.due.entry(time).or_default().push(step);
            }
        }
    }

    /// As kube-scheduler scores: a preference outweighs emptiness, and then the emptiest host wins.
    fn schedule(&mut self, strategy: &mut dyn Strategy) {
        for step in self.due.remove(&self.now).unwrap_or_default() {
            let placement = strategy.place(&step, self);
            let is_closed = |id| placement.excluded.contains(&id) || self.scenario.slots(id) == 0;
            if placement.patience.is_none() && self.hosts().all(is_closed) {
                (self.outcome.stranded, self.outcome.lost) = (self.outcome.stranded + 1, self.outcome.lost + 1);
            } else {
                self.pending.push_back((step, placement, self.now));
            }
        }
        let mut has_room = true;
        for (step, placement, since) in std::mem::take(&mut self.pending) {
            has_room = has_room && self.hosts().any(|id| self.free_slots(id) > 0);
            let open = self
                .hosts
                .iter()
                .take_while(|_| has_room)
                .filter(|(id, pods)| pods.len() < self.scenario.slots(**id) && !placement.excluded.contains(id));
            match open
                .min_by_key(|(id, pods)| (placement.avoided.contains(id), pods.len(), self.luck.u32(..)))
                .map(|(id, _)| *id)
            {
                Some(id) => self.start(step, id),
                None if has_room && placement.patience.is_some_and(|patience| self.now - since >= patience) => self
                    .end(
                        strategy,
                        step,
                        End { host: None, ending: Ending::Unscheduled, started: self.now, message: String::new() },
                    ),
                None => self.pending.push_back((step, placement, since)),
            }
        }
    }

    fn start(&mut self, step: Step, id: usize) {
        let crashes = self.luck.f64() < self.scenario.chance_of_crash(id, step.workload, self.now);
        let message = if crashes { self.scenario.message_of_a_crash(step.id) } else { String::new() };
        let (lasts, ending) = if crashes {
            (self.luck.u64(10..=30), Ending::Error)
        } else if self.luck.f64() < self.scenario.chance_of_error(step.workload) {
            (self.luck.u64(1..=step.run_time), Ending::Error)
        } else {
            (step.run_time, Ending::Success)
        };
        self.hosts.entry(id).or_default().push(Running {
            step,
            started: self.now,
            ends: self.now + lasts,
            ending,
            message,
        });
    }
}
