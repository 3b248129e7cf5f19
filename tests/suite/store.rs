//! What a store must do, on SQLite and on Postgres alike, also through a pooler and in shards.

use futures::future::join_all;
use jiff::Timestamp;

use crate::support::pooler::Route;
use crate::support::*;

on_every_store!(
    answers_survive_a_restart_and_are_the_same_from_a_second_replica,
    racing_attempts_of_one_node_overspend_no_budget,
    a_corrected_record_counts_once,
    a_burst_of_workflows_is_stored_and_indexed,
    odd_and_long_text_is_stored_as_text,
    one_bad_row_does_not_fail_its_batch,
    identical_calls_to_two_replicas_take_one_token,
    workflows_are_listed_searched_and_deleted,
    retention_removes_whole_workflows_only,
    retention_removes_what_is_left_of_an_idle_cluster,
    a_verdict_that_races_a_deletion_is_not_contradicted,
    a_refused_inventory_leaves_the_stored_one,
    a_newer_schema_is_refused,
);

fn race(calls: Vec<(&Server, Value)>) -> Vec<Result<Value, tonic::Status>> {
    block_on(join_all(calls.into_iter().map(|(server, request)| server.start("ShouldRetry", request))))
}

fn answers_survive_a_restart_and_are_the_same_from_a_second_replica(database: &Database) {
    let first = Server::on(&database.url, &[]);
    let (step, report) = (first.step(), json!({"pod": exited("h1", 1, "Error")}));
    first.call("PutInventory", json!({"cluster": step.key["cluster"], "inventory": hosts(&["h1", "h2"])}));
    let (verdict, placed) = (step.ask(0, report.clone()), step.place(&template(json!({})), json!({})));
    assert_eq!(placed.1["excluded_hosts"], json!(["h1"]));
    let second = Server::on(&database.url, &[]);
    drop(first);
    for server in [second, Server::on(&database.url, &[])] {
        let step = server.step_at(step.key.clone());
        assert_eq!(
            step.ask(0, under(json!({"user_limit": 0}), report.clone())),
            with(verdict.clone(), json!({"replayed": true}))
        );
        assert_eq!(step.place(&template(json!({})), json!({})), placed);
    }
}

fn racing_attempts_of_one_node_overspend_no_budget(database: &Database) {
    let servers = [(); 2].map(|()| Server::on(&database.url, &[]));
    for is_numbered in [true, false].repeat(5) {
        let step = servers[0].step();
        let report = |n: usize| json!({"attempt": is_numbered.then_some(n), "outcome": {"reason": "Preempted", "pod_uid": n.to_string()}, "policy": {"system_limit": 3}});
        let answers = race((0..24).rev().map(|n| (&servers[n % 2], step.request(report(n / 2)))).collect());
        let firsts: Vec<_> = answers
            .iter()
            .map(|answer| answer.as_ref().unwrap())
            .filter(|answer| answer["replayed"] == false)
            .collect();
        assert_eq!(
            (firsts.len(), firsts.iter().filter(|answer| answer["verdict"] == "VERDICT_RETRY").count()),
            (12, 3)
        );
        assert_eq!(column(&step.history(), "attempt"), json!((0..12).collect::<Vec<_>>()));
    }
}

fn a_corrected_record_counts_once(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let step = server.step();
    step.ask(0, json!({"outcome": {"exit_code": 0}}));
    assert_eq!(step.ask(0, json!({"pod": exited("h1", 0, "Completed")}))["replayed"], true);
    assert_eq!(step.ask(0, json!({"outcome": {"fault": "FAULT_USER"}}))["verdict"], "VERDICT_RETRY");
    assert_eq!(
        json!([column(&step.history(), "host"), column(&step.history(), "verdict")]),
        json!([["h1"], ["VERDICT_RETRY"]])
    );
    let report = &server.call("GetReport", json!({"cluster": step.key["cluster"]}))["report"];
    assert_eq!(json!([report["attempts"], report["user_failures"]]), json!([1, 1]));
}

fn odd_and_long_text_is_stored_as_text(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let mut step = server.step_at(
        json!({"node": format!("'; DROP TABLE attempts; --训练{}", (0..120).map(|_| fresh()).collect::<String>())}),
    );
    step.report(json!({"outcome": {"exit_code": 1, "message": format!("\0\u{1b}[31m{}", "é".repeat(50_000))}}));
    let message = step.history()[0]["message"].text();
    assert!(message.starts_with("\0\u{1b}[31mé") && (4094..=4096).contains(&message.len()));
}

fn one_bad_row_does_not_fail_its_batch(database: &Database) {
    let server = Server::on(&database.url, &[]);
    database.execute(match database.is_sqlite() {
        true => {
            "CREATE TRIGGER picky BEFORE INSERT ON attempts WHEN NEW.node = 'bad' BEGIN SELECT RAISE(ABORT, 'no'); END"
        }
        false => "ALTER TABLE attempts ADD CHECK (node <> 'bad')",
    });
    let unreadable = server.step_at(json!({"node": "unreadable"}));
    unreadable.ask(0, crash("h1"));
    database.execute("UPDATE attempts SET answer = '{' WHERE node = 'unreadable'");
    let report = |key| server.step_at(key).request(with(crash("h1"), json!({"attempt": 0})));
    let keys = (0..100).map(|n| match n % 10 {
        3 => json!({"node": "bad"}),
        7 => unreadable.key.clone(),
        _ => json!({}),
    });
    for (n, answer) in race(keys.map(|key| (&server, report(key))).collect()).iter().enumerate() {
        assert_eq!(answer.is_ok(), !matches!(n % 10, 3 | 7), "call {n}: {answer:?}");
    }
}

fn identical_calls_to_two_replicas_take_one_token(database: &Database) {
    let servers = [Server::on(&database.url, &[]), Server::on(&database.url, &[])];
    let policy = json!({"throttle": {"burst": 10, "interval": "3600s", "max_wait": "36000s"}});
    let report = with(under(policy, crash("h1")), json!({"attempt": 0, "workload": "train"}));
    let throttled: Vec<_> = (0..11)
        .map(|_| {
            let request = servers[0].step_at(json!({})).request(report.clone());
            let answers = race((0..6).map(|n| (&servers[n % 2], request.clone())).collect());
            answers.into_iter().any(|answer| answer.unwrap()["throttled"] == true)
        })
        .collect();
    assert_eq!(throttled, [[false; 10].as_slice(), &[true]].concat());
}

fn workflows_are_listed_searched_and_deleted(database: &Database) {
    let server = Server::on(&database.url, &[]);
    for (workflow, node) in (0..7).map(|n| (format!("flow-{n}"), "train")).chain([("flow-0".into(), "100%_Done")]) {
        server.step_at(json!({"namespace": "ml", "workflow": workflow, "node": node})).report(crash("h1"));
    }
    let (mut listed, mut token) = (Vec::new(), json!(""));
    for _ in 0..3 {
        let page = server.call("ListWorkflows", json!({"page_size": 3, "page_token": token}));
        listed.extend(page["workflows"].as_array().unwrap().iter().map(|workflow| workflow["workflow"].text()));
        token = page["next_page_token"].clone();
    }
    listed.sort();
    assert_eq!((listed, token), ((0..7).map(|n| format!("flow-{n}")).collect(), json!("")));
    let found = |search| column(&server.call("ListWorkflows", json!({"search": search}))["workflows"], "attempts");
    assert_eq!([found("%_done"), found("flow_"), found("FLOW-3")], [json!([2]), json!([]), json!([1])]);
    let flow = json!({"namespace": "ml", "workflow": "flow-0"});
    assert_eq!(column(&server.call("ListNodes", flow.clone())["nodes"], "failures"), json!([1, 1]));
    assert_eq!([(); 2].map(|()| server.call("DeleteWorkflow", flow.clone())["deleted"].clone()), [true, false]);
    assert_eq!(found("flow").as_array().unwrap().len(), 6);
    assert_contains!(
        server.refusal("ListWorkflows", json!({"page_token": "junk"}), Code::InvalidArgument),
        "page_token"
    );
}

fn retention_removes_whole_workflows_only(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let mut steps = [("old", "a"), ("old", "b"), ("alive", "a"), ("alive", "recent")]
        .map(|(workflow, node)| server.step_at(json!({"workflow": workflow, "node": node})));
    steps.iter_mut().for_each(|step| drop(step.report(crash("h1"))));
    let long_ago = Timestamp::now().as_microsecond() - 31 * 86_400_000_000;
    database.execute(&format!("UPDATE attempts SET stored_at = {long_ago} WHERE node <> 'recent'"));
    // The index never moves a workflow's time back.
    server.call("ListWorkflows", json!({}));
    database.execute(&format!("UPDATE workflows SET updated_at = {long_ago}"));
    let _sweeper = Server::on(&database.url, &[]);
    until("the old workflow is gone", || steps[0].history() == json!([]));
    assert_eq!(steps.map(|step| step.history().as_array().unwrap().len()), [0, 0, 1, 1]);
    assert_eq!(column(&server.call("ListWorkflows", json!({}))["workflows"], "workflow"), json!(["alive"]));
    assert_eq!(server.call("GetReport", json!({}))["report"]["attempts"], 2);
}

fn retention_removes_what_is_left_of_an_idle_cluster(database: &Database) {
    let server = Server::on(&database.url, &[]);
    for cluster in ["idle", "busy"] {
        let inventory = with(hosts(&["h1", "h2"]), json!({"pods": [template(json!({"nodeName": "h1"}))]}));
        server.call("PutInventory", json!({"cluster": cluster, "inventory": inventory}));
        server.call("QuarantineHost", json!({"cluster": cluster, "host": "h1", "reason": "bad disk"}));
    }
    server.step_at(json!({"cluster": "busy", "workflow": "recent", "node": "a"})).report(crash("h2"));
    drop(server);
    database.execute("UPDATE documents SET confirmed_at = 1");
    let _sweeper = Server::on(&database.url, &[]);
    let left = |table: &str, cluster: &str| database.count(&format!("{table} WHERE cluster = '{cluster}'")).unwrap();
    until("the idle cluster is gone", || left("documents", "idle") + left("host_lives", "idle") == 0);
    assert_eq!((left("documents", "busy"), left("host_lives", "busy")), (1, 2));
}

/// The fourth failure ends a step. It must go with the three before it, or be answered as a first.
fn a_verdict_that_races_a_deletion_is_not_contradicted(database: &Database) {
    let servers = [(); 2].map(|()| Server::on(&database.url, &[]));
    for round in 0..40 {
        let key = json!({"workflow": format!("raced-{round}"), "node": "step"});
        let failure = |uid: u32| with(key.clone(), json!({"outcome": {"exit_code": 1, "pod_uid": uid.to_string()}}));
        (0..3).for_each(|uid| drop(servers[0].call("ShouldRetry", failure(uid))));
        let answer = std::thread::scope(|scope| {
            scope.spawn(|| servers[1].call("DeleteWorkflow", json!({"workflow": key["workflow"]})));
            std::thread::sleep(Duration::from_micros(100 * round));
            servers[0].call("ShouldRetry", failure(3))
        });
        let kept = column(&servers[1].step_at(key.clone()).history(), "verdict");
        let is_a_first = answer["verdict"] == "VERDICT_RETRY" && kept == json!(["VERDICT_RETRY"]);
        assert!(kept == json!([]) || is_a_first, "{} in round {round}, and history has {kept}", answer["verdict"]);
    }
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn a_workflow_that_gets_an_attempt_while_it_expires_stays_whole() {
    let database = Database::postgres();
    let server = Server::on(&database.url, &[]);
    let mut step = server.step();
    (0..3).for_each(|_| drop(step.report(crash("h1"))));
    server.call("ListWorkflows", json!({}));
    database.execute("UPDATE attempts SET stored_at = 1; UPDATE workflows SET updated_at = 1");
    // The insert stalls with its predecessor locked, until a deletion is waiting for that lock.
    database.execute(
        "CREATE FUNCTION stall() RETURNS TRIGGER LANGUAGE plpgsql AS $$ BEGIN
             FOR tries IN 1..350 LOOP
                 EXIT WHEN EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)));
                 PERFORM pg_sleep(0.01);
             END LOOP;
             RETURN NULL; END $$;
         CREATE TRIGGER stall AFTER INSERT ON attempts FOR EACH ROW EXECUTE FUNCTION stall()",
    );
    let _sweeper = std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(step.report(crash("h1"))["verdict"], "VERDICT_GIVE_UP"));
        let stalled = "pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
        until("the insert stalls", || database.count(stalled) == Some(1));
        Server::on(&database.url, &[])
    });
    let deleting =
        "pg_stat_activity WHERE state <> 'idle' AND query LIKE 'WITH deleted%' AND datname = current_database()";
    until("the deletion is over", || database.count(deleting) == Some(0));
    assert_eq!(step.history().as_array().unwrap().len(), 4);
}

fn a_burst_of_workflows_is_stored_and_indexed(database: &Database) {
    let server = Server::on(&database.url, &[]);
    let burst = |outcome: Value| {
        let report = |n: usize| json!({"workflow": n.to_string(), "node": "step", "attempt": 0, "outcome": outcome});
        assert!(race((0..100).map(|n| (&server, report(n))).collect()).iter().all(Result::is_ok));
        let report = server.call("GetReport", json!({}))["report"].take();
        json!([report["attempts"], report["user_failures"]])
    };
    assert_eq!(burst(json!({"exit_code": 0})), json!([100, 0]));
    assert_eq!(burst(json!({"exit_code": 0, "fault": "FAULT_USER"})), json!([100, 100]));
}

fn a_refused_inventory_leaves_the_stored_one(database: &Database) {
    let (server, other) = (Server::on(&database.url, &[]), Server::on(&database.url, &[]));
    let known = || column(&other.call("ListHosts", json!({}))["hosts"], "name");
    server.call("PutInventory", json!({"inventory": hosts(&["h1"])}));
    let bad = with(host("h3", json!({})), json!({"status": {"allocatable": {"memory": "lots"}}}));
    let problem = server.refusal(
        "PutInventory",
        json!({"inventory": {"hosts": [{"items": [host("h2", json!({})), bad]}]}}),
        Code::InvalidArgument,
    );
    assert_contains!(problem, "inventory.hosts[0].items[1].status.allocatable.memory");
    assert_eq!(known(), json!(["h1"]));
    server.call("PutInventory", json!({"inventory": hosts(&["h2"])}));
    assert_eq!(known(), json!(["h2"]));
}

fn a_newer_schema_is_refused(database: &Database) {
    drop(Server::on(&database.url, &[]));
    database.execute("INSERT INTO _sqlx_migrations SELECT 9999, 'future', installed_on, success, checksum, 0 FROM _sqlx_migrations LIMIT 1");
    let output = run_with(&mut server::serve(&database.url, &[]), "");
    assert_eq!(output.status.code(), Some(2));
    assert_contains!(output.stderr, "schema version 9999, which is newer than this retryd knows");
}

#[test]
#[ignore = "needs PgBouncer: run scripts/test"]
fn replicas_that_start_at_once_all_migrate() {
    for route in [Route::Direct, Route::TransactionPool] {
        start_five_at_once(&Database::postgres().by(route));
    }
}

fn start_five_at_once(database: &Database) {
    let servers: Vec<_> = std::thread::scope(|scope| {
        [(); 5].map(|()| scope.spawn(|| Server::on(&database.url, &[]))).map(|thread| thread.join().unwrap()).into()
    });
    assert!(
        servers.iter().all(|server| server.step().report(crash("h1"))["verdict"] == "VERDICT_RETRY"
            && !server.log().contains("waiting"))
    );
}
