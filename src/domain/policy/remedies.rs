//! The settings for changes to a pod beyond its host.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{set, set_some};
use crate::domain::Quantity;
use crate::domain::settings::{Count, Interval, Named, Number, Size};
use crate::domain::time::minutes;
use crate::domain::vocabulary::vocabulary;

vocabulary! {
    When "WHEN_" {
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

/// Other changes to a retry's pod.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RemediesSettings {
    /// Make the pod leave a dead host. Default AFTER_FAILURE.
    tighten_tolerations: Option<Named<When>>,
    /// Ask autoscalers to keep the pod's host. Default AFTER_FAILURE.
    protect_from_eviction: Option<Named<When>>,
    /// What a tightened toleration allows. Default 2m.
    leave_dead_host_after: Option<Interval>,
    memory: Option<MemorySettings>,
    /// Attempts lost with spot hosts before a steady host is required. Default 0, never.
    leave_spot_after: Option<Count>,
    /// Keep a failed container's last log lines as its message, which retryd stores. Default NEVER.
    keep_log_tail: Option<Named<When>>,
    end_hangs: Option<HangSettings>,
}

/// End and retry a step that has run far longer than its workload ever took to pass.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HangSettings {
    /// How many times the longest earlier run. Default 3.
    factor: Option<Number<1, 1000>>,
    /// No step is ended sooner. Default 10m.
    min_run_time: Option<Interval>,
}

/// More memory after an OOM kill.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemorySettings {
    /// Default 2.
    factor: Option<Number<1, 100>>,
    /// The most to give.
    max: Option<Size>,
}

#[derive(Clone, Debug)]
pub struct Remedies {
    pub tighten_tolerations: When,
    pub protect_from_eviction: When,
    pub leave_dead_host_after: Duration,
    pub memory: Option<MemoryGrowth>,
    /// 0 for never.
    pub leave_spot_after: u32,
    pub keep_log_tail: When,
    pub end_hangs: Option<HangLimit>,
}

#[derive(Clone, Copy, Debug)]
pub struct HangLimit {
    pub factor: f64,
    pub min_run_time: Duration,
}

impl Default for HangLimit {
    fn default() -> Self {
        Self { factor: 3.0, min_run_time: minutes(10) }
    }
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
            keep_log_tail: When::Never,
            end_hangs: None,
        }
    }
}

impl Remedies {
    pub(super) fn overlay(&mut self, settings: RemediesSettings) {
        set(&mut self.tighten_tolerations, settings.tighten_tolerations.map(|when| when.0));
        set(&mut self.protect_from_eviction, settings.protect_from_eviction.map(|when| when.0));
        set(&mut self.leave_dead_host_after, settings.leave_dead_host_after);
        set(&mut self.leave_spot_after, settings.leave_spot_after);
        set(&mut self.keep_log_tail, settings.keep_log_tail.map(|when| when.0));
        if let Some(given) = settings.end_hangs {
            let limit = self.end_hangs.get_or_insert_default();
            set(&mut limit.factor, given.factor.map(|factor| factor.0));
            set(&mut limit.min_run_time, given.min_run_time);
        }
        if let Some(given) = settings.memory {
            let growth = self.memory.get_or_insert(MemoryGrowth { factor: 2.0, max: None });
            set(&mut growth.factor, given.factor.map(|factor| factor.0));
            set_some(&mut growth.max, given.max.map(|max| max.0));
        }
    }
}
