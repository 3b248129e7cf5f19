//! The workflows of the twin test, and what happens to their pods.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use serde::Deserialize;

use super::super::kubelet::End;
use super::*;

/// By the path of a step within its workflow: how its pods end, one after another.
pub type Pods = BTreeMap<String, Vec<End>>;

const LEAST_EXAMPLES: usize = 60;
/// Such an example needs an agent, a person or a lock that others hold, goes by the clock, or loops for ever on made-up outputs.
const UNPLAYABLE: [&str; 11] = [
    "timeouts-",
    "\"timeout\":",
    "\"http\":{",
    "\"plugin\":",
    "\"suspend\":",
    "\"synchronization\":",
    "\"artifactGC\":",
    "\"ttlStrategy\":",
    "\"memoize\":",
    "recursi",
    "\"backoff\":",
];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub labels: Value,
    pub spec: Value,
    pub pods: Pods,
    /// Arguments of the `argo` command, which is run once the workflow has ended or is left waiting.
    pub then: Option<String>,
    /// A CronWorkflow makes it.
    pub is_scheduled: bool,
    pub wanted: Option<Wanted>,
    /// For the pods that `pods` does not list.
    #[serde(skip)]
    trouble: Option<End>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wanted {
    pub phase: String,
    pub free: usize,
    pub stopped: bool,
}

impl Case {
    /// The last that is listed repeats. `script` is its own, or what was left of that for its twin.
    pub fn end_of(&self, script: &Pods, step: &str, number: usize) -> End {
        if let Some(ends) = script.get(step) {
            return ends.get(number).or(ends.last()).copied().unwrap_or(End::Passes);
        }
        let mut hasher = DefaultHasher::new();
        (&self.name, step).hash(&mut hasher);
        match self.trouble {
            Some(End::Fails) if number < 2 && (step.is_empty() || hasher.finish().is_multiple_of(2)) => End::Fails,
            Some(End::Refused) if number == 0 => End::Refused,
            Some(End::Refused) if number == 1 && hasher.finish().is_multiple_of(4) => End::Evicted,
            _ => End::Passes,
        }
    }
}

fn install_template(lab: &Lab, template: &Value) {
    for namespace in [WITH, PLAIN] {
        let placed = json!({"apiVersion": "argoproj.io/v1alpha1", "metadata": {"namespace": namespace}});
        lab.apply(with(template.clone(), placed));
    }
}

/// One group of tests/cases/argo-twins.yaml, whose templates are installed.
pub fn written(group: &str, lab: &Lab) -> Vec<Case> {
    let mut file: Value =
        serde_saphyr::from_str(&std::fs::read_to_string("tests/cases/argo-twins.yaml").unwrap()).unwrap();
    file["templates"].as_array().unwrap().iter().for_each(|template| install_template(lab, template));
    serde_json::from_value(file[group].take()).unwrap()
}

/// Each playable workflow of Argo's examples, once under the user's failures and once under the cluster's.
pub fn examples(lab: &Lab) -> Vec<Case> {
    let folder = setting("ARGO_EXAMPLES");
    for namespace in [WITH, PLAIN] {
        let metadata = json!({"namespace": namespace, "name": "argo-server"});
        lab.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    }
    let mut cases = Vec::new();
    for subfolder in ["", "container-set-template", "workflow-template", "cluster-workflow-template"] {
        let files = std::fs::read_dir(Path::new(&folder).join(subfolder)).unwrap().map(|entry| entry.unwrap().path());
        for file in files.filter(|file| file.extension().is_some_and(|kind| kind == "yaml")) {
            let name =
                format!("{}{}", subfolder.get(..2).unwrap_or_default(), file.file_stem().unwrap().to_str().unwrap());
            for mut object in objects_in(&file) {
                add_commands(&mut object);
                let text = format!("{name}{object}");
                match object["kind"].text().as_str() {
                    "WorkflowTemplate" | "ClusterWorkflowTemplate" if object["metadata"]["name"].is_string() => {
                        install_template(lab, &object);
                    }
                    "Workflow" if !UNPLAYABLE.iter().any(|word| text.contains(word)) => {
                        let case = |(suffix, trouble)| Case {
                            name: format!(
                                "{}-{suffix}",
                                name.to_lowercase().replace(['_', '.'], "-").chars().take(55).collect::<String>()
                            ),
                            spec: object["spec"].clone(),
                            trouble: Some(trouble),
                            ..Case::default()
                        };
                        cases.extend([("user", End::Fails), ("cluster", End::Refused)].map(case));
                    }
                    _ => {}
                }
            }
        }
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases.dedup_by(|a, b| a.name == b.name);
    assert!(cases.len() >= 2 * LEAST_EXAMPLES, "{folder} has only {} playable workflows", cases.len() / 2);
    cases
}

fn objects_in(file: &Path) -> Vec<Value> {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_multiple_with_options(&std::fs::read_to_string(file).unwrap(), options).unwrap_or_default()
}

fn add_commands(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(add_commands),
        Value::Object(fields) => {
            fields.values_mut().for_each(add_commands);
            if fields.contains_key("image") {
                fields.entry("command").or_insert(json!(["step"]));
            }
        }
        _ => {}
    }
}
