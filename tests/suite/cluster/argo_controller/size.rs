//! What retry nodes add to a large workflow, which must fit in a megabyte once it is compressed.

use super::kubelet::{End, Kubelet};
use super::*;

const STEPS: usize = 2000;

#[test]
#[ignore = "needs Argo: run scripts/argo-scenario"]
fn retry_nodes_take_no_more_room_than_the_bound_on_loops_assumes() {
    let cluster = Cluster::up(json!({}));
    for number in 0..20 {
        cluster.rig.lab.add_host(&format!("more-{number}"), json!({}));
    }
    let [with, plain] = [WITH, PLAIN].map(|namespace| {
        let all =
            json!({"name": "all", "steps": [[{"name": "a", "template": "step", "withSequence": {"count": STEPS}}]]});
        let metadata = json!({"name": "wide", "labels": {"retryd/rerun": "always"}});
        let object = json!({"metadata": metadata, "spec": {"templates": [all, step("step")]}});
        let workflow = Workflow::submit(&cluster.rig.lab, namespace, object);
        let phase = patiently("it ends", || {
            workflow.new_pods().into_iter().for_each(|pod| _ = Kubelet { workflow: &workflow, pod }.end(End::Passes));
            std::thread::sleep(Duration::from_secs(2));
            Workflow::ending(&workflow.get())
        });
        assert_eq!(phase, "Succeeded");
        let nodes =
            serde_json::from_str::<Value>(&workflow.argo("get --output=json")).unwrap()["status"]["nodes"].to_string();
        let compressed = printed(Command::new("sh").args(["-c", "gzip | base64 -w0"]), &nodes).len();
        println!("{namespace}: the nodes take {} bytes, and {compressed} compressed", nodes.len());
        compressed
    });
    assert!(with > plain && (with - plain) / STEPS < 100, "{with} against {plain}");
}
