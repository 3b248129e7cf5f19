use serde_json::{Value, json};

use super::*;
use crate::domain::history::Attempt;
use crate::domain::kube::{Host, View};
use crate::domain::place::{Context, steer};
use crate::domain::policy::Policy;
use crate::domain::report::AttemptReport;
use crate::domain::testing::{NOON, Node, evidence, exited, merged, report, running};
use crate::domain::time::before;
use crate::domain::{Delivery, Fault, Verdict};

const ECC: &str = "RuntimeError: CUDA error: uncorrectable ECC error encountered";
const TIMEOUT: &str = "Watchdog caught collective operation timeout";
const BUG: &str = "ValueError: shard 3 holds no rows";

fn ago(seconds: u64) -> Timestamp {
    before(NOON, Duration::from_secs(seconds))
}

/// Its UID is also its host's name, and its rank is that without the first letter.
fn ranked(pod: Value) -> Value {
    let rank = pod["metadata"]["uid"].as_str().unwrap()[1..].to_owned();
    merged(pod, json!({"metadata": {"labels": {"retryd/gang": "g", "retryd/gang-rank": rank}}}))
}

fn failed(name: &str, seconds_ago: u64, message: &str) -> Value {
    let mut pod = ranked(exited(name, name, 1));
    pod["status"]["containerStatuses"][0]["state"]["terminated"] =
        json!({"exitCode": 1, "finishedAt": ago(seconds_ago), "message": message});
    pod
}

fn runs(name: &str) -> Value {
    ranked(running(name, name))
}

fn deleted(name: &str, seconds_ago: u64) -> Value {
    merged(failed(name, seconds_ago - 1, ""), json!({"metadata": {"deletionTimestamp": ago(seconds_ago)}}))
}

fn gang(members: &[Value]) -> AttemptReport {
    AttemptReport { members: members.iter().cloned().map(evidence).collect(), ..report(json!({})) }
}

fn outcome(attempt: &Attempt) -> (Option<Cause>, Vec<String>) {
    (attempt.cause(), attempt.observation.guilty_hosts())
}

#[track_caller]
fn check(report: AttemptReport, cause: Cause, guilty: &[&str]) {
    let (got, hosts) = outcome(&Node::default().decide(report).attempt);
    assert_eq!((got, hosts.iter().map(String::as_str).collect::<Vec<_>>()), (Some(cause), guilty.to_vec()));
}

#[test]
fn a_deletion_is_the_cause_only_if_it_came_first() {
    check(gang(&[deleted("a0", 30), failed("a1", 28, TIMEOUT), deleted("a2", 27)]), Cause::PodDeleted, &[]);
    check(gang(&[deleted("a0", 28), failed("a1", 28, TIMEOUT)]), Cause::Unknown, &[]);
    check(gang(&[deleted("a0", 27), failed("a1", 28, BUG)]), Cause::AppError, &[]);
}

#[test]
fn an_own_error_outranks_a_signature_beside_it_and_only_a_much_later_fault() {
    let hung = format!("{BUG}\n{TIMEOUT}");
    let wrapped = "RuntimeError: [gloo] Connection closed by peer\nerrors.ChildFailedError: ";
    check(gang(&[failed("a0", 5, &hung), failed("a1", 9, wrapped)]), Cause::AppError, &["a0"]);
    check(gang(&[failed("a0", 50, BUG), failed("a1", 5, ECC)]), Cause::HostFault, &["a1"]);
    check(gang(&[failed("a0", 90, BUG), failed("a1", 5, ECC)]), Cause::AppError, &[]);
    check(gang(&[failed("a0", 90, ""), failed("a1", 5, ECC)]), Cause::HostFault, &["a1"]);
}

#[test]
fn a_dead_host_needs_no_grace_once_a_member_has_failed() {
    let mut report = gang(&[failed("a0", 5, TIMEOUT), runs("a1")]);
    assert_eq!(Node::default().decide(report.clone()).attempt.answer.verdict, Verdict::Wait);
    let dead =
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": ago(3)}]}});
    report.members[1].host = Some(Host::from_json(&dead).unwrap());
    check(report, Cause::HostLost, &["a1"]);
}

#[test]
fn a_member_that_never_got_a_host_explains_the_others_time_out() {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let queued = merged(
        runs("a1"),
        json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [condition]}}),
    );
    check(gang(&[failed("a0", 200, "RendezvousTimeoutError"), queued]), Cause::Unschedulable, &[]);
}

#[test]
fn a_crash_in_place_is_found_after_the_teardown() {
    let mut crashed = deleted("a0", 20);
    crashed["status"]["containerStatuses"][0]["lastState"] =
        failed("a0", 22, ECC)["status"]["containerStatuses"][0]["state"].take();
    check(gang(&[crashed, deleted("a1", 20)]), Cause::HostFault, &["a0"]);
}

#[test]
fn an_attempt_is_known_by_its_members_but_not_by_those_that_stay() {
    let mut node = Node::default();
    let first = [failed("a0", 300, ECC), runs("a1"), runs("a2")];
    assert!(!node.decide(gang(&first)).replayed);
    assert!(node.decide(gang(&[failed("a2", 5, TIMEOUT), first[0].clone()])).replayed);
    assert!(node.decide(gang(&[failed("a1", 5, TIMEOUT), failed("a2", 5, TIMEOUT)])).replayed);
    let late_victim = gang(&[runs("b0"), failed("a1", 130, TIMEOUT), runs("a2")]);
    assert!(node.decide(AttemptReport { delivery: Delivery::Advice, ..late_victim }).replayed);

    let second = node.decide(gang(&[runs("b0"), failed("a1", 130, ECC), runs("a2")]));
    assert_eq!((second.replayed, second.attempt.answer.system_budget.failures), (false, 2));
    let in_place = node.decide(AttemptReport { attempt: Some(2), ..gang(&first) });
    assert_eq!((in_place.replayed, in_place.attempt.number), (false, 2));
}

fn avoided(node: &Node) -> Vec<String> {
    steer(None, Context::new(&Policy::default(), &node.history)).avoided_hosts
}

#[test]
fn an_error_that_follows_its_rank_clears_both_hosts() {
    let mut node = Node::default();
    node.decide(gang(&[failed("a0", 9, BUG), failed("a1", 5, TIMEOUT)]));
    assert_eq!(avoided(&node), ["a0"]);
    let second = node.decide(gang(&[failed("b0", 9, BUG), failed("b1", 5, TIMEOUT)]));
    assert_eq!((outcome(&second.attempt), avoided(&node)), ((Some(Cause::AppError), Vec::new()), Vec::new()));
}

#[test]
fn the_one_host_that_three_time_outs_share_is_avoided() {
    let mut node = Node::default();
    for (attempt, wanted) in [("a", vec![]), ("b", vec![]), ("c", vec!["silent"])] {
        let on_the_silent = merged(failed(&format!("{attempt}0"), 5, TIMEOUT), json!({"spec": {"nodeName": "silent"}}));
        let decision = node.decide(gang(&[on_the_silent, failed(&format!("{attempt}1"), 5, TIMEOUT)]));
        assert_eq!(decision.attempt.answer.failure.as_ref().unwrap().fault, Fault::User);
        assert_eq!(avoided(&node), wanted);
    }
    node.decide(gang(&[failed("d0", 5, TIMEOUT), failed("d1", 5, TIMEOUT)]));
    assert!(avoided(&node).is_empty());
}

#[test]
fn pods_are_sorted_into_attempts_by_restart_and_rank() {
    let created = |pod, seconds| merged(pod, json!({"metadata": {"creationTimestamp": ago(seconds)}}));
    let restarted = merged(created(runs("c1"), 1), json!({"metadata": {"labels": {"retryd/attempt": "1"}}}));
    let pods = [restarted, created(runs("b0"), 5), created(runs("a1"), 60), created(failed("a0", 5, ECC), 60)];
    let attempts = split_into_attempts(pods.map(evidence).into());
    let uids: Vec<Vec<_>> = attempts.iter().map(|members| members.iter().map(Evidence::pod_uid).collect()).collect();
    assert_eq!(uids, [vec!["a0", "a1"], vec!["b0"], vec!["c1"]]);
}

#[test]
fn a_launcher_without_an_accelerator_is_not_blamed_for_its_ranks_hardware() {
    let marks = json!({"training.kubeflow.org/job-name": "j", "training.kubeflow.org/job-role": "launcher", "retryd/gang": null});
    let launcher = merged(failed("a0", 200, ECC), json!({"metadata": {"labels": marks}}));
    check(gang(&[launcher, runs("a1")]), Cause::HostFault, &[]);
}

#[test]
fn an_exception_in_the_second_of_the_teardown_is_still_the_users() {
    let crashed = merged(failed("a0", 30, BUG), json!({"metadata": {"deletionTimestamp": ago(30)}}));
    check(gang(&[crashed, deleted("a1", 30)]), Cause::AppError, &[]);
}

#[test]
fn a_leader_that_exits_0_when_it_is_torn_down_has_not_succeeded() {
    let mut leader = merged(deleted("a0", 25), json!({"metadata": {"labels": {"retryd/gang-leader": "true"}}}));
    leader["status"]["phase"] = "Succeeded".into();
    leader["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] = 0.into();
    check(gang(&[leader, failed("a1", 30, ECC)]), Cause::HostFault, &["a1"]);
}

#[test]
fn a_survivors_silent_exit_is_no_new_attempt_but_its_failure_hours_later_is() {
    let watched = |members: &[Value]| AttemptReport { delivery: Delivery::Advice, attempt: None, ..gang(members) };
    let mut node = Node::default();
    node.decide(watched(&[failed("a0", 9000, ECC), runs("a1"), runs("a2")]));
    assert!(node.decide(watched(&[runs("b0"), failed("a1", 8400, ""), runs("a2")])).replayed);
    let later = node.decide(watched(&[runs("a1"), failed("a2", 200, ECC)]));
    assert_eq!((later.replayed, outcome(&later.attempt).1), (false, vec!["a2".to_owned()]));
}

#[test]
fn two_jobs_of_one_gang_may_have_the_same_ranks() {
    let of_job = |name: &str, job: &str| {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job});
        let metadata = json!({"ownerReferences": [owner], "creationTimestamp": ago(900)});
        evidence(merged(failed(name, 5, TIMEOUT), json!({"metadata": metadata})))
    };
    assert_eq!(split_into_attempts(vec![of_job("a0", "trainer"), of_job("b0", "loader")]).len(), 1);
}
