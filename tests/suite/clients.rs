//! The Go and Python clients pass the same cases. Each is installed outside the checkout, and driven line by line.

use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdout;

use crate::support::certificates::Certificates;
use crate::support::lab::Background;
use crate::support::proxy::{Fault, Proxy};
use crate::support::*;

const TOKEN: &str = "engine-0123456789abcdef";

#[test]
#[ignore = "needs Go and Postgres: run scripts/test"]
fn go() {
    let folder = tempfile::tempdir().unwrap();
    let go = |arguments: &[&str]| printed(Command::new("go").args(arguments).current_dir(&folder), "");
    std::fs::copy("clients/go/internal/driver/main.go", folder.path().join("main.go")).unwrap();
    go(&["mod", "init", "engine"]);
    go(&["mod", "edit", concat!("-replace=retryd=", env!("CARGO_MANIFEST_DIR"), "/clients/go")]);
    go(&["get", "retryd"]);
    go(&["build", "-o", "driver"]);
    passes_the_cases(&mut Command::new(folder.path().join("driver")));
}

#[test]
#[ignore = "needs Python and Postgres: run scripts/test"]
fn python_with_dicts_on_its_oldest_dependencies() {
    let folder = tempfile::tempdir().unwrap();
    printed(Command::new("python3").args(["-m", "venv"]).arg(folder.path()), "");
    let packages = ["./clients/python", "grpcio==1.68.1", "protobuf==5.28.1"];
    printed(Command::new(folder.path().join("bin/pip")).arg("install").args(packages), "");
    passes_the_cases(Command::new(folder.path().join("bin/python")).arg(PYTHON_DRIVER));
}

#[test]
#[ignore = "needs Python and Postgres: run scripts/test"]
fn python_with_asyncio_and_models() {
    passes_the_cases(from_airflows_environment("python").args([PYTHON_DRIVER, "--async"]));
}

const PYTHON_DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/driver.py");

struct Driver {
    process: Background,
    answers: BufReader<ChildStdout>,
}

impl Driver {
    fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        Self { process: Background(process), answers }
    }

    fn call(&mut self, call: Value) -> Value {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{}", with(json!({"workflow": fresh()}), call)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the driver has ended")
    }

    #[track_caller]
    fn expect(&mut self, call: Value, wanted: Value) -> Value {
        let answer = self.call(call.clone());
        let wanted = with(json!({"fell_back": false}), wanted);
        assert_eq!(with(answer.clone(), wanted), answer, "{call}");
        answer
    }
}

/// Through one address, as that of a Service.
fn sends_no_secret_and_leaves_a_silent_replica(command: &mut Command) {
    let server = Server::new(&[]);
    let relay = Proxy::to(server.address.rsplit(':').next().unwrap().parse().unwrap());
    let driver = &mut Driver::start(command.env("RETRYD_ADDRESS", format!("127.0.0.1:{}", relay.port)));
    let main = json!({"name": "main", "image": "x", "args": ["hunter2"], "env": [{"name": "KEY", "value": "hunter2"}]});
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
    let pod = with(
        exited("h1", 1, ""),
        json!({"metadata": {"name": "seen", "annotations": applied}, "spec": {"containers": [main]}}),
    );
    let step = json!({"workflow": fresh(), "pod": pod});
    for (text, is_sent) in [("hunter2", false), ("seen", true)] {
        relay.set(Fault::LoseReply(text));
        driver.expect(with(step.clone(), json!({"attempt": 0})), json!({"verdict": "RETRY"}));
        let placed = driver.expect(step.clone(), json!({}))["pod"].take();
        assert_eq!((relay.has_struck(), placed.to_string().matches("hunter2").count()), (is_sent, 3), "{placed}");
        assert_contains!(placed["spec"]["affinity"], "h1");
    }
    relay.go_silent();
    let report = with(step, json!({"attempt": 0}));
    until("it has a new connection", || driver.call(report.clone())["fell_back"] == false);
}

fn passes_the_cases(command: &mut Command) {
    sends_no_secret_and_leaves_a_silent_replica(command);
    let database = Database::postgres();
    let certificates = Certificates::new();
    let tokens = File::new(format!("tokens: [{{name: engine, token: {TOKEN}, role: engine}}]"));
    let (certificate, key) = (&certificates.certificate.path, &certificates.key.path);
    let flags = ["--tokens", &tokens.path, "--tls-cert", certificate, "--tls-key", key];
    let [first, second, third] = [(); 3].map(|()| Server::on(&database.url, &flags));
    let token = File::new(format!("\u{feff}{TOKEN}\r\n"));
    command
        .current_dir("/")
        .env("RETRYD_ADDRESS", format!("{}, {},{}", first.address, second.address, third.address))
        .env("RETRYD_TLS_CA", &certificates.authority.path)
        .env("RETRYD_TOKEN_FILE", &token.path);
    let driver = &mut Driver::start(command);

    gives_retryds_verdicts(driver);
    places_a_pod_and_keeps_the_rest_of_it(driver);
    reports_and_places_a_gang(driver);

    token.replace("withdrawn-0123456789abcdef");
    let refused = driver.expect(json!({"attempt": 0, "pod": exited("h1", 1, "Error")}), json!({"fell_back": true}));
    assert_contains!(refused["explanation"].text().to_lowercase(), "unauthenticated");
    token.replace(TOKEN);

    let report = json!({"workflow": fresh(), "attempt": 0, "pod": exited("h1", 1, "Error")});
    driver.expect(report.clone(), json!({"replayed": false}));
    drop(first);
    second.signal("STOP");
    for _ in 0..4 {
        driver.expect(report.clone(), json!({"replayed": true, "verdict": "RETRY"}));
    }
    drop((second, third));
    falls_back(driver);
}

fn running() -> Value {
    with(exited("h1", 0, ""), json!({"status": {"phase": "Running", "containerStatuses": null}}))
}

/// With the fields that the Kubernetes client's models insist on.
fn exited(host: &str, code: i32, reason: &str) -> Value {
    let mut pod = build::exited(host, code, reason);
    let main = &mut pod["status"]["containerStatuses"][0];
    *main = with(main.take(), json!({"image": "x", "imageID": "", "ready": false, "restartCount": 0}));
    main["state"]["terminated"]["finishedAt"] = jiff::Timestamp::now().strftime("%FT%TZ").to_string().into();
    pod
}

fn gives_retryds_verdicts(driver: &mut Driver) {
    let refused = json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}});
    let dead = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let dead_host = json!({"metadata": {"name": "h1"}, "status": {"conditions": [dead]}});
    let preemption =
        json!({"metadata": {}, "involvedObject": {}, "reason": "Preempted", "message": "Preempted by pod x"});
    let none = json!({"user_limit": 0});
    for (call, wanted) in [
        (json!({"pod": running()}), json!({"verdict": "WAIT", "waits": true})),
        (json!({"pod": exited("h1", 0, "")}), json!({"verdict": "SUCCEEDED", "cause": ""})),
        (
            json!({"pod": exited("h1", 1, ""), "policy": {"backoff": {"initial": "300s"}}}),
            json!({"verdict": "RETRY", "cause": "APP_ERROR", "waits": true}),
        ),
        (json!({"pod": exited("h1", 1, ""), "policy": none}), json!({"verdict": "GIVE_UP"})),
        (json!({"pod": exited("h1", 1, ""), "prior": {"user": 3}}), json!({"verdict": "GIVE_UP"})),
        (
            json!({"pod": with(running(), refused), "policy": none}),
            json!({"verdict": "RETRY", "cause": "HOST_REJECTED"}),
        ),
        (json!({"pod": running(), "host": dead_host}), json!({"cause": "HOST_LOST", "delete_pod": true})),
        (json!({"pod": exited("h1", 143, ""), "events": [preemption]}), json!({"cause": "PREEMPTED"})),
        (json!({"pod": running(), "gone": true}), json!({"verdict": "RETRY", "cause": "POD_DELETED"})),
        (json!({"pod": exited("h1", 1, ""), "gone": true}), json!({"cause": "APP_ERROR"})),
        (json!({"outcome": {"exit_code": 0}}), json!({"verdict": "SUCCEEDED"})),
    ] {
        driver.expect(with(call, json!({"attempt": 0})), wanted);
    }
    let step = json!({"workflow": fresh(), "policy": {"user_limit": 1}, "outcome": {"exit_code": 1}});
    for (run, attempt, verdict) in [(0, 0, "RETRY"), (0, 1, "GIVE_UP"), (7, 0, "RETRY")] {
        let call = with(step.clone(), json!({"run": run, "attempt": attempt}));
        driver.expect(call, json!({"verdict": verdict, "replayed": false}));
    }
}

fn places_a_pod_and_keeps_the_rest_of_it(driver: &mut Driver) {
    let step = json!({"workflow": fresh(), "policy": {"placement": {"mode": "PLACEMENT_MODE_REQUIRED"}}});
    driver.expect(with(step.clone(), json!({"attempt": 0, "pod": exited("h1", 1, "")})), json!({}));
    let pod = template(json!({"activeDeadlineSeconds": (1_i64 << 53) + 1}));
    let placed = driver.expect(with(step.clone(), json!({"pod": pod})), json!({}))["pod"].take();
    assert_contains!(placed["spec"]["affinity"]["nodeAffinity"][REQUIRED], r#"["h1"]"#);
    assert_eq!(placed["spec"]["activeDeadlineSeconds"], pod["spec"]["activeDeadlineSeconds"]);

    let off = json!({"pod": placed, "policy": {"placement": {"mode": "PLACEMENT_MODE_OFF"}}});
    assert!(!driver.expect(with(step, off), json!({}))["pod"]["spec"].to_string().contains("h1"));
}

fn reports_and_places_a_gang(driver: &mut Driver) {
    let mut faulty = host("h2", json!({}));
    faulty["status"]["conditions"][0]["type"] = "GPUMissing".into();
    let members = json!([{"pod": exited("h1", 1, "")}, {"pod": exited("h2", 1, ""), "host": faulty}]);
    let step = json!({"workflow": fresh(), "gang_size": 2});
    let wanted = json!({"verdict": "RETRY", "cause": "HOST_FAULT", "guilty_hosts": "h2"});
    driver.expect(with(step.clone(), json!({"attempt": 0, "members": members})), wanted);
    let placed = driver.expect(with(step, json!({"pod": template(json!({}))})), json!({}))["pod"]["spec"].to_string();
    assert!(placed.contains("h2") && !placed.contains("h1"), "{placed}");
    // The server refuses this size, which shows that it is sent.
    driver.expect(json!({"pod": template(json!({})), "gang_size": -1}), json!({"fell_back": true}));
}

fn falls_back(driver: &mut Driver) {
    let gang = |pods: [Value; 2]| json!({"attempt": 0, "members": pods.map(|pod| json!({"pod": pod}))});
    let failed = exited("h1", 1, "Error");
    for (call, verdict) in [
        (json!({"attempt": 0, "pod": running()}), "WAIT"),
        (json!({"attempt": 0, "pod": running(), "gone": true}), "RETRY"),
        (json!({"attempt": 0, "pod": exited("h1", 0, "")}), "SUCCEEDED"),
        (json!({"attempt": 0, "pod": exited("h1", 0, ""), "outcome": {"fault": "FAULT_USER"}}), "RETRY"),
        (json!({"attempt": 0, "outcome": {"exit_code": 0}}), "SUCCEEDED"),
        (json!({"attempt": 0, "outcome": {"reason": "Evicted"}}), "RETRY"),
        (json!({"attempt": 0, "outcome": {"permanent": true}}), "GIVE_UP"),
        (gang([running(), failed.clone()]), "RETRY"),
        (gang([exited("h1", 0, ""), running()]), "WAIT"),
        (gang([exited("h1", 0, ""), exited("h2", 0, "")]), "SUCCEEDED"),
        (json!({"attempt": 2, "pod": failed}), "RETRY"),
        (json!({"attempt": 3, "pod": failed}), "GIVE_UP"),
        (json!({"attempt": 0, "pod": failed, "policy": {"user_limit": 0}}), "GIVE_UP"),
        (json!({"attempt": 5, "pod": failed, "prior": {"user": 1, "system": 4}}), "RETRY"),
    ] {
        driver.expect(call, json!({"fell_back": true, "verdict": verdict}));
    }
    let unplaced = driver.expect(json!({"pod": template(json!({}))}), json!({"fell_back": true}));
    assert_eq!(unplaced["pod"]["spec"].get("affinity"), None);
    assert_eq!(unplaced["pod"]["spec"]["containers"][0]["name"], "main");
}
