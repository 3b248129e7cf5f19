//! All that bears on one node's next pod.

use std::sync::Arc;

use super::{Inventory, Room};
use crate::domain::history::{Attempt, History, Outgrown};
use crate::domain::kube::Limit;
use crate::domain::policy::Policy;

#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub history: &'a History,
    /// The slots of the only failures that steer this pod; `None` for all.
    pub lineage: Option<&'a [u32]>,
    /// The slots of other failures, whose hosts it only avoids.
    pub wave: &'a [u32],
    /// Hosts that the engine knows of, oldest first.
    pub tried_hosts: &'a [String],
    pub quarantined: &'a [String],
    pub inventory: Option<&'a Inventory>,
    /// `None` if it is unknown.
    pub room: Option<&'a Room>,
    /// The workflow's other retries that are due, which another replica may be placing at this moment.
    pub other_retries_due: u64,
    /// How many pods like this one must find hosts together; `None` for a lone pod.
    pub gang_size: Option<u64>,
    /// Those of the pod's namespace.
    pub limits: &'a [Arc<Limit>],
    /// What earlier runs of the same spec needed, after they had been killed with less.
    pub outgrown: &'a [Outgrown],
    /// The API server's own admission has already run on the pod.
    pub admitted: bool,
    /// If the pod were stranded, retryd could have it replaced free of charge.
    pub is_replaceable: bool,
}

impl<'a> Context<'a> {
    /// For an engine that calls retryd, and a cluster of which nothing is known.
    pub fn new(policy: &'a Policy, history: &'a History) -> Self {
        Self {
            policy,
            history,
            lineage: None,
            wave: &[],
            tried_hosts: &[],
            quarantined: &[],
            inventory: None,
            room: None,
            other_retries_due: 0,
            gang_size: None,
            limits: &[],
            outgrown: &[],
            admitted: false,
            is_replaceable: true,
        }
    }

    /// The node's successes, and the failures that steer this pod, newest first.
    pub(super) fn attempts(self) -> impl Iterator<Item = &'a Attempt> {
        let is_followed = move |attempt: &Attempt| self.lineage.is_none_or(|slots| slots.contains(&attempt.first_seq));
        let all = self.history.attempts().rev().map(Arc::as_ref);
        all.filter(move |attempt| !attempt.has_failed() || is_followed(attempt))
    }
}
