//! retryd's patches before a real API server, scheduler and eviction controller.

use crate::support::lab::Lab;
use crate::support::*;

fn inventory(lab: &Lab) -> Value {
    json!({"inventory": {"hosts": [lab.get("nodes").to_string()]}})
}

/// Fails a step again and again, and returns the hosts that the scheduler chose.
fn hosts_of_attempts(lab: &Lab, server: &Server, spec: Value, attempts: usize) -> Vec<String> {
    let mut step = server.step();
    let attempt = |_| {
        let name = fresh();
        lab.create(&step.place(&with(template(spec.clone()), json!({"metadata": {"name": name}})), inventory(lab)).0);
        let failed = lab.end(&name, 1);
        step.report(json!({"pod": failed, "policy": {"user_limit": 99}}));
        failed["spec"]["nodeName"].text()
    };
    (0..attempts).map(attempt).collect()
}

/// Each of the three hosts is tried once, and then again in the same order.
#[track_caller]
fn assert_takes_turns(hosts: &[String]) {
    assert!(
        hosts[0] != hosts[1] && hosts[1] != hosts[2] && hosts[0] != hosts[2] && hosts[..3] == hosts[3..],
        "{hosts:?}"
    );
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn no_retry_is_stranded_rejected_or_needlessly_repeated() {
    let (lab, server) = (Lab::up(), Server::new(&[]));
    for (name, zone) in [("h1", "a"), ("h2", "a"), ("h3", "b")] {
        lab.add_host(name, json!({"group": "plain", "zone": zone}));
    }
    let long_name = format!("ip-10-0-0-1.{}example.com", "sub.".repeat(14));
    for (name, label) in [(long_name.as_str(), "shared"), ("b.example.com", "shared"), ("c.example.com", "h1")] {
        lab.add_host(name, json!({"group": "odd", HOSTNAME: label}));
    }
    let plain = json!({"nodeSelector": {"group": "plain"}});
    let two_terms = requiring(&[term("zone", "In", &["a"]), term("zone", "In", &["b"])]);
    let likes_h3 = with(
        plain.clone(),
        json!({"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": term("zone", "In", &["b"])}]}}}),
    );
    // Pods that stay on the other two, so that the liked host is also the emptier.
    for host in ["h1", "h2"] {
        let ballast = json!({"nodeName": host, "containers": [{"name": "main", "image": "x", "resources": {"requests": {"cpu": "6"}}}]});
        lab.create(&with(template(ballast), json!({"metadata": {"name": host}})));
    }
    for spec in [plain, two_terms, likes_h3, json!({"nodeSelector": {"group": "odd"}})] {
        (0..3).for_each(|_| assert_takes_turns(&hosts_of_attempts(&lab, &server, spec.clone(), 6)));
    }
    a_tightened_pod_leaves_a_dead_host(&lab, &server);
    the_disruption_budget_blocks_an_eviction(&lab, &server);
}

fn a_tightened_pod_leaves_a_dead_host(lab: &Lab, server: &Server) {
    lab.add_host("doomed", json!({}));
    lab.send(
        "PATCH",
        "nodes/doomed",
        &json!({"spec": {"taints": [{"key": "example.com/team", "effect": "NoExecute"}]}}),
    )
    .unwrap();
    // A RuntimeClass with tolerations makes admission merge the pod's.
    lab.apply(json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "merging"}, "handler": "runc", "scheduling": {"tolerations": [{"key": "other"}]}}));
    let spec = json!({"nodeSelector": {HOSTNAME: "doomed"}, "runtimeClassName": "merging", "tolerations": [{"operator": "Exists"}]});
    let named = |name| with(template(spec.clone()), json!({"metadata": {"name": name}}));
    let policy = json!({"remedies": {"tighten_tolerations": "WHEN_ALWAYS", "leave_dead_host_after": "2s"}});
    lab.create(&server.step().place(&named("tightened"), under(policy, inventory(lab))).0);
    lab.create(&named("untouched"));
    assert_eq!([lab.host_of("tightened"), lab.host_of("untouched")], ["doomed"; 2]);
    let is_evicted = |name| !lab.pod(name)["metadata"]["deletionTimestamp"].is_null();
    assert!(!is_evicted("tightened"));
    lab.send(
        "PATCH",
        "nodes/doomed/status",
        &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
    .unwrap();
    until("the tightened pod is evicted", || is_evicted("tightened"));
    assert!(!is_evicted("untouched"));
    assert_contains!(lab.get("nodes/doomed")["spec"], "node.kubernetes.io/unreachable");
}

fn the_disruption_budget_blocks_an_eviction(lab: &Lab, server: &Server) {
    let mut step = server.step();
    for report in [ended("gone-1", "ScaleDown"), ended("gone-2", "ScaleDown")] {
        step.report(report);
    }
    let (pod, answer) = step.place(&template(json!({})), inventory(lab));
    lab.apply(answer["pod_disruption_budget"].to_string().replace(".0", ""));
    lab.create(&pod);
    lab.host_of("step");
    lab.send("PATCH", "namespaces/default/pods/step/status", &json!({"status": {"phase": "Running"}})).unwrap();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "step"}});
    until("the budget is computed", || {
        !lab.get("/apis/policy/v1/namespaces/default/poddisruptionbudgets")["items"][0]["status"]["observedGeneration"]
            .is_null()
    });
    assert_contains!(
        lab.send("POST", "namespaces/default/pods/step/eviction", &eviction).unwrap_err().to_string(),
        "disruption budget"
    );
}
