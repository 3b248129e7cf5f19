//! Failures that a pod hides by exiting 0, and that only its engine's next attempt shows.

use std::sync::Arc;

use jiff::Timestamp;

use crate::domain::Delivery;
use crate::domain::engines::Identity;
use crate::domain::history::{Attempt, History};
use crate::domain::observe::{Evidence, Outcome};
use crate::domain::report::{AttemptReport, ObservedReport};

/// The attempt that the watcher took for a success, if this pod is its retry.
pub fn hidden_failure<'a>(history: &'a History, retry: &Identity, created: Timestamp) -> Option<&'a Attempt> {
    let mut run = history.run(history.latest_run());
    let earlier = run.rfind(|earlier| retry.retries(earlier.number, earlier.observation.finish_time, created))?;
    (earlier.is_advice() && !earlier.has_failed()).then_some(earlier)
}

/// The report that corrects such an attempt. Its pod is often gone by now, so it is made from the record.
pub fn correction(hidden: &Attempt, retry: &ObservedReport) -> ObservedReport {
    let observation = &hidden.observation;
    let outcome = Outcome {
        host: observation.host().name.clone(),
        pod_uid: observation.pod.uid.clone(),
        exit_code: Some(0),
        start_time: observation.start_time,
        finish_time: Some(observation.finish_time),
        ..Outcome::default()
    };
    let report = AttemptReport {
        key: retry.report.key.clone(),
        delivery: Delivery::Advice,
        attempt: Some(hidden.number),
        evidence: Evidence { outcome, was_retried: true, now: retry.received, ..Evidence::default() },
        workload: observation.workload.clone(),
        policy: Arc::clone(&retry.report.policy),
        ..AttemptReport::default()
    };
    report.observe(retry.received)
}
