//! A verdict as a condition on a pod, where an engine that has never heard of retryd can act on it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::history::{Answer, Budget};
use super::kube::Pod;
use super::text::{MAX_MESSAGE_BYTES, cut};
use super::{Cause, Fault, Verdict, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StampKind {
    /// The system's fault, within the system budget.
    FreeRetry,
    /// Retry if the engine's own limit allows.
    Retry,
    GiveUp,
}

/// How an unmodified engine comes to act on a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// It is set up to read the stamp, or does what the stamp says anyway, or retryd reads the stamp for it.
    Stamp,
    /// retryd changes its Job's `backoffLimit`.
    BackoffLimit,
    /// Its Argo step has a strategy that retries a marked pod.
    Marker,
    /// retryd adapts its Argo step's own strategy.
    Strategy { needs_a_marker: bool, needs_a_refund: bool },
}

pub const NO_STAMPS: &str = "its engine reads no stamps, and would have to call retryd";

/// What one pod's engine would do with each verdict, were retryd enforcing. The default is an engine that obeys all.
#[derive(Clone, Debug, Default)]
pub struct Obedience {
    pub ignored: Vec<StampKind>,
    /// A clause that says why it ignores those.
    pub why: &'static str,
    /// A rule of its own ignores the failure.
    pub is_uncounted: bool,
    /// Its limit is for several nodes together, so one node's history cannot tell when that is spent.
    pub shares_its_limit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub kind: StampKind,
    pub cause: Cause,
    pub explanation: String,
}

impl StampKind {
    pub const ALL: [Self; 3] = [Self::FreeRetry, Self::Retry, Self::GiveUp];

    /// `None` for a success.
    pub fn of(answer: &Answer) -> Option<Self> {
        let failure = answer.failure.as_ref()?;
        Some(match &failure.charged {
            _ if answer.verdict == Verdict::GiveUp => Self::GiveUp,
            Budget::System | Budget::Free => Self::FreeRetry,
            Budget::Rule(_) if failure.fault == Fault::System => Self::FreeRetry,
            Budget::User | Budget::Rule(_) => Self::Retry,
        })
    }

    /// The condition's type.
    pub fn condition(self) -> &'static str {
        match self {
            Self::FreeRetry => "retryd/FreeRetry",
            Self::Retry => "retryd/Retry",
            Self::GiveUp => "retryd/GiveUp",
        }
    }
}

impl Stamp {
    /// `None` unless the answer is to a failure: a success is never stamped.
    pub fn of_answer(answer: &Answer) -> Option<Self> {
        let failure = answer.failure.as_ref()?;
        let kind = StampKind::of(answer)?;
        Some(Self { kind, cause: failure.cause, explanation: cut(&answer.explanation, MAX_MESSAGE_BYTES).into() })
    }

    pub fn on(pod: &Pod) -> Option<Self> {
        StampKind::ALL.into_iter().find_map(|kind| {
            let condition = pod.status.condition(kind.condition(), "True")?;
            let cause = Cause::ALL.iter().copied().find(|cause| cause.name() == condition.reason)?;
            Some(Self { kind, cause, explanation: cut(&condition.message, MAX_MESSAGE_BYTES).into() })
        })
    }

    pub fn to_condition(&self, now: Timestamp) -> Value {
        json!({
            "type": self.kind.condition(),
            "status": "True",
            "reason": self.cause.name(),
            "message": self.explanation,
            "lastTransitionTime": now.strftime("%FT%TZ").to_string(),
        })
    }

    /// The engine has acted on the stamp, so history must agree with it, whatever has been learnt or changed since.
    pub fn impose_on(&self, answer: &mut Answer) {
        let agrees = StampKind::of(answer) == Some(self.kind);
        answer.explanation.clone_from(&self.explanation);
        let Some(failure) = &mut answer.failure else { return };
        if failure.cause != self.cause {
            failure.cause = self.cause;
            failure.fault = self.cause.usual_fault();
        }
        if agrees {
            return;
        }
        failure.spared_retries = false;
        answer.verdict = if self.kind == StampKind::GiveUp { Verdict::GiveUp } else { Verdict::Retry };
        match self.kind {
            StampKind::FreeRetry => {
                failure.fault = Fault::System;
                failure.charged = Budget::System;
            }
            StampKind::Retry => failure.charged = Budget::User,
            StampKind::GiveUp => {}
        }
    }
}
