//! The list of attempts and the reports, which must say what the stored attempts do.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

on_both_stores!(
    sums_and_lists_equal_the_attempts_whatever_the_window_and_after_corrections_and_deletions,
    each_filter_and_each_kind_of_name_finds_its_attempts,
    a_search_for_a_part_of_a_name_goes_through_a_large_store_a_page_at_a_time,
);
as_if_sharded!(sums_and_lists_equal_the_attempts_whatever_the_window_and_after_corrections_and_deletions);

/// What the test knows of an attempt.
#[derive(Clone)]
struct Known {
    namespace: String,
    workflow: String,
    workload: String,
    host: String,
    end: Timestamp,
    seconds: i64,
    has_failed: bool,
}

fn sums_and_lists_equal_the_attempts_whatever_the_window_and_after_corrections_and_deletions(database: &Database) {
    let servers = [(); 2].map(|()| Server::on(&database.url, &[]));
    let mut random = fastrand::Rng::with_seed(18);
    let hour = Timestamp::from_second(Timestamp::now().as_second() / 3600 * 3600).unwrap();
    // Half of all times are on the hour, where a sum is likeliest to be off by one.
    let time = |random: &mut fastrand::Rng| {
        hour - SignedDuration::from_secs(3600 * random.i64(0..96) + if random.bool() { 0 } else { random.i64(0..3600) })
    };
    let mut known = BTreeMap::<usize, Known>::new();
    for number in 0..360 {
        let server = &servers[random.usize(..2)];
        let mut attempt = Known {
            namespace: format!("team-{}", number % 3),
            workflow: format!("flow-{}", number % 24),
            workload: format!("load-{}", random.u8(..4)),
            host: format!("h{}", random.u8(..6)),
            end: time(&mut random),
            seconds: random.i64(0..500),
            has_failed: random.bool(),
        };
        let key = json!({"namespace": attempt.namespace, "workflow": attempt.workflow});
        let step = server.step_at(with(key.clone(), json!({"node": number.to_string()})));
        let start = attempt.end - SignedDuration::from_secs(attempt.seconds);
        let outcome = json!({"host": attempt.host, "exit_code": u8::from(attempt.has_failed), "start_time": start, "finish_time": attempt.end});
        let report = json!({"workload": attempt.workload, "outcome": outcome});
        step.ask(0, report.clone());
        if !attempt.has_failed && random.u8(..4) == 0 {
            server.call("ListWorkflows", json!({}));
            step.ask(0, with(report, json!({"outcome": {"fault": "FAULT_USER"}})));
            attempt.has_failed = true;
        }
        known.insert(number, attempt.clone());
        if random.u8(..30) == 0 {
            server.call("DeleteWorkflow", key);
            known.retain(|_, other| other.workflow != attempt.workflow);
        }
        if number % 6 == 5 {
            let ends = [time(&mut random), time(&mut random)];
            let window = ends[0].min(ends[1])..ends[0].max(ends[1]) + SignedDuration::from_hours(1);
            let namespace = if random.bool() { "" } else { "team-1" };
            compare(
                &servers[random.usize(..2)],
                &known,
                window,
                namespace,
                if random.u8(..3) == 0 { "load-2" } else { "" },
            );
        }
    }
    let workflows = servers[0].call("ListWorkflows", json!({}))["workflows"].take();
    let total = |field: &str| {
        column(&workflows, field).as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>() as usize
    };
    assert_eq!(
        [total("attempts"), total("failures")],
        [known.len(), known.values().filter(|one| one.has_failed).count()]
    );
    for workflow in workflows.as_array().unwrap() {
        servers[0]
            .call("DeleteWorkflow", json!({"namespace": workflow["namespace"], "workflow": workflow["workflow"]}));
    }
    servers[1].call("ListWorkflows", json!({}));
    assert_eq!(["rollups", "attempt_index", "workflows"].map(|table| database.count(table)), [Some(0); 3]);
}

fn compare(
    server: &Server,
    known: &BTreeMap<usize, Known>,
    window: std::ops::Range<Timestamp>,
    namespace: &str,
    workload: &str,
) {
    let is_chosen = |one: &&Known| {
        window.contains(&one.end) && one.namespace.starts_with(namespace) && one.workload.starts_with(workload)
    };
    let chosen: Vec<_> = known.values().filter(is_chosen).collect();
    let failed = || chosen.iter().filter(|one| one.has_failed);
    let request = json!({"namespace": namespace, "workload": workload, "window": {"start_time": window.start, "end_time": window.end}});
    let report = server.call("GetReport", request.clone())["report"].take();
    assert_eq!(
        json!([report["attempts"], report["user_failures"], seconds(&report["time_lost"]) as i64]),
        json!([chosen.len(), failed().count(), failed().map(|one| one.seconds).sum::<i64>()]),
        "{request}"
    );
    for (field, name_of) in
        [("worst_hosts", (|one| &one.host) as fn(&Known) -> &String), ("costliest_namespaces", |one| &one.namespace)]
    {
        let mut wanted = BTreeMap::<String, u64>::new();
        failed().for_each(|one| *wanted.entry(name_of(one).clone()).or_default() += 1);
        let got = report[field]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| (entry["name"].text(), entry["failures"].as_u64().unwrap()));
        assert_eq!(got.collect::<BTreeMap<_, _>>(), wanted, "{field} of {request}");
    }

    let mut listed = Vec::new();
    let mut token = json!("");
    loop {
        let page = server.call("ListAttempts", with(request.clone(), json!({"page_size": 23, "page_token": token})));
        listed.extend(
            page["attempts"].as_array().unwrap().iter().map(|entry| entry["node"].text().parse::<usize>().unwrap()),
        );
        token = page["next_page_token"].clone();
        if token == "" {
            break;
        }
    }
    assert!(listed.is_sorted_by_key(|number| std::cmp::Reverse(known[number].end)));
    listed.sort_unstable();
    assert_eq!(listed, known.iter().filter(|(_, one)| is_chosen(one)).map(|(number, _)| *number).collect::<Vec<_>>());
}

fn each_filter_and_each_kind_of_name_finds_its_attempts(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let pod = |name: &str, host, code, reason| json!({"pod": with(exited(host, code, reason), json!({"metadata": {"name": name}}))});
    let step =
        |workflow: &str, node: &str| server.step_at(json!({"namespace": "ml", "workflow": workflow, "node": node}));
    step("Nightly", "Überprüfung").report(pod("check-1", "gpu-1", 1, "Error"));
    step("Nightly", "load").report(under(json!({"user_limit": 0}), pod("check-10", "gpu-10", 137, "OOMKilled")));
    step("hourly", "100%").report(pod("sum", "gpu-1", 0, "Completed"));
    for (request, wanted) in [
        (json!({}), json!(["100%", "load", "Überprüfung"])),
        (json!({"failures_only": true}), json!(["load", "Überprüfung"])),
        (json!({"gave_up_only": true}), json!(["load"])),
        (json!({"causes": ["CAUSE_APP_ERROR", "CAUSE_DRAINED"]}), json!(["Überprüfung"])),
        (json!({"host": "gpu-1"}), json!(["100%", "Überprüfung"])),
        (json!({"namespace": "other", "search": "check-1"}), json!([])),
        (json!({"search": "pod/Check-1"}), json!(["Überprüfung"])),
        (json!({"search": "check"}), json!(["load", "Überprüfung"])),
        (json!({"search": "gpu-1"}), json!(["100%", "Überprüfung"])),
        (json!({"search": "nightly"}), json!(["load", "Überprüfung"])),
        (json!({"search": "überprüfung"}), json!(["Überprüfung"])),
        (json!({"search": "%"}), json!(["100%"])),
    ] {
        assert_eq!(column(&server.call("ListAttempts", request.clone())["attempts"], "node"), wanted, "{request}");
    }
    for (request, field) in [(json!({"causes": [0]}), "causes"), (json!({"page_token": "cjEA"}), "page_token")] {
        assert_contains!(server.refusal("ListAttempts", request, Code::InvalidArgument), field);
    }
}

fn a_search_for_a_part_of_a_name_goes_through_a_large_store_a_page_at_a_time(database: &Database) {
    let server = Server::on(&database.url, &["--http-listen=127.0.0.1:0"]);
    let now = Timestamp::now();
    for (workflow, hours) in [("needle-new", 1), ("needle-edge", 2), ("needle-old", 3)] {
        let outcome = json!({"exit_code": 1, "finish_time": now - SignedDuration::from_hours(hours)});
        server.step_at(json!({"workflow": workflow, "node": "step"})).ask(0, json!({"outcome": outcome}));
    }
    server.call("ListWorkflows", json!({}));
    // All of these end with the second needle, so the first page has to stop past them all.
    let same = "ended_at, stored_at, run_ms, wait_ms, cpu_seconds, memory_gib_seconds, gpu_seconds, workflow_id, \
        node_id, cluster, namespace, workload, host";
    database.execute(&format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 250000) \
         INSERT INTO attempt_index (seq, pod_hash, kind, names, {same}) \
         SELECT n, n, 0, 'hay', {same} FROM attempt_index, numbers WHERE names LIKE 'needle-edge%'; ANALYZE attempt_index"
    ));
    let first = server.call("ListAttempts", json!({"search": "needle"}));
    assert_eq!(column(&first["attempts"], "workflow"), json!(["needle-new", "needle-edge"]));
    let last = server.call("ListAttempts", json!({"search": "needle", "page_token": first["next_page_token"]}));
    assert_eq!((column(&last["attempts"], "workflow"), &last["next_page_token"]), (json!(["needle-old"]), &json!("")));

    let page = server.get("/?search=le-old&show=all", "");
    assert!(page.contains("Searched back to") && page.contains("Older attempts") && !page.contains("Nothing matches"));
    assert_contains!(printed(retryd().args(["history", "le-old", "--address", &server.address]), ""), "needle-old");
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn a_backlog_is_indexed_by_key_although_postgres_takes_the_tables_for_empty() {
    const BACKLOG: i64 = 20_000;
    let database = Database::postgres();
    Server::on(&database.url, &[])
        .step_at(json!({"workflow": "one", "node": "step"}))
        .ask(0, json!({"outcome": {"exit_code": 1}}));
    database.migrate();
    database.execute("CREATE TABLE one AS SELECT * FROM attempts");
    for table in ["attempts", "attempt_index", "index_queue"] {
        database.execute(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off); DELETE FROM {table}"));
        database.execute(&format!("ANALYZE {table}"));
    }
    let same = "stored_at, ended_at, run, number, kind, run_ms, cluster, namespace, workload, host, workflow_id, \
        node_id, workflow, node, host_uid, observation, answer";
    database.execute(&format!(
        "INSERT INTO attempts (seq, first_seq, {same}) SELECT n, n, {same} FROM one, generate_series(1, {BACKLOG}) AS n; \
         INSERT INTO index_queue (workflow_id, node_id, seq) SELECT workflow_id, node_id, seq FROM attempts"
    ));
    database.migrate();

    let tables_where = |condition: String| database.count(&format!("pg_stat_user_tables WHERE {condition}"));
    until("Postgres has counted the indexer's work", || {
        tables_where(format!("relname = 'attempt_index' AND n_tup_ins > {BACKLOG}")) == Some(1)
    });
    assert_eq!(tables_where(format!("seq_tup_read + idx_tup_fetch > 3 * {BACKLOG}")), Some(0));
}
