use crate::InternedString;
use std::sync::LazyLock;

/// The node label for the hostname.
pub static HOSTNAME: LazyLock<InternedString> = LazyLock::new(|| "kubernetes.io/hostname".into());

/// The node label for the zone, followed by its deprecated equivalent.
pub static ZONE_KEYS: LazyLock<[InternedString; 2]> = LazyLock::new(|| {
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"].map(InternedString::from)
});

/// The node label for the region, followed by its deprecated equivalent.
pub static REGION_KEYS: LazyLock<[InternedString; 2]> = LazyLock::new(|| {
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"].map(InternedString::from)
});

/// An object that a selector can match.
pub trait Labeled {
    /// Returns the value of the label `key`.
    fn label(&self, key: &InternedString) -> Option<&InternedString>;
}

/// Labels in key order. There are few, so a linear scan that compares addresses is faster than a map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(InternedString, InternedString)]>);

impl Labels {
    /// Returns the (key, value) pairs, in key order.
    pub fn iter(&self) -> impl Iterator<Item = &(InternedString, InternedString)> {
        self.0.iter()
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Labeled for Labels {
    #[inline]
    fn label(&self, key: &InternedString) -> Option<&InternedString> {
        self.0.iter().find(|(candidate, _)| candidate == key).map(|(_, value)| value)
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let intern = |(key, value): (K, V)| (InternedString::from(key.as_ref()), InternedString::from(value.as_ref()));
        let mut pairs: Box<[_]> = pairs.into_iter().map(intern).collect();
        pairs.sort_unstable();
        Self(pairs)
    }
}
