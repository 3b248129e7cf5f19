//! The policy file: named policies, which pods get which, and the operator's ceilings.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::ceilings::Ceilings;
use super::destinations::{Destination, Destinations};
use super::job_labels::JobLabels;
use super::marks::{self, POLICY};
use super::teams::TeamPolicies;
use super::{Policy, PolicySettings};
use crate::domain::invalid::suggest;
use crate::domain::kube::{Meta, Scalar, StringMap, is_label_value};
use crate::domain::pattern::check_total;
use crate::domain::settings::{Field, Named};
use crate::domain::signatures::{HostSignal, HostSignals, MAX_SIGNATURES, SignatureSettings, Signatures};
use crate::domain::text::excerpt;
use crate::domain::{Invalid, Rerun, engines};

/// Named policies, which pods get which, and the operator's ceilings.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "retryd policy file")]
struct FileSettings {
    /// Where this schema is.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The policy for pods that nothing selects. Default: the one named default.
    default: Option<String>,
    ceilings: Option<Ceilings>,
    /// Tried in order; the first match wins.
    #[serde(default)]
    select: Vec<Selector>,
    /// What your own components' messages mean. Tried in order, before the built-in ones.
    #[serde(default)]
    #[schemars(length(max = MAX_SIGNATURES))]
    signatures: Vec<SignatureSettings>,
    /// What your own agents put on a Node that is bad now, beside the built-in signs.
    #[serde(default)]
    host_signals: Vec<HostSignal>,
    /// Labels, as key or key=value, of further Jobs or their pods whose backoffLimit must be left alone.
    #[serde(default)]
    steer_only_jobs: Vec<String>,
    /// Where policies may send word of a step's final failure, by name.
    #[serde(default)]
    destinations: BTreeMap<String, Destination>,
    /// The status page's address, for links in those messages.
    page_url: Option<String>,
    /// Policies by name.
    #[serde(rename = "policies")]
    #[schemars(with = "Option<BTreeMap<String, PolicySettings>>")]
    _policies: Option<BTreeMap<String, IgnoredAny>>,
}

/// Chooses a policy for the pods that match all it sets.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Selector {
    /// The policy's name.
    policy: String,
    /// Any of these namespaces.
    #[serde(default)]
    namespaces: Vec<String>,
    /// All of these pod labels.
    #[serde(default)]
    labels: BTreeMap<String, LabelValue>,
}

#[derive(Debug, JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
struct LabelValue(String);

#[derive(Debug, Default)]
pub struct Catalog {
    policies: BTreeMap<String, Arc<Policy>>,
    default: Arc<Policy>,
    selectors: Vec<Selector>,
    ceilings: Ceilings,
    signatures: Signatures,
    pub host_signals: HostSignals,
    steer_only_jobs: JobLabels,
    pub destinations: Destinations,
}

/// The policy file's JSON Schema.
pub fn schema() -> Value {
    let mut generator = SchemaGenerator::default();
    let mut schema = generator.root_schema_for::<FileSettings>().to_value();
    for format in engines::policy_formats() {
        schema["$defs"]["PolicySettings"]["properties"][format.key] = (format.schema)(&mut generator).to_value();
    }
    schema
}

impl Catalog {
    pub fn read(file: &Field<'_>) -> Result<Self, Invalid> {
        let settings: FileSettings = file.read()?;
        let signatures = Signatures::compile(settings.signatures, &file.at("signatures"))?;
        let mut catalog = Self { ceilings: settings.ceilings.unwrap_or_default(), signatures, ..Self::default() };
        catalog.host_signals = HostSignals::checked(settings.host_signals, &file.at("host_signals"))?;
        catalog.steer_only_jobs = JobLabels::read(&settings.steer_only_jobs, &file.at("steer_only_jobs"))?;
        catalog.destinations = Destinations::checked(settings.destinations, settings.page_url, file)?;
        let mut pattern_bytes = catalog.signatures.pattern_bytes();
        for (name, field) in file.at("policies").entries() {
            if name.is_empty() || !is_label_value(name) {
                return Err(field.invalid("is no policy name", "use up to 63 letters, digits, '-', '_' and '.'"));
            }
            let mut policy = Policy { name: name.into(), ..Policy::default() };
            policy.overlay(&field, &[])?;
            catalog.destinations.check_names(&field, None)?;
            pattern_bytes += policy.pattern_bytes();
            check_total(&field.path, pattern_bytes)?;
            if policy.namespaces.is_none() {
                policy.namespaces = owners(name, &settings.select);
            }
            policy.namespaces.take_if(|namespaces| namespaces.iter().any(|namespace| namespace == "*"));
            // A request gets the engine's own answer to broken settings, but a file can be mended first.
            if let Some(defect) = policy.engine.as_ref().and_then(|engine| engine.defect()) {
                return Err(defect.clone());
            }
            catalog.policies.insert(name.into(), catalog.completed(policy));
        }
        catalog.default = match settings.default {
            Some(_) => catalog.named(&file.at("default"))?,
            None => catalog.get("default").cloned().unwrap_or_else(|| catalog.completed(Policy::default())),
        };
        for selector in file.at("select").items() {
            catalog.named(&selector.at("policy"))?;
        }
        catalog.selectors = settings.select;
        Ok(catalog)
    }

    pub fn pattern_bytes(&self) -> usize {
        self.signatures.pattern_bytes() + self.policies().map(|policy| policy.pattern_bytes()).sum::<usize>()
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name)
    }

    /// The policy that the pod names, or else that its namespace and labels select, before [`Self::tailor`]. Those of its
    /// own namespace come before the file's.
    pub fn base_for(&self, namespace: &str, pod: &Meta, own: &TeamPolicies) -> Arc<Policy> {
        let of_the_file = self.select(namespace, &pod.labels);
        let selected =
            &own.select(&pod.labels).map_or_else(|| Arc::clone(of_the_file), |own| inheriting(own, of_the_file));
        let Some(name) = pod.tag(POLICY) else { return Arc::clone(selected) };
        if let Some(named) = own.get(name) {
            return inheriting(named, of_the_file);
        }
        // A bad annotation must not stop a workflow.
        let complaint = match self.get(name) {
            Some(named) if self.may_choose(namespace, named, of_the_file) => return inheriting(named, selected),
            Some(_) => not_for(POLICY, name, namespace),
            None => {
                let problem = format!("there is no policy {:?}, so it was ignored", excerpt(name));
                Invalid::new(POLICY, problem, "correct the name")
            }
        };
        let mut policy = Policy::clone(selected);
        policy.warnings.push(complaint);
        Arc::new(policy)
    }

    /// For an attempt whose pod is gone, and which had the policy of this name. Having had the default says only that
    /// nothing chose for it, which this file may.
    pub fn for_a_stored_attempt(&self, namespace: &str, name: &str) -> Arc<Policy> {
        let pod = Meta::default();
        let selected = self.select(namespace, &pod.labels);
        let policy = match self.get(name).filter(|named| named.name != self.default.name) {
            Some(named) if self.may_choose(namespace, named, selected) => inheriting(named, selected),
            _ => Arc::clone(selected),
        };
        self.tailor(policy, namespace, &pod)
    }

    /// Adds the pod's own marks, and its namespace's ceilings.
    pub fn tailor(&self, mut policy: Arc<Policy>, namespace: &str, pod: &Meta) -> Arc<Policy> {
        marks::apply(&mut policy, pod);
        if self.ceilings.differ_in(namespace) {
            let policy = Arc::make_mut(&mut policy);
            policy.retry_ceiling = self.ceilings.retries(Some(namespace));
            policy.memory_ceiling = self.ceilings.memory(Some(namespace));
        }
        policy
    }

    fn may_choose(&self, namespace: &str, policy: &Policy, selected: &Policy) -> bool {
        [&selected.name, &self.default.name].contains(&&policy.name)
            || policy.namespaces.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == namespace))
    }

    pub(super) fn select(&self, namespace: &str, labels: &StringMap) -> &Arc<Policy> {
        let chosen = self.selectors.iter().find(|selector| {
            (selector.namespaces.is_empty() || selector.namespaces.iter().any(|name| name == namespace))
                && selector.labels.iter().all(|(key, value)| labels.get(key) == Some(&value.0))
        });
        chosen.and_then(|selector| self.get(&selector.policy)).unwrap_or(&self.default)
    }

    /// A request's policy, on the base that it names or else on `selected`.
    pub fn resolve(
        &self,
        selected: &Policy,
        namespace: &str,
        request: &Field<'_>,
        own: &TeamPolicies,
    ) -> Result<Arc<Policy>, Invalid> {
        let mut policy = match request.get("name") {
            Some(name) if let Some(named) = name.value.as_str().and_then(|name| own.get(name)) => Policy::clone(named),
            Some(name) => {
                let named = self.named(&name)?;
                if self.may_choose(namespace, &named, selected) {
                    Arc::unwrap_or_clone(named)
                } else {
                    let mut policy = selected.clone();
                    policy.warnings.push(not_for(&name.path, &named.name, namespace));
                    policy
                }
            }
            // The server's rules and limits would keep an engine's policy from giving that engine's verdicts.
            None if engines::policy_formats().any(|format| request.get(format.key).is_some()) => Policy::default(),
            None => selected.clone(),
        };
        policy.overlay(request, &["name", "default_rerun"])?;
        self.destinations.check_names(request, Some(namespace))?;
        let default_rerun = request.get("default_rerun").map(|field| field.read::<Named<Rerun>>()).transpose()?;
        policy.default_rerun = default_rerun.map(|rerun| rerun.0);
        policy.has_callers_limit = request.get("user_limit").is_some();
        Ok(self.completed(policy))
    }

    fn named(&self, field: &Field<'_>) -> Result<Arc<Policy>, Invalid> {
        let name: String = field.read()?;
        self.get(&name).cloned().ok_or_else(|| {
            let known: Vec<_> = self.policies.keys().map(String::as_str).collect();
            let fix = if known.is_empty() {
                "define it under policies in the policy file".into()
            } else {
                suggest(&name, &known)
            };
            field.invalid(format!("there is no policy {:?}", excerpt(&name)), fix)
        })
    }

    /// Adds what the file sets for all policies.
    pub(super) fn completed(&self, mut policy: Policy) -> Arc<Policy> {
        policy.signatures = self.signatures.clone();
        policy.host_signals = self.host_signals.clone();
        policy.steer_only_jobs = self.steer_only_jobs.clone();
        policy.retry_ceiling = self.ceilings.retries(None);
        policy.memory_ceiling = self.ceilings.memory(None);
        Arc::new(policy)
    }
}

/// A policy that is selected for whole namespaces, and for no pod outside some namespaces, belongs to those.
fn owners(policy: &str, selectors: &[Selector]) -> Option<Vec<String>> {
    let entries = || selectors.iter().filter(|selector| selector.policy == policy);
    let is_a_teams =
        entries().any(|entry| entry.labels.is_empty()) && entries().all(|entry| !entry.namespaces.is_empty());
    is_a_teams.then(|| entries().flat_map(|entry| entry.namespaces.clone()).collect())
}

/// Choosing another policy does not take a pod out of its namespace's rollout.
fn inheriting(named: &Arc<Policy>, selected: &Policy) -> Arc<Policy> {
    let mut policy = Arc::clone(named);
    if named.webhook_mode.is_none() && selected.webhook_mode.is_some() {
        Arc::make_mut(&mut policy).webhook_mode = selected.webhook_mode;
    }
    policy
}

fn not_for(field: &str, policy: &str, namespace: &str) -> Invalid {
    let problem = format!("policy {policy} is not for namespace {:?}, so it was ignored", excerpt(namespace));
    Invalid::new(field, problem, "choose another, or have the namespace added to that policy's namespaces")
}

impl<'de> Deserialize<'de> for LabelValue {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            // YAML reads an unquoted 1.10 as 1.1.
            value if value.is_f64() => Err(serde::de::Error::custom("put it in quotes, so that no digit is lost")),
            value => match Option::<Scalar>::deserialize(value) {
                Ok(Some(text)) => Ok(Self(text.0.into())),
                _ => Err(serde::de::Error::custom("write text")),
            },
        }
    }
}
