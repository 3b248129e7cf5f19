//! A control plane with controllers, hosts and a certificate for webhooks.

use std::process::Command;

use base64::Engine;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::cpu;
use crate::process::Process;

pub const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
const HOSTS: usize = 50;
const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

pub struct Lab {
    folder: tempfile::TempDir,
    client: kube::Client,
}

impl Lab {
    pub async fn up() -> Self {
        let folder = tempfile::tempdir().unwrap();
        output(Command::new("scripts/kube-lab").arg("up").arg(folder.path()).arg("--controllers"));
        let config = kube::config::Kubeconfig::read_from(folder.path().join("kubeconfig")).unwrap();
        let config = kube::Config::from_custom_kubeconfig(config, &Default::default()).await.unwrap();
        let lab = Self { folder, client: config.try_into().unwrap() };
        let request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=bench \
            -addext subjectAltName=IP:127.0.0.1 -keyout webhook.key -out webhook.crt";
        output(Command::new("openssl").args(request.split(' ')).current_dir(lab.folder.path()));
        lab.send("POST", REGISTRATIONS, json!({"metadata": {"name": "bench"}})).await;
        let status = json!({"allocatable": {"cpu": "64", "memory": "256Gi", "pods": "250"}, "conditions": [{"type": "Ready", "status": "True"}]});
        let hosts = (0..HOSTS).map(|n| json!({"metadata": {"name": format!("h{n}")}, "status": status}));
        stream::iter(hosts).map(|host| lab.send("POST", "/api/v1/nodes", host)).buffer_unordered(8).count().await;
        lab
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_send(method, path, body).await.unwrap()
    }

    pub async fn try_send(&self, method: &str, path: &str, body: Value) -> kube::Result<Value> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", kind);
        self.client.request(request.body(body.to_string().into()).unwrap()).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.send("GET", path, json!({})).await["items"].take()).unwrap()
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn api_server_milliseconds(&self) -> f64 {
        let pids = std::fs::read_to_string(self.file("pids")).unwrap();
        let pid = pids.lines().find_map(|line| line.strip_suffix(" kube-apiserver")).unwrap();
        cpu::microseconds_of(pid.parse().unwrap()) / 1e3
    }

    /// Returns it with its webhook's address. Without `stamps` it has no watcher either.
    pub fn serve(&self, database: &str, stamps: bool) -> (Process, String) {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let server = Process::serve(database, |command| {
            command.args(["--webhook-listen", &address, "--webhook-cert", &self.file("webhook.crt")]);
            command.args(["--webhook-key", &self.file("webhook.key")]).env("KUBECONFIG", self.file("kubeconfig"));
            if stamps { command.args(["--watch", "--stamp-verdicts"]) } else { command }
        });
        if stamps {
            server.await_logs(&["the pods are listed", "the inventory is loaded"]);
        }
        (server, address)
    }

    /// The chart's webhooks, for all namespaces. `only_path` takes the place of each one's own.
    pub async fn register(&self, address: &str, only_path: Option<&str>) {
        let chart = "template retryd deploy/helm/retryd --show-only templates/webhook.yaml \
            --set image.repository=bench,webhook.secret=bench,webhook.caBundle=YQ==,webhook.allowAnyCaller=true,webhook.stampVerdicts=true";
        let mut registration: Value =
            serde_saphyr::from_str(&output(Command::new("helm").args(chart.split(' ')))).unwrap();
        let authority = base64::prelude::BASE64_STANDARD.encode(std::fs::read(self.file("webhook.crt")).unwrap());
        for webhook in registration["webhooks"].as_array_mut().unwrap() {
            let path = only_path.or(webhook["clientConfig"]["service"]["path"].as_str()).unwrap();
            webhook["clientConfig"] = json!({"url": format!("https://{address}{path}"), "caBundle": authority});
            webhook["namespaceSelector"] = json!({});
        }
        self.send("PATCH", &format!("{REGISTRATIONS}/bench"), json!({"webhooks": registration["webhooks"]})).await;
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        _ = Command::new("scripts/kube-lab").arg("down").arg(self.folder.path()).output();
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
