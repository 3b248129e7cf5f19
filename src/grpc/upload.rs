//! Receives a call's message within the server's memory, so that a slow or large upload holds up no other call.
//!
//! Bytes are charged as they arrive, never as announced, and each class of size has a budget of its own. Of the largest
//! class one message at a time is let in, and handed on as it arrives, so that it is not in memory twice.

use std::pin::pin;
use std::time::Duration;

use axum::body::BodyDataStream;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::body::Body;
use tonic::{Code, Status};

use super::status::{overloaded, status};

pub(super) const MIB: usize = 1 << 20;
/// The API server stores no object over 1.5 MiB, which leaves room for its Node and Events, indented.
pub(super) const ORDINARY_BYTES: usize = 8 * MIB;
pub(super) const INLINE_INVENTORY_BYTES: usize = 32 * MIB;
/// 4,096 pods with their Nodes, at 16 KiB a pair.
pub(super) const GANG_BYTES: usize = 64 * MIB;
/// 15,000 Nodes at 17 KB each. The message is in memory beside what is parsed of it.
pub(super) const INVENTORY_BYTES: usize = 256 * MIB;
/// Nearly every verdict's request is smaller. Larger uploads cannot crowd these out.
const SMALL_BYTES: usize = 128 << 10;
/// A flag, and the message's length as four bytes.
const PREFIX_BYTES: usize = 5;
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Budgets {
    small: Semaphore,
    ordinary: Semaphore,
    large: Semaphore,
    /// Counts whole messages.
    huge: Semaphore,
}

/// The body holds one whole message and no more: tonic would decode any further ones, which no limit has counted.
pub(super) struct Upload<'a> {
    pub body: Body,
    pub size: usize,
    pub charges: Vec<SemaphorePermit<'a>>,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            small: Semaphore::new(64 * MIB),
            ordinary: Semaphore::new(2 * ORDINARY_BYTES),
            large: Semaphore::new(INLINE_INVENTORY_BYTES + PREFIX_BYTES),
            huge: Semaphore::new(1),
        }
    }
}

impl Budgets {
    pub(super) async fn receive(&self, body: Body, limit: usize) -> Result<Upload<'_>, Status> {
        let mut rest = axum::body::Body::new(body).into_data_stream();
        let mut chunk = next_chunk(&mut rest).await?;
        while chunk.len() < PREFIX_BYTES {
            chunk = [chunk, next_chunk(&mut rest).await?].concat().into();
        }
        // Given the prefix alone, tonic makes room for the message before it copies any, and so copies it once.
        let prefix = chunk.split_to(PREFIX_BYTES);
        let size = u32::from_be_bytes([prefix[1], prefix[2], prefix[3], prefix[4]]) as usize;
        if size > limit {
            return Err(too_large(size, limit));
        }
        chunk.truncate(size);
        let tail = take_bytes(rest, size - chunk.len());
        let chunks = stream::iter([Ok(prefix), Ok(chunk)]).chain(tail);
        let Some(budget) = self.budget_for(size) else {
            let charge = self.huge.try_acquire().map_err(|_| overloaded())?;
            return Ok(Upload { body: body_of(chunks), size, charges: vec![charge] });
        };
        let mut chunks = pin!(chunks);
        let mut arrived = Vec::new();
        let mut charges = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            charges.push(budget.try_acquire_many(chunk.len() as u32).map_err(|_| overloaded())?);
            arrived.push(chunk);
        }
        Ok(Upload { body: body_of(stream::iter(arrived).map(Ok)), size, charges })
    }

    fn budget_for(&self, size: usize) -> Option<&Semaphore> {
        if size > INLINE_INVENTORY_BYTES {
            None
        } else if size <= SMALL_BYTES {
            Some(&self.small)
        } else if size <= ORDINARY_BYTES {
            Some(&self.ordinary)
        } else {
            Some(&self.large)
        }
    }
}

pub(super) fn too_large(size: usize, limit: usize) -> Status {
    let problem = format!("the request is {size} bytes, and this method takes {} MiB; send less", limit / MIB);
    status(Code::ResourceExhausted, "TOO_LARGE", problem)
}

fn body_of(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Body {
    Body::new(axum::body::Body::from_stream(chunks))
}

/// Exactly this many bytes, or else an error.
fn take_bytes(body: BodyDataStream, count: usize) -> impl Stream<Item = Result<Bytes, Status>> {
    stream::try_unfold((body, count), |(mut body, missing)| async move {
        if missing == 0 {
            return Ok(None);
        }
        let mut chunk = next_chunk(&mut body).await?;
        chunk.truncate(missing);
        let missing = missing - chunk.len();
        Ok(Some((chunk, (body, missing))))
    })
}

async fn next_chunk(body: &mut BodyDataStream) -> Result<Bytes, Status> {
    match tokio::time::timeout(LONGEST_SILENCE, body.next()).await {
        Ok(Some(Ok(chunk))) => Ok(chunk),
        Ok(_) => Err(Status::invalid_argument("the request has no whole message; send one")),
        Err(_) => Err(status(Code::DeadlineExceeded, "TOO_SLOW", "the request stalled halfway; send it again")),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// It announces `size` bytes, sends `sent` of them, and stays open.
    fn upload(size: usize, sent: usize) -> Body {
        let prefix = [&[0][..], &(size as u32).to_be_bytes()].concat();
        body_of(stream::iter([prefix, vec![0; sent]]).map(Bytes::from).map(Ok).chain(stream::pending()))
    }

    #[tokio::test]
    async fn the_first_message_arrives_whole_and_alone_wherever_it_is_cut() {
        let sent = b"\0\0\0\0\x03one\0\0\0\0\x03two";
        for length in 1..=sent.len() {
            let budgets = Budgets::default();
            let body = body_of(stream::iter(sent.chunks(length).map(Bytes::from_static)).map(Ok));
            let upload = budgets.receive(body, MIB).await.unwrap();
            let received = axum::body::to_bytes(axum::body::Body::new(upload.body), MIB).await.unwrap();
            assert_eq!(received, sent[..8], "{length}");
        }
    }

    #[tokio::test]
    async fn one_huge_message_at_a_time_is_handed_on_before_it_has_arrived() {
        let budgets = Budgets::default();
        let receive = || budgets.receive(upload(100 * MIB, 9), INVENTORY_BYTES).now_or_never().unwrap();
        let first = receive();
        assert!(first.is_ok());
        assert_eq!(receive().err().map(|status| status.code()), Some(Code::Unavailable));
        drop(first);
        assert!(receive().is_ok());
    }

    #[tokio::test]
    async fn stalled_uploads_hold_only_what_they_have_sent_and_only_from_their_own_class() {
        let budgets = Budgets::default();
        let receive = |size, sent| Box::pin(budgets.receive(upload(size, sent), INVENTORY_BYTES));
        let mut stalled = [receive(24 * MIB, 9), receive(24 * MIB, 9), receive(24 * MIB, 20 * MIB)];
        assert!(stalled.iter_mut().all(|upload| upload.now_or_never().is_none()));
        for size in [100, 2 * MIB, 10 * MIB] {
            assert!(receive(size, size).await.is_ok(), "{size}");
        }
        assert_eq!(receive(24 * MIB, 24 * MIB).await.err().map(|status| status.code()), Some(Code::Unavailable));
    }
}
