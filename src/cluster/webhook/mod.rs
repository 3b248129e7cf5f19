//! The mutating webhooks: each reads a review, and answers in time with a patch or without. The only refusals are
//! of a retry which is not due yet, and of `retryd doctor`'s dry runs.

mod catch_up;
mod context;
mod deletion;
mod jobs;
mod pods;
mod review;
mod secret;
mod status;
mod task_runs;
mod workflows;

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::routing::post;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

pub use self::review::{PROBE, PROBE_ANSWER};
pub use self::secret::PathSecret;

use self::context::Context;
use self::review::{Outcome, Review};
use super::settings::Settings;
use super::watcher::Watcher;
use crate::domain::kube::count_parts;
use crate::domain::time::parse_duration;
use crate::service::Service;
use crate::telemetry::traces::{self, Trace};

const DEADLINE: Duration = Duration::from_millis(500);
/// For a review that may have to write to a Job or a Workflow, if the API server waits that long.
const LONGEST_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 6 << 20;
/// About what each JSON object in a review takes once it is parsed.
const OBJECT_BYTES: usize = 400;
/// For each place of a path, on average.
const PLACE_BYTES: usize = 96 << 10;
const LEAST_MEMORY: usize = 48 << 20;
const MAX_IN_FLIGHT: usize = 256;
/// A failure that is shed can cost its Job, and most of those in flight only wait for one write.
const MAX_FAILURES_IN_FLIGHT: usize = 1024;

pub struct Webhook(Arc<Context>);

#[derive(Clone, Copy)]
enum Subject {
    Pod,
    Status,
    Deletion,
    Job,
    Workflow,
    TaskRun,
}

/// One path. Each has places of its own, so that a flood of new pods cannot delay a kubelet's writes.
struct Endpoint {
    context: Arc<Context>,
    subject: Subject,
    in_flight: Semaphore,
    /// In bytes.
    memory: Semaphore,
}

impl Webhook {
    pub fn new(service: Arc<Service>, watcher: Option<Arc<Watcher>>, settings: Settings) -> Self {
        // Admissions are remembered even without a watcher.
        service.live(&settings.cluster);
        Self(Arc::new(Context { service, watcher, settings }))
    }

    pub fn routes(self) -> axum::Router {
        let endpoint = |subject, places: usize| {
            let in_flight = Semaphore::new(places);
            let memory = Semaphore::new(LEAST_MEMORY.max(places * PLACE_BYTES));
            post(mutate).with_state(Arc::new(Endpoint { context: Arc::clone(&self.0), subject, in_flight, memory }))
        };
        let routes = axum::Router::new().route("/mutate", endpoint(Subject::Pod, MAX_IN_FLIGHT));
        if !self.0.settings.stamping.is_on {
            return routes;
        }
        routes
            .route("/mutate/status", endpoint(Subject::Status, MAX_FAILURES_IN_FLIGHT))
            .route("/mutate/deletion", endpoint(Subject::Deletion, MAX_FAILURES_IN_FLIGHT))
            .route("/mutate/job", endpoint(Subject::Job, MAX_IN_FLIGHT))
            .route("/mutate/workflow", endpoint(Subject::Workflow, MAX_IN_FLIGHT))
            .route("/mutate/taskrun", endpoint(Subject::TaskRun, MAX_IN_FLIGHT))
    }
}

impl Endpoint {
    /// The API server says in the query how long it waits.
    fn patience(&self, query: &str) -> Duration {
        #[derive(Deserialize)]
        struct Query {
            timeout: String,
        }
        if matches!(self.subject, Subject::Pod | Subject::Job | Subject::Workflow) {
            return DEADLINE;
        }
        let timeout = serde_urlencoded::from_str::<Query>(query).ok().and_then(|query| parse_duration(&query.timeout));
        timeout.map_or(DEADLINE, |timeout| timeout.min(LONGEST_DEADLINE).mul_f32(0.9))
    }

    async fn answer(&self, body: Body, deadline: Instant) -> Json<Value> {
        let length = body.size_hint().upper().map_or(MAX_BODY_BYTES, |length| MAX_BODY_BYTES.min(length as usize));
        let Ok(_received) = self.memory.try_acquire_many(length as u32) else {
            self.count(&Outcome::Overloaded);
            return Json(Review::default().answer(Outcome::Overloaded));
        };
        let body = timeout_at(deadline, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let (objects, _) = count_parts(&body);
        let parsed = self.memory.try_acquire_many((objects * OBJECT_BYTES) as u32);
        let review = Review::read(&body);
        let outcome = match &review {
            Some(_) if parsed.is_err() => Outcome::Overloaded,
            Some(review) if review.is_a_probe() => Outcome::Probed,
            Some(review) => self.review(review, deadline).await,
            None => Outcome::Unreadable,
        };
        self.count(&outcome);
        Json(review.unwrap_or_default().answer(outcome))
    }

    /// Not by tower's layers, since a review that is shed or late must still be answered under its UID.
    async fn review(&self, review: &Review<'_>, deadline: Instant) -> Outcome {
        let Ok(_place) = self.in_flight.try_acquire() else { return Outcome::Overloaded };
        let context = &self.context;
        let work = async {
            match self.subject {
                Subject::Pod => pods::admit(context, review).await,
                Subject::Status => status::stamp(context, review).await,
                Subject::Deletion => deletion::pay_ahead(context, review).await,
                Subject::Job => jobs::admit(context, review),
                Subject::Workflow => workflows::admit(context, review),
                Subject::TaskRun => task_runs::obey(context, review).await,
            }
        };
        match timeout_at(deadline, work).await {
            Ok(Ok(outcome) | Err(outcome)) => outcome,
            Err(_) => Outcome::TimedOut,
        }
    }

    fn count(&self, outcome: &Outcome) {
        let metrics = &self.context.service.metrics;
        match self.subject {
            Subject::Pod => metrics.count_admission(outcome.label()),
            Subject::Status => metrics.count_stamp_review("status", outcome.label()),
            Subject::Deletion => metrics.count_stamp_review("deletion", outcome.label()),
            Subject::Job => metrics.count_stamp_review("job", outcome.label()),
            Subject::Workflow => metrics.count_stamp_review("workflow", outcome.label()),
            Subject::TaskRun => metrics.count_stamp_review("taskrun", outcome.label()),
        }
        let has_failed = matches!(outcome, Outcome::DatabaseDown | Outcome::OwnerNotWritten | Outcome::TimedOut);
        traces::describe_status("retryd.outcome", outcome.label(), has_failed);
        tracing::debug!(outcome = outcome.label(), "answered a review");
    }
}

async fn mutate(State(endpoint): State<Arc<Endpoint>>, request: axum::extract::Request) -> Json<Value> {
    let trace = Trace::of_request(request.uri().path(), request.headers());
    let deadline = Instant::now() + endpoint.patience(request.uri().query().unwrap_or_default());
    trace.follow(endpoint.answer(request.into_body(), deadline)).await
}
