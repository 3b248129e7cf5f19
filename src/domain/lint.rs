//! The traps that retryd knows, found in a manifest before anything has failed.

use serde_json::{Value, json};

use super::Invalid;
use super::additions::items;
use super::engine::argo::Strategy;
use super::invalid::join_path;
use super::object::{Pod, Term, View};
use super::placement::{Inventory, Requirements, ValueSet, refusal_by_karpenter};
use super::policy::{Field, Mode};
use super::remedy::{protection, tolerations};

/// What is known of the cluster that the manifests are for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cluster<'a> {
    pub inventory: Option<&'a Inventory>,
    pub uses_karpenter: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: &'static str,
    pub path: String,
    pub problem: String,
    pub fix: String,
}

/// `None` for a kind that has no pod in it.
pub fn lint(kind: &str, object: &Value, cluster: Cluster<'_>) -> Option<Vec<Finding>> {
    let mut linter = Linter { cluster, findings: Vec::new() };
    let at = |path: &str| path.split_terminator('.').fold(object, |json, key| &json[key]);
    match kind {
        "Workflow" | "WorkflowTemplate" | "ClusterWorkflowTemplate" => linter.workflow(at("spec"), "spec"),
        "CronWorkflow" => linter.workflow(at("spec.workflowSpec"), "spec.workflowSpec"),
        _ => {
            let path = template_path(kind)?;
            linter.template(at(path), &join_path(path, "metadata"), &join_path(path, "spec"));
        }
    }
    Some(linter.findings)
}

/// Where an object of this kind has its pod. DaemonSets are left out: their pods must stay on a dead host.
pub fn template_path(kind: &str) -> Option<&'static str> {
    match kind {
        "Pod" => Some(""),
        "PodTemplate" => Some("template"),
        "Job" | "Deployment" | "StatefulSet" | "ReplicaSet" => Some("spec.template"),
        "CronJob" => Some("spec.jobTemplate.spec.template"),
        _ => None,
    }
}

struct Linter<'a> {
    cluster: Cluster<'a>,
    findings: Vec<Finding>,
}

impl Linter<'_> {
    fn report(&mut self, check: &'static str, path: String, problem: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding { check, path, problem: problem.into(), fix: fix.into() });
    }

    fn report_invalid(&mut self, check: &'static str, invalid: &Invalid) {
        let (problem, fix) = invalid.problem.rsplit_once("; ").unwrap_or((&invalid.problem, "correct the field"));
        self.report(check, invalid.field.clone(), problem, fix);
    }

    fn template(&mut self, json: &Value, metadata: &str, spec: &str) -> Option<Pod> {
        for (key, value) in protection::booleans(json) {
            let path = format!("{metadata}.annotations.{key}");
            self.report(
                "boolean-annotation",
                path,
                "is a boolean, which the autoscaler never sees",
                format!("quote it: \"{value}\""),
            );
        }
        // Argo fills in its parameters later, so a field that holds one cannot be judged.
        let read = Pod::from_json(json).and_then(|pod| pod.validate_for_placement().map(|()| pod));
        let pod = match read {
            Ok(pod) => pod,
            Err(invalid) if invalid.problem.contains("{{") => Pod::from_json(json).ok()?,
            Err(invalid) => {
                let field =
                    invalid.field.strip_prefix("spec.").map_or(invalid.field.clone(), |rest| join_path(spec, rest));
                self.report_invalid("invalid", &Invalid { field, ..invalid });
                return None;
            }
        };
        if let Some(trap) = tolerations::trap(&pod) {
            let fix = "name the taints that it should tolerate, or give not-ready and unreachable tolerationSeconds";
            self.report("dead-host-toleration", join_path(spec, "tolerations"), trap.replacen("The", "the", 1), fix);
        }
        let affinity = join_path(spec, "affinity.nodeAffinity");
        for (i, term) in pod.spec.required_terms().unwrap_or_default().iter().enumerate() {
            if let Some(problem) = contradiction(&pod, term) {
                self.report(
                    "contradiction",
                    affinity.clone(),
                    format!("required term {i} {problem}"),
                    "remove the term, or one of its requirements",
                );
            }
        }
        let mentions_karpenter = json.to_string().contains("karpenter.sh/");
        if let Some(why) = refusal_by_karpenter(&pod.spec).filter(|_| self.cluster.uses_karpenter || mentions_karpenter)
        {
            let fix = "make it a preference, or use a label of your own";
            self.report(
                "karpenter-hostname",
                spec.into(),
                format!("Karpenter creates no host for the pod, because {why}"),
                fix,
            );
        }
        Some(pod)
    }

    fn workflow(&mut self, spec: &Value, path: &str) {
        let shared = self.argo_level(spec, "podMetadata", path, None);
        self.argo_level(&spec["templateDefaults"], "metadata", &format!("{path}.templateDefaults"), shared.as_ref());
        for (i, template) in items(&spec["templates"]).iter().enumerate() {
            self.argo_level(template, "metadata", &format!("{path}.templates[{i}]"), shared.as_ref());
        }
    }

    /// A workflow's spec and each of its templates hold a pod's placement fields directly.
    fn argo_level(&mut self, level: &Value, metadata: &str, path: &str, inherited: Option<&Pod>) -> Option<Pod> {
        let spec = json!({"nodeSelector": level["nodeSelector"], "affinity": level["affinity"], "tolerations": level["tolerations"]});
        let pod = self.template(&json!({"metadata": level[metadata], "spec": spec}), &join_path(path, metadata), path);
        if !level["retryStrategy"].is_null() {
            let placed = pod.as_ref().filter(|pod| pod.spec != Pod::default().spec).or(inherited);
            self.retry_strategy(
                &Field { value: &level["retryStrategy"], path: join_path(path, "retryStrategy") },
                placed,
            );
        }
        pod
    }

    fn retry_strategy(&mut self, field: &Field<'_>, pod: Option<&Pod>) {
        let mut known = field.value.clone();
        let has_parameter = |value: &Value| {
            value.to_string().contains("\"{{") || value.as_str().is_some_and(|text| text.contains("{{"))
        };
        known.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !has_parameter(value)));
        let mut traps = Vec::new();
        let strategy = match Strategy::read(&Field { value: &known, path: field.path.clone() }, &mut traps) {
            Ok(strategy) => strategy,
            Err(invalid) => return self.report_invalid("invalid", &invalid),
        };
        traps.iter().for_each(|trap| self.report_invalid("expression", trap));
        strategy.defect.iter().for_each(|defect| self.report_invalid("invalid", defect));
        if strategy.mode != Mode::Required {
            return;
        }
        let fix = "remove nodeAntiAffinity and let retryd's webhook place retries";
        if self.cluster.uses_karpenter {
            let problem = "requires other hostnames, so Karpenter creates no host for a retry";
            self.report("karpenter-hostname", join_path(&field.path, "affinity"), problem, fix);
        }
        let hosts =
            self.cluster.inventory.map(|inventory| inventory.feasible_names(pod.unwrap_or(&Pod::default())).len());
        let problem = match (strategy.limit, hosts) {
            (Some(limit), Some(hosts)) if limit as usize >= hosts => {
                format!("allows {} attempts, but only {hosts} hosts fit", u64::from(limit) + 1)
            }
            (None, _) if field.get("limit").is_none() => "has no limit, so it outlasts any number of hosts".into(),
            _ => return,
        };
        let problem = format!("{problem}; with required anti-affinity the retry after the last host stays Pending");
        self.report(
            "limit-above-hosts",
            join_path(&field.path, "limit"),
            problem,
            format!("lower the limit, or {fix}"),
        );
    }
}

fn contradiction(pod: &Pod, term: &Term) -> Option<String> {
    if term.is_empty() {
        return Some("is empty, so it matches no host".into());
    }
    let mut labels = Requirements::of(&term.match_expressions);
    pod.spec.node_selector.iter().for_each(|(key, value)| labels.add(key, ValueSet::one(value)));
    let key = labels.contradiction().or(Requirements::of(&term.match_fields).contradiction())?;
    Some(format!("contradicts itself or the nodeSelector on {}, so it matches no host", super::text::excerpt(key)))
}
