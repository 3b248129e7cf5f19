//! The generated API, its codec, and the type that stands in for `google.protobuf.Value` in it.

mod codec;

use std::sync::LazyLock;

use bytes::Bytes;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

#[allow(clippy::all, missing_docs)]
mod generated {
    tonic::include_proto!("retryd.v1");
}
pub use codec::Codec;
pub use generated::*;

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A `Value` whose content is left as it came. Decoding a Struct into a tree takes ten times its size in memory, and
/// turns deep nesting into an INTERNAL error before any handler can name the field.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Object {
    #[prost(oneof = "Content", tags = "1, 2, 3, 4, 5, 6")]
    pub content: Option<Content>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Content {
    #[prost(int32, tag = "1")]
    Null(i32),
    #[prost(double, tag = "2")]
    Number(f64),
    #[prost(bytes = "bytes", tag = "3")]
    Text(Bytes),
    #[prost(bool, tag = "4")]
    Bool(bool),
    #[prost(bytes = "bytes", tag = "5")]
    Struct(Bytes),
    #[prost(bytes = "bytes", tag = "6")]
    List(Bytes),
}

impl Object {
    pub fn json_text(text: impl Into<Bytes>) -> Self {
        Self { content: Some(Content::Text(text.into())) }
    }
}

pub static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).unwrap_or_default());

/// A message of this package in protobuf's JSON, with the proto's own field names.
pub fn to_json(name: &str, encoded: &[u8], with_defaults: bool) -> Result<serde_json::Value, String> {
    let descriptor = POOL.get_message_by_name(&format!("retryd.v1.{name}")).ok_or("the message type is unknown")?;
    let message = DynamicMessage::decode(descriptor, encoded).map_err(|error| error.to_string())?;
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(!with_defaults);
    message.serialize_with_options(serde_json::value::Serializer, &options).map_err(|error| error.to_string())
}
