//! Airflow: the pods of its KubernetesPodOperator and of its KubernetesExecutor.

use super::identity::{number, selector};
use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta};
use crate::domain::time::minutes;

const OPERATOR: &str = "kubernetes_pod_operator";
const EXECUTOR: &str = "kubernetes_executor";

pub(super) struct Airflow;

impl Engine for Airflow {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let is_set = |label: &&str| pod.labels.get(label).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let marker = [OPERATOR, EXECUTOR].into_iter().find(is_set)?;
        let dag = pod.tag("dag_id")?;
        let task = pod.tag("task_id")?;
        let mut node = task.to_owned();
        if let Some(index) = pod.tag("map_index").filter(|index| *index != "-1") {
            node += &format!("[{index}]");
        }
        // An operator's task under the executor makes two pods with the same ids.
        if marker == OPERATOR {
            node += "/operator";
        }
        // The executor's pod exits 0 when its task raises. Much later, a new try is more likely a re-run by hand.
        let hides_failures_for = minutes(if marker == EXECUTOR { 60 } else { 0 });
        Some(Identity {
            workflow: format!("{dag}/{}", pod.tag("run_id")?),
            node,
            attempt: number(pod.tag("try_number")).map(|from_one| from_one.saturating_sub(1)),
            template: format!("{dag}.{task}"),
            selector: selector(pod, &["dag_id", "run_id", "task_id", "map_index", marker]),
            behaviour: Behaviour { hides_failures_for, ..Behaviour::default() },
            gang: None,
        })
    }

    /// Its KubernetesJobOperator takes the log and the XCom from the pod that it found first.
    fn owns_the_retries_of(&self, _job: &Job, pod: &Meta) -> bool {
        self.identify(pod).is_some()
    }
}
