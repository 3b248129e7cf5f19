//! Which namespaces the webhook is called for, and in which mode.

use std::collections::BTreeMap;

use serde_json::Value;

use super::api::{Api, name_of, text};
use super::findings::Findings;
use super::installation::Installation;
use super::registration::Registration;
use crate::domain::kube::Meta;
use crate::domain::kube::tree::items;
use crate::domain::policy::{Catalog, TeamPolicies};
use crate::files::read_policies;

const CHECK: &str = "namespaces";

/// Returns their names.
pub(super) async fn check(
    api: &Api,
    installation: &Installation,
    registration: &Registration,
    findings: &mut Findings,
) -> anyhow::Result<Vec<String>> {
    let config = &installation.config;
    let names = async |selector: &str| {
        let all = api.list("/api/v1/namespaces", selector).await?;
        anyhow::Ok(all.iter().map(name_of).map(String::from).collect::<Vec<_>>())
    };
    let selector =
        registration.0.first().map(|(_, webhook)| written(&webhook["namespaceSelector"])).unwrap_or_default();
    let selected = names(&selector).await?;
    if selected.is_empty() {
        findings.wrong(CHECK, format!("None matches {selector}, so the webhook is never called"), "label one so");
    }
    let watched = names(&config.namespace_selector).await?;
    let unwatched: Vec<_> = selected.iter().filter(|name| !watched.contains(name)).map(String::as_str).collect();
    if !unwatched.is_empty() {
        let fix = format!("give --namespace-selector={selector}");
        findings.wrong(CHECK, format!("The watcher passes over {}", unwatched.join(", ")), fix);
    }
    let catalog = catalog(api, installation, findings).await?;
    let mut by_mode = BTreeMap::<_, Vec<&str>>::new();
    for name in &selected {
        let policy = catalog.base_for(name, &Meta::default(), &TeamPolicies::NONE);
        by_mode.entry(policy.webhook_mode.unwrap_or(config.default_webhook_mode())).or_default().push(name);
    }
    for (mode, names) in by_mode {
        findings
            .ok(CHECK, format!("In {mode} mode, unless a pod's labels select another policy: {}", names.join(", ")));
    }
    Ok(selected)
}

async fn catalog(api: &Api, installation: &Installation, findings: &mut Findings) -> anyhow::Result<Catalog> {
    let Some(file) = installation.file(api, installation.config.policies.as_deref()).await? else {
        return Ok(Catalog::default());
    };
    let read = read_policies("the policy file".as_ref(), &file).map(|(catalog, _)| catalog);
    let fix = "mend it, since running replicas keep an older one and new ones cannot start";
    Ok(read.inspect_err(|error| findings.wrong("policies", format!("{error:#}"), fix)).unwrap_or_default())
}

/// A label selector as kubectl takes it.
fn written(selector: &Value) -> String {
    let labels =
        selector["matchLabels"].as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value)));
    let expressions = items(&selector["matchExpressions"]).iter().map(|expression| {
        let key = text(&expression["key"]);
        let values: Vec<_> = items(&expression["values"]).iter().map(text).collect();
        match text(&expression["operator"]) {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}
