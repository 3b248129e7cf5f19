//! Grants or stops a TaskRun's retry, in the write with which Tekton ends an attempt.

use std::time::Duration;

use kube::api::ListParams;
use tokio::time::timeout;

use super::context::Context;
use super::review::{Outcome, Review};
use crate::cluster::api::PODS;
use crate::domain::engines::tekton::Ending;
use crate::domain::key::digest;
use crate::domain::kube::{Meta, Pod, TaskRun, is_dns_name};
use crate::domain::stamp::Stamp;
use crate::sync::lock;

/// Short of the review's deadline, since the task may be owed a retry of its own whatever its pod says.
const POD_PATIENCE: Duration = Duration::from_secs(3);

pub(super) async fn obey(context: &Context, review: &Review<'_>) -> Result<Outcome, Outcome> {
    let (written, stored): (TaskRun, TaskRun) = (review.object()?, review.old_object()?);
    let ending = Ending::of(&written).filter(|_| review.operation == "UPDATE").ok_or(Outcome::Ignored)?;
    let json = review.json()?;
    if !json["status"].is_object() {
        return Err(Outcome::Unreadable);
    }
    let mut obeying = json.clone();
    if ending.is_news_to(&stored) {
        let stamp = stamp_of(context, &written.metadata, ending.pod_name()).await;
        ending.obey(stamp.as_ref(), &mut obeying["status"], context.service.now());
    } else if ending.would_undo(&stored) {
        obeying["status"] = review.old_json()?["status"].clone();
    }
    Ok(Outcome::of_change(&json, &obeying))
}

/// From the API server, since Tekton's watch may be ahead of retryd's. A review that is made up gets none.
async fn stamp_of(context: &Context, run: &Meta, pod_name: &str) -> Option<Stamp> {
    let watcher = context.watcher().ok().filter(|_| is_dns_name(pod_name))?;
    let known = lock(&watcher.cache.task_runs).get(&digest(&[&run.uid]))?;
    let by_name = ListParams::default().fields(&format!("metadata.name={pod_name}"));
    let pods: Vec<Pod> =
        timeout(POD_PATIENCE, watcher.api.list(PODS, &known.metadata.namespace, &by_name)).await.ok()?;
    let is_its_own = |pod: &&Pod| pod.metadata.owner("tekton.dev", "TaskRun").is_some_and(|owner| owner.uid == run.uid);
    pods.iter().filter(is_its_own).find(|pod| pod.status.phase == "Failed").and_then(Stamp::on)
}
