//! Wires the service to its listeners and background tasks, supervises them, and drains on a signal.

mod listen;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

pub use self::listen::{certificates, crypto_provider};

use self::listen::{Listener, handler_of};
use crate::access::{Access, Tokens};
use crate::clock::SystemClock;
use crate::cluster::{self, PathSecret, Watcher, Webhook};
use crate::config::{Config, DatabaseConfig};
use crate::domain::stamping::Stamping;
use crate::files::{read_policies, read_settings, text_of};
use crate::grpc::{self, Handler, Health};
use crate::notifier;
use crate::page::Site;
use crate::reload::Live;
use crate::service::{Policies, Service};
use crate::store::{Store, StoreError};
use crate::telemetry::Metrics;
use crate::telemetry::traces::Exporter;

/// The database often starts beside retryd.
const DATABASE_PATIENCE: Duration = Duration::from_secs(20);
const DRAIN_DEADLINE: Duration = Duration::from_secs(8);

pub struct Server {
    pub service: Arc<Service>,
    pub grpc_address: SocketAddr,
    pub http_address: Option<SocketAddr>,
    health: Health,
    watcher: Option<Arc<Watcher>>,
    stop: CancellationToken,
    listeners: JoinSet<anyhow::Result<()>>,
    /// Each runs for ever; one that ends yields its name, and ends the process.
    background: JoinSet<&'static str>,
    drain_delay: Duration,
    exporter: Option<Exporter>,
}

impl Server {
    /// `notice` is shown on every page.
    pub async fn start(config: Config, notice: Option<&'static str>) -> anyhow::Result<Self> {
        config.check_exposure()?;
        listen::choose_the_crypto_provider();
        crate::domain::key::check_name("--cluster", &config.cluster)?;
        let metrics = Arc::new(Metrics::default());
        let policies =
            config.policies.as_deref().map(|path| follow_policies(path, &metrics)).transpose()?.unwrap_or_default();
        let access = config
            .tokens
            .as_deref()
            .map(|path| follow_tokens(path, &metrics))
            .transpose()?
            .unwrap_or_else(Access::open);
        let tls = listen::tls("tls", &[&config.tls_cert, &config.tls_key, &config.tls_client_ca], &metrics)?;
        let webhook_tls = listen::tls(
            "webhook_tls",
            &[&config.webhook_cert, &config.webhook_key, &config.webhook_client_ca],
            &metrics,
        )?;
        let path_secret =
            config.webhook_path_secret.as_deref().map(|path| follow_the_path_secret(path, &metrics)).transpose()?;
        let exporter = config.otlp_endpoint.as_deref().map(Exporter::start).transpose()?;
        let store = open_store(&config.database).await?;
        let service = Arc::new(Service::new(store, Arc::new(SystemClock), policies, metrics, config.settings()));
        let in_cluster = cluster::Settings {
            cluster: config.cluster.clone(),
            namespace_selector: config.namespace_selector.clone(),
            webhook_mode: config.default_webhook_mode(),
            deletes_stranded_pods: config.delete_stranded_pods,
            ends_hung_pods: config.end_hung_pods,
            holds_retries: config.hold_retries,
            argo_config: config.argo_config.clone(),
            max_node_conditions: config.max_node_conditions,
            stamping: Stamping { is_on: config.stamp_verdicts, ends_stuck_pods: config.end_stuck_pods },
        };
        let mut background = JoinSet::new();
        let mut watcher = None;
        if config.watch {
            let (started, mut tasks) =
                Watcher::start(Arc::clone(&service), cluster::connect().await?, in_cluster.clone());
            background.spawn(async move { tasks.join_next().await }.map(|_| "watcher"));
            watcher = Some(Arc::new(started));
        }

        let health = Health::new(watcher.is_none()).await;
        let stop = CancellationToken::new();
        let mut listeners = JoinSet::new();
        let mut serve = |flag: &str, address: SocketAddr, routes: Handler, tls| {
            let listener = Listener::bind(flag, address)?;
            let address = listener.address;
            listeners.spawn(listener.serve(routes, tls, stop.clone()));
            tracing::info!(flag, %address, "listening");
            anyhow::Ok(address)
        };
        let site = Site { service: Arc::clone(&service), access: access.clone(), notice };
        let http_address = config
            .http_listen
            .map(|address| serve("--http-listen", address, handler_of(site.routes()), tls.clone()))
            .transpose()?;
        if let Some(address) = config.webhook_listen {
            let mut routes = Webhook::new(Arc::clone(&service), watcher.clone(), in_cluster).routes();
            if let Some(secret) = path_secret {
                routes = PathSecret::guard(secret, routes);
            }
            serve("--webhook-listen", address, handler_of(routes), webhook_tls)?;
        }
        if let Some(address) = config.health_listen {
            serve("--health-listen", address, Handler::new(health.add_to(Routes::default())), None)?;
        }
        let grpc_address = serve(
            "--listen",
            config.listen,
            grpc::handler(&service, access, config.max_calls as usize, &health)?,
            tls,
        )?;

        let weigher = Arc::clone(&service);
        let expirer = Arc::clone(&service);
        background.spawn(async move { weigher.weigh_evidence().await }.map(|()| "weighing of evidence"));
        background.spawn(async move { expirer.expire().await }.map(|()| "retention"));
        let indexer = Arc::clone(&service);
        background.spawn(async move { indexer.keep_the_index().await }.map(|()| "indexer"));
        let teller = Arc::clone(&service);
        background.spawn(async move { notifier::run(&teller).await }.map(|()| "notifier"));
        Ok(Self {
            service,
            grpc_address,
            http_address,
            health,
            watcher,
            stop,
            listeners,
            background,
            drain_delay: config.drain_delay,
            exporter,
        })
    }

    /// Serves until `shutdown`, then turns health off, drains and returns.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        let is_loaded = || self.watcher.as_ref().is_none_or(|watcher| watcher.is_loaded());
        tokio::select! {
            () = shutdown => {}
            () = self.health.follow(&self.service, is_loaded) => return Err(anyhow!("the store's writer has stopped")),
            Some(ended) = self.background.join_next() => return Err(anyhow!("the {} has stopped", ended?)),
            Some(ended) = self.listeners.join_next() => return ended?.and(Err(anyhow!("a listener has stopped"))),
        }
        tracing::info!("draining");
        self.health.set_ready(false).await;
        tokio::time::sleep(self.drain_delay).await;
        self.health.end_watches().await;
        self.stop.cancel();
        if tokio::time::timeout(DRAIN_DEADLINE, self.listeners.join_all()).await.is_err() {
            tracing::warn!("closed connections that did not drain in time");
        }
        self.background.shutdown().await;
        self.service.close().await;
        if let Some(exporter) = self.exporter {
            exporter.flush().await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

/// Resolves on SIGTERM or SIGINT. The handlers are in place as soon as this returns.
#[cfg(unix)]
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Brings the schema and the index up to date.
pub async fn migrate(database: &DatabaseConfig) -> Result<(), StoreError> {
    // What is safe behind a pooler is safe without one, so nobody need say which it is.
    let is_pooled = database.url.starts_with("postgres");
    let store = open_store(&DatabaseConfig { is_pooled, ..database.clone() }).await?;
    store.index_everything().await?;
    store.close().await;
    Ok(())
}

async fn open_store(database: &DatabaseConfig) -> Result<Store, StoreError> {
    let started = Instant::now();
    loop {
        match Store::open(&database.url, database.is_pooled).await {
            Err(error @ StoreError::Unavailable(_)) if started.elapsed() < DATABASE_PATIENCE => {
                tracing::warn!(%error, "waiting for the database")
            }
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn follow_policies(path: &Path, metrics: &Metrics) -> anyhow::Result<Arc<Live<Policies>>> {
    let name = path.to_owned();
    Live::follow("policies", vec![path.into()], metrics, move |contents| {
        let (catalog, warnings) = read_policies(&name, &contents.concat())?;
        warnings.iter().for_each(|warning| tracing::warn!(warning, "a policy cannot be what its author meant"));
        Ok(Policies::new(catalog))
    })
}

fn follow_the_path_secret(path: &Path, metrics: &Metrics) -> anyhow::Result<Arc<Live<PathSecret>>> {
    Live::follow("webhook_path_secret", vec![path.into()], metrics, |contents| {
        Ok(PathSecret::new(&text_of(&contents.concat())?)?)
    })
}

fn follow_tokens(path: &Path, metrics: &Metrics) -> anyhow::Result<Access> {
    let name = path.to_owned();
    let read =
        move |contents: &[Vec<u8>]| read_settings(&name, &contents.concat(), Tokens::read).map(|(tokens, _)| tokens);
    Live::follow("tokens", vec![path.into()], metrics, read).map(Access::Guarded)
}
