//! What retryd would have saved of workflows that ran without it, from their pods and their engines' own objects.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::engines::{Identity, WorkflowOutcome};
use super::history::{Attempt, SecondOpinion};
use super::report::AttemptReport;
use super::{Fault, NodeKey, Rerun, Verdict};

/// Takes each step's attempts in order.
#[derive(Default)]
pub struct Savings {
    /// By the workflow's id.
    outcomes: HashMap<String, WorkflowOutcome>,
    /// Only those that have failed at least once.
    steps: BTreeMap<NodeKey, Step>,
    pub hopeless_retries: u64,
    pub hopeless_run_time: Duration,
}

#[derive(Clone, Default)]
struct Step {
    /// Of its first pod that failed by the system's fault.
    pod: String,
    user_failures: u32,
    system_failures: u32,
    /// Of its last attempt; `None` after a success.
    last_fault: Option<Fault>,
    is_hopeless: bool,
    /// retryd would have stopped it too.
    is_beyond_help: bool,
}

/// A step that its engine gave up, though the user's own failures were within its limit.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct LostStep {
    pub namespace: String,
    pub workflow: String,
    pub node: String,
    /// The first that the cluster broke.
    pub pod: String,
    pub user_failures: u32,
    pub system_failures: u32,
    pub limit: Option<u32>,
}

impl Savings {
    pub fn new(outcomes: Vec<WorkflowOutcome>) -> Self {
        Self {
            outcomes: outcomes.into_iter().map(|outcome| (outcome.workflow.clone(), outcome)).collect(),
            ..Self::default()
        }
    }

    pub fn outcome_of(&self, workflow: &str) -> Option<&WorkflowOutcome> {
        self.outcomes.get(workflow)
    }

    pub fn workflows(&self) -> usize {
        self.outcomes.len()
    }

    pub fn add(&mut self, report: &AttemptReport, attempt: &Attempt) {
        let key = &report.key;
        let Some(outcome) = self.outcomes.get(&key.workflow).filter(|outcome| !outcome.is_only_steered) else { return };
        let Some(failure) = &attempt.answer.failure else {
            self.steps.entry(key.clone()).and_modify(|step| step.last_fault = None);
            return;
        };
        let step = self.steps.entry(key.clone()).or_default();
        let is_hopeless =
            failure.cause.is_hopeless(failure.fault) && attempt.answer.second_opinion != Some(SecondOpinion::Asked);
        if step.is_hopeless && is_hopeless {
            self.hopeless_retries += 1;
            self.hopeless_run_time = self.hopeless_run_time.saturating_add(attempt.observation.run_time());
        }
        step.is_hopeless = is_hopeless;
        step.is_beyond_help |=
            is_hopeless || (failure.fault == Fault::System && attempt.answer.verdict == Verdict::GiveUp);
        step.is_beyond_help |= !attempt.observation.work_had_not_begun && !may_run_again(report, outcome);
        step.last_fault = Some(failure.fault);
        match failure.fault {
            Fault::User => step.user_failures += 1,
            Fault::System => step.system_failures += 1,
        }
        if failure.fault == Fault::System && step.pod.is_empty() {
            step.pod.clone_from(&attempt.observation.pod.name);
        }
    }

    pub fn lost_steps(&self) -> Vec<LostStep> {
        let steps: Vec<_> = self.steps.iter().collect();
        let mut lost = Vec::new();
        for of_one_workflow in steps.chunk_by(|(a, _), (b, _)| a.workflow == b.workflow) {
            let Some((first, _)) = of_one_workflow.first() else { continue };
            let Some(outcome) = self.outcomes.get(&first.workflow).filter(|outcome| outcome.has_failed) else {
                continue;
            };
            if outcome.is_limit_shared {
                let whole = of_one_workflow.iter().fold(Step::default(), |sum, (_, step)| sum.plus(step));
                lost.extend(whole.as_lost(first, outcome.limit));
            } else {
                lost.extend(
                    of_one_workflow.iter().filter_map(|(key, step)| step.as_lost(key, outcome.limit_of(&key.node))),
                );
            }
        }
        lost
    }
}

/// Whether the step's owner consents to another run of work that may have begun.
fn may_run_again(report: &AttemptReport, outcome: &WorkflowOutcome) -> bool {
    match report.policy.rerun.unwrap_or(Rerun::IfAllowed) {
        Rerun::Always => true,
        Rerun::Never => false,
        Rerun::IfAllowed => {
            // Argo numbers the attempts of a step that has a strategy, whose limit may be in a template elsewhere.
            let is_numbered = || Identity::of(&report.evidence.pod).is_some_and(|identity| identity.attempt.is_some());
            report.allows_a_retry() && outcome.limit_of(&report.key.node).map_or_else(is_numbered, |limit| limit > 0)
        }
    }
}

impl Step {
    /// For steps under one limit, whose workflow has spent it.
    fn plus(self, other: &Self) -> Self {
        Self {
            pod: if self.pod.is_empty() { other.pod.clone() } else { self.pod },
            user_failures: self.user_failures + other.user_failures,
            system_failures: self.system_failures + other.system_failures,
            last_fault: Some(Fault::User),
            is_hopeless: false,
            is_beyond_help: self.is_beyond_help || other.is_beyond_help,
        }
    }

    fn as_lost(&self, key: &NodeKey, limit: Option<u32>) -> Option<LostStep> {
        let failures = self.user_failures + self.system_failures;
        let died_of_the_cluster = match self.last_fault? {
            Fault::System => true,
            Fault::User => limit.is_some_and(|limit| self.user_failures <= limit && failures > limit),
        };
        (died_of_the_cluster && !self.is_beyond_help).then(|| LostStep {
            namespace: key.namespace.clone(),
            workflow: key.workflow.clone(),
            node: key.node.clone(),
            pod: self.pod.clone(),
            user_failures: self.user_failures,
            system_failures: self.system_failures,
            limit,
        })
    }
}
