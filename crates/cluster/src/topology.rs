use crate::{InternedString, Labeled, Node, NodeId, NodeSet};
use foldhash::HashMap;

/// Up to this many domains, each has a bit set, so that operations on a domain process 64 nodes at a time.
const MAX_DOMAINS_WITH_SETS: usize = 16;

/// The domains into which one label key partitions the nodes, indexed in order of their first node.
pub struct Topology {
    domain_by_node: Vec<Option<u32>>,
    /// The label value of each domain.
    pub values: Vec<InternedString>,
    /// The nodes that have the key.
    pub labelled: NodeSet,
    nodes_by_domain: Vec<Vec<NodeId>>,
    /// Empty if there are more than [`MAX_DOMAINS_WITH_SETS`] domains.
    domain_sets: Vec<NodeSet>,
    has_single_node_domains: bool,
}

impl Topology {
    pub(crate) fn new(nodes: &[&Node], key: &InternedString) -> Self {
        let (mut domain_by_value, mut values, mut nodes_by_domain) =
            (HashMap::default(), Vec::new(), Vec::<Vec<NodeId>>::new());
        let mut domain_by_node = vec![None; nodes.len()];
        for (node, value) in nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.label(key)?))) {
            let domain = *domain_by_value.entry(value).or_insert_with(|| {
                values.push(value.clone());
                nodes_by_domain.push(Vec::new());
                values.len() - 1
            });
            nodes_by_domain[domain].push(node);
            domain_by_node[node] = Some(domain as u32);
        }
        let build_set = |ids: &[NodeId]| {
            let mut set = NodeSet::with_capacity(nodes.len());
            set.extend(ids.iter().copied());
            set
        };
        let domain_sets = if values.len() <= MAX_DOMAINS_WITH_SETS {
            nodes_by_domain.iter().map(|ids| build_set(ids)).collect()
        } else {
            Vec::new()
        };
        let has_single_node_domains = nodes_by_domain.iter().all(|ids| ids.len() == 1);
        Self {
            domain_by_node,
            values,
            labelled: build_set(&nodes_by_domain.concat()),
            nodes_by_domain,
            domain_sets,
            has_single_node_domains,
        }
    }

    /// Whether each domain index equals its node's id, which saves the table lookup.
    #[inline]
    fn is_identity_mapping(&self) -> bool {
        self.values.len() == self.domain_by_node.len()
    }

    /// Returns the domain index of `node`, or `None` if it lacks the key.
    #[inline]
    pub fn get_domain(&self, node: NodeId) -> Option<usize> {
        if self.is_identity_mapping() { Some(node) } else { self.domain_by_node[node].map(|domain| domain as usize) }
    }

    /// Returns the nodes in `domain`, in id order.
    #[inline]
    pub fn get_nodes_in_domain(&self, domain: usize) -> impl Iterator<Item = NodeId> {
        let (single_node, listed_nodes) = match self.is_identity_mapping() {
            true => (Some(domain), &[][..]),
            false => (None, &self.nodes_by_domain[domain][..]),
        };
        single_node.into_iter().chain(listed_nodes.iter().copied())
    }

    /// Returns the node set of each domain, or `None` if there are no domains or too many.
    pub fn get_domain_sets(&self) -> Option<&[NodeSet]> {
        (!self.domain_sets.is_empty()).then_some(&self.domain_sets)
    }

    /// Removes the nodes in `domain` from `nodes`.
    pub fn remove_domain(&self, domain: usize, nodes: &mut NodeSet) {
        match self.domain_sets.get(domain) {
            Some(set) => nodes.difference_with(set),
            None => self.get_nodes_in_domain(domain).for_each(|node| nodes.remove(node)),
        }
    }

    /// Whether any of `nodes` is in `domain`.
    #[inline]
    pub fn has_node_in_domain(&self, nodes: &NodeSet, domain: usize) -> bool {
        match self.domain_sets.get(domain) {
            Some(set) => !set.is_disjoint(nodes),
            None => self.get_nodes_in_domain(domain).any(|node| nodes.contains(node)),
        }
    }

    /// Returns the number of domains that contain any of `nodes`.
    pub fn count_domains(&self, nodes: &NodeSet) -> usize {
        match self.has_single_node_domains {
            true => self.labelled.intersection_count(nodes),
            false => (0..self.values.len()).filter(|&domain| self.has_node_in_domain(nodes, domain)).count(),
        }
    }
}
