//! A workflow's steps, and a step's attempts on a time line.

use maud::{Markup, html};

use super::address::{ALL, Address};
use super::layout::{cluster_name, name, time};
use super::{Problem, Reply, Visit, attempt};
use crate::domain::NodeKey;
use crate::domain::time::{after, minutes};
use crate::service::Scope;

const STEPS_PER_PAGE: u32 = 100;
const ATTEMPTS_PER_PAGE: u32 = 100;

pub(super) async fn show(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let Visit { scope, address, .. } = visit;
    let key = NodeKey {
        cluster: scope.cluster.clone(),
        namespace: scope.namespace.clone(),
        workflow: address.workflow.clone(),
        node: address.node.clone(),
    };
    let whole = NodeKey { node: String::new(), ..key.clone() };
    let content = if key.node.is_empty() { steps(visit, &key).await? } else { attempts(visit, &key).await? };
    let all_attempts = Address {
        search: key.workflow.clone(),
        show: ALL.into(),
        from: String::new(),
        to: String::new(),
        ..Address::of(scope)
    };
    let title = if key.node.is_empty() { format!("Workflow {}", key.workflow) } else { format!("Step {}", key.node) };
    Ok(Reply::Page(
        title,
        html! {
            section {
                h2 { "Workflow " a href=(Address::of_step(scope, &whole).link()) { (name(&key.workflow)) } }
                p.soft { "Namespace " (name(&key.namespace)) ", " (cluster_name(&key.cluster)) ". " a href=(all_attempts.link()) { "Its attempts by time" } }
                @if content.is_none() { p { "Nothing is stored for it. It may have expired." } }
            }
            (content.unwrap_or_default())
        },
    ))
}

/// `None` if there are none.
async fn steps(Visit { service, scope, address, .. }: &Visit<'_>, key: &NodeKey) -> Result<Option<Markup>, Problem> {
    let page = address.page_number()?;
    let skipped = page.saturating_mul(STEPS_PER_PAGE);
    let nodes = service.worst_nodes(key, skipped, STEPS_PER_PAGE as usize + 1).await?;
    let link = |node: &str| Address::of_step(scope, &NodeKey { node: node.into(), ..key.clone() }).link();
    let has_more = nodes.len() > STEPS_PER_PAGE as usize;
    Ok((!nodes.is_empty()).then(|| html! {
        section {
            h2 { "Steps, by their failures" }
            table {
                tr { th { "Step" } th.number { "Attempts" } th.number { "Failures" } }
                @for summary in nodes.iter().take(STEPS_PER_PAGE as usize) {
                    tr { td { a href=(link(&summary.node)) { (name(&summary.node)) } } td.number { (summary.attempts) } td.number { (summary.failures) } }
                }
            }
            (pages(Address::of_step(scope, key), page, has_more, ["Previous steps", "More steps"]))
        }
    }))
}

/// The first page has the latest.
async fn attempts(visit: &Visit<'_>, key: &NodeKey) -> Result<Option<Markup>, Problem> {
    let Visit { service, scope, address, .. } = visit;
    let total = service.count_attempts(key).await?;
    let page = address.page_number()?;
    let end = total.saturating_sub(page.saturating_mul(ATTEMPTS_PER_PAGE));
    let skipped = end.saturating_sub(ATTEMPTS_PER_PAGE);
    let shown = service.attempts(key, skipped, (end - skipped) as usize).await?;
    let starts = shown.iter().map(attempt::start_of);
    let finishes = shown.iter().map(|attempt| attempt.observation.finish_time);
    let Some((start, finish)) = starts.min().zip(finishes.max()) else { return Ok(None) };
    // What else failed on a host is asked of all namespaces, in a window that holds these attempts.
    let around = Scope {
        namespace: if visit.sees_all_namespaces() { String::new() } else { scope.namespace.clone() },
        start: scope.start.min(start),
        end: scope.end.max(after(finish, minutes(1))),
        ..scope.clone()
    };
    Ok(Some(html! {
        section {
            h2 { "Step " (name(&key.node)) }
            p.soft {
                @if shown.len() < total as usize { (shown.len()) " of " (total) " attempts. " }
                "The bars span from " (time(start)) " to " (time(finish)) "."
            }
            ol.attempts { @for attempt in &shown { (attempt::under_its_step(&around, attempt, &(start..finish))) } }
            (pages(Address::of_step(scope, key), page, skipped > 0, ["Later attempts", "Earlier attempts"]))
        }
    }))
}

fn pages(first: Address, page: u32, has_more: bool, [back, on]: [&str; 2]) -> Markup {
    let link = |page: u32| Address { page: page.to_string(), ..first.clone() }.link();
    html! {
        nav {
            @if page > 0 { a href=(link(page - 1)) { (back) } }
            @if has_more { a href=(link(page.saturating_add(1))) { (on) } }
        }
    }
}
