//! Edits an object's JSON in place, for changes that must keep every field that retryd does not know.

use serde_json::{Map, Value};

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Empty for the core group; `None` if the object does not say.
pub fn group_of(object: &Value) -> Option<&str> {
    Some(object["apiVersion"].as_str()?.split_once('/').map_or("", |(group, _)| group))
}

/// Many groups have a `Job` or a `Node` of their own. An object that names no group is taken at its kind's word.
pub fn is_of_group(object: &Value, groups: &[&str]) -> bool {
    group_of(object).is_none_or(|group| groups.contains(&group))
}

pub(super) fn container_mut<'a>(pod: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let spec = pod.get_mut("spec")?.as_object_mut()?;
    let lists = spec.iter_mut().filter(|(key, _)| matches!(key.as_str(), "containers" | "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten().find(|container| container["name"] == name)
}

pub(super) fn find<'a>(json: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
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

/// The list at the path, made if it is missing.
pub fn list_mut<'a>(json: &'a mut Value, path: &[&str]) -> &'a mut Vec<Value> {
    match slot(json, path) {
        Value::Array(list) => list,
        other => {
            *other = Value::Array(Vec::new());
            list_mut(other, &[])
        }
    }
}

/// Edits a list that exists, and removes it if that empties it.
pub(super) fn edit_list(json: &mut Value, path: &[&str], edit: impl FnOnce(&mut Vec<Value>)) {
    let Some(Value::Array(list)) = find(json, path).filter(|list| !items(list).is_empty()) else { return };
    edit(list);
    if list.is_empty() {
        remove(json, path);
    }
}

/// Removes a value, and the objects that held nothing else, short of `metadata` and `spec` themselves.
pub fn remove(json: &mut Value, path: &[&str]) {
    let Some((key, parent)) = path.split_last() else { return };
    let Some(Value::Object(holder)) = find(json, parent) else { return };
    if holder.remove(*key).is_some() && holder.is_empty() && parent.len() > 1 {
        remove(json, parent);
    }
}
