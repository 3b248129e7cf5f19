//! The cluster's Jobs, as the watch has shown them or as a write of retryd's has left them.

use std::collections::HashMap;
use std::sync::Arc;

use super::feed::Change;
use crate::domain::key::{Id, digest};
use crate::domain::kube::{Job, Meta};
use crate::domain::watch::Owner;

#[derive(Default)]
pub struct JobCache {
    /// By UID, each with the list that last showed it.
    jobs: HashMap<Id, (Arc<Job>, u32)>,
    relist: u32,
    is_relisting: bool,
    is_listed: bool,
    is_up: bool,
    has_started: bool,
}

impl JobCache {
    /// It has listed them, or has failed to, as it does under a role that may not.
    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    pub fn is_current(&self) -> bool {
        self.is_up && !self.is_relisting
    }

    pub fn get(&self, uid: &Id) -> Option<Arc<Job>> {
        self.jobs.get(uid).map(|(job, _)| Arc::clone(job))
    }

    pub fn owner_of(&self, pod: &Meta) -> Owner {
        let Some(owner) = pod.owner("batch", "Job") else { return Owner::Unknown };
        match self.get(&digest(&[&owner.uid])).filter(|job| job.metadata.namespace == pod.namespace) {
            Some(job) => Owner::Job(job),
            None if self.is_current() => Owner::Deleted,
            None => Owner::Unknown,
        }
    }

    /// Takes the answer to a request, which the watch may have overtaken. Returns the latest that is known.
    pub fn refresh(&mut self, job: Job) -> Arc<Job> {
        let job = Arc::new(job.slim());
        let Some((known, _)) = self.jobs.get_mut(&digest(&[&job.metadata.uid])) else { return job };
        if is_later(&job, known) {
            *known = job;
        }
        Arc::clone(known)
    }

    /// Returns the Job that has changed, if one has.
    pub(super) fn apply(&mut self, change: Change<Job>) -> Option<Arc<Job>> {
        match change {
            Change::Present(job) => return Some(self.put(job)),
            Change::Deleted(job) => _ = self.jobs.remove(&digest(&[&job.metadata.uid])),
            Change::Unreadable(name) => _ = self.jobs.remove(&digest(&[&name.uid])),
            Change::RelistBegins => {
                self.relist = self.relist.wrapping_add(1);
                self.is_relisting = true;
            }
            Change::RelistEnds => {
                self.jobs.retain(|_, (_, relist)| *relist == self.relist);
                self.is_relisting = false;
                self.is_listed = true;
                self.is_up = true;
                self.has_started = true;
            }
            Change::Up => self.is_up = self.is_listed,
            Change::Down | Change::NotServed => {
                self.is_up = false;
                self.has_started = true;
            }
        }
        None
    }

    fn put(&mut self, job: Job) -> Arc<Job> {
        let uid = digest(&[&job.metadata.uid]);
        let ahead = self.get(&uid).filter(|known| !self.is_relisting && is_later(known, &job));
        let job = ahead.unwrap_or_else(|| Arc::new(job.slim()));
        self.jobs.insert(uid, (Arc::clone(&job), self.relist));
        job
    }
}

/// The versions of one kind of object are whole numbers that grow.
fn is_later(job: &Job, other: &Job) -> bool {
    let version = |job: &Job| job.metadata.resource_version.parse::<u128>().ok();
    version(job) > version(other)
}
