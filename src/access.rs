//! Who may do what: bearer tokens, their roles, and the clusters and namespaces that each may touch.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::domain::Invalid;
use crate::domain::key::{Id, digest};
use crate::domain::policy::Field;
use crate::domain::text::excerpt;
use crate::reload::Live;

const MIN_TOKEN_BYTES: usize = 16;

/// A kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// ShouldRetry and ComputeRetryAffinity.
    Decide,
    /// One node's history, and ExplainPlacement.
    Inspect,
    /// Lists, reports and the status page.
    Browse,
    /// Inventory, quarantine and deletion.
    Operate,
}

/// The namespaces that a call touches.
#[derive(Clone, Copy, Debug)]
pub enum Reach<'a> {
    None,
    One(&'a str),
    All,
}

impl<'a> Reach<'a> {
    /// Of a filter, in which empty means all.
    pub fn of_filter(namespace: &'a str) -> Self {
        if namespace.is_empty() { Self::All } else { Self::One(namespace) }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Denied {
    #[error("authorization: the token is missing or unknown; send `authorization: Bearer TOKEN`")]
    Unknown,
    #[error("authorization: {0}")]
    Forbidden(String),
}

/// What one token allows.
#[derive(Debug)]
pub struct Grant {
    pub name: String,
    role: &'static str,
    /// `None` for all.
    clusters: Option<Vec<String>>,
    namespaces: Option<Vec<String>>,
}

/// By digest, so that a lookup's timing says nothing of a token's text.
#[derive(Debug)]
pub struct Tokens(HashMap<Id, Arc<Grant>>);

/// The door to every RPC and page.
#[derive(Clone)]
pub enum Access {
    Open(Arc<Grant>),
    Guarded(Arc<Live<Tokens>>),
}

impl Access {
    pub fn open() -> Self {
        Self::Open(Arc::new(Grant { name: "anonymous".into(), role: "operator", clusters: None, namespaces: None }))
    }

    /// Takes a bearer token or, from a browser, the token as the password of any user.
    pub fn admit(&self, headers: &http::HeaderMap, right: Right) -> Result<Arc<Grant>, Denied> {
        let grant = match self {
            Self::Open(grant) => Arc::clone(grant),
            Self::Guarded(tokens) => {
                presented(headers).and_then(|id| tokens.get().0.get(&id).cloned()).ok_or(Denied::Unknown)?
            }
        };
        match (grant.role, right) {
            ("operator", _) | (_, Right::Inspect) | ("engine", Right::Decide) | ("viewer", Right::Browse) => Ok(grant),
            (role, _) => Err(Denied::Forbidden(format!("the {role} role may not make this call; use another token"))),
        }
    }
}

fn presented(headers: &http::HeaderMap) -> Option<Id> {
    let (scheme, credentials) = headers.get(http::header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(digest(&[credentials.trim()])),
        "basic" => Some(digest(&[String::from_utf8(BASE64_STANDARD.decode(credentials.trim()).ok()?)
            .ok()?
            .split_once(':')?
            .1])),
        _ => None,
    }
}

impl Grant {
    pub fn check(&self, cluster: &str, reach: Reach<'_>) -> Result<(), Denied> {
        let lists = |names: &Option<Vec<String>>, name: &str| {
            names.as_ref().is_none_or(|names| names.iter().any(|listed| listed == name))
        };
        let refused = match reach {
            _ if !lists(&self.clusters, cluster) => format!("cluster {:?}", excerpt(cluster)),
            Reach::One(namespace) if !lists(&self.namespaces, namespace) => {
                format!("namespace {:?}", excerpt(namespace))
            }
            Reach::All if self.namespaces.is_some() => "all namespaces at once".into(),
            _ => return Ok(()),
        };
        Err(Denied::Forbidden(format!(
            "token {} may not touch {refused}; name one that it lists, or use another token",
            self.name
        )))
    }

    /// Where to start for someone who has named no cluster.
    pub fn first_cluster(&self) -> &str {
        self.clusters.iter().flatten().next().map_or("", String::as_str)
    }

    pub fn first_namespace(&self) -> &str {
        self.namespaces.iter().flatten().next().map_or("", String::as_str)
    }
}

impl Tokens {
    /// No complaint quotes a key or a value, since a token could be in any of them.
    pub fn read(file: &Field<'_>) -> Result<Self, Invalid> {
        let shape = "write `tokens:` with a list of entries, each with token, role and optionally name, clusters and namespaces";
        let hushed = |path: &str| Invalid::new(path, format!("is malformed; {shape}"));
        file.only(&["tokens"]).map_err(|_| hushed("tokens"))?;
        let mut tokens = HashMap::new();
        for entry in file.list("tokens", |entry| Ok(entry.clone()))? {
            entry.only(&["name", "token", "role", "clusters", "namespaces"]).map_err(|_| hushed(&entry.path))?;
            let token = entry.get("token").and_then(|token| token.value.as_str()).map(str::trim);
            let token = token
                .filter(|token| token.len() >= MIN_TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic()));
            let token = token.ok_or_else(|| {
                entry.invalid(format!(
                    "needs a quoted token of {MIN_TOKEN_BYTES} or more ASCII characters; try `openssl rand -hex 24`"
                ))
            })?;
            let role = entry.required("role", |role| role.choice(&["engine", "viewer", "operator"]));
            // A key that is there but left empty allows nothing: a template that failed must not open everything.
            let names = |key| {
                let names = entry.list(key, Field::text).map_err(|_| hushed(&entry.path))?;
                let is_written = entry.entries()?.iter().any(|(written, _)| written.eq_ignore_ascii_case(key));
                Ok::<_, Invalid>(Some(names).filter(|names| is_written && !names.iter().any(|name| name == "*")))
            };
            let grant = Grant {
                name: entry
                    .get("name")
                    .and_then(|name| name.text().ok())
                    .map_or_else(|| entry.path.clone(), |name| excerpt(&name)),
                role: role.map_err(|_| entry.invalid("needs a role; use engine, viewer or operator"))?,
                clusters: names("clusters")?,
                namespaces: names("namespaces")?,
            };
            if tokens.insert(digest(&[token]), Arc::new(grant)).is_some() {
                return Err(entry.invalid("repeats an earlier token; give each entry its own"));
            }
        }
        Ok(Self(tokens))
    }
}
