//! An attempt as a row, and the packing of its `kind` column. Both are storage formats.

use jiff::Timestamp;

use super::StoreError;
use crate::domain::attempt::Attempt;
use crate::domain::fleet::Kind;
use crate::domain::history::History;
use crate::domain::key::Id;
use crate::domain::{Cause, Fault, NodeKey, Word};

/// A workflow's id and a node's.
pub(super) type Ids = (Id, Id);

// One column, because a report groups a million rows by it. Statements test the low five bits and `HOSTS` by number.
const CAUSE: i32 = 31;
const SYSTEM: i32 = 1 << 5;
const HOSTS: i32 = 1 << 6;
const GAVE_UP: i32 = 1 << 7;
const SAVED: i32 = 1 << 8;
const GPU: i32 = 1 << 9;
/// For no and yes; neither is set where it is unknown.
const MOVED: [i32; 2] = [1 << 10, 1 << 11];
const PROTECTED: [i32; 2] = [1 << 12, 1 << 13];

pub(super) struct NewRow<'a> {
    pub ids: Ids,
    pub key: &'a NodeKey,
    pub attempt: &'a Attempt,
    pub stored_at: Timestamp,
    pub record: String,
}

/// The columns in the order of `NewRow`'s three lists.
macro_rules! columns {
    () => {
        "workflow_id, node_id, stored_at, ended_at, seq, replaces, kind, run_ms, \
         cluster, namespace, workflow, node, workload, host, host_uid, pod_name, record"
    };
}
pub(super) use columns;

impl NewRow<'_> {
    pub(super) fn times(&self) -> [i64; 2] {
        [self.stored_at, self.attempt.recorded_time.min(self.stored_at)].map(Timestamp::as_microsecond)
    }

    pub(super) fn numbers(&self) -> [i32; 4] {
        let attempt = self.attempt;
        let run_ms = attempt.facts.run_time().as_millis().try_into().unwrap_or(i32::MAX);
        [attempt.seq as i32, attempt.replaces.map_or(-1, |seq| seq as i32), pack(Kind::of(attempt)), run_ms]
    }

    pub(super) fn texts(&self) -> [&str; 9] {
        let (key, facts) = (self.key, &self.attempt.facts);
        [
            &key.cluster,
            &key.namespace,
            &key.workflow,
            &key.node,
            &facts.workload,
            &facts.host.name,
            &facts.host.uid,
            &facts.pod_name,
            &self.record,
        ]
    }
}

pub(super) fn ids(key: &NodeKey) -> Ids {
    (key.workflow_id(), key.node_id())
}

pub(super) fn history<T: AsRef<str>>(records: impl IntoIterator<Item = T>) -> Result<History, StoreError> {
    let attempts = records.into_iter().map(|record| serde_json::from_str(record.as_ref())).collect::<Result<_, _>>();
    attempts.map(History::new).map_err(|error| StoreError::Unreadable(format!("an attempt's record: {error}")))
}

fn pack(kind: Kind) -> i32 {
    let flag = |is_set: bool, bit: i32| if is_set { bit } else { 0 };
    let either = |answer: Option<bool>, bits: [i32; 2]| answer.map_or(0, |answer| bits[usize::from(answer)]);
    kind.failure.map_or(0, |(cause, fault)| cause.number() | flag(fault == Fault::System, SYSTEM))
        | flag(kind.may_be_the_hosts, HOSTS)
        | flag(kind.gave_up, GAVE_UP)
        | flag(kind.saved_a_user_retry, SAVED)
        | flag(kind.uses_gpu, GPU)
        | either(kind.moved, MOVED)
        | either(kind.protected, PROTECTED)
}

pub(super) fn unpack(bits: i32) -> Kind {
    let has = |bit: i32| bits & bit != 0;
    let either = |[no, yes]: [i32; 2]| has(no | yes).then(|| has(yes));
    let fault = if has(SYSTEM) { Fault::System } else { Fault::User };
    Kind {
        failure: has(CAUSE).then(|| (Cause::from_number(bits & CAUSE).unwrap_or(Cause::Unknown), fault)),
        may_be_the_hosts: has(HOSTS),
        gave_up: has(GAVE_UP),
        saved_a_user_retry: has(SAVED),
        uses_gpu: has(GPU),
        moved: either(MOVED),
        protected: either(PROTECTED),
    }
}
