//! Timestamps.

/// Seconds since the Unix epoch, which is the precision of Kubernetes timestamps.
pub type Seconds = i64;
