//! Weighs the evidence of bad hosts and of outages in the background, from what all replicas have stored.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Service, block_in_place};
use crate::domain::fleet::{
    Enforcement, HostState, Ledger, SPAN, Sample, Spread, Terms, Thresholds, Window, accuse, accuse_by_hardware,
};
use crate::domain::outage::{Outages, WorkloadName};
use crate::domain::time::{after, before, elapsed};
use crate::store::{AttemptFilter, Scope, StoreError};
use crate::sync::lock;

const PERIOD: Duration = Duration::from_secs(1);
/// A row can commit this long after the time that it carries, so each span is read a second time once it has settled.
const SETTLED_AFTER: Duration = Duration::from_secs(6);
/// How often a cluster with evidence or marks, but no news, is looked at, for its metrics and expired marks.
const QUIET_PERIOD: Duration = Duration::from_secs(15);
/// Past these rates the latest attempts stand for all, so that weighing never crowds out the calls.
const ROWS_PER_READ: i64 = 1000;
const ROWS_AT_START: i64 = 20_000;
/// Of the workloads that run too seldom for those rows to show how they usually do.
const WORKLOADS_PER_READ: usize = 20;
const ATTEMPTS_PER_WORKLOAD: usize = 40;

/// What this replica has read so far.
#[derive(Default)]
struct Windows {
    clusters: HashMap<String, ClusterWindow>,
    read_to: Option<Timestamp>,
}

#[derive(Default)]
struct ClusterWindow {
    window: Window,
    spread: Spread,
    has_news: bool,
    weighed_at: Timestamp,
    ledger_version: i64,
    outages_version: i64,
    marks: Marks,
}

#[derive(Default)]
struct Marks {
    states: Vec<(String, HostState)>,
    held_back: usize,
}

impl Service {
    /// Never returns.
    pub async fn weigh_evidence(&self) {
        let mut windows = Windows::default();
        loop {
            if let Err(error) = self.weigh(&mut windows).await {
                tracing::debug!(%error, "evidence was not weighed");
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn weigh(&self, windows: &mut Windows) -> Result<(), StoreError> {
        let now = self.now();
        self.read_new_samples(windows, now).await?;
        // An operator or another replica may have marked a host, or found an outage.
        let ledgers: HashMap<_, _> = self.store.clusters_with::<Ledger>().await?.into_iter().collect();
        let outages: HashMap<_, _> = self.store.clusters_with::<Outages>().await?.into_iter().collect();
        for name in ledgers.keys().chain(outages.keys()) {
            windows.clusters.entry(name.clone()).or_default();
        }
        for (name, cluster) in &mut windows.clusters {
            let [ledger_version, outages_version] = [&ledgers, &outages].map(|all| all.get(name).copied().unwrap_or(0));
            cluster.has_news |= cluster.ledger_version != ledger_version || cluster.outages_version != outages_version;
            let is_idle = cluster.window.host_count() == 0 && cluster.marks.states.is_empty() && outages_version == 0;
            if !cluster.has_news && (is_idle || elapsed(cluster.weighed_at, now) < QUIET_PERIOD) {
                continue;
            }
            cluster.has_news = false;
            cluster.ledger_version = ledger_version;
            match self.weigh_cluster(name, cluster, outages_version, now).await {
                Ok(()) => {}
                Err(error) if error.is_transient() => {
                    cluster.has_news = true;
                    return Err(error);
                }
                Err(error) => tracing::warn!(cluster = name, %error, "a cluster's evidence cannot be weighed"),
            }
            cluster.outages_version = outages_version;
            cluster.weighed_at = now;
        }
        windows.clusters.retain(|_, cluster| {
            cluster.window.host_count() > 0 || cluster.ledger_version > 0 || cluster.outages_version > 0
        });
        let open_outages = lock(&self.incidents)
            .iter()
            .flat_map(|(cluster, incidents)| {
                let open = incidents.outages.iter().filter(|outage| outage.is_open(now));
                open.map(|outage| (cluster.clone(), outage.name.clone(), outage.symptom.is_none()))
            })
            .collect();
        self.metrics.set_open_outages(open_outages);
        let marked = windows.clusters.iter().flat_map(|(name, cluster)| {
            cluster.marks.states.iter().map(|(host, state)| (name.clone(), host.clone(), *state))
        });
        self.metrics.set_marked_hosts(marked.collect());
        self.metrics.hosts_held_back.set(windows.clusters.values().map(|cluster| cluster.marks.held_back as i64).sum());
        Ok(())
    }

    async fn read_new_samples(&self, windows: &mut Windows, now: Timestamp) -> Result<(), StoreError> {
        let store = &self.store;
        let samples = match windows.read_to {
            None => store.samples(before(now, SPAN), now, ROWS_AT_START).await?,
            Some(from) => {
                let mut samples =
                    store.samples(before(from, SETTLED_AFTER), before(now, SETTLED_AFTER), ROWS_PER_READ).await?;
                samples.extend(store.samples(before(from, PERIOD / 10), after(now, PERIOD), ROWS_PER_READ).await?);
                samples
            }
        };
        windows.read_to = Some(now);
        for taken in samples {
            let cluster = windows.clusters.entry(taken.cluster).or_default();
            cluster.has_news |= cluster.spread.add(&taken.host, &taken.sample);
            cluster.has_news |= cluster.window.add(&taken.host, &taken.host_uid, taken.sample);
        }
        Ok(())
    }

    async fn weigh_cluster(
        &self,
        name: &str,
        cluster: &mut ClusterWindow,
        outages_version: i64,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        cluster.window.expire(now);
        cluster.spread.expire(now);
        if self.settings.enforcement != Enforcement::Off {
            cluster.marks = self.convict(name, &cluster.window).await?;
        }
        let workloads = cluster.spread.workloads_to_load(now);
        cluster.has_news = workloads.len() > WORKLOADS_PER_READ;
        for workload in workloads.into_iter().take(WORKLOADS_PER_READ) {
            cluster.spread.load(&workload, self.earlier_samples(name, &workload, now).await?);
        }

        // Mostly nothing has changed, and then the store is not asked.
        let known = self.incidents(name).map(|incidents| Arc::clone(&incidents.outages)).unwrap_or_default();
        let review = |outages: &mut Outages, now| {
            let open_before = outages.recognised_mut().count();
            block_in_place(|| cluster.spread.review(outages, cluster.window.host_count(), now));
            outages.recognised_mut().count().cmp(&open_before)
        };
        let mut reviewed = Outages::clone(&known);
        review(&mut reviewed, now);
        if reviewed != *known || cluster.outages_version != outages_version {
            match self.change_outages(name, review).await? {
                Ordering::Greater => tracing::warn!(cluster = name, "an outage has begun"),
                Ordering::Less => tracing::info!(cluster = name, "an outage has ended"),
                Ordering::Equal => {}
            }
        }
        Ok(())
    }

    async fn earlier_samples(
        &self,
        cluster: &str,
        name: &WorkloadName,
        now: Timestamp,
    ) -> Result<Vec<Sample>, StoreError> {
        let (namespace, workload) = name.clone();
        let scope = Scope { cluster: cluster.into(), namespace, workload, start: Timestamp::UNIX_EPOCH, end: now };
        let filter = AttemptFilter { scope, ..AttemptFilter::default() };
        let latest = self.store.list_attempts(&filter, None, ATTEMPTS_PER_WORKLOAD).await?.attempts;
        // To a list, an empty name stands for all.
        let its_own = latest
            .iter()
            .filter(|listed| listed.key.namespace == name.0 && listed.attempt.observation.workload == name.1);
        Ok(its_own.filter_map(|listed| Sample::of(&listed.key, &listed.attempt)).collect())
    }

    async fn convict(&self, cluster: &str, window: &Window) -> Result<Marks, StoreError> {
        let convicted = self.change_ledger(cluster, |ledger, inventory, now| {
            let thresholds = Thresholds::default();
            let accusations = block_in_place(|| {
                [
                    accuse_by_hardware(window, ledger, inventory, thresholds, now),
                    accuse(window, ledger, thresholds, now),
                ]
                .concat()
            });
            for accusation in accusations {
                ledger.convict(accusation, Terms::default(), inventory, window.host_count(), now);
            }
            let mut marks = Marks::default();
            let mut newly_marked = Vec::new();
            for (host, mark) in ledger.marks(inventory, now) {
                marks.states.push((host.clone(), mark.state(self.settings.enforcement)));
                marks.held_back += usize::from(mark.held_back.is_some());
                if mark.since == now {
                    newly_marked.push(host.clone());
                }
            }
            (marks, newly_marked)
        });
        let (marks, newly_marked) = convicted.await?;
        for host in newly_marked {
            tracing::warn!(cluster, host, "the evidence blames a host");
        }
        Ok(marks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::testing::Fixture;

    #[tokio::test]
    async fn a_cluster_without_evidence_or_marks_is_not_polled() {
        let Fixture { service, clock, .. } = &Fixture::new().await;
        service.store.swap_document("idle", 0, &Ledger::default(), service.now()).await.unwrap();
        service.quarantine("marked", "h1", "", "", None).await.unwrap();
        let mut windows = Windows::default();
        service.weigh(&mut windows).await.unwrap();
        clock.advance(QUIET_PERIOD * 2);
        service.weigh(&mut windows).await.unwrap();
        assert_eq!(["idle", "marked"].map(|name| windows.clusters[name].weighed_at == service.now()), [false, true]);
    }
}
