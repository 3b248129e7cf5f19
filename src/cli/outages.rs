//! `retryd outages`, `declare-outage` and `end-outage`.

use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;

use super::client::{Remote, call};
use super::output::{Output, Passed, or_dash, row, time_of};
use super::selection::only_namespace;
use crate::clock::{Clock, SystemClock};
use crate::convert::{to_duration, to_timestamp};
use crate::domain::text::listing;
use crate::domain::time::{after, minutes, parse_time};
use crate::proto;

#[derive(clap::Args)]
pub(super) struct Outages {
    /// Only those that cover this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub(super) struct DeclareOutage {
    /// Its name; declare it again to change it
    name: String,
    /// For how long
    #[arg(long = "for", default_value = "1h", value_name = "DURATION", value_parser = crate::config::duration)]
    term: Duration,
    /// When it starts, such as '2026-05-07 03:00', or 03:00 for the nearest (UTC); default: now
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only these namespaces; default: all
    #[arg(long = "namespace", short, value_name = "NAMESPACE", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// Why, for whoever reads a verdict
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub(super) struct EndOutage {
    /// Its name
    name: String,
    #[command(flatten)]
    remote: Remote,
}

impl Outages {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut clients = self.remote.connect().await?;
        let namespace = only_namespace(&mut clients, self.namespace.as_deref()).await?;
        let request = proto::ListOutagesRequest { cluster: self.remote.cluster, namespace };
        let response = call(clients.fleet.list_outages(request)).await?;
        print(output, "ListOutagesResponse", &response, &response.outages)
    }
}

impl DeclareOutage {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let start = self.from.as_deref().map(|text| nearest(text, SystemClock.now())).transpose()?;
        let mut fleet = self.remote.connect().await?.fleet;
        let request = proto::DeclareOutageRequest {
            cluster: self.remote.cluster,
            name: self.name,
            reason: self.reason,
            namespaces: self.namespaces,
            start_time: start.map(to_timestamp),
            duration: Some(to_duration(self.term)),
        };
        let response = call(fleet.declare_outage(request)).await?;
        print(output, "DeclareOutageResponse", &response, response.outage.as_slice())
    }
}

impl EndOutage {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut fleet = self.remote.connect().await?.fleet;
        let response =
            call(fleet.end_outage(proto::EndOutageRequest { cluster: self.remote.cluster, name: self.name })).await?;
        print(output, "EndOutageResponse", &response, response.outage.as_slice())
    }
}

/// A time of day alone may be one that has just passed or one that is planned.
fn nearest(text: &str, now: Timestamp) -> anyhow::Result<Timestamp> {
    parse_time(text, after(now, minutes(12 * 60))).ok_or_else(|| {
        anyhow!("--from must be a time such as 2026-05-07T03:00:00+02:00, or in UTC '2026-05-07 03:00' or 03:00")
    })
}

fn print(
    output: &mut Output,
    name: &str,
    response: &impl prost::Message,
    outages: &[proto::Outage],
) -> anyhow::Result<Passed> {
    if output.is_json() {
        output.message(name, response)?;
    } else if outages.is_empty() {
        output.line("No outage is known.")?;
    } else {
        let rows = outages.iter().map(|outage| {
            let namespaces = if outage.namespaces.is_empty() { "all".into() } else { listing(&outage.namespaces) };
            let actor = outage.ended_by.as_deref().unwrap_or(&outage.actor);
            let end = if outage.end_time.is_some() { time_of(outage.end_time) } else { "open".into() };
            row![outage.name, time_of(outage.start_time), end, or_dash(&namespaces), or_dash(actor), outage.summary]
        });
        output.table([row!["OUTAGE", "FROM", "UNTIL", "NAMESPACES", "BY", "WHAT"]].into_iter().chain(rows))?;
    }
    Ok(true)
}
