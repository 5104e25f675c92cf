//! ConsolidateNodes.
//!
//! The strategy first searches for the whole set of nodes that can be removed. The default scheduler prefers the emptiest
//! nodes, which are the next to be drained, so without nomination those are tainted PreferNoSchedule while it drains the
//! first.

use super::{
    classes::{Classes, ResourceThresholds},
    drain_order::OrderSearch,
    node_minimums::NodeMinimums,
    packing_problem::build_problem,
    packing_search::{MAX_STEP_COUNT, search_packing},
    usage_provider::UsageProvider,
};
use crate::{
    block_reason::BlockReason,
    builder::{PlanBuilder, Rejection},
    candidate::{CommandProposal, EvictionCandidate, StrategyScope, TaintRequest},
    context::PlanningContext,
    plan::{RemovalCause, Warning},
    strategies::filters::{FilterResult, require},
    strategy::{PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, NodeSet, PodId, Resources, Seconds, TaintPurpose};
use foldhash::HashMap;
use policy::args;
use std::cmp::Reverse;

/// Each PreferNoSchedule taint costs two writes, so a cycle adds at most this many, plus some for each drained node.
const MAX_AVOIDED_COUNT: usize = 100;
const AVOIDED_COUNT_PER_DRAIN: usize = 4;
/// At most this many of the nodes that the search keeps are tried on their own, or get a reason.
const MAX_KEPT_COUNT: usize = 200;

/// The result of the search.
#[derive(Default)]
struct Selection {
    /// In the order of draining.
    removable: Vec<NodeId>,
    destinations: HashMap<PodId, NodeId>,
}

struct Consolidate<'s> {
    args: &'s args::Consolidation,
    usage_provider: UsageProvider,
    low: ResourceThresholds,
    target: ResourceThresholds,
}

impl StrategyFactory for args::Consolidation {
    fn create<'s>(
        &'s self,
        scope: &StrategyScope,
        _: &PlanningContext,
        _: &mut Vec<Warning>,
    ) -> Box<dyn Strategy + 's> {
        Box::new(Consolidate {
            args: self,
            usage_provider: UsageProvider::from_requests(scope),
            low: ResourceThresholds::from_absolute(&self.thresholds()),
            target: ResourceThresholds::from_absolute(&self.target_thresholds),
        })
    }
}

impl Strategy for Consolidate<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let (context, provider) = (builder.context(), &self.usage_provider);
        let eligible = self.low.select_applicable_nodes(provider, context, &provider.nodes);
        let classes = Classes::new(context, provider, &eligible, [&self.low, &ResourceThresholds::default()]);
        builder.add_node_classes(classes.build_report(scope, builder.context()));
        // After an interrupted run, the cluster gets one cycle to stabilize.
        if builder.plan().taint_removals.iter().any(|removal| removal.cause != RemovalCause::Expired) {
            return;
        }

        let context = builder.context();
        let mut candidates = self.low.rank_nodes(provider, context, &classes.under);
        candidates.retain(|&node| self.filter_node(context, node).is_ok() && is_in_use(context, node));
        candidates.sort_by_cached_key(|&node| context.list_reschedulable_pods(node).count());
        let node_limit = self.args.get_node_limit(candidates.len());
        let all_candidates = context.snapshot.build_node_set(candidates.iter().copied());
        for node in provider.nodes.difference(&all_candidates) {
            if is_in_use(builder.context(), node) {
                let cause = self.filter_node(builder.context(), node).err().unwrap_or("its node is above `thresholds`");
                builder.add_kept_node(node, cause, Vec::new());
            }
        }
        candidates.retain(|&node| check_pods(scope, builder, node));

        let context = builder.context();
        let stays = |&node: &NodeId| is_in_use(context, node) || context.snapshot.node(node).is_scale_down_disabled;
        let nodes_in_use =
            context.snapshot.build_node_set(provider.nodes.intersection(context.destinations()).filter(stays));
        let minimums = NodeMinimums::new(context, self.args, &nodes_in_use);
        let start_time = self.find_start_time(context);
        let has_replacement = |node| {
            !context.overlay().get_assumed_pods(node).is_empty()
                || start_time.is_some_and(|time| {
                    context.list_reschedulable_pods(node).any(|pod| context.pod(pod).created > time)
                })
        };
        let unchanged: Vec<_> = candidates.iter().copied().filter(|&node| !has_replacement(node)).collect();
        let mut selection =
            builder.simulate(|context| self.select_nodes(context, &unchanged, &nodes_in_use, &minimums, node_limit));
        let mut drained = builder.context().snapshot.build_node_set(selection.removable.iter().copied());
        let mut result = builder.try_transaction(|builder| self.drain_nodes(scope, builder, &selection, node_limit));
        if result.is_err() {
            drained.clear();
        }

        // The search only approximates the filters and ignores the scores, so another node may do where its choice fails.
        for node in unchanged.into_iter().filter(|&node| !drained.contains(node)).take(MAX_KEPT_COUNT) {
            let pods: Vec<_> = builder.context().list_reschedulable_pods(node).collect();
            if let Some(minimum) = minimums.find_violation(&drained, node) {
                pods.iter().for_each(|&pod| _ = builder.hold(scope, pod, BlockReason::NodeMinimum(minimum.clone())));
            } else if result.is_err() {
                selection = Selection { removable: vec![node], ..Selection::default() };
                result = builder.try_transaction(|builder| self.drain_nodes(scope, builder, &selection, 1));
            }
        }
        for node in candidates {
            let cause = match drained.contains(node) {
                _ if builder.context().overlay().get_taint(node) == Some(TaintPurpose::Drain) => continue,
                true => "its node is left for a later cycle, as under `maxNodesToProcess`",
                false if minimums.find_violation(&drained, node).is_some() => {
                    "its node is needed for a minimum of its zone or node group"
                }
                false => "its node's capacity is needed, within `targetThresholds`",
            };
            builder.add_kept_node(node, cause, Vec::new());
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        let is_removable = !context.snapshot.node(planned.node).is_scale_down_disabled;
        is_removable.then(|| {
            planned
                .build_candidate()
                .with_destinations(move |context, other| self.is_acceptable(context, other, planned.pod))
        })
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> SkipReason {
        require(
            context.list_reschedulable_pods(node).any(|other| other == pod),
            "it goes with its node, or has finished",
        )?;
        self.filter_node(context, node)?;
        let usage = self.low.format_usage(&self.usage_provider, context, node);
        Ok(match self.low.is_exceeded(&self.usage_provider, context, node, &Resources::default()) {
            true => format!("its node is above the thresholds, at {usage}"),
            false => format!("its node is at {usage}, but stays for now to take the pods of others"),
        })
    }
}

fn is_in_use(context: &PlanningContext, node: NodeId) -> bool {
    context.list_reschedulable_pods(node).next().is_some() || !context.overlay().get_assumed_pods(node).is_empty()
}

/// Returns whether every pod of `node` may move, and otherwise holds them all.
fn check_pods(scope: &StrategyScope, builder: &mut PlanBuilder, node: NodeId) -> bool {
    let pods: Vec<_> = builder.context().list_reschedulable_pods(node).collect();
    let blockers: Vec<_> =
        pods.iter().filter_map(|&pod| Some((pod, builder.check_movable(scope, pod).err()?))).collect();
    let rejections: Vec<_> = blockers.iter().map(|(pod, reason)| builder.hold(scope, *pod, reason.clone())).collect();
    let Some(rejection) = rejections.into_iter().next() else { return true };
    builder.hold_node(scope, &pods, rejection);
    builder.add_kept_node(node, "its node has pods that cannot move", blockers);
    false
}

impl Consolidate<'_> {
    fn filter_node(&self, context: &PlanningContext, id: NodeId) -> FilterResult {
        let node = context.snapshot.node(id);
        require(self.args.node_selector.0.matches(node), "its node does not match the strategy's nodeSelector")?;
        require(
            context.destinations().contains(id),
            "its node is cordoned, tainted by the descheduler or being removed",
        )?;
        require(
            self.low.applies_to(&self.usage_provider, context, id),
            "its node has none of the resources in thresholds",
        )?;
        require(!node.is_scale_down_disabled, "the autoscaler is told to keep its node")?;
        require(context.get_age(node.created) >= self.args.min_node_age() as u64, "its node is younger than minNodeAge")
    }

    /// Returns when the oldest drain that still has its taint began. A newer pod may be a replacement, and stays.
    fn find_start_time(&self, context: &PlanningContext) -> Option<Seconds> {
        let drained = self
            .usage_provider
            .nodes
            .ones()
            .filter(|&node| context.overlay().get_taint(node) == Some(TaintPurpose::Drain));
        drained
            .filter_map(|node| {
                Some(
                    context
                        .snapshot
                        .node(node)
                        .managed_taint
                        .as_ref()?
                        .until
                        .saturating_sub(self.args.fence_duration()),
                )
            })
            .min()
    }

    /// Filling an empty node to drain another would gain nothing, unless the first cannot be removed.
    fn is_acceptable(&self, context: &PlanningContext, node: NodeId, pod: PodId) -> bool {
        self.usage_provider.nodes.contains(node)
            && !self.target.is_exceeded(&self.usage_provider, context, node, &context.pod(pod).template.requests)
            && (is_in_use(context, node) || context.snapshot.node(node).is_scale_down_disabled)
    }

    /// Searches among as many of `candidates` as the search can pack once, and at least among those for two cycles.
    /// It changes the overlay.
    fn select_nodes(
        &self,
        context: &mut PlanningContext,
        candidates: &[NodeId],
        nodes_in_use: &NodeSet,
        minimums: &NodeMinimums,
        node_limit: usize,
    ) -> Selection {
        let (mut pod_count, max_pod_count) = (0, 2 * MAX_STEP_COUNT / nodes_in_use.count_ones(..).max(1));
        let is_within_limit = |&(index, &node): &(usize, &NodeId)| {
            pod_count += context.list_reschedulable_pods(node).count();
            pod_count <= max_pod_count || index / 2 < node_limit
        };
        let candidates = candidates.iter().enumerate().take_while(is_within_limit).map(|(_, &node)| node).collect();
        let (problem, pods) = build_problem(context, candidates, nodes_in_use, &self.target);
        let may_drain = |drained: &NodeSet, node| minimums.find_violation(drained, node).is_none();
        let packing = search_packing(&problem, &may_drain);

        let mut removable = problem.candidates.clone();
        removable.retain(|&node| packing.drained.contains(node));
        // The scheduler fills the emptiest nodes first, so a large pod that waits may find no node.
        removable.sort_by_key(|&node| {
            Reverse(problem.bins[node].items.clone().map(|item| problem.get_weight(item).to_bits()).max())
        });
        if !pods.iter().all(|&pod| context.nominates(pod)) {
            for node in self.list_idle_nodes(context) {
                context.scheduler.overlay.set_taint(node, Some(TaintPurpose::Avoid));
            }
            let search = OrderSearch {
                candidates: &problem.candidates,
                may_drain: &may_drain,
                get_value: &|node| problem.get_net_value(node),
                is_acceptable: &|context, node, pod| self.is_acceptable(context, node, pod),
            };
            removable = search.improve_order(context, removable);
        }
        let destinations = pods.into_iter().zip(packing.assignments).filter_map(|(pod, node)| Some((pod, node?)));
        Selection { removable, destinations: destinations.collect() }
    }

    /// Returns the empty nodes that an autoscaler could remove, and that can be avoided.
    fn list_idle_nodes(&self, context: &PlanningContext) -> Vec<NodeId> {
        let is_idle = |&id: &NodeId| {
            let node = context.snapshot.node(id);
            self.args.node_selector.0.matches(node)
                && !node.is_scale_down_disabled
                && !is_in_use(context, id)
                && context.can_avoid(id)
        };
        self.usage_provider.nodes.intersection(context.destinations()).filter(is_idle).collect()
    }

    fn build_taint(&self, node: NodeId, purpose: TaintPurpose) -> TaintRequest {
        TaintRequest { node, purpose, duration: self.args.fence_duration() }
    }

    /// Drains up to `node_limit` of `removable`. It fails if it drains none, so that no taint is added in vain.
    fn drain_nodes(
        &self,
        scope: &StrategyScope,
        builder: &mut PlanBuilder,
        Selection { removable, destinations }: &Selection,
        node_limit: usize,
    ) -> Result<(), Rejection> {
        let context = builder.context();
        let is_nominated =
            removable.iter().flat_map(|&node| context.list_reschedulable_pods(node)).all(|pod| context.nominates(pod));
        let removable_nodes = context.snapshot.build_node_set(removable.iter().copied());
        let avoided = self.list_idle_nodes(context).into_iter().chain(self.low.rank_nodes(
            &self.usage_provider,
            context,
            &removable_nodes,
        ));
        let taints = avoided
            .filter(|&node| !is_nominated && context.can_avoid(node))
            .take(node_limit.saturating_mul(1 + AVOIDED_COUNT_PER_DRAIN).saturating_add(MAX_AVOIDED_COUNT))
            .map(|node| self.build_taint(node, TaintPurpose::Avoid))
            .collect();
        builder.try_command(scope, CommandProposal { taints, ..CommandProposal::default() })?;

        let mut drained_count = 0;
        for &node in removable {
            let context = builder.context();
            let mut pods: Vec<_> = context.list_reschedulable_pods(node).collect();
            if drained_count == node_limit {
                pods.into_iter().for_each(|pod| _ = builder.hold(scope, pod, BlockReason::NodeLimitReached));
            } else if context.overlay().get_assumed_pods(node).is_empty() {
                context.sort_largest_first(&mut pods);
                let usage = self.low.format_usage(&self.usage_provider, context, node);
                let build_candidate = |&pod: &PodId| {
                    EvictionCandidate::new_predicted_move(pod, || format!("its node is being drained, at {usage}"))
                        .with_planned_node(destinations.get(&pod).copied())
                        .with_destinations(move |context, other| self.is_acceptable(context, other, pod))
                };
                let (candidates, taints) =
                    (pods.iter().map(build_candidate).collect(), vec![self.build_taint(node, TaintPurpose::Drain)]);
                match builder.try_command(scope, CommandProposal { candidates, taints, reservation: None }) {
                    Ok(()) => drained_count += 1,
                    Err(rejection) => builder.hold_node(scope, &pods, rejection),
                }
            }
        }
        if drained_count == 0 { Err(Rejection::Ineffective) } else { Ok(()) }
    }
}
