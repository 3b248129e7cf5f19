//! Whether Argo can be made to act on a verdict for one step, and by what means.

use serde_json::json;

use super::account::AttemptTag;
use super::adapting::{OWN_LIMIT, is_adaptable, own_expression, policy_of};
use super::controller::Controller;
use super::strategy::Strategy;
use super::{NODE_NAME, giving, is_held_by_its_finalizer};
use crate::domain::engines::{EnginesLimit, Rules};
use crate::domain::history::Tally;
use crate::domain::kube::{Pod, RetryStrategy, Workflow};
use crate::domain::observe::{Evidence, Finding};
use crate::domain::settings::Field;
use crate::domain::stamp::{Channel, StampKind};

/// An attempt of a step that has a retry strategy.
pub struct Step<'a> {
    /// Empty for an `inline` one.
    pub template: &'a str,
    retry_node: &'a str,
    number: u32,
    strategy: &'a RetryStrategy,
    has_a_timeout: bool,
}

impl<'a> Step<'a> {
    /// `None` also if its template was too large for its pod to carry.
    pub fn of(pod: &'a Pod, workflow: &'a Workflow) -> Option<Self> {
        let (retry_node, number) = under_a_retry_node(pod)?;
        let template = pod.argo_template()?;
        let strategy = template.retry_strategy.as_deref().or(workflow.running_spec().retry_strategy.as_deref())?;
        Some(Self {
            template: &template.name,
            retry_node,
            number,
            strategy,
            has_a_timeout: !template.timeout.is_empty(),
        })
    }

    pub fn tag(&self) -> AttemptTag {
        self.tag_of(self.number)
    }

    /// For any of the step's attempts.
    pub fn tag_of(&self, number: u32) -> AttemptTag {
        AttemptTag::new(self.retry_node, number)
    }

    /// One that also runs while the step has no pod.
    pub fn has_a_time_limit(&self) -> bool {
        self.has_a_timeout || self.strategy.backoff.as_ref().is_some_and(|backoff| !backoff.max_duration.is_empty())
    }

    /// Whether Argo would retry this attempt, however it failed.
    pub fn is_sure_of_a_retry(&self) -> bool {
        !giving::is_given(self.strategy)
            && !self.is_selective()
            && !self.has_a_time_limit()
            && self.limit().is_some_and(|limit| self.number < limit)
    }

    /// Its owner has chosen which failures are retried, as one does who knows that others are not safe to.
    fn is_selective(&self) -> bool {
        !own_expression(self.strategy).is_empty() || !matches!(policy_of(self.strategy), "OnFailure" | "Always")
    }

    /// Whether its owner's policy and expression cover this failure.
    fn is_retried(&self, evidence: &Evidence, finding: &Finding) -> bool {
        let own = json!({"retryPolicy": policy_of(self.strategy), "expression": own_expression(self.strategy)});
        let strategy = Strategy::read(&Field::root(&own), &mut Vec::new());
        strategy.is_ok_and(|strategy| strategy.rule(evidence, finding, &Tally::default()).veto.is_none())
    }

    /// With the refunds that there were when its pod was made. `None` if it cannot be read.
    fn limit(&self) -> Option<u32> {
        self.strategy.limit.as_ref().map_or(Some(u32::MAX), |limit| limit.parse().ok())
    }
}

fn under_a_retry_node(pod: &Pod) -> Option<(&str, u32)> {
    let (retry_node, number) = pod.metadata.annotations.get(NODE_NAME)?.strip_suffix(')')?.rsplit_once('(')?;
    Some((retry_node, number.parse().ok()?))
}

/// The retries that the step's owner allows.
pub fn own_limit(pod: &Pod, workflow: &Workflow) -> EnginesLimit {
    let noted = pod.metadata.annotations.get(OWN_LIMIT).and_then(|limit| limit.parse::<u32>().ok());
    match Step::of(pod, workflow) {
        Some(step) if giving::is_given(step.strategy) => EnginesLimit::Known(0),
        Some(step) => {
            step.limit().map_or(EnginesLimit::Unknown, |limit| EnginesLimit::Known(limit.min(noted.unwrap_or(limit))))
        }
        None if under_a_retry_node(pod).is_some() => EnginesLimit::Unknown,
        None => EnginesLimit::Known(0),
    }
}

/// `None` if Argo would not act on this verdict.
pub fn channel(
    workflow: &Workflow,
    controller: &Controller,
    evidence: &Evidence,
    finding: &Finding,
    kind: StampKind,
) -> Option<Channel> {
    let step = Step::of(&evidence.pod, workflow)?;
    if !controller.runs(workflow) || workflow.is_ending(evidence.now) || controller.restarts(&evidence.pod) {
        return None;
    }
    let is_given = giving::is_given(step.strategy);
    let limit = step.limit().filter(|_| is_given || (is_adaptable(step.strategy) && !step.template.is_empty()))?;
    let needs_a_refund = step.strategy.limit.is_some();
    match kind {
        StampKind::Retry => Some(Channel::Stamp),
        StampKind::GiveUp if is_given || step.number >= limit => Some(Channel::Stamp),
        _ if may_go_unseen(evidence) => None,
        StampKind::FreeRetry if is_given => (step.number < limit).then_some(Channel::Marker),
        StampKind::GiveUp => Some(Channel::Strategy { needs_a_marker: true, needs_a_refund: false }),
        // The marker makes Argo take an Error for a failure, which these two policies retry.
        StampKind::FreeRetry if !step.is_selective() => {
            Some(Channel::Strategy { needs_a_marker: true, needs_a_refund })
        }
        StampKind::FreeRetry => {
            step.is_retried(evidence, finding).then_some(Channel::Strategy { needs_a_marker: false, needs_a_refund })
        }
    }
}

/// Whether it would act on this verdict under the strategy that enforcing would have given the step.
pub fn would_obey_once_enforced(evidence: &Evidence, kind: StampKind) -> bool {
    evidence.pod.metadata.annotations.get(giving::WOULD_GET_A_STRATEGY).is_some()
        && (kind != StampKind::FreeRetry || !may_go_unseen(evidence))
}

/// Argo looks some seconds after a change, by when a pod that is being deleted has gone.
fn may_go_unseen(evidence: &Evidence) -> bool {
    let is_going = evidence.pod.metadata.deletion_timestamp.is_some()
        || evidence.disruption().is_some_and(|condition| condition.reason == "DeletionByPodGC");
    is_going && !is_held_by_its_finalizer(&evidence.pod.metadata)
}
