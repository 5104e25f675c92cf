//! The planner's result: a list of commands.

use crate::block_reason::BlockReason;
use cluster::{
    InternedString, NamespacedName, NodeSet, Pod, PodDisruptionBudget, Seconds, Surge, TaintPurpose,
    TopologySpreadConstraint, replacement,
};
use policy::WindowStatus;
use std::{fmt, sync::Arc};

/// The name of the strategy of `descheduler drain`.
pub(crate) const DRAIN_STRATEGY: &str = "Drain";

/// What one cycle is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Taints of earlier cycles that are due. The commands rely on their removal.
    pub taint_removals: Vec<TaintRemoval>,
    /// In planning order. Each may rely on those before it.
    pub commands: Vec<Command>,
    /// What the profiles with `dryRun` would do after `commands`.
    pub dry_run_commands: Vec<Command>,
    /// The pods that a strategy proposed and a check rejected, in name order, each with its first reason.
    pub held: Vec<Hold>,
    /// What the operator should know.
    pub warnings: Vec<Warning>,
    /// How each utilization strategy classified the nodes.
    pub classes: Vec<NodeClasses>,
    /// The nodes in use that ConsolidateNodes does not drain.
    pub kept_nodes: Vec<KeptNode>,
}

impl Plan {
    /// The evictions of `commands`, in order.
    pub fn evictions(&self) -> impl DoubleEndedIterator<Item = &Eviction> + Clone {
        self.commands.iter().flat_map(|command| &command.evictions)
    }

    /// The evictions of `dry_run_commands`, in order.
    pub fn dry_run_evictions(&self) -> impl Iterator<Item = &Eviction> + Clone {
        self.dry_run_commands.iter().flat_map(|command| &command.evictions)
    }

    /// The taints of `commands`, at most one for each node.
    pub fn taint_additions(&self) -> impl Iterator<Item = &TaintAddition> + Clone {
        self.commands.iter().flat_map(|command| &command.taints)
    }

    /// Drops the evictions and holds of other pods, for display.
    pub fn retain_pods(&mut self, is_retained: impl Fn(&Pod) -> bool) {
        for command in self.commands.iter_mut().chain(&mut self.dry_run_commands) {
            command.evictions.retain(|eviction| is_retained(&eviction.pod));
        }
        self.held.retain(|hold| is_retained(&hold.pod));
    }
}

/// Evictions of one strategy, with the taints that they need.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    /// The strategy that proposed it, and that validates it.
    pub origin: StrategyRef,
    /// In order.
    pub evictions: Vec<Eviction>,
    /// They are added before the first eviction.
    pub taints: Vec<TaintAddition>,
    /// Whether one eviction is of use without the others.
    pub atomicity: Atomicity,
}

/// How the evictions of a command depend on each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomicity {
    /// Each is validated and sent on its own.
    Independent,
    /// They are sent in order, and only while all that remain are valid.
    AllOrNothing,
}

/// A strategy of one profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StrategyRef {
    /// The profile's name.
    pub profile: InternedString,
    /// The plugin's name.
    pub strategy: &'static str,
}

impl StrategyRef {
    /// Resolves the names that a surge has stored. A strategy of a later release is named `Unknown`.
    pub fn from_surge(surge: &Surge) -> Self {
        let mut names = policy::STRATEGIES.iter().map(|&(name, _)| name).chain([DRAIN_STRATEGY]);
        let strategy = names.find(|&name| name == surge.strategy).unwrap_or("Unknown");
        Self { profile: surge.profile.as_str().into(), strategy }
    }
}

/// A managed taint to add.
#[derive(Clone, Debug, PartialEq)]
pub struct TaintAddition {
    /// The node's name.
    pub node: InternedString,
    /// It determines the effect, and when the taint is due for removal.
    pub purpose: TaintPurpose,
    /// The expiry.
    pub until: Seconds,
    /// The pending pod for which capacity is reserved.
    pub beneficiary: Option<NamespacedName>,
}

/// A managed taint to remove.
#[derive(Clone, Debug, PartialEq)]
pub struct TaintRemoval {
    /// The node's name.
    pub node: InternedString,
    /// Why it is due.
    pub cause: RemovalCause,
}

/// Why a managed taint is due for removal.
#[derive(Clone, Debug, PartialEq)]
pub enum RemovalCause {
    /// Its expiry has passed.
    Expired,
    /// It was meant for one cycle only.
    CycleEnded,
    /// Its node still has pods.
    NotDrained,
    /// This unschedulable pod would fit its node.
    CapacityNeeded(NamespacedName),
}

impl fmt::Display for RemovalCause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Expired => write!(f, "it has expired"),
            Self::CycleEnded => write!(f, "its cycle is over"),
            Self::NotDrained => write!(f, "the node was not drained"),
            Self::CapacityNeeded(pod) => write!(f, "{pod} needs that capacity"),
        }
    }
}

/// What an eviction is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EvictionIntent {
    /// A new pod, on any node.
    Restart,
    /// The pod violates a rule on its node.
    Leave,
    /// Another node would be better.
    Move,
}

impl EvictionIntent {
    /// Whether an eviction with this intent leads to a new pod.
    pub fn expects_replacement(self, pod: &Pod) -> bool {
        replacement::is_created(pod, self == Self::Leave)
    }
}

/// The order in which a pod and its replacement start and stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoveMethod {
    /// The pod is evicted, and then replaced.
    Evict,
    /// The pod is released from its ReplicaSet, and evicted once its replacement is available.
    Surge,
}

impl MoveMethod {
    /// Whether `pod` keeps running until its replacement does, as it also does during a live migration.
    pub fn overlaps_replacement(self, pod: &Pod) -> bool {
        self == Self::Surge || pod.template.flags.evicts_in_background
    }

    /// Returns the stable name that reports, logs and metrics show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Evict => "evict",
            Self::Surge => "surge",
        }
    }
}

/// One pod to evict.
#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    /// The pod, as it was cached.
    pub pod: Arc<Pod>,
    /// The strategy of its command.
    pub origin: StrategyRef,
    /// The strategy's reason, for people.
    pub reason: String,
    /// What it is for.
    pub intent: EvictionIntent,
    /// How it is carried out.
    pub method: MoveMethod,
    /// None without the landing check, or if no replacement is expected on any node.
    pub destination: Option<Destination>,
    /// From 1. A workload's wave starts when the replacements of its last wave are available.
    pub wave: u32,
    /// How many pods its workload should have.
    pub workload_size: u32,
    /// `workload_size` is counted from pods, so it must be recorded before this Ready pod is evicted.
    pub is_workload_size_inferred: bool,
    /// It leaves the workload with no available pod.
    pub causes_downtime: bool,
    /// It is allowed only if a webhook turns it into a live migration.
    pub requires_migration: bool,
    /// The policy accepts that the replacement waits for a new node.
    pub may_stay_pending: bool,
    /// The pod that keeps the workload available. Validation sets it for the first wave.
    pub available_peer: Option<Arc<Pod>>,
    /// The PodDisruptionBudget that selects the pod.
    pub pdb: Option<Arc<PodDisruptionBudget>>,
    /// The constraint whose skew it reduces.
    pub spread_constraint: Option<Arc<TopologySpreadConstraint>>,
}

impl Eviction {
    /// Returns an eviction that ends a surge, to be sent only while `peer` is available.
    pub fn for_surge(pod: Arc<Pod>, peer: Arc<Pod>, origin: StrategyRef, reason: String) -> Self {
        Self {
            pod,
            origin,
            reason,
            intent: EvictionIntent::Move,
            method: MoveMethod::Surge,
            destination: None,
            wave: 1,
            workload_size: 1,
            is_workload_size_inferred: false,
            causes_downtime: false,
            requires_migration: false,
            may_stay_pending: false,
            available_peer: Some(peer),
            pdb: None,
            spread_constraint: None,
        }
    }
}

/// Where a replacement is predicted to be scheduled.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// The most probable of the acceptable nodes.
    pub node: InternedString,
    /// None if the scheduler's scores are unknown.
    pub probabilities: Option<Probabilities>,
    /// The replacement is to be nominated to `node`.
    pub is_nominated: bool,
    /// Validation sets it for the first wave.
    pub expectation: Option<Arc<Expectation>>,
}

/// The probabilities of a prediction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probabilities {
    /// That the scheduler chooses the destination.
    pub of_destination: f64,
    /// That it chooses any acceptable node.
    pub of_success: f64,
}

/// The prediction for each node, against which the real placement is judged.
#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub(crate) node_names: Arc<[InternedString]>,
    pub(crate) likely_nodes: NodeSet,
    pub(crate) acceptable_nodes: NodeSet,
}

impl Expectation {
    /// Whether `node` had a probability that is not negligible.
    pub fn was_likely(&self, node: &InternedString) -> bool {
        self.node_names.binary_search(node).is_ok_and(|id| self.likely_nodes.contains(id))
    }

    /// Whether `node` serves the strategy. One that has joined since counts as acceptable.
    pub fn is_acceptable(&self, node: &InternedString) -> bool {
        self.node_names.binary_search(node).ok().is_none_or(|id| self.acceptable_nodes.contains(id))
    }
}

/// A pod that a strategy proposed and that stays.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The first strategy that proposed it.
    pub origin: StrategyRef,
    /// Why it stays.
    pub reason: BlockReason,
}

/// A node that a consolidation leaves in use.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptNode {
    /// The node's name.
    pub node: InternedString,
    /// Why it stays, for people. It names the setting that applies, if any.
    pub cause: &'static str,
    /// The pods that cannot move.
    pub blockers: Vec<(Arc<Pod>, BlockReason)>,
}

/// How a utilization strategy classified the nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeClasses {
    /// The strategy.
    pub origin: StrategyRef,
    /// Node names, in order.
    pub underutilized: Vec<InternedString>,
    /// Node names, in order.
    pub overutilized: Vec<InternedString>,
    /// How many measured nodes are neither.
    pub other_count: usize,
}

/// Something that keeps a profile or a strategy from working.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the message of each variant documents its fields")]
pub enum Warning {
    /// No ready node matches the profile's `nodeSelector`.
    NoNodes { profile: InternedString },
    /// The profile's maintenance windows are closed.
    OutsideWindow { profile: InternedString, status: WindowStatus },
    /// No set of moves would let a pending pod fit.
    NoCapacityFor { pod: NamespacedName, cause: String },
    /// The search ended before it reached this many pending pods.
    PendingPodsNotSearched { count: usize },
    /// No namespace matches the profile's `namespaceLabelSelector`.
    NoNamespaceMatches { profile: InternedString },
    /// The PriorityClass of the profile's `priorityThreshold` does not exist.
    NoPriorityClass { profile: InternedString, class: String },
    /// HighNodeUtilization without `schedulerConfig` affects the predictions of other strategies.
    AssumedMostAllocated,
    /// These nodes have no valid usage sample.
    NoUsage { origin: StrategyRef, nodes: Vec<InternedString> },
}

impl Warning {
    /// Whether it disables a whole profile.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::NoNamespaceMatches { .. } | Self::NoPriorityClass { .. })
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoNodes { profile } => {
                write!(f, "profile {profile} evicts nothing: no ready node matches its nodeSelector")
            }
            Self::OutsideWindow { profile, status } => {
                write!(f, "profile {profile} evicts nothing: it is {}", BlockReason::OutsideWindow(*status))
            }
            Self::AssumedMostAllocated => write!(
                f,
                "HighNodeUtilization is enabled, so every strategy assumes that the scheduler scores by MostAllocated: set schedulerConfig to state its configuration"
            ),
            Self::NoCapacityFor { pod, cause } => write!(f, "no capacity can be freed for {pod}: {cause}"),
            Self::PendingPodsNotSearched { count } => {
                write!(f, "the search limit leaves {count} pending pods for a later cycle")
            }
            Self::NoNamespaceMatches { profile } => {
                write!(f, "profile {profile} evicts nothing: its namespaceLabelSelector matches no namespace")
            }
            Self::NoPriorityClass { profile, class } => {
                write!(
                    f,
                    "profile {profile} evicts nothing: the PriorityClass {class} in its priorityThreshold is missing"
                )
            }
            Self::NoUsage { origin: StrategyRef { profile, strategy }, nodes } => {
                let named: Vec<&str> = nodes.iter().take(5).map(|node| &**node).collect();
                let more = if nodes.len() > named.len() {
                    format!(" and {} more", nodes.len() - named.len())
                } else {
                    String::new()
                };
                let named = named.join(", ");
                write!(
                    f,
                    "{strategy} of profile {profile} skips nodes whose usage is missing, stale or out of range: {named}{more}"
                )
            }
        }
    }
}
