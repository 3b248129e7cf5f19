//! Whether the API server is told to call each path that retryd serves.

use serde_json::Value;

use super::api::{Api, name_of, text};
use super::findings::Findings;
use super::installation::Installation;
use crate::domain::kube::tree::items;

const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const UPGRADE: &str = "run `helm upgrade`, which writes the registration anew";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Path {
    Pods,
    Statuses,
    Deletions,
    Jobs,
    Workflows,
    TaskRuns,
}

/// The webhook for each path that has one.
pub(super) struct Registration(pub Vec<(Path, Value)>);

impl Path {
    const ALL: [Self; 6] = [Self::Pods, Self::Statuses, Self::Deletions, Self::Jobs, Self::Workflows, Self::TaskRuns];

    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Pods => "/mutate",
            Self::Statuses => "/mutate/status",
            Self::Deletions => "/mutate/deletion",
            Self::Jobs => "/mutate/job",
            Self::Workflows => "/mutate/workflow",
            Self::TaskRuns => "/mutate/taskrun",
        }
    }
}

/// Its path, or its whole URL. It may hold the secret, and is never printed.
fn target(webhook: &Value) -> &str {
    let client = &webhook["clientConfig"];
    client["url"].as_str().unwrap_or(text(&client["service"]["path"]))
}

impl Registration {
    /// `None` if there is none.
    pub(super) async fn check(
        api: &Api,
        installation: &Installation,
        findings: &mut Findings,
    ) -> anyhow::Result<Option<Self>> {
        let Installation { name, namespace, config, .. } = installation;
        let calls_it = |webhook: &Value| {
            let service = &webhook["clientConfig"]["service"];
            service["name"] == **name && service["namespace"] == **namespace
        };
        let is_its = |object: &&Value| {
            name_of(object) == format!("{name}.{namespace}") || items(&object["webhooks"]).iter().any(calls_it)
        };
        let objects = api.list(REGISTRATIONS, "").await?;
        let webhooks: Vec<_> = objects.iter().filter(is_its).flat_map(|object| items(&object["webhooks"])).collect();
        let secret = installation.file(api, config.webhook_path_secret.as_deref()).await?;
        let prefix = secret.map(|secret| format!("/{}", String::from_utf8_lossy(&secret).trim())).unwrap_or_default();
        let mut found = Vec::new();
        let before = findings.all.len();
        for path in Path::ALL.into_iter().filter(|path| *path == Path::Pods || config.stamp_verdicts) {
            let shown = path.text();
            let Some(webhook) = webhooks.iter().find(|webhook| target(webhook).ends_with(shown)) else {
                findings.wrong("registration", format!("No webhook calls {shown}"), UPGRADE);
                continue;
            };
            if !target(webhook).ends_with(&format!("{prefix}{shown}")) {
                findings.wrong(
                    "registration",
                    format!("The path of {shown} lacks the secret that retryd has"),
                    UPGRADE,
                );
            }
            if webhook["failurePolicy"] != "Ignore" {
                findings.wrong(
                    "registration",
                    format!("While retryd is down, {shown} blocks writes"),
                    "set failurePolicy: Ignore",
                );
            }
            found.push((path, Value::clone(webhook)));
        }
        if config.webhook_path_secret.is_none() && config.webhook_client_ca.is_none() {
            let fix = "unset webhook.allowAnyCaller, unless a NetworkPolicy keeps pods out";
            findings.unknown("registration", "The webhook answers any pod that reaches it", fix);
        }
        if findings.all.len() == before {
            findings.ok("registration", "Each path has a webhook that fails open, and only the API server is let in");
        }
        Ok((!found.is_empty()).then_some(Self(found)))
    }
}
