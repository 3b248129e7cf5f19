//! Fresh budgets for a step that gave up. Nothing is deleted: a correction of its last record notes what had been
//! spent, and later tallies of that run leave this out.
//!
//! Its JSON form is a storage format: fields may be added with a default, and never renamed or removed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attempt, Budget, History};
use crate::domain::Verdict;
use crate::domain::text::excerpt;
use crate::domain::time::show_time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reset {
    pub actor: String,
    pub reason: String,
    pub time: Timestamp,
    pub(super) spent: Spent,
}

/// The parts of a [`super::Tally`] that are forgiven.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spent {
    pub user: u32,
    pub system: u32,
    pub failures: u32,
    pub stranded: u32,
    pub wasted: Duration,
    pub stored: Vec<(Budget, u32)>,
    pub granted: Vec<(Budget, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResetRefusal {
    #[error("node: the step has no stored attempt; check its path, workflow, namespace and cluster")]
    NoAttempt,
    #[error("node: the step has not given up, since its last verdict is {0}; reset it once it has")]
    NotGivenUp(Verdict),
}

impl History {
    /// The node's last attempt with a reset. It takes the next slot, unless it has had one already.
    pub fn with_fresh_budgets(&self, actor: &str, reason: &str, time: Timestamp) -> Result<Attempt, ResetRefusal> {
        let mut last = Attempt::clone(self.run(self.latest_run()).next_back().ok_or(ResetRefusal::NoAttempt)?);
        if last.answer.verdict != Verdict::GiveUp {
            return Err(ResetRefusal::NotGivenUp(last.answer.verdict));
        }
        if last.answer.reset.is_none() {
            let spent = self.latest_tally().all_spent();
            last.answer.reset = Some(Reset { actor: actor.into(), reason: excerpt(reason), time, spent }.into());
            last.seq = self.next_seq();
        }
        Ok(last)
    }

    /// The run's attempts since its last reset, newest first.
    pub fn since_the_reset(&self, run: i64) -> impl Iterator<Item = &Attempt> + Clone {
        self.run(run).rev().map(AsRef::as_ref).take_while(|attempt| attempt.answer.reset.is_none())
    }

    /// The latest that came before the attempt whose `first_seq` is `position`.
    pub fn reset_before(&self, run: i64, position: u32) -> Option<&Reset> {
        self.run(run)
            .rev()
            .filter(|earlier| earlier.first_seq < position)
            .find_map(|earlier| earlier.answer.reset.as_deref())
    }
}

/// The sentence for history.
pub fn describe_reset(actor: &str, time: Timestamp, reason: &str) -> String {
    let why = if reason.is_empty() { ".".into() } else { format!(": {reason}") };
    format!("Operator {actor} gave the step fresh budgets at {}{why}", show_time(time))
}
