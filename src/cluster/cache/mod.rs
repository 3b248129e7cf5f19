//! The cluster as it was last seen.
//!
//! Each kind has a feed, which lists and then watches it. A feed only changes memory and adds keys to the queue, so it
//! keeps up whatever the database and the reconciler do. Locks are taken in the order pods, then occupancy, and no other
//! two are held together.

mod argo_config;
mod events;
mod feed;
mod inventory;
mod limits;
mod mirror;
mod namespaces;
mod owners;
mod pods;
mod teams;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub(super) use self::pods::{CachedPod, Lookup, Presence};

use self::argo_config::ArgoConfig;
use self::events::EventCache;
use self::feed::{Change, changes};
use self::inventory::Mirrors;
use self::namespaces::Namespaces;
use self::owners::OwnerCache;
use self::pods::PodCache;
use self::teams::TeamFeed;
use super::api::{ApiServer, EVENTS, JOBS, Kind, PODS, TASK_RUNS, WORKFLOWS};
use super::queue::Queue;
use super::settings::Settings;
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::key::{Id, digest};
use crate::domain::kube::{Event, Job, Meta, Pod, REFUNDS, TaskRun, View, Workflow};
use crate::domain::report::ObservedReport;
use crate::domain::time::{elapsed, minutes};
use crate::domain::watch::{Owner, OwnerEnd};
use crate::service::{LiveCluster, Service};
use crate::sync::lock;

/// A gang's members change together, and each look reads them all.
pub(super) const GANG_PERIOD: Duration = Duration::from_secs(2);
/// Hosts fail together too, and each look for their pods goes through all pods.
const HOSTS_PERIOD: Duration = Duration::from_millis(500);
/// An owner's end may be shown before its last pod is.
const PODS_LAG: Duration = Duration::from_secs(1);
/// Each list shows every end again, and older ones are left alone.
const ENDS_RECORDED_FOR: Duration = minutes(24 * 60);

/// What needs a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Node(Id),
    /// A Job that has an account, by its UID's digest.
    Job(Id),
    /// The same for a Workflow.
    Workflow(Id),
}

pub(super) struct Cache {
    pub inventory: Mirrors,
    pub jobs: Mutex<OwnerCache<Job>>,
    pub workflows: Mutex<OwnerCache<Workflow>>,
    pub task_runs: Mutex<OwnerCache<TaskRun>>,
    pub argo: ArgoConfig,
    pub pods: Mutex<PodCache>,
    pub namespaces: Namespaces,
    /// The ends that are yet to be recorded, by their owner's UID, each with when it was seen. They outlast their owners.
    pub ends: Mutex<HashMap<Id, (Arc<OwnerEnd>, Timestamp)>>,
    end_queue: Queue<Id>,
    teams: TeamFeed,
    events: Mutex<EventCache>,
    /// A pod or an owner has changed.
    changed: Notify,
    queue: Queue<Work>,
    live: Arc<LiveCluster>,
    service: Arc<Service>,
    cluster: String,
}

/// Which node a pod is of, by its own marks and its owner's.
pub(super) struct Recognition {
    pub identity: Identity,
    pub key: NodeKey,
    pub owner: Owner,
    /// The pod's metadata with its owner's marks, if that has any.
    pub marked: Option<Meta>,
}

impl Cache {
    pub(super) fn new(service: Arc<Service>, settings: &Settings, queue: Queue<Work>, end_queue: Queue<Id>) -> Self {
        Self {
            inventory: Mirrors::default(),
            jobs: Mutex::new(OwnerCache::new(Job::slim)),
            workflows: Mutex::new(OwnerCache::new(Workflow::slim)),
            task_runs: Mutex::new(OwnerCache::new(TaskRun::slim)),
            argo: ArgoConfig::default(),
            pods: Mutex::default(),
            namespaces: Namespaces::new(&settings.namespace_selector),
            ends: Mutex::default(),
            end_queue,
            teams: TeamFeed::default(),
            events: Mutex::default(),
            changed: Notify::new(),
            queue,
            live: service.live(&settings.cluster),
            service,
            cluster: settings.cluster.clone(),
        }
    }

    /// `None` for a pod that retryd does not know, or is to ignore.
    pub(super) fn recognise(&self, pod: &Meta) -> Option<Recognition> {
        let owner = self.owner_of(pod);
        let marked = owner.metadata().and_then(|owner| owner.marks_on(pod));
        let identity = Identity::by_marks(marked.as_ref().unwrap_or(pod))?;
        let key = identity.key(&self.cluster, &pod.namespace);
        Some(Recognition { identity, key, owner, marked })
    }

    fn owner_of(&self, pod: &Meta) -> Owner {
        if let Some(job) = pod.owner("batch", "Job") {
            return lock(&self.jobs).owner_of(pod, &job.uid, Owner::Job);
        }
        if let Some(run) = pod.owner("tekton.dev", "TaskRun") {
            return lock(&self.task_runs).owner_of(pod, &run.uid, Owner::TaskRun);
        }
        let Some(workflow) = pod.owner("argoproj.io", "Workflow") else { return Owner::Unknown };
        let controller = self.argo.get();
        lock(&self.workflows).owner_of(pod, &workflow.uid, |workflow| Owner::Workflow(workflow, controller))
    }

    /// What the webhook has changed is, in any namespace: its budget must be spent, and it must not stay stranded.
    pub(super) fn is_to_be_watched(&self, observed: &ObservedReport) -> bool {
        self.namespaces.is_selected(&observed.report.key.namespace)
            || observed.report.stamp.is_some()
            || observed.observation.pods().any(|pod| !pod.changes.is_empty())
    }

    /// `None` while the watch of Events is down.
    pub(super) fn events_of(&self, pod: &Meta) -> Option<Vec<Event>> {
        lock(&self.events).of(pod)
    }

    /// Whether the watches that a verdict on this pod rests on are up. Without them no budget would ever be spent, or
    /// a team's word against a rerun would go unheard.
    pub(super) fn is_current_for(&self, pod: &Meta) -> bool {
        let has_pods = lock(&self.live.occupancy).is_current;
        let has_jobs = pod.owner("batch", "Job").is_none() || lock(&self.jobs).is_current();
        let has_workflows = pod.owner("argoproj.io", "Workflow").is_none() || lock(&self.workflows).is_current();
        let has_task_runs = pod.owner("tekton.dev", "TaskRun").is_none() || lock(&self.task_runs).is_current();
        has_pods && has_jobs && has_workflows && has_task_runs && self.teams.is_listed()
    }

    /// A pod can be reviewed a moment before the watch shows its owner.
    pub(super) async fn await_owner_of(&self, pod: &Meta, patience: Duration) {
        let may_be_late = || pod.deletion_timestamp.is_none() && matches!(self.owner_of(pod), Owner::Deleted);
        self.await_change(patience, || (!may_be_late()).then_some(())).await;
    }

    /// Asks again after each change to a pod or an owner, until there is an answer or the time is up.
    pub(super) async fn await_change<T>(&self, patience: Duration, ask: impl Fn() -> Option<T>) -> Option<T> {
        let answer = async {
            loop {
                let changed = self.changed.notified();
                match ask() {
                    Some(answer) => return answer,
                    None => changed.await,
                }
            }
        };
        timeout(patience, answer).await.ok()
    }

    /// In tasks of their own, so that a relist of pods does not hold up the hosts. None of them ends.
    pub(super) fn follow(self: &Arc<Self>, api: &ApiServer, settings: &Settings, tasks: &mut JoinSet<()>) {
        tasks.spawn(Arc::clone(self).follow_inventory(api.clone()));
        let workflow = |workflow| Owner::Workflow(workflow, None);
        tasks.spawn(Arc::clone(self).follow_owners(api.clone(), JOBS, |cache| &cache.jobs, Owner::Job));
        tasks.spawn(Arc::clone(self).follow_owners(api.clone(), WORKFLOWS, |cache| &cache.workflows, workflow));
        tasks.spawn(Arc::clone(self).follow_owners(api.clone(), TASK_RUNS, |cache| &cache.task_runs, Owner::TaskRun));
        tasks.spawn(Arc::clone(self).follow_teams(api.clone()));
        if settings.stamping.is_on {
            let (cache, api, name) = (Arc::clone(self), api.clone(), settings.argo_config.clone());
            tasks.spawn(async move { cache.argo.follow(&api, &name, || lock(&cache.workflows).is_current()).await });
        }
        tasks.spawn(Arc::clone(self).follow_events(api.clone()));
        tasks.spawn(Arc::clone(self).follow_pods(api.clone()));
    }

    async fn follow_inventory(self: Arc<Self>, api: ApiServer) {
        tokio::select! {
            () = self.inventory.follow(&api, &self.service) => {}
            () = limits::follow(&api, &self.service, &self.live) => {}
            () = self.namespaces.follow(&api, &self.service) => {}
            () = self.wake_the_pods_of_dead_hosts() => {}
        }
    }

    async fn follow_teams(self: Arc<Self>, api: ApiServer) {
        self.teams.follow(&api, &self.service, &self.live).await;
    }

    /// Nothing changes in a pod when its host dies.
    async fn wake_the_pods_of_dead_hosts(&self) {
        let mut known = HashSet::new();
        loop {
            self.inventory.hosts_changed.notified().await;
            let dead = self.inventory.dead_hosts();
            let newly_dead = &dead - &known;
            known = dead;
            if !newly_dead.is_empty() {
                let nodes = lock(&self.pods).wake_pods_on(&newly_dead, self.service.now());
                nodes.into_iter().for_each(|node_id| self.queue.add(Work::Node(node_id)));
            }
            sleep(HOSTS_PERIOD).await;
        }
    }

    async fn follow_events(self: Arc<Self>, api: ApiServer) {
        let mut changes = pin!(changes::<Event>(&api, EVENTS));
        while let Some(change) = changes.next().await {
            lock(&self.events).apply(change);
        }
    }

    async fn follow_owners<T: View + Send + Sync>(
        self: Arc<Self>,
        api: ApiServer,
        kind: Kind,
        owners: fn(&Self) -> &Mutex<OwnerCache<T>>,
        as_owner: fn(Arc<T>) -> Owner,
    ) {
        let mut changes = pin!(changes::<T>(&api, kind));
        while let Some(change) = changes.next().await {
            let changed = lock(owners(&self)).apply(change);
            if let Some(owner) = changed {
                self.note_a_change(&as_owner(owner));
            }
            self.changed.notify_waiters();
        }
    }

    fn note_a_change(&self, owner: &Owner) {
        let Some(meta) = owner.metadata() else { return };
        let uid = digest(&[&meta.uid]);
        match owner {
            _ if meta.annotations.get(REFUNDS).is_none() => {}
            Owner::Job(_) => self.queue.add(Work::Job(uid)),
            Owner::Workflow(..) => self.queue.add(Work::Workflow(uid)),
            _ => {}
        }
        let now = self.service.now();
        if let Some(end) = OwnerEnd::of(owner).filter(|end| elapsed(end.time, now) < ENDS_RECORDED_FOR) {
            lock(&self.ends).insert(uid, (end.into(), now));
            self.end_queue.add_after(uid, PODS_LAG);
        }
    }

    async fn follow_pods(self: Arc<Self>, api: ApiServer) {
        // A pod's Node and Events tell a dead host from a drained one, and its owner a removal from a failure.
        let has_the_rest = || {
            let has_events = lock(&self.events).has_started();
            let has_jobs = lock(&self.jobs).has_started();
            let has_workflows = lock(&self.workflows).has_started();
            let has_task_runs = lock(&self.task_runs).has_started();
            let has_its_settings = self.teams.has_started() && self.namespaces.are_known();
            has_events
                && has_jobs
                && has_workflows
                && has_task_runs
                && has_its_settings
                && self.inventory.has_listed_hosts()
        };
        while !has_the_rest() {
            sleep(Duration::from_millis(5)).await;
        }
        let mut changes = pin!(changes::<Pod>(&api, PODS));
        while let Some(change) = changes.next().await {
            self.apply(change);
            self.changed.notify_waiters();
            tokio::task::coop::consume_budget().await;
        }
    }

    fn apply(&self, change: Change<Pod>) {
        match change {
            Change::Present(pod) => self.put(&pod, Presence::Present),
            Change::Deleted(pod) => self.put(&pod, Presence::Gone),
            Change::Unreadable(name) => lock(&self.pods).forget(&name.uid, &mut lock(&self.live.occupancy)),
            Change::RelistBegins => {
                lock(&self.pods).begin_relist();
                lock(&self.live.occupancy).is_current = false;
            }
            Change::RelistEnds => self.end_relist(),
            Change::NotServed | Change::Down => lock(&self.live.occupancy).is_current = false,
            Change::Up => lock(&self.live.occupancy).is_current = true,
        }
    }

    fn put(&self, pod: &Pod, presence: Presence) {
        let identity = self.recognise(&pod.metadata).map(|recognition| (recognition.identity, recognition.key));
        let change = pods::Change::new(pod, presence, identity);
        let wait = if change.is_of_a_gang() { GANG_PERIOD } else { Duration::ZERO };
        let mut pods = lock(&self.pods);
        let node_id = pods.put(change, &mut lock(&self.live.occupancy), self.service.now());
        if let Some(node_id) = node_id.filter(|_| !pods.is_relisting()) {
            self.queue.add_after(Work::Node(node_id), wait);
        }
    }

    fn end_relist(&self) {
        let mut pods = lock(&self.pods);
        let mut occupancy = lock(&self.live.occupancy);
        let is_the_first = !pods.is_listed();
        for node_id in pods.end_relist(&mut occupancy, self.service.now()) {
            self.queue.add(Work::Node(node_id));
        }
        occupancy.is_current = true;
        if is_the_first {
            tracing::info!("the pods are listed");
        }
    }
}
