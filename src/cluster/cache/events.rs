//! Pods' recent Events, kept from a watch so that a failure costs the API server no request.

use std::collections::HashMap;

use super::feed::Change;
use crate::domain::key::{Id, digest};
use crate::domain::kube::{Event, Meta};

const EVENTS_OF_A_POD: usize = 16;
/// The cache holds two generations of this many Events, and drops the older one whole.
const GENERATION: usize = 8000;

#[derive(Default)]
pub(super) struct EventCache {
    /// By the pod's namespace and name.
    newer: HashMap<Id, Vec<Event>>,
    older: HashMap<Id, Vec<Event>>,
    in_newer: usize,
    state: State,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Starting,
    Up,
    Down,
}

impl EventCache {
    pub(super) fn has_started(&self) -> bool {
        self.state != State::Starting
    }

    pub(super) fn apply(&mut self, change: Change<Event>) {
        match change {
            Change::Present(event) => self.add(event.slim()),
            Change::Up => self.state = State::Up,
            Change::Down | Change::NotServed => self.state = State::Down,
            Change::Deleted(_) | Change::Unreadable(_) | Change::RelistBegins | Change::RelistEnds => {}
        }
    }

    fn add(&mut self, event: Event) {
        let pod = digest(&[&event.metadata.namespace, &event.involved_object.name]);
        if let Some(earlier) = self.older.remove(&pod) {
            self.in_newer += earlier.len();
            self.newer.insert(pod, earlier);
        }
        // Progress matters only where it ends an earlier trouble.
        if event.is_routine() && !self.newer.contains_key(&pod) {
            return;
        }
        let events = self.newer.entry(pod).or_default();
        if let Some(same) = events.iter().position(|known| known.metadata.name == event.metadata.name) {
            events.remove(same);
        } else if events.len() == EVENTS_OF_A_POD {
            events.remove(0);
        } else {
            self.in_newer += 1;
        }
        events.reserve_exact(1);
        events.push(event);
        if self.in_newer > GENERATION {
            self.older = std::mem::take(&mut self.newer);
            self.in_newer = 0;
        }
    }

    /// `None` while the watch is down.
    pub(super) fn of(&self, pod: &Meta) -> Option<Vec<Event>> {
        let pod = digest(&[&pod.namespace, &pod.name]);
        let events = self.newer.get(&pod).or_else(|| self.older.get(&pod));
        (self.state == State::Up).then(|| events.cloned().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::kube::View;

    #[test]
    fn a_flood_of_events_is_bounded_and_the_latest_stay() {
        let mut cache = EventCache { state: State::Up, ..EventCache::default() };
        for number in 0..3 * GENERATION {
            let event = json!({"reason": "Evicted", "involvedObject": {"name": number.to_string()}});
            cache.apply(Change::Present(Event::from_json(&event).unwrap()));
        }
        let of = |number: usize| cache.of(&Meta { name: number.to_string(), ..Meta::default() }).unwrap().len();
        assert_eq!((of(0), of(2 * GENERATION), of(3 * GENERATION - 1)), (0, 1, 1));
    }
}
