//! The workloads to look at before enforcing: those that it would rerun, end early, or be unable to help.

use crate::domain::history::{Attempt, Effect};

/// One workload's advice with one effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Preview {
    pub effect: Effect,
    pub namespace: String,
    pub workload: String,
    pub failures: u64,
    /// For the latest of them.
    pub why: String,
}

impl Preview {
    /// The riskiest first.
    pub const EFFECTS: [Effect; 3] = [Effect::EndedEarly, Effect::Saved, Effect::LeftAlone];

    pub fn explain(&mut self, latest: &Attempt) {
        let Some(failure) = &latest.answer.failure else { return };
        let why = match self.effect {
            Effect::LeftAlone => &latest.answer.bearing.left_alone,
            Effect::EndedEarly if failure.spared_retries => "no retry could mend it",
            Effect::EndedEarly => "its policy or its marks say to stop",
            _ if latest.observation.work_had_not_begun => "its work had not begun",
            _ => "its work may have begun, and it allows a retry",
        };
        self.why = format!("{}: {why}.", failure.cause);
    }

    /// What enforcing would do to a workload with this effect.
    pub fn verb(effect: Effect) -> &'static str {
        match effect {
            Effect::EndedEarly => "end early",
            Effect::LeftAlone => "leave alone",
            _ => "rerun free",
        }
    }
}
