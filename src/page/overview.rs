//! The front page: failures over time, the hosts, the latest failures, and what they cost.

use jiff::Timestamp;
use maud::{Markup, html};

use super::address::Address;
use super::layout::{cluster_name, name, time};
use super::{Problem, Reply, Visit, attempt, chart, costs, effects, hosts, incidents};
use crate::domain::time::{after, before, elapsed, minutes};
use crate::service::{AttemptFilter, Scope};

const WINDOWS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];
const LATEST_SHOWN: usize = 5;

pub(super) async fn show(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let Visit { service, scope, .. } = visit;
    let summary = service.summary(scope.clone()).await?;
    let failures = AttemptFilter { scope: scope.clone(), failures_only: true, ..AttemptFilter::default() };
    let (outages, trend, latest) = tokio::try_join!(
        service.outages(&scope.cluster, &scope.namespace),
        service.trend(&summary, chart::bar_width(scope)),
        service.list_attempts(&failures, None, LATEST_SHOWN)
    )?;
    let all_hosts = if visit.sees_all_namespaces() {
        Some(service.hosts(&scope.cluster, false, "", usize::MAX).await?)
    } else {
        None
    };
    let totals = &summary.totals;
    let has_failures = !totals.by_cause.is_empty();
    let why_empty = if totals.attempts == 0 { Some(why_empty(visit).await?) } else { None };
    Ok(Reply::Page(
        "Overview".into(),
        html! {
            (filter_form(scope))
            (effects::tiles(scope, totals))
            (incidents::outages(scope, &outages, service.now()))
            (incidents::hangs(scope, &summary.hangs))
            section {
                h2 { "Failures by cause" }
                @if let Some(why) = why_empty {
                    p { (why) }
                } @else if has_failures {
                    (chart::failures_over_time(scope, &trend))
                } @else {
                    p.soft { "Nothing failed in this window." }
                }
            }
            @if let Some(all) = all_hosts { (hosts::list(scope, &all, service.settings.enforcement)) }
            (effects::previews(&summary))
            (costs::advice(&summary))
            @if has_failures {
                (costs::rankings(&summary))
                (costs::changes(totals))
                section {
                    h2 { "Latest failures" }
                    ol.attempts { @for listed in &latest.attempts { (attempt::in_a_list(scope, &listed.key, &listed.attempt)) } }
                    p { a href=(Address::of_failures(scope).link()) { "All failures" } }
                }
            }
        },
    ))
}

fn filter_form(scope: &Scope) -> Markup {
    let here = Address::of(scope);
    let length = format!("{}s", elapsed(scope.start, scope.end).as_secs().max(1));
    let up_to_now = Address { window: length, from: String::new(), to: String::new(), ..here.clone() };
    let written = |time: Timestamp| time.strftime("%b %-d %H:%M").to_string();
    html! {
        form {
            input type="hidden" name="cluster" value=(scope.cluster);
            input type="hidden" name="from" value=(here.from);
            input type="hidden" name="to" value=(here.to);
            label { "Namespace" input name="namespace" value=(scope.namespace) size="14" placeholder="all"; }
            label {
                "Window (UTC)"
                select name="window" {
                    option value="" selected { (written(scope.start)) " to " (written(scope.end)) }
                    @for (value, text) in WINDOWS { option value=(value) { (text) } }
                }
            }
            button { "Show" }
            a.refresh href=(up_to_now.link()) { "Up to now" }
        }
    }
}

/// Tells no data from a wrong cluster, a wrong namespace and a window that is too short.
async fn why_empty(Visit { service, scope, clusters, .. }: &Visit<'_>) -> Result<Markup, Problem> {
    let ever = Scope { start: Timestamp::UNIX_EPOCH, end: after(service.now(), minutes(1)), ..scope.clone() };
    let filter = AttemptFilter { scope: ever, ..AttemptFilter::default() };
    let latest = service.list_attempts(&filter, None, 1).await?.attempts.pop();
    Ok(html! {
        @if let Some(latest) = latest {
            @let end = after(latest.end_time, minutes(1));
            "No attempts in this window. The latest ended at " (time(latest.end_time)) ": "
            a href=(Address::of(&Scope { start: before(end, minutes(24 * 60)), end, ..scope.clone() }).link()) { "show that day" } "."
        } @else if !clusters.is_empty() && !clusters.contains(&scope.cluster) {
            "Nothing is known of " (cluster_name(&scope.cluster)) ". Choose one of the clusters above."
        } @else if !scope.namespace.is_empty() {
            "Namespace " (name(&scope.namespace)) " has no stored attempts. Check its name."
        } @else {
            "No attempts are stored yet. They appear once an engine calls ShouldRetry, or retryd runs with --watch."
        }
    })
}
