//! One replica. Tests start with Tokio's clock paused, and it moves only while the rig waits for something.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::task::JoinSet;
use tower::ServiceExt;

use super::*;
use crate::cluster::cache::Work;
use crate::cluster::{Settings, Watcher, Webhook};
use crate::domain::stamping::Stamping;
use crate::service::testing::Fixture;
use crate::sync::lock;

const TICK: Duration = Duration::from_millis(5);
const TICKS_PER_WATCH: usize = 600;
/// Less than a review's deadline, so that none is ever late because the machine is busy.
const LONGEST_REVIEW: Duration = Duration::from_millis(480);

pub struct Rig {
    pub api: ScriptedApi,
    pub fixture: Fixture,
    pub watcher: Arc<Watcher>,
    settings: Settings,
    webhook: axum::Router,
    /// Its own, or other tests would decide when its watches are closed for a moment.
    ticks: AtomicUsize,
    _tasks: JoinSet<()>,
    /// Tokio skips ahead whenever it is idle, as it is while SQLite's thread works, unless a blocking task is running.
    _holds_the_clock: std::sync::mpsc::Sender<()>,
}

impl Rig {
    pub async fn up() -> Self {
        Self::on(ScriptedApi::default()).await
    }

    pub async fn on(api: ScriptedApi) -> Self {
        Self::with(api, WebhookMode::Enforce, Stamping::default()).await.loaded().await
    }

    pub async fn stamping(mode: WebhookMode, ends_stuck_pods: bool) -> Self {
        Self::with(ScriptedApi::default(), mode, Stamping { is_on: true, ends_stuck_pods }).await.loaded().await
    }

    /// Adds the hosts h1 to h3, which have two cores each, and the Job of [`of_job`]. It may not have loaded them yet.
    pub async fn with(api: ScriptedApi, webhook_mode: WebhookMode, stamping: Stamping) -> Self {
        let settings = Settings {
            cluster: String::new(),
            namespace_selector: String::new(),
            webhook_mode,
            deletes_stranded_pods: true,
            ends_hung_pods: true,
            holds_retries: true,
            stamping,
            argo_config: "argo/settings".parse().unwrap(),
            max_node_conditions: 1,
        };
        ["h1", "h2", "h3"].into_iter().for_each(|name| api.put("nodes", host(name)));
        api.put("jobs", job(json!({"backoffLimit": 50})));
        Self::start(api, Fixture::new(), settings).await
    }

    pub async fn another_replica(&self) -> Self {
        let fixture = self.fixture.another_replica();
        Self::start(self.api.another_connection(), fixture, self.settings.clone()).await.loaded().await
    }

    async fn start(api: ScriptedApi, fixture: impl Future<Output = Fixture>, settings: Settings) -> Self {
        let (holds_the_clock, released) = std::sync::mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv());
        let fixture = fixture.await;
        let (watcher, tasks) = Watcher::start(Arc::clone(&fixture.service), api.client(), settings.clone());
        let watcher = Arc::new(watcher);
        let webhook = Webhook::new(Arc::clone(&fixture.service), Some(Arc::clone(&watcher)), settings.clone()).routes();
        Self {
            api,
            fixture,
            watcher,
            settings,
            webhook,
            ticks: 1.into(),
            _tasks: tasks,
            _holds_the_clock: holds_the_clock,
        }
    }

    async fn loaded(self) -> Self {
        self.until(async || self.watcher.is_loaded()).await;
        self
    }

    async fn tick(&self) {
        if self.ticks.fetch_add(1, Ordering::Relaxed).is_multiple_of(TICKS_PER_WATCH) {
            self.api.renew_watches();
        }
        tokio::time::advance(TICK).await;
        give_way().await;
    }

    /// Lets this much time pass for timeouts and pauses. The service's own clock stands still.
    pub async fn pass(&self, time: Duration) {
        const STEP: Duration = Duration::from_millis(100);
        for _ in 0..time.div_duration_f32(STEP) as u32 {
            self.api.renew_watches();
            tokio::time::advance(STEP).await;
            give_way().await;
        }
    }

    /// The deadline only keeps a broken test from hanging.
    pub async fn until(&self, holds: impl AsyncFn() -> bool) {
        let started = std::time::Instant::now();
        while !holds().await {
            assert!(started.elapsed() < Duration::from_secs(40), "it never came true");
            self.tick().await;
        }
    }

    pub async fn post(&self, path: &str, body: String) -> Value {
        let request = http::Request::post(path).body(Body::from(body)).unwrap();
        let mut response = std::pin::pin!(self.webhook.clone().oneshot(request));
        let started = tokio::time::Instant::now();
        let longest = if path.contains("timeout=5s") { LONGEST_REVIEW * 9 } else { LONGEST_REVIEW };
        let response = loop {
            tokio::select! {
                biased;
                response = &mut response => break response.unwrap(),
                () = self.tick(), if started.elapsed() < longest => {}
            }
        };
        let bytes = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        serde_json::from_slice::<Value>(&bytes).unwrap()["response"].take()
    }

    /// The pod as the API server would store it.
    pub async fn admit(&self, pod: Value) -> Value {
        self.patched("/mutate", review(&pod)).await
    }

    /// The pod as a write of its status would leave it. The watch shows it as it was before.
    pub async fn write_status(&self, old: &Value, new: Value) -> Value {
        self.api.put("pods", old.clone());
        let update = json!({"request": {"operation": "UPDATE", "subResource": "status", "oldObject": old}});
        self.patched("/mutate/status?timeout=5s", merged(review(&new), update)).await
    }

    pub async fn patched(&self, path: &str, review: Value) -> Value {
        let mut pod = review["request"]["object"].clone();
        let response = self.post(path, review.to_string()).await;
        assert_eq!((&response["uid"], &response["allowed"]), (&json!("review"), &json!(true)));
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut pod, &patch).unwrap();
        }
        pod
    }

    /// Writes the failure, and waits until it is recorded. Returns the stamp's type.
    pub async fn fail(&self, pod: Value) -> Value {
        let stamped = self.write_status(&not_started(&pod), pod).await;
        let announced = self.api.requests("POST events").len();
        self.api.put("pods", stamped.clone());
        self.until(async || self.api.requests("POST events").len() > announced).await;
        stamp_of(&stamped)
    }

    /// Waits until the step has this many.
    pub async fn attempts(&self, node: &str, count: usize) -> Vec<Attempt> {
        let key = NodeKey { namespace: "ml".into(), workflow: "flow".into(), node: node.into(), ..NodeKey::default() };
        let stored = async || self.fixture.service.attempts(&key, 0, 5000).await.unwrap();
        self.until(async || stored().await.len() >= count).await;
        stored().await
    }

    /// Waits until the watcher has taken in every pod that it was told of.
    pub async fn settle(&self) {
        static MARKERS: AtomicUsize = AtomicUsize::new(0);
        let name = format!("marker-{}", MARKERS.fetch_add(1, Ordering::Relaxed));
        self.api.put("pods", of_step(&name, exited(&name, "h1", 0)));
        self.attempts(&name, 1).await;
    }

    /// Looks at what the service's clock has made due, and waits until the records are stored.
    pub async fn reconcile(&self) {
        self.settle().await;
        let nodes = lock(&self.watcher.cache.pods).nodes();
        for node_id in &nodes {
            let mut look = std::pin::pin!(Arc::clone(&self.watcher.reconciler).reconcile(Work::Node(*node_id)));
            while futures::poll!(&mut look).is_pending() {
                self.tick().await;
            }
        }
        self.until(async || nodes.iter().all(|node_id| self.watcher.records.unrecorded(node_id).is_empty())).await;
    }

    pub fn has_metric(&self, line: &str) -> bool {
        self.fixture.service.metrics.render().contains(line)
    }
}

/// To the other tasks, and to SQLite's thread.
async fn give_way() {
    tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_micros(500))).await.unwrap();
}
