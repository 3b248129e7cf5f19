//! The traps in a Job's spec.

use serde_json::Value;

use crate::domain::Invalid;
use crate::domain::engines::Linter;
use crate::domain::invalid::join_path;

/// A Job's own fields, which are often written a level or two off.
const OF_A_JOB: [&str; 6] = [
    "backoffLimit",
    "backoffLimitPerIndex",
    "maxFailedIndexes",
    "podFailurePolicy",
    "podReplacementPolicy",
    "ttlSecondsAfterFinished",
];

/// For a Job or a CronJob, whose Job's spec is at `path`.
pub(super) fn object(object: &Value, path: &str, linter: &mut dyn Linter) {
    let at = |path: &str| path.split_terminator('.').fold(object, |json, key| &json[key]);
    let of_pod = format!("{path}.template.spec");
    let ends = of_pod.match_indices('.').map(|(end, _)| end).chain([0, of_pod.len()]);
    for level in ends.map(|end| &of_pod[..end]).filter(|level| *level != path) {
        for field in OF_A_JOB.iter().filter(|field| !at(level)[field].is_null()) {
            let problem = "is no field here, so it is refused or dropped, and the Job goes by its default";
            linter.report("invalid", Invalid::new(join_path(level, field), problem, format!("move it to {path}")));
        }
    }
    job(at(path), path, linter);
}

pub fn job(spec: &Value, path: &str, linter: &mut dyn Linter) {
    let restart_policy = spec["template"]["spec"]["restartPolicy"].as_str().unwrap_or("Never");
    if !spec["podFailurePolicy"].is_null() && restart_policy != "Never" {
        let problem = "is not Never, and Kubernetes then refuses a podFailurePolicy";
        let field = join_path(path, "template.spec.restartPolicy");
        linter.report("invalid", Invalid::new(field, problem, "set it to Never, or remove the podFailurePolicy"));
    }
    dead_host_stall(spec, path, linter);
}

/// A `podFailurePolicy` implies `podReplacementPolicy: Failed`, and only a kubelet or the Node's removal ends a pod.
fn dead_host_stall(spec: &Value, path: &str, linter: &mut dyn Linter) {
    let field = if !spec["podFailurePolicy"].is_null() {
        "podFailurePolicy"
    } else if spec["podReplacementPolicy"] == "Failed" {
        "podReplacementPolicy"
    } else {
        return;
    };
    let problem = "makes the Job wait until a pod has fully ended, which one on a dead host never does by itself";
    let fix =
        "have dead Nodes deleted or tainted node.kubernetes.io/out-of-service, or remove the field if nothing needs it";
    linter.report("dead-host-stall", Invalid::new(join_path(path, field), problem, fix));
}
