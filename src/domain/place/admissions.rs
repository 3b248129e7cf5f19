//! The pods that the webhook has admitted and the watch has not shown yet.
//!
//! Such a pod will soon take room. If a patched one never appears, and its step asks again and again, something after
//! the webhook is refusing the patch, and that workflow's pods are left alone for a while.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use super::{Claim, Room};
use crate::domain::key::Id;
use crate::domain::time::{after, elapsed, minutes};

/// The API server has stored or refused a pod well within this time.
const OVERDUE_AFTER: Duration = Duration::from_secs(2);
/// Longer, since a watch may lag.
const ROOM_HELD_FOR: Duration = Duration::from_secs(5);
const REFUSALS: usize = 2;
const REMEMBERED_FOR: Duration = minutes(10);
/// Anyone who can reach the webhook can send reviews.
const MAX_ENTRIES: usize = 50_000;
const MAX_RETRIES_DUE: u64 = 1000;

#[derive(Debug)]
pub struct Admission {
    pub workflow: Id,
    pub node_id: Id,
    /// What tells it from the node's other new pods, if anything does.
    pub pod: Option<Id>,
    pub claim: Option<Claim>,
    pub is_patched: bool,
    /// How many records the step's history had. A further one shows that a pod did appear, even without a watch.
    pub records: u32,
}

#[derive(Debug, Default)]
pub struct Admissions {
    /// By step, oldest first.
    awaited: HashMap<Id, VecDeque<Awaited>>,
    /// When and for which step, oldest first, so that expiry need not search.
    order: VecDeque<(Timestamp, Id)>,
    unanswered: HashMap<Id, Unanswered>,
    /// By workflow: until when.
    left_alone: HashMap<Id, Timestamp>,
    /// By workflow: the step of each failed pod that has not been replaced yet, and when the last one failed.
    retries_due: HashMap<Id, (Vec<Id>, Timestamp)>,
    tidied_at: Timestamp,
}

#[derive(Debug)]
struct Awaited {
    since: Timestamp,
    pod: Option<Id>,
    claim: Option<Claim>,
}

/// A step's first patched pods since one last appeared.
#[derive(Debug)]
struct Unanswered {
    times: Vec<Timestamp>,
    records: u32,
}

impl Admissions {
    pub fn awaited(&self, node_id: &Id) -> usize {
        self.awaited.get(node_id).map_or(0, VecDeque::len)
    }

    pub fn retries_due(&self, workflow: &Id) -> u64 {
        self.retries_due.get(workflow).map_or(0, |(node_ids, _)| node_ids.len() as u64)
    }

    /// The workflow's retries are held, and so stay due for longer than is usual.
    pub(super) fn keep_expecting(&mut self, workflow: &Id, now: Timestamp) {
        self.retries_due.entry(*workflow).and_modify(|(_, time)| *time = now);
    }

    pub(super) fn expect_a_retry(&mut self, workflow: Id, node_id: Id, now: Timestamp) {
        if self.retries_due.len() < MAX_ENTRIES && self.retries_due(&workflow) < MAX_RETRIES_DUE {
            let (node_ids, time) = self.retries_due.entry(workflow).or_default();
            node_ids.push(node_id);
            *time = now;
        }
    }

    /// Whether this workflow's patched pods seem to be refused.
    pub fn are_refused(&self, workflow: &Id, node_id: &Id, records: u32, now: Timestamp) -> bool {
        self.left_alone.get(workflow).is_some_and(|until| now < *until) || self.are_overdue(node_id, records, now)
    }

    fn are_overdue(&self, node_id: &Id, records: u32, now: Timestamp) -> bool {
        self.unanswered.get(node_id).is_some_and(|unanswered| {
            let overdue = unanswered.times.iter().filter(|time| elapsed(**time, now) >= OVERDUE_AFTER);
            unanswered.records == records && overdue.count() >= REFUSALS
        })
    }

    pub(super) fn add(&mut self, admission: Admission, now: Timestamp, room: &mut Room) {
        let Admission { workflow, node_id, pod, claim, is_patched, records } = admission;
        if self.order.len().max(self.unanswered.len()).max(self.left_alone.len()) >= MAX_ENTRIES {
            return;
        }
        if self.are_overdue(&node_id, records, now) {
            self.unanswered.remove(&node_id);
            self.left_alone.insert(workflow, after(now, REMEMBERED_FOR));
        }
        if is_patched {
            let unanswered = self.unanswered.entry(node_id).or_insert(Unanswered { times: Vec::new(), records });
            if unanswered.records != records {
                *unanswered = Unanswered { times: Vec::new(), records };
            }
            if unanswered.times.len() < REFUSALS {
                unanswered.times.push(now);
            }
        }
        if let Some(claim) = &claim {
            room.add(claim);
        }
        self.awaited.entry(node_id).or_default().push_back(Awaited { since: now, pod, claim });
        self.order.push_back((now, node_id));
    }

    pub(super) fn appeared(&mut self, workflow: &Id, node_id: &Id, room: &mut Room) {
        if let Some((node_ids, _)) = self.retries_due.get_mut(workflow)
            && let Some(index) = node_ids.iter().position(|due| due == node_id)
        {
            node_ids.swap_remove(index);
        }
        self.unanswered.remove(node_id);
        self.drop_oldest(node_id, Timestamp::MAX, room);
    }

    pub(super) fn expire(&mut self, now: Timestamp, room: &mut Room) {
        while let Some((time, node_id)) = self.order.pop_front_if(|(time, _)| elapsed(*time, now) > ROOM_HELD_FOR) {
            self.drop_oldest(&node_id, time, room);
        }
        if elapsed(self.tidied_at, now) > minutes(1) {
            self.tidied_at = now;
            self.left_alone.retain(|_, until| now < *until);
            let is_recent = |time: &Timestamp| elapsed(*time, now) < REMEMBERED_FOR;
            self.retries_due.retain(|_, (node_ids, time)| !node_ids.is_empty() && is_recent(time));
            self.unanswered.retain(|_, unanswered| unanswered.times.iter().any(is_recent));
        }
    }

    pub(super) fn withdraw(&mut self, node_id: &Id, pod: &Id, room: &mut Room) {
        self.drop_first(node_id, room, |awaited| awaited.pod == Some(*pod));
    }

    /// Only if it was admitted no later than `latest`.
    fn drop_oldest(&mut self, node_id: &Id, latest: Timestamp, room: &mut Room) {
        self.drop_first(node_id, room, |awaited| awaited.since <= latest);
    }

    fn drop_first(&mut self, node_id: &Id, room: &mut Room, is_wanted: impl Fn(&Awaited) -> bool) {
        let Some(pods) = self.awaited.get_mut(node_id) else { return };
        if let Some(claim) = pods.iter().position(is_wanted).and_then(|index| pods.remove(index)?.claim) {
            room.remove(&claim);
        }
        if pods.is_empty() {
            self.awaited.remove(node_id);
        }
    }
}
