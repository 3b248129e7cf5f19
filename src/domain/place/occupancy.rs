//! What changes too fast for the stored inventory: the pods on hosts, and how much of their quotas namespaces use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::admissions::Admissions;
use super::{Claim, Room};
use crate::domain::NodeKey;
use crate::domain::key::{Id, digest};
use crate::domain::kube::{Limit, Pod};

/// As a caller sent it with an inventory. Its JSON form is a storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// `None` if the caller sent no pods.
    pub room: Option<Room>,
    pub limits: Vec<Arc<Limit>>,
}

/// As this replica's watcher and webhook see it.
#[derive(Debug, Default)]
pub struct Occupancy {
    room: Room,
    /// By UID: every pod that exists, with the list that last showed it.
    pods: HashMap<Id, (Option<Claim>, u32)>,
    relist: u32,
    /// By gang: the members that hold room or wait for it, and are not on their way out.
    staying: HashMap<Id, HashSet<Id>>,
    /// The watch of pods is up.
    pub is_current: bool,
    admissions: Admissions,
}

impl Occupancy {
    /// `None` unless it is current.
    pub fn room(&self) -> Option<&Room> {
        self.is_current.then_some(&self.room)
    }

    /// `key` is the pod's node, if it is recognised.
    pub fn put(&mut self, pod: &Pod, key: Option<&NodeKey>, now: Timestamp) {
        let claim = Claim::of(pod);
        if let Some(claim) = &claim {
            self.room.add(claim);
        }
        let earlier = self.pods.insert(digest(&[&pod.metadata.uid]), (claim, self.relist));
        if let Some((Some(claim), _)) = &earlier {
            self.room.remove(claim);
        }
        match (earlier, key) {
            (None, Some(key)) => self.admissions.appeared(&key.workflow_id(), &key.node_id(), &mut self.room),
            (Some((Some(_), _)), Some(key)) if pod.status.phase == "Failed" => {
                self.admissions.expect_a_retry(key.workflow_id(), key.node_id(), now);
            }
            _ => {}
        }
    }

    /// Counted here, with the room and the admissions, so that no member is in two of them or in none.
    pub fn note_member(&mut self, node_id: Id, uid: &str, stays: bool) {
        let members = self.staying.entry(node_id).or_default();
        if stays {
            members.insert(digest(&[uid]));
        } else {
            members.remove(&digest(&[uid]));
        }
        if members.is_empty() {
            self.staying.remove(&node_id);
        }
    }

    /// How many of a gang's members need no further room.
    pub fn placed_members(&mut self, node_id: &Id, now: Timestamp) -> usize {
        self.staying.get(node_id).map_or(0, HashSet::len) + self.admissions(now).awaited(node_id)
    }

    pub fn remove(&mut self, uid: &str) {
        if let Some((Some(claim), _)) = self.pods.remove(&digest(&[uid])) {
            self.room.remove(&claim);
        }
    }

    pub fn begin_relist(&mut self) {
        self.relist = self.relist.wrapping_add(1);
        self.is_current = false;
    }

    pub fn end_relist(&mut self) {
        for (_, (claim, _)) in self.pods.extract_if(|_, (_, relist)| *relist != self.relist) {
            if let Some(claim) = claim {
                self.room.remove(&claim);
            }
        }
        self.staying.retain(|_, members| {
            members.retain(|uid| self.pods.contains_key(uid));
            !members.is_empty()
        });
        self.is_current = true;
    }

    /// Without those that should have appeared by now.
    pub fn admissions(&mut self, now: Timestamp) -> &Admissions {
        self.admissions.expire(now, &mut self.room);
        &self.admissions
    }

    /// Gives up the room that is held for one of the step's pods.
    pub fn withdraw(&mut self, node_id: &Id) {
        self.admissions.drop_oldest(node_id, Timestamp::MAX, &mut self.room);
    }

    /// Holds room for a pod that the watch has not shown yet.
    pub fn admit(&mut self, admission: super::Admission, now: Timestamp) {
        self.admissions.add(admission, now, &mut self.room);
    }
}
