//! Lists, declares and ends outages, and keeps in memory what verdicts need to know of them and of quarantines.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Error, Service};
use crate::domain::NodeKey;
use crate::domain::fleet::Ledger;
use crate::domain::history::Attempt;
use crate::domain::hold::release_time;
use crate::domain::key::check_name;
use crate::domain::outage::{Declaration, Incidents, Outage, Outages};
use crate::store::StoreError;
use crate::sync::lock;

impl Service {
    /// From memory, where another replica's change shows within about a second.
    pub fn incidents(&self, cluster: &str) -> Option<Arc<Incidents>> {
        lock(&self.incidents).get(cluster).cloned()
    }

    /// For a retry that an outage holds: when it may start, if that has since become sooner than its verdict said.
    pub fn early_release(&self, key: &NodeKey, attempt: &Attempt) -> Option<Timestamp> {
        let outages = Arc::clone(&self.incidents(&key.cluster)?.outages);
        release_time(key, attempt, &outages)
            .filter(|sooner| Some(*sooner) != release_time(key, attempt, &Outages::default()))
    }

    /// Newest first. With a namespace, only those that reach it, and only what it may know of them.
    pub async fn outages(&self, cluster: &str, namespace: &str) -> Result<Vec<Outage>, Error> {
        check_name("cluster", cluster)?;
        let all: Outages = self.document(cluster).await?;
        let all = all.iter().cloned();
        if namespace.is_empty() {
            return Ok(all.collect());
        }
        Ok(all.filter(|outage| outage.reaches(namespace)).map(|outage| outage.within(namespace)).collect())
    }

    pub async fn declare_outage(&self, cluster: &str, declaration: Declaration) -> Result<Outage, Error> {
        check_name("cluster", cluster)?;
        Ok(self.change_outages(cluster, |outages, now| outages.declare(declaration.clone(), now)).await??)
    }

    pub async fn end_outage(&self, cluster: &str, name: &str, actor: &str) -> Result<Outage, Error> {
        check_name("cluster", cluster)?;
        Ok(self.change_outages(cluster, |outages, now| outages.end(name, actor, now)).await??)
    }

    pub(super) async fn change_outages<T>(
        &self,
        cluster: &str,
        change: impl Fn(&mut Outages, Timestamp) -> T,
    ) -> Result<T, StoreError> {
        let (outcome, outages) = self.change_document(cluster, change).await?;
        self.remember(cluster, |incidents| incidents.outages = outages.into());
        Ok(outcome)
    }

    pub(super) fn remember_quarantines(&self, cluster: &str, ledger: &Ledger) {
        self.remember(cluster, |incidents| incidents.quarantines = ledger.quarantines(self.settings.enforcement));
    }

    fn remember(&self, cluster: &str, change: impl FnOnce(&mut Incidents)) {
        let mut all = lock(&self.incidents);
        let mut incidents = all.remove(cluster).unwrap_or_default();
        change(Arc::make_mut(&mut incidents));
        if !incidents.quarantines.is_empty() || incidents.outages.iter().next().is_some() {
            all.insert(cluster.into(), incidents);
        }
    }
}
