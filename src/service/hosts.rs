//! Lists, quarantines and releases hosts.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use jiff::Timestamp;

use super::clusters::Cluster;
use super::documents::{MAX_SWAPS, too_many_swaps};
use super::{Error, Service};
use crate::domain::Invalid;
use crate::domain::fleet::{Enforcement, HostState, Ledger, Mark};
use crate::domain::key::check_name;
use crate::domain::kube::{Host, is_dns_name};
use crate::domain::place::Inventory;
use crate::domain::text::excerpt;
use crate::store::StoreError;

#[derive(Clone, Debug)]
pub struct HostStatus {
    pub name: String,
    pub pool: String,
    pub state: HostState,
    pub explanation: String,
    /// For a healthy host, its last one.
    pub mark: Option<Mark>,
}

impl Service {
    /// By name, from after `after`.
    pub async fn hosts(
        &self,
        cluster: &str,
        marked_only: bool,
        after: &str,
        limit: usize,
    ) -> Result<Vec<HostStatus>, Error> {
        check_name("cluster", cluster)?;
        let cluster = self.clusters.get(cluster).await?;
        let inventory = cluster.known_inventory();
        let (ledger, policies) = (self.tidied(&cluster), self.policies.get());
        let alarm = |host: &Host| {
            policies.catalog().host_signals.alarms(host).next().map(|alarm| (excerpt(alarm.summary), alarm.sign))
        };
        let known = inventory.into_iter().flat_map(|inventory| &inventory.contents().hosts);
        let listed = known.filter(|host| !marked_only || alarm(host).is_some());
        let mut all: BTreeMap<&str, Option<&Mark>> = listed.map(|host| (host.name(), None)).collect();
        let ended: BTreeMap<_, _> = ledger.ended().map(|(name, mark)| (name.as_str(), mark)).collect();
        if self.settings.enforcement != Enforcement::Off {
            all.extend(ended.keys().filter(|_| !marked_only).map(|name| (*name, None)));
            all.extend(ledger.marks(inventory, self.now()).map(|(name, mark)| (name.as_str(), Some(mark))));
        }
        let status = |(name, mark): (&&str, &Option<&Mark>)| {
            let mut status = self.status(name, mark.cloned(), inventory);
            if mark.is_some() {
                return status;
            }
            if let Some((summary, sign)) = inventory.and_then(|inventory| alarm(inventory.host(name)?)) {
                status.state = HostState::Suspect;
                status.explanation = format!("It reports {summary}: {sign}. Retries are steered away.");
            } else if let Some(ended) = ended.get(name) {
                status.explanation = ended.release_explanation();
                status.mark = Some(Mark::clone(ended));
            }
            status
        };
        Ok(all.range::<str, _>((Bound::Excluded(after), Bound::Unbounded)).take(limit).map(status).collect())
    }

    /// The cluster's ledger as of now, which may be ahead of the stored one.
    pub async fn ledger(&self, cluster: &str) -> Result<Ledger, StoreError> {
        Ok(self.tidied(&self.clusters.get(cluster).await?))
    }

    fn tidied(&self, cluster: &Cluster) -> Ledger {
        let mut ledger = Ledger::clone(&cluster.ledger);
        ledger.tidy(cluster.known_inventory(), self.now());
        ledger
    }

    pub async fn quarantine(
        &self,
        cluster: &str,
        host: &str,
        actor: &str,
        reason: &str,
        term: Option<Duration>,
    ) -> Result<HostStatus, Error> {
        check_host(cluster, host)?;
        if self.settings.enforcement == Enforcement::Off {
            return Err(Error::Precondition(
                "the server runs with --quarantine off; restart it with observe or enforce".into(),
            ));
        }
        self.change_ledger(cluster, |ledger, inventory, now| {
            if inventory.is_some_and(|inventory| inventory.host(host).is_none()) {
                return Err(Invalid::new(
                    "host",
                    format!("{host} is not in the cluster's inventory"),
                    "check its name and the cluster",
                )
                .into());
            }
            Ok(self.status(
                host,
                Some(ledger.quarantine(host, actor, &excerpt(reason), term, inventory, now)),
                inventory,
            ))
        })
        .await?
    }

    /// Returns whether the host was marked.
    pub async fn release(&self, cluster: &str, host: &str) -> Result<bool, Error> {
        check_name("cluster", cluster)?;
        if host.is_empty() {
            return Err(Invalid::new("host", "is empty", "give a Node's name").into());
        }
        Ok(self.change_ledger(cluster, |ledger, _, now| ledger.release(host, now)).await?)
    }

    /// Applies `change` to the current ledger, and again if another replica got there first.
    pub async fn change_ledger<T>(
        &self,
        name: &str,
        change: impl Fn(&mut Ledger, Option<&Inventory>, Timestamp) -> T,
    ) -> Result<T, StoreError> {
        for _ in 0..MAX_SWAPS {
            let cluster = self.clusters.get(name).await?;
            let now = self.now();
            let mut ledger = self.tidied(&cluster);
            let outcome = change(&mut ledger, cluster.known_inventory(), now);
            if ledger == *cluster.ledger || self.store.swap_document(name, cluster.ledger_version, &ledger, now).await?
            {
                self.remember_quarantines(name, &ledger);
                return Ok(outcome);
            }
        }
        Err(too_many_swaps::<Ledger>())
    }

    fn status(&self, name: &str, mark: Option<Mark>, inventory: Option<&Inventory>) -> HostStatus {
        let enforcement = self.settings.enforcement;
        HostStatus {
            name: name.into(),
            pool: inventory.and_then(|inventory| inventory.host(name)).map_or("", Host::pool).into(),
            state: mark.as_ref().map_or(HostState::Healthy, |mark| mark.state(enforcement)),
            explanation: mark.as_ref().map(|mark| mark.explanation(enforcement)).unwrap_or_default(),
            mark,
        }
    }
}

fn check_host(cluster: &str, host: &str) -> Result<(), Invalid> {
    check_name("cluster", cluster)?;
    if is_dns_name(host) {
        Ok(())
    } else {
        Err(Invalid::new("host", format!("is {:?}", excerpt(host)), "give a Node's name"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::domain::fleet::Accusation;
    use crate::service::testing::Fixture;

    /// Both replicas have read the ledger, with its one free place, before either writes it.
    #[tokio::test(flavor = "multi_thread")]
    async fn of_two_replicas_that_race_for_the_last_place_under_the_cap_one_wins() {
        let fixture = Fixture::new().await;
        let other = fixture.another_replica().await.service;
        let both_have_read = std::sync::Arc::new((Barrier::new(2), AtomicUsize::new(0)));
        let convict = |service: std::sync::Arc<Service>, host: &'static str| {
            let race = std::sync::Arc::clone(&both_have_read);
            tokio::spawn(async move {
                let change = |ledger: &mut Ledger, _: Option<&Inventory>, now| {
                    if race.1.fetch_add(1, SeqCst) < 2 {
                        crate::service::block_in_place(|| race.0.wait());
                    }
                    let accusation =
                        Accusation { host: host.into(), uid: String::new(), namespace: None, strikes: Vec::new() };
                    ledger.convict(accusation, Default::default(), None, 10, now);
                };
                service.change_ledger("", change).await.unwrap();
            })
        };
        tokio::try_join!(convict(std::sync::Arc::clone(&fixture.service), "h1"), convict(other, "h2")).unwrap();
        let mut states: Vec<_> =
            fixture.service.hosts("", true, "", 9).await.unwrap().iter().map(|h| h.state).collect();
        states.sort();
        assert_eq!(states, [HostState::Suspect, HostState::Quarantined]);
        assert_eq!(both_have_read.1.load(SeqCst), 3, "the loser did not read again");
    }
}
