//! One pod or one node, traced through a plan.

use crate::{
    block_reason::BlockReason,
    builder::{DecisionTrace, PlanBuilder, rank_nodes},
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    input::{Disruptions, Input},
    plan::{Eviction, Hold, MoveMethod, Plan, StrategyRef},
    planning::{build_plan, run_strategies},
    profile::ResolvedProfile,
    protection::evaluate_protections,
    protection_kind::PodProtections,
    strategies::{StrategyInstance, StrategySet},
};
use cluster::{ClusterSnapshot, InternedString, NamespacedName, Node, Pod, PodId, Resources, TaintPurpose};
use policy::Profile;
use scheduler::Ranking;
use std::sync::Arc;

/// What a plan decides about one pod, and why.
pub struct PodExplanation {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The whole plan.
    pub plan: Plan,
    /// In the order in which the strategies run.
    pub verdicts: Vec<(StrategyRef, Verdict)>,
    /// By profile name.
    pub protections: Vec<(InternedString, PodProtections)>,
    /// As of when a strategy last proposed the pod, or else before any eviction. None if no pod would replace it.
    pub ranking: Option<Ranking>,
}

/// What one strategy does with a pod.
pub enum Verdict {
    /// It evicts the pod.
    Evicts(Eviction),
    /// It would evict the pod, but a check blocks that.
    Holds {
        /// The strategy's reason, if it got as far as giving one.
        proposal_reason: Option<String>,
        /// What blocks the eviction.
        block_reason: BlockReason,
    },
    /// It does not propose the pod, for this reason.
    Leaves(String),
}

/// Returns None if there is no such pod.
pub fn explain_pod(input: Input, key: &NamespacedName) -> Option<PodExplanation> {
    let (snapshot, disruptions) = (ClusterSnapshot::new(input.cluster, &[]), Disruptions::default());
    let (pod, context) = (snapshot.find_pod(key)?, PlanningContext::new(input, &snapshot, &disruptions));
    let (mut verdicts, mut protections, mut ranking) =
        (Vec::new(), Vec::new(), rank_nodes(&context, pod, MoveMethod::Evict));
    let plan = run_strategies(context, |builder, instance| {
        let StrategyScope { profile, origin } = &instance.scope;
        if protections.iter().all(|(name, _)| *name != profile.name) {
            protections.push((profile.name.clone(), evaluate_protections(builder.context(), profile, pod)));
        }
        let skip_reason = explain_skip(builder, instance, pod);
        builder.trace = Some(DecisionTrace { pod, proposal_reason: None, block_reason: None, ranking: None });
        instance.strategy.propose_commands(&instance.scope, builder);
        let Some(trace) = builder.trace.take() else { return };
        ranking = trace.ranking.or(ranking.take());
        let verdict =
            match (find_eviction(builder, pod).filter(|eviction| eviction.origin == *origin), trace.block_reason) {
                (Some(eviction), _) => Verdict::Evicts(eviction.clone()),
                (None, Some(block_reason)) => Verdict::Holds { proposal_reason: trace.proposal_reason, block_reason },
                (None, None) => Verdict::Leaves(skip_reason),
            };
        verdicts.push((origin.clone(), verdict));
    });
    Some(PodExplanation { pod: snapshot.pod(pod).clone(), plan, verdicts, protections, ranking })
}

fn find_eviction<'b>(builder: &'b PlanBuilder, pod: PodId) -> Option<&'b Eviction> {
    let (plan, key) = (builder.plan(), &builder.context().pod(pod).key);
    plan.evictions().chain(plan.dry_run_evictions()).find(|eviction| eviction.pod.key == *key)
}

fn explain_skip(builder: &PlanBuilder, StrategyInstance { scope, strategy }: &StrategyInstance, pod: PodId) -> String {
    let context = builder.context();
    match (find_eviction(builder, pod), context.snapshot.get_pod_node(pod)) {
        (Some(eviction), _) => format!("{} evicts it already", eviction.origin.strategy),
        _ if context.pod(pod).terminating => "it is terminating".to_owned(),
        _ if context.pod(pod).surge().is_some() => "it is released, and waits for its replacement".to_owned(),
        (_, None) => strategy.explain_pending_pod(context, pod).to_owned(),
        (_, Some(node)) if !scope.profile.nodes.contains(node) => {
            "its node is not ready, or does not match nodeSelector".to_owned()
        }
        (_, Some(node)) => strategy.explain_skip(scope, context, pod, node).unwrap_or_else(str::to_owned),
    }
}

/// What keeps one node from being drained.
pub struct NodeExplanation {
    /// The node.
    pub node: Arc<Node>,
    /// The sum of its pods' requests.
    pub requested: Resources,
    /// The whole plan.
    pub plan: Plan,
    /// How many pods a drain has to move.
    pub reschedulable_count: usize,
    /// Those that could not move, under the first profile's protections.
    pub blockers: Vec<Hold>,
}

/// Returns None if there is no such node.
pub fn explain_node(input: Input, name: &str) -> Option<NodeExplanation> {
    let node = input.cluster.nodes.get(&NamespacedName::cluster_scoped(name))?.clone();
    let (snapshot, disruptions) = (ClusterSnapshot::new(input.cluster, &[]), Disruptions::default());
    let (id, mut context) = (snapshot.find_node(&node.name)?, PlanningContext::new(input, &snapshot, &disruptions));
    let requested = context.overlay().get_final_requests(id).clone();
    let mut pods: Vec<_> = context.list_reschedulable_pods(id).collect();
    context.sort_largest_first(&mut pods);

    let remove_windows = |profile: &Profile| Profile { windows: Default::default(), ..profile.clone() };
    let configs: Vec<_> = input.policy.profiles.iter().map(remove_windows).chain([Profile::default()]).collect();
    let mut blockers = Vec::new();
    if let Some(profile) = configs.iter().find_map(|config| ResolvedProfile::new(&context, config, &mut Vec::new())) {
        context.scheduler.overlay.set_taint(id, Some(TaintPurpose::Drain));
        let scope =
            StrategyScope { origin: StrategyRef { profile: profile.name.clone(), strategy: "" }, profile: &profile };
        let no_strategies = StrategySet(Vec::new());
        let mut builder = PlanBuilder::new(context, &no_strategies, Plan::default(), false);
        for &pod in &pods {
            _ = builder.try_eviction(&scope, &EvictionCandidate::new_predicted_move(pod, String::new));
        }
        blockers = builder.finish().held;
    }
    Some(NodeExplanation { node, requested, plan: build_plan(input), reschedulable_count: pods.len(), blockers })
}
