//! The crate's entry point, which runs one scheduling cycle for each query.

use crate::{
    FilterResult, QueryCache, Ranking, TopologySpreadState, UnschedulableReason,
    cycle_state::CycleState,
    filter,
    hazards::{self, Hazard},
    node_search,
    overlay::{Overlay, TerminationStage},
    plugins::dynamic_resources,
    probability,
    scorer::Scorer,
};
use cluster::{
    ClusterSnapshot, NodeId, NodeSet, PodId, Resource, TopologySpreadConstraint,
    scheduler::{Plugin, Profile},
};
use std::borrow::Cow;

/// Simulates kube-scheduler for the replacements of a snapshot's pods.
pub struct SchedulerSimulator<'c> {
    /// The simulated evictions, assumed pods and taints that every query takes into account.
    pub overlay: Overlay<'c>,
    /// Query results that are shared between pods.
    pub cache: QueryCache<'c>,
    profiles: &'c [Profile],
    /// Applies to a pod whose `schedulerName` matches none of `profiles`.
    fallback_profile: Profile,
}

/// The predicted outcome of scheduling a pod's replacement.
#[derive(Debug)]
pub struct SchedulingPrediction {
    /// The nodes that pass every filter.
    pub feasible: NodeSet,
    /// The nodes with a non-negligible probability of being selected, highest score first. `None` if the pod's
    /// scheduler uses a score plugin that is not modelled.
    pub likely: Option<Vec<(NodeId, f64)>>,
    /// A replacement that needs the capacity of an evicted pod is scheduled only after that pod is deleted.
    stage: TerminationStage,
    /// The stage at which no node fitted, so that the scheduler would try preemption.
    failed_stage: Option<TerminationStage>,
    /// A pending pod that would take a node that is otherwise feasible.
    rival: Option<PodId>,
}

impl SchedulingPrediction {
    /// Whether the replacement is scheduled only once an evicted pod is deleted.
    pub fn is_late(&self) -> bool {
        self.stage.is_predecessor_deleted()
    }
}

impl<'c> SchedulerSimulator<'c> {
    /// Creates a simulator with an empty overlay. `profiles` are the cluster's scheduler profiles.
    pub fn new(snapshot: &'c ClusterSnapshot<'c>, profiles: &'c [Profile]) -> Self {
        let fallback_profile = Profile { foreign_scores: true, default_spread: Vec::new(), ..Profile::default() };
        Self { overlay: Overlay::new(snapshot), cache: QueryCache::new(snapshot), profiles, fallback_profile }
    }

    /// Predicts where the replacement of `pod` would be scheduled if `pod` were evicted now.
    pub fn predict_scheduling(&self, pod: PodId) -> SchedulingPrediction {
        let mut state = self.build_cycle_state(pod, TerminationStage::first_for(self.overlay.index, pod));
        let mut feasible = filter::run_filters(&state, self.cache.candidates.clone()).nodes;
        let failed_stage = feasible.is_clear().then_some(state.stage);
        if feasible.is_clear() {
            state.stage = TerminationStage::AllDeleted;
            // A released pod may run for many minutes, or stay if its surge is reverted.
            let mut candidates = self.cache.candidates.clone();
            candidates.difference_with(&self.overlay.surge_nodes);
            feasible = filter::run_filters(&state, candidates).nodes;
        }
        let build_state = |other| self.build_cycle_state(other, TerminationStage::AllDeleted);
        let is_contested = state.stage.is_predecessor_deleted() && state.pod.node.is_some();
        let rival =
            if is_contested { hazards::remove_contested_nodes(&state, &mut feasible, build_state) } else { None };
        SchedulingPrediction { failed_stage, rival, ..Self::score_nodes(state, feasible) }
    }

    /// Predicts where the replacement of `pod` would be scheduled while `pod` is still running, as during a surge.
    pub fn predict_surge(&self, pod: PodId) -> SchedulingPrediction {
        let state = self.build_cycle_state(pod, TerminationStage::PredecessorRunning);
        let mut candidates = self.cache.candidates.clone();
        // The target of a live migration has anti-affinity to its source.
        if let Some(node) = state.snapshot.get_pod_node(pod).filter(|_| state.template.flags.evicts_in_background) {
            candidates.remove(node);
        }
        let feasible = filter::run_filters(&state, candidates).nodes;
        SchedulingPrediction {
            failed_stage: feasible.is_clear().then_some(state.stage),
            ..Self::score_nodes(state, feasible)
        }
    }

    /// Returns a harm that the predicted scheduling could do, to the replacement of `pod` or to other pods.
    pub fn find_hazard(&self, pod: PodId, prediction: &SchedulingPrediction) -> Option<Hazard> {
        let SchedulingPrediction { feasible, likely, stage, failed_stage, rival } = prediction;
        let state = self.build_cycle_state(pod, *stage);
        let start_failure = match likely {
            Some(likely) => hazards::find_start_failure(&state, likely.iter().map(|&(node, _)| node)),
            None => hazards::find_start_failure(&state, feasible.ones()),
        };
        let build_state = |other| self.build_cycle_state(other, TerminationStage::AllDeleted);
        start_failure
            .or_else(|| {
                rival
                    .filter(|_| feasible.is_clear())
                    .map(|other| Hazard::PendingPod(state.snapshot.pod(other).key.clone()))
            })
            .or_else(|| hazards::find_preemption(&CycleState { stage: (*failed_stage)?, ..state }))
            .or_else(|| {
                let first_stage = failed_stage.unwrap_or(*stage);
                let state =
                    (!first_stage.is_predecessor_deleted()).then_some(CycleState { stage: first_stage, ..state })?;
                hazards::find_displacement(&state, feasible, build_state)
            })
    }

    fn score_nodes(state: CycleState, feasible: NodeSet) -> SchedulingPrediction {
        let likely = (!state.profile.foreign_scores).then(|| {
            let (feasible_count, sample_size) = (feasible.count_ones(..), state.get_sample_size());
            let scorer = Scorer::new(&state, &feasible, sample_size);
            let candidate_count = probability::count_candidates(feasible_count, sample_size);
            let top_nodes = node_search::find_top_nodes(&state, &scorer, &feasible, candidate_count);
            probability::compute_selection_probabilities(&top_nodes, feasible_count, sample_size)
        });
        SchedulingPrediction { feasible, likely, stage: state.stage, failed_stage: None, rival: None }
    }

    /// Returns those of `nodes` that the pod's own preferences rank highest.
    pub fn select_preferred_nodes(&self, pod: PodId, prediction: &SchedulingPrediction, nodes: &NodeSet) -> NodeSet {
        let state = self.build_cycle_state(pod, prediction.stage);
        let scorer = Scorer::new(&state, &prediction.feasible, state.snapshot.node_count());
        let counts_spread = !state.template.spread.is_empty();
        let get_score = |node| scorer.get_preference_score(node, counts_spread);
        // If no plugin scores one node, none scores any.
        if nodes.minimum().and_then(get_score).is_none() {
            return nodes.clone();
        }
        let max_score = nodes.ones().filter_map(get_score).max();
        state.snapshot.build_node_set(nodes.ones().filter(|&node| get_score(node) == max_score))
    }

    /// Returns the one of `nodes` that the scheduler scores highest.
    pub fn find_top_node(&self, pod: PodId, prediction: &SchedulingPrediction, nodes: &NodeSet) -> Option<NodeId> {
        let state = self.build_cycle_state(pod, prediction.stage);
        let scorer = Scorer::new(&state, &prediction.feasible, state.snapshot.node_count());
        Some(node_search::find_top_nodes(&state, &scorer, nodes, 1).first()?.node)
    }

    /// Adds per-plugin scores and filter reasons to a prediction for `pod`, for display.
    pub fn rank_nodes(&self, pod: PodId, prediction: &SchedulingPrediction) -> Ranking {
        let state = self.build_cycle_state(pod, prediction.stage);
        let reasons = filter::run_filters(&state, self.cache.candidates.clone()).unschedulable_reasons;
        Ranking::new(&state, &prediction.feasible, prediction.likely.as_deref(), reasons)
    }

    /// Filters `candidates` for the replacement of `pod`, at the termination stage at which `prediction` schedules it.
    pub fn filter_nodes_as_predicted(
        &self,
        prediction: &SchedulingPrediction,
        pod: PodId,
        candidates: NodeSet,
    ) -> FilterResult {
        filter::run_filters(&self.build_cycle_state(pod, prediction.stage), candidates)
    }

    /// Filters `candidates` for the replacement of `pod`, after every evicted pod is deleted.
    pub fn filter_nodes(&self, pod: PodId, candidates: NodeSet) -> FilterResult {
        filter::run_filters(&self.build_cycle_state(pod, TerminationStage::AllDeleted), candidates)
    }

    /// Like [`Self::filter_nodes`], without the filters for resources and devices.
    pub fn filter_nodes_ignoring_resources(&self, pod: PodId, candidates: NodeSet) -> FilterResult {
        let state = self.build_cycle_state(pod, TerminationStage::AllDeleted);
        filter::run_filters_except(&[Plugin::NodeResourcesFit, Plugin::DynamicResources], &state, candidates)
    }

    /// Whether `pod` has devices that cannot be read, and its replacement would pass every other filter on its node.
    pub fn fits_own_node_with_unreadable_devices(&self, pod: PodId) -> bool {
        let own_node = self.overlay.index.build_node_set(self.overlay.index.get_pod_node(pod));
        self.filter_nodes(pod, own_node).unschedulable_reasons.0 == [(UnschedulableReason::UnreadableDevices, 1)]
    }

    /// Whether `node` provides an extended resource through devices, so that its allocatable amount is irrelevant.
    pub fn is_backed_by_devices(&self, node: NodeId, resource: &Resource) -> bool {
        self.cache.allocatable[node].get(resource) == 0
            && self.overlay.index.cluster.find_backing_class(resource).is_some()
    }

    /// Returns how many devices `pod` lacks on `node`, and the pod that holds each device that could serve. None if it
    /// lacks none.
    pub fn count_device_shortage(&self, pod: PodId, node: NodeId) -> Option<(i64, Vec<PodId>)> {
        dynamic_resources::count_shortage(&self.build_cycle_state(pod, TerminationStage::AllDeleted), node)
    }

    /// Filters `candidates` with only the checks of the upstream descheduler, for `landingCheck: false`.
    pub fn filter_nodes_upstream(&self, pod: PodId, candidates: NodeSet) -> FilterResult {
        filter::run_upstream_filters(&self.build_cycle_state(pod, TerminationStage::AllTerminating), candidates)
    }

    /// Returns the spread constraints of `pod` or, if it has none, the defaults that its profile lists explicitly.
    pub fn get_spread_constraints(&self, pod: PodId) -> Cow<'c, [TopologySpreadConstraint]> {
        let state = self.build_cycle_state(pod, TerminationStage::AllDeleted);
        if !state.template.spread.is_empty() || state.profile.default_spread_is_built_in {
            return Cow::Borrowed(&state.template.spread);
        }
        [true, false].into_iter().flat_map(|hard| state.get_spread_constraints(hard)).map(Cow::into_owned).collect()
    }

    /// Counts the pods that `constraint` selects on `nodes`, with all evictions and replacements complete. `pod` is a
    /// pod that has the constraint.
    pub fn build_spread_state(
        &self,
        constraint: &TopologySpreadConstraint,
        pod: PodId,
        nodes: &NodeSet,
    ) -> TopologySpreadState {
        let state = self.build_cycle_state(pod, TerminationStage::AllDeleted);
        let constraints = self.get_spread_constraints(pod);
        let same_kind = constraints.iter().filter(|other| other.hard == constraint.hard);
        let mut eligible_nodes = state.get_eligible_nodes(constraint, same_kind);
        eligible_nodes.intersect_with(nodes);
        TopologySpreadState::new(&state, constraint, eligible_nodes)
    }

    fn build_cycle_state(&self, pod_id: PodId, stage: TerminationStage) -> CycleState<'_, 'c> {
        let pod = &**self.overlay.index.pod(pod_id);
        let profile = self.profiles.iter().find(|profile| profile.name == pod.template.scheduler);
        CycleState {
            pod_id,
            pod,
            template: self.overlay.index.get_replacement_template(pod_id),
            stage,
            profile: profile.unwrap_or(&self.fallback_profile),
            snapshot: self.overlay.index,
            overlay: &self.overlay,
            cache: &self.cache,
        }
    }
}
