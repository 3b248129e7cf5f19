//! What is fresh enough to tell of, and in which words.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::explain;
use crate::domain::observe::Finding;
use crate::domain::time::{elapsed, minutes};

/// How long the API server keeps Events.
pub(super) const EVENT_LIFE: Duration = minutes(60);
const NEWS_FOR: Duration = Duration::from_secs(10);

/// An attempt that ended well before it is seen is history, not news, and is dated by its own finish.
pub(super) fn backdating(finish: Timestamp, now: Timestamp) -> Option<Timestamp> {
    (elapsed(finish, now) > NEWS_FOR).then_some(finish)
}

/// Whether a failure is fresh enough for an Event. An older one's may have been written and have expired.
pub fn is_news(failed: Timestamp, now: Timestamp) -> bool {
    elapsed(failed, now) < EVENT_LIFE / 2
}

/// `advice` replaces the usual one for the cause.
pub fn stuck_message(finding: &Finding, advice: Option<&str>) -> String {
    let advice = advice.unwrap_or_else(|| explain::advice(finding.cause, finding.fault, false));
    explain::event(finding, finding.cause, finding.fault, advice)
}
