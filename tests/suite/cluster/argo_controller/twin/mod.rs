//! Runs each workflow with retryd, and then under plain Argo.
//!
//! The twin meets the same failures, except those that retryd made free. So the two must end alike in everything: the
//! other pods of each step, and the phase and message of the workflow and of each node.

mod case;
mod run;

use std::collections::BTreeSet;
use std::sync::Mutex;

use self::case::Case;
use self::run::{Run, run};
use super::*;

const CONCURRENT_CASES: usize = 24;

/// Returns how many failures were free, and how many steps retryd stopped.
fn compare(cluster: &Cluster, cases: &[Case]) -> (usize, usize) {
    let lab = &cluster.rig.lab;
    let only = std::env::var("ARGO_CASE").unwrap_or_default();
    let left = Mutex::new(cases.iter().filter(|case| case.name.contains(&only)));
    let results = Mutex::new(Vec::new());
    let work = || {
        while let Some(case) = { left.lock().unwrap().next() } {
            let with = run(lab, WITH, case, &case.pods);
            let plain = run(lab, PLAIN, case, &with.charged);
            let difference = difference(case, &with, &plain).inspect(|difference| println!("{difference}\n"));
            results.lock().unwrap().push((difference, with));
        }
    };
    std::thread::scope(|scope| (0..CONCURRENT_CASES).for_each(|_| _ = scope.spawn(work)));
    let results = results.into_inner().unwrap();
    assert!(results.iter().all(|(difference, _)| difference.is_none()), "the differences are printed above");
    let pods: usize = results.iter().flat_map(|(_, run)| run.charged.values()).map(Vec::len).sum();
    let free = results.iter().map(|(_, run)| run.free).sum();
    let reworded = results.iter().filter(|(_, run)| run.lacks_a_pod).count();
    println!("{} runs ended as their twins, with {free} free pods and {pods} others", results.len());
    println!("In {reworded} a pod could not be created, so their messages were not compared");
    (free, results.iter().filter(|(_, run)| run.was_stopped).count())
}

fn difference(case: &Case, with: &Run, plain: &Run) -> Option<String> {
    let name = &case.name;
    let found = (with.free, with.was_stopped, with.ends[""].0.as_str());
    if let Some(wanted) = case.wanted.as_ref().filter(|wanted| (wanted.free, wanted.stopped, &*wanted.phase) != found) {
        return Some(format!("{name}: wanted {wanted:?}, but found {with:#?}"));
    }
    if with.was_stopped {
        let pods = |run: &Run| run.charged.values().map(Vec::len).sum::<usize>();
        return (pods(with) >= pods(plain)).then(|| format!("{name}: the stop spared no pod: {with:#?}"));
    }
    if with.charged != plain.charged {
        return Some(format!("{name}: the pods were {:?}, and its twin's {:?}", with.charged, plain.charged));
    }
    // A retry node changes the words in which Argo tells of that.
    if with.lacks_a_pod && plain.lacks_a_pod {
        return (with.ends[""].0 != plain.ends[""].0).then(|| format!("{name}: its twin ended {:?}", plain.ends[""]));
    }
    let nodes: BTreeSet<_> = with.ends.keys().chain(plain.ends.keys()).collect();
    let ends = nodes.into_iter().map(|node| (node, with.ends.get(node), plain.ends.get(node)));
    let differing: Vec<_> = ends.filter(|(_, own, twins)| !is_alike(*own, *twins)).collect();
    (!differing.is_empty()).then(|| format!("{name}: nodes ended unlike their twins: {differing:?}"))
}

/// A task's own error that Argo takes for transient gets as far as the expression, whose message it then has.
fn is_alike(own: Option<&(String, String)>, twins: Option<&(String, String)>) -> bool {
    let Some(((phase, message), (twins_phase, twins_message))) = own.zip(twins) else { return false };
    let is_the_exception =
        twins_message.contains("i/o timeout") && message == "retryStrategy.expression evaluated to false";
    phase == twins_phase && (message == twins_message || is_the_exception)
}

/// The report must count what happened, no more and no less.
fn assert_reported(cluster: &Cluster, (free, stopped): (usize, usize)) {
    let report = cluster.server.as_ref().unwrap().call("GetReport", json!({}))["report"].take();
    let count = |name: &str| report[name].as_u64().unwrap_or_default() as usize;
    assert_eq!((count("user_retries_saved"), count("hopeless_retries_spared")), (free, stopped));
}

#[test]
#[ignore = "needs Argo: run scripts/argo-scenario"]
fn workflows_gain_free_retries_and_nothing_else_also_while_retryd_is_down() {
    let mut cluster = Cluster::up(json!({}));
    assert_reported(&cluster, compare(&cluster, &case::written("stock", &cluster.rig.lab)));

    let interrupted = case::written("retryd-goes-down", &cluster.rig.lab);
    let lab = &cluster.rig.lab;
    let begun: Vec<_> = interrupted.iter().map(|case| run::begin(lab, case)).collect();
    cluster.server = None;
    for (case, begun) in interrupted.iter().zip(begun) {
        let with = begun.finish();
        assert_eq!(difference(case, &with, &run(lab, PLAIN, case, &with.charged)), None);
    }
}

#[test]
#[ignore = "needs Argo: run scripts/argo-scenario"]
fn the_controllers_own_defaults_and_restrictions_hold() {
    let kubeflows = json!({"templateDefaults": {"retryStrategy": {"limit": "2", "retryPolicy": "OnError"}}});
    for (group, settings) in [
        ("kubeflow", json!({"workflowDefaults": {"spec": kubeflows}})),
        ("default-strategy", json!({"workflowDefaults": {"spec": {"retryStrategy": {"limit": "1"}}}})),
        ("secure", json!({"workflowRestrictions": {"templateReferencing": "Secure"}})),
    ] {
        let cluster = Cluster::up(settings);
        assert_reported(&cluster, compare(&cluster, &case::written(group, &cluster.rig.lab)));
    }
}

#[test]
#[ignore = "needs Argo: run scripts/argo-scenario"]
fn argos_examples_end_as_their_twins() {
    let cluster = Cluster::up(json!({}));
    let (free, stopped) = compare(&cluster, &case::examples(&cluster.rig.lab));
    assert_reported(&cluster, (free, stopped));
    assert!(free >= 100, "only {free} failures were free");
}
