//! Lists one kind of object and then watches it, for ever.
//!
//! Each object is parsed by itself, so that one tenant's odd object costs only itself. kube's own watcher is not used,
//! since it cannot say that a quiet watch is still alive, and verdicts are given only while it is.

use std::pin::pin;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{AsyncBufReadExt, FutureExt, SinkExt, Stream, StreamExt, TryStreamExt, future, stream};
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use crate::cluster::api::{ApiServer, Kind, has_status};
use crate::domain::Invalid;
use crate::domain::kube::View;

/// The API server ends a watch after this many seconds, which shows that the connection still works.
const WATCH_SECONDS: u32 = 10;
const SILENCE_ALLOWED: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// A relist repeats every object between its two marks, and what it leaves out is gone.
pub(super) enum Change<T> {
    RelistBegins,
    Present(T),
    Deleted(T),
    /// What was known of this object no longer holds.
    Unreadable(Name),
    RelistEnds,
    /// The API server does not serve this kind.
    NotServed,
    /// Changes may be missed from now until the next `Up`.
    Down,
    /// Repeated every few seconds, while the watch works.
    Up,
}

impl<T: View> Change<T> {
    /// Of the object that it is about.
    pub(super) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Present(object) | Self::Deleted(object) => Some(&object.metadata().namespace),
            Self::Unreadable(name) => Some(&name.namespace),
            _ => None,
        }
    }
}

/// The little that can be read of any object.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Name {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    resource_version: String,
}

#[derive(Default, Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Request(#[from] kube::Error),
    #[error(transparent)]
    Connection(#[from] std::io::Error),
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error("the API server has gone silent")]
    Silence(#[from] tokio::time::error::Elapsed),
}

struct Feed<T> {
    api: ApiServer,
    kind: Kind,
    labels: String,
    changes: mpsc::Sender<Change<T>>,
    /// Where to go on watching; `None` if a list is needed first.
    version: Option<String>,
    pause: Duration,
}

/// It reads only as fast as it is read.
pub(super) fn changes<T: View + Send>(api: &ApiServer, kind: Kind) -> impl Stream<Item = Change<T>> + Send + use<T> {
    changes_among(api, kind, "")
}

/// The same for those that a label selector matches. One that ceases to is as good as deleted.
pub(super) fn changes_among<T: View + Send>(
    api: &ApiServer,
    kind: Kind,
    labels: &str,
) -> impl Stream<Item = Change<T>> + Send + use<T> {
    let (changes, received) = mpsc::channel(16);
    let feed = Feed { api: api.clone(), kind, labels: labels.into(), changes, version: None, pause: FIRST_PAUSE };
    stream::select(received, feed.run().into_stream().filter_map(|()| future::ready(None)))
}

impl<T: View + Send> Feed<T> {
    async fn run(mut self) {
        self.api.metrics.set_watch_up(self.kind.plural, false);
        loop {
            let outcome = match self.version.clone() {
                None => self.list().await,
                Some(version) => self.watch(&version).await,
            };
            match outcome {
                Ok(()) => continue,
                Err(Failure::Request(error)) if has_status(&error, 404) => {
                    self.version = None;
                    self.api.metrics.set_watch_up(self.kind.plural, true);
                    self.send(Change::NotServed).await;
                }
                Err(Failure::Request(error)) if has_status(&error, 410) => {
                    tracing::info!(
                        resource = self.kind.plural,
                        "the watch has expired, so the objects are listed again"
                    );
                    self.version = None;
                }
                Err(failure) => {
                    // An API server that was restored from a backup never reaches this version, and says only that.
                    if self.pause == LONGEST_PAUSE {
                        self.version = None;
                    }
                    self.api.report_failure(self.kind, &failure);
                    self.api.metrics.set_watch_up(self.kind.plural, false);
                    self.send(Change::Down).await;
                }
            }
            sleep(self.pause).await;
            self.pause = LONGEST_PAUSE.min(self.pause * 2);
        }
    }

    async fn list(&mut self) -> Result<(), Failure> {
        let mut selection =
            ListParams::default().fields(self.kind.watched).labels(&self.labels).limit(self.kind.page_size);
        loop {
            let page = self.api.page(&self.kind.everywhere(), &selection).await?;
            if selection.continue_token.is_none() {
                self.send(Change::RelistBegins).await;
            }
            for object in page.items.into_iter().flatten() {
                let change = self.read(&object).map_or_else(Change::Unreadable, Change::Present);
                self.send(change).await;
            }
            if page.metadata.r#continue.is_empty() {
                self.version = Some(page.metadata.resource_version);
                self.send(Change::RelistEnds).await;
                return Ok(());
            }
            selection.continue_token = Some(page.metadata.r#continue);
        }
    }

    async fn watch(&mut self, version: &str) -> Result<(), Failure> {
        let options = WatchParams::default().fields(self.kind.watched).labels(&self.labels).timeout(WATCH_SECONDS);
        let request = self.kind.everywhere().watch(&options, version).map_err(kube::Error::BuildRequest)?;
        let client = self.api.client.clone();
        let mut lines = pin!(timeout(SILENCE_ALLOWED, client.request_stream(request)).await??.lines());
        self.api.metrics.set_watch_up(self.kind.plural, true);
        self.send(Change::Up).await;
        while let Some(line) = timeout(SILENCE_ALLOWED, lines.try_next()).await?? {
            let event: WatchEvent<'_> = serde_json::from_str(&line)?;
            match event.r#type {
                "ERROR" => return Err(kube::Error::Api(serde_json::from_str(event.object.get())?).into()),
                "BOOKMARK" => self.version = Some(name_of(event.object).resource_version),
                _ => self.pass_on(&event).await,
            }
            self.pause = FIRST_PAUSE;
        }
        // A proxy that ends every watch at once must not be asked without a pause.
        sleep(FIRST_PAUSE / 5).await;
        Ok(())
    }

    async fn pass_on(&mut self, event: &WatchEvent<'_>) {
        let object = self.read(event.object);
        self.version = Some(match &object {
            Ok(object) => object.metadata().resource_version.clone(),
            Err(name) => name.resource_version.clone(),
        });
        let change = match object {
            Ok(object) if event.r#type == "DELETED" => Change::Deleted(object),
            Ok(object) => Change::Present(object),
            Err(name) => Change::Unreadable(name),
        };
        self.send(change).await;
    }

    fn read(&self, object: &RawValue) -> Result<T, Name> {
        T::from_text(object.get()).map_err(|error: Invalid| {
            let name = name_of(object);
            self.api.metrics.count_unreadable_object(self.kind.plural);
            let resource = self.kind.plural;
            tracing::warn!(resource, namespace = name.namespace, name = name.name, %error, "passed over an object");
            name
        })
    }

    async fn send(&mut self, change: Change<T>) {
        // The receiver is dropped only together with this feed.
        _ = self.changes.send(change).await;
    }
}

fn name_of(object: &RawValue) -> Name {
    serde_json::from_str::<Named>(object.get()).unwrap_or_default().metadata
}
