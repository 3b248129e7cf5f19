//! What ADAPTIVE requires and what it only prefers.

use crate::support::*;

/// The hard and the soft hosts for a plain pod after failures on `tried`.
fn steered(server: &Server, tried: &[&str], spec: Value, request: Value) -> Value {
    let mut step = server.step();
    tried.iter().for_each(|host| drop(step.report(crash(host))));
    let answer = step.place(&template(spec), request).1;
    json!([answer["excluded_hosts"], answer["avoided_hosts"]])
}

fn feasible(server: &Server, pod: &Value, inventory: &Value) -> Vec<String> {
    let answer = server.call("ExplainPlacement", json!({"pod": pod, "inventory": inventory}));
    answer["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|host| host["feasible"] == true)
        .map(|host| host["name"].text())
        .collect()
}

#[test]
fn the_oldest_tried_host_is_let_back_first() {
    let request = json!({"inventory": hosts(&["h1", "h2", "h3"])});
    assert_eq!(
        steered(&Server::new(&[]), &["h1", "h2", "h3", "h1"], json!({}), request),
        json!([["h1", "h3"], ["h2"]])
    );
}

#[test]
fn a_host_that_is_leaving_is_no_way_out_and_is_closed_to_a_pod_that_tolerates_it() {
    let (server, tolerant) = (Server::new(&[]), json!({"tolerations": [{"operator": "Exists"}]}));
    for spec in [
        json!({"unschedulable": true}),
        json!({"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}),
    ] {
        let inventory = json!({"hosts": [host("h1", json!({})), with(host("h2", json!({})), json!({"spec": spec}))]});
        assert_eq!(
            steered(&server, &["h1"], tolerant.clone(), json!({"inventory": inventory})),
            json!([["h2"], ["h1"]])
        );
    }
}

#[test]
fn constraints_that_cannot_be_decided_make_it_soft() {
    let server = Server::new(&[]);
    for spec in [
        json!({"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": HOSTNAME}]}}}),
        json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}),
        json!({"resourceClaims": [{"name": "gpu"}]}),
        json!({"schedulerName": "volcano"}),
    ] {
        assert_eq!(steered(&server, &["h1"], spec, json!({"inventory": hosts(&["h1", "h2"])})), json!([[], ["h1"]]));
    }
}

#[test]
fn a_volume_that_pins_the_pod_keeps_its_host() {
    let server = Server::new(&[]);
    let claim = json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "default"}, "spec": {"volumeName": "disk"}});
    for (reachable, wanted) in [(&["h1"][..], json!([[], ["h1"]])), (&["h1", "h2"], json!([["h1"], []]))] {
        let volume = json!({"metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term(HOSTNAME, "In", reachable)]}}}});
        let request = json!({"inventory": with(hosts(&["h1", "h2", "h3"]), json!({"volumes": [volume, claim]}))});
        assert_eq!(
            steered(&server, &["h1"], json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}), request),
            wanted
        );
    }
}

#[test]
fn under_karpenter_only_a_label_of_the_operators_is_required() {
    let server = Server::new(&[]);
    let inventory = json!({"hosts": (["k1", "k2"].map(|name| host(name, json!({"karpenter.sh/nodepool": "batch", "example.com/id": name}))))});
    assert_eq!(steered(&server, &["k1"], json!({}), json!({"inventory": inventory})), json!([[], ["k1"]]));
    let request = json!({"inventory": inventory, "policy": {"placement": {"host_label": "example.com/id"}}});
    assert_eq!(steered(&server, &["k1"], json!({}), request.clone()), json!([["k1"], []]));

    // The last host is excluded only if a pool can create another.
    assert_eq!(steered(&server, &["k1", "k2"], json!({}), request.clone()), json!([["k2"], ["k1"]]));
    let requirements = json!([{"key": "example.com/id", "operator": "Exists"}]);
    let pool = json!({"metadata": {"name": "batch"}, "spec": {"template": {"spec": {"requirements": requirements}}}});
    let with_a_pool = with(request, json!({"inventory": {"pools": [pool]}}));
    assert_eq!(steered(&server, &["k1", "k2"], json!({}), with_a_pool), json!([["k2", "k1"], []]));
}

#[test]
fn under_karpenter_the_wish_for_a_steady_host_is_the_first_preference() {
    let server = Server::new(&[]);
    let spot = host("k1", json!({"karpenter.sh/nodepool": "batch", "karpenter.sh/capacity-type": "spot"}));
    let mut step = server.step();
    step.report(with(ended("k1", "NodeShutdown"), json!({"host": spot})));
    let request = json!({"inventory": {"hosts": [spot]}, "policy": {"remedies": {"leave_spot_after": 1}}});
    let affinity = step.place(&template(json!({})), request).0["spec"]["affinity"]["nodeAffinity"].take();
    let terms = column(&affinity["preferredDuringSchedulingIgnoredDuringExecution"], "preference");
    let keys = [0, 1].map(|place| terms[place]["matchExpressions"][0]["key"].text());
    assert_eq!(keys, ["karpenter.sh/capacity-type", HOSTNAME]);
}

#[test]
fn a_zone_is_left_after_its_failures_unless_it_is_the_last() {
    let server = Server::new(&[]);
    let all = [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b")]
        .map(|(name, zone)| host(name, json!({"topology.kubernetes.io/zone": zone})));
    let mut step = server.step();
    let left = |step: &Step, hosts: &[Value]| {
        let inventory = json!({"hosts": hosts});
        feasible(
            &server,
            &step
                .place(
                    &template(json!({})),
                    json!({"inventory": inventory, "policy": {"placement": {"avoid_domain": {"after": 2}}}}),
                )
                .0,
            &inventory,
        )
    };
    step.report(crash("a1"));
    assert_eq!(left(&step, &all), ["a2", "a3", "b1"]);
    step.report(crash("a2"));
    assert_eq!([left(&step, &all), left(&step, &all[..3])], [["b1"], ["a3"]]);
}

#[test]
fn only_the_chosen_causes_make_a_host_tried() {
    let server = Server::new(&[]);
    let mut step = server.step();
    for report in [crash("h1"), ended("h2", "OutOfcpu")] {
        step.report(report);
    }
    let answer =
        step.place(&template(json!({})), json!({"policy": {"placement": {"avoid_causes": ["CAUSE_HOST_REJECTED"]}}})).1;
    assert_eq!(answer["avoided_hosts"], json!(["h2"]));
}

#[test]
fn a_stale_inventory_is_not_trusted() {
    let database = Database::sqlite();
    let server = Server::on(&database.url, &[]);
    server.call("PutInventory", json!({"inventory": hosts(&["h1", "h2"])}));
    let place = || server.step_at(json!({})).place(&template(json!({})), json!({"tried_hosts": ["h1"]})).1;
    database.execute("UPDATE documents SET confirmed_at = confirmed_at - 16 * 60 * 1000000");
    assert_eq!(place()["excluded_hosts"], json!([]));
    assert_contains!(place()["warnings"], "stale");
    server.call("PutInventory", json!({"inventory": hosts(&["h1", "h2"])}));
    assert_eq!(place()["excluded_hosts"], json!(["h1"]));
}

#[test]
fn taking_back_restores_the_pod_and_keeps_the_users_later_edits() {
    let server = Server::new(&[]);
    let (mut step, clean) = (server.step(), server.step());
    step.report(ended("h1", "NodeNotReady"));
    let spec = with(
        requiring(&[term("zone", "NotIn", &["z"])]),
        json!({"futureField": {"big": 9_007_199_254_740_993_i64}, "tolerations": [{"key": "gpu", "effect": "NoSchedule"}]}),
    );
    let (original, request) = (template(spec), json!({"inventory": hosts(&["h1", "h2"])}));
    let patched = step.place(&original, request.clone()).0;
    assert_eq!(step.place(&patched, request.clone()).1["json_patch"], "[]");
    assert_eq!(clean.place(&patched, request.clone()).0, original);

    let mut edited = patched;
    edited["spec"]["tolerations"].as_array_mut().unwrap().pop();
    edited["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"]
        .as_array_mut()
        .unwrap()
        .remove(0);
    assert_eq!(
        clean.place(&edited, request).0,
        with(original, json!({"spec": {"tolerations": null, "affinity": null}}))
    );
}

#[test]
fn its_own_exclusion_times_out_free_of_charge_under_an_engines_policy() {
    let (server, policy) = (Server::new(&[]), json!({"job": {"backoffLimit": 1}}));
    let mut step = server.step();
    step.report(under(policy.clone(), crash("h1")));
    let pod = step.place(&template(json!({})), under(policy.clone(), json!({"inventory": hosts(&["h1", "h2"])}))).0;
    let stuck = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}]});
    let answer = step.report(under(policy, json!({"pod": with(pod, json!({"status": stuck}))})));
    assert_eq!(
        json!([answer["verdict"], answer["cause"], answer["user_budget"]["failures"]]),
        json!(["VERDICT_RETRY", "CAUSE_UNSCHEDULABLE", 1])
    );
}

#[test]
fn a_request_that_dra_serves_is_not_called_insufficient() {
    let server = Server::new(&[]);
    let pod = template(json!({"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}));
    let class =
        json!({"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "nvidia.com/gpu"}});
    for (classes, wanted) in [(json!([]), false), (json!([class]), true)] {
        let inventory = with(hosts(&["h1"]), json!({"device_classes": classes}));
        let answer = server.call("ExplainPlacement", json!({"pod": pod, "inventory": inventory}));
        assert_eq!(answer["hosts"][0]["feasible"], wanted, "{answer}");
        assert_eq!(answer["warnings"].to_string().contains("DRA"), wanted);
    }
}
