//! The traps that retryd knows, found in a manifest before anything has failed.

use serde_json::{Value, json};

use super::Invalid;
use super::engines::{self, Linter};
use super::invalid::join_path;
use super::kube::tree::{group_of, is_of_group, items};
use super::kube::{Pod, Term, View};
use super::place::remedies::{protection, tolerations};
use super::place::{Inventory, Requirements, ValueSet, refusal_by_karpenter};
use super::text::{contains_any, excerpt};

/// The API groups whose objects are searched for pods. In others, what looks like a pod may be a pattern or a daemon.
const WORKLOAD_GROUPS: &[&str] = &[
    "batch.volcano.sh",
    "flow.volcano.sh",
    "jobset.x-k8s.io",
    "kubeflow.org",
    "leaderworkerset.x-k8s.io",
    "ray.io",
    "spark.apache.org",
    "sparkoperator.k8s.io",
    "tekton.dev",
    "trainer.kubeflow.org",
    "workload.codeflare.dev",
];

/// What is known of the cluster that the manifests are for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cluster<'a> {
    pub inventory: Option<&'a Inventory>,
    pub uses_karpenter: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Trap {
    pub check: &'static str,
    pub path: String,
    pub problem: String,
    pub fix: String,
}

/// A field that could not be judged.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Skipped {
    pub path: String,
    pub why: String,
}

/// `None` for a kind in which retryd knows of no pod.
pub fn lint(kind: &str, object: &Value, cluster: Cluster<'_>) -> Option<(Vec<Trap>, Vec<Skipped>)> {
    let mut checks = Checks { cluster, traps: Vec::new(), skipped: Vec::new() };
    let is_an_engines = engines::lint(kind, object, &mut checks);
    match template_path(kind, object) {
        Some(path) => checks.check_template_at(object, path),
        None if is_an_engines => {}
        None if group_of(object).is_some_and(|group| WORKLOAD_GROUPS.contains(&group)) => {
            checks.search(&object["spec"], &Value::Null, "spec");
        }
        None => return None,
    }
    Some((checks.traps, checks.skipped))
}

/// Where one of Kubernetes' own objects has its pod. DaemonSets are left out: their pods must stay on a dead host.
pub fn template_path(kind: &str, object: &Value) -> Option<&'static str> {
    match kind {
        _ if !is_of_group(object, &["", "batch", "apps", "extensions"]) => None,
        "Pod" => Some(""),
        "PodTemplate" => Some("template"),
        "Job" | "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => Some("spec.template"),
        "CronJob" => Some("spec.jobTemplate.spec.template"),
        _ => None,
    }
}

struct Checks<'a> {
    cluster: Cluster<'a>,
    traps: Vec<Trap>,
    skipped: Vec<Skipped>,
}

impl Checks<'_> {
    fn check_template_at(&mut self, object: &Value, path: &str) {
        let mut template = object;
        let mut reached = String::new();
        for key in path.split_terminator('.') {
            template = &template[key];
            reached = join_path(&reached, key);
            if template.is_null() {
                let fix = "add it; if this file is a Kustomize patch, lint what `kustomize build` prints";
                return self.report("invalid", Invalid::new(reached, "is missing, so there is no pod", fix));
            }
        }
        self.check_template(template, &join_path(path, "metadata"), &join_path(path, "spec"));
    }

    /// Finds pods by their shape, since each kind and version has them somewhere else. `metadata` is beside `json`.
    fn search(&mut self, json: &Value, metadata: &Value, path: &str) {
        if json["containers"].is_array() {
            let metadata_path = join_path(path.rsplit_once('.').map_or("", |(parent, _)| parent), "metadata");
            self.check_template(&json!({"metadata": metadata, "spec": json}), &metadata_path, path);
            return;
        }
        // Tekton and Spark hold a pod's placement fields without a template around them.
        let spec = json!({"nodeSelector": json["nodeSelector"], "affinity": json["affinity"], "tolerations": json["tolerations"]});
        self.check_template(&json!({"metadata": {"annotations": json["annotations"]}, "spec": spec}), path, path);
        engines::lint_job_spec(json, path, self);
        for (key, value) in json.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata") {
            let path = join_path(path, &excerpt(key));
            if value.is_object() {
                self.search(value, &json["metadata"], &path);
            }
            for (index, item) in items(value).iter().enumerate().filter(|(_, item)| item.is_object()) {
                self.search(item, &Value::Null, &format!("{path}[{index}]"));
            }
        }
    }
}

impl Linter for Checks<'_> {
    fn check_template(&mut self, template: &Value, metadata_path: &str, spec_path: &str) -> Option<Pod> {
        for (key, value) in protection::booleans(template) {
            let path = format!("{metadata_path}.annotations.{key}");
            let problem = "is a boolean, which the autoscaler never sees";
            self.report("boolean-annotation", Invalid::new(path, problem, format!("quote it: \"{value}\"")));
        }
        let pod = match Pod::from_json(template).and_then(|pod| pod.validate_for_placement().map(|()| pod)) {
            Ok(pod) => pod,
            Err(invalid)
                if contains_any(&invalid.problem, &["{{", "$("]) || has_a_parameter_at(template, &invalid.field) =>
            {
                let path = join_path(spec_path, invalid.field.strip_prefix("spec.").unwrap_or(&invalid.field));
                self.skip(&path, "it holds a parameter, which its engine fills in as it runs");
                Pod::from_json(template).ok()?
            }
            Err(mut invalid) => {
                if let Some(rest) = invalid.field.strip_prefix("spec.") {
                    invalid.field = join_path(spec_path, rest);
                }
                self.report("invalid", invalid);
                return None;
            }
        };
        if let Some(trap) = tolerations::trap(&pod) {
            let fix = "name the taints that it should tolerate, or give not-ready and unreachable tolerationSeconds";
            let finding = Invalid::new(join_path(spec_path, "tolerations"), format!("the pod {trap}"), fix);
            self.report("dead-host-toleration", finding);
        }
        for (index, term) in pod.spec.required_terms().unwrap_or_default().iter().enumerate() {
            if let Some(problem) = contradiction(&pod, term) {
                let path = join_path(spec_path, "affinity.nodeAffinity");
                let fix = "remove the term, or one of its requirements";
                self.report("contradiction", Invalid::new(path, format!("required term {index} {problem}"), fix));
            }
        }
        if let Some(why) = refusal_by_karpenter(&pod.spec)
            && (self.cluster.uses_karpenter || template.to_string().contains("karpenter.sh/"))
        {
            let problem = format!("Karpenter creates no host for the pod, because {why}");
            let fix = "make it a preference, or use a label of your own";
            self.report("karpenter-hostname", Invalid::new(spec_path, problem, fix));
        }
        Some(pod)
    }

    fn report(&mut self, check: &'static str, finding: Invalid) {
        self.traps.push(Trap { check, path: finding.field, problem: finding.problem, fix: finding.fix });
    }

    fn skip(&mut self, path: &str, why: &str) {
        self.skipped.push(Skipped { path: path.into(), why: why.into() });
    }

    fn hosts_that_fit(&self, pod: &Pod) -> Option<usize> {
        Some(self.cluster.inventory?.feasible_names(pod).len())
    }

    fn uses_karpenter(&self) -> bool {
        self.cluster.uses_karpenter
    }
}

/// For a field that has the wrong type because a parameter stands for all of it.
fn has_a_parameter_at(template: &Value, field: &str) -> bool {
    let pointer = format!("/{}", field.replace(['.', '['], "/").replace(']', ""));
    template.pointer(&pointer).and_then(Value::as_str).is_some_and(|text| contains_any(text, &["{{", "$("]))
}

fn contradiction(pod: &Pod, term: &Term) -> Option<String> {
    if term.is_empty() {
        return Some("is empty, so it matches no host".into());
    }
    let mut labels = Requirements::of(&term.match_expressions);
    pod.spec.node_selector.iter().for_each(|(key, value)| labels.add(key, ValueSet::one(value)));
    let key = labels.contradiction().or(Requirements::of(&term.match_fields).contradiction())?;
    Some(format!("contradicts itself or the nodeSelector on {}, so it matches no host", excerpt(key)))
}
