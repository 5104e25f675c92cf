//! Wrappers for messages that are usually empty once reduced to the declared fields, which then need no allocation.

use super::field::{Field, Malformed, RawValue};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A message that is stored only if one of its declared fields is set.
#[derive(Clone, PartialEq, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Sparse<T>(Option<Box<T>>);

impl<T: Default + PartialEq> Sparse<T> {
    fn new(message: T) -> Self {
        Self((message != T::default()).then(|| Box::new(message)))
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.0.as_deref()
    }
}

impl<T: Field + PartialEq> Field for Sparse<T> {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        let mut message = self.0.take().map_or_else(T::default, |message| *message);
        message.merge_field(raw)?;
        *self = Self::new(message);
        Ok(())
    }
}

impl<'de, T: Deserialize<'de> + Default + PartialEq> Deserialize<'de> for Sparse<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}

/// A list, reduced to its first item that has a declared field set.
#[derive(Clone, PartialEq, Default)]
pub(crate) struct FirstSet<T>(pub(crate) Sparse<T>);

impl<T: Field + PartialEq> Field for FirstSet<T> {
    fn merge_field(&mut self, raw: RawValue) -> Result<(), Malformed> {
        if self.0.get().is_none() { self.0.merge_field(raw) } else { Ok(()) }
    }
}

impl<'de, T: Deserialize<'de> + Default + PartialEq> Deserialize<'de> for FirstSet<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Vec::<Sparse<T>>::deserialize(deserializer)?;
        Ok(Self(items.into_iter().find(|item| item.get().is_some()).unwrap_or_default()))
    }
}

impl<T: Serialize> Serialize for FirstSet<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0.0)
    }
}
