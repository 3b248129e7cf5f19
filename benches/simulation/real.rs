//! retryd's own domain code, on the simulation's clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use retryd::internals::domain::NodeKey;
use retryd::internals::domain::decide::decide;
use retryd::internals::domain::fleet::{Enforcement, Ledger, Sample, Spread, Terms, Thresholds, Window, accuse};
use retryd::internals::domain::history::History;
use retryd::internals::domain::hold::release_time;
use retryd::internals::domain::kube::{Host, Pod, View};
use retryd::internals::domain::observe::{Evidence, Outcome};
use retryd::internals::domain::outage::Incidents;
use retryd::internals::domain::place::{Claim, Contents, Context, Inventory, Room, steer};
use retryd::internals::domain::policy::Policy;
use retryd::internals::domain::report::AttemptReport;
use retryd::internals::domain::throttle::{Bucket, Throttle};
use retryd::internals::domain::time::after;
use serde_json::json;

use crate::world::{End, Ending, Placement, Step, Strategy, World};

#[derive(Default)]
pub struct Retryd {
    thresholds: Thresholds,
    policy: Arc<Policy>,
    histories: HashMap<usize, History>,
    /// By workload; the store keeps these in the server.
    buckets: HashMap<usize, Bucket>,
    inventory: (Vec<usize>, Inventory),
    window: Window,
    ledger: Ledger,
    spread: Spread,
    incidents: Arc<Incidents>,
    has_news: bool,
    /// Held retries go once their outage is over, and do not wait for their verdict's time.
    releases_early: bool,
}

pub fn time(seconds: u64) -> Timestamp {
    after(Timestamp::UNIX_EPOCH, Duration::from_secs(1_800_000_000 + seconds))
}

fn key(step: &Step) -> NodeKey {
    NodeKey {
        namespace: format!("team-{}", step.workload % 3),
        workflow: step.id.to_string(),
        node: "step".into(),
        ..NodeKey::default()
    }
}

/// One that retryd's exclusion has kept Pending for long.
fn stranded_pod() -> Pod {
    let added = json!({"required": {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["0"]}]}});
    let condition = json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": Timestamp::UNIX_EPOCH});
    let metadata = json!({"annotations": {"retryd/added": added.to_string()}});
    Pod::from_json(&json!({"metadata": metadata, "status": {"phase": "Pending", "conditions": [condition]}})).unwrap()
}

pub fn numbers(names: &[String]) -> Vec<usize> {
    names.iter().filter_map(|name| name.parse().ok()).collect()
}

/// Every host holds four pods, and every pod takes one of those places.
fn room_of(world: &World) -> Room {
    let mut room = Room::default();
    let mut add = |host: String, pods: usize| {
        let mut pod = Pod::default();
        pod.spec.node_name = host;
        let claim = Claim::of(&pod).unwrap();
        (0..pods).for_each(|_| room.add(&claim));
    };
    world.hosts().for_each(|host| add(host.to_string(), 4 - world.free_slots(host)));
    add(String::new(), world.queue_length());
    room
}

impl Retryd {
    pub fn new(thresholds: Thresholds, throttles: bool) -> Self {
        let policy = Arc::new(Policy { throttle: throttles.then(Throttle::default), ..Policy::default() });
        Self { thresholds, policy, ..Self::default() }
    }

    pub fn releasing_early(self) -> Self {
        Self { releases_early: true, ..self }
    }

    fn follow(&mut self, world: &World) {
        if !world.hosts().eq(self.inventory.0.iter().copied()) {
            let ready = json!({"allocatable": {"pods": "4"}, "conditions": [{"type": "Ready", "status": "True"}]});
            let host = |id: usize| {
                Host::from_json(&json!({"metadata": {"name": id.to_string()}, "status": ready}))
                    .unwrap()
                    .admitted()
                    .unwrap()
            };
            self.inventory = (
                world.hosts().collect(),
                Inventory::new(Contents { hosts: world.hosts().map(host).collect(), ..Contents::default() }).unwrap(),
            );
        }
    }
}

impl Strategy for Retryd {
    fn place(&mut self, step: &Step, world: &World) -> Placement {
        self.follow(world);
        let inventory = Some(&self.inventory.1);
        let quarantined =
            self.ledger.quarantined(&key(step).namespace, Enforcement::Enforce, inventory, time(world.now));
        let history = self.histories.entry(step.id).or_default();
        let room = (!step.failures.is_empty()).then(|| room_of(world));
        let context = Context {
            quarantined: &quarantined,
            inventory,
            room: room.as_ref(),
            ..Context::new(&self.policy, history)
        };
        let steering = steer(Some(&Pod::default()), context);
        let patience = steering.may_strand.then_some(300);
        Placement { excluded: numbers(&steering.excluded_hosts), avoided: numbers(&steering.avoided_hosts), patience }
    }

    fn ended(&mut self, step: &Step, end: &End, world: &World) -> Option<u64> {
        let End { host, ending, started, .. } = *end;
        let (exit_code, reason) = match ending {
            Ending::Success => (Some(0), ""),
            Ending::Error => (Some(1), "Error"),
            Ending::Reclaimed => (None, "Terminated"),
            Ending::Unscheduled => (None, "Unschedulable"),
        };
        let host = host.map(|host| host.to_string()).unwrap_or_default();
        let outcome = Outcome {
            host,
            exit_code,
            reason: reason.into(),
            message: end.message.clone(),
            start_time: Some(time(started)),
            ..Outcome::default()
        };
        let now = time(world.now);
        let evidence = if ending == Ending::Unscheduled {
            Evidence::of_pod(stranded_pod(), now)
        } else {
            Evidence { outcome, now, ..Evidence::default() }
        };
        let report = AttemptReport {
            key: key(step),
            attempt: Some(step.failures.len() as u32),
            workload: step.workload.to_string(),
            evidence,
            policy: Arc::clone(&self.policy),
            incidents: Some(Arc::clone(&self.incidents)),
            ..AttemptReport::default()
        };
        let mut history = self.histories.remove(&step.id).unwrap_or_default();
        let bucket = self.buckets.entry(step.workload).or_default();
        let decision = decide(&report.observe(time(world.now)), &history, *bucket);
        *bucket = decision.bucket;
        let attempt = decision.attempt;
        self.window.add_attempt(&key(step), &attempt);
        if let Some(sample) = Sample::of(&key(step), &attempt) {
            self.spread.add(attempt.host_name(), &sample);
        }
        self.has_news = true;
        let wait = attempt.answer.failure.as_ref()?.retry_after?;
        history.add(attempt);
        self.histories.insert(step.id, history);
        Some(wait.as_secs_f64().ceil() as u64)
    }

    fn is_released(&self, step: &Step, world: &World) -> bool {
        let last = self.histories.get(&step.id).and_then(|history| history.attempts().next_back());
        let release = last.and_then(|last| release_time(&key(step), last, &self.incidents.outages));
        self.releases_early && release.is_some_and(|release| release <= time(world.now))
    }

    fn outages_declared(&self) -> usize {
        self.incidents.outages.iter().count()
    }

    fn newly_blamed(&mut self, world: &World) -> Vec<usize> {
        if !std::mem::take(&mut self.has_news) {
            return Vec::new();
        }
        let (now, inventory) = (time(world.now), Some(&self.inventory.1));
        self.window.expire(now);
        self.ledger.tidy(inventory, now);
        for accusation in accuse(&self.window, &self.ledger, self.thresholds, now) {
            self.ledger.convict(accusation, Terms::default(), inventory, self.window.host_count(), now);
        }
        let incidents = Arc::make_mut(&mut self.incidents);
        incidents.quarantines = self.ledger.quarantines(Enforcement::Enforce);
        self.spread.expire(now);
        self.spread.review(Arc::make_mut(&mut incidents.outages), self.window.host_count(), now);
        self.ledger
            .marks(inventory, now)
            .filter(|(_, mark)| mark.since == now)
            .filter_map(|(host, _)| host.parse().ok())
            .collect()
    }
}
