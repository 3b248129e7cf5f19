//! Every pod that the watch has shown, in as little memory as will serve.
//!
//! Of each pod it keeps what that takes of its host. A recognised one is *open* until it is recorded, and is kept as
//! compact JSON until then, even if it is deleted first.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::cluster::counts::Counts;
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::engines::PodTag;
use crate::domain::key::{Id, digest};
use crate::domain::kube::{MARK_PREFIX, Pod, PodSpec};
use crate::domain::place::{Claim, Footprint, Occupancy, Sibling};
use crate::domain::watch::{Past, is_over};
use crate::service::EarlierPods;

/// While the database is down, deleted pods pile up. Past this many, further ones go unrecorded.
const MAX_GONE: usize = 50_000;

/// What a gang's restart needs to know of its last attempt. The first of its pods to arrive works that out.
pub type GangNews = Arc<OnceCell<EarlierPods>>;

#[derive(Default)]
pub struct PodCache {
    /// By the digest of the UID. In order, since a Job's account knows a pod by the first bytes of that.
    pods: BTreeMap<Id, Entry>,
    nodes: HashMap<Id, Node>,
    open_by_workflow: Counts,
    /// The open pods of Jobs by namespace and name, which is all that an eviction tells.
    by_name: HashMap<Id, Id>,
    gone: usize,
    relist: u32,
    is_relisting: bool,
    is_listed: bool,
}

#[derive(Default)]
struct Entry {
    /// The list that last showed it.
    relist: u32,
    footprint: Footprint,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    Unrecognised,
    Open(Box<OpenPod>),
    Closed,
}

#[derive(Default)]
struct Node {
    workflow_id: Id,
    open: Vec<Id>,
    /// Set while a gang has members that have ended and are not recorded. Each further one replaces it.
    gang_news: Option<GangNews>,
}

struct OpenPod {
    node_id: Id,
    name: Option<Id>,
    host: Box<str>,
    created: Option<Timestamp>,
    is_over: bool,
    /// When it needs its next look; `None` if only a change can make it need one.
    due: Option<Timestamp>,
    copy: CachedPod,
}

/// An open pod as it was last seen.
#[derive(Clone)]
pub struct CachedPod {
    pub uid: Id,
    json: Arc<str>,
    pub past: Past,
    pub presence: Presence,
    /// It has not been looked at before.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Gone,
    /// It was deleted while the watch was down.
    Vanished,
}

/// What is known of a pod that a review names.
pub enum Lookup {
    Open(CachedPod),
    Closed,
}

/// A pod from the watch, prepared before the cache is locked.
pub(super) struct Change<'a> {
    pod: &'a Pod,
    presence: Presence,
    recognised: Option<Recognised>,
}

struct Recognised {
    key: NodeKey,
    is_a_member: bool,
    json: Arc<str>,
}

impl<'a> Change<'a> {
    pub(super) fn new(pod: &'a Pod, presence: Presence, identity: Option<(Identity, NodeKey)>) -> Self {
        let recognised = identity.map(|(identity, key)| Recognised {
            key,
            is_a_member: identity.gang.is_some(),
            json: compact(pod),
        });
        Self { pod, presence, recognised }
    }

    pub(super) fn is_of_a_gang(&self) -> bool {
        self.recognised.as_ref().is_some_and(|recognised| recognised.is_a_member)
    }

    fn footprint(&self) -> Footprint {
        if self.presence != Presence::Present {
            return Footprint::default();
        }
        let member = self.recognised.as_ref().filter(|recognised| recognised.is_a_member && !is_over(self.pod));
        Footprint { claim: Claim::of(self.pod), staying_in: member.map(|member| member.key.node_id()) }
    }
}

impl CachedPod {
    pub fn pod(&self) -> Pod {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

impl Entry {
    fn open(&self) -> Option<&OpenPod> {
        if let State::Open(open) = &self.state { Some(open) } else { None }
    }

    fn open_mut(&mut self) -> Option<&mut OpenPod> {
        if let State::Open(open) = &mut self.state { Some(open) } else { None }
    }
}

/// What the feed does to it.
impl PodCache {
    /// Returns the pod's node if that needs a look.
    pub(super) fn put(&mut self, change: Change<'_>, occupancy: &mut Occupancy, now: Timestamp) -> Option<Id> {
        let uid = digest(&[&change.pod.metadata.uid]);
        let is_new = !self.pods.contains_key(&uid);
        let entry = self.pods.entry(uid).or_default();
        entry.relist = self.relist;
        let earlier = std::mem::replace(&mut entry.footprint, change.footprint());
        occupancy.replace(&earlier, &entry.footprint);
        let is_closed = matches!(entry.state, State::Closed);
        let Change { pod, presence, recognised } = change;
        if let Some(Recognised { key, .. }) = &recognised {
            if is_new {
                occupancy.pod_appeared(key);
            } else if earlier.claim.is_some() && pod.status.phase == "Failed" {
                occupancy.pod_failed(key, now);
            }
        }
        let has_room = presence == Presence::Present || self.gone < MAX_GONE;
        if let Some(recognised) = recognised.filter(|_| !is_closed && has_room) {
            return Some(self.open(uid, pod, presence, recognised, now));
        }
        if !is_closed {
            self.take_open(&uid, State::Unrecognised);
        }
        if presence != Presence::Present {
            self.pods.remove(&uid);
        }
        None
    }

    fn open(&mut self, uid: Id, pod: &Pod, presence: Presence, recognised: Recognised, now: Timestamp) -> Id {
        let node_id = recognised.key.node_id();
        let earlier = self.get(&uid).map(|open| (open.node_id, open.copy.clone()));
        if earlier.as_ref().is_none_or(|(earlier_node, _)| *earlier_node != node_id) {
            self.take_open(&uid, State::Unrecognised);
            let workflow_id = recognised.key.workflow_id();
            self.nodes.entry(node_id).or_insert_with(|| Node { workflow_id, ..Node::default() }).open.push(uid);
            self.open_by_workflow.add(workflow_id);
        }
        let meta = &pod.metadata;
        let name = meta.owner("batch", "Job").map(|_| digest(&[&meta.namespace, &meta.name]));
        self.by_name.extend(name.map(|name| (name, uid)));
        self.gone += usize::from(presence != Presence::Present);
        let (past, is_new) = earlier.map_or((Past::default(), true), |(_, copy)| (copy.past, copy.is_new));
        let open = OpenPod {
            node_id,
            name,
            host: pod.spec.node_name.as_str().into(),
            created: meta.creation_timestamp,
            is_over: is_over(pod) || presence != Presence::Present,
            due: Some(now),
            copy: CachedPod { uid, json: recognised.json, past: past.after(pod), presence, is_new },
        };
        let has_an_exit = pod.status.container_statuses.iter().any(|container| container.ended().is_some());
        if recognised.is_a_member && (open.is_over || has_an_exit) {
            self.note_gang_news(&node_id);
        }
        self.pods.entry(uid).or_default().state = State::Open(open.into());
        node_id
    }

    /// For a pod that can no longer be read.
    pub(super) fn forget(&mut self, uid: &str, occupancy: &mut Occupancy) {
        let uid = digest(&[uid]);
        self.take_open(&uid, State::Unrecognised);
        if let Some(entry) = self.pods.remove(&uid) {
            occupancy.replace(&entry.footprint, &Footprint::default());
        }
    }

    pub(super) fn begin_relist(&mut self) {
        self.relist = self.relist.wrapping_add(1);
        self.is_relisting = true;
    }

    /// Returns the nodes that have open pods.
    pub(super) fn end_relist(&mut self, occupancy: &mut Occupancy, now: Timestamp) -> Vec<Id> {
        self.is_relisting = false;
        self.is_listed = true;
        self.pods.retain(|_, entry| {
            if entry.relist == self.relist {
                return true;
            }
            occupancy.replace(&std::mem::take(&mut entry.footprint), &Footprint::default());
            let Some(open) = entry.open_mut() else { return false };
            if open.copy.presence == Presence::Present {
                open.copy.presence = Presence::Vanished;
                open.due = Some(now);
                self.gone += 1;
            }
            true
        });
        self.nodes.keys().copied().collect()
    }

    /// Makes the open pods on these hosts due, and returns their nodes.
    pub(super) fn wake_pods_on(&mut self, hosts: &HashSet<String>, now: Timestamp) -> HashSet<Id> {
        let concerned = self.pods.values_mut().filter_map(Entry::open_mut).filter(|open| hosts.contains(&*open.host));
        let wake = |open: &mut OpenPod| {
            open.due = Some(now);
            open.node_id
        };
        concerned.map(wake).collect()
    }

    fn take_open(&mut self, uid: &Id, next: State) -> Option<Box<OpenPod>> {
        let entry = self.pods.get_mut(uid).filter(|entry| entry.open().is_some())?;
        let State::Open(open) = std::mem::replace(&mut entry.state, next) else { return None };
        self.gone = self.gone.saturating_sub((open.copy.presence != Presence::Present).into());
        if let Some(name) = open.name.filter(|name| self.by_name.get(name) == Some(uid)) {
            self.by_name.remove(&name);
        }
        let node = self.nodes.get_mut(&open.node_id)?;
        node.open.retain(|other| other != uid);
        self.open_by_workflow.take(node.workflow_id, 1);
        if node.open.is_empty() {
            self.nodes.remove(&open.node_id);
        }
        Some(open)
    }
}

/// What the reconciler does to it.
impl PodCache {
    /// The node's pods that need a look, oldest first. None during a list, which comes in the order of names.
    pub fn take_due(&mut self, node_id: &Id, now: Timestamp) -> Vec<CachedPod> {
        let mut due = Vec::new();
        for uid in self.nodes.get(node_id).filter(|_| !self.is_relisting).into_iter().flat_map(|node| &node.open) {
            if let Some(open) = self.pods.get_mut(uid).and_then(Entry::open_mut)
                && open.due.take_if(|due| *due <= now).is_some()
            {
                due.push((open.created, open.copy.clone()));
                open.copy.is_new = false;
            }
        }
        due.sort_by_key(|(created, _)| *created);
        due.into_iter().map(|(_, copy)| copy).collect()
    }

    /// Unless a change has made it due sooner.
    pub fn look_again_at(&mut self, uid: &Id, time: Timestamp) {
        if let Some(open) = self.pods.get_mut(uid).and_then(Entry::open_mut) {
            open.due = Some(open.due.map_or(time, |due| due.min(time)));
        }
    }

    pub fn next_due(&self, node_id: &Id) -> Option<Timestamp> {
        self.of_node(node_id).filter_map(|open| open.due).min().filter(|_| !self.is_relisting)
    }

    /// The pod needs no further look, whatever becomes of it.
    pub fn close(&mut self, uid: &Id) {
        if self.take_open(uid, State::Closed).is_some_and(|open| open.copy.presence != Presence::Present) {
            self.pods.remove(uid);
        }
    }

    pub fn note_gang_news(&mut self, node_id: &Id) {
        if let Some(node) = self.nodes.get_mut(node_id) {
            node.gang_news = Some(GangNews::default());
        }
    }

    /// Unless there has been news since `seen`.
    pub fn clear_gang_news(&mut self, node_id: &Id, seen: &GangNews) {
        if let Some(node) = self.nodes.get_mut(node_id) {
            node.gang_news.take_if(|news| Arc::ptr_eq(news, seen));
        }
    }
}

/// What can be asked of it.
impl PodCache {
    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub fn is_relisting(&self) -> bool {
        self.is_relisting
    }

    pub fn has_open_pods(&self, node_id: &Id) -> bool {
        self.nodes.contains_key(node_id)
    }

    pub fn has_open_pods_in(&self, workflow_id: &Id) -> bool {
        self.open_by_workflow.has_any(workflow_id)
    }

    pub fn gang_news(&self, node_id: &Id) -> Option<GangNews> {
        self.nodes.get(node_id)?.gang_news.clone()
    }

    /// `None` unless the watch has shown it as a recognised pod.
    pub fn look_up(&self, uid: &str) -> Option<Lookup> {
        match &self.pods.get(&digest(&[uid]))?.state {
            State::Open(open) => Some(Lookup::Open(open.copy.clone())),
            State::Closed => Some(Lookup::Closed),
            State::Unrecognised => None,
        }
    }

    pub fn jobs_pod_named(&self, namespace: &str, name: &str) -> Option<CachedPod> {
        Some(self.get(self.by_name.get(&digest(&[namespace, name]))?)?.copy.clone())
    }

    /// The pod with this tag, if it is still going.
    pub fn going(&self, tag: PodTag) -> Option<CachedPod> {
        let mut tagged = self.pods.range(tag.digests()).filter_map(|(_, entry)| entry.open());
        tagged.find(|open| !open.is_over).map(|open| open.copy.clone())
    }

    pub fn open_pods(&self, node_id: &Id) -> Vec<CachedPod> {
        self.of_node(node_id).map(|open| open.copy.clone()).collect()
    }

    /// Those that have ended, or are on their way out.
    pub fn ending_pods(&self, node_id: &Id) -> Vec<CachedPod> {
        self.of_node(node_id).filter(|open| open.is_over).map(|open| open.copy.clone()).collect()
    }

    pub fn siblings(&self, node_id: &Id) -> Vec<Sibling> {
        self.of_node(node_id).filter_map(|open| Some(Sibling { uid: open.copy.uid, created: open.created? })).collect()
    }

    fn of_node(&self, node_id: &Id) -> impl Iterator<Item = &OpenPod> {
        self.nodes.get(node_id).into_iter().flat_map(|node| &node.open).filter_map(|uid| self.get(uid))
    }

    fn get(&self, uid: &Id) -> Option<&OpenPod> {
        self.pods.get(uid)?.open()
    }

    #[cfg(test)]
    pub fn nodes(&self) -> Vec<Id> {
        self.nodes.keys().copied().collect()
    }
}

/// Without what only placement reads, and without the conditions that say that all is well.
fn compact(pod: &Pod) -> Arc<str> {
    let mut pod = pod.clone().slim();
    let PodSpec { node_name, restart_policy, containers, init_containers, scheduling_gates, .. } = pod.spec;
    pod.spec =
        PodSpec { node_name, restart_policy, containers, init_containers, scheduling_gates, ..PodSpec::default() };
    pod.status.conditions.retain(|condition| {
        let kind = condition.r#type.as_str();
        !condition.is("True") || kind == "Ready" || kind.starts_with(MARK_PREFIX) || condition.tells_of_a_disruption()
    });
    // Copied, since shrinking the serialiser's buffer in place would keep its whole allocation.
    serde_json::to_string(&pod).unwrap_or_default().as_str().into()
}
