//! The dashboard and the alerts, against a real Prometheus that scrapes two replicas.

use regex::Regex;

use super::rig::{Rig, own_pod};
use crate::support::lab::Background;
use crate::support::*;

const ALERTS: &str = "deploy/alerts.yaml";
const DASHBOARD: &str = "deploy/helm/retryd/dashboard.json";

struct Prometheus {
    url: String,
    _process: Background,
    _files: (File, tempfile::TempDir),
}

impl Prometheus {
    fn scraping(servers: &[&Server]) -> Self {
        let targets: Vec<_> = servers.iter().map(|server| server.address_of("--http-listen").unwrap()).collect();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [std::fs::canonicalize(ALERTS).unwrap().display().to_string()],
            "scrape_configs": [{"job_name": "retryd", "static_configs": [{"targets": targets}]}],
        });
        let (config, data, address) = (File::new(config.to_string()), tempfile::tempdir().unwrap(), free_address());
        let process = Command::new("prometheus")
            .arg(format!("--config.file={}", config.path))
            .arg(format!("--storage.tsdb.path={}", data.path().display()))
            .arg(format!("--web.listen-address={address}"))
            .arg("--log.level=error")
            .spawn()
            .unwrap();
        let prometheus =
            Self { url: format!("http://{address}"), _process: Background(process), _files: (config, data) };
        until("Prometheus answers", || run_with(&mut prometheus.query("up"), "").status.success());
        prometheus
    }

    fn query(&self, query: &str) -> Command {
        let mut command = Command::new("promtool");
        command.args(["query", "instant", &self.url, query]);
        command
    }

    /// One line for each series, once there is any.
    #[track_caller]
    fn await_series(&self, query: &str) -> Vec<String> {
        eventually(&format!("{query} returns series"), || {
            let lines: Vec<_> = printed(&mut self.query(query), "").trim().lines().map(String::from).collect();
            (!lines.is_empty()).then_some(lines)
        })
    }
}

/// With Grafana's variables filled in.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_slice(&std::fs::read(DASHBOARD).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].text().replace("$__rate_interval", "1m").replace("$job", "retryd")).collect()
}

/// For each metric that an alert selects, a query for its series that have the labels which the alert matches on.
fn alert_selectors() -> Vec<String> {
    let rules = std::fs::read_to_string(ALERTS).unwrap();
    let [grouping, selector, label] =
        [r"by \(.*?\)", r"(retryd_\w+)(\{.*?\})?", r"(\w+)[=!]"].map(|pattern| Regex::new(pattern).unwrap());
    let mut selectors = Vec::new();
    for (_, expression) in rules.lines().filter_map(|line| line.split_once("expr: ")) {
        for found in selector.captures_iter(&grouping.replace_all(expression, "")) {
            let labels: Vec<_> = label.captures_iter(&found[0]).map(|name| format!("{}!=''", &name[1])).collect();
            selectors.push(format!("{}{{{}}}", &found[1], labels.join(",")));
        }
    }
    selectors
}

#[test]
#[ignore = "needs a control plane and Prometheus: run scripts/test"]
fn every_query_finds_series_and_a_quarantine_raises_one_alert() {
    let (rig, policies) = (Rig::up(&["webhook.stampVerdicts=true"]), File::new("policies: {}"));
    let flags = ["--stamp-verdicts", "--quarantine=enforce", "--policies", &policies.path];
    let (server, second) = (rig.serve(&flags), rig.serve(&flags));
    let prometheus = Prometheus::scraping(&[&server, &second]);
    rig.register(&server, &rig.certificates);
    rig.lab.create(&own_pod("failed", "failed"));
    rig.lab.end("failed", 1);
    server.step().report(crash("h1"));
    until("the host is quarantined", || server.try_call("QuarantineHost", json!({"host": "h3"})).is_ok());
    server.call("DeclareOutage", json!({"namespaces": ["other"]}));

    for queries in [dashboard_queries(), alert_selectors()] {
        assert!(queries.len() > 10, "{queries:?}");
        for query in queries {
            prometheus.await_series(&query);
        }
    }
    prometheus.await_series("count(retryd_host_state) == 2");
    let alerts = prometheus.await_series("ALERTS{alertname='RetrydHostQuarantined',alertstate='firing'}");
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    assert_contains!(alerts[0], "host=\"h3\"");
}
