//! Assumed evictions, replacements and taints on top of a cluster, with one undo log.
//!
//! A replacement has the id of the evicted pod, so nothing is copied.

use crate::{change_log::ChangeLog, pod_volumes::count_claims};
use cluster::{ClusterSnapshot, NodeId, NodeSet, Pod, PodId, PodTemplate, Resources, TaintPurpose};

/// Which evicted pods are still terminating when the scheduler sees a replacement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TerminationStage {
    /// Its predecessor is released for a surge, and still runs. The other evicted pods are terminating.
    PredecessorRunning,
    /// Its predecessor and the other evicted pods are terminating.
    AllTerminating,
    /// Its predecessor is deleted. The other evicted pods are terminating.
    PredecessorDeleted,
    /// All evicted pods are deleted. Pods that were terminating before may be stuck, so they stay.
    AllDeleted,
}

impl TerminationStage {
    pub(crate) fn is_predecessor_deleted(self) -> bool {
        matches!(self, Self::PredecessorDeleted | Self::AllDeleted)
    }

    pub(crate) fn first_for(snapshot: &ClusterSnapshot, pod: PodId) -> Self {
        let is_deleted_first = cluster::replacement::is_created_after_deletion(snapshot.cluster, snapshot.pod(pod));
        if is_deleted_first { Self::PredecessorDeleted } else { Self::AllTerminating }
    }
}

/// The sums over a node's pods.
#[derive(Clone, Debug, Default)]
pub(crate) struct Load {
    pub(crate) requests: Resources,
    pub(crate) scored_requests: [i64; 2],
    pub(crate) claims: i64,
}

impl Load {
    pub(crate) fn add(&mut self, pod: &Pod, template: &PodTemplate, times: i64) {
        self.requests.add(&template.requests, times);
        for (total, amount) in self.scored_requests.iter_mut().zip(template.scored_requests) {
            *total = total.saturating_add(amount.saturating_mul(times));
        }
        self.claims += count_claims(pod) as i64 * times;
    }
}

#[derive(Clone, Copy, Default)]
struct PodState {
    is_evicted: bool,
    /// These two are copies, which save a cache miss on the pod.
    is_active: bool,
    is_finished: bool,
    replacement_node: Option<u32>,
}

/// An eviction or, if `delta` is -1, its rollback.
pub(crate) struct PodChange {
    pub(crate) pod: PodId,
    pub(crate) replacement_node: Option<NodeId>,
    pub(crate) delta: i32,
}

enum UndoEntry {
    Eviction(PodId),
    /// The node has its first released pod.
    Release(NodeId),
    LateReplacement,
    Taint {
        node: NodeId,
        previous: Option<TaintPurpose>,
    },
}

/// A position in the undo log.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint(usize);

/// A cluster with assumed changes.
pub struct Overlay<'c> {
    /// The cluster without the changes.
    pub index: &'c ClusterSnapshot<'c>,
    pods: Vec<PodState>,
    /// By node, while the evicted pods are terminating.
    transient_loads: Vec<Load>,
    /// By node, once they are deleted.
    final_loads: Vec<Load>,
    assumed_pods: Vec<Vec<PodId>>,
    /// By node. The three sets below are derived from it.
    taints: Vec<Option<TaintPurpose>>,
    /// The nodes whose managed taint is NoSchedule.
    pub(crate) no_schedule_nodes: NodeSet,
    /// The nodes whose managed taint is PreferNoSchedule.
    pub(crate) avoided: NodeSet,
    destinations: NodeSet,
    /// The nodes with a released pod.
    pub(crate) surge_nodes: NodeSet,
    /// The assumed replacements that are scheduled only once an evicted pod is deleted, each with its node.
    pub(crate) late_replacements: Vec<(PodId, NodeId)>,
    undo_log: Vec<UndoEntry>,
    pod_changes: ChangeLog<PodChange>,
    /// The node of each change to `transient_loads`, and to `final_loads`.
    node_changes: [ChangeLog<u32>; 2],
}

impl<'c> Overlay<'c> {
    pub(crate) fn new(index: &'c ClusterSnapshot<'c>) -> Self {
        let node_count = index.node_count();
        let (mut loads, mut pods) = (vec![Load::default(); node_count], Vec::with_capacity(index.pod_ids().len()));
        for (id, pod) in index.pod_ids().map(|id| (id, index.pod(id))) {
            pods.push(PodState { is_active: pod.is_active(), is_finished: pod.is_finished(), ..PodState::default() });
            if let Some(node) = index.get_pod_node(id).filter(|_| !pod.is_finished()) {
                loads[node].add(pod, &pod.template, 1);
            }
        }
        // Past this many changes, a cache is faster to rebuild than to update.
        let log_capacity = 4 * node_count;
        let mut overlay = Self {
            index,
            pods,
            final_loads: loads.clone(),
            transient_loads: loads,
            assumed_pods: vec![Vec::new(); node_count],
            taints: vec![None; node_count],
            no_schedule_nodes: NodeSet::with_capacity(node_count),
            avoided: NodeSet::with_capacity(node_count),
            destinations: NodeSet::with_capacity(node_count),
            surge_nodes: NodeSet::with_capacity(node_count),
            late_replacements: Vec::new(),
            undo_log: Vec::new(),
            pod_changes: ChangeLog::new(log_capacity),
            node_changes: [(); 2].map(|()| ChangeLog::new(log_capacity)),
        };
        for node in 0..node_count {
            overlay.write_taint(node, index.node(node).managed_taint.as_ref().map(|taint| taint.purpose));
        }
        overlay
    }

    /// Evicts a pod that is not evicted yet, and assumes its replacement on `replacement_node`.
    pub fn evict(&mut self, pod: PodId, replacement_node: Option<NodeId>) {
        debug_assert!(!self.is_evicted(pod));
        let state = &mut self.pods[pod as usize];
        (state.is_evicted, state.replacement_node) = (true, replacement_node.map(|node| node as u32));
        self.shift_loads(pod, 1);
        if let Some(node) = replacement_node {
            self.assumed_pods[node].push(pod);
        }
        self.undo_log.push(UndoEntry::Eviction(pod));
    }

    /// Like [`Self::evict`], for a pod that keeps running until its replacement is available.
    pub fn release(&mut self, pod: PodId, replacement_node: Option<NodeId>) {
        self.evict(pod, replacement_node);
        if let Some(node) = self.index.get_pod_node(pod)
            && !self.surge_nodes.put(node)
        {
            self.undo_log.push(UndoEntry::Release(node));
        }
    }

    /// Records that the pod assumed on `node` is scheduled after the replacements that are created at once.
    pub fn add_late_replacement(&mut self, pod: PodId, node: NodeId) {
        self.late_replacements.push((pod, node));
        self.undo_log.push(UndoEntry::LateReplacement);
    }

    /// Replaces or removes the node's managed taint.
    pub fn set_taint(&mut self, node: NodeId, purpose: Option<TaintPurpose>) {
        self.undo_log.push(UndoEntry::Taint { node, previous: self.taints[node] });
        self.write_taint(node, purpose);
    }

    fn write_taint(&mut self, id: NodeId, purpose: Option<TaintPurpose>) {
        let (node, is_no_schedule) =
            (self.index.node(id), purpose.is_some_and(|purpose| purpose != TaintPurpose::Avoid));
        self.taints[id] = purpose;
        self.no_schedule_nodes.set(id, is_no_schedule);
        self.avoided.set(id, purpose == Some(TaintPurpose::Avoid));
        self.destinations.set(id, node.ready && !node.being_removed && !node.cordoned && !is_no_schedule);
    }

    /// Returns the purpose of the node's managed taint.
    pub fn get_taint(&self, node: NodeId) -> Option<TaintPurpose> {
        self.taints[node]
    }

    /// The nodes to which a pod may be moved on purpose.
    #[inline]
    pub fn destinations(&self) -> &NodeSet {
        &self.destinations
    }

    /// Returns the position to which `rollback_to` reverts.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.undo_log.len())
    }

    /// Reverts every eviction and taint change since `checkpoint`.
    pub fn rollback_to(&mut self, checkpoint: Checkpoint) {
        for entry in self.undo_log.split_off(checkpoint.0).into_iter().rev() {
            match entry {
                UndoEntry::Taint { node, previous } => self.write_taint(node, previous),
                UndoEntry::LateReplacement => _ = self.late_replacements.pop(),
                UndoEntry::Release(node) => self.surge_nodes.remove(node),
                UndoEntry::Eviction(pod) => {
                    self.shift_loads(pod, -1);
                    if let Some(node) = self.get_replacement_node(pod) {
                        self.assumed_pods[node].pop();
                    }
                    let state = &mut self.pods[pod as usize];
                    (state.is_evicted, state.replacement_node) = (false, None);
                }
            }
        }
    }

    fn shift_loads(&mut self, id: PodId, delta: i32) {
        let (pod, replacement_node) = (self.index.pod(id), self.get_replacement_node(id));
        self.pod_changes.push(PodChange { pod: id, replacement_node, delta });
        if let Some(node) = self.index.get_pod_node(id).filter(|_| !pod.is_finished()) {
            self.final_loads[node].add(pod, &pod.template, (-delta).into());
            self.node_changes[1].push(node as u32);
        }
        if let Some(node) = replacement_node {
            let template = self.index.get_replacement_template(id);
            self.transient_loads[node].add(pod, template, delta.into());
            self.final_loads[node].add(pod, template, delta.into());
            self.node_changes.iter_mut().for_each(|changes| changes.push(node as u32));
        }
    }

    /// Whether the pod is evicted in this overlay.
    #[inline]
    pub fn is_evicted(&self, pod: PodId) -> bool {
        self.pods[pod as usize].is_evicted
    }

    /// Returns the node on which an evicted pod's replacement is assumed.
    #[inline]
    pub fn get_replacement_node(&self, pod: PodId) -> Option<NodeId> {
        self.pods[pod as usize].replacement_node.map(|node| node as NodeId)
    }

    /// Returns the node of an active pod, or of its replacement if it is evicted.
    #[inline]
    pub fn get_final_node(&self, pod: PodId) -> Option<NodeId> {
        if self.is_evicted(pod) {
            self.get_replacement_node(pod)
        } else {
            self.index.get_pod_node(pod).filter(|_| self.is_live(pod))
        }
    }

    #[inline]
    pub(crate) fn is_live(&self, pod: PodId) -> bool {
        self.pods[pod as usize].is_active
    }

    #[inline]
    pub(crate) fn is_finished(&self, pod: PodId) -> bool {
        self.pods[pod as usize].is_finished
    }

    /// Returns what a node's pods request once the evicted ones are deleted and the replacements are bound.
    #[inline]
    pub fn get_final_requests(&self, node: NodeId) -> &Resources {
        &self.final_loads[node].requests
    }

    /// Returns the pods whose replacements are assumed on a node.
    pub fn get_assumed_pods(&self, node: NodeId) -> &[PodId] {
        &self.assumed_pods[node]
    }

    pub(crate) fn pod_changes(&self) -> &ChangeLog<PodChange> {
        &self.pod_changes
    }

    pub(crate) fn changes(&self, stage: TerminationStage) -> &ChangeLog<u32> {
        &self.node_changes[usize::from(stage == TerminationStage::AllDeleted)]
    }

    #[inline]
    pub(crate) fn load(&self, node: NodeId, stage: TerminationStage) -> &Load {
        if stage == TerminationStage::AllDeleted { &self.final_loads[node] } else { &self.transient_loads[node] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollback_reverts_evictions_and_taints() {
        let cluster = fixtures::random::generate_cluster(1, 8).build();
        let snapshot = ClusterSnapshot::new(&cluster, &[]);
        let describe = |overlay: &Overlay| {
            let Overlay { taints, no_schedule_nodes, avoided, destinations, final_loads, assumed_pods, .. } = overlay;
            format!("{taints:?} {no_schedule_nodes} {avoided} {destinations} {final_loads:?} {assumed_pods:?}")
        };
        let mut overlay = Overlay::new(&snapshot);
        overlay.set_taint(0, Some(TaintPurpose::Avoid));
        let (checkpoint, before) = (overlay.checkpoint(), describe(&overlay));

        overlay.set_taint(0, Some(TaintPurpose::Drain));
        overlay.evict(0, Some(1));
        overlay.set_taint(1, Some(TaintPurpose::ReserveCapacity));
        assert_ne!(describe(&overlay), before);
        overlay.rollback_to(checkpoint);

        assert_eq!(describe(&overlay), before);
    }
}
