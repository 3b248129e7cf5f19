//! The operator's list of Jobs whose creators do not expect a second pod.

use std::sync::Arc;

use crate::domain::Invalid;
use crate::domain::kube::{Meta, is_label_key, is_label_value};
use crate::domain::settings::Field;

/// Each is a label's key, and the value that it must have if any.
#[derive(Clone, Debug, Default)]
pub struct JobLabels(Arc<[(String, Option<String>)]>);

impl JobLabels {
    /// `list` is where the entries were written.
    pub(super) fn read(entries: &[String], list: &Field<'_>) -> Result<Self, Invalid> {
        let read = |(entry, field): (&String, Field<'_>)| {
            let mut parts = entry.splitn(2, '=').map(str::trim);
            let key = parts.next().unwrap_or_default();
            let value = parts.next();
            if !is_label_key(key) || !value.is_none_or(is_label_value) {
                return Err(field.wrong("write a label's key, or key=value"));
            }
            Ok((key.to_owned(), value.map(String::from)))
        };
        Ok(Self(entries.iter().zip(list.items()).map(read).collect::<Result<_, _>>()?))
    }

    pub fn are_on(&self, object: &Meta) -> bool {
        self.0.iter().any(|(key, wanted)| {
            object.labels.get(key).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
        })
    }
}
