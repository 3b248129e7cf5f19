//! The one place where a verdict is decided.
//!
//! [`decide`] is pure: it takes an observed report with its policy, the node's history and the throttle's bucket, and
//! returns the answer with the record and the bucket that must be committed before that answer is sent.
//!
//! The first verdict that an engine was given for an attempt stands. What the watcher recorded is only advice: an
//! engine's first call for that pod is decided anew, under the engine's own run and policy, and takes its place.

mod bearing;
mod excuses;
mod failure;
mod gang;
mod matching;
mod memory;
mod second_opinion;

use std::sync::Arc;

pub use self::excuses::refunded;
use self::failure::Case;
use self::matching::{Match, find_match};
use self::second_opinion::Suspicions;
use super::engines::EnginesLimit;
use super::history::{Answer, Attempt, Balance, Bearing, Budget, Counts, History, SecondOpinion, Tally};
use super::observe::{Finding, Observation, Reading, STUCK, is_stronger, trouble};
use super::policy::Policy;
use super::report::{AttemptReport, ObservedReport};
use super::throttle::Bucket;
use super::{Delivery, Fault, Invalid, Verdict, hang};

#[derive(Clone, Debug)]
pub struct Decision {
    pub attempt: Arc<Attempt>,
    /// The answer is one that was stored before.
    pub replayed: bool,
    /// The record is new or corrected, and must be committed before the answer is sent.
    pub must_store: bool,
    /// To be committed with the record, or not at all.
    pub bucket: Bucket,
}

pub fn decide(observed: &ObservedReport, history: &History, bucket: Bucket) -> Decision {
    let superseded = match find_match(observed, history) {
        Match::Decided(stored) => return replay(observed, stored, history, bucket),
        Match::Superseded(stored) => Some(stored),
        Match::New => None,
    };
    // A step that seems to hang may yet pass, so it is ended only for a retry.
    let as_hung =
        hang::failure(observed, history).map(|hung| decide_anew(observed, Some(hung), superseded, history, bucket));
    as_hung
        .filter(|decision| decision.attempt.answer.verdict == Verdict::Retry)
        .unwrap_or_else(|| decide_anew(observed, None, superseded, history, bucket))
}

/// Whether `decide` would look at the bucket. If not, any bucket will do.
pub fn needs_the_bucket(observed: &ObservedReport, history: &History) -> bool {
    observed.report.is_throttled()
        && !matches!(observed.reading, Reading::Unfinished { .. })
        && !matches!(find_match(observed, history), Match::Decided(_))
}

/// The stored answer. A record that was made without the pod takes what this report knows of it.
fn replay(observed: &ObservedReport, stored: &Arc<Attempt>, history: &History, bucket: Bucket) -> Decision {
    let adopts_the_pod = stored.observation.pod.uid.is_empty() && !observed.observation.pod.uid.is_empty();
    if !adopts_the_pod {
        return Decision { attempt: Arc::clone(stored), replayed: true, must_store: false, bucket };
    }
    let mut attempt = Attempt { seq: history.next_seq(), ..Attempt::clone(stored) };
    attempt.observation.pod.complete_from(&observed.observation.pod);
    Decision { attempt: attempt.into(), replayed: true, must_store: true, bucket }
}

/// `superseded` is the earlier record of the same attempt, whose place the new one takes. `hung` is the failure to
/// take a running pod for.
fn decide_anew(
    observed: &ObservedReport,
    hung: Option<Finding>,
    superseded: Option<&Attempt>,
    history: &History,
    mut bucket: Bucket,
) -> Decision {
    let report = &observed.report;
    let first_seq = superseded.map_or(history.next_seq(), |earlier| earlier.first_seq);
    let (run, number) = run_and_number(report, superseded, history);
    let mut tally = tally(report, history, run, first_seq);
    if let Some(reset) = history.reset_before(run, first_seq) {
        tally.forgive(reset);
    }
    let refunded = excuses::refund(observed, history, (run, number), &mut tally);
    let mut observation = observed.observation.clone();
    if let Some(earlier) = superseded {
        add_earlier_evidence(&mut observation, &earlier.observation, report);
    }
    let suspicions = Suspicions::of(report, history, run, first_seq);
    if matches!(observed.reading, Reading::Unfinished { .. }) {
        observation.finding =
            expiry(observed, &tally).or_else(|| confirmation(report, &observation, &suspicions)).or(hung);
    }

    gang::acquit_a_host(&mut observation, history);
    let outage = excuses::excuse(observed, &mut observation, &tally);

    let mut answer = blank_answer(report, &tally);
    answer.refunded = refunded;
    answer.moved = has_moved(&observation, history, (run, number), first_seq);
    answer.reset = superseded.and_then(|earlier| earlier.answer.reset.clone());
    answer.ending = superseded.and_then(|earlier| earlier.answer.ending.clone());
    // A retry that retryd cannot delay takes no token, and gives none back.
    let throttle = report.policy.throttle.filter(|_| report.is_throttled());
    match (&observation.finding, &observed.reading) {
        (Some(finding), _) => {
            let case = Case {
                observed,
                observation: &observation,
                finding,
                tally: &tally,
                suspicions: &suspicions,
                throttle,
                outage,
                draw: report.key.draw(run, number),
            };
            case.decide(&mut answer, &mut bucket);
        }
        (None, Reading::Unfinished { why, recheck_after }) => {
            answer.verdict = Verdict::Wait;
            answer.explanation =
                hang::overrun(observed).map_or_else(|| why.clone(), |overrun| format!("{overrun}, so it may hang."));
            answer.recheck_after = Some(*recheck_after);
        }
        (None, Reading::Succeeded(why)) => {
            answer.explanation.clone_from(why);
            answer.second_opinion = suspicions.refuted_by(&observation);
            answer.outgrown = memory::outgrown(&report.evidence.pod, history, run).map(Box::new);
            if let Some(throttle) = throttle {
                throttle.refund(&mut bucket, observed.received);
            }
        }
        // A failure's observation has its finding.
        (None, Reading::Failed(_)) => {}
    }

    if let Some(stamp) = report.stamp.as_ref().filter(|_| report.delivery == Delivery::Stamped) {
        stamp.impose_on(&mut answer);
    }

    let is_past_the_cap = answer.failure.is_some()
        && superseded.is_none()
        && history.failures().filter(|failed| failed.run == run).count() >= most_stored_failures(report);
    let must_store = answer.verdict != Verdict::Wait && !is_past_the_cap;
    let recorded_time = match superseded {
        Some(earlier) if earlier.is_advice() => earlier.recorded_time,
        _ => observed.ended(),
    };
    let mut attempt = Attempt { seq: history.next_seq(), first_seq, run, number, recorded_time, observation, answer };
    bearing::note(&mut attempt, report, history);
    Decision { attempt: attempt.into(), replayed: false, must_store, bucket }
}

/// A caller that goes on after its run was given up is still answered, but in the end no longer fills the store.
fn most_stored_failures(report: &AttemptReport) -> usize {
    (failure::most_failures(report) + failure::MAX_FAILURES) as usize
}

fn run_and_number(report: &AttemptReport, superseded: Option<&Attempt>, history: &History) -> (i64, u32) {
    let is_watcher = report.delivery != Delivery::Answered;
    if let Some(earlier) = superseded.filter(|earlier| is_watcher || !earlier.is_advice()) {
        return (earlier.run, earlier.number);
    }
    let run =
        if is_watcher { history.latest_run().saturating_add(is_a_rerun(report, history).into()) } else { report.run };
    let next_number = || {
        let last = history.run(run).rfind(|attempt| is_watcher || !attempt.is_advice());
        last.map_or(0, |last| last.number.saturating_add(1)).max(history.archived(run).next_number)
    };
    (run, report.attempt.unwrap_or_else(next_number))
}

/// A pod does not say which run it is of. It was asked for by a person, and gets new budgets, if its workflow was started
/// anew, if a stamped run was given up before it, or if it starts the numbers again.
fn is_a_rerun(report: &AttemptReport, history: &History) -> bool {
    let Some(last) = history.run(history.latest_run()).next_back() else { return false };
    if let Some(began) = report.run_began {
        return began > last.observation.finish_time && report.attempt.is_none_or(|number| number == 0);
    }
    let starts_again = match report.attempt {
        Some(number) => number == 0 && (last.number > 0 || last.answer.verdict == Verdict::GiveUp),
        None => last.answer.verdict == Verdict::GiveUp,
    };
    let is_later = report.evidence.creation_time() >= Some(last.observation.finish_time);
    last.answer.delivery == Delivery::Stamped && report.engines_limit == EnginesLimit::None && starts_again && is_later
}

fn tally(report: &AttemptReport, history: &History, run: i64, first_seq: u32) -> Tally {
    let prior = prior_as_charged(report);
    match report.delivery {
        Delivery::Advice | Delivery::Stamped => {
            let others = history.run(run).filter(|attempt| attempt.first_seq != first_seq);
            Tally::of_run(others, history.archived(run), report.attempt, prior)
        }
        Delivery::Answered => history.tally_for_engine(run, report.attempt, first_seq, prior, |unreported| {
            budget_for_unreported(unreported, &report.policy)
        }),
    }
}

/// An engine with one counter has charged the user for the system's failures too.
fn prior_as_charged(report: &AttemptReport) -> Counts {
    if report.policy.has_one_counter() { Counts { user: report.prior.total(), system: 0 } } else { report.prior }
}

/// By the attempt's own fault, whatever the policy under which the watcher advised made of it.
fn budget_for_unreported(attempt: &Attempt, policy: &Policy) -> Option<Budget> {
    let fault = attempt.observation.finding.as_ref()?.fault;
    Some(if policy.has_one_counter() { Budget::User } else { fault.into() })
}

/// The watcher may have had the Node and the Events, which tell a disruption from the plain exit that the engine saw.
fn add_earlier_evidence(observation: &mut Observation, earlier: &Observation, report: &AttemptReport) {
    observation.work_had_not_begun &= earlier.work_had_not_begun;
    if observation.is_a_gang() {
        // Its finding cannot be had without its culprit.
        if observation.hosts().next().is_none()
            && earlier.finding.as_ref().is_some_and(|found| found.fault == Fault::System)
            && observation.finding.is_some()
            && report.evidence.outcome.fault.is_none()
        {
            *observation = Observation { workload: std::mem::take(&mut observation.workload), ..earlier.clone() };
        }
        return;
    }
    observation.pod.complete_from(&earlier.pod);
    if let (Some(own), Some(watchers)) = (&mut observation.finding, &earlier.finding)
        && report.evidence.outcome.fault.is_none()
        && is_stronger(watchers, own)
    {
        own.clone_from(watchers);
    }
}

/// The failure of a pod that has not finished, but whose run the policy's engine ends.
fn expiry(observed: &ObservedReport, tally: &Tally) -> Option<Finding> {
    let report = &observed.report;
    let expiry = report.policy.engine.as_ref()?.expiry(&report.evidence, tally)?;
    Some(observed.overruled.clone().unwrap_or(expiry))
}

/// The failure of a pod that has not finished, but has the complaint that an earlier one had for a whole grace period.
fn confirmation(report: &AttemptReport, observation: &Observation, suspicions: &Suspicions<'_>) -> Option<Finding> {
    let is_deleted = report.evidence.pod.metadata.deletion_timestamp.is_some();
    if !suspicions.are_open() || report.policy.engine.is_some() || !report.members.is_empty() || is_deleted {
        return None;
    }
    let finding = trouble(&report.evidence).filter(Finding::is_a_suspicion)?;
    (suspicions.judge(observation, &finding) == SecondOpinion::Confirmed).then(|| finding.by_rule(STUCK))
}

/// A success, with the budgets as they stand.
fn blank_answer(report: &AttemptReport, tally: &Tally) -> Answer {
    let limits = report.policy.limits();
    Answer {
        verdict: Verdict::Succeeded,
        delivery: report.delivery,
        failure: None,
        explanation: String::new(),
        policy: report.policy.name.clone(),
        warnings: report.policy.warnings.iter().map(Invalid::to_string).collect(),
        user_budget: Balance { failures: tally.user, limit: limits.user },
        places: report.places.filter(|places| *places > 1),
        system_budget: Balance {
            failures: tally.system,
            limit: limits.system.map(|limit| report.for_all_places(limit)),
        },
        prior: prior_as_charged(report),
        moved: None,
        outgrown: None,
        reset: None,
        second_opinion: None,
        refunded: Vec::new(),
        recheck_after: None,
        is_unheeded: false,
        bearing: Bearing::default(),
        ending: None,
        notify: Vec::new(),
    }
}

/// For a retry: whether it ran on another host than the failure before it.
fn has_moved(observation: &Observation, history: &History, (run, number): (i64, u32), first_seq: u32) -> Option<bool> {
    let previous = history.run(run).rfind(|earlier| earlier.number <= number && earlier.first_seq != first_seq)?;
    let host = observation.pod.host.name.as_str();
    let left = previous.host_name();
    let is_known = previous.has_failed() && !left.is_empty() && !host.is_empty();
    is_known.then(|| observation.pods().all(|pod| pod.host.name != left))
}

#[cfg(test)]
mod tests;
