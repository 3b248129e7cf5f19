//! What a run had spent before one of its attempts.
//!
//! Three things count: the attempts that are stored, the attempt numbers that were never reported, and the engine's
//! own counts. An unreported attempt is the user's failure unless the watcher saw it or the engine's counts explain it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::reset::Spent;
use super::{ArchivedRun, Attempt, Budget, Counts, History, Reset};
use crate::domain::Verdict;
use crate::domain::observe::Evidence;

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
    /// The failures that retryd's own placement caused.
    stranded: u32,
    first_created: Option<Timestamp>,
}

impl History {
    /// The tally for an engine's call. Advice binds no engine, so only answered attempts count as they were charged.
    /// One that only the watcher saw counts to the budget that `budget_of` gives for it.
    ///
    /// `number` is the one that the engine gave, if it did, and `position` the attempt's `first_seq`.
    pub fn tally_for_engine(
        &self,
        run: i64,
        number: Option<u32>,
        position: u32,
        prior: Counts,
        budget_of: impl Fn(&Attempt) -> Option<Budget>,
    ) -> Tally {
        let answered = self.run(run).filter(|attempt| !attempt.is_advice());
        let gaps = count_gaps(answered.clone(), self.archived(run), number);
        let mut unreported = self.advice_before(run, position);
        if number.is_some() {
            // The engine's numbers say how many attempts came before this one.
            unreported.drain(..unreported.len().saturating_sub(gaps as usize));
        }
        let mut sum = Sum::new(self.archived(run));
        for attempt in &unreported {
            sum.add(attempt, budget_of(attempt).as_ref());
        }
        sum.add_as_charged(answered, number);
        sum.finish(gaps.saturating_sub(unreported.len() as u32), prior)
    }

    /// The attempts that only the watcher saw, before `position` and since an engine last spoke of another run.
    fn advice_before(&self, run: i64, position: u32) -> Vec<&Attempt> {
        let earlier = self.attempts().map(Arc::as_ref).filter(|attempt| attempt.first_seq < position);
        let of_other_runs = earlier.clone().filter(|attempt| !attempt.is_advice() && attempt.run != run);
        let since = of_other_runs.map(|attempt| attempt.first_seq).max();
        let mut advice: Vec<_> =
            earlier.filter(|attempt| attempt.is_advice() && Some(attempt.first_seq) > since).collect();
        advice.sort_by_key(|attempt| attempt.first_seq);
        advice
    }
}

impl Tally {
    /// Of a run's attempts, in order, as they were charged. Without a `number`, they all came before.
    pub fn of_run<'a>(
        attempts: impl Iterator<Item = &'a Arc<Attempt>> + Clone,
        archived: ArchivedRun,
        number: Option<u32>,
        prior: Counts,
    ) -> Self {
        let gaps = count_gaps(attempts.clone(), archived, number);
        let mut sum = Sum::new(archived);
        sum.add_as_charged(attempts, number);
        sum.finish(gaps, prior)
    }

    /// The failures that a budget has paid for. A late report cannot spend what later attempts were already granted.
    pub fn spent(&self, budget: &Budget) -> u32 {
        let before = match budget {
            Budget::User => self.user,
            Budget::System => self.system,
            other => count_of(&self.stored, other),
        };
        before.max(count_of(&self.granted, budget))
    }

    /// The same over all budgets.
    pub fn spent_in_all(&self) -> u32 {
        self.failures.max(self.granted.values().sum()).saturating_sub(self.stranded)
    }

    pub(super) fn all_spent(self) -> Spent {
        let Self { user, system, failures, stranded, wasted, stored, granted, .. } = self;
        let stored = stored.into_iter().collect();
        let granted = granted.into_iter().collect();
        Spent { user, system, failures, stranded, wasted, stored, granted }
    }

    /// As if the run had begun with the reset.
    pub fn forgive(&mut self, reset: &Reset) {
        let spent = &reset.spent;
        self.user = self.user.saturating_sub(spent.user);
        self.system = self.system.saturating_sub(spent.system);
        self.failures = self.failures.saturating_sub(spent.failures);
        self.since_success = self.since_success.min(self.failures);
        self.stranded = self.stranded.saturating_sub(spent.stranded);
        self.wasted = self.wasted.saturating_sub(spent.wasted);
        for (counts, forgiven) in [(&mut self.stored, &spent.stored), (&mut self.granted, &spent.granted)] {
            for (budget, count) in forgiven {
                counts.entry(budget.clone()).and_modify(|own| *own = own.saturating_sub(*count));
            }
        }
        self.first_created = Some(reset.time);
    }

    /// Moves so many failures from the user's budget to the system's.
    pub fn refund(&mut self, failures: u32) {
        self.user = self.user.saturating_sub(failures);
        self.system = self.system.saturating_add(failures);
        self.granted.entry(Budget::User).and_modify(|granted| *granted = granted.saturating_sub(failures));
    }

    /// When the run began, which may be with this attempt.
    pub fn began(&self, evidence: &Evidence) -> Option<Timestamp> {
        self.first_created.into_iter().chain(evidence.creation_time()).min()
    }
}

/// The attempt numbers below `number`, or else below the highest, that are not among these. They must come in order.
fn count_gaps<'a>(attempts: impl Iterator<Item = &'a Arc<Attempt>>, archived: ArchivedRun, number: Option<u32>) -> u32 {
    let mut known = 0u32;
    let mut next = 0;
    for attempt in attempts.take_while(|attempt| number.is_none_or(|number| attempt.number < number)) {
        known += u32::from(attempt.number >= next);
        next = attempt.number.saturating_add(1);
    }
    number.unwrap_or(next).saturating_sub(known.saturating_add(archived.successes))
}

fn count_of(counts: &BTreeMap<Budget, u32>, budget: &Budget) -> u32 {
    counts.get(budget).copied().unwrap_or(0)
}

/// A tally while its attempts are being added.
struct Sum {
    tally: Tally,
    /// The highest counts that the engine has given, plus the failures since.
    engines: Counts,
    engines_total: u32,
}

impl Sum {
    fn new(archived: ArchivedRun) -> Self {
        let tally = Tally { first_created: archived.first_created, ..Tally::default() };
        Self { tally, engines: Counts::default(), engines_total: 0 }
    }

    fn add_as_charged<'a>(&mut self, attempts: impl Iterator<Item = &'a Arc<Attempt>>, up_to: Option<u32>) {
        for attempt in attempts {
            let budget = attempt.answer.failure.as_ref().map(|failure| &failure.charged);
            if let Some(budget) = budget
                && attempt.answer.verdict == Verdict::Retry
            {
                *self.tally.granted.entry(budget.clone()).or_default() += 1;
            }
            if up_to.is_none_or(|number| attempt.number <= number) {
                self.add(attempt, budget);
            }
        }
    }

    /// `budget` is `None` for a success.
    fn add(&mut self, attempt: &Attempt, budget: Option<&Budget>) {
        let observation = &attempt.observation;
        let created = observation.creation_time.unwrap_or(observation.finish_time);
        self.tally.first_created = Some(self.tally.first_created.map_or(created, |first| first.min(created)));
        // Counts that the engine gave earlier still explain the gaps before them.
        let prior = attempt.answer.prior;
        self.engines.user = self.engines.user.max(prior.user);
        self.engines.system = self.engines.system.max(prior.system);
        self.engines_total = self.engines_total.max(prior.total());
        let Some(budget) = budget else {
            self.tally.since_success = 0;
            return;
        };
        match budget {
            Budget::User => self.engines.user = self.engines.user.saturating_add(1),
            Budget::System => self.engines.system = self.engines.system.saturating_add(1),
            Budget::Rule(_) | Budget::Free => {}
        }
        self.engines_total = self.engines_total.saturating_add(1);
        self.tally.stranded +=
            u32::from(*budget == Budget::Free && attempt.cause() == Some(crate::domain::Cause::Unschedulable));
        *self.tally.stored.entry(budget.clone()).or_default() += 1;
        self.tally.since_success += 1;
        self.tally.wasted = self.tally.wasted.saturating_add(observation.run_time());
    }

    fn finish(self, gaps: u32, prior: Counts) -> Tally {
        let mut tally = self.tally;
        tally.system = self.engines.system.max(prior.system);
        let explained_gaps = tally.system - count_of(&tally.stored, &Budget::System);
        let own_user = count_of(&tally.stored, &Budget::User).saturating_add(gaps.saturating_sub(explained_gaps));
        tally.user = own_user.max(self.engines.user).max(prior.user);
        // The engine may file a failure under another budget than retryd did, so its counts are not added to these.
        let stored: u32 = tally.stored.values().sum();
        tally.failures = stored.saturating_add(gaps).max(self.engines_total).max(prior.total());
        tally.since_success = tally.since_success.saturating_add(tally.failures - stored);
        tally
    }
}
