//! Argo Workflows' `retryStrategy`.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod;
use crate::domain::engines::{Limits, Progress, Rules, Ruling, Veto};
use crate::domain::expression::{Dialect, Expression, LastRetry, Refusal, Variables};
use crate::domain::history::{Budget, Tally};
use crate::domain::observe::{Evidence, Finding};
use crate::domain::settings::{Count, Field, Integer};
use crate::domain::text::{contains_any, excerpt};
use crate::domain::time::{after, parse_duration, scale};
use crate::domain::{Cause, Invalid, PlacementMode};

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

/// The keys. Argo accepts any limit, duration or expression and fails on a bad one later, so those are read apart.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the ignored fields are only named here")]
struct StrategyKeys {
    limit: Option<IgnoredAny>,
    retry_policy: Option<IgnoredAny>,
    expression: Option<String>,
    backoff: Option<BackoffKeys>,
    affinity: Option<AffinityKeys>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the ignored fields are only named here")]
struct BackoffKeys {
    duration: Option<IgnoredAny>,
    factor: Option<IgnoredAny>,
    cap: Option<IgnoredAny>,
    max_duration: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AffinityKeys {
    node_anti_affinity: Option<AntiAffinityKeys>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "the ignored field is only named here")]
struct AntiAffinityKeys {
    r#type: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum RetryPolicy {
    OnFailure,
    OnError,
    Always,
    OnTransientError,
}

#[derive(Deserialize)]
enum AntiAffinityType {
    Required,
    Preferred,
}

#[derive(Clone, Debug)]
pub(super) struct Strategy {
    pub limit: Option<u32>,
    pub mode: PlacementMode,
    /// A bad limit, duration or expression. Argo accepts it, and then ends the node without a retry.
    pub defect: Option<Invalid>,
    retry_policy: Option<RetryPolicy>,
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

impl Rules for Strategy {
    fn key(&self) -> &'static str {
        super::KEY
    }

    fn name(&self) -> &'static str {
        "Argo"
    }

    fn limits(&self) -> Limits {
        Limits { user: self.limit, system: Some(0) }
    }

    fn has_one_counter(&self) -> bool {
        true
    }

    fn progress(&self, evidence: &Evidence) -> Progress {
        pod::progress(evidence)
    }

    fn pattern_bytes(&self) -> usize {
        self.expression.as_ref().map_or(0, |expression| expression.pattern_bytes)
    }

    fn defect(&self) -> Option<&Invalid> {
        self.defect.as_ref()
    }

    fn placement_mode(&self) -> Option<PlacementMode> {
        Some(self.mode)
    }

    fn rule(&self, evidence: &Evidence, finding: &Finding, tally: &Tally) -> Ruling {
        let last = pod::last_retry(evidence, finding);
        if finding.cause == Cause::PodDeleted && evidence.pod.status.phase == "Pending" {
            let reading = "Argo creates a pending pod that vanishes again, uncounted".into();
            return Ruling { reading, budget: Budget::Free, delay: Duration::ZERO, veto: None };
        }
        let delay = match &self.backoff {
            // Quirk: without a finish time there is nothing to count the delay from.
            Some(backoff) if pod::finish_time(evidence).is_some() => backoff.delay(tally.failures),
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
}

impl Strategy {
    pub(super) fn read(field: &Field<'_>, warnings: &mut Vec<Invalid>) -> Result<Self, Invalid> {
        let keys: StrategyKeys = field.read()?;
        let source = field.at("expression");
        let compiled =
            keys.expression.filter(|text| !text.is_empty()).map(|text| Expression::compile(&text, Dialect::Argo));
        let expression = match compiled.transpose() {
            Ok(expression) => Ok(expression),
            Err(Refusal::Broken(invalid)) => Err(invalid.within(&source.path)),
            Err(Refusal::Unsupported(invalid)) => return Err(invalid.within(&source.path)),
        };
        if let Ok(Some(expression)) = &expression {
            warnings.extend(expression.traps().iter().map(|trap| trap.clone().within(&source.path)));
        }
        let limit = field.at("limit").read::<Option<Count>>();
        let backoff = field.get("backoff").map(|backoff| Backoff::read(&backoff)).transpose();
        let defect = limit.as_ref().err().or(backoff.as_ref().err()).or(expression.as_ref().err()).cloned();
        let has_anti_affinity = keys.affinity.is_some_and(|affinity| affinity.node_anti_affinity.is_some());
        let kind = filled(&field.at("affinity").at("nodeAntiAffinity"), "type").map(|kind| kind.read()).transpose()?;
        Ok(Self {
            defect,
            limit: limit.unwrap_or_default().map(u32::from),
            backoff: backoff.unwrap_or_default(),
            expression: expression.unwrap_or_default(),
            retry_policy: filled(field, "retryPolicy").map(|policy| policy.read()).transpose()?,
            mode: match kind {
                Some(AntiAffinityType::Preferred) => PlacementMode::Preferred,
                Some(AntiAffinityType::Required) => PlacementMode::Required,
                None if has_anti_affinity => PlacementMode::Required,
                None => PlacementMode::Off,
            },
        })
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
        let implied = if self.expression.is_some() { RetryPolicy::Always } else { RetryPolicy::OnFailure };
        let policy = self.retry_policy.unwrap_or(implied);
        let covered = match policy {
            RetryPolicy::OnFailure => last.status == pod::FAILED,
            RetryPolicy::OnError => last.status == pod::ERROR,
            RetryPolicy::OnTransientError => contains_any(&last.message, TRANSIENT),
            RetryPolicy::Always => true,
        };
        if !covered {
            let why = format!("retryPolicy {policy:?} does not cover this {} attempt", last.status);
            return Some(Veto { why, is_chosen: policy != RetryPolicy::OnFailure });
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
        let duration = field.get("duration").ok_or_else(|| field.invalid("lacks duration", "add it"))?;
        let factor: Option<Integer<{ i32::MIN }, { i32::MAX }>> = field.at("factor").read()?;
        Ok(Self {
            duration: go_duration(&duration)?,
            factor: factor.map_or(0, |factor| factor.0),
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
    let text: String = field.read()?;
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty()).peekable();
    let is_go = match units.peek() {
        None => !text.contains('.'),
        Some(_) => units.all(|unit| ["ns", "us", "µs", "μs", "ms", "s", "m", "h"].contains(&unit)),
    };
    parse_duration(&text)
        .filter(|_| is_go)
        .ok_or_else(|| field.wrong("Argo takes whole seconds, or units up to h as in 1m30s"))
}
