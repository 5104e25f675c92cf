//! Makes kube-scheduler bind a replacement to the planned node.
//!
//! Before an eviction, the [`NominationTable`] is told to expect the replacement. The [`webhook`] adds a scheduling gate
//! to it. When the watch shows the gated pod, [`gates`] sets its `nominatedNodeName` and removes the gate.

pub(crate) mod gates;
pub(crate) mod routing;
mod table;
pub(crate) mod webhook;

pub(crate) use table::NominationTable;
