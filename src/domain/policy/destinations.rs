//! Where word of a step's final failure may be sent. Only the operator's file names such places.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::domain::Invalid;
use crate::domain::kube::is_label_value;
use crate::domain::settings::{Field, Interval};
use crate::domain::text::excerpt;
use crate::domain::time::minutes;

/// What a template's texts may hold, between `{{` and `}}`. All but the first two are of the first failure.
pub const PLACEHOLDERS: [&str; 9] =
    ["text", "count", "cluster", "namespace", "workflow", "step", "cause", "attempts", "link"];

/// A place that takes an HTTP POST. Not `Debug`, since its URL may be a secret.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    /// Its http or https address.
    pub url: Option<String>,
    /// Instead of url: the environment variable that holds it.
    pub url_env: Option<String>,
    /// The JSON to send in place of a CloudEvent's body, such as {text: "{{text}}"} for Slack.
    pub template: Option<BTreeMap<String, Value>>,
    /// The least time between two messages. Default 1m.
    interval: Option<Interval>,
    /// Those whose own policies and callers may name it, or "*" for all. Default: none.
    #[serde(default)]
    namespaces: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Destinations {
    named: BTreeMap<String, Destination>,
    /// Of the status page, for links.
    pub page_url: Option<String>,
}

impl std::fmt::Debug for Destinations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.named.keys()).finish()
    }
}

impl Destination {
    pub fn interval(&self) -> Duration {
        self.interval.map_or(minutes(1), Duration::from)
    }

    fn check(&self, field: &Field<'_>) -> Result<(), Invalid> {
        if self.url.is_some() == self.url_env.is_some() {
            return Err(field.invalid("needs either url or url_env", "give one of the two"));
        }
        check_url(&field.at("url"), self.url.as_deref())?;
        let template = field.at("template");
        let text = template.value.to_string();
        let mut used = text.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap_or_default().trim());
        match used.find(|name| !PLACEHOLDERS.contains(name)) {
            Some(name) => {
                let problem = format!("has the unknown placeholder {:?}", excerpt(name));
                Err(template.invalid(problem, format!("use one of {}", PLACEHOLDERS.join(", "))))
            }
            None => Ok(()),
        }
    }
}

impl Destinations {
    pub(super) fn checked(
        named: BTreeMap<String, Destination>,
        page_url: Option<String>,
        file: &Field<'_>,
    ) -> Result<Self, Invalid> {
        check_url(&file.at("page_url"), page_url.as_deref())?;
        for (name, field) in file.at("destinations").entries() {
            let Some(destination) = named.get(name).filter(|_| !name.is_empty() && is_label_value(name)) else {
                return Err(field.invalid("is no destination's name", "use up to 63 letters, digits, '-', '_' and '.'"));
            };
            destination.check(&field)?;
        }
        Ok(Self { named, page_url })
    }

    pub fn get(&self, name: &str) -> Option<&Destination> {
        self.named.get(name)
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    /// For the `notify` that these settings have, if any. `namespace` is set unless the operator wrote them.
    pub(super) fn check_names(&self, settings: &Field<'_>, namespace: Option<&str>) -> Result<(), Invalid> {
        let is_open = |destination: &Destination| {
            namespace.is_none_or(|namespace| destination.namespaces.iter().any(|open| open == "*" || open == namespace))
        };
        for entry in settings.at("notify").items() {
            if !self.get(&entry.read::<String>()?).is_some_and(is_open) {
                let fix = match namespace {
                    Some(_) => "name one of the operator's destinations that lists this namespace",
                    None => "define it under destinations",
                };
                return Err(entry.wrong(fix));
            }
        }
        Ok(())
    }
}

/// The message does not quote it.
fn check_url(field: &Field<'_>, url: Option<&str>) -> Result<(), Invalid> {
    let is_sound = |url: &str| {
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace))
    };
    if url.is_none_or(is_sound) {
        Ok(())
    } else {
        Err(field.invalid("is no web address", "write one that starts with https://"))
    }
}
