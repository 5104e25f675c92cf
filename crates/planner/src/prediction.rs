//! The landing check: would the replacement be scheduled, and on a node that the strategy accepts?

use crate::{
    block_reason::BlockReason,
    candidate::{EvictionCandidate, NodeChoice, StrategyScope},
    context::PlanningContext,
    plan::{Destination, EvictionIntent, Expectation, MoveMethod, Probabilities},
    profile::ResolvedProfile,
};
use cluster::{NodeId, NodeSet, PodId, Resource};
use scheduler::{SchedulingPrediction, UnschedulableReasons};
use std::sync::Arc;

/// A pod is moved only if an acceptable node is at least this probable.
pub(crate) const MIN_SUCCESS_PROBABILITY: f64 = 2.0 / 3.0;

/// The nodes from which another strategy would evict a pod again.
pub(crate) struct Objection<'a> {
    pub(crate) strategy: &'static str,
    pub(crate) yields_to_hard_spread: bool,
    pub(crate) applies_to: Box<dyn Fn(NodeId) -> bool + 'a>,
}

/// The enabled strategies, as far as a prediction needs them.
pub(crate) trait ObjectionSource {
    fn list_objections<'a>(
        &'a self,
        context: &'a PlanningContext,
        proposer: &StrategyScope,
        pod: PodId,
    ) -> Vec<Objection<'a>>;
}

pub(crate) struct PredictedDestination {
    pub(crate) node: NodeId,
    pub(crate) destination: Destination,
    /// The replacement is scheduled only once an evicted pod is deleted.
    pub(crate) is_late: bool,
    /// The probability of an acceptable node with no objection, or 0 if one was overruled.
    pub(crate) final_probability: f64,
}

pub(crate) fn reaches_threshold(probability: f64, threshold: f64) -> bool {
    probability >= threshold - 1e-9
}

/// `nodeFit` with the reference's filters, for a candidate without the landing check.
pub(crate) fn check_upstream_node_fit(
    context: &PlanningContext,
    profile: &ResolvedProfile,
    pod: PodId,
) -> Result<(), BlockReason> {
    if !profile.config.evictor.node_fit {
        return Ok(());
    }
    let result = context.scheduler.filter_nodes_upstream(pod, exclude_own_node(context, pod, &profile.fit_nodes));
    if result.nodes.is_clear() { Err(BlockReason::FitsNoOtherNode(result.unschedulable_reasons)) } else { Ok(()) }
}

fn exclude_own_node(context: &PlanningContext, pod: PodId, nodes: &NodeSet) -> NodeSet {
    let mut others = nodes.clone();
    if let Some(own_node) = context.snapshot.get_pod_node(pod) {
        others.remove(own_node);
    }
    others
}

pub(crate) fn predict_scheduling(context: &PlanningContext, pod: PodId, method: MoveMethod) -> SchedulingPrediction {
    match method.overlaps_replacement(context.pod(pod)) {
        true => context.scheduler.predict_surge(pod),
        false => context.scheduler.predict_scheduling(pod),
    }
}

/// Returns None for an eviction that is allowed without a destination.
pub(crate) fn predict_destination(
    context: &PlanningContext,
    objection_source: &dyn ObjectionSource,
    scope: &StrategyScope,
    candidate: &EvictionCandidate,
    method: MoveMethod,
    needs_expectation: bool,
) -> Result<Option<PredictedDestination>, BlockReason> {
    let (id, pod, intent) = (candidate.pod, context.pod(candidate.pod), candidate.intent);
    if scope.profile.config.evictor.node_fit && !pod.is_finished() {
        let result = context.scheduler.filter_nodes(id, exclude_own_node(context, id, &scope.profile.fit_nodes));
        if result.nodes.is_clear() {
            return Err(BlockReason::FitsNoOtherNode(result.unschedulable_reasons));
        }
    }
    if !intent.expects_replacement(pod) {
        return Ok(None);
    }

    let (prediction, own_node) = (predict_scheduling(context, id, method), context.snapshot.get_pod_node(id));
    if let Some(hazard) = context.scheduler.find_hazard(id, &prediction) {
        return Err(BlockReason::Hazard(hazard));
    }
    if prediction.feasible.is_clear() {
        // A restarted pod can have its predecessor's devices.
        let keeps_devices = own_node.is_some_and(|node| context.destinations().contains(node))
            && context.scheduler.fits_own_node_with_unreadable_devices(id);
        let restarts_anyway =
            intent == EvictionIntent::Restart && method == MoveMethod::Evict && (keeps_devices || !pod.status.ready);
        if candidate.may_stay_pending || restarts_anyway {
            return Ok(None);
        }
        let other_nodes = exclude_own_node(context, id, &context.scheduler.cache.candidates);
        let result = context.scheduler.filter_nodes_as_predicted(&prediction, id, other_nodes);
        return Err(BlockReason::FitsNoOtherNode(result.unschedulable_reasons));
    }

    let objections =
        if intent == EvictionIntent::Move { objection_source.list_objections(context, scope, id) } else { Vec::new() };
    let mut selector = DestinationSelector { context, candidate, prediction, objections, own_node };
    let repairs_hard_spread = candidate.spread_constraint.as_ref().is_some_and(|constraint| constraint.hard);
    let is_nominated = intent != EvictionIntent::Restart && context.nominates(id) && selector.nominate_node()?;
    let ((node, probabilities), final_probability) = match selector.select_destination() {
        Ok((node, probabilities)) => ((node, probabilities), probabilities.map_or(1.0, |known| known.of_success)),
        Err(_) if repairs_hard_spread && selector.remove_yielding_objections() => (selector.select_destination()?, 0.0),
        Err(reason) => return Err(reason),
    };
    let expectation = needs_expectation.then(|| Arc::new(selector.build_expectation()));
    let destination =
        Destination { node: context.snapshot.node(node).name.clone(), probabilities, is_nominated, expectation };
    Ok(Some(PredictedDestination { node, destination, is_late: selector.prediction.is_late(), final_probability }))
}

/// Returns how much of `node` would stay free with `pod` on it, as a sum of shares in thousandths.
fn measure_remainder(context: &PlanningContext, pod: PodId, node: NodeId) -> i64 {
    let (used, requests) = (context.overlay().get_final_requests(node), &context.pod(pod).template.requests);
    let get_share = |(resource, capacity): (Resource, i64)| {
        let free = capacity.saturating_sub(used.get(&resource)).saturating_sub(requests.get(&resource));
        if capacity > 0 && resource != Resource::Pods { (1000.0 * free as f64 / capacity as f64) as i64 } else { 0 }
    };
    context.snapshot.node(node).allocatable.iter().map(get_share).fold(0, i64::saturating_add)
}

struct DestinationSelector<'a, 'c> {
    context: &'a PlanningContext<'c>,
    candidate: &'a EvictionCandidate<'a>,
    prediction: SchedulingPrediction,
    objections: Vec<Objection<'a>>,
    own_node: Option<NodeId>,
}

impl DestinationSelector<'_, '_> {
    fn is_acceptable(&self, node: NodeId) -> bool {
        self.candidate.intent == EvictionIntent::Restart
            || (Some(node) != self.own_node
                && self.context.destinations().contains(node)
                && (self.candidate.is_acceptable)(self.context, node))
    }

    fn find_objecting_strategy(&self, node: NodeId) -> Option<&'static str> {
        self.objections.iter().find(|objection| (objection.applies_to)(node)).map(|objection| objection.strategy)
    }

    /// Returns whether there were any.
    fn remove_yielding_objections(&mut self) -> bool {
        self.objections.extract_if(.., |objection| objection.yields_to_hard_spread).count() > 0
    }

    fn is_final(&self, node: NodeId) -> bool {
        self.is_acceptable(node) && self.find_objecting_strategy(node).is_none()
    }

    /// Makes the chosen node the only likely one. Returns false if no feasible node is final.
    fn nominate_node(&mut self) -> Result<bool, BlockReason> {
        let (context, pod, NodeChoice { planned, packs }) =
            (self.context, self.candidate.pod, self.candidate.node_choice);
        let select_preferred = |nodes: &NodeSet| context.scheduler.select_preferred_nodes(pod, &self.prediction, nodes);
        let choose_node = || {
            let final_nodes = self.prediction.feasible.ones().filter(|&node| self.is_final(node));
            let nodes = select_preferred(&context.snapshot.build_node_set(final_nodes));
            planned.filter(|&node| nodes.contains(node)).or_else(|| match packs {
                true => nodes.ones().min_by_key(|&node| measure_remainder(context, pod, node)),
                false => context.scheduler.find_top_node(pod, &self.prediction, &nodes),
            })
        };
        // This saves testing every node.
        let is_best =
            |&node: &NodeId| select_preferred(&self.prediction.feasible).contains(node) && self.is_final(node);
        let Some(node) = planned.filter(is_best).or_else(choose_node) else { return Ok(false) };
        self.prediction.likely = Some(vec![(node, 1.0)]);
        context.scheduler.find_hazard(pod, &self.prediction).map_or(Ok(true), |hazard| Err(BlockReason::Hazard(hazard)))
    }

    fn select_destination(&self) -> Result<(NodeId, Option<Probabilities>), BlockReason> {
        let Some(likely_nodes) = &self.prediction.likely else {
            let node = self.prediction.feasible.ones().find(|&node| self.is_final(node));
            return Ok((node.ok_or_else(|| BlockReason::FitsNoHelpfulNode(self.filter_acceptable_nodes()))?, None));
        };

        let (mut of_success, mut best_final, mut best_other) = (0.0, None, None);
        for &(node, probability) in likely_nodes {
            if self.is_final(node) {
                of_success += probability;
                best_final.get_or_insert((node, probability));
            } else {
                best_other.get_or_insert(node);
            }
        }
        match (best_final, best_other) {
            (Some((node, of_destination)), _) if reaches_threshold(of_success, MIN_SUCCESS_PROBABILITY) => {
                Ok((node, Some(Probabilities { of_destination, of_success: of_success.min(1.0) })))
            }
            (_, Some(node)) if of_success < 1.0 - MIN_SUCCESS_PROBABILITY => Err(self.describe_wrong_destination(node)),
            _ => Err(BlockReason::Unsure { percent: (of_success * 100.0) as u8 }),
        }
    }

    fn build_expectation(&self) -> Expectation {
        let snapshot = self.context.snapshot;
        let likely_nodes = match &self.prediction.likely {
            Some(likely) => snapshot.build_node_set(likely.iter().map(|&(node, _)| node)),
            None => self.prediction.feasible.clone(),
        };
        let acceptable_nodes =
            snapshot.build_node_set((0..snapshot.node_count()).filter(|&node| self.is_acceptable(node)));
        Expectation { node_names: self.context.node_names.clone(), likely_nodes, acceptable_nodes }
    }

    fn describe_wrong_destination(&self, id: NodeId) -> BlockReason {
        let node = self.context.snapshot.node(id).name.clone();
        match self.find_objecting_strategy(id).filter(|_| self.is_acceptable(id)) {
            Some(strategy) => BlockReason::WouldMoveAgain { node, strategy },
            None if Some(id) == self.own_node => {
                BlockReason::WouldReturn { node, unschedulable_reasons: self.filter_acceptable_nodes() }
            }
            None => BlockReason::WouldNotHelp { node, unschedulable_reasons: self.filter_acceptable_nodes() },
        }
    }

    /// Returns why the acceptable nodes fail the filters, while the plan's budget for such details lasts.
    fn filter_acceptable_nodes(&self) -> UnschedulableReasons {
        let (context, feasible) = (self.context, &self.prediction.feasible);
        let cost = context.destinations().difference_count(feasible);
        let Some(budget) = context.detail_node_budget.get().checked_sub(cost) else { return Default::default() };
        context.detail_node_budget.set(budget);
        let nodes = context
            .snapshot
            .build_node_set(context.destinations().difference(feasible).filter(|&node| self.is_acceptable(node)));
        context.scheduler.filter_nodes_as_predicted(&self.prediction, self.candidate.pod, nodes).unschedulable_reasons
    }
}
