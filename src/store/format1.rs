//! Copies a format 1 store's attempts into format 2, where one JSON record has become an observation and an answer.
//!
//! Whole nodes are copied in the order of their keys, a batch to a transaction. No replica serves until the old table
//! is gone, so the last key in the new one says where to go on after a kill.

use std::collections::HashMap;

use serde::Deserialize;

use super::connection::{Connection, Lock, Plan};
use super::row::AttemptRow;
use super::statement::Parameter::{Bytes, Integer};
use super::{StoreError, category};
use crate::domain::history::{Answer, Balance, Counts, Failure};
use crate::domain::observe::{Finding, HostRecord, Observation, OomKill, PodRecord};
use crate::domain::{Cause, Delivery, Verdict};

const ROWS_PER_BATCH: i64 = 1000;
const BATCHES_PER_LOG_LINE: u64 = 100;

#[derive(sqlx::FromRow)]
struct OldRow {
    workflow_id: Vec<u8>,
    node_id: Vec<u8>,
    seq: i32,
    /// The slot that this row corrects, or -1.
    replaces: i32,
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
    record: String,
}

#[derive(Deserialize)]
struct OldRecord {
    run: i64,
    number: u32,
    facts: OldFacts,
    answer: OldAnswer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldFacts {
    pod_uid: String,
    pod_name: String,
    workload: String,
    host: HostRecord,
    creation_time: Option<jiff::Timestamp>,
    start_time: Option<jiff::Timestamp>,
    finish_time: jiff::Timestamp,
    exit_code: Option<i32>,
    message: String,
    prior: Counts,
    oom_kills: Vec<OomKill>,
    protected: Option<bool>,
    moved: Option<bool>,
    may_be_the_hosts: bool,
    /// Only the watcher reported it.
    is_observed: bool,
}

#[derive(Deserialize)]
struct OldAnswer {
    verdict: Verdict,
    failure: Option<Failure>,
    explanation: String,
    #[serde(default)]
    policy: String,
    #[serde(default)]
    warnings: Vec<String>,
    user_budget: Balance,
    system_budget: Balance,
}

/// Returns whether there was anything to copy. Replicas take turns, a batch at a time.
pub(super) async fn convert(connection: &mut Connection) -> Result<bool, StoreError> {
    let mut copied = 0;
    for batch in 0u64.. {
        connection.begin_under(Lock::Schema).await?;
        let rows = copy_a_batch(connection).await?;
        connection.commit().await?;
        if rows == 0 {
            break;
        }
        if batch % BATCHES_PER_LOG_LINE == 0 {
            tracing::info!(copied, "converting the stored attempts to format 2");
        }
        copied += rows;
    }
    if copied > 0 {
        tracing::info!(copied, "the store is in format 2");
    }
    Ok(copied > 0)
}

/// Returns how many rows it copied. With none left, it drops the old table.
async fn copy_a_batch(connection: &mut Connection) -> Result<usize, StoreError> {
    if !connection.has_table("attempts_format1").await? {
        return Ok(0);
    }
    let sql = "SELECT workflow_id, node_id FROM attempts ORDER BY workflow_id DESC, node_id DESC LIMIT 1";
    let last = connection.fetch(sql, &[], Plan::Fresh).await?.pop().unwrap_or_default();
    let rows = convert_nodes(&next_nodes(connection, &last).await?)?;
    if rows.is_empty() {
        connection.execute("DROP TABLE attempts_format1").await?;
    }
    connection.insert_unchecked(rows.iter().collect()).await?;
    Ok(rows.len())
}

/// About a batch of rows after this node, to the end of the node in which that batch ends.
async fn next_nodes(connection: &mut Connection, after: &(Vec<u8>, Vec<u8>)) -> Result<Vec<OldRow>, StoreError> {
    let sql = "SELECT * FROM (SELECT workflow_id, node_id FROM attempts_format1 WHERE (workflow_id, node_id) > ($1, $2) \
        ORDER BY workflow_id, node_id LIMIT $3) AS batch ORDER BY workflow_id DESC, node_id DESC LIMIT 1";
    let ends = connection.fetch(sql, &[Bytes(&after.0), Bytes(&after.1), Integer(ROWS_PER_BATCH)], Plan::Fresh).await?;
    let Some((workflow_id, node_id)): Option<&(Vec<u8>, Vec<u8>)> = ends.first() else { return Ok(Vec::new()) };
    let sql = "SELECT * FROM attempts_format1 WHERE (workflow_id, node_id) > ($1, $2) \
        AND (workflow_id, node_id) <= ($3, $4) ORDER BY workflow_id, node_id, seq";
    connection.fetch(sql, &[Bytes(&after.0), Bytes(&after.1), Bytes(workflow_id), Bytes(node_id)], Plan::Fresh).await
}

fn convert_nodes(old: &[OldRow]) -> Result<Vec<AttemptRow>, StoreError> {
    let mut rows = Vec::new();
    for node in old.chunk_by(|a, b| a.node_id == b.node_id) {
        let mut first_slots = HashMap::new();
        for row in node {
            let first_seq = first_slots.get(&row.replaces).copied().unwrap_or(row.seq);
            first_slots.insert(row.seq, first_seq);
            rows.push(row.converted(first_seq)?);
        }
    }
    Ok(rows)
}

impl OldRow {
    /// The columns are copied as they are, so that reports and lists stay as they were.
    fn converted(&self, first_seq: i32) -> Result<AttemptRow, StoreError> {
        let mut row = AttemptRow {
            workflow_id: self.workflow_id.clone(),
            node_id: self.node_id.clone(),
            seq: self.seq,
            first_seq,
            run: 0,
            number: 0,
            stored_at: self.stored_at,
            ended_at: self.ended_at,
            kind: self.kind,
            run_ms: self.run_ms,
            cluster: self.cluster.clone(),
            namespace: self.namespace.clone(),
            workflow: self.workflow.clone(),
            node: self.node.clone(),
            workload: self.workload.clone(),
            host: self.host.clone(),
            host_uid: self.host_uid.clone(),
            observation: String::new(),
            answer: String::new(),
        };
        let Ok(record) = serde_json::from_str::<OldRecord>(&self.record) else {
            // Its node could not be read before, and still cannot. The text is kept for whoever mends it.
            tracing::warn!(workflow = self.workflow, node = self.node, "a stored attempt is corrupt, and stays so");
            row.observation.clone_from(&self.record);
            return Ok(row);
        };
        row.run = record.run;
        row.number = record.number.into();
        if record.facts.is_observed {
            row.kind |= category::ADVICE;
        }
        let (observation, answer) = split(record.facts, record.answer);
        let unwritable = |error: serde_json::Error| StoreError::Refused(error.to_string());
        row.observation = serde_json::to_string(&observation).map_err(unwritable)?;
        row.answer = serde_json::to_string(&answer).map_err(unwritable)?;
        Ok(row)
    }
}

fn split(facts: OldFacts, old: OldAnswer) -> (Observation, Answer) {
    // Format 1 kept the evidence only inside the explanation, which stays as it is.
    let finding = old.failure.as_ref().map(|failure| Finding {
        fault: failure.fault,
        rule: failure.rule.clone().into(),
        ..Finding::quoting(failure.cause, "The attempt failed", &facts.message)
    });
    let was_refused = old.failure.as_ref().is_some_and(|failure| failure.cause == Cause::HostRejected);
    let observation = Observation {
        workload: facts.workload,
        fingerprint: 0,
        images: 0,
        outage: String::new(),
        never_ran: false,
        work_had_not_begun: false,
        pod: PodRecord {
            uid: facts.pod_uid,
            name: facts.pod_name,
            host: HostRecord { was_new: was_refused && !facts.may_be_the_hosts, ..facts.host },
            exit_code: facts.exit_code,
            message: facts.message,
            oom_suspects: facts.oom_kills,
            protected: facts.protected,
            ..PodRecord::default()
        },
        other_pods: Vec::new(),
        creation_time: facts.creation_time,
        start_time: facts.start_time,
        finish_time: facts.finish_time,
        finding,
    };
    let answer = Answer {
        verdict: old.verdict,
        delivery: if facts.is_observed { Delivery::Advice } else { Delivery::Answered },
        failure: old.failure,
        explanation: old.explanation,
        policy: old.policy,
        warnings: old.warnings,
        user_budget: old.user_budget,
        system_budget: old.system_budget,
        prior: facts.prior,
        places: None,
        moved: facts.moved,
        outgrown: None,
        reset: None,
        second_opinion: None,
        is_unheeded: false,
        refunded: Vec::new(),
        bearing: Default::default(),
        ending: None,
        notify: Vec::new(),
        recheck_after: None,
    };
    (observation, answer)
}
