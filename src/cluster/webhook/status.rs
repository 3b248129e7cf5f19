//! Adds the verdict to the very write that marks a pod Failed, since an engine acts on that write at once.

use super::context::Context;
use super::deletion::before_the_deletion;
use super::review::{Outcome, Review};
use crate::cluster::cache::Lookup;
use crate::domain::engines::argo::marker;
use crate::domain::gang::Patience;
use crate::domain::kube::Pod;
use crate::domain::observe::Evidence;
use crate::domain::stamp::Stamp;
use crate::domain::stamping;
use crate::domain::watch::{Past, WatchedPod, is_over};
use crate::sync::lock;

/// Each failing member's write reads the whole gang.
const MAX_STAMPED_MEMBERS: usize = 512;

pub(super) async fn stamp(context: &Context, review: &Review<'_>) -> Result<Outcome, Outcome> {
    if review.operation != "UPDATE" {
        return Ok(Outcome::Ignored);
    }
    let written: Pod = review.object()?;
    if written.status.phase != "Failed" {
        // The scheduler and the taint manager say so first, and then delete the pod.
        let is_disrupted = written.status.condition("DisruptionTarget", "True").is_some();
        return if is_disrupted { before_the_deletion(context, review, written).await } else { Ok(Outcome::Ignored) };
    }
    let before: Pod = review.old_object()?;
    let observer = &context.watcher()?.observer;
    let earlier = Stamp::on(&before).filter(|_| before.status.is_terminal()).or(Stamp::on(&written));
    let is_the_first = earlier.is_none();
    let (pod, stamp) = match earlier {
        Some(stamp) => (observer.observe(written, Past::default(), false).ok_or(Outcome::Ignored)?, stamp),
        // The engine has already acted on the failure without one.
        None if before.status.is_terminal() => return Ok(Outcome::Unchanged),
        None => first_stamp(context, written, &before, review.dry_run).await?,
    };
    let json = review.json()?;
    let mut stamped = json.clone();
    let with_a_marker = if is_the_first { stamping::needs_a_marker(&pod, stamp.kind) } else { marker::is_on(&before) };
    stamping::write(&mut stamped, &stamp, &pod.observed, with_a_marker);
    Ok(Outcome::of_change(&json, &stamped))
}

async fn first_stamp(
    context: &Context,
    written: Pod,
    before: &Pod,
    is_dry_run: bool,
) -> Result<(WatchedPod, Stamp), Outcome> {
    let watcher = context.watcher()?;
    let cached = match context.look_up(&written.metadata).await? {
        Lookup::Open(cached) => Some(cached),
        Lookup::Closed => None,
    };
    let past = cached.as_ref().map(|cached| cached.past).unwrap_or_default().after(before).after(&written);
    let mut pod = watcher.observer.observe(written, past, false).ok_or(Outcome::Ignored)?;
    if !context.settings.enforces(&pod.observed.report.policy) {
        return Err(Outcome::Observed(None));
    }
    let stamp = match cached {
        _ if pod.identity.gang.is_some() => stamp_of_a_member(context, &pod).await?,
        Some(_) if is_dry_run => watcher.stamper.decide(&pod).await.map(|verdict| verdict.stamp),
        Some(cached) => watcher.stamper.before_a_write(&mut pod, !is_over(&cached.pod())).await?,
        // Its Job counted it when it was deleted, and it has had its verdict since.
        None => {
            let history = watcher.records.known_history(&pod.observed.report.key.node_id());
            let recorded = history.with_pod(&pod.metadata().uid).filter(|_| stamping::may_be_stamped(&pod.observed));
            recorded.and_then(|attempt| Stamp::of_answer(&attempt.answer))
        }
    };
    Ok((pod, stamp.ok_or(Outcome::Unchanged)?))
}

/// By the gang's attempt as it will stand once this write is made. Only a member that asks for stamps gets one.
async fn stamp_of_a_member(context: &Context, member: &WatchedPod) -> Result<Option<Stamp>, Outcome> {
    let watcher = context.watcher()?;
    let node_id = member.observed.report.key.node_id();
    if !member.identity.behaviour.reads_stamps
        || lock(&watcher.cache.pods).open_pods(&node_id).len() > MAX_STAMPED_MEMBERS
    {
        return Err(Outcome::Ignored);
    }
    let mut attempts = watcher.observer.gang_attempts(&node_id, Some(member.evidence().pod.clone()));
    let is_its_own = |members: &Vec<_>| members.iter().any(|other: &Evidence| other.pod_uid() == member.metadata().uid);
    let its_own = attempts.remove(attempts.iter().position(is_its_own).ok_or(Outcome::Ignored)?);
    let observe = |members| watcher.observer.observe_gang(members, Patience::None);
    let observed = observe(its_own).ok_or(Outcome::Ignored)?;
    Ok(watcher.stamper.decide_for_a_gang(observed, attempts.into_iter().filter_map(observe).collect()).await)
}
