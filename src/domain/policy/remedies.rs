//! The settings for changes to a pod beyond its host.

use std::time::Duration;

use super::Field;
use crate::domain::time::minutes;
use crate::domain::verdict::vocabulary;
use crate::domain::{Invalid, Quantity};

vocabulary! {
    When {
        Never = 1 "NEVER",
        AfterFailure = 2 "AFTER_FAILURE",
        Always = 3 "ALWAYS",
    }
}

impl When {
    pub fn is_due(self, has_failed_so: bool) -> bool {
        self == Self::Always || (self == Self::AfterFailure && has_failed_so)
    }
}

#[derive(Clone, Debug)]
pub struct Remedies {
    pub tighten_tolerations: When,
    pub protect_from_eviction: When,
    pub leave_dead_host_after: Duration,
    pub memory: Option<MemoryGrowth>,
    /// 0 for never.
    pub leave_spot_after: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryGrowth {
    pub factor: f64,
    pub max: Option<Quantity>,
}

impl Default for Remedies {
    fn default() -> Self {
        Self {
            tighten_tolerations: When::AfterFailure,
            protect_from_eviction: When::AfterFailure,
            leave_dead_host_after: minutes(2),
            memory: None,
            leave_spot_after: 0,
        }
    }
}

impl Remedies {
    pub(super) fn overlay(&mut self, field: &Field<'_>) -> Result<(), Invalid> {
        field.only(&[
            "tighten_tolerations",
            "protect_from_eviction",
            "leave_dead_host_after",
            "memory",
            "leave_spot_after",
        ])?;
        field.set("tighten_tolerations", &mut self.tighten_tolerations, |f| f.word("WHEN_"))?;
        field.set("protect_from_eviction", &mut self.protect_from_eviction, |f| f.word("WHEN_"))?;
        field.set("leave_dead_host_after", &mut self.leave_dead_host_after, Field::duration)?;
        field.set("leave_spot_after", &mut self.leave_spot_after, Field::count)?;
        let mut growth = self.memory.unwrap_or(MemoryGrowth { factor: 2.0, max: None });
        field.set("memory", &mut self.memory, |memory| {
            memory.only(&["factor", "max"])?;
            memory.set("factor", &mut growth.factor, |f| f.number(1.0..=100.0))?;
            memory.set("max", &mut growth.max, |f| f.quantity().map(Some))?;
            Ok(Some(growth))
        })
    }
}
