//! What one member's end says of its gang's: did it cause the failure, or only suffer it?

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use regex::Regex;

use crate::domain::kube::{ContainerStatus, Host};
use crate::domain::observe::{
    DELETED, Evidence, Finding, Grace, Qualifier, Reading, classify, diagnose, diagnose_containers, signal_within,
    trouble,
};
use crate::domain::signatures::{Place, Statement};
use crate::domain::text::contains_any;
use crate::domain::time::{before, elapsed, minutes};
use crate::domain::{Cause, Fault};

/// An agent may notice a fault only after the ranks have died of it.
const SIGNAL_LAG: Duration = minutes(5);
/// A container that was restarted in place this shortly before its pod's deletion is why the gang was torn down.
const TEARDOWN_FOLLOWS_WITHIN: Duration = minutes(5);
/// An exception with one of these words may be all that a victim's library makes of the lost peer.
const OF_COMMUNICATION: &[&str] = &[
    "childfailed",
    "nccl",
    "gloo",
    "c10d",
    "distributed",
    "connection",
    "brokenpipe",
    "broken pipe",
    "timeout",
    "timed out",
    "socket",
    "store",
    "rendezvous",
    "grpc",
    "jax",
    "xla",
    "horovod",
    "signal",
];

#[derive(Clone, Debug)]
pub(super) enum State {
    Succeeded,
    Unfinished { why: String },
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub kind: Kind,
    pub finding: Finding,
    /// When its trouble began.
    pub time: Timestamp,
}

/// The likeliest to be the gang's cause comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The system's fault, and its host's.
    Host,
    /// The system's fault, and no host's.
    System,
    Spec,
    /// It passed a limit of its own, on memory, storage or time.
    Limit,
    OwnError,
    /// It had not started when the others gave up on it.
    Late,
    LostAPeer,
    /// It was deleted with no sign of why, or told to stop.
    TornDown,
}

pub(super) fn read(evidence: &Evidence, grace: Grace) -> State {
    let crashed = as_it_crashed(evidence);
    let evidence = crashed.as_ref().unwrap_or(evidence);
    match classify(evidence, grace) {
        Reading::Succeeded(_) => State::Succeeded,
        Reading::Failed(finding) => State::Failed(failure(evidence, finding)),
        Reading::Unfinished { why, .. } => State::Unfinished { why },
    }
}

/// For a member that has not ended though its gang has failed. A dead host needs no grace then.
pub(super) fn on_a_dead_host(evidence: &Evidence) -> Option<Failure> {
    Some(failure(evidence, evidence.host_is_dead().then(|| trouble(evidence)).flatten()?))
}

/// The same once the wait is over: whatever else speaks against it.
pub(super) fn left_unfinished(evidence: &Evidence) -> Option<Failure> {
    if evidence.disruption_time().is_some() {
        return Some(failure(evidence, diagnose(evidence)));
    }
    by_signal(evidence).or_else(|| Some(Failure { kind: Kind::Late, finding: trouble(evidence)?, time: evidence.now }))
}

fn failure(evidence: &Evidence, finding: Finding) -> Failure {
    let time = began(evidence, &finding);
    // A deletion hides what the containers did, and a controller deletes every member.
    let finding = match diagnose_containers(evidence) {
        Some(own) if finding.rule == DELETED && (own.is_of_hardware() || own.cause == Cause::OutOfMemory) => own,
        Some(own) if finding.rule == DELETED && raised_before_the_deletion(evidence) => own,
        _ => finding,
    };
    let kind = kind_of(evidence, &finding);
    if kind == Kind::System
        && let Some(dead) = evidence.host_is_dead().then(|| trouble(evidence)).flatten()
    {
        return Failure { kind: Kind::Host, finding: dead, time };
    }
    let own = Failure { kind, finding, time };
    if kind == Kind::Host {
        own
    } else {
        by_signal(evidence).filter(|signal| !own.came_well_before(signal)).unwrap_or(own)
    }
}

/// Times have whole seconds, and a controller may delete a gang within the one in which a member crashed.
fn raised_before_the_deletion(evidence: &Evidence) -> bool {
    evidence.failed_exits().first().is_some_and(|exit| {
        exit.state.finish().zip(evidence.deletion_time()).is_some_and(|(end, asked)| end <= asked)
            && states_its_own_error(evidence, &exit.state.message)
    })
}

fn by_signal(evidence: &Evidence) -> Option<Failure> {
    let (finding, since) = signal_within(evidence, SIGNAL_LAG)?;
    Some(Failure { kind: Kind::Host, finding, time: since.unwrap_or_else(|| evidence.finish_time()) })
}

impl Failure {
    /// Time is weak evidence, so only an error that the member stated, and by a wide margin, outranks the system's.
    pub(super) fn came_well_before(&self, other: &Self) -> bool {
        let is_stated = matches!(self.kind, Kind::Spec | Kind::Limit)
            || (self.kind == Kind::OwnError && !self.finding.quote.is_empty());
        is_stated && elapsed(self.time, other.time) > minutes(1)
    }
}

pub(super) fn kind_of_cause(finding: &Finding) -> Kind {
    match (finding.cause, finding.fault) {
        (Cause::Preempted | Cause::PodDeleted | Cause::Unschedulable | Cause::ControlPlane, _) => Kind::System,
        (_, Fault::System) => Kind::Host,
        (Cause::BadSpec | Cause::ImagePull, Fault::User) => Kind::Spec,
        (Cause::OutOfMemory | Cause::StorageLimit | Cause::DeadlineExceeded, Fault::User) => Kind::Limit,
        (_, Fault::User) => Kind::OwnError,
    }
}

fn kind_of(evidence: &Evidence, finding: &Finding) -> Kind {
    // Kueue marks every member when one member's host has failed.
    let is_for_anothers_host =
        || !evidence.host_is_dead() && evidence.disruption().is_some_and(|mark| mark.r#type == "TerminationTarget");
    match kind_of_cause(finding) {
        _ if finding.rule == DELETED && matches!(finding.cause, Cause::PodDeleted | Cause::Drained) => Kind::TornDown,
        Kind::Host if finding.cause == Cause::HostLost && is_for_anothers_host() => Kind::System,
        Kind::OwnError => as_a_victim(evidence).unwrap_or(Kind::OwnError),
        kind => kind,
    }
}

/// `None` unless its message holds a victim's signature and no error of its own.
pub(super) fn as_a_victim(evidence: &Evidence) -> Option<Kind> {
    let message = evidence.failed_exits().first()?.state.message.as_str();
    let found = victims_signature(evidence, message).filter(|_| !states_its_own_error(evidence, message))?;
    Some(if found.cause == Cause::PodDeleted { Kind::TornDown } else { Kind::LostAPeer })
}

fn victims_signature(evidence: &Evidence, text: &str) -> Option<Finding> {
    evidence.recognise(Place::Victim, Statement::new("", text))
}

fn states_its_own_error(evidence: &Evidence, message: &str) -> bool {
    static EXCEPTION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[A-Za-z](Error|Exception): ").ok());
    message.lines().any(|line| {
        EXCEPTION.as_ref().is_some_and(|exception| exception.is_match(line))
            && !contains_any(&line.to_lowercase(), OF_COMMUNICATION)
            && victims_signature(evidence, line).is_none()
    })
}

fn began(evidence: &Evidence, finding: &Finding) -> Timestamp {
    let stuck_since = finding.qualifiers.iter().find_map(|qualifier| match qualifier {
        Qualifier::Lasted(time) => Some(before(evidence.now, *time)),
        _ => None,
    });
    let host_died = evidence.host.as_ref().and_then(Host::dead_since);
    [stuck_since, host_died, evidence.disruption_time()]
        .into_iter()
        .flatten()
        .fold(evidence.finish_time(), Timestamp::min)
}

/// Where containers restart in place, the crash for which a controller deleted the gang is only a last state.
fn as_it_crashed(evidence: &Evidence) -> Option<Evidence> {
    let deleted = evidence.deletion_time()?;
    let crash = |container: &ContainerStatus| {
        let last = container.last_crash()?.finish()?;
        (last <= deleted && elapsed(last, deleted) <= TEARDOWN_FOLLOWS_WITHIN).then_some(())
    };
    let index = evidence.pod.status.container_statuses.iter().position(|container| crash(container).is_some())?;
    let mut earlier = evidence.clone();
    earlier.pod_is_gone = false;
    earlier.pod.metadata.deletion_timestamp = None;
    earlier.pod.status.phase = "Failed".into();
    let container = earlier.pod.status.container_statuses.swap_remove(index);
    earlier.pod.status.container_statuses = vec![ContainerStatus { state: container.last_state.clone(), ..container }];
    Some(earlier)
}
