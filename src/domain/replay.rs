//! Decides a node's stored attempts again under other policies.
//!
//! History keeps what the classifier found and little of the pod, so a replay starts from that finding. It follows the
//! attempts that really ran, up to where the new policy would have stopped.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::decide::decide;
use super::engines::EnginesLimit;
use super::history::{Answer, Attempt, History};
use super::observe::{Evidence, Outcome, Reading};
use super::policy::Policy;
use super::report::AttemptReport;
use super::throttle::Bucket;
use super::{Delivery, NodeKey, Verdict};

pub const CAVEATS: [&str; 4] = [
    "Where a GIVE_UP would become RETRY, that retry never ran, so nothing says whether it would have passed.",
    "A step keeps the policy of the name that it had, if the file has one. Pods' labels and annotations, and policies \
     that callers sent themselves, are not stored.",
    "Rules see the stored cause, exit code and message. Those on reasons, containers or conditions do not match.",
    "Signatures, grace periods, placement, remedies and throttles are not replayed.",
];

/// What would have become of a stored attempt.
#[derive(Clone, Debug)]
pub enum Replayed {
    Same,
    Changed {
        answer: Box<Answer>,
        succeeded_later: bool,
    },
    /// Its run would have been given up before it.
    NotReached,
}

/// By each attempt's `first_seq`. `policy_for` takes the name of the policy that the attempt had.
pub fn replay(key: &NodeKey, stored: &History, policy_for: impl Fn(&str) -> Arc<Policy>) -> HashMap<u32, Replayed> {
    let mut history = History::default();
    let mut stopped_runs = HashSet::new();
    let mut outcomes = HashMap::new();
    let mut archived = stored.archived_numbers();
    for attempt in stored.attempts() {
        // Without them, the numbers of old successes would count as failures that were never reported.
        for (run, number) in archived.extract_if((attempt.run, 0)..(attempt.run, attempt.number), |_| true) {
            history.add_archived(stored, run, number);
        }
        if stopped_runs.contains(&attempt.run) {
            outcomes.insert(attempt.first_seq, Replayed::NotReached);
            continue;
        }
        let mut again = Attempt { seq: history.next_seq(), first_seq: history.next_seq(), ..Attempt::clone(attempt) };
        if attempt.has_failed() {
            again.answer = answer_again(key, attempt, policy_for(&attempt.answer.policy), &history);
        }
        let fault = |answer: &Answer| answer.failure.as_ref().map(|failure| failure.fault);
        let mut outcome = Replayed::Same;
        if (again.answer.verdict, fault(&again.answer)) != (attempt.answer.verdict, fault(&attempt.answer)) {
            let succeeded_later =
                stored.run(attempt.run).any(|later| later.number > attempt.number && !later.has_failed());
            outcome = Replayed::Changed { answer: again.answer.clone().into(), succeeded_later };
        }
        if again.answer.verdict == Verdict::GiveUp && attempt.answer.verdict != Verdict::GiveUp {
            stopped_runs.insert(attempt.run);
        }
        outcomes.insert(attempt.first_seq, outcome);
        history.add(again.into());
    }
    outcomes
}

fn answer_again(key: &NodeKey, stored: &Attempt, policy: Arc<Policy>, history: &History) -> Answer {
    let observation = &stored.observation;
    let outcome = Outcome {
        host: observation.pod.host.name.clone(),
        exit_code: observation.pod.exit_code,
        message: observation.pod.message.clone(),
        pod_uid: format!("replay of {}", stored.first_seq),
        start_time: observation.start_time,
        finish_time: Some(observation.finish_time),
        ..Outcome::default()
    };
    // Without a limit in its answer, a stamped step was under its engine's own.
    let had_its_own_limit = stored.answer.delivery != Delivery::Answered && stored.answer.user_budget.limit.is_none();
    let report = AttemptReport {
        key: key.clone(),
        delivery: match stored.answer.delivery {
            Delivery::Answered => Delivery::Answered,
            Delivery::Advice | Delivery::Stamped => Delivery::Advice,
        },
        run: stored.run,
        attempt: Some(stored.number),
        prior: stored.answer.prior,
        places: stored.answer.places,
        evidence: Evidence { outcome, now: observation.finish_time, ..Evidence::default() },
        workload: observation.workload.clone(),
        policy,
        engines_limit: if had_its_own_limit { EnginesLimit::Unknown } else { EnginesLimit::None },
        ..AttemptReport::default()
    };
    let mut observed = report.observe(observation.finish_time);
    if let Some(finding) = &observation.finding {
        observed.reading = Reading::Failed(finding.clone());
    }
    observed.observation = observation.clone();
    // A watcher's report is taken to be of the latest run, so a new run must start from nothing.
    let starts_a_run = observed.report.delivery != Delivery::Answered && history.latest_run() != stored.run;
    let earlier = if starts_a_run { &History::default() } else { history };
    let answer = decide(&observed, earlier, Bucket::default()).attempt.answer.clone();
    Answer { delivery: stored.answer.delivery, reset: stored.answer.reset.clone(), ..answer }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::testing::{Node, exited, policy, refused, report, watched};

    fn replayed(reporter: fn(Value) -> AttemptReport, settings: Value) -> Vec<String> {
        let mut node = Node::default();
        for pod in [refused("a", "h1"), exited("b", "h2", 1), exited("c", "h3", 7), exited("d", "h4", 0)] {
            node.decide(reporter(pod));
        }
        let outcomes = replay(&report(json!({})).key, &node.history, |_| policy(settings.clone()));
        let word = |seq| match &outcomes[&seq] {
            Replayed::Changed { answer, succeeded_later } => format!("{} {succeeded_later}", answer.verdict),
            other => format!("{other:?}"),
        };
        (0..4).map(word).collect()
    }

    #[test]
    fn the_same_policy_changes_nothing_and_a_stricter_one_shows_the_success_that_it_forgoes() {
        for reporter in [report, watched] {
            assert_eq!(replayed(reporter, json!({})), ["Same"; 4]);
            assert_eq!(
                replayed(reporter, json!({"user_limit": 0})),
                ["Same", "GIVE_UP true", "NotReached", "NotReached"]
            );
            let rules = json!({"rules": [{"when": {"exit_codes": {"one_of": [7]}}, "action": "GIVE_UP"}]});
            assert_eq!(replayed(reporter, rules), ["Same", "Same", "GIVE_UP true", "NotReached"]);
        }
    }

    #[test]
    fn successes_that_were_archived_are_no_failures() {
        let mut node = Node::default();
        for number in 0..3001 {
            let pod = exited(&number.to_string(), "h1", i32::from(number == 3000));
            node.decide(AttemptReport { attempt: Some(number), ..report(pod) });
        }
        let outcomes = replay(&report(json!({})).key, &node.history, |_| policy(json!({})));
        assert!(matches!(outcomes[&3000], Replayed::Same), "{:?}", outcomes[&3000]);
    }
}
