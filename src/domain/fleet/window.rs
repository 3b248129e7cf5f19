//! The recent attempts on each host of one cluster: the evidence that blame is weighed on.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use super::Category;
use crate::domain::history::Attempt;
use crate::domain::key::{Id, digest};
use crate::domain::observe::Observation;
use crate::domain::outage::Symptom;
use crate::domain::time::{before, minutes};
use crate::domain::{Cause, NodeKey};

/// Thirty minutes of failures, and the five before them to compare with.
pub const SPAN: Duration = minutes(35);
/// Bounds memory under any load; a streak is convicted long before it is this long.
const PER_HOST: usize = 48;

/// A success, or a failure that a host or an outage could have caused.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The node's id and the attempt's first slot in its history.
    pub step: Id,
    pub first_seq: u32,
    /// A digest of namespace and workload.
    pub workload: Id,
    pub start: Timestamp,
    pub end: Timestamp,
    pub uses_gpu: bool,
    /// As in its observation.
    pub images: u32,
    pub failed: Option<Box<FailedSample>>,
}

#[derive(Clone, Debug)]
pub struct FailedSample {
    pub cause: Cause,
    pub namespace: String,
    pub workflow: String,
    pub node: String,
    pub workload: String,
    pub is_of_hardware: bool,
    /// Only a plain failure, or an outage's, has one.
    pub symptom: Option<Symptom>,
}

#[derive(Debug, Default)]
pub struct Window {
    pub(super) hosts: BTreeMap<String, HostWindow>,
}

#[derive(Debug, Default)]
pub(super) struct HostWindow {
    pub uid: String,
    /// By end, oldest first.
    pub seen: VecDeque<Sample>,
}

impl Sample {
    /// `end` is by the server's clock. `None` for an attempt that says nothing of the fleet.
    pub fn new(
        key: &NodeKey,
        first_seq: u32,
        end: Timestamp,
        category: Category,
        observation: &Observation,
    ) -> Option<Self> {
        let cause = category.failure.map(|(cause, _)| cause);
        if observation.host().name.is_empty()
            || !(cause.is_none_or(|cause| cause == Cause::Outage) || category.may_be_the_hosts)
        {
            return None;
        }
        let failed = |cause: Cause| FailedSample {
            cause,
            namespace: key.namespace.clone(),
            workflow: key.workflow.clone(),
            node: key.node.clone(),
            workload: observation.workload.clone(),
            is_of_hardware: category.is_of_hardware,
            symptom: (cause.is_plain() || cause == Cause::Outage).then(|| Symptom::of(observation)).flatten(),
        };
        Some(Self {
            step: key.node_id(),
            first_seq,
            workload: digest(&[&key.namespace, &observation.workload]),
            start: before(end, observation.run_time()),
            end,
            uses_gpu: category.uses_gpu,
            images: observation.images,
            failed: cause.map(|cause| failed(cause).into()),
        })
    }

    pub fn of(key: &NodeKey, attempt: &Attempt) -> Option<Self> {
        Self::new(key, attempt.first_seq, attempt.recorded_time, Category::of(attempt), &attempt.observation)
    }

    /// It is an outage's, and so says nothing of its host or of its workload.
    pub(super) fn is_excused(&self) -> bool {
        self.failed.as_ref().is_some_and(|failed| failed.cause == Cause::Outage)
    }
}

impl Window {
    /// For callers that have the whole attempt at hand.
    pub fn add_attempt(&mut self, key: &NodeKey, attempt: &Attempt) {
        let host = attempt.observation.host();
        if let Some(sample) = Sample::of(key, attempt) {
            self.add(&host.name, &host.uid, sample);
        }
    }

    /// Returns whether it was news. Samples may come twice and out of order.
    pub fn add(&mut self, host: &str, uid: &str, sample: Sample) -> bool {
        if sample.is_excused() {
            return false;
        }
        let window = self.hosts.entry(host.into()).or_default();
        if !uid.is_empty() && uid != window.uid {
            if !window.uid.is_empty() {
                if window.seen.back().is_some_and(|latest| latest.end > sample.end) {
                    return false;
                }
                // A new machine under an old name starts clean.
                window.seen.clear();
            }
            window.uid = uid.into();
        }
        let is_the_same_attempt = |seen: &Sample| seen.step == sample.step && seen.first_seq == sample.first_seq;
        if let Some(known) = window.seen.iter().position(is_the_same_attempt) {
            // A success can be overturned, and then no longer speaks for its host.
            if window.seen[known].failed.is_some() || sample.failed.is_none() {
                return false;
            }
            window.seen.remove(known);
        }
        let index = window.seen.partition_point(|seen| seen.end <= sample.end);
        if index == 0 && window.seen.len() == PER_HOST {
            return false;
        }
        window.seen.insert(index, sample);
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
