//! Writes the accounts of Jobs or of Workflows.
//!
//! An object has one writer on each replica, which takes all the entries that have queued in one write. The write holds
//! only if the account is still the one that was read, so replicas that race lose nothing and overdraw nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::domain::key::{Id, digest};
use crate::domain::kube::View;
use crate::sync::lock;

const MAX_RACES: usize = 20;
/// After a write a replica rests for twice its time, so that one which lost the race to it gets its turn. On a busy API
/// server that one needs most of a second to learn that it has lost.
const LONGEST_REST: Duration = Duration::from_secs(1);

/// The object has gone, or the API server could not be reached or refused, which has been logged.
#[derive(Clone, Copy, Debug)]
pub struct NotWritten;

/// The accounts of one kind of object.
pub trait Ledger: Send + Sync + 'static {
    type Object: View + Send + Sync;
    type Entry: Clone + Send + Sync;

    /// `None` if the account has changed meanwhile.
    fn write(
        &self,
        uid: &Id,
        entries: Vec<Self::Entry>,
    ) -> impl Future<Output = Result<Option<Arc<Self::Object>>, NotWritten>> + Send;
}

type Waiting<L> = (Vec<<L as Ledger>::Entry>, oneshot::Sender<Result<Arc<<L as Ledger>::Object>, NotWritten>>);

pub struct Accounts<L: Ledger> {
    pub ledger: L,
    /// By the object's UID, for as long as it has a writer.
    waiting: Mutex<HashMap<Id, Vec<Waiting<L>>>>,
}

impl<L: Ledger> Accounts<L> {
    pub fn new(ledger: L) -> Arc<Self> {
        Arc::new(Self { ledger, waiting: Mutex::default() })
    }

    /// Returns the object once the entries have been made, or refused. They are made even if the caller leaves.
    pub async fn enter(
        self: &Arc<Self>,
        object: &L::Object,
        entries: impl Into<Vec<L::Entry>>,
    ) -> Result<Arc<L::Object>, NotWritten> {
        let uid = digest(&[&object.metadata().uid]);
        let (reply_to, reply) = oneshot::channel();
        let start_a_writer = || {
            tokio::spawn(Arc::clone(self).write_all(uid));
            Vec::new()
        };
        lock(&self.waiting).entry(uid).or_insert_with(start_a_writer).push((entries.into(), reply_to));
        reply.await.unwrap_or(Err(NotWritten))
    }

    async fn write_all(self: Arc<Self>, uid: Id) {
        loop {
            let mut batch = Vec::new();
            let mut took = Duration::ZERO;
            let mut outcome = Err(NotWritten);
            for _ in 0..MAX_RACES {
                batch.extend(lock(&self.waiting).get_mut(&uid).map(std::mem::take).unwrap_or_default());
                let entries = batch.iter().flat_map(|(entries, _)| entries.clone()).collect();
                let started = Instant::now();
                if let Some(written) = self.ledger.write(&uid, entries).await.transpose() {
                    outcome = written;
                    took = started.elapsed();
                    break;
                }
            }
            batch.into_iter().for_each(|(_, reply_to)| _ = reply_to.send(outcome.clone()));
            sleep(LONGEST_REST.min(took * 2)).await;
            let mut waiting = lock(&self.waiting);
            if waiting.get(&uid).is_none_or(Vec::is_empty) {
                waiting.remove(&uid);
                return;
            }
        }
    }
}
