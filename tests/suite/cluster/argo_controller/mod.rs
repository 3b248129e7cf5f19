//! Argo's real workflow controller, which `scripts/argo-scenario` is given. The tests play the kubelet.

mod guide;
mod kubelet;
mod outage;
mod size;
mod strategies;
mod twin;

use super::rig::Rig;
use crate::support::lab::{Background, Lab};
use crate::support::*;

/// retryd is turned on for the first of these namespaces. Each has a controller of its own.
const WITH: &str = "default";
const PLAIN: &str = "plain";

fn setting(name: &str) -> String {
    std::env::var(name).expect("run scripts/argo-scenario")
}

fn install_argo(lab: &Lab) {
    for file in std::fs::read_dir(setting("ARGO_CRDS")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.file_name().unwrap().to_str().unwrap().starts_with("argoproj.io_") {
            printed(lab.kubectl("create -f").arg(file), "");
        }
    }
    for name in ["argo", PLAIN] {
        lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
    lab.await_definitions();
}

/// Only the controller that works with retryd has the variables that the manual asks for.
fn start_controller(lab: &Lab, namespace: &str, settings: Value) -> Background {
    let home = if namespace == WITH { "argo" } else { namespace };
    let store = json!({"s3": {"bucket": "artifacts", "endpoint": "store.example.com"}});
    let settings = with(json!({"artifactRepository": store, "metricsConfig": {"enabled": false}}), settings);
    let metadata = json!({"name": "workflow-controller-configmap", "namespace": home});
    lab.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config": settings.to_string()}}));
    let mut controller = Command::new(setting("ARGO_CONTROLLER"));
    controller.args(["--kubeconfig", &lab.kubeconfig(), "--namespace", home, "--managed-namespace", namespace]);
    controller.args(["--namespaced", "--loglevel=warn", "--qps=200", "--burst=200"]);
    controller.env("LEADER_ELECTION_DISABLE", "true").env("DEFAULT_REQUEUE_TIME", "1s");
    controller.env("RECENTLY_STARTED_POD_DURATION", "1s").env("RECENTLY_DELETED_POD_DURATION", "1s");
    if namespace == WITH {
        controller
            .env("TRANSIENT_ERROR_PATTERN", r"^\[retryd:retry\]")
            .env("ARGO_POD_STATUS_CAPTURE_FINALIZER", "true");
    }
    Background(controller.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

/// Both controllers, and retryd for one of them. The fields are dropped in this order.
struct Cluster {
    _controllers: [Background; 2],
    server: Option<Server>,
    rig: Rig,
}

impl Cluster {
    fn up(settings: Value) -> Self {
        let rig = Rig::up(&["webhook.stampVerdicts=true"]);
        install_argo(&rig.lab);
        let _controllers = [WITH, PLAIN].map(|namespace| start_controller(&rig.lab, namespace, settings.clone()));
        let server = rig.serve(&["--stamp-verdicts", "--hold-retries"]);
        server.await_log("Argo's settings are read");
        rig.register(&server, &rig.certificates);
        Self { _controllers, server: Some(server), rig }
    }
}

/// Without a command, Argo would ask the image's registry for one.
fn step(name: &str) -> Value {
    json!({"name": name, "container": {"image": "example.com/step:1", "command": ["step"]}})
}

struct Workflow<'a> {
    lab: &'a Lab,
    namespace: &'a str,
    name: String,
}

impl<'a> Workflow<'a> {
    /// Unless it says otherwise, its first template is the entry point.
    fn submit(lab: &'a Lab, namespace: &'a str, mut object: Value) -> Self {
        if object["spec"]["entrypoint"].is_null() && object["spec"]["templates"].is_array() {
            object["spec"]["entrypoint"] = object["spec"]["templates"][0]["name"].clone();
        }
        let workflow = Self { lab, namespace, name: object["metadata"]["name"].text() };
        let object = with(object, json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow"}));
        lab.send("POST", &workflow.path_of("workflows"), &object).unwrap();
        workflow
    }

    fn path_of(&self, plural: &str) -> String {
        format!("/apis/argoproj.io/v1alpha1/namespaces/{}/{plural}", self.namespace)
    }

    fn get(&self) -> Value {
        self.lab.get(&format!("{}/{}", self.path_of("workflows"), self.name))
    }

    /// The phase in which it has ended.
    fn ending(object: &Value) -> Option<String> {
        (object["metadata"]["labels"]["workflows.argoproj.io/completed"] == "true")
            .then(|| object["status"]["phase"].text())
    }

    /// Those of which no kubelet has said anything.
    fn new_pods(&self) -> Vec<Value> {
        let query =
            format!("labelSelector=workflows.argoproj.io/workflow={}&fieldSelector=status.phase=Pending", self.name);
        let mut pods = self.lab.get(&format!("namespaces/{}/pods?{query}", self.namespace))["items"].take();
        pods.as_array_mut().unwrap().drain(..).filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect()
    }

    /// Runs the `argo` command on it.
    fn argo(&self, arguments: &str) -> String {
        let mut command = Command::new("argo");
        command.args(arguments.split(' ')).args([&self.name, "--namespace", self.namespace]);
        printed(command.env("KUBECONFIG", self.lab.kubeconfig()), "")
    }
}

/// As `eventually`, for many threads that ask at once.
#[track_caller]
fn patiently<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    for _ in 0..240 {
        if let Some(answer) = ask() {
            return answer;
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    panic!("it never came true that {what}");
}
