//! Memoizes queries whose results many pods share.

use crate::{
    MatchingPods, devices::inventory::DeviceInventory, incremental_cache::IncrementalNodeCache,
    load_score_table::LoadScoreTable, node_values::NodeValues, pod_volumes::count_claims,
};
use cluster::{
    ClusterSnapshot, ImageId, Interned, InternedString, Labeled, Labels, Node, NodeAffinity, NodeId, NodeSet, NodeTerm,
    Pod, PodAffinityTerm, PodId, PodTemplate, Requirement, Resource, Resources, Selector, Tolerations,
    scheduler::Profile,
};
use foldhash::{HashMap, HashSet};
use std::{
    cell::{OnceCell, RefCell},
    hash::Hash,
    rc::Rc,
};

/// Labels that controllers add to their pods but not to their selectors, or that are copied from a pod's node.
const UNSELECTED_LABELS: [&str; 3] =
    ["controller-revision-hash", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"];

struct MemoCache<K, V>(RefCell<HashMap<K, Rc<V>>>);

impl<K, V> Default for MemoCache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq + Clone, V> MemoCache<K, V> {
    fn get(&self, key: &K, compute: impl FnOnce() -> V) -> Rc<V> {
        if let Some(value) = self.0.borrow().get(key) {
            return value.clone();
        }
        let value = Rc::new(compute());
        self.0.borrow_mut().insert(key.clone(), value.clone());
        value
    }
}

/// The affinity terms of all pods, each with the pods that have it, indexed by one label that the term requires.
#[derive(Default)]
struct AffinityTermIndex<'c> {
    entries: Vec<(&'c PodAffinityTerm, MatchingPods)>,
    by_label: HashMap<(&'c InternedString, &'c InternedString), Vec<usize>>,
    unindexed: Vec<usize>,
}

/// The nodes that have an image cached, and the largest size that any of them reports.
pub(crate) struct ImageState {
    pub(crate) nodes: NodeSet,
    pub(crate) size_bytes: i64,
}

/// An [`ImageState`] with a node list, which is smaller than a bit set for an image that few nodes have.
#[derive(Default)]
struct SparseImageState {
    nodes: Vec<u32>,
    size_bytes: i64,
}

/// The inputs, other than the node's load, that determine whether a request fits on a node.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ResourceFitKey {
    pub(crate) resource: Resource,
    pub(crate) requested: i64,
    pub(crate) evicted_pods_deleted: bool,
}

/// The inputs, other than the node's load, that determine a node's load score.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct LoadScoreKey {
    pub(crate) requests: Resources,
    pub(crate) scored_requests: [i64; 2],
    pub(crate) profile_name: InternedString,
    pub(crate) evicted_pods_deleted: bool,
}

/// Node sets and pod lists that are computed once for each snapshot.
pub struct QueryCache<'c> {
    snapshot: &'c ClusterSnapshot<'c>,
    /// The nodes that are Ready.
    pub ready: NodeSet,
    /// The nodes that the scheduler considers: also those that are not Ready, if a taint is what excludes them.
    pub candidates: NodeSet,
    pub(crate) uncordoned_nodes: NodeSet,
    /// The allocatable resources of each node, stored contiguously because every prediction reads them all.
    pub allocatable: Vec<Resources>,
    pub(crate) nominated_pods: Vec<(NodeId, PodId)>,
    /// One unschedulable pod for each run of equal ones.
    pub(crate) pending_pods: Vec<PodId>,
    pub(crate) min_priority: i32,
    pub(crate) pods_with_host_ports: Vec<PodId>,
    pub(crate) max_claims_per_node: usize,
    /// The API server's minor version or, if that is unknown, as in a snapshot file, the newest kubelet's.
    pub(crate) minor_version: Option<u32>,
    affinity_nodes: MemoCache<Interned<NodeAffinity>, NodeSet>,
    tolerated_nodes: MemoCache<Interned<Tolerations>, NodeSet>,
    matching_nodes: MemoCache<NodeTerm, NodeSet>,
    storage_nodes: MemoCache<(InternedString, i64), NodeSet>,
    device_inventory: OnceCell<DeviceInventory<'c>>,
    image_index: OnceCell<HashMap<ImageId, SparseImageState>>,
    image_states: MemoCache<ImageId, ImageState>,
    selected_pods: MemoCache<InternedString, MemoCache<Selector, MatchingPods>>,
    term_pods: MemoCache<&'c PodAffinityTerm, MatchingPods>,
    service_selectors: MemoCache<InternedString, Vec<&'c Selector>>,
    term_index: OnceCell<AffinityTermIndex<'c>>,
    default_selectors: MemoCache<(Interned<PodTemplate>, Labels), Selector>,
    preference_weights: MemoCache<(Interned<NodeAffinity>, InternedString), NodeValues>,
    soft_taint_counts: MemoCache<Interned<Tolerations>, NodeValues>,
    /// Only this field and `load_scores` depend on evictions. Both are updated incrementally from the overlay.
    pub(crate) nodes_with_capacity: IncrementalNodeCache<ResourceFitKey, NodeSet>,
    pub(crate) load_scores: IncrementalNodeCache<LoadScoreKey, LoadScoreTable>,
}

impl<'c> QueryCache<'c> {
    pub(crate) fn new(snapshot: &'c ClusterSnapshot<'c>) -> Self {
        let cluster = snapshot.cluster;
        let mut nominated_pods = Vec::new();
        let (mut pending_pods, mut min_priority) = (Vec::new(), i32::MAX);
        let mut pods_with_host_ports = Vec::new();
        let mut claim_counts = vec![0; snapshot.node_count()];
        for (id, pod) in snapshot.pod_ids().map(|id| (id, snapshot.pod(id))).filter(|(_, pod)| !pod.is_finished()) {
            let nominated_node_name = pod.instance.as_ref().and_then(|instance| instance.nominated_node.as_ref());
            match snapshot.get_pod_node(id) {
                Some(node) => claim_counts[node] += count_claims(pod),
                None if let Some(node) = nominated_node_name.and_then(|name| snapshot.find_node(name)) => {
                    nominated_pods.push((node, id))
                }
                None if pod.is_unschedulable()
                    && pending_pods.last().is_none_or(|&last| snapshot.pod(last).template != pod.template) =>
                {
                    pending_pods.push(id)
                }
                None => {}
            }
            min_priority = min_priority.min(pod.priority());
            if !pod.template.host_ports.is_empty() {
                pods_with_host_ports.push(id);
            }
        }
        // A nominated replacement that is already assumed on its node must not count twice.
        nominated_pods.retain(|&(node, id)| {
            let stands_for_pod = |&other: &PodId| {
                snapshot.is_assumed(other)
                    && snapshot.pod(other).template.workload == snapshot.pod(id).template.workload
            };
            !snapshot.get_pods_on_node(node).iter().any(stands_for_pod)
        });
        Self {
            snapshot,
            ready: snapshot.select_nodes(|node| node.ready),
            candidates: snapshot.select_nodes(|node| node.ready || node.taints.iter().any(is_readiness_taint)),
            pending_pods,
            min_priority,
            storage_nodes: MemoCache::default(),
            device_inventory: OnceCell::new(),
            uncordoned_nodes: snapshot.select_nodes(|node| !node.cordoned),
            allocatable: (0..snapshot.node_count()).map(|node| (*snapshot.node(node).allocatable).clone()).collect(),
            nominated_pods,
            pods_with_host_ports,
            max_claims_per_node: claim_counts.into_iter().max().unwrap_or(0),
            minor_version: cluster
                .minor_version
                .or_else(|| cluster.nodes.iter().filter_map(|node| node.minor_version).max()),
            affinity_nodes: MemoCache::default(),
            tolerated_nodes: MemoCache::default(),
            matching_nodes: MemoCache::default(),
            image_index: OnceCell::new(),
            image_states: MemoCache::default(),
            selected_pods: MemoCache::default(),
            term_pods: MemoCache::default(),
            service_selectors: MemoCache::default(),
            term_index: OnceCell::new(),
            default_selectors: MemoCache::default(),
            preference_weights: MemoCache::default(),
            soft_taint_counts: MemoCache::default(),
            nodes_with_capacity: IncrementalNodeCache::new(snapshot.node_count()),
            load_scores: IncrementalNodeCache::new(snapshot.node_count()),
        }
    }

    /// Returns the nodes that match the node selector and the required terms of `affinity`.
    pub fn get_affinity_nodes(&self, affinity: &Interned<NodeAffinity>) -> Rc<NodeSet> {
        self.affinity_nodes.get(affinity, || self.snapshot.select_nodes(|node| affinity.matches_required(node)))
    }

    /// Returns the nodes whose hard taints all match `tolerations`, ignoring the descheduler's taint.
    pub fn get_tolerated_nodes(&self, tolerations: &Interned<Tolerations>) -> Rc<NodeSet> {
        let is_untolerated = |taint| cluster::Taint::is_hard(taint) && !tolerations.tolerate(taint);
        self.tolerated_nodes
            .get(tolerations, || self.snapshot.select_nodes(|node| !node.taints.iter().any(is_untolerated)))
    }

    /// Returns the total weight of the preferred terms that each node matches, including the profile's `addedAffinity`.
    pub(crate) fn get_preference_weights(
        &self,
        affinity: &Interned<NodeAffinity>,
        profile: &Profile,
    ) -> Rc<NodeValues> {
        let get_weight =
            |node: &Node| affinity.get_preference_weight(node) + profile.added_affinity.get_preference_weight(node);
        self.preference_weights
            .get(&(affinity.clone(), profile.name.clone()), || NodeValues::new(self.snapshot, get_weight))
    }

    /// Returns the number of untolerated PreferNoSchedule taints of each node.
    pub(crate) fn get_soft_taint_counts(&self, tolerations: &Interned<Tolerations>) -> Rc<NodeValues> {
        let count_taints = |node: &Node| {
            node.taints.iter().filter(|taint| !taint.is_hard() && !tolerations.tolerate(taint)).count() as i64
        };
        self.soft_taint_counts.get(tolerations, || NodeValues::new(self.snapshot, count_taints))
    }

    /// Returns the nodes that match `term`.
    pub fn get_matching_nodes(&self, term: &NodeTerm) -> Rc<NodeSet> {
        self.matching_nodes.get(term, || self.snapshot.select_nodes(|node| term.matches(node)))
    }

    /// Returns the nodes that match at least one of `terms`.
    pub(crate) fn get_nodes_matching_any(&self, terms: &[NodeTerm]) -> NodeSet {
        let mut nodes = self.snapshot.build_node_set([]);
        for term in terms {
            nodes.union_with(&self.get_matching_nodes(term));
        }
        nodes
    }

    /// Returns the nodes for which a CSIStorageCapacity allows a volume of `size` bytes.
    pub(crate) fn get_nodes_with_storage(&self, storage_class: &str, size: i64) -> Rc<NodeSet> {
        self.storage_nodes.get(&(storage_class.into(), size), || {
            let capacities = self.snapshot.cluster.storage_capacities.iter();
            let sufficient: Vec<_> = capacities
                .filter(|capacity| capacity.storage_class == storage_class && capacity.max_volume_size >= size)
                .collect();
            self.snapshot.select_nodes(|node| sufficient.iter().any(|capacity| capacity.nodes.matches(node)))
        })
    }

    pub(crate) fn get_device_inventory(&self) -> &DeviceInventory<'c> {
        self.device_inventory.get_or_init(|| DeviceInventory::new(self.snapshot))
    }

    /// Returns `None` if no node has `image`.
    pub(crate) fn get_image_state(&self, image: ImageId) -> Option<Rc<ImageState>> {
        let SparseImageState { nodes, size_bytes } =
            self.image_index.get_or_init(|| build_image_index(self.snapshot)).get(&image)?;
        Some(self.image_states.get(&image, || ImageState {
            nodes: self.snapshot.build_node_set(nodes.iter().map(|&node| node as NodeId)),
            size_bytes: *size_bytes,
        }))
    }

    /// Returns the pods in `namespace` that match `selector`.
    pub fn get_selected_pods(&self, namespace: &InternedString, selector: &Selector) -> Rc<MatchingPods> {
        self.selected_pods
            .get(namespace, MemoCache::default)
            .get(selector, || self.snapshot.select_pods(namespace, selector).into())
    }

    /// Returns the pods that match `term`.
    pub fn get_term_pods(&self, term: &'c PodAffinityTerm) -> Rc<MatchingPods> {
        self.term_pods.get(&term, || self.snapshot.select_term_pods(term).into())
    }

    /// Returns the affinity terms of all pods that match `pod`, each with the pods that have the term.
    pub(crate) fn list_terms_matching_pod(
        &self,
        pod: PodId,
    ) -> impl Iterator<Item = (&'c PodAffinityTerm, &MatchingPods)> {
        let term_index = self.term_index.get_or_init(|| AffinityTermIndex::new(self.snapshot));
        let by_label =
            self.snapshot.pod(pod).labels().filter_map(|(key, value)| term_index.by_label.get(&(key, value)));
        let candidates = by_label.flatten().chain(&term_index.unindexed).map(|&index| &term_index.entries[index]);
        candidates.filter(move |(term, _)| self.snapshot.matches_term(term, pod)).map(|(term, pods)| (*term, pods))
    }

    /// Returns the selector of the default spread constraints, which combines those of the pod's Services and
    /// controller.
    pub(crate) fn get_default_selector(&self, pod: &Pod) -> Rc<Selector> {
        let instance_labels = pod.instance.as_ref().map(|instance| instance.labels.clone()).unwrap_or_default();
        self.default_selectors.get(&(pod.template.clone(), instance_labels), || self.build_default_selector(pod))
    }

    fn build_default_selector(&self, pod: &Pod) -> Selector {
        let cluster = self.snapshot.cluster;
        let namespace = &pod.key.namespace;
        let services = (self.service_selectors)
            .get(namespace, || cluster.services.in_namespace(namespace).map(|service| &service.selector).collect());
        let mut requirements: Vec<Requirement> = (services.iter().filter(|selector| selector.matches(pod)))
            .flat_map(|selector| selector.requirements().iter().cloned())
            .collect();
        if cluster.get_controller_store(pod).is_some() {
            match cluster.find_controller(pod) {
                Some(controller) => requirements.extend_from_slice(controller.selector.requirements()),
                // Without the controller, the labels that its replicas share select the same pods.
                None => requirements.extend(
                    (pod.template.labels.iter().filter(|(key, _)| !UNSELECTED_LABELS.contains(&&**key)))
                        .map(|(key, value)| Requirement::equals(key.clone(), value.clone())),
                ),
            }
        }
        requirements.into_iter().collect()
    }

    /// Returns the nodes in the zone of `node`, or only `node` if it has no zone label.
    pub(crate) fn get_nodes_in_same_zone(&self, node: NodeId) -> NodeSet {
        match cluster::ZONE_KEYS.iter().find_map(|key| Some((key, self.snapshot.node(node).label(key)?))) {
            Some((key, zone)) => {
                let labels = [Requirement::equals(key.clone(), zone.clone())].into_iter().collect();
                (*self.get_matching_nodes(&NodeTerm { labels, ..NodeTerm::default() })).clone()
            }
            None => self.snapshot.build_single_node_set(node),
        }
    }
}

fn is_readiness_taint(taint: &cluster::Taint) -> bool {
    taint.is_hard() && matches!(&*taint.key, "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
}

/// Indexes only the images that both a pod uses and a node lists, because either set can be far larger.
fn build_image_index(snapshot: &ClusterSnapshot) -> HashMap<ImageId, SparseImageState> {
    let mut used_images: HashSet<ImageId> = HashSet::default();
    let mut previous_template = None;
    for pod in snapshot.pod_ids() {
        // Replicas have consecutive ids, so this skips most repeated templates.
        let template = &snapshot.pod(pod).template;
        if previous_template != Some(template) {
            used_images.extend(template.images.iter().chain(&template.init_images));
            previous_template = Some(template);
        }
    }
    let mut images: HashMap<ImageId, SparseImageState> = HashMap::default();
    for node in 0..snapshot.node_count() {
        for &(image, size_bytes) in snapshot.node(node).images.iter().filter(|(image, _)| used_images.contains(image)) {
            let state = images.entry(image).or_default();
            state.nodes.push(node as u32);
            state.size_bytes = state.size_bytes.max(size_bytes);
        }
    }
    images
}

impl<'c> AffinityTermIndex<'c> {
    fn new(snapshot: &'c ClusterSnapshot<'c>) -> Self {
        let mut term_index = Self::default();
        let mut entry_indexes: HashMap<&PodAffinityTerm, usize> = HashMap::default();
        for id in snapshot.pod_ids() {
            for term in &snapshot.pod(id).template.affinity_terms {
                let index = *entry_indexes.entry(term).or_insert_with(|| term_index.add(term));
                let (_, pods) = &mut term_index.entries[index];
                pods.push(id);
            }
        }
        term_index
    }

    fn add(&mut self, term: &'c PodAffinityTerm) -> usize {
        let index = self.entries.len();
        self.entries.push((term, MatchingPods::default()));
        // Indexing by the least used label keeps the lists short when many terms share one, such as a team label.
        let count_terms = |key, value| self.by_label.get(&(key, value)).map_or(0, Vec::len);
        let rarest_requirement = (term.selector.get_indexable_requirements())
            .min_by_key(|&(key, values)| values.iter().map(|value| count_terms(key, value)).sum::<usize>());
        match rarest_requirement {
            Some((key, values)) => {
                for value in values {
                    self.by_label.entry((key, value)).or_default().push(index);
                }
            }
            None => self.unindexed.push(index),
        }
        index
    }
}
