//! Plain failures that the fleet knows to be the system's: those of an outage, and those on a quarantined host.
//!
//! An excuse only ever adds to a step's retries. So there is none once the system budget is spent, and none against the
//! word of the engine or of a rule.

use std::collections::HashSet;

use super::failure::matching_rule;
use crate::domain::history::{Attempt, Budget, History, Tally};
use crate::domain::observe::{Finding, Observation, Qualifier};
use crate::domain::outage::Outage;
use crate::domain::policy::Rule;
use crate::domain::report::{AttemptReport, ObservedReport};
use crate::domain::{Cause, Fault, Rerun, Verdict};

const OUTAGE: &str = "outage";
const QUARANTINED_HOST: &str = "quarantined-host";

/// Makes the finding the system's, if it has an excuse. Returns the outage, if that is one.
pub(super) fn excuse<'a>(
    observed: &'a ObservedReport,
    observation: &mut Observation,
    tally: &Tally,
) -> Option<&'a Outage> {
    let report = &observed.report;
    let incidents = report.incidents.as_deref()?;
    let finding = observation.finding.as_ref().filter(|finding| may_be_excused(report, finding, tally))?;
    let namespace = &report.key.namespace;
    let outage = incidents.outages.covering(namespace, observation, observed.ended());
    let excused = if outage.is_some() {
        Finding { cause: Cause::Outage, ..finding.clone() }.by_rule(OUTAGE)
    } else if incidents.is_quarantined(&observation.host().name, namespace, observed.received) {
        Finding { cause: Cause::HostFault, ..finding.clone() }
            .by_rule(QUARANTINED_HOST)
            .qualified(Qualifier::OnAQuarantinedHost)
    } else {
        return None;
    };
    if matching_rule(report, finding, tally, &mut Vec::new()).is_some_and(Rule::settles_the_charge) {
        return None;
    }
    observation.finding = Some(Finding { fault: Fault::System, ..excused });
    observation.outage = outage.map(|outage| outage.name.clone()).unwrap_or_default();
    outage
}

fn may_be_excused(report: &AttemptReport, finding: &Finding, tally: &Tally) -> bool {
    let outcome = &report.evidence.outcome;
    // An engine has acted on a stamp that was given before the excuse was known.
    let is_stamped_plain = report.stamp.as_ref().is_some_and(|stamp| stamp.cause.is_plain());
    finding.cause.is_plain()
        && outcome.fault != Some(Fault::User)
        && !outcome.permanent
        && !is_stamped_plain
        && system_retries_left(report, tally) > 0
}

fn system_retries_left(report: &AttemptReport, tally: &Tally) -> u32 {
    let limit = report.policy.limits().system.map_or(u32::MAX, |limit| report.for_all_places(limit));
    limit.saturating_sub(tally.spent(&Budget::System))
}

/// The run's failures that have been refunded, newest first.
pub fn refunded(history: &History, run: i64) -> Vec<&Attempt> {
    let slots: HashSet<_> = history.since_the_reset(run).flat_map(|attempt| &attempt.answer.refunded).collect();
    if slots.is_empty() {
        return Vec::new();
    }
    history.since_the_reset(run).filter(|attempt| slots.contains(&attempt.first_seq)).collect()
}

/// Takes off the user's budget what has been refunded, and what it paid for an outage that has been recognised since.
/// Returns the slots of the latter. The verdicts on those failures stand.
pub(super) fn refund(
    observed: &ObservedReport,
    history: &History,
    (run, number): (i64, u32),
    tally: &mut Tally,
) -> Vec<u32> {
    let report = &observed.report;
    let earlier: HashSet<_> =
        refunded(history, run).iter().filter(|paid| paid.number < number).map(|paid| paid.first_seq).collect();
    tally.refund(earlier.len() as u32);

    let has_consent =
        report.rerun() == Rerun::Always || (report.rerun() == Rerun::IfAllowed && report.allows_a_retry());
    let can_refund = has_consent && !report.charges_are_final && report.policy.charges_by_fault();
    let Some(incidents) = report.incidents.as_ref().filter(|_| can_refund && observed.observation.finding.is_some())
    else {
        return Vec::new();
    };
    let is_owed = |attempt: &&Attempt| {
        attempt.number < number
            && attempt.answer.delivery == report.delivery
            && !earlier.contains(&attempt.first_seq)
            && was_charged_as_plain(attempt)
            && incidents.outages.covering(&report.key.namespace, &attempt.observation, attempt.recorded_time).is_some()
    };
    // One is kept for this attempt, which the user's budget may not allow.
    let room = system_retries_left(report, tally).saturating_sub(1) as usize;
    let owed: Vec<_> =
        history.since_the_reset(run).filter(is_owed).take(room).map(|attempt| attempt.first_seq).collect();
    tally.refund(owed.len() as u32);
    owed
}

/// By the classifier's word, and no rule's.
fn was_charged_as_plain(attempt: &Attempt) -> bool {
    let Some((failure, finding)) = attempt.answer.failure.as_ref().zip(attempt.observation.finding.as_ref()) else {
        return false;
    };
    attempt.answer.verdict == Verdict::Retry
        && failure.charged == Budget::User
        && failure.cause.is_plain()
        && failure.rule == finding.rule
}
