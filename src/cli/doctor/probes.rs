//! Whether the API server really reaches each webhook. Each gets a dry run that retryd, and nothing else, refuses.

use serde_json::{Value, json};

use super::api::{Api, name_of};
use super::findings::Findings;
use super::installation::Installation;
use super::registration::{Path, Registration};
use crate::cluster::{PROBE, PROBE_ANSWER};
use crate::domain::kube::tree::items;
use crate::domain::text::cut;

const CHECK: &str = "reach";
const NAME: &str = "retryd-doctor";
/// An update needs an object, which is looked for in so many namespaces.
const NAMESPACES_TRIED: usize = 20;

struct Probe {
    method: &'static str,
    url: String,
    body: Value,
}

pub(super) async fn send(
    api: &Api,
    installation: &Installation,
    registration: &Registration,
    namespaces: &[String],
    findings: &mut Findings,
) {
    for (path, _) in registration.0.iter().filter(|_| !namespaces.is_empty()) {
        let outcome = send_one(api, installation, *path, namespaces, findings).await;
        findings.unless_done(CHECK, outcome);
    }
}

async fn send_one(
    api: &Api,
    installation: &Installation,
    path: Path,
    namespaces: &[String],
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let shown = path.text();
    let (group, plural) = resource(path);
    if !api
        .get(group)
        .await?
        .is_some_and(|served| items(&served["resources"]).iter().any(|kind| kind["name"] == plural))
    {
        findings.ok(CHECK, format!("{shown} is not needed, since the cluster has no {plural}"));
        return Ok(());
    }
    let Some(Probe { method, url, body }) = probe_for(api, path, namespaces).await? else {
        findings.unknown(
            CHECK,
            format!("{shown} needs one of the {plural} to be tried on"),
            "run this again while there is one",
        );
        return Ok(());
    };
    let refusal = api.dry_run(method, &url, &body).await.err().map(|error| error.to_string());
    match refusal {
        Some(message) if message.contains(PROBE_ANSWER) => {
            findings.ok(CHECK, format!("The API server reaches {shown}"))
        }
        Some(message) if !message.contains("failed calling webhook") => {
            // It may have been refused before any webhook was called.
            let text = format!(
                "retryd did not answer at {shown}, and something else refused the probe ({})",
                cut(&message, 400)
            );
            findings.wrong(
                CHECK,
                text,
                format!("if that is a lack of your own rights, get those; or else {}", fix(installation)),
            );
        }
        _ => findings.wrong(CHECK, format!("The API server does not reach {shown}"), fix(installation)),
    }
    Ok(())
}

fn fix(installation: &Installation) -> String {
    let port = installation.config.webhook_listen.map_or(0, |address| address.port());
    format!(
        "mend what is wrong above, and let the control plane reach port {port} of retryd's pods through firewalls and NetworkPolicies"
    )
}

fn resource(path: Path) -> (&'static str, &'static str) {
    match path {
        Path::Pods | Path::Statuses | Path::Deletions => ("/api/v1", "pods"),
        Path::Jobs => ("/apis/batch/v1", "jobs"),
        Path::Workflows => ("/apis/argoproj.io/v1alpha1", "workflows"),
        Path::TaskRuns => ("/apis/tekton.dev/v1", "taskruns"),
    }
}

/// `None` if it needs an object, and there is none.
async fn probe_for(api: &Api, path: Path, namespaces: &[String]) -> anyhow::Result<Option<Probe>> {
    let (group, plural) = resource(path);
    let collection = |namespace: &String| format!("{group}/namespaces/{namespace}/{plural}");
    let metadata = json!({"name": NAME, "annotations": {PROBE: "true"}});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": NAME}]});
    let creation = |suffix: &str, body: Value| {
        Ok(namespaces.first().map(|namespace| Probe { method: "POST", url: collection(namespace) + suffix, body }))
    };
    let status = match path {
        Path::Pods => return creation("", json!({"metadata": metadata, "spec": pod})),
        Path::Jobs => return creation("", json!({"metadata": metadata, "spec": {"template": {"spec": pod}}})),
        Path::Workflows => {
            return creation(
                "",
                json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": metadata, "spec": {}}),
            );
        }
        Path::Deletions => {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
            return creation(&format!("/{NAME}/eviction"), eviction);
        }
        Path::Statuses => json!({"phase": "Failed"}),
        Path::TaskRuns => json!({"conditions": [{"type": "Succeeded", "status": "False"}]}),
    };
    for collection in namespaces.iter().take(NAMESPACES_TRIED).map(collection) {
        let first = api.get(&format!("{collection}?limit=1")).await?.unwrap_or_default()["items"][0].clone();
        if first.is_object() {
            let body = json!({"metadata": {"annotations": {PROBE: "true"}}, "status": status});
            return Ok(Some(Probe { method: "PATCH", url: format!("{collection}/{}/status", name_of(&first)), body }));
        }
    }
    Ok(None)
}
