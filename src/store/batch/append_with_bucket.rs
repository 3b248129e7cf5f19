//! Adds records together with the throttle's buckets that they changed.
//!
//! A batch's buckets are locked, handed to each caller's function in turn, and committed with the rows. A token is so
//! taken once for each stored retry, and a flood of one workload costs one lock a batch.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Request;
use crate::domain::NodeKey;
use crate::domain::decide::Decision;
use crate::domain::key::Id;
use crate::domain::throttle::Bucket;
use crate::store::StoreError;
use crate::store::connection::{Connection, Plan};
use crate::store::row::{AttemptRow, NextRow};
use crate::store::statement::columns;
use crate::store::statement::time_of;

type Buckets = BTreeMap<Id, Bucket>;

columns! {
    #[derive(sqlx::FromRow)]
    struct BucketRow {
        workload_id: Vec<u8>,
        full_at: i64,
    }
}

/// The reply is the decision that was committed, or `None` if its slot was taken.
pub(in crate::store) struct AppendWithBucket {
    pub key: NodeKey,
    pub bucket_id: Id,
    pub follows: Timestamp,
    pub stored_at: Timestamp,
    pub decide: Box<dyn Fn(Bucket) -> Decision + Send + Sync>,
}

impl Request for AppendWithBucket {
    type Reply = Option<Decision>;

    async fn run(connection: &mut Connection, requests: &[Self]) -> Result<Vec<Option<Decision>>, StoreError> {
        let mut has_lost = vec![false; requests.len()];
        loop {
            connection.begin().await?;
            let stored = lock_buckets(connection, requests).await?;
            let mut buckets = stored.clone();
            let mut decisions = vec![None; requests.len()];
            let mut rows = Vec::new();
            for (index, request) in requests.iter().enumerate().filter(|(index, _)| !has_lost[*index]) {
                let bucket = buckets.entry(request.bucket_id).or_default();
                let decision = (request.decide)(*bucket);
                if decision.must_store {
                    *bucket = decision.bucket;
                    let row = AttemptRow::new(&request.key, &decision.attempt, request.stored_at)?;
                    rows.push((index, NextRow { row, follows: request.follows }));
                }
                decisions[index] = Some(decision);
            }
            let written = connection.insert(&rows.iter().map(|(_, row)| row).collect::<Vec<_>>()).await?;
            if written.iter().all(|is_written| *is_written) {
                // In a flood most batches leave their bucket as empty as it was.
                buckets.retain(|id, bucket| stored.get(id) != Some(bucket));
                write_buckets(connection, &buckets).await?;
                connection.commit().await?;
                return Ok(decisions);
            }
            // The waits of the others were counted with the losers' tokens, so they are decided again without them.
            connection.execute("ROLLBACK").await?;
            for ((index, _), is_written) in rows.iter().zip(written) {
                has_lost[*index] = !is_written;
            }
        }
    }
}

async fn lock_buckets(connection: &mut Connection, requests: &[AppendWithBucket]) -> Result<Buckets, StoreError> {
    let mut buckets: Buckets = requests.iter().map(|request| (request.bucket_id, Bucket::default())).collect();
    // An upsert, since a bucket that has no row yet must be locked too.
    let sql = "INSERT INTO throttles ({columns}) {rows} \
        ON CONFLICT (workload_id) DO UPDATE SET full_at = throttles.full_at RETURNING {columns}";
    for row in upsert(connection, sql, &buckets).await? {
        buckets.insert(row.workload_id.try_into().unwrap_or_default(), Bucket { full_at: time_of(row.full_at) });
    }
    Ok(buckets)
}

async fn write_buckets(connection: &mut Connection, buckets: &Buckets) -> Result<(), StoreError> {
    let sql =
        "INSERT INTO throttles ({columns}) {rows} ON CONFLICT (workload_id) DO UPDATE SET full_at = excluded.full_at";
    upsert(connection, sql, buckets).await.map(drop)
}

/// In the order of the ids, so that replicas do not deadlock.
async fn upsert(
    connection: &mut Connection,
    sql: &'static str,
    buckets: &Buckets,
) -> Result<Vec<BucketRow>, StoreError> {
    let row =
        |(id, bucket): (&Id, &Bucket)| BucketRow { workload_id: id.into(), full_at: bucket.full_at.as_microsecond() };
    let rows: Vec<_> = buckets.iter().map(row).collect();
    connection.with_rows(sql, &rows, Plan::Kept).await
}
