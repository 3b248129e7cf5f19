//! The watcher's only writes to the cluster: an Event on a failed or stuck pod, and the opt-in deletion of a stranded one.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{Api, DeleteParams, DynamicObject, PostParams, Preconditions};
use serde_json::json;

use super::Watcher;
use super::api::{EVENTS, PODS, has_status};
use crate::domain::Cause;
use crate::domain::attempt::Answer;
use crate::domain::decide::Report;
use crate::domain::object::Pod;
use crate::domain::text::cut;

const EVENT_TRIES: usize = 5;
const MAX_EVENT_BYTES: usize = 1024;

impl Watcher {
    pub(super) fn announce_failure(&self, pod: &Pod, answer: &Answer) {
        self.write_event(pod, "AttemptFailed", answer, "");
    }

    /// Returns false if it should be tried again soon.
    pub(super) async fn handle_stuck(&self, report: &Report, answer: &Answer) -> bool {
        let (pod, Some(failure)) = (&report.evidence.pod, &answer.failure) else { return true };
        if failure.cause != Cause::Unschedulable || !report.is_stranded_by_retryd() {
            self.write_event(pod, "PodStuck", answer, "");
            return true;
        }
        if !self.deletes_stranded_pods {
            let advice = "Delete the pod, and its replacement is placed softly; retryd does so itself with --delete-stranded-pods.";
            self.write_event(pod, "PodStranded", answer, advice);
            return true;
        }
        // The version too: a pod that has found a host since must stay.
        let meta = &pod.metadata;
        let preconditions =
            Some(Preconditions { uid: Some(meta.uid.clone()), resource_version: Some(meta.resource_version.clone()) });
        match self
            .api::<Pod>(PODS, &meta.namespace)
            .delete(&meta.name, &DeleteParams { preconditions, ..DeleteParams::default() })
            .await
        {
            Ok(_) => {
                tracing::info!(namespace = meta.namespace, pod = meta.name, "deleted a stranded pod");
                self.write_event(
                    pod,
                    "PodStranded",
                    answer,
                    "retryd deleted the pod, and its replacement is placed softly.",
                );
                true
            }
            Err(error) if has_status(&error, 404) || has_status(&error, 409) => false,
            Err(error) => {
                self.report_failure(PODS, &error);
                true
            }
        }
    }

    /// In the background. Its name comes from the pod's UID, so the API server keeps one however many replicas try.
    /// It gives no verdict: an unmodified engine decides for itself.
    fn write_event(&self, pod: &Pod, reason: &'static str, answer: &Answer, advice: &str) {
        let (Some(failure), meta, now) =
            (&answer.failure, &pod.metadata, Timestamp::now().strftime("%FT%TZ").to_string())
        else {
            return;
        };
        let advice = if advice.is_empty() { failure.cause.advice(failure.fault) } else { advice };
        let message = format!("{}, a {} fault. {} {advice}", failure.cause, failure.fault, answer.evidence());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("retryd.{}.{}", reason.to_lowercase(), meta.uid)},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": meta.namespace, "name": meta.name, "uid": meta.uid},
            "type": "Warning",
            "reason": reason,
            "message": cut(&message, MAX_EVENT_BYTES),
            "source": {"component": "retryd"},
            "reportingComponent": "retryd",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let Ok(event) = serde_json::from_value::<DynamicObject>(event) else { return };
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &meta.namespace, &EVENTS.resource());
        let metrics = Arc::clone(&self.service.metrics);
        tokio::spawn(async move {
            for _ in 0..EVENT_TRIES {
                match api.create(&PostParams::default(), &event).await {
                    Err(error) if !has_status(&error, 409) && !has_status(&error, 404) => {
                        metrics.count_watch_error(EVENTS.plural)
                    }
                    _ => return,
                }
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            tracing::warn!(reason, "an Event could not be written; check the right to create events");
        });
    }
}
