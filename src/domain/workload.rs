//! What makes steps of different runs comparable.
//!
//! A workload's *name* is what people see. Its *fingerprint* is narrower: it also changes with the spec, so that what was
//! learnt of one spec is not applied to another. Commands and environments are not read, since they hold secrets.

use super::NodeKey;
use super::engines::{self, Identity};
use super::key::{MAX_NAME_BYTES, digest};
use super::kube::additions::Additions;
use super::kube::{Container, Pod};
use super::text::{cut, printable};

const MARK: &str = "retryd/workload";
/// As in the five characters that the API server adds to a generated name.
const VOWELS: [char; 6] = ['a', 'e', 'i', 'o', 'u', 'y'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub name: String,
    /// It is stored, so its recipe is fixed.
    pub fingerprint: i64,
}

impl Workload {
    /// For a pod that is about to be created.
    pub fn of_new_pod(given: &str, key: &NodeKey, pod: &Pod) -> Self {
        Self::of(given, key, pod, &engines::step_containers(pod))
    }

    /// `given` is the caller's name for it, if any, and `of_engine` the containers that the pod's engine calls the step.
    pub fn of(given: &str, key: &NodeKey, pod: &Pod, of_engine: &[String]) -> Self {
        let (name, family) = match pod.metadata.tag(MARK) {
            _ if !given.is_empty() => (given.to_owned(), String::new()),
            Some(marked) => (cut(&printable(marked), MAX_NAME_BYTES).into(), String::new()),
            None => derive(key, pod, of_engine),
        };
        let mut parts = vec![key.cluster.as_str(), &key.namespace, &name, &family];
        let sizes = sizes(pod, of_engine);
        parts.push(&sizes);
        Self { fingerprint: u128::from_be_bytes(digest(&parts)) as i64, name }
    }
}

/// The step's template and image. Without a template, as for a Job, it also returns what recurs of the node's name.
fn derive(key: &NodeKey, pod: &Pod, of_engine: &[String]) -> (String, String) {
    let containers = &pod.spec.containers;
    // The list has the container that failed first, so the spec's order decides.
    let of_engine = containers.iter().filter(|container| of_engine.iter().any(|name| container.name == name));
    let is_primary = |container: &&Container| pod.step_container() == Some(&container.name);
    let step =
        of_engine.clone().find(is_primary).or(of_engine.clone().next_back()).or(containers.iter().find(is_primary));
    let image = step.or(containers.first()).map_or("", |container| &container.image);
    let template = Identity::of(pod).map_or_else(|| key.node.clone(), |identity| identity.template);
    let family = if template.is_empty() { without_generated_parts(&key.node) } else { String::new() };
    (cut(&printable(format!("{template} {image}").trim()), MAX_NAME_BYTES).into(), family)
}

/// `nightly-29012345[3]` and `nightly-xkqpw` are both `nightly`.
fn without_generated_parts(name: &str) -> String {
    let is_generated =
        |part: &&str| part.contains(|c: char| c.is_ascii_digit()) || (part.len() == 5 && !part.contains(VOWELS));
    name.split(['-', '[']).filter(|part| !is_generated(part)).collect::<Vec<_>>().join("-")
}

/// The image, cores and memory of each of the step's containers, as their owner wrote them.
fn sizes(pod: &Pod, of_engine: &[String]) -> String {
    let additions = Additions::of(pod);
    let deciding = pod.deciding_containers(of_engine);
    let size = |container: &Container| {
        let resources = &container.resources;
        let cores = resources.limits.quantity("cpu").or_else(|| resources.requests.quantity("cpu"));
        let memory = additions.memory_before(&container.name).or_else(|| resources.memory());
        let [cores, memory] = [cores.map(|cores| cores.scheduled("cpu")), memory.map(|memory| memory.units())]
            .map(Option::unwrap_or_default);
        format!("{} {cores} {memory}\n", container.image)
    };
    pod.spec.containers.iter().filter(|container| deciding.contains(&&*container.name)).map(size).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::kube::View;
    use crate::domain::testing::merged;

    fn fingerprint(job: &str, container: Value, annotations: Value) -> i64 {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job});
        let main =
            merged(json!({"name": "main", "image": "etl:1", "resources": {"limits": {"memory": "1Gi"}}}), container);
        let pod = json!({"metadata": {"ownerReferences": [owner], "annotations": annotations}, "spec": {"containers": [main]}});
        let key = NodeKey { workflow: job.into(), node: job.into(), ..NodeKey::default() };
        Workload::of("", &key, &Pod::from_json(&pod).unwrap(), &[]).fingerprint
    }

    #[test]
    fn a_fingerprint_outlasts_generated_names_and_retryds_own_changes_but_not_the_owners() {
        let own = fingerprint("nightly-29012345", json!({}), json!({}));
        let larger = json!({"resources": {"limits": {"memory": "2Gi"}}});
        let raised = json!({"container": "main", "path": ["resources", "limits", "memory"], "was": "1Gi", "is": "2Gi"});
        let record = json!({"retryd/added": json!({"fields": [raised]}).to_string()});
        assert_eq!(fingerprint("nightly-xkqpw", larger.clone(), record), own);
        assert_ne!(fingerprint("nightly-29012345", larger, json!({})), own);
        assert_ne!(fingerprint("nightly-29012345", json!({"image": "etl:2"}), json!({})), own);
        assert_ne!(fingerprint("weekly-29012345", json!({}), json!({})), own);
    }
}
