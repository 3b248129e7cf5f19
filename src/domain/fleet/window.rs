//! The recent attempts on each host of one cluster: the evidence that blame is weighed on.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::attempt::Attempt;
use crate::domain::key::{Id, digest};
use crate::domain::time::{before, minutes};
use crate::domain::{Cause, NodeKey};

/// Thirty minutes of failures, and the five before them to compare with.
pub const SPAN: Duration = minutes(35);
/// Bounds memory under any load; a streak is convicted long before it is this long.
const PER_HOST: usize = 48;

/// A success, or a failure that a host could have caused.
#[derive(Clone, Debug)]
pub struct Observation {
    /// The node's id and the attempt's slot in its history.
    pub step: Id,
    pub seq: u32,
    /// A digest of namespace and workload.
    pub workload: Id,
    pub start: Timestamp,
    pub end: Timestamp,
    pub uses_gpu: bool,
    pub failed: Option<Box<Failed>>,
}

#[derive(Clone, Debug)]
pub struct Failed {
    pub cause: Cause,
    pub namespace: String,
    pub workflow: String,
    pub node: String,
    pub workload: String,
}

#[derive(Debug, Default)]
pub struct Window {
    pub(super) hosts: BTreeMap<String, HostWindow>,
}

#[derive(Debug, Default)]
pub(super) struct HostWindow {
    pub uid: String,
    /// By end, oldest first.
    pub seen: VecDeque<Observation>,
}

impl Window {
    /// For callers that have the whole attempt at hand. One that says nothing of its host is left out.
    pub fn add_attempt(&mut self, key: &NodeKey, attempt: &Attempt) {
        let (facts, NodeKey { namespace, workflow, node, .. }) = (&attempt.facts, key.clone());
        if facts.host.name.is_empty() || (attempt.cause().is_some() && !facts.may_be_the_hosts) {
            return;
        }
        let observation = Observation {
            step: key.node_id(),
            seq: attempt.seq,
            workload: digest(&[&namespace, &facts.workload]),
            start: before(attempt.recorded_time, facts.run_time()),
            end: attempt.recorded_time,
            uses_gpu: facts.uses_gpu,
            failed: attempt
                .cause()
                .map(|cause| Box::new(Failed { cause, namespace, workflow, node, workload: facts.workload.clone() })),
        };
        self.add(&facts.host.name, &facts.host.uid, observation);
    }

    /// Returns whether it was news. Observations may come twice and out of order.
    pub fn add(&mut self, host: &str, uid: &str, observation: Observation) -> bool {
        let window = self.hosts.entry(host.into()).or_default();
        if !uid.is_empty() && uid != window.uid {
            if !window.uid.is_empty() {
                if window.seen.back().is_some_and(|latest| latest.end > observation.end) {
                    return false;
                }
                // A new machine under an old name starts clean.
                window.seen.clear();
            }
            window.uid = uid.into();
        }
        let at = window.seen.partition_point(|seen| seen.end <= observation.end);
        let is_too_old = at == 0 && window.seen.len() == PER_HOST;
        if is_too_old || window.seen.iter().any(|seen| (seen.step, seen.seq) == (observation.step, observation.seq)) {
            return false;
        }
        window.seen.insert(at, observation);
        if window.seen.len() > PER_HOST {
            window.seen.pop_front();
        }
        true
    }

    pub fn expire(&mut self, now: Timestamp) {
        let oldest = before(now, SPAN);
        self.hosts.retain(|_, window| {
            window.seen.drain(..window.seen.partition_point(|seen| seen.end < oldest));
            !window.seen.is_empty()
        });
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }
}
