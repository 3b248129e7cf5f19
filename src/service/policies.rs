//! Finds the policy for a call, and compiles each request's own policy once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::block_in_place;
use crate::domain::Invalid;
use crate::domain::key::{Id, digest};
use crate::domain::kube::Meta;
use crate::domain::policy::{Catalog, Policy, TeamPolicies};
use crate::domain::settings::Field;
use crate::domain::signatures::Signatures;
use crate::sync::lock;

const MAX_CACHED_BYTES: usize = 24 << 20;
/// Besides its patterns, a policy takes about this, and a multiple of its length.
const POLICY_BYTES: usize = 4 << 10;
const BYTES_PER_ENCODED_BYTE: usize = 16;

/// One version of the policy file. A reload replaces it, and its cache with it.
#[derive(Debug, Default)]
pub struct Policies {
    catalog: Catalog,
    cache: Mutex<Cache>,
    /// One at a time, since each can take tens of megabytes.
    compiling: Mutex<()>,
}

#[derive(Debug, Default)]
struct Cache {
    policies: HashMap<Id, Arc<Policy>>,
    bytes: usize,
}

impl Policies {
    pub fn new(catalog: Catalog) -> Self {
        Signatures::prepare();
        Self { catalog, ..Self::default() }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn compile(
        &self,
        base: &Policy,
        namespace: &str,
        own: &TeamPolicies,
        encoded: &[u8],
        read: impl FnOnce() -> Result<Value, Invalid>,
    ) -> Result<Arc<Policy>, Invalid> {
        let warning = base.warnings.last().map_or("", |warning| &warning.problem);
        let revisions: String = own.revisions().collect();
        let id =
            digest(&[base.name.as_bytes(), warning.as_bytes(), namespace.as_bytes(), revisions.as_bytes(), encoded]);
        let cached = || lock(&self.cache).policies.get(&id).cloned();
        let compile = || {
            let _turn = lock(&self.compiling);
            if let Some(policy) = cached() {
                return Ok(policy);
            }
            let policy =
                self.catalog.resolve(base, namespace, &Field { value: &read()?, path: "policy".into() }, own)?;
            let bytes = POLICY_BYTES + BYTES_PER_ENCODED_BYTE * encoded.len() + policy.pattern_bytes();
            lock(&self.cache).add(id, Arc::clone(&policy), bytes);
            Ok(policy)
        };
        cached().map_or_else(|| block_in_place(compile), Ok)
    }
}

/// By namespace.
pub type Teams = HashMap<String, Arc<TeamPolicies>>;

/// All that hold in one cluster at one moment: the file's and, if this replica watches it, its RetryPolicies.
#[derive(Clone, Debug, Default)]
pub struct ClusterPolicies {
    pub file: Arc<Policies>,
    pub teams: Option<Arc<Teams>>,
}

impl ClusterPolicies {
    /// For a call that carries no policy.
    pub fn for_pod(&self, namespace: &str, pod: &Meta) -> Arc<Policy> {
        let namespace = namespace_of(namespace, pod);
        let catalog = &self.file.catalog;
        catalog.tailor(catalog.base_for(namespace, pod, self.of(namespace)), namespace, pod)
    }

    /// A request's policy on top of the pod's. `encoded` identifies it, and `read` is called only if it is new.
    pub fn for_request(
        &self,
        namespace: &str,
        pod: &Meta,
        encoded: &[u8],
        read: impl FnOnce() -> Result<Value, Invalid>,
    ) -> Result<Arc<Policy>, Invalid> {
        let namespace = namespace_of(namespace, pod);
        let (catalog, own) = (&self.file.catalog, self.of(namespace));
        let policy = self.file.compile(&catalog.base_for(namespace, pod, own), namespace, own, encoded, read)?;
        Ok(catalog.tailor(policy, namespace, pod))
    }

    fn of(&self, namespace: &str) -> &TeamPolicies {
        static NONE: TeamPolicies = TeamPolicies::NONE;
        self.teams.as_ref().and_then(|teams| teams.get(namespace)).map_or(&NONE, Arc::as_ref)
    }
}

impl Cache {
    fn add(&mut self, id: Id, policy: Arc<Policy>, bytes: usize) {
        if self.bytes + bytes > MAX_CACHED_BYTES {
            *self = Self::default();
        }
        self.policies.insert(id, policy);
        self.bytes += bytes;
    }
}

fn namespace_of<'a>(of_call: &'a str, pod: &'a Meta) -> &'a str {
    if of_call.is_empty() { &pod.namespace } else { of_call }
}
