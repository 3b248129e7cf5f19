//! The hosts' standing, with the evidence against each.

use maud::{Markup, html};

use super::address::Address;
use super::attempt::host_link;
use super::layout::{name, number, time, word};
use crate::domain::NodeKey;
use crate::domain::fleet::{Enforcement, HostState, Strike};
use crate::service::{HostStatus, Scope};

const HEALTHY_SHOWN: usize = 200;

pub(super) fn list(scope: &Scope, hosts: &[HostStatus], enforcement: Enforcement) -> Markup {
    let (healthy, marked): (Vec<_>, Vec<_>) = hosts.iter().partition(|host| host.state == HostState::Healthy);
    html! {
        section {
            h2 { "Hosts now" }
            @if enforcement == Enforcement::Off {
                p.soft { "retryd runs with --quarantine off, so it does not look for bad hosts." }
            } @else if marked.is_empty() {
                p.soft { "No host is under suspicion." }
            }
            @for host in marked.iter().chain(healthy.iter().filter(|host| host.mark.is_some())) {
                (standing(scope, host, marked.len() <= 2))
            }
            @if !healthy.is_empty() {
                details {
                    summary { (number(healthy.len() as u64)) " with no mark" }
                    p {
                        @for host in healthy.iter().take(HEALTHY_SHOWN) { (host_link(scope, &host.name)) " " }
                        @if healthy.len() > HEALTHY_SHOWN { span.soft { "… Find any other by its name." } }
                    }
                }
            }
        }
    }
}

pub(super) fn one(scope: &Scope, host: &HostStatus) -> Markup {
    html! { section { h2 { "This host now" } (standing(scope, host, true)) } }
}

fn standing(scope: &Scope, host: &HostStatus, has_room: bool) -> Markup {
    let mark = host.mark.clone().unwrap_or_default();
    let is_marked = host.state != HostState::Healthy;
    html! {
        p {
            (word(host.state)) " " b { (host_link(scope, &host.name)) }
            @if let Some(namespace) = &mark.namespace { " for namespace " (name(namespace)) }
            @if !mark.actor.is_empty() { span.soft { " by " (name(&mark.actor)) } }
            @if let Some(until) = mark.until { span.soft { @if is_marked { " until " } @else { " since " } (time(until)) } }
            br; (host.explanation)
        }
        @if !mark.strikes.is_empty() {
            details open[has_room && is_marked] {
                summary { "Evidence" }
                ul.evidence { @for strike in &mark.strikes { li { (evidence(scope, strike)) } } }
            }
        }
    }
}

fn evidence(scope: &Scope, strike: &Strike) -> Markup {
    let Strike { namespace, workflow, node, .. } = strike.clone();
    let key = NodeKey { cluster: scope.cluster.clone(), namespace, workflow, node };
    html! {
        span.soft { (time(strike.time)) } " " a href=(Address::of_step(scope, &key).link()) { (name(&key.node)) } " " span.soft { "of " (name(&key.workflow)) } " " span.word { (strike.cause) } " "
        span.soft {
            @if strike.witness.is_empty() {
                "Hardware needs no witness."
            } @else {
                (format!("Its workload fails {:.0}% of the time elsewhere, and other work later passed on ", strike.rate_elsewhere * 100.0))
                (host_link(scope, &strike.witness)) "."
            }
        }
    }
}
