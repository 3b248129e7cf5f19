//! Outages as engines and operators see them, across two replicas.

use crate::support::*;

const TOKENS: &str = "
tokens:
  - {name: ann, role: operator, token: operator-operator-operator}
  - {name: ml, role: viewer, namespaces: [ml], token: viewer-viewer-viewer-viewer}
";

on_both_stores!(replicas_agree_on_an_outage_from_its_start_to_its_end);

fn step_in(server: &Client, namespace: &str) -> Step {
    server.step_at(json!({"namespace": namespace}))
}

fn ending(number: usize, code: i32) -> Value {
    let message = format!("cannot reach db-{number}.prod at 10.0.0.{number}: connection refused");
    let outcome =
        json!({"host": format!("h{}", number % 7), "exit_code": code, "message": (code != 0).then_some(message)});
    json!({"workload": format!("w{}", number % 4), "outcome": outcome, "policy": {"user_limit": 1}})
}

fn command(server: &Server, arguments: &str) -> String {
    printed(retryd().args(arguments.split(' ')).args(["--address", &server.address]), "")
}

fn replicas_agree_on_an_outage_from_its_start_to_its_end(database: &Database) {
    let replicas = [0, 1].map(|_| Server::on(&database.url, &["--http-listen=127.0.0.1:0", "--quarantine=off"]));
    let namespace = |number: usize| ["ml", "etl"][number % 2];
    let run = |number: usize, code| {
        let mut step = step_in(&replicas[number % 2], namespace(number));
        let answer = step.report(ending(number, code));
        (step, answer)
    };
    (0..20).for_each(|number| _ = run(number, 0));
    let (mut steps, answers): (Vec<_>, Vec<_>) = (0..9).map(|number| run(number, 1)).unzip();
    assert_eq!(answers[0]["fault"], "FAULT_USER");
    steps.extend((9..12).map(|number| run(number, 1).0));

    let outages = |replica: &Server| replica.call("ListOutages", json!({}))["outages"].take();
    let name = eventually("it is recognised", || outages(&replicas[0])[0]["name"].as_str().map(String::from));
    let series = format!("retryd_outage{{retryd_cluster=\"\",outage=\"{name}\",declared=\"false\"}}");
    until("both replicas know of it", || replicas.iter().all(|replica| replica.metric(&series) == 1.0));
    let is_covered = |number: usize| {
        let asked =
            step_in(&replicas[number], namespace(number)).report(with(ending(number, 1), json!({"dry_run": true})));
        asked["cause"] == "CAUSE_OUTAGE"
    };
    until("it covers both namespaces", || is_covered(0) && is_covered(1));
    assert_eq!(column(&outages(&replicas[1]), "namespaces"), json!([["etl", "ml"]]));

    let held = steps[0].report(ending(4, 1));
    assert_eq!([&held["verdict"], &held["fault"], &held["outage"]], ["VERDICT_RETRY", "FAULT_SYSTEM", &name]);
    assert_eq!([&held["user_budget"]["failures"], &held["system_budget"]["failures"]], [0, 2]);
    assert!((30.0..=300.0).contains(&seconds(&held["retry_after"])), "{held}");
    assert_eq!(steps[0].ask(0, ending(0, 1)), with(answers[0].clone(), json!({"replayed": true})));
    assert_eq!(step_in(&replicas[0], "web").report(ending(0, 1))["fault"], "FAULT_USER");

    assert_contains!(command(&replicas[1], "outages"), "fail with \"cannot reach … at … connection refused\"");
    assert_contains!(command(&replicas[1], &format!("failures {name}")), steps[0].key["workflow"].text());
    assert_contains!(replicas[1].get("/", ""), format!("search={name}"));

    (0..4).for_each(|number| _ = run(number, 0));
    let released = eventually("its retries are released", || {
        Some(steps[0].ask(1, ending(4, 1))).filter(|answer| answer["release_time"].is_string())
    });
    assert!(released["release_time"].text() < held["retry_time"].text());
    assert_eq!(released["retry_time"], held["retry_time"]);
    until("the alert ends", || replicas.iter().all(|replica| replica.metric(&series) == 0.0));
    assert_eq!(outages(&replicas[1]).as_array().unwrap().len(), 1);
}

#[test]
fn an_operator_declares_and_ends_one_and_a_team_sees_only_its_own_part() {
    let tokens = File::new(TOKENS);
    let server = Server::new(&["--tokens", &tokens.path]);
    let operator = server.with_header("authorization", "Bearer operator-operator-operator");
    let viewer = server.with_header("authorization", "Bearer viewer-viewer-viewer-viewer");
    let as_operator = |arguments: &str| {
        let mut command = retryd();
        command.args(arguments.split(' ')).args(["--address", &server.address]);
        printed(command.env("RETRYD_TOKEN", "operator-operator-operator"), "")
    };
    assert_contains!(as_operator("declare-outage db-upgrade --for 30m -n ml,etl --reason upgrade"), "etl, ml");
    let answer = step_in(&operator, "ml").report(crash("h1"));
    assert_contains!(answer["explanation"], "It is part of db-upgrade. An operator declared it: upgrade.");
    assert!((1790.0..=1810.0).contains(&seconds(&answer["retry_after"])), "{answer}");
    assert_eq!(step_in(&operator, "web").report(crash("h1"))["cause"], "CAUSE_APP_ERROR");

    assert_eq!(
        column(&viewer.call("ListOutages", json!({"namespace": "ml"}))["outages"], "namespaces"),
        json!([["ml"]])
    );
    viewer.refusal("ListOutages", json!({}), Code::PermissionDenied);
    viewer.refusal("EndOutage", json!({"name": "db-upgrade"}), Code::PermissionDenied);
    assert_contains!(operator.refusal("EndOutage", json!({"name": "db"}), Code::InvalidArgument), "name");
    assert_contains!(operator.refusal("DeclareOutage", json!({"duration": "9999999s"}), Code::InvalidArgument), "7d");

    assert_contains!(as_operator("end-outage db-upgrade"), "ann");
    assert_eq!(step_in(&operator, "ml").report(crash("h1"))["cause"], "CAUSE_APP_ERROR");
}

#[test]
fn a_plain_failure_on_a_quarantined_host_is_the_systems_on_every_replica() {
    let database = Database::sqlite();
    let [first, second] = [0, 1].map(|_| Server::on(&database.url, &[]));
    let fault_on = |server: &Server, host| step_in(server, "ml").report(crash(host))["fault"].take();
    first.call("QuarantineHost", json!({"host": "h1"}));
    assert_eq!([fault_on(&first, "h1"), fault_on(&first, "h2")], ["FAULT_SYSTEM", "FAULT_USER"]);
    until("the other replica knows", || fault_on(&second, "h1") == "FAULT_SYSTEM");
    first.call("ReleaseHost", json!({"host": "h1"}));
    assert_eq!(fault_on(&first, "h1"), "FAULT_USER");
}

#[test]
fn policy_check_says_what_an_engine_cannot_obey() {
    let file = File::new("policies: {slow: {backoff: {initial: 5m}}, plain: {system_limit: 3}}");
    let output = printed(retryd().args(["policy", "check", "--strict", &file.path]), "");
    assert_contains!(output, "note: backoff, in slow: Jobs and Argo obey it only with --hold-retries");
    assert_eq!(output.matches("note:").count(), 1);
}
