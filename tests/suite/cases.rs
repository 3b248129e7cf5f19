//! The case files in tests/cases, through a running server.

use tonic_types::StatusExt;

use crate::support::*;

/// Fails with the names of all the cases for which `check` finds a difference.
fn check_all(file: &str, at_least: usize, check: impl Fn(&Server, &Value) -> (Value, Value)) {
    let (server, text) = (Server::new(&[]), std::fs::read_to_string(format!("tests/cases/{file}.jsonl")).unwrap());
    let cases: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let differences =
        cases.iter().map(|case| (&case["name"], check(&server, case))).filter(|(_, (got, wanted))| got != wanted);
    let differences: Vec<_> =
        differences.map(|(name, (got, wanted))| format!("{name}: got {got}, wanted {wanted}")).collect();
    assert!(differences.is_empty() && cases.len() >= at_least, "{differences:#?}");
}

fn unprefixed(word: &Value) -> Value {
    word.text().split_once('_').unwrap().1.into()
}

fn classified(server: &Server, case: &Value) -> (Value, Value) {
    let request = json!({"outcome": case["failure"], "events": case["events"], "now": case["now"], "policy": {"grace": {"unschedulable": "600s"}}});
    let request = with(with(json!({}), request), json!({"pod": case["pod"], "host": case["host"]}));
    let (mut step, wanted) = (server.step(), &case["expect"]);
    let mut answer = step.report(request.clone());
    // Unless the first report is proof, the same complaint must come from another host.
    if wanted["verdict"] == "GIVE_UP" && answer["verdict"] == "VERDICT_RETRY" && wanted["at_once"] != true {
        let host = [&case["pod"]["spec"]["nodeName"], &case["failure"]["host"]]
            .into_iter()
            .find(|host| host.as_str().is_some_and(|name| !name.is_empty()));
        let mut text = request.to_string();
        for (old, new) in [(host, "\"another-host\""), (case.pointer("/pod/metadata/uid"), "\"another-pod\"")] {
            text = old.map_or(text.clone(), |old| text.replace(&old.to_string(), new));
        }
        answer = step.report(serde_json::from_str(&text).unwrap());
    }
    let got = ["verdict", "fault", "cause"].map(|field| unprefixed(&answer[field]));
    let cause = if wanted["cause"].as_array().is_some_and(|causes| causes.contains(&got[2])) {
        &got[2]
    } else {
        &wanted["cause"]
    };
    if wanted["fault"].is_null() {
        (got[0].clone(), wanted["verdict"].clone())
    } else {
        (json!(got), json!([wanted["verdict"], wanted["fault"], cause]))
    }
}

#[test]
fn failures_are_classified() {
    check_all("failures", 86, classified);
    check_all("failures-more", 160, classified);
    check_all("failures-field", 40, classified);
    check_all("failures-everyday", 30, classified);
}

#[test]
fn gangs_get_one_verdict_and_only_their_guilty_hosts_are_avoided() {
    check_all("gangs", 16, |server, case| {
        let (mut step, wanted) = (server.step(), &case["expect"]);
        let answer = step.report(json!({"members": case["members"], "now": case["now"]}));
        let avoided = step.place(&template(json!({})), json!({})).1["avoided_hosts"].take();
        let [verdict, fault, cause] = ["verdict", "fault", "cause"].map(|field| unprefixed(&answer[field]));
        let is_right = wanted["fault"] == ""
            || (fault == wanted["fault"] && wanted["causes"].as_array().unwrap().contains(&cause));
        (
            json!([verdict, is_right, answer["guilty_hosts"], avoided]),
            json!([wanted["verdict"], true, wanted["guilty_hosts"], wanted["guilty_hosts"]]),
        )
    });
}

#[test]
fn engines_policies_give_their_verdicts_and_delays() {
    check_all("policies", 67, |server, case| {
        let (mut step, policy) = (server.step(), json!({case["engine"].text(): case["policy"]}));
        let pairs = case["attempts"].as_array().unwrap().iter().zip(case["expect"].as_array().unwrap()).map(
            |(attempt, wanted)| {
                let answer = step.report(under(policy.clone(), attempt.clone()));
                let delay = wanted["backoff_seconds"].as_f64();
                (
                    json!([unprefixed(&answer["verdict"]), delay.map(|_| seconds(&answer["retry_after"]))]),
                    json!([wanted["verdict"], delay]),
                )
            },
        );
        let (got, wanted): (Vec<_>, Vec<_>) = pairs.unzip();
        (got.into(), wanted.into())
    });
}

#[test]
fn hosts_are_filtered_as_the_real_scheduler_did() {
    check_all("scheduler", 300, |server, case| {
        let answer =
            server.call("ExplainPlacement", json!({"pod": case["pod"], "inventory": {"hosts": case["hosts"]}}));
        let mut feasible: Vec<_> = answer["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|host| host["feasible"] == true)
            .map(|host| host["name"].text())
            .collect();
        feasible.sort();
        let message = case["message"]
            .as_str()
            .map(|message| format!("{}.", message.split(". ").next().unwrap().trim_end_matches('.')));
        (json!([feasible, answer["message"]]), json!([case["feasible"], message.unwrap_or_default()]))
    });
}

#[test]
fn pools_are_judged_as_karpenter_would() {
    check_all("requirements", 81, |server, case| {
        let answer =
            server.call("ExplainPlacement", json!({"pod": case["pod"], "inventory": {"pools": [case["pool"]]}}));
        (answer["pools"][0]["provisionable"].clone(), case["provisionable"].clone())
    });
}

#[test]
fn specs_are_refused_as_the_real_api_server_did() {
    check_all("api-validation", 46, |server, case| {
        let answer = server
            .try_call("ExplainPlacement", json!({"pod": template(case["pod_spec_fragment"].clone()), "inventory": {}}));
        let got = answer.err().map(|status| status.get_details_bad_request().unwrap().field_violations.remove(0).field);
        // The API server's error reads "Pod "x" is invalid: spec.a[0].b: Invalid value…", with several in brackets.
        let path = regex::Regex::new(r"spec\.[\w.\[\]]+").unwrap();
        let wanted = case["error"].as_str().map(|error| format!("pod.{}", path.find(error).unwrap().as_str()));
        assert_eq!(wanted.is_none(), case["accepted"] == true);
        // retryd may name a map's key too, and of an operator and a value that do not go together it names the value.
        let is_near = |(got, wanted): (&String, &String)| got.starts_with(&wanted.replace("].operator", "]."));
        let agree = got.as_ref().zip(wanted.as_ref()).is_some_and(is_near);
        (json!(if agree { &wanted } else { &got }), json!(wanted))
    });
}

fn conforms_to_an_independent_client(database: &Database) {
    let server = Server::on(&database.url, &[]);
    printed(python().args(["tests/conformance/run.py", &server.address]), "");
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn sqlite_conforms_to_an_independent_client() {
    conforms_to_an_independent_client(&Database::sqlite());
}

#[test]
#[ignore = "needs Python and Postgres: run scripts/test"]
fn postgres_conforms_to_an_independent_client() {
    conforms_to_an_independent_client(&Database::postgres());
}

/// The pods are Argo's own, with its real names, owners and containers.
#[test]
fn argos_real_pods_are_one_step_across_their_attempts_and_end_as_argo_saw() {
    use retryd::internals::domain::engines::Identity;
    use retryd::internals::domain::kube::{Pod, View};

    let pods = std::fs::read_to_string("tests/cases/argo-pods.jsonl").unwrap();
    let explained: Value = serde_json::from_str(&printed(retryd().args(["explain", "-o", "json"]), &pods)).unwrap();
    let mut attempts = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (line, answer) in pods.lines().zip(explained["pods"].as_array().unwrap()) {
        let pod = Pod::from_json(&serde_json::from_str(line).unwrap()).unwrap();
        assert_eq!(answer["verdict"] == "SUCCEEDED", pod.status.phase == "Succeeded", "{answer}");
        let identity = Identity::of(&pod).unwrap();
        attempts.entry(identity.node).or_default().extend(identity.attempt);
    }
    assert_eq!(attempts["steps[0].train"], [0, 1, 2, 3, 4, 5]);
    assert_eq!(attempts["loop[0].train(1:us)"], [0, 1, 2, 3]);
}
