//! What plain failures have in common when they share a cause. Its JSON form is a storage format.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::observe::{Finding, Observation};
use crate::domain::text::{cut, excerpt};
use crate::domain::time::minutes;

/// Long enough for a client's usual time-outs.
const QUICK: Duration = minutes(2);
const MAX_SHAPE_BYTES: usize = 200;
const GAP: &str = "…";
/// Engines say this much of any failure.
const EMPTY_WORDS: [&str; 12] = [
    "error",
    "failed",
    "exit",
    "exited",
    "code",
    "status",
    "with",
    "main",
    "command",
    "container",
    "step",
    "terminated",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    /// The message's shape.
    Message(String),
    /// An early end with this exit code, and no message that says more.
    QuickExit(Option<i32>),
}

impl Symptom {
    /// `None` for a success, and for a failure that came late and said nothing.
    pub fn of(observation: &Observation) -> Option<Self> {
        let shape = shape(telling_line(observation, observation.finding.as_ref()?));
        let mut words = shape.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        if words.any(|word| EMPTY_WORDS.iter().all(|empty| !empty.eq_ignore_ascii_case(word))) {
            return Some(Self::Message(shape));
        }
        (observation.run_time() <= QUICK).then_some(Self::QuickExit(observation.pod.exit_code))
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(shape) => write!(f, "with \"{shape}\""),
            Self::QuickExit(Some(code)) => write!(f, "soon after they start, with exit code {code}"),
            Self::QuickExit(None) => f.write_str("soon after they start"),
        }
    }
}

/// A traceback or a log ends with its error. The quote is only a beginning, but all there is of an Event's message.
pub fn telling_line<'a>(observation: &'a Observation, finding: &'a Finding) -> &'a str {
    let message = observation.pod.message.trim();
    if excerpt(message) == finding.quote { message.lines().last().unwrap_or_default() } else { &finding.quote }
}

/// The message with `…` for its names and numbers.
pub fn shape(message: &str) -> String {
    let is_of_a_name = |c: char| c.is_ascii_digit() || matches!(c, '/' | '-' | '_' | '@' | '=');
    let varies = |word: &str| word.contains(is_of_a_name) || word.starts_with(['"', '\'']);
    let mut words: Vec<_> = message.split_whitespace().map(|word| if varies(word) { GAP } else { word }).collect();
    words.dedup_by(|a, b| *a == GAP && *b == GAP);
    excerpt(cut(&words.join(" "), MAX_SHAPE_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::testing::{NOON, crashed};

    fn symptom(message: &str, seconds: u64) -> Option<Symptom> {
        Symptom::of(&crashed("w", "h1", message, seconds).observe(NOON).observation)
    }

    #[test]
    fn names_and_numbers_do_not_tell_messages_apart() {
        let first = symptom("Traceback:\ncannot reach orders-db at 10.0.0.7:5432 as 'ann': refused", 3000);
        assert_eq!(first, symptom("cannot reach user_db at 10.0.3.1:5432 as \"bob\": refused", 1));
        assert_eq!(first, Some(Symptom::Message("cannot reach … at … as … refused".into())));
        assert_ne!(first, symptom("cannot parse orders-db at 10.0.0.7:5432 as 'ann': refused", 1));
    }

    #[test]
    fn what_engines_say_of_every_failure_is_no_message() {
        for message in ["", "main: Error (exit code 1)", "exit status 1", "command terminated with exit code 1"] {
            assert_eq!(symptom(message, 120), Some(Symptom::QuickExit(Some(1))), "{message}");
            assert_eq!(symptom(message, 121), None, "{message}");
        }
    }
}
