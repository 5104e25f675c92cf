//! Indexes into a `ClusterSnapshot`, valid only for the snapshot that assigned them.

/// The index of a node, in name order.
pub type NodeId = usize;
/// The index of a pod, in namespace and name order.
pub type PodId = u32;
/// A bit set indexed by [`NodeId`].
pub type NodeSet = fixedbitset::FixedBitSet;
