//! A control plane with the chart applied, and retryd running as the chart's service account.

use std::io::{BufRead, BufReader};

use base64::Engine;

use crate::deploy::{object_of_kind, rendered};
use crate::support::certificates::Certificates;
use crate::support::lab::{Background, Lab};
use crate::support::proxy::Proxy;
use crate::support::*;

pub struct Rig {
    pub certificates: Certificates,
    /// Between retryd and the API server.
    pub proxy: Proxy,
    kubeconfig: File,
    webhook: Value,
    path_secret: Option<File>,
    _plain_http: (Background, File),
    pub database: Database,
    pub lab: Lab,
}

impl Rig {
    pub fn up(settings: &[&str]) -> Self {
        let (lab, manifests) = (Lab::up(), rendered(settings).stdout);
        lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "retryd"}}));
        lab.apply(manifests.text());
        lab.await_definitions();
        printed(&mut lab.kubectl("label namespace default retryd/webhook=enabled"), "");
        ["h1", "h2", "h3"].into_iter().for_each(|name| lab.add_host(name, json!({})));

        // kubectl adds the account's token and TLS, so that the test's proxy can read the requests.
        let mut config: Value =
            serde_json::from_str(&printed(&mut lab.kubectl("config view --raw -o json"), "")).unwrap();
        config["users"][0]["user"] =
            json!({"token": printed(&mut lab.kubectl("create token retryd -n retryd"), "").trim()});
        let account = File::new(config.to_string());
        let mut forwarder = lab
            .kubectl("proxy --port=0")
            .env("KUBECONFIG", &account.path)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let greeting = BufReader::new(forwarder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let proxy = Proxy::to(greeting.rsplit(':').next().unwrap().parse().unwrap());
        (config["users"][0]["user"], config["clusters"][0]["cluster"]) =
            (json!({}), json!({"server": format!("http://127.0.0.1:{}", proxy.port)}));
        let webhook = object_of_kind(&manifests, "MutatingWebhookConfiguration");
        let first_path = webhook["webhooks"][0]["clientConfig"]["service"]["path"].text();
        Self {
            path_secret: first_path.strip_suffix("/mutate").and_then(|prefix| prefix.strip_prefix('/')).map(File::new),
            certificates: Certificates::new(),
            proxy,
            kubeconfig: File::new(config.to_string()),
            webhook,
            _plain_http: (Background(forwarder), account),
            database: Database::own_postgres(&[]),
            lab,
        }
    }

    /// A watcher with a webhook, which may not have loaded anything yet.
    pub fn start(&self, flags: &[&str]) -> Server {
        self.start_with(server::serve(&self.database.url, flags))
    }

    pub fn start_with(&self, mut command: Command) -> Server {
        command.args(self.path_secret.iter().flat_map(|secret| ["--webhook-path-secret", &secret.path]));
        command
            .args(["--watch", "--http-listen=127.0.0.1:0", "--webhook-listen=127.0.0.1:0"])
            .env("KUBECONFIG", &self.kubeconfig.path);
        Server::start(command.args([
            "--webhook-cert",
            &self.certificates.certificate.path,
            "--webhook-key",
            &self.certificates.key.path,
        ]))
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        let server = self.start(flags);
        ["the inventory is loaded", "the pods are listed"].into_iter().for_each(|line| server.await_log(line));
        server
    }

    /// Points the chart's registration at the server, since Services lead nowhere here.
    pub fn register(&self, server: &Server, trusted: &Certificates) {
        self.register_at(server.webhook_port(), trusted, || admissions(server, "ignored"));
    }

    /// `ignored` counts the pods that whatever listens there has ignored.
    pub fn register_at(&self, port: u16, trusted: &Certificates, ignored: impl Fn() -> f64) {
        let authority = base64::prelude::BASE64_STANDARD.encode(std::fs::read(&trusted.authority.path).unwrap());
        let mut registration = self.webhook.clone();
        for webhook in registration["webhooks"].as_array_mut().unwrap() {
            let url = format!("https://127.0.0.1:{port}{}", webhook["clientConfig"]["service"]["path"].text());
            webhook["clientConfig"] = json!({"url": url, "caBundle": authority});
        }
        let path = format!(
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{}",
            registration["metadata"]["name"].text()
        );
        self.lab.send("PATCH", &path, &registration).unwrap();
        let before = ignored();
        until("the webhook is called", || self.dry_run(&template(json!({}))).is_object() && ignored() > before);
    }

    pub fn path_for_pods(&self) -> String {
        self.webhook["webhooks"][0]["clientConfig"]["service"]["path"].text()
    }

    pub fn dry_run(&self, pod: &Value) -> Value {
        self.lab.send("POST", "namespaces/default/pods?dryRun=All", pod).unwrap()
    }

    /// The messages of retryd's Events on a pod.
    pub fn events(&self, pod: &str) -> Vec<String> {
        let events =
            self.lab.get(&format!("namespaces/default/events?fieldSelector=involvedObject.name={pod},source=retryd"));
        events["items"].as_array().unwrap().iter().map(|event| event["message"].text()).collect()
    }
}

pub fn admissions(server: &Server, outcome: &str) -> f64 {
    server.metric(&format!("retryd_admissions_total{{outcome=\"{outcome}\"}}"))
}

/// A pod of a home-made runner.
pub fn own_pod(workflow: &str, name: &str) -> Value {
    with(
        template(json!({})),
        json!({"metadata": {"name": name, "labels": {"retryd/workflow": workflow, "retryd/node": "step"}}}),
    )
}

pub fn history(server: &Server, workflow: &str) -> Value {
    server.step_at(json!({"namespace": "default", "workflow": workflow, "node": "step"})).history()
}
