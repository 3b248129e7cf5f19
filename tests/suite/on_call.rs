//! The questions of the person on call, asked on the command line.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

const TOKENS: &str = "tokens:
  - {name: pager, role: operator, token: pager-0123456789abcdef}
  - {name: team, role: viewer, namespaces: [ml], token: team-0123456789abcdef}";

struct Desk {
    server: Server,
    _tokens: File,
}

impl Desk {
    fn new() -> Self {
        let tokens = File::new(TOKENS);
        Self { server: Server::new(&["--tokens", &tokens.path]), _tokens: tokens }
    }

    fn client(&self) -> Client {
        self.server.with_header("authorization", "Bearer pager-0123456789abcdef")
    }

    fn step(&self, workflow: &str, node: &str) -> Step {
        self.client().step_at(json!({"namespace": "ml", "workflow": workflow, "node": node}))
    }

    fn command(&self, who: &str, line: &str) -> Command {
        let mut command = retryd();
        command.args(line.split(' ')).env("RETRYD_ADDRESS", &self.server.address);
        command.env("RETRYD_TOKEN", format!("{who}-0123456789abcdef"));
        command
    }

    /// With its columns' padding squeezed.
    #[track_caller]
    fn ask(&self, who: &str, line: &str) -> String {
        printed(&mut self.command(who, line), "")
            .split(' ')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn named(name: &str, host: &str, code: i32) -> Value {
    json!({"pod": with(exited(host, code, "Error"), json!({"metadata": {"name": name}}))})
}

#[test]
fn a_token_for_one_namespace_finds_a_pods_own_step_and_what_failed_at_an_hour() {
    let desk = Desk::new();
    desk.step("uid-1", "fit").report(named("fit-abc", "h1", 1));
    desk.step("uid-1", "other").report(named("other-abc", "h2", 1));
    desk.step("uid-2", "fit").report(named("fit-def", "h1", 0));
    let night = Timestamp::now() - SignedDuration::from_hours(5);
    desk.step("uid-3", "at-night").report(json!({"outcome": {"exit_code": 1, "finish_time": night}}));

    let history = desk.ask("team", "history pod/fit-abc");
    assert!(history.contains("fit-abc h1") && !history.contains("other"), "{history}");
    let several = run_with(&mut desk.command("team", "history fit"), "");
    assert_eq!(several.status.code(), Some(2));
    assert!(several.stdout.text().lines().nth(1).unwrap().contains("fit-abc"), "the failed one is not on top");
    assert_eq!(desk.ask("team", "failures --host h1").lines().count(), 2);
    let clock = |minutes| (night + SignedDuration::from_mins(minutes)).strftime("%H:%M").to_string();
    let at_night = desk.ask("team", &format!("failures --since {} --until {}", clock(-10), clock(10)));
    assert!(at_night.contains("at-night") && at_night.lines().count() == 2, "{at_night}");
    assert_contains!(desk.ask("team", "report"), "User failures 3");
    let team = desk.server.with_header("authorization", "Bearer team-0123456789abcdef");
    team.refusal("ListAttempts", json!({}), Code::PermissionDenied);
    team.refusal("ResetBudget", desk.step("uid-1", "fit").key, Code::PermissionDenied);
}

#[test]
fn fresh_budgets_keep_the_history_and_its_verdicts_and_say_who_gave_them() {
    let desk = Desk::new();
    let mut step = desk.step("flow", "fit");
    let policy = json!({"user_limit": 1});
    assert_eq!(step.verdicts(&policy, &[crash("h1")]), "R");
    assert_contains!(desk.client().refusal("ResetBudget", step.key.clone(), Code::FailedPrecondition), "not given up");
    assert_eq!(step.verdicts(&policy, &[crash("h2")]), "G");
    assert_contains!(desk.ask("pager", "reset-budget flow --reason mended"), "fresh budgets");
    assert_eq!(desk.client().call("ResetBudget", step.key.clone())["attempt"]["budget_reset"]["reason"], "mended");
    assert_eq!(step.ask(1, crash("h2"))["verdict"], "VERDICT_GIVE_UP");
    let with_the_engines_count = with(crash("h3"), json!({"prior_failures": {"user": 2}}));
    assert_eq!(step.verdicts(&policy, &[with_the_engines_count, crash("h4")]), "RG");
    desk.ask("pager", "reset-budget flow");
    assert_eq!(step.verdicts(&policy, &[crash("h5"), crash("h6")]), "RG");
    assert_eq!(step.history().as_array().unwrap().len(), 6);
    assert_contains!(desk.ask("team", "history flow"), "Operator pager gave the step fresh budgets");
    assert_contains!(desk.ask("pager", "quarantine h1"), "QUARANTINED - - pager");
}

#[test]
fn a_replay_shows_what_a_policy_would_change_and_stores_nothing() {
    let desk = Desk::new();
    let mut step = desk.step("flow", "fit");
    step.verdicts(&json!({}), &[crash("h1"), crash("h2"), crash("h3"), named("last", "h4", 0)]);
    let before = step.history();
    let same = File::new("policies: {default: {user_limit: 3}}");
    assert_contains!(desk.ask("team", &format!("policy replay {}", same.path)), "0 would change");
    for bytes in saved_every_way("policies:\n  default:\n    user_limit: 1\n") {
        let strict = File::new(bytes);
        let printed = desk.ask("team", &format!("policy replay {}", strict.path));
        for part in [
            "1 would change",
            "1 step that passed in the end",
            "1 further failed attempt",
            "RETRY (USER) GIVE_UP (USER) yes",
            "never ran",
        ] {
            assert_contains!(printed, part);
        }
    }
    assert_eq!(step.history(), before);
    assert_contains!(
        desk.client().refusal("ReplayPolicies", json!({"policy_file": "polices: {}"}), Code::InvalidArgument),
        "policy_file"
    );
}

#[test]
fn a_report_weighs_lost_time_totals_retryds_changes_and_advises_on_memory() {
    let desk = Desk::new();
    let ago = |minutes| {
        Timestamp::from_second(Timestamp::now().as_second() / 60 * 60).unwrap() - SignedDuration::from_mins(minutes)
    };
    let [created, started, finished] = [65, 63, 3].map(ago);
    let limits = json!({"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": "1"});
    let spec = template(json!({"containers": [{"name": "main", "resources": {"limits": limits}}]}));
    let end = |pod: &Value, host: &str, code: i32, reason: &str| {
        let main = json!({"name": "main", "state": {"terminated": {"exitCode": code, "reason": reason, "finishedAt": finished}}});
        let status = json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }, "startTime": started, "containerStatuses": [main]});
        let more = json!({"metadata": {"uid": fresh(), "creationTimestamp": created}, "spec": {"nodeName": host}, "status": status});
        json!({"workload": "fit", "pod": with(pod.clone(), more)})
    };
    let policy =
        json!({"policy": {"placement": {"mode": "PLACEMENT_MODE_REQUIRED"}, "remedies": {"memory": {"factor": 2}}}});
    let report = || desk.client().call("GetReport", json!({}))["report"].take();
    for run in 0..3 {
        assert_eq!(report()["memory_advice"], json!([]));
        let mut step = desk.step(&run.to_string(), "fit");
        step.report(end(&spec, "h1", 137, "OOMKilled"));
        let (mended, _) = step.place(&spec, policy.clone());
        step.report(end(&mended, "h2", 0, "Completed"));
    }
    let noted = with(spec.clone(), json!({"metadata": {"annotations": {"retryd/would-change": "Excluded h1."}}}));
    desk.step("observed", "fit").report(end(&noted, "h1", 0, "Completed"));

    let report = report();
    let lost = &report["costliest_namespaces"][0]["resources_lost"];
    assert_eq!(
        ["gpu_hours", "cpu_hours", "memory_gib_hours"].map(|unit| lost[unit].as_f64()),
        [3.0, 6.0, 12.0].map(Some)
    );
    let changes = &report["changes"];
    assert_eq!(
        json!([
            changes["excluded_succeeded"],
            changes["mended_succeeded"]["count"],
            changes["observed_succeeded"]["total"],
            changes["wait_under_exclusions"]
        ]),
        json!([{"count": 3, "total": 3}, 3, 1, "360s"])
    );
    assert_contains!(desk.ask("team", "report"), "ran out of memory at 4Gi and then passed with more. Give it 8Gi");
}

#[test]
fn explain_ends_with_what_retryd_would_have_saved() {
    let refused = json!({"phase": "Failed", "reason": "OutOfcpu", "containerStatuses": null});
    let missing = json!({"containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 128, "reason": "StartError", "message": "exec: \"fit\": executable file not found in $PATH"}}}]});
    let mut items = Vec::new();
    let mut add = |owner: Value, ends: &[&Value]| {
        let name = owner["metadata"]["name"].text();
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name});
        for (number, status) in ends.iter().enumerate() {
            let annotations = json!({"workflows.argoproj.io/node-name": format!("{name}({number})")});
            let metadata = json!({"name": format!("{name}-{number}"), "ownerReferences": [reference],
                "labels": owner["metadata"]["labels"], "annotations": annotations});
            items.push(with(exited("h1", 1, "Error"), json!({"metadata": metadata, "status": status})));
        }
        items.push(owner);
    };
    let job = |name: &str, limit: u32, reason: &str| {
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "uid": name}, "spec": {"backoffLimit": limit},
            "status": {"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}})
    };
    let own = json!({});
    add(job("lost", 1, "BackoffLimitExceeded"), &[&refused, &own]);
    add(job("buggy", 1, "BackoffLimitExceeded"), &[&own, &own]);
    add(job("late", 5, "DeadlineExceeded"), &[&refused]);
    add(job("typo", 2, "BackoffLimitExceeded"), &[&missing, &missing, &missing]);
    let evicted = json!({"reason": "Evicted", "message": "The node had condition: [DiskPressure]."});
    let spent = |name, limit, changes| with(job(name, limit, "BackoffLimitExceeded"), changes);
    let marked = |rerun: &str| json!({"metadata": {"labels": {"retryd/rerun": rerun}}});
    add(spent("not-begun", 0, json!({})), &[&refused]);
    add(spent("payment", 0, json!({})), &[&evicted]);
    add(spent("safe", 0, marked("always")), &[&evicted]);
    add(spent("once", 1, marked("never")), &[&refused, &own]);
    add(spent("by-index", 1, json!({"spec": {"backoffLimitPerIndex": 1}})), &[&refused, &own]);
    add(spent("in-place", 2, json!({"spec": {"template": {"spec": {"restartPolicy": "OnFailure"}}}})), &[&missing; 3]);
    let workflow = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "flow", "uid": "flow"},
        "spec": {"templates": [{"name": "fit", "retryStrategy": {"limit": "1"}}]},
        "status": {"phase": "Failed", "nodes": {"a": {"name": "flow", "templateName": "fit"}}}});
    add(workflow, &[&refused, &own]);
    let dump = json!({"kind": "List", "items": items}).to_string();

    let explained: Value = serde_json::from_str(&printed(retryd().args(["explain", "-o", "json"]), &dump)).unwrap();
    let saving = &explained["saving"];
    assert_eq!(
        json!([column(&saving["steps_lost_to_the_cluster"], "workflow"), saving["hopeless_retries"]]),
        json!([["flow", "lost", "not-begun", "safe"], 2])
    );
    assert_contains!(
        printed(retryd().arg("explain"), &dump).lines().last().unwrap().to_owned(),
        "2 retries of hopeless failures"
    );
}
