//! NodeResourcesBalancedAllocation: scores by how evenly a node's resources would be utilized.

use super::node_resources_fit::is_scored_resource;
use crate::{cycle_state::CycleState, node_score::MAX_NODE_SCORE, overlay::Load};
use cluster::{Resource, Resources};

/// From this Kubernetes minor version on, the score measures the change in balance that the pod causes.
const DELTA_SCORING_MINOR_VERSION: u32 = 36;

pub(crate) struct BalancedAllocationScorer<'a> {
    requests: Vec<(&'a Resource, i64)>,
    uses_delta_scoring: bool,
}

impl<'a> BalancedAllocationScorer<'a> {
    /// Returns `None` for a pod that requests none of the balanced resources.
    pub(crate) fn new(CycleState { profile, template, cache, .. }: &'a CycleState) -> Option<Self> {
        let mut requests: Vec<_> =
            profile.balanced_resources.iter().map(|resource| (resource, template.requests.get(resource))).collect();
        requests.retain(|&(resource, requested)| is_scored_resource(resource, requested));
        if requests.iter().all(|&(_, requested)| requested <= 0) {
            return None;
        }
        let uses_delta_scoring = cache.minor_version.is_none_or(|version| version >= DELTA_SCORING_MINOR_VERSION);
        Some(Self { requests, uses_delta_scoring })
    }

    #[inline]
    pub(crate) fn score(&self, allocatable: &Resources, load: &Load) -> i64 {
        let with_pod = self.compute_balance(allocatable, load, 1);
        if !self.uses_delta_scoring {
            return with_pod;
        }
        let without_pod = self.compute_balance(allocatable, load, 0);
        MAX_NODE_SCORE / 2 + (MAX_NODE_SCORE / 2 + with_pod - without_pod) / 2
    }

    /// Scores the balance of a node after `pod_count` copies of the pod are added to `load`.
    #[inline]
    fn compute_balance(&self, allocatable: &Resources, load: &Load, pod_count: i64) -> i64 {
        let get_utilization = |&(resource, requested): &(&Resource, i64)| {
            let capacity = allocatable.get(resource);
            if capacity <= 0 {
                return None;
            }
            Some((load.requests.get(resource).saturating_add(requested * pod_count) as f64 / capacity as f64).min(1.0))
        };
        let deviation = match &self.requests[..] {
            [first, second] => {
                get_utilization(first).zip(get_utilization(second)).map_or(0.0, |(a, b)| compute_pair_deviation(a, b))
            }
            requests => compute_standard_deviation(requests.iter().filter_map(get_utilization)),
        };
        ((1.0 - deviation) * MAX_NODE_SCORE as f64) as i64
    }
}

/// The standard deviation of two values.
fn compute_pair_deviation(a: f64, b: f64) -> f64 {
    ((a - b) / 2.0).abs()
}

fn compute_standard_deviation(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let mut prefix = values.clone();
    match (prefix.next(), prefix.next(), prefix.next()) {
        (Some(a), Some(b), None) => compute_pair_deviation(a, b),
        (_, None, _) => 0.0,
        _ => {
            let count = values.clone().count() as f64;
            let mean = values.clone().sum::<f64>() / count;
            (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt()
        }
    }
}
