//! Tells a long run from the workload's earlier ones, and keeps the list of steps that may hang.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;

use super::{Error, Service};
use crate::domain::hang::{self, Hang, Hangs, LEAST_PASSES};
use crate::domain::report::ObservedReport;
use crate::domain::time::{elapsed, minutes};
use crate::store::{Scope, StoreError};
use crate::sync::lock;

const KEPT_FOR: Duration = minutes(2);
const MAX_KEPT: usize = 20_000;

/// By fingerprint, each with when it was read.
#[derive(Default)]
pub(super) struct LongestRuns(Mutex<HashMap<i64, (Timestamp, Option<Duration>)>>);

impl Service {
    /// Reads nothing for a pod that has not run for long.
    pub async fn add_longest_run(&self, observed: &mut ObservedReport) -> Result<(), StoreError> {
        if hang::running_for(observed).is_some_and(|ran| ran >= hang::allowance(&observed.report)) {
            // Boxed, so that this rare path does not enlarge every verdict's future.
            observed.report.longest_run = Box::pin(self.longest_run(observed.observation.fingerprint)).await?;
        }
        Ok(())
    }

    async fn longest_run(&self, fingerprint: i64) -> Result<Option<Duration>, StoreError> {
        let now = self.now();
        let kept = lock(&self.longest_runs.0).get(&fingerprint).copied();
        if let Some((_, longest)) = kept.filter(|(read, _)| elapsed(*read, now) < KEPT_FOR) {
            return Ok(longest);
        }
        let passes = self.store.longest_passes(fingerprint, LEAST_PASSES).await?;
        let longest = passes.first().copied().filter(|_| passes.len() == LEAST_PASSES);
        let mut all = lock(&self.longest_runs.0);
        if all.len() >= MAX_KEPT {
            all.clear();
        }
        all.insert(fingerprint, (now, longest));
        Ok(longest)
    }

    /// If the step has run too long. The list is only for people, so a failure to write it fails nothing else.
    pub async fn note_a_hang(&self, observed: &ObservedReport) {
        let Some(hang) = Hang::of(observed) else { return };
        let note = |hangs: &mut Hangs, _| hangs.note(hang.clone());
        if let Err(error) = Box::pin(self.change_document(&observed.report.key.cluster, note)).await {
            tracing::debug!(%error, "a step that may hang was not noted");
        }
    }

    /// Those in the scope that still run now, whatever its window. The longest first.
    pub(super) async fn hangs(&self, scope: &Scope) -> Result<Vec<Hang>, Error> {
        let noted: Hangs = self.document(&scope.cluster).await?;
        let is_in_scope = |hang: &&Hang| {
            (scope.namespace.is_empty() || scope.namespace == hang.namespace)
                && (scope.workload.is_empty() || scope.workload == hang.workload)
        };
        let mut hangs: Vec<_> = noted.current(self.now()).filter(is_in_scope).cloned().collect();
        let keys: Vec<_> = hangs.iter().map(|hang| hang.key(&scope.cluster)).collect();
        let mut histories = try_join_all(keys.iter().map(|key| self.history(key))).await?.into_iter();
        hangs.retain(|hang| histories.next().is_some_and(|history| history.with_pod(&hang.pod_uid).is_none()));
        hangs.sort_by_key(|hang| std::cmp::Reverse(hang.overrun.ran));
        Ok(hangs)
    }
}
