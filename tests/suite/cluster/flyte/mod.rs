//! Flyte's real propeller, with no flyteadmin, and a folder for an object store.

mod plugin;
mod policies;

use std::path::PathBuf;

use crate::support::lab::{Background, Lab};
use crate::support::*;

const WORKFLOWS: &str = "/apis/flyte.lyft.com/v1alpha1/namespaces/default/flyteworkflows";

struct Propeller<'a> {
    process: Background,
    folder: tempfile::TempDir,
    lab: &'a Lab,
}

impl<'a> Propeller<'a> {
    /// With the guide's settings. The stock plugins stay loaded, for a workflow that asks for them.
    fn start(lab: &'a Lab, retryd: &str, system_failures: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let manual = std::fs::read_to_string("docs/flyte.md").unwrap();
        let guide = manual.split("```yaml\n").find(|block| block.starts_with("tasks:")).unwrap();
        let settings = json!({
            "propeller": {
                "kube-config": lab.kubeconfig(),
                "create-flyteworkflow-crd": true,
                "enable-admin-launcher": false,
                "workflow-reeval-duration": "1s",
                "rawoutput-prefix": "file://store/raw",
                "node-config": {"max-node-retries-system-failures": system_failures},
            },
            "admin": {"endpoint": format!("dns:///{}", free_address()), "insecure": true},
            "event": {"type": "log"},
            "storage": {
                "type": "local",
                "container": "store",
                "stow": {"kind": "local", "config": {"path": folder.path()}},
            },
        });
        let mut text = guide.split("```").next().unwrap().to_owned();
        settings.as_object().unwrap().iter().for_each(|(key, value)| text += &format!("{key}: {value}\n"));
        let file = folder.path().join("propeller.yaml");
        std::fs::write(&file, text).unwrap();
        std::fs::create_dir(folder.path().join("store")).unwrap();
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        let process = Command::new(std::env::var("TEST_PROPELLER").expect("run scripts/test"))
            .arg(file)
            .env("RETRYD_ADDRESS", retryd)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut propeller = Self { process: Background(process), folder, lab };
        until("propeller has defined its workflows", || {
            assert!(propeller.process.0.try_wait().unwrap().is_none(), "propeller ended");
            lab.send("GET", WORKFLOWS, &json!({})).is_ok()
        });
        propeller
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// A workflow of one task, `n0`. `changes` is merged into it.
    fn run(&self, name: &str, retries: u64, changes: Value) -> Execution<'_> {
        let id = json!({"resourceType": "TASK", "project": "p", "domain": "d", "name": name, "version": "1"});
        let workflow = json!({
            "apiVersion": "flyte.lyft.com/v1alpha1",
            "kind": "FlyteWorkflow",
            "metadata": {"name": name, "labels": {"execution-id": name}},
            "executionId": {"project": "p", "domain": "d", "name": name},
            "workflowMeta": {"eventVersion": 2},
            "tasks": {"t": {
                "id": id,
                "type": "python-task",
                "metadata": {},
                "interface": {},
                "container": {"image": name, "args": ["{{.outputPrefix}}"], "resources": {}},
            }},
            "spec": {
                "id": "p:d:w",
                "nodes": {
                    "start-node": {"id": "start-node", "kind": "start"},
                    "n0": {"id": "n0", "kind": "task", "task": "t", "resources": {}, "retry": {"minAttempts": retries + 1}},
                    "end-node": {"id": "end-node", "kind": "end"},
                },
                "edges": {
                    "downstream": {"start-node": ["n0"], "n0": ["end-node"]},
                    "upstream": {"n0": ["start-node"], "end-node": ["n0"]},
                },
            },
        });
        let created = self.lab.send("POST", WORKFLOWS, &with(workflow, changes)).unwrap();
        Execution { propeller: self, name: name.into(), uid: created["metadata"]["uid"].text(), seen: Vec::new() }
    }
}

impl Drop for Propeller<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.log().lines().rev().take(20).for_each(|line| eprintln!("{line}"));
        }
    }
}

/// Changes that run a workflow as if there were no retryd.
fn stock() -> Value {
    let plugins = json!({"python-task": {"PluginIDs": ["container"]}, "sidecar": {"PluginIDs": ["sidecar"]}});
    json!({"metadata": {"labels": {"retryd/ignore": "true"}}, "executionConfig": {"TaskPluginImpls": plugins}})
}

struct Execution<'a> {
    propeller: &'a Propeller<'a>,
    name: String,
    uid: String,
    seen: Vec<Value>,
}

impl Execution<'_> {
    fn status(&self) -> Value {
        self.propeller.lab.get(&format!("{WORKFLOWS}/{}", self.name))["status"].take()
    }

    fn outcome(&self) -> Option<&'static str> {
        match self.status()["phase"].as_u64() {
            Some(3) => Some("succeeded"),
            Some(5) => Some("failed"),
            _ => None,
        }
    }

    /// The next pod, or `None` once the workflow has ended.
    fn next_pod(&mut self) -> Option<Value> {
        let pod = eventually(&format!("{} goes on or ends", self.name), || {
            let has_ended = self.outcome().is_some();
            let pods = self.propeller.lab.pods(&format!("execution-id={}", self.name));
            let new = pods.into_iter().find(|pod| !self.seen.contains(&pod["metadata"]["uid"]));
            (new.is_some() || has_ended).then_some(new)
        })?;
        self.seen.push(pod["metadata"]["uid"].clone());
        Some(pod)
    }

    #[track_caller]
    fn next_scheduled_pod(&mut self) -> Value {
        let pod = self.next_pod().unwrap_or_else(|| panic!("{} has ended: {}", self.name, self.status()));
        self.propeller.lab.host_of(&name_of(&pod));
        self.propeller.lab.pod(&name_of(&pod))
    }

    fn set_status(&self, pod: &Value, status: Value) {
        let path = format!("namespaces/default/pods/{}/status", name_of(pod));
        self.propeller.lab.send("PATCH", &path, &json!({"status": status})).unwrap();
    }

    /// Where the pod's task writes its outputs.
    fn outputs_of(&self, pod: &Value) -> PathBuf {
        let prefix = pod["spec"]["containers"][0]["args"][0].text();
        self.propeller.folder.path().join(prefix.strip_prefix("file://").unwrap())
    }
}

fn name_of(pod: &Value) -> String {
    pod["metadata"]["name"].text()
}
