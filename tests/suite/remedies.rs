//! Changes to a pod beyond its host.

use crate::support::*;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn sized(resources: Value) -> Value {
    json!({"containers": [{"name": "sidecar", "resources": {"requests": {"memory": "2Gi"}}}, {"name": "main", "resources": resources}]})
}

#[test]
fn a_blanket_toleration_is_warned_about_even_when_it_stays() {
    let (pod, answer) =
        Server::new(&[]).step().place(&template(json!({"tolerations": [{"operator": "Exists"}]})), json!({}));
    assert_eq!(pod["spec"]["tolerations"], json!([{"operator": "Exists"}]));
    assert_contains!(answer["warnings"], "never be evicted from a dead host");
}

#[test]
fn tightening_keeps_a_shorter_limit() {
    let short = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10});
    let always = json!({"policy": {"remedies": {"tighten_tolerations": "WHEN_ALWAYS"}}});
    let pod = Server::new(&[]).step().place(&template(json!({"tolerations": [short]})), always).0;
    assert_eq!(column(&pod["spec"]["tolerations"], "tolerationSeconds"), json!([120, 10]));
}

#[test]
fn a_users_wish_to_be_evictable_is_respected() {
    let pod = with(template(json!({})), json!({"metadata": {"annotations": {SAFE_TO_EVICT: "true"}}}));
    assert_eq!(
        Server::new(&[])
            .step()
            .place(&pod, json!({"policy": {"remedies": {"protect_from_eviction": "WHEN_ALWAYS"}}}))
            .0,
        pod
    );
}

#[test]
fn protection_that_did_not_hold_is_said_and_brings_a_budget() {
    let server = Server::new(&[]);
    let mut step = server.step();
    step.report(ended("h1", "EvictionByEvictionAPI"));
    let (protected, answer) = step.place(&template(json!({})), json!({}));
    assert!(answer["pod_disruption_budget"].is_null());
    assert_contains!(answer["explanation"], "mitigation");
    let lost =
        with(protected, json!({"spec": {"nodeName": "h2"}, "status": {"phase": "Failed", "reason": "NodeLost"}}));
    assert_contains!(step.report(json!({"pod": lost}))["explanation"], "protection did not hold");
    let (pod, answer) = step.place(&template(json!({})), json!({}));
    assert_eq!(answer["pod_disruption_budget"]["spec"]["selector"]["matchLabels"], pod["metadata"]["labels"]);
    assert_contains!(answer["explanation"], "at the cost of stalling upgrades");
}

#[test]
fn memory_grows_for_the_killed_container_up_to_what_a_host_or_pool_can_hold() {
    let (server, spec) =
        (Server::new(&[]), sized(json!({"requests": {"memory": "20Gi"}, "limits": {"memory": "20Gi"}})));
    let mut step = server.step();
    step.report(json!({"pod": with(exited("h1", 137, "OOMKilled"), json!({"spec": spec}))}));
    let pool = |limit| json!({"pools": [{"metadata": {"name": "p"}, "spec": {"limits": {"memory": limit}}}]});
    let pressed = json!({"hosts": [with(host("h1", json!({})), json!({"spec": {"taints": [{"key": "pressure", "effect": "NoSchedule"}]}}))]});
    for (inventory, size) in [
        (json!(null), "40Gi"),
        (hosts(&["h1"]), "30Gi"),
        (pressed, "30Gi"),
        (pool("1Ti"), "40Gi"),
        (pool("36Gi"), "34Gi"),
    ] {
        let pod = step
            .place(&template(spec.clone()), json!({"inventory": inventory, "policy": {"remedies": {"memory": {}}}}))
            .0;
        assert_eq!(
            pod["spec"]["containers"],
            sized(json!({"requests": {"memory": size}, "limits": {"memory": size}}))["containers"]
        );
    }
}

#[test]
fn spot_is_left_with_the_clusters_own_label_and_only_if_a_steady_host_fits() {
    let server = Server::new(&[]);
    let label = "eks.amazonaws.com/capacityType";
    let all =
        [("s1", "SPOT"), ("s2", "SPOT"), ("steady", "ON_DEMAND")].map(|(name, kind)| host(name, json!({label: kind})));
    let mut step = server.step();
    step.report(ended("s1", "Terminated"));
    let affinity = |hosts: &[Value]| {
        let policy = json!({"placement": {"mode": "PLACEMENT_MODE_OFF"}, "remedies": {"leave_spot_after": 1}});
        step.place(&template(json!({})), json!({"inventory": {"hosts": hosts}, "policy": policy})).0["spec"]["affinity"]
            .take()
    };
    let steady = term(label, "NotIn", &["SPOT"]);
    assert_eq!(affinity(&all), requiring(std::slice::from_ref(&steady))["affinity"]);
    assert_eq!(affinity(&all[..2]), json!({"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": steady}]}}));
}
