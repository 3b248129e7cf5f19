//! What the checks have found.

use serde::Serialize;

use crate::domain::text::cut;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum State {
    Ok,
    Wrong,
    Unknown,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub check: &'static str,
    pub state: State,
    pub text: String,
    pub fix: Option<String>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub all: Vec<Finding>,
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::Wrong => "WRONG",
            Self::Unknown => "UNKNOWN",
        }
    }
}

impl Findings {
    pub(super) fn ok(&mut self, check: &'static str, text: impl Into<String>) {
        self.all.push(Finding { check, state: State::Ok, text: text.into(), fix: None });
    }

    pub(super) fn wrong(&mut self, check: &'static str, text: impl Into<String>, fix: impl Into<String>) {
        self.all.push(Finding { check, state: State::Wrong, text: text.into(), fix: Some(fix.into()) });
    }

    pub(super) fn unknown(&mut self, check: &'static str, text: impl Into<String>, fix: impl Into<String>) {
        self.all.push(Finding { check, state: State::Unknown, text: text.into(), fix: Some(fix.into()) });
    }

    /// A check that could not be made must not stop the others.
    pub(super) fn unless_done(&mut self, check: &'static str, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            let text = format!("It could not be checked ({})", cut(&error.to_string(), 400));
            self.unknown(check, text, "run this again as an administrator of the cluster");
        }
    }
}
