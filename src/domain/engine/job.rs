//! A Kubernetes Job's `backoffLimit` and `podFailurePolicy`, and its controller's reading of a pod.

use std::time::Duration;

use jiff::Timestamp;

use super::{Progress, Ruling, Veto};
use crate::domain::classify::{Evidence, Finding};
use crate::domain::history::{Budget, Tally};
use crate::domain::policy::Field;
use crate::domain::time::{elapsed, minutes, scale};
use crate::domain::{Cause, Invalid};

/// Those that bear on retries, then the rest of a Job's spec, so that one can be pasted whole.
const KEYS: &[&str] = &[
    "backoffLimit",
    "backoffLimitPerIndex",
    "podFailurePolicy",
    "podReplacementPolicy",
    "activeDeadlineSeconds",
    "template",
    "parallelism",
    "completions",
    "completionMode",
    "maxFailedIndexes",
    "successPolicy",
    "selector",
    "manualSelector",
    "suspend",
    "ttlSecondsAfterFinished",
    "managedBy",
];

#[derive(Clone, Debug)]
pub struct Spec {
    pub(super) limit: u32,
    per_index: bool,
    counts_terminating: bool,
    deadline: Option<Duration>,
    rules: Vec<FailureRule>,
}

#[derive(Clone, Debug)]
struct FailureRule {
    action: &'static str,
    on: Trigger,
}

#[derive(Clone, Debug)]
enum Trigger {
    ExitCodes {
        container: Option<String>,
        is_in: bool,
        values: Vec<i32>,
    },
    /// Types and statuses.
    Conditions(Vec<(String, String)>),
}

impl Spec {
    pub(super) fn read(field: &Field<'_>) -> Result<Self, Invalid> {
        field.only(KEYS)?;
        let (whole, per_index) =
            (field.optional("backoffLimit", Field::count)?, field.optional("backoffLimitPerIndex", Field::count)?);
        let rules = field.optional("podFailurePolicy", |policy| {
            policy.only(&["rules"])?;
            policy.list("rules", |rule| FailureRule::read(rule, per_index.is_some()))
        })?;
        let replacement = field.optional("podReplacementPolicy", |f| f.choice(&["TerminatingOrFailed", "Failed"]))?;
        Ok(Self {
            limit: whole.into_iter().chain(per_index).min().unwrap_or(6),
            per_index: per_index.is_some(),
            counts_terminating: rules.is_none() && replacement != Some("Failed"),
            deadline: field
                .optional("activeDeadlineSeconds", Field::count)?
                .map(|seconds| Duration::from_secs(seconds.into())),
            rules: rules.unwrap_or_default(),
        })
    }

    pub(super) fn progress(&self, evidence: &Evidence, tally: &Tally) -> Progress {
        let pod = &evidence.pod;
        match pod.status.phase.as_str() {
            "Succeeded" => Progress::Succeeded,
            "Failed" => Progress::Failed,
            _ if evidence.pod_is_gone || (self.counts_terminating && pod.metadata.deletion_timestamp.is_some()) => {
                Progress::Failed
            }
            _ if self.is_past_deadline(evidence, tally) => Progress::PastDeadline,
            _ if self.ends_the_job(evidence, tally).is_some() => Progress::Failed,
            _ => Progress::Unfinished,
        }
    }

    fn ends_the_job(&self, evidence: &Evidence, tally: &Tally) -> Option<Veto> {
        let pod = &evidence.pod;
        let restarts = pod.status.containers().fold(0u32, |sum, container| sum.saturating_add(container.restart_count));
        if pod.spec.restart_policy == "OnFailure" && !pod.status.is_terminal() && restarts >= self.limit.max(1) {
            return Some(Veto::chosen("its containers have restarted as often as backoffLimit allows"));
        }
        self.is_past_deadline(evidence, tally).then(|| Veto::chosen("activeDeadlineSeconds has passed"))
    }

    fn is_past_deadline(&self, evidence: &Evidence, tally: &Tally) -> bool {
        tally
            .began(evidence)
            .zip(self.deadline)
            .is_some_and(|(began, deadline)| elapsed(began, evidence.now) >= deadline)
    }

    pub(super) fn ignores_some(&self) -> bool {
        self.rules.iter().any(|rule| rule.action == "Ignore")
    }

    pub(super) fn rule(&self, evidence: &Evidence, finding: &Finding, tally: &Tally) -> Ruling {
        let matched = self.rules.iter().enumerate().find(|(_, rule)| rule.on.matches(evidence, finding));
        let action = matched.map_or("Count", |(_, rule)| rule.action);
        // Ignored failures lengthen the delay too.
        let earlier = if self.per_index { tally.failures } else { tally.since_success };
        Ruling {
            reading: match matched {
                Some((i, _)) => format!("podFailurePolicy.rules[{i}] says {action}"),
                None => "The Job counts it against backoffLimit".into(),
            },
            budget: if action == "Ignore" { Budget::Free } else { Budget::User },
            delay: scale(Duration::from_secs(10), 2f64.powf(earlier.into())).min(minutes(10)),
            veto: match action {
                "FailJob" | "FailIndex" => Some(Veto::chosen(format!("the rule's action is {action}"))),
                _ => self.ends_the_job(evidence, tally),
            },
        }
    }
}

pub(super) fn finish_time(evidence: &Evidence) -> Option<Timestamp> {
    let (status, created) = (&evidence.pod.status, evidence.pod.metadata.creation_timestamp);
    let all_ended = status.container_statuses.iter().all(|container| container.ended().is_some());
    let of_pod = status.last_finish().filter(|_| all_ended).or(status.unready_since()).or(evidence.deletion_time());
    evidence.outcome.finish_time.or(of_pod).or(created.filter(|_| status.is_terminal()))
}

impl FailureRule {
    fn read(field: &Field<'_>, per_index: bool) -> Result<Self, Invalid> {
        field.only(&["name", "action", "onExitCodes", "onPodConditions"])?;
        let action = field.required("action", |f| match f.choice(&["FailJob", "FailIndex", "Count", "Ignore"])? {
            "FailIndex" if !per_index => Err(f.wrong("set backoffLimitPerIndex, or use FailJob")),
            action => Ok(action),
        })?;
        let conditions = field.list("onPodConditions", |pattern| {
            pattern.only(&["type", "status"])?;
            let status = pattern.optional("status", Field::condition_status)?.unwrap_or_else(|| "True".into());
            Ok((pattern.required("type", Field::text)?, status))
        })?;
        let on = match field.optional("onExitCodes", Trigger::read_exit_codes)? {
            Some(codes) if conditions.is_empty() => codes,
            None if !conditions.is_empty() => Trigger::Conditions(conditions),
            _ => return Err(field.invalid("needs exactly one of onExitCodes and onPodConditions")),
        };
        Ok(Self { action, on })
    }
}

impl Trigger {
    fn read_exit_codes(field: &Field<'_>) -> Result<Self, Invalid> {
        field.only(&["containerName", "operator", "values"])?;
        let is_in = field.required("operator", |f| f.choice(&["In", "NotIn"]))? == "In";
        let values = field.list("values", |f| f.integer(i32::MIN..=i32::MAX))?;
        if values.is_empty() || (is_in && values.contains(&0)) {
            return Err(field.invalid("needs at least one exit code in values, and no 0 under In"));
        }
        Ok(Self::ExitCodes { container: field.optional("containerName", Field::text)?, is_in, values })
    }

    fn matches(&self, evidence: &Evidence, finding: &Finding) -> bool {
        match self {
            Self::ExitCodes { container, is_in, values } => {
                evidence.exit_codes(container.as_deref()).any(|code| values.contains(&code) == *is_in)
            }
            Self::Conditions(patterns) if evidence.has_pod => {
                patterns.iter().any(|(kind, status)| evidence.pod.status.condition(kind, status).is_some())
            }
            // Without the pod, the cause tells whether Kubernetes would have set the condition.
            Self::Conditions(patterns) => {
                let disrupted =
                    finding.cause.is_host_loss() || matches!(finding.cause, Cause::Preempted | Cause::HostPressure);
                disrupted && patterns.iter().any(|(kind, status)| kind == "DisruptionTarget" && status == "True")
            }
        }
    }
}
