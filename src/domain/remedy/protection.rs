//! Asks the autoscalers not to remove a pod's host. A mitigation: drains, reclaims and failures take no notice.

use serde_json::{Value, json};

use super::Draft;
use crate::domain::attempt::Attempt;
use crate::domain::object::Pod;
use crate::domain::placement::Wishes;
use crate::domain::policy::When;
use crate::domain::{Cause, NodeKey};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const BUDGET_LABEL: &str = "retryd/step";

pub const DID_NOT_HOLD: &str = "The attempt was protected from scale-down, and that protection did not hold.";

pub fn guards_against(cause: Cause) -> bool {
    matches!(cause, Cause::HostLost | Cause::Drained)
}

pub fn is_protected(pod: &Pod) -> bool {
    let annotations = &pod.metadata.annotations;
    annotations.get(SAFE_TO_EVICT) == Some("false")
        || annotations.get(DO_NOT_DISRUPT).is_some_and(|value| value != "false")
}

/// The autoscalers' annotations that are booleans where strings are needed.
pub fn booleans(pod: &Value) -> impl Iterator<Item = (&'static str, bool)> {
    [SAFE_TO_EVICT, DO_NOT_DISRUPT]
        .into_iter()
        .filter_map(|key| Some((key, pod["metadata"]["annotations"][key].as_bool()?)))
}

/// Returns a PodDisruptionBudget if protection has already failed once.
pub fn apply(draft: &mut Draft, pod: &Pod, wishes: Wishes<'_>, key: &NodeKey) -> Option<Value> {
    let when = wishes.policy.remedies.protect_from_eviction;
    let losses: Vec<_> =
        wishes.history.attempts().iter().filter(|attempt| attempt.cause().is_some_and(guards_against)).collect();
    let booleans: Vec<_> = booleans(&draft.json).collect();
    if !when.is_due(!losses.is_empty()) {
        draft.warnings.extend(
            booleans.iter().map(|(key, value)| format!("{key} is a boolean, which is ignored; write \"{value}\".")),
        );
        return None;
    }
    for (key, value) in booleans {
        draft.additions.annotate(&mut draft.json, key, &value.to_string());
        draft.sentences.push(format!("Turned the boolean {key} into a string."));
    }
    let annotations = &pod.metadata.annotations;
    if annotations.get(SAFE_TO_EVICT) == Some("true") {
        draft.sentences.push("The pod says that it is safe to evict, so it is left unprotected.".into());
        return None;
    }
    if annotations.get(SAFE_TO_EVICT) != Some("on-completion") {
        draft.additions.annotate(&mut draft.json, SAFE_TO_EVICT, "false");
    }
    if annotations.get(DO_NOT_DISRUPT).is_none() {
        draft.additions.annotate(&mut draft.json, DO_NOT_DISRUPT, "true");
    }
    draft.sentences.push("Protected the pod from scale-down. That is a mitigation: it does not stop a drain, a spot reclaim or a host's failure.".into());

    // An attempt that was reported without its pod is taken to have had the protection that was due to it.
    let was_protected =
        |(earlier, attempt): (usize, &&Attempt)| attempt.facts.protected.unwrap_or(when == When::Always || earlier > 0);
    if !losses.iter().enumerate().any(was_protected) {
        return None;
    }
    let step = format!("{:032x}", u128::from_be_bytes(key.node_id()));
    draft.additions.label(&mut draft.json, BUDGET_LABEL, &step);
    draft.sentences.push(
        "An earlier attempt lost its host though protected: the protection did not hold. The PodDisruptionBudget in this \
         answer would block drains too, at the cost of stalling upgrades and scale-down while the pod runs; delete it afterwards."
            .into(),
    );
    Some(disruption_budget(&step, if pod.metadata.namespace.is_empty() { "default" } else { &pod.metadata.namespace }))
}

fn disruption_budget(step: &str, namespace: &str) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": format!("retryd-{step}"), "namespace": namespace},
        // `maxUnavailable: 0` needs an owner with a scale, which a step's pod lacks. A count above any real one does not.
        "spec": {"minAvailable": 1_000_000, "selector": {"matchLabels": {BUDGET_LABEL: step}}},
    })
}
