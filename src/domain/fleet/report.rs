//! Sums of attempts: what failed, whose fault it was, and what it cost.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::domain::attempt::Attempt;
use crate::domain::{Cause, Fault, Verdict};

/// All that a report tells attempts apart by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind {
    pub failure: Option<(Cause, Fault)>,
    pub gave_up: bool,
    pub saved_a_user_retry: bool,
    pub moved: Option<bool>,
    pub protected: Option<bool>,
    pub uses_gpu: bool,
    pub may_be_the_hosts: bool,
}

/// How many of `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub count: u64,
    pub total: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub attempts: u64,
    pub gave_up: u64,
    pub saved_user_retries: u64,
    /// Failures and their run time.
    pub by_cause: BTreeMap<(Cause, Fault), (u64, Duration)>,
    /// Retries that succeeded, on another host and on the same.
    pub moved: Share,
    pub stayed: Share,
    /// Attempts that lost their host, with and without eviction protection.
    pub protected: Share,
    pub unprotected: Share,
}

/// A host or a workload, with its failures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offender {
    pub namespace: String,
    pub name: String,
    pub failures: u64,
    pub time_lost: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Churn {
    pub births: u64,
    /// Of the hosts that were removed, those that lived under 15 minutes.
    pub short_lived: Share,
}

impl Kind {
    pub fn of(attempt: &Attempt) -> Self {
        let facts = &attempt.facts;
        Self {
            failure: attempt.answer.failure.as_ref().map(|failure| (failure.cause, failure.fault)),
            gave_up: attempt.answer.verdict == Verdict::GiveUp && !facts.is_observed,
            saved_a_user_retry: attempt.saved_a_user_retry(),
            moved: facts.moved,
            protected: facts.protected,
            uses_gpu: facts.uses_gpu,
            may_be_the_hosts: facts.may_be_the_hosts,
        }
    }
}

impl Share {
    fn add(&mut self, attempts: u64, counts: bool) {
        self.total += attempts;
        self.count += if counts { attempts } else { 0 };
    }
}

impl Totals {
    pub fn add(&mut self, kind: Kind, attempts: u64, run_time: Duration) {
        self.attempts += attempts;
        self.gave_up += if kind.gave_up { attempts } else { 0 };
        self.saved_user_retries += if kind.saved_a_user_retry { attempts } else { 0 };
        if let Some(failure) = kind.failure {
            let (count, lost) = self.by_cause.entry(failure).or_default();
            (*count, *lost) = (*count + attempts, lost.saturating_add(run_time));
        }
        if let Some(moved) = kind.moved {
            if moved { &mut self.moved } else { &mut self.stayed }.add(attempts, kind.failure.is_none());
        }
        if let Some(protected) = kind.protected {
            let lost_its_host = kind.failure.is_some_and(|(cause, _)| cause.is_host_loss());
            if protected { &mut self.protected } else { &mut self.unprotected }.add(attempts, lost_its_host);
        }
    }

    /// The failures that `counts` accepts, and their run time.
    pub fn failures(&self, counts: impl Fn(Cause, Fault) -> bool) -> (u64, Duration) {
        let chosen = self.by_cause.iter().filter(|((cause, fault), _)| counts(*cause, *fault));
        chosen.fold((0, Duration::ZERO), |sum, (_, (count, lost))| (sum.0 + count, sum.1.saturating_add(*lost)))
    }
}
