//! The front page's first figures, and what enforcing advice would change. Each leads to the list that it counts.

use maud::{Markup, html};

use super::address::{ALL, Address, GAVE_UP};
use super::costs::workload_link;
use super::layout::{figure, number};
use crate::domain::fleet::{Preview, Totals};
use crate::domain::history::Effect;
use crate::domain::time::show_duration;
use crate::domain::{Fault, Word};
use crate::service::{Scope, Summary};

pub(super) fn tiles(scope: &Scope, totals: &Totals) -> Markup {
    let failures = Address::of_failures(scope);
    let shown = |show: &str| Address { show: show.into(), ..failures.clone() };
    let had = |effect: Effect| (totals.had(effect), Address { effect: effect.name().into(), ..failures.clone() });
    let by = |fault: Fault| {
        (totals.failures(|_, of| of == fault).0, Address { fault: fault.name().into(), ..failures.clone() })
    };
    let if_any = |tile: (&'static str, (u64, Address))| Some(tile).filter(|(_, (count, _))| *count > 0);
    let tiles = [
        Some(("steps rescued", had(Effect::Rescued))),
        if_any(("failed after a rescue", had(Effect::FailedAfterRescue))),
        if_any(("would be rescued", predicted(scope, totals, Effect::Rescued))),
        Some(("attempts", (totals.attempts, shown(ALL)))),
        Some(("user failures", by(Fault::User))),
        Some(("system failures", by(Fault::System))),
        Some(("given up", (totals.gave_up, shown(GAVE_UP)))),
        Some(("user retries saved", had(Effect::Saved))),
        Some(("hopeless retries spared", had(Effect::Spared))),
    ];
    html! {
        div.tiles {
            @for (caption, (count, list)) in tiles.into_iter().flatten() {
                section { b { (figure(count, &list)) } a href=(list.link()) { (caption) } }
            }
            section { b { (show_duration(totals.failures(|_, _| true).1.run_time)) } a href=(failures.link()) { "run time lost" } }
        }
    }
}

fn predicted(scope: &Scope, totals: &Totals, effect: Effect) -> (u64, Address) {
    (totals.would_have(effect), Address { predicted: effect.name().into(), ..Address::of_failures(scope) })
}

pub(super) fn previews(Summary { scope, totals, previews, .. }: &Summary) -> Markup {
    let would = |effect| {
        let (count, list) = predicted(scope, totals, effect);
        figure(count, &list)
    };
    let listed: u64 = previews.iter().map(|preview| preview.failures).sum();
    let unlisted = Preview::EFFECTS.iter().map(|effect| totals.would_have(*effect)).sum::<u64>().saturating_sub(listed);
    html! {
        @if !previews.is_empty() || totals.would_have(Effect::Spared) > 0 {
            section {
                h2 { "If advice were enforced" }
                p {
                    "Steps rescued: " (would(Effect::Rescued)) ". Retries free: " (would(Effect::Saved))
                    ". Steps ended early: " (would(Effect::EndedEarly)) ", as hopeless: " (would(Effect::Spared))
                    ". Failures left alone: " (would(Effect::LeftAlone)) "."
                }
                table {
                    tr { th { "It would" } th { "Workload, and why" } th.number { "Failures" } }
                    @for Preview { effect, namespace, workload, failures, why } in previews {
                        @let list = Address { predicted: effect.name().into(), ..Address::of_workload(scope, namespace, workload) };
                        tr {
                            td.word { (Preview::verb(*effect)) }
                            td { (workload_link(scope, namespace, workload)) br; span.soft { (why) } }
                            td.number { (figure(*failures, &list)) }
                        }
                    }
                }
                @if unlisted > 0 { p.soft { (number(unlisted)) " more are of other workloads. Choose a namespace to see those." } }
            }
        }
    }
}
