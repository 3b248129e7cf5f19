//! Weighs the evidence against hosts in the background, from what all replicas have stored.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Service, unhurried};
use crate::domain::fleet::{Enforcement, SPAN, Thresholds, Window, accuse};
use crate::domain::time::{after, before, elapsed};
use crate::store::StoreError;

const PERIOD: Duration = Duration::from_secs(1);
/// A row can commit this long after the time that it carries, so each span is read a second time once it has settled.
const SETTLED_AFTER: Duration = Duration::from_secs(6);
/// How often a cluster without news is looked at, for its metrics and expired marks.
const QUIET_PERIOD: Duration = Duration::from_secs(15);
/// Past these rates the latest attempts stand as a sample, so that weighing never crowds out the calls.
const ROWS_PER_READ: i64 = 1000;
const ROWS_AT_START: i64 = 20_000;

#[derive(Default)]
struct Watched {
    window: Window,
    has_news: bool,
    weighed_at: Timestamp,
    /// Marked, and held back by a cap.
    marks: (usize, usize),
}

#[derive(Default)]
struct Scales {
    clusters: HashMap<String, Watched>,
    read_to: Option<Timestamp>,
}

impl Service {
    /// Never returns.
    pub async fn weigh_evidence(&self) {
        if self.settings.enforcement == Enforcement::Off {
            return std::future::pending().await;
        }
        let mut scales = Scales::default();
        loop {
            if let Err(error) = self.weigh(&mut scales).await {
                tracing::debug!(%error, "evidence was not weighed");
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn weigh(&self, scales: &mut Scales) -> Result<(), StoreError> {
        let now = Timestamp::now();
        let sightings = match scales.read_to {
            None => {
                self.store.clusters().await?.into_iter().for_each(|name| _ = scales.clusters.entry(name).or_default());
                self.store.sightings(before(now, SPAN), now, ROWS_AT_START).await?
            }
            Some(from) => {
                let mut late = self
                    .store
                    .sightings(before(from, SETTLED_AFTER), before(now, SETTLED_AFTER), ROWS_PER_READ)
                    .await?;
                late.extend(self.store.sightings(before(from, PERIOD / 10), after(now, PERIOD), ROWS_PER_READ).await?);
                late
            }
        };
        scales.read_to = Some(now);
        for sighting in sightings {
            let watched = scales.clusters.entry(sighting.cluster).or_default();
            watched.has_news |= watched.window.add(&sighting.host, &sighting.host_uid, sighting.observation);
        }
        let is_due = |watched: &Watched| watched.has_news || elapsed(watched.weighed_at, now) >= QUIET_PERIOD;
        for (name, watched) in scales.clusters.iter_mut().filter(|(_, watched)| is_due(watched)) {
            watched.window.expire(now);
            match self.convict(name, &watched.window).await {
                Ok(marks) => watched.marks = marks,
                Err(error @ StoreError::Unavailable(_)) => return Err(error),
                Err(error) => tracing::warn!(cluster = name, %error, "a cluster's evidence cannot be weighed"),
            }
            (watched.has_news, watched.weighed_at) = (false, now);
        }
        scales.clusters.retain(|_, watched| watched.window.host_count() > 0 || watched.marks.0 > 0);
        let sum = |part: fn(&Watched) -> usize| scales.clusters.values().map(part).sum::<usize>() as i64;
        self.metrics.hosts_marked.set(sum(|watched| watched.marks.0));
        self.metrics.hosts_held_back.set(sum(|watched| watched.marks.1));
        Ok(())
    }

    async fn convict(&self, cluster: &str, window: &Window) -> Result<(usize, usize), StoreError> {
        let (marks, newly_marked) = self
            .change_ledger(cluster, |ledger, inventory, now| {
                for accusation in unhurried(|| accuse(window, ledger, Thresholds::default(), now)) {
                    ledger.convict(accusation, inventory, window.host_count(), now);
                }
                let marks = || ledger.marks(inventory, now);
                let newly_marked: Vec<_> =
                    marks().filter(|(_, mark)| mark.since == now).map(|(host, _)| host.clone()).collect();
                ((marks().count(), marks().filter(|(_, mark)| mark.held_back.is_some()).count()), newly_marked)
            })
            .await?;
        newly_marked.iter().for_each(|host| tracing::warn!(cluster, host, "the evidence blames a host"));
        Ok(marks)
    }
}
