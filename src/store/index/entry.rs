//! What the index keeps of one attempt, and of its workflow.

use std::time::Duration;

use crate::domain::fleet::{Cost, end_time, fold};
use crate::domain::key::digest;
use crate::domain::observe::Observation;
use crate::store::category;
use crate::store::statement::columns;
use crate::store::statement::time_of;

columns! {
    #[derive(PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
    pub(super) struct SlotKey {
        workflow_id: Vec<u8>,
        node_id: Vec<u8>,
        seq: i32,
    }
}

#[derive(sqlx::FromRow)]
pub(super) struct LogRow {
    #[sqlx(flatten)]
    slot: SlotKey,
    stored_at: i64,
    ended_at: i64,
    kind: i32,
    run_ms: i32,
    cluster: String,
    namespace: String,
    pub workflow: String,
    node: String,
    workload: String,
    host: String,
    observation: String,
}

columns! {
    /// A row of `attempt_index`.
    #[derive(sqlx::FromRow)]
    pub(super) struct Entry {
        workflow_id: Vec<u8>,
        node_id: Vec<u8>,
        seq: i32,
        ended_at: i64,
        stored_at: i64,
        kind: i32,
        run_ms: i64,
        wait_ms: i64,
        cpu_seconds: i64,
        memory_gib_seconds: i64,
        gpu_seconds: i64,
        pod_hash: i64,
        node_hash: i64,
        fingerprint: i64,
        cluster: String,
        namespace: String,
        workload: String,
        host: String,
        gang_hosts: String,
        names: String,
    }
}

columns! {
    /// What a batch adds to a row of `workflows`.
    pub(super) struct WorkflowChange {
        workflow_id: Vec<u8>,
        cluster: String,
        namespace: String,
        workflow: String,
        name_hash: i64,
        attempts: i64,
        failures: i64,
        updated_at: i64,
    }
}

/// For finding a name whatever its length or letter case. It is stored, so its recipe is fixed.
pub(in crate::store) fn hash_of(name: &str) -> i64 {
    u128::from_be_bytes(digest(&[fold(name)])) as i64
}

impl Entry {
    /// A record that cannot be read still counts, by its columns.
    pub(super) fn of(row: &LogRow) -> Self {
        let observation: Observation = serde_json::from_str(&row.observation).unwrap_or_default();
        let cost = Cost::of(&observation);
        let mut names = vec![row.workflow.as_str(), &row.node];
        names.extend(observation.pods().map(|pod| pod.name.as_str()));
        names.extend(observation.pods().map(|pod| pod.host.name.as_str()));
        names.extend(Some(observation.outage.as_str()).filter(|name| !name.is_empty()));
        Self {
            workflow_id: row.slot.workflow_id.clone(),
            node_id: row.slot.node_id.clone(),
            seq: row.slot.seq,
            ended_at: end_time(&observation, time_of(row.ended_at)).as_microsecond(),
            stored_at: row.stored_at,
            kind: row.kind,
            run_ms: row.run_ms.into(),
            wait_ms: cost.wait.min(Duration::from_millis(i32::MAX as u64)).as_millis() as i64,
            cpu_seconds: cost.cpu_seconds as i64,
            memory_gib_seconds: cost.memory_gib_seconds as i64,
            gpu_seconds: cost.gpu_seconds as i64,
            pod_hash: hash_of(&observation.pod.name),
            node_hash: hash_of(&row.node),
            fingerprint: if observation.finding.is_none() { observation.fingerprint } else { 0 },
            cluster: row.cluster.clone(),
            namespace: row.namespace.clone(),
            workload: row.workload.clone(),
            host: row.host.clone(),
            gang_hosts: gang_hosts(&observation, &row.host),
            names: fold(&names.join(" ")),
        }
    }

    /// `None` unless its step ended with it.
    pub(super) fn slot_if_final(&self) -> Option<SlotKey> {
        let slot = || SlotKey { workflow_id: self.workflow_id.clone(), node_id: self.node_id.clone(), seq: self.seq };
        category::unpack(self.kind).gave_up.then(slot)
    }

    pub(super) fn has_failed(&self) -> bool {
        category::unpack(self.kind).failure.is_some()
    }
}

fn gang_hosts(observation: &Observation, first: &str) -> String {
    if !observation.is_a_gang() {
        return String::new();
    }
    let others = observation.guilty_hosts().into_iter().filter(|host| host != first && !host.is_empty());
    others.fold(" ".into(), |hosts: String, host| hosts + &host + " ")
}

impl WorkflowChange {
    /// The name matters only for a workflow that has no row yet.
    pub(super) fn new(entry: &Entry, workflow: &str) -> Self {
        Self {
            workflow_id: entry.workflow_id.clone(),
            cluster: entry.cluster.clone(),
            namespace: entry.namespace.clone(),
            workflow: workflow.into(),
            name_hash: hash_of(workflow),
            attempts: 0,
            failures: 0,
            updated_at: 0,
        }
    }

    /// `sign` is 1 to add the attempt, and -1 to take it away.
    pub(super) fn count(&mut self, entry: &Entry, sign: i64) {
        self.attempts += sign;
        self.failures += sign * i64::from(entry.has_failed());
        self.updated_at = self.updated_at.max(entry.stored_at);
    }
}
