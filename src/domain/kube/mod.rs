//! The few fields of Kubernetes objects that retryd reads, under their JSON names.
//!
//! Everything else, a container's variables included, is dropped while parsing, so it cannot reach a log or the store.
//! These views are lossy: a caller's object is never rebuilt from one.

/// Declares a view in which any field may be absent or null, as Go allows.
macro_rules! object {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "an object")]
        $(#[$meta])*
        pub struct $name {
            $(
                $(#[$field_meta])*
                #[serde(deserialize_with = "crate::domain::kube::lenient::or_default")]
                #[serde(skip_serializing_if = "crate::domain::kube::lenient::is_default")]
                pub $field: $type,
            )*
        }

        impl crate::domain::kube::HeapSize for $name {
            fn heap_size(&self) -> usize {
                0 $(+ crate::domain::kube::HeapSize::heap_size(&self.$field))*
            }
        }
    )*};
}

pub mod additions;
mod argo_template;
mod device_class;
mod event;
mod host;
mod job;
pub(crate) mod lenient;
mod limit;
mod meta;
mod pod;
mod pool;
mod retry_policy;
mod selector;
mod size;
mod status;
mod taint;
mod task_run;
pub mod tree;
mod view;
mod volume;
mod workflow;

pub use argo_template::RetryStrategy;
pub use device_class::{DEVICE_CLASS_PREFIX, DeviceClass};
pub use event::Event;
pub use host::{HOSTNAME, Host, NODE_POOL, NOT_READY, OUT_OF_SERVICE, SPOT_LABELS, UNREACHABLE, cordon_taint, is_spot};
pub use job::Job;
pub use lenient::{Scalar, StringMap};
pub use limit::Limit;
pub use meta::{
    Condition, ConditionStatus, MARK_PREFIX, Meta, ObjectName, REFUNDS, is_dns_name, is_label_key, is_label_value,
};
pub use pod::{Container, DO_NOT_DISRUPT, MESH_INIT_CONTAINERS, MESH_PROXIES, Pod, PodSpec, SAFE_TO_EVICT};
pub use pool::Pool;
pub use retry_policy::{Namespace, RetryPolicy};
pub use selector::{NAME_FIELD, NodeSelector, Requirement, Term};
pub use size::{HeapSize, check_shape, count_parts};
pub use status::{ContainerStatus, State, Terminated};
pub use taint::{NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration};
pub use task_run::{PIPELINE_RUN, TaskRun, TaskRunStatus};
pub use view::{View, check_spelling};
pub use volume::Volume;
pub use workflow::Workflow;
