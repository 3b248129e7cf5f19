//! The verdicts in tests/cases/policies.jsonl are the real controller's.

use super::*;

#[test]
#[ignore = "needs Argo: run scripts/argo-scenario"]
fn the_cases_verdicts_are_argos_own() {
    let lab = Lab::up();
    for name in ["h1", "h2"] {
        lab.add_host(name, json!({}));
    }
    install_argo(&lab);
    let _controller = start_controller(&lab, PLAIN, json!({}));
    let text = std::fs::read_to_string("tests/cases/policies.jsonl").unwrap();
    let cases = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    // The cases' pods ended long ago, so every back-off has passed, but Argo times a node by its own clock.
    let is_timed = |case: &Value| {
        ["maxDuration", "lastRetry.duration"].iter().any(|word| case["policy"].to_string().contains(word))
    };
    let cases: Vec<_> = cases.filter(|case| case["engine"] == "argo" && !is_timed(case)).collect();
    assert!(cases.len() >= 29);

    let lab = &lab;
    let differences: Vec<_> = std::thread::scope(|scope| {
        let runs: Vec<_> = cases.iter().map(|case| scope.spawn(move || difference(lab, case))).collect();
        runs.into_iter().filter_map(|run| run.join().unwrap()).collect()
    });
    assert!(differences.is_empty(), "{differences:#?}");
}

fn difference(lab: &Lab, case: &Value) -> Option<String> {
    let template = with(step("step"), json!({"retryStrategy": case["policy"]}));
    let object = json!({"metadata": {"name": case["name"]}, "spec": {"templates": [template]}});
    let workflow = Workflow::submit(lab, PLAIN, object);
    let next = || {
        let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string();
        let pod = || workflow.new_pods().into_iter().find(is_bound).map(Ok);
        patiently("it goes on", || pod().or_else(|| Workflow::ending(&workflow.get()).map(Err)))
    };
    let mut verdicts = Vec::new();
    for attempt in case["attempts"].as_array().unwrap() {
        let Ok(pod) = next() else { break };
        let path = format!("namespaces/{PLAIN}/pods/{}/status", pod["metadata"]["name"].text());
        lab.send("PATCH", &path, &json!({"status": attempt["pod"]["status"]})).unwrap();
        verdicts.push(match next() {
            Ok(_) => "RETRY",
            Err(phase) if phase == "Succeeded" => "SUCCEEDED",
            Err(_) => "GIVE_UP",
        });
    }
    let wanted = column(&case["expect"], "verdict");
    (json!(verdicts) != wanted).then(|| {
        format!("{}: Argo says {verdicts:?}, not {wanted}: {}", case["name"], workflow.get()["status"]["message"])
    })
}
