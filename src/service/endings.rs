//! Records how steps ended, where their engine decided that.

use super::{Error, Service};
use crate::domain::NodeKey;
use crate::domain::notice::FinalFailure;
use crate::domain::watch::OwnerEnd;

impl Service {
    /// Returns the owner's steps that have finally failed. It may be repeated, also by other replicas.
    pub async fn record_end(&self, cluster: &str, end: &OwnerEnd) -> Result<Vec<FinalFailure>, Error> {
        let nodes = match &end.only_node {
            Some(node) => vec![node.clone()],
            None => self.store.failing_nodes(&end.key(cluster, String::new())).await?,
        };
        let keys: Vec<_> = nodes.into_iter().map(|node| end.key(cluster, node)).collect();
        if end.spent_limit.is_some() {
            self.record_a_shared_rescue(end, &keys).await?;
        }
        let mut failures = Vec::new();
        for key in &keys {
            let last = self.correct(key, |history| Ok(end.final_failure(history))).await?;
            failures.extend(last.and_then(|last| FinalFailure::of(key, &last)));
        }
        Ok(failures)
    }

    async fn record_a_shared_rescue(&self, end: &OwnerEnd, keys: &[NodeKey]) -> Result<(), Error> {
        let mut histories = Vec::new();
        for key in keys {
            histories.push(self.history(key).await?);
        }
        let Some((node, record)) = end.rescue_among(&histories) else { return Ok(()) };
        // If its slot is taken, that is by another replica that does the same.
        self.correct(&keys[node], |_| Ok(Some(record.clone()))).await.map(drop)
    }
}
