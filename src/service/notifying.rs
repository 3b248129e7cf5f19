//! When word of final failures goes out. The store has all the state, so any replica may take the next step.

use std::time::Duration;

use super::Service;
use crate::domain::notice::Post;
use crate::domain::policy::Destination;
use crate::domain::time::{after, before, elapsed, minutes};
use crate::store::{DueMessage, StoreError};

/// A storm's failures are gathered until there has been none for this long, or the first has waited the longest.
const LULL: Duration = Duration::from_secs(5);
const LONGEST_GATHERING: Duration = minutes(1);
/// Longer than a request may take. Each further lease is twice as long, and so is the back-off too.
const FIRST_LEASE: Duration = Duration::from_secs(15);
const LONGEST_LEASE: Duration = minutes(10);
const KEPT_FOR: Duration = minutes(3 * 24 * 60);

/// A message that this replica is to send now.
pub struct Notification {
    pub id: String,
    /// The destination's.
    pub name: String,
    pub destination: Destination,
    pub post: Post,
}

impl Service {
    /// One that is not confirmed comes again, here or on another replica.
    pub async fn take_notifications(&self) -> Result<Vec<Notification>, StoreError> {
        let policies = self.policies.get();
        let destinations = &policies.catalog().destinations;
        if destinations.is_empty() {
            return Ok(Vec::new());
        }
        let now = self.now();
        for waiting in self.store.waiting_notices().await? {
            let is_ripe = elapsed(waiting.last, now) >= LULL || elapsed(waiting.first, now) >= LONGEST_GATHERING;
            if let Some(destination) = destinations.get(&waiting.destination).filter(|_| is_ripe) {
                self.store.gather_notices(&waiting.destination, before(now, destination.interval()), now).await?;
            }
        }
        let mut notifications = Vec::new();
        for due in self.store.due_messages(now).await? {
            let Some(destination) = destinations.get(&due.destination) else { continue };
            if self.store.lease_message(&due, after(self.now(), lease_of(&due))).await? {
                let post = due.message()?.post(destination.template.as_ref(), destinations.page_url.as_deref());
                notifications.push(Notification {
                    id: due.id,
                    name: due.destination,
                    destination: destination.clone(),
                    post,
                });
            }
        }
        Ok(notifications)
    }

    pub async fn confirm_notification(&self, id: &str) -> Result<(), StoreError> {
        self.store.close_message(id).await
    }

    pub async fn expire_notices(&self) -> Result<(), StoreError> {
        self.store.expire_notices(before(self.now(), KEPT_FOR)).await
    }
}

fn lease_of(message: &DueMessage) -> Duration {
    LONGEST_LEASE.min(FIRST_LEASE * (1 << message.tries.clamp(0, 8)))
}
