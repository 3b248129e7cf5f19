//! One attempt as a card, which reads alike in the list and under its step, and at any width.

use std::ops::Range;

use jiff::Timestamp;
use maud::{Markup, html};

use super::address::Address;
use super::chart::colour;
use super::layout::{name, time, word};
use crate::domain::history::{Attempt, describe_reset};
use crate::domain::observe::Observation;
use crate::domain::time::{elapsed, show_duration};
use crate::domain::{NodeKey, Word};
use crate::service::Scope;

const MEMBERS_SHOWN: usize = 64;

/// With links to its workflow, its step and its workload.
pub(super) fn in_a_list(scope: &Scope, key: &NodeKey, attempt: &Attempt) -> Markup {
    let workload = &attempt.observation.workload;
    let of_workload = Address::of_workload(scope, &key.namespace, workload);
    let of_workflow = Address { node: String::new(), ..Address::of_step(scope, key) };
    html! {
        li {
            (headline(scope, attempt))
            dl {
                div { dt { "Step" } dd { a href={ (Address::of_step(scope, key).link()) "#" (anchor(attempt)) } { (name(&key.node)) } } }
                div { dt { "Workflow" } dd { a href=(of_workflow.link()) { (name(&key.workflow)) } } }
                div { dt { "Namespace" } dd { (name(&key.namespace)) } }
                (pod_and_host(scope, attempt))
                div { dt { "Workload" } dd { a href=(of_workload.link()) { (name(workload)) } } }
            }
            @if attempt.has_failed() { p { (attempt.answer.explanation) } }
        }
    }
}

/// With a bar of its own on the step's time line, so that a long attempt hides no short one.
pub(super) fn under_its_step(scope: &Scope, attempt: &Attempt, whole: &Range<Timestamp>) -> Markup {
    let observation = &attempt.observation;
    let percent = |time| {
        100.0 * elapsed(whole.start, time).as_secs_f64() / elapsed(whole.start, whole.end).as_secs_f64().max(1e-6)
    };
    let left = percent(start_of(attempt)).min(99.0);
    let width = (percent(observation.finish_time) - left).max(1.0);
    html! {
        li id=(anchor(attempt)) {
            (headline(scope, attempt))
            div.track { i style=(format!("margin-left:{left:.1}%;width:{width:.1}%;background:{}", colour(attempt.cause()))) {} }
            dl { (pod_and_host(scope, attempt)) }
            p { (attempt.answer.explanation) }
            @for change in observation.pods().flat_map(|pod| &pod.changes) { p.soft { (change) } }
            @if let Some(reset) = &attempt.answer.reset { p { b { (describe_reset(&reset.actor, reset.time, &reset.reason)) } } }
            @if observation.is_a_gang() { (members(scope, observation)) }
        }
    }
}

pub(super) fn start_of(attempt: &Attempt) -> Timestamp {
    let Observation { start_time, finish_time, .. } = attempt.observation;
    start_time.unwrap_or(finish_time).min(finish_time)
}

pub(super) fn host_link(scope: &Scope, host: &str) -> Markup {
    html! {
        @if host.is_empty() { (name(host)) } @else { a href=(Address { host: host.into(), ..Address::of_failures(scope) }.link()) { (name(host)) } }
    }
}

fn anchor(attempt: &Attempt) -> String {
    format!("attempt-{}", attempt.first_seq)
}

fn headline(scope: &Scope, attempt: &Attempt) -> Markup {
    let Attempt { run, number, observation, answer, .. } = attempt;
    html! {
        div.headline {
            @match &answer.ending {
                Some(ending) => span.word.GIVE_UP { "ENDED (" (name(&ending.reason)) ")" },
                None => (word(answer.verdict)),
            }
            @if let Some(failure) = &answer.failure {
                a.word href=(Address { cause: failure.cause.name().into(), ..Address::of_failures(scope) }.link()) { (failure.cause) }
                (word(failure.fault))
                @if attempt.is_advice() && answer.ending.is_none() { span.soft { "advice only" } }
            }
            span.soft { "attempt " (number) @if *run != 0 { " of run " (run) } ", ran " (show_duration(observation.run_time())) }
            span.soft { (time(observation.finish_time)) }
        }
    }
}

fn pod_and_host(scope: &Scope, attempt: &Attempt) -> Markup {
    let Observation { pod, other_pods, .. } = &attempt.observation;
    html! {
        div { dt { "Pod" } dd { (name(&pod.name)) @if !other_pods.is_empty() { span.soft { " and " (other_pods.len()) " more of its gang" } } } }
        div { dt { "Host" } dd { (host_link(scope, &pod.host.name)) } }
    }
}

fn members(scope: &Scope, observation: &Observation) -> Markup {
    let members = observation.members();
    html! {
        details {
            summary { (members.len()) " members" }
            table {
                tr { th { "Rank" } th { "Pod and host" } th.number { "Exit" } th { "Role" } }
                @for (pod, role) in members.iter().take(MEMBERS_SHOWN) {
                    tr {
                        td { (name(&pod.rank)) }
                        td { (name(&pod.name)) br; (host_link(scope, &pod.host.name)) @if pod.is_guilty { b { " (blamed)" } } }
                        td.number { @if let Some(code) = pod.exit_code { (code) } }
                        td.word { (role) }
                    }
                }
            }
            @if members.len() > MEMBERS_SHOWN { p.soft { "These are the first " (MEMBERS_SHOWN) ", with the culprits on top." } }
        }
    }
}
