//! What the watcher learns, and the little that it writes.

use super::rig::{Rig, history, own_pod};
use crate::support::*;

const POLICIES: &str = "policies: {impatient: {grace: {unschedulable: 2s}}}";

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_watcher_records_what_happens_to_pods() {
    let (mut rig, policies) = (Rig::up(&["watch.deleteStrandedPods=true"]), File::new(POLICIES));
    let flags = ["--policies", &policies.path];
    // These end before any watcher runs, and their names sort against their age.
    for (name, code) in [("early-b", 1), ("early-a", 0)] {
        let created = rig.lab.create(&own_pod("early", name))["metadata"]["creationTimestamp"].text();
        rig.lab.end(name, code);
        until("the second has passed", || {
            !jiff::Timestamp::now().to_string().starts_with(created.trim_end_matches('Z'))
        });
    }
    let (server, _second) = (rig.serve(&flags), rig.serve(&flags));
    rig.register(&server, &rig.certificates);
    let recorded = |workflow: &str, field: &str| {
        column(
            &eventually("it is recorded", || Some(history(&server, workflow)).filter(|all| *all != json!([]))),
            field,
        )
    };

    // This one is failed by the real garbage collector, about a minute after its host has gone.
    rig.lab.add_host("brief", json!({}));
    rig.lab.create(&with(own_pod("orphaned", "orphaned"), json!({"spec": {"nodeName": "brief"}})));
    until("the host is in the inventory", || server.call("ListHosts", json!({})).to_string().contains("brief"));
    rig.lab.send("DELETE", "nodes/brief", &json!({})).unwrap();
    until("the host has left the inventory", || server.call("GetReport", json!({}))["report"]["host_removals"] == 1);

    for name in ["passed", "failed", "deleted"] {
        rig.lab.create(&own_pod(name, name));
    }
    rig.lab.end("passed", 0);
    rig.lab.end("failed", 1);
    rig.lab.host_of("deleted");
    rig.lab.delete("deleted");
    assert_eq!(
        [recorded("passed", "verdict"), recorded("failed", "cause"), recorded("deleted", "cause")],
        [json!(["VERDICT_SUCCEEDED"]), json!(["CAUSE_APP_ERROR"]), json!(["CAUSE_POD_DELETED"])]
    );
    until("the Event is written", || !rig.events("failed").is_empty());

    a_stranded_pod_is_reported_and_deleted_only_when_allowed(&rig, &server, &flags);
    assert_eq!(recorded("orphaned", "cause"), json!(["CAUSE_HOST_LOST"]));
    assert_eq!(recorded("early", "pod_name"), json!(["early-b", "early-a"]));
    volumes_and_pools_join_the_inventory(&rig, &server);

    rig.lab.create(&own_pod("later", "later"));
    rig.lab.restart_api_server();
    rig.lab.end("later", 1);
    assert_eq!(recorded("later", "cause"), json!(["CAUSE_APP_ERROR"]));
    assert_eq!(
        rig.events("failed"),
        ["APP_ERROR, a USER fault. Container main exited with code 1. Read the container's log."]
    );
    assert!(rig.events("passed").is_empty() && history(&server, "failed").as_array().unwrap().len() == 1);
}

fn a_stranded_pod_is_reported_and_deleted_only_when_allowed(rig: &Rig, server: &Server, flags: &[&str]) {
    let large = json!({"containers": [{"name": "main", "image": "x", "resources": {"requests": {"cpu": "6"}}}]});
    let fill = |host: &str| {
        let resident = template(with(large.clone(), json!({"nodeName": host})));
        rig.lab.create(&with(resident, json!({"metadata": {"name": host}})));
    };
    fill("h2");
    fill("h3");
    let attempt = |name| {
        rig.lab.create(&with(
            own_pod("stranded", name),
            json!({"metadata": {"annotations": {"retryd/policy": "impatient"}}, "spec": large}),
        ))
    };
    attempt("first");
    assert_eq!(rig.lab.end("first", 1)["spec"]["nodeName"], "h1");
    // The race, made certain: h2 has room when the retry is patched, and none when it is created.
    rig.lab.delete("h2");
    let retry = with(
        own_pod("stranded", "second"),
        json!({"metadata": {"annotations": {"retryd/policy": "impatient"}}, "spec": large}),
    );
    let patched = eventually("h2 is seen to have room", || {
        Some(rig.dry_run(&retry)).filter(|pod| pod["spec"]["affinity"]["nodeAffinity"][REQUIRED].is_object())
    });
    fill("h2");
    printed(&mut rig.lab.kubectl("label namespace default retryd/webhook-"), "");
    until("the webhook is not called", || rig.dry_run(&retry)["spec"]["affinity"].is_null());
    rig.lab.create(&with(
        retry,
        json!({"metadata": {"annotations": patched["metadata"]["annotations"]}, "spec": patched["spec"]}),
    ));
    printed(&mut rig.lab.kubectl("label namespace default retryd/webhook=enabled"), "");
    assert_contains!(eventually("the Event is written", || rig.events("second").pop()), "--delete-stranded-pods");
    assert_eq!(column(&history(server, "stranded"), "cause"), json!(["CAUSE_APP_ERROR"]));

    let _deleter = rig.serve(&[flags, &["--delete-stranded-pods"]].concat());
    until("the pod is deleted", || rig.lab.send("GET", "namespaces/default/pods/second", &json!({})).is_err());
    attempt("third");
    assert_eq!(rig.lab.host_of("third"), "h1");
    until("both are recorded", || history(server, "stranded").as_array().unwrap().len() == 2);
    assert_eq!(column(&history(server, "stranded"), "cause"), json!(["CAUSE_APP_ERROR", "CAUSE_UNSCHEDULABLE"]));
}

fn volumes_and_pools_join_the_inventory(rig: &Rig, server: &Server) {
    let sized = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/data"}});
    let volume =
        with(sized, json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term(HOSTNAME, "In", &["h2"])]}}}));
    rig.lab.send("POST", "persistentvolumes", &json!({"metadata": {"name": "disk"}, "spec": volume})).unwrap();
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk"});
    rig.lab
        .send(
            "POST",
            "namespaces/default/persistentvolumeclaims",
            &json!({"metadata": {"name": "data"}, "spec": claim}),
        )
        .unwrap();
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let definition = json!({"group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"}, "versions": [version]});
    rig.lab.apply(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "nodepools.karpenter.sh"}, "spec": definition}));
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "batch"}});
    until("the pool is created", || rig.lab.send("POST", "/apis/karpenter.sh/v1/nodepools", &pool).is_ok());
    until("both are in the inventory", || {
        let answer = server.call(
            "ExplainPlacement",
            json!({"pod": template(json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}))}),
        );
        json!([column(&answer["hosts"], "feasible"), column(&answer["pools"], "name")])
            == json!([[false, true, false], ["batch"]])
    });
}
