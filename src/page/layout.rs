//! The frame around every page, and the small pieces that pages share.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Visit;
use super::address::{ALL, Address};
use crate::domain::Word;
use crate::domain::fleet::Share;
use crate::domain::text::excerpt;
use crate::domain::time::show_time;

pub(super) fn document(
    notice: Option<&str>,
    address: &Address,
    visit: Option<&Visit<'_>>,
    title: &str,
    content: &Markup,
) -> Markup {
    let cluster = visit.map(|visit| &visit.scope.cluster).filter(|cluster| !cluster.is_empty());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (excerpt(title)) @if let Some(cluster) = cluster { " · " (excerpt(cluster)) } " · retryd" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { a href=(address.home().link()) { "retryd" } }
                    @if let Some(notice) = notice { span.notice { (notice) } }
                    (search_form(address, visit))
                }
                @if let Some(visit) = visit { (cluster_tabs(visit)) }
                main { (content) }
            }
        }
    }
}

/// It takes no filter along, and keeps to a namespace only if the visitor must.
fn search_form(address: &Address, visit: Option<&Visit<'_>>) -> Markup {
    html! {
        form role="search" {
            input type="search" name="search" value=(address.search) aria-label="Find" placeholder="A pod, step, workflow or host";
            @if let Some(visit) = visit {
                input type="hidden" name="cluster" value=(visit.scope.cluster);
                @if !visit.sees_all_namespaces() { input type="hidden" name="namespace" value=(visit.scope.namespace); }
            }
            button { "Find" }
        }
    }
}

/// A search goes along to the other cluster, and stays there whatever it finds.
fn cluster_tabs(Visit { clusters, scope, address, .. }: &Visit<'_>) -> Markup {
    let show = if address.search.is_empty() { "" } else { ALL };
    let of = |cluster: &str| Address {
        cluster: Some(cluster.into()),
        search: address.search.clone(),
        show: show.into(),
        ..address.home()
    };
    html! {
        @if clusters.iter().any(|cluster| *cluster != scope.cluster) {
            nav aria-label="Clusters" {
                @for cluster in clusters {
                    a href=(of(cluster).link()) aria-current=[(*cluster == scope.cluster).then_some("page")] { (cluster_name(cluster)) }
                }
            }
        }
    }
}

pub(super) fn cluster_name(cluster: &str) -> String {
    if cluster.is_empty() { "unnamed cluster".into() } else { excerpt(cluster) }
}

pub(super) fn share(Share { count, total }: Share) -> String {
    format!("{} of {}", number(count), number(total))
}

/// A verdict, fault or state, in its colour.
pub(super) fn word(word: impl Word) -> Markup {
    html! { span class={ "word " (word.name()) } { (word.name()) } }
}

pub(super) fn time(time: Timestamp) -> Markup {
    html! { time { (show_time(time)) } }
}

/// A user's name for something, which may be empty or very long.
pub(super) fn name(text: &str) -> Markup {
    html! { @if text.is_empty() { span.soft { "none" } } @else { (excerpt(text)) } }
}

/// A figure that leads to the list behind it.
pub(super) fn figure(value: u64, list: &Address) -> Markup {
    html! { a.figure href=(list.link()) { (number(value)) } }
}

/// With thousands separators.
pub(super) fn number(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}
