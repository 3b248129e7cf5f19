//! How long a retry waits.

use std::time::Duration;

use super::Field;
use crate::domain::Invalid;
use crate::domain::time::{minutes, scale, show_duration};

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    initial: Duration,
    factor: f64,
    max: Duration,
    jitter: f64,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: Duration::from_secs(5), factor: 2.0, max: minutes(10), jitter: 0.2 }
    }
}

impl Backoff {
    /// The wait after a budget's `failures`th failure. Jitter only shortens it, so that `max` holds and waits that
    /// have reached it still differ.
    pub fn wait(&self, failures: u32, draw: f64) -> Duration {
        let grown = scale(self.initial, self.factor.powf(failures.saturating_sub(1).into())).min(self.max);
        let jitter = scale(grown, self.jitter * draw);
        grown.saturating_sub(Duration::from_millis(jitter.as_millis() as u64))
    }

    pub(super) fn overlaid(mut self, field: &Field<'_>) -> Result<Self, Invalid> {
        field.only(&["initial", "factor", "max", "jitter"])?;
        field.set("initial", &mut self.initial, Field::duration)?;
        field.set("factor", &mut self.factor, |f| f.number(1.0..=1000.0))?;
        field.set("max", &mut self.max, Field::duration)?;
        field.set("jitter", &mut self.jitter, |f| f.number(0.0..=1.0))?;
        // An inherited value gives way to a stated one; two stated ones must agree.
        match (field.get("initial"), field.get("max")) {
            (Some(_), Some(max)) if self.max < self.initial => {
                let initial = show_duration(self.initial);
                return Err(max.wrong(&format!("that is below initial ({initial}), so raise max or lower initial")));
            }
            (Some(_), None) => self.max = self.max.max(self.initial),
            _ => {}
        }
        Ok(self)
    }
}
