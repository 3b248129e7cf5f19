//! Word that steps have finally failed, for an Event or a destination.
//!
//! It holds names and retryd's own words, and never a pod's message, which may have secrets in it. Its JSON form is a
//! storage format and part of the API: fields may only be added.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::history::Attempt;
use super::policy::PLACEHOLDERS;
use super::text::{count, excerpt};
use super::{Cause, Fault, NodeKey};

const EVENT_TYPE: &str = "retryd.step.failed.v1";
/// A message describes so many, and counts the rest.
pub const MAX_DESCRIBED: usize = 20;
const IN_THE_TEXT: usize = 5;

/// It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinalFailure {
    pub cluster: String,
    pub namespace: String,
    pub workflow: String,
    pub step: String,
    pub workload: String,
    pub pod: String,
    pub host: String,
    pub cause: Cause,
    pub fault: Fault,
    pub attempts: u32,
    /// The engine's reason, or `GIVE_UP` for retryd's verdict.
    pub reason: String,
    pub time: Timestamp,
}

/// All that failed since a destination was last told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The same each time that it is sent.
    pub id: String,
    pub time: Timestamp,
    pub count: usize,
    pub failures: Vec<FinalFailure>,
}

/// An HTTP request's headers and body.
#[derive(Debug)]
pub struct Post {
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl FinalFailure {
    /// `None` unless the step ended with it.
    pub fn of(key: &NodeKey, attempt: &Attempt) -> Option<Self> {
        let failure = attempt.answer.failure.as_ref().filter(|_| attempt.is_final_failure())?;
        let NodeKey { cluster, namespace, workflow, node } = key.clone();
        let ending = attempt.answer.ending.as_ref();
        Some(Self {
            cluster,
            namespace,
            workflow,
            step: node,
            workload: attempt.observation.workload.clone(),
            pod: attempt.observation.pod.name.clone(),
            host: attempt.observation.pod.host.name.clone(),
            cause: failure.cause,
            fault: failure.fault,
            attempts: attempt.number.saturating_add(1),
            reason: ending.map_or_else(|| attempt.answer.verdict.to_string(), |ending| ending.reason.clone()),
            time: ending.map_or(attempt.recorded_time, |ending| ending.time),
        })
    }

    /// To its attempts on the status page; empty if that has no known address.
    fn link(&self, page_url: Option<&str>) -> String {
        let Self { cluster, namespace, workflow, step, .. } = self;
        let query = [("cluster", cluster), ("namespace", namespace), ("workflow", workflow), ("node", step)];
        let query = serde_urlencoded::to_string(query).unwrap_or_default();
        page_url.map(|page| format!("{}/?{query}", page.trim_end_matches('/'))).unwrap_or_default()
    }
}

impl std::fmt::Display for FinalFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cause, fault, .. } = self;
        let place = if self.namespace.is_empty() { String::new() } else { format!(" in {}", excerpt(&self.namespace)) };
        let attempts = count(self.attempts, "attempt", "attempts");
        write!(
            f,
            "Step {}{place} has failed after {attempts}, the last with {cause}, a {fault} fault",
            excerpt(&self.step)
        )?;
        write!(f, " ({}).", excerpt(&self.reason))
    }
}

/// The first few, each as `describe` has it, and how many more there are of `all`.
pub fn summarise(failures: &[FinalFailure], all: usize, describe: impl Fn(&FinalFailure) -> String) -> Vec<String> {
    let mut lines: Vec<_> = failures.iter().take(IN_THE_TEXT).map(describe).collect();
    let more = all.saturating_sub(lines.len());
    lines.extend((more > 0).then(|| format!("{} failed too.", count(more as u64, "more step has", "more steps have"))));
    lines
}

impl Message {
    /// A CloudEvent: whole in the body or, with a template, in the headers beside that.
    pub fn post(&self, template: Option<&BTreeMap<String, Value>>, page_url: Option<&str>) -> Post {
        let time = self.time.to_string();
        let attributes =
            [("specversion", "1.0"), ("id", &self.id), ("source", "retryd"), ("type", EVENT_TYPE), ("time", &time)];
        let content_type = |kind: &str| ("content-type".to_owned(), kind.to_owned());
        if let Some(template) = template {
            let headers = attributes.into_iter().map(|(name, value)| (format!("ce-{name}"), value.to_owned()));
            let body = fill(json!(template), &self.values(page_url));
            return Post { headers: headers.chain([content_type("application/json")]).collect(), body };
        }
        let with_its_link = |failure: &FinalFailure| {
            let mut json = json!(failure);
            json["link"] = failure.link(page_url).into();
            json
        };
        let mut body = json!(BTreeMap::from(attributes));
        body["datacontenttype"] = "application/json".into();
        body["data"] =
            json!({"count": self.count, "failures": self.failures.iter().map(with_its_link).collect::<Value>()});
        Post { headers: vec![content_type("application/cloudevents+json")], body }
    }

    /// In the order of `PLACEHOLDERS`.
    fn values(&self, page_url: Option<&str>) -> [String; PLACEHOLDERS.len()] {
        let Some(first) = self.failures.first() else { return Default::default() };
        let line = |failure: &FinalFailure| format!("{failure} {}", failure.link(page_url)).trim_end().to_owned();
        let values = [
            summarise(&self.failures, self.count, line).join("\n"),
            self.count.to_string(),
            excerpt(&first.cluster),
            excerpt(&first.namespace),
            excerpt(&first.workflow),
            excerpt(&first.step),
            first.cause.to_string(),
            first.attempts.to_string(),
            first.link(page_url),
        ];
        // Chats read `<…>` as a link or a mention, and some a bare `@` too.
        values.map(|value| {
            value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}")
        })
    }
}

/// Only texts are filled in, and each in one pass, so a value can neither change the structure nor be filled in itself.
fn fill(template: Value, values: &[String]) -> Value {
    match template {
        Value::String(text) => {
            let mut pieces = text.split("{{");
            let start = pieces.next().unwrap_or_default().to_owned();
            let filled = pieces.map(|piece| {
                let (name, rest) = piece.split_once("}}").unwrap_or(("", piece));
                let value = PLACEHOLDERS.iter().zip(values).find(|(known, _)| **known == name.trim());
                format!("{}{rest}", value.map_or("", |(_, value)| value))
            });
            std::iter::once(start).chain(filled).collect::<String>().into()
        }
        Value::Array(items) => items.into_iter().map(|item| fill(item, values)).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, value)| (key, fill(value, values))).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::report::AttemptReport;
    use crate::domain::testing::{NOON, Node, crashed, policy};

    fn message(step: &str, count: usize) -> Message {
        let report =
            AttemptReport { policy: policy(json!({"user_limit": 0})), ..crashed("w", "h1", "password=hunter2", 1) };
        let key = NodeKey { namespace: "ml".into(), node: step.into(), ..report.key.clone() };
        let failure = FinalFailure::of(&key, &Node::default().decide(report).attempt).unwrap();
        Message { id: "1".into(), time: NOON, count, failures: vec![failure] }
    }

    #[test]
    fn users_text_stays_text_in_a_template() {
        let template = [("blocks".into(), json!([{"text": "{{ count }}: {{step}}"}]))].into();
        let body = message("<!channel> @here \"}, {{link}}\n", 3).post(Some(&template), None).body;
        assert_eq!(body, json!({"blocks": [{"text": "3: &lt;!channel&gt; @\u{200b}here \"}, {{link}}"}]}));
    }

    #[test]
    fn the_text_has_the_cause_the_attempts_and_a_link_and_no_message() {
        let template = [("text".into(), json!("{{text}}"))].into();
        let wanted = "Step a b in ml has failed after 1 attempt, the last with APP_ERROR, a USER fault (GIVE_UP). \
            https://page/?cluster=&amp;namespace=ml&amp;workflow=flow&amp;node=a+b\n2 more steps have failed too.";
        assert_eq!(message("a b", 3).post(Some(&template), Some("https://page/")).body["text"], wanted);
        assert!(!message("a", 1).post(None, None).body.to_string().contains("hunter2"));
    }
}
