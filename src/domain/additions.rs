//! retryd's changes to a pod's JSON. An annotation records each, so that a later call can take back these and no others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::object::lenient::is_default;
use super::object::{Pod, Requirement, Term, Toleration};

const RECORD: &str = "retryd/added";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const TERMS: [&str; 5] = ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
const PREFERENCES: [&str; 4] = ["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];
const TOLERATIONS: [&str; 2] = ["spec", "tolerations"];

/// The annotation's content. Pods outlive releases, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Additions {
    #[serde(skip_serializing_if = "is_default")]
    required: Term,
    #[serde(skip_serializing_if = "is_default")]
    preferred: Vec<Change>,
    #[serde(skip_serializing_if = "is_default")]
    tolerations: Option<Change>,
    #[serde(skip_serializing_if = "is_default")]
    annotations: BTreeMap<String, Change>,
    #[serde(skip_serializing_if = "is_default")]
    labels: BTreeMap<String, Change>,
    /// By container, then `limits` or `requests`.
    #[serde(skip_serializing_if = "is_default")]
    memory: BTreeMap<String, BTreeMap<String, Change>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Change {
    /// Null if there was nothing.
    #[serde(skip_serializing_if = "Value::is_null")]
    was: Value,
    is: Value,
}

impl Additions {
    /// None are known if the annotation is missing or unreadable.
    pub fn of(pod: &Pod) -> Self {
        pod.metadata.annotations.get(RECORD).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn excludes_hosts(&self) -> bool {
        !self.required.is_empty()
    }

    /// Leaves whatever someone else has changed since.
    pub fn take_back(self, pod: &mut Value) {
        remove(pod, &["metadata", "annotations", RECORD]);
        self.take_back_required(pod);
        for change in &self.preferred {
            edit_list(pod, &PREFERENCES, |list| {
                match list.iter().rposition(|entry| same_preference(entry, &change.is)) {
                    Some(at) if change.was.is_null() => drop(list.remove(at)),
                    Some(at) => list[at] = change.was.clone(),
                    None => {}
                }
            });
        }
        if let Some(change) = &self.tolerations {
            edit_list(pod, &TOLERATIONS, |list| change.revert_tolerations(list));
        }
        for (section, changes) in [("annotations", &self.annotations), ("labels", &self.labels)] {
            changes.iter().for_each(|(key, change)| change.revert(pod, &["metadata", section, key]));
        }
        for (name, changes) in &self.memory {
            let Some(container) = container_mut(pod, name) else { continue };
            changes.iter().for_each(|(kind, change)| change.revert(container, &["resources", kind, "memory"]));
        }
    }

    fn take_back_required(&self, pod: &mut Value) {
        if !self.excludes_hosts() {
            return;
        }
        edit_list(pod, &TERMS, |terms| {
            terms.retain_mut(|term| {
                let before = term.clone();
                for (list, added) in parts(&self.required) {
                    for requirement in added.iter().filter(|requirement| requirement.operator == "NotIn") {
                        // The last one only: the user may have written the same.
                        edit_list(term, &[list], |list| {
                            drop(list.iter().rposition(|r| *r == json!(requirement)).map(|at| list.remove(at)))
                        });
                    }
                }
                // A term that held only these stood for "any host"; left empty, it would match none.
                *term == before || !is_empty_term(term)
            });
        });
    }

    /// Adds to every OR term but an empty one, which matches no host and would start to.
    pub fn require(&mut self, pod: &mut Value, added: &Term) {
        if added.is_empty() {
            return;
        }
        self.required = added.clone();
        let terms = list_mut(pod, &TERMS);
        let has_no_term = terms.is_empty();
        for term in terms.iter_mut().filter(|term| !is_empty_term(term)) {
            for (list, requirements) in parts(added).into_iter().filter(|(_, requirements)| !requirements.is_empty()) {
                list_mut(term, &[list]).extend(requirements.iter().map(|requirement| json!(requirement)));
            }
        }
        terms.extend(has_no_term.then(|| json!(added)));
    }

    /// Merges into a term that holds only a `NotIn` on the same key, since two such terms would half cancel out.
    pub fn prefer(&mut self, pod: &mut Value, added: &Term, weight: u32) {
        let list = list_mut(pod, &PREFERENCES);
        let twin = lone_not_in(added).and_then(|ours| {
            list.iter_mut().find_map(|entry| {
                let theirs = Term::deserialize(&entry["preference"]).ok()?;
                let theirs = lone_not_in(&theirs).filter(|theirs| theirs.key == ours.key)?;
                let mut values = theirs.values.clone();
                values.extend(ours.values.iter().filter(|value| !theirs.values.contains(value)).cloned());
                Some((entry, values))
            })
        });
        self.preferred.insert(
            0,
            match twin {
                Some((entry, values)) => {
                    let was = entry.clone();
                    *slot(entry, &["weight"]) = weight.into();
                    if let Some(requirement) = entry.pointer_mut("/preference/matchExpressions/0") {
                        *slot(requirement, &["values"]) = json!(values);
                    }
                    Change { was, is: entry.clone() }
                }
                None => {
                    let is = json!({"weight": weight, "preference": added});
                    list.push(is.clone());
                    Change { was: Value::Null, is }
                }
            },
        );
    }

    pub fn set_tolerations(&mut self, pod: &mut Value, tolerations: Vec<Value>) {
        self.tolerations = Change::make(pod, &TOLERATIONS, tolerations.into());
    }

    pub fn annotate(&mut self, pod: &mut Value, key: &str, value: &str) {
        self.annotations.extend(
            Change::make(pod, &["metadata", "annotations", key], value.into()).map(|change| (key.into(), change)),
        );
    }

    pub fn label(&mut self, pod: &mut Value, key: &str, value: &str) {
        self.labels
            .extend(Change::make(pod, &["metadata", "labels", key], value.into()).map(|change| (key.into(), change)));
    }

    /// `kind` is `limits` or `requests`.
    pub fn set_memory(&mut self, pod: &mut Value, container: &str, kind: &str, amount: &str) {
        let change = container_mut(pod, container)
            .and_then(|json| Change::make(json, &["resources", kind, "memory"], amount.into()));
        self.memory.entry(container.into()).or_default().extend(change.map(|change| (kind.into(), change)));
    }

    /// Writes the annotation, if anything was changed.
    pub fn record(self, pod: &mut Value) {
        if self != Self::default() {
            *slot(pod, &["metadata", "annotations", RECORD]) = json!(self).to_string().into();
        }
    }
}

impl Change {
    fn make(json: &mut Value, path: &[&str], is: Value) -> Option<Self> {
        let was = std::mem::replace(slot(json, path), is.clone());
        (was != is).then_some(Self { was, is })
    }

    /// Only if all of retryd's own entries are still there. An entry that the user has removed since stays out.
    fn revert_tolerations(&self, list: &mut Vec<Value>) {
        let holds = |list: &[Value], entry: &Value| {
            list.iter().any(|other| Toleration::deserialize(other).ok() == Toleration::deserialize(entry).ok())
        };
        let (was, is) = (items(&self.was), items(&self.is));
        if is.iter().all(|entry| holds(was, entry) || holds(list, entry)) {
            let restored = was.iter().filter(|entry| !holds(is, entry) || holds(list, entry));
            *list =
                restored.chain(list.iter().filter(|entry| !holds(is, entry) && !holds(was, entry))).cloned().collect();
        }
    }

    fn revert(&self, json: &mut Value, path: &[&str]) {
        match find(json, path).filter(|current| **current == self.is) {
            Some(_) if self.was.is_null() => remove(json, path),
            Some(current) => *current = self.was.clone(),
            None => {}
        }
    }
}

fn parts(term: &Term) -> [(&'static str, &[Requirement]); 2] {
    [("matchExpressions", &term.match_expressions), ("matchFields", &term.match_fields)]
}

fn lone_not_in(term: &Term) -> Option<&Requirement> {
    match (term.match_expressions.as_slice(), term.match_fields.as_slice()) {
        ([only], []) if only.operator == "NotIn" => Some(only),
        _ => None,
    }
}

/// By meaning, since a client may have printed the term anew with its empty lists.
fn same_preference(a: &Value, b: &Value) -> bool {
    a["weight"] == b["weight"] && Term::deserialize(&a["preference"]).ok() == Term::deserialize(&b["preference"]).ok()
}

fn is_empty_term(term: &Value) -> bool {
    items(&term["matchExpressions"]).is_empty() && items(&term["matchFields"]).is_empty()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn container_mut<'a>(pod: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let lists = find(pod, &["spec"])?
        .as_object_mut()?
        .iter_mut()
        .filter(|(key, _)| matches!(key.as_str(), "containers" | "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten().find(|container| container["name"] == name)
}

fn find<'a>(json: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(json, |json, key| json.get_mut(key))
}

/// The value at the path, with the objects on the way made if they are missing or null.
pub fn slot<'a>(json: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(json, |json, key| {
        if !json.is_object() {
            *json = Map::new().into();
        }
        &mut json[*key]
    })
}

fn list_mut<'a>(json: &'a mut Value, path: &[&str]) -> &'a mut Vec<Value> {
    match slot(json, path) {
        Value::Array(list) => list,
        other => {
            *other = Value::Array(Vec::new());
            list_mut(other, &[])
        }
    }
}

/// Edits a list that exists, and removes it if that empties it.
fn edit_list(json: &mut Value, path: &[&str], edit: impl FnOnce(&mut Vec<Value>)) {
    let Some(Value::Array(list)) = find(json, path).filter(|list| !items(list).is_empty()) else { return };
    edit(list);
    if list.is_empty() {
        remove(json, path);
    }
}

/// Removes a value, and the objects that held nothing else, short of `metadata` and `spec` themselves.
fn remove(json: &mut Value, path: &[&str]) {
    let Some((key, parent)) = path.split_last() else { return };
    let Some(Value::Object(holder)) = find(json, parent) else { return };
    if holder.remove(*key).is_some() && holder.is_empty() && parent.len() > 1 {
        remove(json, parent);
    }
}
