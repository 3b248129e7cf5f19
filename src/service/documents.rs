//! Changes one of a cluster's small documents, so that replicas which race lose nothing.

use jiff::Timestamp;

use super::Service;
use crate::store::{Document, StoreError};

pub(super) const MAX_SWAPS: usize = 50;

pub(super) fn too_many_swaps<T: Document>() -> StoreError {
    StoreError::Unavailable(format!("other replicas keep changing the cluster's {}", T::KIND))
}

impl Service {
    pub(super) async fn document<T: Document + Default>(&self, cluster: &str) -> Result<T, StoreError> {
        Ok(self.store.document(cluster).await?.map(|(_, document)| document).unwrap_or_default())
    }

    /// Applies `change` to the stored one, and again if another replica got there first. Also returns it as it then is.
    pub(super) async fn change_document<T: Document + Default + Clone + PartialEq, R>(
        &self,
        cluster: &str,
        change: impl Fn(&mut T, Timestamp) -> R,
    ) -> Result<(R, T), StoreError> {
        for _ in 0..MAX_SWAPS {
            let (version, stored) = self.store.document::<T>(cluster).await?.unwrap_or_default();
            let now = self.now();
            let mut changed = stored.clone();
            let outcome = change(&mut changed, now);
            if changed == stored || self.store.swap_document(cluster, version, &changed, now).await? {
                return Ok((outcome, changed));
            }
        }
        Err(too_many_swaps::<T>())
    }
}
