//! Which evictions are sent concurrently.

use planner::Eviction;
use std::collections::VecDeque;

/// How many evictions a batch may skip over.
const MAX_SKIPPED_COUNT: usize = 512;

/// Takes the wave's first eviction, and up to `max_size` in all for which `may_join` holds at the batch's size so far.
/// An eviction with a prediction relies on those before it, so it is sent alone.
pub(crate) fn take_batch(
    wave: &mut VecDeque<Eviction>,
    max_size: usize,
    may_join: impl Fn(&Eviction, usize) -> bool,
) -> Vec<Eviction> {
    let (mut batch, mut skipped) = (Vec::from_iter(wave.pop_front()), Vec::new());
    while batch.len() < max_size
        && batch.first().is_some_and(|first| first.destination.is_none())
        && skipped.len() < MAX_SKIPPED_COUNT
        && let Some(next) = wave.pop_front_if(|next| next.destination.is_none() && may_join(next, batch.len()))
    {
        // Two writes to one PodDisruptionBudget conflict, and the API server delays one by half a second.
        let mut pdbs = batch.iter().filter_map(|other| other.pdb.as_ref());
        if next.pdb.as_ref().is_some_and(|pdb| pdbs.any(|other| other.key == pdb.key)) {
            skipped.push(next);
        } else {
            batch.push(next);
        }
    }
    for eviction in skipped.into_iter().rev() {
        wave.push_front(eviction);
    }
    batch
}
