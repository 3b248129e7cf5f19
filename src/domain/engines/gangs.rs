//! The controllers whose pods stand and fall together: each gang is one node, whatever objects lie in between.

use super::identity::number;
use super::{Behaviour, Engine, Identity};
use crate::domain::kube::{Job, Meta, Pod};

const OWN_MARK: &str = "retryd/gang";
const FREE_RESTARTS: &str = "retryd/free-restarts";
const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// A pod's place in its gang.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The same for its replacement; empty where the pod does not say.
    pub rank: String,
    /// Its success is the gang's.
    pub is_leader: bool,
    /// It only starts the ranks, which run in the other members.
    pub is_launcher: bool,
    /// Differs between restarts, where the controller marks them.
    pub generation: String,
    pub size: Option<u32>,
    /// The gang runs until it is deleted, so that is no failure.
    pub ends_by_deletion: bool,
}

/// Gangs whose own controller makes the pods. They come before the engines, which may own that controller's object.
pub(super) struct Controllers;

/// Pods that only a scheduler's mark makes a gang. A workflow engine's own steps stay its own.
pub(super) struct PodGroups;

impl Engine for Controllers {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        [own_mark, jobset, kubeflow, leader_worker_set, volcano_job, ray].iter().find_map(|identify| identify(pod))
    }

    fn owns_the_retries_of(&self, _job: &Job, pod: &Meta) -> bool {
        self.identify(pod).is_some()
    }
}

impl Engine for PodGroups {
    fn identify(&self, pod: &Meta) -> Option<Identity> {
        // Volcano makes a group of this name for any pod that has none.
        let of_volcano = || pod.tag("scheduling.k8s.io/group-name").filter(|name| !name.starts_with("podgroup-"));
        let name = pod
            .tag("kueue.x-k8s.io/pod-group-name")
            .or(pod.tag("scheduling.x-k8s.io/pod-group"))
            .or_else(of_volcano)?;
        let member = Membership {
            rank: rank(pod, &["kueue.x-k8s.io/pod-group-pod-index", JOB_INDEX]),
            size: number(pod.tag("kueue.x-k8s.io/pod-group-total-count")),
            ..Membership::default()
        };
        Some(gang(pod, name, None, member))
    }

    fn owns_the_retries_of(&self, _job: &Job, pod: &Meta) -> bool {
        self.identify(pod).is_some()
    }
}

impl Membership {
    /// For a pod that is known to be a member, whatever its marks say.
    pub fn of(pod: &Pod) -> Self {
        let meta = &pod.metadata;
        let marked = Controllers.identify(meta).or_else(|| PodGroups.identify(meta)).and_then(|identity| identity.gang);
        let mut member = marked.unwrap_or_else(|| Self { rank: rank(meta, &[JOB_INDEX]), ..Self::default() });
        member.is_leader |= meta.labels.get("spark-role") == Some("driver");
        member
    }
}

fn own_mark(pod: &Meta) -> Option<Identity> {
    let attempt = pod.tag("retryd/attempt");
    let member = Membership {
        rank: pod.tag("retryd/gang-rank").map_or_else(|| rank(pod, &[JOB_INDEX]), String::from),
        is_leader: is_set(pod, "retryd/gang-leader"),
        size: number(pod.tag("retryd/gang-size")),
        ..Membership::default()
    };
    Some(gang(pod, pod.tag(OWN_MARK)?, attempt, member))
}

fn jobset(pod: &Meta) -> Option<Identity> {
    let role = "jobset.sigs.k8s.io/replicatedjob-name";
    let is_launcher = pod.tag(role) == Some("launcher");
    let member = Membership {
        rank: rank(pod, &[role, "jobset.sigs.k8s.io/job-index", JOB_INDEX]),
        is_leader: is_launcher,
        is_launcher,
        ..Membership::default()
    };
    let workflow = pod.tag("jobset.sigs.k8s.io/jobset-uid").or(pod.tag("jobset.sigs.k8s.io/jobset-name"))?;
    let mut identity = gang(pod, workflow, pod.tag("jobset.sigs.k8s.io/restart-attempt"), member);
    // A Job that is not indexed has many pods with the same marks.
    if pod.tag(JOB_INDEX).is_none()
        && let Some(member) = &mut identity.gang
    {
        member.rank.clear();
    }
    Some(identity)
}

fn kubeflow(pod: &Meta) -> Option<Identity> {
    let name = pod.tag("training.kubeflow.org/job-name")?;
    let role = pod.tag("training.kubeflow.org/job-role");
    let kind = pod.tag("training.kubeflow.org/replica-type").or(role).unwrap_or_default();
    let member = Membership {
        rank: [kind].into_iter().chain(pod.tag("training.kubeflow.org/replica-index")).collect::<Vec<_>>().join("-"),
        is_leader: matches!(role, Some("master" | "launcher")),
        is_launcher: [role, Some(kind)].contains(&Some("launcher")),
        ..Membership::default()
    };
    // An MPIJob's launcher belongs to a Job, so only the name is common to all its pods.
    let owner = pod
        .owner_references
        .iter()
        .find(|owner| owner.api_version.starts_with("kubeflow.org/") && owner.kind != "MPIJob");
    Some(gang(pod, owner.map_or(name, |owner| &owner.uid), None, member))
}

fn leader_worker_set(pod: &Meta) -> Option<Identity> {
    let member = Membership {
        rank: rank(pod, &["leaderworkerset.sigs.k8s.io/worker-index"]),
        size: number(pod.tag("leaderworkerset.sigs.k8s.io/size")),
        ends_by_deletion: true,
        ..Membership::default()
    };
    Some(gang(pod, pod.tag("leaderworkerset.sigs.k8s.io/group-key")?, None, member))
}

fn volcano_job(pod: &Meta) -> Option<Identity> {
    let job = pod.owner("batch.volcano.sh", "Job")?;
    let member = Membership { rank: pod.name.clone(), ..Membership::default() };
    Some(gang(pod, &job.uid, pod.tag("volcano.sh/job-retry-count"), member))
}

/// A RayJob makes a new cluster for each retry, named after itself with five random characters.
fn ray(pod: &Meta) -> Option<Identity> {
    let cluster = pod.labels.get("ray.io/cluster")?;
    pod.labels.get("ray.io/node-type").filter(|kind| *kind != "redis-cleanup")?;
    let is_random =
        |ending: &str| ending.len() == 5 && ending.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c));
    let job = cluster.rsplit_once('-').filter(|(_, ending)| is_random(ending)).map_or(cluster, |(job, _)| job);
    let member = Membership {
        generation: cluster.into(),
        is_launcher: pod.labels.get("ray.io/node-type") == Some("head"),
        ends_by_deletion: true,
        ..Membership::default()
    };
    Some(gang(pod, job, None, member))
}

fn gang(pod: &Meta, workflow: &str, restart: Option<&str>, mut member: Membership) -> Identity {
    member.generation += restart.unwrap_or_default();
    Identity {
        workflow: workflow.into(),
        node: "gang".into(),
        attempt: number(restart),
        behaviour: Behaviour {
            reads_stamps: is_set(pod, FREE_RESTARTS),
            limit: super::EnginesLimit::Unknown,
            ..Behaviour::default()
        },
        gang: Some(member),
        ..Identity::default()
    }
}

fn rank(pod: &Meta, keys: &[&str]) -> String {
    keys.iter().filter_map(|key| pod.tag(key)).collect::<Vec<_>>().join("-")
}

fn is_set(pod: &Meta, key: &str) -> bool {
    pod.tag(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
