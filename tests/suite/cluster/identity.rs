//! Which step a pod belongs to, for each engine.

use retryd::internals::domain::engines::Identity;
use retryd::internals::domain::kube::{Pod, View};

use crate::support::*;

#[test]
fn each_engines_pods_are_recognised_and_doubtful_ones_are_not() {
    let owned = |api: &str, kind: &str, more| {
        with(json!({"ownerReferences": [{"apiVersion": api, "kind": kind, "name": "owner", "uid": "uid"}]}), more)
    };
    let argo = |name: &str| {
        owned("argoproj.io/v1alpha1", "Workflow", json!({"annotations": {"workflows.argoproj.io/node-name": name}}))
    };
    let flyte = |name: &str| owned("flyte.lyft.com/v1alpha1", "flyteworkflow", json!({"name": name}));
    let airflow = |marker: &str| json!({"labels": {marker: "True", "dag_id": "d", "run_id": "r", "task_id": "t", "map_index": "2", "try_number": "3"}});
    let index = json!({"annotations": {"batch.kubernetes.io/job-completion-index": "4", "batch.kubernetes.io/job-index-failure-count": "1"}});
    let shard = |name: &str, id: &str| with(flyte(name), json!({"labels": {"node-id": id}}));
    let of_job = |name: &str, marks: Value| {
        with(
            json!({"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": fresh()}]}),
            marks,
        )
    };
    let metaflow = json!({"annotations": {"metaflow/flow_name": "F", "metaflow/run_id": "7", "metaflow/step_name": "fit", "metaflow/task_id": "12", "metaflow/attempt": "1"}});
    let dagster = json!({"labels": {"dagster/run-id": "r-123", "dagster/op": "fit"}});
    let hash = "0123456789abcdef0123456789abcdef";
    let spark =
        |role: &str| owned("sparkoperator.k8s.io/v1beta2", "SparkApplication", json!({"labels": {"spark-role": role}}));
    let labelled = |labels: Value| json!({"labels": labels});
    let training = labelled(json!({"training.kubeflow.org/job-name": "fit"}));
    for (metadata, wanted) in [
        (shard("run-n0-0-3", "n0"), json!(["uid", "run-n0-0-3", 0])),
        (shard("run-n0-0-3-1", "n0"), json!(["uid", "run-n0-0-3", 1])),
        (shard("run-n0-0-n3-1", "n3"), json!(["uid", "run-n0-0-n3", 1])),
        (shard("run-fold-2-1", "fold-2"), json!(["uid", "run-fold-2", 1])),
        (shard("fa1b2c3d-3", "n0"), json!(["uid", "fa1b2c3d-3", 0])),
        (shard("fa1b2c3d-3-1", "n0"), json!(["uid", "fa1b2c3d-3", 1])),
        (of_job("t-1a2b", metaflow), json!(["F/7", "fit/12", 1])),
        (
            of_job(&format!("dagster-step-{hash}"), dagster.clone()),
            json!(["r-123", format!("fit/dagster-step-{hash}"), 0]),
        ),
        (of_job(&format!("dagster-step-{hash}-2"), dagster), json!(["r-123", format!("fit/dagster-step-{hash}"), 2])),
        (of_job("dagster-run-r-123", json!({"labels": {"dagster/run-id": "r-123"}})), json!(["r-123", "run", 0])),
        (of_job("calm-owl-x7", json!({"labels": {"prefect.io/flow-run-id": "r"}})), json!(["r", "flow", null])),
        (spark("driver"), json!(["uid", "driver", null])),
        (spark("executor"), json!(null)),
        (argo("wf.train(3:eu)(2)"), json!(["uid", "wf.train(3:eu)", 2])),
        (argo("wf(1).train(0)"), json!(["uid", "wf.train", null])),
        (flyte("run-n0-1"), json!(["uid", "run-n0", 1])),
        (
            owned(
                "flyte.org/v1",
                "TaskAction",
                json!({"labels": {"flyte.org/run": "r", "flyte.org/project": "p", "flyte.org/domain": "d"}}),
            ),
            json!(["p/d/r", "uid", null]),
        ),
        (owned("batch/v1", "Job", json!({})), json!(["uid", "owner", null])),
        (owned("batch/v1", "Job", index), json!(["uid", "owner[4]", 1])),
        (
            owned(
                "tekton.dev/v1",
                "TaskRun",
                json!({"name": "t-pod-retry2", "labels": {"tekton.dev/pipelineRunUID": "run"}}),
            ),
            json!(["run", "uid", 2]),
        ),
        (airflow("kubernetes_executor"), json!(["d/r", "t[2]", 2])),
        (airflow("kubernetes_pod_operator"), json!(["d/r", "t[2]/operator", 2])),
        (
            json!({"annotations": {"retryd/workflow": "build/7", "retryd/node": "agent"}}),
            json!(["build/7", "agent", null]),
        ),
        (flyte("fa1b2c3d"), json!(null)),
        (with(shard("fa1b2c3d", "n0"), json!({"labels": {"task-name": "train"}})), json!(["uid", "n0/train", null])),
        (owned("batch/v1", "Job", json!({"labels": {"retryd/workflow": "w"}})), json!(null)),
        (owned("batch/v1", "Job", json!({"annotations": {"retryd/ignore": "true"}})), json!(null)),
        (owned("batch.volcano.sh/v1alpha1", "Job", json!({})), json!(["uid", "gang", null])),
        (
            of_job(
                "j",
                labelled(json!({"jobset.sigs.k8s.io/jobset-uid": "set", "jobset.sigs.k8s.io/restart-attempt": "2"})),
            ),
            json!(["set", "gang", 2]),
        ),
        (owned("kubeflow.org/v1", "PyTorchJob", training.clone()), json!(["uid", "gang", null])),
        (owned("kubeflow.org/v2beta1", "MPIJob", training.clone()), json!(["fit", "gang", null])),
        (of_job("fit-launcher", training), json!(["fit", "gang", null])),
        (labelled(json!({"leaderworkerset.sigs.k8s.io/group-key": "9f"})), json!(["9f", "gang", null])),
        (labelled(json!({"kueue.x-k8s.io/pod-group-name": "group"})), json!(["group", "gang", null])),
        (labelled(json!({"ray.io/cluster": "tune-x7k2q", "ray.io/node-type": "head"})), json!(["tune", "gang", null])),
        (of_job("j", labelled(json!({"retryd/gang": "own", "retryd/attempt": "1"}))), json!(["own", "gang", 1])),
        (with(argo("wf.a"), labelled(json!({"kueue.x-k8s.io/pod-group-name": "group"}))), json!(["uid", "wf.a", null])),
        (json!({"annotations": {"scheduling.k8s.io/group-name": "podgroup-9f"}}), json!(null)),
    ] {
        let identity = Identity::of(&Pod::from_json(&json!({"metadata": metadata})).unwrap());
        assert_eq!(
            json!(identity.map(|identity| (identity.workflow, identity.node, identity.attempt))),
            wanted,
            "{metadata}"
        );
    }
}
