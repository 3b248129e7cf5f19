//! Dagster, which makes a Job for each attempt of a step and each resumption of a run.

use std::time::Duration;

use super::identity::{number, selector};
use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta, Pod};

const RUN: &str = "dagster/run-id";
const OP: &str = "dagster/op";
const COMPONENT: &str = "app.kubernetes.io/component";

pub(super) struct Dagster;

impl Engine for Dagster {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        let run = pod.labels.get(RUN)?;
        let op = pod.labels.get(OP);
        let job = pod.owner("batch", "Job").map_or("", |job| &job.name);
        let (node, attempt) = match op {
            // The label is the step's key cut short, which mapped steps can share. The Job's name has a hash of it.
            Some(op) => match split_hash(job) {
                Some((hash, retry)) => (format!("{op}/{hash}"), attempt_of(retry)),
                None if pod.labels.get(COMPONENT) == Some("k8s_job_op") => return None,
                None => (op.into(), None),
            },
            None => ("run".into(), attempt_of(job.strip_prefix("dagster-run-")?.strip_prefix(run)?)),
        };
        // A step's worker reports the op's exception as an event, and exits 0.
        let hides_failures_for = if op.is_some() { Duration::MAX } else { Duration::ZERO };
        Some(Identity {
            workflow: run.into(),
            node,
            attempt,
            template: pod.labels.get("dagster/job").into_iter().chain(op).collect::<Vec<_>>().join("."),
            selector: selector(pod, &[RUN, OP]),
            behaviour: Behaviour { hides_failures_for, ..Behaviour::default() },
            gang: None,
        })
    }

    fn step_containers(&self, pod: &Pod) -> Option<Vec<String>> {
        (pod.metadata.labels.get(RUN).is_some() && pod.has_container("dagster")).then(|| vec!["dagster".into()])
    }

    fn owns_the_retries_of(&self, _job: &Job, pod: &Meta) -> bool {
        pod.labels.get(RUN).is_some()
    }
}

/// The name up to the end of its MD5 hash, and the rest.
fn split_hash(job: &str) -> Option<(&str, &str)> {
    let hash = job.strip_prefix("dagster-step-").unwrap_or(job).split('-').next()?;
    let is_a_hash = hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    job.split_inclusive(hash).next().filter(|_| is_a_hash).map(|name| job.split_at(name.len()))
}

/// A first attempt has no suffix.
fn attempt_of(suffix: &str) -> Option<u32> {
    if suffix.is_empty() { Some(0) } else { number(suffix.strip_prefix('-')) }
}
