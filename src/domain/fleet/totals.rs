//! Sums of attempts: what failed, whose fault it was, and what it cost.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Cost;
use super::blame::may_be_the_hosts;
use crate::domain::history::{Attempt, Effect, Rescue, SecondOpinion};
use crate::domain::kube::additions::ChangeKind;
use crate::domain::observe::Finding;
use crate::domain::{Cause, Fault};

/// All that a report tells attempts apart by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Category {
    pub failure: Option<(Cause, Fault)>,
    pub gave_up: bool,
    pub saved_a_user_retry: bool,
    pub spared_retries: bool,
    pub moved: Option<bool>,
    pub protected: Option<bool>,
    pub uses_gpu: bool,
    pub may_be_the_hosts: bool,
    pub is_of_hardware: bool,
    pub is_advice: bool,
    /// Neither a signature nor a policy's rule knew its message.
    pub unrecognised: bool,
    /// These three are what retryd had done to its pod.
    pub excluded_hosts: bool,
    pub avoided_hosts: bool,
    pub was_mended: bool,
    /// The webhook only noted what it would have done.
    pub would_be_changed: bool,
    pub outgrew_its_memory: bool,
    /// For the test of a failure that looked hopeless: whether it succeeded.
    pub second_opinion_passed: Option<bool>,
    /// These two are for advice.
    pub would_save_a_user_retry: bool,
    pub would_spare_retries: bool,
    pub rescue: Option<Rescue>,
    /// It ended a step that had been rescued.
    pub failed_after_rescue: bool,
    pub ends_early: bool,
    pub left_alone: bool,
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
    /// By effect, and whether that is only predicted.
    effects: BTreeMap<(Effect, bool), u64>,
    /// Of the attempts that tested a failure which looked hopeless, those that succeeded.
    pub second_opinions: Share,
    pub unrecognised: u64,
    pub outgrew_their_memory: u64,
    /// Failures and what they cost.
    pub by_cause: BTreeMap<(Cause, Fault), (u64, Cost)>,
    /// Attempts that succeeded, by what retryd had done to their pods or only noted on them.
    pub excluded: Share,
    pub avoided: Share,
    pub mended: Share,
    pub observed: Share,
    pub wait_under_exclusions: Duration,
    pub wait_without_exclusions: Duration,
    /// Attempts that found no host under retryd's exclusions.
    pub stranded: u64,
    /// Retries that succeeded, on another host and on the same.
    pub moved: Share,
    pub stayed: Share,
    /// Attempts that lost their host, with and without eviction protection.
    pub protected: Share,
    pub unprotected: Share,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Churn {
    pub births: u64,
    /// Of the hosts that were removed, those that lived under 15 minutes.
    pub short_lived: Share,
}

impl Category {
    pub fn of(attempt: &Attempt) -> Self {
        let has_change = |kind: ChangeKind| attempt.observation.pod.changes.iter().any(|change| change.kind == kind);
        let bearing = &attempt.answer.bearing;
        let may_be_obeyed = attempt.is_advice() && !attempt.answer.is_unheeded;
        let spares_retries = attempt.answer.failure.as_ref().is_some_and(|failure| failure.spared_retries);
        Self {
            excluded_hosts: has_change(ChangeKind::Excluded),
            avoided_hosts: has_change(ChangeKind::Avoided),
            was_mended: has_change(ChangeKind::Set),
            would_be_changed: attempt.observation.pod.would_be_changed,
            outgrew_its_memory: attempt.answer.outgrown.is_some(),
            would_save_a_user_retry: may_be_obeyed && attempt.is_a_free_retry(),
            would_spare_retries: may_be_obeyed && spares_retries,
            failure: attempt.answer.failure.as_ref().map(|failure| (failure.cause, failure.fault)),
            gave_up: attempt.is_final_failure(),
            // A step that was ended before its retry could start has gained nothing.
            rescue: bearing.rescue.filter(|rescue| *rescue == Rescue::Advised || !attempt.is_final_failure()),
            failed_after_rescue: bearing.follows_a_rescue && attempt.is_final_failure(),
            ends_early: bearing.ends_early,
            left_alone: !bearing.left_alone.is_empty(),
            saved_a_user_retry: !attempt.is_advice() && attempt.is_a_free_retry(),
            spared_retries: !attempt.is_advice() && spares_retries,
            second_opinion_passed: match attempt.answer.second_opinion {
                Some(SecondOpinion::Confirmed) => Some(false),
                Some(SecondOpinion::Refuted) => Some(true),
                Some(SecondOpinion::Asked) | None => None,
            },
            moved: attempt.answer.moved,
            protected: attempt.observation.pod.protected,
            uses_gpu: attempt.observation.pod.requests.gpus > 0,
            may_be_the_hosts: may_be_the_hosts(attempt),
            is_of_hardware: attempt.observation.finding.as_ref().is_some_and(Finding::is_of_hardware)
                && attempt.cause() == Some(Cause::HostFault),
            is_advice: attempt.is_advice(),
            unrecognised: attempt.observation.finding.as_ref().zip(attempt.answer.failure.as_ref()).is_some_and(
                |(finding, failure)| {
                    finding.unrecognised && (failure.cause, failure.fault) == (finding.cause, finding.fault)
                },
            ),
        }
    }

    /// Each with whether it is only predicted.
    pub fn effects(self) -> impl Iterator<Item = (Effect, bool)> {
        let all = [
            (self.rescue.is_some(), Effect::Rescued, self.rescue == Some(Rescue::Advised)),
            (self.failed_after_rescue, Effect::FailedAfterRescue, false),
            (self.saved_a_user_retry || self.would_save_a_user_retry, Effect::Saved, self.is_advice),
            (self.spared_retries || self.would_spare_retries, Effect::Spared, self.is_advice),
            (self.ends_early, Effect::EndedEarly, self.is_advice),
            (self.left_alone, Effect::LeftAlone, true),
        ];
        all.into_iter().filter(|(has_it, ..)| *has_it).map(|(_, effect, is_predicted)| (effect, is_predicted))
    }
}

impl Share {
    fn add(&mut self, attempts: u64, counts: bool) {
        self.total += attempts;
        self.count += if counts { attempts } else { 0 };
    }
}

impl Totals {
    /// `cost` is that of all these attempts together.
    pub fn add(&mut self, category: Category, attempts: u64, cost: Cost) {
        let those_if = |holds: bool| if holds { attempts } else { 0 };
        self.attempts += attempts;
        self.gave_up += those_if(category.gave_up);
        for effect in category.effects() {
            *self.effects.entry(effect).or_default() += attempts;
        }
        self.unrecognised += those_if(category.unrecognised);
        self.outgrew_their_memory += those_if(category.outgrew_its_memory);
        if let Some(failure) = category.failure {
            let (count, lost) = self.by_cause.entry(failure).or_default();
            *count += attempts;
            *lost = lost.plus(cost);
        }
        let succeeded = category.failure.is_none();
        self.excluded.add(those_if(category.excluded_hosts), succeeded);
        self.avoided.add(those_if(category.avoided_hosts), succeeded);
        self.mended.add(those_if(category.was_mended), succeeded);
        self.observed.add(those_if(category.would_be_changed), succeeded);
        if category.excluded_hosts {
            self.wait_under_exclusions = self.wait_under_exclusions.saturating_add(cost.wait);
            self.stranded += those_if(category.failure.is_some_and(|(cause, _)| cause == Cause::Unschedulable));
        } else {
            self.wait_without_exclusions = self.wait_without_exclusions.saturating_add(cost.wait);
        }
        if let Some(has_passed) = category.second_opinion_passed {
            self.second_opinions.add(attempts, has_passed);
        }
        if let Some(moved) = category.moved {
            let share = if moved { &mut self.moved } else { &mut self.stayed };
            share.add(attempts, succeeded);
        }
        if let Some(protected) = category.protected {
            let lost_its_host = category.failure.is_some_and(|(cause, _)| cause.is_host_loss());
            let share = if protected { &mut self.protected } else { &mut self.unprotected };
            share.add(attempts, lost_its_host);
        }
    }

    pub fn had(&self, effect: Effect) -> u64 {
        self.effects.get(&(effect, false)).copied().unwrap_or(0)
    }

    /// Had all advice been enforced.
    pub fn would_have(&self, effect: Effect) -> u64 {
        self.effects.get(&(effect, true)).copied().unwrap_or(0)
    }

    /// The failures that `counts` accepts, and what they cost.
    pub fn failures(&self, counts: impl Fn(Cause, Fault) -> bool) -> (u64, Cost) {
        let chosen = self.by_cause.iter().filter(|((cause, fault), _)| counts(*cause, *fault));
        chosen.fold((0, Cost::default()), |sum, (_, (count, lost))| (sum.0 + count, sum.1.plus(*lost)))
    }
}
