//! Prometheus metrics. Labels come from fixed sets, except for the names of the few marked hosts and open outages.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use crate::domain::Word;
use crate::domain::fleet::HostState;
use crate::domain::history::Attempt;
use crate::domain::text::printable;
use crate::sync::lock;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels<const N: usize> = [(&'static str, &'static str); N];

type NamingLabels = [(&'static str, String); 3];

const MAX_NAMED_SERIES: usize = 500;

pub struct Metrics {
    marked_hosts: Roster,
    open_outages: Roster,
    registry: Registry,
    calls: Family<Labels<2>, Counter>,
    call_seconds: Family<Labels<1>, Histogram>,
    verdicts: Family<Labels<3>, Counter>,
    engine_verdicts: Family<Labels<3>, Counter>,
    admissions: Family<Labels<1>, Counter>,
    stamp_reviews: Family<Labels<2>, Counter>,
    notifications: Family<Labels<1>, Counter>,
    watch_errors: Family<Labels<1>, Counter>,
    watches_up: Family<Labels<1>, Gauge>,
    unreadable_objects: Family<Labels<1>, Counter>,
    files_refused: Family<Labels<1>, Gauge>,
    pub calls_shed: Counter,
    pub attempts_expired: Counter,
    pub database_up: Gauge,
    pub index_is_behind: Gauge,
    pub records_waiting: Gauge,
    hosts_marked: Gauge,
    pub hosts_held_back: Gauge,
}

/// A gauge that is 1 for each of some things, and has no series for any other.
struct Roster {
    gauges: Family<NamingLabels, Gauge>,
    present: Mutex<BTreeSet<NamingLabels>>,
}

impl Roster {
    fn new(gauges: Family<NamingLabels, Gauge>) -> Self {
        Self { gauges, present: Mutex::default() }
    }

    fn set(&self, wanted: impl Iterator<Item = NamingLabels>) {
        let wanted: BTreeSet<_> = wanted.take(MAX_NAMED_SERIES).collect();
        let mut present = lock(&self.present);
        for gone in present.difference(&wanted) {
            self.gauges.remove(gone);
        }
        for labels in &wanted {
            self.gauges.get_or_create(labels).set(1);
        }
        *present = wanted;
    }
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("retryd");
        let all = &mut registry;
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0005, 2.0, 14));
        let notifications: Family<Labels<1>, Counter> = Family::default();
        // A counter that starts at 1 has no rate.
        _ = notifications.get_or_create(&[("outcome", "failed")]);
        Self {
            notifications: add(all, "notifications", "Tries to tell a destination of final failures", notifications),
            calls: add(all, "calls", "gRPC calls, by method and status", Family::default()),
            call_seconds: add(
                all,
                "call_duration_seconds",
                "The time to answer a gRPC call",
                Family::new_with_constructor(histogram),
            ),
            verdicts: add(all, "verdicts", "The first verdict on each attempt, advice included", Family::default()),
            engine_verdicts: add(all, "engine_verdicts", "New verdicts that an engine was given", Family::default()),
            watches_up: add(all, "watch_up", "1 while the watch of a resource is connected", Family::default()),
            unreadable_objects: add(
                all,
                "unreadable_objects",
                "Watched objects that were passed over",
                Family::default(),
            ),
            admissions: add(all, "admissions", "Pods that the webhook admitted, by what it did", Family::default()),
            stamp_reviews: add(
                all,
                "stamp_reviews",
                "Reviews of pod statuses, deletions and Jobs, by outcome",
                Family::default(),
            ),
            watch_errors: add(all, "watch_errors", "Failed requests to the API server, by resource", Family::default()),
            files_refused: add(
                all,
                "file_refused",
                "1 while a changed file is bad and its last good version is in use",
                Family::default(),
            ),
            calls_shed: add(all, "calls_shed", "Calls refused because too many were in flight", Counter::default()),
            attempts_expired: add(
                all,
                "attempts_expired",
                "Stored attempts that retention removed",
                Counter::default(),
            ),
            database_up: add(all, "database_up", "1 while the database can store a verdict", Gauge::default()),
            index_is_behind: add(all, "index_behind", "1 while the index for reports has a backlog", Gauge::default()),
            records_waiting: add(
                all,
                "records_waiting",
                "Attempts that the watcher has seen and not stored yet",
                Gauge::default(),
            ),
            marked_hosts: Roster::new(add(
                all,
                "host_state",
                "1 for each host that is suspect or quarantined",
                Family::default(),
            )),
            open_outages: Roster::new(add(all, "outage", "1 for each outage that is open", Family::default())),
            hosts_marked: add(all, "hosts_marked", "Hosts that are suspect or quarantined", Gauge::default()),
            hosts_held_back: add(all, "hosts_held_back", "Blamed hosts that a cap keeps in service", Gauge::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn count_call(&self, method: &'static str, code: &'static str, took: Duration) {
        self.calls.get_or_create(&[("method", method), ("code", code)]).inc();
        self.call_seconds.get_or_create(&[("method", method)]).observe(took.as_secs_f64());
    }

    /// For a verdict that is no repeat.
    pub fn count_verdict(&self, attempt: &Attempt) {
        let failure = attempt.answer.failure.as_ref();
        let labels = [
            ("verdict", attempt.answer.verdict.name()),
            ("fault", failure.map_or("", |failure| failure.fault.name())),
            ("cause", failure.map_or("", |failure| failure.cause.name())),
        ];
        if attempt.seq == attempt.first_seq {
            self.verdicts.get_or_create(&labels).inc();
        }
        if !attempt.is_advice() {
            self.engine_verdicts.get_or_create(&labels).inc();
        }
    }

    pub fn count_unreadable_object(&self, resource: &'static str) {
        self.unreadable_objects.get_or_create(&[("resource", resource)]).inc();
    }

    pub fn set_watch_up(&self, resource: &'static str, is_up: bool) {
        self.watches_up.get_or_create(&[("resource", resource)]).set(is_up.into());
        // A counter that starts at 1 has no rate.
        _ = self.watch_errors.get_or_create(&[("resource", resource)]);
    }

    /// Each with its cluster and its name.
    pub fn set_marked_hosts(&self, hosts: Vec<(String, String, HostState)>) {
        self.hosts_marked.set(hosts.len() as i64);
        let labels = |(cluster, host, state): &(String, String, HostState)| {
            [("retryd_cluster", printable(cluster)), ("host", printable(host)), ("state", state.name().into())]
        };
        self.marked_hosts.set(hosts.iter().map(labels));
    }

    /// Each with its cluster, its name, and whether an operator declared it.
    pub fn set_open_outages(&self, outages: Vec<(String, String, bool)>) {
        self.open_outages.set(outages.into_iter().map(|(cluster, name, is_declared)| {
            [("retryd_cluster", printable(&cluster)), ("outage", name), ("declared", is_declared.to_string())]
        }));
    }

    pub fn count_admission(&self, outcome: &'static str) {
        self.admissions.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn count_stamp_review(&self, subject: &'static str, outcome: &'static str) {
        self.stamp_reviews.get_or_create(&[("subject", subject), ("outcome", outcome)]).inc();
    }

    pub fn count_notification(&self, was_sent: bool) {
        self.notifications.get_or_create(&[("outcome", if was_sent { "sent" } else { "failed" })]).inc();
    }

    pub fn count_watch_error(&self, resource: &'static str) {
        self.watch_errors.get_or_create(&[("resource", resource)]).inc();
    }

    pub fn file_refused(&self, file: &'static str) -> Gauge {
        self.files_refused.get_or_create(&[("file", file)]).clone()
    }

    /// In the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        _ = encode(&mut text, &self.registry);
        text
    }
}
