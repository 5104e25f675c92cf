//! Kubernetes API types with only the fields that the model uses. The tags are those of the API's `generated.proto`
//! files.

#[macro_use]
mod macros;

pub(crate) mod controllers;
pub(crate) mod deployment;
pub(crate) mod devices;
pub(crate) mod field;
pub(crate) mod meta;
pub(crate) mod network_policy;
pub(crate) mod node;
pub(crate) mod others;
pub(crate) mod pod;
pub(crate) mod quota;
pub(crate) mod rules;
pub(crate) mod security;
pub(crate) mod sparse;
pub(crate) mod storage;
