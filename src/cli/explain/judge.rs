//! Decides on a step's pods in the order in which they were created, as the service would have.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::summary::Tally;
use crate::domain::decide::decide;
use crate::domain::engines::Identity;
use crate::domain::gang::split_into_attempts;
use crate::domain::history::History;
use crate::domain::kube::{Event, Limit, Pod};
use crate::domain::observe::{Evidence, Observation};
use crate::domain::place::{Context, Inventory, rewrite};
use crate::domain::report::AttemptReport;
use crate::domain::saving::Savings;
use crate::domain::throttle::Bucket;
use crate::domain::{NodeKey, Verdict, Word};
use crate::service::ClusterPolicies;

/// A parallel Job has thousands of pods in one node, and budgets end long before.
const MAX_HISTORY: usize = 50;

/// What is printed for one pod, or for a gang under the name of the member that decided.
#[derive(Serialize)]
pub(super) struct Explained {
    /// In the input.
    #[serde(skip)]
    pub position: usize,
    pub namespace: String,
    pub name: String,
    pub host: String,
    pub verdict: &'static str,
    pub fault: Option<&'static str>,
    pub cause: Option<&'static str>,
    pub explanation: Box<str>,
    /// What would change on the retry.
    pub retry: Option<Box<str>>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
}

#[derive(Serialize)]
pub(super) struct Member {
    pub rank: String,
    pub name: String,
    pub host: String,
    pub exit_code: Option<i32>,
    pub role: &'static str,
    pub guilty: bool,
}

pub(super) struct Judge {
    policies: ClusterPolicies,
    inventory: Inventory,
    limits: Vec<Arc<Limit>>,
    /// By the name of the pod that they are about.
    events: HashMap<String, Vec<Event>>,
    pub tally: Tally,
    pub savings: Savings,
    now: Timestamp,
}

impl Judge {
    pub(super) fn new(
        policies: ClusterPolicies,
        inventory: Inventory,
        limits: Vec<Arc<Limit>>,
        all_events: Vec<Event>,
        savings: Savings,
        now: Timestamp,
    ) -> Self {
        let mut events = HashMap::<_, Vec<_>>::new();
        for event in all_events {
            events.entry(event.involved_object.name.clone()).or_default().push(event);
        }
        Self { policies, inventory, limits, events, tally: Tally::default(), savings, now }
    }

    /// Each pod comes with its position in the input.
    pub(super) fn explain_step(&mut self, key: &NodeKey, mut pods: Vec<(usize, Box<Pod>)>) -> Vec<Explained> {
        let mut history = History::default();
        let mut results = Vec::new();
        let is_a_member = |pod: &Pod| Identity::of(pod).is_some_and(|identity| identity.gang.is_some());
        if let Some(&(position, _)) = pods.first().filter(|(_, pod)| is_a_member(pod)) {
            for members in split_into_attempts(pods.into_iter().map(|(_, pod)| self.evidence(*pod)).collect()) {
                results.push(self.explain(
                    AttemptReport { members, ..AttemptReport::default() },
                    key,
                    position,
                    &mut history,
                ));
            }
            return results;
        }
        pods.sort_by_key(|(_, pod)| pod.metadata.creation_timestamp);
        let mut pods = pods.into_iter().peekable();
        while let Some((position, pod)) = pods.next() {
            let mut evidence = self.evidence(*pod);
            evidence.was_retried = pods.peek().and_then(|(_, next)| is_its_retry(next, &evidence)).unwrap_or_default();
            results.push(self.explain(
                AttemptReport { evidence, ..AttemptReport::default() },
                key,
                position,
                &mut history,
            ));
        }
        results
    }

    fn evidence(&self, pod: Pod) -> Evidence {
        let by_name = self.events.get(&pod.metadata.name).into_iter().flatten();
        let events = by_name.filter(|event| event.may_concern(&pod.metadata)).cloned().collect();
        let host = self.inventory.host(&pod.spec.node_name).cloned();
        let outcome = Identity::of(&pod).and_then(|identity| self.savings.outcome_of(&identity.workflow));
        let owners_deadline = outcome.and_then(|outcome| outcome.deadline);
        Evidence { host, events, owners_deadline, ..Evidence::of_pod(pod, self.now) }
    }

    fn explain(&mut self, report: AttemptReport, key: &NodeKey, position: usize, history: &mut History) -> Explained {
        let policy = self.policies.for_pod("", &report.members.first().unwrap_or(&report.evidence).pod.metadata);
        let mut observed = AttemptReport { key: key.clone(), policy, ..report }.observe(self.now);
        observed.note_the_other_hosts(|pod| self.inventory.has_no_other_host_for(pod));
        observed.report.backdated_to = Some(observed.observation.finish_time);
        let decision = decide(&observed, history, Bucket::default());
        let answer = &decision.attempt.answer;
        let pod = &observed.report.evidence.pod;
        let mut explained = Explained {
            position,
            namespace: pod.metadata.namespace.clone(),
            name: pod.metadata.name.clone(),
            host: pod.spec.node_name.clone(),
            verdict: answer.verdict.name(),
            fault: answer.failure.as_ref().map(|failure| failure.fault.name()),
            cause: answer.failure.as_ref().map(|failure| failure.cause.name()),
            explanation: answer.explanation.as_str().into(),
            retry: None,
            warnings: answer.warnings.clone(),
            members: members(&decision.attempt.observation),
        };
        if !decision.replayed {
            self.tally.add(key, &decision.attempt);
            self.savings.add(&observed.report, &decision.attempt);
        }
        let is_retried = answer.verdict == Verdict::Retry;
        if decision.must_store && history.attempts().len() < MAX_HISTORY {
            history.add(decision.attempt);
        }
        if is_retried {
            self.add_the_retry(&mut explained, observed.report, history);
        }
        explained
    }

    fn add_the_retry(&self, explained: &mut Explained, report: AttemptReport, history: &History) {
        let mut next = Pod { status: Default::default(), ..report.evidence.pod };
        next.spec.node_name.clear();
        let inventory = Some(&self.inventory).filter(|inventory| !inventory.contents().hosts.is_empty());
        let of_namespace = self.limits.iter().filter(|limit| limit.metadata.namespace == report.key.namespace);
        let limits: Vec<_> = of_namespace.cloned().collect();
        let gang_size = Some(report.members.len() as u64).filter(|size| *size > 1);
        let context =
            Context { inventory, limits: &limits, gang_size, admitted: true, ..Context::new(&report.policy, history) };
        match rewrite(Some(&json!(next)), &report.key, context) {
            Ok(changes) => {
                explained.retry = Some(changes.explanation.as_str().into());
                explained.warnings.extend(changes.warnings);
            }
            Err(invalid) => explained.warnings.push(format!("The retry cannot be placed: {invalid}.")),
        }
    }
}

fn is_its_retry(next: &Pod, evidence: &Evidence) -> Option<bool> {
    let attempt = Identity::of(&evidence.pod)?.attempt?;
    let finished = evidence.finish_time();
    Some(Identity::of(next)?.retries(attempt, finished, next.metadata.creation_timestamp.unwrap_or(finished)))
}

fn members(observation: &Observation) -> Vec<Member> {
    let members = observation.members().into_iter().map(|(pod, role)| Member {
        rank: pod.rank.clone(),
        name: pod.name.clone(),
        host: pod.host.name.clone(),
        exit_code: pod.exit_code,
        role: role.name(),
        guilty: pod.is_guilty,
    });
    members.collect()
}
