//! retryd's changes to a pod's JSON. An annotation records each, so that a later call can take back these and no others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::lenient::is_default;
use super::tree::{container_mut, edit_list, find, items, list_mut, remove, slot};
use super::{Pod, Requirement, Term, Toleration};
use crate::domain::Quantity;
use crate::domain::text::excerpt;
use crate::domain::vocabulary::vocabulary;

const RECORD: &str = "retryd/added";
/// In observe mode, the annotation that says what would have been added.
pub const WOULD_CHANGE: &str = "retryd/would-change";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const TERMS: [&str; 5] = ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
const PREFERENCES: [&str; 4] = ["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];
const TOLERATIONS: [&str; 2] = ["spec", "tolerations"];

/// Anyone can write the annotation, so what is stored of it is bounded.
const MAX_CHANGES: usize = 16;
const MAX_VALUES: usize = 32;

vocabulary! {
    ChangeKind "POD_CHANGE_KIND_" {
        Excluded = 1 "EXCLUDED",
        Avoided = 2 "AVOIDED",
        Set = 3 "SET",
    }
}

/// One addition as history shows it. Its JSON form is a storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodChange {
    pub kind: ChangeKind,
    /// The label that names the hosts, or the path of the field.
    pub key: String,
    pub values: Vec<String>,
}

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
    fields: Vec<FieldChange>,
    /// The tried hosts that the pod is steered from; none are named if there are too many.
    #[serde(skip_serializing_if = "is_default")]
    pub tried: Vec<String>,
    /// It is kept only off hosts that no pod should use, so a wait for another is plain queueing.
    #[serde(skip_serializing_if = "is_default")]
    pub only_queues: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct FieldChange {
    /// Set if the path starts at this container, and not at the pod.
    #[serde(skip_serializing_if = "is_default")]
    container: Option<String>,
    path: Vec<String>,
    #[serde(flatten)]
    change: Change,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Change {
    /// Null if there was nothing.
    #[serde(skip_serializing_if = "Value::is_null")]
    was: Value,
    is: Value,
}

impl std::fmt::Display for PodChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let values = crate::domain::text::listing(&self.values);
        match self.kind {
            ChangeKind::Excluded => write!(f, "retryd kept the pod off {values}, by {}.", self.key),
            ChangeKind::Avoided => write!(f, "retryd had the pod avoid {values}, by {}.", self.key),
            ChangeKind::Set if self.values.is_empty() => write!(f, "retryd changed {}.", self.key),
            ChangeKind::Set => write!(f, "retryd set {} to {values}.", self.key),
        }
    }
}

impl Additions {
    /// None are known if the annotation is missing or unreadable.
    pub fn of(pod: &Pod) -> Self {
        let text = pod.metadata.annotations.get(RECORD);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// What was changed, without the values that the user had written there.
    pub fn changes(&self) -> Vec<PodChange> {
        let mut changes = Vec::new();
        add_hosts(&mut changes, ChangeKind::Excluded, &self.required, &Term::default());
        for change in &self.preferred {
            let term = |entry: &Value| Term::deserialize(&entry["preference"]).unwrap_or_default();
            add_hosts(&mut changes, ChangeKind::Avoided, &term(&change.is), &term(&change.was));
        }
        if self.tolerations.is_some() {
            changes.push(PodChange { kind: ChangeKind::Set, key: TOLERATIONS.join("."), values: Vec::new() });
        }
        for field in &self.fields {
            let start = field.container.as_ref().map(|name| format!("containers[{name}].")).unwrap_or_default();
            let values = field.change.is.as_str().map(excerpt).into_iter().collect();
            changes.push(PodChange { kind: ChangeKind::Set, key: excerpt(&(start + &field.path.join("."))), values });
        }
        changes.truncate(MAX_CHANGES);
        changes
    }

    /// The memory that the pod's owner gave a container, if retryd has raised that.
    pub fn memory_before(&self, container: &str) -> Option<Quantity> {
        let is_its_memory = |field: &&FieldChange| {
            field.container.as_deref() == Some(container) && field.path.last().is_some_and(|last| last == "memory")
        };
        let was = &self.fields.iter().find(is_its_memory)?.change.was;
        Quantity::parse(&was.as_str().map_or_else(|| was.to_string(), String::from))
    }

    /// Whether retryd's caution could be all that keeps the pod from a host.
    pub fn may_strand(&self) -> bool {
        self.excludes_hosts() && !self.only_queues
    }

    /// Whether it requires anything of a label, which may keep the pod off more hosts than were tried.
    pub fn excludes_groups(&self) -> bool {
        self.required.match_expressions.iter().any(|requirement| requirement.key != super::HOSTNAME)
    }

    fn excludes_hosts(&self) -> bool {
        !self.required.is_empty()
    }

    /// Leaves whatever someone else has changed since.
    pub fn take_back(self, pod: &mut Value) {
        remove(pod, &["metadata", "annotations", RECORD]);
        self.take_back_required(pod);
        for change in &self.preferred {
            edit_list(pod, &PREFERENCES, |list| {
                let Some(index) = list.iter().rposition(|entry| same_preference(entry, &change.is)) else { return };
                if change.was.is_null() {
                    list.remove(index);
                } else {
                    list[index] = change.was.clone();
                }
            });
        }
        if let Some(change) = &self.tolerations {
            edit_list(pod, &TOLERATIONS, |list| change.revert_tolerations(list));
        }
        for field in &self.fields {
            let path: Vec<_> = field.path.iter().map(String::as_str).collect();
            if let Some(start) = start_of(pod, field.container.as_deref()) {
                field.change.revert(start, &path);
            }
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
                            let added = json!(requirement);
                            if let Some(index) = list.iter().rposition(|entry| *entry == added) {
                                list.remove(index);
                            }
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
        if terms.is_empty() {
            terms.push(json!(added));
            return;
        }
        for term in terms.iter_mut().filter(|term| !is_empty_term(term)) {
            for (list, requirements) in parts(added).into_iter().filter(|(_, requirements)| !requirements.is_empty()) {
                list_mut(term, &[list]).extend(requirements.iter().map(|requirement| json!(requirement)));
            }
        }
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
        let change = match twin {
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
        };
        // Newest first, which is the order in which they must be taken back.
        self.preferred.insert(0, change);
    }

    pub fn set_tolerations(&mut self, pod: &mut Value, tolerations: Vec<Value>) {
        self.tolerations = Change::make(pod, &TOLERATIONS, tolerations.into());
    }

    /// Sets a field of the pod, or of one of its containers.
    pub fn set(&mut self, pod: &mut Value, container: Option<&str>, path: &[&str], value: &str) {
        if let Some(change) = start_of(pod, container).and_then(|start| Change::make(start, path, value.into())) {
            self.fields.push(FieldChange::new(container, path, change));
        }
    }

    /// Writes the annotation, if anything was changed.
    pub fn record(self, pod: &mut Value) {
        if self != Self::default() {
            *slot(pod, &["metadata", "annotations", RECORD]) = json!(self).to_string().into();
        }
    }
}

impl FieldChange {
    fn new(container: Option<&str>, path: &[&str], change: Change) -> Self {
        Self { container: container.map(String::from), path: path.iter().copied().map(String::from).collect(), change }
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
        let was = items(&self.was);
        let is = items(&self.is);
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

fn start_of<'a>(pod: &'a mut Value, container: Option<&str>) -> Option<&'a mut Value> {
    match container {
        Some(name) => container_mut(pod, name),
        None => Some(pod),
    }
}

/// Adds the values that `added` leaves out and `users_own` did not, by key.
fn add_hosts(changes: &mut Vec<PodChange>, kind: ChangeKind, added: &Term, users_own: &Term) {
    let own_values = lone_not_in(users_own).map_or(&[][..], |requirement| &requirement.values);
    let mut by_key = BTreeMap::<&str, Vec<String>>::new();
    for requirement in added.match_expressions.iter().chain(&added.match_fields) {
        let values = by_key.entry(&requirement.key).or_default();
        let new = requirement.values.iter().take(2 * MAX_VALUES).filter(|value| !own_values.contains(value));
        values.extend(new.map(|value| excerpt(value)));
        values.truncate(MAX_VALUES);
    }
    changes.extend(by_key.into_iter().map(|(key, values)| PodChange { kind, key: excerpt(key), values }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::kube::View;

    fn additions_of(pod: &Value) -> Additions {
        Additions::of(&Pod::from_json(pod).unwrap())
    }

    fn not_in(values: &[&str]) -> Term {
        Term { match_expressions: vec![Requirement::not_in("host", values.iter().copied())], ..Term::default() }
    }

    #[test]
    fn changes_are_listed_without_the_users_values_and_can_be_taken_back() {
        let mut original = json!({"metadata": {}, "spec": {"containers": [{"name": "main", "tty": "no"}]}});
        list_mut(&mut original, &PREFERENCES).push(json!({"weight": 1, "preference": not_in(&["own"])}));
        let mut pod = original.clone();
        let mut additions = Additions::default();
        additions.require(&mut pod, &not_in(&["h1"]));
        additions.prefer(&mut pod, &not_in(&["h2"]), 100);
        additions.set(&mut pod, Some("main"), &["tty"], "yes");
        additions.record(&mut pod);

        let listed = json!([
            {"kind": "EXCLUDED", "key": "host", "values": ["h1"]},
            {"kind": "AVOIDED", "key": "host", "values": ["h2"]},
            {"kind": "SET", "key": "containers[main].tty", "values": ["yes"]},
        ]);
        assert_eq!(json!(additions_of(&pod).changes()), listed);
        additions_of(&pod).take_back(&mut pod);
        assert_eq!(pod, original);
    }
}
