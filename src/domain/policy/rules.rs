//! A policy's own rules: which failures each matches, and what it does about them.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::backoff::{Backoff, BackoffSettings};
use crate::domain::expression::{self, Dialect, Expression, Variables};
use crate::domain::kube::ConditionStatus;
use crate::domain::observe::{Evidence, Finding};
use crate::domain::pattern::{Pattern, check_total};
use crate::domain::settings::{Count, Field, Named};
use crate::domain::text::{MAX_MESSAGE_BYTES, abridge, excerpt};
use crate::domain::vocabulary::vocabulary;
use crate::domain::{Cause, Fault, Invalid};

pub(super) const MAX_RULES: usize = 100;
const MAX_MESSAGES: usize = 16;

vocabulary! {
    Action "RULE_ACTION_" {
        Retry = 1 "RETRY",
        GiveUp = 2 "GIVE_UP",
    }
}

/// Changes what happens to the failures that it matches.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleSettings {
    /// Named in the verdict.
    name: Option<String>,
    when: Option<MatchSettings>,
    /// What to do.
    action: Option<Named<Action>>,
    /// Reclassifies the fault.
    fault: Option<Named<Fault>>,
    /// Reclassifies the cause.
    cause: Option<Named<Cause>>,
    /// Retries from a budget of the rule's own.
    limit: Option<Count>,
    /// Overrides the policy's.
    backoff: Option<BackoffSettings>,
}

/// All that is set must match; within a list, any one entry.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct MatchSettings {
    /// The classifier's cause.
    causes: Vec<Named<Cause>>,
    /// The classifier's fault.
    fault: Option<Named<Fault>>,
    exit_codes: Option<ExitCodes>,
    /// The pod's conditions.
    conditions: Vec<ConditionPattern>,
    /// A reason of the pod, a container, the disruption or the outcome.
    reasons: Vec<String>,
    /// An unanchored RE2 pattern.
    message: Option<String>,
    /// An expression in Argo's language.
    expression: Option<String>,
}

/// A container's non-zero exit code.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ExitCodes {
    /// Only this container.
    container: Option<String>,
    /// Codes and ranges, such as 42 or 128-255.
    one_of: Vec<CodeRange>,
    /// Codes and ranges that do not match.
    none_of: Vec<CodeRange>,
}

#[derive(Clone, Debug, JsonSchema)]
#[schemars(extend("type" = ["integer", "string"]))]
struct CodeRange(#[schemars(with = "String")] RangeInclusive<i32>);

/// A pod condition.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ConditionPattern {
    /// For example DisruptionTarget.
    r#type: String,
    /// Default True.
    #[serde(default)]
    #[schemars(with = "serde_json::Value", extend("enum" = ["True", "False", "Unknown", true, false]))]
    status: ConditionStatus,
    /// Default: any.
    reason: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    when: MatchSettings,
    /// These two are compiled from `when`.
    message: Option<Pattern>,
    expression: Option<Expression>,
    pub action: Option<Action>,
    pub fault: Option<Fault>,
    pub cause: Option<Cause>,
    /// Gives the rule a budget of its own.
    pub limit: Option<u32>,
    pub backoff: Option<Backoff>,
}

/// `list` is where the rules were written, and `backoff` the policy's.
pub(super) fn compile(
    all: Vec<RuleSettings>,
    list: &Field<'_>,
    backoff: Backoff,
    warnings: &mut Vec<Invalid>,
) -> Result<Vec<Rule>, Invalid> {
    let fields = list.items();
    if let Some(extra) = fields.get(MAX_RULES) {
        return Err(extra.invalid("is one too many", format!("a policy has at most {MAX_RULES} rules")));
    }
    let mut rules: Vec<Rule> = Vec::new();
    for (settings, field) in all.into_iter().zip(&fields) {
        let rule = Rule::new(settings, field, backoff, warnings)?;
        if rules.iter().any(|other| other.name == rule.name) {
            return Err(field.invalid(format!("repeats the name {:?}", rule.name), "give each rule its own"));
        }
        rules.push(rule);
        check_total(&field.path, rules.iter().map(Rule::pattern_bytes).sum())?;
    }
    Ok(rules)
}

impl Rule {
    fn new(
        settings: RuleSettings,
        field: &Field<'_>,
        policy_backoff: Backoff,
        warnings: &mut Vec<Invalid>,
    ) -> Result<Self, Invalid> {
        let when = settings.when.unwrap_or_default();
        let when_field = field.at("when");
        when.check(&when_field)?;
        let mut rule = Self {
            name: settings.name.map_or_else(|| field.path.clone(), |name| excerpt(&name)),
            when,
            message: None,
            expression: None,
            action: settings.action.map(|action| action.0),
            fault: settings.fault.map(|fault| fault.0),
            cause: settings.cause.map(|cause| cause.0),
            limit: settings.limit.map(u32::from),
            backoff: None,
        };
        if let Some(source) = &rule.when.message {
            let path = when_field.at("message").path;
            rule.message = Some(expression::pattern(source).map_err(|refusal| refusal.at(&path))?);
        }
        if let Some(source) = &rule.when.expression {
            let path = when_field.at("expression").path;
            let expression = Expression::compile(source, Dialect::Rule).map_err(|refusal| refusal.at(&path))?;
            warnings.extend(expression.traps().iter().map(|trap| trap.clone().within(&path)));
            rule.expression = Some(expression);
        }
        if let Some(backoff) = settings.backoff {
            rule.backoff.insert(policy_backoff).overlay(backoff, &field.at("backoff"))?;
        }
        if rule.action == Some(Action::GiveUp) && (rule.limit.is_some() || rule.backoff.is_some()) {
            let problem = "gives up, so its limit and backoff would never apply";
            return Err(field.invalid(problem, "remove them or the action"));
        }
        Ok(rule)
    }

    pub(super) fn pattern_bytes(&self) -> usize {
        let of_expression = self.expression.as_ref().map_or(0, |expression| expression.pattern_bytes);
        of_expression + self.message.as_ref().map_or(0, |pattern| pattern.bytes)
    }

    /// An expression that fails is an error, not a match. Its variables are made only if it is reached.
    pub fn matches(
        &self,
        evidence: &Evidence,
        finding: &Finding,
        variables: impl FnOnce() -> Variables,
    ) -> Result<bool, String> {
        let when = &self.when;
        let is_listed = |reason: &str| when.reasons.iter().any(|listed| listed.eq_ignore_ascii_case(reason));
        let matches_a_message = |pattern: &Pattern| {
            evidence
                .messages()
                .take(MAX_MESSAGES)
                .any(|message| pattern.regex.is_match(&abridge(message, MAX_MESSAGE_BYTES)))
        };
        let all_else_matches = (when.causes.is_empty() || when.causes.iter().any(|cause| cause.0 == finding.cause))
            && when.fault.is_none_or(|fault| fault.0 == finding.fault)
            && when.exit_codes.as_ref().is_none_or(|codes| codes.matches(evidence))
            && (when.conditions.is_empty() || when.conditions.iter().any(|pattern| pattern.matches(evidence)))
            && (when.reasons.is_empty() || evidence.reasons().any(is_listed))
            && self.message.as_ref().is_none_or(matches_a_message);
        match &self.expression {
            Some(expression) if all_else_matches => expression.holds(&variables()),
            _ => Ok(all_else_matches),
        }
    }

    /// Whether it says what such a failure is, or how often it may be retried.
    pub fn settles_the_charge(&self) -> bool {
        self.action == Some(Action::GiveUp) || self.fault.is_some() || self.cause.is_some() || self.limit.is_some()
    }

    /// Whether it lifts the default that a bad spec or image is not retried.
    pub fn asks_for_a_retry(&self) -> bool {
        self.action == Some(Action::Retry) || self.limit.is_some() || self.fault == Some(Fault::System)
    }
}

impl MatchSettings {
    /// Refuses a part that was left blank, which would widen the rule without a word.
    fn check(&self, field: &Field<'_>) -> Result<(), Invalid> {
        if let Some((_, blank)) = field.entries().into_iter().find(|(_, part)| part.items().is_empty()) {
            return Err(blank.invalid("is empty, which would match every failure", "fill it in, or remove it"));
        }
        if let Some(codes) = &self.exit_codes
            && codes.one_of.iter().all(|range| range.0 == (0..=0))
            && codes.none_of.is_empty()
        {
            return Err(field.at("exit_codes").invalid("names no failure's code", "add one_of or none_of"));
        }
        Ok(())
    }
}

impl ExitCodes {
    fn matches(&self, evidence: &Evidence) -> bool {
        evidence.exit_codes(self.container.as_deref()).any(|code| {
            let within = |ranges: &[CodeRange]| ranges.iter().any(|range| range.0.contains(&code));
            (self.one_of.is_empty() || within(&self.one_of)) && !within(&self.none_of)
        })
    }
}

impl<'de> Deserialize<'de> for CodeRange {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        let code = |text: &str| text.trim().parse::<i32>().ok();
        let range = match (code(&text), text.split_once("..").or_else(|| text.split_once('-'))) {
            (Some(only), _) => Some(only..=only),
            (None, Some((from, to))) => code(from).zip(code(to)).map(|(from, to)| from..=to),
            (None, None) => None,
        };
        let fix = "write a code such as 137, or a rising range such as 128-255";
        range.filter(|range| !range.is_empty()).map(Self).ok_or_else(|| serde::de::Error::custom(fix))
    }
}

impl ConditionPattern {
    fn matches(&self, evidence: &Evidence) -> bool {
        let condition = evidence.pod.status.condition(&self.r#type, self.status.as_str());
        condition.is_some_and(|condition| self.reason.as_ref().is_none_or(|reason| *reason == condition.reason))
    }
}
