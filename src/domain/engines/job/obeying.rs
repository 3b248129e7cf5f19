//! Whether a Job can be made to act on a verdict, and by what means.

use serde_json::json;

use super::spec::{Action, Spec};
use crate::domain::kube::Job;
use crate::domain::observe::{Evidence, Finding};
use crate::domain::settings::Field;
use crate::domain::stamp::{Channel, StampKind};

/// `Err` says why the Job would not act on this verdict. `is_left_alone` if its creator does not expect a second pod.
pub fn channel(
    job: &Job,
    evidence: &Evidence,
    finding: &Finding,
    kind: StampKind,
    is_left_alone: bool,
) -> Result<Channel, &'static str> {
    const OWN_RULE: &str = "a rule of the Job's own decides that failure";
    if evidence.was_deleted_at_its_owners_deadline() {
        return Err("the Job's deadline had passed");
    }
    let rules = rules_of(job).ok_or(OWN_RULE)?;
    if let Some((action, is_for_the_stamp)) = rules.first_match(evidence, finding, kind) {
        return (is_for_the_stamp && carries_out(action, kind)).then_some(Channel::Stamp).ok_or(OWN_RULE);
    }
    match why_its_limit_is_fixed(job, &evidence.pod.spec.restart_policy, is_left_alone) {
        None => Ok(Channel::BackoffLimit),
        Some(_) if rules.reads_stamps() && kind == StampKind::Retry => Ok(Channel::Stamp),
        Some(why) => Err(why),
    }
}

/// Whether a rule of the Job's own keeps the failure from being counted, with or without retryd.
pub fn ignores(job: &Job, evidence: &Evidence, finding: &Finding) -> bool {
    let first_match = rules_of(job).and_then(|rules| rules.first_match(evidence, finding, StampKind::Retry));
    first_match == Some((Action::Ignore, false))
}

/// Whether the Job would act on no verdict, whatever its pods' failures.
pub(super) fn is_only_steered(job: &Job, restart_policy: &str) -> bool {
    why_its_limit_is_fixed(job, restart_policy, false).is_some()
        && !rules_of(job).is_some_and(|rules| rules.reads_stamps())
}

/// `None` if they cannot be read.
fn rules_of(job: &Job) -> Option<Spec> {
    Field::root(&json!({"podFailurePolicy": job.spec.pod_failure_policy})).read().ok()
}

fn carries_out(action: Action, kind: StampKind) -> bool {
    match kind {
        StampKind::FreeRetry => action == Action::Ignore,
        StampKind::Retry => action == Action::Count,
        StampKind::GiveUp => matches!(action, Action::FailJob | Action::FailIndex),
    }
}

fn why_its_limit_is_fixed(job: &Job, restart_policy: &str, is_left_alone: bool) -> Option<&'static str> {
    if job.spec.backoff_limit_per_index.is_some() {
        Some("backoffLimitPerIndex cannot be changed, and no rule of the Job's reads the stamp")
    } else if restart_policy == "OnFailure" {
        Some("under restartPolicy: OnFailure, the Job's limit also bounds restarts in place")
    } else if is_another_controllers(job) {
        Some("another controller runs or owns the Job")
    } else {
        is_left_alone.then_some("whatever made the Job expects no second pod")
    }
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
            assert_eq!(
                channel(&view, &evidence, &diagnose(&evidence), StampKind::FreeRetry, false).ok(),
                wanted,
                "{job}"
            );
        }
    }
}
