//! How long a list of attempts is, and whose they are.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{AttemptFilter, Error, Service};

const MAX_READ: usize = 2000;

pub struct Breakdown {
    /// `None` if there are too many to search through at once.
    pub count: Option<u64>,
    /// The two summaries are of so many of the latest.
    pub summarised: u64,
    /// By namespace and name, with the most first.
    pub workflows: Vec<((String, String), u64)>,
    pub hosts: Vec<(String, u64)>,
}

impl Service {
    /// For a filter whose first page has just been listed.
    pub async fn breakdown(&self, filter: &AttemptFilter) -> Result<Breakdown, Error> {
        let (count, origins) = tokio::try_join!(self.store.count_listed(filter), self.store.origins(filter, MAX_READ))?;
        Ok(Breakdown {
            count,
            summarised: origins.len() as u64,
            workflows: commonest(origins.iter().map(|origin| (origin.namespace.clone(), origin.workflow.clone()))),
            hosts: commonest(origins.iter().flat_map(|origin| origin.hosts()).map(String::from)),
        })
    }
}

fn commonest<T: Ord>(all: impl Iterator<Item = T>) -> Vec<(T, u64)> {
    let mut counts = BTreeMap::new();
    all.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}
