//! How much memory an object takes once it is parsed, which its length does not tell: `{}` can become a kilobyte.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use serde_json::Value;

use super::argo_template::Environment;
use super::{Scalar, StringMap};
use crate::domain::Invalid;

const MAX_BYTES: usize = 8 << 20;
const MAX_OBJECTS: usize = 50_000;
const MAX_VALUES: usize = 200_000;
/// A tree's smallest node.
const MAP_BYTES: usize = 640;

/// Refuses one object's JSON before it is parsed, if that would take too much memory.
pub fn check_shape(json: &str) -> Result<(), Invalid> {
    let refusal = |problem: String| Err(Invalid::new("", problem, "leave out managedFields and other long lists"));
    if json.len() > MAX_BYTES {
        return refusal(format!("is over {} MiB long", MAX_BYTES >> 20));
    }
    if json.len() < 3 * MAX_OBJECTS {
        return Ok(());
    }
    match count_parts(json.as_bytes()) {
        (objects, _) if objects > MAX_OBJECTS => refusal(format!("holds over {MAX_OBJECTS} JSON objects")),
        (_, values) if values > MAX_VALUES => refusal(format!("holds over {MAX_VALUES} JSON values")),
        _ => Ok(()),
    }
}

/// Its objects, and all its values. A parser could count them only to a limited depth.
pub fn count_parts(json: &[u8]) -> (usize, usize) {
    let mut objects = 0;
    let mut values = 1;
    let mut is_text = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_text = !is_text,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' | b',' if !is_text => {
                objects += usize::from(*byte == b'{');
                values += 1;
            }
            _ => {}
        }
    }
    (objects, values)
}

pub trait HeapSize {
    /// Roughly, and without the value's own bytes.
    fn heap_size(&self) -> usize {
        0
    }
}

impl HeapSize for bool {}
impl HeapSize for i32 {}
impl HeapSize for i64 {}
impl HeapSize for u32 {}
impl HeapSize for u64 {}
impl HeapSize for Timestamp {}

impl HeapSize for String {
    fn heap_size(&self) -> usize {
        self.len()
    }
}

impl HeapSize for CompactString {
    fn heap_size(&self) -> usize {
        spilled(self)
    }
}

impl HeapSize for Scalar {
    fn heap_size(&self) -> usize {
        spilled(self)
    }
}

impl HeapSize for StringMap {
    fn heap_size(&self) -> usize {
        self.iter().map(|(key, value)| 2 * size_of::<CompactString>() + spilled(key) + spilled(value)).sum()
    }
}

impl HeapSize for Environment {
    fn heap_size(&self) -> usize {
        self.0.heap_size()
    }
}

impl HeapSize for Value {
    fn heap_size(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Array(items) => items.heap_size(),
            Self::Object(map) => {
                let entry = |(key, value): (&String, &Self)| 4 * size_of::<Self>() + key.len() + value.heap_size();
                map.len().min(1) * MAP_BYTES + map.iter().map(entry).sum::<usize>()
            }
            Self::Null | Self::Bool(_) | Self::Number(_) => 0,
        }
    }
}

impl<T: HeapSize> HeapSize for Option<T> {
    fn heap_size(&self) -> usize {
        self.as_ref().map_or(0, T::heap_size)
    }
}

impl<T: HeapSize> HeapSize for Box<T> {
    fn heap_size(&self) -> usize {
        size_of::<T>() + T::heap_size(self)
    }
}

impl<T: HeapSize> HeapSize for Arc<T> {
    fn heap_size(&self) -> usize {
        size_of::<T>() + T::heap_size(self)
    }
}

impl<T: HeapSize> HeapSize for Vec<T> {
    fn heap_size(&self) -> usize {
        self.capacity().saturating_mul(size_of::<T>()) + self.iter().map(T::heap_size).sum::<usize>()
    }
}

/// Short text is kept inline.
fn spilled(text: &str) -> usize {
    if text.len() > size_of::<CompactString>() { text.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_of_text_counts() {
        assert_eq!(count_parts(br#"{"a": "{[,\"{", "b": [{}, 1]}"#), (2, 6));
        let many = "{},".repeat(MAX_OBJECTS);
        assert!(check_shape(&format!(r#"{{"note": "{many}"}}"#)).is_ok());
        assert!(check_shape(&format!(r#"{{"list": [{many}1]}}"#)).is_err());
    }
}
