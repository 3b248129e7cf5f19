//! Tekton: each attempt of a TaskRun is one pod.

mod obeying;

pub use self::obeying::{Ending, channel, is_heeded};

use super::identity::{number, selector};
use super::{Engine, Identity};
use crate::domain::kube::{Meta, PIPELINE_RUN, Pod};

pub(super) struct Tekton;

impl Engine for Tekton {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let task_run = pod.owner("tekton.dev", "TaskRun")?;
        let retry = pod.name.rsplit_once("-pod-retry").map(|(_, retry)| retry);
        let task = pod.labels.get("tekton.dev/pipelineTask").or(pod.labels.get("tekton.dev/task"));
        Some(Identity {
            workflow: pod.labels.get(PIPELINE_RUN).unwrap_or(&task_run.uid).into(),
            node: task_run.uid.clone(),
            attempt: if pod.name.ends_with("-pod") { Some(0) } else { number(retry) },
            template: task.unwrap_or_default().into(),
            selector: selector(pod, &["tekton.dev/taskRun", "tekton.dev/taskRunUID"]),
            ..Identity::default()
        })
    }

    fn own_containers(&self, pod: &Pod) -> Option<&'static [&'static str]> {
        pod.metadata.owner("tekton.dev", "TaskRun")?;
        Some(&["prepare", "place-scripts", "working-dir-initializer"])
    }

    /// In the order in which they run, since those after a failed one exit 1 too.
    fn step_containers(&self, pod: &Pod) -> Option<Vec<String>> {
        let meta = &pod.metadata;
        let is_tektons = meta.owner("tekton.dev", "TaskRun").is_some()
            || meta.labels.iter().any(|(key, value)| key.starts_with("tekton.dev/") || value == "tekton-pipelines");
        let steps = || pod.container_names().filter(|name| name.starts_with("step-")).map(String::from).collect();
        is_tektons.then(steps).filter(|steps: &Vec<String>| !steps.is_empty())
    }
}
