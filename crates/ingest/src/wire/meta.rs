//! Object metadata, and the value types that several kinds share.

use super::field::{Field, Malformed, RawValue, Text};
use crate::annotations;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{collections::BTreeMap, fmt};

pub(crate) type StringMap = BTreeMap<Text, Text>;
pub(crate) type ResourceList = BTreeMap<Text, Quantity>;

wire! {
    struct ObjectMeta {
        1 => name: Text,
        3 => namespace: Text,
        5 => uid: Text,
        7 => generation: i64,
        8 => creation_timestamp: Time,
        9 => deletion_timestamp: Option<Time>,
        11 => labels: StringMap,
        12 => annotations: Annotations,
        13 => owner_references: Vec<OwnerReference>,
    }

    struct OwnerReference {
        1 => kind: Text,
        3 => name: Text,
        4 => uid: Text,
        5 => api_version: Text,
        6 => controller: Option<bool>,
    }

    struct LabelSelector {
        1 => match_labels: StringMap,
        2 => match_expressions: Vec<SelectorRequirement>,
    }

    struct SelectorRequirement {
        1 => key: Text,
        2 => operator: Text,
        3 => values: Vec<Text>,
    }

    /// A message whose fields are ignored, because only its presence matters.
    struct OpaqueMessage {}
}

/// The annotations that the model reads. The others can be large and may contain secrets.
#[derive(Clone, Default, PartialEq, Serialize)]
pub(crate) struct Annotations(pub(crate) StringMap);

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Text>()? {
            if annotations::is_retained(&key) {
                self.0.insert(key, map.next_value()?);
            } else {
                map.next_value::<de::IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl Field for Annotations {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        if annotations::is_retained(raw.decode_map_entry()?.0) { self.0.merge_field(raw) } else { Ok(()) }
    }
}

/// The `Status` object with which the API server reports a failure.
#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The human-readable description of the failure.
    #[prost(string, tag = 3)]
    pub message: String,
    /// The HTTP status code.
    #[prost(int32, tag = 6)]
    pub code: i32,
}

#[derive(Clone, Copy, PartialEq, Default)]
pub(crate) struct Time {
    pub(crate) seconds: i64,
}

impl_protobuf_fields!(Time { 1 => seconds, });

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Text::deserialize(deserializer)?;
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(Self { seconds: time.as_second() }),
            Err(_) => Err(de::Error::custom(format!("{text:?} is not a time: write one such as 2026-01-31T12:00:00Z"))),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        jiff::Timestamp::from_second(self.seconds).unwrap_or_default().serialize(serializer)
    }
}

#[derive(Clone, PartialEq, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Quantity {
    pub(crate) text: Text,
}

impl_protobuf_fields!(Quantity { 1 => text, });

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor("a quantity")).map(|text| Self { text })
    }
}

/// Reads a string or a number as text. It holds the description of the expected value.
struct ScalarVisitor(&'static str);

impl de::Visitor<'_> for ScalarVisitor {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E>(self, text: &str) -> Result<Text, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Text, E> {
        Ok(number.to_string().into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Text, E> {
        Ok(number.to_string().into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Text, E> {
        Ok(number.to_string().into())
    }

    fn visit_unit<E>(self) -> Result<Text, E> {
        Ok("0".into())
    }
}

/// An integer, or a string such as `25%`.
#[derive(Clone, PartialEq, Default)]
pub(crate) struct IntOrString {
    is_string: bool,
    number: i32,
    text: Text,
}

impl_protobuf_fields!(IntOrString { 1 => is_string, 2 => number, 3 => text, });

impl IntOrString {
    /// Returns None for an integer.
    pub(crate) fn get_percentage(&self) -> Option<u32> {
        self.text.strip_suffix('%').filter(|_| self.is_string)?.parse().ok()
    }

    pub(crate) fn is_zero(&self) -> bool {
        if self.is_string { self.get_percentage().is_none_or(|percent| percent == 0) } else { self.number <= 0 }
    }
}

impl<'de> Deserialize<'de> for IntOrString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(ScalarVisitor("an integer or a percentage"))?;
        Ok(match text.parse() {
            Ok(number) => Self { number, ..Self::default() },
            Err(_) => Self { is_string: true, number: 0, text },
        })
    }
}

impl Serialize for IntOrString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_string { self.text.serialize(serializer) } else { self.number.serialize(serializer) }
    }
}
