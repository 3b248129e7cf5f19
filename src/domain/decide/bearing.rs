//! What a verdict on a failure changes, or for advice what enforcing it would change.

use crate::domain::engines::EnginesLimit;
use crate::domain::history::{Attempt, Bearing, Budget, History, Rescue, rescue};
use crate::domain::report::AttemptReport;
use crate::domain::stamp::StampKind;
use crate::domain::{Delivery, Fault, Verdict};

const NO_CONSENT: &str =
    "its work may have begun and it allows no retry; mark it retryd/rerun: always if it is safe to run again";

pub(super) fn note(attempt: &mut Attempt, report: &AttemptReport, history: &History) {
    let Some(kind) = StampKind::of(&attempt.answer) else { return };
    let mut earlier: Vec<_> = history
        .since_the_reset(attempt.run)
        .filter(|other| other.has_failed() && other.first_seq != attempt.first_seq)
        .collect();
    earlier.reverse();
    let obedience = &report.obedience;
    // Under enforcement the step would have stopped, and this attempt would never have run.
    let is_past_the_stop =
        earlier.iter().any(|stop| stop.answer.verdict == Verdict::GiveUp && !stop.answer.is_unheeded);
    let is_ignored = obedience.ignored.contains(&kind);
    attempt.answer.is_unheeded = attempt.is_advice() && (is_ignored || is_past_the_stop || report.stamp.is_some());
    attempt.answer.bearing.is_uncounted = obedience.is_uncounted;

    let counted: Vec<_> = earlier.iter().copied().chain([&*attempt]).filter(|failure| failure.is_counted()).collect();
    let limit = match report.engines_limit {
        EnginesLimit::Known(limit) => Some(limit),
        EnginesLimit::Unknown => None,
        EnginesLimit::None => attempt.answer.user_budget.limit,
    };
    let has_retries_left = limit.is_none_or(|limit| counted.len() <= limit as usize);
    let stops_its_engine = kind == StampKind::GiveUp && has_retries_left && report.delivery != Delivery::Answered;
    let bearing = Bearing {
        rescue: limit
            .filter(|_| !obedience.shares_its_limit && attempt.is_counted())
            .and_then(|limit| rescue(&counted, limit)),
        follows_a_rescue: earlier.iter().any(|other| other.answer.bearing.rescue == Some(Rescue::Made)),
        ends_early: stops_its_engine && !attempt.answer.is_unheeded,
        is_uncounted: obedience.is_uncounted,
        left_alone: match kind {
            _ if !attempt.is_advice() || is_past_the_stop => "",
            StampKind::FreeRetry if is_ignored => obedience.why,
            StampKind::GiveUp if is_ignored && stops_its_engine => obedience.why,
            StampKind::Retry if lacks_consent(attempt, report) => NO_CONSENT,
            _ => "",
        }
        .into(),
    };
    attempt.answer.bearing = bearing;
    // Pods that run side by side may each be told to give up, and people are told once.
    if earlier.iter().any(|other| other.is_final_failure()) {
        attempt.answer.notify.clear();
    }
}

fn lacks_consent(attempt: &Attempt, report: &AttemptReport) -> bool {
    let failure = attempt.answer.failure.as_ref();
    failure.is_some_and(|failure| failure.fault == Fault::System && failure.charged == Budget::User)
        && !attempt.observation.work_had_not_begun
        && !report.allows_a_retry()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::domain::fleet::Category;
    use crate::domain::history::Effect::{self, *};
    use crate::domain::stamp::Obedience;
    use crate::domain::testing::{Node, exited, refused, watched};

    /// What is predicted for each of these pods of a Job that is only observed.
    fn predicted(limit: u32, ignored: &[StampKind], pods: Vec<Value>) -> Vec<Vec<Effect>> {
        let obedience = Obedience { ignored: ignored.into(), why: "it cannot", ..Obedience::default() };
        let mut node = Node::default();
        let predict = |pod| {
            let report = AttemptReport {
                engines_limit: EnginesLimit::Known(limit),
                obedience: obedience.clone(),
                ..watched(pod)
            };
            Category::of(&node.decide(report).attempt).effects().map(|(effect, _)| effect).collect()
        };
        pods.into_iter().map(predict).collect()
    }

    #[test]
    fn a_step_is_rescued_only_by_the_failure_that_would_have_ended_it() {
        assert_eq!(predicted(0, &[], vec![refused("a", "h1")]), [[Rescued, Saved]]);
        assert_eq!(predicted(3, &[], vec![refused("a", "h1")]), [[Saved]]);
        assert_eq!(predicted(1, &[], vec![refused("a", "h1"), exited("b", "h2", 1)]), [[Saved], [Rescued]]);
        assert_eq!(predicted(1, &[], vec![exited("a", "h1", 1), exited("b", "h2", 1)]), [[]; 2]);
    }

    #[test]
    fn advice_that_no_engine_would_obey_saves_nothing() {
        assert_eq!(predicted(0, &StampKind::ALL, vec![refused("a", "h1")]), [[LeftAlone]]);
    }
}
