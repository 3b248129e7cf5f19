//! An Event, from either of the two APIs that serve them.

use jiff::Timestamp;

use super::Meta;
use crate::domain::text::{abridge, cut};

/// What the API server allows in the newer of the two APIs.
const MAX_MESSAGE_BYTES: usize = 1024;

object! {
    pub struct Event {
        pub kind: String,
        pub metadata: Meta,
        #[serde(alias = "regarding")]
        pub involved_object: Subject,
        pub reason: String,
        #[serde(alias = "note")]
        pub message: String,
        #[serde(alias = "deprecatedFirstTimestamp")]
        pub first_timestamp: Option<Timestamp>,
        #[serde(alias = "deprecatedLastTimestamp")]
        pub last_timestamp: Option<Timestamp>,
        #[serde(alias = "deprecatedCount")]
        pub count: i64,
        pub event_time: Option<Timestamp>,
        pub series: Series,
    }

    pub struct Subject {
        pub kind: String,
        pub namespace: String,
        pub name: String,
        pub uid: String,
    }

    pub struct Series {
        pub last_observed_time: Option<Timestamp>,
    }
}

impl Event {
    /// Without what no rule reads.
    pub fn slim(mut self) -> Self {
        let Meta { namespace, name, creation_timestamp, .. } = self.metadata;
        self.metadata = Meta { namespace, name, creation_timestamp, ..Meta::default() };
        self.reason = cut(&self.reason, 128).into();
        self.message = abridge(&self.message, MAX_MESSAGE_BYTES).into();
        self
    }

    /// One that every pod gets on its way to running.
    pub fn is_routine(&self) -> bool {
        ["Pulling", "Pulled", "Created", "Started", "SuccessfulAttachVolume", "AddedInterface"].contains(&&*self.reason)
    }

    pub fn first_seen(&self) -> Option<Timestamp> {
        self.first_timestamp.or(self.event_time).or(self.last_timestamp).or(self.metadata.creation_timestamp)
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        self.series.last_observed_time.or(self.last_timestamp).or_else(|| self.first_seen())
    }

    /// False only if it names another object: pod names recur, and callers send whole lists.
    pub fn may_concern(&self, pod: &Meta) -> bool {
        let subject = &self.involved_object;
        let agree = |a: &str, b: &str| a.is_empty() || b.is_empty() || a == b;
        // Some controllers leave out the UID, so the name is checked too.
        agree(&subject.kind, "Pod") && agree(&subject.uid, &pod.uid) && agree(&subject.name, &pod.name)
    }
}
