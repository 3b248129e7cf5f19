//! The sentences of a verdict, made from its fields. Nothing reads them back, so their wording is free to change.

use std::time::Duration;

use super::history::{Balance, Budget, Failure};
use super::observe::{Finding, Observation, Role};
use super::text::{count, excerpt, listing};
use super::time::show_duration;
use super::{Cause, Delivery, Fault};

/// Why a failure is not retried.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    TooManyFailures(u32),
    Ceiling(u32),
    Deadline(Duration),
    TimeWasted {
        wasted: Duration,
        allowed: Duration,
    },
    Permanent,
    NoRerun,
    /// The spec is wrong wherever it runs.
    Hopeless,
    /// A second attempt had the same complaint.
    Confirmed,
    ByRule(String),
    /// In the words of the engine whose settings are the policy.
    ByEngine(String),
    BudgetSpent {
        limit: u32,
    },
}

/// Something more that the reader should know.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    EngineReads(String),
    EngineChargesTheUser(&'static str),
    CausedByRetryd,
    NoFreeRetryLeft,
    NoRetryAllowed,
    DeletedOnPurpose,
    SecondOpinion,
    InAnOutage {
        name: String,
        summary: String,
    },
    /// So many earlier failures.
    Refunded(u32),
}

/// All that went into the verdict on a failure.
pub struct Grounds<'a> {
    pub observation: &'a Observation,
    pub finding: &'a Finding,
    pub failure: &'a Failure,
    pub delivery: Delivery,
    /// Of the budget that was charged.
    pub balance: Balance,
    pub engine_has_a_limit: bool,
    pub refusal: Option<&'a Refusal>,
    pub notes: &'a [Note],
    pub grows_memory: bool,
    pub was_protected: bool,
}

pub fn verdict(grounds: &Grounds<'_>) -> String {
    let Failure { cause, fault, rule, .. } = grounds.failure;
    let mut sentences = vec![format!("{}. That is {cause}, a {fault} fault (rule {rule}).", grounds.finding)];
    sentences.extend(grounds.observation.is_a_gang().then(|| gang(grounds.observation)));
    sentences.extend(grounds.notes.iter().map(note));
    sentences.push(action(grounds));
    if grounds.failure.may_still_be_running {
        sentences.push("The host is unreachable, so the attempt may still be running there.".into());
    }
    if grounds.was_protected && cause.may_be_a_scale_down() {
        sentences.push("The attempt was protected from scale-down, and that protection did not hold.".into());
    }
    sentences.push(if grounds.observation.is_a_gang() && *cause == Cause::Unknown {
        "Look for the rank that stopped first in the members' logs.".into()
    } else {
        advice(*cause, *fault, grounds.grows_memory).into()
    });
    sentences.join(" ")
}

/// Who was at fault in a gang that failed.
fn gang(observation: &Observation) -> String {
    let having = |role| observation.pods().filter(|pod| pod.role == Some(role)).count() as u64;
    let pod = &observation.pod;
    let place = if pod.host.name.is_empty() { String::new() } else { format!(" on {}", excerpt(&pod.host.name)) };
    let culprit = match having(Role::Culprit) {
        0 => "No member is the culprit".into(),
        1 => format!("The culprit is {}{place}", excerpt(&pod.name)),
        several => format!("{several} members are culprits, among them {}{place}", excerpt(&pod.name)),
    };
    let members = count(observation.pods().count() as u64, "member", "members");
    let victims = count(having(Role::Victim), "is a victim", "are victims");
    let guilty = match observation.guilty_hosts().as_slice() {
        [] => "No host is blamed".into(),
        [only] => format!("Only host {} is blamed", excerpt(only)),
        several => format!("Hosts {} are blamed", excerpt(&listing(several))),
    };
    format!("{culprit}; of the gang's {members}, {victims}. {guilty}.")
}

/// For a Kubernetes Event. It gives no verdict, since an unmodified engine decides for itself.
pub fn event(finding: &Finding, cause: Cause, fault: Fault, advice: &str) -> String {
    format!("{cause}, a {fault} fault. {finding}. {advice}")
}

/// What a person can do about a failure. `grows_memory` if the policy has that remedy.
pub fn advice(cause: Cause, fault: Fault, grows_memory: bool) -> &'static str {
    match cause {
        Cause::AppError => "Read the container's log.",
        Cause::OutOfMemory if grows_memory => {
            "Raise the container's memory limit, so that its first attempt has enough."
        }
        Cause::OutOfMemory => "Raise the container's memory limit, or set remedies.memory.",
        Cause::StorageLimit => "Raise the ephemeral-storage or emptyDir limit, or write less.",
        Cause::DeadlineExceeded => "Raise the deadline, or find out why the step was slow.",
        Cause::BadSpec => "Mend the pod's spec, or create what it refers to.",
        Cause::ImagePull if fault == Fault::User => "Check the image's name, tag and pull secret.",
        Cause::ImagePull => "Check the registry and the host's way to it.",
        Cause::HostRejected => "Run it on another host; if this recurs, check the host's labels and devices.",
        Cause::HostPressure => "Run it on another host, and request the memory and disk that the pod uses.",
        Cause::HostShutdown => "Run it again; if spot hosts keep going, set remedies.leave_spot_after.",
        Cause::HostLost => "Run it on another host, and find out why this one went away.",
        Cause::HostFault => "Run it on another host, and have this one checked.",
        Cause::Preempted => "Run it again, or give it a higher priority class.",
        Cause::Drained => "Run it again, protected from scale-down.",
        Cause::PodDeleted => "Find out from the audit log who deleted the pod.",
        Cause::Unschedulable => "Add capacity, or loosen the pod's constraints; `retryd why` shows which.",
        Cause::ControlPlane => "Check the API server, its webhooks and the namespace's quota.",
        Cause::Outage => "Look for what the failing workloads share; `retryd outages` lists them.",
        Cause::Unknown => "Send the pod with its Node and Events for a better answer.",
    }
}

fn action(grounds: &Grounds<'_>) -> String {
    let (give_up, retry) = if grounds.delivery == Delivery::Advice {
        ("No engine asked; retryd would give up", "No engine asked; retryd would retry")
    } else {
        ("Give up", "Retry")
    };
    let budget = budget_name(&grounds.failure.charged);
    if let Some(refusal) = grounds.refusal {
        return format!("{give_up}: {}.", reason(refusal, &budget));
    }
    if grounds.engine_has_a_limit && grounds.failure.charged == Budget::User {
        let held = grounds.failure.retry_after.filter(|_| grounds.failure.held_at_least.is_some());
        let held = held.map(|wait| format!(", but no sooner than after {}", show_duration(wait))).unwrap_or_default();
        return format!("{retry} if the engine's own limit allows{held}.");
    }
    let mut when = match grounds.failure.retry_after {
        None => "after the engine's own back-off".into(),
        Some(wait) if !wait.is_zero() => format!("after {}", show_duration(wait)),
        _ => "at once".into(),
    };
    if grounds.failure.throttled {
        when += " (the throttle is holding back this workload's retries)";
    }
    match grounds.balance.remaining().zip(grounds.balance.limit) {
        Some((left, limit)) => format!("{retry} {when}; {budget} has {left} of {limit} left."),
        None => format!("{retry} {when}, charged to {budget}."),
    }
}

fn reason(refusal: &Refusal, budget: &str) -> String {
    let retries = |number: &u32| count(*number, "retry", "retries");
    match refusal {
        Refusal::TooManyFailures(most) => format!("the run has had {most} attempts that failed"),
        Refusal::Ceiling(ceiling) => format!("the operator's ceiling of {} is reached", retries(ceiling)),
        Refusal::Deadline(deadline) => {
            format!("the retry would start after the deadline of {}", show_duration(*deadline))
        }
        Refusal::TimeWasted { wasted, allowed } => {
            format!(
                "failed attempts have run for {}, and {} is allowed",
                show_duration(*wasted),
                show_duration(*allowed)
            )
        }
        Refusal::Permanent => "the engine calls the failure permanent".into(),
        Refusal::NoRerun => "its work may have begun, and rerun is NEVER".into(),
        Refusal::Hopeless => "a retry would fail in the same way".into(),
        Refusal::Confirmed => "a second opinion had the same complaint".into(),
        Refusal::ByRule(name) => format!("rule {name} says so"),
        Refusal::ByEngine(why) => why.clone(),
        Refusal::BudgetSpent { limit: 0 } => format!("{budget} allows no retries"),
        Refusal::BudgetSpent { limit } => format!("{budget} of {} is spent", retries(limit)),
    }
}

fn note(note: &Note) -> String {
    match note {
        Note::EngineReads(reading) => format!("{reading}."),
        Note::EngineChargesTheUser(engine) => {
            format!("The rules of {engine} charge the user for the cluster's fault; set system_limit to stop that.")
        }
        Note::NoFreeRetryLeft => "No free retry is left, so it counts like the user's own failures.".into(),
        Note::NoRetryAllowed => {
            "Its work may have begun and the step allows no retry, so it counts as it would without \
            retryd; mark it retryd/rerun: always if it is safe to run again."
                .into()
        }
        Note::DeletedOnPurpose => "Nothing shows a disruption, so it counts as it would without retryd.".into(),
        Note::SecondOpinion => {
            "That may be one host's or one moment's trouble, so the next attempt is a second opinion.".into()
        }
        Note::InAnOutage { name, summary } => format!("It is part of {name}. {summary}."),
        Note::Refunded(failures) => {
            let failures = count(
                *failures,
                "earlier failure was an outage's, and is",
                "earlier failures were an outage's, and are",
            );
            format!("{failures} now charged to the system budget.")
        }
        Note::CausedByRetryd => "retryd's placement caused this, so it is not charged.".into(),
    }
}

fn budget_name(budget: &Budget) -> String {
    match budget {
        Budget::User => "the user budget".into(),
        Budget::System => "the system budget".into(),
        Budget::Rule(name) => format!("the budget of rule {name}"),
        Budget::Free => "no budget".into(),
    }
}
