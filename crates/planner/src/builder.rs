//! The one place that accepts or rejects what strategies propose, and that changes the planning state.

use crate::{
    block_reason::BlockReason,
    candidate::{CapacityReservation, CommandProposal, EvictionCandidate, StrategyScope, TaintRequest},
    constraints::{self, PodMove, last_replica, limits, max_unavailable, work},
    context::PlanningContext,
    move_method::select_method,
    plan::{
        Atomicity, Command, Eviction, EvictionIntent, Hold, KeptNode, MoveMethod, NodeClasses, Plan, TaintAddition,
        Warning,
    },
    prediction::{self, ObjectionSource, PredictedDestination},
    protection::evaluate_protections,
    reservations::Reservations,
};
use cluster::{InternedString, NodeId, PodId};
use foldhash::HashSet;
use scheduler::Ranking;
use std::{cell::Cell, collections::BTreeMap, sync::Arc};

/// Why a command was not planned.
pub(crate) enum Rejection {
    Blocked(PodId, BlockReason),
    /// It has no pod left to evict, or its pending pod would still not fit.
    Ineffective,
}

impl Rejection {
    /// Whether every other pod on the same node would be blocked too.
    pub(crate) fn blocks_node(&self) -> bool {
        matches!(self, Self::Blocked(_, reason) if reason.blocks_node())
    }
}

/// What happens to one pod during one strategy, for `explain`.
pub(crate) struct DecisionTrace {
    pub(crate) pod: PodId,
    pub(crate) proposal_reason: Option<String>,
    pub(crate) block_reason: Option<BlockReason>,
    pub(crate) ranking: Option<Ranking>,
}

/// An eviction that has passed every check.
pub(crate) struct Approval {
    method: MoveMethod,
    wave: u32,
    pub(crate) prediction: Option<PredictedDestination>,
}

pub(crate) struct PlanBuilder<'s, 'c> {
    context: PlanningContext<'c>,
    objection_source: &'s dyn ObjectionSource,
    reservations: Reservations<'c>,
    plan: Plan,
    held: BTreeMap<PodId, Hold>,
    transaction_depth: usize,
    /// The evictions are about to be sent, so the first wave needs the details that execution checks.
    is_for_execution: bool,
    pub(crate) trace: Option<DecisionTrace>,
}

impl<'s, 'c> PlanBuilder<'s, 'c> {
    pub(crate) fn new(
        context: PlanningContext<'c>,
        objection_source: &'s dyn ObjectionSource,
        plan: Plan,
        is_for_execution: bool,
    ) -> Self {
        let (reservations, held) = (constraints::reserve_existing(&context), BTreeMap::new());
        Self {
            context,
            objection_source,
            reservations,
            plan,
            held,
            transaction_depth: 0,
            is_for_execution,
            trace: None,
        }
    }

    #[inline]
    pub(crate) fn context(&self) -> &PlanningContext<'c> {
        &self.context
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Plans one independent eviction and returns its predicted node, or else holds the pod.
    pub(crate) fn try_eviction(
        &mut self,
        scope: &StrategyScope,
        candidate: &EvictionCandidate,
    ) -> Result<Option<NodeId>, Rejection> {
        if !self.context.is_candidate(candidate.pod) {
            return Err(Rejection::Ineffective);
        }
        let approval =
            self.check_candidate(scope, candidate, false).map_err(|reason| self.hold(scope, candidate.pod, reason))?;
        Ok(self.add_independent_eviction(scope, candidate, approval))
    }

    /// Plans all of a proposal or nothing. It holds no pod, since a search may try many proposals.
    ///
    /// A drain of more pods than the limits allow in any cycle could never be planned that way. If all of them would be
    /// scheduled well, it evicts as many as the limits allow and holds the others.
    pub(crate) fn try_command(
        &mut self,
        scope: &StrategyScope,
        mut proposal: CommandProposal,
    ) -> Result<(), Rejection> {
        let has_candidates = !proposal.candidates.is_empty();
        proposal.candidates.retain(|candidate| self.context.is_candidate(candidate.pod));
        let pods = proposal.candidates.iter().map(|candidate| candidate.pod);
        let is_partial = proposal.reservation.is_none() && limits::exceed_any_cycle(&self.context, pods);
        self.try_transaction(|builder| {
            let taints = proposal.taints.iter().map(|taint| builder.apply_taint(taint, proposal.reservation)).collect();
            let mut evictions = Vec::new();
            if is_partial {
                builder.run_and_roll_back(|builder| builder.apply_all(scope, &proposal.candidates, true))?;
                for candidate in &proposal.candidates {
                    match builder.check_candidate(scope, candidate, false) {
                        Ok(approval) => evictions.push(builder.apply_eviction(scope, candidate, approval)),
                        Err(reason) => _ = builder.hold(scope, candidate.pod, reason),
                    }
                }
            } else {
                evictions = builder.apply_all(scope, &proposal.candidates, false)?;
            }
            if has_candidates && evictions.is_empty() {
                return Err(Rejection::Ineffective);
            }
            if let Some(reservation) = proposal.reservation {
                builder.reserve_capacity(reservation, has_candidates)?;
            }
            let command =
                Command { origin: scope.origin.clone(), evictions, taints, atomicity: Atomicity::AllOrNothing };
            builder.get_commands(scope).push(command);
            Ok(())
        })
    }

    /// Runs `body`, and reverts its commands if it fails. Holds and warnings are kept. `body` must not call
    /// `try_eviction`, which may extend a command from before the transaction.
    pub(crate) fn try_transaction<T, E>(&mut self, body: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (overlay, reservations) = (self.context.overlay().checkpoint(), self.reservations.checkpoint());
        let (command_count, dry_run_count) = (self.plan.commands.len(), self.plan.dry_run_commands.len());
        self.transaction_depth += 1;
        let result = body(self);
        self.transaction_depth -= 1;
        if result.is_err() {
            self.context.scheduler.overlay.rollback_to(overlay);
            self.reservations.rollback_to(reservations);
            self.plan.commands.truncate(command_count);
            self.plan.dry_run_commands.truncate(dry_run_count);
        } else if self.transaction_depth == 0 {
            self.reservations.commit();
        }
        result
    }

    /// Lets a strategy change the overlay to answer a question. Every change is reverted.
    pub(crate) fn simulate<T>(&mut self, body: impl FnOnce(&mut PlanningContext<'c>) -> T) -> T {
        self.run_and_roll_back(|builder| body(&mut builder.context))
    }

    fn run_and_roll_back<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let Err(result) = self.try_transaction(|builder| Err::<std::convert::Infallible, _>(body(builder)));
        result
    }

    /// Records why a pod stays. A protection takes precedence over `reason`.
    pub(crate) fn hold(&mut self, scope: &StrategyScope, pod: PodId, reason: BlockReason) -> Rejection {
        if self.context.is_candidate(pod) {
            let protections = evaluate_protections(&self.context, scope.profile, pod);
            let reason = if protections.is_empty() { reason.clone() } else { BlockReason::Protected(protections) };
            if let Some(trace) = self.trace.as_mut().filter(|trace| trace.pod == pod) {
                trace.block_reason.get_or_insert_with(|| reason.clone());
            }
            let build_hold =
                || Hold { pod: self.context.snapshot.pod(pod).clone(), origin: scope.origin.clone(), reason };
            self.held.entry(pod).or_insert_with(build_hold);
        }
        Rejection::Blocked(pod, reason)
    }

    /// Holds `pods`, whose node cannot be drained because of `rejection`.
    pub(crate) fn hold_node(&mut self, scope: &StrategyScope, pods: &[PodId], rejection: Rejection) {
        let Rejection::Blocked(blocker, reason) = rejection else { return };
        self.hold(scope, blocker, reason.clone());
        let cause = Arc::new((self.context.snapshot.pod(blocker).clone(), reason));
        for &pod in pods.iter().filter(|&&pod| pod != blocker) {
            self.hold(scope, pod, BlockReason::NodeStaysInUse(cause.clone()));
        }
    }

    pub(crate) fn add_warning(&mut self, warning: Warning) {
        self.plan.warnings.push(warning);
    }

    pub(crate) fn add_node_classes(&mut self, classes: NodeClasses) {
        self.plan.classes.push(classes);
    }

    pub(crate) fn add_kept_node(&mut self, node: NodeId, cause: &'static str, blockers: Vec<(PodId, BlockReason)>) {
        let snapshot = self.context.snapshot;
        let blockers = blockers.into_iter().map(|(pod, reason)| (snapshot.pod(pod).clone(), reason)).collect();
        self.plan.kept_nodes.push(KeptNode { node: snapshot.node(node).name.clone(), cause, blockers });
    }

    /// Checks what would block a predicted move to any node, apart from the limits.
    pub(crate) fn check_movable(&self, scope: &StrategyScope, pod: PodId) -> Result<(), BlockReason> {
        let pod_move = PodMove { ignores_limits: true, ..build_probe(&self.context, scope, pod) };
        select_method(&pod_move, &self.reservations, |_, _| Ok(()))
    }

    /// Orders pods of several workloads. An earlier wave comes first, because a later wave meets another cluster than
    /// the plan did, and an only replica comes last.
    pub(crate) fn get_disruption_rank(&self, scope: &StrategyScope, pod: PodId) -> Option<(bool, u32)> {
        self.context.input.policy.enforces_availability().then(|| {
            let pod_move = build_probe(&self.context, scope, pod);
            let wave = constraints::find_wave(&pod_move, &self.reservations).unwrap_or(u32::MAX);
            (max_unavailable::get_workload_size(&pod_move) == 1, wave)
        })
    }

    pub(crate) fn finish(mut self) -> Plan {
        // A node keeps only its last taint, as when one strategy drains a node that another avoids.
        let mut tainted_nodes: HashSet<InternedString> = HashSet::default();
        for command in self.plan.commands.iter_mut().rev() {
            command.taints.retain(|taint| tainted_nodes.insert(taint.node.clone()));
        }
        self.plan.commands.retain(|command| !command.evictions.is_empty() || !command.taints.is_empty());

        // An eviction by a profile with dryRun does not happen, so it leaves the holds of the live profiles.
        let live_profiles = self.context.input.policy.profiles.iter().filter(|profile| !profile.dry_run);
        let is_live = |hold: &Hold| live_profiles.clone().any(|profile| hold.origin.profile == *profile.name);
        let dry_run_pods: HashSet<_> = self.plan.dry_run_evictions().map(|eviction| &eviction.pod.key).collect();
        let stays = |pod, hold: &Hold| {
            !self.context.overlay().is_evicted(pod) || (dry_run_pods.contains(&hold.pod.key) && is_live(hold))
        };
        let held = self.held.into_iter().filter(|(pod, hold)| stays(*pod, hold)).map(|(_, hold)| hold).collect();
        Plan { held, ..self.plan }
    }

    /// Checks the constraints and the prediction, and changes nothing but the trace.
    pub(crate) fn check_candidate(
        &mut self,
        scope: &StrategyScope,
        candidate: &EvictionCandidate,
        ignores_limits: bool,
    ) -> Result<Approval, BlockReason> {
        let context = &self.context;
        let pod_move = PodMove { ignores_limits, ..build_pod_move(context, scope, candidate) };
        let last_method = Cell::new(MoveMethod::Evict);
        let result = select_method(&pod_move, &self.reservations, |method, wave| {
            last_method.set(method);
            let prediction = if pod_move.is_predicted {
                let needs_expectation = self.is_for_execution && wave == 1;
                prediction::predict_destination(
                    context,
                    self.objection_source,
                    scope,
                    candidate,
                    method,
                    needs_expectation,
                )?
            } else {
                prediction::check_upstream_node_fit(context, scope.profile, candidate.pod).map(|()| None)?
            };
            Ok(Approval { method, wave, prediction })
        });
        if let Some(trace) = self.trace.as_mut().filter(|trace| trace.pod == candidate.pod) {
            trace.proposal_reason = Some((candidate.format_reason)());
            trace.ranking = rank_nodes(context, candidate.pod, last_method.get());
        }
        result
    }

    /// Consecutive independent evictions of one strategy share a command. Returns the predicted node.
    pub(crate) fn add_independent_eviction(
        &mut self,
        scope: &StrategyScope,
        candidate: &EvictionCandidate,
        approval: Approval,
    ) -> Option<NodeId> {
        debug_assert_eq!(self.transaction_depth, 0);
        let eviction = self.apply_eviction(scope, candidate, approval);
        self.reservations.commit();
        let (commands, atomicity) = (self.get_commands(scope), Atomicity::Independent);
        match commands.last_mut().filter(|last| last.atomicity == atomicity && last.origin == scope.origin) {
            Some(last) => last.evictions.push(eviction),
            None => commands.push(Command {
                origin: scope.origin.clone(),
                evictions: vec![eviction],
                taints: Vec::new(),
                atomicity,
            }),
        }
        self.context.overlay().get_replacement_node(candidate.pod)
    }

    fn get_commands(&mut self, scope: &StrategyScope) -> &mut Vec<Command> {
        if scope.profile.config.dry_run { &mut self.plan.dry_run_commands } else { &mut self.plan.commands }
    }

    fn apply_all(
        &mut self,
        scope: &StrategyScope,
        candidates: &[EvictionCandidate],
        ignores_limits: bool,
    ) -> Result<Vec<Eviction>, Rejection> {
        let apply = |candidate: &EvictionCandidate| match self.check_candidate(scope, candidate, ignores_limits) {
            Ok(approval) => Ok(self.apply_eviction(scope, candidate, approval)),
            Err(reason) => Err(Rejection::Blocked(candidate.pod, reason)),
        };
        candidates.iter().map(apply).collect()
    }

    fn apply_eviction(
        &mut self,
        scope: &StrategyScope,
        candidate: &EvictionCandidate,
        Approval { method, wave, prediction }: Approval,
    ) -> Eviction {
        let pod_move = PodMove { method, ..build_pod_move(&self.context, scope, candidate) };
        let is_late = prediction.as_ref().is_some_and(|prediction| prediction.is_late);
        let (node, destination) = prediction.map(|prediction| (prediction.node, prediction.destination)).unzip();
        let migrates = pod_move.pod.template.flags.evicts_in_background;
        let causes_downtime = last_replica::causes_downtime(&pod_move, wave, &self.reservations);
        let keeps_last_replica = last_replica::is_enforced(&pod_move);
        let needs_peer = keeps_last_replica && wave == 1 && self.is_for_execution;
        let eviction = Eviction {
            pod: self.context.snapshot.pod(candidate.pod).clone(),
            origin: scope.origin.clone(),
            reason: (candidate.format_reason)(),
            intent: candidate.intent,
            method,
            destination,
            wave,
            workload_size: max_unavailable::get_workload_size(&pod_move),
            is_workload_size_inferred: max_unavailable::is_size_inferred(&pod_move),
            causes_downtime: causes_downtime && !migrates,
            requires_migration: migrates && (work::loses_work(&pod_move) || (causes_downtime && keeps_last_replica)),
            may_stay_pending: candidate.may_stay_pending && node.is_none(),
            available_peer: needs_peer.then(|| last_replica::find_available_peer(&pod_move)).flatten(),
            pdb: self.context.get_matching_pdbs(candidate.pod).get_single().cloned(),
            spread_constraint: candidate.spread_constraint.clone(),
        };
        constraints::reserve_all(&pod_move, wave, &mut self.reservations);
        let (overlaps, overlay) = (method.overlaps_replacement(pod_move.pod), &mut self.context.scheduler.overlay);
        if overlaps {
            overlay.release(candidate.pod, node);
        } else {
            overlay.evict(candidate.pod, node);
        }
        if let Some(node) = node.filter(|_| is_late) {
            overlay.add_late_replacement(candidate.pod, node);
        }
        eviction
    }

    fn apply_taint(
        &mut self,
        &TaintRequest { node, purpose, duration }: &TaintRequest,
        reservation: Option<CapacityReservation>,
    ) -> TaintAddition {
        self.context.scheduler.overlay.set_taint(node, Some(purpose));
        TaintAddition {
            node: self.context.snapshot.node(node).name.clone(),
            purpose,
            until: self.context.input.now + duration,
            beneficiary: reservation.map(|reservation| self.context.pod(reservation.pod).key.clone()),
        }
    }

    /// With `must_fit`, the pod must pass the node's filters once the command's taint is removed.
    fn reserve_capacity(
        &mut self,
        CapacityReservation { pod, node }: CapacityReservation,
        must_fit: bool,
    ) -> Result<(), Rejection> {
        let fits = |context: &mut PlanningContext| {
            context.scheduler.overlay.set_taint(node, None);
            !context.scheduler.filter_nodes(pod, context.snapshot.build_single_node_set(node)).nodes.is_clear()
        };
        if must_fit && !self.simulate(fits) {
            return Err(Rejection::Ineffective);
        }
        self.context.scheduler.overlay.evict(pod, Some(node));
        Ok(())
    }
}

/// Returns None if no pod would be scheduled in place of this one.
pub(crate) fn rank_nodes(context: &PlanningContext, id: PodId, method: MoveMethod) -> Option<Ranking> {
    let pod = context.pod(id);
    (pod.will_be_replaced() || (pod.is_active() && pod.node.is_none()))
        .then(|| context.scheduler.rank_nodes(id, &prediction::predict_scheduling(context, id, method)))
}

fn build_pod_move<'a, 'c>(
    context: &'a PlanningContext<'c>,
    scope: &'a StrategyScope,
    candidate: &EvictionCandidate,
) -> PodMove<'a, 'c> {
    let is_predicted = scope.profile.config.landing_check || candidate.requires_prediction;
    PodMove { intent: candidate.intent, is_predicted, ..build_probe(context, scope, candidate.pod) }
}

/// Returns a predicted move of the pod, for questions about it.
fn build_probe<'a, 'c>(context: &'a PlanningContext<'c>, scope: &'a StrategyScope, id: PodId) -> PodMove<'a, 'c> {
    let (profile, pod) = (scope.profile, context.pod(id));
    PodMove {
        context,
        profile,
        id,
        pod,
        intent: EvictionIntent::Move,
        method: MoveMethod::Evict,
        is_predicted: true,
        ignores_limits: false,
    }
}
