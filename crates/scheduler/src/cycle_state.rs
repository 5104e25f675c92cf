//! The cluster state during the scheduling cycle of one replacement. The predecessor is the pod that it replaces.

use crate::{
    domain_counts::DomainCounts,
    matching_pods::{MatchingPods, Presence},
    overlay::{Load, Overlay, TerminationStage},
    probability,
    query_cache::QueryCache,
};
use cluster::{
    ClusterSnapshot, Effect, InternedString, MANAGED_TAINT_KEY, NodeId, NodeSet, Pod, PodId, PodTemplate, Taint,
    TopologySpreadConstraint, scheduler::Profile,
};
use std::borrow::Cow;

/// The input of every plugin.
#[derive(Clone, Copy)]
pub(crate) struct CycleState<'a, 'c> {
    /// Identifies both the predecessor and its replacement.
    pub(crate) pod_id: PodId,
    pub(crate) pod: &'c Pod,
    /// The replacement's.
    pub(crate) template: &'c PodTemplate,
    pub(crate) stage: TerminationStage,
    pub(crate) profile: &'a Profile,
    pub(crate) snapshot: &'c ClusterSnapshot<'c>,
    pub(crate) overlay: &'a Overlay<'c>,
    pub(crate) cache: &'a QueryCache<'c>,
}

impl<'a, 'c> CycleState<'a, 'c> {
    /// If the predecessor is deleted at this stage, returns its node and that node's load without it.
    pub(crate) fn get_load_without_predecessor(&self) -> Option<(NodeId, Load)> {
        let node = self.snapshot.get_pod_node(self.pod_id)?;
        if !self.is_deleted(self.pod_id) || self.pod.is_finished() {
            return None;
        }
        let mut load = self.overlay.load(node, self.stage).clone();
        load.add(self.pod, &self.pod.template, -1);
        Some((node, load))
    }

    pub(crate) fn get_node_loads(&self) -> NodeLoads<'a> {
        NodeLoads { overlay: self.overlay, stage: self.stage, without_predecessor: self.get_load_without_predecessor() }
    }

    pub(crate) fn get_sample_size(&self) -> usize {
        probability::compute_sample_size(self.snapshot.node_count(), self.profile)
    }

    #[inline]
    pub(crate) fn is_deleted(&self, pod: PodId) -> bool {
        if pod == self.pod_id {
            self.stage.is_predecessor_deleted()
        } else {
            self.stage == TerminationStage::AllDeleted && self.overlay.is_evicted(pod)
        }
    }

    /// Whether `pod` counts for resources, host ports and affinity. A terminating pod does.
    #[inline]
    fn occupies_node(&self, pod: PodId) -> bool {
        !self.is_deleted(pod) && !self.overlay.is_finished(pod)
    }

    /// Returns the nodes that `pods` and their replacements occupy, once for each pod.
    pub(crate) fn list_occupied_nodes(&self, pods: &[PodId]) -> impl Iterator<Item = NodeId> {
        pods.iter().flat_map(|&pod| {
            let current_node = self.snapshot.get_pod_node(pod).filter(|_| self.occupies_node(pod));
            current_node.into_iter().chain(self.overlay.get_replacement_node(pod))
        })
    }

    /// Counts how many of `pods` and their replacements occupy each domain of `topology_key`.
    pub(crate) fn count_pods_by_domain(&self, topology_key: &InternedString, pods: &MatchingPods) -> DomainCounts {
        let mut counts = DomainCounts::new(self.snapshot.get_topology(topology_key));
        self.add_weighted_pods(&mut counts, pods, 1);
        counts
    }

    /// Adds `weight` to `counts` for each of `pods` and their replacements that occupies a node.
    pub(crate) fn add_weighted_pods(&self, counts: &mut DomainCounts, pods: &MatchingPods, weight: i32) {
        let presence =
            if self.stage == TerminationStage::AllDeleted { Presence::Remaining } else { Presence::Lingering };
        pods.count(self.overlay, presence, |node, count| counts.add(node, count.saturating_mul(weight)));
        if self.is_deleted(self.pod_id)
            && let Some(node) = presence.node_of(self.overlay, self.pod_id)
        {
            counts.add(node, (-pods.listings_of(self.pod_id)).saturating_mul(weight));
        }
    }

    /// Returns the pods that occupy `node`, including assumed pods.
    pub(crate) fn list_pods_on_node(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        let bound_pods = self.snapshot.get_pods_on_node(node).iter().filter(|&&pod| self.occupies_node(pod));
        bound_pods.chain(self.overlay.get_assumed_pods(node)).copied()
    }

    /// Returns the other nominated pods of equal or higher priority, each after its nominated node.
    pub(crate) fn list_nominated_pods(&self) -> impl Iterator<Item = (NodeId, PodId, &'c Pod)> {
        let pods = self.cache.nominated_pods.iter().map(|&(node, id)| (node, id, &**self.snapshot.pod(id)));
        pods.filter(|&(_, id, pod)| {
            id != self.pod_id && pod.priority() >= self.pod.priority() && !self.overlay.is_evicted(id)
        })
    }

    /// Returns the nodes that have the descheduler's taint with `effect`. `None` if there are none, or if the pod
    /// tolerates it.
    pub(crate) fn get_managed_taint_nodes(&self, effect: Effect) -> Option<&'a NodeSet> {
        let nodes = if effect == Effect::NoSchedule { &self.overlay.no_schedule_nodes } else { &self.overlay.avoided };
        if nodes.is_clear() {
            return None;
        }
        let taint = Taint { key: MANAGED_TAINT_KEY.into(), value: InternedString::default(), effect };
        (!self.template.tolerations.tolerate(&taint)).then_some(nodes)
    }

    /// Returns the pod's hard or soft spread constraints or, if it has neither kind, the profile's defaults.
    pub(crate) fn get_spread_constraints(&self, hard: bool) -> Vec<Cow<'c, TopologySpreadConstraint>> {
        let is_requested_kind = |constraint: &&TopologySpreadConstraint| constraint.hard == hard;
        if !self.template.spread.is_empty() {
            return self.template.spread.iter().filter(is_requested_kind).map(Cow::Borrowed).collect();
        }
        let mut defaults = self.profile.default_spread.iter().filter(is_requested_kind).peekable();
        if defaults.peek().is_none() {
            return Vec::new();
        }
        let selector = self.cache.get_default_selector(self.pod);
        if selector.is_empty() {
            return Vec::new();
        }
        defaults
            .map(|default| Cow::Owned(TopologySpreadConstraint { selector: (*selector).clone(), ..default.clone() }))
            .collect()
    }

    /// Returns the nodes whose pods count for `constraint`. They must also have the topology key of each of
    /// `other_constraints`.
    pub(crate) fn get_eligible_nodes<'s>(
        &self,
        constraint: &TopologySpreadConstraint,
        other_constraints: impl Iterator<Item = &'s TopologySpreadConstraint>,
    ) -> NodeSet {
        let mut nodes = self.snapshot.get_topology(&constraint.topology_key).labelled.clone();
        for other in other_constraints {
            nodes.intersect_with(&self.snapshot.get_topology(&other.topology_key).labelled);
        }
        if constraint.honours_affinity {
            nodes.intersect_with(&self.cache.get_affinity_nodes(self.pod.node_affinity()));
        }
        if constraint.honours_taints {
            nodes.intersect_with(&self.cache.get_tolerated_nodes(&self.template.tolerations));
            if let Some(tainted_nodes) = self.get_managed_taint_nodes(Effect::NoSchedule) {
                nodes.difference_with(tainted_nodes);
            }
        }
        nodes
    }
}

/// The load of each node, which includes the predecessor only until it is deleted.
pub(crate) struct NodeLoads<'a> {
    overlay: &'a Overlay<'a>,
    stage: TerminationStage,
    without_predecessor: Option<(NodeId, Load)>,
}

impl NodeLoads<'_> {
    #[inline]
    pub(crate) fn get(&self, node: NodeId) -> &Load {
        match &self.without_predecessor {
            Some((source, load)) if *source == node => load,
            _ => self.overlay.load(node, self.stage),
        }
    }
}
