//! Gives a new Workflow's steps strategies that obey verdicts, and warns of marks that cannot be read.
//!
//! The templates that it refers to are never read here. The answer would show them to whoever can send a review.

use serde::Deserialize;
use serde_json::Value;

use super::context::Context;
use super::review::{Outcome, Review};
use crate::domain::Rerun;
use crate::domain::engines::Identity;
use crate::domain::engines::argo::{Wish, give_strategies};
use crate::domain::kube::{Meta, Workflow};

pub(super) fn admit(context: &Context, review: &Review<'_>) -> Result<Outcome, Outcome> {
    if review.operation != "CREATE" || !review.sub_resource.is_empty() {
        return Ok(Outcome::Ignored);
    }
    let workflow: Workflow = review.object()?;
    let written = review.json()?;
    let of_its_pods = with_marks_of(&workflow.metadata, &written["spec"]["podMetadata"]);
    if Identity::is_ignored(&of_its_pods) {
        return Ok(Outcome::Ignored);
    }
    let policies = context.policies();
    if let Some(warned) = Outcome::of_bad_marks(&policies.for_pod(&review.namespace, &of_its_pods)) {
        return Ok(warned);
    }
    let controller = context.watcher()?.cache.argo.get().ok_or(Outcome::NotLoaded)?;
    // A resubmitted copy may come with nodes, which must stay what they are.
    if !controller.runs(&workflow)
        || !written["status"]["nodes"].is_null()
        || !written["status"]["compressedNodes"].is_null()
    {
        return Ok(Outcome::Ignored);
    }
    let wish_of = |metadata: &Value| {
        let marks = with_marks_of(&of_its_pods, metadata);
        let policy = policies.for_pod(&review.namespace, &marks);
        let wish = if Identity::is_ignored(&marks) || policy.bad_marks().next().is_some() {
            Wish::LeaveAlone
        } else if policy.rerun == Some(Rerun::Always) {
            Wish::AlwaysRerun
        } else {
            Wish::Usual
        };
        (wish, context.settings.enforces(&policy))
    };
    let mut changed = written.clone();
    give_strategies(&mut changed, &controller, wish_of);
    Ok(Outcome::of_change(&written, &changed))
}

fn with_marks_of(outer: &Meta, metadata: &Value) -> Meta {
    let own = Meta::deserialize(metadata).unwrap_or_default();
    outer.marks_on(&own).unwrap_or(own)
}
