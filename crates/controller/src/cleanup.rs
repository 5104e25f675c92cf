//! `descheduler cleanup`: removes what an installation has left on nodes and pods.

use crate::{
    Api, Error, api::REQUEST_TIMEOUT, informers::Informers, needs::Need, nomination::gates::remove_gate, now,
    state::State, surges::revert_surges, taints::TaintManager,
};
use cluster::{Kind, ManagedTaint, Surge};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tracing::warn;

/// The model exposes one managed taint per node at a time, but a node can have one for each key and effect.
const MAX_TAINTS_PER_NODE: usize = 4;

/// What `clean_up` has done.
pub struct CleanupCounts {
    /// The nodes whose taints were removed.
    pub node_count: usize,
    /// The surges that were reverted.
    pub surge_count: usize,
}

/// Removes the taints and reverts the surges that have expired or belong to one installation, or with
/// `includes_others` all. It removes every nomination gate.
pub async fn clean_up(api: &Api, state_config_map: &str, includes_others: bool) -> Result<CleanupCounts, Error> {
    let mut informers = Informers::new(api, Default::default());
    informers.watch_kinds(
        [(Kind::Node, Need::Required), (Kind::Pod, Need::Optional), (Kind::ReplicaSet, Need::Optional)].into(),
    );
    informers.wait_for_cache_sync(REQUEST_TIMEOUT).await?;
    if !informers.cache().cluster.has_synced(Kind::Pod) {
        warn!("RBAC denies listing pods, so no surge is reverted");
    }
    let owner = State::new(api, state_config_map).owner();
    let taint_manager = TaintManager { api, informers: &informers, owner, stop: &CancellationToken::new() };
    let is_removable =
        |taint: &ManagedTaint| includes_others || taint.owner == taint_manager.owner || taint.until <= now();
    let node_count = taint_manager.list_tainted_nodes(is_removable).len();
    let is_reverted =
        |surge: &Surge| includes_others || taint_manager.owner == *surge.owner || surge.expires_at <= now();
    let gated_pods: Vec<_> =
        informers.cache().cluster.pods.iter().filter(|pod| pod.nomination_gate().is_some()).cloned().collect();
    // Removing another installation's gate only leaves the choice of a node to the scheduler.
    let removals = gated_pods.iter().filter_map(|pod| Some(remove_gate(api, pod, pod.nomination_gate()?)));
    let gate_result: Result<(), Error> = join_all(removals).await.into_iter().collect();
    let surge_result = revert_surges(&informers, is_reverted).await;
    for _ in 0..MAX_TAINTS_PER_NODE {
        taint_manager.remove_taints(is_removable, "cleanup").await?;
    }
    gate_result?;
    Ok(CleanupCounts { node_count, surge_count: surge_result? })
}
