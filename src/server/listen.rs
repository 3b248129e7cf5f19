//! One listening socket, with or without TLS, whose certificates follow their files.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::StreamExt;
use futures::future::BoxFuture;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::util::MapResponse;

use crate::files::text_of;
use crate::grpc::Handler;
use crate::reload::Live;
use crate::telemetry::Metrics;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const CONCURRENT_HANDSHAKES: usize = 1024;
const PAUSE_AFTER_ACCEPT_FAILS: Duration = Duration::from_millis(500);

pub(super) type Tls = Arc<Live<ServerConfig>>;

pub(super) struct Listener {
    pub address: SocketAddr,
    incoming: TcpIncoming,
}

impl Listener {
    pub(super) fn bind(flag: &str, address: SocketAddr) -> anyhow::Result<Self> {
        // `[::]` is every address, also on a kernel without IPv6.
        let without_ipv6 =
            (address.ip() == Ipv6Addr::UNSPECIFIED).then(|| (Ipv4Addr::UNSPECIFIED, address.port()).into());
        let candidates: Vec<SocketAddr> = [address].into_iter().chain(without_ipv6).collect();
        let socket = TcpListener::bind(&candidates[..])
            .map_err(|error| anyhow!("cannot listen on {address}: {error}; choose another with {flag}"))?;
        socket.set_nonblocking(true)?;
        let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(socket)?);
        Ok(Self {
            address: incoming.local_addr()?,
            incoming: incoming.with_nodelay(Some(true)).with_keepalive(Some(Duration::from_secs(60))),
        })
    }

    /// Serves until `stop`, and then until the calls in flight have ended.
    pub(super) fn serve(
        self,
        routes: Handler,
        tls: Option<Tls>,
        stop: CancellationToken,
    ) -> BoxFuture<'static, anyhow::Result<()>> {
        let server = Server::builder().accept_http1(true);
        let incoming = self.incoming.then(pause_on_failure);
        Box::pin(async move {
            let Some(tls) = tls else {
                return Ok(server.serve_with_incoming_shutdown(routes, incoming, stop.cancelled()).await?);
            };
            let handshakes = incoming.map(move |accepted| {
                let acceptor = TlsAcceptor::from(tls.get());
                async move { tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(accepted?)).await? }
            });
            let secured = handshakes.buffer_unordered(CONCURRENT_HANDSHAKES).filter(|handshake| {
                std::future::ready(
                    handshake.as_ref().inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).is_ok(),
                )
            });
            Ok(server.serve_with_incoming_shutdown(routes, secured, stop.cancelled()).await?)
        })
    }
}

pub(super) fn handler_of(router: axum::Router) -> Handler {
    Handler::new(MapResponse::new(router, |response: axum::response::Response| response.map(Body::new)))
}

/// At the limit of open files, accepting fails at once, and again until a connection closes.
async fn pause_on_failure(accepted: io::Result<TcpStream>) -> io::Result<TcpStream> {
    let is_the_peers =
        |error: &&io::Error| matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset);
    if let Some(error) = accepted.as_ref().err().filter(|error| !is_the_peers(error)) {
        tracing::error!(%error, "cannot accept a connection; raise the limit of open files, or add replicas");
        tokio::time::sleep(PAUSE_AFTER_ACCEPT_FAILS).await;
    }
    accepted
}

/// `files` are the certificate chain, its key and optionally the clients' authority; none means no TLS.
pub(super) fn tls(what: &'static str, files: &[&Option<PathBuf>], metrics: &Metrics) -> anyhow::Result<Option<Tls>> {
    let paths: Vec<_> = files.iter().copied().flatten().cloned().collect();
    let names = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let parse = move |contents: &[Vec<u8>]| server_config(contents).with_context(|| format!("cannot use {names}"));
    (!paths.is_empty()).then(|| Live::follow(what, paths, metrics, parse)).transpose()
}

/// For clients that take the process's own.
pub(super) fn choose_the_crypto_provider() {
    // It fails only if one has been chosen.
    _ = crypto_provider().install_default();
}

/// ring has no post-quantum key exchange, but is what the other crates use, and builds with a C compiler alone.
#[allow(deprecated)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn server_config(contents: &[Vec<u8>]) -> anyhow::Result<ServerConfig> {
    let [chain, key, client_ca @ ..] = contents else { anyhow::bail!("give both a certificate and a key") };
    // The parser's own message can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(text_of(key)?.as_bytes())
        .map_err(|_| anyhow!("the key file holds no unencrypted PEM private key"))?;
    let provider = Arc::new(crypto_provider());
    let builder = ServerConfig::builder_with_provider(Arc::clone(&provider)).with_safe_default_protocol_versions()?;
    let builder = match client_ca.first() {
        None => builder.with_no_client_auth(),
        Some(authority) => {
            let mut roots = RootCertStore::empty();
            certificates(authority)?.into_iter().try_for_each(|root| roots.add(root))?;
            builder
                .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
        }
    };
    let mut config =
        builder.with_single_cert(certificates(chain)?, key).context("the key must be the certificate's")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

pub fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all =
        CertificateDer::pem_slice_iter(text_of(pem)?.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!all.is_empty(), "a certificate file holds no whole PEM certificate");
    Ok(all)
}
