//! What a gang's earlier attempts say of a report: whether it is one of them, and whether its culprit has failed before.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::gang::NO_CULPRIT;
use crate::domain::history::{Attempt, History};
use crate::domain::observe::{Observation, PodRecord, Qualifier, Role};
use crate::domain::report::ObservedReport;
use crate::domain::time::{elapsed, minutes};
use crate::domain::{Cause, Delivery};

/// The longest that a collective waits for a peer by default, and a little more.
const VICTIMS_END_WITHIN: Duration = minutes(35);

/// The stored attempt with these members. One pod in common is not enough: where only the failed member is replaced,
/// the others are members of the next attempt too.
pub(super) fn with_its_members<'a>(observed: &ObservedReport, history: &'a History) -> Option<&'a Arc<Attempt>> {
    let report = &observed.report;
    let uids: HashSet<_> = report.members.iter().map(|member| member.pod_uid()).filter(|uid| !uid.is_empty()).collect();
    history
        .attempts()
        .rfind(|stored| {
            // A gang that restarts in place keeps all its pods.
            let is_another_restart = report.delivery == Delivery::Answered
                && !stored.is_advice()
                && report.attempt.is_some_and(|number| (report.run, number) != (stored.run, stored.number));
            let has_all = || stored.observation.pods().filter(|pod| uids.contains(&*pod.uid)).count() == uids.len();
            !uids.is_empty()
                && !is_another_restart
                && (uids.contains(&*stored.observation.pod.uid) || has_all())
                && !is_a_later_end(observed, stored)
        })
        .or_else(|| whose_victims_these_are(observed, history))
}

/// An elastic gang outlives a failure, so what ends a survivor or a new member long afterwards is another attempt.
fn is_a_later_end(observed: &ObservedReport, stored: &Attempt) -> bool {
    let observation = &observed.observation;
    let had_failed = |pod: &PodRecord| pod.uid == observation.pod.uid && pod.role != Some(Role::Unfinished);
    observed.report.attempt.is_none()
        && stored.has_failed()
        && elapsed(stored.observation.finish_time, observation.finish_time) > VICTIMS_END_WITHIN
        && !stored.observation.pods().any(had_failed)
}

/// The watcher also sees the members that outlived a failure being torn down, or timing out.
fn whose_victims_these_are<'a>(observed: &ObservedReport, history: &'a History) -> Option<&'a Arc<Attempt>> {
    let observation = &observed.observation;
    let finding = observation.finding.as_ref().filter(|_| observed.report.delivery != Delivery::Answered)?;
    let stored = history.run(history.latest_run()).next_back().filter(|stored| stored.has_failed())?;
    let known: HashSet<_> = stored.observation.pods().map(|pod| &pod.uid).collect();
    let mut failed = observation.pods().filter(|pod| matches!(pod.role, Some(Role::Culprit | Role::Victim)));
    // A controller that restarts only some members keeps the number, and a replacement is no victim of what it follows.
    let was_there = observed.report.evidence.creation_time() <= Some(stored.observation.finish_time);
    let is_of_it =
        (observed.report.attempt == Some(stored.number) && was_there) || failed.all(|pod| known.contains(&pod.uid));
    let is_recent = elapsed(stored.observation.finish_time, observation.finish_time) <= VICTIMS_END_WITHIN;
    let says_nothing = finding.cause == Cause::AppError && finding.quote.is_empty();
    let may_be_of_victims = finding.rule == NO_CULPRIT || finding.cause == Cause::PodDeleted || says_nothing;
    (may_be_of_victims && is_of_it && is_recent).then_some(stored)
}

/// An error that moves with its rank is in the code or the data.
pub(super) fn acquit_a_host(observation: &mut Observation, history: &History) {
    let pod = &mut observation.pod;
    let Some(finding) = observation.finding.as_mut().filter(|finding| finding.cause == Cause::AppError) else { return };
    let is_the_same_rank_elsewhere = |earlier: &Attempt| {
        let culprit = &earlier.observation.pod;
        earlier.cause() == Some(Cause::AppError)
            && culprit.is_guilty
            && culprit.rank == pod.rank
            && culprit.host.name != pod.host.name
    };
    if pod.is_guilty && !pod.rank.is_empty() && history.failures().any(is_the_same_rank_elsewhere) {
        pod.is_guilty = false;
        finding.qualifiers.push(Qualifier::FollowsItsRank);
    }
}
