//! Waits for engines that cannot be told to wait: the webhook refuses a retry's pod until it is due.
//!
//! A Job and Argo both ask again and count nothing, and if retryd is down the pod is admitted. A refusal holds back all
//! of a Job's new pods, so it is given only while each pod that the Job wants is a retry that is not due.

use std::time::Duration;

use jiff::Timestamp;

use super::engines::{self, Identity, argo};
use super::history::{Attempt, History};
use super::kube::Pod;
use super::outage::Outages;
use super::time::{after, before, elapsed, minutes, show_time};
use super::watch::Owner;
use super::{Delivery, NodeKey, Verdict};

/// Whatever a policy says.
const LONGEST: Duration = minutes(24 * 60);
/// A Job whose pod is refused asks again at least this often.
const ASKS_EVERY: Duration = minutes(1);
/// A throttle's token is taken when the failure is stored, which a quick retry must not get ahead of.
const STORED_WITHIN: Duration = Duration::from_secs(5);

/// A pod that is refused for now.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub until: Timestamp,
    /// Empty unless one is the reason.
    pub outage: String,
}

/// A new pod, and what is known of the failures that it may answer.
pub struct Arrival<'a> {
    pub key: &'a NodeKey,
    pub pod: &'a Pod,
    pub identity: &'a Identity,
    pub owner: &'a Owner,
    pub history: &'a History,
    /// The slot from which records are not stored yet, if a throttle may yet delay those.
    pub unthrottled_from: Option<u32>,
    /// Where pods share the node: how many of its failures no pod has answered yet.
    pub unanswered: usize,
    /// The same over all the workflow's nodes, as far as this replica has seen.
    pub retries_due: usize,
    pub outages: &'a Outages,
    pub now: Timestamp,
}

/// Whether the pod's engine only waits when its next pod is refused.
pub fn can_be_held(pod: &Pod, identity: &Identity, owner: &Owner) -> bool {
    match owner {
        _ if identity.gang.is_some() => false,
        Owner::Job(job) => !engines::owns_the_retries_of(job, &pod.metadata),
        Owner::Workflow(workflow, _) => argo::Step::of(pod, workflow).is_some_and(|step| !step.has_a_time_limit()),
        Owner::Unknown | Owner::TaskRun(_) | Owner::Deleted => false,
    }
}

/// When a held retry may start: as its verdict said, or sooner once its outage is over.
pub fn release_time(key: &NodeKey, attempt: &Attempt, outages: &Outages) -> Option<Timestamp> {
    let failure = attempt.answer.failure.as_ref().filter(|_| attempt.answer.verdict == Verdict::Retry)?;
    let finish = attempt.observation.finish_time;
    let earliest = after(finish, failure.held_at_least?);
    let latest = after(finish, failure.retry_after?);
    let outage = outages.named(&attempt.observation.outage);
    let released = outage.and_then(|outage| outage.release(key.draw(attempt.run, attempt.number)));
    Some(released.map_or(latest, |released| released.max(earliest).min(latest)))
}

impl Arrival<'_> {
    pub fn hold(&self) -> Option<Hold> {
        if !can_be_held(self.pod, self.identity, self.owner) {
            return None;
        }
        let wanted = self.owner.job().map_or(1, |job| job.pods_wanted().max(1) as usize);
        let run = self.history.run(self.history.latest_run());
        if self.identity.behaviour.shares_its_node {
            let mut holds: Vec<_> = run.filter_map(|attempt| self.hold_after(attempt)).collect();
            holds.sort_by_key(|hold| std::cmp::Reverse(hold.until));
            return holds.into_iter().nth(wanted - 1).filter(|_| wanted <= self.unanswered);
        }
        let follows_it = |last: &&_| self.identity.attempt.is_none_or(|number| number > 0) && Attempt::has_failed(last);
        let last = run.map(AsRef::as_ref).next_back().filter(follows_it)?;
        self.hold_after(last).filter(|_| wanted <= self.retries_due.max(1))
    }

    fn hold_after(&self, attempt: &Attempt) -> Option<Hold> {
        // An engine that asks does its own waiting.
        if !attempt.has_failed() || attempt.answer.delivery == Delivery::Answered {
            return None;
        }
        let finish = attempt.observation.finish_time;
        let awaits_its_token = self.unthrottled_from.is_some_and(|slot| attempt.seq >= slot);
        let due = release_time(self.key, attempt, self.outages)
            .max(awaits_its_token.then(|| after(finish, STORED_WITHIN)))?;
        // Half the time that is left stays for the retry to run in.
        let in_time = self.deadline().map(|deadline| before(after(finish, elapsed(finish, deadline) / 2), ASKS_EVERY));
        let until = due.min(after(finish, LONGEST)).min(in_time.unwrap_or(Timestamp::MAX));
        (until > self.now).then(|| Hold { until, outage: attempt.observation.outage.clone() })
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.owner.job().map_or_else(|| self.owner.workflow()?.deadline(), |job| job.deadline())
    }
}

impl Hold {
    /// For the engine's Event or status. It does not count down, since each new text would be another write.
    pub fn message(&self) -> String {
        let until = show_time(self.until);
        let why = if self.outage.is_empty() {
            "as the policy's backoff or throttle asks".into()
        } else {
            format!("or less if {} ends sooner", self.outage)
        };
        format!("retryd holds this retry back until {until}, {why}. That costs it no attempt.")
    }
}
