//! A policy's own rules: which failures each matches, and what it does about them.

use std::ops::RangeInclusive;

use regex::Regex;

use super::expression::{self, Dialect, Expression, Variables};
use super::{Backoff, Field};
use crate::domain::classify::{Evidence, Finding};
use crate::domain::text::{MAX_MESSAGE_BYTES, cut, excerpt};
use crate::domain::verdict::vocabulary;
use crate::domain::{Cause, Fault, Invalid};

const MAX_RULES: usize = 100;

vocabulary! {
    Action {
        Retry = 1 "RETRY",
        GiveUp = 2 "GIVE_UP",
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    when: Matcher,
    pub action: Option<Action>,
    pub fault: Option<Fault>,
    pub cause: Option<Cause>,
    /// Gives the rule a budget of its own.
    pub limit: Option<u32>,
    pub backoff: Option<Backoff>,
}

/// Every part that is set must hold.
#[derive(Clone, Debug, Default)]
struct Matcher {
    causes: Vec<Cause>,
    fault: Option<Fault>,
    exit_codes: Option<ExitCodes>,
    conditions: Vec<ConditionPattern>,
    reasons: Vec<String>,
    message: Option<Regex>,
    expression: Option<Expression>,
}

#[derive(Clone, Debug)]
struct ExitCodes {
    container: Option<String>,
    one_of: Vec<RangeInclusive<i32>>,
    none_of: Vec<RangeInclusive<i32>>,
}

#[derive(Clone, Debug)]
struct ConditionPattern {
    r#type: String,
    status: String,
    reason: Option<String>,
}

impl Rule {
    pub(super) fn read_all(
        policy: &Field<'_>,
        backoff: Backoff,
        warnings: &mut Vec<Invalid>,
    ) -> Result<Vec<Self>, Invalid> {
        let fields = policy.list("rules", |field| Ok(field.clone()))?;
        if let Some(extra) = fields.get(MAX_RULES) {
            return Err(extra.invalid(format!("is one too many; a policy has at most {MAX_RULES} rules")));
        }
        let mut rules: Vec<Self> = Vec::new();
        for field in &fields {
            let rule = Self::read(field, backoff, warnings)?;
            if rules.iter().any(|other| other.name == rule.name) {
                return Err(field.invalid(format!("repeats the name {:?}; give each rule its own", rule.name)));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    fn read(field: &Field<'_>, backoff: Backoff, warnings: &mut Vec<Invalid>) -> Result<Self, Invalid> {
        field.only(&["name", "when", "action", "fault", "cause", "limit", "backoff"])?;
        let rule = Self {
            name: field.optional("name", Field::text)?.map_or_else(|| field.path.clone(), |name| excerpt(&name)),
            when: field.optional("when", |f| Matcher::read(f, warnings))?.unwrap_or_default(),
            action: field.optional("action", |f| f.word("RULE_ACTION_"))?,
            fault: field.optional("fault", |f| f.word("FAULT_"))?,
            cause: field.optional("cause", |f| f.word("CAUSE_"))?,
            limit: field.optional("limit", Field::count)?,
            backoff: field.optional("backoff", |f| backoff.overlaid(f))?,
        };
        if rule.action == Some(Action::GiveUp) && (rule.limit.is_some() || rule.backoff.is_some()) {
            return Err(
                field.invalid("gives up, so its limit and backoff would never apply; remove them or the action")
            );
        }
        Ok(rule)
    }

    /// `retries` is the number of the run's earlier failures. An expression that fails is an error, not a match.
    pub fn matches(&self, evidence: &Evidence, finding: &Finding, retries: u32) -> Result<bool, String> {
        let when = &self.when;
        let plain = (when.causes.is_empty() || when.causes.contains(&finding.cause))
            && when.fault.is_none_or(|fault| fault == finding.fault)
            && when.exit_codes.as_ref().is_none_or(|codes| codes.matches(evidence))
            && (when.conditions.is_empty() || when.conditions.iter().any(|pattern| pattern.matches(evidence)))
            && (when.reasons.is_empty()
                || evidence.reasons().any(|given| when.reasons.iter().any(|r| r.eq_ignore_ascii_case(given))))
            && when.message.as_ref().is_none_or(|pattern| {
                evidence.messages().take(16).any(|message| pattern.is_match(cut(message, MAX_MESSAGE_BYTES)))
            });
        match &when.expression {
            Some(expression) if plain => expression.holds(&Variables::of(evidence, finding, retries)),
            _ => Ok(plain),
        }
    }

    /// Whether it lifts the default that a bad spec or image is not retried.
    pub fn asks_for_a_retry(&self) -> bool {
        self.action == Some(Action::Retry) || self.limit.is_some() || self.fault == Some(Fault::System)
    }
}

impl Matcher {
    fn read(field: &Field<'_>, warnings: &mut Vec<Invalid>) -> Result<Self, Invalid> {
        field.only(&["causes", "fault", "exit_codes", "conditions", "reasons", "message", "expression"])?;
        let is_blank = |part: &Field<'_>| part.value.is_null() || part.value.as_array().is_some_and(Vec::is_empty);
        if let Some((_, blank)) = field.entries()?.into_iter().find(|(_, part)| is_blank(part)) {
            return Err(blank.invalid("is empty, which would match every failure; fill it in, or remove it"));
        }
        Ok(Self {
            causes: field.list("causes", |f| f.word("CAUSE_"))?,
            fault: field.optional("fault", |f| f.word("FAULT_"))?,
            exit_codes: field.optional("exit_codes", ExitCodes::read)?,
            conditions: field.list("conditions", ConditionPattern::read)?,
            reasons: field.list("reasons", Field::text)?,
            message: field.optional("message", |f| {
                expression::pattern(&f.text()?).map_err(|refusal| f.invalid(refusal.to_string()))
            })?,
            expression: field.optional("expression", |f| {
                let expression =
                    Expression::compile(&f.text()?, Dialect::Rule).map_err(|e| f.invalid(e.to_string()))?;
                warnings.extend(expression.traps().iter().map(|trap| f.invalid(trap)));
                Ok(expression)
            })?,
        })
    }
}

impl ExitCodes {
    fn read(field: &Field<'_>) -> Result<Self, Invalid> {
        field.only(&["container", "one_of", "none_of"])?;
        let codes = Self {
            container: field.optional("container", Field::text)?,
            one_of: field.list("one_of", code_range)?,
            none_of: field.list("none_of", code_range)?,
        };
        if codes.one_of.iter().all(|range| *range == (0..=0)) && codes.none_of.is_empty() {
            return Err(field.invalid("names no failure's code; add one_of or none_of"));
        }
        Ok(codes)
    }

    fn matches(&self, evidence: &Evidence) -> bool {
        evidence.exit_codes(self.container.as_deref()).any(|code| {
            let within = |ranges: &[RangeInclusive<i32>]| ranges.iter().any(|range| range.contains(&code));
            (self.one_of.is_empty() || within(&self.one_of)) && !within(&self.none_of)
        })
    }
}

fn code_range(field: &Field<'_>) -> Result<RangeInclusive<i32>, Invalid> {
    let text = field.text()?;
    let code = |text: &str| text.trim().parse::<i32>().ok();
    let range =
        || text.split_once("..").or_else(|| text.split_once('-')).and_then(|(from, to)| Some(code(from)?..=code(to)?));
    let parsed = code(&text).map(|code| code..=code).or_else(range).filter(|range| !range.is_empty());
    parsed.ok_or_else(|| field.wrong("write a code such as 137, or a rising range such as 128-255"))
}

impl ConditionPattern {
    fn read(field: &Field<'_>) -> Result<Self, Invalid> {
        field.only(&["type", "status", "reason"])?;
        Ok(Self {
            r#type: field.required("type", Field::text)?,
            status: field.optional("status", Field::condition_status)?.unwrap_or_else(|| "True".into()),
            reason: field.optional("reason", Field::text)?,
        })
    }

    fn matches(&self, evidence: &Evidence) -> bool {
        let condition = evidence.pod.status.condition(&self.r#type, &self.status);
        condition.is_some_and(|condition| self.reason.as_ref().is_none_or(|reason| *reason == condition.reason))
    }
}
