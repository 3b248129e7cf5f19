//! The read-only status page and /metrics. Pages are built on the server, escape all text, and load nothing else.

mod address;
mod attempt;
mod breakdown;
mod chart;
mod costs;
mod effects;
mod filters;
mod hosts;
mod incidents;
mod layout;
mod list;
mod overview;
mod workflow;

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::{HeaderMap, StatusCode, header};
use maud::{Markup, html};

use self::address::Address;
use crate::access::{Access, Denied, Grant, Reach, Right};
use crate::domain::Invalid;
use crate::service::{Error, Scope, Service, StoreError};

pub struct Site {
    pub service: Arc<Service>,
    pub access: Access,
    pub notice: Option<&'static str>,
}

/// One request for a page, with its filters read and allowed.
struct Visit<'a> {
    service: &'a Service,
    grant: Arc<Grant>,
    address: &'a Address,
    scope: Scope,
    /// Those that the visitor may see.
    clusters: Vec<String>,
}

enum Reply {
    /// Its title and its content.
    Page(String, Markup),
    SeeOther(Box<Address>),
}

/// Why a page cannot be shown.
struct Problem(StatusCode, String);

impl Site {
    pub fn routes(self) -> axum::Router {
        axum::Router::new().route("/", get(page)).route("/metrics", get(metrics)).with_state(Arc::new(self))
    }

    async fn visit<'a>(&'a self, headers: &HeaderMap, address: &'a Address) -> Result<Visit<'a>, Problem> {
        let grant = self.access.admit(headers, Right::Browse)?;
        let (start, end) = address.window(self.service.now())?;
        let mut clusters = self.service.cluster_names().await?;
        clusters.retain(|cluster| grant.check(cluster, Reach::None).is_ok());
        let cluster =
            address.cluster.as_deref().or(clusters.first().map(String::as_str)).unwrap_or(grant.first_cluster());
        let namespace = address.namespace.as_deref().unwrap_or(grant.first_namespace());
        grant.check(
            cluster,
            if address.workflow.is_empty() { Reach::of_filter(namespace) } else { Reach::One(namespace) },
        )?;
        let scope = Scope { cluster: cluster.into(), namespace: namespace.into(), workload: String::new(), start, end };
        Ok(Visit { service: &self.service, grant, address, scope, clusters })
    }
}

impl Visit<'_> {
    fn sees_all_namespaces(&self) -> bool {
        self.grant.check(&self.scope.cluster, Reach::All).is_ok()
    }

    async fn reply(&self) -> Result<Reply, Problem> {
        if let Some(lasting) = self.address.made_lasting(&self.scope) {
            Ok(Reply::SeeOther(lasting.into()))
        } else if !self.address.workflow.is_empty() {
            workflow::show(self).await
        } else if self.address.is_of_a_list() {
            list::show(self).await
        } else {
            overview::show(self).await
        }
    }
}

async fn page(State(site): State<Arc<Site>>, headers: HeaderMap, RawQuery(query): RawQuery) -> Response {
    let read = Address::read(&query.unwrap_or_default());
    let address = read.clone().unwrap_or_default();
    let (visit, reply) = match site.visit(&headers, &address).await {
        Ok(visit) => {
            let reply = match read {
                Ok(_) => visit.reply().await,
                Err(invalid) => Err(invalid.into()),
            };
            (Some(visit), reply)
        }
        Err(problem) => (None, Err(problem)),
    };
    let (status, title, content) = match reply {
        Ok(Reply::Page(title, content)) => (StatusCode::OK, title, content),
        Ok(Reply::SeeOther(address)) => return Redirect::to(&address.link()).into_response(),
        Err(Problem(status, message)) => {
            let title = status.canonical_reason().unwrap_or_default();
            let form = if status == StatusCode::BAD_REQUEST { filters::form(&address) } else { Markup::default() };
            (status, title.into(), html! { section { h2 { (title) } p { (message) } (form) } })
        }
    };
    let policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
    let always = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let challenge = (status == StatusCode::UNAUTHORIZED)
        .then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"retryd: any user, with a token as the password\"")]);
    let document = layout::document(site.notice, &address, visit.as_ref(), &title, &content);
    (status, always, challenge, document.into_string()).into_response()
}

/// Open like health: the labels name no tenant.
async fn metrics(State(site): State<Arc<Site>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        site.service.metrics.render(),
    )
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Self {
        Self(
            if matches!(denied, Denied::Unknown) { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN },
            denied.to_string(),
        )
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Self(StatusCode::BAD_REQUEST, invalid.to_string())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "the store failed a page");
        Self(StatusCode::SERVICE_UNAVAILABLE, "The database did not answer. Try again, or see the server's log.".into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => invalid.into(),
            Error::Precondition(problem) => Self(StatusCode::CONFLICT, problem),
            Error::Reset(refusal) => Self(StatusCode::CONFLICT, refusal.to_string()),
            Error::Store(error) => error.into(),
        }
    }
}
