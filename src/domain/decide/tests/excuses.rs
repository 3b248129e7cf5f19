use std::time::Duration;

use super::*;
use crate::domain::history::Failure;
use crate::domain::outage::{Incidents, Outage, Outages, Quarantine, Symptom};
use crate::domain::testing::crashed;
use crate::domain::time::before;

const DOWN: &str = "the database is down";

fn outage() -> Option<Arc<Incidents>> {
    let mut outages = Outages::default();
    let symptom = Some(Symptom::Message(DOWN.into()));
    let namespaces = [String::new()].into();
    outages.recognise(
        Outage { symptom, start: before(NOON, minutes(1)), namespaces, steps: 500, ..Outage::default() },
        NOON,
    );
    Some(Arc::new(Incidents { outages: outages.into(), ..Incidents::default() }))
}

fn failed(attempt: u32, message: &str, settings: &Value, incidents: Option<Arc<Incidents>>) -> AttemptReport {
    AttemptReport {
        attempt: Some(attempt),
        policy: policy(settings.clone()),
        incidents,
        ..crashed("w", "h1", message, 5)
    }
}

fn failure_of(report: AttemptReport) -> Failure {
    Node::default().decide(report).attempt.answer.failure.clone().unwrap()
}

#[test]
fn an_outages_failure_is_the_systems_and_is_held() {
    let failure = failure_of(failed(0, DOWN, &json!({}), outage()));
    assert_eq!((failure.cause, failure.fault, failure.charged), (Cause::Outage, Fault::System, Budget::System));
    assert!(failure.retry_after.unwrap() >= Duration::from_secs(30));
    assert_eq!(failure_of(failed(0, "the input is bad", &json!({}), outage())).cause, Cause::AppError);

    let mut elsewhere = failed(0, DOWN, &json!({}), outage());
    elsewhere.key.namespace = "other".into();
    assert_eq!(failure_of(elsewhere).cause, Cause::AppError);
    let in_a_hurry = failure_of(failed(0, DOWN, &json!({"deadline": "45s"}), outage()));
    assert_eq!(in_a_hurry.retry_after.unwrap(), Duration::from_secs(20));
}

#[test]
fn an_outage_runs_nothing_again_that_its_owner_would_not() {
    let verdict = |settings: Value| Node::default().decide(failed(0, DOWN, &settings, outage())).attempt.answer.verdict;
    assert_eq!(verdict(json!({"user_limit": 0})), Verdict::Retry);
    assert_eq!(verdict(json!({"user_limit": 0, "rerun": "if_allowed"})), Verdict::GiveUp);
    assert_eq!(verdict(json!({"rerun": "never"})), Verdict::GiveUp);
    assert_eq!(verdict(json!({"rules": [{"when": {"causes": ["APP_ERROR"]}, "action": "give_up"}]})), Verdict::GiveUp);
    assert_eq!(verdict(json!({"rules": [{"when": {"causes": ["OUTAGE"]}, "action": "give_up"}]})), Verdict::GiveUp);
    let mut on_the_engines_word = failed(0, DOWN, &json!({}), outage());
    on_the_engines_word.evidence.outcome.fault = Some(Fault::User);
    assert_eq!(failure_of(on_the_engines_word).charged, Budget::User);
}

#[test]
fn past_the_system_budget_the_user_still_has_all_their_retries() {
    let mut node = Node::default();
    let settings = json!({"user_limit": 1, "system_limit": 2});
    let decisions = [0, 1, 2, 3].map(|attempt| node.decide(failed(attempt, DOWN, &settings, outage())));
    assert_eq!(decisions.each_ref().map(spent), [(0, 1), (0, 2), (1, 2), (2, 2)]);
    assert_eq!(decisions.map(|decision| decision.attempt.answer.verdict == Verdict::Retry), [true, true, true, false]);
}

#[test]
fn what_the_user_paid_before_it_was_recognised_is_refunded_for_good_and_the_verdicts_stand() {
    let mut node = Node::default();
    let settings = json!({"user_limit": 3});
    let first = node.decide(failed(0, DOWN, &settings, None)).attempt;
    node.decide(failed(1, "the input is bad", &settings, None));
    assert_eq!(spent(&node.decide(failed(2, DOWN, &settings, None))), (3, 0));

    let prior = Counts { user: 3, system: 0 };
    let refunding = node.decide(AttemptReport { prior, ..failed(3, DOWN, &settings, outage()) });
    assert_eq!(spent(&refunding), (1, 3));
    assert!(refunding.attempt.answer.explanation.contains("2 earlier failures were an outage's"));
    assert_eq!(node.decide(failed(0, DOWN, &settings, outage())).attempt, first);
    let afterwards = [4, 5, 6].map(|attempt| node.decide(failed(attempt, "", &settings, None)));
    assert_eq!(afterwards.each_ref().map(spent), [(2, 3), (3, 3), (4, 3)]);
    assert_eq!(afterwards[2].attempt.answer.verdict, Verdict::GiveUp);

    node.history.add(node.history.with_fresh_budgets("ann", "", NOON).unwrap().into());
    assert_eq!(spent(&node.decide(failed(7, DOWN, &settings, outage()))), (0, 1));
}

#[test]
fn a_plain_failure_on_a_host_that_is_quarantined_for_its_namespace_is_the_systems() {
    let fault_under = |host: &str, namespace: Option<&str>, until| {
        let quarantines = [(host.into(), Quarantine { namespace: namespace.map(String::from), until })].into();
        failure_of(failed(0, "", &json!({}), Some(Incidents { quarantines, ..Incidents::default() }.into()))).fault
    };
    assert_eq!([fault_under("h1", None, None), fault_under("h1", Some(""), None)], [Fault::System; 2]);
    let others =
        [fault_under("h2", None, None), fault_under("h1", Some("ml"), None), fault_under("h1", None, Some(NOON))];
    assert_eq!(others, [Fault::User; 3]);
}
