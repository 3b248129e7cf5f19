//! A step that has run far longer than its workload ever took to pass.
//!
//! The measure is the longest earlier run, not a typical one: on a public trace of 13,411 healthy tasks, three times the
//! longest flagged 8, and three times the median 342.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::History;
use super::observe::{Finding, HANG, Reading};
use super::policy::HangLimit;
use super::report::{AttemptReport, ObservedReport};
use super::time::{elapsed, minutes, scale, show_duration};
use super::{Cause, NodeKey};

/// With fewer passes, the longest says little.
pub const LEAST_PASSES: usize = 10;
/// How often a pod that still runs is noted again.
pub const NOTED_EVERY: Duration = minutes(5);
const FORGOTTEN_AFTER: Duration = minutes(15);
const MAX_HANGS: usize = 500;
const MAX_IN_ONE_NAMESPACE: usize = 20;

/// It prints as a sentence without its full stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrun {
    pub ran: Duration,
    pub longest: Duration,
}

/// One cluster's steps that may hang now. Its JSON form is a storage format: fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hangs {
    steps: Vec<Hang>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hang {
    pub namespace: String,
    pub workflow: String,
    pub node: String,
    pub workload: String,
    pub pod: String,
    pub pod_uid: String,
    pub host: String,
    /// As of `seen`.
    pub overrun: Overrun,
    pub seen: Timestamp,
}

/// For how long the pod has been at work; `None` unless it is now.
pub fn running_for(observed: &ObservedReport) -> Option<Duration> {
    let evidence = &observed.report.evidence;
    let is_at_work = matches!(observed.reading, Reading::Unfinished { .. })
        && evidence.pod.status.phase == "Running"
        && evidence.pod.metadata.deletion_timestamp.is_none()
        && !evidence.host_is_dead();
    evidence.pod.status.start_time.filter(|_| is_at_work)?;
    Some(elapsed(evidence.start_time()?, evidence.now))
}

/// How long the pod may run before that is news. Until its workload's longest run is known, the least that can be.
pub fn allowance(report: &AttemptReport) -> Duration {
    allowance_after(report.longest_run.unwrap_or_default(), report)
}

fn allowance_after(longest: Duration, report: &AttemptReport) -> Duration {
    let HangLimit { factor, min_run_time } = report.policy.remedies.end_hangs.unwrap_or_default();
    scale(longest, factor).max(min_run_time)
}

pub fn overrun(observed: &ObservedReport) -> Option<Overrun> {
    let longest = observed.report.longest_run?;
    let ran = running_for(observed).filter(|ran| *ran >= allowance(&observed.report))?;
    Some(Overrun { ran, longest })
}

/// The failure of a running pod, under a policy that ends hangs. An attempt that was ended so counts as an earlier run,
/// so a step that only needs longer gets several times as much.
pub fn failure(observed: &ObservedReport, history: &History) -> Option<Finding> {
    let report = &observed.report;
    let overrun = overrun(observed).filter(|_| report.policy.remedies.end_hangs.is_some())?;
    let ended = history.failures().filter(|earlier| earlier.cause() == Some(Cause::DeadlineExceeded));
    let longest_ended = ended.map(|earlier| earlier.observation.run_time()).max().unwrap_or_default();
    (overrun.ran >= allowance_after(longest_ended, report))
        .then(|| Finding::new(Cause::DeadlineExceeded, overrun.to_string()).by_rule(HANG))
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [ran, longest] = [self.ran, self.longest].map(show_duration);
        write!(f, "The step has run for {ran}, and its workload never took over {longest} to pass")
    }
}

impl Hang {
    pub fn of(observed: &ObservedReport) -> Option<Self> {
        let NodeKey { namespace, workflow, node, .. } = observed.report.key.clone();
        let pod = &observed.observation.pod;
        Some(Self {
            overrun: overrun(observed)?,
            namespace,
            workflow,
            node,
            workload: observed.observation.workload.clone(),
            pod: pod.name.clone(),
            pod_uid: pod.uid.clone(),
            host: pod.host.name.clone(),
            seen: observed.received,
        })
    }

    pub fn key(&self, cluster: &str) -> NodeKey {
        let Self { namespace, workflow, node, .. } = self.clone();
        NodeKey { cluster: cluster.into(), namespace, workflow, node }
    }

    fn is_of_the_same_step(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.workflow == other.workflow && self.node == other.node
    }
}

impl Hangs {
    /// Those that were seen lately. One may have ended since.
    pub fn current(&self, now: Timestamp) -> impl Iterator<Item = &Hang> {
        self.steps.iter().filter(move |hang| elapsed(hang.seen, now) < FORGOTTEN_AFTER)
    }

    /// One pod stands for its step. Within `NOTED_EVERY` nothing changes, so that replicas seldom write.
    pub fn note(&mut self, hang: Hang) {
        let now = hang.seen;
        let mut others: Vec<_> = self.current(now).cloned().collect();
        if others.iter().any(|other| other.is_of_the_same_step(&hang) && elapsed(other.seen, now) < NOTED_EVERY) {
            return;
        }
        others.retain(|other| !other.is_of_the_same_step(&hang));
        let of_its_namespace = others.iter().filter(|other| other.namespace == hang.namespace).count();
        if others.len() < MAX_HANGS && of_its_namespace < MAX_IN_ONE_NAMESPACE {
            others.push(hang);
            self.steps = others;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::testing::{NOON, Node, merged, policy, report, running};
    use crate::domain::time::before;
    use crate::domain::{Rerun, Verdict};

    fn running_since(uid: &str, ran: u64, longest: u64, settings: serde_json::Value) -> AttemptReport {
        let pod = merged(running(uid, "h1"), json!({"status": {"startTime": before(NOON, minutes(ran))}}));
        AttemptReport { longest_run: Some(minutes(longest)), policy: policy(settings), ..report(pod) }
    }

    #[test]
    fn it_takes_three_times_the_longest_run_and_ten_minutes() {
        let is_flagged = |(ran, longest)| overrun(&running_since("a", ran, longest, json!({})).observe(NOON)).is_some();
        assert_eq!([(59, 20), (60, 20), (9, 1), (10, 1)].map(is_flagged), [false, true, false, true]);
    }

    #[test]
    fn by_default_it_is_only_said() {
        let answer = Node::default().decide(running_since("a", 90, 20, json!({}))).attempt.answer.clone();
        assert_eq!(answer.verdict, Verdict::Wait);
        assert!(answer.explanation.contains("has run for 1h30m, and its workload never took over 20m"), "{answer:?}");
    }

    #[test]
    fn a_step_is_ended_only_if_it_is_retried_and_its_retry_gets_longer() {
        let settings = json!({"user_limit": 2, "remedies": {"end_hangs": {}}});
        let mut node = Node::default();
        let mut verdict = |uid, ran| node.decide(running_since(uid, ran, 20, settings.clone())).attempt.answer.verdict;
        let verdicts = [verdict("a", 60), verdict("b", 179), verdict("b", 180), verdict("c", 10_000)];
        assert_eq!(verdicts, [Verdict::Retry, Verdict::Wait, Verdict::Retry, Verdict::Wait]);
        assert!(node.history.failures().all(|ended| ended.answer.failure.as_ref().unwrap().delete_pod));

        let once = running_since("a", 90, 20, merged(settings, json!({"rerun": Rerun::Never})));
        assert_eq!(Node::default().decide(once).attempt.answer.verdict, Verdict::Wait);
    }
}
