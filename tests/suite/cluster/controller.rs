//! The example controller in Go drives its steps through the whole loop.

use super::rig::Rig;
use crate::support::lab::{Background, Lab};
use crate::support::*;

#[test]
#[ignore = "needs Go and a control plane: run scripts/test"]
fn the_go_example_obeys_retryd_and_goes_on_without_it() {
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("controller");
    printed(Command::new("go").args(["build", "-o"]).arg(&binary).current_dir("examples/controller"), "");
    let rig = Rig::up(&[]);
    let policies = File::new("default: quick\npolicies: {quick: {user_limit: 1, backoff: {initial: 1s, max: 1s}}}");
    let server = rig.serve(&["--policies", &policies.path]);
    let lab = &rig.lab;
    let mut command = Command::new(binary);
    command.env("KUBECONFIG", lab.kubeconfig()).env("RETRYD_ADDRESS", &server.address).stderr(Stdio::null());
    let _controller = Background(command.spawn().unwrap());

    submit(lab, "train", json!({}));
    let refusal = json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}});
    let first = host_once_created(lab, "train-0");
    lab.send("PATCH", "namespaces/default/pods/train-0/status", &refusal).unwrap();
    let second = host_once_created(lab, "train-1");
    lab.end("train-1", 1);
    let third = host_once_created(lab, "train-2");
    assert!(first != second && second != third && first != third);
    lab.delete("train-2");
    host_once_created(lab, "train-3");
    lab.end("train-3", 1);
    assert_eq!(result(lab, "train"), json!({"attempt": 3, "result": "Failed"}));

    lab.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"},
        "spec": {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}}));
    let greedy = json!({"name": "main", "image": "x", "resources": {"limits": {"cpu": "2"}}});
    let refused = template(json!({"containers": [greedy]}));
    until("the limit holds", || lab.send("POST", "namespaces/default/pods?dryRun=All", &refused).is_err());
    // Limits can change, so it gets a second opinion.
    submit(lab, "greedy", json!({"containers": [greedy]}));
    assert_eq!(result(lab, "greedy"), json!({"attempt": 1, "result": "Failed"}));

    drop(server);
    submit(lab, "alone", json!({}));
    for (pod, code) in [("alone-0", 1), ("alone-1", 0)] {
        host_once_created(lab, pod);
        lab.end(pod, code);
    }
    assert_eq!(result(lab, "alone"), json!({"attempt": 1, "result": "Succeeded"}));
}

fn submit(lab: &Lab, name: &str, spec: Value) {
    let step = json!({"metadata": {"name": name}, "template": {"spec": template(spec)["spec"]}});
    lab.send("POST", "namespaces/default/podtemplates", &step).unwrap();
}

fn host_once_created(lab: &Lab, pod: &str) -> String {
    until(pod, || lab.send("GET", &format!("namespaces/default/pods/{pod}"), &json!({})).is_ok());
    lab.host_of(pod)
}

fn result(lab: &Lab, name: &str) -> Value {
    eventually(&format!("{name} ends"), || {
        let step = lab.get(&format!("namespaces/default/podtemplates/{name}"));
        let status: Value =
            serde_json::from_str(step["metadata"]["annotations"]["example.com/status"].as_str()?).ok()?;
        Some(json!({"attempt": status["attempt"], "result": status.get("result")?}))
    })
}
