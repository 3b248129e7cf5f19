//! The cluster's Jobs, Workflows or TaskRuns, as the watch has shown them or as a write of retryd's has left them.

use std::collections::HashMap;
use std::sync::Arc;

use super::feed::Change;
use crate::domain::key::{Id, digest};
use crate::domain::kube::{Meta, View};
use crate::domain::watch::Owner;

pub struct OwnerCache<T> {
    /// By UID, each with the list that last showed it.
    objects: HashMap<Id, (Arc<T>, u32)>,
    /// Drops what nothing reads.
    slim: fn(T) -> T,
    relist: u32,
    is_relisting: bool,
    is_listed: bool,
    is_up: bool,
    has_started: bool,
}

impl<T: View> OwnerCache<T> {
    pub(super) fn new(slim: fn(T) -> T) -> Self {
        let objects = HashMap::new();
        Self { objects, slim, relist: 0, is_relisting: false, is_listed: false, is_up: false, has_started: false }
    }

    /// It has listed them, or has failed to, as it does under a role that may not.
    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    pub fn is_current(&self) -> bool {
        self.is_up && !self.is_relisting
    }

    pub fn get(&self, uid: &Id) -> Option<Arc<T>> {
        self.objects.get(uid).map(|(object, _)| Arc::clone(object))
    }

    /// For a pod that names this UID as its owner's.
    pub(super) fn owner_of(&self, pod: &Meta, uid: &str, found: impl FnOnce(Arc<T>) -> Owner) -> Owner {
        match self.get(&digest(&[uid])).filter(|owner| owner.metadata().namespace == pod.namespace) {
            Some(owner) => found(owner),
            None if self.is_current() => Owner::Deleted,
            None => Owner::Unknown,
        }
    }

    /// Takes the answer to a request, which the watch may have overtaken. Returns the latest that is known.
    pub fn refresh(&mut self, object: T) -> Arc<T> {
        let object = Arc::new((self.slim)(object));
        let Some((known, _)) = self.objects.get_mut(&digest(&[&object.metadata().uid])) else { return object };
        if is_later(object.metadata(), known.metadata()) {
            *known = object;
        }
        Arc::clone(known)
    }

    /// Returns the object that has changed, if one has.
    pub(super) fn apply(&mut self, change: Change<T>) -> Option<Arc<T>> {
        match change {
            Change::Present(object) => return Some(self.put(object)),
            Change::Deleted(object) => _ = self.objects.remove(&digest(&[&object.metadata().uid])),
            Change::Unreadable(name) => _ = self.objects.remove(&digest(&[&name.uid])),
            Change::RelistBegins => {
                self.relist = self.relist.wrapping_add(1);
                self.is_relisting = true;
            }
            Change::RelistEnds => {
                self.objects.retain(|_, (_, relist)| *relist == self.relist);
                self.is_relisting = false;
                self.is_listed = true;
                self.is_up = true;
                self.has_started = true;
            }
            Change::Up => self.is_up = self.is_listed,
            Change::Down | Change::NotServed => {
                self.is_up = false;
                self.has_started = true;
            }
        }
        None
    }

    fn put(&mut self, object: T) -> Arc<T> {
        let uid = digest(&[&object.metadata().uid]);
        let ahead = self.get(&uid).filter(|known| !self.is_relisting && is_later(known.metadata(), object.metadata()));
        let object = ahead.unwrap_or_else(|| Arc::new((self.slim)(object)));
        self.objects.insert(uid, (Arc::clone(&object), self.relist));
        object
    }
}

/// The versions of one kind of object are whole numbers that grow.
fn is_later(object: &Meta, other: &Meta) -> bool {
    let version = |object: &Meta| object.resource_version.parse::<u128>().ok();
    version(object) > version(other)
}
