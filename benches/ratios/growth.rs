//! A report, the status page and a search on a store, beside the same on one that is ten times as large.

use std::time::{Instant, SystemTime};

use retryd::internals::proto::fleet_service_client::FleetServiceClient;
use retryd::internals::proto::{GetReportRequest, Window};
use sqlx::{Connection, PgConnection};

use crate::process::Process;
use crate::{Effort, Results, fill, median};

const READINGS: [&str; 3] = ["a 30-day report", "the page for 30 days", "a search for a pod"];
const PEOPLE: usize = 20;

pub async fn ten_times_the_attempts(postgres: &str, small: &str, effort: Effort, results: &mut Results) {
    let large = fill::store(postgres, "large", 10 * effort.stored_attempts).await;
    let servers = [small, &large].map(|url| Process::serve(url, |command| command.arg("--http-listen=127.0.0.1:0")));
    let mut times: [[Vec<f64>; 3]; 2] = Default::default();
    for round in 1..=2 * effort.rounds + 1 {
        for (server, [reports, pages, searches]) in servers.iter().zip(&mut times) {
            reports.push(report(server, effort).await);
            pages.push(get(server, "/?window=30d", "workload-"));
            searches.push(get(server, &format!("/?search=pod-{}", 1000 * round), "attempt 0"));
        }
    }
    let [small_times, large_times] = times.map(|all| all.map(median));
    let pairs = large_times.into_iter().zip(small_times);
    let (over, under) = pairs.clone().max_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1))).unwrap();
    results.at_most("report_10x_vs_1x", over, under, " ms", 2.0);
    READINGS.iter().zip(pairs).for_each(|(what, (over, under))| results.note(what, over, under, " ms"));
    let search = |server| median((0..3).map(|_| get(server, "/?search=no-such-name", "that match")).collect());
    let [of_small, of_large] = servers.each_ref().map(search);
    results.note("a search for a part of a name that is nowhere", of_large, of_small, " ms");
    let slowest = std::thread::scope(|scope| {
        let people = [(); PEOPLE].map(|()| scope.spawn(|| get(&servers[1], "/?window=30d", "workload-")));
        people.map(|person| person.join().unwrap()).into_iter().fold(0.0, f64::max)
    });
    results.note("the page for the last of 20 people at once, and for one", slowest, large_times[1], " ms");

    let mut connection = PgConnection::connect(small).await.unwrap();
    let mut counts = Vec::new();
    for _ in 0..effort.rounds {
        let started = Instant::now();
        sqlx::query("SELECT kind, count(*) FROM attempts GROUP BY kind").fetch_all(&mut connection).await.unwrap();
        counts.push(started.elapsed().as_secs_f64() * 1e3);
    }
    results.at_most("report_vs_count", small_times[0], median(counts), " ms", 2.0);
    let size =
        sqlx::query_scalar::<_, i64>("SELECT pg_database_size('large')").fetch_one(&mut connection).await.unwrap();
    results.note(
        "bytes of the larger store, and its attempts",
        size as f64,
        10.0 * f64::from(effort.stored_attempts),
        "",
    );
}

/// In milliseconds, as is the next.
async fn report(server: &Process, effort: Effort) -> f64 {
    let mut fleet = FleetServiceClient::new(server.channel().await);
    let start = SystemTime::now() - std::time::Duration::from_hours(30 * 24);
    let request = GetReportRequest {
        window: Some(Window { start_time: Some(start.into()), end_time: None }),
        ..Default::default()
    };
    let started = Instant::now();
    let report = fleet.get_report(request).await.unwrap().into_inner().report.unwrap();
    assert!(report.attempts >= effort.stored_attempts.into() && report.worst_hosts.len() == 10);
    started.elapsed().as_secs_f64() * 1e3
}

fn get(server: &Process, path: &str, expected: &str) -> f64 {
    let started = Instant::now();
    let response = server.get(path);
    assert!(response.starts_with("HTTP/1.1 200") && response.contains(expected), "{path}: {response}");
    started.elapsed().as_secs_f64() * 1e3
}
