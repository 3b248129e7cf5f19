//! Above a list: how long it is, and the workflows and hosts that it is mostly of.

use maud::{Markup, html};

use super::address::Address;
use super::layout::{name, number};
use crate::domain::NodeKey;
use crate::service::{Breakdown, Scope};

const SHOWN: usize = 5;

pub(super) fn count(breakdown: &Breakdown) -> Markup {
    html! {
        @match breakdown.count {
            Some(count) => { b.count { (number(count)) } " in all. " }
            None => { "At least " (number(breakdown.summarised)) ". " }
        }
    }
}

pub(super) fn tables(scope: &Scope, here: &Address, breakdown: &Breakdown) -> Markup {
    let workflow = |(namespace, workflow): &(String, String)| {
        let key = NodeKey { namespace: namespace.clone(), workflow: workflow.clone(), ..NodeKey::default() };
        html! { a href=(Address::of_step(scope, &key).link()) { (name(workflow)) } }
    };
    let host =
        |host: &String| html! { a href=(Address { host: host.clone(), ..here.clone() }.link()) { (name(host)) } };
    html! {
        @if breakdown.summarised > 1 {
            @if breakdown.count != Some(breakdown.summarised) { p.soft { "Of the latest " (number(breakdown.summarised)) ":" } }
            div.pair.breakdown { (table("Workflows", &breakdown.workflows, workflow)) (table("Hosts", &breakdown.hosts, host)) }
        }
    }
}

fn table<T>(title: &str, counts: &[(T, u64)], link: impl Fn(&T) -> Markup) -> Markup {
    let (shown, rest) = counts.split_at(SHOWN.min(counts.len()));
    html! {
        table {
            tr { th { (title) ": " (number(counts.len() as u64)) } th.number { "Attempts" } }
            @for (item, count) in shown { tr { td { (link(item)) } td.number { (number(*count)) } } }
            @if !rest.is_empty() {
                tr.soft { td { (number(rest.len() as u64)) " more" } td.number { (number(rest.iter().map(|(_, count)| count).sum())) } }
            }
        }
    }
}
