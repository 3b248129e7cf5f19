//! `retryd lint`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use super::input;
use super::output::{Output, Passed};
use crate::domain::kube::tree::{group_of, is_of_group};
use crate::domain::kube::{Pod, View};
use crate::domain::lint::{Cluster, Skipped, Trap, lint};
use crate::domain::place::Inventory;
use crate::domain::text::count;
use crate::files::Booleans;

#[derive(clap::Args)]
pub(super) struct Lint {
    /// Manifests in JSON or YAML, or folders of them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The cluster's Nodes and NodePools, to count hosts and to see whether it uses Karpenter; may be repeated
    #[arg(long, value_name = "FILE")]
    hosts: Vec<PathBuf>,
    /// The cluster uses Karpenter
    #[arg(long)]
    karpenter: bool,
}

/// An object as compact text, which takes a tenth of the memory of a tree.
struct Manifest(Box<str>);

impl From<Value> for Manifest {
    fn from(mut json: Value) -> Self {
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        if input::kind_of(&json) == "Pod" && is_of_group(&json, &[""]) {
            // Tags are kept as they were written, since a boolean among them is one of the traps.
            let slim = Pod::from_json(&json).map(|pod| json!(pod.slim().spec));
            json = json!({"kind": "Pod", "metadata": json["metadata"], "spec": slim.as_ref().unwrap_or(&json["spec"])});
        }
        Self(json.to_string().as_str().into())
    }
}

impl Lint {
    pub(super) fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut results = Results::default();
        let read = |path: &PathBuf| {
            (input::shown(path), input::read::<Manifest>(path, Booleans::AsKubectl, &mut results.errors))
        };
        let files: Vec<_> = input::files_among(&self.files)?.iter().map(read).collect();
        let objects = || {
            files.iter().flat_map(|(file, all)| {
                all.iter().filter_map(move |manifest| Some((file, serde_json::from_str::<Value>(&manifest.0).ok()?)))
            })
        };
        let inventory = match self.hosts.as_slice() {
            [] => input::inventory_among(objects().map(|(_, object)| object))?,
            paths => Some(input::inventory(paths)?),
        };
        let cluster = Cluster {
            inventory: inventory.as_ref(),
            uses_karpenter: self.karpenter || inventory.as_ref().is_some_and(Inventory::uses_karpenter),
        };

        objects().for_each(|(file, object)| results.add(file, &object, cluster));
        if results.checked == 0
            && objects().next().is_some()
            && objects().all(|(_, object)| !object["kind"].is_string())
        {
            results.errors.push("the input has no Kubernetes object; give manifests in JSON or YAML".into());
        } else if output.is_json() {
            output.json(&results)?;
        } else if results.errors.is_empty() || objects().next().is_some() {
            results.print(output)?;
        }
        output.flush()?;
        input::complain(&results.errors).map(|()| results.findings.is_empty())
    }
}

#[derive(Default, Serialize)]
struct Results {
    checked: u32,
    findings: Vec<Finding>,
    fields_not_checked: Vec<FieldNotChecked>,
    /// How many objects of each.
    kinds_not_checked: BTreeMap<String, u32>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    object: String,
    #[serde(flatten)]
    trap: Trap,
}

#[derive(Serialize)]
struct FieldNotChecked {
    file: String,
    object: String,
    #[serde(flatten)]
    field: Skipped,
}

impl Results {
    fn add(&mut self, file: &str, json: &Value, cluster: Cluster<'_>) {
        let kind = input::kind_of(json);
        let Some((traps, skipped)) = lint(kind, json, cluster) else {
            let group = group_of(json).filter(|group| group.contains('.')).map(|group| format!(".{group}"));
            *self.kinds_not_checked.entry(format!("{kind}{}", group.unwrap_or_default())).or_default() += 1;
            return;
        };
        let object = format!("{kind}/{}", input::name_of(json));
        self.checked += 1;
        self.findings.extend(traps.into_iter().map(|trap| Finding { file: file.into(), object: object.clone(), trap }));
        let not_checked = |field| FieldNotChecked { file: file.into(), object: object.clone(), field };
        self.fields_not_checked.extend(skipped.into_iter().map(not_checked));
    }

    fn print(&self, output: &mut Output) -> std::io::Result<()> {
        for Finding { file, object, trap } in &self.findings {
            output.line(&format!("{file}: {object}: {} [{}]", trap.path, trap.check))?;
            output.labelled("problem", &trap.problem)?;
            output.labelled("fix", &trap.fix)?;
        }
        for FieldNotChecked { file, object, field } in &self.fields_not_checked {
            output.line(&format!("{file}: {object}: {} was not checked: {}.", field.path, field.why))?;
        }
        let findings = count(self.findings.len() as u64, "finding", "findings");
        output.line(&format!("{findings} in {}.", count(self.checked, "object", "objects")))?;
        if !self.kinds_not_checked.is_empty() {
            let kinds: Vec<_> =
                self.kinds_not_checked.iter().map(|(kind, objects)| format!("{objects} {kind}")).collect();
            output.line(&format!("Not checked: {}.", kinds.join(", ")))?;
        }
        Ok(())
    }
}
