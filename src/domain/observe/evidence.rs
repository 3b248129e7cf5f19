//! Everything known about one attempt, and the plain facts that the rules read from it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::finding::{Finding, is_bookkeeping};
use crate::domain::kube::{Condition, ContainerStatus, Event, Host, Pod, Terminated};
use crate::domain::signatures::{HostSignals, Place, Signatures, Statement};
use crate::domain::time::{before, elapsed, minutes};
use crate::domain::{Cause, Fault};

/// A host's clock that is behind by less than this is left alone.
const LAG_ALLOWED: Duration = minutes(1);

/// What the engine knows, with or without a pod.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub host: String,
    pub exit_code: Option<i32>,
    pub reason: String,
    pub message: String,
    pub fault: Option<Fault>,
    pub pod_uid: String,
    pub permanent: bool,
    /// An earlier status showed the work started.
    pub work_began: bool,
    pub start_time: Option<Timestamp>,
    pub finish_time: Option<Timestamp>,
}

/// The facts of one attempt at one moment.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Empty if the caller has none.
    pub pod: Pod,
    pub has_pod: bool,
    /// The containers that are the step, where the pod's engine says which. Of those that failed, the first counts.
    pub step_containers: Vec<String>,
    /// The init containers that the pod's engine adds, which do none of the owner's work.
    pub engine_containers: &'static [&'static str],
    pub outcome: Outcome,
    pub host: Option<Host>,
    pub events: Vec<Event>,
    /// The pod no longer exists, so its status will not change again.
    pub pod_is_gone: bool,
    /// Its engine counts it as failed since it is being deleted, however its containers then end.
    pub is_abandoned: bool,
    /// An earlier status showed its containers waiting.
    pub was_seen_waiting: bool,
    /// When the deadline of the pod's owner passes.
    pub owners_deadline: Option<Timestamp>,
    /// The Node was deleted.
    pub host_is_gone: bool,
    /// The pod's exclusion costs it nothing, since the tried hosts are known to have no room for it either.
    pub tried_hosts_are_full: bool,
    /// No other host in service fits the pod.
    pub has_no_other_host: bool,
    /// Its engine has started the next attempt.
    pub was_retried: bool,
    pub signatures: Signatures,
    pub host_signals: HostSignals,
    pub now: Timestamp,
}

/// How one container ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit<'a> {
    pub container: &'a str,
    pub state: &'a Terminated,
}

impl Evidence {
    pub fn of_pod(pod: Pod, now: Timestamp) -> Self {
        Self { pod, has_pod: true, now, ..Self::default() }
    }

    pub fn recognise(&self, place: Place, statement: Statement<'_>) -> Option<Finding> {
        if statement.reason.is_empty() && statement.message.is_empty() && statement.exit_code.is_none() {
            return None;
        }
        let signature = self.signatures.find(place, statement, Some(&self.pod).filter(|_| self.has_pod))?;
        let mut finding = Finding::of(signature, statement);
        // An engine's own image has its command, unless one host's copy is damaged.
        finding.is_proof &= !self.engine_containers.contains(&statement.container);
        Some(finding)
    }

    pub fn pod_uid(&self) -> &str {
        first_filled([&self.pod.metadata.uid, &self.outcome.pod_uid])
    }

    pub fn host_name(&self) -> &str {
        first_filled([&self.pod.spec.node_name, &self.outcome.host, self.host.as_ref().map_or("", Host::name)])
    }

    pub fn start_time(&self) -> Option<Timestamp> {
        let created = self.pod.metadata.creation_timestamp;
        let Some(start) = self.outcome.start_time.or(self.pod.status.start_time) else { return created };
        let shifted = start.saturating_add(self.clock_correction()).unwrap_or(start);
        // With no finish to measure the host's clock by, the API server's time is the nearest.
        Some(if shifted > self.now { created.unwrap_or(self.now) } else { shifted })
    }

    /// Puts a finish time that a host's clock gave on the clock of `now`.
    pub fn corrected(&self, finish: Timestamp) -> Timestamp {
        finish.saturating_add(self.clock_correction()).unwrap_or(finish).min(self.now)
    }

    /// No attempt ends in the future, or starts before its pod was created. Both times move together, which keeps the
    /// run time.
    fn clock_correction(&self) -> SignedDuration {
        let finish = self.outcome.finish_time.or_else(|| self.pod.status.last_finish());
        if let Some(finish) = finish.filter(|finish| *finish > self.now) {
            return self.now.duration_since(finish);
        }
        match self.pod.status.start_time.zip(self.pod.metadata.creation_timestamp) {
            Some((start, created)) if self.outcome.finish_time.is_none() && elapsed(start, created) > LAG_ALLOWED => {
                created.duration_since(start)
            }
            _ => SignedDuration::ZERO,
        }
    }

    /// When the attempt was asked for, its wait for a host included.
    pub fn creation_time(&self) -> Option<Timestamp> {
        self.pod.metadata.creation_timestamp.or_else(|| self.start_time())
    }

    /// When the attempt ended; `now` for one that is judged while it has not.
    pub fn finish_time(&self) -> Timestamp {
        let status = &self.pod.status;
        let of_step = self.telling_container().and_then(|name| status.container(name)?.ended()?.finish());
        let of_pod = || status.last_finish().filter(|_| status.container_statuses.iter().any(|c| c.ended().is_some()));
        // A pod that its kubelet refused has no time but its start.
        let of_refusal = || status.start_time.filter(|_| self.was_refused());
        let of_terminal = || {
            let of_conditions = || self.disruption_time().or_else(|| status.unready_since());
            of_pod().or_else(of_conditions).or_else(|| status.last_finish()).or_else(of_refusal)
        };
        let of_abandoned = || self.deletion_time().filter(|_| self.is_abandoned);
        let of_pod = if status.is_terminal() { of_terminal() } else { of_step.or_else(of_abandoned) };
        self.outcome.finish_time.or(of_pod).map_or(self.now, |finish| self.corrected(finish))
    }

    /// Whether the pod shows that none of its containers ever started.
    pub fn never_ran(&self) -> bool {
        (self.pod.status.phase == "Pending" && !self.pod.status.has_begun()) || self.was_refused()
    }

    pub(super) fn was_refused(&self) -> bool {
        let status = &self.pod.status;
        let reason = || self.recognise(Place::PodStatus, Statement::new(&status.reason, &status.message));
        !status.has_begun() && reason().is_some_and(|found| found.cause == Cause::HostRejected)
    }

    /// The pod's Events, latest first.
    pub fn pod_events(&self) -> Vec<&Event> {
        let mut events: Vec<_> =
            self.events.iter().rev().filter(|event| event.may_concern(&self.pod.metadata)).collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.last_seen()));
        events
    }

    pub fn disruption(&self) -> Option<&Condition> {
        let conditions = self.pod.status.conditions.iter().filter(|condition| condition.tells_of_a_disruption());
        conditions.min_by_key(|condition| condition.r#type != "DisruptionTarget")
    }

    /// When deletion was asked for. `deletionTimestamp` itself is the end of the grace period.
    pub fn deletion_time(&self) -> Option<Timestamp> {
        let meta = &self.pod.metadata;
        let grace = Duration::from_secs(meta.deletion_grace_period_seconds.try_into().unwrap_or(0));
        Some(before(meta.deletion_timestamp?, grace))
    }

    /// The first sign, on the pod itself, that something outside was ending it.
    pub fn disruption_time(&self) -> Option<Timestamp> {
        self.disruption()
            .and_then(|condition| condition.last_transition_time)
            .into_iter()
            .chain(self.deletion_time())
            .min()
    }

    pub fn was_deleted_at_its_owners_deadline(&self) -> bool {
        self.owners_deadline.zip(self.deletion_time()).is_some_and(|(deadline, deleted)| deadline <= deleted)
    }

    pub fn host_is_dead(&self) -> bool {
        self.host_is_gone || self.host.as_ref().is_some_and(Host::is_dead)
    }

    /// Given that its host is lost: neither a kubelet nor the Node's removal has confirmed that the attempt stopped.
    pub fn may_still_be_running(&self) -> bool {
        let host_removed =
            self.host_is_gone || self.disruption().is_some_and(|condition| condition.reason == "DeletionByPodGC");
        let exit_seen = self.outcome.exit_code.is_some() || !self.failed_exits().is_empty();
        !host_removed && !exit_seen && self.outcome.reason != "DeletionByPodGC"
    }

    /// The containers that ended badly, the most telling first: the primary one, then by time.
    pub fn failed_exits(&self) -> Vec<Exit<'_>> {
        let mut exits: Vec<_> =
            self.pod.status.containers().filter_map(|status| bad_exit(status, self.pod.status.is_terminal())).collect();
        if exits.len() < 2 {
            return exits;
        }
        let primary = self.telling_container();
        exits.sort_by_key(|exit| {
            let finish = exit.state.finish().unwrap_or(Timestamp::MAX);
            (Some(exit.container) != primary, self.pod.spec.is_sidecar(exit.container), finish)
        });
        exits
    }

    /// The container whose end best describes the step's.
    fn telling_container(&self) -> Option<&str> {
        if self.step_containers.is_empty() {
            return self.pod.primary_container();
        }
        let end_of = |name: &String| self.pod.status.container(name).and_then(ContainerStatus::ended);
        let failed = self.step_containers.iter().find(|name| end_of(name).is_some_and(|end| !end.is_clean()));
        // One that is still going comes last.
        let last = || {
            self.step_containers.iter().max_by_key(|name| end_of(name).map_or(Some(Timestamp::MAX), Terminated::finish))
        };
        failed.or_else(last).map(String::as_str)
    }

    /// The containers whose exits decide the step.
    pub fn deciding_containers(&self) -> Vec<&str> {
        self.pod.deciding_containers(&self.step_containers)
    }

    /// The exit code that best describes the failure.
    pub fn exit_code(&self) -> Option<i32> {
        self.failed_exits().first().and_then(|exit| exit.state.exit_code).or(self.outcome.exit_code)
    }

    /// The non-zero exit codes of one container, or of all. Without a pod the outcome's stands for any container's.
    pub fn exit_codes(&self, container: Option<&str>) -> impl Iterator<Item = i32> {
        let chosen =
            self.pod.status.containers().filter(move |status| container.is_none_or(|name| name == status.name));
        let reported = self.outcome.exit_code.filter(|_| container.is_none() || !self.has_pod);
        chosen.filter_map(ContainerStatus::exit_code).chain(reported).filter(|code| *code != 0)
    }

    /// Every reason that the pod, its containers and the engine give.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.statements().into_iter().map(|(reason, _)| reason).filter(|reason| !reason.is_empty())
    }

    /// Every message likewise, the most telling first.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.statements()
            .into_iter()
            .map(|(_, message)| message)
            .filter(|message| !message.is_empty() && !is_bookkeeping(message))
    }

    fn statements(&self) -> Vec<(&str, &str)> {
        let status = &self.pod.status;
        let mut all = vec![(&*status.reason, &*status.message), (&*self.outcome.reason, &*self.outcome.message)];
        all.extend(self.disruption().map(|condition| (&*condition.reason, &*condition.message)));
        all.extend(self.failed_exits().iter().map(|exit| (&*exit.state.reason, &*exit.state.message)));
        all.extend(status.containers().filter_map(|c| c.state.waiting.as_ref()).map(|w| (&*w.reason, &*w.message)));
        all
    }
}

fn bad_exit(status: &ContainerStatus, pod_has_ended: bool) -> Option<Exit<'_>> {
    let was_to_restart = pod_has_ended && status.state.waiting.is_some();
    let state = status.ended().or(status.last_state.terminated.as_deref().filter(|_| was_to_restart))?;
    // A kubelet that lost the container may still have its true end as the last state.
    let earlier = status.last_state.terminated.as_deref().filter(|last| last.is_oom() && last.finish().is_some());
    let state = earlier.filter(|_| state.reason == "ContainerStatusUnknown").unwrap_or(state);
    (!state.is_clean()).then_some(Exit { container: &status.name, state })
}

fn first_filled<const N: usize>(choices: [&str; N]) -> &str {
    choices.into_iter().find(|text| !text.is_empty()).unwrap_or_default()
}
