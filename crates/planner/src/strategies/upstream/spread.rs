//! Without a prediction, each evicted pod is assumed to be scheduled in the smallest domain.

use super::variant::UpstreamVariant;
use crate::{
    block_reason::BlockReason,
    builder::PlanBuilder,
    candidate::{EvictionCandidate, StrategyScope},
    context::PlanningContext,
    plan::EvictionIntent,
    protection::evaluate_protections,
    strategies::spread::{TopologySpread, format_reason},
    strategy::PlannedMove,
};
use cluster::PodId;
use scheduler::TopologySpreadState;
use std::{cmp::Reverse, sync::Arc};

impl UpstreamVariant for TopologySpread<'_> {
    fn propose_upstream_commands(&self, scope: &StrategyScope, builder: &mut PlanBuilder) {
        // Every constraint is judged on the same state, before any eviction.
        let (context, mut selected) = (builder.context(), Vec::new());
        for (constraint, pod) in self.list_constraints(scope, context) {
            let state = context.scheduler.build_spread_state(&constraint, pod, &scope.profile.nodes);
            if state.skew() > constraint.max_skew {
                let constraint = Arc::new(constraint);
                selected.extend(
                    self.select_pods(scope, context, &state)
                        .into_iter()
                        .map(|(pod, reason)| (pod, reason, constraint.clone())),
                );
            }
        }
        for (pod, reason, constraint) in selected {
            match reason {
                Ok(reason) => {
                    let candidate = EvictionCandidate::new(EvictionIntent::Move, pod, || reason.clone());
                    _ = builder
                        .try_eviction(scope, &EvictionCandidate { spread_constraint: Some(constraint), ..candidate });
                }
                Err(reason) => _ = builder.hold(scope, pod, reason),
            }
        }
    }

    /// A domain is reduced to the mean, which may be within `maxSkew` of the smallest.
    fn is_move_valid(&self, scope: &StrategyScope, context: &PlanningContext, planned: PlannedMove) -> bool {
        planned.eviction.spread_constraint.as_ref().is_some_and(|constraint| {
            let state = context.scheduler.build_spread_state(constraint, planned.pod, &scope.profile.nodes);
            state.get_count_at(planned.node).is_some_and(|count| count as f64 > state.mean_count())
        })
    }
}

impl TopologySpread<'_> {
    /// Returns each domain's surplus pods, with the reason to evict or to hold them.
    fn select_pods(
        &self,
        scope: &StrategyScope,
        context: &PlanningContext,
        state: &TopologySpreadState,
    ) -> Vec<(PodId, Result<String, BlockReason>)> {
        let is_sparse =
            |count: i64| (count as f64) < state.mean_count() && (state.missing == 0 || count < state.spread.max_skew);
        let sparse_nodes = context
            .snapshot
            .build_node_set(state.counted.ones().filter(|&node| state.get_count_at(node).is_some_and(is_sparse)));
        let filter_nodes = |pod| context.scheduler.filter_nodes_upstream(pod, sparse_nodes.clone());
        // The reference takes pods node by node. That decides how far the selections of two constraints overlap.
        let mut pods_by_domain = self.list_pods_by_domain(scope, context, state, |_, node| node);
        let mut selected = Vec::new();
        for (domain, surplus) in count_surpluses(&state.counts, state.missing, state.spread.max_skew) {
            let mut pods = pods_by_domain.remove(&domain).unwrap_or_default();
            pods.sort_by_cached_key(|&pod| {
                evaluate_protections(context, scope.profile, pod).is_empty() && !filter_nodes(pod).nodes.is_clear()
            });
            for pod in pods.into_iter().rev().take(surplus) {
                let result = filter_nodes(pod);
                let is_blocked = self.0.needs_fit() && result.nodes.is_clear();
                selected.push((
                    pod,
                    if is_blocked {
                        Err(BlockReason::FitsNoHelpfulNode(result.unschedulable_reasons))
                    } else {
                        Ok(format_reason(state, domain))
                    },
                ));
            }
        }
        selected
    }
}

/// Returns how many pods each domain must lose, largest domain first.
///
/// Pods are transferred one at a time, from domains above the mean to domains below it, and only between two domains
/// that differ by more than `max_skew`. The smallest receiver is served first, by the largest donor.
fn count_surpluses(counts: &[Option<i64>], missing_count: usize, max_skew: i64) -> Vec<(usize, usize)> {
    let mut receivers: Vec<_> = counts.iter().flatten().copied().chain(vec![0; missing_count]).collect();
    receivers.sort_unstable();
    let (total, domain_count) = (receivers.iter().sum::<i64>(), receivers.len() as i64);
    let is_above_mean = |count: i64| count * domain_count > total;
    let is_below_mean = |count: i64| count * domain_count < total;

    let mut donors: Vec<_> =
        counts.iter().enumerate().filter_map(|(domain, count)| Some(((*count)?, domain, 0))).collect();
    donors.retain(|&(count, ..)| is_above_mean(count));
    donors.sort_unstable_by_key(|&donor| Reverse(donor));
    let mut donor_index = 0;
    for mut receiver in receivers {
        while let Some((count, _, surplus)) = donors.get_mut(donor_index)
            && is_below_mean(receiver)
            && *count - receiver > max_skew
        {
            (*count, *surplus, receiver) = (*count - 1, *surplus + 1, receiver + 1);
            donor_index += usize::from(!is_above_mean(*count));
        }
    }
    donors.into_iter().filter(|&(.., surplus)| surplus > 0).map(|(_, domain, surplus)| (domain, surplus)).collect()
}

#[cfg(test)]
mod tests {
    use super::count_surpluses;

    #[test]
    fn a_domain_loses_pods_until_it_reaches_the_mean_or_the_skew_is_allowed() {
        for (counts, missing_count, max_skew, expected) in [
            (vec![Some(4), Some(0)], 0, 1, vec![(0, 2)]),
            (vec![Some(4), Some(0)], 0, 2, vec![(0, 1)]),
            (vec![Some(3), Some(2)], 0, 1, vec![]),
            (vec![Some(5), None, Some(6), Some(1)], 1, 1, vec![(2, 3), (0, 2)]),
        ] {
            assert_eq!(count_surpluses(&counts, missing_count, max_skew), expected, "{counts:?}");
        }
    }
}
