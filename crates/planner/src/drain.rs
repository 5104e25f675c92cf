//! What `descheduler drain` has to move, and what keeps it from doing so.

use crate::{
    input::Input,
    plan::{Hold, Plan},
    planning::build_plan,
};
use cluster::{NamespacedName, Node, Object};
use std::sync::Arc;

/// The plan of a whole drain.
pub struct DrainPlan {
    /// Its holds are the pods that cannot move.
    pub plan: Plan,
    /// The run-to-completion pods that are left to finish.
    pub awaited: Vec<Hold>,
}

/// Plans the drain that `input.policy` describes, as if its nodes were cordoned.
pub fn plan_drain(input: Input, drain: &policy::Drain) -> DrainPlan {
    let mut cluster = input.cluster.clone();
    for node in drain.nodes.iter().filter_map(|name| input.cluster.nodes.get(&NamespacedName::cluster_scoped(name))) {
        cluster.apply(Object::Node(Arc::new(Node { cordoned: true, ..Node::clone(node) })));
    }
    let mut plan = build_plan(Input { cluster: &cluster, ..input });
    let is_awaited = |hold: &mut Hold| drain.waits_for_completion && hold.pod.template.flags.runs_to_completion;
    DrainPlan { awaited: plan.held.extract_if(.., is_awaited).collect(), plan }
}
