//! `retryd hosts`, `quarantine`, `release` and `inventory put`.

use std::path::PathBuf;
use std::time::Duration;

use super::client::{Remote, all_pages, call};
use super::input;
use super::output::{Output, Passed, name_of, or_dash, row, time_of};
use crate::convert::to_duration;
use crate::domain::Cause;
use crate::domain::fleet::HostState;
use crate::proto::{self, Object};

#[derive(clap::Args)]
pub(super) struct Hosts {
    /// List healthy hosts too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub(super) struct Quarantine {
    /// The Node's name
    host: String,
    /// For how long; default: until it is released
    #[arg(long = "for", value_name = "DURATION", value_parser = crate::config::duration)]
    term: Option<Duration>,
    /// Why, for whoever lists the hosts next
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub(super) struct Release {
    /// The Node's name
    host: String,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
pub(super) enum Inventory {
    /// Replace the stored inventory
    #[command(
        after_help = "Example:\n  kubectl get nodes,pv,pvc,pods,limits,quota -A -o json | retryd inventory put -"
    )]
    Put {
        /// Nodes, with any NodePools, DeviceClasses, volumes, claims, pods, LimitRanges and quotas, in JSON or YAML; - is standard input
        #[arg(default_value = "-", value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        remote: Remote,
    },
}

impl Hosts {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut fleet = self.remote.connect().await?.fleet;
        let request = proto::ListHostsRequest {
            cluster: self.remote.cluster,
            marked_only: !self.all,
            page_size: 500,
            ..Default::default()
        };
        let mut quarantine_off = false;
        let hosts = all_pages(async |page_token| {
            let page = call(fleet.list_hosts(proto::ListHostsRequest { page_token, ..request.clone() })).await?;
            quarantine_off = page.quarantine_off;
            Ok((page.hosts, page.next_page_token))
        })
        .await?;
        if output.is_json() {
            output.message(
                "ListHostsResponse",
                &proto::ListHostsResponse { hosts, quarantine_off, ..Default::default() },
            )?
        } else if hosts.is_empty() && self.all {
            output.line("No host is known; store an inventory with `retryd inventory put`.")?
        } else if hosts.is_empty() && quarantine_off {
            output.line(
                "The server runs with --quarantine off, so it looks for no bad host; `retryd report` ranks them.",
            )?
        } else if hosts.is_empty() {
            output.line("No host is suspect or quarantined; --all lists the healthy ones.")?
        } else {
            print_hosts(output, &hosts)?
        }
        Ok(true)
    }
}

fn print_hosts(output: &mut Output, hosts: &[proto::Host]) -> anyhow::Result<()> {
    let rows = hosts.iter().map(|host| {
        row![
            host.name,
            name_of::<HostState>(host.state),
            host.namespace.as_deref().unwrap_or("-"),
            time_of(host.release_time),
            or_dash(&host.actor),
            host.explanation
        ]
    });
    output.table([row!["HOST", "STATE", "ONLY FOR", "UNTIL", "BY", "WHY"]].into_iter().chain(rows))?;
    for host in hosts.iter().filter(|host| !host.evidence.is_empty()) {
        output.line("")?;
        output.line(&format!("Evidence against {}", host.name))?;
        let rows = host.evidence.iter().map(|failure| {
            let is_weighed = !failure.witness_host.is_empty();
            let elsewhere =
                if is_weighed { format!("{:.0}%", failure.failure_rate_elsewhere * 100.0) } else { "-".into() };
            row![
                time_of(failure.failure_time),
                failure.workflow,
                failure.node,
                name_of::<Cause>(failure.cause),
                elsewhere,
                if is_weighed { &failure.witness_host } else { "(hardware needs no witness)" }
            ]
        });
        output.table(
            [row!["TIME", "WORKFLOW", "STEP", "CAUSE", "FAILS ELSEWHERE", "OTHER WORK PASSED ON"]]
                .into_iter()
                .chain(rows),
        )?;
    }
    Ok(())
}

impl Quarantine {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut fleet = self.remote.connect().await?.fleet;
        let request = proto::QuarantineHostRequest {
            cluster: self.remote.cluster,
            host: self.host,
            reason: self.reason,
            duration: self.term.map(to_duration),
        };
        let response = call(fleet.quarantine_host(request)).await?;
        if output.is_json() {
            output.message("QuarantineHostResponse", &response)
        } else {
            print_hosts(output, response.host.as_slice())
        }
        .map(|()| true)
    }
}

impl Release {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut fleet = self.remote.connect().await?.fleet;
        let response = call(
            fleet.release_host(proto::ReleaseHostRequest { cluster: self.remote.cluster, host: self.host.clone() }),
        )
        .await?;
        if output.is_json() {
            output.message("ReleaseHostResponse", &response)?;
        } else if response.released {
            output.line(&format!("Released {}.", self.host))?;
        } else {
            output.line(&format!("{} had no mark.", self.host))?;
        }
        Ok(true)
    }
}

impl Inventory {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let Self::Put { files, remote } = self;
        // Only the fields that the server would keep are sent.
        let mut objects = input::Objects::read(&files)?;
        let pods = std::mem::take(&mut objects.pods);
        let limits = std::mem::take(&mut objects.limits);
        let inventory = objects.into_inventory(&files)?;
        let contents = inventory.contents();
        let inventory = Some(proto::Inventory {
            hosts: vec![Object::json_text(serde_json::to_string(&contents.hosts)?)],
            pools: vec![Object::json_text(serde_json::to_string(&contents.pools)?)],
            volumes: vec![Object::json_text(serde_json::to_string(&contents.volumes)?)],
            device_classes: vec![Object::json_text(serde_json::to_string(&contents.device_classes)?)],
            // An empty list would say that the hosts are empty.
            pods: if pods.is_empty() { Vec::new() } else { vec![Object::json_text(serde_json::to_string(&pods)?)] },
            limits: vec![Object::json_text(serde_json::to_string(&limits)?)],
        });
        let mut fleet = remote.connect().await?.fleet;
        let stored =
            call(fleet.put_inventory(proto::PutInventoryRequest { cluster: remote.cluster, inventory })).await?;
        if output.is_json() {
            output.message("PutInventoryResponse", &stored)?;
        } else {
            output.table([
                row!["HOSTS", "POOLS", "VOLUMES AND CLAIMS"],
                row![stored.hosts, stored.pools, stored.volumes],
            ])?;
        }
        Ok(true)
    }
}
