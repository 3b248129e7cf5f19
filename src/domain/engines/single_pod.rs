//! Creators that count on their Job having one pod: Snakemake, and GitHub's container hooks.
//!
//! They mark only the Job, and with nothing that a retry shares, so their pods are known as any Job's.

use super::{Engine, Identity};
use crate::domain::kube::{Job, Meta};

pub(super) struct SinglePod;

impl Engine for SinglePod {
    fn identify(&self, _pod: &Meta) -> Option<Identity> {
        None
    }

    fn owns_the_retries_of(&self, job: &Job, _pod: &Meta) -> bool {
        let labels = &job.metadata.labels;
        labels.get("app") == Some("snakemake") || labels.get("runner-pod").is_some()
    }
}
