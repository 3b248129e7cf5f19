//! The `kind` column: an attempt's [`Category`] in one integer, by which reports group attempts.
//!
//! The bits are a storage format, and statements and partial indexes test some of them by number.

use crate::domain::fleet::Category;
use crate::domain::history::{Effect, Rescue};
use crate::domain::{Cause, Fault, Word};

pub(super) const CAUSE: i32 = 31;
pub(super) const SYSTEM: i32 = 1 << 5;
const MAY_BE_THE_HOSTS: i32 = 1 << 6;
pub(super) const GAVE_UP: i32 = 1 << 7;
const SAVED_A_USER_RETRY: i32 = 1 << 8;
const USES_GPU: i32 = 1 << 9;
/// Of each of these pairs, neither is set where the answer is unknown.
const STAYED: i32 = 1 << 10;
const MOVED: i32 = 1 << 11;
const UNPROTECTED: i32 = 1 << 12;
const PROTECTED: i32 = 1 << 13;
pub(super) const ADVICE: i32 = 1 << 14;
const SPARED_RETRIES: i32 = 1 << 15;
pub(super) const UNRECOGNISED: i32 = 1 << 16;
const OF_HARDWARE: i32 = 1 << 17;
const EXCLUDED_HOSTS: i32 = 1 << 18;
const AVOIDED_HOSTS: i32 = 1 << 19;
const WAS_MENDED: i32 = 1 << 20;
const WOULD_BE_CHANGED: i32 = 1 << 21;
pub(super) const OUTGREW_ITS_MEMORY: i32 = 1 << 22;
const WOULD_SAVE_A_USER_RETRY: i32 = 1 << 23;
const WOULD_SPARE_RETRIES: i32 = 1 << 24;
const SECOND_OPINION_FAILED: i32 = 1 << 25;
const SECOND_OPINION_PASSED: i32 = 1 << 26;
/// Two bits, which hold one of the three values below or none.
const RESCUE: i32 = 3 << 27;
const RESCUED: i32 = 1 << 27;
const WOULD_BE_RESCUED: i32 = 2 << 27;
const FAILED_AFTER_RESCUE: i32 = 3 << 27;
const ENDS_EARLY: i32 = 1 << 29;
const LEFT_ALONE: i32 = 1 << 30;

/// Conditions on `kind` in SQL, spelt as the partial indexes spell them.
macro_rules! kind_is {
    (failure) => {
        "(kind & 31) <> 0"
    };
    (success) => {
        "(kind & 31) = 0"
    };
    (outage) => {
        "(kind & 31) = 18"
    };
    (outgrown) => {
        "(kind & 4194304) <> 0"
    };
    (may_be_the_hosts) => {
        "(kind & 64) <> 0"
    };
}
pub(super) use kind_is;

/// The condition in SQL under which `Category::effects` has this one.
pub(super) fn has_effect(effect: Effect, is_predicted: bool) -> String {
    let (mask, value) = match (effect, is_predicted) {
        (Effect::Rescued, false) => (RESCUE, RESCUED),
        (Effect::Rescued, true) => (RESCUE, WOULD_BE_RESCUED),
        (Effect::FailedAfterRescue, false) => (RESCUE, FAILED_AFTER_RESCUE),
        (Effect::Saved, false) => (SAVED_A_USER_RETRY, SAVED_A_USER_RETRY),
        (Effect::Saved, true) => (WOULD_SAVE_A_USER_RETRY, WOULD_SAVE_A_USER_RETRY),
        (Effect::Spared, false) => (SPARED_RETRIES, SPARED_RETRIES),
        (Effect::Spared, true) => (WOULD_SPARE_RETRIES, WOULD_SPARE_RETRIES),
        (Effect::EndedEarly, false) => (ENDS_EARLY | ADVICE, ENDS_EARLY),
        (Effect::EndedEarly, true) => (ENDS_EARLY | ADVICE, ENDS_EARLY | ADVICE),
        (Effect::LeftAlone, true) => (LEFT_ALONE, LEFT_ALONE),
        (Effect::FailedAfterRescue, true) | (Effect::LeftAlone, false) => return "FALSE".into(),
    };
    format!("(kind & {mask}) = {value}")
}

pub(super) fn pack(category: Category) -> i32 {
    let flags = [
        (SYSTEM, category.failure.is_some_and(|(_, fault)| fault == Fault::System)),
        (MAY_BE_THE_HOSTS, category.may_be_the_hosts),
        (GAVE_UP, category.gave_up),
        (SAVED_A_USER_RETRY, category.saved_a_user_retry),
        (USES_GPU, category.uses_gpu),
        (STAYED, category.moved == Some(false)),
        (MOVED, category.moved == Some(true)),
        (UNPROTECTED, category.protected == Some(false)),
        (PROTECTED, category.protected == Some(true)),
        (ADVICE, category.is_advice),
        (SPARED_RETRIES, category.spared_retries),
        (UNRECOGNISED, category.unrecognised),
        (OF_HARDWARE, category.is_of_hardware),
        (EXCLUDED_HOSTS, category.excluded_hosts),
        (AVOIDED_HOSTS, category.avoided_hosts),
        (WAS_MENDED, category.was_mended),
        (WOULD_BE_CHANGED, category.would_be_changed),
        (OUTGREW_ITS_MEMORY, category.outgrew_its_memory),
        (WOULD_SAVE_A_USER_RETRY, category.would_save_a_user_retry),
        (WOULD_SPARE_RETRIES, category.would_spare_retries),
        (SECOND_OPINION_FAILED, category.second_opinion_passed == Some(false)),
        (SECOND_OPINION_PASSED, category.second_opinion_passed == Some(true)),
        (RESCUED, category.rescue == Some(Rescue::Made)),
        (WOULD_BE_RESCUED, category.rescue == Some(Rescue::Advised)),
        (FAILED_AFTER_RESCUE, category.failed_after_rescue),
        (ENDS_EARLY, category.ends_early),
        (LEFT_ALONE, category.left_alone),
    ];
    let cause = category.failure.map_or(0, |(cause, _)| cause.number());
    flags.into_iter().filter(|(_, is_set)| *is_set).fold(cause, |bits, (bit, _)| bits | bit)
}

pub(super) fn unpack(bits: i32) -> Category {
    let has = |bit: i32| bits & bit != 0;
    let fault = if has(SYSTEM) { Fault::System } else { Fault::User };
    Category {
        failure: has(CAUSE).then(|| (Cause::from_number(bits & CAUSE).unwrap_or(Cause::Unknown), fault)),
        may_be_the_hosts: has(MAY_BE_THE_HOSTS),
        gave_up: has(GAVE_UP),
        saved_a_user_retry: has(SAVED_A_USER_RETRY),
        uses_gpu: has(USES_GPU),
        moved: has(STAYED | MOVED).then(|| has(MOVED)),
        protected: has(UNPROTECTED | PROTECTED).then(|| has(PROTECTED)),
        is_advice: has(ADVICE),
        rescue: match bits & RESCUE {
            RESCUED => Some(Rescue::Made),
            WOULD_BE_RESCUED => Some(Rescue::Advised),
            _ => None,
        },
        failed_after_rescue: bits & RESCUE == FAILED_AFTER_RESCUE,
        ends_early: has(ENDS_EARLY),
        left_alone: has(LEFT_ALONE),
        spared_retries: has(SPARED_RETRIES),
        unrecognised: has(UNRECOGNISED),
        is_of_hardware: has(OF_HARDWARE),
        excluded_hosts: has(EXCLUDED_HOSTS),
        avoided_hosts: has(AVOIDED_HOSTS),
        was_mended: has(WAS_MENDED),
        would_be_changed: has(WOULD_BE_CHANGED),
        outgrew_its_memory: has(OUTGREW_ITS_MEMORY),
        would_save_a_user_retry: has(WOULD_SAVE_A_USER_RETRY),
        would_spare_retries: has(WOULD_SPARE_RETRIES),
        second_opinion_passed: has(SECOND_OPINION_FAILED | SECOND_OPINION_PASSED).then(|| has(SECOND_OPINION_PASSED)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_value_keeps_its_meaning() {
        let lost_and_saved = Category {
            failure: Some((Cause::HostLost, Fault::System)),
            saved_a_user_retry: true,
            moved: Some(true),
            protected: Some(false),
            ..Category::default()
        };
        assert_eq!((unpack(6442), pack(lost_and_saved)), (lost_and_saved, 6442));
    }
}
