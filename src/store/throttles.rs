//! The throttle's buckets, each changed by one atomic statement.

use std::time::Duration;

use jiff::Timestamp;

use super::database::Parameter::{self, Bytes, Integer};
use super::{Store, StoreError, time_of};
use crate::domain::fleet::Throttle;
use crate::domain::key::Id;

impl Store {
    /// Returns when the bucket will be full again, or `None` if it is too far overdrawn to give a token.
    pub async fn take_token(
        &self,
        workload: &Id,
        throttle: &Throttle,
        now: Timestamp,
    ) -> Result<Option<Timestamp>, StoreError> {
        let sql = "INSERT INTO throttles (workload_id, full_at) VALUES ($1, $2 + $3) ON CONFLICT (workload_id) DO UPDATE \
            SET full_at = CASE WHEN throttles.full_at > $2 THEN throttles.full_at ELSE $2 END + $3 \
            WHERE throttles.full_at + $3 <= $4 RETURNING full_at";
        let parameters =
            [Bytes(workload), now.into(), microseconds(throttle.interval), throttle.latest_full(now).into()];
        Ok(self.database.fetch::<(i64,)>(sql, &parameters).await?.pop().map(|(full_at,)| time_of(full_at)))
    }

    pub async fn refund_tokens(&self, workload: &Id, refund: Duration, now: Timestamp) -> Result<(), StoreError> {
        let sql = "UPDATE throttles SET full_at = full_at - $2 WHERE workload_id = $1 AND full_at > $3";
        self.database.run(sql, &[Bytes(workload), microseconds(refund), now.into()]).await
    }
}

fn microseconds(duration: Duration) -> Parameter<'static> {
    Integer(duration.as_micros().try_into().unwrap_or(i64::MAX))
}
