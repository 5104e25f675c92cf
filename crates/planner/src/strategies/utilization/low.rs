//! LowNodeUtilization.

use super::{
    capacity::AvailableCapacity,
    classes::{Classes, ResourceThresholds},
    usage_provider::UsageProvider,
};
use crate::{
    block_reason::{BlockReason, Limit},
    builder::{PlanBuilder, Rejection},
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    steering::try_steered_eviction,
    strategies::filters::require,
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, Pod, PodId, Resources};
use policy::args;
use std::cell::OnceCell;

/// Which nodes and pods count.
#[derive(Clone, Copy, Default)]
pub(crate) struct BalanceRules {
    /// A node that has none of the resources in `thresholds` is underutilized.
    pub(crate) includes_inapplicable_nodes: bool,
    /// A pod is evicted even if it uses none of the exceeded resources.
    pub(crate) includes_idle_pods: bool,
    /// A pod must tolerate the taints of an underutilized node.
    pub(crate) requires_toleration: bool,
    /// The order of pods does not depend on their usage.
    pub(crate) ignores_pod_size: bool,
}

pub(crate) struct Low<'s> {
    args: &'s args::LowUtilization,
    rules: BalanceRules,
    usage_provider: UsageProvider,
    /// The lower and the target thresholds. Deviation thresholds depend on the state at their first use.
    thresholds: OnceCell<[ResourceThresholds; 2]>,
    is_active: OnceCell<bool>,
}

impl StrategyFactory for args::LowUtilization {
    fn create<'s>(
        &'s self,
        scope: &StrategyScope,
        context: &PlanningContext,
        warnings: &mut Vec<Warning>,
    ) -> Box<dyn Strategy + 's> {
        let strategy = Low::new(self, BalanceRules::default(), scope, context, warnings);
        // The mean is that of the real cluster, before any planned move.
        strategy.get_thresholds(context);
        Box::new(strategy)
    }
}

impl Strategy for Low<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let classes = self.classify_nodes(builder.context());
        builder.add_node_classes(classes.build_report(scope, builder.context()));
        if !classes.meets_node_threshold(self.args.number_of_nodes) {
            return;
        }
        let (context, target) = (builder.context(), self.get_target(builder.context()));
        let mut capacity = AvailableCapacity::below_thresholds(target, &self.usage_provider, context, &classes.under);
        for node in target.rank_nodes(&self.usage_provider, context, &classes.over).into_iter().rev() {
            self.unload_node(scope, builder, node, &classes, &mut capacity);
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        (self.is_selected(context.pod(planned.pod)) && self.usage_provider.nodes.contains(planned.node))
            .then_some(())?;
        self.build_candidate(
            context,
            planned.pod,
            planned.node,
            self.usage_provider.get_pod_usage(context, planned.pod)?.into_owned(),
        )
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> SkipReason {
        require(self.is_selected(context.pod(pod)), "it has finished, or evictableNamespaces excludes it")?;
        require(self.usage_provider.nodes.contains(node), "the usage of its node is unknown")?;
        let (classes, usage) =
            (self.classify_nodes(context), self.get_target(context).format_usage(&self.usage_provider, context, node));
        Ok(match classes.describe_inaction(self.args.number_of_nodes) {
            _ if !classes.over.contains(node) => format!("its node is not overutilized, at {usage}"),
            Some(cause) => format!("its node is overutilized, at {usage}, but {cause}"),
            None => format!("its node is overutilized, at {usage}, but other pods go first, or no capacity is left"),
        })
    }

    fn build_objection<'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &'a PlanningContext,
        pod: PodId,
    ) -> Option<NodePredicate<'a>> {
        let is_active =
            self.is_active.get_or_init(|| self.classify_nodes(context).meets_node_threshold(self.args.number_of_nodes));
        (*is_active && self.is_selected(context.pod(pod))).then_some(())?;
        let (usage, target) = (self.usage_provider.get_pod_usage(context, pod)?, self.get_target(context));
        Some(Box::new(move |node| {
            self.usage_provider.nodes.contains(node) && target.is_exceeded(&self.usage_provider, context, node, &usage)
        }))
    }
}

impl<'s> Low<'s> {
    pub(crate) fn new(
        args: &'s args::LowUtilization,
        rules: BalanceRules,
        scope: &StrategyScope,
        context: &PlanningContext,
        warnings: &mut Vec<Warning>,
    ) -> Self {
        let usage_provider = UsageProvider::new(args.usage_source(), &args.thresholds, scope, context, warnings);
        Self { args, rules, usage_provider, thresholds: OnceCell::new(), is_active: OnceCell::new() }
    }

    fn get_thresholds(&self, context: &PlanningContext) -> &[ResourceThresholds; 2] {
        let resolve = |thresholds, sign| match self.args.use_deviation_thresholds {
            true => ResourceThresholds::from_deviation(thresholds, sign, &self.usage_provider, context),
            false => ResourceThresholds::from_absolute(thresholds),
        };
        self.thresholds
            .get_or_init(|| [resolve(&self.args.thresholds, -1.0), resolve(&self.args.target_thresholds, 1.0)])
    }

    fn get_target(&self, context: &PlanningContext) -> &ResourceThresholds {
        &self.get_thresholds(context)[1]
    }

    fn classify_nodes(&self, context: &PlanningContext) -> Classes {
        let [low, target] = self.get_thresholds(context);
        let eligible = match self.rules.includes_inapplicable_nodes {
            true => context.destinations(),
            false => &low.select_applicable_nodes(&self.usage_provider, context, context.destinations()),
        };
        Classes::new(context, &self.usage_provider, eligible, [low, target])
    }

    fn is_selected(&self, pod: &Pod) -> bool {
        !pod.is_finished() && self.args.evictable_namespaces.contains(&pod.key.namespace)
    }

    fn unload_node(
        &self,
        scope: &StrategyScope,
        builder: &mut PlanBuilder,
        node: NodeId,
        classes: &Classes,
        capacity: &mut AvailableCapacity,
    ) {
        let (context, target, limit) =
            (builder.context(), self.get_target(builder.context()), self.args.eviction_limits.node);
        let mut pods: Vec<_> =
            context.list_staying_pods(node).filter(|&pod| self.is_selected(context.pod(pod))).collect();
        pods.sort_by_cached_key(|&pod| {
            (scope.profile.get_eviction_rank(context, pod), builder.get_disruption_rank(scope, pod))
        });

        let mut evicted_count = 0;
        while !pods.is_empty() {
            let is_within_target =
                !target.is_exceeded(&self.usage_provider, builder.context(), node, &Resources::default());
            // With no usage for each pod, only the next sample can tell whether one eviction was enough.
            let needs_new_sample = !self.usage_provider.has_pod_usage() && limit.is_none() && evicted_count > 0;
            if is_within_target || needs_new_sample || capacity.is_exhausted() {
                break;
            }
            let pod = pods.remove(self.select_next_pod(scope, builder, node, &pods));
            let result = match limit {
                Some(limit) if evicted_count >= limit => {
                    Err(builder.hold(scope, pod, BlockReason::Limit(Limit::StrategyPerNode, limit)))
                }
                _ => self.try_move(scope, builder, (pod, node), classes, capacity),
            };
            match result {
                Ok(()) => evicted_count += 1,
                Err(rejection) if rejection.blocks_node() => break,
                Err(_) => {}
            }
        }
    }

    /// Returns the index of the pod that leaves the least excess, among the first `pods` of equal rank. Of those that
    /// leave none, it is the smallest.
    fn select_next_pod(&self, scope: &StrategyScope, builder: &PlanBuilder, node: NodeId, pods: &[PodId]) -> usize {
        if self.rules.ignores_pod_size {
            return 0;
        }
        let (context, provider) = (builder.context(), &self.usage_provider);
        let (node_usage, target) = (provider.get_node_usage(context, node), self.get_target(context));
        let get_rank = |pod| scope.profile.get_eviction_rank(context, pod);
        let get_key = |&(_, &pod): &(usize, &PodId)| {
            let usage = provider.get_pod_usage(context, pod).unwrap_or_default();
            let (mut excess, mut size) = (0.0, 0.0);
            for (resource, threshold) in &target.0 {
                let share = 100.0 * usage.get(resource) as f64 / node_usage.capacity.get(resource).max(1) as f64;
                if node_usage.exceeds(resource, -usage.get(resource), *threshold) {
                    excess += (node_usage.get_percent(resource).unwrap_or(0.0) - share - threshold).powi(2);
                }
                size += share;
            }
            // The bits of non-negative floats have their order.
            (f64::to_bits(excess), builder.get_disruption_rank(scope, pod), f64::to_bits(size))
        };
        let equals = pods.iter().enumerate().take_while(|&(_, &pod)| get_rank(pod) == get_rank(pods[0]));
        equals.min_by_key(get_key).map_or(0, |(index, _)| index)
    }

    fn try_move(
        &self,
        scope: &StrategyScope,
        builder: &mut PlanBuilder,
        (pod, node): (PodId, NodeId),
        classes: &Classes,
        capacity: &mut AvailableCapacity,
    ) -> Result<(), Rejection> {
        let usage = self.usage_provider.get_pod_usage(builder.context(), pod);
        let usage = usage.ok_or_else(|| builder.hold(scope, pod, BlockReason::NoUsage))?;
        let candidate =
            self.build_candidate(builder.context(), pod, node, (*usage).clone()).ok_or(Rejection::Ineffective)?;
        if self.rules.requires_toleration {
            capacity.check_taints(builder.context(), pod).map_err(|reason| builder.hold(scope, pod, reason))?;
        }
        let destination = match builder.try_eviction(scope, &candidate) {
            // The scheduler does not see measured usage, so it may well prefer another overutilized node.
            Err(Rejection::Blocked(_, reason)) if reason.is_about_destination() && self.args.is_usage_measured() => {
                try_steered_eviction(builder, scope, candidate)
            }
            result => result,
        }?;
        if destination.is_none_or(|destination| classes.under.contains(destination)) {
            capacity.subtract(&usage);
        }
        Ok(())
    }

    /// None if moving the pod would lower no usage that exceeds the target.
    fn build_candidate(
        &self,
        context: &PlanningContext,
        pod: PodId,
        node: NodeId,
        usage: Resources,
    ) -> Option<EvictionCandidate<'_>> {
        let (provider, [low, target]) = (&self.usage_provider, self.get_thresholds(context));
        let is_lowered =
            |resource| self.rules.includes_idle_pods || !provider.has_pod_usage() || usage.get(resource) > 0;
        let (resource, used, threshold) =
            target.list_excesses(provider, context, node).find(|excess| is_lowered(excess.0))?;
        // With no usage for each pod, only an underutilized node is sure to stay within the target.
        let limit = if provider.has_pod_usage() { target } else { low };
        let format_reason =
            move || format!("its node is at {used:.0}% of {resource}, above the target of {threshold:.0}%");
        Some(EvictionCandidate::new(EvictionIntent::Move, pod, format_reason).with_destinations(
            move |context, other| {
                provider.nodes.contains(other) && !limit.is_exceeded(provider, context, other, &usage)
            },
        ))
    }
}
