//! What retryd would have saved of workflows that ran without it, from their pods and their engines' own objects.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::engines::WorkflowOutcome;
use super::history::{Attempt, SecondOpinion};
use super::{Fault, NodeKey, Verdict};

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

    pub fn add(&mut self, key: &NodeKey, attempt: &Attempt) {
        if !self.outcomes.contains_key(&key.workflow) {
            return;
        }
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
                let limit_of = |key: &NodeKey| outcome.node_limits.get(&key.node).copied().or(outcome.limit);
                lost.extend(of_one_workflow.iter().filter_map(|(key, step)| step.as_lost(key, limit_of(key))));
            }
        }
        lost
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
