//! One JSON or YAML document: an object, or a list of them, read in a single pass.
//!
//! An object's wire type depends on its `kind`, so the few keys that come before that one are buffered. A list's
//! `items` come before its `kind` in kubectl's output, so they are read without waiting for it.

use crate::{
    convert::{Converter, EncodedObject, error::Invalid},
    size_limit,
    target::{NOTE_KIND, Target},
    wire::field::Text,
};
use cluster::{Kind, NamespacedName, Object};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use std::{fmt, marker::PhantomData};

/// The converted objects of a document that have not yet been passed to the target.
pub(crate) struct Document {
    objects: Vec<Object>,
    pub(crate) note: Option<Value>,
    converter: Converter,
}

impl Document {
    pub(crate) fn new(exports: bool) -> Self {
        Self { objects: Vec::new(), note: None, converter: Converter::new(exports) }
    }

    /// Decodes one object or list from `value`. `item_type` is the type of an object that omits its own.
    pub(crate) fn decode_entry<'de, D: Deserializer<'de>>(
        &mut self,
        value: D,
        item_type: Option<&TypeMeta>,
    ) -> Result<(), D::Error> {
        EntryVisitor { document: self, item_type }.deserialize(value)
    }

    /// Moves the decoded objects into `target`.
    pub(crate) fn flush_to(&mut self, target: &mut dyn Target) {
        target.add(self.objects.drain(..), self.converter.export.as_deref().unwrap_or_default());
        self.discard();
    }

    pub(crate) fn discard(&mut self) {
        self.objects.clear();
        if let Some(export) = &mut self.converter.export {
            export.clear();
        }
    }
}

/// The YAML reader accepts no deserialization seed, so the export option is a type parameter.
pub(crate) struct YamlDocument<const EXPORTS: bool>(pub(crate) Document);

impl<'de, const EXPORTS: bool> Deserialize<'de> for YamlDocument<EXPORTS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut document = Document::new(EXPORTS);
        document.decode_entry(deserializer, None).map(|()| Self(document))
    }
}

/// An object, a list object, or a bare sequence of either.
struct EntryVisitor<'a> {
    document: &'a mut Document,
    /// The API server's typed lists, such as PodList, leave the kind out of their items.
    item_type: Option<&'a TypeMeta>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TypeMeta {
    api_version: Option<Text>,
    kind: Text,
}

impl TypeMeta {
    pub(crate) fn may_be_list(&self) -> bool {
        self.kind.is_empty() || self.kind.ends_with("List")
    }

    pub(crate) fn get_item_type(&self) -> Option<Self> {
        let kind = self.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?;
        Some(Self { kind: kind.into(), ..self.clone() })
    }

    /// Returns the kind that differs from `self.kind` only in case. Skipping it as unused would hide a typo.
    fn find_miscased_kind(&self) -> Option<&Kind> {
        Kind::ALL.iter().find(|kind| self.kind != kind.name() && kind.name().eq_ignore_ascii_case(&self.kind))
    }

    /// Returns `None` for a kind that the model does not use, such as another API group's Service.
    fn get_model_kind(&self) -> Option<Kind> {
        let kind = *Kind::ALL.iter().find(|kind| self.kind == kind.name())?;
        fn get_api_group(version: &str) -> Option<&str> {
            version.rsplit_once('/').map(|(get_api_group, _)| get_api_group)
        }
        self.api_version
            .as_deref()
            .is_none_or(|version| get_api_group(version) == get_api_group(kind.api_version()))
            .then_some(kind)
    }
}

impl<'de> DeserializeSeed<'de> for EntryVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for EntryVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object or List, as `kubectl get -o json` or `-o yaml` prints it")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// YAML parses a plain text file as one string, which serde's default error would quote in full.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let start: String = text.chars().take(40).collect();
        Err(E::invalid_type(de::Unexpected::Other(&format!("text that begins {start:?}")), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(EntryVisitor { document: self.document, item_type: self.item_type })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        size_limit::reset_byte_count();
        let mut type_meta = self.item_type.cloned().unwrap_or_default();
        let mut buffered = Vec::new();
        let (mut has_items, mut has_ended) = (false, false);
        while !has_ended {
            let is_list = has_items || type_meta.kind.ends_with("List");
            // If `kind` is the first key, a following `apiVersion` may still name another API group.
            let is_type_known = !type_meta.kind.is_empty() && (type_meta.api_version.is_some() || !buffered.is_empty());
            if is_type_known && !is_list {
                break;
            }
            let Some(key) = map.next_key::<Text>()? else {
                has_ended = true;
                continue;
            };
            match key.as_str() {
                "apiVersion" => type_meta.api_version = map.next_value()?,
                "kind" => type_meta.kind = map.next_value()?,
                "items" => {
                    map.next_value_seed(EntryVisitor {
                        document: self.document,
                        item_type: type_meta.get_item_type().as_ref(),
                    })?;
                    has_items = true;
                }
                _ => buffered.push((key.into(), map.next_value::<Value>()?)),
            }
        }
        let rest = BufferedMapAccess {
            buffered: buffered.into_iter(),
            next_value: None,
            rest: (!has_ended).then_some(map),
            input: PhantomData,
        };
        match type_meta.get_model_kind() {
            _ if type_meta.kind.is_empty() && has_items => {
                Err(de::Error::custom("the list has no `kind`, which kubectl prints after the items: is it cut off?"))
            }
            _ if type_meta.kind.is_empty() => Err(de::Error::custom("an object has no `kind`")),
            Some(kind) if !has_items => {
                let object = self.document.converter.convert(kind, rest)?;
                self.document.objects.push(object);
                Ok(())
            }
            None if let Some(kind) = type_meta.find_miscased_kind() => {
                Err(de::Error::custom(format_args!("{:?} is not a kind: write {}", type_meta.kind, kind.name())))
            }
            _ if !type_meta.kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => {
                Err(de::Error::custom(format_args!(
                    "{:?} is not a kind: use only ASCII letters and digits",
                    type_meta.kind
                )))
            }
            _ if type_meta.kind == NOTE_KIND => {
                self.document.note = Some(Value::deserialize(de::value::MapAccessDeserializer::new(rest))?);
                Ok(())
            }
            _ => IgnoredAny.visit_map(rest).map(drop),
        }
    }
}

/// An object's fields: first the buffered ones, then the unread ones.
struct BufferedMapAccess<'de, A> {
    buffered: std::vec::IntoIter<(String, Value)>,
    next_value: Option<Value>,
    rest: Option<A>,
    input: PhantomData<&'de ()>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for BufferedMapAccess<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match (self.buffered.next(), &mut self.rest) {
            (Some((key, value)), _) => {
                self.next_value = Some(value);
                seed.deserialize(key.into_deserializer()).map(Some)
            }
            (None, Some(rest)) => rest.next_key_seed(seed),
            (None, None) => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        match (self.next_value.take(), &mut self.rest) {
            (None, Some(rest)) => rest.next_value_seed(seed),
            (value, _) => seed.deserialize(value.unwrap_or_default()).map_err(de::Error::custom),
        }
    }
}

impl<'de, A: MapAccess<'de>> EncodedObject for BufferedMapAccess<'de, A> {
    type Error = A::Error;

    fn decode<T: DeserializeOwned>(self) -> Result<T, A::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(self))
    }

    fn build_conversion_error(kind: Kind, key: NamespacedName, cause: Invalid) -> A::Error {
        de::Error::custom(format_args!("{} {key}: {cause}", kind.name()))
    }
}
