//! Whether a simulation converges.

use crate::moves::Move;
use planner::{Plan, StrategyRef};
use std::collections::{BTreeMap, BTreeSet};

/// How a simulation ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Only one was asked for.
    OneCycle,
    /// The next plan is empty.
    Converges,
    /// The cycles ran out, and the next would evict only pods that have not been evicted yet.
    Unfinished,
    /// The next cycle would evict pods yet again. These strategies have evicted them.
    NeverConverges(Vec<StrategyRef>),
}

impl Verdict {
    pub(crate) fn new<'a>(cycles: impl ExactSizeIterator<Item = &'a [Move]>, next: &'a Plan) -> Self {
        // A second eviction may be a correction. A third is a loop, unless too few cycles have run for one.
        let loop_threshold = (cycles.len() + 1).clamp(2, 3);
        let mut origins_by_pod: BTreeMap<_, Vec<_>> =
            next.evictions().map(|eviction| (&eviction.pod.key, vec![&eviction.origin])).collect();
        for Move { eviction, .. } in cycles.flatten() {
            origins_by_pod.get_mut(&eviction.pod.key).into_iter().for_each(|origins| origins.push(&eviction.origin));
        }
        let looping: BTreeSet<_> =
            origins_by_pod.into_values().filter(|origins| origins.len() >= loop_threshold).flatten().collect();
        match (next.evictions().next(), looping.is_empty()) {
            (None, _) => Self::Converges,
            (_, true) => Self::Unfinished,
            (_, false) => Self::NeverConverges(looping.into_iter().cloned().collect()),
        }
    }
}
