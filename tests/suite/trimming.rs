//! What the clients leave of each object in the case files gets the same answers as the whole object.

use std::collections::HashMap;

use crate::support::*;

const FILES: [&str; 8] = [
    "failures",
    "failures-more",
    "failures-field",
    "failures-everyday",
    "gangs",
    "scheduler",
    "requirements",
    "argo-pods",
];

fn reports() -> Vec<Value> {
    let read = |name: &str| std::fs::read_to_string(format!("tests/cases/{name}.jsonl")).unwrap();
    let report = |line: &str| {
        let case: Value = serde_json::from_str(line).unwrap();
        let pod = if case["kind"] == "Pod" { &case } else { &case["pod"] };
        let now = case["now"].as_str().unwrap_or("2026-12-01T00:00:00Z");
        let parts = json!({"pod": pod, "host": case["host"], "events": case["events"], "members": case["members"], "outcome": case["failure"]});
        let mut report =
            json!({"now": now, "policy": {"remedies": {"memory": {"factor": 2}, "keep_log_tail": "WHEN_ALWAYS"}}});
        parts
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, part)| !part.is_null())
            .for_each(|(key, part)| report[key] = part.clone());
        report
    };
    FILES.map(read).concat().lines().map(report).collect()
}

/// Calls `visit` with each object of a report or a member, and its kind.
fn objects_of(report: &mut Value, visit: &mut impl FnMut(&str, &mut Value)) {
    for (key, part) in report.as_object_mut().unwrap() {
        match (key.as_str(), part) {
            ("events", Value::Array(events)) => events.iter_mut().for_each(|event| visit("event", event)),
            ("members", Value::Array(members)) => members.iter_mut().for_each(|member| objects_of(member, visit)),
            (kind @ ("pod" | "host"), object @ Value::Object(_)) => visit(kind, object),
            _ => {}
        }
    }
}

fn line(kind: &str, object: &Value) -> String {
    format!("{}\n", json!({"kind": kind, "object": object}))
}

fn gives_the_same_answers(trimmer: &mut Command) {
    let mut reports = reports();
    let mut lines = Vec::new();
    for report in &mut reports {
        objects_of(report, &mut |kind, object| lines.push(line(kind, object)));
        lines.extend(report.get("pod").map(|pod| line("pod to patch", pod)));
    }
    let printed = printed(trimmer, lines.concat());
    let trimmed: HashMap<_, Value> =
        lines.iter().zip(printed.lines().map(|text| serde_json::from_str(text).unwrap())).collect();
    assert!(reports.len() > 700 && printed.len() < lines.concat().len());

    let [with_wholes, with_parts] = [(); 2].map(|()| Server::new(&["--quarantine=off"]));
    for (number, whole) in reports.iter().enumerate() {
        let mut part = whole.clone();
        objects_of(&mut part, &mut |kind, object| *object = trimmed[&line(kind, object)].clone());
        let key = json!({"cluster": number.to_string(), "workflow": "flow", "node": "step"});
        let ask = |server: &Server, method: &str, request: &Value| {
            let mut request = request.clone();
            key.as_object().unwrap().iter().for_each(|(name, value)| request[name] = value.clone());
            server.try_call(method, request).map_err(|status| status.message().to_owned())
        };
        assert_eq!(ask(&with_parts, "ShouldRetry", &part), ask(&with_wholes, "ShouldRetry", whole), "{whole}");
        let Some(pod) = whole.get("pod") else { continue };
        let placed = |server: &Server, sent: &Value| {
            ask(server, "ShouldRetry", &with(ended("h9", "NodeLost"), json!({"attempt": 9, "now": whole["now"]})))
                .unwrap();
            let answer = ask(server, "ComputeRetryAffinity", &json!({"pod": sent, "policy": whole["policy"]}))?;
            let mut patched = pod.clone();
            json_patch::patch(
                &mut patched,
                &serde_json::from_str::<json_patch::Patch>(&answer["json_patch"].text()).unwrap(),
            )
            .unwrap();
            Ok::<_, String>((patched, answer["explanation"].clone()))
        };
        assert_eq!(placed(&with_parts, &trimmed[&line("pod to patch", pod)]), placed(&with_wholes, pod), "{pod}");
    }
}

#[test]
#[ignore = "needs Go: run scripts/test"]
fn go() {
    gives_the_same_answers(Command::new("go").args(["-C", "clients/go", "run", "./internal/trimmer"]));
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn python() {
    gives_the_same_answers(from_airflows_environment("python").arg("tests/clients/trimmer.py"));
}
