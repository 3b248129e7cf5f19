//! A controller's queue: the keys that need a look, each once, with requeue-after and back-off.
//!
//! No key is worked on twice at once. One that is added while it is being worked on is looked at again afterwards.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::task::JoinSet;
use tokio::time::Instant;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);

/// When a key needs its next look, unless it is added sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Never,
    After(Duration),
    /// The work failed, and is tried again after a back-off.
    Retry,
}

#[derive(Clone)]
pub(super) struct Queue<K>(UnboundedSender<ScheduleRequest<K>>);

/// The other end of a [`Queue`].
pub(super) struct Workers<K> {
    queue: Queue<K>,
    requests: UnboundedReceiver<ScheduleRequest<K>>,
}

pub(super) fn queue<K: Clone>() -> (Queue<K>, Workers<K>) {
    let (sender, requests) = unbounded();
    (Queue(sender.clone()), Workers { queue: Queue(sender), requests })
}

impl<K> Queue<K> {
    pub(super) fn add(&self, key: K) {
        self.add_after(key, Duration::ZERO);
    }

    /// Of two times for one key, the earlier holds.
    pub(super) fn add_after(&self, key: K, wait: Duration) {
        // The workers end only with the process.
        _ = self.0.unbounded_send(ScheduleRequest { message: key, run_at: Instant::now() + wait });
    }
}

impl<K: Copy + Eq + Hash + Send + Unpin + 'static> Workers<K> {
    /// Returns only if some work has panicked.
    pub(super) async fn run<F: Future<Output = Next> + Send + 'static>(self, most: usize, work: impl Fn(K) -> F) {
        let mut due = pin!(scheduler(self.requests));
        let mut busy = HashSet::new();
        let mut backoffs = HashMap::new();
        let mut tasks = JoinSet::new();
        loop {
            let next_due = async { due.as_mut().hold_unless(|key| !busy.contains(key)).next().await };
            tokio::select! {
                Some(key) = next_due, if tasks.len() < most => {
                    busy.insert(key);
                    let next = work(key);
                    tasks.spawn(async move { (key, next.await) });
                }
                Some(ended) = tasks.join_next() => {
                    let Ok((key, next)) = ended else { return };
                    busy.remove(&key);
                    let last_backoff = backoffs.remove(&key);
                    match next {
                        Next::Never => {}
                        Next::After(wait) => self.queue.add_after(key, wait),
                        Next::Retry => {
                            let backoff = last_backoff.map_or(FIRST_BACKOFF, |last| LONGEST_BACKOFF.min(last * 2));
                            backoffs.insert(key, backoff);
                            self.queue.add_after(key, backoff);
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tokio::time::sleep;

    use super::*;

    /// Each look takes a second. Returns the keys with the milliseconds at which their looks began.
    async fn looks(outcome: Next, add: impl AsyncFnOnce(Queue<char>)) -> Vec<(char, u128)> {
        let (queue, workers) = queue();
        let started = Instant::now();
        let looks = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&looks);
        tokio::spawn(workers.run(8, move |key| {
            noted.lock().unwrap().push((key, started.elapsed().as_millis() / 50 * 50));
            async move {
                sleep(Duration::from_secs(1)).await;
                outcome
            }
        }));
        add(queue).await;
        sleep(Duration::from_secs(4)).await;
        std::mem::take(&mut looks.lock().unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_looked_at_once_at_a_time_and_holds_up_no_other() {
        let add = async |queue: Queue<char>| {
            queue.add('a');
            sleep(Duration::from_millis(100)).await;
            "aaab".chars().for_each(|key| queue.add(key));
        };
        assert_eq!(looks(Next::Never, add).await, [('a', 0), ('b', 100), ('a', 1000)]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off() {
        let times = looks(Next::Retry, async |queue| queue.add('a')).await;
        assert_eq!(times, [('a', 0), ('a', 1250), ('a', 2750)]);
    }
}
