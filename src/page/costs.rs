//! Who failed most, what that cost, and what retryd did about it.

use maud::{Markup, html};

use super::address::Address;
use super::attempt::host_link;
use super::layout::{figure, name, number, share};
use crate::domain::fleet::{Offender, Ranking, Totals};
use crate::domain::time::show_duration;
use crate::service::{Scope, Summary};

/// How a row is named, and the list of its failures.
type Describe<'a> = &'a dyn Fn(&Offender) -> (Markup, Address);

pub(super) fn rankings(summary: &Summary) -> Markup {
    let scope = &summary.scope;
    let host = |Offender { name, .. }: &Offender| {
        (host_link(scope, name), Address { host: name.clone(), ..Address::of_failures(scope) })
    };
    let workload = |Offender { namespace, name, .. }: &Offender| {
        (workload_link(scope, namespace, name), Address::of_workload(scope, namespace, name))
    };
    let namespace = |offender: &Offender| {
        let list = Address::of_failures(scope).within(&offender.name);
        (html! { a href=(list.link()) { (name(&offender.name)) } }, list)
    };
    let workloads = &summary.worst_workloads;
    html! {
        div.pair {
            (by_failures("Hosts with the most failures", &summary.worst_hosts, &host, Markup::default()))
            (by_failures("Workloads with the most failures", &workloads.top, &workload, rest_and_total(workloads, failure_cells)))
            (by_cost("Hours lost, by namespace", &summary.costliest_namespaces, &namespace))
            (by_cost("Hours lost, by workload", &summary.costliest_workloads, &workload))
        }
    }
}

pub(super) fn advice(summary: &Summary) -> Markup {
    html! {
        @if !summary.memory_advice.is_empty() {
            section {
                h2 { "Specs with too little memory" }
                @for advice in &summary.memory_advice {
                    p { (workload_link(&summary.scope, &advice.namespace, &advice.workload)) br; (advice) }
                }
            }
        }
    }
}

pub(super) fn changes(totals: &Totals) -> Markup {
    let shares = [
        ("Pods that it kept off some hosts", totals.excluded),
        ("Pods that it steered softly", totals.avoided),
        ("Pods that it mended", totals.mended),
        ("Pods that it would have changed, but only observed", totals.observed),
    ];
    let others = totals.attempts.saturating_sub(totals.excluded.total);
    let each = |wait: std::time::Duration, pods: u64| show_duration(wait.div_f64(pods.max(1) as f64));
    html! {
        section {
            h2 { "What retryd did to pods" }
            @if shares.iter().all(|(_, share)| share.total == 0) { p.soft { "It changed none of those that ended in this window." } }
            table {
                @for (what, part) in shares.into_iter().filter(|(_, share)| share.total > 0) { tr { td { (what) } td.number { (share(part)) " passed" } } }
            }
            @if totals.excluded.total > 0 {
                p {
                    "Under its exclusions pods waited " (show_duration(totals.wait_under_exclusions)) " for hosts: "
                    (each(totals.wait_under_exclusions, totals.excluded.total)) " each, where others waited "
                    (each(totals.wait_without_exclusions, others)) ". " (number(totals.stranded)) " found no host."
                }
            }
        }
    }
}

pub(super) fn workload_link(scope: &Scope, namespace: &str, workload: &str) -> Markup {
    let link = Address::of_workload(scope, namespace, workload).link();
    html! { a href=(link) { (name(workload)) } @if !namespace.is_empty() { " " span.soft { "in " (name(namespace)) } } }
}

fn by_failures(title: &str, worst: &[Offender], describe: Describe<'_>, last_rows: Markup) -> Markup {
    html! {
        section {
            h2 { (title) }
            table {
                tr { th { "Name" } th.number { "Failures" } th.number { "Time lost" } }
                @for offender in worst {
                    @let (link, list) = describe(offender);
                    tr { td { (link) } td.number { (figure(offender.failures, &list)) } td.number { (show_duration(offender.lost.run_time)) } }
                }
                (last_rows)
            }
        }
    }
}

fn by_cost(title: &str, ranking: &Ranking, describe: Describe<'_>) -> Markup {
    html! {
        section {
            h2 { (title) }
            table {
                tr { th { "Name" } th.number { "GPU" } th.number { "CPU" } th.number { "GiB" } }
                @for offender in &ranking.top { tr { td { (describe(offender).0) } (cost_cells(offender)) } }
                (rest_and_total(ranking, cost_cells))
            }
        }
    }
}

fn rest_and_total(ranking: &Ranking, cells: fn(&Offender) -> Markup) -> Markup {
    html! {
        @if ranking.others > 0 { tr.soft { td { (number(ranking.others as u64)) " more" } (cells(&ranking.rest)) } }
        tr.total { td { "Total" } (cells(&ranking.total())) }
    }
}

fn failure_cells(offender: &Offender) -> Markup {
    html! { td.number { (number(offender.failures)) } td.number { (show_duration(offender.lost.run_time)) } }
}

fn cost_cells(offender: &Offender) -> Markup {
    html! {
        @for hours in offender.lost.hours() {
            td.number { @if hours < 10.0 { (format!("{hours:.1}")) } @else { (number(hours.round() as u64)) } }
        }
    }
}
