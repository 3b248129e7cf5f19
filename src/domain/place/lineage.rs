//! Which failures a new pod follows, where many pods share one node and cannot be told apart.
//!
//! Each failure is taken to be answered by one pod: the next that is created after it. If that pod fails too, its own
//! replacement follows both. Any other pod follows none, and is placed as a first attempt is.
//!
//! Replicas that admit replacements at the same moment cannot know which failure the others have taken. So while any
//! failure is unanswered, a new pod also avoids the hosts of the whole wave: all that failed since none was.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::domain::history::{Attempt, History};

/// A pod of the node that has been created, and may not be recorded yet.
#[derive(Clone, Debug)]
pub struct Sibling {
    pub uid: crate::domain::key::Id,
    pub created: Timestamp,
}

/// Past this many, naming a wave's hosts would bloat each pod for little gain.
const MAX_WAVE_HOSTS: usize = 32;

#[derive(Debug, Default)]
pub struct Lineage {
    /// The slots of the failures that the new pod follows.
    pub followed: Vec<u32>,
    /// The slots of the wave's latest failure on each host.
    pub wave: Vec<u32>,
    /// How many failures no pod has answered yet.
    pub unanswered: usize,
}

enum Moment {
    /// With the attempt's index, if it is recorded.
    Created(Option<usize>),
    Failed(usize),
}

/// `awaited` pods were admitted a moment before the new one.
pub fn lineage(history: &History, siblings: &[Sibling], awaited: usize) -> Lineage {
    let Some(earliest) = history.failures().map(|failure| failure.recorded_time).min() else {
        return Lineage::default();
    };
    let attempts: Vec<&Attempt> = history.attempts().map(AsRef::as_ref).collect();
    let mut moments = Vec::new();
    let mut recorded = HashSet::new();
    for (index, attempt) in attempts.iter().enumerate() {
        if let Some(created) = attempt.observation.creation_time.filter(|created| *created > earliest) {
            moments.push((created, Moment::Created(Some(index))));
            recorded.insert(crate::domain::key::digest(&[&attempt.observation.pod.uid]));
        }
        if attempt.has_failed() {
            moments.push((attempt.recorded_time, Moment::Failed(index)));
        }
    }
    let unrecorded = siblings.iter().filter(|sibling| sibling.created > earliest && !recorded.contains(&sibling.uid));
    moments.extend(unrecorded.map(|sibling| (sibling.created, Moment::Created(None))));
    moments.sort_by_key(|(time, moment)| (*time, matches!(moment, Moment::Failed(_))));

    let mut unanswered = Vec::new();
    let mut follows = vec![None; attempts.len()];
    let mut wave = Vec::new();
    for (_, moment) in moments {
        match moment {
            Moment::Failed(index) => {
                unanswered.push(index);
                wave.push(attempts[index]);
            }
            Moment::Created(Some(index)) => follows[index] = unanswered.pop().filter(|failure| *failure < index),
            Moment::Created(None) => _ = unanswered.pop(),
        }
        if unanswered.is_empty() {
            wave.clear();
        }
    }
    let mut hosts = HashSet::new();
    let on_each_host = wave.into_iter().rev().filter(|failure| hosts.insert(failure.host_name()));
    let latest = unanswered.iter().copied().rev().nth(awaited);
    Lineage {
        unanswered: unanswered.len().saturating_sub(awaited),
        followed: std::iter::successors(latest, |index| follows[*index])
            .map(|index| attempts[index].first_seq)
            .collect(),
        wave: on_each_host.take(MAX_WAVE_HOSTS).map(|failure| failure.first_seq).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::report::AttemptReport;
    use crate::domain::testing::{NOON, Node, exited, merged, watched};
    use crate::domain::time::{before, minutes};

    fn ago(time: u64) -> Timestamp {
        before(NOON, minutes(time))
    }

    /// Each is a pod's exit code, and how many minutes ago it was created and ended.
    fn history(pods: &[(i32, u64, u64)]) -> History {
        let mut node = Node::default();
        for (index, (code, created, ended)) in pods.iter().enumerate() {
            let pod = merged(
                exited(&index.to_string(), "h", *code),
                json!({"metadata": {"creationTimestamp": ago(*created)}}),
            );
            node.decide(AttemptReport { backdated_to: Some(ago(*ended)), ..watched(pod) });
        }
        node.history
    }

    fn followed(history: &History, siblings: &[Sibling], awaited: usize) -> Vec<u32> {
        lineage(history, siblings, awaited).followed
    }

    #[test]
    fn each_failure_steers_one_replacement() {
        let two_failures = history(&[(1, 9, 8), (1, 9, 7), (0, 9, 6)]);
        assert_eq!([0, 1, 2].map(|awaited| followed(&two_failures, &[], awaited)), [vec![1], vec![0], vec![]]);
        let sibling = |created| Sibling { uid: [created as u8; 16], created: ago(created) };
        assert_eq!(followed(&two_failures, &[sibling(9), sibling(5)], 0), [0]);
    }

    #[test]
    fn a_replacement_that_fails_hands_on_what_it_followed_and_one_that_passes_ends_it() {
        assert_eq!(followed(&history(&[(1, 9, 8), (1, 7, 6), (1, 5, 4)]), &[], 0), [2, 1, 0]);
        assert_eq!(followed(&history(&[(1, 9, 8), (0, 7, 6), (1, 5, 4)]), &[], 0), [2]);
    }
}
