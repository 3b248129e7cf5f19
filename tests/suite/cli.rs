//! The command line, as someone on call uses it.

use crate::support::*;

fn explained(input: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&printed(retryd().args(["explain", "-o", "json"]), input)).unwrap()
}

#[test]
fn explain_gives_each_pods_verdict_and_retry_and_then_a_summary() {
    let text = printed(retryd().args(["explain", "examples/pods.yaml"]), "");
    for part in [
        "Pod ml/train-0 on worker-1",
        "cause     HOST_LOST",
        "Tightened the tolerations",
        "Excluded the tried host worker-2",
        "1 by the user's fault, 1 by the system's",
        "time lost 3h41m",
    ] {
        assert_contains!(text, part);
    }
}

#[test]
fn explain_reads_every_ordinary_way_of_saving_pods() {
    let yaml = std::fs::read_to_string("examples/pods.yaml").unwrap();
    let (clean, list) = (explained(&yaml), serde_saphyr::from_str::<Value>(&yaml).unwrap());
    let items = list["items"].as_array().unwrap();
    let kindless: Vec<_> = items.iter().map(|item| with(item.clone(), json!({"kind": null}))).collect();
    let forms = [
        yaml.replace(r#""True""#, "True").replace(r#"Z""#, "Z").replace(r#""2026"#, "2026"),
        format!("{list:#}"),
        json!(kindless).to_string(),
        items.iter().map(|item| format!("{item}\n")).collect(),
        items
            .iter()
            .map(|item| format!("---\n{}", serde_saphyr::to_string(item).unwrap()))
            .chain(["---\n".into()])
            .collect(),
        items.iter().map(|item| format!("{item:#}\n---\n")).collect(),
        format!("# saved by hand\n{list:#}"),
    ];
    for saved in forms.iter().flat_map(|form| saved_every_way(form)) {
        assert_eq!(explained(&saved), clean, "{:.80}", saved.text());
    }
}

#[test]
fn explain_names_the_right_command_for_the_wrong_input() {
    for (input, hint) in [
        ("Name:  train-0\nNamespace:  ml\n", "kubectl describe"),
        ("NAME READY STATUS\n", "a table"),
        ("", "no Pod"),
        ("kind: Job", "only Job"),
        ("{\"kind\": ", "not valid JSON"),
    ] {
        let output = run_with(retryd().arg("explain"), input);
        assert_eq!(output.status.code(), Some(2));
        assert_contains!(output.stderr, hint);
    }
}

#[test]
fn explain_uses_events_and_finds_suspect_hosts() {
    let refused = |_| with(exited("bad", 1, ""), json!({"status": {"reason": "UnexpectedAdmissionError"}}));
    let killed = with(exited("h1", 143, "Error"), json!({"metadata": {"name": "killed"}}));
    let event = json!({"kind": "Event", "involvedObject": {"kind": "Pod", "name": "killed"}, "reason": "ScaleDown"});
    let all = explained(json!([killed, event, (0..3).map(refused).collect::<Vec<_>>()]).to_string());
    assert_eq!(
        json!([all["pods"][0]["cause"], column(&all["summary"]["suspect_hosts"], "host")]),
        json!(["DRAINED", ["bad"]])
    );
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let nasty = "\u{1b}]0;x\u{7}\u{9b}31m\u{202e}";
    let pod = with(
        exited(nasty, 1, nasty),
        json!({"metadata": {"name": nasty}, "status": {"reason": "Evicted", "message": nasty}}),
    );
    for format in ["table", "json"] {
        let text = printed(retryd().args(["explain", "-o", format]), pod.to_string());
        assert!(!text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{text:?}");
    }
}

#[test]
fn why_gives_each_host_and_pool_a_reason() {
    let job = File::new(
        json!({"kind": "Job", "spec": {"template": template(json!({"nodeSelector": {"zone": "a"}}))}}).to_string(),
    );
    let cluster = json!([host("near", json!({"zone": "a"})), host("far-away", json!({})), {"kind": "NodePool", "metadata": {"name": "batch"}}]);
    let text = printed(retryd().args(["why", &job.path, "--hosts", "-"]), cluster.to_string());
    for line in [
        "near      yes   passes",
        "far-away  no    node(s) didn't match Pod's node affinity/selector: zone",
        "batch  no    the pool does not define zone",
    ] {
        assert_contains!(text, line);
    }
}

#[test]
fn lint_finds_each_trap_and_passes_a_sound_manifest() {
    let cluster = File::new(hosts(&["h1", "h2", "h3"])["hosts"].to_string());
    let checks = |manifest: Value, flags: &[&str]| {
        let output = run_with(retryd().args(["lint", "-", "-o", "json"]).args(flags), manifest.to_string());
        let findings = serde_json::from_slice::<Value>(&output.stdout).unwrap()["findings"].take();
        assert_eq!(output.status.code(), Some((findings != json!([])).into()));
        assert!(findings.as_array().unwrap().iter().all(|finding| finding["fix"].text().len() > 10));
        column(&findings, "check")
    };
    let held = |kind: &str, pod: Value| json!({"kind": kind, "spec": {"template": pod}});
    let workflow =
        |strategy: Value| json!({"kind": "WorkflowTemplate", "spec": {"templates": [{"retryStrategy": strategy}]}});
    let (blanket, anti) = (template(json!({"tolerations": [{"operator": "Exists"}]})), |limit| {
        workflow(json!({"limit": limit, "affinity": {"nodeAntiAffinity": {}}}))
    });
    let boolean = with(
        template(json!({})),
        json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": false}}}),
    );
    let pinned = template(requiring(&[term(HOSTNAME, "NotIn", &["h1"])]));
    assert_eq!(checks(held("Deployment", blanket.clone()), &[]), json!(["dead-host-toleration"]));
    assert_eq!(checks(boolean, &[]), json!(["boolean-annotation"]));
    assert_eq!(
        checks(
            held(
                "Job",
                template(with(requiring(&[term("zone", "In", &["a"])]), json!({"nodeSelector": {"zone": "b"}})))
            ),
            &[]
        ),
        json!(["contradiction"])
    );
    assert_eq!(checks(pinned.clone(), &["--karpenter"]), json!(["karpenter-hostname"]));
    assert_eq!(checks(anti("3"), &["--hosts", &cluster.path]), json!(["limit-above-hosts"]));
    assert_eq!(checks(workflow(json!({"expression": "lastRetry.exitCode == 137"})), &[]), json!(["expression"]));
    for sound in [anti("2"), anti("{{inputs.parameters.n}}"), pinned, held("DaemonSet", blanket)] {
        assert_eq!(checks(sound, &["--hosts", &cluster.path]), json!([]));
    }
}

#[test]
fn every_command_against_a_server_takes_the_same_options() {
    let (tokens, token) = (
        File::new("tokens: [{token: operator-0123456789, role: operator}]"),
        File::new("\u{feff}operator-0123456789\r\n"),
    );
    let server = Server::new(&["--tokens", &tokens.path]);
    let mut step = server
        .with_header("authorization", "Bearer operator-0123456789")
        .step_at(json!({"cluster": "prod", "namespace": "ml"}));
    step.report(
        json!({"pod": with(exited("worker-2", 137, "OOMKilled"), json!({"metadata": {"name": "train-abc12"}}))}),
    );
    for (command, shown) in [
        ("inventory put examples/pods.yaml", "2      0"),
        ("quarantine worker-2 --for 2h --reason fans", "worker-2  QUARANTINED"),
        ("hosts", "An operator quarantined it: fans"),
        ("hosts --all", "worker-3  HEALTHY"),
        ("release worker-2", "Released worker-2."),
        ("history abc12", "RETRY    USER   OUT_OF_MEMORY"),
        ("report --compare", "OUT_OF_MEMORY  USER   1"),
    ] {
        let remote = || {
            let mut remote = retryd();
            remote.args(command.split(' ')).args(["--address", &server.address, "--cluster", "prod"]);
            remote
        };
        assert_contains!(run_with(&mut remote(), "").stderr, "the token is missing");
        assert_contains!(printed(remote().args(["--token-file", &token.path]), ""), shown);
        assert!(
            serde_json::from_str::<Value>(&printed(
                remote().args(["-o", "json"]).env("RETRYD_TOKEN", "operator-0123456789"),
                ""
            ))
            .unwrap()
            .is_object()
        );
    }
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let completions = printed(retryd().args(["completions", "bash"]), "");
    for command in
        "serve demo explain why lint policy history hosts quarantine release report inventory health".split(' ')
    {
        assert_contains!(printed(retryd().args([command, "--help"]), ""), "Example");
        assert_contains!(completions, command);
    }
}
