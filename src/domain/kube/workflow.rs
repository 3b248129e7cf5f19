//! An Argo Workflow: its marks, and whether it is still going. Its templates and nodes are not kept.

use std::time::Duration;

use compact_str::CompactString;
use jiff::Timestamp;

use super::{Meta, RetryStrategy};
use crate::domain::time::after;

/// The label that says which of several controllers runs it.
const INSTANCE: &str = "workflows.argoproj.io/controller-instanceid";

object! {
    pub struct Workflow {
        pub kind: CompactString,
        pub metadata: Meta,
        pub spec: WorkflowSpec,
        pub status: WorkflowStatus,
    }

    pub struct WorkflowSpec {
        pub shutdown: CompactString,
        pub active_deadline_seconds: Option<u64>,
        pub retry_strategy: Option<Box<RetryStrategy>>,
    }

    pub struct WorkflowStatus {
        pub phase: CompactString,
        pub started_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
        pub stored_workflow_template_spec: Option<Box<WorkflowSpec>>,
    }
}

impl Workflow {
    /// Without what nothing reads, for callers that keep many Workflows.
    pub fn slim(mut self) -> Self {
        self.metadata.keep_only_marks_and(INSTANCE);
        self
    }

    /// With `workflowTemplateRef`, the spec that runs is in the status.
    pub fn running_spec(&self) -> &WorkflowSpec {
        self.status.stored_workflow_template_spec.as_deref().unwrap_or(&self.spec)
    }

    pub fn instance(&self) -> &str {
        self.metadata.labels.get(INSTANCE).unwrap_or_default()
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        Some(after(self.status.started_at?, Duration::from_secs(self.running_spec().active_deadline_seconds?)))
    }

    /// Whether a stop, or the workflow's deletion, ends this pod. A plain stop spares the exit handlers.
    pub fn stops(&self, pod: &Meta) -> bool {
        let is_spared = self.spec.shutdown == "Stop" && pod.labels.get("workflows.argoproj.io/on-exit").is_some();
        self.metadata.deletion_timestamp.is_some() || (!self.spec.shutdown.is_empty() && !is_spared)
    }

    /// Argo retries no step from then on, not even an exit handler.
    pub fn is_ending(&self, now: Timestamp) -> bool {
        !self.spec.shutdown.is_empty()
            || self.metadata.deletion_timestamp.is_some()
            || self.deadline().is_some_and(|deadline| deadline <= now)
    }
}
