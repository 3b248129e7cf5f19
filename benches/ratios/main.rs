//! Each speed beside its baseline in one run, and memory beside its bound. `scripts/bench` starts what this needs.

mod cpu;
mod fill;
mod gangs;
mod growth;
mod hostile;
mod lab;
mod load;
mod memory;
mod noop;
mod objects;
mod placement;
mod process;
mod relay;
mod retention;
mod storm;
mod throughput;
mod webhook;

use std::process::Command;
use std::time::Duration;

use serde_json::{Map, Value};

/// The same as the server's, so that the no-op baseline is not handicapped.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PARTS: [&str; 7] = ["scheduler", "growth", "calls", "webhook", "storm", "gangs", "memory"];

#[derive(Clone, Copy)]
struct Effort {
    run: Duration,
    rounds: usize,
    stored_attempts: i32,
    long_history: usize,
    /// Of the cluster that the real scheduler filters.
    hosts: usize,
    /// Of each Job that the webhook is measured with. A storm has twice as many pods.
    indexes: usize,
}

const FULL: Effort = Effort {
    run: Duration::from_secs(4),
    rounds: 5,
    stored_attempts: 1_000_000,
    long_history: 3000,
    hosts: 5000,
    indexes: 500,
};
/// Its larger store takes 40 GB, which is more than most machines can cache.
const LARGE: Effort = Effort { stored_attempts: 2_500_000, ..FULL };
const QUICK: Effort = Effort {
    run: Duration::from_millis(400),
    rounds: 1,
    stored_attempts: 10_000,
    long_history: 600,
    hosts: 2500,
    indexes: 50,
};

#[derive(Default)]
struct Results {
    speeds: Vec<String>,
    usages: Vec<String>,
    sizes: Vec<String>,
    ratios: Map<String, Value>,
}

impl Results {
    fn at_least(&mut self, key: &str, over: f64, under: f64, unit: &str, target: f64) {
        self.ratio(key, over, under, unit, format!("at least {target}"), over / under >= target);
    }

    fn at_most(&mut self, key: &str, over: f64, under: f64, unit: &str, target: f64) {
        self.ratio(key, over, under, unit, format!("at most {target}"), over / under <= target);
    }

    fn untargeted(&mut self, key: &str, over: f64, under: f64, unit: &str) {
        self.ratio(key, over, under, unit, "none".into(), true);
    }

    fn ratio(&mut self, key: &str, over: f64, under: f64, unit: &str, target: String, is_met: bool) {
        eprintln!("{key}: {}", figures(over, under, unit));
        self.ratios.insert(key.into(), ((over / under * 1e3).round() / 1e3).into());
        self.speeds.push(format!(
            "| `{key}` | {} | {target}{} |",
            figures(over, under, unit),
            if is_met { "" } else { ", MISSED" }
        ));
    }

    fn note(&mut self, what: &str, over: f64, under: f64, unit: &str) {
        self.speeds.push(format!("| {what} | {} | |", figures(over, under, unit)));
    }

    /// Of several rounds.
    fn usage(&mut self, what: &str, rounds: &[[f64; 4]]) {
        let parts = [0, 1, 2, 3].map(|part| format!("{:.0}", median(rounds.iter().map(|round| round[part]).collect())));
        self.usages.push(format!("| {what} | {} |", parts.join(" | ")));
    }

    fn megabytes(&mut self, what: &str, size: f64, bound: f64) {
        self.sizes.push(format!("| {what} | {size:.0} | {bound}{} |", if size < bound { "" } else { ", MISSED" }));
    }
}

fn figures(over: f64, under: f64, unit: &str) -> String {
    let shown = |figure: f64| format!("{figure:.*}{unit}", usize::from(figure < 100.0));
    format!("{} | {} | {:.2}", shown(over), shown(under), over / under)
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}

#[tokio::main]
async fn main() {
    let has = |flag: &str| std::env::args().any(|argument| argument == flag);
    if has("--noop-server") {
        return noop::serve(std::env::args().nth(2)).await;
    }
    let setting = |name: &str| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run scripts/bench"));
    let (postgres, mut results) = (setting("BENCH_POSTGRES"), Results::default());
    let effort = match (has("--quick"), has("--large")) {
        (true, _) => QUICK,
        (_, true) => LARGE,
        _ => FULL,
    };
    let wants = |part: &str| has(part) || !PARTS.iter().any(|part| has(part));
    let lab = setting("BENCH_LAB");
    if wants("scheduler") {
        placement::create_hosts(effort.hosts).await;
        let scheduler = std::fs::read_to_string(format!("{lab}/scheduler.url")).unwrap();
        placement::against_the_scheduler(scheduler.trim(), effort.hosts, &mut results).await;
    }
    // An idle control plane would still take its share of the cores.
    assert!(Command::new("scripts/kube-lab").args(["down", &lab]).status().unwrap().success());
    fill::run(&format!("{postgres}/postgres"), "CREATE DATABASE empty").await;
    let empty = format!("{postgres}/empty");
    if wants("growth") {
        let small = fill::store(&postgres, "small", effort.stored_attempts).await;
        growth::ten_times_the_attempts(&postgres, &small, effort, &mut results).await;
        retention::beside_a_live_workflow(&format!("{postgres}/large"), effort, &mut results).await;
        fill::run(&empty, "DROP DATABASE large WITH (FORCE)").await;
    } else if wants("calls") {
        fill::store(&postgres, "small", effort.stored_attempts).await;
    }
    if wants("calls") {
        throughput::Rig::new(&postgres, &format!("{postgres}/small"), &mut results)
            .await
            .measure(effort, &mut results)
            .await;
        placement::against_a_small_cluster(&empty, effort, &mut results).await;
    }
    if wants("webhook") {
        webhook::against_one_that_does_nothing(&empty, effort, &mut results).await;
    }
    if wants("storm") {
        storm::free_share(&empty, effort, &mut results).await;
    }
    if wants("gangs") {
        gangs::large_against_small(&empty, &mut results).await;
    }
    if wants("memory") && !has("--quick") {
        memory::watcher(&empty, &mut results).await;
        memory::explain(&mut results);
        hostile::floods(&empty, &mut results).await;
    }
    println!("| Key | Over | Under | Ratio | Target |\n|---|--:|--:|--:|---|\n{}\n", results.speeds.join("\n"));
    let heading = "| µs a call | Callers | Server | Postgres | Idle |\n|---|--:|--:|--:|--:|";
    println!("{heading}\n{}\n", results.usages.join("\n"));
    println!("| Memory | MB | Bound |\n|---|--:|---|\n{}\n", results.sizes.join("\n"));
    println!("{}", Value::Object(results.ratios));
}
