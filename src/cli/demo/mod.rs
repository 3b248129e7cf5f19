//! `retryd demo`: the real server, on a throw-away store.

mod engine;
mod everyday;
mod pipelines;

use std::io::Write;
use std::net::SocketAddr;

use clap::Parser;
use serde_json::json;

use super::output::{Output, Passed};
use crate::config::{Config, DatabaseConfig, address};
use crate::server::{Server, shutdown_signal};

const NOTICE: &str = "Demo: every failure here is made up";

#[derive(clap::Args)]
pub(super) struct Demo {
    /// Where to serve the status page; default: a free port
    #[arg(long, default_value = "127.0.0.1:0", hide_default_value = true, value_name = "ADDR", value_parser = address)]
    http_listen: SocketAddr,
    /// Where to serve gRPC; default: a free port
    #[arg(long, default_value = "127.0.0.1:0", hide_default_value = true, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// Listen beyond loopback, where anyone can reach it
    #[arg(long)]
    allow_unauthenticated: bool,
}

impl Demo {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let shutdown = shutdown_signal()?;
        let folder = tempfile::Builder::new().prefix("retryd-demo").tempdir()?;
        // All that the environment could set is set here, so that a real database is never filled with made-up data.
        let config = Config {
            listen: self.listen,
            http_listen: Some(self.http_listen),
            database: DatabaseConfig {
                url: format!("sqlite://{}", folder.path().join("demo.db").display()),
                is_pooled: false,
            },
            otlp_endpoint: None,
            policies: None,
            allow_unauthenticated: self.allow_unauthenticated,
            ..Config::try_parse_from([
                "retryd",
                "--quarantine=enforce",
                "--inventory-stale-after=30d",
                "--drain-delay=0",
            ])?
        };
        let server = Server::start(config, Some(NOTICE)).await?;
        pipelines::play(&server.service).await?;
        everyday::play(&server.service).await?;
        let page = format!("http://{}/", server.http_address.unwrap_or(self.http_listen));
        let grpc = server.grpc_address;
        if output.is_json() {
            output.json(&json!({"notice": NOTICE, "page": page, "address": grpc}))?;
        } else {
            output.line(&format!("{NOTICE}. The store is thrown away on exit; press Ctrl-C to stop."))?;
            output.labelled("page", &page)?;
            output.labelled("try", &format!("retryd report --address {grpc}"))?;
            output.labelled("or", &format!("retryd failures --address {grpc} --cluster {}", pipelines::CLUSTER))?;
        }
        output.flush()?;
        server.run(shutdown).await.map(|()| true)
    }
}
