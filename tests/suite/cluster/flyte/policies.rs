//! The recorded cases of Flyte's own rules, played to its stock plugin.

use jiff::Timestamp;

use super::*;

/// The status with its times moved so that `then` is now.
fn replayed(status: &Value, then: Timestamp) -> Value {
    match status {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), replayed(value, then))).collect(),
        Value::Array(items) => items.iter().map(|item| replayed(item, then)).collect(),
        Value::String(text) => match text.parse::<Timestamp>() {
            Ok(time) => json!((Timestamp::now() - then.duration_since(time)).strftime("%FT%TZ").to_string()),
            Err(_) => status.clone(),
        },
        _ => status.clone(),
    }
}

fn verdicts(propeller: &Propeller, case: &Value) -> Value {
    let changes = json!({"node-defaults": {"interruptible": case["policy"]["interruptible"]}});
    let retries = case["policy"]["retries"].as_u64().unwrap();
    let mut execution = propeller.run(&case["name"].text(), retries, with(stock(), changes));
    let (mut next, mut verdicts) = (execution.next_pod(), Vec::new());
    for attempt in case["attempts"].as_array().unwrap() {
        let Some(pod) = next else { break };
        propeller.lab.host_of(&name_of(&pod));
        let primary = |pod: &Value| pod["metadata"]["annotations"]["primary_container_name"].to_string();
        let status = attempt["pod"]["status"].to_string().replace(&primary(&attempt["pod"]), &primary(&pod));
        let then = attempt["now"].text().parse().unwrap();
        execution.set_status(&pod, replayed(&serde_json::from_str(&status).unwrap(), then));
        if attempt["pod"]["metadata"]["deletionTimestamp"].is_string() {
            propeller.lab.send("DELETE", &format!("namespaces/default/pods/{}", name_of(&pod)), &json!({})).unwrap();
        }
        next = execution.next_pod();
        verdicts.push(match (&next, execution.outcome()) {
            (Some(_), _) => "RETRY",
            (None, Some("failed")) => "GIVE_UP",
            (None, _) => "SUCCEEDED",
        });
    }
    json!(verdicts)
}

#[test]
#[ignore = "needs a control plane and propeller: run scripts/test"]
fn stock_flyte_gives_the_verdicts_of_its_policy_cases() {
    let lab = Lab::up();
    lab.add_host("h1", json!({}));
    let text = std::fs::read_to_string("tests/cases/policies.jsonl").unwrap();
    let mut by_limit = std::collections::BTreeMap::<u64, Vec<Value>>::new();
    for case in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        if case["engine"] == "flyte" {
            by_limit.entry(case["policy"]["max_system_failures"].as_u64().unwrap_or(3)).or_default().push(case);
        }
    }
    assert!(!by_limit.is_empty());
    for (limit, cases) in by_limit {
        let propeller = &Propeller::start(&lab, &free_address(), limit);
        std::thread::scope(|scope| {
            for case in &cases {
                let expected = column(&case["expect"], "verdict");
                scope.spawn(move || assert_eq!(verdicts(propeller, case), expected, "{}", case["name"]));
            }
        });
    }
}
