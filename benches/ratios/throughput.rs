//! ShouldRetry beside a no-op RPC, a bare server and pgbench.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use retryd::internals::proto::retry_service_client::RetryServiceClient;
use retryd::internals::proto::{Outcome, ShouldRetryRequest};
use tonic::transport::Channel;

use crate::cpu::Usage;
use crate::fill::run;
use crate::load::{CALLERS, Load, TOKEN, Traffic, should_retry};
use crate::process::{Process, index_all};
use crate::{Effort, Results, median};

/// A row of about an attempt's size under a random key.
const INSERT: &str = "INSERT INTO plain VALUES (gen_random_uuid(), repeat('x', 300));";
const EMPTY_IT: &str = "TRUNCATE index_queue, attempt_index, attempts, rollups, workflows";

pub struct Rig {
    url: String,
    full_url: String,
    noop: Process,
    bare: Process,
    empty: Process,
    full: Process,
    /// On the full store too.
    guarded: Process,
    _tokens: tempfile::NamedTempFile,
}

/// Each round's figure.
#[derive(Default)]
struct Rounds {
    noops: Runs,
    bare_calls: Runs,
    inserts: Vec<f64>,
    calls: Runs,
    trimmed_calls: Runs,
    trimmed_noops: Runs,
    calls_when_full: Vec<f64>,
    calls_with_their_indexing: Vec<f64>,
    calls_throttled: Vec<f64>,
    calls_mixed: Vec<f64>,
    lone_noop: Vec<f64>,
    lone_insert: Vec<f64>,
    lone_call: Vec<f64>,
}

/// First attempts from all callers.
#[derive(Default)]
struct Runs {
    rates: Vec<f64>,
    usages: Vec<[f64; 4]>,
}

impl Runs {
    async fn add_one(&mut self, server: &Process, traffic: Traffic, length: Duration) {
        let channel = server.channel().await;
        let before = Usage::read(server.id());
        let load = should_retry(&channel, traffic, CALLERS, length).await;
        self.usages.push(Usage::read(server.id()).per_call(before, load.calls));
        self.rates.push(load.per_second);
    }
}

impl Rig {
    /// `url` names a server, without a database.
    pub async fn new(url: &str, full_url: &str, results: &mut Results) -> Self {
        run(&format!("{url}/postgres"), "CREATE DATABASE plain").await;
        run(&format!("{url}/plain"), "CREATE TABLE plain (id uuid PRIMARY KEY, body text)").await;
        let mut tokens = tempfile::NamedTempFile::new().unwrap();
        write!(tokens, "tokens: [{{role: engine, token: {TOKEN}}}]").unwrap();
        let empty = Process::serve(&format!("{url}/empty"), |command| command);
        results.megabytes("idle server", empty.resident_mb(), 30.0);
        Self {
            url: url.into(),
            full_url: full_url.into(),
            noop: Process::noop(),
            bare: Process::bare(&format!("{url}/plain")),
            empty,
            full: Process::serve(full_url, |command| command),
            guarded: Process::serve(full_url, |command| command.arg("--tokens").arg(tokens.path())),
            _tokens: tokens,
        }
    }

    pub async fn measure(self, effort: Effort, results: &mut Results) {
        self.round(effort.run / 5, &mut Rounds::default()).await;
        let mut rounds = Rounds::default();
        // Interleaved, so that a slow spell of the machine falls on every figure alike.
        for _ in 0..effort.rounds {
            self.round(effort.run, &mut rounds).await;
        }
        let calls = median(rounds.calls.rates);
        let bare_calls = median(rounds.bare_calls.rates);
        let noops = median(rounds.noops.rates);
        let inserts = median(rounds.inserts);
        let calls_when_full = median(rounds.calls_when_full);
        let floor = median(rounds.lone_noop) + median(rounds.lone_insert);
        let trimmed_calls = median(rounds.trimmed_calls.rates);
        results.at_least("trimmed_vs_pgbench", trimmed_calls, inserts, "/s", 0.7);
        results.at_least("trimmed_vs_noop", trimmed_calls, median(rounds.trimmed_noops.rates), "/s", 0.45);
        results.untargeted("should_retry_vs_pgbench", calls, inserts, "/s");
        results.untargeted("should_retry_vs_noop", calls, noops, "/s");
        results.note("the bare server, and pgbench", bare_calls, inserts, "/s");
        results.note("the bare server, and the no-op", bare_calls, noops, "/s");
        results.usage("no-op", &rounds.noops.usages);
        results.usage("bare server", &rounds.bare_calls.usages);
        results.usage("retryd", &rounds.calls.usages);
        results.usage("retryd, with a trimmed pod", &rounds.trimmed_calls.usages);
        results.at_least("lone_call_vs_floor", floor, median(rounds.lone_call), " µs", 0.6);
        results.at_least("full_vs_empty_store", calls_when_full, calls, "/s", 0.8);
        results.note(
            "the same until all is indexed, and without",
            median(rounds.calls_with_their_indexing),
            calls_when_full,
            "/s",
        );
        results.at_least("throttled_vs_plain", median(rounds.calls_throttled), calls, "/s", 0.7);
        results.at_least("mixed_vs_first_attempts", median(rounds.calls_mixed), calls_when_full, "/s", 0.8);
        let (long, short) = long_and_short_history(self.empty.channel().await, effort.long_history).await;
        results.at_most("long_vs_short_history", long, short, " µs", 2.0);
        results.megabytes("server at 64 callers, peak", self.empty.peak_mb().max(self.full.peak_mb()), 100.0);
    }

    async fn round(&self, length: Duration, rounds: &mut Rounds) {
        let noop = self.noop.channel().await;
        run(&format!("{}/plain", self.url), "TRUNCATE plain").await;
        rounds.noops.add_one(&self.noop, Traffic::FirstAttempts, length).await;
        rounds.inserts.push(self.pgbench(CALLERS, length).0);
        run(&format!("{}/plain", self.url), "TRUNCATE plain").await;
        rounds.bare_calls.add_one(&self.bare, Traffic::FirstAttempts, length).await;
        rounds.calls.add_one(&self.empty, Traffic::FirstAttempts, length).await;
        run(&format!("{}/empty", self.url), EMPTY_IT).await;
        rounds.trimmed_noops.add_one(&self.noop, Traffic::TrimmedFirstAttempts, length).await;
        rounds.trimmed_calls.add_one(&self.empty, Traffic::TrimmedFirstAttempts, length).await;
        run(&format!("{}/empty", self.url), EMPTY_IT).await;
        rounds
            .calls_throttled
            .push(self.on_the_empty_store(Traffic::ThrottledFirstAttempts, CALLERS, length).await.per_second);

        let started = Instant::now();
        let when_full = should_retry(&self.full.channel().await, Traffic::FirstAttempts, CALLERS, length).await;
        index_all(&self.full_url);
        rounds.calls_when_full.push(when_full.per_second);
        rounds.calls_with_their_indexing.push(when_full.calls as f64 / started.elapsed().as_secs_f64());
        rounds
            .calls_mixed
            .push(should_retry(&self.guarded.channel().await, Traffic::Mixed, CALLERS, length).await.per_second);
        index_all(&self.full_url);

        rounds.lone_noop.push(should_retry(&noop, Traffic::FirstAttempts, 1, length / 4).await.median_microseconds);
        rounds.lone_insert.push(self.pgbench(1, length / 4).1);
        rounds.lone_call.push(self.on_the_empty_store(Traffic::FirstAttempts, 1, length / 4).await.median_microseconds);
    }

    async fn on_the_empty_store(&self, traffic: Traffic, callers: usize, length: Duration) -> Load {
        let load = should_retry(&self.empty.channel().await, traffic, callers, length).await;
        run(&format!("{}/empty", self.url), EMPTY_IT).await;
        load
    }

    /// Inserts a second, and their median latency in microseconds.
    fn pgbench(&self, clients: usize, length: Duration) -> (f64, f64) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::File::create(folder.path().join("insert.sql")).unwrap().write_all(INSERT.as_bytes()).unwrap();
        let mut command = Command::new("pgbench");
        command.current_dir(&folder).args([
            "-n",
            "-M",
            "prepared",
            "-f",
            "insert.sql",
            "-c",
            &clients.to_string(),
            "-j",
            &clients.min(2).to_string(),
        ]);
        // Logging each transaction would slow the many; the lone one needs it for a median.
        match clients {
            1 => command.args(["-t", &length.as_millis().to_string(), "-l"]),
            _ => command.args(["-T", &length.as_secs().max(1).to_string()]),
        };
        let printed = String::from_utf8(command.arg(format!("{}/plain", self.url)).output().unwrap().stdout).unwrap();
        let rate = printed
            .lines()
            .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok())
            .expect("pgbench prints its rate");
        let logs = std::fs::read_dir(&folder)
            .unwrap()
            .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
            .collect::<String>();
        (rate, median(logs.lines().filter_map(|line| line.split(' ').nth(2)?.parse().ok()).collect()))
    }
}

/// The median latency in microseconds of a failure's report, on a node with many attempts and on nodes with 10.
async fn long_and_short_history(channel: Channel, attempts: usize) -> (f64, f64) {
    let short_nodes = attempts / 10;
    let client = RetryServiceClient::new(channel);
    let report = async |node: String, exit_code: i32| {
        let outcome =
            Outcome { pod_uid: fastrand::u128(..).to_string(), exit_code: Some(exit_code), ..Outcome::default() };
        let request =
            ShouldRetryRequest { workflow: "history".into(), node, outcome: Some(outcome), ..Default::default() };
        let sent = Instant::now();
        client.clone().should_retry(request).await.unwrap();
        sent.elapsed().as_secs_f64() * 1e6
    };
    let fill = async |number: usize| {
        for node in ["long".into(), format!("short-{}", number % short_nodes)] {
            report(node, i32::from((number / short_nodes).is_multiple_of(5))).await;
        }
    };
    stream::iter(0..attempts).for_each_concurrent(8, fill).await;
    let mut long = Vec::new();
    let mut short = Vec::new();
    for number in 0..short_nodes {
        long.push(report("long".into(), 1).await);
        short.push(report(format!("short-{number}"), 1).await);
    }
    (median(long), median(short))
}
