//! Sends word of final failures to the operator's destinations, by HTTP.
//!
//! A destination's URL may be its secret, so it is never logged.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::future::join_all;
use reqwest::redirect::Policy;
use tokio::time::sleep;

use crate::domain::time::minutes;
use crate::service::{Notification, Service};

const PERIOD: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(10);

/// Never returns.
pub async fn run(service: &Service) {
    tokio::join!(deliver_for_ever(service), expire_for_ever(service));
}

async fn deliver_for_ever(service: &Service) {
    loop {
        sleep(PERIOD).await;
        match service.take_notifications().await {
            Ok(notifications) => {
                _ = join_all(notifications.iter().map(|notification| deliver(service, notification))).await
            }
            Err(error) if error.is_transient() => {}
            Err(error) => tracing::warn!(%error, "notifications cannot be read"),
        }
    }
}

async fn expire_for_ever(service: &Service) {
    loop {
        sleep(minutes(10)).await;
        if let Err(error) = service.expire_notices().await {
            tracing::warn!(%error, "old notifications were not removed");
        }
    }
}

async fn deliver(service: &Service, notification: &Notification) {
    let outcome = send(notification).await;
    service.metrics.count_notification(outcome.is_ok());
    let Notification { id, name: destination, .. } = notification;
    if let Err(error) = outcome {
        tracing::warn!(destination, id, error = format!("{error:#}"), "a notification failed, and will be tried again");
    } else if let Err(error) = service.confirm_notification(id).await {
        tracing::warn!(destination, id, %error, "a notification was sent, and will be again");
    }
}

async fn send(Notification { destination, post, .. }: &Notification) -> anyhow::Result<()> {
    let from_the_environment = || std::env::var(destination.url_env.as_ref()?).ok();
    let url =
        destination.url.clone().or_else(from_the_environment).context("the variable that url_env names is not set")?;
    // A redirect would send it somewhere that the operator has not named.
    let client = reqwest::Client::builder().redirect(Policy::none()).timeout(DEADLINE).build()?;
    let request =
        post.headers.iter().fold(client.post(url.trim()), |request, (name, value)| request.header(name, value));
    let status = request.body(post.body.to_string()).send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
