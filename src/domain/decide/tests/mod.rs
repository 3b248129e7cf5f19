mod excuses;
mod lookalikes;

use serde_json::{Value, json};

use super::*;
use crate::domain::kube::{Event, View};
use crate::domain::observe::{Evidence, Outcome};
use crate::domain::testing::{NOON, Node, exited, merged, policy, refused, report, watched};
use crate::domain::time::{after, minutes};
use crate::domain::{Cause, Fault};

/// An engine's report under a run and a limit of its own.
fn asked(pod: Value, attempt: Option<u32>) -> AttemptReport {
    AttemptReport { run: 7, attempt, policy: policy(json!({"user_limit": 1})), ..report(pod) }
}

fn without_a_pod(attempt: u32, host: &str) -> AttemptReport {
    let outcome = Outcome { host: host.into(), exit_code: Some(1), ..Outcome::default() };
    AttemptReport { evidence: Evidence { outcome, ..Evidence::default() }, ..asked(json!({}), Some(attempt)) }
}

fn spent(decision: &Decision) -> (u32, u32) {
    (decision.attempt.answer.user_budget.failures, decision.attempt.answer.system_budget.failures)
}

fn four_refusals_and_two_exits() -> Vec<Value> {
    let pod = |number: u32| {
        if number < 4 { refused(&number.to_string(), "h1") } else { exited(&number.to_string(), "h1", 1) }
    };
    (0..6).map(pod).collect()
}

#[test]
fn an_engines_run_and_policy_hold_though_the_watcher_sees_each_pod_first() {
    for is_numbered in [true, false] {
        let mut node = Node::default();
        let mut verdicts = Vec::new();
        for (pod, number) in four_refusals_and_two_exits().into_iter().zip(0..) {
            let attempt = is_numbered.then_some(number);
            assert!(node.decide(AttemptReport { attempt, ..watched(pod.clone()) }).attempt.is_advice());
            let decision = node.decide(asked(pod, attempt));
            assert!(!decision.replayed && !decision.attempt.is_advice());
            verdicts.push(decision.attempt.answer.verdict);
        }
        assert_eq!(verdicts, [[Verdict::Retry; 5].as_slice(), &[Verdict::GiveUp]].concat());
        let stored: Vec<_> = node.history.attempts().map(|attempt| (attempt.run, attempt.number)).collect();
        assert_eq!(stored, (0..6).map(|number| (7, number)).collect::<Vec<_>>());
    }
}

#[test]
fn what_only_the_watcher_saw_counts_by_its_own_fault_and_only_if_it_came_before() {
    for attempt in [Some(4), None] {
        let pods = four_refusals_and_two_exits();
        let mut node = Node::default();
        for pod in &pods {
            node.decide(watched(pod.clone()));
        }
        let decision = node.decide(asked(pods[4].clone(), attempt));
        assert_eq!((decision.attempt.answer.verdict, spent(&decision)), (Verdict::Retry, (1, 4)));
    }
}

#[test]
fn advice_from_an_earlier_run_does_not_count_against_a_new_one() {
    let mut node = Node::default();
    node.decide(watched(exited("a", "h1", 1)));
    node.decide(AttemptReport { run: 1, ..asked(exited("b", "h1", 1), Some(1)) });
    assert_eq!(spent(&node.decide(asked(exited("c", "h1", 1), None))), (1, 0));
}

#[test]
fn an_attempt_without_a_pod_uid_is_counted_once_whoever_reports_it_first() {
    let mut node = Node::default();
    node.decide(AttemptReport { attempt: Some(0), ..watched(exited("a", "h1", 1)) });
    assert_eq!(spent(&node.decide(without_a_pod(0, "h1"))), (1, 0));
    assert_eq!(spent(&node.decide(without_a_pod(1, "h2"))), (2, 0));
    assert!(node.decide(watched(exited("b", "h2", 1))).replayed);
    let pods: Vec<_> = node.history.attempts().map(|attempt| attempt.observation.pod.uid.as_str()).collect();
    assert_eq!(pods, ["a", "b"]);
}

#[test]
fn the_watchers_stronger_evidence_spares_the_user() {
    let mut seen = watched(exited("a", "h1", 143));
    seen.evidence.events.push(Event::from_json(&json!({"reason": "ScaleDown"})).unwrap());
    let mut node = Node::default();
    node.decide(seen);
    let attempt = node.decide(asked(exited("a", "h1", 143), None)).attempt;
    let failure = attempt.answer.failure.as_ref().unwrap();
    assert_eq!((failure.cause, failure.fault), (Cause::Drained, Fault::System));
}

#[test]
fn advice_says_that_no_engine_asked() {
    let attempt = Node::default().decide(watched(refused("a", "h1"))).attempt;
    assert!(attempt.answer.explanation.contains("No engine asked; retryd would retry after"));
    assert!(!crate::domain::fleet::Category::of(&attempt).saved_a_user_retry);
}

#[test]
fn only_an_engines_first_call_takes_a_token() {
    let policy = policy(json!({"throttle": {"interval": "1m"}}));
    let mut node = Node::default();
    node.decide(AttemptReport { policy: Arc::clone(&policy), ..watched(exited("a", "h1", 1)) });
    assert_eq!(node.bucket, Bucket::default());
    for _ in 0..2 {
        node.decide(AttemptReport { policy: Arc::clone(&policy), ..report(exited("a", "h1", 1)) });
        assert_eq!(node.bucket.full_at, after(NOON, minutes(1)));
    }
}

#[test]
fn a_jobs_deadline_counts_from_the_runs_first_attempt() {
    let policy = policy(json!({"job": {"activeDeadlineSeconds": 600}}));
    let mut node = Node::default();
    node.decide(AttemptReport { policy: Arc::clone(&policy), ..report(exited("a", "h1", 1)) });
    let mut cause_after = |passed| {
        let mut running = report(crate::domain::testing::running("b", "h2"));
        running.evidence.now = after(NOON, minutes(passed));
        node.decide(AttemptReport { policy: Arc::clone(&policy), ..running }).attempt.cause()
    };
    assert_eq!([cause_after(9), cause_after(10)], [None, Some(Cause::DeadlineExceeded)]);
}

#[test]
fn work_that_may_have_begun_is_run_again_only_as_rerun_allows() {
    let preempted = merged(exited("u", "h1", 137), json!({"status": {"reason": "Preempting"}}));
    for (settings, after_a_start, after_a_refusal) in [
        (json!({"user_limit": 0}), Verdict::Retry, Verdict::Retry),
        (json!({"user_limit": 0, "default_rerun": "IF_ALLOWED"}), Verdict::GiveUp, Verdict::Retry),
        (json!({"user_limit": 0, "default_rerun": "IF_ALLOWED", "rerun": "ALWAYS"}), Verdict::Retry, Verdict::Retry),
        (json!({"user_limit": 1, "rerun": "IF_ALLOWED"}), Verdict::Retry, Verdict::Retry),
        (
            json!({"job": {"backoffLimit": 0}, "system_limit": 5, "rerun": "IF_ALLOWED"}),
            Verdict::GiveUp,
            Verdict::Retry,
        ),
        (json!({"rerun": "NEVER", "rules": [{"action": "RETRY"}]}), Verdict::GiveUp, Verdict::Retry),
    ] {
        let decide = |pod| Node::default().decide(AttemptReport { policy: policy(settings.clone()), ..report(pod) });
        let decisions = [decide(preempted.clone()), decide(refused("u", "h1"))];
        assert_eq!(decisions.each_ref().map(|one| one.attempt.answer.verdict), [after_a_start, after_a_refusal]);
        assert!(decisions.iter().all(|one| one.attempt.answer.failure.as_ref().unwrap().fault == Fault::System));
    }
}

#[test]
fn a_start_that_only_the_watcher_saw_binds_the_engines_call() {
    let mut seen = watched(refused("a", "h1"));
    seen.evidence.outcome.work_began = true;
    let mut node = Node::default();
    node.decide(seen);
    let asked = AttemptReport { policy: policy(json!({"rerun": "NEVER"})), ..report(refused("a", "h1")) };
    assert_eq!(node.decide(asked).attempt.answer.verdict, Verdict::GiveUp);
}

#[test]
fn a_step_has_succeeded_though_its_meshs_proxy_hangs() {
    let containers = json!([{"name": "migrate"}, {"name": "istio-proxy"}]);
    let ended = |name, code| json!({"name": name, "state": {"terminated": {"exitCode": code}}});
    let status = json!({"containerStatuses": [ended("migrate", 0), ended("istio-proxy", 137)]});
    let pod = merged(exited("a", "h1", 137), json!({"spec": {"containers": containers}, "status": status}));
    assert_eq!(Node::default().decide(report(pod)).attempt.answer.verdict, Verdict::Succeeded);
}
