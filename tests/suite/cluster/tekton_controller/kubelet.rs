//! Submits a TaskRun or a PipelineRun, and ends its pods.

use crate::support::lab::Lab;
use crate::support::*;

pub const TEKTON: &str = "/apis/tekton.dev/v1";

#[derive(Clone, Copy, Debug)]
pub enum End {
    Exits(i32),
    Refused,
    Evicted,
    Preempted,
    DeletedByHand,
    Vanishes,
    CannotPull,
    /// Its host cannot make its sandbox.
    NeverStarts,
    /// Its step exits 1 while the pod is still Running.
    StepEndsFirst,
    /// Its TaskRun is cancelled.
    Cancelled,
    Hangs,
}

pub struct Run<'a> {
    lab: &'a Lab,
    path: String,
    pods: String,
}

impl<'a> Run<'a> {
    pub fn submit(lab: &'a Lab, namespace: &str, name: &str, run: Value) -> Self {
        let kind = run["kind"].text();
        let all = format!("{TEKTON}/namespaces/{namespace}/{}s", kind.to_lowercase());
        lab.send("POST", &all, &with(run, json!({"apiVersion": "tekton.dev/v1", "metadata": {"name": name}}))).unwrap();
        let label = if kind == "TaskRun" { "taskRun" } else { "pipelineRun" };
        let pods = format!("namespaces/{namespace}/pods?labelSelector=tekton.dev/{label}={name}");
        Self { lab, path: format!("{all}/{name}"), pods }
    }

    /// Later pods succeed. Returns how many pods there were, and the run's reason.
    pub fn play(&self, ends: &[End]) -> String {
        let (mut seen, mut finally_has_run) = (Vec::new(), false);
        while let Some(pod) = eventually(&format!("{} goes on or ends", self.path), || {
            std::thread::sleep(Duration::from_millis(300));
            let has_ended = self.outcome()["status"].as_str().is_some_and(|status| status != "Unknown");
            let pods = self.lab.get(&self.pods)["items"].take();
            let new = pods.as_array()?.iter().find(|pod| !seen.contains(&pod["metadata"]["uid"])).cloned();
            let is_ready = new.as_ref().map_or(has_ended, |pod| pod["spec"]["nodeName"].is_string());
            is_ready.then_some(new)
        }) {
            assert!(!finally_has_run, "{} made a pod after its finally task", self.path);
            finally_has_run = pod["metadata"]["labels"]["tekton.dev/memberOf"] == "finally";
            self.end(&pod, ends.get(seen.len()).copied().filter(|_| !finally_has_run).unwrap_or(End::Exits(0)));
            seen.push(pod["metadata"]["uid"].clone());
        }
        format!("{} {}", seen.len(), self.outcome()["reason"].text())
    }

    fn outcome(&self) -> Value {
        self.lab.get(&self.path)["status"]["conditions"][0].clone()
    }

    fn end(&self, pod: &Value, end: End) {
        let path =
            format!("namespaces/{}/pods/{}", pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text());
        let write =
            |status: Value| _ = self.lab.send("PATCH", &format!("{path}/status"), &json!({"status": status})).unwrap();
        let delete = |options: Value| _ = self.lab.send("DELETE", &path, &options).unwrap();
        let ended = |code: i32, reason: &str| {
            let mut status = Lab::ending(code, reason)["status"].take();
            status["containerStatuses"][0]["name"] = json!("step-main");
            status
        };
        // Without a time, the disruption controller takes the condition for a stale one.
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let disrupted = |reason: &str| json!([{"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": now}]);
        let waiting = |reason: &str| {
            let main = json!({"name": "step-main", "image": "x", "state": {"waiting": {"reason": reason}}});
            json!({"startTime": now, "containerStatuses": [main]})
        };
        match end {
            End::Exits(code) => write(ended(code, if code == 0 { "Completed" } else { "Error" })),
            End::Refused => write(json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected"})),
            End::Evicted => {
                let why = json!({"reason": "Evicted", "message": "The node had condition: [DiskPressure]."});
                write(with(ended(143, "Error"), why));
            }
            End::StepEndsFirst => write(with(ended(1, "Error"), json!({"phase": "Running"}))),
            End::CannotPull => write(waiting("ImagePullBackOff")),
            End::NeverStarts => {
                let meta = &pod["metadata"];
                let about =
                    json!({"kind": "Pod", "namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]});
                let event = json!({
                    "metadata": {"generateName": "sandbox-"}, "involvedObject": about, "type": "Warning",
                    "reason": "FailedCreatePodSandBox", "message": "failed to set up the network", "lastTimestamp": now,
                });
                self.lab.send("POST", &format!("namespaces/{}/events", meta["namespace"].text()), &event).unwrap();
                write(waiting("ContainerCreating"));
            }
            End::Vanishes => delete(json!({"gracePeriodSeconds": 0})),
            End::Preempted | End::DeletedByHand | End::Cancelled | End::Hangs => {
                write(json!({"phase": "Running"}));
                match end {
                    End::Preempted => {
                        write(json!({"conditions": disrupted("PreemptionByScheduler")}));
                        delete(json!({}));
                    }
                    End::DeletedByHand => delete(json!({})),
                    End::Cancelled => {
                        self.lab.send("PATCH", &self.path, &json!({"spec": {"status": "TaskRunCancelled"}})).unwrap();
                    }
                    _ => {}
                }
                until("the pod is deleted", || {
                    std::thread::sleep(Duration::from_millis(300));
                    self.lab.get(&path)["metadata"]["deletionTimestamp"].is_string()
                });
                write(ended(143, "Error"));
            }
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.lab.get(&self.path)["status"]);
        }
    }
}
