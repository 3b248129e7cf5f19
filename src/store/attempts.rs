//! Reads and appends to one node's log, and reads the stream of all nodes' attempts that blame is weighed on.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::batch::{Append, AppendWithBucket, READ_LIMIT, Read};
use super::category::kind_is;
use super::row::{AttemptRow, NextRow, RecordRow, SELECT_RECORDS, record_columns};
use super::statement::Parameter::{Bytes, Integer};
use super::statement::time_of;
use super::{Store, StoreError, category};
use crate::domain::NodeKey;
use crate::domain::decide::Decision;
use crate::domain::fleet::Sample;
use crate::domain::history::{Attempt, History};
use crate::domain::key::Id;
use crate::domain::observe::Observation;
use crate::domain::throttle::Bucket;

const LONG_READ_LIMIT: usize = 1000;

/// An entry of a node's log.
pub struct Record {
    pub attempt: Attempt,
    pub stored_at: Timestamp,
}

/// A sample, and the host that it was taken on.
#[derive(Debug)]
pub struct HostSample {
    pub cluster: String,
    pub host: String,
    pub host_uid: String,
    pub sample: Sample,
}

#[derive(sqlx::FromRow)]
struct SampleRow {
    cluster: String,
    namespace: String,
    workflow: String,
    node: String,
    first_seq: i32,
    kind: i32,
    ended_at: i64,
    observation: String,
}

impl Store {
    /// The first few records from a slot on, and whether there may be more.
    pub async fn records(&self, key: &NodeKey, from_seq: u32) -> Result<(Vec<Record>, bool), StoreError> {
        let read = Read { workflow_id: key.workflow_id(), node_id: key.node_id(), from_seq: from_seq.into() };
        parse(self.batchers.reader.submit(read).await?, READ_LIMIT)
    }

    /// The same, many at a time, for a log that is known to be long.
    pub async fn more_records(&self, key: &NodeKey, from_seq: u32) -> Result<(Vec<Record>, bool), StoreError> {
        let limit = Integer(LONG_READ_LIMIT as i64);
        let parameters = [Bytes(&key.workflow_id()), Bytes(&key.node_id()), Integer(from_seq.into()), limit];
        parse(self.database.fetch(SELECT_RECORDS, &parameters).await?, LONG_READ_LIMIT)
    }

    /// The whole log, on the readers' connections.
    pub async fn scan_history(&self, key: &NodeKey) -> Result<History, StoreError> {
        let mut history = History::default();
        loop {
            let from_seq = Integer(history.next_seq().into());
            let parameters =
                [Bytes(&key.workflow_id()), Bytes(&key.node_id()), from_seq, Integer(LONG_READ_LIMIT as i64)];
            let (records, has_more) = parse(self.scan(SELECT_RECORDS, &parameters).await?, LONG_READ_LIMIT)?;
            records.into_iter().for_each(|record| history.add(record.attempt.into()));
            if !has_more {
                return Ok(history);
            }
        }
    }

    /// A page of the node's attempts as they stand: runs as they first appeared, then by attempt number.
    pub async fn attempts(&self, key: &NodeKey, skipped: u32, limit: usize) -> Result<Vec<Attempt>, StoreError> {
        let sql = concat!(
            "SELECT ",
            record_columns!(),
            " FROM attempts JOIN (SELECT run, min(seq) AS appeared FROM attempts WHERE workflow_id = $1 AND node_id = $2 \
             GROUP BY run) AS runs USING (run) WHERE workflow_id = $1 AND node_id = $2 AND NOT superseded \
             ORDER BY appeared, number, first_seq LIMIT $3 OFFSET $4"
        );
        let parameters =
            [Bytes(&key.workflow_id()), Bytes(&key.node_id()), Integer(limit as i64), Integer(skipped.into())];
        self.ping().await?;
        self.scan::<RecordRow>(sql, &parameters).await?.iter().map(RecordRow::attempt).collect()
    }

    /// Commits the node's next records, all or none, and returns whether it did. It does not if another writer has taken
    /// their slots, or if the record before them, which was stored at `follows`, has been deleted.
    pub async fn append(
        &self,
        key: &NodeKey,
        records: &[Arc<Attempt>],
        follows: Timestamp,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let Some((first, rest)) = records.split_first() else { return Ok(true) };
        let first = NextRow { row: AttemptRow::new(key, first, now)?, follows };
        let rest = rest.iter().map(|record| AttemptRow::new(key, record, now)).collect::<Result<_, _>>()?;
        let appenders = &self.batchers.appenders;
        let appender = &appenders[usize::from(first.row.node_id[0]) % appenders.len()];
        let is_written = appender.submit(Append { first, rest }).await?;
        self.has_stored.fetch_or(is_written, Ordering::Relaxed);
        Ok(is_written)
    }

    /// Locks the bucket, and commits the record and the bucket that `decide` makes of it, both or neither. Returns
    /// `None` if another writer has taken the record's slot. `decide` may be called more than once.
    pub async fn append_with_bucket(
        &self,
        key: &NodeKey,
        bucket_id: Id,
        follows: Timestamp,
        now: Timestamp,
        decide: impl Fn(Bucket) -> Decision + Send + Sync + 'static,
    ) -> Result<Option<Decision>, StoreError> {
        let request =
            AppendWithBucket { key: key.clone(), bucket_id, follows, stored_at: now, decide: Box::new(decide) };
        let committed = self.batchers.bucket_appender.submit(request).await?;
        self.has_stored.fetch_or(committed.is_some(), Ordering::Relaxed);
        Ok(committed)
    }

    /// The latest `limit` that were stored between the two times, oldest first.
    pub async fn samples(&self, from: Timestamp, to: Timestamp, limit: i64) -> Result<Vec<HostSample>, StoreError> {
        let sql = concat!(
            "SELECT cluster, namespace, workflow, node, first_seq, kind, ended_at, observation FROM attempts \
            WHERE stored_at >= $1 AND stored_at < $2 AND host <> '' AND NOT superseded AND (",
            kind_is!(outage),
            " OR ",
            kind_is!(success),
            " OR ",
            kind_is!(may_be_the_hosts),
            ") ORDER BY stored_at DESC LIMIT $3"
        );
        let rows: Vec<SampleRow> = self.database.fetch_slowly(sql, &[from.into(), to.into(), Integer(limit)]).await?;
        Ok(rows.into_iter().rev().filter_map(SampleRow::read).collect())
    }
}

fn parse(rows: Vec<RecordRow>, limit: usize) -> Result<(Vec<Record>, bool), StoreError> {
    let record = |row: &RecordRow| Ok(Record { attempt: row.attempt()?, stored_at: time_of(row.stored_at) });
    Ok((rows.iter().map(record).collect::<Result<_, StoreError>>()?, rows.len() == limit))
}

impl SampleRow {
    fn read(self) -> Option<HostSample> {
        let Self { cluster, namespace, workflow, node, first_seq, kind, ended_at, observation } = self;
        let key = NodeKey { cluster, namespace, workflow, node };
        let observation: Observation = serde_json::from_str(&observation).ok()?;
        let sample =
            Sample::new(&key, first_seq.unsigned_abs(), time_of(ended_at), category::unpack(kind), &observation)?;
        let host = observation.host();
        Some(HostSample { cluster: key.cluster, host: host.name.clone(), host_uid: host.uid.clone(), sample })
    }
}
