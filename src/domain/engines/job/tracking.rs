//! What the Job controller makes of a pod, which only the order of the pod's changes shows.
//!
//! The controller keeps a finalizer on each pod until it has counted it. From a pod that it removes itself, as for a
//! suspension or a scale-down, it takes the finalizer first, and so never counts that pod.

use crate::domain::kube::Pod;

const FINALIZER: &str = "batch.kubernetes.io/job-tracking";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tracking {
    /// The change that would tell was not seen, or the pod is no Job's.
    #[default]
    Unknown,
    Tracked,
    /// It will not be counted, whatever becomes of it.
    Released,
    /// It is being deleted, and has yet to be counted.
    Deleted,
    /// It was counted while it was being deleted, and had not succeeded.
    CountedAsDeleted,
    /// It succeeded before it was counted.
    Succeeded,
}

impl Tracking {
    /// Once the pod has changed to this.
    pub fn after(self, pod: &Pod) -> Self {
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        if pod.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
            return match pod.status.phase.as_str() {
                "Succeeded" => Self::Succeeded,
                _ if is_deleted => Self::Deleted,
                _ => Self::Tracked,
            };
        }
        match self {
            Self::Tracked if !is_deleted && !pod.status.is_terminal() => Self::Released,
            Self::Tracked => Self::Unknown,
            Self::Deleted => Self::CountedAsDeleted,
            settled => settled,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::kube::View;
    use crate::domain::testing::NOON;

    #[test]
    fn whether_the_finalizer_goes_before_the_deletion_tells_a_removal_from_a_failure() {
        let pod = |is_tracked: bool, is_deleted: bool, phase: &str| {
            let metadata = json!({"finalizers": is_tracked.then_some([FINALIZER]), "deletionTimestamp": is_deleted.then_some(NOON)});
            Pod::from_json(&json!({"metadata": metadata, "status": {"phase": phase}})).unwrap()
        };
        let after = |changes: &[Pod]| changes.iter().fold(Tracking::Tracked, Tracking::after);
        let exits_0 = pod(false, true, "Succeeded");
        assert_eq!(after(&[pod(false, false, "Running"), exits_0.clone()]), Tracking::Released);
        assert_eq!(after(&[pod(true, true, "Running"), exits_0.clone()]), Tracking::CountedAsDeleted);
        assert_eq!(after(&[pod(true, true, "Succeeded"), exits_0.clone()]), Tracking::Succeeded);
        assert_eq!(after(&[exits_0]), Tracking::Unknown);
    }
}
