//! A real API server, scheduler and controllers, with no kubelet. The tests play its part.

use std::process::Child;
use std::sync::{Mutex, MutexGuard};

use kube::core::Request;

use super::*;

pub struct Lab {
    folder: tempfile::TempDir,
    client: kube::Client,
    restarted: Vec<Child>,
    /// One control plane at a time is all that two cores can run.
    _turn: MutexGuard<'static, ()>,
}

impl Lab {
    pub fn up() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let (turn, folder) =
            (TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), tempfile::tempdir().unwrap());
        printed(Command::new("scripts/kube-lab").arg("up").arg(folder.path()).arg("--controllers"), "");
        let config = kube::config::Kubeconfig::read_from(folder.path().join("kubeconfig")).unwrap();
        let client = block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(config, &Default::default()).await.unwrap();
            // A refused eviction is a 429, which would be tried again for minutes.
            config.default_retry = false;
            config.try_into().unwrap()
        });
        Self { folder, client, restarted: Vec::new(), _turn: turn }
    }

    pub fn kubeconfig(&self) -> String {
        self.folder.path().join("kubeconfig").display().to_string()
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        let mut command = Command::new(format!("{}/kubectl", std::env::var("KUBE_LAB_BIN").expect("run scripts/test")));
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.folder.path().join("cache"))
            .args(arguments.split(' '));
        command
    }

    #[track_caller]
    pub fn apply(&self, manifests: impl ToString) -> String {
        printed(&mut self.kubectl("apply -f -"), manifests.to_string())
    }

    /// kubectl fails at once on a definition that has no status yet.
    pub fn await_definitions(&self) {
        until("the CRDs are served", || {
            run_with(&mut self.kubectl("wait --for=condition=Established crd --all"), "").status.success()
        });
    }

    /// `path` is under /api/v1, unless it starts with a slash. `APPLY` is a server-side apply.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, kube::Error> {
        let url = if path.starts_with('/') { path.into() } else { format!("/api/v1/{path}") };
        let mut request = Request::new("/").create(&Default::default(), body.to_string().into()).unwrap();
        let (method, kind) = match method {
            "PATCH" => (method, "application/merge-patch+json"),
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            _ => (method, "application/json"),
        };
        (*request.method_mut(), *request.uri_mut()) = (method.parse().unwrap(), url.parse().unwrap());
        request.headers_mut().insert("content-type", kind.parse().unwrap());
        block_on(self.client.request(request))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &json!({})).unwrap()
    }

    #[track_caller]
    pub fn add_host(&self, name: &str, labels: Value) {
        self.send("POST", "nodes", &host(name, labels)).unwrap();
    }

    #[track_caller]
    pub fn create(&self, pod: &Value) -> Value {
        self.send("POST", "namespaces/default/pods", pod).unwrap()
    }

    pub fn pod(&self, name: &str) -> Value {
        self.get(&format!("namespaces/default/pods/{name}"))
    }

    pub fn pods(&self, selector: &str) -> Vec<Value> {
        serde_json::from_value(self.get(&format!("namespaces/default/pods?labelSelector={selector}"))["items"].take())
            .unwrap()
    }

    /// The host that the scheduler chooses.
    #[track_caller]
    pub fn host_of(&self, name: &str) -> String {
        eventually(&format!("{name} is scheduled"), || self.pod(name)["spec"]["nodeName"].as_str().map(String::from))
    }

    /// Ends a scheduled pod as a kubelet would, and returns it.
    #[track_caller]
    pub fn end(&self, name: &str, code: i32) -> Value {
        self.host_of(name);
        self.send("PATCH", &format!("namespaces/default/pods/{name}/status"), &Self::ending(code, "Error")).unwrap()
    }

    /// The patch to a pod's status with which a kubelet ends it.
    pub fn ending(code: i32, reason: &str) -> Value {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let state = json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now}});
        let main =
            json!({"name": "main", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        json!({"status": {"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [main]}})
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.send("DELETE", &format!("namespaces/default/pods/{name}"), &json!({"gracePeriodSeconds": 0})).unwrap();
    }

    pub fn restart_api_server(&mut self) {
        let pids = std::fs::read_to_string(self.folder.path().join("pids")).unwrap();
        let pid: u32 = pids.lines().find_map(|line| line.strip_suffix(" kube-apiserver")).unwrap().parse().unwrap();
        let (program, line) = (
            std::fs::read_link(format!("/proc/{pid}/exe")).unwrap(),
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap(),
        );
        server::signal(pid, "KILL");
        until("the API server is down", || {
            std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
                && self.send("GET", "/version", &json!({})).is_err()
        });
        self.restarted.push(
            Command::new(program).args(line.split_terminator('\0').skip(1)).stderr(Stdio::null()).spawn().unwrap(),
        );
        until("the API server is back", || run_with(&mut self.kubectl("get --raw /readyz"), "").status.success());
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.restarted.iter_mut().for_each(|child| _ = child.kill().and_then(|()| child.wait()));
        _ = Command::new("scripts/kube-lab").arg("down").arg(self.folder.path()).status();
    }
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
