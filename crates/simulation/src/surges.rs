//! The ends of simulated surges.

use crate::{
    moves::{Move, MoveResult},
    simulated_cluster::{SimulatedCluster, build_replacement_key},
};
use cluster::{Kind, NamespacedName, Pod};
use planner::MoveMethod;
use std::collections::BTreeMap;

/// The surges whose replacements exist, by the key of the released pod.
#[derive(Default)]
pub(crate) struct OpenSurges(BTreeMap<NamespacedName, Move>);

impl OpenSurges {
    /// Keeps a surge until it ends, and returns any other move.
    pub(crate) fn take_surge(&mut self, pod_move: Move) -> Option<Move> {
        match pod_move.eviction.method {
            MoveMethod::Evict => Some(pod_move),
            MoveMethod::Surge => self.0.insert(pod_move.eviction.pod.key.clone(), pod_move),
        }
    }

    /// Gives the replacement the name of the released pod. Returns None for a surge that was under way in the input.
    pub(crate) fn finish(&mut self, simulated: &mut SimulatedCluster, pod: &Pod) -> Option<Move> {
        let pod_move = self.remove_pods(simulated, pod)?;
        if let MoveResult::Placed(node) = &pod_move.result {
            simulated.recreate_pod(&pod_move.eviction.pod, Some(node));
        }
        Some(pod_move)
    }

    /// Like `finish`, but keeps the released pod.
    pub(crate) fn revert(&mut self, simulated: &mut SimulatedCluster, pod: &Pod) -> Option<Move> {
        let pod_move = self.remove_pods(simulated, pod)?;
        simulated.set_surge(&pod_move.eviction.pod, None);
        Some(Move { result: MoveResult::Reverted, ..pod_move })
    }

    fn remove_pods(&mut self, simulated: &mut SimulatedCluster, pod: &Pod) -> Option<Move> {
        simulated.cluster.remove(Kind::Pod, &pod.key);
        simulated.cluster.remove(Kind::Pod, &build_replacement_key(pod));
        self.0.remove(&pod.key)
    }
}
