//! Kubernetes Events. They are written in the background and a few at a time, so that in a storm they leave the API
//! server to the writes that keep Jobs alive.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::cluster::api::{ApiServer, EVENTS, has_status};
use crate::domain::explain;
use crate::domain::history::Attempt;
use crate::domain::kube::Meta;
use crate::domain::notice::{FinalFailure, summarise};
use crate::domain::report::ObservedReport;
use crate::domain::text::cut;
use crate::domain::watch::{OwnerEnd, is_news};
use crate::service::Service;

const TRIES: usize = 5;
const PAUSE_BEFORE_A_RETRY: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 1024;
const MAX_WAITING: usize = 10_000;
const CONCURRENT_WRITES: usize = 2;

pub struct Event {
    pub namespace: String,
    /// Every replica chooses the same, so the API server keeps one however many try.
    pub name: String,
    pub subject: Value,
    pub is_a_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone)]
pub struct Events {
    waiting: mpsc::Sender<Event>,
    service: Arc<Service>,
}

/// The other end of [`Events`].
pub struct EventWriter {
    waiting: mpsc::Receiver<Event>,
    api: ApiServer,
    service: Arc<Service>,
}

impl Events {
    pub fn new(api: ApiServer, service: Arc<Service>) -> (Self, EventWriter) {
        let (sender, waiting) = mpsc::channel(MAX_WAITING);
        (Self { waiting: sender, service: Arc::clone(&service) }, EventWriter { waiting, api, service })
    }

    pub fn write(&self, event: Event) {
        if self.waiting.try_send(event).is_err() {
            self.service.metrics.count_watch_error(EVENTS.plural);
        }
    }

    pub fn announce_failure(&self, observed: &ObservedReport, attempt: &Attempt) {
        let finding = attempt.observation.finding.as_ref().or(observed.observation.finding.as_ref());
        let Some((failure, finding)) = attempt.answer.failure.as_ref().zip(finding) else { return };
        if is_news(attempt.recorded_time, self.service.now()) {
            let advice =
                explain::advice(failure.cause, failure.fault, observed.report.policy.remedies.memory.is_some());
            let message = explain::event(finding, failure.cause, failure.fault, advice);
            self.warn_of_pod(&observed.report.evidence.pod.metadata, "AttemptFailed", &message);
        }
    }

    pub fn announce_the_end(&self, end: &OwnerEnd, failures: &[FinalFailure]) {
        if !failures.is_empty() && is_news(end.time, self.service.now()) {
            let message = summarise(failures, failures.len(), FinalFailure::to_string).join(" ");
            self.warn_of(end.kind.0, end.kind.1, &end.owner, "StepFailed", &message);
        }
    }

    pub fn warn_of_pod(&self, pod: &Meta, reason: &'static str, message: &str) {
        self.warn_of("v1", "Pod", pod, reason, message);
    }

    pub fn warn_of_job(&self, job: &Meta, reason: &'static str, message: &str) {
        self.warn_of("batch/v1", "Job", job, reason, message);
    }

    fn warn_of(&self, api: &str, kind: &str, object: &Meta, reason: &'static str, message: &str) {
        let Meta { namespace, name, uid, .. } = object;
        self.write(Event {
            namespace: namespace.clone(),
            name: format!("retryd.{}.{uid}", reason.to_lowercase()),
            subject: json!({"apiVersion": api, "kind": kind, "namespace": namespace, "name": name, "uid": uid}),
            is_a_warning: true,
            reason,
            message: cut(message, MAX_BYTES).into(),
        });
    }
}

impl EventWriter {
    pub async fn run(self) {
        let Self { mut waiting, api, service } = self;
        let events = stream::poll_fn(|context| waiting.poll_recv(context));
        events.for_each_concurrent(CONCURRENT_WRITES, |event| write(&api, &service, event)).await;
    }
}

async fn write(api: &ApiServer, service: &Service, event: Event) {
    let now = service.now().strftime("%FT%TZ").to_string();
    let object = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": event.name},
        "involvedObject": event.subject,
        "type": if event.is_a_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": cut(&event.message, MAX_BYTES),
        "source": {"component": "retryd"},
        "reportingComponent": "retryd",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    for _ in 0..TRIES {
        let Err(error) = api.create_event(&event.namespace, &object).await else { return };
        if has_status(&error, 409) || has_status(&error, 404) {
            return;
        }
        api.metrics.count_watch_error(EVENTS.plural);
        // A namespace that is being deleted refuses them too, and must not hold up the others'.
        if has_status(&error, 403) {
            break;
        }
        tokio::time::sleep(PAUSE_BEFORE_A_RETRY).await;
    }
    tracing::warn!(reason = event.reason, "an Event could not be written; check the right to create events");
}
