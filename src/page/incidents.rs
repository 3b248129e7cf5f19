//! Outages with the way to their steps, and the steps that may hang.

use jiff::Timestamp;
use maud::{Markup, html};

use super::address::Address;
use super::attempt::host_link;
use super::layout::{name, time};
use crate::domain::hang::Hang;
use crate::domain::outage::Outage;
use crate::domain::text::listing;
use crate::domain::time::{after, before, minutes};
use crate::domain::{Cause, Word};
use crate::service::Scope;

/// Those that are planned or open, and those that touch the window.
pub(super) fn outages(scope: &Scope, all: &[Outage], now: Timestamp) -> Markup {
    let is_shown =
        |outage: &&Outage| !outage.has_ended(now) || (outage.start < scope.end && outage.end > Some(scope.start));
    let shown: Vec<_> = all.iter().filter(is_shown).collect();
    html! {
        @if !shown.is_empty() {
            section {
                h2 { "Outages" }
                @for outage in shown { (entry(scope, outage, now)) }
            }
        }
    }
}

fn entry(scope: &Scope, outage: &Outage, now: Timestamp) -> Markup {
    let state = if outage.has_ended(now) {
        "ENDED"
    } else if outage.is_open(now) {
        "OPEN"
    } else {
        "PLANNED"
    };
    // An attempt that began in it may end long after it.
    let its_time = Scope {
        start: before_it(outage),
        end: scope.end.max(after(outage.start, minutes(1))).max(now),
        ..scope.clone()
    };
    let its_steps =
        Address { search: outage.name.clone(), cause: Cause::Outage.name().into(), ..Address::of_failures(&its_time) };
    let workloads: Vec<_> = outage.workloads.iter().map(|(_, workload)| workload).collect();
    html! {
        p {
            span class={ "word " (state) } { (state) } " " b { a href=(its_steps.link()) { (name(&outage.name)) } }
            span.soft {
                " from " (time(outage.start))
                @if let Some(end) = outage.end { " until " (time(end)) }
                @if !outage.actor.is_empty() { ", declared by " (name(&outage.actor)) }
                @if let Some(actor) = outage.ended_by.as_ref().filter(|actor| !actor.is_empty()) { ", ended by " (name(actor)) }
            }
            br; (outage.summary()) ". "
            @if outage.namespaces.iter().any(|namespace| !namespace.is_empty()) { "It covers " (name(&listing(&Vec::from_iter(&outage.namespaces)))) ". " }
            @if !workloads.is_empty() { span.soft { "Shown by " (name(&listing(&workloads))) "." } }
        }
    }
}

/// A list goes by when attempts say that they ended, which is before they are stored.
fn before_it(outage: &Outage) -> Timestamp {
    before(outage.start, minutes(60))
}

pub(super) fn hangs(scope: &Scope, hangs: &[Hang]) -> Markup {
    html! {
        @if !hangs.is_empty() {
            section {
                h2 { "Steps that may hang now" }
                @for hang in hangs {
                    p {
                        b { a href=(Address::of_step(scope, &hang.key(&scope.cluster)).link()) { (name(&hang.node)) } }
                        span.soft { " in " (name(&hang.namespace)) ", pod " (name(&hang.pod)) " on " (host_link(scope, &hang.host)) }
                        br; (hang.overrun) "."
                    }
                }
            }
        }
    }
}
