//! A step that fails twice in an outage, with and without retryd.

use super::kubelet::{End, Kubelet};
use super::*;

#[test]
#[ignore = "needs Argo's controller: run scripts/argo-scenario"]
fn a_step_is_paid_back_and_held_at_no_cost_until_the_outage_ends() {
    let cluster = Cluster::up(json!({}));
    let server = cluster.server.as_ref().unwrap();
    let spec = json!({"templates": [with(step("load"), json!({"retryStrategy": {"limit": 1}}))]});
    let [own, plain] = [WITH, PLAIN].map(|namespace| {
        Workflow::submit(&cluster.rig.lab, namespace, json!({"metadata": {"name": "etl"}, "spec": spec}))
    });
    let play = |workflow: &Workflow<'_>, end| {
        let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string();
        let pod = patiently("it makes a pod", || workflow.new_pods().into_iter().find(is_bound));
        Kubelet { workflow, pod }.play(end)
    };
    let began = jiff::Timestamp::now();
    [&own, &plain].into_iter().for_each(|workflow| _ = play(workflow, End::Fails));
    server.call("DeclareOutage", json!({"name": "db", "start_time": began}));
    [&own, &plain].into_iter().for_each(|workflow| _ = play(workflow, End::Fails));
    assert_eq!(patiently("the plain one ends", || Workflow::ending(&plain.get())), "Failed");

    patiently("its node says why it waits", || own.get()["status"].to_string().contains("retryd holds").then_some(()));
    std::thread::sleep(Duration::from_secs(10));
    assert_eq!(own.new_pods(), [Value::Null; 0]);
    server.call("EndOutage", json!({"name": "db"}));
    assert_eq!(play(&own, End::Fails)["metadata"]["annotations"]["retryd/attempt-number"], "2");
    play(&own, End::Passes);
    assert_eq!(patiently("it ends", || Workflow::ending(&own.get())), "Succeeded");
}
