//! Karpenter's real controller, which `scripts/karpenter-scenario` is given, with its provider that makes Nodes without
//! machines. The test plays the kubelets.

use std::sync::atomic::{AtomicBool, Ordering};

use super::rig::{Rig, history, own_pod};
use crate::support::lab::{Background, Lab};
use crate::support::*;

const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const CAPACITY: &str = "karpenter.sh/capacity-type";
const HOST_LABEL: &str = "example.com/host";
const STARTING: &str = "example.com/starting";

/// Runs the scenario on a cluster whose only hosts are Karpenter's, with two replicas of retryd.
fn with_karpenter(scenario: impl FnOnce(&Lab, &Server) + Send) {
    let setting = |name: &str| std::env::var(name).expect("run scripts/karpenter-scenario");
    let rig = Rig::up(&[]);
    let lab = &rig.lab;
    printed(&mut lab.kubectl("delete nodes --all"), "");
    printed(lab.kubectl("create -f").arg(setting("KARPENTER_CRDS")), "");
    lab.await_definitions();
    lab.apply(
        json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}),
    );
    let mut controller = Command::new(setting("KARPENTER_CONTROLLER"));
    controller.args(["--disable-leader-election", "--log-level=error", "--log-output-paths=/dev/null"]);
    let _controller = Background(controller.env("KUBECONFIG", lab.kubeconfig()).spawn().unwrap());

    let policies = json!({"policies": {
        "labelled": {"placement": {"host_label": HOST_LABEL}},
        "protected": {"remedies": {"protect_from_eviction": "always"}},
        "steady": {"remedies": {"leave_spot_after": 1}},
    }});
    let policies = File::new(policies.to_string());
    let replicas = [(); 2].map(|()| rig.serve(&["--policies", &policies.path]));
    rig.register(&replicas[0], &rig.certificates);

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                bring_up_new_hosts(lab);
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
        });
        let outcome = scope.spawn(|| scenario(lab, &replicas[1])).join();
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

/// As their kubelets, and the agents that startup taints wait for, would. A write that fails is made again next time.
fn bring_up_new_hosts(lab: &Lab) {
    for host in lab.get("nodes")["items"].as_array().unwrap() {
        let path = format!("nodes/{}", host["metadata"]["name"].text());
        if host["status"]["conditions"].is_null() {
            let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady"});
            _ = lab.send("PATCH", &format!("{path}/status"), &json!({"status": {"conditions": [ready]}}));
        }
        let taints = host["spec"]["taints"].as_array().cloned().unwrap_or_default();
        let (starting, others): (Vec<_>, Vec<_>) = taints.into_iter().partition(|taint| taint["key"] == STARTING);
        if !starting.is_empty() {
            let version = json!({"resourceVersion": host["metadata"]["resourceVersion"]});
            _ = lab.send("PATCH", &path, &json!({"metadata": version, "spec": {"taints": others}}));
        }
    }
}

fn with_its_class(pool: Value) -> Value {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    with(pool, json!({"spec": {"template": {"spec": {"nodeClassRef": class}}}}))
}

fn add_pool(lab: &Lab, name: &str, requirements: Value, consolidate_after: &str) {
    let spec = json!({"template": {"spec": {"requirements": requirements}}, "disruption": {"consolidateAfter": consolidate_after, "budgets": [{"nodes": "100%"}]}});
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec});
    lab.send("POST", POOLS, &with_its_class(pool)).unwrap();
}

/// Creates a pod of the workflow that is named as its pool.
fn submit(lab: &Lab, pool: &str, name: &str, cpu: &str, labels: Value) -> Value {
    let main = json!({"name": "main", "image": "x", "resources": {"requests": {"cpu": cpu}}});
    let spec = json!({"nodeSelector": {"karpenter.sh/nodepool": pool}, "containers": [main]});
    lab.create(&with(own_pod(pool, name), json!({"metadata": {"labels": labels}, "spec": spec})))
}

fn shut_down(lab: &Lab, pod: &str) {
    let why = json!({"status": {"reason": "Terminated", "message": "Pod was terminated in response to imminent node shutdown."}});
    lab.send("PATCH", &format!("namespaces/default/pods/{pod}/status"), &with(Lab::ending(143, "Error"), why)).unwrap();
}

#[test]
#[ignore = "needs Karpenter's controller: run scripts/karpenter-scenario"]
fn a_steered_retry_gets_a_new_host() {
    with_karpenter(|lab, server| {
        // The webhook only prefers other hosts while none has room, so here a neighbour takes the tried one.
        let by_label = json!([{"key": HOST_LABEL, "operator": "Exists"}]);
        for (pool, requirements, labels) in
            [("plain", json!([]), json!({})), ("labelled", by_label.clone(), json!({"retryd/policy": "labelled"}))]
        {
            let [first, neighbour, retry] = ["first", "neighbour", "retry"].map(|role| format!("{pool}-{role}"));
            add_pool(lab, pool, requirements, "Never");
            submit(lab, pool, &first, "600m", labels.clone());
            let tried = lab.host_of(&first);
            shut_down(lab, &first);
            submit(lab, pool, &neighbour, "600m", json!({"retryd/ignore": "true"}));
            assert_eq!(lab.host_of(&neighbour), tried);
            let steered = submit(lab, pool, &retry, "600m", labels);
            assert_contains!(steered["spec"]["affinity"].to_string(), "preferredDuringScheduling");
            assert_ne!(lab.host_of(&retry), tried);
        }

        // For an engine that asks, the label excludes tried hosts that have room.
        add_pool(lab, "asking", by_label, "Never");
        let mut step = server.step_at(json!({"namespace": "default"}));
        let policy = json!({"policy": {"name": "labelled"}});
        let hosts = ["asking-0", "asking-1", "asking-2"].map(|name| {
            let spec = json!({"nodeSelector": {"karpenter.sh/nodepool": "asking"}});
            let (pod, _) = step.place(&with(template(spec), json!({"metadata": {"name": name}})), policy.clone());
            lab.create(&pod);
            let host = lab.host_of(name);
            until("retryd knows the host", || {
                server.call("ExplainPlacement", json!({"pod": template(json!({}))})).to_string().contains(&host)
            });
            shut_down(lab, name);
            step.report(with(policy.clone(), json!({"pod": lab.pod(name)})));
            host
        });
        assert_eq!(std::collections::BTreeSet::from(hosts).len(), 3);
    });
}

#[test]
#[ignore = "needs Karpenter's controller: run scripts/karpenter-scenario"]
fn a_retry_gets_a_steady_host_once_its_spot_host_is_reclaimed() {
    with_karpenter(|lab, _| {
        add_pool(lab, "steady", json!([{"key": CAPACITY, "operator": "In", "values": ["spot", "on-demand"]}]), "Never");
        let capacities = ["steady-0", "steady-1"].map(|name| {
            submit(lab, "steady", name, "600m", json!({"retryd/policy": "steady"}));
            let host = lab.get(&format!("nodes/{}", lab.host_of(name)));
            shut_down(lab, name);
            lab.send("DELETE", &format!("nodes/{}", host["metadata"]["name"].text()), &json!({})).unwrap();
            until("the host is gone", || !lab.get("nodes").to_string().contains(&host["metadata"]["uid"].text()));
            host["metadata"]["labels"][CAPACITY].text()
        });
        assert_eq!(capacities, ["spot", "on-demand"], "{}", lab.pod("steady-1")["spec"]["affinity"]);
    });
}

#[test]
#[ignore = "needs Karpenter's controller: run scripts/karpenter-scenario"]
fn consolidation_spares_a_protected_pod_and_drains_another() {
    with_karpenter(|lab, server| {
        // Each pod is left alone on a host that was made for a larger one. The protected pod's is idle first.
        for (pool, labels) in [("protected", json!({"retryd/policy": "protected"})), ("exposed", json!({}))] {
            add_pool(lab, pool, json!([{"key": CAPACITY, "operator": "In", "values": ["on-demand"]}]), "0s");
            submit(lab, pool, "large", "6", json!({"retryd/ignore": "true"}));
            let host = lab.host_of("large");
            submit(lab, pool, pool, "500m", labels);
            assert_eq!(lab.host_of(pool), host);
            let running = json!({"status": {"phase": "Running"}});
            lab.send("PATCH", &format!("namespaces/default/pods/{pool}/status"), &running).unwrap();
            lab.delete("large");
        }
        until("Karpenter evicts", || lab.pod("exposed")["metadata"]["deletionTimestamp"].is_string());
        lab.end("exposed", 143);
        lab.delete("exposed");
        let attempt = eventually("it is recorded", || history(server, "exposed").get(0).cloned());
        assert_eq!([&attempt["cause"], &attempt["fault"]], ["CAUSE_DRAINED", "FAULT_SYSTEM"]);

        let host = lab.host_of("protected");
        until("Karpenter says why it leaves that host", || {
            let events = lab.get(&format!("events?fieldSelector=involvedObject.name={host},reason=DisruptionBlocked"));
            events.to_string().contains("do-not-disrupt")
        });
        assert!(lab.pod("protected")["metadata"]["deletionTimestamp"].is_null());
    });
}

/// Its pod and pool, with a name and a taint that keep other cases' pods away, and in zones that the provider has.
fn kept_apart(case: &Value, number: usize) -> (Value, Value) {
    let text = case.to_string().replace("\"batch\"", &format!("\"batch-{number}\"")).replace("\"zone-", "\"test-zone-");
    let mut case: Value = serde_json::from_str(&text).unwrap();
    let (mut pod, mut pool) = (case["pod"].take(), with_its_class(case["pool"].take()));
    let taint = json!({"key": "example.com/case", "value": number.to_string(), "effect": "NoSchedule"});
    let spec = &mut pool["spec"]["template"]["spec"];
    spec["startupTaints"].as_array_mut().into_iter().flatten().for_each(|taint| taint["key"] = json!(STARTING));
    for list in [&mut spec["taints"], &mut pod["spec"]["tolerations"]] {
        *list = list.as_array().into_iter().flatten().chain([&taint]).cloned().collect();
    }
    pod["metadata"]["name"] = case["name"].take();
    (pod, pool)
}

#[test]
#[ignore = "needs Karpenter's controller: run scripts/karpenter-scenario"]
fn a_pool_is_said_to_serve_a_pod_if_karpenter_gets_it_scheduled() {
    let text = std::fs::read_to_string("tests/cases/requirements.jsonl").unwrap();
    let cases = text.lines().enumerate().map(|(number, line)| kept_apart(&serde_json::from_str(line).unwrap(), number));
    // A pod that tolerates everything goes first, while no other pool exists.
    let tolerates_all =
        |pod: &Value| pod["spec"]["tolerations"].as_array().unwrap().iter().any(|one| one["key"].is_null());
    let (alone, together): (Vec<_>, Vec<_>) = cases.partition(|(pod, _)| tolerates_all(pod));
    assert!(alone.len() == 1 && together.len() >= 80);

    with_karpenter(|lab, server| {
        let mut disagreements = Vec::new();
        for cases in [alone, together] {
            cases.iter().for_each(|(_, pool)| _ = lab.send("POST", POOLS, pool).unwrap());
            printed(&mut lab.kubectl("wait --for=condition=Ready nodepools --all --timeout=90s"), "");
            cases.iter().for_each(|(pod, _)| _ = lab.create(pod));
            let submitted = Instant::now();
            for (pod, pool) in &cases {
                let name = pod["metadata"]["name"].text();
                let is_served = eventually(&format!("{name} is scheduled or refused"), || {
                    let selector = format!("involvedObject.name={name},source=karpenter,reason=FailedScheduling");
                    let is_refused = lab.get(&format!("events?fieldSelector={selector}"))["items"] != json!([]);
                    let is_bound = lab.pod(&name)["spec"]["nodeName"].is_string();
                    // Karpenter says nothing of a pod that opts out of its pools.
                    let is_ignored = submitted.elapsed() > Duration::from_secs(75);
                    (is_bound || is_refused || is_ignored).then_some(is_bound)
                });
                let pool = lab.get(&format!("{POOLS}/{}", pool["metadata"]["name"].text()));
                let answer = server.call("ExplainPlacement", json!({"pod": pod, "inventory": {"pools": [pool]}}));
                if answer["pools"][0]["provisionable"] != is_served {
                    disagreements.push(format!("{name}: served is {is_served}, but {}", answer["pools"][0]));
                }
            }
        }
        assert!(disagreements.is_empty(), "{disagreements:#?}");
    });
}
