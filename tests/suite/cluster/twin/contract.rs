//! The differences that retryd is meant to make, as the manual names them. None of retryd's own code is used here.

use super::case::Happening::*;
use super::case::{Case, Excuse, Happening, Indexes, Mark, OwnRule};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The failure does not count against the Job's limit.
    Refund,
    /// The failure ends the Job, whatever its limit.
    Stop,
}

/// `None` if the Job must treat this as it would alone.
pub fn step_for(case: &Case, happening: Happening) -> Option<Step> {
    if is_left_alone(case) || !is_a_failure(case, happening) || matches_an_own_rule(case, happening) {
        return None;
    }
    let work_began = match happening {
        RefusedOnArrival => false,
        MissingCommand => case.has_an_init_container,
        _ => true,
    };
    let allows_a_retry = case.backoff_limit > 0 && case.mark != Mark::NoUserRetry;
    match happening {
        MissingCommand => Some(Step::Stop),
        _ if work_began && case.mark == Mark::RerunNever => Some(Step::Stop),
        Exit(_) if case.excuse != Excuse::None && (allows_a_retry || case.mark == Mark::RerunAlways) => {
            Some(Step::Refund)
        }
        Exit(_) | OutOfMemory => (case.mark == Mark::NoUserRetry).then_some(Step::Stop),
        DeletedByHand(_) => None,
        _ => (!work_began || allows_a_retry || case.mark == Mark::RerunAlways).then_some(Step::Refund),
    }
}

/// Whether retryd marks a lost host's pod Failed, for which its Job would otherwise wait.
pub fn ends_a_lost_pod(case: &Case) -> bool {
    case.mark == Mark::RerunAlways && case.own_rule == OwnRule::FailJobOn42 && !is_left_alone(case)
}

fn is_left_alone(case: &Case) -> bool {
    let obeys = matches!(case.mark, Mark::None | Mark::RerunAlways | Mark::RerunNever | Mark::NoUserRetry | Mark::Slow);
    !obeys || case.indexes == Indexes::WithALimitEach
}

/// Whether the Job counts it, and the work is not done. With rules, it takes a deleted pod's exit 0 for a success.
pub fn is_a_failure(case: &Case, happening: Happening) -> bool {
    match happening {
        Preempted(0) | Drained(0) | DeletedByHand(0) => case.own_rule == OwnRule::None,
        Exit(_) | OutOfMemory | MissingCommand | RefusedOnArrival | RefusedWhileRunning | PreemptedAfterInit => true,
        Preempted(_) | Drained(_) | DeletedByHand(_) | HostLost => true,
        DrainedWhenDone | Suspended | ScaledDown | Applied | AppliedServerSide | OptedOut | Deadline | JobDeleted => {
            false
        }
    }
}

fn matches_an_own_rule(case: &Case, happening: Happening) -> bool {
    match case.own_rule {
        OwnRule::None => false,
        OwnRule::FailJobOn42 => happening == Exit(42),
        OwnRule::IgnoreDisruptions => matches!(happening, Preempted(_) | Drained(_) | PreemptedAfterInit | HostLost),
    }
}
