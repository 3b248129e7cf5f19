//! The current objects of one kind, kept from its feed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::feed::Change;
use crate::domain::Invalid;
use crate::domain::kube::View;

/// Namespace and name.
type Key = (String, String);

/// Checks an object, and leaves of it what is worth keeping.
pub(super) type Admit<T> = fn(T) -> Result<Arc<T>, Invalid>;

#[derive(Default)]
pub(super) struct Mirror<T> {
    /// In order, so that all replicas store the same bytes.
    objects: BTreeMap<Key, Arc<T>>,
    /// During a relist: what it has not repeated yet.
    unconfirmed: HashSet<Key>,
    pub is_listed: bool,
    pub is_down: bool,
    /// When its feed last showed that it works.
    pub heard_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Applied<T> {
    pub has_changed: bool,
    pub gone: Vec<Arc<T>>,
}

impl<T: View + Default + PartialEq> Mirror<T> {
    pub(super) fn apply(&mut self, change: Change<T>, admit: Admit<T>, now: Timestamp) -> Applied<T> {
        if !matches!(change, Change::Down) {
            self.heard_at = now;
        }
        match change {
            Change::RelistBegins => self.unconfirmed = self.objects.keys().cloned().collect(),
            Change::Present(object) => return self.put(object, admit),
            Change::Deleted(object) => return self.remove([key_of(&object)]),
            // It is no longer known, which is not to say that it has gone.
            Change::Unreadable(name) => {
                return Applied { gone: Vec::new(), ..self.remove([(name.namespace, name.name)]) };
            }
            Change::RelistEnds => {
                let left_out = std::mem::take(&mut self.unconfirmed);
                return self.end_list(left_out);
            }
            Change::NotServed => return self.end_list(self.objects.keys().cloned().collect()),
            Change::Down => self.is_down = true,
            Change::Up => self.is_down = false,
        }
        Applied::default()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.objects.get(&(String::new(), name.into()))
    }

    pub(super) fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<T>> {
        let from_here = self.objects.range((namespace.to_owned(), String::new())..);
        from_here.take_while(move |((other, _), _)| other == namespace).map(|(_, object)| object)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    /// `None` before the first list has ended.
    pub(super) fn listed(&self) -> Option<Vec<Arc<T>>> {
        self.is_listed.then(|| self.all().cloned().collect())
    }

    fn put(&mut self, object: T, admit: Admit<T>) -> Applied<T> {
        let key = key_of(&object);
        self.unconfirmed.remove(&key);
        let object = match admit(object) {
            Ok(object) => object,
            Err(error) => {
                tracing::warn!(namespace = key.0, name = key.1, %error, "left an object out of the inventory");
                return self.remove([key]);
            }
        };
        if self.objects.get(&key) == Some(&object) {
            return Applied::default();
        }
        let earlier = self.objects.insert(key, Arc::clone(&object));
        let namesake = earlier.filter(|earlier| earlier.metadata().uid != object.metadata().uid);
        Applied { has_changed: true, gone: namesake.into_iter().collect() }
    }

    fn remove(&mut self, keys: impl IntoIterator<Item = Key>) -> Applied<T> {
        let gone: Vec<_> = keys.into_iter().filter_map(|key| self.objects.remove(&key)).collect();
        Applied { has_changed: !gone.is_empty(), gone }
    }

    fn end_list(&mut self, left_out: HashSet<Key>) -> Applied<T> {
        let mut applied = self.remove(left_out);
        applied.has_changed |= !self.is_listed;
        self.is_listed = true;
        self.is_down = false;
        applied
    }
}

fn key_of(object: &impl View) -> Key {
    (object.metadata().namespace.clone(), object.metadata().name.clone())
}
