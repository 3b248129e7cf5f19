//! The RetryPolicies of one namespace. Each goes on top of the policy that the operator selects for that namespace.
//!
//! One that is refused still claims its pods, which retryd then leaves alone: it may have said not to run them again.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::POLICY;
use super::{Catalog, Policy};
use crate::domain::Invalid;
use crate::domain::kube::{RetryPolicy, StringMap};
use crate::domain::settings::Field;
use crate::domain::text::{cut, excerpt};

const MAX_POLICIES: usize = 50;
const MAX_SPEC_BYTES: usize = 64 << 10;
/// What one namespace's compiled patterns may take.
const MAX_PATTERN_BYTES: usize = 2 << 20;
/// The operator's to set.
pub(super) const NOT_FOR_TEAMS: [&str; 2] = ["webhook_mode", "namespaces"];
const ACCEPTED: &str = "Accepted";

/// The pods of its namespace that get it without naming it. {} is all of them. Default: none.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct PodSelector {
    /// All of these pod labels.
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct TeamPolicies {
    /// Those that select by more labels first, and then by name.
    all: Vec<TeamPolicy>,
    /// Without those that they share with the operator's policy.
    pub pattern_bytes: usize,
}

#[derive(Debug)]
struct TeamPolicy {
    object: Arc<RetryPolicy>,
    selector: Option<PodSelector>,
    policy: Arc<Policy>,
    refusal: Option<Invalid>,
}

impl TeamPolicies {
    pub const NONE: Self = Self { all: Vec::new(), pattern_bytes: 0 };

    /// `room` is what the patterns of other namespaces have left. The oldest objects have the first claim to it.
    pub fn compile(catalog: &Catalog, namespace: &str, mut objects: Vec<Arc<RetryPolicy>>, room: usize) -> Self {
        let base = catalog.select(namespace, &StringMap::default());
        let allowed = room.min(MAX_PATTERN_BYTES);
        let mut room = allowed;
        objects.sort_by_key(|object| object.metadata.creation_timestamp);
        let mut all = Vec::new();
        for object in objects {
            let written = object.spec.as_deref().cloned().unwrap_or_else(|| json!({}));
            let spec = Field { value: &written, path: "spec".into() };
            let selector = spec.get("selector").map(|selector| selector.read()).transpose();
            let compiled = match &selector {
                _ if all.len() >= MAX_POLICIES => {
                    Err(spec.invalid(format!("is one more than a namespace's {MAX_POLICIES}"), "join some"))
                }
                Ok(_) => overlay(catalog, base, namespace, &spec, &mut room),
                Err(invalid) => Err(Invalid::clone(invalid)),
            };
            let mut policy = compiled.clone().unwrap_or_else(|_| left_alone(base, &object.metadata.name));
            policy.name = format!("{namespace}/{}", object.metadata.name);
            policy.revision = format!("{}/{}", object.metadata.uid, object.metadata.generation);
            // It is that of the file's policy for each pod.
            policy.webhook_mode = None;
            all.push(TeamPolicy {
                object,
                selector: selector.ok().flatten(),
                policy: catalog.completed(policy),
                refusal: compiled.err(),
            });
        }
        all.sort_by(|a, b| b.labels().cmp(&a.labels()).then_with(|| a.name().cmp(b.name())));
        Self { all, pattern_bytes: allowed - room }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<Policy>> {
        self.all.iter().find(|own| own.name() == name).map(|own| &own.policy)
    }

    pub(super) fn select(&self, labels: &StringMap) -> Option<&Arc<Policy>> {
        let matches =
            |selector: &PodSelector| selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value));
        self.all.iter().find(|own| own.selector.as_ref().is_some_and(matches)).map(|own| &own.policy)
    }

    /// What tells these versions of them from any others.
    pub fn revisions(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|own| own.policy.revision.as_str())
    }

    /// A merge patch for the status of each whose own does not say how it stands.
    pub fn status_patches(&self, now: Timestamp) -> impl Iterator<Item = (&RetryPolicy, Value)> {
        self.all.iter().filter_map(move |own| Some((&*own.object, own.status_patch(now)?)))
    }
}

impl TeamPolicy {
    fn name(&self) -> &str {
        &self.object.metadata.name
    }

    fn labels(&self) -> usize {
        self.selector.as_ref().map_or(0, |selector| selector.match_labels.len())
    }

    fn status_patch(&self, now: Timestamp) -> Option<Value> {
        let (status, reason, message) = match &self.refusal {
            Some(invalid) => ("False", "Invalid", format!("{invalid}. Until then retryd leaves its pods alone.")),
            None => {
                let warnings = self.policy.warnings.iter().map(|warning| format!(" Warning: {warning}."));
                (
                    "True",
                    ACCEPTED,
                    format!("It is in force, within the operator's ceilings.{}", warnings.collect::<String>()),
                )
            }
        };
        let message = cut(&message, 2048).replace("?.", "?");
        let RetryPolicy { metadata, status: shown, .. } = &*self.object;
        let same_status = shown.conditions.iter().find(|shown| shown.r#type == ACCEPTED && shown.is(status));
        if shown.observed_generation == metadata.generation && same_status.is_some_and(|shown| shown.message == message)
        {
            return None;
        }
        let since =
            same_status.and_then(|shown| shown.last_transition_time).unwrap_or(now).strftime("%FT%TZ").to_string();
        let condition = json!({
            "type": ACCEPTED,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": metadata.generation,
            "lastTransitionTime": since,
        });
        Some(json!({
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": {"observedGeneration": metadata.generation, "conditions": [condition]},
        }))
    }
}

fn overlay(
    catalog: &Catalog,
    base: &Policy,
    namespace: &str,
    spec: &Field<'_>,
    room: &mut usize,
) -> Result<Policy, Invalid> {
    if spec.value.to_string().len() > MAX_SPEC_BYTES {
        return Err(spec.invalid(format!("is over {} KiB", MAX_SPEC_BYTES >> 10), "shorten it"));
    }
    if let Some(field) = NOT_FOR_TEAMS.into_iter().find_map(|key| spec.get(key)) {
        return Err(field.invalid("is only the operator's to set", "remove it"));
    }
    let mut policy = Policy { warnings: Vec::new(), ..base.clone() };
    policy.overlay(spec, &["selector"])?;
    catalog.destinations.check_names(spec, Some(namespace))?;
    if let Some(defect) = policy.engine.as_ref().and_then(|engine| engine.defect()) {
        return Err(defect.clone());
    }
    let own_bytes = policy.pattern_bytes().saturating_sub(base.pattern_bytes());
    let too_large =
        || spec.invalid("has patterns for which its namespace has no memory left", "use fewer or simpler ones");
    *room = room.checked_sub(own_bytes).ok_or_else(too_large)?;
    Ok(policy)
}

/// As under a mark that cannot be read.
fn left_alone(base: &Policy, name: &str) -> Policy {
    let problem = format!("RetryPolicy {} is not accepted", excerpt(name));
    Policy { warnings: vec![Invalid::new(POLICY, problem, "mend it as its status says")], ..base.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::kube::{Meta, View};
    use crate::domain::testing::NOON;
    use crate::domain::{Rerun, WebhookMode};

    fn catalog() -> Catalog {
        let file = json!({
            "ceilings": {"retries": 5},
            "destinations": {"pager": {"url": "https://example.com"}, "chat": {"url": "https://example.com", "namespaces": "ml"}},
            "policies": {"default": {"system_limit": 4, "webhook_mode": "observe"}},
        });
        Catalog::read(&Field::root(&file)).unwrap()
    }

    fn team(specs: Value) -> TeamPolicies {
        let object =
            |(name, spec)| RetryPolicy::from_json(&json!({"metadata": {"name": name}, "spec": spec})).unwrap().into();
        TeamPolicies::compile(&catalog(), "ml", specs.as_object().unwrap().iter().map(object).collect(), usize::MAX)
    }

    fn policy_for(labels: Value, team: &TeamPolicies) -> Arc<Policy> {
        catalog().base_for("ml", &Meta::deserialize(json!({"labels": labels})).unwrap(), team)
    }

    #[test]
    fn a_name_beats_a_selector_and_more_labels_beat_fewer() {
        let team =
            team(json!({"all": {"selector": {}}, "etl": {"selector": {"matchLabels": {"app": "etl"}}}, "named": {}}));
        let chosen = |labels| policy_for(labels, &team).name.clone();
        assert_eq!([chosen(json!({})), chosen(json!({"app": "etl"}))], ["ml/all", "ml/etl"]);
        assert_eq!(chosen(json!({"app": "etl", "retryd/policy": "named"})), "ml/named");
    }

    #[test]
    fn it_holds_within_what_the_operator_has_set() {
        let policy = policy_for(
            json!({}),
            &team(json!({"all": {"selector": {}, "userLimit": 99, "rerun": "never", "notify": "chat"}})),
        );
        assert_eq!(
            (policy.limits().user, policy.limits().system, policy.rerun),
            (Some(5), Some(4), Some(Rerun::Never))
        );
        assert_eq!((policy.webhook_mode, policy.bad_marks().count()), (Some(WebhookMode::Observe), 0));
    }

    #[test]
    fn a_bad_one_says_why_and_costs_only_its_own_pods() {
        let bad = [
            json!({"user_limt": 1}),
            json!({"webhook_mode": "enforce"}),
            json!({"notify": "pager"}),
            json!({"ceilings": {}}),
        ];
        for spec in bad {
            let key = spec.as_object().unwrap().keys().next().unwrap().clone();
            let team = team(json!({"bad": spec, "good": {"selector": {}}}));
            let statuses: Vec<_> =
                team.status_patches(NOON).map(|(_, mut patch)| patch["status"]["conditions"][0].take()).collect();
            assert_eq!([&statuses[0]["status"], &statuses[1]["status"]], ["False", "True"]);
            assert!(statuses[0]["message"].as_str().unwrap().contains(&key), "{statuses:?}");
            let is_left_alone = |labels| policy_for(labels, &team).bad_marks().next().is_some();
            assert!(is_left_alone(json!({"retryd/policy": "bad"})) && !is_left_alone(json!({})));
        }
    }
}
