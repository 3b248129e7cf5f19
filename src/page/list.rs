//! The list of attempts, to which every bar, cause, host, workload and search leads.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use maud::{Markup, html};

use super::address::{ALL, Address, FAILURES, GAVE_UP};
use super::layout::{cluster_name, name, time};
use super::{Problem, Visit, attempt};
use crate::domain::fleet::Search;
use crate::domain::text::same_name;
use crate::domain::{Cause, Invalid, Word};
use crate::service::{AttemptFilter, Position, Scope};

const PAGE_SIZE: usize = 50;
const CHOICES: [(&str, &str); 3] = [(FAILURES, "Failures"), (GAVE_UP, "Given up"), (ALL, "All attempts")];

pub(super) async fn show(visit: &Visit<'_>) -> Result<Markup, Problem> {
    let Visit { service, scope, address, .. } = visit;
    let after = position(&address.after)?;
    let mut shown = if address.show.is_empty() { FAILURES } else { &address.show };
    let mut page = service.list_attempts(&filter(visit, shown)?, after, PAGE_SIZE).await?;
    // A name that never failed is still worth finding.
    if page.attempts.is_empty() && address.show.is_empty() {
        shown = ALL;
        page = service.list_attempts(&filter(visit, shown)?, after, PAGE_SIZE).await?;
    }
    let here = Address {
        show: shown.into(),
        search: address.search.clone(),
        host: address.host.clone(),
        workload: address.workload.clone(),
        cause: address.cause.clone(),
        ..Address::of(scope)
    };
    Ok(html! {
        section {
            (heading(scope, &here))
            nav aria-label="Which attempts" {
                @for (value, text) in CHOICES {
                    a href=(Address { show: value.into(), ..here.clone() }.link()) aria-current=[(value == shown).then_some("page")] { (text) }
                }
            }
            (filter_form(scope, &here))
            @if page.attempts.is_empty() && page.next.is_none() {
                p.soft { "Nothing matches. Widen the window, or check the cluster and the namespace; old workflows expire." }
            }
            ol.attempts { @for listed in &page.attempts { (attempt::in_a_list(scope, &listed.key, &listed.attempt)) } }
            @if let Some(next) = page.next {
                @if page.attempts.len() < PAGE_SIZE && !here.search.is_empty() {
                    p.soft {
                        "Searched back to " (time(next.end_time())) ". Older attempts may match too; the whole name of a "
                        "pod, a workflow or a host is found at once."
                    }
                }
                p { a href=(Address { after: BASE64_URL_SAFE_NO_PAD.encode(next.to_bytes()), ..here.clone() }.link()) { "Older attempts" } }
            }
        }
    })
}

fn position(text: &str) -> Result<Option<Position>, Invalid> {
    let read = || {
        let position = BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| Position::from_bytes(&bytes));
        position.ok_or_else(|| Invalid::new("after", "is no place in the list", "copy the whole link"))
    };
    (!text.is_empty()).then(read).transpose()
}

fn filter(Visit { scope, address, .. }: &Visit<'_>, shown: &str) -> Result<AttemptFilter, Invalid> {
    if CHOICES.iter().all(|(value, _)| *value != shown) {
        return Err(Invalid::new("show", "is unknown", "use failures, gave-up or all"));
    }
    let causes: Vec<_> = Cause::ALL.iter().copied().filter(|cause| same_name(&address.cause, cause.name())).collect();
    if causes.is_empty() && !address.cause.is_empty() {
        return Err(Invalid::new("cause", "is unknown", "use one such as HOST_LOST"));
    }
    Ok(AttemptFilter {
        scope: Scope { workload: address.workload.clone(), ..scope.clone() },
        host: address.host.trim().into(),
        causes,
        failures_only: shown != ALL,
        gave_up_only: shown == GAVE_UP,
        search: Search::new(&address.search),
        ..AttemptFilter::default()
    })
}

fn heading(scope: &Scope, here: &Address) -> Markup {
    let filters = [
        (" that match ", &here.search),
        (" with ", &here.cause),
        (" of ", &here.workload),
        (" on ", &here.host),
        (" in ", &scope.namespace),
    ];
    html! {
        h2 { "Attempts" @for (words, value) in filters { @if !value.is_empty() { (words) (name(value)) } } }
        p.soft {
            "Newest first, in " (cluster_name(&scope.cluster)) ", "
            @if scope.start > Timestamp::UNIX_EPOCH { "from " (time(scope.start)) " " }
            "up to " (time(scope.end)) "."
        }
    }
}

fn filter_form(scope: &Scope, here: &Address) -> Markup {
    let written = |time: Timestamp| time.strftime("%F %T").to_string();
    html! {
        details {
            summary { "Change the filters" }
            form {
                input type="hidden" name="cluster" value=(scope.cluster);
                input type="hidden" name="show" value=(here.show);
                input type="hidden" name="search" value=(here.search);
                label { "From (UTC)" input name="from" value=(written(scope.start)); }
                label { "To (UTC)" input name="to" value=(written(scope.end)); }
                label { "Namespace" input name="namespace" value=(scope.namespace) placeholder="all"; }
                label { "Workload" input name="workload" value=(here.workload) placeholder="all"; }
                label { "Host" input name="host" value=(here.host) placeholder="all"; }
                label {
                    "Cause"
                    select name="cause" {
                        option value="" { "all" }
                        @for cause in Cause::ALL { option selected[same_name(&here.cause, cause.name())] { (cause) } }
                    }
                }
                button { "Show" }
            }
        }
    }
}
