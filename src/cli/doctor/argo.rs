//! Whether Argo's controller is set up to obey stamps.

use serde_json::Value;

use super::api::{Api, text};
use super::findings::Findings;
use super::installation::Installation;
use crate::domain::engines::argo::Controller;
use crate::domain::kube::tree::items;
use crate::domain::lint::{Cluster, lint};

const CHECK: &str = "argo";
const PATTERN: &str = r"^\[retryd:retry\]";

pub(super) async fn check(api: &Api, installation: &Installation, findings: &mut Findings) -> anyhow::Result<()> {
    let name = &installation.config.argo_config;
    if !installation.config.stamp_verdicts || api.get("/apis/argoproj.io/v1alpha1/workflows?limit=1").await?.is_none() {
        return Ok(());
    }
    let Some(config_map) = api.get(&format!("/api/v1/namespaces/{}/configmaps/{}", name.namespace, name.name)).await?
    else {
        let text = format!("There is no ConfigMap {name}, so Argo's steps are only steered");
        findings.wrong(CHECK, text, "name that of Argo's controller in webhook.argoConfig");
        return Ok(());
    };
    let before = findings.all.len();
    if let Err(invalid) = Controller::read(&config_map) {
        findings.wrong(CHECK, format!("In {name}, {} {}", invalid.field, invalid.problem), invalid.fix);
    }
    for trap in lint("ConfigMap", &config_map, Cluster::default()).unwrap_or_default().0 {
        findings.wrong(CHECK, format!("In {name}, {}: {}", trap.path, trap.problem), trap.fix);
    }
    let deployments = api.list(&format!("/apis/apps/v1/namespaces/{}/deployments", name.namespace), "").await?;
    let mut containers =
        deployments.iter().flat_map(|deployment| items(&deployment["spec"]["template"]["spec"]["containers"]));
    match containers.find(|container| text(&container["image"]).contains("workflow-controller")) {
        Some(controller) => check_variables(controller, findings),
        None => findings.unknown(
            CHECK,
            format!("No Deployment in {} runs its controller", name.namespace),
            "check its variables by hand",
        ),
    }
    if findings.all.len() == before {
        findings.ok(CHECK, "Its controller has both variables, and its ConfigMap can be read");
    }
    Ok(())
}

fn check_variables(controller: &Value, findings: &mut Findings) {
    let variables = items(&controller["env"]);
    for (name, wanted) in [("TRANSIENT_ERROR_PATTERN", PATTERN), ("ARGO_POD_STATUS_CAPTURE_FINALIZER", "true")] {
        let fix = format!("set {name}={wanted} on it");
        match variables.iter().rfind(|variable| variable["name"] == name) {
            Some(variable) if text(&variable["value"]).contains(wanted) => {}
            Some(variable) if variable["valueFrom"].is_object() => {
                findings.unknown(CHECK, format!("Its {name} is set elsewhere"), fix)
            }
            None if !items(&controller["envFrom"]).is_empty() => {
                findings.unknown(CHECK, format!("Its {name} may be set elsewhere"), fix)
            }
            _ => findings.wrong(CHECK, format!("Its controller lacks the right {name}"), fix),
        }
    }
    if variables.iter().any(|variable| variable["name"] == "EXPRESSION_TEMPLATES" && variable["value"] == "false") {
        findings.wrong(CHECK, "Its controller has EXPRESSION_TEMPLATES off", "remove that variable");
    }
}
