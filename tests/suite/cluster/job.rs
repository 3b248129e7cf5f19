//! A Job in the namespace `default`, whose kubelets the test plays.

use crate::support::lab::Lab;
use crate::support::*;

pub const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";

pub fn manifest(name: &str, spec: Value) -> Value {
    let spec = with(json!({"template": {"spec": template(json!({}))["spec"]}}), spec);
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

pub struct Job<'a> {
    pub lab: &'a Lab,
    pub name: &'a str,
}

impl<'a> Job<'a> {
    pub fn new(lab: &'a Lab, name: &'a str, spec: Value) -> Self {
        lab.apply(manifest(name, spec));
        Self { lab, name }
    }

    pub fn next_pod(&self) -> Value {
        let is_due = |pod: &Value| pod["status"]["phase"] == "Pending" && pod["spec"]["nodeName"].is_string();
        eventually(&format!("{} makes a pod", self.name), || self.pods().into_iter().find(is_due))
    }

    pub fn get(&self) -> Value {
        self.lab.get(&format!("{JOBS}/{}", self.name))
    }

    pub fn pods(&self) -> Vec<Value> {
        self.lab.pods(&format!("job-name={}", self.name))
    }

    /// Writes a status for each next pod, and returns those pods.
    pub fn run(&self, statuses: &[Value]) -> Vec<Value> {
        let write = |status| {
            let path = format!("namespaces/default/pods/{}/status", self.next_pod()["metadata"]["name"].text());
            self.lab.send("PATCH", &path, status).unwrap()
        };
        statuses.iter().map(write).collect()
    }

    /// Why it ended, the failures that it counted, and the pods that it made.
    pub fn ending(&self) -> Value {
        eventually(&format!("{} ends", self.name), || {
            let status = self.get()["status"].take();
            let is_final = |condition: &&Value| condition["type"] == "Complete" || condition["type"] == "Failed";
            let reason = &status["conditions"].as_array()?.iter().find(is_final)?["reason"];
            Some(json!([reason, status["failed"].as_u64().unwrap_or(0), self.pods().len()]))
        })
    }
}
