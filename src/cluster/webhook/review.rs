//! An admission review as far as retryd reads it, and what became of one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use json_patch::Patch;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::cluster::effects::NotWritten;
use crate::domain::Invalid;
use crate::domain::kube::View;
use crate::domain::policy::Policy;
use crate::service::Error;

/// A dry run with this annotation is refused with that answer, which shows its sender that the webhook was reached.
pub const PROBE: &str = "retryd/probe";
pub const PROBE_ANSWER: &str = "retryd has seen this probe";

/// Its objects stay text, since most reviews need only a narrow view of one of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Review<'a> {
    uid: String,
    pub operation: String,
    pub sub_resource: String,
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

/// What became of a review. Unless it is `Held` or `Probed`, the request is allowed.
#[derive(Debug)]
pub(super) enum Outcome {
    Patched(Patch),
    /// Any patch only says what would change.
    Observed(Option<Patch>),
    /// The pod's Job was paid for it.
    Refunded,
    Unchanged,
    /// It is refused for now, with this message.
    Held(String),
    /// It is left as it is, and its creator is told why.
    BadMarks(Vec<String>),
    /// Something after this webhook refuses the workflow's patched pods.
    PatchRefused,
    Probed,
    Ignored,
    Unreadable,
    NotLoaded,
    DatabaseDown,
    OwnerNotWritten,
    TimedOut,
    Overloaded,
}

impl<'a> Review<'a> {
    pub(super) fn read(body: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            request: Review<'a>,
        }
        serde_json::from_slice::<Envelope<'a>>(body).ok().map(|envelope| envelope.request)
    }

    pub(super) fn is_a_probe(&self) -> bool {
        self.dry_run && self.json().is_ok_and(|object| object["metadata"]["annotations"][PROBE].is_string())
    }

    pub(super) fn object<T: View>(&self) -> Result<T, Invalid> {
        T::from_text(self.object.map_or("null", RawValue::get))
    }

    pub(super) fn old_object<T: View>(&self) -> Result<T, Invalid> {
        T::from_text(self.old_object.map_or("{}", RawValue::get))
    }

    /// The whole object, to make a patch of.
    pub(super) fn json(&self) -> Result<Value, Outcome> {
        serde_json::from_str(self.object.ok_or(Outcome::Unreadable)?.get()).map_err(|_| Outcome::Unreadable)
    }

    pub(super) fn old_json(&self) -> Result<Value, Outcome> {
        serde_json::from_str(self.old_object.ok_or(Outcome::Unreadable)?.get()).map_err(|_| Outcome::Unreadable)
    }

    pub(super) fn answer(&self, outcome: Outcome) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": true});
        match outcome {
            Outcome::Patched(patch) | Outcome::Observed(Some(patch)) => {
                response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
                response["patchType"] = "JSONPatch".into();
            }
            Outcome::BadMarks(warnings) => response["warnings"] = warnings.into(),
            Outcome::Held(message) => {
                response["allowed"] = false.into();
                response["status"] = json!({"code": 429, "reason": "TooManyRequests", "message": message});
            }
            Outcome::Probed => {
                response["allowed"] = false.into();
                response["status"] = json!({"code": 400, "message": PROBE_ANSWER});
            }
            _ => {}
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Outcome {
    pub(super) fn of_change(before: &Value, after: &Value) -> Self {
        if before == after { Self::Unchanged } else { Self::Patched(json_patch::diff(before, after)) }
    }

    /// `None` if all the marks can be read.
    pub(super) fn of_bad_marks(policy: &Policy) -> Option<Self> {
        let warning = |mark| format!("{mark}. Until then retryd leaves this workload alone.").replace("?.", "?");
        let warnings: Vec<_> = policy.bad_marks().map(warning).collect();
        (!warnings.is_empty()).then_some(Self::BadMarks(warnings))
    }

    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Patched(_) => "patched",
            Self::Observed(_) => "observed",
            Self::Refunded => "refunded",
            Self::Unchanged => "unchanged",
            Self::Held(_) => "held",
            Self::BadMarks(_) => "bad_marks",
            Self::PatchRefused => "patch_refused",
            Self::Probed => "probed",
            Self::Ignored => "ignored",
            Self::Unreadable => "unreadable",
            Self::NotLoaded => "not_loaded",
            Self::DatabaseDown => "database_down",
            Self::OwnerNotWritten => "owner_not_written",
            Self::TimedOut => "timed_out",
            Self::Overloaded => "overloaded",
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Invalid(_)) { Self::Unreadable } else { Self::DatabaseDown }
    }
}

impl From<Invalid> for Outcome {
    fn from(_: Invalid) -> Self {
        Self::Unreadable
    }
}

impl From<NotWritten> for Outcome {
    fn from(_: NotWritten) -> Self {
        Self::OwnerNotWritten
    }
}
