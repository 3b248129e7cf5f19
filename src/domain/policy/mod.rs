//! What a platform team or a caller can set.
//!
//! Each group of settings has two structs in one file. `…Settings` is what may be written: it defines the reader and
//! the schema, and its doc comments are the schema's descriptions. The other holds the values in force, and `overlay`
//! puts the first on top of it. A [`Policy`] can be made in no other way, so it is valid by construction.

mod backoff;
mod catalog;
mod caveats;
mod ceilings;
mod definition;
mod destinations;
mod job_labels;
mod marks;
mod placement;
mod remedies;
mod rules;
mod teams;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

pub use backoff::Backoff;
pub use catalog::{Catalog, schema};
pub use definition::definition;
pub use destinations::{Destination, PLACEHOLDERS};
pub use marks::marked_rerun;
pub use placement::Placement;
pub use remedies::{HangLimit, MemoryGrowth, Remedies, When};
pub use rules::{Action, Rule};
pub use teams::TeamPolicies;

use self::backoff::BackoffSettings;
use self::job_labels::JobLabels;
use self::placement::PlacementSettings;
use self::remedies::RemediesSettings;
use self::rules::RuleSettings;
use super::engines::{self, Limits, Rules};
use super::kube::MARK_PREFIX;
use super::observe::Grace;
use super::settings::{Count, Field, Interval, Named};
use super::signatures::{HostSignals, Signatures};
use super::throttle::Throttle;
use super::{Invalid, Quantity, Rerun, WebhookMode};

const DEFAULT_LIMITS: Limits = Limits { user: Some(3), system: Some(10) };

/// How failures are retried and retries are placed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PolicySettings {
    /// Retries for the user's failures. Default 3.
    user_limit: Option<Count>,
    /// Retries for the system's failures. Default 10.
    system_limit: Option<Count>,
    /// Whether work that may have begun is run again. Default: IF_ALLOWED under stamps and Airflow, otherwise ALWAYS.
    rerun: Option<Named<Rerun>>,
    backoff: Option<BackoffSettings>,
    grace: Option<GraceSettings>,
    /// Tried in order; the first match wins.
    #[serde(default)]
    #[schemars(length(max = rules::MAX_RULES))]
    rules: Vec<RuleSettings>,
    /// No retry starts later than this after the run began.
    deadline: Option<Interval>,
    /// The most that a run's failed attempts may run in all.
    max_wasted_time: Option<Interval>,
    throttle: Option<ThrottleSettings>,
    placement: Option<PlacementSettings>,
    remedies: Option<RemediesSettings>,
    /// The destinations to tell when a step finally fails.
    notify: Option<Vec<String>>,
    /// Whether the webhook changes this policy's pods. Default: as --webhook-mode says.
    webhook_mode: Option<Named<WebhookMode>>,
    /// The only namespaces that may choose this policy by name, or "*" for all.
    namespaces: Option<Vec<String>>,
}

/// How long an unfinished pod may have a problem.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GraceSettings {
    /// Default 5m.
    stuck: Option<Interval>,
    /// Default: no limit.
    unschedulable: Option<Interval>,
}

/// Delays a flood of one workload's retries.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThrottleSettings {
    /// Default 20.
    burst: Option<Count>,
    /// Default 10s.
    interval: Option<Interval>,
    /// Default 15m.
    max_wait: Option<Interval>,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Empty unless it comes from the policy file or from a RetryPolicy.
    pub name: String,
    /// Tells a RetryPolicy's versions apart.
    pub revision: String,
    pub engine: Option<Arc<dyn Rules>>,
    /// These three are unset where the engine's own, or else the default, applies.
    pub user_limit: Option<u32>,
    pub system_limit: Option<u32>,
    pub backoff: Option<Backoff>,
    /// As the pod's mark or the policy says.
    pub rerun: Option<Rerun>,
    /// The caller's, for where neither does.
    pub default_rerun: Option<Rerun>,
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
    pub notify: Vec<String>,
    /// The operator's bound on a run's retries, over all budgets.
    pub retry_ceiling: Option<u32>,
    pub memory_ceiling: Option<Quantity>,
    /// These three are the policy file's, and hold under all its policies.
    pub signatures: Signatures,
    pub host_signals: HostSignals,
    pub steer_only_jobs: JobLabels,
    pub webhook_mode: Option<WebhookMode>,
    /// Who may choose it by name; `None` for all.
    pub namespaces: Option<Vec<String>>,
    /// The request itself set `user_limit`, so no annotation does.
    pub has_callers_limit: bool,
    /// The pod's `retryd/user-limit`, which says what its owner allows even where the request's limit holds.
    pub marked_limit: Option<u32>,
    /// Settings that are allowed but cannot be what their author meant.
    pub warnings: Vec<Invalid>,
}

impl Policy {
    /// What its compiled patterns take in memory.
    pub fn pattern_bytes(&self) -> usize {
        let of_engine = self.engine.as_ref().map_or(0, |engine| engine.pattern_bytes());
        of_engine + self.rules.iter().map(Rule::pattern_bytes).sum::<usize>()
    }

    /// The limits in force: the policy's own, its engine's, or the defaults.
    pub fn limits(&self) -> Limits {
        let base = self.engine.as_ref().map_or(DEFAULT_LIMITS, |engine| engine.limits());
        let capped = |limit: Option<u32>| limit.into_iter().chain(self.retry_ceiling).min();
        Limits { user: capped(self.user_limit.or(base.user)), system: capped(self.system_limit.or(base.system)) }
    }

    /// Whether the system's failures are charged to the user's limit too, as most engines' own rules do.
    pub fn has_one_counter(&self) -> bool {
        self.system_limit.is_none() && self.engine.as_ref().is_some_and(|engine| engine.has_one_counter())
    }

    /// Whether retryd's own reading of a failure decides which budget pays, and not an engine's rules.
    pub fn charges_by_fault(&self) -> bool {
        self.engine.is_none() || self.system_limit.is_some()
    }

    /// The pod's marks that cannot be read.
    pub fn bad_marks(&self) -> impl Iterator<Item = &Invalid> {
        self.warnings.iter().filter(|warning| warning.field.starts_with(MARK_PREFIX))
    }

    /// Puts the given settings on top. `other_keys` are those that the caller reads itself.
    fn overlay(&mut self, field: &Field<'_>, other_keys: &[&str]) -> Result<(), Invalid> {
        let engine_keys: Vec<_> = engines::policy_formats().map(|format| format.key).collect();
        let settings: PolicySettings = field.read_apart_from(&[&engine_keys, other_keys].concat())?;
        self.overlay_engine(field, &engine_keys)?;
        set_some(&mut self.user_limit, settings.user_limit);
        set_some(&mut self.system_limit, settings.system_limit);
        set_some(&mut self.rerun, settings.rerun.map(|rerun| rerun.0));
        set_some(&mut self.webhook_mode, settings.webhook_mode.map(|mode| mode.0));
        set_some(&mut self.namespaces, settings.namespaces);
        set(&mut self.notify, settings.notify);
        if let Some(backoff) = settings.backoff {
            self.backoff.get_or_insert_default().overlay(backoff, &field.at("backoff"))?;
        }
        if let Some(grace) = settings.grace {
            self.states_grace |= grace.stuck.is_some() || grace.unschedulable.is_some();
            set(&mut self.grace.stuck, grace.stuck);
            set_some(&mut self.grace.unschedulable, grace.unschedulable);
        }
        // The new rules go first, so that they win over the base's.
        let backoff = self.backoff.unwrap_or_default();
        self.rules.splice(..0, rules::compile(settings.rules, &field.at("rules"), backoff, &mut self.warnings)?);
        // 0 lifts a bound that the base has.
        set_some(&mut self.deadline, settings.deadline);
        set_some(&mut self.max_wasted_time, settings.max_wasted_time);
        self.deadline.take_if(|bound| bound.is_zero());
        self.max_wasted_time.take_if(|bound| bound.is_zero());
        if let Some(given) = settings.throttle {
            let throttle = self.throttle.get_or_insert_default();
            set(&mut throttle.burst, given.burst);
            set(&mut throttle.interval, given.interval);
            set(&mut throttle.max_wait, given.max_wait);
        }
        if let Some(placement) = settings.placement {
            self.placement.overlay(placement);
        }
        if let Some(remedies) = settings.remedies {
            self.remedies.overlay(remedies);
        }
        Ok(())
    }

    fn overlay_engine(&mut self, field: &Field<'_>, keys: &[&str]) -> Result<(), Invalid> {
        let mut given = engines::policy_formats().filter(|format| field.get(format.key).is_some());
        let Some(format) = given.next() else { return Ok(()) };
        if given.next().is_some() {
            return Err(field.invalid("names two engines", format!("keep one of {}", keys.join(", "))));
        }
        let rules = (format.read)(&field.at(format.key), &mut self.warnings)?;
        set(&mut self.placement.mode, rules.placement_mode());
        self.engine = Some(rules);
        Ok(())
    }
}

/// Overwrites a value if a setting for it was given.
fn set<T>(value: &mut T, given: Option<impl Into<T>>) {
    if let Some(given) = given {
        *value = given.into();
    }
}

fn set_some<T>(value: &mut Option<T>, given: Option<impl Into<T>>) {
    if let Some(given) = given {
        *value = Some(given.into());
    }
}
