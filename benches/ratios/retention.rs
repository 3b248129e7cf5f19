//! How fast retention removes old workflows beside one that is as old but still running, and without it.

use std::time::{Duration, Instant};

use crate::process::{Process, index_all};
use crate::{Effort, Results, fill};

/// All its attempts but the last are older than any other in the store, so retention comes to it first.
const LIVE_WORKFLOW: &str = "
    WITH written AS (
        INSERT INTO attempts (stored_at, ended_at, seq, first_seq, run, number, kind, run_ms, cluster, namespace, workload,
            host, host_uid, workflow_id, node_id, workflow, node, observation, answer)
        SELECT at, at, 0, 0, 0, 0, 0, 0, '', 'live', 'live', '', '', 'live', decode(md5('live' || n), 'hex'), 'live', n, observation, answer
        FROM (SELECT * FROM attempts ORDER BY stored_at DESC LIMIT 1) AS latest, generate_series(0, {attempts}) AS n,
            LATERAL (SELECT CASE n WHEN 0 THEN stored_at ELSE stored_at - 2700000000000 + n END AS at) AS times
        RETURNING workflow_id, node_id, seq
    ) INSERT INTO index_queue (workflow_id, node_id, seq) SELECT * FROM written";

pub async fn beside_a_live_workflow(url: &str, effort: Effort, results: &mut Results) {
    let alone = removed_per_second(url, effort.run).await;
    fill::run(url, &LIVE_WORKFLOW.replace("{attempts}", &(effort.stored_attempts / 10).to_string())).await;
    index_all(url);
    let beside = removed_per_second(url, effort.run).await;
    results.note("attempts expired beside a live workflow, and without", beside, alone, "/s");
}

/// From a server's start on.
async fn removed_per_second(url: &str, length: Duration) -> f64 {
    let server = Process::serve(url, |command| command.args(["--retention=24h", "--http-listen=127.0.0.1:0"]));
    let started = Instant::now();
    tokio::time::sleep(length).await;
    let metrics = server.get("/metrics");
    let removed = metrics.lines().find_map(|line| line.strip_prefix("retryd_attempts_expired_total ")).unwrap();
    removed.parse::<f64>().unwrap() / started.elapsed().as_secs_f64()
}
