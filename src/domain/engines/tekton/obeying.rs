//! Makes Tekton obey a stamp, by changing the write in which it ends an attempt.
//!
//! Tekton retries while `retriesStatus` is shorter than `retries`. The stamp is copied into the attempt's entry there, so
//! the TaskRun itself says which retries were free, and how many of its own are left.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::domain::kube::tree::list_mut;
use crate::domain::kube::{TaskRun, TaskRunStatus};
use crate::domain::stamp::{Channel, Stamp, StampKind};

/// A stop takes one entry for each retry that is left, and the object must stay small.
const MAX_SKIPPED: u32 = 100;

/// How Tekton would act on this verdict for the pod with that name; `None` if it would not.
pub fn channel(run: &TaskRun, pod: &str, kind: StampKind) -> Option<Channel> {
    let status = &run.status;
    let is_undecided = status.pod_name == pod && !status.is_done() && !run.is_cancelled();
    // The status that names the pod may be written after the pod has failed.
    let is_about_to_be_named = status.pod_name.is_empty() && !status.is_done() && attempt_of(status, pod).is_none();
    let has_obeyed =
        attempt_of(status, pod).is_some_and(|attempt| kind == StampKind::Retry || is_marked(attempt, kind));
    (is_heeded(run, kind) && (is_undecided || is_about_to_be_named || has_obeyed)).then_some(Channel::Stamp)
}

fn attempt_of<'a>(status: &'a TaskRunStatus, pod: &str) -> Option<&'a TaskRunStatus> {
    status.retries_status.iter().chain([status]).find(|attempt| attempt.pod_name == pod)
}

pub fn is_heeded(run: &TaskRun, kind: StampKind) -> bool {
    kind != StampKind::GiveUp || run.spec.retries <= MAX_SKIPPED
}

fn is_marked(attempt: &TaskRunStatus, kind: StampKind) -> bool {
    attempt.condition(kind.condition()).is_some()
}

/// A write in which Tekton says that an attempt has failed.
pub struct Ending<'a> {
    run: &'a TaskRun,
    attempt: &'a TaskRunStatus,
    /// From 0.
    number: usize,
}

impl<'a> Ending<'a> {
    pub fn of(written: &'a TaskRun) -> Option<Self> {
        let earlier = &written.status.retries_status;
        if written.status.is_to_be_retried() {
            return Some(Self { run: written, attempt: earlier.last()?, number: earlier.len() - 1 });
        }
        written.status.has_failed().then_some(Self { run: written, attempt: &written.status, number: earlier.len() })
    }

    /// Empty if the attempt had none.
    pub fn pod_name(&self) -> &str {
        &self.attempt.pod_name
    }

    fn is_final(&self) -> bool {
        self.run.status.has_failed()
    }

    /// Whether the stored TaskRun has yet to say what follows this attempt.
    pub fn is_news_to(&self, stored: &TaskRun) -> bool {
        !stored.status.is_done() && stored.status.retries_status.len() <= self.number
    }

    /// Working from an old copy, Tekton can end an attempt twice, and its second write would undo retryd's change.
    pub fn would_undo(&self, stored: &TaskRun) -> bool {
        let decided = stored.status.retries_status.get(self.number).filter(|_| !stored.status.is_done());
        match decided {
            Some(decided) => {
                self.is_final()
                    || (is_marked(decided, StampKind::FreeRetry) && !is_marked(self.attempt, StampKind::FreeRetry))
            }
            None => is_marked(&stored.status, StampKind::GiveUp) && !is_marked(self.attempt, StampKind::GiveUp),
        }
    }

    /// Changes the written status, which is `status` as JSON. `stamp` is that of the attempt's pod.
    pub fn obey(&self, stamp: Option<&Stamp>, status: &mut Value, now: Timestamp) {
        if self.run.is_cancelled() {
            return;
        }
        let stamp = stamp.filter(|stamp| is_heeded(self.run, stamp.kind));
        match stamp.map(|stamp| (stamp.kind, stamp.to_condition(now))) {
            Some((StampKind::FreeRetry, mark)) => {
                if self.is_final() {
                    retry(status);
                }
                if let Some(attempt) = list_mut(status, &["retriesStatus"]).last_mut() {
                    list_mut(attempt, &["conditions"]).push(mark);
                }
            }
            Some((StampKind::GiveUp, mark)) => {
                if !self.is_final() {
                    stop(status, self.run.spec.retries as usize);
                }
                list_mut(status, &["conditions"]).push(mark);
            }
            _ if self.is_final() && self.retries_spent() < self.run.spec.retries as usize => retry(status),
            _ => {}
        }
    }

    fn retries_spent(&self) -> usize {
        self.run.status.retries_status.iter().filter(|attempt| !is_marked(attempt, StampKind::FreeRetry)).count()
    }
}

/// As Tekton does it.
fn retry(status: &mut Value) {
    let mut attempt = status.clone();
    remove(&mut attempt, &["retriesStatus"]);
    list_mut(status, &["retriesStatus"]).push(attempt);
    remove(status, &["startTime", "completionTime", "results"]);
    status["podName"] = json!("");
    for outcome in list_mut(status, &["conditions"]).iter_mut().filter(|condition| condition["type"] == "Succeeded") {
        outcome["status"] = json!("Unknown");
        outcome["reason"] = json!("ToBeRetried");
    }
}

/// Whenever Tekton looks at a failed TaskRun, even days later, it starts any retry that is left. So those are used up.
fn stop(status: &mut Value, retries: usize) {
    let mut earlier = std::mem::take(list_mut(status, &["retriesStatus"]));
    let Some(attempt) = earlier.pop().filter(Value::is_object) else { return };
    let skipped =
        json!({"type": "Succeeded", "status": "False", "reason": "RetrySkipped", "message": "retryd gave up."});
    earlier.resize(retries.max(earlier.len()), json!({"podName": "", "conditions": [skipped]}));
    *status = without_nulls(attempt);
    status["retriesStatus"] = json!(earlier);
}

/// The API server allows them in `retriesStatus`, and would refuse the write for any that a webhook moves out of there.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn remove(object: &mut Value, keys: &[&str]) {
    object.as_object_mut().into_iter().for_each(|object| object.retain(|key, _| !keys.contains(&key.as_str())));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Cause;
    use crate::domain::testing::NOON;

    fn run(retries: usize, status: &Value) -> TaskRun {
        serde_json::from_value(json!({"spec": {"retries": retries}, "status": status})).unwrap()
    }

    /// What Tekton writes when the running attempt fails.
    fn ending(retries: usize, running: &Value) -> Value {
        let mut status = running.clone();
        status["podName"] = json!("pod");
        status["steps"] = json!([{"terminated": {"startedAt": null}}]);
        status["conditions"] = json!([{"type": "Succeeded", "status": "False", "reason": "Failed"}]);
        if run(retries, &status).status.retries_status.len() < retries {
            retry(&mut status);
        }
        status
    }

    fn obeyed(retries: usize, running: &Value, kind: Option<StampKind>) -> Value {
        let mut status = ending(retries, running);
        let stamp = kind.map(|kind| Stamp { kind, cause: Cause::HostRejected, explanation: String::new() });
        Ending::of(&run(retries, &status)).unwrap().obey(stamp.as_ref(), &mut status, NOON);
        status
    }

    #[test]
    fn a_task_gets_exactly_its_own_retries_beside_the_free_ones() {
        for retries in 0..3 {
            for free_ones in 0..32_u32 {
                let (mut status, mut charged, mut number) = (json!({}), 0, 0);
                while !run(retries, &status).status.is_done() {
                    let is_free = free_ones >> number & 1 == 1;
                    status = obeyed(retries, &status, is_free.then_some(StampKind::FreeRetry));
                    charged += usize::from(!is_free);
                    number += 1;
                }
                assert_eq!(charged, retries + 1, "{free_ones:b}");
            }
        }
    }

    #[test]
    fn a_stop_leaves_tekton_no_retry_to_start_later() {
        let status = obeyed(3, &obeyed(3, &json!({}), None), Some(StampKind::GiveUp));
        assert_eq!(status["steps"], json!([{"terminated": {}}]));
        let stopped = run(3, &status).status;
        assert!(stopped.has_failed() && stopped.pod_name == "pod");
        assert_eq!(stopped.retries_status.iter().map(|one| &*one.pod_name).collect::<Vec<_>>(), ["pod", "", ""]);
    }

    #[test]
    fn a_repeated_ending_is_no_news_and_is_refused_only_if_retryd_had_changed_the_first() {
        for retries in 0..3 {
            for kind in [None, Some(StampKind::Retry), Some(StampKind::FreeRetry), Some(StampKind::GiveUp)] {
                let (repeated, stored) = (ending(retries, &json!({})), obeyed(retries, &json!({}), kind));
                let was_changed = repeated != stored;
                let (repeated, stored) = (run(retries, &repeated), run(retries, &stored));
                let ending = Ending::of(&repeated).unwrap();
                assert!(ending.is_news_to(&run(retries, &json!({}))) && !ending.is_news_to(&stored));
                assert_eq!(ending.would_undo(&stored), was_changed, "{retries} {kind:?}");
                assert!(!Ending::of(&stored).unwrap().would_undo(&stored));
            }
        }
    }
}
