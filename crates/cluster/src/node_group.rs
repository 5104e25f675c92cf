//! The node groups of Cluster Autoscaler.

use crate::{Labeled, Node};
use serde::{Deserialize, Serialize};

/// A group that its autoscaler does not shrink below a size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    /// The cloud provider's name or URL for it.
    pub name: String,
    /// The minimum number of nodes.
    pub min_size: usize,
}

impl NodeGroup {
    /// The autoscaler does not publish the members, so this relies on how GKE, AKS and EKS name their groups.
    pub fn contains(&self, node: &Node) -> bool {
        let name = self.name.rsplit('/').next().unwrap_or_default();
        match node.labels.label(&"eks.amazonaws.com/nodegroup".into()) {
            // The suffix is a UUID.
            Some(label) => name.strip_prefix(&format!("eks-{label}-")).is_some_and(|suffix| suffix.len() == 36),
            None => node.name.starts_with(name.strip_suffix("grp").unwrap_or(name)),
        }
    }
}
