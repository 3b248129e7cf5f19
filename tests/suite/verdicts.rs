//! Budgets, waits, gaps and bad input.

use tonic_types::StatusExt;

use crate::support::*;

#[test]
fn a_kubelets_refusal_is_retried_on_the_system_budget_alone() {
    let refused = || json!({"pod": with(exited("h1", 1, ""), json!({"status": {"reason": "NodeAffinity", "containerStatuses": null}}))});
    let (server, policy) = (Server::new(&[]), json!({"user_limit": 0, "system_limit": 2}));
    let mut step = server.step();
    let first = step.report(under(policy.clone(), refused()));
    assert_eq!(first["cause"], "CAUSE_HOST_REJECTED");
    assert_eq!(
        (&first["user_budget"], &first["system_budget"]),
        (&json!({"failures": 0, "limit": 0, "remaining": 0}), &json!({"failures": 1, "limit": 2, "remaining": 1}))
    );
    assert_eq!(step.verdicts(&policy, &[refused(), refused()]), "RG");
}

#[test]
fn the_wait_counts_from_the_finish_and_its_jitter_repeats() {
    let (one, other) = (Server::new(&[]), Server::new(&[]));
    let report =
        json!({"outcome": {"exit_code": 1, "finish_time": "2026-01-01T00:00:00Z"}, "now": "2026-01-01T00:10:00Z"});
    let waits: Vec<_> = (0..10)
        .map(|_| {
            let step = one.step();
            let answer = step.ask(0, report.clone());
            assert_eq!(other.step_at(step.key.clone()).ask(0, report.clone()), answer);
            let end = "2026-01-01T00:00:00Z"
                .parse::<jiff::Timestamp>()
                .unwrap()
                .duration_until(answer["retry_time"].text().parse().unwrap());
            assert!((end.as_secs_f64() - seconds(&answer["retry_after"])).abs() < 1e-6);
            seconds(&answer["retry_after"])
        })
        .collect();
    assert!(
        waits.iter().all(|wait| (4.0..=5.0).contains(wait)) && waits.iter().any(|wait| *wait != waits[0]),
        "{waits:?}"
    );
}

#[test]
fn a_late_report_fills_its_gap_and_earlier_verdicts_stand() {
    let server = Server::new(&[]);
    let (step, limit) = (server.step(), |report| under(json!({"user_limit": 2}), report));
    assert_eq!(step.ask(2, limit(crash("h3")))["verdict"], "VERDICT_GIVE_UP");
    for attempt in [1, 0] {
        assert_eq!(step.ask(attempt, limit(ended("h1", "NodeNotReady")))["verdict"], "VERDICT_RETRY");
    }
    assert_eq!(step.ask(2, limit(crash("h3")))["verdict"], "VERDICT_GIVE_UP");
    assert_eq!(step.ask(3, limit(crash("h4")))["user_budget"]["failures"], 2);
    assert_eq!(column(&step.history(), "attempt"), json!([0, 1, 2, 3]));
}

#[test]
fn the_engines_counts_are_not_added_to_the_stored_ones() {
    let server = Server::new(&[]);
    let (step, policy) = (server.step(), json!({"argo": {"limit": 9, "backoff": {"duration": "10", "factor": 2}}}));
    let wait = |attempt: u32| {
        let report = with(ended("h1", "NodeNotReady"), json!({"prior_failures": {"system": attempt}}));
        seconds(&step.ask(attempt, under(policy.clone(), report))["retry_after"])
    };
    assert_eq!([0, 1, 2].map(wait), [10.0, 20.0, 40.0]);
    let late = with(crash("h1"), json!({"prior_failures": {"system": 3}, "policy": {"argo": {"limit": 2}}}));
    assert_eq!(server.step().ask(3, late)["verdict"], "VERDICT_GIVE_UP");
}

#[test]
fn a_run_ends_after_a_thousand_failed_attempts_under_any_policy() {
    let (server, unlimited) = (Server::new(&[]), under(json!({"argo": {}}), crash("h1")));
    assert_eq!(server.step().ask(999, unlimited.clone())["verdict"], "VERDICT_RETRY");
    assert_contains!(server.step().ask(1000, unlimited)["explanation"], "Give up: the run has had 1000 attempts");
}

#[test]
fn a_pod_on_a_dead_host_waits_out_its_grace_and_must_then_be_deleted() {
    let server = Server::new(&[]);
    let pod =
        with(template(json!({"nodeName": "h1"})), json!({"metadata": {"uid": "u"}, "status": {"phase": "Running"}}));
    let dead = with(
        host("h1", json!({})),
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}),
    );
    let step = server.step();
    let at = |now| step.ask(0, json!({"pod": pod, "host": dead, "now": now}));
    let early = at("2026-01-01T00:04:50Z");
    assert_eq!((&early["verdict"], &early["recheck_after"]), (&json!("VERDICT_WAIT"), &json!("10s")));
    let late = at("2026-01-01T00:05:00Z");
    assert_eq!(
        json!([late["cause"], late["delete_pod"], late["may_still_be_running"]]),
        json!(["CAUSE_HOST_LOST", true, true])
    );
}

#[test]
fn a_permanent_failure_is_not_retried() {
    assert_eq!(
        Server::new(&[]).step().report(json!({"outcome": {"exit_code": 1, "permanent": true}}))["verdict"],
        "VERDICT_GIVE_UP"
    );
}

#[test]
fn a_pod_may_come_as_text_with_a_mark_as_a_list_of_one_or_with_flytes_kind() {
    let (server, pod) = (Server::new(&[]), exited("h1", 137, "OOMKilled"));
    let as_flyte_writes_it = with(pod.clone(), json!({"kind": "pod"}));
    for form in [json!(format!("\u{feff}{pod:#}\r\n")), json!({"kind": "List", "items": [pod]}), as_flyte_writes_it] {
        assert_eq!(server.step().report(json!({"pod": form}))["cause"], "CAUSE_OUT_OF_MEMORY");
    }
}

#[test]
fn bad_input_names_its_field_and_stores_nothing() {
    let server = Server::new(&[]);
    let (step, pod) = (server.step(), exited("h1", 1, "Error"));
    for (change, field) in [
        (json!({"attempt": -1}), "attempt"),
        (json!({"workload": "a\0b"}), "workload"),
        (json!({"pod": {"kind": "Job"}}), "pod.kind"),
        (json!({"pod": {"kind": "List", "items": [pod, pod]}}), "pod"),
        (json!({"pod": {"spec": {"containers": "main"}}}), "pod.spec.containers"),
        (json!({"pod": {"status": {"startTime": "yesterday"}}}), "pod.status.startTime"),
        (json!({"host": host("h2", json!({}))}), "host.metadata.name"),
        (json!({"events": [{"reason": "x"}, 7]}), "events[1]"),
        (json!({"policy": {"user_limit": -1}}), "policy.user_limit"),
        (json!({"policy": {"name": "nope"}}), "policy.name"),
        (json!({"policy": {"backoff": {"initial": "30s", "max": "5s"}}}), "policy.backoff.max"),
        (json!({"policy": {"argo": {"limt": 3}}}), "policy.argo.limt"),
    ] {
        let status =
            server.try_call("ShouldRetry", with(step.request(json!({"attempt": 0, "pod": pod})), change)).unwrap_err();
        assert_eq!(
            (status.code(), status.get_details_bad_request().unwrap().field_violations[0].field.as_str()),
            (Code::InvalidArgument, field)
        );
        assert!(status.message().starts_with(field) && status.message().contains([';', ',']), "{}", status.message());
    }
    assert_eq!(step.history(), json!([]));
}

#[test]
fn a_parallel_job_is_recorded_and_steered_after_thousands_of_completions() {
    let server = Server::new(&[]);
    let step = server.step();
    let report = |number: usize, host: &str, code: i32| {
        step.request(json!({"outcome": {"pod_uid": number.to_string(), "host": host, "exit_code": code}}))
    };
    for hundred in (0..2100).step_by(100) {
        let calls = (hundred..hundred + 100).map(|number| server.start("ShouldRetry", report(number, "h2", 0)));
        block_on(futures::future::try_join_all(calls)).unwrap();
    }
    let failure = server.call("ShouldRetry", report(2100, "h1", 1));
    assert_eq!(json!([failure["verdict"], failure["attempt"]]), json!(["VERDICT_RETRY", 2100]));
    assert_eq!(server.call("ShouldRetry", report(2100, "h1", 1))["replayed"], true);
    assert_eq!(server.call("ShouldRetry", report(7, "h2", 0))["replayed"], true);
    let (_, placed) = step.place(&template(json!({})), json!({"inventory": hosts(&["h1", "h2"])}));
    assert_eq!(placed["excluded_hosts"], json!(["h1"]));
}

#[test]
fn a_second_opinion_needs_another_host_unless_none_fits_and_the_report_counts_what_it_found() {
    let server = Server::new(&[]);
    let unmountable = |host| {
        let end =
            json!({"exitCode": 128, "reason": "StartError", "message": "error mounting \"/data\": not a directory"});
        let pod = with(
            exited(host, 128, ""),
            json!({"status": {"containerStatuses": [{"name": "main", "state": {"terminated": end}}]}}),
        );
        json!({"pod": pod})
    };
    let verdicts = |reports: Vec<Value>| {
        let mut step = server.step_at(json!({}));
        json!(reports.into_iter().map(|report| step.report(report)["verdict"].take()).collect::<Vec<_>>())
    };
    let [retry, give_up, success] = ["VERDICT_RETRY", "VERDICT_GIVE_UP", "VERDICT_SUCCEEDED"];
    assert_eq!(verdicts(vec![unmountable("h1"), json!({"pod": exited("h2", 0, "")})]), json!([retry, success]));
    assert_eq!(verdicts(["h1", "h1", "h2"].map(unmountable).into()), json!([retry, retry, give_up]));
    server.call("PutInventory", json!({"inventory": hosts(&["h1"])}));
    assert_eq!(verdicts(["h1", "h1"].map(unmountable).into()), json!([retry, give_up]));
    let report = server.call("GetReport", json!({}));
    assert_contains!(report["report"]["second_opinions_passed"], r#""count":1"#);
    assert_contains!(report["report"]["second_opinions_passed"], r#""total":3"#);
}
