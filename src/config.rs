//! The flags of `retryd serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use tracing::level_filters::LevelFilter;

use crate::domain;
use crate::domain::fleet::Enforcement;
use crate::domain::kube::ObjectName;
use crate::domain::time::parse_duration;
use crate::service::Settings;

/// Not `Debug`: the database's URL may hold a password.
#[derive(Clone, Parser)]
// The last of a repeated flag holds, so that the chart's extraArgs can override its own.
#[command(args_override_self = true)]
pub struct Config {
    /// Where to serve gRPC
    #[arg(long, env = "RETRYD_LISTEN", default_value = "127.0.0.1:50051", value_name = "ADDR", value_parser = address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub database: DatabaseConfig,
    /// Named policies and ceilings, in YAML or JSON; reloaded when it changes
    #[arg(long, env = "RETRYD_POLICIES", value_name = "FILE")]
    pub policies: Option<PathBuf>,
    /// What to do about hosts that the evidence blames
    #[arg(long, value_enum, default_value_t = Quarantine::Observe, value_name = "MODE")]
    pub quarantine: Quarantine,
    /// Forget a workflow this long after its last attempt; 0 keeps all
    #[arg(long, default_value = "30d", value_name = "DURATION", value_parser = duration)]
    pub retention: Duration,
    /// Stop using a stored inventory that has not been confirmed for this long
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration)]
    pub inventory_stale_after: Duration,
    /// Shed calls beyond this many in flight
    #[arg(long, default_value_t = 1024, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub max_calls: u32,
    /// On SIGTERM, keep serving this long after health has turned off
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = duration)]
    pub drain_delay: Duration,
    /// Serve the status page and /metrics here
    #[arg(long, env = "RETRYD_HTTP_LISTEN", value_name = "ADDR", value_parser = address)]
    pub http_listen: Option<SocketAddr>,
    /// Serve gRPC health alone here, without TLS, for the kubelet's probes
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub health_listen: Option<SocketAddr>,
    /// How to write logs, which go to standard error
    #[arg(long, env = "RETRYD_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text, value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, env = "RETRYD_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: LevelFilter,
    /// Send traces to this OpenTelemetry collector, by OTLP over gRPC
    #[arg(long, env = "RETRYD_OTLP_ENDPOINT", value_name = "URL")]
    pub otlp_endpoint: Option<String>,

    /// Bearer tokens with their roles, in YAML or JSON; reloaded when it changes
    #[arg(long, help_heading = "Access", value_name = "FILE")]
    pub tokens: Option<PathBuf>,
    /// The PEM certificate chain for gRPC and HTTP; reloaded when it changes
    #[arg(long, help_heading = "Access", requires = "tls_key", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, help_heading = "Access", requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Require client certificates signed by this authority
    #[arg(long, help_heading = "Access", requires = "tls_cert", value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback with neither --tokens nor --tls-client-ca
    #[arg(long, help_heading = "Access")]
    pub allow_unauthenticated: bool,

    /// Follow the cluster that KUBECONFIG or the pod's service account names
    #[arg(long, help_heading = "Cluster")]
    pub watch: bool,
    /// The name under which the watcher and the webhook file this cluster
    #[arg(long, help_heading = "Cluster", default_value = "", hide_default_value = true, value_name = "NAME")]
    pub cluster: String,
    /// Record pods and write Events only in namespaces with these labels, such as retryd/webhook=enabled
    #[arg(
        long,
        help_heading = "Cluster",
        requires = "watch",
        default_value = "",
        hide_default_value = true,
        value_name = "SELECTOR"
    )]
    pub namespace_selector: String,
    /// Delete a pod that retryd's own exclusion has left unschedulable, unless its engine would count that as a failure
    #[arg(long, help_heading = "Cluster", requires = "watch")]
    pub delete_stranded_pods: bool,
    /// Have the kubelet end a pod that hangs, where its policy has remedies.end_hangs and its engine would retry it
    #[arg(long, help_heading = "Cluster", requires = "watch")]
    pub end_hung_pods: bool,
    /// Set the condition RetrydQuarantined on up to this many quarantined Nodes, for a tool that repairs them
    #[arg(long, help_heading = "Cluster", requires = "watch", default_value_t = 0, value_name = "N")]
    pub max_node_conditions: usize,
    /// Serve the mutating webhook here, at /mutate
    #[arg(long, help_heading = "Cluster", requires_all = ["webhook_cert", "webhook_key"], value_name = "ADDR", value_parser = address)]
    pub webhook_listen: Option<SocketAddr>,
    /// The webhook's PEM certificate chain; reloaded when it changes
    #[arg(long, help_heading = "Cluster", requires = "webhook_listen", value_name = "FILE")]
    pub webhook_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, help_heading = "Cluster", requires = "webhook_listen", value_name = "FILE")]
    pub webhook_key: Option<PathBuf>,
    /// Serve the webhook only under /SECRET/mutate, with SECRET in this file; reloaded when it changes
    #[arg(long, help_heading = "Cluster", requires = "webhook_listen", value_name = "FILE")]
    pub webhook_path_secret: Option<PathBuf>,
    /// Require of the webhook's callers a client certificate signed by this authority
    #[arg(long, help_heading = "Cluster", requires = "webhook_listen", value_name = "FILE")]
    pub webhook_client_ca: Option<PathBuf>,
    /// Whether the webhook changes pods, unless their policy says
    #[arg(long, help_heading = "Cluster", value_enum, default_value_t = WebhookMode::Enforce, value_name = "MODE")]
    pub webhook_mode: WebhookMode,
    /// Also serve the paths under /mutate through which unmodified Jobs and Argo obey verdicts
    #[arg(long, help_heading = "Cluster", requires_all = ["watch", "webhook_listen"])]
    pub stamp_verdicts: bool,
    /// Mark a pod Failed, with its verdict, once it is stuck past its grace period and its engine obeys stamps
    #[arg(long, help_heading = "Cluster", requires = "stamp_verdicts")]
    pub end_stuck_pods: bool,
    /// Refuse a Job's or Argo's retry until it is due, if an outage or a written backoff or throttle delays it
    #[arg(long, help_heading = "Cluster", requires_all = ["watch", "webhook_listen"])]
    pub hold_retries: bool,
    /// The ConfigMap of Argo's workflow controller, which stamps need for Argo
    #[arg(
        long,
        help_heading = "Cluster",
        default_value = "argo/workflow-controller-configmap",
        value_name = "NAMESPACE/NAME"
    )]
    pub argo_config: ObjectName,
}

#[derive(Clone, clap::Args)]
pub struct DatabaseConfig {
    /// postgres://… for any number of replicas, or sqlite://PATH for one
    #[arg(
        long = "database",
        env = "DATABASE_URL",
        hide_env_values = true,
        default_value = "sqlite://retryd.db",
        value_name = "URL"
    )]
    pub url: String,
    /// The URL names a pooler in transaction mode, such as PgBouncer
    #[arg(long = "database-pooled", env = "RETRYD_DATABASE_POOLED")]
    pub is_pooled: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Quarantine {
    /// Weigh no evidence
    Off,
    /// Mark them suspect
    Observe,
    /// Steer new pods away
    Enforce,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum WebhookMode {
    /// Only annotate pods with what would change
    Observe,
    /// Patch them
    Enforce,
}

impl Config {
    pub fn settings(&self) -> Settings {
        let enforcement = match self.quarantine {
            Quarantine::Off => Enforcement::Off,
            Quarantine::Observe => Enforcement::Observe,
            Quarantine::Enforce => Enforcement::Enforce,
        };
        Settings { enforcement, inventory_stale_after: self.inventory_stale_after, retention: self.retention }
    }

    pub fn default_webhook_mode(&self) -> domain::WebhookMode {
        match self.webhook_mode {
            WebhookMode::Observe => domain::WebhookMode::Observe,
            WebhookMode::Enforce => domain::WebhookMode::Enforce,
        }
    }

    /// Refuses to open the API to a network by accident.
    pub fn check_exposure(&self) -> anyhow::Result<()> {
        let is_guarded = self.tokens.is_some() || self.tls_client_ca.is_some() || self.allow_unauthenticated;
        match [Some(self.listen), self.http_listen]
            .into_iter()
            .flatten()
            .find(|address| !address.ip().to_canonical().is_loopback())
        {
            Some(open) if !is_guarded => anyhow::bail!(
                "{open} is beyond loopback and nothing authenticates callers; add --tokens or --tls-client-ca, or else --allow-unauthenticated"
            ),
            _ => Ok(()),
        }
    }
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or_else(|| "write HOST:PORT, such as 127.0.0.1:50051".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).ok_or_else(|| "write a duration such as 90, 30s, 1h30m or 2d".into())
}
