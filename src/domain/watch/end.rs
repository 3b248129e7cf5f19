//! What the end of a Job, a Workflow or a TaskRun says of its steps: those whose last attempt failed have failed for good.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Owner;
use crate::domain::NodeKey;
use crate::domain::engines::account::Account;
use crate::domain::history::{Attempt, Ending, History, rescue};
use crate::domain::kube::{Job, Meta, PIPELINE_RUN, TaskRun, Workflow};
use crate::domain::time::{after, minutes};

/// Hosts' clocks date attempts, and the control plane's the end.
const CLOCKS_DIFFER_BY: Duration = minutes(5);

#[derive(Clone, Debug)]
pub struct OwnerEnd {
    /// Its `apiVersion` and `kind`.
    pub kind: (&'static str, &'static str),
    pub owner: Meta,
    /// As in its pods' identities.
    workflow: String,
    /// Set if it is only one step of that workflow.
    pub only_node: Option<String>,
    /// `None` if none of its steps has failed.
    pub ending: Option<Ending>,
    pub time: Timestamp,
    /// All its pods are of one step, which has failed however the last of them ended.
    is_one_step: bool,
    /// For an indexed Job that has had more failures than the one limit of all its indexes allows.
    pub spent_limit: Option<u32>,
}

impl OwnerEnd {
    /// `None` while it goes on, and if its end says nothing new.
    pub fn of(owner: &Owner) -> Option<Self> {
        match owner {
            Owner::Job(job) => Self::of_job(job),
            Owner::Workflow(workflow, _) => Self::of_workflow(workflow),
            Owner::TaskRun(run) => Self::of_task_run(run),
            Owner::Unknown | Owner::Deleted => None,
        }
    }

    fn new(kind: (&'static str, &'static str), owner: &Meta, reason: &str, time: Timestamp) -> Self {
        let Meta { name, namespace, uid, .. } = owner.clone();
        Self {
            kind,
            workflow: uid.clone(),
            owner: Meta { name, namespace, uid, ..Meta::default() },
            only_node: None,
            ending: Some(Ending { reason: reason.into(), time }),
            time,
            is_one_step: false,
            spent_limit: None,
        }
    }

    fn of_job(job: &Job) -> Option<Self> {
        let ended = job.end()?;
        let own_limit = Account::of(job).own_limit();
        let mut end = Self::new(("batch/v1", "Job"), &job.metadata, &ended.reason, ended.last_transition_time?);
        end.is_one_step = !job.is_indexed();
        end.spent_limit = Some(own_limit).filter(|limit| job.shares_its_limit() && job.failures() > *limit);
        end.ending.take_if(|_| ended.r#type != "Failed");
        (end.ending.is_some() || end.spent_limit.is_some()).then_some(end)
    }

    /// One that succeeds may have gone on after a step failed.
    fn of_workflow(workflow: &Workflow) -> Option<Self> {
        let status = &workflow.status;
        let time = status.finished_at.filter(|_| matches!(&*status.phase, "Succeeded" | "Failed" | "Error"))?;
        let reason = if workflow.spec.shutdown.is_empty() {
            format!("Workflow{}", status.phase)
        } else {
            "WorkflowStopped".into()
        };
        Some(Self::new(("argoproj.io/v1alpha1", "Workflow"), &workflow.metadata, &reason, time))
    }

    /// Tekton reopens one that has retries left.
    fn of_task_run(run: &TaskRun) -> Option<Self> {
        let is_final = run.status.retries_status.len() >= run.spec.retries as usize || run.is_cancelled();
        let ended = run.status.condition("Succeeded").filter(|_| run.status.has_failed() && is_final)?;
        let mut end =
            Self::new(("tekton.dev/v1", "TaskRun"), &run.metadata, &ended.reason, ended.last_transition_time?);
        end.workflow = run.metadata.labels.get(PIPELINE_RUN).unwrap_or(&run.metadata.uid).into();
        end.only_node = Some(run.metadata.uid.clone());
        Some(end)
    }

    pub fn key(&self, cluster: &str, node: String) -> NodeKey {
        NodeKey {
            cluster: cluster.into(),
            namespace: self.owner.namespace.clone(),
            workflow: self.workflow.clone(),
            node,
        }
    }

    /// The failure with which the step ended, as it is stored or as it is to be. The latter takes the next slot.
    pub fn final_failure(&self, history: &History) -> Option<Attempt> {
        let ending = self.ending.as_ref()?;
        let run = || history.since_the_reset(history.latest_run());
        let last = if self.is_one_step {
            run().find(|attempt| attempt.is_final_failure()).or_else(|| run().find(|attempt| attempt.has_failed()))?
        } else {
            run().next().filter(|last| last.has_failed())?
        };
        // It is of a run that was started after this end.
        if last.observation.creation_time > Some(after(self.time, CLOCKS_DIFFER_BY)) {
            return None;
        }
        let mut last = last.clone();
        if !last.is_final_failure() {
            last.answer.ending = Some(ending.clone().into());
            last.seq = history.next_seq();
        }
        Some(last)
    }

    /// Under a limit that these nodes share: which of them has the failure that would have spent it, and that record
    /// with its rescue. `None` if there was none, or it is noted already.
    pub fn rescue_among(&self, histories: &[Arc<History>]) -> Option<(usize, Attempt)> {
        let limit = self.spent_limit?;
        let of_node = |(node, history): (usize, &'_ Arc<History>)| {
            history.failures().map(|failure| (node, failure.clone())).collect::<Vec<_>>()
        };
        let mut counted: Vec<_> =
            histories.iter().enumerate().flat_map(of_node).filter(|(_, failure)| failure.is_counted()).collect();
        if counted.iter().any(|(_, failure)| failure.answer.bearing.rescue.is_some()) {
            return None;
        }
        counted.sort_by_key(|(_, failure)| failure.recorded_time);
        counted.truncate(limit as usize + 1);
        let rescue = rescue(&counted.iter().map(|(_, failure)| failure).collect::<Vec<_>>(), limit)?;
        let (node, mut last) = counted.pop()?;
        last.answer.bearing.rescue = Some(rescue);
        last.seq = histories[node].next_seq();
        Some((node, last))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::history::Rescue;
    use crate::domain::kube::View;
    use crate::domain::testing::{NOON, Node, exited, refused, watched};

    fn ended_job(spec: Value, condition: &str) -> Option<OwnerEnd> {
        let ended =
            json!({"type": condition, "status": "True", "reason": "BackoffLimitExceeded", "lastTransitionTime": NOON});
        let job = Job::from_json(&json!({"spec": spec, "status": {"failed": 2, "conditions": [ended]}})).unwrap();
        OwnerEnd::of(&Owner::Job(job.into()))
    }

    fn history_of(pods: impl IntoIterator<Item = Value>) -> History {
        let mut node = Node::default();
        pods.into_iter().for_each(|pod| _ = node.decide(watched(pod)));
        node.history
    }

    #[test]
    fn a_failed_job_ends_its_step_once_and_an_index_only_if_that_failed_last() {
        let mut history = history_of([exited("a", "h1", 1), exited("b", "h1", 1), exited("c", "h1", 0)]);
        assert!(ended_job(json!({}), "Complete").is_none() && ended_job(json!({}), "FailureTarget").is_none());
        assert_eq!(ended_job(json!({"completionMode": "Indexed"}), "Failed").unwrap().final_failure(&history), None);

        let end = ended_job(json!({}), "Failed").unwrap();
        let last = end.final_failure(&history).unwrap();
        assert_eq!((last.number, last.seq, last.is_final_failure()), (1, 3, true));
        history.add(last.clone().into());
        assert_eq!(end.final_failure(&history), Some(last));
    }

    #[test]
    fn indexes_that_share_a_limit_are_rescued_together() {
        let end =
            ended_job(json!({"completionMode": "Indexed", "completions": 2, "backoffLimit": 1}), "Failed").unwrap();
        let rescue_after = |first| {
            let histories = [history_of([first]), history_of([exited("b", "h1", 1)])].map(Arc::new);
            end.rescue_among(&histories).map(|(node, failure)| (node, failure.answer.bearing.rescue))
        };
        assert_eq!(rescue_after(refused("a", "h1")), Some((1, Some(Rescue::Advised))));
        assert_eq!(rescue_after(exited("a", "h1", 1)), None);
    }
}
