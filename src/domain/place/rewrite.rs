//! The next attempt's pod: the caller's own, less retryd's earlier additions, plus the remedies and steering now due.

use serde_json::{Value, json};

use super::briefing;
use super::remedies::{self, Draft};
use super::{Context, steer};
use crate::domain::kube::additions::{Additions, WOULD_CHANGE};
use crate::domain::kube::tree::slot;
use crate::domain::kube::{Pod, View};
use crate::domain::text::{MAX_MESSAGE_BYTES, cut};
use crate::domain::{Invalid, NodeKey};

const MAX_TRIED_RECORDED: usize = 64;
/// The API server refuses a pod whose annotations are larger in all.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Rewrite {
    pub pod: Value,
    pub excluded_hosts: Vec<String>,
    pub avoided_hosts: Vec<String>,
    pub doubted_hosts: Vec<String>,
    pub warnings: Vec<String>,
    pub explanation: String,
    pub disruption_budget: Option<Value>,
}

impl Rewrite {
    pub fn unchanged(pod: Value, explanation: &str) -> Self {
        Self { pod, explanation: explanation.into(), ..Self::default() }
    }
    /// The pod as it was, with a note of what would change.
    pub fn noted_on(&self, template: &Value) -> Value {
        let mut noted = template.clone();
        *slot(&mut noted, &["metadata", "annotations", WOULD_CHANGE]) =
            cut(&self.explanation, MAX_MESSAGE_BYTES).into();
        noted
    }
}

/// Without a template the changes are made to an empty pod.
pub fn rewrite(template: Option<&Value>, key: &NodeKey, context: Context<'_>) -> Result<Rewrite, Invalid> {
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

    let original = json.clone();
    let mut draft = Draft::new(json, key);
    if template.is_some() {
        remedies::apply(&mut draft, &pod, context);
    }
    // The hosts must fit the pod as it will be.
    if draft.additions != Additions::default() {
        pod = read(&draft.json)?;
    }
    let steering = steer(template.map(|_| &pod), context);
    let Draft { mut json, mut additions, sentences, warnings, disruption_budget, .. } = draft;
    additions.require(&mut json, &steering.required);
    for term in &steering.preferred {
        additions.prefer(&mut json, term, context.policy.placement.weight);
    }
    additions.only_queues = !steering.required.is_empty() && !steering.may_strand;
    if steering.tried_hosts.len() <= MAX_TRIED_RECORDED {
        additions.tried = steering.tried_hosts;
    }
    additions.record(&mut json);
    if template.is_some() {
        briefing::write(&mut json, &pod, context);
    }
    if json != original && annotation_bytes(&json) > MAX_ANNOTATION_BYTES {
        let why = "The pod is left as it is, because its annotations have no room to record a change.";
        return Ok(Rewrite { warnings: vec![why.into()], ..Rewrite::unchanged(original, why) });
    }
    Ok(Rewrite {
        pod: json,
        excluded_hosts: steering.excluded_hosts,
        avoided_hosts: steering.avoided_hosts,
        doubted_hosts: steering.doubted_hosts,
        warnings: [steering.warnings, warnings].concat(),
        explanation: [steering.sentences, sentences].concat().join(" "),
        disruption_budget,
    })
}

fn annotation_bytes(pod: &Value) -> usize {
    let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum()
}
