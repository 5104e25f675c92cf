//! What the planned evictions have used of each limit, with an undo log.

use cluster::{InternedString, NamespacedName, Workload};
use foldhash::HashMap;

/// Evictions that count against one limit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Pool<'c> {
    Cycle,
    Node(&'c InternedString),
    Namespace(&'c InternedString),
    Job(&'c Workload),
    PodDisruptionBudget(&'c NamespacedName),
    MaxUnavailable(&'c Workload),
    /// The available pods of a workload, one of which must remain.
    Available(&'c Workload),
    Evictions(&'c Workload),
    Surges(&'c Workload),
    /// The surges whose replacements a ResourceQuota counts.
    ResourceQuota(&'c NamespacedName),
}

/// Which of a pool's evictions a count covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Span {
    Total,
    Wave(u32),
    /// Evictions whose replacements the cycle is waiting for. Each will allow another.
    Awaited,
}

#[derive(Default)]
pub(crate) struct Reservations<'c> {
    counts: HashMap<(Pool<'c>, Span), u32>,
    undo_log: Vec<(Pool<'c>, Span)>,
}

impl<'c> Reservations<'c> {
    pub(crate) fn get(&self, pool: Pool<'c>, span: Span) -> u32 {
        self.counts.get(&(pool, span)).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, pool: Pool<'c>, span: Span) {
        *self.counts.entry((pool, span)).or_default() += 1;
        self.undo_log.push((pool, span));
    }

    pub(crate) fn checkpoint(&self) -> usize {
        self.undo_log.len()
    }

    pub(crate) fn rollback_to(&mut self, checkpoint: usize) {
        for key in self.undo_log.drain(checkpoint..) {
            self.counts.entry(key).and_modify(|count| *count -= 1);
        }
    }

    /// Drops the undo log. No checkpoint may be in use.
    pub(crate) fn commit(&mut self) {
        self.undo_log.clear();
    }
}
