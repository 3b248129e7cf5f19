//! Pays a Job for a pod that the cluster is about to delete, since the Job counts a pod from that moment.

use serde::Deserialize;

use super::context::Context;
use super::review::{Outcome, Review};
use crate::cluster::cache::Lookup;
use crate::domain::kube::Pod;
use crate::domain::stamping::{self, as_deleted, as_evicted};
use crate::domain::watch::is_over;
use crate::sync::lock;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Eviction {
    delete_options: Option<DeleteOptions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Option<Vec<String>>,
}

pub(super) async fn pay_ahead(context: &Context, review: &Review<'_>) -> Result<Outcome, Outcome> {
    let now = context.service.now();
    let pod = match (review.operation.as_str(), review.sub_resource.as_str()) {
        ("DELETE", "") => review.old_object()?,
        ("CREATE", "eviction") => {
            let eviction = Eviction::deserialize(review.json()?).map_err(|_| Outcome::Unreadable)?;
            if eviction.delete_options.and_then(|options| options.dry_run).is_some_and(|stages| !stages.is_empty()) {
                return Ok(Outcome::Ignored);
            }
            let cached = lock(&context.watcher()?.cache.pods).jobs_pod_named(&review.namespace, &review.name);
            let pod = cached.ok_or(Outcome::Ignored)?.pod();
            if is_over(&pod) { pod } else { as_evicted(pod, now) }
        }
        _ => return Ok(Outcome::Ignored),
    };
    before_the_deletion(context, review, pod).await
}

/// `pod` is as it will be, but for the deletion itself.
pub(super) async fn before_the_deletion(context: &Context, review: &Review<'_>, pod: Pod) -> Result<Outcome, Outcome> {
    if review.dry_run || is_over(&pod) || pod.metadata.owner("batch", "Job").is_none() {
        return Ok(Outcome::Ignored);
    }
    let watcher = context.watcher()?;
    let Lookup::Open(cached) = context.look_up(&pod.metadata).await? else { return Ok(Outcome::Ignored) };
    let past = cached.past.after(&pod);
    let pod = as_deleted(pod, context.service.now());
    let past = past.after(&pod);
    let mut pod = watcher.observer.observe(pod, past, false).filter(stamping::is_counted).ok_or(Outcome::Ignored)?;
    if !context.settings.enforces(&pod.observed.report.policy) {
        return Ok(Outcome::Observed(None));
    }
    watcher.stamper.before_a_write(&mut pod, !is_over(&cached.pod())).await?;
    Ok(if pod.is_refunded() { Outcome::Refunded } else { Outcome::Unchanged })
}
