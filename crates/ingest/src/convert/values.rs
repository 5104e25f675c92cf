//! Conversions of values that several kinds contain.

use super::error::Invalid;
use crate::wire::meta::{self, ResourceList};
use cluster::{InternedString, Quantity, Resources};

/// Interns `text`, or returns `None` if it is empty.
pub(super) fn intern_non_empty(text: &str) -> Option<InternedString> {
    (!text.is_empty()).then(|| text.into())
}

pub(super) fn parse_quantities(wire: &ResourceList) -> impl Iterator<Item = Result<(&str, Quantity), Invalid>> {
    wire.iter().map(|(name, quantity)| Ok((name.as_str(), parse_quantity(name, quantity)?)))
}

pub(super) fn parse_quantity(resource: &str, quantity: &meta::Quantity) -> Result<Quantity, Invalid> {
    quantity.text.parse().map_err(|cause| Invalid::Quantity { resource: resource.to_owned(), cause })
}

pub(super) fn clamp_to_u32(number: i32) -> u32 {
    number.max(0) as u32
}

pub(super) fn parse_resources(wire: &ResourceList) -> Result<Resources, Invalid> {
    Ok(Resources::from_quantities(parse_quantities(wire).collect::<Result<Vec<_>, _>>()?))
}
