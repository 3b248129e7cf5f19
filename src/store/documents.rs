//! Each cluster's inventory, ledger, outages and hangs, each stored whole, and the births and removals that inventories show.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::batch::{ReadRevisions, RevisionRow};
use super::statement::Parameter::{self, Bytes, Integer, Text};
use super::statement::time_of;
use super::{Store, StoreError};
use crate::domain::fleet::Ledger;
use crate::domain::hang::Hangs;
use crate::domain::key::digest;
use crate::domain::outage::Outages;
use crate::domain::place::{Contents, Usage};

const LIVES_PER_STATEMENT: usize = 500;

/// A kind of document.
pub trait Document: Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &str;
}

impl Document for Contents {
    const KIND: &str = "inventory";
}

impl Document for Usage {
    const KIND: &str = "usage";
}

impl Document for Ledger {
    const KIND: &str = "ledger";
}

impl Document for Outages {
    const KIND: &str = "outages";
}

impl Document for Hangs {
    const KIND: &str = "hangs";
}

/// Which version of a document is stored, and when it was last written or confirmed.
#[derive(Clone, Copy, Debug)]
pub struct Revision {
    pub version: i64,
    pub confirmed_at: Timestamp,
}

/// Those of all a cluster's documents.
pub struct Revisions(Arc<[RevisionRow]>);

impl Revisions {
    pub fn of<T: Document>(&self) -> Option<Revision> {
        let row = self.0.iter().find(|row| row.kind == T::KIND)?;
        Some(Revision { version: row.revision, confirmed_at: time_of(row.confirmed_at) })
    }
}

impl Store {
    pub async fn revisions(&self, cluster: &str) -> Result<Revisions, StoreError> {
        Ok(Revisions(self.batchers.revisions_reader.submit(ReadRevisions { cluster: cluster.into() }).await?))
    }

    /// The document and its version.
    pub async fn document<T: Document>(&self, cluster: &str) -> Result<Option<(i64, T)>, StoreError> {
        let sql = "SELECT revision, body FROM documents WHERE cluster = $1 AND kind = $2";
        let Some((version, body)) =
            self.database.fetch::<(i64, Vec<u8>)>(sql, &[Text(cluster), Text(T::KIND)]).await?.pop()
        else {
            return Ok(None);
        };
        Ok(Some((version, off_thread(move || serde_json::from_slice(&body)).await?)))
    }

    /// Returns its version, which depends on its content alone: replicas that see the same cluster only confirm it.
    /// `None` if another inventory was confirmed later than `as_of`, as it is when this one's watch has stalled.
    pub async fn put_inventory(
        &self,
        cluster: &str,
        contents: &Contents,
        as_of: Timestamp,
    ) -> Result<Option<i64>, StoreError> {
        let copy = contents.clone();
        let (id, body) = off_thread(move || serde_json::to_vec(&copy).map(|body| (digest(&[&body]), body))).await?;
        let version = u128::from_be_bytes(id) as i64;
        if self.confirm_inventory(cluster, version, as_of).await? {
            return Ok(Some(version));
        }
        if self.revisions(cluster).await?.of::<Contents>().is_some_and(|stored| stored.confirmed_at > as_of) {
            return Ok(None);
        }
        self.record_lives(cluster, contents, as_of).await?;
        let sql = "INSERT INTO documents (cluster, kind, revision, confirmed_at, body) VALUES ($1, 'inventory', $2, $3, $4) \
            ON CONFLICT (cluster, kind) DO UPDATE SET revision = excluded.revision, confirmed_at = excluded.confirmed_at, body = excluded.body \
            WHERE documents.confirmed_at <= excluded.confirmed_at RETURNING revision";
        let parameters = [Text(cluster), Integer(version), as_of.into(), Bytes(&body)];
        Ok(self.database.fetch_slowly::<()>(sql, &parameters).await?.pop().map(|()| version))
    }

    /// An empty one only removes the last.
    pub async fn put_usage(&self, cluster: &str, usage: Usage, now: Timestamp) -> Result<(), StoreError> {
        if usage == Usage::default() {
            let sql = "DELETE FROM documents WHERE cluster = $1 AND kind = 'usage'";
            self.database.fetch::<()>(sql, &[Text(cluster)]).await?;
            return Ok(());
        }
        let body = off_thread(move || serde_json::to_vec(&usage)).await?;
        let version = u128::from_be_bytes(digest(&[&body])) as i64;
        let sql = "INSERT INTO documents (cluster, kind, revision, confirmed_at, body) VALUES ($1, 'usage', $2, $3, $4) \
            ON CONFLICT (cluster, kind) DO UPDATE SET revision = excluded.revision, confirmed_at = excluded.confirmed_at, body = excluded.body";
        self.database.fetch_slowly::<()>(sql, &[Text(cluster), Integer(version), now.into(), Bytes(&body)]).await?;
        Ok(())
    }

    async fn confirm_inventory(&self, cluster: &str, version: i64, now: Timestamp) -> Result<bool, StoreError> {
        let sql = "UPDATE documents SET confirmed_at = CASE WHEN confirmed_at < $3 THEN $3 ELSE confirmed_at END \
            WHERE cluster = $1 AND kind = 'inventory' AND revision = $2 RETURNING revision";
        Ok(!self.database.fetch::<()>(sql, &[Text(cluster), Integer(version), now.into()]).await?.is_empty())
    }

    /// Replaces the document only if it is still at `version`, which is 0 for none.
    pub async fn swap_document<T: Document>(
        &self,
        cluster: &str,
        version: i64,
        document: &T,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let body = serde_json::to_vec(document).map_err(|error| StoreError::Unreadable(error.to_string()))?;
        // A replica may still hold one that has expired, so a new one must not repeat its versions.
        let next = if version == 0 { now.as_microsecond() } else { version + 1 };
        let sql = "INSERT INTO documents (cluster, kind, revision, confirmed_at, body) VALUES ($1, $6, $5, $3, $4) \
            ON CONFLICT (cluster, kind) DO UPDATE SET revision = excluded.revision, confirmed_at = excluded.confirmed_at, body = excluded.body \
            WHERE documents.revision = $2 RETURNING revision";
        Ok(!self
            .database
            .fetch::<()>(
                sql,
                &[Text(cluster), Integer(version), now.into(), Bytes(&body), Integer(next), Text(T::KIND)],
            )
            .await?
            .is_empty())
    }

    /// Each cluster that has a document of this kind, with its version.
    pub async fn clusters_with<T: Document>(&self) -> Result<Vec<(String, i64)>, StoreError> {
        let sql = "SELECT cluster, revision FROM documents WHERE kind = $1 ORDER BY cluster LIMIT 1000";
        self.database.fetch(sql, &[Text(T::KIND)]).await
    }

    async fn record_lives(&self, cluster: &str, contents: &Contents, now: Timestamp) -> Result<(), StoreError> {
        let sql = "SELECT host, born_at FROM host_lives WHERE cluster = $1 AND removed_at = 0";
        let mut living: HashMap<String, i64> = self.database.fetch(sql, &[Text(cluster)]).await?.into_iter().collect();
        // The first inventory's hosts were not born just now.
        let undated = if living.is_empty() { 0 } else { now.as_microsecond() };
        let mut changes = Vec::new();
        for meta in contents.hosts.iter().map(|host| &host.metadata) {
            let id = format!("{}/{}", meta.name, meta.uid);
            if living.remove(&id).is_none() {
                changes.push((id, meta.creation_timestamp.map_or(undated, Timestamp::as_microsecond), 0));
            }
        }
        changes.extend(living.into_iter().map(|(id, born_at)| (id, born_at, now.as_microsecond())));
        // Sorted, so that replicas which write the same change do not deadlock.
        changes.sort_unstable();
        for chunk in changes.chunks(LIVES_PER_STATEMENT) {
            let rows: Vec<_> =
                (0..chunk.len()).map(|i| format!("($1, ${}, ${}, ${})", 3 * i + 2, 3 * i + 3, 3 * i + 4)).collect();
            let sql = format!(
                "INSERT INTO host_lives (cluster, host, born_at, removed_at) VALUES {} ON CONFLICT (cluster, host) DO UPDATE SET removed_at = excluded.removed_at",
                rows.join(", ")
            );
            let values =
                chunk.iter().flat_map(|(id, born_at, removed_at)| [Text(id), Integer(*born_at), Integer(*removed_at)]);
            let parameters: Vec<Parameter<'_>> = std::iter::once(Text(cluster)).chain(values).collect();
            self.database.fetch_slowly::<()>(AssertSqlSafe(sql), &parameters).await?;
        }
        Ok(())
    }
}

/// An inventory's JSON runs to megabytes, and must not hold up other calls.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> serde_json::Result<T> + Send + 'static,
) -> Result<T, StoreError> {
    let outcome =
        tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Unavailable(error.to_string()))?;
    outcome.map_err(|error| StoreError::Unreadable(error.to_string()))
}
