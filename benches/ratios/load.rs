//! Closed-loop callers: each waits for its answer before it asks again.

use std::time::{Duration, Instant};

use bytes::Bytes;
use retryd::internals::proto::retry_service_client::RetryServiceClient;
use retryd::internals::proto::{Object, Policy, ShouldRetryRequest, Throttle};
use tonic::transport::Channel;

use crate::median;
use crate::objects::{pod, trimmed};

pub const CALLERS: usize = 64;
pub const TOKEN: &str = "bench-0123456789abcdef";

#[derive(Clone, Copy)]
pub enum Traffic {
    FirstAttempts,
    /// With only what the clients send of the pod.
    TrimmedFirstAttempts,
    ThrottledFirstAttempts,
    /// With a token and a throttle, each step fails three times, repeats one of those calls, and succeeds.
    Mixed,
}

pub struct Load {
    pub per_second: f64,
    pub median_microseconds: f64,
    pub calls: usize,
}

/// `call` gets the number of its caller's call, and an id that is its caller's own.
pub async fn load<F: Future<Output = ()> + Send>(
    callers: usize,
    length: Duration,
    call: impl Fn(usize, u64) -> F + Clone + Send + 'static,
) -> Load {
    let started = Instant::now();
    let caller = |_| {
        let call = call.clone();
        tokio::spawn(async move {
            let id = fastrand::u64(..);
            let mut latencies = Vec::new();
            while latencies.is_empty() || started.elapsed() < length {
                let sent = Instant::now();
                call(latencies.len(), id).await;
                latencies.push(sent.elapsed().as_secs_f64() * 1e6);
            }
            latencies
        })
    };
    let latencies: Vec<_> = futures::future::try_join_all((0..callers).map(caller)).await.unwrap().concat();
    let calls = latencies.len();
    Load { per_second: calls as f64 / started.elapsed().as_secs_f64(), median_microseconds: median(latencies), calls }
}

pub async fn should_retry(channel: &Channel, traffic: Traffic, callers: usize, length: Duration) -> Load {
    let text = |number: u32| {
        let whole = pod(1, &format!("6b1f0c7a-2e4d-4a8b-b3c5-91d7e2f4a60{number}"), true);
        let (text, size) = match traffic {
            Traffic::TrimmedFirstAttempts => (trimmed(whole).to_string(), 2000..3000),
            _ => (whole.to_string(), 8000..9000),
        };
        assert!(size.contains(&text.len()), "the pod has {} bytes", text.len());
        let succeeded = || text.replace("\"exitCode\":1", "\"exitCode\":0").replace("\"Failed\"", "\"Succeeded\"");
        Bytes::from(if number == 3 { succeeded() } else { text.clone() })
    };
    let pods = [0, 1, 2, 3].map(text);
    let client = RetryServiceClient::new(channel.clone());
    let call = move |number: usize, id: u64| {
        let (step, attempt, is_a_repeat) = match traffic {
            Traffic::Mixed => (number / 5, [0, 1, 1, 2, 3][number % 5], number % 5 == 2),
            _ => (number, 0, false),
        };
        let throttled = || Policy { throttle: Some(Throttle::default()), ..Policy::default() };
        let mut request = tonic::Request::new(ShouldRetryRequest {
            namespace: "ml".into(),
            workflow: format!("{id:016x}{step:016x}"),
            node: "train".into(),
            attempt: Some(attempt as i32),
            pod: Some(Object::json_text(pods[attempt].clone())),
            policy: matches!(traffic, Traffic::ThrottledFirstAttempts | Traffic::Mixed).then(throttled),
            ..Default::default()
        });
        if matches!(traffic, Traffic::Mixed) {
            request.metadata_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
        }
        let mut client = client.clone();
        async move { assert_eq!(client.should_retry(request).await.unwrap().into_inner().replayed, is_a_repeat) }
    };
    load(callers, length, call).await
}
