//! Prefect's real server and worker run a flow, in a namespace with retryd and in one without. The test plays the
//! kubelet, and runs a pod's command in its place.

use std::os::unix::process::CommandExt;
use std::process::Child;

use super::rig::Rig;
use crate::support::lab::Lab;
use crate::support::*;

/// With all that it has started.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill -s KILL -- -{} 2>&-", self.0.id())]).status();
        _ = self.0.wait();
    }
}

struct Prefect<'a> {
    servers: Vec<Process>,
    address: String,
    home: tempfile::TempDir,
    lab: &'a Lab,
}

impl<'a> Prefect<'a> {
    fn start(lab: &'a Lab) -> Self {
        let mut prefect =
            Self { servers: Vec::new(), address: free_address(), home: tempfile::tempdir().unwrap(), lab };
        let port = prefect.address.rsplit(':').next().unwrap();
        let server =
            prefect.spawn(prefect.command("prefect").args(["server", "start", "--host=127.0.0.1", "--port", port]));
        prefect.servers.push(server);
        until("Prefect's server listens", || prefect.ask("health", None) == true);
        printed(prefect.command("prefect").args(["work-pool", "create", "pods", "--type=kubernetes"]), "");
        let worker = prefect.spawn(prefect.command("prefect").args(["worker", "start", "--pool=pods"]));
        prefect.servers.push(worker);
        printed(prefect.command("python").arg(std::fs::canonicalize("tests/prefect/flows.py").unwrap()), "");
        prefect
    }

    fn command(&self, program: &str) -> Command {
        let folder = std::env::var("TEST_PREFECT_BIN").expect("run scripts/test");
        let mut command = Command::new(format!("{folder}/{program}"));
        command.current_dir(&self.home).env("PREFECT_HOME", self.home.path()).env("KUBECONFIG", self.lab.kubeconfig());
        command.env("PREFECT_API_URL", format!("http://{}/api", self.address)).envs([
            ("DO_NOT_TRACK", "1"),
            ("PREFECT_SERVER_ANALYTICS_ENABLED", "false"),
            ("PREFECT_SERVER_UI_ENABLED", "false"),
            ("PREFECT_WORKER_QUERY_SECONDS", "1"),
            ("PYTHONDONTWRITEBYTECODE", "1"),
        ]);
        command
    }

    fn spawn(&self, command: &mut Command) -> Process {
        let log = std::fs::File::options().append(true).create(true).open(self.home.path().join("log")).unwrap();
        Process(command.process_group(0).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// Null if there is no answer. Prefect answers 503 while another call has its SQLite file locked.
    fn ask(&self, path: &str, body: Option<Value>) -> Value {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--retry", "5", "--noproxy", "*"]);
        curl.arg(format!("http://{}/api/{path}", self.address));
        curl.args(body.into_iter().flat_map(|body| ["--json".into(), body.to_string()]));
        serde_json::from_slice(&run_with(&mut curl, "").stdout).unwrap_or_default()
    }

    fn run_the_command_of(&self, pod: &Value, more: &[(&str, &str)]) -> Process {
        let container = &pod["spec"]["containers"][0];
        let words: Vec<_> = container["args"].as_array().unwrap().iter().map(|word| word.text()).collect();
        let variables =
            container["env"].as_array().unwrap().iter().map(|one| (one["name"].text(), one["value"].text()));
        self.spawn(self.command(&words[0]).args(&words[1..]).envs(variables).envs(more.iter().copied()))
    }

    /// Returns the run's id.
    fn submit(&self, namespace: &str, limit: u32) -> String {
        let name = format!("{namespace}-{limit}");
        let deployment = self.ask(&format!("deployments/name/train/{name}"), None)["id"].text();
        let run =
            self.ask(&format!("deployments/{deployment}/create_flow_run"), Some(json!({"idempotency_key": name})));
        run["id"].as_str().unwrap_or_else(|| panic!("{run}")).into()
    }

    /// A kubelet refuses the first pod and evicts the second midway. Returns the run's last state, and its pods' hosts.
    fn run_with_bad_luck(&self, namespace: &str, run: &str) -> (String, Vec<String>) {
        let of_the_run = |api: &str, kind: &str| {
            let path = format!("{api}/namespaces/{namespace}/{kind}?labelSelector=prefect.io/flow-run-id={run}");
            self.lab.get(&path)["items"].as_array().unwrap().clone()
        };
        let mut hosts = Vec::new();
        while let Some(pod) = eventually(&format!("the Job of {run} goes on or ends"), || {
            std::thread::sleep(Duration::from_millis(300));
            let is_new = |pod: &Value| pod["status"]["phase"] == "Pending" && pod["spec"]["nodeName"].is_string();
            let jobs = of_the_run("/apis/batch/v1", "jobs");
            assert!(jobs.len() <= 1, "the run was submitted again");
            let has_ended = jobs.iter().any(|job| job["status"]["conditions"].is_array());
            let pod = of_the_run("/api/v1", "pods").into_iter().find(is_new);
            (pod.is_some() || has_ended).then_some(pod)
        }) {
            let status = match hosts.len() {
                0 => json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}}),
                1 => {
                    let started = self.home.path().join(run);
                    let mut process = self.run_the_command_of(&pod, &[("HANG_AND_TOUCH", started.to_str().unwrap())]);
                    until("the flow runs", || started.exists());
                    server::signal(process.0.id(), "TERM");
                    eventually("the flow stops", || process.0.try_wait().unwrap());
                    let why = json!({"reason": "Evicted", "message": "The node had condition: [DiskPressure]."});
                    with(Lab::ending(143, "Error"), json!({"status": why}))
                }
                _ => {
                    let mut process = self.run_the_command_of(&pod, &[]);
                    Lab::ending(
                        eventually("the flow ends", || process.0.try_wait().unwrap()).code().unwrap(),
                        "Completed",
                    )
                }
            };
            let status = serde_json::from_str(&status.to_string().replace("\"main\"", "\"prefect-job\"")).unwrap();
            let path = format!("namespaces/{namespace}/pods/{}/status", pod["metadata"]["name"].text());
            self.lab.send("PATCH", &path, &status).unwrap();
            hosts.push(pod["spec"]["nodeName"].text());
        }
        let state = eventually("the run ends", || {
            let state = self.ask(&format!("flow_runs/{run}"), None)["state_type"].text();
            ["COMPLETED", "CRASHED", "FAILED"].contains(&state.as_str()).then_some(state)
        });
        (state, hosts)
    }
}

impl Drop for Prefect<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.home.path().join("log")).unwrap());
        }
    }
}

#[test]
#[ignore = "needs Prefect and a control plane: run scripts/test"]
fn a_prefect_flow_whose_job_allows_a_retry_outlasts_the_clusters_faults() {
    let rig = Rig::up(&["webhook.stampVerdicts=true"]);
    let server = rig.serve(&["--stamp-verdicts"]);
    rig.register(&server, &rig.certificates);
    rig.lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "plain"}}));
    let prefect = &Prefect::start(&rig.lab);

    let runs = std::thread::scope(|scope| {
        [("default", 1), ("plain", 1), ("default", 0), ("plain", 0)]
            .map(|(namespace, limit)| (namespace, prefect.submit(namespace, limit)))
            .map(|(namespace, run)| scope.spawn(move || prefect.run_with_bad_luck(namespace, &run)))
            .map(|run| run.join().unwrap())
    });
    let outcomes = runs.each_ref().map(|(state, hosts)| (state.as_str(), hosts.len()));
    assert_eq!(outcomes, [("COMPLETED", 3), ("CRASHED", 2), ("CRASHED", 1), ("CRASHED", 1)]);
    assert_eq!(runs[0].1.iter().collect::<std::collections::BTreeSet<_>>().len(), 3);
}
