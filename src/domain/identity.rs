//! Which step of which workflow a pod belongs to, read from the marks that each engine leaves on it.
//!
//! A wrong match would mix two steps' histories, so a pod whose marks are incomplete is not recognised.

use super::NodeKey;
use super::decide::Report;
use super::key::MAX_NAME_BYTES;
use super::object::{Meta, Pod};
use super::text::{cut, printable};

pub const POLICY: &str = "retryd/policy";
const IGNORE: &str = "retryd/ignore";
const WORKLOAD: &str = "retryd/workload";
const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub workflow: String,
    pub node: String,
    /// From 0, where the pod says.
    pub attempt: Option<u32>,
    /// What kind of step it is, the same in every run; empty where the pod does not say.
    template: String,
    /// Labels that the step's other pods share.
    pub selector: Vec<(&'static str, String)>,
}

impl Identity {
    pub fn of(pod: &Pod) -> Option<Self> {
        let meta = &pod.metadata;
        if meta.tag(IGNORE).is_some_and(|value| !value.eq_ignore_ascii_case("false")) {
            return None;
        }
        if meta.tag("retryd/workflow").is_some() || meta.tag("retryd/node").is_some() {
            return own(meta);
        }
        [argo, flyte_v2, flyte_v1, tekton, airflow, job].iter().find_map(|read| read(meta))
    }

    pub fn key(&self, cluster: &str, namespace: &str) -> NodeKey {
        NodeKey {
            cluster: cluster.into(),
            namespace: namespace.into(),
            workflow: self.workflow.clone(),
            node: self.node.clone(),
        }
    }

    fn new(workflow: &str, node: &str, attempt: Option<u32>) -> Option<Self> {
        let identity = Self {
            workflow: workflow.into(),
            node: node.into(),
            attempt,
            template: String::new(),
            selector: Vec::new(),
        };
        (!workflow.is_empty() && !node.is_empty()).then_some(identity)
    }

    fn described(mut self, meta: &Meta, template: Option<&str>, shared_labels: &[&'static str]) -> Self {
        self.template = template.unwrap_or_default().into();
        self.selector = shared_labels.iter().filter_map(|key| Some((*key, meta.labels.get(key)?.into()))).collect();
        self
    }
}

fn number(text: Option<&str>) -> Option<u32> {
    text?.parse().ok()
}

fn own(meta: &Meta) -> Option<Identity> {
    let node = meta.tag("retryd/node")?;
    let identity = Identity::new(meta.tag("retryd/workflow")?, node, number(meta.tag("retryd/attempt")))?;
    Some(identity.described(meta, Some(node), &["retryd/workflow", "retryd/node"]))
}

fn argo(meta: &Meta) -> Option<Identity> {
    let workflow = meta.owner("argoproj.io", "Workflow")?;
    let name = meta.annotations.get("workflows.argoproj.io/node-name")?;
    // `wf(1).train(3:eu)(2)`: groups of digits alone are attempts, and loop items have a colon.
    let (mut node, mut attempt, mut rest) = (String::new(), None, name);
    while let Some((head, tail)) = rest.split_once('(') {
        node += head;
        match tail
            .split_once(')')
            .filter(|(group, _)| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()))
        {
            Some((digits, after)) => {
                // Under a retried DAG the numbers start again, so only a lone group counts this node's attempts.
                attempt =
                    number(Some(digits)).filter(|_| after.is_empty() && node.len() + digits.len() + 2 == name.len());
                rest = after;
            }
            None => {
                node.push('(');
                rest = tail;
            }
        }
    }
    node += rest;
    let path = node.strip_prefix(workflow.name.as_str()).unwrap_or_default();
    let step = path.split('(').next().and_then(|path| path.rsplit('.').next());
    Some(Identity::new(&workflow.uid, &node, attempt)?.described(meta, step, &["workflows.argoproj.io/workflow"]))
}

fn flyte_v1(meta: &Meta) -> Option<Identity> {
    let workflow = meta.owner("flyte.lyft.com", "FlyteWorkflow")?;
    // A long name is hashed anew for each attempt, and `node-id` alone repeats across sub-workflows.
    let (node, attempt) = meta.name.rsplit_once('-')?;
    let identity = Identity::new(&workflow.uid, node, Some(number(Some(attempt))?))?;
    Some(identity.described(meta, meta.labels.get("task-name"), &["execution-id", "node-id"]))
}

fn flyte_v2(meta: &Meta) -> Option<Identity> {
    let action = meta.owner("flyte.org", "TaskAction")?;
    let [project, domain, run] =
        ["flyte.org/project", "flyte.org/domain", "flyte.org/run"].map(|key| meta.labels.get(key));
    let workflow = format!("{}/{}/{}", project.unwrap_or_default(), domain.unwrap_or_default(), run?);
    // A system retry keeps its attempt number, so the number does not tell a first pod from a later one.
    let identity = Identity::new(&workflow, &action.uid, None)?;
    Some(identity.described(meta, meta.labels.get("task-name"), &["flyte.org/run", "flyte.org/action"]))
}

fn tekton(meta: &Meta) -> Option<Identity> {
    let task_run = meta.owner("tekton.dev", "TaskRun")?;
    let attempt =
        if meta.name.ends_with("-pod") { Some(0) } else { number(meta.name.rsplit_once("-pod-retry").map(|(_, n)| n)) };
    let identity =
        Identity::new(meta.labels.get("tekton.dev/pipelineRunUID").unwrap_or(&task_run.uid), &task_run.uid, attempt)?;
    let task = meta.labels.get("tekton.dev/pipelineTask").or(meta.labels.get("tekton.dev/task"));
    Some(identity.described(meta, task, &["tekton.dev/taskRun", "tekton.dev/taskRunUID"]))
}

fn airflow(meta: &Meta) -> Option<Identity> {
    let is = |label| meta.labels.get(label).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    // An operator's task under the executor makes two pods with the same ids.
    let (role, marker) = match () {
        _ if is("kubernetes_pod_operator") => ("/operator", "kubernetes_pod_operator"),
        _ if is("kubernetes_executor") => ("", "kubernetes_executor"),
        _ => return None,
    };
    let (dag, task) = (meta.tag("dag_id")?, meta.tag("task_id")?);
    let index =
        meta.tag("map_index").filter(|index| *index != "-1").map(|index| format!("[{index}]")).unwrap_or_default();
    let attempt = number(meta.tag("try_number")).map(|from_one| from_one.saturating_sub(1));
    let identity = Identity::new(&format!("{dag}/{}", meta.tag("run_id")?), &format!("{task}{index}{role}"), attempt)?;
    Some(identity.described(
        meta,
        Some(&format!("{dag}.{task}")),
        &["dag_id", "run_id", "task_id", "map_index", marker],
    ))
}

fn job(meta: &Meta) -> Option<Identity> {
    let job = meta.owner("batch", "Job")?;
    let node = meta.tag(JOB_INDEX).map_or_else(|| job.name.clone(), |index| format!("{}[{index}]", job.name));
    let count = |key| number(meta.annotations.get(key));
    let attempt = count("batch.kubernetes.io/job-index-failure-count").map(|counted| {
        counted.saturating_add(count("batch.kubernetes.io/job-index-ignored-failure-count").unwrap_or(0))
    });
    // A Job's name seldom recurs, so the image alone says what kind of step it is.
    Some(Identity::new(&job.uid, &node, attempt)?.described(
        meta,
        None,
        &["batch.kubernetes.io/controller-uid", JOB_INDEX],
    ))
}

/// What kind of step a report is about: as given, or else the step's template and image.
pub fn workload(report: &Report) -> String {
    let pod = &report.evidence.pod;
    let derived = || {
        let step =
            pod.step_container().and_then(|name| pod.spec.containers.iter().find(|container| container.name == name));
        let image = step.or(pod.spec.containers.first()).map_or("", |container| &container.image);
        let template = Identity::of(pod).map_or_else(|| report.key.node.clone(), |identity| identity.template);
        format!("{template} {image}").trim().to_owned()
    };
    match (report.workload.as_str(), pod.metadata.tag(WORKLOAD)) {
        ("", Some(tagged)) => cut(&printable(tagged), MAX_NAME_BYTES).into(),
        ("", None) => cut(&printable(&derived()), MAX_NAME_BYTES).into(),
        (given, _) => given.into(),
    }
}
