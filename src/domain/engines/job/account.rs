//! A Job's account of its free retries, which is kept in an annotation on the Job itself.
//!
//! A Job counts every failure against `backoffLimit`. retryd pays one back by raising that limit by one, and stops a Job
//! by lowering it to 0, so the Job replaces and counts its pods exactly as it would alone. The account holds the owner's
//! own figure and the pods that were paid for. All replicas go by it, so no pod is paid for twice and no budget is
//! overdrawn.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::engines::PodTag;
use crate::domain::kube::lenient::is_default;
use crate::domain::kube::tree::{remove, slot};
use crate::domain::kube::{Job, Meta, REFUNDS};

const PATH: &str = "/metadata/annotations/retryd~1refunds";
/// At nine bytes each, well within what a Job's annotations may hold.
pub const MAX_REFUNDS: usize = 10_000;

/// Its JSON form stays on Jobs while retryd is upgraded: fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    /// The `backoffLimit` that the Job's owner wrote.
    own_limit: u32,
    /// The `backoffLimit` as retryd last left it. Any other value on the Job is its owner's.
    #[serde(skip_serializing_if = "is_default")]
    limit: Option<u32>,
    /// The pods that were paid for, as [`PodTag`]s between spaces.
    #[serde(skip_serializing_if = "is_default")]
    pods: String,
    #[serde(skip_serializing_if = "is_default")]
    stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// Unless `most` pods have been paid for already.
    Refund {
        pod: PodTag,
        most: usize,
    },
    /// The pod did not fail by the cluster's fault after all.
    Revoke(PodTag),
    /// The same for a pod that the Job may have counted as failed, so not if that would end the Job.
    RevokeIfSpare(PodTag),
    Stop,
    /// Gives a Job that has ended its owner's figure back, so that it does not differ from its manifest.
    Close,
}

impl Account {
    /// An empty one if the Job has none.
    pub fn of(job: &Job) -> Self {
        Self::on(&job.metadata).unwrap_or_default().under(job.backoff_limit())
    }

    /// As it is written.
    pub fn on(job: &Meta) -> Option<Self> {
        serde_json::from_str(job.annotations.get(REFUNDS)?).ok()
    }

    /// For a Job whose `backoffLimit` is now this.
    fn under(mut self, limit: u32) -> Self {
        if self.limit != Some(limit) {
            self.own_limit = limit;
            self.limit = Some(limit);
        }
        self
    }

    pub fn own_limit(&self) -> u32 {
        self.own_limit
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Whether retryd's webhook has seen it.
    pub fn is_reviewed(&self) -> bool {
        self.limit.is_some()
    }

    pub fn has(&self, pod: PodTag) -> bool {
        self.pods.contains(&pod.text())
    }

    pub fn pods(&self) -> impl Iterator<Item = PodTag> {
        self.pods.split(' ').filter_map(PodTag::from_text)
    }

    /// What the Job's `backoffLimit` should be.
    pub fn wanted_limit(&self, job: &Job) -> u32 {
        if job.has_ended() {
            self.own_limit
        } else if self.stopped {
            0
        } else {
            self.own_limit.saturating_add(self.pods().count() as u32).min(i32::MAX as u32)
        }
    }

    pub fn enter(&mut self, entry: Entry, job: &Job) {
        match entry {
            _ if job.is_ending() => {}
            Entry::Refund { pod, most } => {
                if !self.has(pod) && !self.stopped && self.pods().count() < most.min(MAX_REFUNDS) {
                    self.pods = format!("{} {}", self.pods, pod.text()).trim_start().into();
                }
            }
            Entry::RevokeIfSpare(_) if self.wanted_limit(job) <= job.failures() => {}
            Entry::Revoke(pod) | Entry::RevokeIfSpare(pod) => {
                let others: Vec<_> = self.pods().filter(|other| *other != pod).map(PodTag::text).collect();
                self.pods = others.join(" ");
            }
            Entry::Stop => self.stopped = true,
            Entry::Close => {}
        }
    }

    /// A JSON patch that writes it, and fails if the Job's account is no longer the one in `job`.
    ///
    /// The webhook then sets the limit. Whoever changes a field owns it, so if the patch did, a server-side apply of the
    /// Job's manifest would conflict.
    pub fn patch(&self, job: &Job) -> Value {
        let text = json!(self).to_string();
        let same_job = json!({"op": "test", "path": "/metadata/uid", "value": job.metadata.uid});
        if !job.metadata.annotations.is_empty() {
            let same_account = json!({"op": "test", "path": PATH, "value": job.metadata.annotations.get(REFUNDS)});
            json!([same_job, same_account, {"op": "add", "path": PATH, "value": text}])
        } else {
            let path = "/metadata/annotations";
            json!([same_job, {"op": "test", "path": path, "value": null}, {"op": "add", "path": path, "value": {REFUNDS: text}}])
        }
    }

    /// A JSON patch for a dry run, which writes an account that no webhook has seen.
    pub fn probe(job: &Job) -> Value {
        if job.metadata.annotations.is_empty() {
            json!([{"op": "add", "path": "/metadata/annotations", "value": {REFUNDS: "{}"}}])
        } else {
            json!([{"op": "add", "path": PATH, "value": "{}"}])
        }
    }

    /// A patch that sets the limit too, for when the webhook has not set it.
    pub fn patch_with_limit(&self, job: &Job) -> Value {
        let limit = self.wanted_limit(job);
        let mut patch = Self { limit: Some(limit), ..self.clone() }.patch(job);
        if let Value::Array(operations) = &mut patch {
            operations.push(json!({"op": "test", "path": "/spec/backoffLimit", "value": job.backoff_limit()}));
            operations.push(json!({"op": "add", "path": "/spec/backoffLimit", "value": limit}));
        }
        patch
    }
}

/// Gives an updated Job's JSON the limit that its account asks for, so that applying its manifest again loses nothing.
pub fn keep_account(json: &mut Value, new: &Job, old: &Job) {
    let Some(account) = Account::on(&new.metadata).or_else(|| Account::on(&old.metadata)) else { return };
    let mut account = account.under(new.backoff_limit());
    let limit = account.wanted_limit(old);
    account.limit = Some(limit);
    *slot(json, &["spec", "backoffLimit"]) = limit.into();
    *slot(json, &["metadata", "annotations", REFUNDS]) = json!(account).to_string().into();
}

/// A new Job that was copied from another starts with its owner's figure, and with no account.
pub fn drop_copied_account(json: &mut Value, new: &Job) {
    if Account::on(&new.metadata).is_some() {
        *slot(json, &["spec", "backoffLimit"]) = Account::of(new).own_limit.into();
        remove(json, &["metadata", "annotations", REFUNDS]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::kube::View;
    use crate::domain::testing::merged;

    fn view(json: &Value) -> Job {
        Job::from_json(json).unwrap()
    }

    /// As the webhook would admit an update.
    fn updated(old: &Value, changes: Value) -> Value {
        let mut new = merged(old.clone(), changes);
        let written = view(&new);
        keep_account(&mut new, &written, &view(old));
        new
    }

    fn entered(job: &Value, entries: &[Entry]) -> Value {
        let mut account = Account::of(&view(job));
        entries.iter().for_each(|entry| account.enter(*entry, &view(job)));
        updated(job, json!({"metadata": {"annotations": {REFUNDS: json!(account).to_string()}}}))
    }

    fn refund(uid: &str) -> Entry {
        Entry::Refund { pod: PodTag::of(uid), most: 2 }
    }

    fn limited(limit: u32) -> Value {
        json!({"spec": {"backoffLimit": limit}})
    }

    fn limit(job: &Value) -> u32 {
        view(job).backoff_limit()
    }

    #[test]
    fn a_pod_is_paid_for_once_and_only_within_the_budget() {
        assert_eq!(limit(&entered(&limited(1), &[refund("a"), refund("a")])), 2);
        let spent = entered(&limited(1), &[refund("a"), refund("b"), refund("c")]);
        assert_eq!(limit(&spent), 3);
        assert_eq!(limit(&entered(&spent, &[Entry::Revoke(PodTag::of("a")), Entry::Revoke(PodTag::of("c"))])), 2);
    }

    #[test]
    fn the_owner_may_apply_the_old_figure_or_a_new_one_and_keeps_the_refunds() {
        let job = entered(&limited(1), &[refund("a")]);
        assert_eq!(updated(&job, limited(1)), job);
        assert_eq!(updated(&job, json!({"metadata": null, "spec": {"backoffLimit": 1}})), job);
        let raised = updated(&job, limited(5));
        assert_eq!((limit(&raised), Account::of(&view(&raised)).own_limit()), (6, 5));
    }

    #[test]
    fn a_job_that_has_ended_and_a_copy_have_the_owners_figure() {
        let mut stopped = entered(&limited(4), &[refund("a"), Entry::Stop]);
        assert_eq!(limit(&stopped), 0);
        let ended = merged(stopped.clone(), json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}));
        assert_eq!(limit(&entered(&ended, &[Entry::Close])), 4);
        let copy = view(&stopped);
        drop_copied_account(&mut stopped, &copy);
        assert_eq!(stopped, json!({"metadata": {}, "spec": {"backoffLimit": 4}}));
    }

    #[test]
    fn a_refund_that_the_job_may_have_used_is_not_taken_back() {
        let job = merged(entered(&limited(0), &[refund("a")]), json!({"status": {"failed": 1}}));
        assert_eq!(limit(&entered(&job, &[Entry::RevokeIfSpare(PodTag::of("a"))])), 1);
    }
}
