//! Tells a retry what came before it, in annotations that the downward API can pass on.
//!
//! They mend nothing and are all retryd's own, so they are no `Additions`: each placement simply writes them anew.

use serde_json::Value;

use super::Context;
use crate::domain::engines::Identity;
use crate::domain::kube::Pod;
use crate::domain::kube::tree::{remove, slot};
use crate::domain::{Verdict, Word};

const KEYS: [&str; 3] = ["retryd/attempt-number", "retryd/last-cause", "retryd/last-host"];

pub(super) fn write(json: &mut Value, pod: &Pod, context: Context<'_>) {
    match values(pod, context) {
        Some(values) => {
            for (key, value) in KEYS.into_iter().zip(values) {
                *slot(json, &["metadata", "annotations", key]) = value.into();
            }
        }
        // A second review of a parallel Job's pod follows no failure, and must keep what the first wrote.
        None if context.lineage.is_some() => {}
        None => {
            for key in KEYS.into_iter().filter(|key| pod.metadata.annotations.get(key).is_some()) {
                remove(json, &["metadata", "annotations", key]);
            }
        }
    }
}

/// `None` for a first attempt.
fn values(pod: &Pod, context: Context<'_>) -> Option<[String; 3]> {
    let mut earlier = context.attempts().filter(|attempt| context.lineage.is_none() || attempt.has_failed());
    let last = earlier.next()?;
    let cause = last.cause()?;
    let starts_a_run = last.answer.verdict == Verdict::GiveUp && !last.is_advice() && last.answer.reset.is_none();
    let counted = match context.lineage {
        Some(followed) => followed.len() as u32,
        None if starts_a_run => 0,
        None => last.number.saturating_add(1),
    };
    let number = Identity::of(pod).and_then(|identity| identity.attempt).unwrap_or(counted);
    Some([number.to_string(), cause.name().into(), last.host_name().into()])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::rewrite;
    use super::*;
    use crate::domain::NodeKey;
    use crate::domain::history::History;
    use crate::domain::policy::Policy;
    use crate::domain::testing::{Node, exited, refused, report};

    #[test]
    fn a_retry_is_told_of_the_attempt_before_it_and_a_first_attempt_of_none() {
        let place = |pod: &Value, history: &History| {
            rewrite(Some(pod), &NodeKey::default(), Context::new(&Policy::default(), history)).unwrap().pod
        };
        let mut node = Node::default();
        node.decide(report(exited("a", "h1", 1)));
        node.decide(report(refused("b", "h2")));
        let template = json!({"metadata": {"name": "step"}, "spec": {"containers": [{"name": "main"}]}});
        let retry = place(&template, &node.history);
        assert_eq!(KEYS.map(|key| retry["metadata"]["annotations"][key].clone()), ["2", "HOST_REJECTED", "h2"]);
        assert_eq!(place(&retry, &node.history), retry);
        assert_eq!(place(&retry, &History::default()), template);
    }
}
