use crate::InternedString;
use std::fmt;

/// The effect of a taint. The variant names are the API's values, and are printed with `{:?}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The scheduler rejects the node.
    NoSchedule,
    /// The scheduler gives the node a lower score.
    PreferNoSchedule,
    /// The scheduler rejects the node, and running pods are evicted.
    NoExecute,
}

impl Effect {
    /// Parses the API's value. Returns `None` for an unknown effect.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "NoSchedule" => Some(Self::NoSchedule),
            "PreferNoSchedule" => Some(Self::PreferNoSchedule),
            "NoExecute" => Some(Self::NoExecute),
            _ => None,
        }
    }
}

/// A node taint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    /// The taint's key.
    pub key: InternedString,
    /// Empty if the taint has no value.
    pub value: InternedString,
    /// The effect on pods that do not tolerate the taint.
    pub effect: Effect,
}

impl Taint {
    /// Whether the taint affects filtering, rather than only scoring.
    pub fn is_hard(&self) -> bool {
        self.effect != Effect::PreferNoSchedule
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}
