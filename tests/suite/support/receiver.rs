//! A destination for notifications, on loopback.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};

use super::*;

#[derive(Clone, Default)]
pub struct Receiver {
    pub url: String,
    /// Each request's `ce-id` header, if it has one, and its body.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    refuses: Arc<Mutex<bool>>,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let receiver = Self { url: format!("http://{}/hunter2", listener.local_addr().unwrap()), ..Self::default() };
        let shared = receiver.clone();
        let take = async move |headers: HeaderMap, body: String| {
            let id = headers.get("ce-id").map_or("", |id| id.to_str().unwrap());
            let refuses = *shared.refuses.lock().unwrap();
            shared.requests.lock().unwrap().push((id.into(), serde_json::from_str(&body).unwrap()));
            if refuses { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
        };
        let routes = axum::Router::new().fallback(move |headers, body| {
            let take = take.clone();
            async move { take(headers, body).await }
        });
        block_on(async { drop(tokio::spawn(axum::serve(listener, routes).into_future())) });
        receiver
    }

    pub fn refuse(&self, refuses: bool) {
        *self.refuses.lock().unwrap() = refuses;
    }

    /// All so far, once there are this many.
    #[track_caller]
    pub fn after(&self, count: usize) -> Vec<(String, Value)> {
        eventually("it is told", || Some(self.requests.lock().unwrap().clone()).filter(|all| all.len() >= count))
    }
}
