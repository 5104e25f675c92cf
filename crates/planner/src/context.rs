//! What strategies read: the cluster with the commands planned so far.

use crate::{
    availability::Availability,
    input::{Disruptions, Input},
    surge_eligibility::SurgeEligibility,
};
use cluster::{
    ClusterSnapshot, InternedString, JobDisruption, NodeId, NodeSet, Pod, PodDisruptionBudget, PodId, Seconds,
    replacement,
};
use foldhash::HashMap;
use scheduler::{Overlay, SchedulerSimulator};
use std::{
    cell::{Cell, OnceCell},
    cmp::Reverse,
    sync::Arc,
};

/// How many nodes may be filtered, in one plan, only to add detail to block reasons.
const DETAIL_NODE_BUDGET: usize = 1_000_000;

pub(crate) struct PlanningContext<'c> {
    pub(crate) input: Input<'c>,
    pub(crate) snapshot: &'c ClusterSnapshot<'c>,
    pub(crate) disruptions: &'c Disruptions,
    pub(crate) scheduler: SchedulerSimulator<'c>,
    pub(crate) node_names: Arc<[InternedString]>,
    /// The pods whose surges are under way. The overlay counts them as evicted.
    pub(crate) released_pods: Vec<&'c Pod>,
    /// What is left of `DETAIL_NODE_BUDGET`.
    pub(crate) detail_node_budget: Cell<usize>,
    matching_pdbs: OnceCell<Vec<MatchingPdbs<'c>>>,
    active_counts_by_owner: OnceCell<HashMap<&'c InternedString, u64>>,
    availability: OnceCell<Availability<'c>>,
    surge_eligibility: OnceCell<SurgeEligibility<'c>>,
}

/// The PodDisruptionBudgets that select a pod.
#[derive(Clone, Copy)]
pub(crate) enum MatchingPdbs<'c> {
    None,
    One(&'c Arc<PodDisruptionBudget>),
    Several,
}

impl<'c> MatchingPdbs<'c> {
    pub(crate) fn get_single(self) -> Option<&'c Arc<PodDisruptionBudget>> {
        if let Self::One(pdb) = self { Some(pdb) } else { None }
    }
}

impl<'c> PlanningContext<'c> {
    pub(crate) fn new(input: Input<'c>, snapshot: &'c ClusterSnapshot<'c>, disruptions: &'c Disruptions) -> Self {
        let mut scheduler = SchedulerSimulator::new(snapshot, &input.policy.schedulers);
        for pod in &disruptions.evicted {
            // A release with no response is listed once more when its surge is finished.
            let is_pending = |&id: &PodId| snapshot.pod(id).uid == pod.uid && !scheduler.overlay.is_evicted(id);
            if let Some(id) = snapshot.find_pod(&pod.key).filter(is_pending) {
                scheduler.overlay.evict(id, None);
            }
        }
        for pod in
            disruptions.assumed_pods.iter().filter(|pod| replacement::is_created_after_deletion(input.cluster, pod))
        {
            if let Some((id, node)) = snapshot.find_pod(&pod.key).and_then(|id| Some((id, snapshot.get_pod_node(id)?)))
            {
                scheduler.overlay.add_late_replacement(id, node);
            }
        }
        let mut released_pods = Vec::new();
        for id in snapshot.pod_ids().filter(|&id| snapshot.pod(id).surge().is_some()) {
            if !scheduler.overlay.is_evicted(id) {
                scheduler.overlay.release(id, None);
                released_pods.push(&**snapshot.pod(id));
            }
        }
        Self {
            input,
            released_pods,
            surge_eligibility: OnceCell::new(),
            snapshot,
            disruptions,
            scheduler,
            node_names: input.cluster.nodes.iter().map(|node| node.name.clone()).collect(),
            detail_node_budget: Cell::new(DETAIL_NODE_BUDGET),
            matching_pdbs: OnceCell::new(),
            active_counts_by_owner: OnceCell::new(),
            availability: OnceCell::new(),
        }
    }

    #[inline]
    pub(crate) fn pod(&self, id: PodId) -> &'c Pod {
        self.snapshot.pod(id)
    }

    #[inline]
    pub(crate) fn overlay(&self) -> &Overlay<'c> {
        &self.scheduler.overlay
    }

    /// The nodes to which a pod may be moved on purpose.
    #[inline]
    pub(crate) fn destinations(&self) -> &NodeSet {
        self.scheduler.overlay.destinations()
    }

    /// Returns the pods of a node that are neither terminating nor planned to be evicted, finished ones included.
    pub(crate) fn list_staying_pods(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        self.snapshot.get_pods_on_node(node).iter().copied().filter(|&pod| self.is_staying(pod))
    }

    /// Returns the staying pods that a drain of the node has to move.
    pub(crate) fn list_reschedulable_pods(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        self.list_staying_pods(node)
            .filter(|&pod| !self.pod(pod).is_finished() && !self.pod(pod).is_daemon_set_or_static())
    }

    /// Large pods fit the fewest nodes, so they are scheduled first.
    pub(crate) fn sort_largest_first(&self, pods: &mut [PodId]) {
        pods.sort_by_key(|&pod| Reverse((self.pod(pod).template.requests.cpu, self.pod(pod).template.requests.memory)));
    }

    /// Whether the pod's preferred node affinity ranks `other` below its own node.
    pub(crate) fn prefers_own_node(&self, pod: PodId, other: NodeId) -> bool {
        let get_weight = |node| self.pod(pod).node_affinity().get_preference_weight(self.snapshot.node(node));
        self.snapshot.get_pod_node(pod).is_some_and(|own_node| get_weight(other) < get_weight(own_node))
    }

    /// Karpenter treats PreferNoSchedule on an existing node as NoSchedule, and could launch nodes to replace it.
    pub(crate) fn can_avoid(&self, node: NodeId) -> bool {
        self.overlay().get_taint(node).is_none()
            && self.snapshot.node(node).labels.iter().all(|(key, _)| *key != "karpenter.sh/nodepool")
    }

    #[inline]
    pub(crate) fn is_staying(&self, pod: PodId) -> bool {
        !self.overlay().is_evicted(pod) && !self.pod(pod).terminating
    }

    /// Whether no eviction of the pod is planned or under way.
    pub(crate) fn is_candidate(&self, pod: PodId) -> bool {
        self.is_staying(pod) && !self.disruptions.is_evicting_in_background(self.pod(pod))
    }

    /// Whether the replacement of `pod` is nominated to a node that the plan chooses.
    pub(crate) fn nominates(&self, pod: PodId) -> bool {
        let (Input { policy, cluster, .. }, pod) = (self.input, self.pod(pod));
        policy.nominates_destinations
            && !cluster.is_nomination_unavailable
            // Another scheduler may ignore nominations, and other controllers may pin or recreate their pods.
            && policy.schedulers.iter().any(|profile| profile.name == pod.template.scheduler && !profile.foreign_scores)
            && cluster.find_controller(pod).is_some_and(|controller| controller.template.node_name.is_none())
    }

    /// Returns the seconds since `time`, or 0 if it is in the future.
    pub(crate) fn get_age(&self, time: Seconds) -> u64 {
        self.input.now.saturating_sub(time).max(0) as u64
    }

    pub(crate) fn get_matching_pdbs(&self, pod: PodId) -> MatchingPdbs<'c> {
        let match_all = || {
            let mut matches = vec![MatchingPdbs::None; self.snapshot.pod_ids().len()];
            for pdb in self.input.cluster.pdbs.iter() {
                for pod in self.snapshot.select_pods(&pdb.key.namespace, &pdb.selector) {
                    let entry = &mut matches[pod as usize];
                    *entry = if matches!(entry, MatchingPdbs::None) {
                        MatchingPdbs::One(pdb)
                    } else {
                        MatchingPdbs::Several
                    };
                }
            }
            matches
        };
        self.matching_pdbs.get_or_init(match_all)[pod as usize]
    }

    /// Returns the availability of each workload before any planned eviction.
    pub(crate) fn get_availability(&self) -> &Availability<'c> {
        let get_pdb_key = |pod| Some(&self.get_matching_pdbs(pod).get_single()?.key);
        self.availability.get_or_init(|| Availability::new(self.input, self.snapshot, self.disruptions, get_pdb_key))
    }

    pub(crate) fn get_surge_eligibility(&self) -> &SurgeEligibility<'c> {
        self.surge_eligibility.get_or_init(|| SurgeEligibility::new(self.input.cluster))
    }

    /// Whether the pod's Job has a `podFailurePolicy` that ignores evictions.
    pub(crate) fn job_ignores_disruption(&self, pod: &Pod) -> bool {
        self.input.cluster.find_job(pod).is_some_and(|job| job.disruption == JobDisruption::Ignored)
    }

    pub(crate) fn count_active_pods(&self, owner_uid: &InternedString) -> u64 {
        let count_all = || {
            let mut counts = HashMap::default();
            for owner in
                self.input.cluster.pods.iter().filter(|pod| pod.is_active()).flat_map(|pod| &pod.template.owners)
            {
                *counts.entry(&owner.uid).or_default() += 1;
            }
            counts
        };
        self.active_counts_by_owner.get_or_init(count_all).get(owner_uid).copied().unwrap_or(0)
    }
}
