//! The changelog's upgrade, from the last release and with Jobs in flight. `scripts/upgrade-scenario` runs it.

use super::job::Job;
use super::rig::Rig;
use crate::support::lab::Lab;
use crate::support::*;

#[test]
#[ignore = "needs the last release: run scripts/upgrade-scenario"]
fn jobs_in_flight_survive_an_upgrade() {
    let release = std::env::var("RELEASED_BINARY").expect("run scripts/upgrade-scenario");
    let rig = Rig::up(&["webhook.stampVerdicts=true", "webhook.allowAnyCaller=true"]);
    let mut command = Command::new(release);
    command.args([
        "serve",
        "--log-format=json",
        "--listen=127.0.0.1:0",
        "--stamp-verdicts",
        "--database",
        &rig.database.url,
    ]);
    let old = rig.start_with(command);
    old.await_log("the pods are listed");
    rig.register(&old, &rig.certificates);
    let refused = || json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}});
    let patched = Job::new(&rig.lab, "patched", json!({"backoffLimit": 1}));
    assert_contains!(patched.get()["spec"]["template"], "retryd/backoff-limit");
    patched.run(&[refused()]);
    assert_contains!(patched.next_pod()["spec"]["affinity"], "NotIn");
    let attempts = |server: &Server| server.call("GetReport", json!({}))["report"]["attempts"].take();
    until("it is recorded", || attempts(&old) == 1);

    let new = rig.serve(&["--stamp-verdicts"]);
    rig.register(&new, &rig.certificates);
    drop(old);
    let fresh = Job::new(&rig.lab, "fresh", json!({"backoffLimit": 0}));
    fresh.run(&[refused(), Lab::ending(0, "Completed")]);
    patched.run(&[refused(), Lab::ending(1, "Error"), Lab::ending(0, "Completed")]);
    assert_eq!([patched.ending()[0].take(), fresh.ending()[0].take()], ["CompletionsReached"; 2]);
    until("all are recorded", || attempts(&new) == 6);
    assert_eq!(new.call("GetReport", json!({}))["report"]["user_retries_saved"], 3);
}
