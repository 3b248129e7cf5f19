//! One look at a pod that is at work: has it been for too long?

use std::time::Duration;

use super::pod::PodReconciler;
use crate::cluster::effects;
use crate::domain::hang::{self, NOTED_EVERY};
use crate::domain::observe::ENDED_AS_HUNG;
use crate::domain::time::minutes;
use crate::domain::watch::WatchedPod;
use crate::domain::{Verdict, stamping};

const WHILE_THE_STORE_IS_DOWN: Duration = minutes(1);
const SOONEST: Duration = Duration::from_secs(1);

impl PodReconciler {
    /// Returns when to look again; `None` unless the pod is at work.
    pub(super) async fn check_for_a_hang(&self, mut pod: WatchedPod) -> Option<Duration> {
        let ran = hang::running_for(&pod.observed)?;
        if self.service.add_longest_run(&mut pod.observed).await.is_err() {
            return Some(WHILE_THE_STORE_IS_DOWN);
        }
        let Some(overrun) = hang::overrun(&pod.observed) else {
            // While its workload has too few passes to go by, the looks grow rarer.
            return Some(hang::allowance(&pod.observed.report).checked_sub(ran).unwrap_or(ran).max(SOONEST));
        };
        let advice = if self.is_to_be_ended(&pod).await {
            effects::end_hung_pod(&self.api, pod.metadata(), &stamping::ending_as_hung(&pod, overrun)).await;
            "retryd ends it, so that it is retried."
        } else {
            "See whether it still makes progress."
        };
        self.events.warn_of_pod(pod.metadata(), "PodMayHang", &format!("{overrun}. {advice}"));
        self.service.note_a_hang(&pod.observed).await;
        Some(NOTED_EVERY)
    }

    /// The step's history is read from the store, since a guess could end its last attempt.
    async fn is_to_be_ended(&self, pod: &WatchedPod) -> bool {
        let report = &pod.observed.report;
        let may_end_it = self.settings.ends_hung_pods
            && self.settings.enforces(&report.policy)
            && report.policy.remedies.end_hangs.is_some()
            && report.policy.bad_marks().next().is_none()
            && pod.metadata().annotations.get(ENDED_AS_HUNG).is_none()
            && stamping::is_sure_of_a_retry(pod);
        may_end_it
            && self
                .service
                .history(&report.key)
                .await
                .is_ok_and(|history| self.service.decide_on(&pod.observed, &history).answer.verdict == Verdict::Retry)
    }
}
