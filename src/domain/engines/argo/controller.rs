//! What the ConfigMap of Argo's controller changes for every workflow, unseen in a Workflow that is being created.

use serde::Deserialize;
use serde_json::Value;

use super::containers;
use crate::domain::Invalid;
use crate::domain::kube::{Pod, Workflow};

/// For which `failedPodRestart` makes a new pod.
const RESTARTED: [&str; 4] = ["Evicted", "NodeShutdown", "NodeAffinity", "UnexpectedAdmissionError"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Controller {
    #[serde(rename = "instanceID")]
    instance: Option<String>,
    workflow_defaults: Value,
    workflow_restrictions: Value,
    persistence: Value,
    failed_pod_restart: Value,
}

impl Controller {
    /// Its data is one YAML document under `config`, or one for each setting.
    pub fn read(config_map: &Value) -> Result<Self, Invalid> {
        let unreadable =
            |key: &str| Invalid::new(format!("data.{key}"), "cannot be read", "write it as Argo documents it");
        let mut settings = serde_json::Map::new();
        for (key, text) in config_map["data"].as_object().into_iter().flatten() {
            let value = serde_saphyr::from_str(text.as_str().unwrap_or_default()).map_err(|_| unreadable(key))?;
            settings.insert(key.clone(), value);
        }
        let settings = settings.remove("config").unwrap_or(settings.into());
        Option::deserialize(settings).map(Option::unwrap_or_default).map_err(|_| unreadable("config"))
    }

    pub fn runs(&self, workflow: &Workflow) -> bool {
        self.instance.as_deref().unwrap_or_default() == workflow.instance()
    }

    pub(super) fn default_spec(&self) -> &Value {
        &self.workflow_defaults["spec"]
    }

    /// It ends a workflow whose copy of a WorkflowTemplate has changed.
    pub(super) fn guards_stored_specs(&self) -> bool {
        self.workflow_restrictions["templateReferencing"] == "Secure"
    }

    /// A workflow's nodes need not fit in its object then.
    pub(super) fn offloads_nodes(&self) -> bool {
        self.persistence["nodeStatusOffLoad"] == true
    }

    /// Whether it replaces this failed pod by itself, and counts no attempt.
    pub(super) fn restarts(&self, pod: &Pod) -> bool {
        let has_started = |name: &String| {
            !containers::HELPERS.contains(&name.as_str())
                && pod.status.container(name).is_some_and(|one| one.has_begun())
        };
        self.failed_pod_restart["enabled"] == true
            && RESTARTED.contains(&pod.status.reason.as_str())
            && !containers::of_step(pod).unwrap_or_default().iter().any(has_started)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_forms_of_the_config_map_say_the_same() {
        let read = |data| Controller::read(&json!({"data": data}));
        let whole = read(json!({"config": "instanceID: a\nworkflowDefaults:\n  spec: {retryStrategy: {limit: 2}}\n"}));
        let apart = read(json!({"instanceID": "a", "workflowDefaults": "spec:\n  retryStrategy: {limit: 2}\n"}));
        assert_eq!(whole, apart);
        assert_eq!(apart.unwrap().default_spec()["retryStrategy"]["limit"], 2);
        assert_eq!(read(json!(null)), Ok(Controller::default()));
        assert_eq!(read(json!({"config": ""})), Ok(Controller::default()));
        assert_eq!(read(json!({"workflowDefaults": "a: [b"})).unwrap_err().field, "data.workflowDefaults");
    }
}
