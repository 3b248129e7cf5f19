//! The twin test: the same Jobs and the same happenings with and without retryd, under the real Job controller.
//!
//! Where the contract says that retryd steps in, a third run does that step by hand on plain Kubernetes. The run with
//! retryd must end exactly as that one does, and otherwise as the plain one. `scripts/twin` runs more Jobs.

mod case;
mod contract;
mod ground;
mod kinds;
mod run;
mod statuses;

use std::collections::HashMap;

use fastrand::Rng;

use self::case::{Case, Excuse, Happening};
use self::contract::Step;
use self::run::{Run, Side};
use super::rig::{Rig, admissions};
use crate::support::lab::Lab;
use crate::support::proxy::Proxy;
use crate::support::*;

const POLICIES: &str = "{ceilings: {retries: 10}, policies: {default: {remedies: {memory: {factor: 2}}}, \
    slow: {backoff: {initial: 14s, factor: 1}, throttle: {burst: 1, interval: 5s}}}}";
const FLAGS: [&str; 5] =
    ["--stamp-verdicts", "--hold-retries", "--end-stuck-pods", "--delete-stranded-pods", "--quarantine=enforce"];
const HUNG_AFTER: Duration = Duration::from_secs(150);
const OUTAGE: Duration = Duration::from_secs(25);
const JOBS_IN_A_ROUND: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outage {
    None,
    Database,
    /// Both replicas are killed.
    Retryd,
}

/// Two replicas behind one address.
struct Twins {
    replicas: Vec<Server>,
    balancer: Proxy,
    policies: File,
    /// How many Jobs have run, and in how many retryd made a difference that was meant.
    counts: (usize, usize),
    differences: Vec<String>,
}

impl Twins {
    fn up(rig: &Rig) -> Self {
        ground::refuse_affinities(&rig.lab);
        let (balancer, policies) = (Proxy::to(0), File::new(POLICIES));
        let mut twins = Self { replicas: Vec::new(), balancer, policies, counts: (0, 0), differences: Vec::new() };
        twins.start_replicas(rig);
        rig.register_at(twins.balancer.port, &rig.certificates, || twins.admissions("ignored"));
        twins
    }

    fn start_replicas(&mut self, rig: &Rig) {
        let flags = [&FLAGS[..], &["--policies", &self.policies.path]].concat();
        self.replicas = vec![rig.serve(&flags), rig.serve(&flags)];
        self.balancer.balance_between(self.replicas.iter().map(Server::webhook_port).collect());
    }

    fn admissions(&self, outcome: &str) -> f64 {
        self.replicas.iter().map(|replica| admissions(replica, outcome)).sum()
    }

    fn compare(&mut self, rig: &Rig, cases: &[Case], outage: Outage) {
        let runs_of = |case| sides_of(case).into_iter().map(|side| Run::new(&rig.lab, case, side)).collect();
        let mut runs: Vec<Vec<Run<'_>>> = cases.iter().map(runs_of).collect();
        for (case, runs) in cases.iter().zip(&runs) {
            self.arrange_for(case, &runs[0].namespace);
        }
        runs.iter_mut().flatten().for_each(|run| run.apply(true));
        match outage {
            Outage::None => {}
            Outage::Database => rig.database.crash(),
            Outage::Retryd => self.replicas.clear(),
        }
        let started = Instant::now();
        play(&rig.lab, &mut runs, started + OUTAGE);
        for index in (0..cases.len()).filter(|index| cases[*index].excuse == Excuse::Outage) {
            while runs[index][0].happened.is_empty() && started.elapsed() < HUNG_AFTER {
                play(&rig.lab, &mut runs, Instant::now() + Duration::from_secs(2));
            }
            self.replicas[0].call("EndOutage", json!({"name": runs[index][0].namespace}));
        }
        match outage {
            Outage::None => {}
            Outage::Database => rig.database.restart(),
            Outage::Retryd => self.start_replicas(rig),
        }
        play(&rig.lab, &mut runs, started + HUNG_AFTER);
        cases.iter().zip(&runs).for_each(|(case, runs)| self.judge(case, runs, outage));
    }

    /// Through both replicas, so that each knows at once.
    fn arrange_for(&self, case: &Case, namespace: &str) {
        for replica in &self.replicas {
            match case.excuse {
                Excuse::None => {}
                Excuse::Outage => {
                    let outage = json!({"name": namespace, "namespaces": [namespace]});
                    replica.call("DeclareOutage", outage);
                }
                Excuse::Quarantine => {
                    for host in [0, 1].map(|number| format!("{namespace}-{number}")) {
                        until("the host is known", || {
                            replica.try_call("QuarantineHost", json!({"host": host})).is_ok()
                        });
                    }
                }
            }
        }
    }

    fn judge(&mut self, case: &Case, runs: &[Run<'_>], outage: Outage) {
        let [retryd, plain, ..] = runs else { unreachable!() };
        let meant = runs.last().unwrap();
        let mut faults = Vec::new();
        if plain.outcome.end.is_none() || meant.outcome.end.is_none() {
            faults.push("the test itself is at fault, since a run without retryd hangs".into());
        }
        if retryd.outcome != meant.outcome && !(outage == Outage::Retryd && retryd.outcome == plain.outcome) {
            faults.push(format!("{:?} with retryd, and meant was {:?}", retryd.outcome, meant.outcome));
        } else if outage != Outage::Retryd {
            faults.extend(self.fault_in_the_report(case, retryd));
            faults.extend(self.fault_in_the_prediction(case, plain, retryd));
        }
        self.counts.0 += 1;
        self.counts.1 += usize::from(faults.is_empty() && retryd.outcome != plain.outcome);
        self.differences.extend(faults.iter().map(|fault| format!("{}: {fault}, in {case:?}", case.name)));
    }

    /// A pod that its Job removed is no failure, and only a refund is a saving.
    fn fault_in_the_report(&self, case: &Case, run: &Run<'_>) -> Option<String> {
        let is_refunded = |happening: &&Happening| contract::step_for(case, **happening) == Some(Step::Refund);
        let refunds = run.happened.iter().filter(is_refunded).count() as u64;
        let is_an_end = |happening: &&Happening| {
            contract::is_a_failure(case, **happening)
                || matches!(happening, Happening::Preempted(_) | Happening::Drained(_))
        };
        let most_failures = run.happened.iter().filter(is_an_end).count() as u64;
        let patience = Instant::now() + Duration::from_secs(if self.differences.len() < 3 { 15 } else { 1 });
        loop {
            let report = self.replicas[0].call("GetReport", json!({"namespace": run.namespace}))["report"].take();
            let count = |field: &str| report[field].text().parse().unwrap_or(0u64);
            if count("user_retries_saved") == refunds && count("system_failures") <= most_failures {
                return None;
            }
            if Instant::now() > patience {
                return Some(format!(
                    "{refunds} refunds were meant, and the report has {}",
                    json!([report["user_retries_saved"], report["causes"]])
                ));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// The plain run is only observed. Up to the Job's first effect, after which the two runs differ, what was predicted
    /// for its failures must be what enforcing did.
    fn fault_in_the_prediction(&self, case: &Case, observed: &Run<'_>, enforced: &Run<'_>) -> Option<String> {
        // Only the enforced run has an excuse arranged for it, and one that opts out is not enforced.
        if case.excuse != Excuse::None || case.happenings.contains(&Happening::OptedOut) {
            return None;
        }
        let first_effects = |run: &Run<'_>, field: &str| {
            let listed =
                self.replicas[0].call("ListAttempts", json!({"namespace": run.namespace, "failures_only": true}));
            listed["attempts"].as_array().unwrap().iter().rev().find_map(|failure| {
                let mut effects = failure["attempt"][field].as_array().unwrap().clone();
                effects.retain(|effect| effect != "EFFECT_LEFT_ALONE" && effect != "EFFECT_FAILED_AFTER_RESCUE");
                (!effects.is_empty()).then(|| json!([failure["attempt"]["cause"], effects]))
            })
        };
        let patience = Instant::now() + Duration::from_secs(if self.differences.len() < 3 { 15 } else { 1 });
        loop {
            let (predicted, done) = (first_effects(observed, "predicted_effects"), first_effects(enforced, "effects"));
            if predicted == done || Instant::now() > patience {
                return (predicted != done)
                    .then(|| format!("{} was predicted, and {} done", json!(predicted), json!(done)));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    #[track_caller]
    fn assert_all_was_meant(&self) {
        println!("{} Jobs ran. In {} retryd made a difference that was meant.", self.counts.0, self.counts.1);
        assert!(self.differences.is_empty(), "{}", self.differences.join("\n\n"));
        assert!(self.counts.1 > 0, "retryd did nothing at all");
    }
}

fn sides_of(case: &Case) -> Vec<Side> {
    let steps_in = case.happenings.iter().any(|happening| contract::step_for(case, *happening).is_some());
    [Side::Retryd, Side::Plain].into_iter().chain(steps_in.then_some(Side::Meant)).collect()
}

/// Until all have ended, or the time is up.
fn play(lab: &Lab, runs: &mut [Vec<Run<'_>>], until: Instant) {
    while Instant::now() < until && runs.iter().flatten().any(|run| run.outcome.end.is_none()) {
        // In this order, since a Job's status trails its pods.
        let jobs = lab.get("/apis/batch/v1/jobs");
        let pods = lab.get("pods?labelSelector=job-name");
        let (jobs, pods) = (by_namespace(&jobs), by_namespace(&pods));
        for run in runs.iter_mut().flatten().filter(|run| run.outcome.end.is_none()) {
            let its_job = jobs.get(&run.namespace).map(|jobs| jobs[0]);
            run.step(its_job, pods.get(&run.namespace).map_or(&[], Vec::as_slice));
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

fn by_namespace(list: &Value) -> HashMap<String, Vec<&Value>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for object in list["items"].as_array().unwrap() {
        all.entry(object["metadata"]["namespace"].text()).or_default().push(object);
    }
    all
}

/// While retryd is down a step may be missed, so such a case has only one failure.
fn draw(seed: u64, count: usize, outage: Outage) -> Vec<Case> {
    let mut random = Rng::with_seed(seed);
    let most_failures = if outage == Outage::Retryd { 1 } else { 2 };
    (0..count).map(|number| Case::draw(&format!("seed-{seed}-{number}"), most_failures, &mut random)).collect()
}

fn rig() -> Rig {
    Rig::up(&["watch.deleteStrandedPods=true", "webhook.stampVerdicts=true"])
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn every_difference_from_plain_kubernetes_is_one_that_was_meant() {
    let rig = rig();
    let mut twins = Twins::up(&rig);
    twins.compare(&rig, &kinds::while_retryd_is_up(), Outage::None);
    let counts = ["patched", "patch_refused", "held"].map(|outcome| twins.admissions(outcome));
    twins.compare(&rig, &draw(1, 16, Outage::Database), Outage::Database);
    let cases = [kinds::while_retryd_is_down(), draw(2, 12, Outage::Retryd)].concat();
    twins.compare(&rig, &cases, Outage::Retryd);
    twins.assert_all_was_meant();

    // Placement and remedies change no outcome, so they would pass all the above by doing nothing.
    assert!(counts[0] >= 8.0 && counts[1] >= 1.0 && counts[2] >= 4.0, "{counts:?}");
    let pods = |name: &str| rig.lab.get(&format!("namespaces/{name}-retryd/pods"))["items"].to_string();
    assert_contains!(pods("halffull"), REQUIRED);
    assert_contains!(pods("limitrange"), r#""limits":{"memory":"3Gi"}"#);
    assert_contains!(pods("quota"), r#""limits":{"memory":"3Gi"}"#);
}

#[test]
#[ignore = "takes long: run scripts/twin"]
fn a_longer_run() {
    let setting = |name: &str| std::env::var(name).expect("run scripts/twin").parse::<u64>().unwrap();
    let outages = [Outage::None, Outage::Database, Outage::None, Outage::Retryd, Outage::None].into_iter().cycle();
    let rounds = setting("TWIN_JOBS").div_ceil(JOBS_IN_A_ROUND as u64) as usize;
    let rig = rig();
    let mut twins = Twins::up(&rig);
    for (seed, outage) in (setting("TWIN_SEED")..).zip(outages).take(rounds) {
        twins.compare(&rig, &draw(seed, JOBS_IN_A_ROUND, outage), outage);
        println!("Seed {seed}, outage {outage:?}: {} differences so far.", twins.differences.len());
        // Every later round would list them again and again.
        printed(&mut rig.lab.kubectl("delete jobs --all --all-namespaces --wait=false"), "");
    }
    twins.assert_all_was_meant();
}
