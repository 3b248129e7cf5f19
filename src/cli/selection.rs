//! The options that choose stored attempts, for `report`, `failures` and `policy replay`.

use anyhow::{anyhow, bail};

use super::client::Clients;
use crate::clock::{Clock, SystemClock};
use crate::convert::to_timestamp;
use crate::domain::text::listing;
use crate::domain::time::{before, parse_duration, parse_time};
use crate::proto;

const TIMES: &str = "a time such as 2026-05-07T03:00:00+02:00, or in UTC '2026-05-07 03:00' or 03:00";

#[derive(clap::Args)]
pub(super) struct Selection {
    /// The window's length, such as 6h, or its start, such as 03:00 (UTC)
    #[arg(long, default_value = "24h", value_name = "DURATION|TIME")]
    since: String,
    /// The window's end, such as 2026-05-07T00:00:00Z or 03:30 (UTC); default: now
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only this namespace
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only this workload
    #[arg(long, default_value = "", hide_default_value = true)]
    pub workload: String,
}

impl Selection {
    pub(super) fn window(&self) -> anyhow::Result<proto::Window> {
        let now = SystemClock.now();
        let read_end = |text| parse_time(text, now).ok_or_else(|| anyhow!("--until must be {TIMES}"));
        let end = self.until.as_deref().map(read_end).transpose()?;
        let start = parse_duration(&self.since)
            .map(|length| before(end.unwrap_or(now), length))
            .or_else(|| parse_time(&self.since, end.unwrap_or(now)))
            .ok_or_else(|| anyhow!("--since must be a duration such as 90m or 2d, or {TIMES}"))?;
        Ok(proto::Window { start_time: Some(to_timestamp(start)), end_time: end.map(to_timestamp) })
    }

    pub(super) async fn namespace(&self, clients: &mut Clients) -> anyhow::Result<String> {
        only_namespace(clients, self.namespace.as_deref()).await
    }
}

/// A token that is limited to one namespace need not name it.
pub(super) async fn only_namespace(clients: &mut Clients, given: Option<&str>) -> anyhow::Result<String> {
    match clients.namespaces(given).await.as_slice() {
        [only] => Ok(only.clone()),
        several => bail!("the token is limited to {}; choose one with --namespace", listing(several)),
    }
}
