//! A gang's restart and a host's quarantine, on the real control plane. The pods are shaped like a JobSet's.

use super::rig::Rig;
use crate::gangs::{ECC, TIMEOUT};
use crate::support::lab::Lab;
use crate::support::*;

/// A member takes a whole host.
pub fn member_spec() -> Value {
    let main = json!({"name": "main", "image": "example.com/train:1", "resources": {"requests": {"cpu": "8"}}});
    template(json!({"containers": [main]}))["spec"].take()
}

pub fn end_with(lab: &Lab, pod: &str, message: &str) -> Value {
    let mut ending = Lab::ending(1, "Error");
    ending["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = message.into();
    lab.send("PATCH", &format!("namespaces/default/pods/{pod}/status"), &ending).unwrap()
}

/// The hosts that a pod must not run on.
pub fn excluded(pod: &Value) -> &Value {
    &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"]
}

pub fn history(server: &Server, workflow: &str) -> Value {
    server.step_at(json!({"namespace": "default", "workflow": workflow, "node": "gang"})).history()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_restart_avoids_the_guilty_host_and_a_quarantine_is_handed_over() {
    let rig = Rig::up(&["watch.maxNodeConditions=1"]);
    rig.lab.add_host("h4", json!({}));
    let server = rig.serve(&["--max-node-conditions=1"]);
    rig.register(&server, &rig.certificates);
    a_restart_avoids_the_guilty_host(&rig.lab, &server);
    a_quarantine_is_handed_over(&rig.lab, &server);
}

fn a_restart_avoids_the_guilty_host(lab: &Lab, server: &Server) {
    let create = |restart: u32, rank: u32| {
        let labels = json!({
            "jobset.sigs.k8s.io/jobset-uid": "pretrain",
            "jobset.sigs.k8s.io/restart-attempt": restart.to_string(),
            "batch.kubernetes.io/job-completion-index": rank.to_string(),
        });
        let name = format!("pretrain-{restart}-{rank}");
        let pod = lab.create(&json!({"metadata": {"name": name, "labels": labels}, "spec": member_spec()}));
        (lab.host_of(&name), name, pod)
    };
    let first = [0, 1, 2].map(|rank| create(0, rank));
    for ((_, name, _), message) in first.iter().zip([TIMEOUT, ECC, TIMEOUT]) {
        end_with(lab, name, message);
    }
    first.iter().for_each(|(_, name, _)| lab.delete(name));
    let guilty = &first[1].0;
    for (host, _, pod) in [0, 1, 2].map(|rank| create(1, rank)) {
        assert_eq!((excluded(&pod), host == *guilty), (&json!([guilty]), false));
    }
    until("it is recorded", || history(server, "pretrain") != json!([]));
    let attempts = history(server, "pretrain");
    assert_eq!(
        json!([column(&attempts, "fault"), column(&attempts, "guilty_hosts")]),
        json!([["FAULT_SYSTEM"], [[guilty]]])
    );
}

fn a_quarantine_is_handed_over(lab: &Lab, server: &Server) {
    let described = |host: &str| printed(&mut lab.kubectl(&format!("describe node {host}")), "");
    let condition = |host: &str| {
        let conditions = lab.get(&format!("nodes/{host}"))["status"]["conditions"].take();
        assert_contains!(conditions, "\"Ready\"");
        conditions
            .as_array()
            .unwrap()
            .iter()
            .find(|own| own["type"] == "RetrydQuarantined")
            .map(|own| own["status"].text())
    };
    for host in ["h2", "h1"] {
        server.call("QuarantineHost", json!({"host": host, "reason": "fans"}));
    }
    until("both are announced", || ["h1", "h2"].iter().all(|host| described(host).contains("HostQuarantined")));
    until("the first has the condition", || condition("h2").is_some());
    assert_eq!([condition("h2"), condition("h1")], [Some("True".into()), None]);

    server.call("ReleaseHost", json!({"host": "h2"}));
    until("the second takes its place", || condition("h1").is_some() && described("h2").contains("HostReleased"));
    until("the first loses it", || condition("h2").as_deref() == Some("False"));
}
