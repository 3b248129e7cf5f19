//! Input past a stated limit is refused, and input below it is not.

use futures::future::join_all;
use sqlx::{Connection, SqliteConnection};

use crate::support::*;

#[test]
fn a_message_past_its_methods_limit_is_refused() {
    let server = Server::new(&[]);
    let report =
        |bytes| server.step().request(json!({"attempt": 0, "outcome": {"exit_code": 1, "message": "x".repeat(bytes)}}));
    server.call("ShouldRetry", report(7 << 20));
    assert_contains!(server.refusal("ShouldRetry", report(9 << 20), Code::ResourceExhausted), "takes 8 MiB");
}

#[test]
fn deep_nesting_and_long_lists_are_refused_by_name() {
    let server = Server::new(&[]);
    let nested = |depth: usize| {
        format!(r#"{{"metadata":{{"uid":"u","managedFields":{}{}}}}}"#, "[".repeat(depth), "]".repeat(depth))
    };
    assert_eq!(server.step().report(json!({"pod": nested(100_000)}))["verdict"], "VERDICT_WAIT");
    for (request, field) in [
        (json!({"pod": nested(100_000)}), "pod: "),
        (json!({"tried_hosts": vec!["h"; 1001]}), "tried_hosts: has 1001"),
        (
            json!({"pod": template(json!({"tolerations": vec![json!({"key": "k"}); 1001]}))}),
            "pod.spec.tolerations: has 1001",
        ),
        (json!({"policy": {"rules": vec![json!({}); 101]}}), "policy.rules[100]"),
    ] {
        assert_contains!(
            server.refusal("ComputeRetryAffinity", server.step().request(request), Code::InvalidArgument),
            field
        );
    }
}

#[test]
fn what_would_take_too_much_memory_is_refused_before_it_is_parsed() {
    let server = Server::new(&[]);
    let empties = |count: usize| format!("[{}{{}}]", "{},".repeat(count - 1));
    let pod = |containers| format!(r#"{{"spec": {{"containers": {}}}}}"#, empties(containers));
    let statuses = format!(r#"{{"status": {{"containerStatuses": {}}}}}"#, empties(1000));
    let rule = json!({"when": {"message": r"\pL{16}x"}, "action": "RULE_ACTION_RETRY"});
    for (method, request, problem) in [
        ("ShouldRetry", json!({"pod": pod(1), "events": [empties(900_000)]}), "events: has 900000"),
        ("ShouldRetry", json!({"pod": pod(1), "events": [empties(2_000_000)]}), "over 1000000 items"),
        ("ShouldRetry", json!({"pod": pod(40_000)}), "pod.spec.containers: has 40000"),
        ("ShouldRetry", json!({"members": vec![json!({"pod": statuses}); 4096]}), "past 128 MiB"),
        ("ComputeRetryAffinity", json!({"pod": pod(6_000_000)}), "pod: is over 8 MiB"),
        ("ComputeRetryAffinity", json!({"pod": pod(2_000_000)}), "pod: holds over 50000 JSON objects"),
        ("ComputeRetryAffinity", json!({"policy": {"rules": vec![json!({}); 30_000]}}), "rules: has too many entries"),
        ("ComputeRetryAffinity", json!({"policy": {"rules": vec![&rule; 100]}}), "past 16 MiB in all"),
    ] {
        assert_contains!(server.refusal(method, server.step().request(request), Code::InvalidArgument), problem);
    }
    let policies: serde_json::Map<_, _> = (0..100).map(|n| (format!("p{n}"), json!({"rules": [&rule]}))).collect();
    let replay = json!({"policy_file": json!({"policies": policies}).to_string()});
    assert_contains!(server.refusal("ReplayPolicies", replay, Code::InvalidArgument), "past 16 MiB in all");
}

#[test]
fn under_overload_calls_are_shed_and_health_still_answers() {
    let database = Database::sqlite();
    let server = Server::on(&database.url, &["--max-calls=4"]);
    // While another writer holds the lock, every admitted call stays in flight.
    let mut writer = block_on(SqliteConnection::connect(&database.url)).unwrap();
    block_on(sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut writer)).unwrap();
    let requests: Vec<_> = (0..40).map(|_| server.step().request(with(crash("h1"), json!({"attempt": 0})))).collect();
    let answers = std::thread::scope(|scope| {
        let calls = scope
            .spawn(|| block_on(join_all(requests.iter().map(|request| server.start("ShouldRetry", request.clone())))));
        while !calls.is_finished() {
            assert!(server.is_serving("liveness"));
            std::thread::sleep(Duration::from_millis(50));
        }
        calls.join().unwrap()
    });
    assert!(answers.iter().all(|answer| answer.as_ref().is_err_and(|status| status.code() == Code::Unavailable)));
    assert!(
        answers
            .iter()
            .filter(|answer| answer.as_ref().is_err_and(|status| status.message().contains("too many calls")))
            .count()
            >= 30
    );
    block_on(writer.close()).unwrap();
    assert_eq!(server.call("ShouldRetry", requests[0].clone())["verdict"], "VERDICT_RETRY");
}

#[test]
fn an_inventory_takes_fifteen_thousand_hosts_of_kubectls_size() {
    let (server, images) =
        (Server::new(&[]), format!(r#""images":[{}"last"],"#, format!("{:?},", "x".repeat(200)).repeat(50)));
    let items: Vec<_> = (0..15_000)
        .map(|n| {
            host(&format!("h{n}"), json!({})).to_string().replace(r#""status":{"#, &format!(r#""status":{{{images}"#))
        })
        .collect();
    let list = format!(r#"{{"kind":"List","items":[{}]}}"#, items.join(","));
    assert!(list.len() > 150_000_000);
    assert_eq!(server.call("PutInventory", json!({"inventory": {"hosts": [list]}}))["hosts"], 15_000);
    assert_contains!(
        server.step_at(json!({})).place(&template(json!({})), json!({"tried_hosts": ["h7"]})).1["explanation"],
        "leaves 14999 healthy hosts"
    );
}
