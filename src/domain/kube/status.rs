//! What the kubelet and the controllers say has become of a pod.

use compact_str::CompactString;
use jiff::Timestamp;

use super::pod::Resources;
use super::{Condition, StringMap};

/// With which a kubelet ends containers in order to start them all again.
const RESTARTING_ALL: &str = "RestartingAllContainers";

object! {
    pub struct PodStatus {
        pub phase: CompactString,
        pub reason: String,
        pub message: String,
        pub start_time: Option<Timestamp>,
        pub conditions: Vec<Condition>,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub container_statuses: Vec<ContainerStatus>,
    }

    pub struct ContainerStatus {
        pub name: CompactString,
        #[serde(rename = "imageID")]
        pub image_id: String,
        pub restart_count: u32,
        pub state: State,
        pub last_state: State,
        pub resources: Option<Box<Resources>>,
        pub allocated_resources: StringMap,
        pub allocated_resources_status: Vec<Allocation>,
    }

    pub struct Allocation {
        pub name: String,
        pub resources: Vec<Device>,
    }

    pub struct Device {
        pub health: String,
    }

    pub struct State {
        pub waiting: Option<Box<Waiting>>,
        pub running: Option<Running>,
        pub terminated: Option<Box<Terminated>>,
    }

    pub struct Waiting {
        pub reason: String,
        pub message: String,
    }

    pub struct Running {
        pub started_at: Option<Timestamp>,
    }

    pub struct Terminated {
        pub exit_code: Option<i32>,
        pub reason: CompactString,
        pub message: String,
        pub started_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
    }
}

impl PodStatus {
    /// Init containers first.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    pub fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.containers().find(|status| status.name == name)
    }

    /// The condition of this type, if it has this status.
    pub fn condition(&self, r#type: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type && condition.is(status))
    }

    pub fn unready_since(&self) -> Option<Timestamp> {
        self.condition("Ready", "False")?.last_transition_time
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.phase.as_str(), "Failed" | "Succeeded")
    }

    /// Its containers show as ended meanwhile, though none has failed the pod.
    pub fn is_restarting_all(&self) -> bool {
        !self.is_terminal() && self.condition("AllContainersRestarting", "True").is_some()
    }

    pub(super) fn forget_resources(&mut self) {
        for container in self.container_statuses.iter_mut().chain(&mut self.init_container_statuses) {
            container.resources = None;
            container.allocated_resources = StringMap::default();
        }
    }

    pub fn has_begun(&self) -> bool {
        self.containers().any(ContainerStatus::has_begun)
    }

    pub fn last_finish(&self) -> Option<Timestamp> {
        self.containers().filter_map(|status| status.ended()?.finish()).max()
    }
}

impl ContainerStatus {
    pub fn ended(&self) -> Option<&Terminated> {
        self.state.terminated.as_deref()
    }

    /// The kubelet also calls a container that it never started unknown, once the pod is deleted.
    pub fn has_begun(&self) -> bool {
        self.state.running.is_some()
            || self.last_state.terminated.is_some()
            || self.ended().is_some_and(|end| end.reason != "ContainerStatusUnknown")
    }

    /// The end before its last restart, if it failed then by itself.
    pub fn last_crash(&self) -> Option<&Terminated> {
        self.last_state.terminated.as_deref().filter(|end| !end.is_clean() && end.reason != RESTARTING_ALL)
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.ended()?.exit_code
    }
}

impl Terminated {
    pub fn is_oom(&self) -> bool {
        self.reason == "OOMKilled"
    }

    pub fn is_clean(&self) -> bool {
        self.exit_code.map_or(self.reason == "Completed", |code| code == 0) && !self.is_oom()
    }

    /// Runtimes write the epoch for a time that they do not know.
    pub fn finish(&self) -> Option<Timestamp> {
        self.finished_at.filter(|time| *time > Timestamp::UNIX_EPOCH)
    }
}
