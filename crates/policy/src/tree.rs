//! A YAML tree that records the source location of each value.

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value as Json;
use serde_saphyr::Spanned;
use std::fmt;

#[derive(Clone, Debug, Default)]
pub(crate) struct SourceLocation {
    pub(crate) line: u64,
    pub(crate) column: u64,
    pub(crate) path: String,
}

impl SourceLocation {
    pub(crate) fn key(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{}", self.path, key.escape_debug()), ..*self }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Node {
    /// For a value in a mapping, the location of its key.
    pub(crate) location: SourceLocation,
    pub(crate) value: Value,
    /// The keys of the children that the schema check removed. A removed sequence item is an empty string.
    pub(crate) removed_keys: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Value {
    Scalar(Json),
    Sequence(Vec<Node>),
    Mapping(Vec<(String, Node)>),
}

impl Default for Value {
    fn default() -> Self {
        Self::Scalar(Json::Null)
    }
}

impl Node {
    pub(crate) fn entries(&self) -> &[(String, Node)] {
        if let Value::Mapping(entries) = &self.value { entries } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Node] {
        if let Value::Sequence(items) = &self.value { items } else { &[] }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().rfind(|(entry_key, _)| entry_key == key).map(|(_, node)| node)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Value::Scalar(scalar) = &self.value { scalar.as_str() } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(Json::Null))
    }

    /// Returns true if the schema check removed no descendant.
    pub(crate) fn is_complete(&self) -> bool {
        self.removed_keys.is_empty()
            && self.entries().iter().map(|(_, node)| node).chain(self.items()).all(Self::is_complete)
    }

    pub(crate) fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar(scalar) => scalar.clone(),
            Value::Sequence(items) => items.iter().map(Self::to_json).collect(),
            Value::Mapping(entries) => entries.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    /// Sets the key path of this node and its descendants, and adds `line_offset` to their lines.
    pub(crate) fn assign_locations(&mut self, path: String, line_offset: u64) {
        self.location.path = path;
        self.location.line += line_offset;
        match &mut self.value {
            Value::Scalar(_) => {}
            Value::Sequence(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    item.assign_locations(format!("{}[{index}]", self.location.path), line_offset);
                }
            }
            Value::Mapping(entries) => {
                for (key, node) in entries {
                    node.assign_locations(self.location.key(key).path, line_offset);
                }
            }
        }
    }

    fn from_spanned<T>(spanned: &Spanned<T>, value: Value) -> Self {
        let location =
            SourceLocation { line: spanned.defined.line(), column: spanned.defined.column(), path: String::new() };
        Self { location, value, removed_keys: Vec::new() }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut spanned = Spanned::<Value>::deserialize(deserializer)?;
        let value = std::mem::take(&mut spanned.value);
        Ok(Self::from_spanned(&spanned, value))
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::default())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(Value::Scalar(value.into()))
    }

    /// Helm prints large integers as `6.048e+06`.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Scalar(if value == (value as i64) as f64 { (value as i64).into() } else { value.into() }))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Value>()? {
            let node = Node::from_spanned(&key, value);
            entries.push((key.value, node));
        }
        Ok(Value::Mapping(entries))
    }
}
