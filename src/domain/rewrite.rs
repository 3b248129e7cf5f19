//! The next attempt's pod: the caller's own, less retryd's earlier additions, plus the remedies and steering now due.

use serde_json::{Value, json};

use super::additions::Additions;
use super::object::{Pod, View};
use super::placement::{Wishes, steer};
use super::remedy::{Draft, memory, protection, tolerations};
use super::{Invalid, NodeKey};

#[derive(Clone, Debug)]
pub struct Rewrite {
    pub pod: Value,
    pub excluded_hosts: Vec<String>,
    pub avoided_hosts: Vec<String>,
    pub warnings: Vec<String>,
    pub explanation: String,
    pub disruption_budget: Option<Value>,
}

/// Without a template the changes are made to an empty pod.
pub fn rewrite(template: Option<&Value>, key: &NodeKey, wishes: Wishes<'_>) -> Result<Rewrite, Invalid> {
    let read = |json: &Value| {
        let mut pod = Pod::from_json(json)
            .and_then(|pod| pod.validate_for_placement().map(|()| pod))
            .map_err(|e| e.within("pod"))?;
        if pod.metadata.namespace.is_empty() {
            pod.metadata.namespace.clone_from(&key.namespace);
        }
        Ok::<_, Invalid>(pod)
    };
    let mut json = template.cloned().unwrap_or_else(|| json!({}));
    let mut pod = read(&json)?;
    let earlier = Additions::of(&pod);
    if earlier != Additions::default() {
        earlier.take_back(&mut json);
        pod = read(&json)?;
    }

    let mut draft = Draft { json, additions: Additions::default(), sentences: Vec::new(), warnings: Vec::new() };
    let mut disruption_budget = None;
    if template.is_some() {
        tolerations::apply(&mut draft, &pod, wishes);
        disruption_budget = protection::apply(&mut draft, &pod, wishes, key);
        memory::apply(&mut draft, &pod, wishes);
    }
    // The hosts must fit the pod as it will be.
    if draft.additions != Additions::default() {
        pod = read(&draft.json)?;
    }
    let steering = steer(template.map(|_| &pod), wishes);
    let Draft { mut json, mut additions, sentences, warnings } = draft;
    additions.require(&mut json, &steering.required);
    steering.preferred.iter().for_each(|term| additions.prefer(&mut json, term, wishes.policy.placement.weight));
    additions.record(&mut json);
    Ok(Rewrite {
        pod: json,
        excluded_hosts: steering.excluded_hosts,
        avoided_hosts: steering.avoided_hosts,
        warnings: [steering.warnings, warnings].concat(),
        explanation: [steering.sentences, sentences].concat().join(" "),
        disruption_budget,
    })
}
