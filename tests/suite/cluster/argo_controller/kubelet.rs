//! What a kubelet and Argo's executor write when a pod ends.

use serde::Deserialize;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Passes,
    Fails,
    /// With a message that Argo takes for a transient error.
    FailsToConnect,
    /// Argo calls that an Error, not a failure.
    LacksAnArtifact,
    LacksItsCommand,
    TimesOut,
    /// Someone deletes it while it runs.
    Deleted,
    /// Until its workflow ends it.
    Hangs,
    Refused,
    Evicted,
    Preempted,
    /// Argo calls this an Error too.
    LosesItsStore,
}

impl End {
    pub fn is_the_clusters(self) -> bool {
        matches!(self, Self::Refused | Self::Evicted | Self::Preempted | Self::LosesItsStore)
    }
}

pub struct Kubelet<'a> {
    pub workflow: &'a Workflow<'a>,
    pub pod: Value,
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

impl Kubelet<'_> {
    /// Returns the pod as it was last written, once Argo has seen that.
    pub fn play(&self, end: End) -> Value {
        if end == End::Hangs || (self.template()["daemon"] == true && !end.is_the_clusters()) {
            return self.run();
        }
        let is_deleted = matches!(end, End::Preempted | End::Deleted);
        if is_deleted {
            let mut conditions = self.run()["status"]["conditions"].as_array().cloned().unwrap_or_default();
            let preempted = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
            conditions.extend((end == End::Preempted).then(|| with(preempted, json!({"lastTransitionTime": now()}))));
            self.write(&json!({"conditions": conditions}));
            self.delete(30);
        }
        let written = self.end(end);
        // Plain Argo would miss the last status or not by chance, so it is given the time to see it.
        let goes_at_once = is_deleted && self.workflow.namespace == WITH;
        if goes_at_once {
            self.delete(0);
        }
        self.await_its_node(|phase| !["Pending", "Running"].contains(&phase));
        if is_deleted && !goes_at_once {
            self.delete(0);
        }
        written
    }

    pub fn end(&self, end: End) -> Value {
        let missing = r#"failed to find name in PATH: exec: "step": executable file not found in $PATH"#;
        let with_reason =
            |code, reason, message| with(self.exit("", code, ""), json!({"reason": reason, "message": message}));
        let status = match end {
            End::Refused => {
                return self.write(
                    &json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: not enough cpu"}),
                );
            }
            End::Passes => self.exit("", 0, ""),
            End::Fails => self.exit("", 1, ""),
            End::FailsToConnect => self.exit("", 1, "dial tcp 192.0.2.1:5432: i/o timeout"),
            End::LacksAnArtifact => self.exit("wait", 64, "stat /tmp/out: no such file or directory"),
            End::LosesItsStore => self.exit("wait", 64, "failed to put file: Please reduce your request rate."),
            End::LacksItsCommand => self.exit("", 64, missing),
            End::TimesOut => {
                with_reason(143, "DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
            }
            End::Evicted => with_reason(137, "Evicted", "The node was low on resource: memory."),
            End::Preempted | End::Deleted | End::Hangs => self.exit("", 143, ""),
        };
        self.report_outputs();
        self.write(&status)
    }

    fn run(&self) -> Value {
        let state = |name: &str| match name {
            "init" => json!({"terminated": {"exitCode": 0, "startedAt": now(), "finishedAt": now()}}),
            _ => json!({"running": {"startedAt": now()}}),
        };
        let written = self.write(&with(self.statuses(state), json!({"phase": "Running", "podIP": "192.0.2.9"})));
        self.await_its_node(|phase| phase != "Pending");
        written
    }

    /// `culprit` is one of Argo's containers, or empty for all of the step's own.
    fn exit(&self, culprit: &str, code: i32, message: &str) -> Value {
        let is_an_init =
            |name: &str| self.pod["spec"]["initContainers"].as_array().unwrap().iter().any(|one| one["name"] == name);
        let state = |name: &str| {
            let fails =
                code != 0 && if culprit.is_empty() { name != "wait" && !is_an_init(name) } else { name == culprit };
            let end = match fails {
                true => json!({"exitCode": code, "reason": "Error", "message": message}),
                false => json!({"exitCode": 0, "reason": "Completed"}),
            };
            json!({"terminated": with(end, json!({"startedAt": now(), "finishedAt": now()}))})
        };
        with(self.statuses(state), json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }}))
    }

    fn statuses(&self, state: impl Fn(&str) -> Value) -> Value {
        let of = |list: &str| -> Vec<Value> {
            let status = |one: &Value| json!({"name": one["name"], "image": one["image"], "ready": true, "state": state(&one["name"].text())});
            self.pod["spec"][list].as_array().unwrap().iter().map(status).collect()
        };
        json!({"initContainerStatuses": of("initContainers"), "containerStatuses": of("containers")})
    }

    fn template(&self) -> Value {
        let variables = self.pod["spec"]["initContainers"][0]["env"].as_array().unwrap();
        let variable = variables.iter().find(|variable| variable["name"] == "ARGO_TEMPLATE").unwrap();
        serde_json::from_str(&variable["value"].text()).unwrap()
    }

    fn node_id(&self) -> String {
        self.pod["metadata"]["annotations"]["workflows.argoproj.io/node-id"].text()
    }

    /// Every output is a list of two, which serves as a loop's items too.
    fn report_outputs(&self) {
        let declared = &self.template()["outputs"];
        let filled = |list: &str, content: Value| -> Option<Vec<Value>> {
            Some(
                declared[list]
                    .as_array()?
                    .iter()
                    .map(|output| {
                        with(content.clone(), json!({"name": output["name"], "globalName": output["globalName"]}))
                    })
                    .collect(),
            )
        };
        let parameters = filled("parameters", json!({"value": "[1,2]"}));
        let artifacts = filled("artifacts", json!({"s3": {"key": "artifact"}}));
        let outputs = with(json!({"result": "[1,2]"}), json!({"parameters": parameters, "artifacts": artifacts}));
        let labels = json!({"workflows.argoproj.io/workflow": self.workflow.name, "workflows.argoproj.io/report-outputs-completed": "true"});
        let metadata = json!({"name": self.node_id(), "labels": labels});
        let result = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "WorkflowTaskResult", "metadata": metadata, "outputs": outputs});
        let path = format!("{}/{}?fieldManager=executor", self.workflow.path_of("workflowtaskresults"), self.node_id());
        self.workflow.lab.send("APPLY", &path, &result).unwrap();
    }

    fn path(&self) -> String {
        format!("namespaces/{}/pods/{}", self.workflow.namespace, self.pod["metadata"]["name"].text())
    }

    /// Null if Argo has deleted the pod.
    fn write(&self, status: &Value) -> Value {
        match self.workflow.lab.send("PATCH", &format!("{}/status", self.path()), &json!({"status": status})) {
            Err(kube::Error::Api(refusal)) if refusal.code == 404 => Value::Null,
            written => written.unwrap(),
        }
    }

    fn delete(&self, grace: u32) {
        _ = self.workflow.lab.send("DELETE", &self.path(), &json!({"gracePeriodSeconds": grace}));
    }

    fn await_its_node(&self, is_wanted: impl Fn(&str) -> bool) {
        patiently(&format!("Argo sees {}", self.path()), || {
            let workflow = self.workflow.get();
            let phase = workflow["status"]["nodes"][self.node_id()]["phase"].as_str();
            (phase.is_some_and(&is_wanted) || Workflow::ending(&workflow).is_some()).then_some(())
        });
    }
}
