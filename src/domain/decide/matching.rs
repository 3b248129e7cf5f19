//! Which stored attempt a report is about, if any. "Repeats and gaps" in docs/api.md gives these rules as a table.

use std::sync::Arc;

use crate::domain::history::{Attempt, History};
use crate::domain::report::{AttemptReport, ObservedReport};
use crate::domain::{Delivery, Verdict};

pub(super) enum Match<'a> {
    New,
    /// Its answer stands.
    Decided(&'a Arc<Attempt>),
    /// It is advice that an engine now asks about, or a success that the engine now knows to have failed.
    Superseded(&'a Attempt),
}

pub(super) fn find_match<'a>(observed: &ObservedReport, history: &'a History) -> Match<'a> {
    let report = &observed.report;
    let by_uid = if report.members.is_empty() {
        history.with_pod(report.evidence.pod_uid())
    } else {
        super::gang::with_its_members(observed, history)
    };
    let stored = by_uid.or_else(|| match report.delivery {
        Delivery::Answered => {
            answered_under_its_number(report, history).or_else(|| advice_under_its_number(report, history))
        }
        Delivery::Advice | Delivery::Stamped => answered_without_a_pod(report, history),
    });
    let Some(stored) = stored else { return Match::New };
    let has_failed = report.evidence.outcome.fault.is_some() || (report.evidence.was_retried && stored.is_advice());
    let is_overturned = stored.answer.verdict == Verdict::Succeeded && has_failed;
    if is_overturned || (stored.is_advice() && report.delivery != Delivery::Advice) {
        Match::Superseded(stored)
    } else {
        Match::Decided(stored)
    }
}

/// Two different pod UIDs under one number are two attempts.
fn answered_under_its_number<'a>(report: &AttemptReport, history: &'a History) -> Option<&'a Arc<Attempt>> {
    let number = report.attempt?;
    let has_no_uid = report.evidence.pod_uid().is_empty();
    let mut numbered = history.run(report.run).filter(|stored| stored.number == number && !stored.is_advice());
    numbered.find(|stored| has_no_uid || stored.observation.pod.uid.is_empty())
}

/// For an engine that sends no pod UID. Advice from before the engine's last call is of an earlier attempt or run.
fn advice_under_its_number<'a>(report: &AttemptReport, history: &'a History) -> Option<&'a Arc<Attempt>> {
    let number = report.attempt.filter(|_| report.evidence.pod_uid().is_empty())?;
    let last_answered = history.attempts().filter(|stored| !stored.is_advice()).map(|stored| stored.first_seq).max();
    let candidates = history.attempts().filter(|stored| {
        stored.is_advice()
            && stored.number == number
            && Some(stored.first_seq) > last_answered
            && may_be_on_its_host(report, stored)
    });
    candidates.max_by_key(|stored| stored.first_seq)
}

/// For the watcher: an attempt that an engine has reported without its pod's UID.
fn answered_without_a_pod<'a>(report: &AttemptReport, history: &'a History) -> Option<&'a Arc<Attempt>> {
    let mut run = history.run(history.latest_run());
    let stored = match report.attempt {
        Some(number) => run.rfind(|stored| stored.number == number),
        None => run.next_back(),
    };
    stored.filter(|stored| stored.observation.pod.uid.is_empty() && may_be_on_its_host(report, stored))
}

fn may_be_on_its_host(report: &AttemptReport, stored: &Attempt) -> bool {
    let host = report.evidence.host_name();
    host.is_empty() || stored.host_name().is_empty() || host == stored.host_name()
}
