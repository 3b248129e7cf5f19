//! Metaflow's `@kubernetes`, which makes a Job for each attempt. On Argo its pods are Argo's.

use super::identity::{number, selector};
use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta, Pod};

const FLOW: &str = "metaflow/flow_name";
const STEP: &str = "metaflow/step_name";
const TASK: &str = "metaflow/task_id";

pub(super) struct Metaflow;

impl Engine for Metaflow {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let flow = pod.tag(FLOW)?;
        let step = pod.tag(STEP)?;
        Some(Identity {
            workflow: format!("{flow}/{}", pod.tag("metaflow/run_id")?),
            node: format!("{step}/{}", pod.tag(TASK)?),
            attempt: number(pod.tag("metaflow/attempt")),
            template: format!("{flow}.{step}"),
            selector: selector(pod, &["app.kubernetes.io/name"]),
            behaviour: Behaviour { waits_before_a_retry: true, ..Behaviour::default() },
            gang: None,
        })
    }

    fn step_containers(&self, pod: &Pod) -> Option<Vec<String>> {
        let name = pod.metadata.tag(STEP)?.replace('_', "-");
        pod.has_container(&name).then(|| vec![name])
    }

    fn owns_the_retries_of(&self, _job: &Job, pod: &Meta) -> bool {
        pod.tag(TASK).is_some()
    }
}
