//! The write path. A writer takes whatever has queued, reads those nodes' histories, decides, and commits all the new
//! records at once. Nothing is locked: a record whose slot another replica took first is decided again.

mod link;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::link::Link;
use super::database::{DEADLINE, Database};
use super::row::{self, Ids, NewRow};
use super::{Store, StoreError};
use crate::domain::decide::{Decision, Report, decide};
use crate::domain::history::History;

const MAX_BATCH: usize = 256;
const MAX_QUEUED: usize = 4096;
/// A call's whole wait, its time in the queue included.
const CALL_DEADLINE: Duration = Duration::from_secs(4);

pub(super) struct Writers {
    queues: Vec<mpsc::Sender<Job>>,
    stop: CancellationToken,
}

struct Job {
    ids: Ids,
    report: Arc<Report>,
    /// The decision on an empty history. A first attempt seldom has another, and if it has, its insert finds the slot
    /// taken. That saves the read.
    presumed: Option<Decision>,
    reply: oneshot::Sender<Result<Decision, StoreError>>,
}

struct Writer {
    database: Database,
    link: Option<Link>,
}

impl Store {
    /// Decides on the report, and returns once the decision is durable. Dropping the future harms no other call.
    pub async fn record(&self, report: Arc<Report>) -> Result<Decision, StoreError> {
        let (ids, (reply, answer)) = (row::ids(&report.key), oneshot::channel());
        // One node always goes to one writer, so that a replica does not race itself.
        let queue = &self.writers.queues[usize::from(ids.1[0]) % self.writers.queues.len()];
        let presumed = (report.attempt.unwrap_or(0) == 0).then(|| decide(&report, &History::default()));
        // Kept here too, so that the writer, which every call waits for, does not have to free it.
        let job =
            Job { ids, presumed: presumed.filter(|decision| decision.must_store), report: Arc::clone(&report), reply };
        queue.try_send(job).map_err(|_| StoreError::Unavailable("too many writes are waiting".into()))?;
        timeout(CALL_DEADLINE, answer).await?.map_err(|_| StoreError::Unavailable("its writer has stopped".into()))?
    }
}

impl Writers {
    pub(super) fn start(database: &Database) -> Self {
        // A second writer prepares its batch while the first waits for a flush. SQLite has one write lock.
        let count = if matches!(database, Database::Postgres(_)) { 2 } else { 1 };
        let stop = CancellationToken::new();
        let start = |_| {
            let (queue, jobs) = mpsc::channel(MAX_QUEUED);
            tokio::spawn(Writer { database: database.clone(), link: None }.run(jobs, stop.clone()));
            queue
        };
        Self { queues: (0..count).map(start).collect(), stop }
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn are_running(&self) -> bool {
        self.queues.iter().all(|queue| !queue.is_closed())
    }
}

impl Writer {
    async fn run(mut self, mut queue: mpsc::Receiver<Job>, stop: CancellationToken) {
        let (mut jobs, mut is_busy) = (Vec::new(), false);
        while !jobs.is_empty()
            || stop.run_until_cancelled(queue.recv_many(&mut jobs, MAX_BATCH)).await.is_some_and(|count| count > 0)
        {
            // Under load, calls that are already being parsed may join: a commit costs as much as ten rows.
            while jobs.len() < MAX_BATCH {
                if is_busy {
                    tokio::task::yield_now().await;
                }
                let before = jobs.len();
                jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_BATCH - before));
                if jobs.len() == before {
                    break;
                }
            }
            is_busy = jobs.len() > 1;
            jobs.retain(|job| !job.reply.is_closed());
            self.serve(&mut jobs).await;
        }
        if let Some(link) = self.link {
            link.close().await;
        }
    }

    /// Answers or fails the jobs, and leaves those that need another round.
    async fn serve(&mut self, jobs: &mut Vec<Job>) {
        let had_link = self.link.is_some();
        let mut outcome = self.round(jobs).await;
        if had_link && outcome.as_ref().is_err_and(|error| !is_timeout(error)) {
            // The connection may have died while idle. A write whose reply was lost is found by the next read.
            outcome = self.round(jobs).await;
        }
        let Err(error) = outcome else { return };
        let may_be_one_row = jobs.len() > 1 && error.as_database_error().is_some_and(is_about_a_row);
        let error = StoreError::from(error);
        let mut again = Vec::new();
        for job in jobs.drain(..) {
            let mut alone = vec![job];
            match if may_be_one_row {
                self.round(&mut alone).await.map_err(StoreError::from)
            } else {
                Err(error.clone())
            } {
                Ok(()) => again.append(&mut alone),
                Err(error) => alone.into_iter().for_each(|job| job.answer(Err(error.clone()))),
            }
        }
        *jobs = again;
    }

    /// On an error, the unanswered jobs are still in the list.
    async fn round(&mut self, jobs: &mut Vec<Job>) -> Result<(), sqlx::Error> {
        let (link, database) = (self.link.take(), &self.database);
        let work = async {
            let mut link = match link {
                Some(link) => link,
                None => Link::open(database).await?,
            };
            let histories = read(&mut link, jobs).await?;
            write(&mut link, jobs, &histories).await.map(|()| link)
        };
        self.link =
            Some(timeout(DEADLINE, work).await.map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))??);
        Ok(())
    }
}

type Histories = HashMap<Ids, Result<History, StoreError>>;

async fn read(link: &mut Link, jobs: &[Job]) -> Result<Histories, sqlx::Error> {
    let mut nodes: Vec<_> = jobs.iter().filter(|job| job.presumed.is_none()).map(|job| job.ids).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let mut records = HashMap::<Vec<u8>, Vec<String>>::new();
    if !nodes.is_empty() {
        link.read(&nodes).await?.into_iter().for_each(|(node, record)| records.entry(node).or_default().push(record));
    }
    Ok(nodes.into_iter().map(|ids| (ids, row::history(records.remove(&ids.1[..]).unwrap_or_default()))).collect())
}

async fn write(link: &mut Link, jobs: &mut Vec<Job>, histories: &Histories) -> Result<(), sqlx::Error> {
    // At most one new record for a node in a round, since the next depends on whether it got its slot. Sorted by key,
    // or two replicas that write the same nodes in different orders deadlock.
    let mut writes = BTreeMap::<Ids, (usize, Decision)>::new();
    let mut answers: Vec<Option<Result<Decision, StoreError>>> = vec![None; jobs.len()];
    for (at, job) in jobs.iter_mut().enumerate() {
        let presumed = job.presumed.take();
        if writes.contains_key(&job.ids) {
            continue;
        }
        let read =
            histories.get(&job.ids).map(|history| Ok(decide(&job.report, history.as_ref().map_err(Clone::clone)?)));
        match read.or(presumed.map(Ok)) {
            Some(Ok(decision)) if decision.must_store => drop(writes.insert(job.ids, (at, decision))),
            answer => answers[at] = answer,
        }
    }
    if !writes.is_empty() {
        let stored_at = Timestamp::now();
        let rows = writes.iter().map(|(ids, (at, Decision { attempt, .. }))| {
            let record = serde_json::to_string(attempt).map_err(|error| sqlx::Error::Encode(error.into()))?;
            Ok(NewRow { ids: *ids, key: &jobs[*at].report.key, attempt, stored_at, record })
        });
        let written = link.append(&rows.collect::<Result<Vec<_>, sqlx::Error>>()?).await?;
        writes
            .into_iter()
            .filter(|(ids, _)| written.contains(&ids.1[..]))
            .for_each(|(_, (at, decision))| answers[at] = Some(Ok(decision)));
    }
    for (job, answer) in std::mem::take(jobs).into_iter().zip(answers) {
        match answer {
            Some(answer) => job.answer(answer),
            None => jobs.push(job),
        }
    }
    Ok(())
}

impl Job {
    fn answer(self, answer: Result<Decision, StoreError>) {
        // The caller may have given up waiting; its repeat gets the stored answer.
        _ = self.reply.send(answer);
    }
}

fn is_timeout(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::PoolTimedOut)
        || matches!(error, sqlx::Error::Io(io) if io.kind() == std::io::ErrorKind::TimedOut)
}

/// Postgres' classes for bad data, constraints, limits and raised errors; SQLite's codes for size and constraints.
fn is_about_a_row(error: &dyn sqlx::error::DatabaseError) -> bool {
    let code = error.code().unwrap_or_default();
    match code.parse::<u32>() {
        Ok(sqlite) if code.len() < 5 => matches!(sqlite & 0xff, 18..=20),
        _ => ["22", "23", "54", "P0"].iter().any(|class| code.starts_with(class)),
    }
}
