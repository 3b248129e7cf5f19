//! Runs one workflow. Its pods are ended one at a time and in a fixed order, so that its twin takes the same course.

use std::collections::BTreeMap;

use regex::Regex;

use super::super::kubelet::{End, Kubelet};
use super::case::{Case, Pods};
use super::*;

/// Longer than the controller waits before it looks again.
const QUIET: Duration = Duration::from_millis(1500);

/// Plain Argo leaves some workflows running for ever, and their twins may too.
const HANGS_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Run {
    /// The pods that were not free.
    pub charged: Pods,
    pub free: usize,
    pub was_stopped: bool,
    /// Argo could not create one.
    pub lacks_a_pod: bool,
    /// The phase and message of each node by its path, and of the workflow under the empty one.
    pub ends: BTreeMap<String, (String, String)>,
}

pub struct Runner<'a> {
    workflow: Workflow<'a>,
    case: &'a Case,
    script: &'a Pods,
    played: BTreeMap<String, usize>,
    running: Vec<Value>,
    run: Run,
}

pub fn run(lab: &Lab, namespace: &str, case: &Case, script: &Pods) -> Run {
    Runner::submit(lab, namespace, case, script).finish()
}

/// With retryd, as far as the end of its first pod.
pub fn begin<'a>(lab: &'a Lab, case: &'a Case) -> Runner<'a> {
    let mut runner = Runner::submit(lab, WITH, case, &case.pods);
    patiently("it has a pod", || runner.play_a_pod().then_some(()));
    runner
}

fn without_attempts(name: &str) -> String {
    static ATTEMPT: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| Regex::new(r"\(\d+\)").unwrap());
    ATTEMPT.replace_all(name, "").into()
}

impl<'a> Runner<'a> {
    fn submit(lab: &'a Lab, namespace: &'a str, case: &'a Case, script: &'a Pods) -> Self {
        let workflow = match case.is_scheduled {
            true => scheduled(lab, namespace, case),
            false => {
                let object = json!({"metadata": {"name": case.name, "labels": case.labels}, "spec": case.spec});
                Workflow::submit(lab, namespace, object)
            }
        };
        Self { workflow, case, script, played: BTreeMap::new(), running: Vec::new(), run: Run::default() }
    }

    pub fn finish(mut self) -> Run {
        let mut command = self.case.then.as_deref();
        let mut last_pod = Instant::now();
        let ended = patiently(&format!("{} ends in {}", self.case.name, self.workflow.namespace), || {
            while self.play_a_pod() {
                last_pod = Instant::now();
            }
            let object = self.workflow.get();
            self.end_what_was_killed(&object);
            let has_ended = Workflow::ending(&object).is_some();
            let is_waiting = !self.running.is_empty() || object["status"].to_string().contains("\"Suspend\"");
            let Some(arguments) = command.take_if(|_| has_ended || is_waiting) else {
                return (has_ended || last_pod.elapsed() > HANGS_AFTER).then_some(object);
            };
            if arguments.starts_with("resubmit") {
                self.workflow.name = self.workflow.argo(&format!("{arguments} --output=name")).trim().into();
            } else {
                self.workflow.argo(arguments);
            }
            None
        });
        self.note_the_ends(&ended);
        self.run
    }

    fn end_what_was_killed(&mut self, object: &Value) {
        let is_killed = |pod: &mut Value| {
            let id = pod["metadata"]["annotations"]["workflows.argoproj.io/node-id"].text();
            object["status"]["nodes"][id]["phase"] != "Running"
        };
        for pod in self.running.extract_if(.., is_killed) {
            Kubelet { workflow: &self.workflow, pod }.end(End::Hangs);
        }
        let is_overdue = |pod: &mut Value| {
            let created: jiff::Timestamp = pod["metadata"]["creationTimestamp"].text().parse().unwrap();
            let age = jiff::Timestamp::now().duration_since(created).as_secs();
            pod["spec"]["activeDeadlineSeconds"].as_i64().is_some_and(|allowed| age > allowed + 2)
        };
        for pod in self.running.extract_if(.., is_overdue) {
            Kubelet { workflow: &self.workflow, pod }.end(End::TimesOut);
        }
    }

    /// Returns whether there was one.
    fn play_a_pod(&mut self) -> bool {
        if self.workflow.new_pods().is_empty() {
            return false;
        }
        let before = self.settled();
        let name_of = |pod: &Value| pod["metadata"]["annotations"]["workflows.argoproj.io/node-name"].text();
        let first = self.workflow.new_pods().into_iter().min_by_key(|pod| without_attempts(&name_of(pod)));
        let Some(pod) = first.filter(|_| Workflow::ending(&before).is_none()) else { return false };
        let step = self.path_of(&name_of(&pod));
        let played = self.played.entry(step.clone()).or_default();
        let end = self.case.end_of(self.script, &step, *played);
        *played += 1;
        assert!(*played < 30, "{} {step} never ends", self.case.name);

        let written = Kubelet { workflow: &self.workflow, pod }.play(end);
        let message = written["status"]["message"].to_string();
        self.running.extend((written["status"]["phase"] == "Running").then_some(written));
        let refunds = |object: &Value| {
            let account = object["metadata"]["annotations"]["retryd/refunds"].as_str().unwrap_or("{}");
            serde_json::from_str::<Value>(account).unwrap()["refunds"].as_array().map_or(0, Vec::len)
        };
        self.run.was_stopped |= message.contains("[retryd:stop]");
        let charged = self.run.charged.entry(step).or_default();
        if message.contains("[retryd:retry]") || refunds(&self.workflow.get()) > refunds(&before) {
            assert!(end.is_the_clusters(), "{}: {end:?} was free", self.case.name);
            self.run.free += 1;
        } else {
            charged.push(end);
        }
        true
    }

    fn settled(&self) -> Value {
        let mut last = self.workflow.get();
        loop {
            std::thread::sleep(QUIET);
            let earlier = std::mem::replace(&mut last, self.workflow.get());
            if earlier["status"]["nodes"] == last["status"]["nodes"] && last["status"]["nodes"].is_object() {
                return last;
            }
        }
    }

    fn path_of(&self, node: &str) -> String {
        without_attempts(node.strip_prefix(&self.workflow.name).unwrap())
    }

    fn note_the_ends(&mut self, object: &Value) {
        let mut nodes: Vec<_> =
            object["status"]["nodes"].as_object().into_iter().flat_map(|nodes| nodes.values()).collect();
        nodes.sort_by_key(|node| (node["name"].text().len(), node["name"].text()));
        // A message may name a node by its ID, which differs with its attempt and with the workflow's name.
        let end_of = |status: &Value| {
            let message = status["message"].as_str().unwrap_or_default().replace(self.workflow.namespace, "NAMESPACE");
            let named = |message: String, node: &&Value| {
                message.replace(&format!("'{}'", node["id"].text()), &self.path_of(&node["name"].text()))
            };
            (status["phase"].text(), nodes.iter().fold(message, named).replace(WITH, "NAMESPACE"))
        };
        // At a stop or a deadline, a retry node has words of its own, and its pod's node those of plain Argo.
        let was_cut_short = self.case.pods.values().flatten().any(|end| *end == End::Hangs);
        let is_an_attempt = |node: &Value| node["nodeFlag"]["retried"] == true && node["type"] != "Retry";
        let told = nodes.iter().filter(|node| was_cut_short || !is_an_attempt(node));
        let mut ends: BTreeMap<_, _> =
            told.map(|node| (format!("node {}", self.path_of(&node["name"].text())), end_of(node))).collect();
        ends.insert(String::new(), end_of(&object["status"]));
        self.run.ends = ends;
        let was_not_created =
            |node: &&Value| node["type"] == "Pod" && node["phase"] == "Error" && node["outputs"].is_null();
        self.run.lacks_a_pod = nodes.iter().any(was_not_created);
    }
}

fn scheduled<'a>(lab: &'a Lab, namespace: &'a str, case: &Case) -> Workflow<'a> {
    let stop = json!({"expression": "cronworkflow.succeeded + cronworkflow.failed >= 1"});
    let spec = json!({"schedules": ["* * * * *"], "concurrencyPolicy": "Forbid", "stopStrategy": stop, "workflowSpec": case.spec});
    let metadata = json!({"name": case.name, "namespace": namespace});
    lab.apply(
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "CronWorkflow", "metadata": metadata, "spec": spec}),
    );
    let mut workflow = Workflow { lab, namespace, name: String::new() };
    let made =
        format!("{}?labelSelector=workflows.argoproj.io/cron-workflow={}", workflow.path_of("workflows"), case.name);
    workflow.name =
        patiently("it is due", || lab.get(&made)["items"][0]["metadata"]["name"].as_str().map(String::from));
    workflow
}
