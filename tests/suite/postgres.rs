//! Postgres as it is run in production: poolers, standbys and encodings.

use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection, Row};

use crate::support::pooler::Route;
use crate::support::*;

#[test]
#[ignore = "needs PgBouncer and Python: run scripts/test"]
fn two_pooled_replicas_conform_and_leave_nothing_in_the_poolers_sessions() {
    let database = Database::postgres().by(Route::TransactionPool);
    assert_contains!(database.migrate(), "up to date");
    let servers = [(); 2].map(|()| Server::on(&database.url, &[]));
    printed(python().args(["tests/conformance/run.py", &servers[0].address, "contract"]), "");
    let step = servers[0].step();
    step.ask(0, crash("h1"));
    assert_eq!(servers[1].step_at(step.key.clone()).ask(0, crash("h1"))["replayed"], true);

    let leftovers = "SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session' AND setting <> reset_val AND name NOT IN \
        ('application_name', 'DateStyle', 'TimeZone', 'client_encoding')) + (SELECT count(*) FROM pg_prepared_statements) \
        + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";
    block_on(async {
        let options = database.url.parse::<PgConnectOptions>().unwrap().extra_float_digits(None);
        let mut connection = PgConnection::connect_with(&options).await.unwrap();
        for _ in 0..100 {
            assert_eq!(sqlx::raw_sql(leftovers).fetch_one(&mut connection).await.unwrap().get::<i64, _>(0), 0);
        }
    });
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn health_is_off_while_the_database_is_a_standby() {
    let database = Database::own_postgres(&[]);
    let server = Server::on(&database.url, &[]);
    let step = server.step();
    step.ask(0, crash("h1"));
    database.crash();
    std::fs::write(database.folder().join("postgres/data/standby.signal"), "").unwrap();
    database.restart();
    until("it answers reads", || database.count("attempts") == Some(1));
    until("health is off", || !server.is_serving(""));
    server.refusal("ShouldRetry", step.request(with(crash("h2"), json!({"attempt": 1}))), Code::Unavailable);
    // Long enough for a check that only reads to pass.
    std::thread::sleep(Duration::from_millis(2500));
    assert!(!server.is_serving(""));
    database.execute("SELECT pg_promote()");
    until("health is on", || server.is_serving(""));
    assert_eq!(step.ask(1, crash("h2"))["user_budget"]["failures"], 2);
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn an_encoding_that_cannot_hold_every_text_is_refused() {
    let database = Database::postgres_with("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    let output = run_with(&mut server::serve(&database.url, &[]), "");
    assert_eq!((output.status.code(), database.count("attempts")), (Some(2), None));
    assert_contains!(output.stderr, "encoding is LATIN1");
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn readers_that_are_stuck_take_four_connections_and_hold_up_no_verdict() {
    let database = Database::postgres();
    let server = Server::on(&database.url, &[]);
    let mut blocker = block_on(PgConnection::connect(&database.url)).unwrap();
    block_on(sqlx::raw_sql("BEGIN; LOCK host_lives").execute(&mut blocker)).unwrap();
    let stuck = || {
        database.count("pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%AS short_lives%' AND datname = current_database()")
    };
    std::thread::scope(|scope| {
        let readers = [(); 20].map(|()| scope.spawn(|| server.call("GetReport", json!({}))));
        until("the readers wait", || stuck() == Some(4));
        let mut step = server.step();
        assert_eq!(step.report(crash("h1"))["verdict"], "VERDICT_RETRY");
        assert_eq!(step.place(&template(json!({})), json!({})).1["avoided_hosts"], json!(["h1"]));
        assert_eq!(stuck(), Some(4));
        block_on(blocker.close()).unwrap();
        readers.into_iter().for_each(|reader| drop(reader.join().unwrap()));
    });
}
