//! RemoveDuplicates.

use crate::{
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::{EvictionIntent, Warning},
    strategy::{NodePredicate, PlannedMove, SkipReason, Strategy, StrategyFactory},
};
use cluster::{NodeId, NodeSet, PodId};
use foldhash::HashMap;
use policy::args;
use scheduler::MatchingPods;
use std::{cell::OnceCell, collections::BTreeMap};

pub(super) struct Duplicates<'s> {
    args: &'s args::Duplicates,
    index: OnceCell<GroupIndex>,
}

struct GroupIndex {
    groups: Vec<ReplicaGroup>,
    by_pod: Vec<Option<u32>>,
}

/// The active pods that have the same owner and images.
#[derive(Default)]
pub(super) struct ReplicaGroup {
    pub(super) members: MatchingPods,
    /// One member for each distinct node affinity and tolerations.
    representatives: OnceCell<Box<[PodId]>>,
}

struct ReplicaDistribution {
    by_node: Vec<u32>,
    /// The most that a node needs to hold.
    fair_share: u32,
}

impl StrategyFactory for args::Duplicates {
    fn create<'s>(&'s self, _: &StrategyScope, _: &PlanningContext, _: &mut Vec<Warning>) -> Box<dyn Strategy + 's> {
        Box::new(Duplicates::new(self))
    }
}

impl Strategy for Duplicates<'_> {
    fn propose_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        for group in self.list_groups(builder.context()) {
            if group.has_duplicates(builder.context()) {
                group.evict_surplus(scope, builder);
            }
        }
    }

    fn validate_move<'a, 'c: 'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &PlanningContext<'c>,
        planned: PlannedMove<'a>,
    ) -> Option<EvictionCandidate<'a>> {
        let ReplicaDistribution { by_node, fair_share } =
            self.find_group(context, planned.pod)?.measure_distribution(scope, context)?;
        (by_node[planned.node] > fair_share).then(|| {
            planned.build_candidate().with_destinations(move |context, other| {
                by_node[other] < fair_share && is_usable(scope, context, planned.pod, other)
            })
        })
    }

    fn explain_skip(&self, scope: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> SkipReason {
        let group = self.find_group(context, pod).ok_or("it has ended or has no owner, or the strategy excludes it")?;
        let ReplicaDistribution { by_node, fair_share } =
            group.measure_distribution(scope, context).ok_or("its replicas have only one node to use")?;
        let suffix = if by_node[node] > fair_share { ", but others go first" } else { "" };
        Ok(format!("its node has {} of its replicas, and a fair share is {fair_share}{suffix}", by_node[node]))
    }

    fn build_objection<'a>(
        &'a self,
        scope: &'a StrategyScope,
        context: &'a PlanningContext,
        pod: PodId,
    ) -> Option<NodePredicate<'a>> {
        let ReplicaDistribution { by_node, fair_share } =
            self.find_group(context, pod)?.measure_distribution(scope, context)?;
        Some(Box::new(move |node| by_node[node] >= fair_share))
    }

    fn yields_to_hard_spread(&self) -> bool {
        true
    }
}

/// Spreading must not undo a preference, such as one for spot nodes.
fn is_usable(scope: &StrategyScope, context: &PlanningContext, pod: PodId, node: NodeId) -> bool {
    scope.profile.nodes.contains(node) && !context.prefers_own_node(pod, node)
}

impl<'s> Duplicates<'s> {
    pub(super) fn new(args: &'s args::Duplicates) -> Self {
        Self { args, index: OnceCell::new() }
    }

    pub(super) fn list_groups(&self, context: &PlanningContext) -> &[ReplicaGroup] {
        &self.get_index(context).groups
    }

    pub(super) fn find_group(&self, context: &PlanningContext, pod: PodId) -> Option<&ReplicaGroup> {
        let index = self.get_index(context);
        Some(&index.groups[index.by_pod[pod as usize]? as usize])
    }

    fn get_index(&self, context: &PlanningContext) -> &GroupIndex {
        self.index.get_or_init(|| {
            let mut group_ids = HashMap::default();
            let mut index = GroupIndex { groups: Vec::new(), by_pod: vec![None; context.snapshot.pod_ids().len()] };
            for (id, pod) in context.snapshot.pod_ids().map(|id| (id, context.pod(id))) {
                if let Some(owner) = pod.template.owners.first()
                    && pod.is_active()
                    && self.args.namespaces.contains(&pod.key.namespace)
                    && !pod.template.is_owned_by_any(&self.args.exclude_owner_kinds)
                {
                    let next_id = group_ids.len();
                    let group_id = *group_ids
                        .entry((&pod.key.namespace, &owner.kind, &owner.name, &pod.template.images))
                        .or_insert(next_id);
                    index.groups.resize_with(group_ids.len(), ReplicaGroup::default);
                    index.groups[group_id].members.push(id);
                    index.by_pod[id as usize] = Some(group_id as u32);
                }
            }
            index
        })
    }
}

impl ReplicaGroup {
    pub(super) fn new(members: Vec<PodId>) -> Self {
        Self { members: members.into(), representatives: OnceCell::new() }
    }

    pub(super) fn has_duplicates(&self, context: &PlanningContext) -> bool {
        let mut nodes: Vec<_> = self.members.iter().filter_map(|&pod| context.overlay().get_final_node(pod)).collect();
        nodes.sort_unstable();
        nodes.windows(2).any(|pair| pair[0] == pair[1])
    }

    /// None if the group has fewer than two nodes to use.
    fn measure_distribution(&self, scope: &StrategyScope, context: &PlanningContext) -> Option<ReplicaDistribution> {
        let (nodes, cache) = (&scope.profile.nodes, &context.scheduler.cache);
        let (mut by_node, mut total) = (vec![0; context.snapshot.node_count()], 0);
        self.members.visit_final_counts(context.overlay(), |node, count| {
            if nodes.contains(node) {
                by_node[node] += count as u32;
                total += count as u32;
            }
        });

        let get_constraints = |pod| (context.pod(pod).node_affinity(), &context.pod(pod).template.tolerations);
        let list_representatives =
            || self.members.chunk_by(|&a, &b| get_constraints(a) == get_constraints(b)).map(|run| run[0]).collect();
        let mut usable = NodeSet::with_capacity(context.snapshot.node_count());
        for (node_affinity, tolerations) in
            self.representatives.get_or_init(list_representatives).iter().map(|&pod| get_constraints(pod))
        {
            usable.union_with(&(&*cache.get_affinity_nodes(node_affinity) & &*cache.get_tolerated_nodes(tolerations)));
        }
        usable.intersect_with(context.destinations());
        let usable_count = Some(usable.intersection_count(nodes)).filter(|&count| count >= 2)?;
        Some(ReplicaDistribution { fair_share: total.div_ceil(usable_count as u32).max(1), by_node })
    }

    /// Evicts from each node the members beyond its fair share.
    pub(super) fn evict_surplus(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        let context = builder.context();
        let Some(ReplicaDistribution { mut by_node, fair_share }) = self.measure_distribution(scope, context) else {
            return;
        };
        let mut overloaded: BTreeMap<NodeId, Vec<PodId>> = BTreeMap::new();
        for &pod in self.members.iter().filter(|&&pod| context.is_staying(pod)) {
            if let Some(node) = context.snapshot.get_pod_node(pod).filter(|&node| by_node[node] > fair_share) {
                overloaded.entry(node).or_default().push(pod);
            }
        }
        for (node, mut pods) in overloaded {
            pods.reverse();
            scope.profile.sort_for_eviction(builder.context(), &mut pods);
            for pod in pods {
                let count = by_node[node];
                if count <= fair_share {
                    break;
                }
                let format_reason = || format!("is one of {count} replicas on its node, where {fair_share} would do");
                let candidate = EvictionCandidate::new(EvictionIntent::Move, pod, format_reason).with_destinations(
                    |context, other| by_node[other] < fair_share && is_usable(scope, context, pod, other),
                );
                let result = builder.try_eviction(scope, &candidate);
                drop(candidate);
                match result {
                    Ok(destination) => {
                        by_node[node] -= 1;
                        destination.into_iter().for_each(|other| by_node[other] += 1);
                    }
                    Err(rejection) if rejection.blocks_node() => break,
                    Err(_) => {}
                }
            }
        }
    }
}
