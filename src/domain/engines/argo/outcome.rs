//! How a Workflow ended, and the retries that each of its steps was allowed.

use serde_json::Value;

use super::split_attempts;
use crate::domain::engines::WorkflowOutcome;
use crate::domain::engines::outcome::limit_in;
use crate::domain::kube::tree::items;
use crate::domain::kube::{View, Workflow};

pub(super) fn of(workflow: &Value) -> Option<WorkflowOutcome> {
    let status = &workflow["status"];
    // With a reference to a template, the spec that ran is in the status.
    let spec = Some(&status["storedWorkflowTemplateSpec"]).filter(|spec| spec.is_object()).unwrap_or(&workflow["spec"]);
    let limit_of = |owner: &Value| limit_in(&owner["retryStrategy"]["limit"]);
    let node_limit = |node: &Value| {
        let template = items(&spec["templates"]).iter().find(|template| template["name"] == node["templateName"])?;
        Some((split_attempts(node["name"].as_str()?).0, limit_of(template)?))
    };
    Some(WorkflowOutcome {
        workflow: workflow["metadata"]["uid"].as_str()?.into(),
        has_failed: (status["phase"] == "Failed" || status["phase"] == "Error")
            && workflow["spec"]["shutdown"].is_null(),
        deadline: Workflow::from_json(workflow).ok().and_then(|workflow| workflow.deadline()),
        limit: limit_of(&spec["templateDefaults"]).or(limit_of(spec)),
        node_limits: status["nodes"]
            .as_object()
            .into_iter()
            .flat_map(|nodes| nodes.values())
            .filter_map(node_limit)
            .collect(),
        ..WorkflowOutcome::default()
    })
}
