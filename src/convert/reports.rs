//! A summary as a message.

use super::{to_duration, to_timestamp};
use crate::domain::fleet::{Cost, MemoryAdvice, MessageGroup, Offender, Preview, Share, Totals};
use crate::domain::hang::Hang;
use crate::domain::history::Effect;
use crate::domain::{Cause, Fault, Word};
use crate::proto;
use crate::service::Summary;

pub fn report(summary: Summary, messages: Vec<MessageGroup>) -> proto::Report {
    let Summary {
        scope,
        totals,
        worst_hosts,
        worst_workloads,
        costliest_workloads,
        costliest_namespaces,
        memory_advice,
        churn,
        hangs,
        previews,
        is_of_an_unknown_cluster,
    } = summary;
    let mut causes: Vec<_> = totals.by_cause.iter().map(cause_total).collect();
    causes.sort_by_key(|total| -total.failures);
    let (failures, lost) = totals.failures(|_, _| true);
    proto::Report {
        window: Some(proto::Window {
            start_time: Some(to_timestamp(scope.start)),
            end_time: Some(to_timestamp(scope.end)),
        }),
        attempts: totals.attempts as i64,
        user_failures: totals.failures(|_, fault| fault == Fault::User).0 as i64,
        system_failures: totals.failures(|_, fault| fault == Fault::System).0 as i64,
        gave_up: totals.gave_up as i64,
        causes,
        user_retries_saved: totals.had(Effect::Saved) as i64,
        hopeless_retries_spared: totals.had(Effect::Spared) as i64,
        second_opinions_passed: share(totals.second_opinions),
        time_lost: Some(to_duration(lost.run_time)),
        moved_retries_succeeded: share(totals.moved),
        same_host_retries_succeeded: share(totals.stayed),
        unknown_failures: share(Share {
            count: totals.failures(|cause, _| cause == Cause::Unknown).0,
            total: failures,
        }),
        unrecognised_failures: share(Share { count: totals.unrecognised, total: failures }),
        unrecognised_messages: messages.into_iter().map(message_group).collect(),
        protected_attempts_lost: share(totals.protected),
        unprotected_attempts_lost: share(totals.unprotected),
        worst_hosts: worst_hosts.into_iter().map(offender).collect(),
        worst_workloads: worst_workloads.top.into_iter().map(offender).collect(),
        pods_lost_with_host: totals.failures(|cause, _| cause.is_host_loss()).0 as i64,
        host_births: churn.births as i64,
        host_removals: churn.short_lived.total as i64,
        short_lived_hosts: share(churn.short_lived),
        resources_lost: Some(hours(lost)),
        costliest_namespaces: costliest_namespaces.top.into_iter().map(offender).collect(),
        costliest_workloads: costliest_workloads.top.into_iter().map(offender).collect(),
        changes: Some(changes(&totals)),
        advised_user_retries_saved: totals.would_have(Effect::Saved) as i64,
        advised_hopeless_retries_spared: totals.would_have(Effect::Spared) as i64,
        steps_rescued: totals.had(Effect::Rescued) as i64,
        advised_steps_rescued: totals.would_have(Effect::Rescued) as i64,
        failed_after_rescue: totals.had(Effect::FailedAfterRescue) as i64,
        previews: previews.into_iter().map(preview).collect(),
        unknown_cluster: is_of_an_unknown_cluster,
        hangs: hangs.into_iter().map(hang).collect(),
        memory_advice: memory_advice.into_iter().map(advice).collect(),
    }
}

fn share(share: Share) -> Option<proto::Share> {
    Some(proto::Share { count: share.count as i64, total: share.total as i64 })
}

fn hours(cost: Cost) -> proto::ResourceHours {
    let [gpu_hours, cpu_hours, memory_gib_hours] = cost.hours();
    proto::ResourceHours { gpu_hours, cpu_hours, memory_gib_hours }
}

fn cause_total(((cause, fault), (failures, lost)): (&(Cause, Fault), &(u64, Cost))) -> proto::CauseTotal {
    proto::CauseTotal {
        cause: cause.number(),
        fault: fault.number(),
        failures: *failures as i64,
        time_lost: Some(to_duration(lost.run_time)),
        resources_lost: Some(hours(*lost)),
    }
}

fn offender(Offender { namespace, name, failures, lost }: Offender) -> proto::Offender {
    proto::Offender {
        name,
        namespace,
        failures: failures as i64,
        time_lost: Some(to_duration(lost.run_time)),
        resources_lost: Some(hours(lost)),
    }
}

fn changes(totals: &Totals) -> proto::Changes {
    proto::Changes {
        excluded_succeeded: share(totals.excluded),
        avoided_succeeded: share(totals.avoided),
        mended_succeeded: share(totals.mended),
        observed_succeeded: share(totals.observed),
        wait_under_exclusions: Some(to_duration(totals.wait_under_exclusions)),
        wait_without_exclusions: Some(to_duration(totals.wait_without_exclusions)),
        stranded: totals.stranded as i64,
    }
}

fn advice(advice: MemoryAdvice) -> proto::MemoryAdvice {
    let signed = |bytes: u64| bytes.try_into().unwrap_or(i64::MAX);
    proto::MemoryAdvice {
        namespace: advice.namespace,
        workload: advice.workload,
        container: advice.container,
        workflows: advice.workflows as i64,
        killed_at_bytes: signed(advice.killed_at_bytes),
        advised_bytes: signed(advice.advised_bytes),
    }
}

fn preview(Preview { effect, namespace, workload, failures, why }: Preview) -> proto::Preview {
    proto::Preview { effect: effect.number(), namespace, workload, failures: failures as i64, explanation: why }
}

fn hang(hang: Hang) -> proto::Hang {
    proto::Hang {
        namespace: hang.namespace,
        workflow: hang.workflow,
        node: hang.node,
        workload: hang.workload,
        pod_name: hang.pod,
        host: hang.host,
        run_time: Some(to_duration(hang.overrun.ran)),
        longest_run_time: Some(to_duration(hang.overrun.longest)),
    }
}

fn message_group(group: MessageGroup) -> proto::MessageGroup {
    let (top_host, top_host_failures) = group.top_host.unwrap_or_default();
    proto::MessageGroup {
        shape: group.shape,
        example: group.example,
        cause: group.cause.number(),
        failures: group.failures as i64,
        hosts: group.hosts as i64,
        workloads: group.workloads as i64,
        top_host,
        top_host_failures: top_host_failures as i64,
    }
}
