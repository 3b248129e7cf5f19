//! What retryd's webhooks cost on a real control plane, beside a webhook that does nothing: the API server's CPU time
//! for an indexed Job, and the time of a write that fails one of its pods.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use base64::Engine;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::process::Process;
use crate::{Effort, Results, cpu, median};

const HOSTS: usize = 50;
const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

struct Lab<'a> {
    folder: &'a Path,
    client: kube::Client,
    indexes: usize,
    /// The wait for the after-effects of a step, which grow with the Job.
    settling: Duration,
}

impl Lab<'_> {
    async fn send(&self, method: &str, path: &str, body: Value) -> Value {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", kind);
        self.client.request(request.body(body.to_string().into()).unwrap()).await.unwrap()
    }

    fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    fn api_server_milliseconds(&self) -> f64 {
        let pids = std::fs::read_to_string(self.file("pids")).unwrap();
        let pid = pids.lines().find_map(|line| line.strip_suffix(" kube-apiserver")).unwrap();
        cpu::microseconds_of(pid.parse().unwrap()) / 1e3
    }

    /// Without its watcher, and for pods that opt out, retryd's /mutate is a webhook that does nothing.
    async fn serve(&self, database: &str, is_idle: bool) -> Process {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let server = Process::serve(database, |command| {
            command.args(["--webhook-listen", &address, "--webhook-cert", &self.file("webhook.crt")]);
            command.args(["--webhook-key", &self.file("webhook.key")]).env("KUBECONFIG", self.file("kubeconfig"));
            if is_idle { command } else { command.args(["--watch", "--stamp-verdicts"]) }
        });
        if !is_idle {
            server.await_log("the pods are listed");
        }
        let authority = base64::prelude::BASE64_STANDARD.encode(std::fs::read(self.file("webhook.crt")).unwrap());
        let webhook = json!({
            "name": "pods.retryd.example", "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Fail",
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "clientConfig": {"url": format!("https://{address}/mutate"), "caBundle": authority},
        });
        let mut statuses = webhook.clone();
        let path = if is_idle { "mutate" } else { "mutate/status" };
        let changes = json!({
            "name": "statuses.retryd.example",
            "rules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/status"]}],
            "matchConditions": [{"name": "failed", "expression": "object.status.phase == 'Failed'"}],
            "clientConfig": {"url": format!("https://{address}/{path}")},
        });
        json_patch::merge(&mut statuses, &changes);
        self.send("PATCH", &format!("{REGISTRATIONS}/bench"), json!({"webhooks": [webhook, statuses]})).await;
        tokio::time::sleep(self.settling).await;
        server
    }

    /// From the Job's creation until the scheduler has bound all its pods.
    async fn job_milliseconds(&self, name: &str, is_idle: bool) -> f64 {
        let pod = json!({
            "metadata": {"labels": {"retryd/ignore": is_idle.to_string()}},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/step:1"}]},
        });
        let spec = json!({"completionMode": "Indexed", "completions": self.indexes, "parallelism": self.indexes, "backoffLimit": self.indexes, "template": pod});
        let jobs = "/apis/batch/v1/namespaces/default/jobs";
        let before = self.api_server_milliseconds();
        self.send("POST", jobs, json!({"metadata": {"name": name}, "spec": spec})).await;
        let unbound = "/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName=&resourceVersion=0";
        while self.send("GET", &format!("{jobs}/{name}"), json!({})).await["status"]["active"] != self.indexes
            || self.send("GET", unbound, json!({})).await["items"] != json!([])
        {
            tokio::time::sleep(self.settling / 2).await;
        }
        // For the scheduler's Events, and the watches.
        tokio::time::sleep(self.settling).await;
        self.api_server_milliseconds() - before
    }

    /// Fails some of the Job's pods one by one, as a kubelet would, and returns each write's time in microseconds.
    async fn fail_pods(&self, job: &str, is_idle: bool) -> Vec<f64> {
        let pods = "/api/v1/namespaces/default/pods";
        let listed = self.send("GET", &format!("{pods}?labelSelector=job-name={job}"), json!({})).await;
        let main = json!({"name": "main", "state": {"terminated": {"exitCode": 1, "reason": "Error"}}});
        let failure = json!({"status": {"phase": "Failed", "containerStatuses": [main]}});
        let failures = self.indexes * 2 / 5;
        let mut times = Vec::new();
        for pod in &listed["items"].as_array().unwrap()[..failures] {
            let path = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
            let started = Instant::now();
            let written = self.send("PATCH", &path, failure.clone()).await;
            times.push(started.elapsed().as_secs_f64() * 1e6);
            assert_eq!(written["status"]["conditions"].to_string().contains("retryd/Retry"), !is_idle);
            // So that a write does not queue behind the work that the one before has caused.
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        // Otherwise it would replace those pods during the next measurement.
        let job = format!("/apis/batch/v1/namespaces/default/jobs/{job}");
        self.send("PATCH", &job, json!({"spec": {"parallelism": self.indexes - failures}})).await;
        tokio::time::sleep(2 * self.settling).await;
        times
    }
}

pub async fn against_one_that_does_nothing(database: &str, effort: Effort, results: &mut Results) {
    let folder = tempfile::tempdir().unwrap();
    let kube_lab = |action: &str, flags: &[&str]| {
        Command::new("scripts/kube-lab").arg(action).arg(folder.path()).args(flags).output().unwrap().status.success()
    };
    assert!(kube_lab("up", &["--controllers"]));
    let measured = tokio::spawn(measure(folder.path().to_owned(), database.to_owned(), effort)).await;
    assert!(kube_lab("down", &[]));
    let [with, without] = measured.unwrap();
    results.at_most("webhook_api_cpu_vs_without", median(with.jobs), median(without.jobs), " ms", 1.2);
    results.at_most("stamp_vs_noop_webhook", median(with.writes.clone()), median(without.writes.clone()), " µs", 1.5);
    results.note(
        "the same, at the 99th percentile",
        slowest_percent(with.writes),
        slowest_percent(without.writes),
        " µs",
    );
}

#[derive(Default)]
struct Costs {
    jobs: Vec<f64>,
    writes: Vec<f64>,
}

fn slowest_percent(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() * 99 / 100]
}

/// With retryd, and without.
async fn measure(folder: std::path::PathBuf, database: String, effort: Effort) -> [Costs; 2] {
    let config = kube::config::Kubeconfig::read_from(folder.join("kubeconfig")).unwrap();
    let config = kube::Config::from_custom_kubeconfig(config, &Default::default()).await.unwrap();
    let settling = Duration::from_millis(200).max(Duration::from_millis(2) * effort.indexes as u32);
    let lab = Lab { folder: &folder, client: config.try_into().unwrap(), indexes: effort.indexes, settling };
    let request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=bench \
        -addext subjectAltName=IP:127.0.0.1 -keyout webhook.key -out webhook.crt";
    assert!(Command::new("openssl").args(request.split(' ')).current_dir(&folder).output().unwrap().status.success());
    lab.send("POST", REGISTRATIONS, json!({"metadata": {"name": "bench"}})).await;
    let status = json!({"allocatable": {"cpu": "64", "memory": "256Gi", "pods": "250"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let hosts: Vec<_> = (0..HOSTS).map(|n| json!({"metadata": {"name": format!("h{n}")}, "status": status})).collect();
    stream::iter(hosts).map(|host| lab.send("POST", "/api/v1/nodes", host)).buffer_unordered(8).count().await;

    let mut costs = [Costs::default(), Costs::default()];
    // The first round only warms the API server. The order alternates, since every Job leaves its pods behind.
    for round in 0..=effort.rounds {
        for is_idle in [round % 2 == 0, round % 2 == 1] {
            let _server = lab.serve(&database, is_idle).await;
            let job = format!("job-{round}-{is_idle}");
            let spent = lab.job_milliseconds(&job, is_idle).await;
            if round > 0 {
                costs[usize::from(is_idle)].jobs.push(spent);
                costs[usize::from(is_idle)].writes.extend(lab.fail_pods(&job, is_idle).await);
            }
        }
    }
    costs
}
