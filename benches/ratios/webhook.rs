//! What retryd's webhooks cost on a real control plane, beside a webhook that does nothing: the API server's CPU time
//! for an indexed Job, and the time of a write that fails one of its pods. The database is 200 ms away.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::lab::{JOBS, Lab, PODS};
use crate::{Effort, Results, median, relay};

/// One Job under one webhook.
struct Trial<'a> {
    lab: &'a Lab,
    job: String,
    /// Without its watcher, and for pods that opt out, retryd's /mutate is a webhook that does nothing.
    is_idle: bool,
    indexes: usize,
    /// The wait for the after-effects of a step, which grow with the Job.
    settling: Duration,
}

#[derive(Default)]
struct Costs {
    jobs: Vec<f64>,
    writes: Vec<f64>,
    free_retries: Vec<f64>,
}

impl Trial<'_> {
    /// From the Job's creation until the scheduler has bound all its pods.
    async fn job_milliseconds(&self) -> f64 {
        let Self { lab, job, indexes, .. } = self;
        let pod = json!({
            "metadata": {"labels": {"retryd/ignore": self.is_idle.to_string()}},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/step:1"}]},
        });
        let spec = json!({"completionMode": "Indexed", "completions": indexes, "parallelism": indexes, "backoffLimit": indexes, "template": pod});
        let before = lab.api_server_milliseconds();
        lab.send("POST", JOBS, json!({"metadata": {"name": job}, "spec": spec})).await;
        let unbound = format!("{PODS}?fieldSelector=spec.nodeName=&resourceVersion=0");
        while lab.send("GET", &format!("{JOBS}/{job}"), json!({})).await["status"]["active"] != *indexes
            || !lab.list(&unbound).await.is_empty()
        {
            sleep(self.settling / 2).await;
        }
        // For the scheduler's Events, and the watches.
        sleep(self.settling).await;
        lab.api_server_milliseconds() - before
    }

    async fn fail_pods(&self, costs: &mut Costs) {
        let pods = self.lab.list(&format!("{PODS}?labelSelector=job-name={}", self.job)).await;
        let (crashed, refused) = pods[..self.indexes / 2].split_at(self.indexes * 2 / 5);
        let main = json!({"name": "main", "state": {"terminated": {"exitCode": 1, "reason": "Error"}}});
        let crash = json!({"phase": "Failed", "containerStatuses": [main]});
        costs.writes.extend(self.write(crashed, crash, "retryd/Retry").await);
        let refusal = json!({"phase": "Failed", "reason": "OutOfcpu"});
        costs.free_retries.extend(self.write(refused, refusal, "retryd/FreeRetry").await);
        // Otherwise it would replace those pods during the next measurement.
        let narrowed = json!({"spec": {"parallelism": self.indexes - self.indexes / 2}});
        self.lab.send("PATCH", &format!("{JOBS}/{}", self.job), narrowed).await;
        sleep(2 * self.settling).await;
    }

    /// One by one, as a kubelet would. Returns each write's time in microseconds.
    async fn write(&self, pods: &[Value], status: Value, stamp: &str) -> Vec<f64> {
        let mut times = Vec::new();
        for pod in pods {
            let path = format!("{PODS}/{}/status", pod["metadata"]["name"].as_str().unwrap());
            let started = Instant::now();
            let written = self.lab.send("PATCH", &path, json!({"status": status})).await;
            times.push(started.elapsed().as_secs_f64() * 1e6);
            assert_eq!(written["status"]["conditions"].to_string().contains(stamp), !self.is_idle);
            // So that a write does not queue behind the work that the one before has caused.
            sleep(Duration::from_millis(10)).await;
        }
        times
    }
}

pub async fn against_one_that_does_nothing(database: &str, effort: Effort, results: &mut Results) {
    let [with, without] = measure(&relay::distant(database).await, effort).await;
    results.at_most("webhook_api_cpu_vs_without", median(with.jobs), median(without.jobs), " ms", 1.2);
    results.at_most("stamp_vs_noop_webhook", median(with.writes.clone()), median(without.writes.clone()), " µs", 1.5);
    results.note(
        "the same, at the 99th percentile",
        slowest_percent(with.writes),
        slowest_percent(without.writes),
        " µs",
    );
    results.note("the same, for a free retry", median(with.free_retries), median(without.free_retries), " µs");
}

fn slowest_percent(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() * 99 / 100]
}

/// With retryd, and without.
async fn measure(database: &str, effort: Effort) -> [Costs; 2] {
    let lab = Lab::up().await;
    let settling = Duration::from_millis(200).max(Duration::from_millis(2) * effort.indexes as u32);
    let mut costs = [Costs::default(), Costs::default()];
    // The first round only warms the API server. The order alternates, since every Job leaves its pods behind.
    for round in 0..=effort.rounds {
        for is_idle in [round % 2 == 0, round % 2 == 1] {
            let (_server, address) = lab.serve(database, !is_idle);
            lab.register(&address, is_idle.then_some("/mutate")).await;
            sleep(settling).await;
            let trial =
                Trial { lab: &lab, job: format!("job-{round}-{is_idle}"), is_idle, indexes: effort.indexes, settling };
            let spent = trial.job_milliseconds().await;
            if round > 0 {
                costs[usize::from(is_idle)].jobs.push(spent);
                trial.fail_pods(&mut costs[usize::from(is_idle)]).await;
            }
        }
    }
    costs
}
