//! Whether a Job can be made to act on a verdict, and by what means.

use serde_json::json;

use super::spec::{Action, Spec};
use crate::domain::kube::Job;
use crate::domain::observe::{Evidence, Finding};
use crate::domain::settings::Field;
use crate::domain::stamp::{Channel, StampKind};

/// `None` if the Job would not act on this verdict. `is_left_alone` if its creator does not expect a second pod.
pub fn channel(
    job: &Job,
    evidence: &Evidence,
    finding: &Finding,
    kind: StampKind,
    is_left_alone: bool,
) -> Option<Channel> {
    if evidence.was_deleted_at_its_owners_deadline() {
        return None;
    }
    let mut reads_stamps = false;
    if let Some(rules) = &job.spec.pod_failure_policy {
        let spec: Spec = Field::root(&json!({"podFailurePolicy": rules})).read().ok()?;
        if let Some((action, is_for_the_stamp)) = spec.first_match(evidence, finding, kind) {
            return (is_for_the_stamp && carries_out(action, kind)).then_some(Channel::Stamp);
        }
        reads_stamps = spec.reads_stamps();
    }
    if has_an_adjustable_limit(job, evidence) && !is_left_alone {
        return Some(Channel::BackoffLimit);
    }
    (reads_stamps && kind == StampKind::Retry).then_some(Channel::Stamp)
}

fn carries_out(action: Action, kind: StampKind) -> bool {
    match kind {
        StampKind::FreeRetry => action == Action::Ignore,
        StampKind::Retry => action == Action::Count,
        StampKind::GiveUp => matches!(action, Action::FailJob | Action::FailIndex),
    }
}

/// A limit for each index is immutable. Under `OnFailure` the limit also bounds restarts in place, which are the user's.
fn has_an_adjustable_limit(job: &Job, evidence: &Evidence) -> bool {
    job.spec.backoff_limit_per_index.is_none()
        && evidence.pod.spec.restart_policy != "OnFailure"
        && !is_another_controllers(job)
}

/// Another controller may run the Job itself, or compare it with the one that it asked for.
fn is_another_controllers(job: &Job) -> bool {
    !matches!(job.spec.managed_by.as_str(), "" | "kubernetes.io/job-controller")
        || job.metadata.owner_references.iter().any(|owner| owner.controller && owner.kind != "CronJob")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::domain::kube::View;
    use crate::domain::observe::diagnose;
    use crate::domain::testing::{evidence, exited};

    #[test]
    fn the_owners_rules_come_first_and_a_limit_is_changed_only_where_that_is_safe() {
        let on_exit = |code| json!({"action": "Count", "onExitCodes": {"operator": "In", "values": [code]}});
        let opt_in = json!({"action": "Ignore", "onPodConditions": [{"type": "retryd/FreeRetry"}]});
        let ruled = |rules: &[&Value]| json!({"spec": {"podFailurePolicy": {"rules": rules}}});
        let owned_by = |kind| json!({"metadata": {"ownerReferences": [{"kind": kind, "controller": true}]}});
        for (job, wanted) in [
            (json!({}), Some(Channel::BackoffLimit)),
            (owned_by("CronJob"), Some(Channel::BackoffLimit)),
            (ruled(&[&on_exit(42)]), Some(Channel::BackoffLimit)),
            (ruled(&[&on_exit(137), &opt_in]), None),
            (ruled(&[&opt_in, &on_exit(137)]), Some(Channel::Stamp)),
            (owned_by("RayJob"), None),
            (json!({"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}}), None),
            (json!({"spec": {"backoffLimitPerIndex": 1}}), None),
        ] {
            let evidence = evidence(exited("u", "h1", 137));
            let view = Job::from_json(&job).unwrap();
            assert_eq!(channel(&view, &evidence, &diagnose(&evidence), StampKind::FreeRetry, false), wanted, "{job}");
        }
    }
}
