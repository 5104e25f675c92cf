//! NodeUnschedulable: rejects cordoned nodes, unless the pod tolerates their taint.

use crate::{FilterResult, UnschedulableReason, cycle_state::CycleState};
use cluster::{Effect, InternedString, Taint};
use std::sync::LazyLock;

static UNSCHEDULABLE_TAINT: LazyLock<Taint> = LazyLock::new(|| Taint {
    key: "node.kubernetes.io/unschedulable".into(),
    value: InternedString::default(),
    effect: Effect::NoSchedule,
});

pub(crate) fn filter(state: &CycleState, result: &mut FilterResult) {
    if !state.template.tolerations.tolerate(&UNSCHEDULABLE_TAINT) {
        result.retain_set(UnschedulableReason::Cordoned, &state.cache.uncordoned_nodes);
    }
}
