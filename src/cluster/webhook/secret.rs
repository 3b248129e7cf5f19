//! Lets in only the API server, which alone has read the registration. Managed control planes send no client certificate.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::domain::Invalid;
use crate::domain::key::{Id, digest};
use crate::domain::kube::is_dns_name;
use crate::reload::Live;

const LEAST_LENGTH: usize = 16;

/// Only its digest, so that the time of a comparison tells nothing.
pub struct PathSecret(Id);

impl PathSecret {
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let secret = text.trim();
        // The API server takes no other path.
        if secret.len() < LEAST_LENGTH || !is_dns_name(secret) {
            let fix = format!("write {LEAST_LENGTH} to 253 lower-case letters and digits");
            return Err(Invalid::new("--webhook-path-secret", "holds no usable secret", fix));
        }
        Ok(Self(digest(&[secret])))
    }

    /// The same routes, under the secret.
    pub fn guard(secret: Arc<Live<Self>>, routes: Router) -> Router {
        Router::new().nest("/{secret}", routes).layer(from_fn_with_state(secret, check))
    }
}

async fn check(State(secret): State<Arc<Live<PathSecret>>>, request: Request, next: Next) -> Response {
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    if digest(&[given]) == secret.get().0 { next.run(request).await } else { StatusCode::NOT_FOUND.into_response() }
}
