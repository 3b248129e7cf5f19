//! A failure that only looks hopeless is put to the test: the step ends once a later attempt, on another host, has the
//! same complaint.

use crate::domain::Fault;
use crate::domain::history::{Attempt, History, SecondOpinion};
use crate::domain::observe::{Finding, Observation, Role, STUCK};
use crate::domain::report::AttemptReport;

/// What a run's earlier attempts say to a new one.
pub(super) struct Suspicions<'a> {
    report: &'a AttemptReport,
    /// Since the step last got further than its start, the latest first.
    earlier: Vec<&'a Attempt>,
    /// The spec has worked for another of the node's pods.
    has_worked: bool,
}

impl<'a> Suspicions<'a> {
    /// `first_seq` is the new attempt's.
    pub(super) fn of(report: &'a AttemptReport, history: &'a History, run: i64, first_seq: u32) -> Self {
        let is_of_the_run = |attempt: &&Attempt| attempt.run == run && attempt.first_seq != first_seq;
        let latest_first = history.attempts().rev().map(AsRef::as_ref).filter(is_of_the_run);
        let is_the_systems =
            |attempt: &&Attempt| attempt.answer.failure.as_ref().is_some_and(|one| one.fault == Fault::System);
        let is_suspect = |attempt: &&Attempt| attempt.has_failed() && attempt.answer.second_opinion.is_some();
        let earlier: Vec<_> = latest_first.clone().filter(|one| !is_the_systems(one)).take_while(is_suspect).collect();
        let has_worked = !earlier.is_empty()
            && (history.archived(run).successes > 0 || latest_first.into_iter().any(|attempt| !attempt.has_failed()));
        Self { report, earlier, has_worked }
    }

    pub(super) fn are_open(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// For an attempt that has succeeded.
    pub(super) fn refuted_by(&self, success: &Observation) -> Option<SecondOpinion> {
        self.earlier.iter().any(|earlier| self.follows(success, earlier)).then_some(SecondOpinion::Refuted)
    }

    /// For an attempt with a finding that is a suspicion. Where pods run side by side, as many must have failed so, since
    /// the others may be running well.
    pub(super) fn judge(&self, observation: &Observation, finding: &Finding) -> SecondOpinion {
        let has_the_complaint =
            |earlier: &&&Attempt| earlier.observation.finding.as_ref().is_some_and(|found| found.repeats(finding));
        let alike: Vec<_> = self.earlier.iter().filter(has_the_complaint).collect();
        let is_confirmed = !self.has_worked
            && alike.len() >= self.report.for_all_places(1) as usize
            && alike
                .iter()
                .any(|earlier| self.follows(observation, earlier) && self.is_elsewhere(observation, earlier));
        if is_confirmed || was_stuck_on_several_hosts(observation, finding) {
            SecondOpinion::Confirmed
        } else {
            SecondOpinion::Asked
        }
    }

    /// A pod that was made while the other was still trying is its sibling, and may have met the same passing trouble.
    fn follows(&self, observation: &Observation, earlier: &Attempt) -> bool {
        self.report.attempt.is_some_and(|number| number > earlier.number)
            || observation.pod.name == earlier.observation.pod.name
            || observation.creation_time.is_none_or(|created| created >= earlier.observation.finish_time)
    }

    fn is_elsewhere(&self, observation: &Observation, earlier: &Attempt) -> bool {
        let (host, earlier_host) = (&observation.pod.host.name, &earlier.observation.pod.host.name);
        host != earlier_host || host.is_empty() || self.report.evidence.has_no_other_host
    }
}

/// A gang is one attempt on many hosts, so it can be its own second opinion.
fn was_stuck_on_several_hosts(observation: &Observation, finding: &Finding) -> bool {
    let culprits = || observation.pods().filter(|pod| pod.role == Some(Role::Culprit));
    finding.rule == STUCK
        && culprits().any(|pod| pod.host.name != observation.pod.host.name)
        && 2 * culprits().count() > observation.pods().count()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::SecondOpinion::{self, Asked, Confirmed, Refuted};
    use crate::domain::Verdict::{self, GiveUp, Retry, Succeeded, Wait};
    use crate::domain::fleet::Category;
    use crate::domain::report::AttemptReport;
    use crate::domain::testing::{NOON, Node, exited, merged, refused, report, running};
    use crate::domain::time::minutes;

    /// A pod that has lacked this secret for so many minutes.
    fn lacking(name: &str, host: &str, secret: &str, age: u64) -> Value {
        let waiting =
            json!({"reason": "CreateContainerConfigError", "message": format!("secret \"{secret}\" not found")});
        let since = NOON - minutes(age);
        let status = json!({"phase": "Pending", "startTime": since, "containerStatuses": [{"name": "main", "state": {"waiting": waiting}}]});
        merged(running(name, host), json!({"metadata": {"creationTimestamp": since}, "status": status}))
    }

    fn answers(pods: Vec<Value>, change: fn(&mut AttemptReport)) -> Vec<(Verdict, Option<SecondOpinion>)> {
        let mut node = Node::default();
        let answer = |pod| {
            let mut report = report(pod);
            change(&mut report);
            let attempt = node.decide(report).attempt;
            (attempt.answer.verdict, attempt.answer.second_opinion)
        };
        pods.into_iter().map(answer).collect()
    }

    #[test]
    fn only_a_later_attempt_on_another_host_with_the_same_complaint_confirms_and_it_needs_no_grace() {
        let first = || lacking("a", "h1", "db", 10);
        let passed = merged(exited("b", "h2", 0), json!({"metadata": {"creationTimestamp": NOON}}));
        for (later, wanted) in [
            (vec![lacking("b", "h2", "db", 0)], (GiveUp, Some(Confirmed))),
            (vec![refused("b", "h2"), lacking("c", "h3", "db", 0)], (GiveUp, Some(Confirmed))),
            (vec![passed], (Succeeded, Some(Refuted))),
            (vec![lacking("b", "h1", "db", 0)], (Wait, None)),
            (vec![lacking("b", "h2", "queue", 0)], (Wait, None)),
            (vec![exited("b", "h2", 1), lacking("c", "h3", "db", 0)], (Wait, None)),
            (vec![lacking("sibling", "h2", "db", 10)], (Retry, Some(Asked))),
        ] {
            let answers = answers([vec![first()], later.clone()].concat(), |_| ());
            assert_eq!((answers[0], answers[later.len()]), ((Retry, Some(Asked)), wanted), "{later:?}");
        }
    }

    #[test]
    fn the_same_host_confirms_only_if_no_other_fits_and_a_wide_job_needs_all_its_places() {
        let pods = |host| vec![lacking("a", "h1", "db", 10), lacking("b", host, "db", 0)];
        assert_eq!(answers(pods("h1"), |report| report.evidence.has_no_other_host = true)[1].0, GiveUp);
        assert_eq!(answers(pods("h2"), |report| report.places = Some(2))[1].0, Wait);
    }

    #[test]
    fn a_suspicion_says_so_and_may_count_against_its_host_and_a_proof_does_neither() {
        let attempt = Node::default().decide(report(lacking("a", "h1", "db", 10))).attempt;
        assert!(attempt.answer.explanation.contains("second opinion") && Category::of(&attempt).may_be_the_hosts);
        let mut malformed = lacking("a", "h1", "db", 10);
        malformed["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] = "InvalidImageName".into();
        let attempt = Node::default().decide(report(malformed)).attempt;
        assert!(attempt.answer.verdict == GiveUp && !Category::of(&attempt).may_be_the_hosts);
    }
}
