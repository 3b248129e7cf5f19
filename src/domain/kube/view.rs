//! What the views of whole objects have in common.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    DeviceClass, Event, HeapSize, Host, Job, Limit, Meta, Namespace, Pod, Pool, RetryPolicy, TaskRun, Volume, Workflow,
    check_shape,
};
use crate::domain::Invalid;
use crate::domain::text::excerpt;

/// Fields as Python's `to_dict()` names them. A view would skip them, and then misread the object.
const SNAKE_CASE: [&str; 9] = [
    "/status/container_statuses",
    "/status/init_container_statuses",
    "/status/start_time",
    "/spec/node_name",
    "/spec/node_selector",
    "/spec/affinity/node_affinity",
    "/metadata/creation_timestamp",
    "/metadata/owner_references",
    "/involved_object",
];

pub trait View: DeserializeOwned + HeapSize {
    const KINDS: &[&str];

    fn kind(&self) -> &str;

    fn metadata(&self) -> &Meta;

    /// Refuses lists so long that reading them against each other would take seconds.
    fn check_lengths(&self) -> Result<(), Invalid> {
        Ok(())
    }

    /// A missing `kind` is fine, but another one means that the caller sent the wrong object. Flyte writes `pod`.
    fn of_its_kind(self) -> Result<Self, Invalid> {
        if self.kind().is_empty() || Self::KINDS.iter().any(|kind| kind.eq_ignore_ascii_case(self.kind())) {
            return Ok(self);
        }
        Err(Invalid::new(
            "kind",
            format!("is {:?}", excerpt(self.kind())),
            format!("send a {}", Self::KINDS.join(" or ")),
        ))
    }

    fn from_text(json: &str) -> Result<Self, Invalid> {
        let traced = |_| {
            let mut reader = serde_json::Deserializer::from_str(json);
            serde_path_to_error::deserialize(&mut reader).map_err(|error| Invalid::unreadable(&error))
        };
        check_shape(json)?;
        let view: Self = serde_json::from_str(json).or_else(traced)?;
        view.check_lengths().map(|()| view)
    }

    fn from_json(json: &Value) -> Result<Self, Invalid> {
        refuse_snake_case(json)?;
        // Tracking the path is slow, so it is done only to report an error.
        let traced = |_| serde_path_to_error::deserialize(json).map_err(|error| Invalid::unreadable(&error));
        Self::deserialize(json).or_else(traced)?.of_its_kind()
    }
}

/// For an object that is read from its text. It is parsed only if a key in it looks like snake_case.
pub fn check_spelling(json: &str) -> Result<(), Invalid> {
    static KEYS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let keys: Vec<_> = SNAKE_CASE.iter().filter_map(|path| path.rsplit('/').next()).collect();
        Regex::new(&keys.join("|")).ok()
    });
    if KEYS.as_ref().is_some_and(|keys| keys.is_match(json)) {
        refuse_snake_case(&serde_json::from_str(json).unwrap_or_default())?;
    }
    Ok(())
}

fn refuse_snake_case(json: &Value) -> Result<(), Invalid> {
    let is_set = |path: &&str| path.split('/').skip(1).fold(json, |json, key| &json[key]) != &Value::Null;
    let Some(path) = SNAKE_CASE.into_iter().find(is_set) else { return Ok(()) };
    let fix =
        "send the API's camelCase; in Python, use ApiClient().sanitize_for_serialization(…) in place of to_dict()";
    Err(Invalid::new(path.trim_start_matches('/').replace('/', "."), "is in snake_case", fix))
}

macro_rules! views {
    ($($view:ty: $kinds:expr $(=> $check:path)?,)*) => {$(
        impl View for $view {
            const KINDS: &[&str] = &$kinds;

            fn kind(&self) -> &str {
                &self.kind
            }

            fn metadata(&self) -> &Meta {
                &self.metadata
            }

            $(fn check_lengths(&self) -> Result<(), Invalid> {
                $check(self)
            })?
        }
    )*};
}

views! {
    Pod: ["Pod"] => Pod::check_size,
    Host: ["Node"],
    Job: ["Job"],
    Workflow: ["Workflow"],
    TaskRun: ["TaskRun"],
    RetryPolicy: ["RetryPolicy"],
    Namespace: ["Namespace"],
    Event: ["Event"],
    Limit: ["LimitRange", "ResourceQuota"],
    DeviceClass: ["DeviceClass"],
    Pool: ["NodePool"],
    Volume: ["PersistentVolume", "PersistentVolumeClaim"],
}
