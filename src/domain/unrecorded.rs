//! What the watcher has seen and the store does not have yet.
//!
//! Entries are decided in order, in the same way whether they are being stored or only laid over the stored history.

use std::sync::Arc;

use super::decide::{Decision, decide, needs_the_bucket};
use super::history::History;
use super::report::ObservedReport;
use super::throttle::Bucket;
use super::watch::{WatchedPod, correction, hidden_failure};

#[derive(Clone, Debug)]
pub enum Unrecorded {
    Attempt(Arc<ObservedReport>),
    /// A retry's pod, which shows that the attempt before it failed even if that exited 0.
    Retry(Arc<WatchedPod>),
}

impl Unrecorded {
    pub fn observed(&self) -> &ObservedReport {
        match self {
            Self::Attempt(observed) => observed,
            Self::Retry(pod) => &pod.observed,
        }
    }

    /// Whether storing it changes the throttle's bucket.
    pub fn takes_a_token(&self, history: &History) -> bool {
        matches!(self, Self::Attempt(observed) if needs_the_bucket(observed, history) && !is_archived(observed, history))
    }

    /// `None` if it says nothing that the history lacks.
    pub fn add_to(&self, history: &mut History) -> Option<Decision> {
        let decision = match self {
            Self::Attempt(observed) if is_archived(observed, history) => return None,
            Self::Attempt(observed) => decide(observed, history, Bucket::default()),
            Self::Retry(pod) => {
                let created = pod.metadata().creation_timestamp.unwrap_or(pod.observed.received);
                let hidden = hidden_failure(history, &pod.identity, created)?;
                decide(&correction(hidden, &pod.observed), history, Bucket::default())
            }
        };
        if decision.must_store {
            history.add(Arc::clone(&decision.attempt));
        }
        Some(decision)
    }
}

fn is_archived(observed: &ObservedReport, history: &History) -> bool {
    let report = &observed.report;
    history.archived_slot(report.evidence.pod_uid(), report.run, report.attempt).is_some()
}

/// The history as it will be once these are stored.
pub fn overlay<'a>(mut history: Arc<History>, entries: impl IntoIterator<Item = &'a Unrecorded>) -> Arc<History> {
    for entry in entries {
        entry.add_to(Arc::make_mut(&mut history));
    }
    history
}
