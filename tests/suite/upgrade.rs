//! Stores of released versions open whole. The dumps are what those versions wrote: never make them anew.

use crate::support::lab::Background;
use crate::support::*;

on_both_stores!(
    a_format_1_store_gives_every_answer_again,
    what_the_format_1_watcher_saw_is_advice_and_what_an_engine_claimed_is_not,
    a_format_2_store_gives_every_answer_and_figure_again,
    a_large_migration_survives_being_killed,
    a_format_1_replica_can_neither_read_nor_write_a_node,
);

through_poolers!(a_format_1_store_gives_every_answer_again);

const FOR_EVER: [&str; 2] = ["--retention=0", "--inventory-stale-after=36500d"];

fn restore(database: &Database, dump: &str) {
    let file = if database.is_sqlite() { "sqlite.sql" } else { "postgres.sql" };
    database.execute(&std::fs::read_to_string(format!("tests/fixtures/{dump}/{file}")).unwrap());
}

fn check_answers(server: &Server, dump: &str) {
    let calls = std::fs::read_to_string(format!("tests/fixtures/{dump}/answers.jsonl")).unwrap();
    assert!(calls.lines().count() > 2);
    for line in calls.lines() {
        let call: Value = serde_json::from_str(line).unwrap();
        let answer = server.call(&call["method"].text(), call["request"].clone());
        assert!(includes(&answer, &call["response"]), "{call} now gives {answer}");
    }
}

/// Later versions may add fields.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| includes(&whole[key], value)),
        (Value::Array(all), Value::Array(some)) => {
            all.len() == some.len() && all.iter().zip(some).all(|(a, b)| includes(a, b))
        }
        (Value::Number(number), Value::String(text)) => number.to_string() == *text,
        _ => whole == part,
    }
}

fn a_format_1_store_gives_every_answer_again(database: &Database) {
    restore(database, "store-v1");
    check_answers(&Server::on(&database.url, &FOR_EVER), "store-v1");
}

fn a_format_2_store_gives_every_answer_and_figure_again(database: &Database) {
    restore(database, "store-v2");
    let server = Server::on(&database.url, &FOR_EVER);
    check_answers(&server, "store-v2");
    let on_a_gangs_second_host =
        json!({"cluster": "prod", "host": "gpu-2", "window": {"start_time": "2026-01-01T00:00:00Z"}});
    assert_eq!(column(&server.call("ListAttempts", on_a_gangs_second_host)["attempts"], "workflow"), json!(["gang"]));
}

fn what_the_format_1_watcher_saw_is_advice_and_what_an_engine_claimed_is_not(database: &Database) {
    restore(database, "store-v1-watched");
    let server = Server::on(&database.url, &FOR_EVER);
    check_answers(&server, "store-v1-watched");
    let step =
        |node| server.step_at(json!({"cluster": "prod", "namespace": "default", "workflow": "watched", "node": node}));
    let seen = step("seen").history();
    assert_eq!(column(&seen, "delivery"), json!(["DELIVERY_ADVICE", "DELIVERY_ADVICE"]));
    let claimed = step("claimed").history();
    let answered: Vec<_> =
        claimed.as_array().unwrap().iter().filter(|a| a["delivery"] == "DELIVERY_ANSWERED").collect();
    assert_eq!(column(&json!(answered), "run"), json!([7]));

    let report =
        json!({"run": 9, "policy": {"user_limit": 0}, "outcome": {"exit_code": 1, "pod_uid": seen[1]["pod_uid"]}});
    let answer = step("seen").ask(1, report);
    assert_eq!(json!([answer["replayed"], answer["user_budget"]["limit"]]), json!([false, 0]));
    assert_eq!(step("seen").history().as_array().unwrap().len(), 2);
}

fn a_large_migration_survives_being_killed(database: &Database) {
    const COPIES: u32 = 1500;
    restore(database, "store-v1");
    let new_id = if database.is_sqlite() { "unhex(printf('%032x', n))" } else { "decode(md5(n::text), 'hex')" };
    let kept = "stored_at, ended_at, seq, kind, run_ms, namespace, workload, host, node_id, node, pod_name, host_uid, replaces, record";
    database.execute(&format!(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {COPIES}) \
         INSERT INTO attempts (workflow_id, workflow, cluster, {kept}) \
         SELECT {new_id}, 'copy-' || n, 'copies', {kept} FROM attempts, copies \
         WHERE workflow_id = (SELECT workflow_id FROM attempts GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1)"
    ));
    let rows = database.count("attempts").unwrap();
    assert!(rows > 4000, "{rows}");

    let first = Background(server::serve(&database.url, &FOR_EVER).stderr(Stdio::null()).spawn().unwrap());
    while database.count("attempts_format1").is_none() || database.count("attempts").is_none_or(|copied| copied == 0) {
        assert!(database.count("attempts WHERE answer <> ''") != Some(rows), "the copy ended before it was killed");
    }
    drop(first);
    assert!(database.count("attempts").unwrap() < rows, "the copy ended before it was killed");

    let server = Server::on(&database.url, &FOR_EVER);
    assert_eq!((database.count("attempts"), database.count("attempts_format1")), (Some(rows), None));
    check_answers(&server, "store-v1");
}

/// Its health check, and each of its statements on a node, names one of these columns.
fn a_format_1_replica_can_neither_read_nor_write_a_node(database: &Database) {
    restore(database, "store-v1");
    let work =
        || ["documents WHERE version > 0", "attempts WHERE record <> ''"].map(|rows| database.count(rows).is_some());
    assert_eq!(work(), [true, true]);
    drop(Server::on(&database.url, &FOR_EVER));
    assert_eq!(work(), [false, false]);
}
