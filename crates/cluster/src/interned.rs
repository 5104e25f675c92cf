//! Interned values and strings.

use compact_str::CompactString;
use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};
use std::{cell::RefCell, fmt, hash::BuildHasher, ops::Deref};

/// A reference-counted, interned value. Equality and hashing use its address.
pub type Interned<T> = internment::ArcIntern<T>;

const CACHE_SLOT_COUNT: usize = 8192;

thread_local! {
    /// A direct-mapped cache: the global interner takes two locks per lookup, and a few strings dominate.
    static INTERN_CACHE: RefCell<Vec<Option<InternedString>>> = RefCell::new(vec![None; CACHE_SLOT_COUNT]);
}

/// An interned string. Equality and hashing use the address; ordering uses the text.
///
/// It is one word, where an interned `str` would be two, and these references make up much of the model.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InternedString(Interned<CompactString>);

impl InternedString {
    /// Returns an address that is equal exactly for equal strings.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref::<CompactString>(&self.0).addr()
    }
}

impl Deref for InternedString {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for InternedString {
    fn from(text: &str) -> Self {
        INTERN_CACHE.with_borrow_mut(|cache| {
            let slot = &mut cache[FixedState::default().hash_one(text) as usize % CACHE_SLOT_COUNT];
            slot.take_if(|cached| *cached != text);
            slot.get_or_insert_with(|| Self(Interned::new(text.into()))).clone()
        })
    }
}

impl From<String> for InternedString {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl PartialEq<str> for InternedString {
    fn eq(&self, text: &str) -> bool {
        **self == *text
    }
}

impl PartialEq<&str> for InternedString {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

impl fmt::Display for InternedString {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for InternedString {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_are_identical_across_threads_and_cache_evictions() {
        let intern_all =
            || (0..4 * CACHE_SLOT_COUNT).map(|number| InternedString::from(number.to_string())).collect::<Vec<_>>();
        let first = intern_all();
        assert!(first.iter().enumerate().all(|(number, interned)| *interned == *number.to_string()));
        assert!(first == intern_all() && first == std::thread::spawn(intern_all).join().unwrap());
    }
}
