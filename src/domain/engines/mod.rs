//! All that retryd knows of each workflow engine, in one file or folder for that engine.
//!
//! An [`Engine`] says how its pods are marked, which of their containers are the step, and what to look for in its
//! manifests. If its retry settings can serve as a policy, its [`Rules`] give that engine's own verdicts, quirks
//! included. Fault and cause stay retryd's. Job, Argo and Tekton, which retryd also makes obey, are the only
//! engines that are named outside this module.

mod airflow;
pub mod argo;
mod buildkite;
mod dagster;
mod flyte;
mod gangs;
mod identity;
mod job;
mod metaflow;
mod nextflow;
mod outcome;
mod pod_tag;
mod prefect;
mod rules;
mod single_pod;
mod spark;
pub mod tekton;

use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

pub use argo::last_retry;
pub use gangs::Membership;
pub use identity::{Behaviour, Deletion, EnginesLimit, Identity};
pub use job::{Tracking, account, job_channel, job_ignores, lint_job_spec};
pub use outcome::WorkflowOutcome;
pub use pod_tag::PodTag;
pub use rules::{Limits, Progress, Rules, Ruling, Veto, progress};

use super::Invalid;
use super::kube::{Job, Meta, Pod};
use super::observe::Evidence;
use super::settings::Field;

/// A pod belongs to the first that knows it. Job is last, since other engines' pods may come from Jobs.
const ENGINES: &[&dyn Engine] = &[
    &gangs::Controllers,
    &argo::Argo,
    &flyte::Flyte,
    &tekton::Tekton,
    &airflow::Airflow,
    &metaflow::Metaflow,
    &dagster::Dagster,
    &prefect::Prefect,
    &spark::Spark,
    &nextflow::Nextflow,
    &buildkite::Buildkite,
    &single_pod::SinglePod,
    &gangs::PodGroups,
    &job::Job,
];

trait Engine: Sync {
    /// `None` unless the pod has all of this engine's marks.
    fn identify(&self, pod: &Meta) -> Option<Identity>;

    /// The containers whose exits decide the step, where the usual rule does not hold for this engine's pods.
    fn step_containers(&self, _pod: &Pod) -> Option<Vec<String>> {
        None
    }

    /// The containers that it adds to its pods, which do none of the owner's work.
    fn own_containers(&self, _pod: &Pod) -> Option<&'static [&'static str]> {
        None
    }

    /// Whether it made this Job, and reads the Job's pod or retries by itself, so that a second pod would harm it.
    fn owns_the_retries_of(&self, _job: &Job, _pod: &Meta) -> bool {
        false
    }

    fn policy_format(&self) -> Option<PolicyFormat> {
        None
    }

    /// Whether it counts a pod in phase Failed as a success all the same.
    fn takes_for_a_success(&self, _evidence: &Evidence) -> bool {
        false
    }

    /// `None` unless the object is one of this engine's workflows.
    fn outcome(&self, _kind: &str, _object: &Value) -> Option<WorkflowOutcome> {
        None
    }

    /// Checks an object, and returns whether its kind is this engine's.
    fn lint(&self, _kind: &str, _object: &Value, _linter: &mut dyn Linter) -> bool {
        false
    }
}

/// Reads an engine's settings, and adds to the warnings those that cannot be what their author meant.
type ReadRules = fn(&Field<'_>, &mut Vec<Invalid>) -> Result<Arc<dyn Rules>, Invalid>;

/// How an engine's own retry settings stand in a policy.
pub struct PolicyFormat {
    pub key: &'static str,
    pub read: ReadRules,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

/// What an engine may ask of `lint` while it checks one of its objects.
pub trait Linter {
    /// Checks a pod template whose metadata and spec are at these paths, and returns it if it can be read.
    fn check_template(&mut self, template: &Value, metadata_path: &str, spec_path: &str) -> Option<Pod>;

    fn report(&mut self, check: &'static str, finding: Invalid);

    /// Notes a field that cannot be judged.
    fn skip(&mut self, path: &str, why: &str);

    /// `None` if the cluster's hosts are unknown.
    fn hosts_that_fit(&self, pod: &Pod) -> Option<usize>;

    fn uses_karpenter(&self) -> bool;
}

/// Empty where the usual rule holds.
pub fn step_containers(pod: &Pod) -> Vec<String> {
    ENGINES.iter().find_map(|engine| engine.step_containers(pod)).unwrap_or_default()
}

pub fn engine_containers(pod: &Pod) -> &'static [&'static str] {
    ENGINES.iter().find_map(|engine| engine.own_containers(pod)).unwrap_or_default()
}

pub fn owns_the_retries_of(job: &Job, pod: &Meta) -> bool {
    ENGINES.iter().any(|engine| engine.owns_the_retries_of(job, pod))
}

pub fn takes_for_a_success(evidence: &Evidence) -> bool {
    ENGINES.iter().any(|engine| engine.takes_for_a_success(evidence))
}

pub fn policy_formats() -> impl Iterator<Item = PolicyFormat> {
    ENGINES.iter().filter_map(|engine| engine.policy_format())
}

pub fn outcome(kind: &str, object: &Value) -> Option<WorkflowOutcome> {
    ENGINES.iter().find_map(|engine| engine.outcome(kind, object))
}

/// Returns whether any engine knows the kind.
pub fn lint(kind: &str, object: &Value, linter: &mut dyn Linter) -> bool {
    ENGINES.iter().any(|engine| engine.lint(kind, object, linter))
}
