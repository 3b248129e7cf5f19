//! A Job's `backoffLimit` and `podFailurePolicy`, and its controller's reading of a pod.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use crate::domain::engines::{Limits, Progress, Rules, Ruling, Veto};
use crate::domain::history::{Budget, Tally};
use crate::domain::kube::ConditionStatus;
use crate::domain::observe::{Evidence, Finding};
use crate::domain::settings::{Count, Field, Integer};
use crate::domain::stamp::StampKind;
use crate::domain::time::{elapsed, minutes, scale};
use crate::domain::{Cause, Invalid};

/// The rest of a Job's spec, so that one can be pasted whole.
const OTHER_KEYS: &[&str] = &[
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
const DEFAULT_BACKOFF_LIMIT: u32 = 6;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    backoff_limit: Option<Count>,
    backoff_limit_per_index: Option<Count>,
    pod_failure_policy: Option<FailurePolicy>,
    pod_replacement_policy: Option<ReplacementPolicy>,
    active_deadline_seconds: Option<Count>,
}

#[derive(Debug, Deserialize)]
struct FailurePolicy {
    #[serde(default)]
    rules: Vec<FailureRule>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
enum ReplacementPolicy {
    TerminatingOrFailed,
    Failed,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    #[serde(rename = "name")]
    _name: Option<String>,
    action: Action,
    on_exit_codes: Option<ExitCodes>,
    #[serde(default)]
    on_pod_conditions: Vec<ConditionPattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum Action {
    FailJob,
    FailIndex,
    Count,
    Ignore,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<String>,
    operator: Operator,
    #[serde(default)]
    values: Vec<Integer<{ i32::MIN }, { i32::MAX }>>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
}

#[derive(Debug, Deserialize)]
struct ConditionPattern {
    r#type: String,
    #[serde(default)]
    status: ConditionStatus,
}

impl Rules for Spec {
    fn key(&self) -> &'static str {
        super::KEY
    }

    fn name(&self) -> &'static str {
        "the Job controller"
    }

    fn limits(&self) -> Limits {
        Limits { user: Some(self.limit()), system: Some(0) }
    }

    fn has_one_counter(&self) -> bool {
        self.rules().iter().all(|rule| rule.action != Action::Ignore)
    }

    fn progress(&self, evidence: &Evidence) -> Progress {
        let pod = &evidence.pod;
        let waits_for_the_phase =
            self.pod_failure_policy.is_some() || self.pod_replacement_policy == Some(ReplacementPolicy::Failed);
        let is_given_up = evidence.pod_is_gone
            || (pod.metadata.deletion_timestamp.is_some() && !waits_for_the_phase)
            || self.has_restarted_too_often(evidence);
        match pod.status.phase.as_str() {
            "Succeeded" => Progress::Succeeded,
            "Failed" => Progress::Failed,
            _ if is_given_up => Progress::Failed,
            _ => Progress::Unfinished,
        }
    }

    fn rule(&self, evidence: &Evidence, finding: &Finding, tally: &Tally) -> Ruling {
        let matched = self.rules().iter().enumerate().find(|(_, rule)| rule.matches(evidence, finding));
        let action = matched.map_or(Action::Count, |(_, rule)| rule.action);
        // Ignored failures lengthen the delay too.
        let earlier = if self.backoff_limit_per_index.is_some() { tally.failures } else { tally.since_success };
        let veto = if matches!(action, Action::FailJob | Action::FailIndex) {
            Some(format!("the rule's action is {action:?}"))
        } else if self.has_restarted_too_often(evidence) {
            Some("its containers have restarted as often as backoffLimit allows".into())
        } else {
            self.expiry(evidence, tally).map(|_| "activeDeadlineSeconds has passed".into())
        };
        Ruling {
            reading: match matched {
                Some((index, _)) => format!("podFailurePolicy.rules[{index}] says {action:?}"),
                None => "The Job counts it against backoffLimit".into(),
            },
            budget: if action == Action::Ignore { Budget::Free } else { Budget::User },
            delay: scale(Duration::from_secs(10), 2f64.powf(earlier.into())).min(minutes(10)),
            veto: veto.map(Veto::chosen),
        }
    }

    fn expiry(&self, evidence: &Evidence, tally: &Tally) -> Option<Finding> {
        let deadline = Duration::from_secs(u32::from(self.active_deadline_seconds?).into());
        if elapsed(tally.began(evidence)?, evidence.now) < deadline {
            return None;
        }
        Some(
            Finding::new(Cause::DeadlineExceeded, "The Job ran past its activeDeadlineSeconds").by_rule("job-deadline"),
        )
    }

    fn finish_time(&self, evidence: &Evidence) -> Option<Timestamp> {
        let status = &evidence.pod.status;
        let all_ended = status.container_statuses.iter().all(|container| container.ended().is_some());
        let of_pod = status.last_finish().filter(|_| all_ended).or(status.unready_since()).or(evidence.deletion_time());
        let created = evidence.pod.metadata.creation_timestamp;
        evidence.outcome.finish_time.or(of_pod).or(created.filter(|_| status.is_terminal()))
    }
}

impl Spec {
    /// Refuses the rules that the API server would.
    pub(super) fn read(field: &Field<'_>) -> Result<Self, Invalid> {
        let spec: Self = field.read_apart_from(OTHER_KEYS)?;
        for (rule, field) in spec.rules().iter().zip(field.at("podFailurePolicy").at("rules").items()) {
            if rule.action == Action::FailIndex && spec.backoff_limit_per_index.is_none() {
                return Err(field.at("action").wrong("set backoffLimitPerIndex, or use FailJob"));
            }
            if let Some(codes) = &rule.on_exit_codes
                && (codes.values.is_empty() || (codes.operator == Operator::In && codes.lists(0)))
            {
                let problem = "needs at least one exit code in values, and no 0 under In";
                return Err(field.at("onExitCodes").invalid(problem, "list the codes of failures"));
            }
            if rule.on_exit_codes.is_some() != rule.on_pod_conditions.is_empty() {
                return Err(field.invalid("needs exactly one of onExitCodes and onPodConditions", "give one"));
            }
        }
        Ok(spec)
    }

    /// For the pod once it has this stamp: the action of the first rule that matches, and whether the stamp is why.
    pub(super) fn first_match(
        &self,
        evidence: &Evidence,
        finding: &Finding,
        kind: StampKind,
    ) -> Option<(Action, bool)> {
        self.rules().iter().find_map(|rule| {
            let is_for_the_stamp = rule.is_for(kind);
            (is_for_the_stamp || rule.matches(evidence, finding)).then_some((rule.action, is_for_the_stamp))
        })
    }

    pub(super) fn reads_stamps(&self) -> bool {
        self.rules().iter().any(|rule| StampKind::ALL.into_iter().any(|kind| rule.is_for(kind)))
    }

    fn limit(&self) -> u32 {
        let limits = self.backoff_limit.into_iter().chain(self.backoff_limit_per_index);
        limits.map(u32::from).min().unwrap_or(DEFAULT_BACKOFF_LIMIT)
    }

    fn rules(&self) -> &[FailureRule] {
        self.pod_failure_policy.as_ref().map_or(&[], |policy| &policy.rules)
    }

    fn has_restarted_too_often(&self, evidence: &Evidence) -> bool {
        let pod = &evidence.pod;
        let restarts = pod.status.containers().fold(0u32, |sum, container| sum.saturating_add(container.restart_count));
        pod.spec.restart_policy == "OnFailure" && !pod.status.is_terminal() && restarts >= self.limit().max(1)
    }
}

impl FailureRule {
    fn is_for(&self, kind: StampKind) -> bool {
        let mut patterns = self.on_pod_conditions.iter();
        patterns.any(|pattern| pattern.r#type == kind.condition() && pattern.status == ConditionStatus::True)
    }

    fn matches(&self, evidence: &Evidence, finding: &Finding) -> bool {
        if let Some(codes) = &self.on_exit_codes {
            let mut exits = evidence.exit_codes(codes.container_name.as_deref());
            return exits.any(|code| codes.lists(code) == (codes.operator == Operator::In));
        }
        // Without the pod, the cause tells whether Kubernetes would have set the condition.
        let is_disruption =
            finding.cause.is_host_loss() || matches!(finding.cause, Cause::Preempted | Cause::HostPressure);
        self.on_pod_conditions.iter().any(|pattern| {
            if evidence.has_pod {
                evidence.pod.status.condition(&pattern.r#type, pattern.status.as_str()).is_some()
            } else {
                is_disruption && pattern.r#type == "DisruptionTarget" && pattern.status == ConditionStatus::True
            }
        })
    }
}

impl ExitCodes {
    fn lists(&self, code: i32) -> bool {
        self.values.iter().any(|value| value.0 == code)
    }
}
