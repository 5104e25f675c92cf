//! Why a pod that a strategy proposed is not evicted.

use crate::{
    protection_kind::{PodProtection, PodProtections},
    surge_obstacle::SurgeObstacle,
};
use cluster::{
    InternedString, NamespacedName, Pod, PodDisruptionBudget, Seconds, duration, replacement::CreationObstacle,
};
use policy::WindowStatus;
use scheduler::{Hazard, UnschedulableReasons};
use std::{fmt, sync::Arc};

/// Why a pod is not evicted.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the message of each variant documents its fields")]
pub enum BlockReason {
    /// These DefaultEvictor protections apply to the pod.
    Protected(PodProtections),
    /// This eviction limit, with this value, is reached.
    Limit(Limit, u64),
    /// The scheduler would choose the pod's current node. `unschedulable_reasons` are the filter failures of the acceptable nodes.
    WouldReturn { node: InternedString, unschedulable_reasons: UnschedulableReasons },
    /// The scheduler would choose a node that is not acceptable.
    WouldNotHelp { node: InternedString, unschedulable_reasons: UnschedulableReasons },
    /// Another strategy would evict the replacement from the predicted node.
    WouldMoveAgain { node: InternedString, strategy: &'static str },
    /// The probability of an acceptable node is below `MIN_SUCCESS_PROBABILITY`.
    Unsure { percent: u8 },
    /// No other node passes the filters.
    FitsNoOtherNode(UnschedulableReasons),
    /// No acceptable node passes the filters.
    FitsNoHelpfulNode(UnschedulableReasons),
    /// The eviction could exceed the `backoffLimit` of the pod's Job.
    JobCouldFail,
    /// The pod's Job is not in the cache.
    JobUnknown,
    /// The pod's `restartPolicy` is not `Always`, so a move would discard its progress.
    RunsToCompletion,
    /// The pod is annotated `safe-to-evict: on-completion`.
    SafeToEvictOnCompletion,
    /// The pod is new, and is not Ready yet.
    Starting,
    /// None of the pod's owners is a controller.
    NoController,
    /// The pod is gang-scheduled.
    GangMember,
    /// Another pod on the same node uses this ReadWriteOnce PersistentVolumeClaim.
    SharedClaim(NamespacedName),
    /// The pod is the last available pod of its workload.
    LastReplica,
    /// An eviction is blocked for the first reason, and a surge by the obstacle.
    CannotSurge(Box<BlockReason>, SurgeObstacle),
    /// No replacement would be created or admitted.
    NotReplaced(CreationObstacle),
    /// The pod's StatefulSet would create the replacement from another revision.
    WouldUpgrade,
    /// Scheduling the replacement could do this harm.
    Hazard(Hazard),
    /// This PodDisruptionBudget allows no eviction.
    PodDisruptionBudget(Arc<PodDisruptionBudget>),
    /// The API server evicts no pod that several PodDisruptionBudgets select.
    SeveralBudgets,
    /// `maxUnavailablePerWorkload` is reached.
    Unavailable { pods: u32, limit: u32 },
    /// The eviction belongs to a later wave, and `replacementTimeout` is 0s.
    LaterWave,
    /// The pod's workload is in backoff for `left` more seconds.
    BackingOff { left: Seconds },
    /// All moves are in backoff for `left` more seconds.
    MovesPaused { left: Seconds },
    /// Most of the recent replacements failed, so the circuit breaker is open for `left` more seconds.
    CircuitBreakerOpen { left: Seconds },
    /// The node cannot be drained, because this other pod is blocked for this reason.
    NodeStaysInUse(Arc<(Arc<Pod>, BlockReason)>),
    /// Draining the pod's node would violate this minimum.
    NodeMinimum(Arc<str>),
    /// `maxNodesToProcess` is reached.
    NodeLimitReached,
    /// The metrics API has no sample for the pod.
    NoUsage,
    /// The maintenance windows are closed.
    OutsideWindow(WindowStatus),
}

/// A limit on the evictions of one cycle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// `maxNoOfPodsToEvictTotal`.
    Total,
    /// `maxNoOfPodsToEvictPerNode`.
    Node,
    /// `maxNoOfPodsToEvictPerNamespace`.
    Namespace,
    /// LowNodeUtilization's `evictionLimits.node`.
    StrategyPerNode,
}

impl BlockReason {
    /// Returns a stable identifier from a fixed set, for scripts and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Protected(_) => "protected",
            Self::Limit(..) => "limit",
            Self::WouldReturn { .. } => "would-return",
            Self::WouldNotHelp { .. } => "would-not-help",
            Self::WouldMoveAgain { .. } => "would-move-again",
            Self::Unsure { .. } => "unsure",
            Self::FitsNoOtherNode(_) | Self::FitsNoHelpfulNode(_) => "no-fit",
            Self::JobCouldFail | Self::JobUnknown => "job",
            Self::RunsToCompletion | Self::SafeToEvictOnCompletion => "run-to-completion",
            Self::Starting => "starting",
            Self::NoController => "no-controller",
            Self::GangMember => "gang",
            Self::SharedClaim(_) => "shared-volume",
            Self::LastReplica => "last-replica",
            Self::CannotSurge(reason, _) => reason.code(),
            Self::NotReplaced(_) => "not-replaced",
            Self::WouldUpgrade => "would-upgrade",
            Self::Hazard(Hazard::NodeNotReady(_) | Hazard::MissingCsiDriver(..)) => "would-not-start",
            Self::Hazard(Hazard::Preemption(_)) => "would-preempt",
            Self::Hazard(Hazard::PendingPod(_) | Hazard::Displacement(_)) => "contested",
            Self::PodDisruptionBudget(_) | Self::SeveralBudgets => "budget",
            Self::Unavailable { .. } | Self::LaterWave => "pacing",
            Self::BackingOff { .. } | Self::MovesPaused { .. } | Self::CircuitBreakerOpen { .. } => "back-off",
            Self::NodeStaysInUse(_) | Self::NodeMinimum(_) => "node-stays-in-use",
            Self::NodeLimitReached => "not-its-turn",
            Self::NoUsage => "no-usage",
            Self::OutsideWindow(_) => "outside-window",
        }
    }

    /// Returns the change of a setting that would let the pod move, if there is one.
    pub fn describe_remedy(&self) -> Option<String> {
        Some(
            match self {
                Self::Protected(protections) => {
                    return Some(
                        protections.iter().map(PodProtection::lifted_by).collect::<Option<Vec<_>>>()?.join(", and "),
                    );
                }
                Self::LastReplica => "add a replica, or set allowDowntime",
                Self::CannotSurge(reason, _) => return reason.describe_remedy(),
                Self::PodDisruptionBudget(_) => "relax its PodDisruptionBudget",
                Self::Unavailable { .. } => "raise maxUnavailablePerWorkload",
                Self::RunsToCompletion
                | Self::SafeToEvictOnCompletion
                | Self::NoController
                | Self::GangMember
                | Self::SharedClaim(_) => "annotate it with descheduler.alpha.kubernetes.io/evict",
                Self::JobCouldFail => "ignore DisruptionTarget in its Job's podFailurePolicy",
                Self::OutsideWindow(_) => "widen maintenanceWindows",
                _ => return None,
            }
            .to_owned(),
        )
    }

    /// Returns how long a backoff still blocks the pod.
    pub fn get_backoff_time_left(&self) -> Option<Seconds> {
        match self {
            Self::BackingOff { left } | Self::MovesPaused { left } | Self::CircuitBreakerOpen { left } => Some(*left),
            _ => None,
        }
    }

    /// Whether only the scheduler's choice of a node blocks the move.
    pub(crate) fn is_about_destination(&self) -> bool {
        matches!(self, Self::WouldReturn { .. } | Self::WouldNotHelp { .. } | Self::Unsure { .. })
    }

    /// Whether every other pod on the same node would be blocked too.
    pub(crate) fn blocks_node(&self) -> bool {
        matches!(
            self,
            Self::Limit(Limit::Total | Limit::Node | Limit::StrategyPerNode, _)
                | Self::MovesPaused { .. }
                | Self::OutsideWindow(_)
        )
    }
}

impl fmt::Display for BlockReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let format_unschedulable_reasons =
            |unschedulable_reasons: &UnschedulableReasons| match unschedulable_reasons.0.len() {
                0 => String::new(),
                _ => format!("; of the nodes that would help, {unschedulable_reasons}"),
            };
        match self {
            Self::Protected(protections) => write!(f, "protected: {protections}"),
            Self::Limit(limit, count) => {
                let key = match limit {
                    Limit::Total => "maxNoOfPodsToEvictTotal",
                    Limit::Node => "maxNoOfPodsToEvictPerNode",
                    Limit::Namespace => "maxNoOfPodsToEvictPerNamespace",
                    Limit::StrategyPerNode => "evictionLimits.node",
                };
                write!(f, "{key} ({count}) is reached")
            }
            Self::WouldReturn { node, unschedulable_reasons } => {
                write!(f, "would return to {node}{}", format_unschedulable_reasons(unschedulable_reasons))
            }
            Self::WouldNotHelp { node, unschedulable_reasons } => {
                write!(
                    f,
                    "would land on {node}, which would not help{}",
                    format_unschedulable_reasons(unschedulable_reasons)
                )
            }
            Self::WouldMoveAgain { node, strategy } => {
                write!(f, "would land on {node}, where {strategy} would move it again")
            }
            Self::Unsure { percent } => write!(f, "has only a {percent}% chance of landing where it would help"),
            Self::FitsNoOtherNode(unschedulable_reasons) if unschedulable_reasons.0.is_empty() => {
                write!(f, "fits no other node: none is ready to take pods")
            }
            Self::FitsNoOtherNode(unschedulable_reasons) => write!(f, "fits no other node: {unschedulable_reasons}"),
            Self::FitsNoHelpfulNode(unschedulable_reasons) if unschedulable_reasons.0.is_empty() => {
                write!(f, "no node would be a better destination")
            }
            Self::FitsNoHelpfulNode(unschedulable_reasons) => {
                write!(f, "fits no node that would help: {unschedulable_reasons}")
            }
            Self::JobCouldFail => write!(
                f,
                "an eviction could fail its Job: raise backoffLimit, or ignore DisruptionTarget in podFailurePolicy"
            ),
            Self::JobUnknown => write!(f, "an eviction could fail its Job, which could not be read"),
            Self::RunsToCompletion => write!(f, "its restartPolicy is not Always, so a move would lose its work"),
            Self::SafeToEvictOnCompletion => write!(f, "it is marked safe-to-evict: on-completion, and still runs"),
            Self::Starting => write!(f, "it is still starting"),
            Self::NoController => write!(f, "none of its owners is a controller, so nothing would replace it"),
            Self::GangMember => write!(f, "it belongs to a gang, whose other pods would stop or restart"),
            Self::SharedClaim(claim) => {
                write!(
                    f,
                    "another pod on its node uses the PersistentVolumeClaim {claim}, which may attach to only one node"
                )
            }
            Self::LastReplica => {
                write!(f, "its workload would have no available pod: add a replica, or set allowDowntime")
            }
            Self::CannotSurge(reason, obstacle) => write!(f, "{reason}; for a surge, {obstacle}"),
            Self::NotReplaced(obstacle) => write!(f, "no replacement would be created: {obstacle}"),
            Self::WouldUpgrade => {
                write!(f, "its StatefulSet would replace it from another revision, or has not observed its spec")
            }
            Self::Hazard(hazard) => write!(f, "{hazard}"),
            Self::PodDisruptionBudget(pdb) => {
                write!(f, "the PodDisruptionBudget {} allows no eviction now", pdb.key)
            }
            Self::SeveralBudgets => write!(f, "several PodDisruptionBudgets cover it, so the API server would refuse"),
            Self::Unavailable { pods, limit } => {
                write!(f, "its workload has {pods} unavailable, and maxUnavailablePerWorkload allows {limit}")
            }
            Self::LaterWave => write!(f, "must wait for other replacements, and replacementTimeout is 0s"),
            Self::BackingOff { left } => {
                write!(f, "its workload's last move failed, so moves wait another {}", duration::format_rounded(*left))
            }
            Self::MovesPaused { left } => write!(
                f,
                "many replacements were not scheduled as predicted, so all moves wait another {}",
                duration::format_rounded(*left)
            ),
            Self::CircuitBreakerOpen { left } => write!(
                f,
                "most recent replacements failed, so the circuit breaker is open for another {}",
                duration::format_rounded(*left)
            ),
            Self::NodeStaysInUse(blocker) => write!(f, "its node cannot be drained ({}: {})", blocker.0.key, blocker.1),
            Self::NodeMinimum(minimum) => write!(f, "its node is needed for {minimum}"),
            Self::NodeLimitReached => write!(f, "maxNodesToProcess leaves its node for a later cycle"),
            Self::NoUsage => write!(f, "its usage was not measured"),
            Self::OutsideWindow(WindowStatus::At(time)) => {
                write!(f, "outside the maintenance windows, and the next opens at {time}")
            }
            Self::OutsideWindow(_) => write!(f, "outside the maintenance windows, which never open"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_keep_their_spelling() {
        let cluster = fixtures::ClusterBuilder::new().pod("web", fixtures::cpu("1"), "a").pdb("web", 0).build();
        let (pod, pdb) = (cluster.pods.iter().next().unwrap(), cluster.pdbs.iter().next().unwrap());
        let (node, unschedulable_reasons) = (InternedString::default, UnschedulableReasons::default);
        for (reason, expected) in [
            (BlockReason::Protected(PodProtections::default()), "protected"),
            (BlockReason::Limit(Limit::Total, 1), "limit"),
            (BlockReason::WouldReturn { node: node(), unschedulable_reasons: unschedulable_reasons() }, "would-return"),
            (
                BlockReason::WouldNotHelp { node: node(), unschedulable_reasons: unschedulable_reasons() },
                "would-not-help",
            ),
            (BlockReason::WouldMoveAgain { node: node(), strategy: "" }, "would-move-again"),
            (BlockReason::Unsure { percent: 50 }, "unsure"),
            (BlockReason::FitsNoOtherNode(unschedulable_reasons()), "no-fit"),
            (BlockReason::JobCouldFail, "job"),
            (BlockReason::RunsToCompletion, "run-to-completion"),
            (BlockReason::Starting, "starting"),
            (BlockReason::NoController, "no-controller"),
            (BlockReason::GangMember, "gang"),
            (BlockReason::SharedClaim(pod.key.clone()), "shared-volume"),
            (BlockReason::LastReplica, "last-replica"),
            (BlockReason::PodDisruptionBudget(pdb.clone()), "budget"),
            (BlockReason::LaterWave, "pacing"),
            (BlockReason::BackingOff { left: 1 }, "back-off"),
            (BlockReason::NodeStaysInUse(Arc::new((pod.clone(), BlockReason::NoUsage))), "node-stays-in-use"),
            (BlockReason::NodeLimitReached, "not-its-turn"),
            (BlockReason::NotReplaced(CreationObstacle::ReplicaFailure), "not-replaced"),
            (BlockReason::WouldUpgrade, "would-upgrade"),
            (BlockReason::Hazard(Hazard::NodeNotReady(node())), "would-not-start"),
            (BlockReason::Hazard(Hazard::Preemption(node())), "would-preempt"),
            (BlockReason::Hazard(Hazard::PendingPod(pod.key.clone())), "contested"),
            (BlockReason::NoUsage, "no-usage"),
            (BlockReason::OutsideWindow(WindowStatus::Now), "outside-window"),
        ] {
            assert_eq!(reason.code(), expected);
        }
    }
}
