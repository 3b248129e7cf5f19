//! What a platform team or a caller can set. A policy is valid by construction: each is read through [`Field`].

mod backoff;
mod catalog;
pub mod expression;
mod field;
mod placement;
mod remedies;
mod rule;

use std::time::Duration;

pub use backoff::Backoff;
pub use catalog::Catalog;
pub use field::Field;
pub use placement::{Mode, Placement};
pub use remedies::{MemoryGrowth, Remedies, When};
pub use rule::{Action, Rule};

use super::Invalid;
use super::classify::Grace;
use super::engine::Engine;
use super::fleet::Throttle;

pub const DEFAULT_USER_LIMIT: u32 = 3;
pub const DEFAULT_SYSTEM_LIMIT: u32 = 10;

const KEYS: &[&str] = &[
    "argo",
    "flyte",
    "job",
    "user_limit",
    "system_limit",
    "backoff",
    "grace",
    "rules",
    "deadline",
    "max_wasted_time",
    "throttle",
    "placement",
    "remedies",
];

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Empty unless it comes from the policy file.
    pub name: String,
    pub engine: Option<Engine>,
    /// These three are unset where the engine's own, or else the default, applies.
    pub user_limit: Option<u32>,
    pub system_limit: Option<u32>,
    pub backoff: Option<Backoff>,
    pub grace: Grace,
    /// Grace periods that are stated override an engine's too.
    pub states_grace: bool,
    pub rules: Vec<Rule>,
    /// From the start of a run's first attempt.
    pub deadline: Option<Duration>,
    pub max_wasted_time: Option<Duration>,
    pub throttle: Option<Throttle>,
    pub placement: Placement,
    pub remedies: Remedies,
    /// The operator's bound on a run's retries, over all budgets.
    pub retry_ceiling: Option<u32>,
    /// Settings that are allowed but cannot be what their author meant.
    pub warnings: Vec<Invalid>,
}

impl Policy {
    /// This policy with the given settings on top. `also` are keys that the caller reads itself.
    fn overlaid(mut self, field: &Field<'_>, also: &[&str]) -> Result<Self, Invalid> {
        field.only(&[KEYS, also].concat())?;
        if let Some(engine) = Engine::read(field, &mut self.warnings)? {
            engine.set_placement(&mut self.placement);
            self.engine = Some(engine);
        }
        field.set("user_limit", &mut self.user_limit, |f| f.count().map(Some))?;
        field.set("system_limit", &mut self.system_limit, |f| f.count().map(Some))?;
        let inherited = self.backoff.unwrap_or_default();
        field.set("backoff", &mut self.backoff, |f| inherited.overlaid(f).map(Some))?;
        if let Some(grace) = field.get("grace") {
            self.states_grace |= !grace.entries()?.is_empty();
            grace.only(&["stuck", "unschedulable"])?;
            grace.set("stuck", &mut self.grace.stuck, Field::duration)?;
            grace.set("unschedulable", &mut self.grace.unschedulable, |f| f.duration().map(Some))?;
        }
        // The new rules go first, so that they win over the base's.
        self.rules.splice(..0, Rule::read_all(field, self.backoff.unwrap_or_default(), &mut self.warnings)?);
        let bound = |f: &Field<'_>| f.duration().map(|limit| Some(limit).filter(|limit| !limit.is_zero()));
        field.set("deadline", &mut self.deadline, bound)?;
        field.set("max_wasted_time", &mut self.max_wasted_time, bound)?;
        let inherited = self.throttle.unwrap_or_default();
        field.set("throttle", &mut self.throttle, |f| overlaid_throttle(inherited, f).map(Some))?;
        field.optional("placement", |f| self.placement.overlay(f))?;
        field.optional("remedies", |f| self.remedies.overlay(f))?;
        Ok(self)
    }
}

fn overlaid_throttle(mut throttle: Throttle, field: &Field<'_>) -> Result<Throttle, Invalid> {
    field.only(&["burst", "interval", "max_wait"])?;
    field.set("burst", &mut throttle.burst, Field::count)?;
    field.set("interval", &mut throttle.interval, Field::duration)?;
    field.set("max_wait", &mut throttle.max_wait, Field::duration)?;
    Ok(throttle)
}
