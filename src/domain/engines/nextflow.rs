//! Nextflow, which makes a Job or a pod for each attempt of a task, and retries by itself.

use super::identity::selector;
use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta};

const APP: &str = "nextflow.io/app";
const SESSION: &str = "nextflow.io/sessionId";
const TASK: &str = "nextflow.io/taskName";

pub(super) struct Nextflow;

impl Engine for Nextflow {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        pod.labels.get(APP)?;
        Some(Identity {
            workflow: format!("{}/{}", pod.labels.get(SESSION)?, pod.labels.get("nextflow.io/runName")?),
            node: pod.labels.get(TASK)?.into(),
            template: pod.labels.get("nextflow.io/processName").unwrap_or_default().into(),
            selector: selector(pod, &[SESSION, TASK]),
            // Tasks with the same tag have the same name.
            behaviour: Behaviour { shares_its_node: true, ..Behaviour::default() },
            ..Identity::default()
        })
    }

    fn owns_the_retries_of(&self, job: &Job, pod: &Meta) -> bool {
        job.metadata.labels.get(APP).or(pod.labels.get(APP)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tasks_attempts_are_one_node_though_each_has_its_own_job() {
        let labels = json!({APP: "nextflow", SESSION: "uuid-1", "nextflow.io/runName": "calm_turing", TASK: "align_1"});
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "nf-1", "uid": "job", "controller": true});
        let pod = serde_json::from_value(json!({"labels": labels, "ownerReferences": [owner]})).unwrap();
        let identity = Identity::by_marks(&pod).unwrap();
        assert_eq!([identity.workflow, identity.node], ["uuid-1/calm_turing", "align_1"]);
    }
}
