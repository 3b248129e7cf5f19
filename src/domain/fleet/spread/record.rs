//! How one workload has fared lately.

use jiff::Timestamp;

use crate::domain::fleet::Sample;
use crate::domain::key::Id;

const PASSES_KEPT: usize = 16;
/// Enough to outweigh those passes.
const FAILURES_KEPT: usize = 16;
const LEAST_PASSES: usize = 3;
/// It usually passes if it does so this many times for each failure.
const PASSES_PER_FAILURE: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Record {
    /// The latest, by end.
    passes: Vec<Entry>,
    /// The first since the oldest of those, so that a long run of failures does not pass for a new one.
    failures: Vec<Entry>,
    pub updated: Timestamp,
    /// The store has been asked for its earlier attempts.
    pub is_loaded: bool,
}

#[derive(Debug)]
struct Entry {
    attempt: (Id, u32),
    start: Timestamp,
    end: Timestamp,
    images: u32,
}

impl Record {
    /// Samples may come twice and out of order.
    pub(super) fn add(&mut self, sample: &Sample) {
        let entry = Entry {
            attempt: (sample.step, sample.first_seq),
            start: sample.start,
            end: sample.end,
            images: sample.images,
        };
        self.updated = self.updated.max(sample.end);
        let entries = if sample.failed.is_some() { &mut self.failures } else { &mut self.passes };
        if sample.is_excused() || entries.iter().any(|known| known.attempt == entry.attempt) {
            return;
        }
        entries.insert(entries.partition_point(|known| known.end <= entry.end), entry);
        if self.passes.len() > PASSES_KEPT {
            self.passes.remove(0);
        }
        if let Some(oldest) = self.passes.first().filter(|_| self.passes.len() == PASSES_KEPT) {
            self.failures.retain(|failure| failure.end >= oldest.end);
        }
        self.failures.truncate(FAILURES_KEPT);
    }

    pub(super) fn has_few_passes(&self) -> bool {
        self.passes.len() < LEAST_PASSES
    }

    /// Leaving out the failures since `onset` that no pass has followed.
    pub(super) fn usually_passes(&self, onset: Timestamp) -> bool {
        !self.has_few_passes() && self.passes.len() >= PASSES_PER_FAILURE * self.failures_before(onset)
    }

    pub(super) fn usually_fails(&self, onset: Timestamp) -> bool {
        self.failures_before(onset) > self.passes.len().max(LEAST_PASSES)
    }

    fn failures_before(&self, onset: Timestamp) -> usize {
        self.failures
            .iter()
            .filter(|failure| failure.end < onset || self.first_pass_after(failure.start).is_some())
            .count()
    }

    /// A release that has never passed may simply be broken.
    pub(super) fn has_passed_with(&self, images: u32) -> bool {
        self.passes.iter().any(|pass| pass.images == images)
    }

    /// The starts of the passes that began after this time.
    pub(super) fn passes_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        self.passes.iter().map(|pass| pass.start).filter(move |start| *start > time)
    }

    pub(super) fn first_pass_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.passes_after(time).min()
    }

    pub(super) fn passes_ended_since(&self, time: Timestamp) -> usize {
        self.passes.iter().filter(|pass| pass.end > time).count()
    }
}
