//! The Job, Workflow or TaskRun that made a pod.

use std::sync::Arc;

use crate::domain::engines::argo::Controller;
use crate::domain::kube::{Job, Meta, TaskRun, Workflow};

#[derive(Clone, Debug, Default)]
pub enum Owner {
    /// It has none, or that kind is not being watched.
    #[default]
    Unknown,
    Job(Arc<Job>),
    /// With the settings of Argo's controller, if they are known.
    Workflow(Arc<Workflow>, Option<Arc<Controller>>),
    TaskRun(Arc<TaskRun>),
    Deleted,
}

impl Owner {
    pub fn job(&self) -> Option<&Arc<Job>> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    pub fn workflow(&self) -> Option<&Arc<Workflow>> {
        if let Self::Workflow(workflow, _) = self { Some(workflow) } else { None }
    }

    pub fn metadata(&self) -> Option<&Meta> {
        match self {
            Self::Job(job) => Some(&job.metadata),
            Self::Workflow(workflow, _) => Some(&workflow.metadata),
            Self::TaskRun(run) => Some(&run.metadata),
            Self::Unknown | Self::Deleted => None,
        }
    }
}
