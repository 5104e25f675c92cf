//! Decodes Kubernetes objects from protobuf, JSON and YAML into the cluster model.
//!
//! All three formats decode into the same wire types, which declare only the fields that the model uses. Each object is
//! converted as soon as it has been decoded, so no list or file is buffered whole. The entry points are
//! [`protobuf::List`], [`protobuf::Watch`], [`snapshot::read`] and [`Writer`].

#![warn(missing_docs)]

mod annotations;
mod convert;
mod document;
mod json;
pub mod protobuf;
mod size_limit;
pub mod snapshot;
mod target;
mod wire;
mod writer;

pub use convert::error::Invalid;
pub use wire::meta::Status;
pub use writer::Writer;
