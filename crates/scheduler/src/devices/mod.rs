//! Dynamic Resource Allocation, for devices that are local to a node and are allocated whole.

pub(crate) mod allocator;
pub(crate) mod inventory;
mod selector;
