//! The list of attempts, to which every figure, bar and search leads.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use maud::{Markup, html};

use super::address::{ALL, Address, FAILURES};
use super::filters::{self, CHOICES};
use super::layout::{cluster_name, time};
use super::{Problem, Reply, Visit, attempt, breakdown, hosts};
use crate::access::Reach;
use crate::domain::Invalid;
use crate::service::{AttemptFilter, Position, Scope};

const PAGE_SIZE: usize = 50;
const CLUSTERS_SEARCHED: usize = 20;

pub(super) async fn show(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let Visit { service, scope, address, .. } = visit;
    let after = position(&address.after)?;
    let Address { cluster, namespace, from, to, .. } = Address::of(scope);
    let mut here =
        Address { cluster, namespace, from, to, window: String::new(), after: String::new(), ..(*address).clone() };
    if here.show.is_empty() {
        here.show = what_to_show(visit).await?.into();
    }
    let filter = filters::read(scope, &here)?;
    let page = service.list_attempts(&filter, after, PAGE_SIZE).await?;
    let has_none = page.attempts.is_empty() && page.next.is_none();
    let elsewhere = if after.is_none() { other_clusters_with(visit, &filter).await? } else { Vec::new() };
    let in_cluster = |cluster: &str| Address { cluster: Some(cluster.into()), ..(*address).clone() };
    if let Some(other) = elsewhere.first().filter(|_| has_none && address.show.is_empty()) {
        return Ok(Reply::SeeOther(in_cluster(other).into()));
    }
    let whole = service.breakdown(&filter).await?;
    let title = filters::in_words(&here);
    let content = html! {
        (standing_of_its_host(visit, &filter).await?)
        section {
            h2 { (title) }
            p.soft {
                (breakdown::count(&whole)) "Newest first, in " (cluster_name(&scope.cluster)) ", "
                @if scope.start > Timestamp::UNIX_EPOCH { "from " (time(scope.start)) " " }
                "up to " (time(scope.end)) "."
                @for cluster in &elsewhere { " " a href=(in_cluster(cluster).link()) { "Also in " (cluster_name(cluster)) } "." }
            }
            nav aria-label="Which attempts" {
                @for (value, text) in CHOICES {
                    a href=(Address { show: value.into(), ..here.clone() }.link()) aria-current=[(value == here.show).then_some("page")] { (text) }
                }
            }
            details { summary { "Change the filters" } (filters::form(&here)) }
            @if after.is_none() { (breakdown::tables(scope, &here, &whole)) }
            @if has_none { p.soft { "No attempt matches. Widen the window, or change the filters; old workflows expire." } }
            ol.attempts { @for listed in &page.attempts { (attempt::in_a_list(scope, &listed.key, &listed.attempt)) } }
            @if let Some(next) = page.next {
                @if page.attempts.len() < PAGE_SIZE && !here.search.is_empty() {
                    p.soft {
                        "Searched back to " (time(next.end_time())) ". Older attempts may match too; the whole name of a "
                        "pod, a step, a workflow or a host is found at once."
                    }
                }
                p { a href=(Address { after: BASE64_URL_SAFE_NO_PAD.encode(next.to_bytes()), ..here.clone() }.link()) { "Older attempts" } }
            }
        }
    };
    Ok(Reply::Page(title, content))
}

/// All that a search finds, unless that is more than a page and its failures could be lost in it.
async fn what_to_show(Visit { service, scope, address, .. }: &Visit<'_>) -> Result<&'static str, Problem> {
    let list = async |show: &str, size| {
        let filter = filters::read(scope, &Address { show: show.into(), ..(*address).clone() })?;
        Ok::<_, Problem>(service.list_attempts(&filter, None, size).await?)
    };
    let fits_a_page = !address.search.is_empty() && list(ALL, PAGE_SIZE).await?.next.is_none();
    Ok(if fits_a_page || list(FAILURES, 1).await?.attempts.is_empty() { ALL } else { FAILURES })
}

async fn other_clusters_with<'a>(visit: &'a Visit<'_>, filter: &AttemptFilter) -> Result<Vec<&'a str>, Problem> {
    let Visit { service, scope, grant, clusters, .. } = visit;
    let may_be_searched = |cluster: &&String| {
        !filter.search.text().is_empty()
            && **cluster != scope.cluster
            && grant.check(cluster, Reach::of_filter(&scope.namespace)).is_ok()
    };
    let mut found = Vec::new();
    for cluster in clusters.iter().filter(may_be_searched).take(CLUSTERS_SEARCHED) {
        let there =
            AttemptFilter { scope: Scope { cluster: cluster.clone(), ..filter.scope.clone() }, ..filter.clone() };
        if !service.list_attempts(&there, None, 1).await?.attempts.is_empty() {
            found.push(cluster.as_str());
        }
    }
    Ok(found)
}

/// As of now, whatever the window.
async fn standing_of_its_host(visit: &Visit<'_>, filter: &AttemptFilter) -> Result<Markup, Problem> {
    let name = if filter.host.is_empty() { filter.search.text() } else { &filter.host };
    if name.is_empty() || !visit.sees_all_namespaces() {
        return Ok(Markup::default());
    }
    let all = visit.service.hosts(&visit.scope.cluster, false, "", usize::MAX).await?;
    Ok(all.iter().find(|host| host.name == name).map(|host| hosts::one(&visit.scope, host)).unwrap_or_default())
}

fn position(text: &str) -> Result<Option<Position>, Invalid> {
    let read = || {
        let position = BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| Position::from_bytes(&bytes));
        position.ok_or_else(|| Invalid::new("after", "is no place in the list", "copy the whole link"))
    };
    (!text.is_empty()).then(read).transpose()
}
