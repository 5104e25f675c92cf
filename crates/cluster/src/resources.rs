//! Amounts of resources, in the scheduler's units: millicores for CPU and whole units for the rest.

use crate::{InternedString, Quantity};
use std::fmt;

/// A resource name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    /// `cpu`, in millicores.
    Cpu,
    /// `memory`, in bytes.
    Memory,
    /// `pods`, the number of pods.
    Pods,
    /// Any other resource, such as `ephemeral-storage` or an extended resource.
    Other(InternedString),
}

impl Resource {
    /// Converts a Kubernetes resource name.
    pub fn from_name(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "pods" => Self::Pods,
            other => Self::Other(other.into()),
        }
    }

    /// Returns the Kubernetes resource name.
    pub fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Pods => "pods",
            Self::Other(name) => name,
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An amount of each resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// In millicores.
    pub cpu: i64,
    /// In bytes.
    pub memory: i64,
    /// The number of pods.
    pub pods: i64,
    other: Box<[(InternedString, i64)]>,
}

impl Resources {
    /// Converts (resource name, quantity) pairs to the scheduler's units, rounding up.
    pub fn from_quantities<'a>(quantities: impl IntoIterator<Item = (&'a str, Quantity)>) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities {
            let resource = Resource::from_name(name);
            resources.set(&resource, if resource == Resource::Cpu { quantity.millis() } else { quantity.units() });
        }
        resources
    }

    /// Returns the amount of `resource`, or 0 if it is absent.
    #[inline]
    pub fn get(&self, resource: &Resource) -> i64 {
        self.get_if_present(resource).unwrap_or(0)
    }

    /// Returns the amount of `resource`. Only a [`Resource::Other`] can be absent.
    #[inline]
    pub fn get_if_present(&self, resource: &Resource) -> Option<i64> {
        match resource {
            Resource::Cpu => Some(self.cpu),
            Resource::Memory => Some(self.memory),
            uncommon => self.get_uncommon(uncommon),
        }
    }

    /// Not inlined, so that loops over nodes read CPU and memory without a jump table.
    #[inline(never)]
    fn get_uncommon(&self, resource: &Resource) -> Option<i64> {
        let Resource::Other(name) = resource else { return Some(self.pods) };
        self.other.iter().find(|(candidate, _)| candidate == name).map(|&(_, amount)| amount)
    }

    /// Sets the amount of `resource`.
    pub fn set(&mut self, resource: &Resource, amount: i64) {
        *match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
            Resource::Pods => &mut self.pods,
            Resource::Other(name) => self.get_or_insert_other(name),
        } = amount;
    }

    /// Adds `other` times `multiplier`, saturating. A negative `multiplier` subtracts.
    pub fn add(&mut self, other: &Self, multiplier: i64) {
        let add = |total: &mut i64, amount: i64| *total = total.saturating_add(amount.saturating_mul(multiplier));
        add(&mut self.cpu, other.cpu);
        add(&mut self.memory, other.memory);
        add(&mut self.pods, other.pods);
        for (name, amount) in &other.other {
            add(self.get_or_insert_other(name), *amount);
        }
    }

    /// Returns the resources with a positive amount.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, i64)> {
        let other = self.other.iter().map(|(name, amount)| (Resource::Other(name.clone()), *amount));
        [(Resource::Pods, self.pods), (Resource::Cpu, self.cpu), (Resource::Memory, self.memory)]
            .into_iter()
            .chain(other)
            .filter(|&(_, amount)| amount > 0)
    }

    fn get_or_insert_other(&mut self, name: &InternedString) -> &mut i64 {
        let index = self.other.iter().position(|(candidate, _)| candidate == name).unwrap_or_else(|| {
            self.other = self.other.iter().cloned().chain([(name.clone(), 0)]).collect();
            self.other.len() - 1
        });
        &mut self.other[index].1
    }
}
