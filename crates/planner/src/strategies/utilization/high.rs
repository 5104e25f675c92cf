//! HighNodeUtilization.

use super::{
    classes::{Classes, ResourceThresholds},
    usage_provider::UsageProvider,
};
use crate::{
    block_reason::BlockReason,
    builder::PlanBuilder,
    candidate::{CommandProposal, EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    protection::evaluate_protections,
    strategies::filters::require,
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, NodeSet, PodId, Resource, Resources};
use policy::args;
use std::cell::OnceCell;

pub(crate) struct High<'s> {
    args: &'s args::HighUtilization,
    pub(crate) usage_provider: UsageProvider,
    /// The nodes that may count as underutilized.
    pub(crate) eligible_nodes: NodeSet,
    low: ResourceThresholds,
    pub(crate) full: ResourceThresholds,
    is_active: OnceCell<bool>,
}

impl StrategyFactory for args::HighUtilization {
    fn create<'s>(
        &'s self,
        scope: &StrategyScope,
        context: &PlanningContext,
        warnings: &mut Vec<Warning>,
    ) -> Box<dyn Strategy + 's> {
        Box::new(High::new(self, scope, context, warnings))
    }
}

impl Strategy for High<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let Some((sources, destinations)) = self.select_nodes(scope, builder) else { return };
        let may_move = |context: &PlanningContext, pod| !context.pod(pod).is_daemon_set_or_static();
        self.visit_sources(scope, builder, &sources, may_move, |builder, mut pods, reason| {
            builder.context().sort_largest_first(&mut pods);
            let build_candidate = |&pod: &PodId| {
                let usage = self.get_usage(builder.context(), pod);
                let destinations = &destinations;
                EvictionCandidate::new(EvictionIntent::Move, pod, || reason.to_owned()).with_destinations(
                    move |context, other| {
                        destinations.contains(other)
                            && !self.full.is_exceeded(&self.usage_provider, context, other, &usage)
                    },
                )
            };
            let proposal = CommandProposal {
                candidates: pods.iter().map(build_candidate).collect(),
                ..CommandProposal::default()
            };
            !pods.is_empty()
                && builder
                    .try_command(scope, proposal)
                    .map_err(|rejection| builder.hold_node(scope, &pods, rejection))
                    .is_ok()
        });
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        _: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        let (provider, usage) = (&self.usage_provider, self.get_usage(context, planned.pod));
        let is_under =
            |context: &PlanningContext, node| !self.low.is_exceeded(provider, context, node, &Resources::default());
        (self.is_selected(context, planned.pod)
            && provider.nodes.contains(planned.node)
            && is_under(context, planned.node))
        .then(|| {
            planned.build_candidate().with_destinations(move |context, other| {
                provider.nodes.contains(other)
                    && !(self.eligible_nodes.contains(other) && is_under(context, other))
                    && !self.full.is_exceeded(provider, context, other, &usage)
            })
        })
    }

    fn explain_skip(&self, _: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> SkipReason {
        require(
            self.is_selected(context, pod),
            "it has finished, or evictableNamespaces or evictionModes excludes it",
        )?;
        require(self.usage_provider.nodes.contains(node), "the usage of its node is unknown")?;
        let (classes, usage) =
            (self.classify_nodes(context), self.low.format_usage(&self.usage_provider, context, node));
        Ok(match classes.describe_inaction(self.args.number_of_nodes) {
            _ if !classes.under.contains(node) => format!("its node is not underutilized, at {usage}"),
            Some(cause) => format!("its node is underutilized, at {usage}, but {cause}"),
            None if context.pod(pod).is_daemon_set_or_static() => "it goes with its node".to_owned(),
            None => format!("its node is underutilized, at {usage}, but the fuller nodes have no capacity"),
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
        (*is_active && self.is_selected(context, pod)).then_some(())?;
        let usage = self.usage_provider.get_pod_usage(context, pod)?;
        Some(Box::new(move |node| {
            self.usage_provider.nodes.contains(node)
                && !self.low.is_exceeded(&self.usage_provider, context, node, &usage)
        }))
    }
}

impl<'s> High<'s> {
    pub(crate) fn new(
        args: &'s args::HighUtilization,
        scope: &StrategyScope,
        context: &PlanningContext,
        warnings: &mut Vec<Warning>,
    ) -> Self {
        let usage_provider = UsageProvider::new(args.usage_source(), &args.thresholds, scope, context, warnings);
        let low = ResourceThresholds::from_absolute(&args.thresholds);
        let full = ResourceThresholds(low.0.iter().map(|(resource, _)| (resource.clone(), 100.0)).collect());
        let eligible_nodes = low.select_applicable_nodes(&usage_provider, context, &usage_provider.nodes);
        Self { args, usage_provider, eligible_nodes, low, full, is_active: OnceCell::new() }
    }

    fn classify_nodes(&self, context: &PlanningContext) -> Classes {
        Classes::new(context, &self.usage_provider, &self.eligible_nodes, [&self.low, &ResourceThresholds::default()])
    }

    fn get_usage(&self, context: &PlanningContext, pod: PodId) -> Resources {
        self.usage_provider.get_pod_usage(context, pod).unwrap_or_default().into_owned()
    }

    /// Reports the classes, and returns the nodes to drain and the destinations. None if the strategy is inactive.
    pub(crate) fn select_nodes(&self, scope: &StrategyScope, builder: &mut PlanBuilder) -> Option<(NodeSet, NodeSet)> {
        let classes = self.classify_nodes(builder.context());
        builder.add_node_classes(classes.build_report(scope, builder.context()));
        let mut destinations = &self.usage_provider.nodes & builder.context().destinations();
        destinations.difference_with(&classes.under);
        (classes.meets_node_threshold(self.args.number_of_nodes) && !destinations.is_clear())
            .then_some((classes.under, destinations))
    }

    /// Calls `drain` with the unprotected pods of each source and the reason, until it has returned true for
    /// `maxNodesToProcess` of them.
    pub(crate) fn visit_sources(
        &self,
        scope: &StrategyScope,
        builder: &mut PlanBuilder,
        sources: &NodeSet,
        may_move: impl Fn(&PlanningContext, PodId) -> bool,
        mut drain: impl FnMut(&mut PlanBuilder, Vec<PodId>, &str) -> bool,
    ) {
        let mut remaining_count =
            self.args.node_limit().map_or(usize::MAX, |limit| limit.resolve(sources.count_ones(..)));
        for node in self.order_nodes(scope, builder.context(), sources) {
            let mut pods = self.list_unprotected_pods(scope, builder, node);
            pods.retain(|&pod| may_move(builder.context(), pod));
            if remaining_count == 0 {
                pods.into_iter().for_each(|pod| _ = builder.hold(scope, pod, BlockReason::NodeLimitReached));
            } else {
                let usage = self.low.format_usage(&self.usage_provider, builder.context(), node);
                remaining_count -= usize::from(drain(builder, pods, &format!("its node is underutilized, at {usage}")));
            }
        }
    }

    fn is_selected(&self, context: &PlanningContext, pod: PodId) -> bool {
        let pod = context.pod(pod);
        let requests_a_listed_resource = || {
            self.low
                .0
                .iter()
                .any(|(resource, _)| *resource != Resource::Pods && pod.template.requests.get(resource) > 0)
        };
        !pod.is_finished()
            && self.args.evictable_namespaces.contains(&pod.key.namespace)
            && (!self.args.only_thresholding_resources() || requests_a_listed_resource())
    }

    /// Emptiest first. Under `maxNodesToProcess`, partly drained nodes and then a rotation in name order.
    fn order_nodes(&self, scope: &StrategyScope, context: &PlanningContext, under: &NodeSet) -> Vec<NodeId> {
        if self.args.node_limit().is_none() {
            return self.low.rank_nodes(&self.usage_provider, context, under);
        }
        let name = |node| &*context.snapshot.node(node).name;
        let mut nodes: Vec<_> = under.ones().collect();
        let rotation = context.input.history.rotations.get(&*scope.origin.profile);
        let first = match rotation {
            Some(rotation) => nodes.partition_point(|&node| name(node) <= &*rotation.last),
            None => context.input.history.rotation_offset % nodes.len(),
        };
        nodes.rotate_left(first);
        nodes.sort_by_key(|&node| {
            !rotation.is_some_and(|rotation| rotation.unfinished.iter().any(|other| other == name(node)))
        });
        nodes
    }

    /// Holds the protected ones.
    fn list_unprotected_pods(&self, scope: &StrategyScope, builder: &mut PlanBuilder, node: NodeId) -> Vec<PodId> {
        let context = builder.context();
        let mut pods: Vec<_> = context.list_staying_pods(node).filter(|&pod| self.is_selected(context, pod)).collect();
        pods.retain(|&pod| {
            let protections = evaluate_protections(builder.context(), scope.profile, pod);
            if !protections.is_empty() && !builder.context().pod(pod).is_daemon_set_or_static() {
                builder.hold(scope, pod, BlockReason::Protected(protections));
            }
            protections.is_empty()
        });
        scope.profile.sort_for_eviction(builder.context(), &mut pods);
        pods
    }
}
