//! Bad hosts, the throttle and reports.

use jiff::{SignedDuration, Timestamp};
use retryd::internals::domain::fleet::{Accusation, Enforcement, Ledger};
use retryd::internals::domain::kube::{Host, View};
use retryd::internals::domain::place::{Contents, Inventory};

use crate::support::*;

on_both_stores!(two_replicas_share_one_cap, a_throttle_delays_a_flood_and_refuses_nothing, a_report_adds_up);

fn names(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("h{n:02}")).collect()
}

/// Runs a step on each host in turn, five times over, in a cluster of those hosts.
fn work(servers: &[&Server], names: &[String], report: impl Fn(&str, usize) -> Option<Value>) {
    servers[0].call("PutInventory", json!({"inventory": hosts(&names.iter().map(String::as_str).collect::<Vec<_>>())}));
    for (n, (round, host)) in (0..5).flat_map(|round| names.iter().map(move |host| (round, host))).enumerate() {
        let report = report(host, round).unwrap_or(json!({"outcome": {"host": host, "exit_code": 0}}));
        servers[n % servers.len()]
            .step_at(json!({"namespace": "ml"}))
            .report(with(report, json!({"workload": "train"})));
    }
}

fn marked(server: &Server) -> Value {
    server.call("ListHosts", json!({"marked_only": true}))["hosts"].take()
}

fn excluded(server: &Server, namespace: &str, spec: Value) -> Value {
    server.step_at(json!({"namespace": namespace})).place(&template(spec), json!({})).1["excluded_hosts"].take()
}

#[test]
fn a_black_hole_is_marked_with_its_evidence_and_steered_from_only_when_enforced() {
    let database = Database::sqlite();
    let (observing, enforcing) = (Server::on(&database.url, &[]), Server::on(&database.url, &["--quarantine=enforce"]));
    work(&[&observing], &names(20), |host, _| match host {
        "h03" => Some(crash(host)),
        "h05" => Some(ended(host, "Terminated")),
        "h06" => Some(ended(host, "ScaleDown")),
        _ => None,
    });
    let hosts = eventually("a host is marked", || Some(marked(&observing)).filter(|hosts| *hosts != json!([])));
    assert_eq!(
        json!([column(&hosts, "name"), hosts[0]["state"], hosts[0]["namespace"]]),
        json!([["h03"], "HOST_STATE_SUSPECT", "ml"])
    );
    assert!(
        column(&hosts[0]["evidence"], "weight")
            .as_array()
            .unwrap()
            .iter()
            .map(|weight| weight.as_f64().unwrap())
            .sum::<f64>()
            >= 5.0
    );
    assert_eq!(marked(&enforcing)[0]["state"], "HOST_STATE_QUARANTINED");
    assert_eq!(
        [
            excluded(&observing, "ml", json!({})),
            excluded(&enforcing, "ml", json!({})),
            excluded(&enforcing, "other", json!({}))
        ],
        [json!([]), json!(["h03"]), json!([])]
    );
    assert_eq!(excluded(&enforcing, "ml", json!({"nodeSelector": {HOSTNAME: "h03"}})), json!([]));
    assert_eq!(observing.call("ReleaseHost", json!({"host": "h03"}))["released"], true);
    assert_eq!(marked(&enforcing), json!([]));
}

/// The race for the last place is forced in a unit test of the service.
fn two_replicas_share_one_cap(database: &Database) {
    let servers = [(); 2].map(|()| Server::on(&database.url, &["--quarantine=enforce"]));
    work(&[&servers[0], &servers[1]], &names(29), |host, _| (host < "h03").then(|| ended(host, "OutOfcpu")));
    let hosts =
        eventually("all are marked", || Some(marked(&servers[1])).filter(|hosts| hosts.as_array().unwrap().len() == 3));
    assert_eq!(hosts.to_string().matches("HOST_STATE_QUARANTINED").count(), 2);
    assert_contains!(hosts, "a tenth of its pool is already out");
}

#[test]
fn a_quarantine_ends_by_time_doubles_on_a_repeat_and_ends_with_a_new_uid() {
    let inventory = |uid: &str| {
        let host = |name| {
            Host::from_json(&with(host(name, json!({})), json!({"metadata": {"uid": uid}})))
                .unwrap()
                .admitted()
                .unwrap()
        };
        Inventory::new(Contents { hosts: vec![host("h1"), host("h2")], ..Contents::default() }).unwrap()
    };
    let (first, reborn, mut ledger) = (inventory("first"), inventory("reborn"), Ledger::default());
    let at = |minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
    let is_out = |ledger: &Ledger, inventory, minutes| {
        ledger.quarantined("", Enforcement::Enforce, Some(inventory), at(minutes)) == ["h1"]
    };
    for (start, term) in [(100, 10), (200, 20), (300, 40), (300 + 40 + 24 * 60, 10)] {
        ledger.tidy(Some(&first), at(start));
        for host in ["h1", "h2"] {
            ledger.convict(
                Accusation { host: host.into(), uid: String::new(), namespace: None, strikes: Vec::new() },
                Default::default(),
                Some(&first),
                2,
                at(start),
            );
        }
        assert_eq!(
            [
                is_out(&ledger, &first, start + term - 1),
                is_out(&ledger, &first, start + term),
                is_out(&ledger, &reborn, start)
            ],
            [true, false, false]
        );
    }
}

#[test]
fn an_operators_quarantine_steers_until_it_is_released() {
    let server = Server::new(&[]);
    server.call("PutInventory", json!({"inventory": hosts(&["h1", "h2"])}));
    assert_contains!(
        server.refusal("QuarantineHost", json!({"host": "h3"}), Code::InvalidArgument),
        "not in the cluster's inventory"
    );
    assert_contains!(
        server.call("QuarantineHost", json!({"host": "h1", "reason": "ECC errors"}))["host"]["explanation"],
        "ECC errors"
    );
    assert_eq!(excluded(&server, "any", json!({})), json!(["h1"]));
    server.call("ReleaseHost", json!({"host": "h1"}));
    assert_eq!(excluded(&server, "any", json!({})), json!([]));
}

fn a_throttle_delays_a_flood_and_refuses_nothing(database: &Database) {
    let servers = [(); 2].map(|()| Server::on(&database.url, &[]));
    let policy =
        json!({"backoff": {"initial": "0s"}, "throttle": {"burst": 2, "interval": "36000s", "max_wait": "90000s"}});
    let hours = |n: usize, workload: &str, report: Value| {
        let (step, report) =
            (servers[n % 2].step_at(json!({})), with(report, json!({"workload": workload, "policy": policy})));
        let answer = step.ask(0, report.clone());
        assert_eq!(
            (&answer["verdict"], &step.ask(0, report)["retry_time"]),
            (&json!("VERDICT_RETRY"), &answer["retry_time"])
        );
        (seconds(&answer["retry_after"]) / 3600.0).round() as u32
    };
    assert_eq!([0, 1, 2, 3].map(|n| hours(n, "flood", crash("h1"))), [0, 0, 10, 20]);
    assert!((12..=25).contains(&hours(4, "flood", crash("h1"))));
    assert_eq!([hours(5, "calm", crash("h1")), hours(6, "flood", ended("h1", "Preempted"))], [0, 0]);
    (0..5).for_each(|_| {
        drop(
            servers[0]
                .step_at(json!({}))
                .report(json!({"outcome": {"exit_code": 0}, "workload": "flood", "policy": policy})),
        )
    });
    assert_eq!(hours(7, "flood", crash("h1")), 20);
}

fn a_report_adds_up(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let born = |name, minutes_ago| {
        with(
            host(name, json!({})),
            json!({"metadata": {"creationTimestamp": Timestamp::now() - SignedDuration::from_mins(minutes_ago)}}),
        )
    };
    let all = [born("old", 5000), born("brief", 5), born("steady", 60)];
    for hosts in [&all[..], &all[2..]] {
        server.call("PutInventory", json!({"inventory": {"hosts": hosts}}));
    }
    let pod = |host, code, more| json!({"pod": with(exited(host, code, "Error"), more), "workload": "train"});
    let drained = json!({"status": {"startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "lastTransitionTime": "2026-01-01T00:10:00Z"}]}});
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    assert_eq!(
        server
            .step_at(json!({"namespace": "ml"}))
            .verdicts(&json!({}), &[pod("brief", 143, drained), pod("steady", 0, protected)]),
        "RS"
    );
    assert_eq!(
        server
            .step_at(json!({"namespace": "ci"}))
            .verdicts(&json!({"user_limit": 1}), &[crash("old"), ended("old", "Mystery")]),
        "RG"
    );

    let answer = server.call("GetReport", json!({"baseline": {}}));
    let share = |count: u32, total: u32| json!({"count": count, "total": total});
    let wanted = json!({
        "attempts": 4, "user_failures": 2, "system_failures": 1, "gave_up": 1, "user_retries_saved": 1, "time_lost": "600s", "pods_lost_with_host": 1,
        "moved_retries_succeeded": share(1, 1), "same_host_retries_succeeded": share(0, 1), "unknown_failures": share(1, 3),
        "protected_attempts_lost": share(0, 1), "unprotected_attempts_lost": share(1, 1), "host_births": 2, "host_removals": 2, "short_lived_hosts": share(1, 2),
    });
    assert_eq!(with(answer["report"].clone(), wanted), answer["report"]);
    assert_eq!(
        json!([
            column(&answer["report"]["worst_hosts"], "name"),
            column(&answer["report"]["worst_workloads"], "namespace")
        ]),
        json!([["old", "brief"], ["ci", "ml"]])
    );
    assert_eq!(
        json!([answer["baseline"]["attempts"], answer["baseline"]["window"]["end_time"]]),
        json!([0, answer["report"]["window"]["start_time"]])
    );
    assert_eq!(
        [json!({"namespace": "ml"}), json!({"workload": "none"}), json!({"cluster": "other"})]
            .map(|scope| server.call("GetReport", scope)["report"]["attempts"].take()),
        [2, 0, 0]
    );
}
