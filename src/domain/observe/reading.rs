//! What has become of an attempt, and how long an unfinished one is given.

use std::time::Duration;

use super::Finding;
use crate::domain::time::minutes;

/// How long a problem may last before an unfinished pod counts as failed.
#[derive(Clone, Copy, Debug)]
pub struct Grace {
    pub stuck: Duration,
    pub unschedulable: Option<Duration>,
}

impl Default for Grace {
    fn default() -> Self {
        Self { stuck: minutes(5), unschedulable: None }
    }
}

/// What has become of an attempt.
#[derive(Clone, Debug)]
pub enum Reading {
    Succeeded(String),
    Unfinished { why: String, recheck_after: Duration },
    Failed(Finding),
}
