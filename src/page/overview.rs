//! The front page: failures over time, the hosts, the latest failures, and what they cost.

use jiff::Timestamp;
use maud::{Markup, html};

use super::address::{ALL, Address, GAVE_UP};
use super::layout::{cluster_name, name, number, time};
use super::{Problem, Visit, attempt, chart, costs, hosts, incidents};
use crate::access::Reach;
use crate::domain::Fault;
use crate::domain::fleet::Totals;
use crate::domain::time::{after, before, elapsed, minutes, show_duration};
use crate::service::{AttemptFilter, Scope};

const WINDOWS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];
const LATEST_SHOWN: usize = 5;

pub(super) async fn show(visit: &Visit<'_>) -> Result<Markup, Problem> {
    let Visit { service, scope, grant, .. } = visit;
    let summary = service.summary(scope.clone()).await?;
    let failures = AttemptFilter { scope: scope.clone(), failures_only: true, ..AttemptFilter::default() };
    let (outages, trend, latest) = tokio::try_join!(
        service.outages(&scope.cluster, &scope.namespace),
        service.trend(&summary, chart::bar_width(scope)),
        service.list_attempts(&failures, None, LATEST_SHOWN)
    )?;
    let all_hosts = match grant.check(&scope.cluster, Reach::All) {
        Ok(()) => Some(service.hosts(&scope.cluster, false, "", usize::MAX).await?),
        Err(_) => None,
    };
    let totals = &summary.totals;
    let has_failures = !totals.by_cause.is_empty();
    let why_empty = if totals.attempts == 0 { Some(why_empty(visit).await?) } else { None };
    Ok(html! {
        (filter_form(visit))
        (tiles(scope, totals))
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
    })
}

fn filter_form(Visit { address, scope, .. }: &Visit<'_>) -> Markup {
    let is_absolute = address.window.is_empty() && !(address.from.is_empty() && address.to.is_empty());
    let chosen = if address.window.is_empty() && !is_absolute { "24h" } else { &address.window };
    html! {
        form {
            input type="hidden" name="cluster" value=(scope.cluster);
            @if is_absolute {
                input type="hidden" name="from" value=(address.from);
                input type="hidden" name="to" value=(address.to);
            }
            label { "Namespace" input name="namespace" value=(scope.namespace) size="14" placeholder="all"; }
            label {
                "Window (UTC)"
                select name="window" {
                    @if is_absolute {
                        option value="" selected { (scope.start.strftime("%b %-d %H:%M").to_string()) " to " (scope.end.strftime("%b %-d %H:%M").to_string()) }
                    } @else if WINDOWS.iter().all(|(value, _)| *value != chosen) {
                        option value=(chosen) selected { "Last " (show_duration(elapsed(scope.start, scope.end))) }
                    }
                    @for (value, text) in WINDOWS { option value=(value) selected[value == chosen] { (text) } }
                }
            }
            button { "Show" }
        }
    }
}

fn tiles(scope: &Scope, totals: &Totals) -> Markup {
    let list = |show: &str| Some(Address { show: show.into(), ..Address::of(scope) }.link());
    let tiles = [
        (number(totals.attempts), "attempts", list(ALL)),
        (number(totals.failures(|_, fault| fault == Fault::User).0), "user failures", None),
        (number(totals.failures(|_, fault| fault == Fault::System).0), "system failures", None),
        (number(totals.gave_up), "given up", list(GAVE_UP)),
        (number(totals.saved_user_retries), "user retries saved", None),
        (number(totals.hopeless_retries_spared), "hopeless retries spared", None),
        (show_duration(totals.failures(|_, _| true).1.run_time), "run time lost", None),
    ];
    html! {
        div.tiles {
            @for (figure, caption, link) in tiles {
                section { b { (figure) } @if let Some(link) = link { a href=(link) { (caption) } } @else { span.soft { (caption) } } }
            }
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
