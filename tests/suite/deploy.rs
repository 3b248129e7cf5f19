//! The files that users deploy with. The chart is applied to a real API server in `cluster`.

use retryd::internals::files::{Booleans, read_manifests};

use crate::support::*;

const STABLE: &str = "webhook.certManager.enabled=true,webhook.pathSecret=0123456789abcdef";

pub fn rendered(settings: &[&str]) -> Output {
    run_with(
        Command::new("helm")
            .args(["template", "retryd", "deploy/helm/retryd", "--namespace=retryd"])
            .args(settings.iter().map(|setting| format!("--set={setting}"))),
        "",
    )
}

fn objects_of_kind(manifests: &[u8], kind: &str) -> Vec<Value> {
    let all = read_manifests::<Value>(manifests, Booleans::AsKubectl).unwrap().objects;
    all.into_iter().filter(|object| object["kind"] == kind).collect()
}

pub fn object_of_kind(manifests: &[u8], kind: &str) -> Value {
    objects_of_kind(manifests, kind).remove(0)
}

/// The flags parse if `--help` after them is reached.
fn assert_retryd_takes(arguments: &Value) {
    printed(retryd().args(arguments.as_array().unwrap().iter().map(Text::text)).arg("--help"), "");
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_chart_is_cautious_by_default_and_passes_only_real_flags() {
    let manifests = rendered(&[]).stdout;
    let (deployment, webhook) = (
        object_of_kind(&manifests, "Deployment"),
        &object_of_kind(&manifests, "MutatingWebhookConfiguration")["webhooks"][0],
    );
    assert_eq!(
        json!([deployment["spec"]["replicas"], webhook["failurePolicy"], webhook["namespaceSelector"]]),
        json!([2, "Ignore", {"matchLabels": {"retryd/webhook": "enabled"}}])
    );
    assert_contains!(deployment, "--webhook-mode=observe");
    assert!(!object_of_kind(&manifests, "ClusterRole").to_string().contains("delete"));
    assert!(!manifests.text().contains("pods/status"));
    printed(retryd().args(["lint", "-"]), &manifests);
    printed(
        retryd().args([
            "policy",
            "check",
            &File::new(object_of_kind(&manifests, "ConfigMap")["data"]["policies.yaml"].text()).path,
        ]),
        "",
    );
    let everything = rendered(&[
        "tls.secret=tls",
        "tls.mutual=true",
        "watch.deleteStrandedPods=true",
        "allowUnauthenticated=true",
        "cluster=prod",
        "webhook.stampVerdicts=true",
        "webhook.endStuckPods=true",
        "databasePooled=true",
        "webhook.clientCaSecret=callers",
        "webhook.pathSecret=0123456789abcdef",
        "extraArgs[0]=--listen=127.0.0.1:1",
        "otlpEndpoint=http://collector:4317",
    ])
    .stdout;
    for added in ["--database-pooled", "--otlp-endpoint"] {
        assert!(everything.text().contains(added) && !manifests.text().contains(added), "{added}");
    }
    assert!(!manifests.text().contains("monitoring.coreos.com") && !manifests.text().contains("grafana"));
    assert_retryd_takes(
        &object_of_kind(&everything, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"],
    );
    assert_contains!(rendered(&["tokensSecret="]).stderr, "nothing authenticates callers");
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_chart_refuses_a_bad_mode_or_policy_key_and_takes_every_spelling_of_a_good_one() {
    let read = |path: &str| std::fs::read(path).unwrap();
    assert!(read("schema/policies.schema.json") == read("deploy/helm/retryd/policies.schema.json"), "copy the schema");
    for (setting, complaint) in [
        ("webhook.mode=enfroce", "webhook"),
        ("quarantine=on", "quarantine"),
        ("policies.polices.a.user_limit=1", "policies.polices is not a known key"),
        ("policies.policies.a.user_limt=1", "policies.policies.a.user_limt is not a known key"),
        ("policies.policies.a.rules[0].when.cuases=DRAINED", "rules[0].when.cuases is not a known key"),
        ("policies.policies.a.webhook_mode=enfroce", "policies.policies.a.webhook_mode is enfroce"),
    ] {
        assert_contains!(rendered(&[setting]).stderr, complaint);
    }
    let good = [
        "quarantine=false",
        "retention=0",
        "policies.policies.a.UserLimit=1",
        "policies.policies.a.placement.mode=Placement_Mode_Off",
        "policies.policies.a.remedies.protect_from_eviction=AfterFailure",
        "policies.policies.a.rules.when.causes=DRAINED",
        "policies.policies.a.argo.limit=3",
        "policies.ceilings.namespaces.ml.retries=3",
    ];
    assert_eq!(rendered(&good).stderr.text(), "");
    let example = ["template", "deploy/helm/retryd", "--values", "-"];
    let indented = std::fs::read_to_string("examples/policies.yaml").unwrap().replace('\n', "\n  ");
    printed(Command::new("helm").args(example), format!("policies:\n  {indented}"));
}

/// These follow each platform's documentation. None of the platforms was run.
#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_chart_suits_openshift_ipv6_gke_and_aks() {
    let selector = "webhook.namespaceSelector.matchExpressions[0]";
    let values = format!(
        "databaseTlsSecret=authority,envSecret=chat,{selector}.key=a,{selector}.operator=NotIn,{selector}.values={{b,c}}"
    );
    let manifests = rendered(&[&values]).stdout;
    let pod = object_of_kind(&manifests, "Deployment")["spec"]["template"].to_string();
    assert!(!pod.contains("runAsUser") && !pod.contains("0.0.0.0"), "{pod}");
    for part in [
        "--webhook-listen=[::]:10250",
        "/etc/retryd/database",
        "secretRef",
        "--namespace-selector=retryd/webhook=enabled,a notin (b,c)",
    ] {
        assert_contains!(pod, part);
    }
    let registration = object_of_kind(&manifests, "MutatingWebhookConfiguration");
    assert_eq!(registration["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
    assert!(!rendered(&["watch.allNamespaces=true"]).stdout.text().contains("--namespace-selector"));
}

#[test]
fn the_charts_retry_policy_is_the_one_that_the_reader_derives() {
    let path = "deploy/helm/retryd/retry-policy.crd.json";
    assert!(
        printed(retryd().args(["policy", "crd"]), "") == std::fs::read_to_string(path).unwrap(),
        "run: retryd policy crd > {path}"
    );
}

/// Argo CD renders without a cluster, and would otherwise find a new certificate each time.
#[test]
#[ignore = "needs helm: run scripts/test"]
fn with_cert_manager_every_render_is_the_same() {
    assert_contains!(rendered(&["webhook.certManager.enabled=true"]).stderr, "set webhook.pathSecret");
    let render = || rendered(&[STABLE]).stdout;
    let manifests = render();
    assert!(manifests == render());
    let certificate = object_of_kind(&manifests, "Certificate");
    let registration = object_of_kind(&manifests, "MutatingWebhookConfiguration");
    assert_eq!(certificate["spec"]["dnsNames"], json!(["retryd.retryd.svc"]));
    assert_eq!(certificate["spec"]["issuerRef"]["name"], object_of_kind(&manifests, "Issuer")["metadata"]["name"]);
    assert_eq!(
        registration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        format!("retryd/{}", certificate["metadata"]["name"].text())
    );
    assert_contains!(object_of_kind(&manifests, "Deployment"), certificate["spec"]["secretName"].text());
}

/// With `--reuse-values`, the installed chart's values take the place of this one's.
#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_values_of_an_earlier_chart_still_render() {
    let missing = [
        "databasePooled",
        "otlpEndpoint",
        "serviceMonitor",
        "prometheusRule",
        "grafanaDashboard",
        "installRetryPolicy",
        "webhook.port",
    ]
    .map(|key| format!("{key}=null"))
    .join(",");
    let old = rendered(&[STABLE, &missing]);
    assert_eq!(old.stderr.text(), "");
    assert_eq!(old.stdout.text(), rendered(&[STABLE]).stdout.text());
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_service_monitor_scrapes_each_replica_once_and_follows_tls() {
    let enabled = "serviceMonitor.enabled=true";
    let manifests = rendered(&[enabled, "serviceMonitor.labels.release=stack"]).stdout;
    let monitor = object_of_kind(&manifests, "ServiceMonitor");
    assert_eq!(monitor["metadata"]["labels"]["release"], "stack");
    assert_eq!(monitor["spec"]["endpoints"], json!([{"port": "http", "path": "/metrics"}]));
    let wanted = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let mut services = objects_of_kind(&manifests, "Service");
    services.retain(|service| wanted.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value));
    assert_eq!(services.len(), 1);
    assert_contains!(column(&services[0]["spec"]["ports"], "name"), "http");
    assert!(!manifests.text().contains("prometheus.io/scrape"));

    let endpoint = |settings: &[&str]| {
        object_of_kind(&rendered(settings).stdout, "ServiceMonitor")["spec"]["endpoints"][0].clone()
    };
    let secure = endpoint(&[enabled, "tls.secret=tls"]);
    assert_eq!(
        json!([secure["scheme"], secure["tlsConfig"]]),
        json!(["https", {"ca": {"secret": {"name": "tls", "key": "ca.crt"}}, "serverName": "retryd.retryd.svc"}])
    );
    let mutual = "tls.secret=tls,tls.mutual=true";
    assert_contains!(rendered(&[enabled, mutual]).stderr, "Prometheus needs a client certificate");
    let own = ["caFile=ca", "certFile=cert", "keyFile=key", "serverName=name"]
        .map(|setting| format!("serviceMonitor.tlsConfig.{setting}"))
        .join(",");
    assert_eq!(
        endpoint(&[enabled, mutual, &own])["tlsConfig"],
        json!({"caFile": "ca", "certFile": "cert", "keyFile": "key", "serverName": "name"})
    );
}

#[test]
#[ignore = "needs helm and promtool: run scripts/test"]
fn the_chart_carries_the_alerts_and_the_dashboard_unchanged() {
    let read = |path: &str| std::fs::read_to_string(path).unwrap();
    let alerts = read("deploy/alerts.yaml");
    assert!(alerts == read("deploy/helm/retryd/alerts.yaml"), "copy the alerts into the chart");
    let manifests = rendered(&["prometheusRule.enabled=true", "grafanaDashboard.enabled=true"]).stdout;
    let rules = File::new(object_of_kind(&manifests, "PrometheusRule")["spec"].to_string());
    assert_contains!(
        printed(Command::new("promtool").args(["check", "rules", &rules.path]), ""),
        format!(" {} rules found", alerts.matches("- alert: ").count())
    );
    let maps = objects_of_kind(&manifests, "ConfigMap");
    let map = maps.iter().find(|map| map["metadata"]["labels"]["grafana_dashboard"] == "1").unwrap();
    assert_eq!(map["data"]["retryd.json"].text().trim(), read("deploy/helm/retryd/dashboard.json").trim());
}

#[test]
#[ignore = "needs docker-compose: run scripts/test"]
fn the_compose_file_is_valid_and_passes_only_real_flags() {
    let config: Value =
        serde_json::from_str(&printed(Command::new("docker-compose").args(["config", "--format=json"]), "")).unwrap();
    let retryd = &config["services"]["retryd"];
    assert_retryd_takes(&retryd["command"]);
    assert_eq!(
        json!([retryd["healthcheck"]["test"], column(&retryd["ports"], "host_ip")]),
        json!([["CMD", "retryd", "health"], ["127.0.0.1", "127.0.0.1"]])
    );
}

/// `cluster::monitoring` checks their metrics against a real server.
#[test]
#[ignore = "needs promtool: run scripts/test"]
fn the_alerts_fire_and_are_in_the_manual() {
    printed(Command::new("promtool").args(["check", "rules", "deploy/alerts.yaml"]), "");
    printed(Command::new("promtool").args(["test", "rules", "tests/fixtures/alerts-test.yaml"]), "");
    let [rules, manual] =
        ["deploy/alerts.yaml", "docs/operations.md"].map(|path| std::fs::read_to_string(path).unwrap());
    rules.lines().filter_map(|line| line.split_once("alert: ")).for_each(|(_, alert)| assert_contains!(manual, alert));
}
