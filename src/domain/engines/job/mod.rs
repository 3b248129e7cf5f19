//! Kubernetes' own Job.

pub mod account;
mod lint;
mod obeying;
mod spec;
mod tracking;

use std::sync::Arc;

use schemars::json_schema;
use serde_json::Value;

pub use lint::job as lint_job_spec;
pub use obeying::{channel as job_channel, ignores as job_ignores};
pub use tracking::Tracking;

use self::spec::Spec;
use super::identity::{number, selector};
use super::outcome::limit_in;
use super::{Behaviour, Deletion, Engine, EnginesLimit, Identity, Linter, PolicyFormat, WorkflowOutcome};
use crate::domain::kube::tree::{is_of_group, items};
use crate::domain::kube::{Job as JobView, Meta, View};

const KEY: &str = "job";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";

const DEFAULT_BACKOFF_LIMIT: u32 = 6;
const OUT_OF_RETRIES: [&str; 3] = ["BackoffLimitExceeded", "FailedIndexes", "MaxFailedIndexesExceeded"];

pub(super) struct Job;

impl Engine for Job {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let job = pod.owner("batch", "Job")?;
        let counted = number(pod.annotations.get("batch.kubernetes.io/job-index-failure-count"));
        let ignored = number(pod.annotations.get("batch.kubernetes.io/job-index-ignored-failure-count"));
        Some(Identity {
            workflow: job.uid.clone(),
            node: pod.tag(INDEX).map_or_else(|| job.name.clone(), |index| format!("{}[{index}]", job.name)),
            attempt: counted.map(|counted| counted.saturating_add(ignored.unwrap_or(0))),
            // A Job's name seldom recurs, so the image alone says what kind of step it is.
            template: String::new(),
            selector: selector(pod, &["batch.kubernetes.io/controller-uid", INDEX]),
            behaviour: Behaviour {
                shares_its_node: pod.tag(INDEX).is_none(),
                waits_before_a_retry: true,
                on_deletion: Deletion::Charged,
                limit: EnginesLimit::Unknown,
                ..Behaviour::default()
            },
            gang: None,
        })
    }

    fn outcome(&self, kind: &str, job: &Value) -> Option<WorkflowOutcome> {
        if kind != "Job" || !is_of_group(job, &["batch"]) {
            return None;
        }
        let is_out_of_retries = |condition: &Value| {
            condition["status"] == "True" && OUT_OF_RETRIES.iter().any(|reason| condition["reason"] == *reason)
        };
        let per_index = limit_in(&job["spec"]["backoffLimitPerIndex"]);
        let restart_policy = job["spec"]["template"]["spec"]["restartPolicy"].as_str().unwrap_or_default();
        let view = JobView::from_json(job).ok();
        Some(WorkflowOutcome {
            workflow: job["metadata"]["uid"].as_str()?.into(),
            has_failed: items(&job["status"]["conditions"]).iter().any(is_out_of_retries),
            deadline: view.as_ref().and_then(JobView::deadline),
            limit: per_index.or(limit_in(&job["spec"]["backoffLimit"])).or(Some(DEFAULT_BACKOFF_LIMIT)),
            is_limit_shared: per_index.is_none(),
            is_only_steered: view.is_some_and(|job| obeying::is_only_steered(&job, restart_policy)),
            ..WorkflowOutcome::default()
        })
    }

    fn lint(&self, kind: &str, object: &Value, linter: &mut dyn Linter) -> bool {
        match kind {
            _ if !is_of_group(object, &["batch"]) => return false,
            "Job" => lint::object(object, "spec", linter),
            "CronJob" => lint::object(object, "spec.jobTemplate.spec", linter),
            _ => return false,
        }
        true
    }

    fn policy_format(&self) -> Option<PolicyFormat> {
        Some(PolicyFormat {
            key: KEY,
            read: |field, _| Ok(Arc::new(Spec::read(field)?)),
            schema: |_| json_schema!({"type": "object", "description": "A Job's spec."}),
        })
    }
}
