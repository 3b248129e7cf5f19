//! Whether retryd's service account may do all that its flags ask of it.

use serde_json::json;

use super::api::Api;
use super::findings::Findings;
use super::installation::Installation;
use crate::config::Config;

const READ: &[&str] = &["list", "watch"];
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// Each as its API group, its resource and the verbs.
fn needed(config: &Config) -> impl Iterator<Item = (&'static str, &'static str, &'static [&'static str])> {
    let all: [(bool, &str, &str, &[&str]); _] = [
        (true, "", "pods", &["get", "list", "watch"]),
        (true, "", "nodes", READ),
        (true, "", "persistentvolumes", READ),
        (true, "", "persistentvolumeclaims", READ),
        (true, "", "limitranges", READ),
        (true, "", "resourcequotas", READ),
        (true, "", "events", &["list", "watch", "create"]),
        (true, "batch", "jobs", READ),
        (true, "argoproj.io", "workflows", READ),
        (true, "tekton.dev", "taskruns", READ),
        (true, "resource.k8s.io", "deviceclasses", READ),
        (true, "karpenter.sh", "nodepools", READ),
        (true, "retryd.internal", "retrypolicies", READ),
        (true, "retryd.internal", "retrypolicies/status", &["patch"]),
        (!config.namespace_selector.is_empty(), "", "namespaces", READ),
        (config.delete_stranded_pods, "", "pods", &["delete"]),
        (config.end_hung_pods, "", "pods", &["patch"]),
        (config.max_node_conditions > 0, "", "nodes/status", &["patch"]),
        (config.stamp_verdicts, "", "pods/status", &["patch"]),
        (config.stamp_verdicts, "", "configmaps", &["get"]),
        (config.stamp_verdicts, "batch", "jobs", &["get", "patch"]),
        (config.stamp_verdicts, "argoproj.io", "workflows", &["get", "patch"]),
    ];
    all.into_iter().filter(|(is_needed, ..)| *is_needed).map(|(_, group, resource, verbs)| (group, resource, verbs))
}

pub(super) async fn check(api: &Api, installation: &Installation, findings: &mut Findings) -> anyhow::Result<()> {
    let Installation { namespace, config, .. } = installation;
    if !config.watch {
        return Ok(());
    }
    let user = format!("system:serviceaccount:{namespace}:{}", installation.account());
    let groups =
        ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
    let mut missing = Vec::new();
    for (group, path, verbs) in needed(config) {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        for verb in verbs {
            let mut asked = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource});
            if resource == "configmaps" {
                asked["namespace"] = config.argo_config.namespace.as_str().into();
                asked["name"] = config.argo_config.name.as_str().into();
            }
            let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": asked}});
            if api.dry_run("POST", REVIEWS, &review).await?.is_none_or(|answer| answer["status"]["allowed"] != true) {
                missing.push(format!("{verb} {path}"));
            }
        }
    }
    if missing.is_empty() {
        findings.ok("rights", format!("{user} has all that its flags need"));
    } else {
        let fix = "upgrade the chart with the values for its flags, or add these to its ClusterRole";
        findings.wrong("rights", format!("{user} may not {}", missing.join(", ")), fix);
    }
    Ok(())
}
