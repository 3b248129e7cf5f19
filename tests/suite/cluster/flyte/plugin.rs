//! retryd's plugin, beside the stock one, with the watcher and the webhook on too.

use jiff::Timestamp;

use super::*;
use crate::cluster::rig::Rig;

/// What becomes of a pod.
#[derive(Clone, Copy, Debug)]
enum End {
    Succeeds,
    /// Its kubelet refuses it for `NodeAffinity`.
    Refused,
    /// Its kubelet refuses it for lack of room.
    HostIsFull,
    Exits(i32),
    OutOfMemory,
    /// Its kubelet evicts it, and it stops in time.
    Evicted,
    ShutDown,
    Vanishes,
    NoSuchCommand,
    /// Its primary container exits, and the pod runs on.
    PrimaryExits(i32),
    Raises {
        is_recoverable: bool,
        exit_code: i32,
    },
}
use End::*;

fn ended(pod: &Value, code: i32, reason: &str, message: &str) -> Value {
    let mut status = Lab::ending(code, reason)["status"].take();
    let container = &mut status["containerStatuses"][0];
    container["name"] = pod["spec"]["containers"][0]["name"].clone();
    container["state"]["terminated"]["message"] = json!(message);
    status
}

impl Execution<'_> {
    fn end(&self, pod: &Value, end: End) {
        let by_kubelet = |reason: &str, message: &str| {
            let disrupted = json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"});
            let why = json!({"reason": reason, "message": message, "conditions": [disrupted]});
            with(ended(pod, 143, "Error", ""), why)
        };
        let status = match end {
            Succeeds => ended(pod, 0, "Completed", ""),
            Refused => json!({"phase": "Failed", "reason": "NodeAffinity", "message": "Predicate NodeAffinity failed"}),
            HostIsFull => json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected"}),
            Exits(code) => ended(pod, code, "Error", ""),
            OutOfMemory => ended(pod, 137, "OOMKilled", ""),
            Evicted => by_kubelet("Evicted", "The node had condition: [DiskPressure]."),
            ShutDown => by_kubelet("Terminated", "Pod was terminated in response to imminent node shutdown."),
            Vanishes => return self.propeller.lab.delete(&name_of(pod)),
            NoSuchCommand => ended(pod, 128, "StartError", r#"exec: "trian": executable file not found in $PATH"#),
            PrimaryExits(code) => {
                let mut status = with(ended(pod, code, "Error", ""), json!({"phase": "Running"}));
                let proxy = json!({"name": "proxy", "state": {"terminated": null, "running": {}}});
                let proxy = with(status["containerStatuses"][0].clone(), proxy);
                status["containerStatuses"].as_array_mut().unwrap().push(proxy);
                status
            }
            Raises { is_recoverable, exit_code } => {
                // An ErrorDocument whose error has a code, a message, a kind, and the origin USER.
                let error =
                    [b"\x0a\x01E\x12\x05oops!\x18".as_slice(), &[u8::from(is_recoverable)], b"\x20\x01"].concat();
                let folder = self.outputs_of(pod);
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(folder.join("error.pb"), [vec![0x0a, error.len() as u8], error].concat()).unwrap();
                ended(pod, exit_code, if exit_code == 0 { "Completed" } else { "Error" }, "")
            }
        };
        self.set_status(pod, status);
    }

    /// Ends its pods in these ways, and then with success. Spells who paid for each retry, and then the outcome.
    fn play(&mut self, ends: &[End]) -> String {
        let (mut story, mut system_failures) = (String::new(), 0);
        for attempt in 0.. {
            let Some(pod) = self.next_pod() else { break };
            if attempt > 0 {
                let node = eventually("propeller has stored the retry", || {
                    Some(self.status()["nodeStatus"]["n0"].take()).filter(|node| node["attempts"] == attempt)
                });
                let now = node["systemFailures"].as_u64().unwrap_or(0);
                story += if now > system_failures { "system " } else { "user " };
                system_failures = now;
            }
            self.propeller.lab.host_of(&name_of(&pod));
            self.end(&pod, ends.get(attempt).copied().unwrap_or(Succeeds));
        }
        assert!(!self.seen.is_empty(), "no pod was made: {}", self.status());
        story + self.outcome().unwrap()
    }

    fn history(&self, server: &Server, node: &str) -> Value {
        server.step_at(json!({"namespace": "default", "workflow": self.uid, "node": node})).history()
    }
}

struct Scene {
    rig: Rig,
    replicas: [Server; 2],
    _policies: File,
}

impl Scene {
    fn up() -> Self {
        let scene = Self::without_the_webhook();
        scene.register_the_webhook();
        scene
    }

    /// The webhook would place the pods that the plugin failed to.
    fn without_the_webhook() -> Self {
        let rig = Rig::up(&[]);
        let policies = File::new(
            json!({
                "default": "quick",
                "policies": {"quick": {"backoff": {"initial": "0s"}}, "impatient": {"grace": {"unschedulable": "2s"}, "backoff": {"initial": "0s"}}, "slow": {"backoff": {"initial": "8s", "jitter": 0}}},
            })
            .to_string(),
        );
        let replicas = [(); 2].map(|()| rig.serve(&["--policies", &policies.path]));
        Self { rig, replicas, _policies: policies }
    }

    fn register_the_webhook(&self) {
        self.rig.register(&self.replicas[0], &self.rig.certificates);
    }

    fn propeller(&self) -> Propeller<'_> {
        Propeller::start(&self.rig.lab, &format!("{},{}", self.replicas[0].address, self.replicas[1].address), 3)
    }
}

/// The task's retries, what else it has, how its pods end, stock Flyte's story, and the plugin's if it differs.
type Case = (u64, Value, Vec<End>, &'static str, Option<&'static str>);

fn marked(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn with_a_sidecar() -> Value {
    let main = json!({"name": "main", "image": "x", "args": ["{{.outputPrefix}}"]});
    let pod = json!({"podSpec": {"containers": [main, {"name": "proxy", "image": "proxy"}]}});
    let config = json!({"primary_container_name": "main"});
    json!({"tasks": {"t": {"type": "sidecar", "taskTypeVersion": 2, "container": null, "k8sPod": pod, "config": config}}})
}

#[test]
#[ignore = "needs a control plane and propeller: run scripts/test"]
fn a_refused_flyte_task_with_no_retries_goes_on_elsewhere_at_the_systems_charge() {
    let scene = Scene::without_the_webhook();
    let (propeller, lab, server) = (scene.propeller(), &scene.rig.lab, &scene.replicas[0]);
    // Stock Flyte retries it, with nothing to keep it off that host.
    let mut alone = propeller.run("without-retryd", 0, stock());
    let first = alone.next_scheduled_pod();
    alone.end(&first, Refused);
    assert_eq!(alone.next_scheduled_pod()["spec"]["affinity"], first["spec"]["affinity"]);

    let hashed = "an-execution-whose-name-is-so-long-that-flyte-hashes-its-pods";
    for (name, node) in [("plain", "plain-n0"), (hashed, "n0")] {
        let mut execution = propeller.run(name, 0, json!({}));
        let mut hosts = std::collections::BTreeSet::new();
        for end in [Refused, Refused, Succeeds] {
            let pod = execution.next_scheduled_pod();
            assert!(hosts.insert(pod["spec"]["nodeName"].text()), "{pod}");
            execution.end(&pod, end);
        }
        assert_eq!((execution.next_pod(), execution.outcome()), (None, Some("succeeded")));
        let history = execution.history(server, node);
        assert_eq!(
            column(&history, "cause"),
            json!(["CAUSE_HOST_REJECTED", "CAUSE_HOST_REJECTED", "CAUSE_UNSPECIFIED"]),
            "{history}"
        );
    }

    // Each element of a map task has its own budgets and hosts.
    let integer = |n: u8| json!({"scalar": {"primitive": {"integer": n}}});
    let element = json!({"id": "n0", "kind": "task", "task": "t", "resources": {}});
    let inputs = json!([{"var": "x", "binding": {"collection": {"bindings": [integer(1), integer(2)]}}}]);
    let node = json!({"kind": "array", "task": null, "array": {"SubNodeSpec": element}, "inputBindings": inputs});
    let mut map = propeller.run("map", 0, json!({"spec": {"nodes": {"n0": node}}}));
    let (refused, fine) = (map.next_scheduled_pod(), map.next_scheduled_pod());
    map.end(&refused, HostIsFull);
    map.end(&fine, Succeeds);
    let retry = map.next_scheduled_pod();
    assert_ne!(retry["spec"]["nodeName"], refused["spec"]["nodeName"]);
    map.end(&retry, Succeeds);
    assert_eq!((map.next_pod(), map.outcome()), (None, Some("succeeded")));
    // Three pods each, under the same keys for the plugin and the watcher.
    assert_eq!(scene.rig.database.count("attempts WHERE NOT superseded"), Some(9));

    // Without the plugin, the webhook finds a hashed pod by its labels.
    scene.register_the_webhook();
    let watched = with(stock(), json!({"metadata": {"labels": {"retryd/ignore": null}}}));
    let mut execution = propeller.run(&hashed.replace("an-", "a-"), 1, watched);
    let first = execution.next_scheduled_pod();
    execution.end(&first, Refused);
    let second = execution.next_scheduled_pod();
    assert!(second["spec"]["affinity"].to_string().contains(&first["spec"]["nodeName"].text()), "{second}");

    // A running task changes plugins.
    lab.send("PATCH", &format!("{WORKFLOWS}/{}", execution.name), &json!({"executionConfig": null})).unwrap();
    execution.end(&second, HostIsFull);
    assert!(execution.next_scheduled_pod()["metadata"]["annotations"]["retryd/node"].is_string());
    until("both retries were free", || execution.status()["nodeStatus"]["n0"]["systemFailures"] == 2);
}

#[test]
#[ignore = "needs a control plane and propeller: run scripts/test"]
fn flytes_plugin_leaves_spot_waits_for_the_back_off_and_replaces_a_retry_that_no_host_takes() {
    let scene = Scene::up();
    let (propeller, lab) = (scene.propeller(), &scene.rig.lab);

    // The host's refusals count towards Flyte's own threshold for leaving spot hosts.
    let mut spot = propeller.run("spot", 0, json!({"node-defaults": {"interruptible": true}}));
    let interruptible = [HostIsFull, ShutDown, ShutDown, Succeeds].map(|end| {
        let pod = spot.next_scheduled_pod();
        spot.end(&pod, end);
        pod["metadata"]["labels"]["interruptible"].text()
    });
    assert_eq!(interruptible, ["true", "true", "true", "false"]);

    // The back-off is kept, unless a time-out would expire in it.
    let mut slow = propeller.run("slow", 1, marked("retryd/policy", "slow"));
    let first = slow.next_scheduled_pod();
    let ended_by = Timestamp::now().as_second();
    slow.end(&first, Raises { is_recoverable: true, exit_code: 0 });
    let created: Timestamp = slow.next_scheduled_pod()["metadata"]["creationTimestamp"].text().parse().unwrap();
    assert!(created.as_second() >= ended_by + 8);
    let deadline = json!({"spec": {"nodes": {"n0": {"executionDeadline": "7s"}}}});
    let mut hurried = propeller.run("hurried", 0, with(marked("retryd/policy", "slow"), deadline));
    assert_eq!(hurried.play(&[Exits(1)]), "system succeeded");

    lab.add_host("only", json!({"pool": "small"}));
    let pinned = json!({"tasks": {"t": {"k8sPod": {"podSpec": {"nodeSelector": {"pool": "small"}}}}}});
    let changes = with(with(with_a_sidecar(), pinned), marked("retryd/policy", "impatient"));
    let mut stranded = propeller.run("stranded", 0, changes);
    let first = stranded.next_scheduled_pod();
    let cordon = |is_on: bool| lab.send("PATCH", "nodes/only", &json!({"spec": {"unschedulable": is_on}})).unwrap();
    cordon(true);
    stranded.end(&first, Refused);
    // Once the system's budget is spent, the last pod waits as it would alone.
    let last = [(); 3].map(|()| stranded.next_pod().unwrap())[2].clone();
    std::thread::sleep(std::time::Duration::from_secs(4));
    cordon(false);
    lab.host_of(&name_of(&last));
    stranded.end(&last, PrimaryExits(0));
    assert_eq!((stranded.next_pod(), stranded.outcome()), (None, Some("succeeded")));
}

#[test]
#[ignore = "needs a control plane and propeller: run scripts/test"]
fn flytes_plugin_differs_from_the_stock_one_only_where_meant_and_not_at_all_with_retryd_down() {
    let (recoverable, fatal) =
        (Raises { is_recoverable: true, exit_code: 0 }, Raises { is_recoverable: false, exit_code: 0 });
    let (plain, never) = (json!({}), marked("retryd/rerun", "never"));
    let always = marked("retryd/rerun", "always");
    let thrice = "system system system failed";
    let cases: Vec<Case> = vec![
        (0, plain.clone(), vec![], "succeeded", None),
        (0, plain.clone(), vec![HostIsFull], "failed", Some("system succeeded")),
        (1, plain.clone(), vec![HostIsFull; 5], "user failed", Some("system system system user failed")),
        (0, plain.clone(), vec![Evicted], "failed", None),
        (0, always, vec![Evicted], "failed", Some("system succeeded")),
        (1, plain.clone(), vec![Evicted, OutOfMemory], "user failed", Some("system user succeeded")),
        (0, plain.clone(), vec![ShutDown; 4], thrice, None),
        (2, never.clone(), vec![ShutDown], "system succeeded", Some("failed")),
        (0, never, vec![Exits(1)], "system succeeded", Some("failed")),
        (0, plain.clone(), vec![Exits(1); 4], thrice, None),
        (1, plain.clone(), vec![Exits(1); 4], thrice, Some("user system system failed")),
        (1, plain.clone(), vec![OutOfMemory; 2], "user failed", None),
        (1, plain.clone(), vec![Vanishes, Vanishes, OutOfMemory], "system system user succeeded", None),
        (3, plain.clone(), vec![NoSuchCommand], "system succeeded", Some("failed")),
        (1, plain.clone(), vec![recoverable; 2], "user failed", None),
        (2, plain.clone(), vec![fatal], "failed", None),
        (2, plain, vec![Raises { is_recoverable: false, exit_code: 1 }], "system succeeded", Some("failed")),
        (2, marked("retryd/rerun", "never"), vec![Vanishes], "system succeeded", Some("failed")),
        (1, with_a_sidecar(), vec![PrimaryExits(1), PrimaryExits(0)], "user succeeded", None),
        (0, with_a_sidecar(), vec![HostIsFull, PrimaryExits(0)], "failed", Some("system succeeded")),
    ];
    let play_all = |propeller: &Propeller, side: &str, changes: Value, has_retryd: bool| {
        std::thread::scope(|scope| {
            for (number, (retries, own, ends, stocks, plugins)) in cases.iter().enumerate() {
                let changes = with(own.clone(), changes.clone());
                scope.spawn(move || {
                    let mut execution = propeller.run(&format!("{side}{number}"), *retries, changes);
                    let expected = plugins.filter(|_| has_retryd).unwrap_or(stocks);
                    assert_eq!(execution.play(ends), expected, "{side}: {retries}, {ends:?}: {}", execution.status());
                });
            }
        });
    };

    let scene = Scene::up();
    let propeller = scene.propeller();
    play_all(&propeller, "stock", stock(), false);
    play_all(&propeller, "plugin", json!({}), true);
    let hopeless = scene.rig.lab.get(&format!("{WORKFLOWS}/plugin13"))["status"]["error"]["message"].text();
    assert!(hopeless.contains("trian") && hopeless.contains("retryd: "), "{hopeless}");
    let log = propeller.log();
    assert_eq!(log.lines().find(|line| line.contains("code = InvalidArgument")), None);
    drop(propeller);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    play_all(&Propeller::start(&scene.rig.lab, &silent.local_addr().unwrap().to_string(), 3), "down", json!({}), false);
}
