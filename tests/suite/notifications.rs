//! Word of final failures reaches the operator's destinations.

use crate::support::receiver::Receiver;
use crate::support::*;

on_both_stores!(a_refused_message_comes_again_under_its_id_after_a_crash);

fn policies(destination: Value) -> File {
    let destinations = json!({"ops": with(json!({"interval": "1s"}), destination)});
    let file = json!({"page_url": "https://page", "destinations": destinations, "policies": {"default": {"user_limit": 1, "notify": "ops"}}});
    File::new(file.to_string())
}

fn fail_for_good(server: &Server, node: &str) {
    let mut step = server.step_at(json!({"namespace": "ml", "workflow": "flow", "node": node}));
    // The third is of an engine that goes on regardless.
    assert_eq!(step.verdicts(&json!({}), &[crash("h1"), crash("h2"), crash("h3")]), "RGG");
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn a_storm_on_two_replicas_is_one_message() {
    let (database, receiver) = (Database::postgres(), Receiver::start());
    let file = policies(json!({"url": receiver.url}));
    let replicas = [(); 2].map(|()| Server::on(&database.url, &["--policies", &file.path]));
    (0..60).for_each(|number| fail_for_good(&replicas[number % 2], &format!("step-{number}")));
    let storm = &receiver.after(1)[0].1;
    assert_eq!([&storm["specversion"], &storm["type"]], ["1.0", "retryd.step.failed.v1"]);
    assert_eq!((&storm["data"]["count"], storm["data"]["failures"].as_array().unwrap().len()), (&json!(60), 20));
    let first = &storm["data"]["failures"][0];
    assert_eq!(json!([first["cause"], first["attempts"]]), json!(["APP_ERROR", 2]));
    assert_eq!(first["link"], "https://page/?cluster=&namespace=ml&workflow=flow&node=step-0");

    fail_for_good(&replicas[0], "step-0");
    fail_for_good(&replicas[1], "later");
    let all = receiver.after(2);
    assert_eq!((all.len(), column(&all[1].1["data"]["failures"], "step")), (2, json!(["later"])));
    assert_ne!(all[1].1["id"], storm["id"]);
}

fn a_refused_message_comes_again_under_its_id_after_a_crash(database: &Database) {
    let receiver = Receiver::start();
    let file = policies(json!({"url_env": "CHAT", "template": {"text": "{{text}}"}}));
    let start = || Server::start(server::serve(&database.url, &["--policies", &file.path]).env("CHAT", &receiver.url));
    receiver.refuse(true);
    fail_for_good(&start(), "<!channel>");
    let second = start();
    second.await_log("a notification failed");
    assert!(!second.log().contains("hunter2"));
    drop(second);
    receiver.refuse(false);
    let _third = start();
    let all = receiver.after(2);
    assert!(all[0] == all[1] && all[0].0.len() == 32, "{all:?}");
    assert_contains!(all[0].1["text"], "Step &lt;!channel&gt; in ml has failed after 2 attempts");
}

#[test]
fn a_caller_can_name_only_a_destination_that_is_open_to_it() {
    let file = policies(json!({"url": "http://127.0.0.1:1", "namespaces": "ml"}));
    let server = Server::new(&["--policies", &file.path]);
    let ask = |namespace: &str, name: &str| {
        let step = server.step_at(json!({"namespace": namespace}));
        server
            .try_call(
                "ShouldRetry",
                step.request(under(json!({"notify": [name]}), with(crash("h1"), json!({"attempt": 0})))),
            )
            .map_err(|status| status.code())
    };
    assert!(ask("ml", "ops").is_ok());
    assert_eq!(
        [ask("etl", "ops"), ask("ml", "http://127.0.0.1:1")],
        [Err(Code::InvalidArgument), Err(Code::InvalidArgument)]
    );
}
