//! Failures over time, as plain elements that fit any width. The user's causes are warm colours and the system's cool.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};

use super::address::Address;
use super::layout::{figure, number};
use crate::domain::fleet::Totals;
use crate::domain::time::{after, elapsed, minutes, show_duration, show_time};
use crate::domain::{Cause, Word};
use crate::service::{Scope, Trend};

const MAX_BARS: u64 = 48;
const BAR_MINUTES: [u64; 8] = [1, 2, 5, 15, 60, 120, 360, 720];
const DAY_MINUTES: u64 = 24 * 60;

pub(super) fn colour(cause: Option<Cause>) -> &'static str {
    match cause {
        None => "#1b7a45",
        Some(Cause::AppError) => "#d9822b",
        Some(Cause::OutOfMemory) => "#c23b22",
        Some(Cause::StorageLimit) => "#8c5a2b",
        Some(Cause::DeadlineExceeded) => "#b8960c",
        Some(Cause::BadSpec) => "#d4608c",
        Some(Cause::ImagePull) => "#96325f",
        Some(Cause::HostRejected) => "#5b4bc4",
        Some(Cause::HostPressure) => "#9a6fd0",
        Some(Cause::HostShutdown) => "#2a9db5",
        Some(Cause::HostLost) => "#1f4f9e",
        Some(Cause::HostFault) => "#7a2fa0",
        Some(Cause::Preempted) => "#23806f",
        Some(Cause::Drained) => "#4f93e8",
        Some(Cause::PodDeleted) => "#56708f",
        Some(Cause::Unschedulable) => "#5f9c8f",
        Some(Cause::ControlPlane) => "#35606b",
        Some(Cause::Outage) => "#2b2b2b",
        Some(Cause::Unknown) => "#808080",
    }
}

/// A round one, so that each bar starts on the clock.
pub(super) fn bar_width(scope: &Scope) -> Duration {
    let least = elapsed(scope.start, scope.end).as_secs().div_ceil(60 * MAX_BARS);
    minutes(BAR_MINUTES.into_iter().find(|width| *width >= least).unwrap_or(least.next_multiple_of(DAY_MINUTES)))
}

/// Stacked by cause. Each bar and each cause links to its failures.
pub(super) fn failures_over_time(scope: &Scope, trend: &Trend) -> Markup {
    let all = |span: &Totals| span.failures(|_, _| true).0;
    let highest = trend.spans.iter().map(|(_, span)| all(span)).max().unwrap_or(0).max(1).next_multiple_of(2);
    let of_span = |start: Timestamp| Scope {
        start: start.max(scope.start),
        end: after(start, trend.width).min(scope.end),
        ..scope.clone()
    };
    let sums =
        Cause::ALL.iter().map(|cause| (*cause, trend.spans.iter().map(|(_, span)| count(span, *cause)).sum::<u64>()));
    let ticks = [0, trend.spans.len() / 2].map(|index| trend.spans.get(index).map_or(scope.start, |(start, _)| *start));
    html! {
        p.soft { "Each bar is " (show_duration(trend.width)) "." }
        div.plot {
            div.scale.soft aria-label="Failures" { @for tick in [highest, highest / 2, 0] { span { (number(tick)) } } }
            div.chart role="group" aria-label="Failures by cause over time" {
                @for (start, span) in &trend.spans {
                    @let label = format!("{} from {}", crate::domain::text::count(all(span), "failure", "failures"), show_time(*start));
                    a href=(Address::of_failures(&of_span(*start)).link()) title=(label) aria-label=(label) {
                        @for cause in Cause::ALL.iter().copied().filter(|cause| count(span, *cause) > 0) {
                            i style=(format!("height:{:.2}%;background:{}", 100.0 * count(span, cause) as f64 / highest as f64, colour(Some(cause)))) {}
                        }
                    }
                }
            }
            div.axis.soft { @for tick in ticks.into_iter().chain([scope.end]) { span { (tick.strftime("%b %-d %H:%M").to_string()) } } }
        }
        ul.legend {
            @for (cause, failures) in sums.filter(|(_, failures)| *failures > 0) {
                li {
                    i style={ "background:" (colour(Some(cause))) } {}
                    @let list = Address { cause: cause.name().into(), ..Address::of_failures(scope) };
                    a href=(list.link()) { (cause) } " " (figure(failures, &list))
                }
            }
        }
    }
}

fn count(span: &Totals, cause: Cause) -> u64 {
    span.failures(|of, _| of == cause).0
}
