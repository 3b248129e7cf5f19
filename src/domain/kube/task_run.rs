//! A Tekton TaskRun: its limit, and how each of its attempts stands.

use compact_str::CompactString;

use super::Meta;

/// The label with the UID of its PipelineRun, if it has one.
pub const PIPELINE_RUN: &str = "tekton.dev/pipelineRunUID";

object! {
    pub struct TaskRun {
        pub kind: CompactString,
        pub metadata: Meta,
        pub spec: TaskRunSpec,
        pub status: TaskRunStatus,
    }

    pub struct TaskRunSpec {
        pub retries: u32,
        pub status: CompactString,
    }

    /// Of the latest attempt, and in `retries_status` of each earlier one.
    pub struct TaskRunStatus {
        pub pod_name: CompactString,
        pub conditions: Vec<TaskRunCondition>,
        pub retries_status: Vec<TaskRunStatus>,
    }

    /// Without its message, which can be long.
    pub struct TaskRunCondition {
        pub r#type: CompactString,
        pub status: CompactString,
        pub reason: CompactString,
        pub last_transition_time: Option<jiff::Timestamp>,
    }
}

impl TaskRun {
    /// Without what nothing reads, for callers that keep many TaskRuns.
    pub fn slim(mut self) -> Self {
        self.metadata.keep_only_marks_and(PIPELINE_RUN);
        self
    }

    pub fn is_cancelled(&self) -> bool {
        self.spec.status == "TaskRunCancelled" || self.metadata.deletion_timestamp.is_some()
    }
}

impl TaskRunStatus {
    pub fn condition(&self, name: &str) -> Option<&TaskRunCondition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn has_failed(&self) -> bool {
        self.condition("Succeeded").is_some_and(|outcome| outcome.status == "False")
    }

    pub fn is_done(&self) -> bool {
        self.condition("Succeeded").is_some_and(|outcome| outcome.status != "Unknown")
    }

    pub fn is_to_be_retried(&self) -> bool {
        self.condition("Succeeded").is_some_and(|outcome| outcome.reason == "ToBeRetried")
    }
}
