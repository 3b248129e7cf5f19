//! The CustomResourceDefinition of RetryPolicy, made from the policy file's schema.
//!
//! The API server takes only a part of JSON Schema, and silently drops the keys that a schema does not list. So this one
//! describes and keeps everything, and retryd's own reader refuses what is wrong, in the object's status.

use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::catalog::schema;
use super::teams::{NOT_FOR_TEAMS, PodSelector};
use crate::domain::kube::tree::items;

/// A group needs a dot, and nobody can own a name under `.internal`.
const GROUP: &str = "retryd.internal";
const KEEPS_ALL: &str = "x-kubernetes-preserve-unknown-fields";

pub fn definition() -> Value {
    let definitions = schema()["$defs"].take();
    let mut spec = structural(&definitions["PolicySettings"], &definitions);
    if let Some(properties) = spec["properties"].as_object_mut() {
        properties.retain(|key, _| !NOT_FOR_TEAMS.contains(&key.as_str()));
        let selector = SchemaGenerator::default().root_schema_for::<PodSelector>().to_value();
        properties.insert("selector".into(), structural(&selector, &definitions));
    }
    let accepted = |name: &str, field: &str| json!({"name": name, "type": "string", "jsonPath": format!(".status.conditions[0].{field}")});
    let status = json!({"type": "object", "description": "Its condition Accepted says whether it is in force.", KEEPS_ALL: true});
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [accepted("Accepted", "status"), accepted("Message", "message")],
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("retrypolicies.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "RetryPolicy", "plural": "retrypolicies", "singular": "retrypolicy"},
            "versions": [version],
        },
    })
}

/// Without references or alternatives. Only maps and lists of maps keep their type, since the reader takes a number in quotes, or a lone
/// word for a list.
fn structural(schema: &Value, definitions: &Value) -> Value {
    let referred = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()).map(|name| &definitions[name]);
    let mut result = match referred.or(items(&schema["anyOf"]).first()) {
        Some(inner) => structural(inner, definitions),
        None => json!({KEEPS_ALL: true}),
    };
    if let Some(properties) = schema["properties"].as_object() {
        let properties = properties.iter().map(|(key, inner)| (key.clone(), structural(inner, definitions)));
        result["type"] = "object".into();
        result["properties"] = properties.collect::<Map<_, _>>().into();
    } else if schema["items"]["$ref"].is_string() {
        let item = structural(&schema["items"], definitions);
        if item["type"] == "object" {
            result = json!({"type": "array", "items": item});
        }
    }
    if let Some(description) = schema.get("description") {
        result["description"] = description.clone();
    }
    result
}
