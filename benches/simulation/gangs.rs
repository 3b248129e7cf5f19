//! One training job that restarts from its checkpoints, among hosts whose GPUs go bad. Times are minutes.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fastrand::Rng;
use retryd::internals::domain::NodeKey;
use retryd::internals::domain::decide::decide;
use retryd::internals::domain::history::History;
use retryd::internals::domain::kube::{Host, Pod, View};
use retryd::internals::domain::observe::Evidence;
use retryd::internals::domain::place::{Contents, Context, Inventory, steer};
use retryd::internals::domain::policy::Policy;
use retryd::internals::domain::report::AttemptReport;
use retryd::internals::domain::throttle::Bucket;
use serde_json::json;

use crate::real::{numbers, time};

/// More than for the other scenarios, since a run has only a few failures.
const SEEDS: RangeInclusive<u64> = 101..=300;
const WORK: u64 = 24 * 60;
const CHECKPOINT_EVERY: u64 = 30;
const START_UP: u64 = 5;
const COLLECTIVE_TIMEOUT: u64 = 10;
const GPUS_PER_HOST: u64 = 8;
/// A bad host fails after this long in use, on average.
const MEAN_TIME_TO_FAIL: f64 = 60.0;
/// When one of the job's hosts goes bad, as the work done by then.
const FAULT_AT: u64 = 4 * 60;
/// The attempts that the user's bug lasts, until it is mended.
const BUGGY_ATTEMPTS: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trouble {
    FailingGpu,
    SilentHost,
    Bug,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    Plain,
    ExcludeAll,
    Retryd,
}

#[derive(Default)]
struct Outcome {
    gpu_hours_lost: f64,
    stranded: f64,
    healthy_blamed: f64,
}

struct Job {
    size: usize,
    inventory: Inventory,
    policy: Arc<Policy>,
    history: History,
    /// Under `ExcludeAll`.
    failed_hosts: Vec<usize>,
}

pub fn print_table() {
    println!("Trouble,Gang,Hosts,Strategy,GPU-hours lost,Restarts stranded,Healthy hosts blamed");
    let troubles = [
        ("failing GPU", Trouble::FailingGpu),
        ("silent bad host", Trouble::SilentHost),
        ("bug on every rank", Trouble::Bug),
    ];
    let strategies =
        [("plain restart", Strategy::Plain), ("exclude all", Strategy::ExcludeAll), ("retryd", Strategy::Retryd)];
    for (title, trouble) in troubles {
        for (size, hosts) in [(8, 10), (8, 20), (64, 80), (64, 160)] {
            for (name, strategy) in strategies {
                let runs: Vec<_> = SEEDS.map(|seed| simulate(trouble, size, hosts, strategy, seed)).collect();
                let mean = |figure: fn(&Outcome) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
                let (lost, stranded) = (mean(|run| run.gpu_hours_lost), mean(|run| run.stranded));
                println!("{title},{size},{hosts},{name},{lost:.0},{stranded:.1},{:.1}", mean(|run| run.healthy_blamed));
            }
        }
    }
}

fn simulate(trouble: Trouble, size: usize, hosts: usize, strategy: Strategy, seed: u64) -> Outcome {
    let mut luck = Rng::with_seed(seed);
    let mut job = Job::new(size, hosts);
    let mut outcome = Outcome::default();
    let mut blamed = Vec::new();
    let mut bad_host = None;
    let mut done = 0;
    let mut now = 0;
    for attempt in 0.. {
        let [mut excluded, avoided, doubted] = job.steering(strategy);
        blamed.extend(excluded.iter().chain(&avoided).filter(|host| Some(**host) != bad_host).copied());
        if hosts - excluded.len() < size {
            // It waits until a person lifts the exclusions. That time is not counted as lost.
            outcome.stranded += 1.0;
            job.failed_hosts.clear();
            excluded.clear();
        }
        let mut chosen: Vec<_> = (0..hosts).filter(|host| !excluded.contains(host)).collect();
        luck.shuffle(&mut chosen);
        chosen.sort_by_key(|host| avoided.contains(host) || doubted.contains(host));
        chosen.truncate(size);

        if trouble != Trouble::Bug {
            bad_host.get_or_insert(chosen[0]);
        }
        let is_doomed = bad_host.map_or(attempt < BUGGY_ATTEMPTS, |bad| chosen.contains(&bad));
        let fails_after = FAULT_AT.saturating_sub(done) + (-MEAN_TIME_TO_FAIL * (1.0 - luck.f64()).ln()) as u64;
        if !is_doomed || done + fails_after >= WORK {
            break;
        }
        let kept = fails_after - fails_after % CHECKPOINT_EVERY;
        let hang = if trouble == Trouble::Bug { 0 } else { COLLECTIVE_TIMEOUT };
        outcome.gpu_hours_lost += ((START_UP + fails_after - kept + hang) * size as u64 * GPUS_PER_HOST) as f64 / 60.0;
        done += kept;
        now += START_UP + fails_after + hang;
        job.failed_hosts.extend(&chosen);
        if strategy == Strategy::Retryd {
            job.report(&chosen, now, |host| match trouble {
                Trouble::Bug => "ValueError: the loss is not a number",
                Trouble::FailingGpu if Some(host) == bad_host => "CUDA error: uncorrectable ECC error encountered",
                Trouble::FailingGpu | Trouble::SilentHost => "Watchdog caught collective operation timeout",
            });
        }
    }
    blamed.sort_unstable();
    blamed.dedup();
    Outcome { healthy_blamed: blamed.len() as f64, ..outcome }
}

impl Job {
    fn new(size: usize, hosts: usize) -> Self {
        let ready = json!({"allocatable": {"pods": "1"}, "conditions": [{"type": "Ready", "status": "True"}]});
        let host = |id: usize| {
            Host::from_json(&json!({"metadata": {"name": id.to_string()}, "status": ready}))
                .unwrap()
                .admitted()
                .unwrap()
        };
        let inventory =
            Inventory::new(Contents { hosts: (0..hosts).map(host).collect(), ..Contents::default() }).unwrap();
        Self { size, inventory, policy: Arc::default(), history: History::default(), failed_hosts: Vec::new() }
    }

    /// The hosts that the next attempt excludes, those that it avoids, and those that it only doubts.
    fn steering(&self, strategy: Strategy) -> [Vec<usize>; 3] {
        match strategy {
            Strategy::Plain => Default::default(),
            Strategy::ExcludeAll => [self.failed_hosts.clone(), Vec::new(), Vec::new()],
            Strategy::Retryd => {
                let context = Context {
                    inventory: Some(&self.inventory),
                    gang_size: Some(self.size as u64),
                    ..Context::new(&self.policy, &self.history)
                };
                let steering = steer(Some(&Pod::default()), context);
                [steering.excluded_hosts, steering.avoided_hosts, steering.doubted_hosts].map(|hosts| numbers(&hosts))
            }
        }
    }

    fn report(&mut self, hosts: &[usize], minute: u64, message_on: impl Fn(usize) -> &'static str) {
        let now = time(60 * minute);
        let member = |host: &usize| {
            let end = json!({"exitCode": 1, "message": message_on(*host), "finishedAt": now});
            let pod = json!({
                "metadata": {"uid": format!("{minute}/{host}")},
                "spec": {"nodeName": host.to_string()},
                "status": {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": end}}]},
            });
            Evidence::of_pod(Pod::from_json(&pod).unwrap(), now)
        };
        let report = AttemptReport {
            key: NodeKey { workflow: "job".into(), node: "gang".into(), ..NodeKey::default() },
            members: hosts.iter().map(member).collect(),
            policy: Arc::clone(&self.policy),
            ..AttemptReport::default()
        };
        self.history.add(decide(&report.observe(now), &self.history, Bucket::default()).attempt);
    }
}
