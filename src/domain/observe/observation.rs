//! What is kept of one attempt's evidence, for later verdicts, placement, blame and reports.
//!
//! Its JSON form is a storage format: fields may be added with a default, and never renamed or removed. Of a pod's spec
//! it holds only amounts of resources, containers' names, and what retryd itself put there.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Evidence, Finding, Reading, work};
use crate::domain::key::digest;
use crate::domain::kube::additions::{Additions, PodChange, WOULD_CHANGE};
use crate::domain::kube::lenient::is_default;
use crate::domain::kube::{PodSpec, StringMap, is_label_key, is_label_value};
use crate::domain::text::{MAX_MESSAGE_BYTES, abridge, excerpt};
use crate::domain::time::{elapsed, minutes};
use crate::domain::vocabulary::vocabulary;
use crate::domain::{Cause, Quantity};

const MAX_LABELS: usize = 128;
const MAX_OOM_KILLS: usize = 8;
/// A new host's labels and devices arrive late, and its kubelet refuses pods until they do.
const NEW_HOST_AGE: Duration = minutes(5);

vocabulary! {
    /// A member's part in its gang's attempt.
    Role "MEMBER_ROLE_" {
        Culprit = 1 "CULPRIT",
        Victim = 2 "VICTIM",
        Unfinished = 3 "UNFINISHED",
        Succeeded = 4 "SUCCEEDED",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    pub workload: String,
    /// Of its workload and its spec; 0 if it was stored without one.
    #[serde(skip_serializing_if = "is_default")]
    pub fingerprint: i64,
    /// A hash of the images that its step ran, by their digests where the kubelet gave those.
    #[serde(skip_serializing_if = "is_default")]
    pub images: u32,
    /// The pod whose end decided the attempt.
    pub pod: PodRecord,
    /// The attempt's other pods.
    #[serde(skip_serializing_if = "is_default")]
    pub other_pods: Vec<PodRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub creation_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Timestamp>,
    pub finish_time: Timestamp,
    /// None of its containers started, so the time between the two was no run time.
    #[serde(skip_serializing_if = "is_default")]
    pub never_ran: bool,
    /// There is proof that none of the owner's work was started.
    #[serde(skip_serializing_if = "is_default")]
    pub work_had_not_begun: bool,
    /// The classifier's, before any policy has its say. `None` for a success.
    #[serde(skip_serializing_if = "is_default")]
    pub finding: Option<Finding>,
    /// The name of the outage that it failed in.
    #[serde(skip_serializing_if = "is_default")]
    pub outage: String,
}

/// One pod of an attempt. What its report did not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodRecord {
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    pub host: HostRecord,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The failure's most telling message.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Requests,
    /// The containers that were killed for their memory. Without any it is the step's own, which is the one to suspect
    /// if the engine or a policy's rule calls the failure an OOM kill.
    #[serde(skip_serializing_if = "is_default")]
    pub oom_suspects: Vec<OomKill>,
    /// Whether it was protected from scale-down; unknown if the report had no pod.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: Option<bool>,
    /// What retryd had changed in it.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<PodChange>,
    /// The webhook would have changed it, but only observed.
    #[serde(skip_serializing_if = "is_default")]
    pub would_be_changed: bool,
    /// These three are for a gang's members.
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "is_default")]
    pub rank: String,
    /// The failure counts against its host.
    #[serde(skip_serializing_if = "is_default")]
    pub is_guilty: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRecord {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    /// Kept for failures, because the Node may be gone when the retry is placed.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: StringMap,
    /// It had joined the cluster only minutes before.
    #[serde(skip_serializing_if = "is_default")]
    pub was_new: bool,
}

/// What a pod asked of its host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_millis: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub memory_bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OomKill {
    pub container: String,
    /// Some engines rename the primary container on each attempt.
    pub is_primary: bool,
    pub limit_bytes: Option<u64>,
}

impl Observation {
    pub fn new(evidence: &Evidence, reading: &Reading, workload: String) -> Self {
        let finding = match reading {
            Reading::Failed(finding) => Some(finding.clone()),
            Reading::Succeeded(_) | Reading::Unfinished { .. } => None,
        };
        let had_no_host = finding.as_ref().is_some_and(|finding| finding.cause == Cause::Unschedulable);
        Self {
            workload,
            fingerprint: 0,
            images: images_of(evidence),
            outage: String::new(),
            pod: PodRecord::new(evidence, matches!(reading, Reading::Succeeded(_))),
            other_pods: Vec::new(),
            creation_time: evidence.creation_time(),
            start_time: evidence.start_time().filter(|_| !had_no_host),
            finish_time: evidence.finish_time(),
            never_ran: evidence.never_ran() && evidence.outcome.exit_code.is_none(),
            work_had_not_begun: !work::may_have_begun(evidence, finding.as_ref()),
            finding,
        }
    }

    /// For a gang, whose work may have begun with any member.
    pub fn add_work_of(&mut self, members: &[Evidence]) {
        self.work_had_not_begun = self.work_had_not_begun && !members.iter().any(|one| work::may_have_begun(one, None));
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodRecord> {
        std::iter::once(&self.pod).chain(&self.other_pods)
    }

    pub fn is_a_gang(&self) -> bool {
        self.pod.role.is_some()
    }

    /// The culprits first, and otherwise by rank. None for a lone pod.
    pub fn members(&self) -> Vec<(&PodRecord, Role)> {
        let mut members: Vec<_> = self.pods().filter_map(|pod| Some((pod, pod.role?))).collect();
        // By length first, so that 10 comes after 9.
        members.sort_by_key(|(pod, role)| (*role != Role::Culprit, pod.rank.len(), &pod.rank, &pod.name));
        members
    }

    /// The host that the attempt speaks of. It has no name for a gang's failure that blames none.
    pub fn host(&self) -> &HostRecord {
        static NONE: LazyLock<HostRecord> = LazyLock::new(HostRecord::default);
        if self.is_a_gang() && self.finding.is_some() && !self.pod.is_guilty { &NONE } else { &self.pod.host }
    }

    /// The hosts that a failure counts against, or that a success clears. One that had several pods comes as often.
    pub fn hosts(&self) -> impl Iterator<Item = &HostRecord> {
        let counts = |pod: &&PodRecord| !self.is_a_gang() || self.finding.is_none() || pod.is_guilty;
        self.pods().filter(counts).map(|pod| &pod.host).filter(|host| !host.name.is_empty())
    }

    /// Each once, by name. A lone pod's failure has none.
    pub fn guilty_hosts(&self) -> Vec<String> {
        let names: std::collections::BTreeSet<_> =
            self.pods().filter(|pod| pod.is_guilty).map(|pod| &pod.host.name).collect();
        names.into_iter().cloned().collect()
    }

    pub fn run_time(&self) -> Duration {
        self.start_time.filter(|_| !self.never_ran).map(|start| elapsed(start, self.finish_time)).unwrap_or_default()
    }

    /// Of all its pods together.
    pub fn requests(&self) -> Requests {
        self.pods().fold(Requests::default(), |sum, pod| Requests {
            cpu_millis: sum.cpu_millis.saturating_add(pod.requests.cpu_millis),
            memory_bytes: sum.memory_bytes.saturating_add(pod.requests.memory_bytes),
            gpus: sum.gpus.saturating_add(pod.requests.gpus),
        })
    }
}

impl PodRecord {
    /// A gang may have thousands, so only a guilty one keeps its host's labels, and only a culprit some of its message.
    pub fn of_member(evidence: &Evidence, role: Role, is_guilty: bool) -> Self {
        let whole = Self::new(evidence, !is_guilty);
        let message = evidence.messages().next().filter(|_| role == Role::Culprit).unwrap_or_default();
        Self {
            exit_code: evidence.exit_code(),
            message: excerpt(message.trim().lines().last().unwrap_or_default()),
            oom_suspects: Vec::new(),
            changes: Vec::new(),
            ..whole
        }
    }

    fn new(evidence: &Evidence, has_succeeded: bool) -> Self {
        let pod = &evidence.pod;
        let mut record = Self {
            uid: evidence.pod_uid().into(),
            name: pod.metadata.name.clone(),
            host: HostRecord::new(evidence, has_succeeded),
            requests: Requests::of(&pod.spec),
            protected: evidence.has_pod.then(|| pod.is_protected_from_eviction()),
            changes: Additions::of(pod).changes(),
            would_be_changed: pod.metadata.annotations.get(WOULD_CHANGE).is_some(),
            ..Self::default()
        };
        if !has_succeeded {
            record.exit_code = evidence.exit_code();
            record.message = abridge(evidence.messages().next().unwrap_or_default(), MAX_MESSAGE_BYTES).into();
            record.oom_suspects = oom_suspects(evidence);
        }
        record
    }

    /// Takes what another report of the same pod knew and this one did not.
    pub fn complete_from(&mut self, other: &Self) {
        if self.uid.is_empty() {
            self.uid.clone_from(&other.uid);
        }
        let was_sent_whole = self.protected.is_some();
        if !was_sent_whole && other.protected.is_some() {
            self.name.clone_from(&other.name);
            self.requests = other.requests;
            self.protected = other.protected;
            self.changes.clone_from(&other.changes);
            self.would_be_changed = other.would_be_changed;
            self.oom_suspects.splice(..0, other.oom_suspects.iter().cloned());
        }
        let knows_only_the_name = self.host.uid.is_empty() && self.host.labels.is_empty();
        if self.host.name.is_empty() || (self.host.name == other.host.name && knows_only_the_name) {
            self.host.clone_from(&other.host);
        }
    }
}

impl HostRecord {
    fn new(evidence: &Evidence, has_succeeded: bool) -> Self {
        let mut record = Self { name: evidence.host_name().into(), ..Self::default() };
        let Some(host) = &evidence.host else { return record };
        record.uid.clone_from(&host.metadata.uid);
        if !has_succeeded {
            // Node Feature Discovery adds a hundred labels that say nothing of where a host is.
            let is_telling = |(key, value): &(&str, &str)| {
                !key.starts_with("feature.node.") && is_label_key(key) && is_label_value(value)
            };
            record.labels = host.metadata.labels.iter().filter(is_telling).take(MAX_LABELS).collect();
            let age = host.metadata.creation_timestamp.map(|born| elapsed(born, evidence.finish_time()));
            record.was_new = age.is_some_and(|age| age < NEW_HOST_AGE);
        }
        record
    }
}

impl Requests {
    fn of(spec: &PodSpec) -> Self {
        let mut requests = Self::default();
        for (resource, amount) in spec.demand() {
            match resource {
                "cpu" => requests.cpu_millis = amount,
                "memory" => requests.memory_bytes = amount,
                // Vendors each have a name, such as `nvidia.com/gpu` and `gpu.intel.com/xe`.
                _ if resource.contains("gpu") => requests.gpus = requests.gpus.saturating_add(amount),
                _ => {}
            }
        }
        requests
    }
}

fn images_of(evidence: &Evidence) -> u32 {
    let pod = &evidence.pod;
    let image_of = |name: &str| {
        let pulled = pod.status.container(name).map(|status| &status.image_id).filter(|id| !id.is_empty());
        pulled.or_else(|| Some(&pod.spec.container(name)?.image))
    };
    let mut images: Vec<_> = evidence.deciding_containers().into_iter().filter_map(image_of).collect();
    images.sort();
    if images.is_empty() { 0 } else { u128::from_be_bytes(digest(&images)) as u32 }
}

fn oom_suspects(evidence: &Evidence) -> Vec<OomKill> {
    let pod = &evidence.pod;
    let killed = evidence.failed_exits().into_iter().filter(|exit| exit.state.is_oom()).map(|exit| exit.container);
    let restarting = pod.status.containers().filter(|container| {
        container.state.waiting.is_some() && container.last_state.terminated.as_ref().is_some_and(|end| end.is_oom())
    });
    let mut names: Vec<_> =
        killed.chain(restarting.map(|container| container.name.as_str())).take(MAX_OOM_KILLS).collect();
    if names.is_empty() {
        names.push(evidence.deciding_containers().first().copied().unwrap_or_default());
    }
    let suspect = |name: &str| {
        let container = pod.spec.container(name);
        OomKill {
            container: excerpt(name),
            is_primary: name.is_empty() || pod.step_container() == Some(name),
            limit_bytes: container.and_then(|container| container.resources.memory()).map(Quantity::units),
        }
    };
    names.into_iter().map(suspect).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::observe::{Grace, classify};
    use crate::domain::testing::{evidence, exited, merged};

    fn observed(pod: Value) -> Observation {
        let evidence = evidence(pod);
        Observation::new(&evidence, &classify(&evidence, Grace::default()), String::new())
    }

    #[test]
    fn an_attempt_requests_what_all_its_pods_do() {
        let resources = json!({"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi", "nvidia.com/gpu": 2}});
        let spec = json!({"spec": {"containers": [{"name": "main", "resources": resources}]}});
        let mut observation = observed(merged(exited("u", "h1", 1), spec));
        observation.other_pods.push(observation.pod.clone());
        assert_eq!(observation.requests(), Requests { cpu_millis: 1000, memory_bytes: 2 << 30, gpus: 4 });
    }

    #[test]
    fn a_report_without_a_pod_takes_the_rest_from_one_that_had_it() {
        let whole = observed(exited("u", "h1", 1)).pod;
        let mut bare = PodRecord { exit_code: Some(9), ..PodRecord::default() };
        bare.complete_from(&whole);
        assert_eq!(bare, PodRecord { exit_code: Some(9), ..whole });
    }
}
