//! The destination of the objects in a snapshot.

use cluster::{Cluster, Object};
use std::vec::Drain;

/// The kind of the snapshot item that holds the descheduler's own metadata. The readers return it unconverted.
pub const NOTE_KIND: &str = "DeschedulerSnapshot";

/// Receives the objects of a snapshot as they are decoded.
pub trait Target {
    /// Returns true if [`Target::add`] must also receive the objects as JSON.
    fn exports(&self) -> bool {
        false
    }

    /// Adds `objects`. If [`Target::exports`] is true, `json` holds one line for each, and otherwise it is empty.
    fn add(&mut self, objects: Drain<Object>, json: &[u8]);
}

impl Target for Cluster {
    fn add(&mut self, objects: Drain<Object>, _: &[u8]) {
        self.extend(objects);
    }
}
