//! Tries a policy file on stored failures.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Error, Service, block_in_place};
use crate::domain::NodeKey;
use crate::domain::policy::Catalog;
use crate::domain::replay::{Replayed, replay};
use crate::store::{AttemptFilter, ListedAttempt, Position, Scope};

/// Of the readers' four connections.
const CONCURRENT_READS: usize = 2;

pub struct ReplayPage {
    /// Newest first.
    pub failures: Vec<(ListedAttempt, Replayed)>,
    pub next: Option<Position>,
}

impl Service {
    pub async fn replay(
        &self,
        catalog: &Catalog,
        scope: Scope,
        after: Option<Position>,
        size: usize,
    ) -> Result<ReplayPage, Error> {
        let filter = AttemptFilter { scope, failures_only: true, ..AttemptFilter::default() };
        let page = self.list_attempts(&filter, after, size).await?;
        let mut keys: Vec<_> = page.attempts.iter().map(|listed| listed.key.clone()).collect();
        keys.sort();
        keys.dedup();
        let replay_node = async |key: NodeKey| {
            let history = self.store.scan_history(&key).await?;
            let policy_for = |name: &str| -> Arc<_> { catalog.for_a_stored_attempt(&key.namespace, name) };
            let outcomes = block_in_place(|| replay(&key, &history, policy_for));
            Ok::<_, Error>((key, outcomes))
        };
        let nodes: BTreeMap<_, _> =
            stream::iter(keys).map(replay_node).buffer_unordered(CONCURRENT_READS).try_collect().await?;
        let with_outcome = |listed: ListedAttempt| {
            let outcome = nodes.get(&listed.key)?.get(&listed.attempt.first_seq)?.clone();
            Some((listed, outcome))
        };
        Ok(ReplayPage { failures: page.attempts.into_iter().filter_map(with_outcome).collect(), next: page.next })
    }
}
