//! A Workflow's account of its free retries, which is kept in an annotation on the Workflow itself.
//!
//! Argo counts every attempt against a step's `limit`. An adapted strategy adds to its limit the entries that the account
//! has for that step, so the step keeps its owner's retries, also while retryd is down.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::adapting::{STEP_DIGITS, adapt};
use super::controller::Controller;
use crate::domain::engines::PodTag;
use crate::domain::kube::tree::{remove, slot};
use crate::domain::kube::{REFUNDS, Workflow};

/// At under thirty bytes each, well within what a Workflow's annotations may hold.
const MAX_REFUNDS: usize = 4000;

/// Its JSON form stays on Workflows while retryd is upgraded: fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    /// The run that it is of. `argo retry` starts another, and a resubmitted copy is another too.
    started_at: Option<Timestamp>,
    /// The names of those that are adapted.
    templates: BTreeSet<String>,
    /// Each is an [`AttemptTag`], and then the [`PodTag`] of the pod that was paid for.
    refunds: Vec<String>,
}

/// What an account calls an attempt, of which Argo may make several pods: `STEP:NUMBER:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptTag(String);

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// Makes the template of this name read the account and the markers.
    Adapt(String),
    /// Only if its template is adapted.
    Refund { template: String, attempt: AttemptTag, pod: PodTag },
    /// The attempt did not fail by the cluster's fault after all.
    Revoke(AttemptTag),
    /// Drops what is left from another run, as any other entry does too.
    Tidy,
}

impl AttemptTag {
    pub(super) fn new(retry_node: &str, number: u32) -> Self {
        let digest = Sha256::digest(retry_node);
        let step: String = digest.iter().take(STEP_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect();
        Self(format!("{step}:{number}:"))
    }
}

impl Account {
    /// An empty one if the Workflow has none for this run.
    pub fn of(workflow: &Workflow) -> Self {
        let started_at = workflow.status.started_at;
        let written =
            workflow.metadata.annotations.get(REFUNDS).and_then(|text| serde_json::from_str::<Self>(text).ok());
        written.filter(|account| account.started_at == started_at).unwrap_or(Self { started_at, ..Self::default() })
    }

    pub fn is_left_over(workflow: &Workflow) -> bool {
        workflow.metadata.annotations.get(REFUNDS).is_some() && Self::of(workflow).templates.is_empty()
    }

    pub fn has_adapted(&self, template: &str) -> bool {
        self.templates.contains(template)
    }

    pub fn has(&self, attempt: &AttemptTag) -> bool {
        self.refunds.iter().any(|refund| refund.starts_with(&attempt.0))
    }

    pub fn refunds(&self) -> impl Iterator<Item = (AttemptTag, PodTag)> {
        self.refunds.iter().filter_map(|refund| {
            let (attempt, pod) = refund.rsplit_once(':')?;
            Some((AttemptTag(format!("{attempt}:")), PodTag::from_text(pod)?))
        })
    }

    fn enter(&mut self, entry: Entry, json: &mut Value, controller: &Controller) {
        match entry {
            Entry::Adapt(template) => {
                if !self.has_adapted(&template) && adapt(json, &template, controller) {
                    self.templates.insert(template);
                }
            }
            Entry::Refund { template, attempt, pod } => {
                if self.has_adapted(&template) && !self.has(&attempt) && self.refunds.len() < MAX_REFUNDS {
                    self.refunds.push(format!("{}{}", attempt.0, pod.text()));
                }
            }
            Entry::Revoke(attempt) => self.refunds.retain(|refund| !refund.starts_with(&attempt.0)),
            Entry::Tidy => {}
        }
    }
}

/// Makes the entries in a Workflow's JSON. `workflow` is the view of that.
pub fn enter(json: &mut Value, workflow: &Workflow, entries: Vec<Entry>, controller: &Controller) {
    let mut account = Account::of(workflow);
    entries.into_iter().for_each(|entry| account.enter(entry, json, controller));
    if account.templates.is_empty() {
        remove(json, &["metadata", "annotations", REFUNDS]);
    } else {
        *slot(json, &["metadata", "annotations", REFUNDS]) = json!(account).to_string().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::kube::View;
    use crate::domain::testing::{NOON, merged};
    use crate::domain::time::minutes;

    fn entered(mut json: Value, entries: &[Entry]) -> (Value, Account) {
        let before = Workflow::from_json(&json).unwrap();
        enter(&mut json, &before, entries.into(), &Controller::default());
        let account = Account::of(&Workflow::from_json(&json).unwrap());
        (json, account)
    }

    fn refund(template: &str, number: u32, pod: &str) -> Entry {
        Entry::Refund { template: template.into(), attempt: AttemptTag::new("wf.a", number), pod: PodTag::of(pod) }
    }

    #[test]
    fn an_attempt_is_paid_for_once_and_only_in_its_own_run() {
        let step = json!({"name": "step", "container": {}, "retryStrategy": {"limit": 1}});
        let workflow = json!({"spec": {"templates": [step]}, "status": {"startedAt": NOON}});
        let entries = [
            Entry::Adapt("step".into()),
            Entry::Adapt("unknown".into()),
            refund("step", 1, "a"),
            refund("step", 1, "b"),
            refund("step", 10, "c"),
            refund("unknown", 2, "d"),
        ];
        let (paid, account) = entered(workflow, &entries);
        assert_eq!(account.refunds().map(|(_, pod)| pod).collect::<Vec<_>>(), ["a", "c"].map(PodTag::of));
        assert_eq!(entered(paid.clone(), &[Entry::Revoke(AttemptTag::new("wf.a", 1))]).1.refunds.len(), 1);

        let run_again = merged(paid, json!({"status": {"startedAt": NOON + minutes(1)}}));
        assert!(Account::is_left_over(&Workflow::from_json(&run_again).unwrap()));
        assert_eq!(entered(run_again, &[Entry::Tidy]).0["metadata"], json!({}));
    }
}
