//! Prefect's Kubernetes worker, which makes a Job each time that a flow run is submitted.

use super::account::Account;
use super::identity::selector;
use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta, Pod};

const RUN: &str = "prefect.io/flow-run-id";
const CONTAINER: &str = "prefect-job";

pub(super) struct Prefect;

impl Engine for Prefect {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let names = ["prefect.io/flow-name", "prefect.io/deployment-name"].map(|key| pod.labels.get(key));
        Some(Identity {
            workflow: pod.labels.get(RUN)?.into(),
            node: "flow".into(),
            attempt: None,
            template: names.into_iter().flatten().collect::<Vec<_>>().join("."),
            selector: selector(pod, &[RUN]),
            behaviour: Behaviour { waits_before_a_retry: true, ..Behaviour::default() },
            gang: None,
        })
    }

    fn step_containers(&self, pod: &Pod) -> Option<Vec<String>> {
        pod.has_container(CONTAINER).then(|| vec![CONTAINER.into()])
    }

    /// With a limit of 0 an interrupted run submits itself again. With a higher one it leaves retries to the Job.
    fn owns_the_retries_of(&self, job: &Job, pod: &Meta) -> bool {
        pod.labels.get(RUN).is_some() && Account::of(job).own_limit() == 0
    }
}
