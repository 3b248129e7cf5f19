//! Gives a new pod the patch that ComputeRetryAffinity would, or holds it back until it is due.

use std::time::Duration;

use super::catch_up::CatchUp;
use super::context::Context;
use super::review::{Outcome, Review};
use crate::domain::engines::Identity;
use crate::domain::kube::Pod;
use crate::domain::watch::Owner;
use crate::service::{Admitted, ArrivingPod, EarlierPods};

/// The Job controller hears of a new Job at the same time as this replica.
const JOB_SHOWS_WITHIN: Duration = Duration::from_millis(100);

pub(super) async fn admit(context: &Context, review: &Review<'_>) -> Result<Outcome, Outcome> {
    if review.operation != "CREATE" || !review.sub_resource.is_empty() {
        return Ok(Outcome::Ignored);
    }
    let mut pod: Pod = review.object()?;
    if !review.namespace.is_empty() {
        pod.metadata.namespace.clone_from(&review.namespace);
    }
    let watcher = context.watcher.as_deref();
    let (identity, owner) = match watcher {
        Some(watcher) => {
            watcher.cache.await_owner_of(&pod.metadata, JOB_SHOWS_WITHIN).await;
            let recognition = watcher.cache.recognise(&pod.metadata).ok_or(Outcome::Ignored)?;
            pod.metadata = recognition.marked.unwrap_or(pod.metadata);
            (recognition.identity, recognition.owner)
        }
        None => (Identity::of(&pod).ok_or(Outcome::Ignored)?, Owner::Unknown),
    };
    let key = identity.key(&context.settings.cluster, &pod.metadata.namespace);
    let policy = context.policies().for_pod(&key.namespace, &pod.metadata);
    if let Some(warned) = Outcome::of_bad_marks(&policy) {
        return Ok(warned);
    }
    let earlier = match watcher {
        Some(watcher) if !watcher.is_loaded() => return Ok(Outcome::NotLoaded),
        Some(watcher) => CatchUp::new(watcher, &context.service, &identity, &key).earlier_pods().await?,
        None => EarlierPods::default(),
    };
    let template = review.json()?;
    let arriving = ArrivingPod {
        key: &key,
        json: &template,
        pod: &pod,
        identity: &identity,
        policy: &policy,
        earlier,
        is_replaceable: context.settings.can_replace(&identity),
        is_dry_run: review.dry_run,
        // While a watch is down, nothing shows what else a refusal would hold back.
        owner_to_hold: Some(&owner).filter(|_| {
            context.settings.holds(&policy)
                && watcher.is_some_and(|watcher| watcher.cache.is_current_for(&pod.metadata))
        }),
    };
    let rewrite = match context.service.admit(arriving).await? {
        Admitted::Rewritten(rewrite) => rewrite,
        Admitted::Held(hold) => return Ok(Outcome::Held(hold.message())),
        Admitted::Unpatched => {
            tracing::warn!(
                namespace = key.namespace,
                node = key.node,
                "patched pods never appear; admitted one unchanged"
            );
            return Ok(Outcome::PatchRefused);
        }
    };
    if rewrite.pod != template && !context.settings.enforces(&policy) {
        return Ok(Outcome::Observed(Some(json_patch::diff(&template, &rewrite.noted_on(&template)))));
    }
    Ok(Outcome::of_change(&template, &rewrite.pod))
}
