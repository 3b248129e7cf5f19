//! Rewrites a running Workflow's copy of a template, so that its own retry strategy also reads the account and the
//! marker for a stop. Without an entry or a marker, it decides what it did before, with the same messages.
//!
//! This is done only once a step needs it, so a workflow that meets no fault of the cluster is never changed.

use serde_json::{Map, Value};

use super::controller::Controller;
use super::marker::STOP;
use crate::domain::kube::tree::slot;
use crate::domain::kube::{REFUNDS, RetryStrategy};

/// On an adapted template, and so on its pods, whose `limit` includes the refunds.
pub(super) const OWN_LIMIT: &str = "retryd/own-limit";
/// Of the SHA-256 of a retry node's name, by which the account knows the step.
pub(super) const STEP_DIGITS: usize = 12;

/// Argo takes a strategy that has an expression and no policy for `Always`.
pub(super) fn policy_of(strategy: &RetryStrategy) -> &str {
    match strategy.retry_policy.as_str() {
        "" if strategy.expression.is_empty() => "OnFailure",
        "" => "Always",
        policy => policy,
    }
}

/// The expression as its owner wrote it.
pub(super) fn own_expression(strategy: &RetryStrategy) -> &str {
    let wrapped = strategy.expression.strip_prefix(&prelude());
    match wrapped.and_then(|rest| rest.strip_suffix("\n)")) {
        Some("true") => "",
        Some(own) => own,
        None => &strategy.expression,
    }
}

/// An expression that counts attempts would count the free ones. Under required anti-affinity, more attempts than its
/// owner planned for could use up the hosts, and the last would wait for ever.
pub(super) fn is_adaptable(strategy: &RetryStrategy) -> bool {
    let anti_affinity = strategy.affinity.as_ref().and_then(|affinity| affinity.node_anti_affinity.as_ref());
    let expression = own_expression(strategy);
    anti_affinity.is_none_or(|rule| rule.r#type == "Preferred")
        && !expression.contains("retries")
        && !expression.contains("retryd:")
}

fn prelude() -> String {
    format!("!(lastRetry.message startsWith '{STOP}') && (")
}

/// Adapts every template of this name that has a strategy. Returns whether all of them, and at least one, now are.
pub(super) fn adapt(workflow: &mut Value, name: &str, controller: &Controller) -> bool {
    let has_a_stored_spec = workflow["status"]["storedWorkflowTemplateSpec"].is_object();
    if has_a_stored_spec && controller.guards_stored_specs() {
        return false;
    }
    let spec_at = if has_a_stored_spec { "/status/storedWorkflowTemplateSpec" } else { "/spec" };
    let inherited = |field: &str| workflow.pointer(&format!("{spec_at}{field}")).cloned().unwrap_or_default();
    let (of_defaults, of_spec) = (inherited("/templateDefaults/retryStrategy"), inherited("/retryStrategy"));
    let mut outcomes = Vec::new();
    for holder in [format!("{spec_at}/templates"), "/status/storedTemplates".into()] {
        let templates: Vec<_> = match workflow.pointer_mut(&holder) {
            Some(Value::Array(list)) => list.iter_mut().collect(),
            Some(Value::Object(by_key)) => by_key.values_mut().collect(),
            _ => Vec::new(),
        };
        for template in templates.into_iter().filter(|template| template["name"] == name && makes_a_pod(template)) {
            let in_force = strategy_in_force(template, &of_defaults, &of_spec);
            outcomes.extend(in_force.map(|strategy| adapt_template(template, strategy).is_some()));
        }
    }
    !outcomes.is_empty() && !outcomes.contains(&false)
}

pub(super) fn makes_a_pod(template: &Value) -> bool {
    ["container", "containerSet", "script", "resource", "data"].iter().any(|kind| template[kind].is_object())
}

/// `templateDefaults` merge field by field, and the spec's strategy is for templates that then have none.
fn strategy_in_force(template: &Value, of_defaults: &Value, of_spec: &Value) -> Option<Map<String, Value>> {
    let mut strategy = of_defaults.clone();
    if template["retryStrategy"].is_object() {
        json_patch::merge(&mut strategy, &template["retryStrategy"]);
    }
    strategy.as_object().or(of_spec.as_object()).cloned()
}

/// `None` if it cannot be done, and nothing is changed then.
fn adapt_template(template: &mut Value, mut json: Map<String, Value>) -> Option<()> {
    let strategy: RetryStrategy = serde_json::from_value(json.clone().into()).ok().filter(is_adaptable)?;
    if let Some(own) = strategy.limit.as_ref().filter(|limit| !limit.contains(REFUNDS)) {
        json.insert("limit".into(), limit_with_refunds(own)?.into());
        *slot(template, &["metadata", "annotations", OWN_LIMIT]) = own.to_string().into();
    }
    let own = Some(own_expression(&strategy)).filter(|own| !own.is_empty()).unwrap_or("true");
    // The line ends first, in case the owner's last line is a comment.
    json.insert("expression".into(), format!("{}{own}\n)", prelude()).into());
    json.insert("retryPolicy".into(), policy_of(&strategy).into());
    template["retryStrategy"] = json.into();
    Some(())
}

/// Argo fills this in for each node at each look, so one step's refund raises no other's limit.
fn limit_with_refunds(own: &str) -> Option<String> {
    let tag = own.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).filter(|tag| !tag.contains("{{"));
    let own = match tag {
        None => own.parse::<u16>().ok()?.to_string(),
        Some(tag) => format!("asInt({})", tag.strip_prefix('=').map(String::from).or_else(|| variable(tag))?),
    };
    let step = format!("sprig.sha256sum(node.name)[:{STEP_DIGITS}]");
    Some(format!("{{{{={own} + len(split(workflow.annotations['{REFUNDS}'] ?? '', {step})) - 1}}}}"))
}

/// A simple tag as an expression, where a hyphen in a name would be a minus.
fn variable(tag: &str) -> Option<String> {
    let is_plain = tag.trim().chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let (first, rest) = tag.trim().split_once('.').filter(|_| is_plain)?;
    Some(rest.split('.').fold(first.into(), |path: String, part| format!("{path}['{part}']")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::testing::merged;

    fn with_step(step: Value, spec: Value) -> Value {
        json!({"spec": merged(json!({"templates": [merged(json!({"name": "step", "container": {}}), step)]}), spec)})
    }

    fn adapted(mut workflow: Value) -> Option<Value> {
        adapt(&mut workflow, "step", &Controller::default()).then_some(workflow)
    }

    #[test]
    fn the_strategy_in_force_is_kept_wherever_it_was_written() {
        let own = |strategy| json!({"retryStrategy": strategy});
        let defaults = json!({"templateDefaults": own(json!({"limit": 2, "retryPolicy": "OnError"}))});
        for (step, spec, wanted) in [
            (own(json!({"limit": "3"})), own(json!({"retryPolicy": "Always"})), ["3", "OnFailure", ""]),
            (json!({}), own(json!({"limit": 1, "expression": "a"})), ["1", "Always", "a"]),
            (own(json!({"limit": "{{inputs.parameters.n}}"})), defaults, ["{{inputs.parameters.n}}", "OnError", ""]),
        ] {
            let once = adapted(with_step(step, spec)).unwrap();
            let template = &once["spec"]["templates"][0];
            let strategy: RetryStrategy = serde_json::from_value(template["retryStrategy"].clone()).unwrap();
            let own_limit = template["metadata"]["annotations"][OWN_LIMIT].as_str().unwrap();
            assert_eq!([own_limit, &strategy.retry_policy, own_expression(&strategy)], wanted);
            assert_eq!(adapted(once.clone()), Some(once));
        }
    }

    #[test]
    fn a_strategy_that_free_retries_would_upset_is_left_as_it_is() {
        for strategy in [
            json!(null),
            json!({"limit": 2, "expression": "asInt(retries) < 1"}),
            json!({"limit": 2, "affinity": {"nodeAntiAffinity": {}}}),
            json!({"limit": "{{inputs.parameters.tens}}{{inputs.parameters.ones}}"}),
        ] {
            assert_eq!(adapted(with_step(json!({"retryStrategy": strategy}), json!({}))), None, "{strategy}");
        }
    }

    #[test]
    fn a_stored_spec_that_the_controller_guards_is_not_changed() {
        let spec = with_step(json!({"retryStrategy": {"limit": 1}}), json!({}))["spec"].take();
        let mut workflow = json!({"status": {"storedWorkflowTemplateSpec": spec}});
        let secure = json!({"data": {"workflowRestrictions": "templateReferencing: Secure"}});
        assert!(!adapt(&mut workflow, "step", &Controller::read(&secure).unwrap()));
        assert!(adapted(workflow).is_some());
    }
}
