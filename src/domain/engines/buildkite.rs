//! Buildkite's agent stack, which makes a Job for each attempt of a step, and cancels one by deleting its pod.

use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta};

const JOB: &str = "buildkite.com/job-uuid";

pub(super) struct Buildkite;

impl Engine for Buildkite {
    /// Only a step with a `key` can be told again in its retry.
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        pod.labels.get(JOB)?;
        let step = pod.tag("buildkite.com/step-key")?;
        Some(Identity {
            workflow: pod.tag("buildkite.com/build-url")?.into(),
            node: step.into(),
            template: format!("{}.{step}", pod.tag("buildkite.com/pipeline-slug").unwrap_or_default()),
            // A parallel step's jobs have one key.
            behaviour: Behaviour { shares_its_node: true, ..Behaviour::default() },
            ..Identity::default()
        })
    }

    fn owns_the_retries_of(&self, job: &Job, pod: &Meta) -> bool {
        job.metadata.labels.get(JOB).or(pod.labels.get(JOB)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_without_a_key_is_known_as_any_jobs() {
        for (key, wanted) in
            [(json!({"buildkite.com/step-key": "tests"}), ["builds/7", "tests"]), (json!({}), ["job", "bk-1"])]
        {
            let owner =
                json!({"apiVersion": "batch/v1", "kind": "Job", "name": "bk-1", "uid": "job", "controller": true});
            let mut pod = json!({"labels": {JOB: "0190"}, "annotations": key, "ownerReferences": [owner]});
            pod["annotations"]["buildkite.com/build-url"] = "builds/7".into();
            let identity = Identity::by_marks(&serde_json::from_value(pod).unwrap()).unwrap();
            assert_eq!([identity.workflow, identity.node], wanted);
        }
    }
}
