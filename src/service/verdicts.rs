//! ShouldRetry: decide, store, answer.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Error, Service};
use crate::domain::decide::{Decision, Report, decide};
use crate::domain::fleet::Throttle;
use crate::domain::history::History;
use crate::domain::key::digest;
use crate::domain::{NodeKey, Verdict};

impl Service {
    pub async fn should_retry(&self, mut report: Report) -> Result<Decision, Error> {
        report.validate()?;
        if let Some(throttle) = report.policy.throttle {
            report.throttle_wait = self.pay_throttle(&report, &throttle).await?;
        }
        let decision = self.store.record(Arc::new(report)).await?;
        if !decision.replayed {
            self.metrics.count_verdict(&decision.attempt.answer);
        }
        Ok(decision)
    }

    /// The answer that `should_retry` would give, the throttle aside.
    pub async fn dry_run(&self, report: &Report) -> Result<Decision, Error> {
        report.validate()?;
        Ok(decide(report, &self.store.history(&report.key).await?))
    }

    pub async fn history(&self, key: &NodeKey) -> Result<History, Error> {
        key.validate()?;
        Ok(self.store.history(key).await?)
    }

    /// Only a new verdict touches the bucket. Two first reports that race may both pay, which costs a little delay.
    async fn pay_throttle(&self, report: &Report, throttle: &Throttle) -> Result<Duration, Error> {
        let Decision { attempt, replayed, .. } = self.dry_run(report).await?;
        let (key, now) = (&report.key, Timestamp::now());
        let bucket = digest(&[&key.cluster, &key.namespace, &attempt.facts.workload]);
        let draw = key.draw(attempt.run, attempt.number);
        Ok(match (attempt.answer.verdict, attempt.cause()) {
            _ if replayed => Duration::ZERO,
            (Verdict::Retry, Some(cause)) => match Throttle::exemption(cause, draw) {
                Some(wait) => wait,
                None => throttle.wait(self.store.take_token(&bucket, throttle, now).await?, now, draw),
            },
            (Verdict::Succeeded, _) => {
                self.store.refund_tokens(&bucket, throttle.refund(), now).await.map(|()| Duration::ZERO)?
            }
            _ => Duration::ZERO,
        })
    }
}
