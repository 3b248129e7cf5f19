//! Groups the messages that no signature knew, so that the next signature can be found in a cluster's own history.
//!
//! A message on one host across workloads points at the host, and one in a single workload across hosts at its code.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::domain::Cause;
use crate::domain::observe::{Finding, Observation};
use crate::domain::outage::{shape, telling_line};
use crate::domain::text::excerpt;

const MAX_GROUPS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct MessageGroup {
    /// The message with `…` for its names and numbers.
    pub shape: String,
    /// The latest.
    pub example: String,
    pub cause: Cause,
    pub failures: usize,
    pub hosts: usize,
    pub workloads: usize,
    /// The host with the most of them, and how many.
    pub top_host: Option<(String, usize)>,
}

/// The commonest groups. Each failure comes with its namespace, the latest first.
pub fn group_messages(failures: &[(String, Observation)]) -> Vec<MessageGroup> {
    let mut groups = HashMap::<String, Vec<(&str, &Observation, &Finding)>>::new();
    for (namespace, observation) in failures {
        let Some(finding) = &observation.finding else { continue };
        groups.entry(shape(telling_line(observation, finding))).or_default().push((namespace, observation, finding));
    }
    let sum_up = |(shape, members): (String, Vec<(&str, &Observation, &Finding)>)| {
        let (_, latest, finding) = members.first()?;
        let mut hosts = BTreeMap::<&str, usize>::new();
        for (_, observation, _) in members.iter().filter(|(_, observation, _)| !observation.host().name.is_empty()) {
            *hosts.entry(&observation.host().name).or_default() += 1;
        }
        let workloads: HashSet<_> = members.iter().map(|(namespace, seen, _)| (namespace, &seen.workload)).collect();
        Some(MessageGroup {
            shape,
            example: excerpt(telling_line(latest, finding)),
            cause: finding.cause,
            failures: members.len(),
            hosts: hosts.len(),
            workloads: workloads.len(),
            top_host: hosts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(host, count)| (host.into(), count)),
        })
    };
    let mut groups: Vec<_> = groups.into_iter().filter_map(sum_up).collect();
    groups.sort_by(|a, b| b.failures.cmp(&a.failures).then_with(|| a.shape.cmp(&b.shape)));
    groups.truncate(MAX_GROUPS);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_do_not_split_a_group() {
        assert_eq!(shape("rank 3: open /mnt/a/7.bin \"shard\": stale handle"), "rank … open … stale handle");
    }
}
