//! What a page's address says, and the links that are made from it.
//!
//! Every link holds its cluster and an absolute window, so that it shows a colleague the same tomorrow. An address that
//! leaves either open is redirected to one that does not.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::kube::lenient::is_default;
use crate::domain::time::{after, before, minutes, parse_duration, parse_time};
use crate::domain::{Invalid, NodeKey};
use crate::service::Scope;

const DEFAULT_WINDOW: Duration = minutes(24 * 60);

/// The values of `show`.
pub(super) const FAILURES: &str = "failures";
pub(super) const GAVE_UP: &str = "gave-up";
pub(super) const ALL: &str = "all";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Address {
    /// An empty one differs from none, which leaves the choice to the page.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// A length that ends now. It wins over `from` and `to`.
    #[serde(skip_serializing_if = "is_default")]
    pub window: String,
    #[serde(skip_serializing_if = "is_default")]
    pub from: String,
    #[serde(skip_serializing_if = "is_default")]
    pub to: String,
    /// Any of these nine asks for the list of attempts.
    #[serde(skip_serializing_if = "is_default")]
    pub show: String,
    #[serde(skip_serializing_if = "is_default")]
    pub search: String,
    #[serde(skip_serializing_if = "is_default")]
    pub host: String,
    #[serde(skip_serializing_if = "is_default")]
    pub workload: String,
    #[serde(skip_serializing_if = "is_default")]
    pub cause: String,
    #[serde(skip_serializing_if = "is_default")]
    pub fault: String,
    #[serde(skip_serializing_if = "is_default")]
    pub effect: String,
    #[serde(skip_serializing_if = "is_default")]
    pub predicted: String,
    /// Any text asks for attempts that have none, since an empty `namespace` is all.
    #[serde(skip_serializing_if = "is_default")]
    pub no_namespace: String,
    /// Where in that list to go on.
    #[serde(skip_serializing_if = "is_default")]
    pub after: String,
    #[serde(skip_serializing_if = "is_default")]
    pub workflow: String,
    #[serde(skip_serializing_if = "is_default")]
    pub node: String,
    /// Of a workflow's steps or of a step's attempts, from 0.
    #[serde(skip_serializing_if = "is_default")]
    pub page: String,
}

impl Address {
    pub(super) fn link(&self) -> String {
        format!("?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    pub(super) fn read(query: &str) -> Result<Self, Invalid> {
        let mut address: Self = serde_urlencoded::from_str(query)
            .map_err(|error| Invalid::new("the address", format!("cannot be read ({error})"), "copy the whole link"))?;
        // A step's own address must keep its namespace as that is stored.
        if address.workflow.is_empty() {
            address.namespace = address.namespace.map(|namespace| namespace.trim().into());
        }
        Ok(address)
    }

    pub(super) fn is_of_a_list(&self) -> bool {
        let Self { show, search, host, workload, cause, fault, effect, predicted, no_namespace, .. } = self;
        [show, search, host, workload, cause, fault, effect, predicted, no_namespace]
            .iter()
            .any(|part| !part.trim().is_empty())
    }

    pub(super) fn page_number(&self) -> Result<u32, Invalid> {
        let read = || self.page.trim().parse().map_err(|_| Invalid::new("page", "is no page's number", "count from 0"));
        if self.page.is_empty() { Ok(0) } else { read() }
    }

    /// The same address with its cluster and window spelt out; `None` if they are, or if its figures have no window.
    pub(super) fn made_lasting(&self, scope: &Scope) -> Option<Self> {
        let is_absolute = |time: &str| time.parse::<Timestamp>().is_ok();
        let lasts =
            self.cluster.is_some() && self.window.is_empty() && is_absolute(&self.from) && is_absolute(&self.to);
        let Self { cluster, namespace, from, to, .. } = Self::of(scope);
        (!lasts && self.workflow.is_empty() && self.search.is_empty()).then(|| Self {
            cluster,
            namespace,
            from,
            to,
            window: String::new(),
            ..self.clone()
        })
    }

    /// The front page for a scope.
    pub(super) fn of(scope: &Scope) -> Self {
        let written = |time: Timestamp| time.max(Timestamp::UNIX_EPOCH).to_string();
        Self {
            cluster: Some(scope.cluster.clone()),
            namespace: Some(scope.namespace.clone()),
            from: written(scope.start),
            to: written(scope.end),
            ..Self::default()
        }
    }

    pub(super) fn of_failures(scope: &Scope) -> Self {
        Self { show: FAILURES.into(), ..Self::of(scope) }
    }

    /// The list of its failures.
    pub(super) fn of_workload(scope: &Scope, namespace: &str, workload: &str) -> Self {
        Self { workload: workload.into(), ..Self::of_failures(scope) }.within(namespace)
    }

    /// For a namespace that a figure is of, which may be none.
    pub(super) fn within(self, namespace: &str) -> Self {
        let no_namespace = if namespace.is_empty() { "true" } else { "" }.into();
        Self { namespace: Some(namespace.into()), no_namespace, ..self }
    }

    /// The window is for the links on that page.
    pub(super) fn of_step(scope: &Scope, key: &NodeKey) -> Self {
        Self {
            namespace: Some(key.namespace.clone()),
            workflow: key.workflow.clone(),
            node: key.node.clone(),
            ..Self::of(scope)
        }
    }

    /// The front page with the filters that were chosen, which a workflow's namespace and a search's window are not.
    pub(super) fn home(&self) -> Self {
        let has_a_window = self.search.is_empty() && self.from != Timestamp::UNIX_EPOCH.to_string();
        let of_the_window = |part: &String| if has_a_window { part.clone() } else { String::new() };
        Self {
            cluster: self.cluster.clone(),
            namespace: self.namespace.clone().filter(|_| self.workflow.is_empty()),
            window: of_the_window(&self.window),
            from: of_the_window(&self.from),
            to: of_the_window(&self.to),
            ..Self::default()
        }
    }

    /// Without any, a search covers all time and the rest a day.
    pub(super) fn window(&self, now: Timestamp) -> Result<(Timestamp, Timestamp), Invalid> {
        let time = |field: &str, text: &str| {
            let read = || {
                parse_time(text, now)
                    .ok_or_else(|| Invalid::new(field, "is no time", "write one such as 2026-05-07 03:00"))
            };
            (!text.trim().is_empty()).then(read).transpose()
        };
        // In whole seconds, which is how links hold it.
        let next_second = after(Timestamp::from_second(now.as_second()).unwrap_or(now), Duration::from_secs(1));
        if !self.window.is_empty() && self.search.is_empty() {
            let length = parse_duration(&self.window).filter(|length| !length.is_zero());
            let length = length.ok_or_else(|| Invalid::new("window", "is no duration", "write one such as 6h"))?;
            return Ok((before(next_second, length).max(Timestamp::UNIX_EPOCH), next_second));
        }
        let end = time("to", &self.to)?.unwrap_or(next_second);
        let default_start = if self.search.is_empty() { before(end, DEFAULT_WINDOW) } else { Timestamp::UNIX_EPOCH };
        let start = time("from", &self.from)?.unwrap_or(default_start);
        if start >= end {
            return Err(Invalid::new("from", "is not before the window's end", "give an earlier time"));
        }
        Ok((start, end))
    }
}
