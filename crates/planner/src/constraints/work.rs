//! Holds pods whose eviction would lose work, or leave a volume unattachable.

use super::constraint::{CheckResult, Constraint, PodMove};
use crate::{block_reason::BlockReason, context::PlanningContext, plan::EvictionIntent, reservations::Reservations};
use cluster::{NamespacedName, PodId, SafeToEvict};
use policy::args::Protection;

/// A pod that is not Ready counts as starting for this many seconds.
const MAX_STARTUP_TIME: u64 = 10 * 60;

pub(super) struct WorkAndVolumes;

impl Constraint for WorkAndVolumes {
    fn check<'c>(&self, pod_move: &PodMove<'_, 'c>, _: &Reservations<'c>) -> CheckResult<'c> {
        let &PodMove { context, profile, id, pod, .. } = pod_move;
        let flags = pod.template.flags;
        if !pod_move.is_predicted || pod.is_finished() || flags.evict_annotation {
            return Ok(None);
        }
        let drain = profile.config.drain.as_ref();
        if flags.lacks_controller && !drain.is_some_and(|drain| drain.evicts_unmanaged_pods) {
            return Err(BlockReason::NoController);
        }
        if flags.is_gang_member && !drain.is_some_and(|drain| drain.allows_lost_work) {
            return Err(BlockReason::GangMember);
        }
        if flags.safe_to_evict == Some(SafeToEvict::OnCompletion)
            && profile.config.evictor.protects(Protection::DoNotDisruptPods)
        {
            return Err(BlockReason::SafeToEvictOnCompletion);
        }
        if loses_work(pod_move) && !flags.evicts_in_background {
            return Err(BlockReason::RunsToCompletion);
        }
        if pod_move.intent == EvictionIntent::Move
            && drain.is_none()
            && !pod.is_ready()
            && context.get_age(pod.created) < MAX_STARTUP_TIME
        {
            return Err(BlockReason::Starting);
        }
        // A drain moves the other pod too, and the volume follows once both have stopped.
        let may_wait_for_volume = drain.is_some() && profile.config.allow_downtime;
        find_shared_claim(context, id)
            .filter(|_| !may_wait_for_volume)
            .map_or(Ok(None), |claim| Err(BlockReason::SharedClaim(claim)))
    }
}

/// Whether an optional move would discard the pod's work without the consent of its owner.
pub(crate) fn loses_work(&PodMove { context, pod, intent, is_predicted, .. }: &PodMove) -> bool {
    let flags = pod.template.flags;
    let has_opted_in = flags.evict_annotation || flags.safe_to_evict == Some(SafeToEvict::Always);
    is_predicted
        && intent == EvictionIntent::Move
        && flags.runs_to_completion
        && !has_opted_in
        && !context.job_ignores_disruption(pod)
}

/// Returns a ReadWriteOnce claim that another pod keeps attached to this pod's node. An unreadable claim counts as one.
fn find_shared_claim(context: &PlanningContext, id: PodId) -> Option<NamespacedName> {
    let pod = context.pod(id);
    let node = context.snapshot.get_pod_node(id)?;
    let is_shared = |name: &str| {
        let mut others = context
            .snapshot
            .get_pods_on_node(node)
            .iter()
            .filter(|&&other| other != id)
            .map(|&other| context.pod(other));
        others.any(|other| {
            other.key.namespace == pod.key.namespace
                && other.claims().iter().any(|claim| **claim == *name)
                && other.is_active()
        })
    };
    let mut shared =
        pod.claims().iter().filter(|name| is_shared(name)).map(|name| NamespacedName::new(&pod.key.namespace, name));
    shared.find(|key| context.input.cluster.claims.get(key).is_none_or(|claim| claim.single_node))
}
