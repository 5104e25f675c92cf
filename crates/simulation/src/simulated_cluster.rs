//! A copy of the cluster, with simulated controllers and a simulated scheduler.

use crate::moves::{Move, MoveResult};
use cluster::{
    Cluster, ClusterSnapshot, Condition, Interned, InternedString, Kind, ManagedTaint, NamespacedName, Node, NodeId,
    Object, Phase, Pod, Seconds, Status, Surge, TaintPurpose, Usage, scheduler::Profile,
};
use fastrand::Rng;
use foldhash::HashSet;
use planner::{Eviction, Input, MoveMethod, Plan, TaintAddition, TaintRemoval};
use scheduler::{SchedulerSimulator, SchedulingPrediction};
use std::sync::Arc;

pub(crate) struct SimulatedCluster<'p> {
    pub(crate) cluster: Cluster,
    pub(crate) now: Seconds,
    schedulers: &'p [Profile],
    rng: Rng,
}

impl<'p> SimulatedCluster<'p> {
    pub(crate) fn new(input: Input<'p>, seed: u64) -> Self {
        let mut cluster = input.cluster.clone();
        // The executor tells a replacement from its predecessor by UID, which a snapshot may omit.
        for pod in input.cluster.pods.iter().filter(|pod| pod.uid.is_empty()) {
            cluster.apply(Object::Pod(Arc::new(Pod { uid: pod.key.to_string().into(), ..Pod::clone(pod) })));
        }
        Self { cluster, now: input.now, schedulers: &input.policy.schedulers, rng: Rng::with_seed(seed) }
    }

    /// Applies a whole plan at once, with each replacement on its predicted node.
    pub(crate) fn apply_plan(&mut self, plan: &Plan) -> Vec<Move> {
        self.remove_taints(&plan.taint_removals);
        plan.taint_additions().for_each(|taint| self.add_taint(taint));
        let moves = self.replace_pods(plan.evictions().cloned().collect(), true);
        for taint in plan.taint_additions().filter(|taint| taint.purpose != TaintPurpose::Drain) {
            self.set_taint(&taint.node, None);
        }
        self.schedule_pending_pods();
        moves
    }

    /// Evicts pods and schedules their replacements. With `uses_predictions`, each goes to its destination if it has one,
    /// and a surge is finished at once.
    pub(crate) fn replace_pods(&mut self, evictions: Vec<Eviction>, uses_predictions: bool) -> Vec<Move> {
        let snapshot = ClusterSnapshot::new(&self.cluster, &[]);
        let mut scheduler = SchedulerSimulator::new(&snapshot, self.schedulers);
        let mut moves = Vec::with_capacity(evictions.len());
        for eviction in evictions {
            let Some(id) = snapshot.find_pod(&eviction.pod.key) else { continue };
            let is_replaced = eviction.intent.expects_replacement(&eviction.pod);
            let destination = eviction.destination.as_ref().filter(|_| uses_predictions);
            let predicted = destination.and_then(|destination| snapshot.find_node(&destination.node));
            let predict = || match eviction.method.overlaps_replacement(&eviction.pod) {
                true => scheduler.predict_surge(id),
                false => scheduler.predict_scheduling(id),
            };
            let nominated = eviction.destination.as_ref().filter(|destination| destination.is_nominated);
            let nominated = nominated.and_then(|destination| snapshot.find_node(&destination.node));
            let mut schedule = |prediction: SchedulingPrediction| {
                nominated
                    .filter(|&node| prediction.feasible.contains(node))
                    .or_else(|| sample_node(prediction, &mut self.rng))
            };
            let node = predicted.or_else(|| is_replaced.then(|| schedule(predict()))?);
            scheduler.overlay.evict(id, node);
            let unplaced = if is_replaced { MoveResult::Stranded } else { MoveResult::NotReplaced };
            moves.push(Move {
                eviction,
                result: node.map_or(unplaced, |node| MoveResult::Placed(snapshot.node(node).name.clone())),
            });
        }
        drop(scheduler);
        drop(snapshot);

        for Move { eviction, result } in &moves {
            let pod = &eviction.pod;
            let node = if let MoveResult::Placed(node) = result { Some(node) } else { None };
            if *result == MoveResult::NotReplaced {
                self.cluster.remove(Kind::Pod, &pod.key);
            } else if eviction.method == MoveMethod::Surge && !uses_predictions {
                self.recreate_pod(&Pod { key: build_replacement_key(pod), ..Pod::clone(pod) }, node);
            } else {
                self.recreate_pod(pod, node);
            }
        }
        moves
    }

    /// Stores `pod` with this surge state.
    pub(crate) fn set_surge(&mut self, pod: &Pod, surge: Option<&Surge>) {
        let mut pod = pod.clone();
        pod.instance.get_or_insert_default().surge = surge.cloned().map(Box::new);
        self.cluster.apply(Object::Pod(Arc::new(pod)));
    }

    pub(crate) fn add_taint(&mut self, &TaintAddition { ref node, purpose, until, .. }: &TaintAddition) {
        // The clock stands still during a cycle, yet a taint is a second older than the replacements that follow it.
        let until = until - 1;
        self.set_taint(
            node,
            Some(ManagedTaint { purpose, until, owner: InternedString::default(), raw: Default::default() }),
        );
    }

    pub(crate) fn remove_taints(&mut self, removals: &[TaintRemoval]) {
        removals.iter().for_each(|removal| self.set_taint(&removal.node, None));
    }

    pub(crate) fn schedule_pending_pods(&mut self) {
        let mut waiting: Vec<_> = self.cluster.pods.iter().filter(|pod| pod.is_unschedulable()).cloned().collect();
        if waiting.is_empty() {
            return;
        }
        waiting.sort_by_key(|pod| (std::cmp::Reverse(pod.priority()), pod.created));
        let index = ClusterSnapshot::new(&self.cluster, &[]);
        let (mut scheduler, mut too_large) = (SchedulerSimulator::new(&index, self.schedulers), HashSet::default());
        let mut place = |pod: &Arc<Pod>| {
            let id = index.find_pod(&pod.key).filter(|_| !too_large.contains(&pod.template))?;
            let Some(node) = sample_node(scheduler.predict_scheduling(id), &mut self.rng) else {
                too_large.extend(pod.claims().is_empty().then(|| pod.template.clone()));
                return None;
            };
            scheduler.overlay.evict(id, Some(node));
            Some(index.node(node).name.clone())
        };
        let placed: Vec<_> = waiting.iter().filter_map(|pod| Some((pod, place(pod)?))).collect();
        drop(scheduler);
        placed.into_iter().for_each(|(pod, node)| self.recreate_pod(pod, Some(&node)));
    }

    /// Replaces a pod with a new one, which runs on a node or waits for one.
    pub(crate) fn recreate_pod(&mut self, old: &Pod, node: Option<&InternedString>) {
        let (phase, kind, status, reason) = match node {
            Some(_) => (Phase::Running, "Ready", "True", None),
            None => (Phase::Pending, "PodScheduled", "False", Some("Unschedulable".into())),
        };
        let conditions = Box::new([Condition { kind: kind.into(), status: status.into(), reason }]);
        let status = Interned::new(Status {
            phase,
            ready: node.is_some(),
            qos: old.status.qos,
            conditions,
            ..Status::default()
        });
        // The Ready condition is backdated, so that the replacement is available in the next cycle.
        let min_ready_seconds = node.map_or(0, |_| self.cluster.get_min_ready_seconds(old));
        let transitions = Box::new([self.now - Seconds::from(min_ready_seconds)]);
        let (created, started) = (self.now, node.map(|_| self.now));
        self.cluster.apply(Object::Pod(Arc::new(Pod {
            uid: format!("{}+", old.uid).into(),
            node: node.cloned(),
            created,
            started,
            status,
            transitions,
            ..old.clone()
        })));

        let Some(used) = self.cluster.pod_usage.get(&old.key).and_then(|usage| usage.used.clone()) else { return };
        for (node, times) in [(old.node.as_ref(), -1), (node, 1)] {
            if let Some(usage) =
                node.and_then(|node| self.cluster.node_usage.get(&NamespacedName::cluster_scoped(node)))
            {
                let mut usage = Usage::clone(usage);
                usage.used.iter_mut().for_each(|total| total.add(&used, times));
                self.cluster.apply(Object::NodeMetrics(Arc::new(usage)));
            }
        }
    }

    /// Measurements keep their age.
    pub(crate) fn advance_time(&mut self, time: Seconds) {
        self.now += time;
        let later = |usage: &Arc<Usage>| {
            Arc::new(Usage { measured: usage.measured.map(|at| at + time), ..Usage::clone(usage) })
        };
        let nodes = self.cluster.node_usage.iter().map(later).map(Object::NodeMetrics);
        let renewed: Vec<_> = nodes.chain(self.cluster.pod_usage.iter().map(later).map(Object::PodMetrics)).collect();
        self.cluster.extend(renewed);
    }

    fn set_taint(&mut self, name: &str, taint: Option<ManagedTaint>) {
        if let Some(node) = self.cluster.nodes.get(&NamespacedName::cluster_scoped(name)) {
            self.cluster
                .apply(Object::Node(Arc::new(Node { managed_taint: taint.map(Box::new), ..Node::clone(node) })));
        }
    }
}

/// Returns the key that a surge's replacement has while the released pod exists. No real name has a `+`.
pub(crate) fn build_replacement_key(pod: &Pod) -> NamespacedName {
    NamespacedName::new(&pod.key.namespace, &format!("{}+", pod.key.name))
}

/// One of the nodes that the scheduler might choose, by their probabilities.
fn sample_node(prediction: SchedulingPrediction, rng: &mut Rng) -> Option<NodeId> {
    let Some(likely) = prediction.likely else { return rng.choice(prediction.feasible.ones().collect::<Vec<_>>()) };
    let mut remainder = rng.f64();
    let sampled = likely.iter().find(|(_, probability)| {
        remainder -= probability;
        remainder < 0.0
    });
    sampled.or(likely.first()).map(|&(node, _)| node)
}
