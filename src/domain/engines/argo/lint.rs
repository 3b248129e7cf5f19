//! The traps in a Workflow's templates and retry strategies.

use serde_json::{Value, json};

use super::controller::Controller;
use super::strategy::Strategy;
use crate::domain::engines::Linter;
use crate::domain::expression::{Dialect, Expression, Refusal};
use crate::domain::invalid::join_path;
use crate::domain::kube::Pod;
use crate::domain::kube::tree::items;
use crate::domain::settings::Field;
use crate::domain::{Invalid, PlacementMode};

const FILLED_IN_LATER: &str = "it holds {{ }}, which Argo fills in as it runs";

/// Returns whether it is that of Argo's controller, and has defaults for workflows.
pub(super) fn config_map(object: &Value, linter: &mut dyn Linter) -> bool {
    let controller = Controller::read(object).unwrap_or_default();
    let path = if object["data"]["config"].is_null() { "data" } else { "data.config" };
    let has_defaults = controller.default_spec().is_object();
    if has_defaults {
        workflow(controller.default_spec(), &format!("{path}.workflowDefaults.spec"), linter);
    }
    has_defaults
}

fn markers_in_template_defaults(spec: &Value, path: &str, linter: &mut dyn Linter) {
    let expression = spec["templateDefaults"]["retryStrategy"]["expression"].as_str().unwrap_or_default();
    if expression.contains("retryd:") {
        let problem = "reads retryd's markers, and so reruns steps that succeeded and overrides templates' own limits";
        let fix = "remove it, with the annotation retryd/verdict-message; retryd's webhook now gives the strategies";
        let path = join_path(path, "templateDefaults.retryStrategy");
        linter.report("markers-in-defaults", Invalid::new(path, problem, fix));
    }
}

pub(super) fn workflow(spec: &Value, path: &str, linter: &mut dyn Linter) {
    markers_in_template_defaults(spec, path, linter);
    let shared = level(spec, "podMetadata", path, None, linter);
    level(&spec["templateDefaults"], "metadata", &format!("{path}.templateDefaults"), shared.as_ref(), linter);
    for (index, template) in items(&spec["templates"]).iter().enumerate() {
        with_inline_templates(template, &format!("{path}.templates[{index}]"), shared.as_ref(), linter);
    }
}

fn with_inline_templates(template: &Value, path: &str, shared: Option<&Pod>, linter: &mut dyn Linter) {
    level(template, "metadata", path, shared, linter);
    if template["resource"]["manifest"].is_string() {
        linter.skip(&join_path(path, "resource.manifest"), "it is a manifest of its own, which lint reads as a file");
    }
    let tasks = items(&template["dag"]["tasks"]).iter().enumerate();
    let mut callers: Vec<_> = tasks.map(|(index, task)| (format!("{path}.dag.tasks[{index}]"), task)).collect();
    for (group, steps) in items(&template["steps"]).iter().enumerate() {
        let steps = items(steps).iter().enumerate();
        callers.extend(steps.map(|(index, step)| (format!("{path}.steps[{group}][{index}]"), step)));
    }
    for (path, caller) in callers.iter().filter(|(_, caller)| caller["inline"].is_object()) {
        with_inline_templates(&caller["inline"], &join_path(path, "inline"), shared, linter);
    }
}

/// A pod's spec as JSON or YAML text.
fn pod_spec_patch(text: &str, path: &str, linter: &mut dyn Linter) {
    match serde_saphyr::from_str::<Value>(text) {
        Ok(spec) if spec.is_object() => _ = linter.check_template(&json!({"spec": spec}), path, path),
        _ if text.contains("{{") => linter.skip(path, FILLED_IN_LATER),
        _ => linter.report("invalid", Invalid::new(path, "is no pod spec", "write a JSON or YAML object")),
    }
}

/// A workflow's spec and each of its templates hold a pod's placement fields directly.
fn level(json: &Value, metadata: &str, path: &str, inherited: Option<&Pod>, linter: &mut dyn Linter) -> Option<Pod> {
    let spec = json!({
        "nodeSelector": json["nodeSelector"],
        "affinity": json["affinity"],
        "tolerations": json["tolerations"],
    });
    let template = json!({"metadata": json[metadata], "spec": spec});
    let pod = linter.check_template(&template, &join_path(path, metadata), path);
    if let Some(patch) = json["podSpecPatch"].as_str().filter(|patch| !patch.trim().is_empty()) {
        pod_spec_patch(patch, &join_path(path, "podSpecPatch"), linter);
    }
    if !json["retryStrategy"].is_null() {
        let placed = pod.as_ref().filter(|pod| pod.spec != Pod::default().spec).or(inherited);
        retry_strategy(
            &Field { value: &json["retryStrategy"], path: join_path(path, "retryStrategy") },
            placed,
            linter,
        );
    }
    pod
}

fn retry_strategy(field: &Field<'_>, pod: Option<&Pod>, linter: &mut dyn Linter) {
    let mut known = field.value.clone();
    if let Some(fields) = known.as_object_mut() {
        fields.retain(|key, value| {
            let why = why_not_checked(key, value);
            why.inspect(|why| linter.skip(&join_path(&field.path, key), why)).is_none()
        });
    }
    let mut traps = Vec::new();
    let strategy = match Strategy::read(&Field { value: &known, path: field.path.clone() }, &mut traps) {
        Ok(strategy) => strategy,
        Err(invalid) => return linter.report("invalid", invalid),
    };
    for trap in traps {
        linter.report("expression", trap);
    }
    if let Some(defect) = strategy.defect {
        linter.report("invalid", defect);
    }
    if strategy.mode != PlacementMode::Required {
        return;
    }
    let fix = "remove nodeAntiAffinity and let retryd's webhook place retries";
    if linter.uses_karpenter() {
        let problem = "requires other hostnames, so Karpenter creates no host for a retry";
        linter.report("karpenter-hostname", field.at("affinity").invalid(problem, fix));
    }
    let problem = match (strategy.limit, linter.hosts_that_fit(pod.unwrap_or(&Pod::default()))) {
        (Some(limit), Some(hosts)) if limit as usize >= hosts => {
            format!("allows {} attempts, but only {hosts} hosts fit", u64::from(limit) + 1)
        }
        (None, _) if field.get("limit").is_none() => "has no limit, so it outlasts any number of hosts".into(),
        _ => return,
    };
    let problem = format!("{problem}; with required anti-affinity the retry after the last host stays Pending");
    let finding = Invalid::new(join_path(&field.path, "limit"), problem, format!("lower the limit, or {fix}"));
    linter.report("limit-above-hosts", finding);
}

fn why_not_checked(key: &str, value: &Value) -> Option<String> {
    if value.to_string().contains("{{") {
        return Some(FILLED_IN_LATER.into());
    }
    match Expression::compile(value.as_str().filter(|_| key == "expression")?, Dialect::Argo) {
        Err(Refusal::Unsupported(limit)) => Some(format!("it {}; Argo may well take it", limit.problem)),
        Ok(_) | Err(Refusal::Broken(_)) => None,
    }
}
