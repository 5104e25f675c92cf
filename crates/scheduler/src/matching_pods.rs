//! The pods that one selector or affinity term matches, and how many of them each node has.

use crate::overlay::{Overlay, PodChange};
use cluster::{NodeId, PodId};
use std::{
    cell::{OnceCell, RefCell},
    ops::Deref,
};

/// Which pods count on their node. A replacement always counts on its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// Those that hold ports and affinities while the evicted pods terminate.
    Lingering,
    /// The same, once the evicted pods have gone.
    Remaining,
    /// Only those that are not terminating, which is how spread counts.
    Live,
}

/// A set of pods. With more pods than the cluster has nodes, it caches its counts and updates them incrementally.
#[derive(Default)]
pub struct MatchingPods {
    /// In order.
    pods: Vec<PodId>,
    cached_counts: OnceCell<Box<RefCell<[Counts; 3]>>>,
}

#[derive(Default)]
struct Counts {
    by_node: Vec<i32>,
    /// The position in the overlay's change log.
    cursor: Option<usize>,
}

impl Presence {
    /// Where a pod counts until it is evicted.
    #[inline]
    fn get_original_node(self, overlay: &Overlay, pod: PodId) -> Option<NodeId> {
        let counts = if self == Self::Live { overlay.is_live(pod) } else { !overlay.is_finished(pod) };
        overlay.index.get_pod_node(pod).filter(|_| counts)
    }

    /// Where a pod counts now, leaving its replacement aside.
    #[inline]
    pub(crate) fn node_of(self, overlay: &Overlay, pod: PodId) -> Option<NodeId> {
        self.get_original_node(overlay, pod).filter(|_| self == Self::Lingering || !overlay.is_evicted(pod))
    }
}

impl MatchingPods {
    /// Adds a pod, whose id must not be below the last one.
    pub fn push(&mut self, pod: PodId) {
        debug_assert!(self.pods.last().is_none_or(|&last| last <= pod));
        self.pods.push(pod);
    }

    /// Visits the number of active pods on each node after all evictions. A node may be visited several times.
    pub fn visit_final_counts(&self, overlay: &Overlay, visit: impl FnMut(NodeId, i32)) {
        self.count(overlay, Presence::Live, visit);
    }

    /// Like `visit_final_counts`, but subtracts `pod` with a negative count.
    pub fn visit_final_counts_except(&self, pod: PodId, overlay: &Overlay, mut visit: impl FnMut(NodeId, i32)) {
        self.visit_final_counts(overlay, &mut visit);
        if let Some(node) = overlay.get_final_node(pod) {
            visit(node, -self.listings_of(pod));
        }
    }

    #[inline]
    pub(crate) fn count(&self, overlay: &Overlay, presence: Presence, mut visit: impl FnMut(NodeId, i32)) {
        if self.pods.len() <= overlay.index.node_count() {
            return self.count_each(overlay, presence, visit);
        }
        let Counts { by_node, cursor } =
            &mut self.cached_counts.get_or_init(Box::default).borrow_mut()[presence as usize];
        if let Some(changes) = overlay.pod_changes().read_since(cursor) {
            for &PodChange { pod, replacement_node, delta } in changes {
                let delta = delta * self.listings_of(pod);
                if let Some(node) = presence.get_original_node(overlay, pod).filter(|_| presence != Presence::Lingering)
                {
                    by_node[node] -= delta;
                }
                if let Some(node) = replacement_node {
                    by_node[node] += delta;
                }
            }
        } else {
            *by_node = vec![0; overlay.index.node_count()];
            self.count_each(overlay, presence, |node, count| by_node[node] += count);
        }
        by_node.iter().enumerate().filter(|&(_, &count)| count > 0).for_each(|(node, &count)| visit(node, count));
    }

    #[inline]
    fn count_each(&self, overlay: &Overlay, presence: Presence, mut visit: impl FnMut(NodeId, i32)) {
        for &pod in &self.pods {
            if let Some(node) = presence.node_of(overlay, pod) {
                visit(node, 1);
            }
            if let Some(node) = overlay.get_replacement_node(pod) {
                visit(node, 1);
            }
        }
    }

    /// A pod that has the same term twice is listed twice.
    pub(crate) fn listings_of(&self, pod: PodId) -> i32 {
        let from = self.pods.partition_point(|&other| other < pod);
        self.pods[from..].iter().take_while(|&&other| other == pod).count() as i32
    }
}

impl From<Vec<PodId>> for MatchingPods {
    fn from(pods: Vec<PodId>) -> Self {
        debug_assert!(pods.is_sorted());
        Self { pods, cached_counts: OnceCell::new() }
    }
}

impl Deref for MatchingPods {
    type Target = [PodId];

    fn deref(&self) -> &[PodId] {
        &self.pods
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cluster::ClusterSnapshot;

    #[test]
    fn cached_counts_counts_follow_evictions_and_their_undoing() {
        let cluster = fixtures::random::generate_cluster(1, 20).build();
        let (index, mut rng) = (ClusterSnapshot::new(&cluster, &[]), fastrand::Rng::with_seed(1));
        let matching_pods =
            MatchingPods::from(index.pod_ids().flat_map(|pod| vec![pod; rng.usize(..3)]).collect::<Vec<_>>());
        assert!(matching_pods.len() > index.node_count());
        let mut overlay = Overlay::new(&index);
        for pod in index.pod_ids() {
            let mark = overlay.checkpoint();
            overlay.evict(pod, rng.choice(0..index.node_count()).filter(|_| pod % 7 > 0));
            let presence = rng.choice([Presence::Lingering, Presence::Remaining, Presence::Live]).unwrap();
            let (mut cached_counts, mut afresh) = (vec![0; index.node_count()], vec![0; index.node_count()]);
            matching_pods.count(&overlay, presence, |node, count| cached_counts[node] += count);
            matching_pods.count_each(&overlay, presence, |node, count| afresh[node] += count);
            assert_eq!(cached_counts, afresh);
            if rng.bool() {
                overlay.rollback_to(mark);
            }
        }
    }
}
