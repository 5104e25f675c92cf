//! Counts the available pods of each workload.

use crate::input::{Disruptions, Input};
use cluster::{ClusterSnapshot, NamespacedName, PodId, Workload};
use foldhash::{HashMap, HashSet};

#[derive(Clone, Copy, Default)]
pub(crate) struct WorkloadStatus {
    /// The sum of its controllers' `spec.replicas`, if they are readable.
    pub(crate) desired_count: Option<u32>,
    pub(crate) active_count: u32,
    pub(crate) available_count: u32,
    pub(crate) terminating_count: u32,
    /// The bounds of the ids of its available pods. Replicas are adjacent in name order.
    first_available: PodId,
    last_available: PodId,
}

pub(crate) struct Availability<'c> {
    workloads: HashMap<&'c Workload, WorkloadStatus>,
    /// By pod.
    is_available: Vec<bool>,
    /// For each PodDisruptionBudget, the Ready pods that are not available yet, which its status counts as healthy.
    unproven_counts: HashMap<&'c NamespacedName, u32>,
}

impl<'c> Availability<'c> {
    pub(crate) fn new(
        Input { cluster, policy, now, .. }: Input<'c>,
        snapshot: &ClusterSnapshot<'c>,
        disruptions: &Disruptions,
        get_pdb_key: impl Fn(PodId) -> Option<&'c NamespacedName>,
    ) -> Self {
        // The cache may still show these pods as Ready.
        let lost_uids: HashSet<&str> =
            disruptions.evicted.iter().chain(&disruptions.vanished).map(|pod| &*pod.uid).collect();
        let mut workloads: HashMap<_, WorkloadStatus> = HashMap::default();
        let (mut is_available, mut unproven_counts) = (vec![false; snapshot.pod_ids().len()], HashMap::default());
        let (mut last_template, mut min_ready_seconds) = (None, 0);
        for (id, pod) in snapshot.pod_ids().map(|id| (id, snapshot.pod(id))) {
            let Some(workload) =
                pod.template.workload.as_ref().filter(|_| !pod.is_finished() && !snapshot.is_assumed(id))
            else {
                continue;
            };
            let status = workloads.entry(workload).or_default();
            if pod.terminating || lost_uids.contains(&*pod.uid) {
                status.terminating_count += 1;
                continue;
            }
            if policy.enforces_availability() && last_template.replace(&pod.template) != Some(&pod.template) {
                min_ready_seconds = cluster.get_min_ready_seconds(pod);
            }
            status.active_count += 1;
            if pod.is_available(min_ready_seconds, now) {
                is_available[id as usize] = true;
                if status.available_count == 0 {
                    status.first_available = id;
                }
                status.last_available = id;
                status.available_count += 1;
            } else if pod.is_ready()
                && let Some(key) = get_pdb_key(id)
            {
                *unproven_counts.entry(key).or_default() += 1;
            }
        }
        for store in [&cluster.replica_sets, &cluster.stateful_sets, &cluster.replication_controllers] {
            for controller in store.iter() {
                if let Some(status) = workloads.get_mut(&controller.workload) {
                    status.desired_count = Some(status.desired_count.unwrap_or(0).saturating_add(controller.replicas));
                }
            }
        }
        Self { workloads, is_available, unproven_counts }
    }

    pub(crate) fn get_status(&self, workload: &Workload) -> WorkloadStatus {
        self.workloads.get(workload).copied().unwrap_or_default()
    }

    pub(crate) fn is_available(&self, pod: PodId) -> bool {
        self.is_available[pod as usize]
    }

    /// Returns the workload's available pods, in descending order.
    pub(crate) fn list_available_pods(
        &self,
        snapshot: &ClusterSnapshot,
        workload: &Workload,
    ) -> impl Iterator<Item = PodId> {
        let status = self.get_status(workload);
        let is_member = move |pod: PodId| snapshot.pod(pod).template.workload.as_ref() == Some(workload);
        (status.first_available..=status.last_available)
            .rev()
            .filter(move |&pod| self.is_available(pod) && is_member(pod))
    }

    pub(crate) fn count_unproven_pods(&self, pdb: &NamespacedName) -> u32 {
        self.unproven_counts.get(pdb).copied().unwrap_or(0)
    }
}
