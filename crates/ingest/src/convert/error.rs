//! Conversion errors.

use cluster::{QuantityError, SelectorError};

/// The reason why a decoded object cannot be converted into the model.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    /// The object has no `metadata.name`.
    #[error("metadata.name is missing")]
    MissingName,
    /// A resource quantity cannot be parsed.
    #[error("{resource}: {cause}")]
    Quantity {
        /// The resource name, such as `cpu`.
        resource: String,
        /// The parse error.
        cause: QuantityError,
    },
    /// A label or node selector is invalid.
    #[error("invalid selector: {0}")]
    Selector(#[from] SelectorError),
    /// An enumerated field has an unrecognized value.
    #[error("{value:?} is not a known {field}")]
    Unknown {
        /// A description of the field, such as `taint effect`.
        field: &'static str,
        /// The unrecognized value.
        value: String,
    },
}

impl Invalid {
    pub(super) fn unknown(field: &'static str, value: &str) -> Self {
        Self::Unknown { field, value: value.to_owned() }
    }
}
