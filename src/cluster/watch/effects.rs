//! Events on failed and stuck pods, and the opt-in deletion of a stranded one.

use std::time::Duration;

use serde_json::{Value, json};

use super::Watcher;
use super::api::{EVENTS, PODS, has_status};
use crate::domain::engines::{Deletion, Identity};
use crate::domain::explain;
use crate::domain::history::Attempt;
use crate::domain::observe::Finding;
use crate::domain::report::ObservedReport;
use crate::domain::text::cut;
use crate::domain::watch::{is_news, stuck_message};

const EVENT_TRIES: usize = 5;
const MAX_EVENT_BYTES: usize = 1024;
const DELETE_IT: &str =
    "Delete the pod, and its replacement is placed softly; retryd does so itself with --delete-stranded-pods.";
const WOULD_BE_CHARGED: &str = "Its engine would count a deletion as a failure, so retryd leaves the pod. Make room on \
    another host, or delete it if it has a retry to spare; its replacement is placed softly.";
const DELETED: &str = "retryd deleted the pod, and its replacement is placed softly.";

impl Watcher {
    pub(super) fn announce_failure(&self, observed: &ObservedReport, attempt: &Attempt) {
        let finding = attempt.observation.finding.as_ref().or(observed.observation.finding.as_ref());
        let Some((failure, finding)) = attempt.answer.failure.as_ref().zip(finding) else { return };
        if is_news(attempt, self.service.now()) {
            let advice = explain::advice(failure.cause, failure.fault);
            self.write_event(observed, "AttemptFailed", &explain::event(finding, failure.cause, failure.fault, advice));
        }
    }

    pub(super) fn announce_stuck(&self, observed: &ObservedReport, finding: &Finding) {
        self.write_event(observed, "PodStuck", &stuck_message(finding, None));
    }

    /// Returns false if it should be tried again soon.
    pub(super) async fn handle_stranded(&self, observed: &ObservedReport, finding: &Finding) -> bool {
        let identity = Identity::of(&observed.report.evidence.pod).unwrap_or_default();
        if identity.behaviour.on_deletion == Deletion::Charged {
            self.write_event(observed, "PodStranded", &stuck_message(finding, Some(WOULD_BE_CHARGED)));
            return true;
        }
        if !self.settings.deletes_stranded_pods {
            self.write_event(observed, "PodStranded", &stuck_message(finding, Some(DELETE_IT)));
            return true;
        }
        let pod = &observed.report.evidence.pod.metadata;
        match self.api.delete_pod(pod).await {
            Ok(()) => {
                tracing::info!(namespace = pod.namespace, pod = pod.name, "deleted a stranded pod");
                self.write_event(observed, "PodStranded", &stuck_message(finding, Some(DELETED)));
                true
            }
            Err(error) if has_status(&error, 404) || has_status(&error, 409) => false,
            Err(error) => {
                self.api.report_failure(PODS, &error);
                true
            }
        }
    }

    fn write_event(&self, observed: &ObservedReport, reason: &'static str, message: &str) {
        let pod = &observed.report.evidence.pod.metadata;
        let subject =
            json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid});
        let name = format!("retryd.{}.{}", reason.to_lowercase(), pod.uid);
        self.write_event_on(&pod.namespace, subject, &name, ("Warning", reason), message);
    }

    /// In the background. Every replica chooses the same name, so the API server keeps one however many try.
    pub(super) fn write_event_on(
        &self,
        namespace: &str,
        subject: Value,
        name: &str,
        (kind, reason): (&str, &'static str),
        message: &str,
    ) {
        let now = self.service.now().strftime("%FT%TZ").to_string();
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": subject,
            "type": kind,
            "reason": reason,
            "message": cut(message, MAX_EVENT_BYTES),
            "source": {"component": "retryd"},
            "reportingComponent": "retryd",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let api = self.api.clone();
        let namespace = namespace.to_owned();
        tokio::spawn(async move {
            for _ in 0..EVENT_TRIES {
                match api.create_event(&namespace, &event).await {
                    Ok(()) => return,
                    Err(error) if has_status(&error, 409) || has_status(&error, 404) => return,
                    Err(_) => api.metrics.count_watch_error(EVENTS.plural),
                }
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            tracing::warn!(reason, "an Event could not be written; check the right to create events");
        });
    }
}
