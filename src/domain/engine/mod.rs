//! Other engines' retry settings, each with that engine's own reading of a pod, quirks included.
//!
//! An engine says whether the attempt failed and what its rules make of that. Fault and cause stay retryd's.

pub mod argo;
mod flyte;
mod job;

use std::time::Duration;

use jiff::Timestamp;

use super::Invalid;
use super::classify::{Evidence, Finding, Outcome};
use super::history::{Budget, Tally};
use super::policy::{Field, Placement};

#[derive(Clone, Debug)]
pub enum Engine {
    Argo(argo::Strategy),
    Flyte(flyte::Retries),
    Job(job::Spec),
}

/// What the engine would make of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Succeeded,
    Unfinished,
    Failed,
    /// The pod may be well, but the engine's own deadline ends it.
    PastDeadline,
}

/// What the engine's rules say about a failed attempt.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// How the engine sees the failure, as a sentence.
    pub reading: String,
    pub budget: Budget,
    pub delay: Duration,
    pub veto: Option<Veto>,
}

/// A reason not to retry, whatever budget is left.
#[derive(Clone, Debug)]
pub struct Veto {
    pub why: String,
    /// The user wrote the setting behind it. Split budgets lift the other vetoes from a system fault.
    pub is_chosen: bool,
}

impl Veto {
    fn chosen(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_chosen: true }
    }
}

/// The engine's limits on the two budgets; `None` is unlimited.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub user: Option<u32>,
    pub system: Option<u32>,
}

impl Engine {
    pub(super) fn read(policy: &Field<'_>, warnings: &mut Vec<Invalid>) -> Result<Option<Self>, Invalid> {
        let argo = policy.optional("argo", |f| argo::Strategy::read(f, warnings))?.map(Self::Argo);
        let flyte = policy.optional("flyte", flyte::Retries::read)?.map(Self::Flyte);
        let job = policy.optional("job", job::Spec::read)?.map(Self::Job);
        let mut given = [argo, flyte, job].into_iter().flatten();
        match (given.next(), given.next()) {
            (first, None) => Ok(first),
            _ => Err(policy.invalid("names two engines; keep one of argo, flyte and job")),
        }
    }

    /// Its key in a policy.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Argo(_) => "argo",
            Self::Flyte(_) => "flyte",
            Self::Job(_) => "job",
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Argo(_) => "Argo",
            Self::Flyte(_) => "Flyte",
            Self::Job(_) => "the Job controller",
        }
    }

    /// A setting that the engine accepts and then fails on.
    pub fn defect(&self) -> Option<&Invalid> {
        match self {
            Self::Argo(strategy) => strategy.defect.as_ref(),
            Self::Flyte(_) | Self::Job(_) => None,
        }
    }

    pub(super) fn set_placement(&self, placement: &mut Placement) {
        if let Self::Argo(strategy) = self {
            placement.mode = strategy.mode;
        }
    }

    /// Whether the engine's own rules now take the step off spot hosts.
    pub fn leaves_spot(&self, tally: &Tally) -> bool {
        matches!(self, Self::Flyte(retries) if retries.leaves_spot(tally))
    }

    /// Whether every failure, the system's too, is charged to the user's limit.
    pub fn has_one_counter(&self) -> bool {
        match self {
            Self::Argo(_) => true,
            Self::Flyte(retries) => retries.ignore_retry_cause,
            Self::Job(spec) => !spec.ignores_some(),
        }
    }

    /// What the engine counts its back-off from, where that is not the attempt's finish as retryd sees it.
    pub fn finish_time(&self, evidence: &Evidence) -> Option<Timestamp> {
        matches!(self, Self::Job(_)).then(|| job::finish_time(evidence)).flatten()
    }

    pub fn limits(&self) -> Limits {
        match self {
            Self::Argo(strategy) => Limits { user: strategy.limit, system: Some(0) },
            Self::Flyte(retries) => retries.limits(),
            Self::Job(spec) => Limits { user: Some(spec.limit), system: Some(0) },
        }
    }

    /// `None` where the caller has said how the attempt ended, so that there is nothing to read from a pod.
    pub fn progress(&self, evidence: &Evidence, tally: &Tally) -> Option<Progress> {
        let Outcome { fault, permanent, exit_code, .. } = evidence.outcome;
        if !evidence.has_pod || fault.is_some() || permanent || exit_code.is_some_and(|code| code != 0) {
            return None;
        }
        let progress = match self {
            Self::Argo(_) => argo::progress(evidence),
            Self::Flyte(_) => flyte::progress(evidence),
            Self::Job(spec) => spec.progress(evidence, tally),
        };
        let has_news =
            exit_code.is_some() || !evidence.outcome.reason.is_empty() || !evidence.outcome.message.is_empty();
        (progress != Progress::Unfinished || !has_news).then_some(progress)
    }

    /// `tally` counts the failures before this one.
    pub fn rule(&self, evidence: &Evidence, finding: &Finding, tally: &Tally) -> Ruling {
        match self {
            Self::Argo(strategy) => strategy.rule(evidence, finding, tally),
            Self::Flyte(retries) => retries.rule(evidence, finding),
            Self::Job(spec) => spec.rule(evidence, finding, tally),
        }
    }
}
