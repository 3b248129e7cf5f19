//! What changes too fast for the stored inventory: the pods on hosts, and how much of their quotas namespaces use.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::admissions::{Admission, Admissions};
use super::{Claim, Room};
use crate::domain::NodeKey;
use crate::domain::key::Id;
use crate::domain::kube::Limit;

/// As a caller sent it with an inventory. Its JSON form is a storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// `None` if the caller sent no pods.
    pub room: Option<Room>,
    pub limits: Vec<Arc<Limit>>,
}

/// What one pod takes of the cluster.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub claim: Option<Claim>,
    /// Its gang's node, if it holds room or waits for it, and is not on its way out.
    pub staying_in: Option<Id>,
}

/// The sum of the pods' footprints, as this replica's watcher and webhook see them.
#[derive(Debug, Default)]
pub struct Occupancy {
    room: Room,
    /// How many members of each gang are staying. Counted with the room and the admissions, so that no member is in two
    /// of them or in none.
    staying: HashMap<Id, usize>,
    /// The watch of pods is up.
    pub is_current: bool,
    admissions: Admissions,
}

impl Occupancy {
    /// `None` unless it is current.
    pub fn room(&self) -> Option<&Room> {
        self.is_current.then_some(&self.room)
    }

    pub fn replace(&mut self, old: &Footprint, new: &Footprint) {
        if let Some(claim) = &new.claim {
            self.room.add(claim);
        }
        if let Some(claim) = &old.claim {
            self.room.remove(claim);
        }
        if let Some(node_id) = new.staying_in {
            *self.staying.entry(node_id).or_default() += 1;
        }
        if let Some(node_id) = old.staying_in
            && let Some(count) = self.staying.remove(&node_id).filter(|count| *count > 1)
        {
            self.staying.insert(node_id, count - 1);
        }
    }

    pub fn pod_appeared(&mut self, key: &NodeKey) {
        self.admissions.appeared(&key.workflow_id(), &key.node_id(), &mut self.room);
    }

    pub fn pod_failed(&mut self, key: &NodeKey, now: Timestamp) {
        self.admissions.expect_a_retry(key.workflow_id(), key.node_id(), now);
    }

    pub fn retry_held(&mut self, key: &NodeKey, now: Timestamp) {
        self.admissions.keep_expecting(&key.workflow_id(), now);
    }

    /// How many of a gang's members need no further room.
    pub fn placed_members(&mut self, node_id: &Id, now: Timestamp) -> usize {
        self.staying.get(node_id).copied().unwrap_or(0) + self.admissions(now).awaited(node_id)
    }

    /// Without those that should have appeared by now.
    pub fn admissions(&mut self, now: Timestamp) -> &Admissions {
        self.admissions.expire(now, &mut self.room);
        &self.admissions
    }

    /// Gives up the room that an earlier review of this very pod holds, if one does.
    pub fn withdraw(&mut self, node_id: &Id, pod: &Id) {
        self.admissions.withdraw(node_id, pod, &mut self.room);
    }

    /// Holds room for a pod that the watch has not shown yet.
    pub fn admit(&mut self, admission: Admission, now: Timestamp) {
        self.admissions.add(admission, now, &mut self.room);
    }
}
