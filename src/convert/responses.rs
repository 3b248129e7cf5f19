//! The domain's answers as messages.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::requests::Page;
use super::value::to_struct;
use super::{to_duration, to_timestamp};
use crate::domain::Word;
use crate::domain::decide::Decision;
use crate::domain::fleet::{Category, Strike};
use crate::domain::history::{Attempt, Balance};
use crate::domain::kube::additions::PodChange;
use crate::domain::observe::PodRecord;
use crate::domain::outage::Outage;
use crate::domain::place::{Explained, Rewrite};
use crate::domain::replay::{CAVEATS, Replayed};
use crate::domain::time::after;
use crate::proto;
use crate::service::{HostStatus, ListedAttempt, ReplayPage, WorkflowSummary};

/// A page of large gangs would pass any client's limit on a message.
const MAX_LISTED_PODS: usize = 64;

fn int32(number: u32) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// `release_time` is for a retry whose hold has been cut short.
pub fn verdict(
    Decision { attempt, replayed, .. }: Decision,
    release_time: Option<Timestamp>,
) -> proto::ShouldRetryResponse {
    let budget = |balance: Balance| proto::Budget {
        failures: int32(balance.failures),
        limit: balance.limit.map(int32),
        remaining: balance.remaining().map(int32),
    };
    let answer = attempt.answer.clone();
    let mut response = proto::ShouldRetryResponse {
        verdict: answer.verdict.number(),
        recheck_after: answer.recheck_after.map(to_duration),
        replayed,
        explanation: answer.explanation,
        user_budget: Some(budget(answer.user_budget)),
        system_budget: Some(budget(answer.system_budget)),
        attempt: int32(attempt.number),
        policy: answer.policy,
        warnings: answer.warnings,
        guilty_hosts: attempt.observation.guilty_hosts(),
        outage: attempt.observation.outage.clone(),
        release_time: release_time.map(to_timestamp),
        work_may_have_begun: !attempt.observation.work_had_not_begun,
        ..Default::default()
    };
    if let Some(failure) = answer.failure {
        response.fault = failure.fault.number();
        response.cause = failure.cause.number();
        response.rule = failure.rule;
        response.retry_after = failure.retry_after.map(to_duration);
        response.retry_time =
            failure.retry_after.map(|wait| to_timestamp(after(attempt.observation.finish_time, wait)));
        response.delete_pod = failure.delete_pod;
        response.may_still_be_running = failure.may_still_be_running;
        response.throttled = failure.throttled;
    }
    response
}

pub fn affinity(template: Option<&Value>, rewrite: Rewrite) -> proto::ComputeRetryAffinityResponse {
    proto::ComputeRetryAffinityResponse {
        affinity: Some(to_struct(&rewrite.pod["spec"]["affinity"])),
        json_patch: json!(json_patch::diff(template.unwrap_or(&json!({})), &rewrite.pod)).to_string(),
        excluded_hosts: rewrite.excluded_hosts,
        avoided_hosts: rewrite.avoided_hosts,
        doubted_hosts: rewrite.doubted_hosts,
        warnings: rewrite.warnings,
        explanation: rewrite.explanation,
        pod_disruption_budget: rewrite.disruption_budget.as_ref().map(to_struct),
    }
}

pub fn placement(explained: Explained) -> proto::ExplainPlacementResponse {
    proto::ExplainPlacementResponse {
        hosts: explained
            .hosts
            .into_iter()
            .map(|fit| proto::HostFit { name: fit.name, feasible: fit.fits, reason: fit.reason })
            .collect(),
        pools: explained
            .pools
            .into_iter()
            .map(|fit| proto::PoolFit { name: fit.name, provisionable: fit.fits, reason: fit.reason })
            .collect(),
        message: explained.message,
        warnings: explained.warnings,
    }
}

pub fn attempt(attempt: &Attempt) -> proto::Attempt {
    let Attempt { observation, answer, run, number, .. } = attempt.clone();
    let failure = answer.failure.as_ref();
    let effects = |of_advice: bool| {
        Category::of(attempt)
            .effects()
            .filter(|(_, is_predicted)| *is_predicted == of_advice)
            .map(|(effect, _)| effect.number())
            .collect()
    };
    proto::Attempt {
        effects: effects(false),
        predicted_effects: effects(true),
        gave_up: attempt.is_final_failure(),
        end_reason: answer.ending.map(|ending| ending.reason).unwrap_or_default(),
        run,
        attempt: int32(number),
        pods: observation.pods().map(attempt_pod).collect(),
        guilty_hosts: observation.guilty_hosts(),
        pod_uid: observation.pod.uid,
        pod_name: observation.pod.name,
        host: observation.pod.host.name,
        workload: observation.workload,
        outage: observation.outage,
        start_time: observation.start_time.map(to_timestamp),
        finish_time: Some(to_timestamp(observation.finish_time)),
        exit_code: observation.pod.exit_code,
        message: observation.pod.message,
        delivery: answer.delivery.number(),
        verdict: answer.verdict.number(),
        fault: failure.map_or(0, |failure| failure.fault.number()),
        cause: failure.map_or(0, |failure| failure.cause.number()),
        rule: failure.map(|failure| failure.rule.clone()).unwrap_or_default(),
        retry_after: failure.and_then(|failure| failure.retry_after).map(to_duration),
        explanation: answer.explanation,
        budget_reset: answer.reset.map(|reset| proto::BudgetReset {
            actor: reset.actor,
            reason: reset.reason,
            reset_time: Some(to_timestamp(reset.time)),
        }),
    }
}

pub fn listed_attempt(listed: ListedAttempt) -> proto::ListedAttempt {
    let mut message = attempt(&listed.attempt);
    message.pods.truncate(MAX_LISTED_PODS);
    let key = listed.key;
    proto::ListedAttempt { namespace: key.namespace, workflow: key.workflow, node: key.node, attempt: Some(message) }
}

pub fn replay(page: ReplayPage) -> proto::ReplayPoliciesResponse {
    let mut response = proto::ReplayPoliciesResponse {
        caveats: CAVEATS.map(String::from).into(),
        next_page_token: Page::token_at(page.next),
        ..Default::default()
    };
    for (listed, outcome) in page.failures {
        match outcome {
            Replayed::NotReached => response.not_reached += 1,
            Replayed::Same => response.compared += 1,
            Replayed::Changed { answer, succeeded_later } => {
                response.compared += 1;
                response.changes.push(proto::ChangedVerdict {
                    stored: Some(listed_attempt(listed)),
                    verdict: answer.verdict.number(),
                    fault: answer.failure.map_or(0, |failure| failure.fault.number()),
                    explanation: answer.explanation,
                    succeeded_later,
                });
            }
        }
    }
    response
}

fn attempt_pod(pod: &PodRecord) -> proto::AttemptPod {
    let int64 = |amount: u64| amount.try_into().unwrap_or(i64::MAX);
    let change = |change: &PodChange| proto::PodChange {
        kind: change.kind.number(),
        key: change.key.clone(),
        values: change.values.clone(),
    };
    proto::AttemptPod {
        uid: pod.uid.clone(),
        name: pod.name.clone(),
        host: pod.host.name.clone(),
        cpu_millis: int64(pod.requests.cpu_millis),
        memory_bytes: int64(pod.requests.memory_bytes),
        gpus: int64(pod.requests.gpus),
        changes: pod.changes.iter().map(change).collect(),
        role: pod.role.map_or(0, Word::number),
        rank: pod.rank.clone(),
        exit_code: pod.exit_code,
    }
}

pub fn host(status: HostStatus) -> proto::Host {
    let evidence = |strike: Strike| proto::Evidence {
        weight: strike.weight(),
        namespace: strike.namespace,
        workflow: strike.workflow,
        node: strike.node,
        workload: strike.workload,
        cause: strike.cause.number(),
        failure_time: Some(to_timestamp(strike.time)),
        failure_rate_elsewhere: strike.rate_elsewhere,
        witness_host: strike.witness,
        hardware: strike.is_of_hardware,
    };
    let HostStatus { name, pool, state, explanation, mark } = status;
    let mut host = proto::Host { name, pool, state: state.number(), explanation, ..Default::default() };
    if let Some(mark) = mark {
        host.mark_time = Some(to_timestamp(mark.since));
        host.release_time = mark.until.map(to_timestamp);
        host.namespace = mark.namespace;
        host.actor = mark.actor;
        host.evidence = mark.strikes.into_iter().map(evidence).collect();
    }
    host
}

pub fn outage(outage: Outage) -> proto::Outage {
    proto::Outage {
        summary: outage.summary(),
        name: outage.name,
        start_time: Some(to_timestamp(outage.start)),
        end_time: outage.end.map(to_timestamp),
        namespaces: outage.namespaces.into_iter().collect(),
        workloads: outage.workloads.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect(),
        declared: outage.symptom.is_none(),
        actor: outage.actor,
        ended_by: outage.ended_by,
    }
}

pub fn workflow(summary: WorkflowSummary) -> proto::Workflow {
    let update_time = Some(to_timestamp(summary.updated_at()));
    let WorkflowSummary { namespace, workflow, attempts, failures, .. } = summary;
    proto::Workflow { namespace, workflow, attempts, failures, update_time }
}
