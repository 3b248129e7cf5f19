//! What all objects share: metadata, conditions, and the API server's rules for names.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use jiff::Timestamp;

use super::StringMap;

/// What the keys of retryd's own labels and annotations start with.
pub const MARK_PREFIX: &str = "retryd/";
/// The annotation in which retryd keeps the account of a Job or a Workflow. It is no mark for their pods.
pub const REFUNDS: &str = "retryd/refunds";

object! {
    pub struct Meta {
        pub name: String,
        pub generate_name: String,
        pub namespace: String,
        pub uid: String,
        pub resource_version: String,
        pub generation: i64,
        pub labels: StringMap,
        pub annotations: StringMap,
        pub owner_references: Vec<Owner>,
        pub finalizers: Vec<CompactString>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub deletion_grace_period_seconds: i64,
    }

    pub struct Owner {
        pub api_version: CompactString,
        pub kind: CompactString,
        pub name: String,
        pub uid: String,
        pub controller: bool,
    }

    pub struct Condition {
        pub r#type: CompactString,
        pub status: super::Scalar,
        pub reason: CompactString,
        pub message: String,
        pub last_transition_time: Option<Timestamp>,
    }
}

/// Written `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl FromStr for ObjectName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/').filter(|(namespace, name)| is_dns_name(namespace) && is_dns_name(name));
        let (namespace, name) = parts.ok_or("write NAMESPACE/NAME")?;
        Ok(Self { namespace: namespace.into(), name: name.into() })
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The status that a rule asks of a condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum ConditionStatus {
    #[default]
    True,
    False,
    Unknown,
}

impl ConditionStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

impl Meta {
    /// The owner of this kind in this API group.
    pub fn owner(&self, group: &str, kind: &str) -> Option<&Owner> {
        self.owner_references
            .iter()
            .find(|owner| owner.kind.eq_ignore_ascii_case(kind) && owner.api_version.split('/').next() == Some(group))
    }

    /// An annotation or, failing that, a label.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).or(self.labels.get(key)).filter(|value| !value.is_empty())
    }

    /// For an owner of which many are kept: drops all but its name, retryd's marks and this label.
    pub(super) fn keep_only_marks_and(&mut self, label: &str) {
        self.annotations.retain(|key, _| key.starts_with(MARK_PREFIX));
        self.labels.retain(|key, _| key.starts_with(MARK_PREFIX) || key == label);
        self.owner_references = Vec::new();
        self.finalizers = Vec::new();
    }

    /// A pod's metadata with those of this owner's marks that it does not set itself; `None` if there are none.
    pub fn marks_on(&self, pod: &Self) -> Option<Self> {
        let is_inherited =
            |(key, _): &(&str, &str)| key.starts_with(MARK_PREFIX) && *key != REFUNDS && pod.tag(key).is_none();
        let mut marks = self.labels.iter().chain(self.annotations.iter()).filter(is_inherited).peekable();
        marks.peek()?;
        Some(Self { annotations: pod.annotations.iter().chain(marks).collect(), ..pod.clone() })
    }
}

impl Condition {
    /// Ignores case, because an unquoted `True` in YAML arrives as a boolean.
    pub fn is(&self, status: &str) -> bool {
        self.status.eq_ignore_ascii_case(status)
    }

    /// Kueue has conditions of its own, and Volcano uses a reason.
    pub fn tells_of_a_disruption(&self) -> bool {
        match self.r#type.as_str() {
            "DisruptionTarget" | "TerminationTarget" | "TerminatedByKueue" | "KueueFailureRecovery" => self.is("True"),
            "Ready" => self.reason == "Evict",
            _ => false,
        }
    }
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_."))
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_name) && !name.is_empty() && is_label_value(name)
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

fn is_word(text: &str, edge: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || inner.contains(c))
}
