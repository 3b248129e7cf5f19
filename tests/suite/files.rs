//! `lint`, `explain` and `policy check` on files as people have them. Each in tests/cases/files says what is right.

use crate::support::*;

/// The exit status, and all that was printed.
fn run(arguments: &str, input: impl AsRef<[u8]>) -> (i32, String) {
    let output = run_with(retryd().args(arguments.split(' ')).current_dir("tests/cases/files"), input);
    let printed = output.stdout.text() + &output.stderr.text();
    (output.status.code().unwrap(), printed.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn each_file_gets_the_result_in_its_first_line() {
    let toleration = "[dead-host-toleration]";
    let cases: [(&str, i32, &[&str], &str); 20] = [
        ("explain-entry-point-on-a-broken-mount", 0, &["RETRY", "fault SYSTEM"], "BAD_SPEC"),
        ("explain-evicted-but-exits-zero", 0, &["RETRY", "STORAGE_LIMIT"], "SUCCEEDED"),
        ("explain-job-deadline", 0, &["DEADLINE_EXCEEDED", "fault USER"], "POD_DELETED"),
        ("explain-long-error-loses-its-end", 0, &["IMAGE_PULL", "403 Forbidden"], "Back-off"),
        ("explain-tekton-bookkeeping", 0, &["APP_ERROR"], "StartedAt"),
        (
            "lint-misplaced-backoff-limit",
            1,
            &["spec.backoffLimit [invalid]", "move it to spec.jobTemplate.spec"],
            "0 findings",
        ),
        ("lint-no-pod-template", 1, &["spec.jobTemplate [invalid]", "Kustomize"], "wrong type"),
        ("lint-refused-restart-policy", 1, &["spec.template.spec.restartPolicy [invalid]"], "0 findings"),
        ("explain-nothing-is-wrong", 0, &["WAIT", "main has been in ContainerCreating for 3h", "Events"], "nothing is"),
        ("explain-one-bad-time", 2, &["OUT_OF_MEMORY", "bad: metadata.creationTimestamp: is not a time"], "parse"),
        ("explain-pull-reason-hidden", 0, &["IMAGE_PULL", "unexpected media type"], "Back-off"),
        ("lint-argo-inline-template", 1, &["dag.tasks[0].inline.tolerations", toleration], "[invalid]"),
        ("lint-argo-pod-spec-patch", 1, &["podSpecPatch.tolerations", toleration], "[invalid]"),
        ("lint-argo-valid-expression", 0, &["retryStrategy.expression was not checked"], "[invalid]"),
        ("lint-repeated-key", 2, &["line 7 repeats the key labels", toleration], "DuplicateKeyPolicy"),
        ("lint-same-kind-other-group", 0, &["0 findings in 1 object"], "[invalid]"),
        ("lint-skipped-workload", 1, &["replicatedJobs[0].template.spec.template.spec.tolerations"], "0 findings"),
        ("lint-unrendered-template", 2, &["line 5 holds an unrendered {{ }} template"], "kubectl get"),
        ("lint-yaml-1-1-boolean", 1, &["[boolean-annotation]"], "[invalid]"),
        ("policy-no-break-space", 2, &["line 2 holds a no-break space"], "panic"),
    ];
    assert_eq!(std::fs::read_dir("tests/cases/files").unwrap().count(), cases.len());
    for (name, wanted_status, wanted, unwanted) in cases {
        let text = std::fs::read_to_string(format!("tests/cases/files/{name}.yaml")).unwrap();
        let (status, printed) = run(text.split(" => ").next().unwrap().trim_start_matches("# retryd "), "");
        assert!(status == wanted_status && !printed.contains(unwanted), "{name}: {status}: {printed}");
        for part in wanted {
            assert_contains!(printed, *part);
        }
    }
}

#[test]
fn a_bad_file_in_a_folder_costs_only_itself() {
    let (status, printed) = run("lint . missing.yaml", "");
    assert_eq!((status, printed.matches("[dead-host-toleration]").count()), (2, 4));
    assert_contains!(printed, "cannot open missing.yaml");
    assert_contains!(printed, "Not checked: 3 Event");
}

#[test]
fn pods_are_found_in_other_projects_workloads() {
    let flat = json!({"tolerations": [{"operator": "Exists"}]});
    let pod = json!({"template": template(flat.clone())});
    let steps = json!({"templates": [{"steps": [[{"inline": flat}]]}]});
    for (api, kind, spec, path) in [
        ("kubeflow.org/v1", "PyTorchJob", json!({"pytorchReplicaSpecs": {"Worker": pod}}), "Worker.template.spec"),
        ("ray.io/v1", "RayJob", json!({"rayClusterSpec": {"workerGroupSpecs": [pod]}}), "Specs[0].template.spec"),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", json!({"executor": flat}), "spec.executor"),
        ("tekton.dev/v1", "PipelineRun", json!({"taskRunTemplate": {"podTemplate": flat}}), "podTemplate"),
        ("batch.volcano.sh/v1alpha1", "Job", json!({"tasks": [pod]}), "spec.tasks[0].template.spec"),
        ("argoproj.io/v1alpha1", "Workflow", steps, "steps[0][0].inline"),
        (
            "argoproj.io/v1alpha1",
            "Workflow",
            json!({"podSpecPatch": "tolerations:\n- operator: Exists"}),
            "podSpecPatch",
        ),
    ] {
        let (status, printed) = run("lint -", json!({"apiVersion": api, "kind": kind, "spec": spec}).to_string());
        assert_eq!(status, 1, "{printed}");
        assert_contains!(printed, format!("{path}.tolerations [dead-host-toleration]"));
        assert_contains!(printed, "1 finding in");
    }
}

#[test]
fn lint_finds_markers_in_argos_template_defaults() {
    let defaults = "spec:\n  templateDefaults:\n    retryStrategy: {expression: \"lastRetry.message startsWith '[retryd:retry]'\"}";
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"workflowDefaults": defaults}});
    let (status, printed) = run("lint -", config_map.to_string());
    assert_eq!(status, 1, "{printed}");
    assert_contains!(printed, "data.workflowDefaults.spec.templateDefaults.retryStrategy [markers-in-defaults]");
}

#[test]
fn lint_names_what_it_did_not_check() {
    let strategy = json!({"expression": "{{= lastRetry.exitCode == '1' }}"});
    let selector = json!({"podTemplate": {"nodeSelector": {"pool": "$(params.pool)"}}});
    let objects = json!([
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": {"retryStrategy": strategy}},
        {"apiVersion": "tekton.dev/v1", "kind": "TaskRun", "spec": selector},
        {"apiVersion": "example.com/v1", "kind": "Job", "spec": {"template": 7}},
    ]);
    let (status, printed) = run("lint -", objects.to_string());
    assert_eq!(status, 0, "{printed}");
    for part in ["expression was not checked", "nodeSelector.pool was not checked", "Not checked: 1 Job.example.com."] {
        assert_contains!(printed, part);
    }
}

#[test]
fn explain_counts_a_pod_once_and_only_the_time_that_it_ran() {
    let pod = |status: Value| {
        let status = with(json!({"startTime": "2026-05-06T14:00:00Z", "containerStatuses": null}), status);
        with(exited("h1", 1, ""), json!({"status": status}))
    };
    let refused = pod(json!({"reason": "OutOfcpu"}));
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "InvalidImageName"}}}]);
    let stuck = pod(json!({"phase": "Pending", "containerStatuses": waiting}));
    let earlier = with(refused.clone(), json!({"status": {"phase": "Pending", "reason": null}}));
    let (_, printed) =
        run("explain --now 2026-05-07T10:00:00Z -o json", json!([refused, stuck, refused, earlier]).to_string());
    let summary = serde_json::from_str::<Value>(&printed).unwrap()["summary"].take();
    assert_eq!(json!([summary["pods"], summary["system_failures"], summary["seconds_lost"]]), json!([2, 1, 0]));
}
