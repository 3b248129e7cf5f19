//! One Deployment of retryd, with its flags and the files that those name.

use std::path::Path;

use clap::Parser;
use serde_json::Value;

use super::api::{Api, decoded, name_of, text};
use super::findings::Findings;
use crate::config::Config;
use crate::domain::kube::tree::items;

pub(super) struct Installation {
    pub name: String,
    pub namespace: String,
    pub config: Config,
    pod: Value,
    container: Value,
}

pub(super) async fn deployments(api: &Api, namespace: Option<&str>) -> anyhow::Result<Vec<Value>> {
    let within = namespace.map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    api.list(&format!("/apis/apps/v1/{within}deployments"), "app.kubernetes.io/name=retryd").await
}

impl Installation {
    /// `None` if its flags cannot be read.
    pub(super) fn read(deployment: Value, findings: &mut Findings) -> Option<Self> {
        let (name, namespace) =
            (name_of(&deployment).to_owned(), text(&deployment["metadata"]["namespace"]).to_owned());
        match deployment["status"]["readyReplicas"].as_u64() {
            Some(ready @ 1..) => findings.ok("replicas", format!("{namespace}/{name} has {ready} ready")),
            _ => {
                let fix = format!("see why in `kubectl -n {namespace} describe pods` and in their logs");
                findings.wrong("replicas", format!("{namespace}/{name} has none ready"), fix);
            }
        }
        let pod = deployment["spec"]["template"]["spec"].clone();
        let container = items(&pod["containers"]).iter().find(|container| container["args"][0] == "serve");
        let container = container.unwrap_or(&pod["containers"][0]).clone();
        match Config::try_parse_from(items(&container["args"]).iter().map(text)) {
            Ok(config) => Some(Self { name, namespace, config, pod, container }),
            Err(error) => {
                // The rest of clap's message may quote a secret.
                let fix = "mend extraArgs, or run the doctor of the installed version";
                findings.wrong("flags", format!("They cannot be read ({})", error.kind()), fix);
                None
            }
        }
    }

    pub(super) fn account(&self) -> &str {
        self.pod["serviceAccountName"].as_str().unwrap_or("default")
    }

    /// What its pods find at this path; `None` if no Secret or ConfigMap puts anything there.
    pub(super) async fn file(&self, api: &Api, path: Option<&Path>) -> anyhow::Result<Option<Vec<u8>>> {
        let Some((folder, key)) = path.and_then(|path| path.parent().zip(path.file_name()?.to_str())) else {
            return Ok(None);
        };
        let mount =
            items(&self.container["volumeMounts"]).iter().find(|mount| Path::new(text(&mount["mountPath"])) == folder);
        let volume = items(&self.pod["volumes"])
            .iter()
            .find(|volume| mount.is_some_and(|mount| mount["name"] == volume["name"]));
        let Some(volume) = volume else { return Ok(None) };
        let entry = async |kind: &str, name: &str| {
            let object = api.get(&format!("/api/v1/namespaces/{}/{kind}/{name}", self.namespace)).await?;
            anyhow::Ok(object.map(|object| object["data"][key].clone()).filter(Value::is_string))
        };
        Ok(match (volume["secret"]["secretName"].as_str(), volume["configMap"]["name"].as_str()) {
            (Some(secret), _) => entry("secrets", secret).await?.map(|data| decoded(&data)),
            (_, Some(map)) => entry("configmaps", map).await?.map(|data| text(&data).into()),
            _ => None,
        })
    }
}
