//! The statements on a verdict's path, run for many callers at once.
//!
//! A batcher has a connection of its own. It takes whatever has queued, with no timer, and runs it as one statement or
//! one transaction. A request that the database refuses fails alone, and a caller that leaves harms no other.

mod append;
mod append_with_bucket;
mod read;
mod read_revisions;

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(super) use append::Append;
pub(super) use append_with_bucket::AppendWithBucket;
pub(super) use read::{READ_LIMIT, Read};
pub(super) use read_revisions::{ReadRevisions, RevisionRow};

use super::StoreError;
use super::connection::Connection;
use super::database::Database;
use super::pools::DEADLINE;

const MAX_BATCH: usize = 256;
const MAX_QUEUED: usize = 4096;
/// A request's whole wait, its time in the queue included.
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

pub(super) trait Request: Send + Sync + Sized + 'static {
    type Reply: Send;

    /// Returns one reply for each request, in their order.
    fn run(
        connection: &mut Connection,
        requests: &[Self],
    ) -> impl Future<Output = Result<Vec<Self::Reply>, StoreError>> + Send;
}

pub(super) struct Batchers {
    pub reader: Batcher<Read>,
    pub revisions_reader: Batcher<ReadRevisions>,
    /// On Postgres there are two, so that one prepares its batch while the other waits for a flush.
    pub appenders: Vec<Batcher<Append>>,
    pub bucket_appender: Batcher<AppendWithBucket>,
    stop: CancellationToken,
}

impl Batchers {
    pub(super) fn start(database: &Database) -> Self {
        let stop = CancellationToken::new();
        let appenders = if matches!(database, Database::Postgres(_)) { 2 } else { 1 };
        Self {
            reader: Batcher::start(database, &stop),
            revisions_reader: Batcher::start(database, &stop),
            appenders: (0..appenders).map(|_| Batcher::start(database, &stop)).collect(),
            bucket_appender: Batcher::start(database, &stop),
            stop,
        }
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn are_running(&self) -> bool {
        self.reader.is_running()
            && self.revisions_reader.is_running()
            && self.bucket_appender.is_running()
            && self.appenders.iter().all(Batcher::is_running)
    }
}

type ReplyTo<R> = oneshot::Sender<Result<<R as Request>::Reply, StoreError>>;

pub(super) struct Batcher<R: Request>(mpsc::Sender<(R, ReplyTo<R>)>);

impl<R: Request> Batcher<R> {
    fn start(database: &Database, stop: &CancellationToken) -> Self {
        let (sender, queue) = mpsc::channel(MAX_QUEUED);
        tokio::spawn(Worker { database: database.clone(), connection: None }.run(queue, stop.clone()));
        Self(sender)
    }

    fn is_running(&self) -> bool {
        !self.0.is_closed()
    }

    pub(super) async fn submit(&self, request: R) -> Result<R::Reply, StoreError> {
        let (reply_to, reply) = oneshot::channel();
        self.0
            .try_send((request, reply_to))
            .map_err(|_| StoreError::Unavailable("too many calls are waiting".into()))?;
        timeout(REQUEST_DEADLINE, reply)
            .await?
            .map_err(|_| StoreError::Unavailable("its batcher has stopped".into()))?
    }
}

struct Worker {
    database: Database,
    connection: Option<Connection>,
}

impl Worker {
    async fn run<R: Request>(mut self, mut queue: mpsc::Receiver<(R, ReplyTo<R>)>, stop: CancellationToken) {
        let mut batch = Vec::new();
        let mut is_busy = false;
        while let Some(1..) = stop.run_until_cancelled(queue.recv_many(&mut batch, MAX_BATCH)).await {
            // Under load, calls that are already being parsed may join: a commit costs as much as ten rows.
            while is_busy && batch.len() < MAX_BATCH {
                tokio::task::yield_now().await;
                let size = batch.len();
                batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_BATCH - size));
                if batch.len() == size {
                    break;
                }
            }
            is_busy = batch.len() > 1;
            let (requests, callers): (Vec<_>, Vec<_>) =
                batch.drain(..).filter(|(_, caller)| !caller.is_closed()).unzip();
            for (reply, caller) in self.serve(requests).await.into_iter().zip(callers) {
                // The caller may have given up waiting; its repeat gets the stored answer.
                _ = caller.send(reply);
            }
        }
        if let Some(connection) = self.connection {
            connection.close().await;
        }
    }

    async fn serve<R: Request>(&mut self, requests: Vec<R>) -> Vec<Result<R::Reply, StoreError>> {
        match self.try_twice(&requests).await {
            Ok(replies) => replies.into_iter().map(Ok).collect(),
            Err(error) if error.is_transient() || requests.len() == 1 => {
                requests.iter().map(|_| Err(error.clone())).collect()
            }
            // One of them is at fault, and only that one must fail.
            Err(error) => {
                let mut replies = Vec::new();
                for alone in requests.chunks(1) {
                    replies.push(self.try_twice(alone).await.and_then(|mut reply| reply.pop().ok_or(error.clone())));
                }
                replies
            }
        }
    }

    /// A connection may have died while it was idle. A write whose reply was lost then finds its own slot taken.
    async fn try_twice<R: Request>(&mut self, requests: &[R]) -> Result<Vec<R::Reply>, StoreError> {
        let was_connected = self.connection.is_some();
        match timeout(DEADLINE, self.try_once(requests)).await? {
            Err(error) if was_connected && error.is_transient() => timeout(DEADLINE, self.try_once(requests)).await?,
            outcome => outcome,
        }
    }

    /// The connection is kept only after a success, since it is in no known state after anything else.
    async fn try_once<R: Request>(&mut self, requests: &[R]) -> Result<Vec<R::Reply>, StoreError> {
        let mut connection = self.database.renewed(self.connection.take()).await?;
        let replies = R::run(&mut connection, requests).await?;
        self.connection = Some(connection);
        Ok(replies)
    }
}
