//! A node's attempts, and what they have spent.
//!
//! The store keeps a log of records for each node. A later record of an attempt corrects the earlier one, and a
//! [`History`] holds the latest of each. It is built one record at a time, so a replica that has read a long log once
//! reads only what is new. A parallel Job can have any number of successes, so old ones are archived: only their slots
//! stay in memory.

mod attempt;
mod effect;
mod reset;
mod tally;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

pub use attempt::{Answer, Attempt, Balance, Budget, Counts, Failure, Outgrown, SecondOpinion};
pub use effect::{Bearing, Effect, Ending, Rescue, rescue};
pub use reset::{Reset, ResetRefusal, describe_reset};
pub use tally::Tally;

use super::key::{Id, digest};

const SUCCESSES_KEPT: usize = 2048;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Oldest first: runs as they first appeared, then by attempt number.
    attempts: Vec<Arc<Attempt>>,
    /// In the order in which they first appeared.
    runs: Vec<i64>,
    next_seq: u32,
    successes: usize,
    /// Shared, so that a copy of the history costs nothing for it.
    archive: Arc<Archive>,
}

#[derive(Clone, Debug, Default)]
struct Archive {
    slots_by_pod: HashMap<Id, u32>,
    slots_by_number: HashMap<(i64, u32), u32>,
    runs: HashMap<i64, ArchivedRun>,
}

/// What a run's tally needs of its archived successes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArchivedRun {
    pub successes: u32,
    pub next_number: u32,
    pub first_created: Option<Timestamp>,
}

impl ArchivedRun {
    fn add(&mut self, number: u32, created: Option<Timestamp>) {
        self.successes += 1;
        self.next_number = self.next_number.max(number.saturating_add(1));
        self.first_created = self.first_created.into_iter().chain(created).min();
    }
}

impl History {
    /// Takes the node's next record, or one that was archived.
    pub fn add(&mut self, record: Arc<Attempt>) {
        if record.seq < self.next_seq || record.first_seq != record.seq {
            self.remove(&record);
        }
        if !self.runs.contains(&record.run) {
            self.runs.push(record.run);
        }
        if self.successes >= SUCCESSES_KEPT + SUCCESSES_KEPT / 4 {
            self.archive_old_successes();
        }
        self.next_seq = self.next_seq.max(record.seq.saturating_add(1));
        self.successes += usize::from(!record.has_failed());
        let order = |attempt: &Attempt| {
            (self.runs.iter().rposition(|run| *run == attempt.run), attempt.number, attempt.first_seq)
        };
        let index = self.attempts.partition_point(|attempt| order(attempt) < order(&record));
        self.attempts.insert(index, record);
    }

    /// All but the archived ones.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &Arc<Attempt>> + ExactSizeIterator + Clone {
        self.attempts.iter()
    }

    pub fn failures(&self) -> impl DoubleEndedIterator<Item = &Attempt> + Clone {
        self.attempts.iter().map(Arc::as_ref).filter(|attempt| attempt.has_failed())
    }

    pub fn run(&self, run: i64) -> impl DoubleEndedIterator<Item = &Arc<Attempt>> + Clone {
        self.attempts.iter().filter(move |attempt| attempt.run == run)
    }

    /// The run that appeared last; 0 for none.
    pub fn latest_run(&self) -> i64 {
        self.runs.last().copied().unwrap_or(0)
    }

    pub fn next_seq(&self) -> u32 {
        self.next_seq
    }

    pub fn with_pod(&self, uid: &str) -> Option<&Arc<Attempt>> {
        if uid.is_empty() {
            return None;
        }
        self.attempts.iter().rfind(|attempt| attempt.observation.pods().any(|pod| pod.uid == uid))
    }

    /// What the latest run has spent so far.
    pub fn latest_tally(&self) -> Tally {
        let run = self.latest_run();
        Tally::of_run(self.run(run), self.archived(run), None, Counts::default())
    }

    pub fn archived(&self, run: i64) -> ArchivedRun {
        self.archive.runs.get(&run).copied().unwrap_or_default()
    }

    /// The runs and numbers of the archived successes.
    pub fn archived_numbers(&self) -> BTreeSet<(i64, u32)> {
        self.archive.slots_by_number.keys().copied().collect()
    }

    /// Counts a success that `other` has archived.
    pub fn add_archived(&mut self, other: &Self, run: i64, number: u32) {
        let archived = Arc::make_mut(&mut self.archive).runs.entry(run).or_default();
        archived.add(number, other.archived(run).first_created);
    }

    /// The slot of the archived success that a report repeats. It must be added again before that report is decided.
    pub fn archived_slot(&self, pod_uid: &str, run: i64, number: Option<u32>) -> Option<u32> {
        if self.archive.runs.is_empty() {
            None
        } else if pod_uid.is_empty() {
            self.archive.slots_by_number.get(&(run, number?)).copied()
        } else {
            self.archive.slots_by_pod.get(&digest(&[pod_uid])).copied()
        }
    }

    /// Forgets the record that this one takes the place of, wherever it is.
    fn remove(&mut self, record: &Attempt) {
        if let Some(index) = self.attempts.iter().rposition(|attempt| attempt.first_seq == record.first_seq) {
            self.successes -= usize::from(!self.attempts.remove(index).has_failed());
            return;
        }
        let archive = Arc::make_mut(&mut self.archive);
        for pod in record.observation.pods() {
            archive.slots_by_pod.remove(&digest(&[&pod.uid]));
        }
        archive.slots_by_number.remove(&(record.run, record.number));
        if let Some(run) = archive.runs.get_mut(&record.run) {
            run.successes = run.successes.saturating_sub(1);
        }
    }

    fn archive_old_successes(&mut self) {
        let archive = Arc::make_mut(&mut self.archive);
        let excess = self.successes - SUCCESSES_KEPT;
        for attempt in self.attempts.extract_if(.., |attempt| !attempt.has_failed()).take(excess) {
            for pod in attempt.observation.pods().filter(|pod| !pod.uid.is_empty()) {
                archive.slots_by_pod.insert(digest(&[&pod.uid]), attempt.seq);
            }
            archive.slots_by_number.insert((attempt.run, attempt.number), attempt.seq);
            archive.runs.entry(attempt.run).or_default().add(attempt.number, attempt.observation.creation_time);
        }
        self.successes = SUCCESSES_KEPT;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::report::AttemptReport;
    use crate::domain::testing::{Node, exited, report};

    #[test]
    fn attempts_are_ordered_by_run_and_number_however_they_arrive() {
        let mut node = Node::default();
        for (run, number) in [(7, 1), (2, 0), (7, 0)] {
            let pod = exited(&format!("{run}/{number}"), "h1", 1);
            node.decide(AttemptReport { run, attempt: Some(number), ..report(pod) });
        }
        let order: Vec<_> = node.history.attempts().map(|attempt| (attempt.run, attempt.number)).collect();
        assert_eq!(order, [(7, 0), (7, 1), (2, 0)]);
    }

    #[test]
    fn any_pod_of_an_attempt_finds_it() {
        let mut attempt = Arc::unwrap_or_clone(Node::default().decide(report(exited("first", "h1", 1))).attempt);
        attempt.observation.other_pods.push(attempt.observation.pod.clone());
        attempt.observation.other_pods[0].uid = "second".into();
        let mut node = Node::default();
        node.history.add(attempt.into());
        assert!(node.decide(report(exited("second", "h2", 1))).replayed);
    }

    #[test]
    fn old_successes_leave_memory_but_are_neither_gaps_nor_forgotten() {
        let mut node = Node::default();
        let first = node.decide(report(exited("0", "h1", 0))).attempt;
        for number in 1..3000 {
            let mut attempt = Attempt { seq: number, first_seq: number, number, ..Attempt::clone(&first) };
            attempt.observation.pod.uid = number.to_string();
            node.history.add(attempt.into());
        }
        assert!(node.history.attempts().len() < 2600);
        let failed = node.decide(AttemptReport { attempt: Some(3000), ..report(exited("failed", "h1", 1)) });
        assert!(failed.must_store);
        assert_eq!(failed.attempt.answer.user_budget.failures, 1);

        assert_eq!(node.history.archived_slot("0", 0, None), Some(0));
        node.history.add(first);
        assert_eq!(node.history.archived_slot("0", 0, None), None);
        assert!(node.decide(report(exited("0", "h1", 0))).replayed);
    }
}
