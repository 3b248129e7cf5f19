//! A RetryPolicy, which is retryd's own resource, and a Namespace.

use compact_str::CompactString;
use serde_json::Value;

use super::Meta;

object! {
    pub struct RetryPolicy {
        pub kind: CompactString,
        pub metadata: Meta,
        pub spec: Option<Box<Value>>,
        pub status: RetryPolicyStatus,
    }

    pub struct RetryPolicyStatus {
        pub observed_generation: i64,
        pub conditions: Vec<super::Condition>,
    }

    pub struct Namespace {
        pub kind: CompactString,
        pub metadata: Meta,
    }
}

impl RetryPolicy {
    /// Without the copy of itself that kubectl leaves in an annotation.
    pub fn slim(mut self) -> Self {
        self.metadata.keep_only_marks_and("");
        self
    }
}
