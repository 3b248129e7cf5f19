//! Records a gang's pods together, as one attempt, once its evidence has settled.
//!
//! A member that ends only gives its gang news. Its pod stays in the cache, deleted or not, until the gang is recorded.

use std::sync::Arc;

use crate::cluster::cache::Cache;
use crate::cluster::observer::Observer;
use crate::cluster::records::Records;
use crate::domain::gang::Patience;
use crate::domain::key::{Id, digest};
use crate::domain::unrecorded::Unrecorded;
use crate::domain::watch::{GangState, done_with, state_of_gang};
use crate::sync::lock;

/// Records the attempts in order, up to the first that has not settled. Returns whether one is left to wait for.
pub(super) fn record_attempts(cache: &Cache, observer: &Observer, records: &Records, node_id: &Id) -> bool {
    let Some(news) = lock(&cache.pods).gang_news(node_id) else { return false };
    // During a list, a gang may be only partly known.
    if lock(&cache.pods).is_relisting() || records.is_full() {
        return true;
    }
    for members in observer.gang_attempts(node_id, None) {
        let Some(observed) = observer.observe_gang(members, Patience::UntilSettled).map(Arc::new) else { continue };
        match state_of_gang(&observed) {
            GangState::Running => continue,
            _ if !cache.is_to_be_watched(&observed) => {}
            GangState::Settling => {
                // Its hosts may have had news since a restart last asked.
                lock(&cache.pods).note_gang_news(node_id);
                return true;
            }
            GangState::Dismissed => {}
            GangState::Ended => records.push(Unrecorded::Attempt(Arc::clone(&observed))),
        }
        let mut pods = lock(&cache.pods);
        done_with(&observed).for_each(|uid| pods.close(&digest(&[uid])));
    }
    lock(&cache.pods).clear_gang_news(node_id, &news);
    false
}
