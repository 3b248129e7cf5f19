//! retryd's domain code and models of its peers, in the same made-up clusters. `docs/simulation.md` has the method.
//!
//! `cargo bench --bench simulation [-- --tune | -- --tuning-seeds | -- --gangs | -- --trace FILE | -- --plot FILE]`. Tables are printed as CSV.

mod gangs;
mod peers;
mod plot;
mod real;
mod scenario;
mod trace;
mod world;

use std::ops::RangeInclusive;

use retryd::internals::domain::fleet::Thresholds;

use self::peers::{Model, Peer};
use self::real::Retryd;
use self::scenario::Scenario;
use self::world::{Outcome, Strategy, simulate};

const TUNING_SEEDS: RangeInclusive<u64> = 1..=20;
const REPORTING_SEEDS: RangeInclusive<u64> = 101..=120;

type Maker = fn() -> Box<dyn Strategy>;

const STRATEGIES: [(&str, Maker); 8] = [
    ("plain retry", || Box::new(Model::new(Peer::Plain))),
    ("Argo required", || Box::new(Model::new(Peer::ArgoRequired))),
    ("Argo preferred", || Box::new(Model::new(Peer::ArgoPreferred))),
    ("Flyte", || Box::new(Model::new(Peer::Flyte))),
    ("Spark-style", || Box::new(Model::new(Peer::Spark))),
    ("retryd", || Box::new(Retryd::new(Thresholds::default(), false))),
    ("retryd with early release", || Box::new(Retryd::new(Thresholds::default(), false).releasing_early())),
    ("retryd with a throttle", || Box::new(Retryd::new(Thresholds::default(), true))),
];

/// Means over the seeds.
struct Cell {
    attempts: f64,
    lost: f64,
    wasted: f64,
    stranded: f64,
    seconds: f64,
    blamed: f64,
    outages: f64,
    /// The median; `None` if the bad host went uncaught in half the runs.
    caught_after: Option<f64>,
}

fn measure(scenario: Scenario, seeds: RangeInclusive<u64>, make: impl Fn() -> Box<dyn Strategy> + Sync) -> Cell {
    let runs: Vec<Outcome> = std::thread::scope(|scope| {
        let make = &make;
        let threads: Vec<_> = seeds.map(|seed| scope.spawn(move || simulate(scenario, &mut *make(), seed))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mean = |figure: fn(&Outcome) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
    let mut caught: Vec<_> =
        runs.iter().map(|run| run.caught_after.map_or(f64::INFINITY, |failures| failures as f64)).collect();
    caught.sort_by(f64::total_cmp);
    Cell {
        attempts: mean(|run| run.attempts as f64),
        lost: mean(|run| run.lost as f64),
        wasted: mean(|run| run.wasted as f64),
        stranded: mean(|run| run.stranded as f64),
        seconds: mean(|run| run.mean_seconds),
        blamed: mean(|run| run.healthy_blamed as f64),
        outages: mean(|run| run.outages as f64),
        caught_after: Some((caught[(runs.len() - 1) / 2] + caught[runs.len() / 2]) / 2.0)
            .filter(|median| median.is_finite()),
    }
}

fn shown(median: Option<f64>) -> String {
    median.map_or("-".into(), |median| median.to_string())
}

fn tune() {
    println!(
        "Failures,Weight,Diverse workloads,Black hole caught after,Half-failing host,Most healthy hosts blamed per 10000 attempts"
    );
    for (failures, weight, diverse_workloads) in
        [(3, 5.0, usize::MAX), (3, 5.0, 3), (3, 4.0, 3), (3, 3.0, 3), (3, 4.0, 2), (4, 4.0, 3), (4, 5.0, 3)]
    {
        let thresholds = Thresholds { failures, weight, diverse_workloads };
        let cells =
            Scenario::ALL.map(|scenario| measure(scenario, TUNING_SEEDS, || Box::new(Retryd::new(thresholds, false))));
        let blamed = cells.iter().map(|cell| 1e4 * cell.blamed / cell.attempts).fold(0.0, f64::max);
        let diverse = if diverse_workloads == usize::MAX { "off".into() } else { diverse_workloads.to_string() };
        println!(
            "{failures},{weight},{diverse},{},{},{blamed:.2}",
            shown(cells[0].caught_after),
            shown(cells[1].caught_after)
        );
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    if arguments.iter().any(|argument| argument == "--tune") {
        return tune();
    }
    if arguments.iter().any(|argument| argument == "--gangs") {
        return gangs::print_table();
    }
    let value_of = |flag: &str| arguments.iter().skip_while(|argument| *argument != flag).nth(1);
    if let Some(path) = value_of("--trace") {
        return trace::print_table(path);
    }
    let seeds =
        if arguments.iter().any(|argument| argument == "--tuning-seeds") { TUNING_SEEDS } else { REPORTING_SEEDS };
    println!(
        "Scenario,Strategy,Steps lost,Attempts wasted,Retries stranded,Seconds to finish,Healthy hosts blamed,Caught after,Outages declared"
    );
    let mut results = Vec::new();
    for scenario in Scenario::ALL {
        let cells: Vec<_> = STRATEGIES.iter().map(|(_, make)| measure(scenario, seeds.clone(), make)).collect();
        for ((name, _), cell) in STRATEGIES.iter().zip(&cells) {
            let Cell { lost, wasted, stranded, seconds, blamed, outages, .. } = cell;
            let (title, caught_after) = (scenario.name(), shown(cell.caught_after));
            println!(
                "{title},{name},{lost:.1},{wasted:.0},{stranded:.1},{seconds:.0},{blamed:.2},{caught_after},{outages:.2}"
            );
        }
        results.push((scenario, cells));
    }
    let own = STRATEGIES.iter().position(|(name, _)| *name == "retryd").unwrap();
    let rates = results.iter().map(|(_, cells)| 1e4 * cells[own].blamed / cells[own].attempts);
    eprintln!(
        "retryd blames at most {:.2} healthy hosts per 10,000 attempts in any scenario.",
        rates.fold(0.0, f64::max)
    );
    if let Some(path) = value_of("--plot") {
        std::fs::write(path, plot::svg(&results) + "\n").unwrap();
    }
}
