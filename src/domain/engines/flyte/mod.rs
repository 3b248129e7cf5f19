//! Flyte, whose two major versions mark their pods differently. The policy is version 1's.

mod retries;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;

use self::retries::{FlyteSettings, Retries};
use super::identity::{number, selector};
use super::{Behaviour, Engine, Identity, PolicyFormat};
use crate::domain::kube::Meta;

const KEY: &str = "flyte";

pub(super) struct Flyte;

impl Engine for Flyte {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        identify_v2(pod).or_else(|| identify_v1(pod))
    }

    fn policy_format(&self) -> Option<PolicyFormat> {
        Some(PolicyFormat {
            key: KEY,
            read: |field, _| Ok(Arc::new(Retries::new(field.read()?))),
            schema: FlyteSettings::json_schema,
        })
    }
}

fn identify_v1(pod: &Meta) -> Option<Identity> {
    let workflow = pod.owner("flyte.lyft.com", "FlyteWorkflow")?;
    let task = pod.labels.get("task-name").unwrap_or_default();
    let (node, attempt) = match pod.name.rsplit_once('-') {
        Some((head, last)) => {
            let last = number(Some(last))?;
            let (node, attempt) =
                if is_a_shards_first_try(pod, &workflow.name) { (&*pod.name, 0) } else { (head, last) };
            (node.into(), Some(attempt))
        }
        // A long name is hashed anew for each attempt. The labels repeat only where one task runs in several
        // sub-workflows or maps.
        None => (format!("{}/{task}", pod.labels.get("node-id")?), None),
    };
    Some(Identity {
        workflow: workflow.uid.clone(),
        node,
        attempt,
        template: task.into(),
        selector: selector(pod, &["execution-id", "node-id"]),
        behaviour: Behaviour {
            shares_its_node: attempt.is_none(),
            // flytekit writes the task's error to a file, and exits 0.
            hides_failures_for: Duration::MAX,
            ..Behaviour::default()
        },
        gang: None,
    })
}

/// A task's pod is `<execution>-<node>-<attempt>`, or a hash of that. A legacy map task adds `-<index>` for each shard,
/// and from its first retry on `-<retry>`.
fn is_a_shards_first_try(pod: &Meta, execution: &str) -> bool {
    let trailing_numbers = |name: &str| name.rsplit('-').take_while(|part| number(Some(part)).is_some()).count();
    let numbers = trailing_numbers(&pod.name);
    let stem = pod.name.rsplitn(numbers + 1, '-').last().unwrap_or_default();
    let is_hashed = stem.starts_with('f') && !stem.contains('-') && stem != execution;
    // A node's own id may end in a number.
    let of_node =
        pod.labels.get("node-id").filter(|id| pod.name.contains(&format!("-{id}-"))).map_or(0, trailing_numbers);
    numbers + usize::from(is_hashed) == of_node + 2
}

fn identify_v2(pod: &Meta) -> Option<Identity> {
    let action = pod.owner("flyte.org", "TaskAction")?;
    let project = pod.labels.get("flyte.org/project").unwrap_or_default();
    let domain = pod.labels.get("flyte.org/domain").unwrap_or_default();
    Some(Identity {
        workflow: format!("{project}/{domain}/{}", pod.labels.get("flyte.org/run")?),
        node: action.uid.clone(),
        // A system retry keeps its attempt number, so the number does not tell a first pod from a later one.
        attempt: None,
        template: pod.labels.get("task-name").unwrap_or_default().into(),
        selector: selector(pod, &["flyte.org/run", "flyte.org/action"]),
        ..Identity::default()
    })
}
