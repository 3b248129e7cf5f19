//! Which step of which workflow a pod belongs to, read from retryd's own marks or from its engine's.
//!
//! A wrong match would mix two steps' histories, so a pod whose marks are incomplete is not recognised.

use std::time::Duration;

use jiff::Timestamp;

use super::{ENGINES, Membership};
use crate::domain::NodeKey;
use crate::domain::kube::{Meta, Pod};
use crate::domain::time::elapsed;

const IGNORE: &str = "retryd/ignore";
const WORKFLOW: &str = "retryd/workflow";
const NODE: &str = "retryd/node";
const ATTEMPT: &str = "retryd/attempt";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub workflow: String,
    pub node: String,
    /// From 0, where the pod says.
    pub attempt: Option<u32>,
    /// What kind of step it is, the same in every run; empty where the pod does not say.
    pub template: String,
    /// Labels that the step's other pods share.
    pub selector: Vec<(&'static str, String)>,
    pub behaviour: Behaviour,
    /// Set if the node is a gang, and the pod one member of an attempt.
    pub gang: Option<Membership>,
}

/// How the pod's engine goes about retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    /// Many pods of this node run side by side or one after another, and only some are retries.
    pub shares_its_node: bool,
    /// It takes seconds to replace a failed pod, by when a watch has shown the failure.
    pub waits_before_a_retry: bool,
    pub on_deletion: Deletion,
    /// A failed task's pod may exit 0. The next attempt shows that, if it is created within this time.
    pub hides_failures_for: Duration,
    /// The pod's marks say that its engine is set up to act on its stamp.
    pub reads_stamps: bool,
    pub limit: EnginesLimit,
}

/// A limit on the user's retries that the engine keeps for itself, even where it obeys stamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EnginesLimit {
    #[default]
    None,
    Unknown,
    Known(u32),
}

/// What an engine does when a pod that has not started is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deletion {
    /// It counts a failure, or ends the step.
    #[default]
    Charged,
    /// It makes a new pod, and counts nothing.
    Free,
    /// The engine is none that retryd knows.
    Unknown,
}

impl Identity {
    /// Whether both are numbered, and this is the earlier attempt.
    pub fn is_before(&self, other: &Self) -> bool {
        self.attempt.zip(other.attempt).is_some_and(|(this, other)| this < other)
    }

    /// Whether this attempt, by being created, shows that the one which finished then had failed.
    pub fn retries(&self, attempt: u32, finished: Timestamp, created: Timestamp) -> bool {
        self.attempt == attempt.checked_add(1) && elapsed(finished, created) < self.behaviour.hides_failures_for
    }

    pub fn may_show_a_hidden_failure(&self) -> bool {
        self.attempt > Some(0) && !self.behaviour.hides_failures_for.is_zero()
    }

    pub fn of(pod: &Pod) -> Option<Self> {
        Self::by_marks(&pod.metadata)
    }

    pub fn by_marks(meta: &Meta) -> Option<Self> {
        if Self::is_ignored(meta) {
            return None;
        }
        let identity = if meta.tag(WORKFLOW).is_some() || meta.tag(NODE).is_some() {
            Self::from_own_marks(meta)
        } else {
            ENGINES.iter().find_map(|engine| engine.identify(meta))
        };
        identity.filter(|identity| !identity.workflow.is_empty() && !identity.node.is_empty())
    }

    pub fn is_ignored(pod: &Meta) -> bool {
        pod.tag(IGNORE).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    pub fn key(&self, cluster: &str, namespace: &str) -> NodeKey {
        NodeKey {
            cluster: cluster.into(),
            namespace: namespace.into(),
            workflow: self.workflow.clone(),
            node: self.node.clone(),
        }
    }

    fn from_own_marks(meta: &Meta) -> Option<Self> {
        let node = meta.tag(NODE)?;
        let (engines, gang) = ENGINES
            .iter()
            .find_map(|engine| engine.identify(meta))
            .map(|identity| (identity.behaviour, identity.gang))
            .unzip();
        Some(Self {
            workflow: meta.tag(WORKFLOW)?.into(),
            node: node.into(),
            attempt: number(meta.tag(ATTEMPT)),
            template: node.into(),
            selector: selector(meta, &[WORKFLOW, NODE]),
            gang: gang.flatten(),
            behaviour: match engines {
                // Its own marks say which pods are retries of each other, and the rest is still the engine's doing.
                Some(behaviour) => Behaviour { shares_its_node: false, waits_before_a_retry: false, ..behaviour },
                None => Behaviour { on_deletion: Deletion::Unknown, ..Behaviour::default() },
            },
        })
    }
}

pub(super) fn number(text: Option<&str>) -> Option<u32> {
    text?.parse().ok()
}

/// Those of the labels that the pod has, with their values.
pub(super) fn selector(meta: &Meta, keys: &[&'static str]) -> Vec<(&'static str, String)> {
    keys.iter().filter_map(|key| Some((*key, meta.labels.get(key)?.into()))).collect()
}
