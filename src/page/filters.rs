//! A list's filters: as a form, in words, and as the store takes them.

use maud::{Markup, html};

use super::address::{ALL, Address, FAILURES, GAVE_UP};
use crate::domain::fleet::Search;
use crate::domain::history::Effect;
use crate::domain::text::excerpt;
use crate::domain::{Cause, Fault, Invalid, Word};
use crate::service::{AttemptFilter, Scope};

pub(super) const CHOICES: [(&str, &str); 3] = [(FAILURES, "Failures"), (GAVE_UP, "Given up"), (ALL, "All attempts")];

pub(super) fn read(scope: &Scope, address: &Address) -> Result<AttemptFilter, Invalid> {
    if CHOICES.iter().all(|(value, _)| *value != address.show) {
        return Err(Invalid::new("show", "is unknown", "use failures, gave-up or all"));
    }
    Ok(AttemptFilter {
        scope: Scope { workload: address.workload.clone(), ..scope.clone() },
        without_a_namespace: !address.no_namespace.is_empty() && scope.namespace.is_empty(),
        host: address.host.trim().into(),
        causes: word_if_given("cause", &address.cause)?.into_iter().collect(),
        fault: word_if_given("fault", &address.fault)?,
        effect: word_if_given("effect", &address.effect)?,
        predicted_effect: word_if_given("predicted", &address.predicted)?,
        failures_only: address.show != ALL,
        gave_up_only: address.show == GAVE_UP,
        search: Search::new(&address.search),
        ..AttemptFilter::default()
    })
}

fn word_if_given<T: Word>(field: &str, text: &str) -> Result<Option<T>, Invalid> {
    let unknown = || Invalid::new(field, "is unknown", "choose one from its list");
    (!text.is_empty()).then(|| T::from_typed(text).ok_or_else(unknown)).transpose()
}

pub(super) fn in_words(address: &Address) -> String {
    let namespace = if address.no_namespace.is_empty() { "" } else { "no namespace" };
    let filters = [
        (" that match ", address.search.as_str()),
        (" with ", &address.cause),
        (" by fault ", &address.fault),
        (" with effect ", &address.effect),
        (" with predicted effect ", &address.predicted),
        (" of ", &address.workload),
        (" on ", &address.host),
        (" in ", address.namespace.as_deref().filter(|given| !given.is_empty()).unwrap_or(namespace)),
    ];
    let given = filters.into_iter().filter(|(_, value)| !value.is_empty());
    given.fold("Attempts".into(), |text: String, (words, value)| text + words + &excerpt(value))
}

/// With what was typed, right or wrong.
pub(super) fn form(address: &Address) -> Markup {
    let written =
        |time: &str| time.parse::<jiff::Timestamp>().map_or(time.into(), |time| time.strftime("%F %T").to_string());
    html! {
        form {
            @if let Some(cluster) = &address.cluster { input type="hidden" name="cluster" value=(cluster); }
            input type="hidden" name="show" value=(address.show);
            input type="hidden" name="search" value=(address.search);
            label { "From (UTC)" input name="from" value=(written(&address.from)); }
            label { "To (UTC)" input name="to" value=(written(&address.to)); }
            label { "Namespace" input name="namespace" value=[&address.namespace] placeholder="all"; }
            label { "Workload" input name="workload" value=(address.workload) placeholder="all"; }
            label { "Host" input name="host" value=(address.host) placeholder="all"; }
            (choice::<Cause>("Cause", "cause", &address.cause))
            (choice::<Fault>("Fault", "fault", &address.fault))
            (choice::<Effect>("Effect", "effect", &address.effect))
            (choice::<Effect>("Predicted effect", "predicted", &address.predicted))
            button { "Show" }
        }
    }
}

fn choice<T: Word>(label: &str, field: &str, chosen: &str) -> Markup {
    let chosen = T::from_typed(chosen).map(T::name);
    html! {
        label {
            (label)
            select name=(field) {
                option value="" { "all" }
                @for word in T::ALL { option selected[chosen == Some(word.name())] { (word.name()) } }
            }
        }
    }
}
