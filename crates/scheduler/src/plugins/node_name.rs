//! NodeName: a replacement whose controller's template has a `nodeName` can run only there.

use crate::{FilterResult, UnschedulableReason, cycle_state::CycleState};
use cluster::replacement;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    if let Some(name) = replacement::get_pinned_node(state.snapshot.cluster, state.pod) {
        result
            .retain_set(UnschedulableReason::NodeName, &state.snapshot.build_node_set(state.snapshot.find_node(name)));
    }
}
