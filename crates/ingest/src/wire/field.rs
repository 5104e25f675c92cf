//! Protobuf decoding for each field type.
//!
//! prost's derive is not used because it allocates a `String` for every string field, which took half of the time to
//! decode a list.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use std::collections::BTreeMap;

/// A string that is stored inline if it is short.
pub(crate) type Text = compact_str::CompactString;

#[derive(Debug, thiserror::Error)]
#[error("the object's protobuf encoding is malformed")]
pub(crate) struct Malformed;

/// An undecoded field value.
#[derive(Clone, Copy)]
pub(crate) enum RawValue<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
}

impl<'a> RawValue<'a> {
    /// Calls `visit` with the tag and the value of each field of a message.
    #[inline]
    pub(crate) fn visit_fields(
        self,
        mut visit: impl FnMut(u32, RawValue<'a>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let Self::Bytes(mut rest) = self else { return Err(Malformed) };
        while !rest.is_empty() {
            // Fast path: most fields are short strings or small messages, whose key and length are one byte each.
            if let [key @ 8..0x80, length @ ..0x80, after @ ..] = rest
                && key & 7 == WireType::LengthDelimited as u8
            {
                let (body, after) = after.split_at_checked((*length).into()).ok_or(Malformed)?;
                visit((key >> 3).into(), Self::Bytes(body))?;
                rest = after;
                continue;
            }
            match decode_key(&mut rest).or(Err(Malformed))? {
                (tag, WireType::Varint) => visit(tag, Self::Varint(decode_varint(&mut rest).or(Err(Malformed))?))?,
                (tag, WireType::LengthDelimited) => {
                    let length = decode_varint(&mut rest).or(Err(Malformed))?.try_into().or(Err(Malformed))?;
                    visit(tag, Self::Bytes(rest.split_off(..length).ok_or(Malformed)?))?;
                }
                (tag, other) => skip_field(other, tag, &mut rest, DecodeContext::default()).or(Err(Malformed))?,
            }
        }
        Ok(())
    }

    /// Decodes the key and the value of a map entry.
    pub(crate) fn decode_map_entry(self) -> Result<(&'a str, Option<Self>), Malformed> {
        let (mut key, mut value) = ("", None);
        self.visit_fields(|tag, raw| {
            match tag {
                1 => key = raw.decode_str()?,
                2 => value = Some(raw),
                _ => {}
            }
            Ok(())
        })?;
        Ok((key, value))
    }

    #[inline]
    pub(crate) fn decode_str(self) -> Result<&'a str, Malformed> {
        if let Self::Bytes(bytes) = self { str::from_utf8(bytes).or(Err(Malformed)) } else { Err(Malformed) }
    }
}

/// A type into which protobuf field values can be merged.
pub(crate) trait Field: Default {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed>;
}

impl Field for Text {
    #[inline]
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        raw.decode_str().map(|text| *self = text.into())
    }
}

macro_rules! impl_varint_fields {
    ($($type:ty: $convert:expr,)*) => {$(
        impl Field for $type {
            #[inline]
            fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
                let RawValue::Varint(number) = raw else { return Err(Malformed) };
                *self = $convert(number);
                Ok(())
            }
        }
    )*};
}

impl_varint_fields! {
    bool: |number| number != 0,
    i32: |number| number as i32,
    i64: |number| number as i64,
}

impl<T: Field> Field for Option<T> {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        self.get_or_insert_default().merge_field(raw)
    }
}

/// The Kubernetes API does not use packed repeated fields.
impl<T: Field> Field for Vec<T> {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        self.push_mut(T::default()).merge_field(raw)
    }
}

impl<T: Field> Field for BTreeMap<Text, T> {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        let (key, value) = raw.decode_map_entry()?;
        let entry = self.entry(key.into()).or_default();
        value.map_or(Ok(()), |value| entry.merge_field(value))
    }
}
