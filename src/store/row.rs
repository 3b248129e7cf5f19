//! An attempt as a row of `attempts`.

use jiff::Timestamp;

use super::statement::Parameter::{self, Bytes, Integer};
use super::statement::columns;
use super::statement::time_of;
use super::{StoreError, category};
use crate::domain::NodeKey;
use crate::domain::fleet::Category;
use crate::domain::history::Attempt;

/// A node's id and a slot in its log.
pub(super) type Slot<'a> = (&'a [u8], i32);

columns! {
    pub(super) struct AttemptRow {
        workflow_id: Vec<u8>,
        node_id: Vec<u8>,
        seq: i32,
        first_seq: i32,
        run: i64,
        number: i64,
        stored_at: i64,
        ended_at: i64,
        kind: i32,
        run_ms: i32,
        cluster: String,
        namespace: String,
        workflow: String,
        node: String,
        workload: String,
        host: String,
        host_uid: String,
        observation: String,
        answer: String,
    }
}

/// A row that was decided on a history whose last record was stored at `follows`.
pub(super) struct NextRow {
    pub row: AttemptRow,
    pub follows: Timestamp,
}

impl AttemptRow {
    pub(super) fn new(key: &NodeKey, attempt: &Attempt, stored_at: Timestamp) -> Result<Self, StoreError> {
        let observation = &attempt.observation;
        Ok(Self {
            workflow_id: key.workflow_id().into(),
            node_id: key.node_id().into(),
            seq: attempt.seq as i32,
            first_seq: attempt.first_seq as i32,
            run: attempt.run,
            number: attempt.number.into(),
            stored_at: stored_at.as_microsecond(),
            ended_at: attempt.recorded_time.min(stored_at).as_microsecond(),
            kind: category::pack(Category::of(attempt)),
            run_ms: observation.run_time().as_millis().try_into().unwrap_or(i32::MAX),

            cluster: key.cluster.clone(),
            namespace: key.namespace.clone(),
            workflow: key.workflow.clone(),
            node: key.node.clone(),
            workload: observation.workload.clone(),
            host: observation.host().name.clone(),
            host_uid: observation.host().uid.clone(),
            observation: json_of(observation)?,
            answer: json_of(&attempt.answer)?,
        })
    }

    pub(super) fn slot(&self) -> Slot<'_> {
        (&self.node_id, self.seq)
    }

    pub(super) fn is_a_correction(&self) -> bool {
        self.first_seq < self.seq
    }

    /// For `supersede!`.
    pub(super) fn supersede_parameters(&self) -> [Parameter<'_>; 4] {
        [Bytes(&self.workflow_id), Bytes(&self.node_id), Integer(self.first_seq.into()), Integer(self.seq.into())]
    }

    /// The primary key, by which a batch is sorted.
    pub(super) fn key(&self) -> (&[u8], &[u8], i32) {
        (&self.workflow_id, &self.node_id, self.seq)
    }
}

/// Marks the rows that one row corrects. They keep their slots, so that a slow writer cannot take those again.
macro_rules! supersede {
    () => {
        "UPDATE attempts SET superseded = TRUE WHERE workflow_id = $1 AND node_id = $2 \
         AND seq >= $3 AND seq < $4 AND first_seq = $3 AND NOT superseded"
    };
}
pub(super) use supersede;

pub(super) fn json_of(part: &impl serde::Serialize) -> Result<String, StoreError> {
    // Room for the usual one, which `to_string` would move three times as it grows.
    let mut json = Vec::with_capacity(768);
    serde_json::to_writer(&mut json, part).map_err(|error| StoreError::Refused(error.to_string()))?;
    String::from_utf8(json).map_err(|error| StoreError::Refused(error.to_string()))
}

/// The columns of [`RecordRow`].
macro_rules! record_columns {
    () => {
        "seq, first_seq, run, number, stored_at, ended_at, observation, answer"
    };
}
pub(super) use record_columns;

pub(super) const SELECT_RECORDS: &str = concat!(
    "SELECT ",
    record_columns!(),
    " FROM attempts WHERE workflow_id = $1 AND node_id = $2 AND seq >= $3 ORDER BY seq LIMIT $4"
);

/// What is read back of a row.
#[derive(sqlx::FromRow)]
pub(super) struct RecordRow {
    pub seq: i32,
    first_seq: i32,
    run: i64,
    number: i64,
    pub stored_at: i64,
    ended_at: i64,
    observation: String,
    answer: String,
}

impl RecordRow {
    pub(super) fn attempt(&self) -> Result<Attempt, StoreError> {
        let unreadable = |error| StoreError::Unreadable(format!("an attempt's record: {error}"));
        Ok(Attempt {
            seq: self.seq.unsigned_abs(),
            first_seq: self.first_seq.unsigned_abs(),
            run: self.run,
            number: self.number.try_into().unwrap_or(u32::MAX),
            recorded_time: time_of(self.ended_at),
            observation: serde_json::from_str(&self.observation).map_err(unreadable)?,
            answer: serde_json::from_str(&self.answer).map_err(unreadable)?,
        })
    }
}
