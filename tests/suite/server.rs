//! The process: its start, its drain, its logs and its metrics.

use crate::support::*;

#[test]
fn with_no_flags_but_a_port_it_serves_from_an_sqlite_file_in_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(
        retryd().args(["serve", "--log-format=json"]).env("RETRYD_LISTEN", "127.0.0.1:0").current_dir(&folder),
    );
    assert_eq!(printed(retryd().args(["health", "--address", &server.address]), ""), "SERVING\n");
    assert!(folder.path().join("retryd.db").exists() && server.log().matches("listening").count() == 1);
}

#[test]
fn sigterm_turns_health_off_and_still_answers_before_it_exits() {
    let mut server = Server::new(&["--drain-delay=3s", "--health-listen=127.0.0.1:0"]);
    let probe = Client::new(&server.address_of("--health-listen").unwrap());
    assert!(probe.is_serving(""));
    probe.refusal("ListHosts", json!({}), Code::Unimplemented);
    server.signal("TERM");
    until("health is off", || !probe.is_serving(""));
    assert_eq!(server.step().report(crash("h1"))["verdict"], "VERDICT_RETRY");
    assert!(server.wait().success());
    assert_eq!(run_with(retryd().args(["health", "--address", &server.address]), "").status.code(), Some(1));
}

#[test]
fn a_bad_flag_stops_it_with_the_fix() {
    let taken = Server::new(&[]);
    let (database, in_use) = (Database::sqlite(), format!("--http-listen={}", taken.address));
    for (url, flag, fix) in [
        ("mysql://user:hunter2@db/x", "--retention=1d", "postgres:// or sqlite://"),
        ("postgres://user:hunter2@db:port/x", "--retention=1d", "percent-encode"),
        (&database.url, "--retention=soon", "write a duration"),
        (&database.url, "--http-listen=0.0.0.0:0", "--allow-unauthenticated"),
        (&database.url, "--policies=missing.yaml", "cannot read missing.yaml"),
        (&database.url, &in_use, "choose another with --http-listen"),
    ] {
        let output = run_with(&mut server::serve(url, &[flag]), "");
        assert_contains!(output.stderr, fix);
        assert!(output.status.code() == Some(2) && !output.stderr.text().contains("hunter2"));
    }
}

#[test]
fn a_callers_trace_context_reaches_the_log() {
    let server = Server::new(&[]);
    server
        .with_header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
        .step()
        .report(crash("h1"));
    server.await_log(r#""trace_id":"0af7651916cd43dd8448eb211c80319c""#);
}

#[test]
fn metrics_count_calls_and_new_verdicts_under_fixed_labels() {
    let server = Server::new(&["--http-listen=127.0.0.1:0"]);
    let step = server.step();
    for attempt in [0, 0, 1] {
        step.ask(attempt, ended("some-host", "Preempted"));
    }
    server.refusal("ShouldRetry", json!({}), Code::InvalidArgument);
    assert_eq!(server.metric(r#"retryd_calls_total{method="ShouldRetry",code="OK"}"#), 3.0);
    assert_eq!(server.metric(r#"retryd_calls_total{method="ShouldRetry",code="INVALID_ARGUMENT"}"#), 1.0);
    assert_eq!(server.metric(r#"retryd_verdicts_total{verdict="RETRY",fault="SYSTEM",cause="PREEMPTED"}"#), 2.0);
    let all = server.get("/metrics", "");
    assert!(!all.contains("some-host") && !all.contains(&step.key["cluster"].text()));
}

#[test]
#[ignore = "needs grpcurl: run scripts/test"]
fn grpcurl_finds_every_service_and_prints_error_details() {
    let server = Server::new(&[]);
    let grpcurl = |what: &str| run_with(Command::new("grpcurl").args(["-plaintext", &server.address, what]), "");
    for service in ["retryd.v1.RetryService", "retryd.v1.FleetService", "grpc.health.v1.Health"] {
        assert_contains!(grpcurl("list").stdout, service);
    }
    assert_contains!(grpcurl("grpc.health.v1.Health/Check").stdout, "SERVING");
    assert_contains!(grpcurl("retryd.v1.RetryService/ShouldRetry").stderr, r#""field": "workflow""#);
}
