//! prost's codec, with small first buffers and a limit on a request's fields.

use std::marker::PhantomData;

use bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{Message, Name};
use prost_reflect::MessageDescriptor;
use tonic::Status;
use tonic::codec::{BufferSettings, DecodeBuf};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

/// The default takes 8 KiB each way for every call, which a pod outgrows and a verdict leaves empty.
const FIRST_BUFFER_BYTES: usize = 512;
/// An empty entry of a list is two bytes long, and can take hundreds once it is decoded.
const MAX_FIELDS: usize = 20_000;
/// Kubernetes objects stay encoded, so they take less.
const MAX_OBJECTS: usize = 1_000_000;

#[derive(Default)]
pub struct Codec<Sent, Received>(PhantomData<(Sent, Received)>);

pub struct Decoder<M> {
    decoder: ProstDecoder<M>,
}

impl<Sent: Message + 'static, Received: Name + Default + 'static> tonic::codec::Codec for Codec<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = Decoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<Sent, Received>::raw_encoder(BufferSettings::new(FIRST_BUFFER_BYTES, usize::MAX))
    }

    fn decoder(&mut self) -> Self::Decoder {
        let buffers = BufferSettings::new(FIRST_BUFFER_BYTES, usize::MAX);
        Decoder { decoder: ProstCodec::<Sent, Received>::raw_decoder(buffers) }
    }
}

impl<M: Name + Default> tonic::codec::Decoder for Decoder<M> {
    type Item = M;
    type Error = Status;

    fn decode(&mut self, encoded: &mut DecodeBuf<'_>) -> Result<Option<M>, Status> {
        if encoded.remaining() > 2 * MAX_FIELDS
            && M::NAME.ends_with("Request")
            && let Some(message) = super::POOL.get_message_by_name(&M::full_name())
        {
            Count::default().add(&message, encoded.chunk())?;
        }
        self.decoder.decode(encoded)
    }

    fn buffer_settings(&self) -> BufferSettings {
        self.decoder.buffer_settings()
    }
}

#[derive(Default)]
struct Count {
    fields: usize,
    objects: usize,
}

impl Count {
    /// It stops at what is malformed, which the decoder then reports.
    fn add(&mut self, message: &MessageDescriptor, mut encoded: &[u8]) -> Result<(), Status> {
        while let Some((number, mut content)) = next_field(&mut encoded) {
            let Some(field) = message.get_field(number) else { continue };
            let inner = field.kind().as_message().cloned();
            if inner.as_ref().is_some_and(|inner| inner.full_name() == "google.protobuf.Value") {
                self.objects += 1;
            } else if let Some(inner) = inner {
                self.fields += 1;
                _ = decode_varint(&mut content);
                self.add(&inner, content)?;
            } else {
                self.fields += if field.is_packed() { content.len() } else { 1 };
            }
            if self.fields > MAX_FIELDS || self.objects > MAX_OBJECTS {
                return Err(Status::invalid_argument(format!("{}: has too many entries; send fewer", field.name())));
            }
        }
        Ok(())
    }
}

/// Its number, and its content with any length before it.
fn next_field<'a>(encoded: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let (number, kind): (u32, WireType) = decode_key(encoded).ok()?;
    let start = *encoded;
    skip_field(kind, number, encoded, DecodeContext::default()).ok()?;
    Some((number, &start[..start.len() - encoded.len()]))
}
