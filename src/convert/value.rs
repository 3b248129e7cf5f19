//! Between protobuf's `Value` and JSON text.

use bytes::{Buf, Bytes};
use prost::Message;
use prost_types::value::Kind;
use serde_json::Value;

use crate::domain::Invalid;
use crate::proto::{Content, Object};

const MAX_DEPTH: usize = 100;
const MAX_JSON_BYTES: usize = 64 << 20;

/// Of a Struct. Its value stays encoded until its turn.
#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<Object>,
}

/// The JSON text that the value is or holds; `None` for null.
pub(super) fn json_text(object: &Object) -> Result<Option<Bytes>, Invalid> {
    match &object.content {
        None | Some(Content::Null(_)) => Ok(None),
        Some(Content::Text(text)) => {
            let unmarked = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
            Ok(Some(text.slice_ref(unmarked)))
        }
        Some(_) => {
            let mut json = Vec::new();
            write(object, 0, &mut json)?;
            Ok(Some(json.into()))
        }
    }
}

fn write(object: &Object, depth: usize, json: &mut Vec<u8>) -> Result<(), Invalid> {
    if depth > MAX_DEPTH {
        return Err(Invalid::new("", format!("nests over {MAX_DEPTH} levels deep"), "leave out the deepest fields"));
    }
    if json.len() > MAX_JSON_BYTES {
        return Err(Invalid::new("", format!("is over {} MiB as JSON", MAX_JSON_BYTES >> 20), "send it as JSON text"));
    }
    match &object.content {
        None | Some(Content::Null(_)) => put(json, &()),
        Some(Content::Bool(flag)) => put(json, flag),
        Some(Content::Text(text)) => put(json, &String::from_utf8_lossy(text)),
        // Struct has only floats, and Kubernetes refuses 100.0 where it wants an integer.
        Some(Content::Number(number)) if number.fract() == 0.0 && number.abs() <= i64::MAX as f64 => {
            put(json, &(*number as i64))
        }
        Some(Content::Number(number)) => put(json, number),
        Some(Content::Struct(encoded)) => {
            json.push(b'{');
            for (i, entry) in entries(encoded.clone()).enumerate() {
                let entry: Entry = entry?;
                if i > 0 {
                    json.push(b',');
                }
                put(json, &entry.key);
                json.push(b':');
                write(&entry.value.unwrap_or_default(), depth + 1, json)?;
            }
            json.push(b'}');
        }
        Some(Content::List(encoded)) => {
            json.push(b'[');
            for (i, item) in entries(encoded.clone()).enumerate() {
                if i > 0 {
                    json.push(b',');
                }
                write(&item?, depth + 1, json)?;
            }
            json.push(b']');
        }
    }
    Ok(())
}

/// Those of a Struct or a list, one at a time: all at once they would take twenty times their length.
fn entries<M: Message + Default>(mut encoded: Bytes) -> impl Iterator<Item = Result<M, Invalid>> {
    /// Field 1, with a length.
    const KEY: u8 = 0x0a;
    std::iter::from_fn(move || {
        let key = encoded.try_get_u8().ok()?;
        let entry = M::decode_length_delimited(&mut encoded).ok().filter(|_| key == KEY);
        Some(entry.ok_or_else(|| Invalid::new("", "is no well-formed protobuf Value", "send the object as JSON text")))
    })
}

fn put(json: &mut Vec<u8>, scalar: &impl serde::Serialize) {
    // Writing a scalar to memory cannot fail.
    _ = serde_json::to_writer(json, scalar);
}

/// Empty for anything but an object.
pub(super) fn to_struct(json: &Value) -> prost_types::Struct {
    let fields = json.as_object().into_iter().flatten();
    prost_types::Struct { fields: fields.map(|(key, value)| (key.clone(), to_value(value))).collect() }
}

fn to_value(json: &Value) -> prost_types::Value {
    let kind = match json {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => Kind::ListValue(prost_types::ListValue { values: items.iter().map(to_value).collect() }),
        Value::Object(_) => Kind::StructValue(to_struct(json)),
    };
    prost_types::Value { kind: Some(kind) }
}
