//! A node's attempts, and what they have spent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::classify::Evidence;
use super::{Fault, Verdict};

/// What a failure is charged to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Budget {
    User,
    System,
    /// A rule with a limit of its own.
    Rule(String),
    /// A Job's `Ignore`.
    Free,
}

impl From<Fault> for Budget {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::User => Self::User,
            Fault::System => Self::System,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub user: u32,
    pub system: u32,
}

impl Counts {
    pub fn total(self) -> u32 {
        self.user.saturating_add(self.system)
    }
}

/// A node's attempts, oldest first: runs as they first appeared, then by attempt number.
#[derive(Clone, Debug, Default)]
pub struct History {
    attempts: Vec<Attempt>,
    next_seq: u32,
}

/// The failures of a run before one of its attempts.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub user: u32,
    pub system: u32,
    /// Over all budgets.
    pub failures: u32,
    pub since_success: u32,
    pub wasted: Duration,
    /// Stored failures for each budget. The user's and the system's above also count unreported attempts.
    stored: BTreeMap<Budget, u32>,
    /// Retries granted from each budget, to later attempts too.
    granted: BTreeMap<Budget, u32>,
    first_created: Option<Timestamp>,
}

impl History {
    /// From every stored record of the node, corrected ones included.
    pub fn new(mut records: Vec<Attempt>) -> Self {
        records.sort_by_key(|record| record.seq);
        let next_seq = records.last().map_or(0, |last| last.seq.saturating_add(1));
        let (mut attempts, mut runs) = (Vec::<Attempt>::new(), BTreeMap::new());
        for record in records {
            runs.entry(record.run).or_insert(record.seq);
            match record.replaces.and_then(|seq| attempts.iter_mut().find(|attempt| attempt.seq == seq)) {
                Some(corrected) => *corrected = record,
                None => attempts.push(record),
            }
        }
        attempts.sort_by_key(|attempt| (runs.get(&attempt.run).copied(), attempt.number));
        Self { attempts, next_seq }
    }

    /// Adds a new attempt that is the latest, for callers that keep a history in memory.
    pub fn push(&mut self, attempt: Attempt) {
        self.next_seq = attempt.seq.saturating_add(1);
        self.attempts.push(attempt);
    }

    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    pub fn next_seq(&self) -> u32 {
        self.next_seq
    }

    pub fn run(&self, run: i64) -> impl DoubleEndedIterator<Item = &Attempt> + Clone {
        self.attempts.iter().filter(move |attempt| attempt.run == run)
    }

    pub fn next_number(&self, run: i64) -> u32 {
        self.run(run).next_back().map_or(0, |last| last.number.saturating_add(1))
    }

    /// What the latest run has spent so far.
    pub fn latest_tally(&self) -> Tally {
        let run = self.attempts.last().map_or(0, |last| last.run);
        self.tally(run, self.next_number(run), Counts::default())
    }

    /// What the run had spent before attempt `number`, given the engine's own counts.
    pub fn tally(&self, run: i64, number: u32, prior: Counts) -> Tally {
        let mut tally = Tally::default();
        let (mut reported, mut engines, mut engines_total) = (BTreeSet::new(), Counts::default(), 0u32);
        for attempt in self.run(run) {
            if let Some(budget) = attempt.charged().filter(|_| attempt.answer.verdict == Verdict::Retry) {
                *tally.granted.entry(budget.clone()).or_default() += 1;
            }
            if attempt.number > number {
                continue;
            }
            reported.extend((attempt.number < number).then_some(attempt.number));
            tally.first_created = tally
                .first_created
                .into_iter()
                .chain(attempt.facts.creation_time.or(Some(attempt.facts.finish_time)))
                .min();
            // Counts that the engine gave earlier still explain the gaps before them.
            engines.user = engines.user.max(attempt.facts.prior.user);
            engines.system = engines.system.max(attempt.facts.prior.system);
            engines_total =
                engines_total.max(attempt.facts.prior.total()).saturating_add(attempt.charged().is_some().into());
            let Some(budget) = attempt.charged() else {
                tally.since_success = 0;
                continue;
            };
            engines.user = engines.user.saturating_add((*budget == Budget::User).into());
            engines.system = engines.system.saturating_add((*budget == Budget::System).into());
            *tally.stored.entry(budget.clone()).or_default() += 1;
            tally.since_success += 1;
            tally.wasted = tally.wasted.saturating_add(attempt.facts.run_time());
        }
        let stored = |budget| tally.stored.get(&budget).copied().unwrap_or(0);
        let (stored_user, stored_system) = (stored(Budget::User), stored(Budget::System));
        let gaps = number - reported.len() as u32;
        tally.system = engines.system.max(prior.system);
        let unexplained = gaps.saturating_sub(tally.system - stored_system);
        tally.user = engines.user.max(prior.user).max(stored_user.saturating_add(unexplained));
        // The engine may file a failure under another budget than retryd did, so its counts are not added to these.
        let stored: u32 = tally.stored.values().sum();
        tally.failures = stored.saturating_add(gaps).max(engines_total).max(prior.total());
        tally.since_success = tally.since_success.saturating_add(tally.failures - stored);
        tally
    }
}

impl Tally {
    /// The failures that a budget has paid for. A late report cannot spend what later attempts were already granted.
    pub fn spent(&self, budget: &Budget) -> u32 {
        let before = match budget {
            Budget::User => self.user,
            Budget::System => self.system,
            other => self.stored.get(other).copied().unwrap_or(0),
        };
        before.max(self.granted.get(budget).copied().unwrap_or(0))
    }

    /// The same over all budgets.
    pub fn spent_in_all(&self) -> u32 {
        self.failures.max(self.granted.values().sum())
    }

    /// When the run began, which may be with this attempt.
    pub fn began(&self, evidence: &Evidence) -> Option<Timestamp> {
        self.first_created.into_iter().chain(evidence.creation_time()).min()
    }
}
