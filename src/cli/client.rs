//! The connection that every command against a server makes, and `retryd health`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use indicatif::ProgressBar;
use serde_json::json;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::output::{Output, Passed};
use crate::files::{read_small, text_of};
use crate::proto::fleet_service_client::FleetServiceClient;
use crate::proto::retry_service_client::RetryServiceClient;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const CALL_DEADLINE: Duration = Duration::from_secs(90);
const MAX_RESPONSE_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(super) struct Remote {
    /// The server's HOST:PORT
    #[arg(long, env = "RETRYD_ADDRESS", default_value = "127.0.0.1:50051", value_name = "ADDR")]
    address: String,
    /// The cluster's name, if the server knows several
    #[arg(long, env = "RETRYD_CLUSTER", default_value = "", hide_default_value = true, value_name = "NAME")]
    pub cluster: String,
    /// A file that holds the bearer token; default: the variable RETRYD_TOKEN
    #[arg(long, env = "RETRYD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Use TLS, with the system's authorities; the options below imply it
    #[arg(long)]
    tls: bool,
    /// The authority that signed the server's certificate
    #[arg(long, env = "RETRYD_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The client's certificate, for mutual TLS
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone)]
pub(super) struct Bearer(Option<MetadataValue<Ascii>>);

type Transport = InterceptedService<Channel, Bearer>;

pub(super) struct Clients {
    pub retry: RetryServiceClient<Transport>,
    pub fleet: FleetServiceClient<Transport>,
}

impl Clients {
    /// The one that was named, or else those that the token is limited to, or else only the empty one, for all.
    pub(super) async fn namespaces(&mut self, named: Option<&str>) -> Vec<String> {
        if let Some(named) = named {
            return vec![named.into()];
        }
        // Whatever fails here fails the next call too, with a better message.
        let access = self.fleet.get_access(crate::proto::GetAccessRequest {}).await;
        let listed = access.map(|access| access.into_inner().namespaces).unwrap_or_default();
        if listed.is_empty() || listed == ["*"] { vec![String::new()] } else { listed }
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        self.0.iter().for_each(|token| drop(request.metadata_mut().insert("authorization", token.clone())));
        Ok(request)
    }
}

impl Remote {
    pub(super) async fn connect(&self) -> anyhow::Result<Clients> {
        let token = self.token_file.as_deref().map(text).transpose()?.or(std::env::var("RETRYD_TOKEN").ok());
        let header = token.map(|token| format!("Bearer {}", token.trim()).parse()).transpose();
        let transport = InterceptedService::new(
            self.channel(CALL_DEADLINE).await?,
            Bearer(header.context("the token must be one line of ASCII")?),
        );
        Ok(Clients {
            retry: RetryServiceClient::new(transport.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES),
            fleet: FleetServiceClient::new(transport).max_decoding_message_size(MAX_RESPONSE_BYTES),
        })
    }

    async fn channel(&self, deadline: Duration) -> anyhow::Result<Channel> {
        let (scheme, address) = self.address.split_once("://").unwrap_or(("", &self.address));
        let uses_tls = self.tls || self.tls_ca.is_some() || self.tls_cert.is_some() || scheme == "https";
        let endpoint = Channel::from_shared(format!("{}://{address}", if uses_tls { "https" } else { "http" }));
        let mut endpoint =
            endpoint.context("--address must be HOST:PORT")?.connect_timeout(CONNECT_DEADLINE).timeout(deadline);
        if uses_tls {
            let mut tls = match &self.tls_ca {
                Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(text(authority)?)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
                tls = tls.identity(Identity::from_pem(text(certificate)?, text(key)?));
            }
            endpoint = endpoint.tls_config(tls.timeout(CONNECT_DEADLINE))?;
        }
        let unreachable = |error: tonic::transport::Error| {
            anyhow!(
                "cannot reach retryd at {address}: {}; start it, or check --address and the TLS options",
                anyhow!(error).root_cause()
            )
        };
        endpoint.connect().await.map_err(unreachable)
    }
}

fn text(path: &Path) -> anyhow::Result<String> {
    Ok(text_of(&read_small(path)?)?)
}

/// Awaits a call, with a spinner on a terminal if it takes a while.
pub(super) async fn call<T>(pending: impl Future<Output = Result<Response<T>, Status>>) -> anyhow::Result<T> {
    let mut pending = std::pin::pin!(pending);
    let outcome = match tokio::time::timeout(Duration::from_millis(500), &mut pending).await {
        Ok(outcome) => outcome,
        Err(_) => {
            let spinner = ProgressBar::new_spinner().with_message("waiting for the server");
            spinner.enable_steady_tick(Duration::from_millis(100));
            let outcome = pending.await;
            spinner.finish_and_clear();
            outcome
        }
    };
    outcome.map(Response::into_inner).map_err(|status| match std::error::Error::source(&status) {
        Some(_) => anyhow!("the connection failed ({}); check --address and the TLS options", status.message()),
        None => anyhow!("{} ({:?})", status.message(), status.code()),
    })
}

/// `page` takes a token, and returns that page's entries and the next token.
pub(super) async fn all_pages<T>(
    mut page: impl AsyncFnMut(String) -> anyhow::Result<(Vec<T>, String)>,
) -> anyhow::Result<Vec<T>> {
    let (mut all, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (more, next) = page(token).await?;
        all.extend(more);
        token = next;
    }
    Ok(all)
}

#[derive(clap::Args)]
pub(super) struct Health {
    #[command(flatten)]
    remote: Remote,
}

impl Health {
    /// An unreachable server is an answer too, since a container's health check takes only 0 and 1.
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let check = async {
            call(HealthClient::new(self.remote.channel(CONNECT_DEADLINE).await?).check(HealthCheckRequest::default()))
                .await
        };
        let (status, problem) = match check.await {
            Ok(response) => (response.status(), String::new()),
            Err(error) => (ServingStatus::Unknown, format!("{error:#}")),
        };
        if output.is_json() {
            output.json(&json!({"status": status.as_str_name(), "problem": problem}))?;
        } else {
            output.line(if problem.is_empty() { status.as_str_name() } else { &problem })?;
        }
        Ok(status == ServingStatus::Serving)
    }
}

pub(super) fn block_on(work: impl Future<Output = anyhow::Result<Passed>>) -> anyhow::Result<Passed> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A query that a frozen database never answers must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
