//! A report's way to its verdict: observe, read the history, decide, commit, answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::histories::Turn;
use super::{Error, Service, block_in_place};
use crate::domain::NodeKey;
use crate::domain::decide::{Decision, decide, needs_the_bucket};
use crate::domain::history::{Attempt, History, ResetRefusal};
use crate::domain::observe::Reading;
use crate::domain::report::{AttemptReport, ObservedReport};
use crate::domain::throttle::Bucket;
use crate::domain::time::elapsed;
use crate::store::StoreError;
use crate::telemetry::traces;

/// For a whole call, with its wait for its node's turn and any races that it loses.
const DEADLINE: Duration = Duration::from_secs(4);

const SMALL_GANG: usize = 32;

impl Service {
    /// The report is boxed, here and in `dry_run`, since a future is copied whole each time that it is moved.
    pub async fn should_retry(&self, report: Box<AttemptReport>) -> Result<Decision, Error> {
        let observed = Arc::from(self.observe_in_its_cluster(report).await?);
        let decision = self.record(Arc::clone(&observed)).await?;
        self.note_a_hang(&observed).await;
        Ok(decision)
    }

    /// Only the rare reports whose verdict depends on the inventory read it.
    async fn observe_in_its_cluster(&self, mut report: Box<AttemptReport>) -> Result<Box<ObservedReport>, Error> {
        self.add_room(&mut report).await?;
        report.incidents = self.incidents(&report.key.cluster);
        let mut observed = Box::new(self.observe(*report));
        self.add_longest_run(&mut observed).await?;
        if observed.may_need_another_host() {
            observed.report.key.validate()?;
            let cluster = Box::pin(self.clusters.get(&observed.report.key.cluster)).await?;
            let is_fresh = |confirmed| elapsed(confirmed, self.now()) <= self.settings.inventory_stale_after;
            let inventory = cluster.inventory.filter(|(_, confirmed)| is_fresh(*confirmed));
            observed.note_the_other_hosts(|pod| inventory.is_some_and(|(hosts, _)| hosts.has_no_other_host_for(pod)));
        }
        Ok(observed)
    }

    /// A large gang takes long enough to hold up other calls.
    pub fn observe(&self, report: AttemptReport) -> ObservedReport {
        let now = self.now();
        if report.members.len() > SMALL_GANG { block_in_place(|| report.observe(now)) } else { report.observe(now) }
    }

    /// Returns once the decision is durable.
    pub async fn record(&self, observed: Arc<ObservedReport>) -> Result<Decision, Error> {
        observed.report.validate()?;
        let decision = timeout(DEADLINE, traces::within("decide and commit", self.decide_and_commit(&observed)))
            .await
            .map_err(StoreError::from)??;
        if !decision.replayed {
            self.metrics.count_verdict(&decision.attempt);
        }
        traces::describe_verdict(&observed.report.key, &decision.attempt);
        Ok(decision)
    }

    /// The answer that `should_retry` would give if the throttle's bucket were full.
    pub async fn dry_run(&self, report: Box<AttemptReport>) -> Result<Decision, Error> {
        let observed = self.observe_in_its_cluster(report).await?;
        observed.report.validate()?;
        let decided = async {
            let mut turn = self.histories.turn(&observed.report.key).await;
            self.read_history(&mut turn, &observed.report).await?;
            Ok(decide(&observed, turn.history(), Bucket::default()))
        };
        timeout(DEADLINE, decided).await.map_err(StoreError::from)?
    }

    /// What decisions and placement go by.
    pub async fn history(&self, key: &NodeKey) -> Result<Arc<History>, Error> {
        key.validate()?;
        let read = async {
            let mut turn = self.histories.turn(key).await;
            turn.catch_up(&self.store).await?;
            Ok(Arc::clone(turn.history()))
        };
        timeout(DEADLINE, read).await.map_err(StoreError::from)?
    }

    /// A page of the node's attempts, oldest first.
    pub async fn attempts(&self, key: &NodeKey, skipped: u32, limit: usize) -> Result<Vec<Attempt>, Error> {
        key.validate()?;
        Ok(self.store.attempts(key, skipped, limit).await?)
    }

    /// Returns the node's last attempt, with the reset.
    pub async fn reset_budgets(&self, key: &NodeKey, actor: &str, reason: &str) -> Result<Attempt, Error> {
        let reset =
            self.correct(key, |history| Ok(Some(history.with_fresh_budgets(actor, reason, self.now())?))).await?;
        Ok(reset.ok_or(ResetRefusal::NoAttempt)?)
    }

    /// Returns the record that `change` makes of the history, once it is stored. One in an earlier slot already is.
    pub(super) async fn correct(
        &self,
        key: &NodeKey,
        change: impl Fn(&History) -> Result<Option<Attempt>, Error>,
    ) -> Result<Option<Attempt>, Error> {
        key.validate()?;
        let correct = async {
            let mut turn = self.histories.turn(key).await;
            loop {
                turn.catch_up(&self.store).await?;
                let Some(record) = change(turn.history())? else { return Ok(None) };
                let is_stored = record.seq < turn.history().next_seq();
                if is_stored
                    || self.store.append(key, &[record.clone().into()], turn.last_stored_at(), self.now()).await?
                {
                    return Ok(Some(record));
                }
            }
        };
        timeout(DEADLINE, correct).await.map_err(StoreError::from)?
    }

    async fn decide_and_commit(&self, observed: &Arc<ObservedReport>) -> Result<Decision, StoreError> {
        let mut turn = self.histories.turn(&observed.report.key).await;
        let mut is_a_guess = turn.history().next_seq() == 0 && is_likely_the_first(observed);
        loop {
            if !is_a_guess {
                self.read_history(&mut turn, &observed.report).await?;
            }
            if let Some(decision) = self.try_commit(observed, &mut turn).await? {
                return Ok(decision);
            }
            is_a_guess = false;
        }
    }

    async fn read_history(&self, turn: &mut Turn<'_>, report: &AttemptReport) -> Result<(), StoreError> {
        turn.catch_up(&self.store).await?;
        match turn.history().archived_slot(report.evidence.pod_uid(), report.run, report.attempt) {
            Some(seq) => Box::pin(turn.restore(&self.store, seq)).await,
            None => Ok(()),
        }
    }

    /// `None` if the history has moved on, so that the report must be decided again.
    pub(super) async fn try_commit(
        &self,
        observed: &Arc<ObservedReport>,
        turn: &mut Turn<'_>,
    ) -> Result<Option<Decision>, StoreError> {
        let key = &observed.report.key;
        let now = self.now();
        let committed = if needs_the_bucket(observed, turn.history()) {
            let report = Arc::clone(observed);
            let history = Arc::clone(turn.history());
            let decide_with = move |bucket| decide(&report, &history, bucket);
            self.store.append_with_bucket(key, observed.bucket_id(), turn.last_stored_at(), now, decide_with).await?
        } else {
            let decision = decide(observed, turn.history(), Bucket::default());
            let record = std::slice::from_ref(&decision.attempt);
            let has_its_slot =
                !decision.must_store || self.store.append(key, record, turn.last_stored_at(), now).await?;
            has_its_slot.then_some(decision)
        };
        if let Some(decision) = committed.as_ref().filter(|decision| decision.must_store) {
            turn.add(Arc::clone(&decision.attempt), now);
        }
        Ok(committed)
    }
}

/// Such a report is decided on an empty history, which saves the read: if the guess is wrong, slot 0 is taken. It must
/// be one that is stored, and a wrong guess under a throttle would roll back a whole batch.
fn is_likely_the_first(observed: &ObservedReport) -> bool {
    observed.report.attempt.unwrap_or(0) == 0
        && !observed.report.is_throttled()
        && !matches!(observed.reading, Reading::Unfinished { .. })
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;
    use crate::domain::Verdict;
    use crate::domain::testing::{exited, report};
    use crate::service::testing::Fixture;

    #[tokio::test]
    async fn a_history_in_memory_does_not_outlive_its_workflow() {
        let fixture = Fixture::new().await;
        let other = fixture.another_replica().await.service;
        let pod = |number: usize, code| Box::new(report(exited(&format!("{number}/{code}"), "h1", code)));
        for number in 0..10 {
            fixture.service.should_retry(pod(number, 1)).await.unwrap();
        }
        assert!(other.delete_workflow(&pod(0, 1).key).await.unwrap());
        fixture.clock.advance(Duration::from_secs(1));
        for number in 0..12 {
            other.should_retry(pod(number, 0)).await.unwrap();
        }
        let decision = fixture.service.should_retry(pod(0, 1)).await.unwrap();
        assert_eq!((decision.replayed, decision.attempt.answer.verdict), (false, Verdict::Retry));
    }

    #[tokio::test]
    async fn a_cancelled_call_harms_neither_its_batch_nor_its_own_repeat() {
        let fixture = Fixture::new().await;
        let of_workflow = |number: usize| {
            let mut report = report(exited("u", "h1", 1));
            report.key.workflow = number.to_string();
            Box::new(report)
        };
        let call = async |number: usize| {
            let patience = if number.is_multiple_of(2) { Duration::from_micros(number as u64) } else { Duration::MAX };
            timeout(patience, fixture.service.should_retry(of_workflow(number))).await
        };
        let answers = join_all((0..400).map(call)).await;
        assert!(answers.iter().any(Result::is_err), "no call was cancelled");
        for (number, answer) in answers.into_iter().enumerate() {
            let again = fixture.service.should_retry(of_workflow(number)).await.unwrap();
            match answer {
                Ok(first) => assert!(again.replayed && first.unwrap().attempt == again.attempt),
                Err(_) => assert_eq!(number % 2, 0),
            }
            assert_eq!(fixture.service.attempts(&of_workflow(number).key, 0, 9).await.unwrap().len(), 1);
        }
    }
}
