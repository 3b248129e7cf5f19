//! The policy file: named policies, which pods get which, and the operator's ceilings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Field, Policy};
use crate::domain::invalid::suggest;
use crate::domain::object::{StringMap, is_label_value};
use crate::domain::text::excerpt;
use crate::domain::{Invalid, Quantity};

const ENGINES: [&str; 3] = ["argo", "flyte", "job"];

#[derive(Debug, Default)]
pub struct Catalog {
    policies: BTreeMap<String, Arc<Policy>>,
    default: Arc<Policy>,
    selectors: Vec<Selector>,
    ceilings: Ceilings,
}

#[derive(Debug)]
struct Selector {
    policy: Arc<Policy>,
    namespaces: Vec<String>,
    labels: Vec<(String, String)>,
}

#[derive(Debug, Default)]
struct Ceilings {
    retries: Option<u32>,
    memory: Option<Quantity>,
}

impl Catalog {
    pub fn read(file: &Field<'_>) -> Result<Self, Invalid> {
        file.only(&["$schema", "default", "ceilings", "select", "policies"])?;
        let mut catalog = Self::default();
        if let Some(ceilings) = file.get("ceilings") {
            ceilings.only(&["retries", "memory"])?;
            catalog.ceilings.retries = ceilings.optional("retries", Field::count)?;
            catalog.ceilings.memory = ceilings.optional("memory", Field::quantity)?;
        }
        for (name, field) in file.optional("policies", Field::entries)?.unwrap_or_default() {
            if name.is_empty() || !is_label_value(name) {
                return Err(field.invalid("is no policy name; use up to 63 letters, digits, '-', '_' and '.'"));
            }
            let policy = Policy { name: name.into(), ..Policy::default() }.overlaid(&field, &[])?;
            // A request gets Argo's own answer to a broken strategy, but a file can be mended first.
            if let Some(defect) = policy.engine.as_ref().and_then(|engine| engine.defect()) {
                return Err(defect.clone());
            }
            catalog.policies.insert(name.into(), catalog.capped(policy));
        }
        let implied = || catalog.policies.get("default").cloned().unwrap_or_else(|| catalog.capped(Policy::default()));
        catalog.default = file.optional("default", |f| catalog.named(f))?.unwrap_or_else(implied);
        catalog.selectors = file.list("select", |field| {
            field.only(&["policy", "namespaces", "labels"])?;
            let labels = field.optional("labels", Field::entries)?.unwrap_or_default();
            Ok(Selector {
                policy: field.required("policy", |f| catalog.named(f))?,
                namespaces: field.list("namespaces", Field::text)?,
                labels: labels
                    .iter()
                    .map(|(key, value)| Ok(((*key).into(), label_value(value)?)))
                    .collect::<Result<_, _>>()?,
            })
        })?;
        Ok(catalog)
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name)
    }

    /// The policy for a pod whose caller names none.
    pub fn select(&self, namespace: &str, labels: &StringMap) -> &Arc<Policy> {
        let chosen = self.selectors.iter().find(|selector| {
            (selector.namespaces.is_empty() || selector.namespaces.iter().any(|name| name == namespace))
                && selector.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        });
        chosen.map_or(&self.default, |selector| &selector.policy)
    }

    /// A request's policy, on the base that it names or else on `selected`.
    pub fn resolve(&self, selected: &Policy, request: &Field<'_>) -> Result<Arc<Policy>, Invalid> {
        let base = match request.optional("name", |f| self.named(f))? {
            Some(named) => Policy::clone(&named),
            // The server's rules and limits would keep an engine's policy from giving that engine's verdicts.
            None if ENGINES.iter().any(|engine| request.get(engine).is_some()) => Policy::default(),
            None => selected.clone(),
        };
        Ok(self.capped(base.overlaid(request, &["name"])?))
    }

    fn named(&self, field: &Field<'_>) -> Result<Arc<Policy>, Invalid> {
        let name = field.text()?;
        self.get(&name).cloned().ok_or_else(|| {
            let known: Vec<_> = self.policies.keys().map(String::as_str).collect();
            let fix = if known.is_empty() {
                "define it under policies in the policy file".into()
            } else {
                suggest(&name, &known)
            };
            field.invalid(format!("there is no policy {:?}; {fix}", excerpt(&name)))
        })
    }

    fn capped(&self, mut policy: Policy) -> Arc<Policy> {
        policy.retry_ceiling = self.ceilings.retries;
        if let Some(growth) = &mut policy.remedies.memory {
            growth.max = growth.max.into_iter().chain(self.ceilings.memory).min();
        }
        Arc::new(policy)
    }
}

/// YAML reads an unquoted 1.10 as 1.1.
fn label_value(field: &Field<'_>) -> Result<String, Invalid> {
    if field.value.is_f64() { Err(field.wrong("put it in quotes, so that no digit is lost")) } else { field.text() }
}
