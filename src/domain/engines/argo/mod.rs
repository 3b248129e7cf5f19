//! Argo Workflows, and Kubeflow Pipelines, which runs on it.
//!
//! Argo obeys through its steps' retry strategies. A step that has none gets one from `giving` when its Workflow is
//! created. One that has its own is changed by `adapting` at its first need, and is then paid back through the Workflow's
//! `account`. Both kinds act on a `marker`, and `obeying` says which of all this a verdict takes.

pub mod account;
mod adapting;
mod containers;
mod controller;
mod giving;
mod lint;
pub mod marker;
mod obeying;
mod outcome;
mod pod;
mod strategy;

use std::sync::Arc;

use schemars::json_schema;
use serde_json::Value;

pub use controller::Controller;
pub use giving::{Wish, give_strategies};
pub use obeying::{Step, channel, own_limit, would_obey_once_enforced};
pub use pod::last_retry;

use self::strategy::Strategy;
use super::identity::selector;
use super::{Behaviour, Deletion, Engine, EnginesLimit, Identity, Linter, PolicyFormat, Progress, WorkflowOutcome};
use crate::domain::kube::tree::is_of_group;
use crate::domain::kube::{Meta, Pod};
use crate::domain::observe::Evidence;

const KEY: &str = "argo";
const NODE_NAME: &str = "workflows.argoproj.io/node-name";

pub(super) struct Argo;

impl Engine for Argo {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let workflow = pod.owner("argoproj.io", "Workflow")?;
        let (node, attempt) = split_attempts(pod.annotations.get(NODE_NAME)?);
        let path = node.strip_prefix(workflow.name.as_str()).unwrap_or_default();
        Some(Identity {
            workflow: workflow.uid.clone(),
            template: step_name(path),
            node,
            attempt,
            selector: selector(pod, &["workflows.argoproj.io/workflow"]),
            behaviour: Behaviour {
                // A pod that is held is marked Failed before it goes, and Argo counts that.
                on_deletion: if is_held_by_its_finalizer(pod) { Deletion::Charged } else { Deletion::Free },
                limit: EnginesLimit::Unknown,
                ..Behaviour::default()
            },
            gang: None,
        })
    }

    fn step_containers(&self, pod: &Pod) -> Option<Vec<String>> {
        // The marks may be missing from a trimmed pod, so `wait` beside `main` is taken for Argo's.
        let has_its_containers = pod.primary_container() == Some("main") && pod.has_container("wait");
        (has_marks(&pod.metadata) || has_its_containers).then(|| containers::of_step(pod)).flatten()
    }

    fn own_containers(&self, pod: &Pod) -> Option<&'static [&'static str]> {
        has_marks(&pod.metadata).then_some(&["init", "wait", "supervisor", "kfp-launcher"])
    }

    fn takes_for_a_success(&self, evidence: &Evidence) -> bool {
        has_marks(&evidence.pod.metadata) && pod::progress(evidence) == Progress::Succeeded
    }

    fn policy_format(&self) -> Option<PolicyFormat> {
        Some(PolicyFormat {
            key: KEY,
            read: |field, warnings| Ok(Arc::new(Strategy::read(field, warnings)?)),
            schema: |_| json_schema!({"type": "object", "description": "An Argo retryStrategy."}),
        })
    }

    fn outcome(&self, kind: &str, object: &Value) -> Option<WorkflowOutcome> {
        outcome::of(Some(object).filter(|_| kind == "Workflow" && is_of_group(object, &["argoproj.io"]))?)
    }

    fn lint(&self, kind: &str, object: &Value, linter: &mut dyn Linter) -> bool {
        match kind {
            "ConfigMap" if is_of_group(object, &[""]) => return lint::config_map(object, linter),
            _ if !is_of_group(object, &["argoproj.io"]) => return false,
            "Workflow" | "WorkflowTemplate" | "ClusterWorkflowTemplate" => {
                lint::workflow(&object["spec"], "spec", linter)
            }
            "CronWorkflow" => lint::workflow(&object["spec"]["workflowSpec"], "spec.workflowSpec", linter),
            _ => return false,
        }
        true
    }
}

/// Argo has ended the pod's node, and watches the pod no longer.
pub fn is_done_with(pod: &Meta) -> bool {
    pod.labels.get("workflows.argoproj.io/completed") == Some("true")
}

/// As under `ARGO_POD_STATUS_CAPTURE_FINALIZER`.
fn is_held_by_its_finalizer(pod: &Meta) -> bool {
    pod.finalizers.iter().any(|finalizer| finalizer == "workflows.argoproj.io/status")
}

fn has_marks(pod: &Meta) -> bool {
    let mut tags = pod.labels.iter().chain(pod.annotations.iter());
    pod.owner("argoproj.io", "Workflow").is_some() || tags.any(|(key, _)| key.starts_with("workflows.argoproj.io/"))
}

/// The innermost step of a node's path, whatever loops it is in. A loop's item may hold anything but parentheses.
fn step_name(path: &str) -> String {
    let mut outside_items = path.split(['(', ')']).step_by(2).collect::<String>();
    // Kubeflow Pipelines runs each task as a DAG whose only user's step has this name.
    if outside_items.starts_with(".root.") && outside_items.ends_with(".executor") {
        outside_items.truncate(outside_items.len() - ".executor".len());
    }
    outside_items.rsplit('.').next().unwrap_or_default().into()
}

/// A node's name without its attempt numbers, and its own attempt number. In `wf(1).train(3:eu)(2)` the groups of
/// digits alone are attempts, and loop items have a colon.
fn split_attempts(name: &str) -> (String, Option<u32>) {
    let mut node = String::new();
    let mut numbers = Vec::new();
    let mut rest = name;
    while let Some((head, tail)) = rest.split_once('(') {
        node += head;
        match tail.split_once(')') {
            Some((group, after)) if !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()) => {
                numbers.push(group);
                rest = after;
            }
            _ => {
                node.push('(');
                rest = tail;
            }
        }
    }
    // Under a retried DAG the numbers start again, so the last group counts this node's attempts only until then.
    let attempt = match &numbers[..] {
        [outer @ .., own] if rest.is_empty() && outer.iter().all(|number| *number == "0") => own.parse().ok(),
        _ => None,
    };
    (node + rest, attempt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_named_after_itself_in_loops_and_in_kubeflow() {
        for (path, name) in [
            (".train(3:eu.west)", "train"),
            ("[0].regions(1:{\"host\":\"a.b\"})[2].load", "load"),
            (".root.for-loop-2.iteration-iterations(3:3).iteration-item.fit.executor", "fit"),
            (".root.fit-driver", "fit-driver"),
            (".executor", "executor"),
        ] {
            assert_eq!(step_name(path), name);
        }
    }

    #[test]
    fn attempt_numbers_are_told_from_loop_items() {
        for (name, node, attempt) in [
            ("wf.train(3:eu)(2)", "wf.train(3:eu)", Some(2)),
            ("wf(1).train(0)", "wf.train", None),
            ("wf(0).train(2)", "wf.train", Some(2)),
            ("wf(1).train", "wf.train", None),
            ("wf.train()(", "wf.train()(", None),
        ] {
            assert_eq!(split_attempts(name), (node.into(), attempt), "{name}");
        }
    }
}
