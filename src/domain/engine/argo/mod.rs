//! Argo Workflows' `retryStrategy`.

mod pod;

use std::time::Duration;

pub use pod::{LastRetry, progress};

use super::{Ruling, Veto};
use crate::domain::classify::{Evidence, Finding};
use crate::domain::history::{Budget, Tally};
use crate::domain::policy::expression::{Dialect, Expression, Refusal, Variables};
use crate::domain::policy::{Field, Mode};
use crate::domain::text::{contains_any, excerpt};
use crate::domain::time::{after, parse_duration, scale};
use crate::domain::{Cause, Invalid};

/// What `OnTransientError` looks for, case included.
const TRANSIENT: &[&str] = &[
    "i/o timeout",
    "connection timed out",
    "connection reset by peer",
    "connect: connection refused",
    "invalid connection",
    "Connection closed by foreign host",
    "net/http: TLS handshake timeout",
    "http2: client connection lost",
    "http2: server sent GOAWAY and closed the connection",
    "unexpected error when reading response body",
    "stream error when reading response body",
    "request did not complete within requested timeout",
    "etcdserver: leader changed",
    "etcdserver: request timed out",
    "etcdserver: too many requests",
    "client rate limiter Wait returned an error",
    "upper: no more rows in",
];

#[derive(Clone, Debug)]
pub struct Strategy {
    pub limit: Option<u32>,
    pub mode: Mode,
    /// A bad limit, duration or expression. Argo accepts it, and then ends the node without a retry.
    pub defect: Option<Invalid>,
    retry_policy: Option<&'static str>,
    expression: Option<Expression>,
    backoff: Option<Backoff>,
}

#[derive(Clone, Debug)]
struct Backoff {
    duration: Duration,
    factor: i32,
    cap: Option<Duration>,
    max_duration: Option<Duration>,
}

impl Strategy {
    pub fn read(field: &Field<'_>, warnings: &mut Vec<Invalid>) -> Result<Self, Invalid> {
        field.only(&["limit", "retryPolicy", "expression", "backoff", "affinity"])?;
        field.optional("backoff", |f| f.only(&["duration", "factor", "cap", "maxDuration"]))?;
        let expression = match filled(field, "expression") {
            None => Ok(None),
            Some(source) => match Expression::compile(&source.text()?, Dialect::Argo) {
                Ok(expression) => {
                    warnings.extend(expression.traps().iter().map(|trap| source.invalid(trap)));
                    Ok(Some(expression))
                }
                Err(Refusal::Broken(problem)) => Err(source.invalid(problem)),
                Err(Refusal::Unsupported(problem)) => return Err(source.invalid(problem)),
            },
        };
        let limit = field.optional("limit", Field::count);
        let backoff = field.optional("backoff", Backoff::read);
        let defect = [limit.as_ref().err(), backoff.as_ref().err(), expression.as_ref().err()]
            .into_iter()
            .flatten()
            .next()
            .cloned();
        let policies = ["OnFailure", "OnError", "Always", "OnTransientError"];
        Ok(Self {
            defect,
            limit: limit.unwrap_or_default(),
            backoff: backoff.unwrap_or_default(),
            expression: expression.unwrap_or_default(),
            retry_policy: filled(field, "retryPolicy").map(|f| f.choice(&policies)).transpose()?,
            mode: field.optional("affinity", read_mode)?.unwrap_or(Mode::Off),
        })
    }

    pub(super) fn rule(&self, evidence: &Evidence, finding: &Finding, tally: &Tally) -> Ruling {
        let last = LastRetry::of(evidence, finding);
        if finding.cause == Cause::PodDeleted && evidence.pod.status.phase == "Pending" {
            let reading = "Argo creates a pending pod that vanishes again, uncounted".into();
            return Ruling { reading, budget: Budget::Free, delay: Duration::ZERO, veto: None };
        }
        let delay = match &self.backoff {
            // Quirk: without a finish time there is nothing to count the delay from.
            Some(backoff) if last.has_finish_time => backoff.delay(tally.failures),
            _ => Duration::ZERO,
        };
        Ruling {
            reading: format!("Argo reads it as {}", last.status),
            budget: Budget::User,
            // Quirk: without a limit Argo does not wait.
            delay: if self.limit.is_some() { delay } else { Duration::ZERO },
            veto: self.veto(evidence, &last, tally, delay),
        }
    }

    fn veto(&self, evidence: &Evidence, last: &LastRetry, tally: &Tally, delay: Duration) -> Option<Veto> {
        if let Some(defect) = &self.defect {
            return Some(Veto::chosen(format!("Argo ends a node whose retryStrategy is broken ({defect})")));
        }
        let max_duration = self.backoff.as_ref().and_then(|backoff| backoff.max_duration);
        let deadline = tally.began(evidence).zip(max_duration).map(|(start, allowed)| after(start, allowed));
        if deadline.is_some_and(|deadline| evidence.now.max(after(evidence.finish_time(), delay)) > deadline) {
            return Some(Veto::chosen("the retry would start after backoff.maxDuration"));
        }
        let policy = self.retry_policy.unwrap_or(if self.expression.is_some() { "Always" } else { "OnFailure" });
        let covered = match policy {
            "OnFailure" => last.status == pod::FAILED,
            "OnError" => last.status == pod::ERROR,
            "OnTransientError" => contains_any(&last.message, TRANSIENT),
            _ => true,
        };
        if !covered {
            let why = format!("retryPolicy {policy} does not cover this {} attempt", last.status);
            return Some(Veto { why, is_chosen: policy != "OnFailure" });
        }
        match self.expression.as_ref()?.holds(&Variables::argo(last, tally.failures)) {
            Ok(true) => None,
            Ok(false) => Some(Veto::chosen("the expression is false")),
            Err(problem) => Some(Veto::chosen(format!("the expression fails ({})", excerpt(&problem)))),
        }
    }
}

impl Backoff {
    fn read(field: &Field<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            duration: field.required("duration", go_duration)?,
            factor: field.optional("factor", |f| f.integer(i32::MIN..=i32::MAX))?.unwrap_or(0),
            cap: filled(field, "cap").as_ref().map(go_duration).transpose()?,
            max_duration: filled(field, "maxDuration").as_ref().map(go_duration).transpose()?,
        })
    }

    fn delay(&self, earlier_failures: u32) -> Duration {
        let growth = f64::from(self.factor.max(1)).powf(earlier_failures.into());
        let delay = scale(self.duration, growth);
        self.cap.map_or(delay, |cap| delay.min(cap))
    }
}

/// Go takes an empty string for an absent one.
fn filled<'a>(field: &Field<'a>, key: &str) -> Option<Field<'a>> {
    field.get(key).filter(|field| field.value != "")
}

/// Whole seconds, or Go's spelling, which has no days and no bare fractions.
fn go_duration(field: &Field<'_>) -> Result<Duration, Invalid> {
    let text = field.text()?;
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty()).peekable();
    let is_go = match units.peek() {
        None => !text.contains('.'),
        Some(_) => units.all(|unit| ["ns", "us", "µs", "μs", "ms", "s", "m", "h"].contains(&unit)),
    };
    parse_duration(&text)
        .filter(|_| is_go)
        .ok_or_else(|| field.wrong("Argo takes whole seconds, or units up to h as in 1m30s"))
}

fn read_mode(affinity: &Field<'_>) -> Result<Mode, Invalid> {
    affinity.only(&["nodeAntiAffinity"])?;
    let Some(anti_affinity) = affinity.get("nodeAntiAffinity") else { return Ok(Mode::Off) };
    anti_affinity.only(&["type"])?;
    let kind = filled(&anti_affinity, "type").map(|f| f.choice(&["Required", "Preferred"])).transpose()?;
    Ok(if kind == Some("Preferred") { Mode::Preferred } else { Mode::Required })
}
