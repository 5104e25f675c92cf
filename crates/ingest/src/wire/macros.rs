//! The macros that declare wire types, and the serde helpers that their expansions call.

use serde::{Deserialize, Deserializer};

/// Declares messages that decode from protobuf, JSON and YAML, and encode as JSON. A null is an absent field.
macro_rules! wire {
    ($($(#[$outer:meta])* struct $name:ident { $($tag:literal => $(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$outer])*
        #[derive(Clone, PartialEq, Default, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase", expecting = "an object")]
        pub(crate) struct $name {$(
            $(#[$attribute])*
            #[serde(deserialize_with = "crate::wire::macros::deserialize_null_as_default")]
            #[serde(skip_serializing_if = "crate::wire::macros::is_default")]
            pub(crate) $field: $type,
        )*}

        impl_protobuf_fields!($name { $($tag => $field,)* });
    )*};
}

/// Implements protobuf decoding for a struct, given the tag of each field.
macro_rules! impl_protobuf_fields {
    ($name:ident { $($tag:literal => $field:ident,)* }) => {
        impl crate::wire::field::Field for $name {
            fn merge_field(&mut self, raw: crate::wire::field::RawValue) -> Result<(), crate::wire::field::Malformed> {
                raw.visit_fields(|tag, raw| match (tag, raw) {
                    $(($tag, raw) => self.$field.merge_field(raw),)*
                    _ => Ok(()),
                })
            }
        }
    };
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn deserialize_null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
