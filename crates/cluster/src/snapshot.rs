//! An indexed, read-only view of a cluster for one plan.
//!
//! Node and pod ids are assigned in name order, so that no result depends on arrival order. Indexes are built on first
//! use and dropped with the snapshot, which keeps the long-lived cache small.

use crate::{
    Cluster, InternedString, Labeled, Labels, NamespacedName, Node, NodeId, NodeSet, Pod, PodAffinityTerm, PodId,
    PodTemplate, Selector, Topology, replacement,
};
use foldhash::HashMap;
use std::{cell::RefCell, ops::Range, rc::Rc, sync::Arc};

/// Below this many pods, a linear scan is cheaper than an index lookup.
const MIN_PODS_FOR_INDEX_LOOKUP: usize = 16;

/// A read-only view of a [`Cluster`] that addresses nodes and pods by id.
pub struct ClusterSnapshot<'c> {
    /// The underlying objects.
    pub cluster: &'c Cluster,
    nodes: Vec<&'c Node>,
    pods: Vec<&'c Arc<Pod>>,
    node_ids: HashMap<&'c InternedString, NodeId>,
    has_assumed_pods: bool,
    node_by_pod: Vec<Option<u32>>,
    /// Only for the pods whose replacements differ from them.
    replacement_templates: HashMap<PodId, Rc<PodTemplate>>,
    pods_by_node: Vec<Vec<PodId>>,
    namespaces: Vec<NamespaceEntry<'c>>,
    namespace_indexes: HashMap<&'c InternedString, usize>,
    label_indexes: RefCell<HashMap<InternedString, Rc<LabelIndex>>>,
    topologies: RefCell<HashMap<InternedString, Rc<Topology>>>,
}

struct NamespaceEntry<'c> {
    name: &'c InternedString,
    labels: Labels,
    pods: Range<PodId>,
}

/// The pods that have one label key, as sorted (value address, pod) pairs. Far smaller than a map of lists.
type LabelIndex = Vec<(usize, PodId)>;

impl<'c> ClusterSnapshot<'c> {
    /// Indexes `cluster`. `assumed_pods` have no UID and do not exist yet, but are included as if they did.
    pub fn new(cluster: &'c Cluster, assumed_pods: &'c [Arc<Pod>]) -> Self {
        let nodes: Vec<&Node> = cluster.nodes.iter().map(|node| &**node).collect();
        let node_ids: HashMap<_, _> = nodes.iter().enumerate().map(|(id, node)| (&node.name, id)).collect();
        let mut pods: Vec<_> = cluster.pods.iter().chain(assumed_pods).collect();
        if !assumed_pods.is_empty() {
            pods.sort_by_key(|pod| &pod.key);
        }

        let mut node_by_pod = Vec::with_capacity(pods.len());
        let mut pods_by_node = vec![Vec::new(); nodes.len()];
        let mut namespaces: Vec<NamespaceEntry> = Vec::new();
        let (mut replacement_templates, mut last_template, mut grown_template) = (HashMap::default(), None, None);
        for (id, &pod) in (0..).zip(&pods) {
            if last_template.replace(&pod.template) != Some(&pod.template) {
                grown_template = replacement::build_grown_template(cluster, pod).map(Rc::new);
            }
            if let Some(template) = grown_template.as_ref().filter(|_| pod.node.is_some()) {
                replacement_templates.insert(id, template.clone());
            }
            let node = pod.node.as_ref().and_then(|name| node_ids.get(name));
            node_by_pod.push(node.map(|&node| node as u32));
            if let Some(&node) = node {
                pods_by_node[node].push(id);
            }
            match namespaces.last_mut() {
                Some(entry) if *entry.name == pod.key.namespace => entry.pods.end = id + 1,
                _ => {
                    let name = &pod.key.namespace;
                    namespaces.push(NamespaceEntry {
                        name,
                        labels: get_namespace_labels(cluster, name),
                        pods: id..id + 1,
                    });
                }
            }
        }
        let namespace_indexes = namespaces.iter().enumerate().map(|(index, entry)| (entry.name, index)).collect();
        let (label_indexes, topologies) = Default::default();
        Self {
            cluster,
            nodes,
            pods,
            node_ids,
            has_assumed_pods: !assumed_pods.is_empty(),
            node_by_pod,
            replacement_templates,
            pods_by_node,
            namespaces,
            namespace_indexes,
            label_indexes,
            topologies,
        }
    }

    /// Returns the node with `id`.
    #[inline]
    pub fn node(&self, id: NodeId) -> &'c Node {
        self.nodes[id]
    }

    /// Returns the pod with `id`.
    #[inline]
    pub fn pod(&self, id: PodId) -> &'c Arc<Pod> {
        self.pods[id as usize]
    }

    /// Returns the template of the pod that would be scheduled in place of `id`. That is `id` itself if it has no node.
    #[inline]
    pub fn get_replacement_template(&self, id: PodId) -> &PodTemplate {
        self.replacement_templates.get(&id).map_or(&self.pod(id).template, |template| template)
    }

    /// Whether the pod is one of the assumed pods, which do not exist yet.
    pub fn is_assumed(&self, id: PodId) -> bool {
        self.has_assumed_pods && self.pod(id).uid.is_empty()
    }

    /// Returns the number of nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Returns the ids of all pods.
    pub fn pod_ids(&self) -> Range<PodId> {
        0..self.pods.len() as PodId
    }

    /// Returns the id of the node named `name`.
    pub fn find_node(&self, name: &InternedString) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    /// Returns the id of the pod with `key`.
    pub fn find_pod(&self, key: &NamespacedName) -> Option<PodId> {
        self.pods.binary_search_by(|pod| pod.key.cmp(key)).ok().map(|id| id as PodId)
    }

    /// Returns the node of `pod`, or `None` if the pod is unbound or its node is not in the snapshot.
    #[inline]
    pub fn get_pod_node(&self, pod: PodId) -> Option<NodeId> {
        self.node_by_pod[pod as usize].map(|node| node as NodeId)
    }

    /// Returns the pods bound to `node`, including finished ones.
    pub fn get_pods_on_node(&self, node: NodeId) -> &[PodId] {
        &self.pods_by_node[node]
    }

    /// Returns the pods in `namespace`, whose ids are contiguous.
    pub fn get_pods_in_namespace(&self, namespace: &InternedString) -> Range<PodId> {
        self.namespace_indexes.get(namespace).map_or(0..0, |&index| self.namespaces[index].pods.clone())
    }

    /// Returns the labels of the namespace of `pod`.
    pub fn get_namespace_labels(&self, pod: PodId) -> &Labels {
        &self.namespaces[self.namespace_indexes[&self.pod(pod).key.namespace]].labels
    }

    /// Builds a set with a bit for every node. `collect` would reallocate repeatedly and yield a shorter set.
    pub fn build_node_set(&self, nodes: impl IntoIterator<Item = NodeId>) -> NodeSet {
        let mut set = NodeSet::with_capacity(self.nodes.len());
        nodes.into_iter().for_each(|node| set.insert(node));
        set
    }

    /// Returns the nodes that satisfy `predicate`.
    pub fn select_nodes(&self, mut predicate: impl FnMut(&'c Node) -> bool) -> NodeSet {
        self.build_node_set((0..self.nodes.len()).filter(|&id| predicate(self.nodes[id])))
    }

    /// Builds a set that contains only `node`.
    pub fn build_single_node_set(&self, node: NodeId) -> NodeSet {
        self.build_node_set([node])
    }

    /// Returns the pods in `namespace` that match `selector`, in id order.
    pub fn select_pods(&self, namespace: &InternedString, selector: &Selector) -> Vec<PodId> {
        let range = self.get_pods_in_namespace(namespace);
        let mut candidates: Option<Vec<PodId>> = None;
        for (key, values) in selector.get_indexable_requirements() {
            if candidates.as_ref().map_or(range.len(), Vec::len) < MIN_PODS_FOR_INDEX_LOOKUP {
                break;
            }
            let label_index = self.get_label_index(key);
            let position =
                |value: &InternedString, pod| label_index.partition_point(|&entry| entry < (value.address(), pod));
            let ranges =
                values.iter().map(|value| &label_index[position(value, range.start)..position(value, range.end)]);
            if candidates.as_ref().is_none_or(|smallest| ranges.clone().map(<[_]>::len).sum::<usize>() < smallest.len())
            {
                candidates = Some(ranges.flatten().map(|&(_, pod)| pod).collect());
            }
        }
        let mut pods = candidates.unwrap_or_else(|| range.collect());
        pods.retain(|&pod| selector.matches(&**self.pod(pod)));
        pods.sort_unstable();
        pods.shrink_to_fit();
        pods
    }

    /// Returns the pods that match `term`, in id order.
    pub fn select_term_pods(&self, term: &PodAffinityTerm) -> Vec<PodId> {
        if term.namespace_selector.is_none() {
            return term.namespaces.iter().flat_map(|namespace| self.select_pods(namespace, &term.selector)).collect();
        }
        let matching = self.namespaces.iter().filter(|entry| term.matches_namespace(entry.name, &entry.labels));
        matching.flat_map(|entry| self.select_pods(entry.name, &term.selector)).collect()
    }

    /// Whether `pod` matches the selector and the namespaces of `term`.
    pub fn matches_term(&self, term: &PodAffinityTerm, pod: PodId) -> bool {
        let candidate = self.pod(pod);
        term.selector.matches(&**candidate)
            && term.matches_namespace(&candidate.key.namespace, self.get_namespace_labels(pod))
    }

    /// Returns the domains of the label `key`. The result is cached.
    pub fn get_topology(&self, key: &InternedString) -> Rc<Topology> {
        let build = || Rc::new(Topology::new(&self.nodes, key));
        self.topologies.borrow_mut().entry(key.clone()).or_insert_with(build).clone()
    }

    fn get_label_index(&self, key: &InternedString) -> Rc<LabelIndex> {
        let build = || {
            let entry = |id| Some((self.pod(id).label(key)?.address(), id));
            let mut entries: LabelIndex = self.pod_ids().filter_map(entry).collect();
            entries.sort_unstable();
            entries.shrink_to_fit();
            Rc::new(entries)
        };
        self.label_indexes.borrow_mut().entry(key.clone()).or_insert_with(build).clone()
    }
}

/// A namespace that is missing from `cluster` still has the label that the API server sets on every namespace.
fn get_namespace_labels(cluster: &Cluster, name: &str) -> Labels {
    match cluster.namespaces.get(&NamespacedName::cluster_scoped(name)) {
        Some(namespace) => namespace.labels.clone(),
        None => [("kubernetes.io/metadata.name", name)].into_iter().collect(),
    }
}
