//! Works out a pod's stamp from what is in memory and in the store, and ends the pods that no kubelet will.

use super::Watcher;
use super::api::{PODS, has_status};
use super::pods::Presence;
use crate::domain::engines::Identity;
use crate::domain::kube::Pod;
use crate::domain::report::ObservedReport;
use crate::domain::stamp::{Stamp, StampKind};
use crate::domain::{stamping, watch};
use crate::service::Error;
use crate::sync::lock;

impl Watcher {
    /// Makes no request to the API server. `None` for a pod that is not recognised, and for a gang's member unless it
    /// asks for stamps.
    pub(in crate::cluster) fn observe_from_memory(&self, pod: Pod) -> Option<ObservedReport> {
        if let Some(identity) = Identity::of(&pod).filter(|identity| identity.gang.is_some()) {
            let gang = identity.key(&self.settings.cluster, &pod.metadata.namespace).node_id();
            let own_stamp = Stamp::on(&pod);
            let mut observed = identity.behaviour.reads_stamps.then(|| self.observe_gang_with(gang, pod)).flatten()?;
            observed.report.stamp = own_stamp;
            return Some(observed);
        }
        let events = lock(&self.events).of(&pod.metadata).unwrap_or_default();
        Some(watch::with_events(self.observe(pod, Presence::Present)?, events))
    }

    /// Nothing is stored: the attempt is recorded when the watch shows the stamp.
    pub(in crate::cluster) async fn stamp_for(&self, observed: &mut ObservedReport) -> Result<Option<Stamp>, Error> {
        if !stamping::may_be_stamped(observed) {
            return Ok(None);
        }
        stamping::address(observed, &identity_of(observed));
        let stamp = Stamp::of_answer(&self.service.preview(observed).await?.attempt.answer);
        // While a gang's evidence is still coming in, only a verdict in its favour is safe to act on.
        Ok(stamp.filter(|stamp| observed.report.members.is_empty() || stamp.kind == StampKind::FreeRetry))
    }

    pub(super) fn awaits_its_stamp(&self, observed: &ObservedReport) -> bool {
        let stamping = self.settings.stamping;
        stamping.is_on && stamping::awaits_its_stamp(observed, &identity_of(observed), stamping)
    }

    pub(super) fn must_end(&self, observed: &ObservedReport) -> bool {
        let enforces = self.settings.enforces(&observed.report.policy);
        stamping::must_be_ended(observed, &identity_of(observed), self.settings.stamping, enforces)
    }

    /// Marks the pod Failed, with its stamp in the same write.
    pub(super) async fn end(&self, mut observed: ObservedReport) {
        let is_stranded = observed.report.is_stranded_by_retryd();
        let is_being_deleted = observed.report.evidence.pod.metadata.deletion_timestamp.is_some();
        let stamp = match self.stamp_for(&mut observed).await {
            Ok(stamp) => stamp.filter(|_| is_stranded || self.settings.enforces(&observed.report.policy)),
            // Its Job must not wait for the database too. Any other pod can.
            Err(_) if is_being_deleted => None,
            Err(_) => return,
        };
        let pod = &observed.report.evidence.pod.metadata;
        match self.api.patch_status(pod, &stamping::ending(&observed, stamp.as_ref())).await {
            Ok(()) => tracing::info!(namespace = pod.namespace, pod = pod.name, "marked a pod Failed"),
            Err(error) if has_status(&error, 404) || has_status(&error, 409) => {}
            Err(error) => self.api.report_failure(PODS, &error),
        }
    }
}

fn identity_of(observed: &ObservedReport) -> Identity {
    Identity::of(&observed.report.evidence.pod).unwrap_or_default()
}
