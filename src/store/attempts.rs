//! Reads attempts: one node's history, and the stream of all nodes' that blame is weighed on.

use std::time::Duration;

use jiff::Timestamp;

use super::database::Parameter::{Bytes, Integer};
use super::{Store, StoreError, row, time_of};
use crate::domain::NodeKey;
use crate::domain::fleet::{Failed, Observation};
use crate::domain::history::History;
use crate::domain::key::digest;
use crate::domain::time::before;

/// An observation, and the host that it was made on.
#[derive(Debug)]
pub struct Sighting {
    pub cluster: String,
    pub host: String,
    pub host_uid: String,
    pub observation: Observation,
}

impl Store {
    pub async fn history(&self, key: &NodeKey) -> Result<History, StoreError> {
        let (workflow, node) = row::ids(key);
        let sql = "SELECT record FROM attempts WHERE workflow_id = $1 AND node_id = $2";
        let records: Vec<(String,)> = self.database.fetch(sql, &[Bytes(&workflow), Bytes(&node)]).await?;
        row::history(records.into_iter().map(|(record,)| record))
    }

    /// The latest `limit` successes and host-related failures that were stored between the two times.
    pub async fn sightings(&self, from: Timestamp, to: Timestamp, limit: i64) -> Result<Vec<Sighting>, StoreError> {
        type Columns = (String, String, String, String, String, String, String, Vec<u8>, i32, i32, i32, i64);
        let sql = "SELECT cluster, host, host_uid, namespace, workload, workflow, node, node_id, seq, kind, run_ms, ended_at \
            FROM attempts WHERE stored_at >= $1 AND stored_at < $2 AND host <> '' AND NOT superseded \
            AND ((kind & 31) = 0 OR (kind & 64) <> 0) ORDER BY stored_at DESC LIMIT $3";
        let rows: Vec<Columns> = self.database.scan(sql, &[from.into(), to.into(), Integer(limit)]).await?;
        let sighting = |(
            cluster,
            host,
            host_uid,
            namespace,
            workload,
            workflow,
            node,
            step,
            seq,
            kind,
            run_ms,
            ended_at,
        ): Columns| {
            let (kind, end) = (row::unpack(kind), time_of(ended_at));
            let observation = Observation {
                step: step.try_into().unwrap_or_default(),
                seq: seq.unsigned_abs(),
                workload: digest(&[&namespace, &workload]),
                start: before(end, Duration::from_millis(run_ms.unsigned_abs().into())),
                end,
                uses_gpu: kind.uses_gpu,
                failed: kind.failure.map(|(cause, _)| Box::new(Failed { cause, namespace, workflow, node, workload })),
            };
            Sighting { cluster, host, host_uid, observation }
        };
        Ok(rows.into_iter().rev().map(sighting).collect())
    }
}
