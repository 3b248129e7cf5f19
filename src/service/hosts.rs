//! Lists, quarantines and releases hosts.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use jiff::Timestamp;

use super::{Error, Service};
use crate::domain::Invalid;
use crate::domain::fleet::{Enforcement, HostState, Ledger, Mark};
use crate::domain::key::check_name;
use crate::domain::object::{Host, is_dns_name};
use crate::domain::placement::Inventory;
use crate::domain::text::excerpt;
use crate::store::StoreError;

const MAX_SWAPS: usize = 50;

#[derive(Clone, Debug)]
pub struct HostStanding {
    pub name: String,
    pub pool: String,
    pub state: HostState,
    pub explanation: String,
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
    ) -> Result<Vec<HostStanding>, Error> {
        check_name("cluster", cluster)?;
        let cluster = self.clusters.get(cluster).await?;
        let inventory = cluster.known_inventory();
        let known = inventory.filter(|_| !marked_only).into_iter().flat_map(|inventory| &inventory.contents().hosts);
        let mut all: BTreeMap<&str, Option<&Mark>> = known.map(|host| (host.name(), None)).collect();
        if self.settings.enforcement != Enforcement::Off {
            all.extend(
                cluster.ledger.marks(inventory, Timestamp::now()).map(|(name, mark)| (name.as_str(), Some(mark))),
            );
        }
        let page = all.range::<str, _>((Bound::Excluded(after), Bound::Unbounded)).take(limit);
        Ok(page.map(|(name, mark)| self.standing(name, mark.cloned(), inventory)).collect())
    }

    pub async fn quarantine(
        &self,
        cluster: &str,
        host: &str,
        reason: &str,
        term: Option<Duration>,
    ) -> Result<HostStanding, Error> {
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
                    format!("{host} is not in the cluster's inventory; check its name and the cluster"),
                )
                .into());
            }
            Ok(self.standing(host, Some(ledger.quarantine(host, &excerpt(reason), term, inventory, now)), inventory))
        })
        .await?
    }

    /// Returns whether the host was marked.
    pub async fn release(&self, cluster: &str, host: &str) -> Result<bool, Error> {
        check_name("cluster", cluster)?;
        if host.is_empty() {
            return Err(Invalid::new("host", "is empty; give a Node's name").into());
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
            let (cluster, now) = (self.clusters.get(name).await?, Timestamp::now());
            let mut ledger = Ledger::clone(&cluster.ledger);
            ledger.tidy(cluster.known_inventory(), now);
            let outcome = change(&mut ledger, cluster.known_inventory(), now);
            if ledger == *cluster.ledger || self.store.swap_ledger(name, cluster.ledger_version, &ledger, now).await? {
                return Ok(outcome);
            }
        }
        Err(StoreError::Unavailable("other replicas keep changing the cluster's hosts".into()))
    }

    fn standing(&self, name: &str, mark: Option<Mark>, inventory: Option<&Inventory>) -> HostStanding {
        let enforcement = self.settings.enforcement;
        HostStanding {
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
        Err(Invalid::new("host", format!("is {:?}; give a Node's name", excerpt(host))))
    }
}
