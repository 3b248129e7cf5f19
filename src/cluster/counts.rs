//! How many of something each workflow has.

use std::collections::HashMap;

use crate::domain::key::Id;

#[derive(Default)]
pub(super) struct Counts(HashMap<Id, usize>);

impl Counts {
    pub(super) fn add(&mut self, workflow_id: Id) {
        *self.0.entry(workflow_id).or_default() += 1;
    }

    pub(super) fn take(&mut self, workflow_id: Id, count: usize) {
        if let Some(left @ 1..) = self.0.remove(&workflow_id).map(|had| had.saturating_sub(count)) {
            self.0.insert(workflow_id, left);
        }
    }

    pub(super) fn has_any(&self, workflow_id: &Id) -> bool {
        self.0.contains_key(workflow_id)
    }
}
