//! Why an attempt failed, as fields. Its JSON form is a storage format: fields may only be added.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::kube::lenient::is_default;
use crate::domain::signatures::{Signature, Statement};
use crate::domain::text::excerpt;
use crate::domain::time::show_duration;
use crate::domain::{Cause, Fault};

/// The names of the rules that other code asks about.
pub(super) const NO_EVIDENCE: &str = "no-evidence";
pub(super) const RETRIED: &str = "retried";
pub(super) const GPU_FAULT: &str = "gpu-fault";
pub const HOST_SIGNAL: &str = "host-signal";
pub const DELETED: &str = "deleted";
pub const HANG: &str = "hang";

/// The annotation in which retryd says why it ended a running pod.
pub const ENDED_AS_HUNG: &str = "retryd/hung";

/// It prints as a sentence without its full stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    pub fault: Fault,
    /// The name of the classifier's rule that matched.
    pub rule: Cow<'static, str>,
    /// What was seen, in retryd's words.
    pub summary: String,
    /// Both ends of the message that showed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quote: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub qualifiers: Vec<Qualifier>,
    /// No signature knew the quoted message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unrecognised: bool,
    /// It shows that the spec is wrong wherever it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_proof: bool,
}

/// Something more that bears on the cause or the fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Qualifier {
    BeforeDisruption,
    KeepsCrashing,
    Lasted(Duration),
    FaultGivenByEngine,
    /// The same rank of its gang failed so on another host, which clears both hosts.
    FollowsItsRank,
    OnAQuarantinedHost,
}

impl Finding {
    pub fn new(cause: Cause, summary: impl Into<String>) -> Self {
        Self {
            cause,
            fault: cause.usual_fault(),
            rule: "".into(),
            summary: summary.into(),
            quote: String::new(),
            qualifiers: Vec::new(),
            unrecognised: false,
            is_proof: false,
        }
    }

    /// A finding that quotes Kubernetes' own message, if there is one.
    pub fn quoting(cause: Cause, summary: &str, message: &str) -> Self {
        let message = if is_bookkeeping(message) { "" } else { message };
        Self { quote: excerpt(message), ..Self::new(cause, summary) }
    }

    /// What is likeliest, for a message that no signature knows.
    pub(super) fn guessing(cause: Cause, summary: &str, message: &str) -> Self {
        Self {
            unrecognised: !message.trim().is_empty() && !is_bookkeeping(message),
            ..Self::quoting(cause, summary, message)
        }
    }

    pub(super) fn of(signature: &Signature, statement: Statement<'_>) -> Self {
        let summary = signature
            .summary
            .replace("{code}", &statement.exit_code.map_or("unknown".into(), |code| code.to_string()))
            .replace("{reason}", &excerpt(statement.reason))
            .replace("{who}", &who(statement.container));
        let make = if signature.is_a_guess { Self::guessing } else { Self::quoting };
        Self {
            fault: signature.fault,
            is_proof: signature.built_in.proof.is_some(),
            rule: if signature.built_in.hardware { GPU_FAULT } else { "" }.into(),
            ..make(signature.cause, &summary, statement.message)
        }
    }

    /// It looks as if no retry could mend it, which only another attempt can show.
    pub fn is_a_suspicion(&self) -> bool {
        self.cause.is_hopeless(self.fault) && !self.is_proof
    }

    /// Whether two attempts complain of the same, apart from the names and numbers that differ between pods. A quote's
    /// beginning also differs with the stage of the kubelet's back-off.
    pub fn repeats(&self, other: &Self) -> bool {
        const LAST_WORDS: usize = 6;
        fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
            text.split([' ', '/', ':', '"'])
                .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        }
        self.cause == other.cause
            && words(&self.summary).eq(words(&other.summary))
            && words(&self.quote).rev().take(LAST_WORDS).eq(words(&other.quote).rev().take(LAST_WORDS))
    }

    /// The hardware or the host's own agent has spoken, so no other pod's success is needed to believe it.
    pub fn is_of_hardware(&self) -> bool {
        self.cause == Cause::HostFault && [GPU_FAULT, HOST_SIGNAL].contains(&&*self.rule)
    }

    pub fn by_rule(self, name: &'static str) -> Self {
        Self { rule: name.into(), ..self }
    }

    /// With the fault that the engine gave, if it gave one.
    pub fn on_the_word_of(self, engines: Option<Fault>) -> Self {
        match engines.filter(|fault| *fault != self.fault) {
            Some(fault) => Self { fault, ..self }.qualified(Qualifier::FaultGivenByEngine),
            None => self,
        }
    }

    pub fn qualified(mut self, qualifier: Qualifier) -> Self {
        self.qualifiers.push(qualifier);
        self
    }
}

/// Tekton keeps its record of a step where the step's error would be.
pub(super) fn is_bookkeeping(message: &str) -> bool {
    message.trim_start().starts_with(r#"[{"key":"#)
}

/// The subject of a sentence about a container, whose name is empty if the report had no pod.
pub(super) fn who(container: &str) -> String {
    if container.is_empty() { "The step".into() } else { format!("Container {}", excerpt(container)) }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        if !self.quote.is_empty() {
            write!(f, ": \"{}\"", self.quote)?;
        }
        self.qualifiers.iter().try_for_each(|qualifier| match qualifier {
            Qualifier::BeforeDisruption => f.write_str(", well before the pod was disrupted"),
            Qualifier::FollowsItsRank => f.write_str(", as that rank did on another host"),
            Qualifier::OnAQuarantinedHost => f.write_str(", on a host that is quarantined"),
            Qualifier::KeepsCrashing => f.write_str(", and keeps crashing"),
            Qualifier::Lasted(time) => write!(f, " (for {})", show_duration(*time)),
            Qualifier::FaultGivenByEngine => write!(f, "; the engine calls it a {} fault", self.fault),
        })
    }
}
