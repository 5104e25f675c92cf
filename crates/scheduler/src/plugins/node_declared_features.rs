//! NodeDeclaredFeatures: rejects nodes whose kubelet does not declare a feature that the pod uses.

use crate::{FilterResult, UnschedulableReason, cycle_state::CycleState};

/// The release that enables the plugin by default.
const FIRST_MINOR_VERSION: u32 = 36;

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    let is_enabled = || {
        state.cache.minor_version >= Some(FIRST_MINOR_VERSION)
            || state.snapshot.cluster.nodes.iter().any(|node| !node.declared_features.is_empty())
    };
    for &feature in state.template.required_features.iter().filter(|_| is_enabled()) {
        result.retain(UnschedulableReason::UndeclaredFeature(feature), |node| {
            state.snapshot.node(node).declared_features.iter().any(|declared| *declared == feature)
        });
    }
}
