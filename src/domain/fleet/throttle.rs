//! A token bucket for each workload that turns a flood of retries into delays.
//!
//! Its whole state is the instant at which it will be full again, so replicas share it with one atomic update.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::Cause;
use crate::domain::time::{after, elapsed, minutes, scale};

#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    pub burst: u32,
    /// The time in which one token comes back.
    pub interval: Duration,
    pub max_wait: Duration,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { burst: 20, interval: Duration::from_secs(10), max_wait: minutes(15) }
    }
}

impl Throttle {
    /// The short wait of a retry that takes no token, because it says nothing of the workload's health.
    pub fn exemption(cause: Cause, draw: f64) -> Option<Duration> {
        matches!(cause, Cause::Preempted | Cause::HostShutdown).then(|| scale(Duration::from_secs(30), draw))
    }

    /// A token may be taken only if the bucket is then full by this time, which keeps waits under `max_wait`.
    pub fn latest_full(&self, now: Timestamp) -> Timestamp {
        after(now, self.depth().saturating_add(self.max_wait))
    }

    /// `full_at` is the state after taking a token, or `None` if none could be taken. Those waits are spread, since
    /// one fixed value would rebuild the herd.
    pub fn wait(&self, full_at: Option<Timestamp>, now: Timestamp, draw: f64) -> Duration {
        full_at.map_or_else(
            || scale(self.max_wait, 0.5 + draw / 2.0),
            |full_at| elapsed(now, full_at).saturating_sub(self.depth()),
        )
    }

    /// What a success gives back: a fifth of a token.
    pub fn refund(&self) -> Duration {
        self.interval / 5
    }

    fn depth(&self) -> Duration {
        scale(self.interval, self.burst.into())
    }
}
