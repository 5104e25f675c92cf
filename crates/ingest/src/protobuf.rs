//! Lists and watches in the API server's protobuf framing, decoded from chunks of any size.

use crate::{
    convert::{self, Converter, EncodedObject, error::Invalid},
    wire::{
        field::{Field, RawValue},
        meta::Status,
    },
};
use cluster::{Interned, Kind, NamespacedName, Object, Pod, PodFlags, PodTemplate};
use prost::{DecodeError, Message, encoding::decode_varint};
use std::sync::Arc;

/// The media type of the API server's protobuf encoding.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// The maximum size of one encoded object. By default etcd stores at most 1.5 MiB.
pub const MAX_OBJECT_BYTES: usize = 16 << 20;

const MAGIC: &[u8] = b"k8s\0";

/// A failure that ends the decoding of a list or a watch.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The response does not have the Kubernetes protobuf framing.
    #[error("the response is not Kubernetes protobuf")]
    NotProtobuf,
    /// A frame declares this length, which exceeds [`MAX_OBJECT_BYTES`].
    #[error("a protobuf frame declares {0} bytes, and the limit is {MAX_OBJECT_BYTES}")]
    TooLarge(u64),
    /// The response ended before the list was complete.
    #[error("the response is truncated")]
    Truncated,
    /// A message cannot be decoded.
    #[error("the protobuf is malformed: {0}")]
    Malformed(#[from] DecodeError),
    /// The server sent an `ERROR` event.
    #[error("the server ended the watch: {}", .0.message)]
    Ended(Status),
}

/// The result of decoding one list item or watch event.
#[derive(Debug)]
pub enum Change {
    /// The object was listed, added or modified.
    Apply(Object),
    /// The decoded fields of an object, as one line of JSON.
    Export(Vec<u8>),
    /// The object was deleted.
    Remove(NamespacedName),
    /// The object exists but cannot be decoded or converted.
    Unreadable {
        /// The object's namespace and name.
        key: NamespacedName,
        /// The error message.
        cause: String,
        /// For a pod, a placeholder that is never evicted.
        placeholder: Option<Object>,
    },
}

/// Decodes the body of a list request.
pub struct List {
    decoder: ObjectDecoder,
    pending: Vec<u8>,
    state: ListState,
    metadata: ListMeta,
}

#[derive(Clone, Copy, PartialEq)]
enum ListState {
    Magic,
    Envelope,
    Items { bytes_left: u64 },
    Done,
}

impl List {
    /// Creates a decoder for objects of `kind`.
    pub fn new(kind: Kind) -> Self {
        Self {
            decoder: ObjectDecoder::new(kind),
            pending: Vec::new(),
            state: ListState::Magic,
            metadata: ListMeta::default(),
        }
    }

    /// Creates a decoder that yields [`Change::Export`] instead of [`Change::Apply`].
    pub fn new_exporter(kind: Kind) -> Self {
        Self { decoder: ObjectDecoder { kind, converter: Converter::new(true) }, ..Self::new(kind) }
    }

    /// Decodes the next `chunk` of the body, and calls `sink` for each complete object.
    pub fn feed(&mut self, chunk: &[u8], mut sink: impl FnMut(Change)) -> Result<(), Error> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(chunk);
        let mut consumed = 0;
        while let Some(length) = self.decode_next(&pending[consumed..], &mut sink)? {
            consumed += length;
        }
        pending.drain(..consumed);
        self.pending = pending;
        Ok(())
    }

    /// Returns the token for the next page, if there is one.
    pub fn get_continue_token(&self) -> Option<String> {
        Some(self.metadata.continue_token.clone()).filter(|token| !token.is_empty())
    }

    /// Returns the list's resourceVersion, or [`Error::CutOff`] if the list is incomplete.
    pub fn finish(self) -> Result<String, Error> {
        if self.state == ListState::Done { Ok(self.metadata.resource_version) } else { Err(Error::Truncated) }
    }

    /// Decodes one element from the start of `input`. Returns its length, or `None` if it is incomplete.
    fn decode_next(&mut self, input: &[u8], sink: &mut impl FnMut(Change)) -> Result<Option<usize>, Error> {
        match self.state {
            ListState::Magic if input.len() < MAGIC.len() => Ok(None),
            ListState::Magic if !input.starts_with(MAGIC) => Err(Error::NotProtobuf),
            ListState::Magic => {
                self.state = ListState::Envelope;
                Ok(Some(MAGIC.len()))
            }
            ListState::Envelope => match FieldHeader::decode(input)? {
                Some(FieldHeader { tag: 2, header_length, length }) => {
                    self.state = ListState::Items { bytes_left: length };
                    Ok(Some(header_length))
                }
                Some(field) => Ok(field.get_body(input)?.map(|body| field.header_length + body.len())),
                None => Ok(None),
            },
            ListState::Items { bytes_left: 0 } => {
                self.state = ListState::Done;
                Ok(Some(0))
            }
            ListState::Items { bytes_left } => {
                let Some(field) = FieldHeader::decode(input)? else { return Ok(None) };
                let Some(body) = field.get_body(input)? else { return Ok(None) };
                match field.tag {
                    1 => self.metadata = ListMeta::decode(body)?,
                    2 => sink(self.decoder.decode_object(body)?),
                    _ => {}
                }
                let length = field.header_length + body.len();
                let bytes_left = bytes_left.checked_sub(length as u64).ok_or(Error::NotProtobuf)?;
                self.state = ListState::Items { bytes_left };
                Ok(Some(length))
            }
            ListState::Done => Ok((!input.is_empty()).then_some(input.len())),
        }
    }
}

/// The header of a length-delimited field, which is the only wire type in a list or its envelope.
struct FieldHeader {
    tag: u64,
    header_length: usize,
    length: u64,
}

impl FieldHeader {
    fn decode(input: &[u8]) -> Result<Option<Self>, Error> {
        const MAX_HEADER_BYTES: usize = 20;
        let mut rest = input;
        match decode_varint(&mut rest).and_then(|key| Ok((key, decode_varint(&mut rest)?))) {
            Ok((key, length)) if key & 7 == 2 => {
                Ok(Some(Self { tag: key >> 3, header_length: input.len() - rest.len(), length }))
            }
            Err(_) if input.len() < MAX_HEADER_BYTES => Ok(None),
            _ => Err(Error::NotProtobuf),
        }
    }

    fn get_body<'a>(&self, input: &'a [u8]) -> Result<Option<&'a [u8]>, Error> {
        Ok(input[self.header_length..].get(..check_length(self.length)?))
    }
}

fn check_length(length: u64) -> Result<usize, Error> {
    usize::try_from(length).ok().filter(|&length| length <= MAX_OBJECT_BYTES).ok_or(Error::TooLarge(length))
}

/// Decodes the body of a watch request.
pub struct Watch {
    decoder: ObjectDecoder,
    pending: Vec<u8>,
}

impl Watch {
    /// Creates a decoder for objects of `kind`.
    pub fn new(kind: Kind) -> Self {
        Self { decoder: ObjectDecoder::new(kind), pending: Vec::new() }
    }

    /// Decodes the next `chunk` of the body. For each complete event, calls `sink` and advances `resource_version`.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        resource_version: &mut String,
        mut sink: impl FnMut(Change),
    ) -> Result<(), Error> {
        self.pending.extend_from_slice(chunk);
        let mut rest = &self.pending[..];
        while let Some((&length, after)) = rest.split_first_chunk() {
            let Some((frame, after)) = after.split_at_checked(check_length(u32::from_be_bytes(length).into())?) else {
                break;
            };
            let event = WatchEvent::decode(frame)?;
            let object = unwrap_envelope(&event.object.raw)?;
            if event.kind == "ERROR" {
                return Err(Error::Ended(Status::decode(&*object)?));
            }
            let header = PartialObjectMetadata::decode(&*object)?;
            match event.kind.as_str() {
                "BOOKMARK" => {}
                "DELETED" => sink(Change::Remove(header.build_key(self.decoder.kind))),
                _ => sink(self.decoder.decode_object(&object)?),
            }
            *resource_version = header.metadata.resource_version;
            rest = after;
        }
        let consumed = self.pending.len() - rest.len();
        self.pending.drain(..consumed);
        Ok(())
    }
}

/// Decodes the body of an error response. Returns `None` if it is not a protobuf `Status`.
pub fn decode_status(body: &[u8]) -> Option<Status> {
    Status::decode(&*unwrap_envelope(body).ok()?).ok()
}

fn unwrap_envelope(envelope: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(Envelope::decode(envelope.strip_prefix(MAGIC).ok_or(Error::NotProtobuf)?)?.raw)
}

struct ObjectDecoder {
    kind: Kind,
    converter: Converter,
}

impl ObjectDecoder {
    fn new(kind: Kind) -> Self {
        Self { kind, converter: Converter::new(false) }
    }

    fn decode_object(&mut self, bytes: &[u8]) -> Result<Change, Error> {
        let cause = match self.converter.convert(self.kind, bytes) {
            Ok(_) if let Some(json) = &mut self.converter.export => return Ok(Change::Export(std::mem::take(json))),
            Ok(object) => return Ok(Change::Apply(object)),
            Err(cause) => cause,
        };
        let header = PartialObjectMetadata::decode(bytes)?;
        let key = header.build_key(self.kind);
        let placeholder = (self.kind == Kind::Pod).then(|| {
            let node = PartialPod::decode(bytes).map(|pod| pod.spec.node_name).unwrap_or_default();
            let flags = PodFlags { unreadable: true, ..PodFlags::default() };
            Object::Pod(Arc::new(Pod {
                key: key.clone(),
                uid: Box::default(),
                node: (!node.is_empty()).then(|| node.into()),
                created: 0,
                started: None,
                terminating: false,
                template: Interned::new(PodTemplate { flags, ..PodTemplate::default() }),
                status: Interned::default(),
                transitions: Box::default(),
                instance: None,
            }))
        });
        Ok(Change::Unreadable { key, cause, placeholder })
    }
}

impl EncodedObject for &[u8] {
    type Error = String;

    fn decode<T: Field>(self) -> Result<T, String> {
        let mut object = T::default();
        object.merge_field(RawValue::Bytes(self)).map(|()| object).map_err(|error| error.to_string())
    }

    fn build_conversion_error(_: Kind, _: NamespacedName, cause: Invalid) -> String {
        cause.to_string()
    }
}

#[derive(Message)]
struct Envelope {
    #[prost(bytes, tag = 2)]
    raw: Vec<u8>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = 2)]
    resource_version: String,
    #[prost(string, tag = 3)]
    continue_token: String,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(message, required, tag = 2)]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes, tag = 1)]
    raw: Vec<u8>,
}

/// The minimum that must be decodable in any object.
#[derive(Message)]
struct PartialObjectMetadata {
    #[prost(message, required, tag = 1)]
    metadata: PartialObjectMeta,
}

#[derive(Message)]
struct PartialObjectMeta {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 3)]
    namespace: String,
    #[prost(string, tag = 6)]
    resource_version: String,
}

impl PartialObjectMetadata {
    fn build_key(&self, kind: Kind) -> NamespacedName {
        NamespacedName::new(&convert::resolve_namespace(kind, &self.metadata.namespace), &self.metadata.name)
    }
}

#[derive(Message)]
struct PartialPod {
    #[prost(message, required, tag = 2)]
    spec: PartialPodSpec,
}

#[derive(Message)]
struct PartialPodSpec {
    #[prost(string, tag = 10)]
    node_name: String,
}
