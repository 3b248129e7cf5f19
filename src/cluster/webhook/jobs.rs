//! Keeps a Job's `backoffLimit` as its account asks, and warns of marks that cannot be read.
//!
//! A new Job is not changed, unless it was copied from one that has an account.

use super::context::Context;
use super::review::{Outcome, Review};
use crate::domain::engines::Identity;
use crate::domain::engines::account::{drop_copied_account, keep_account};
use crate::domain::kube::{Job, Pod, View};

pub(super) fn admit(context: &Context, review: &Review<'_>) -> Result<Outcome, Outcome> {
    if !review.sub_resource.is_empty() {
        return Ok(Outcome::Ignored);
    }
    let job: Job = review.object()?;
    let written = review.json()?;
    let mut changed = written.clone();
    if review.operation == "CREATE" {
        drop_copied_account(&mut changed, &job);
    } else {
        keep_account(&mut changed, &job, &review.old_object()?);
    }
    if changed != written {
        return Ok(Outcome::of_change(&written, &changed));
    }
    let template = Pod::from_json(&written["spec"]["template"])?.metadata;
    let marked = job.metadata.marks_on(&template).unwrap_or(template);
    if Identity::is_ignored(&marked) {
        return Ok(Outcome::Ignored);
    }
    let policy = context.policies().for_pod(&review.namespace, &marked);
    Ok(Outcome::of_bad_marks(&policy).unwrap_or(Outcome::Unchanged))
}
