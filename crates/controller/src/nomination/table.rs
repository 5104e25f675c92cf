//! The state of each nomination. It is kept in memory only: a gate that nobody knows is simply removed.

use cluster::{InternedString, NamespacedName, NominationGate, Pod, Seconds};
use foldhash::HashMap;
use std::sync::Arc;

/// Any installation removes a gate this long after its admission.
const GATE_DURATION: Seconds = 30;
/// How long a replacement is expected. A StatefulSet's is known by its name, and comes after the grace period.
const CREATION_TIMEOUT: Seconds = 15;
const NAMED_CREATION_TIMEOUT: Seconds = 10 * 60;
/// A replacement that has no node after this long says nothing about its nomination.
const BINDING_TIMEOUT: Seconds = 10 * 60;
/// After this many consecutive misses, destinations are predicted for `FALLBACK_DURATION`.
const MAX_MISS_COUNT: u32 = 3;
const FALLBACK_DURATION: Seconds = 30 * 60;

#[derive(Clone, PartialEq)]
enum Phase {
    Expected,
    /// The webhook has added this gate.
    Gated(NominationGate),
    /// The watch has shown the replacement, which has this UID.
    Created(NominationGate, Box<str>),
}

struct Nomination {
    predecessor: Arc<Pod>,
    node: InternedString,
    phase: Phase,
    deadline: Seconds,
}

/// A gate that is due for removal.
#[derive(Debug, PartialEq)]
pub(crate) struct GateRemoval {
    pub(crate) pod: Arc<Pod>,
    /// The node to nominate first.
    pub(crate) node: Option<InternedString>,
}

/// What became of one nomination.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NominationResult {
    Honoured,
    /// The scheduler has chosen another node.
    Elsewhere,
    /// The API server did not call the webhook.
    NotGated,
}

#[derive(Default)]
pub(crate) struct NominationTable {
    /// The installation's name, while this process is the leader.
    pub(crate) owner: Option<Box<str>>,
    nominations: Vec<Nomination>,
    gated_pods: HashMap<NamespacedName, Arc<Pod>>,
    serial: u32,
    miss_count: u32,
    fallback_until: Seconds,
    /// The results that are not reported yet.
    pub(crate) results: Vec<NominationResult>,
}

impl Nomination {
    /// `name` is empty if the API server has yet to generate it.
    fn expects(&self, controller_uid: &str, name: &str) -> bool {
        let (predecessor, template) = (&self.predecessor, &self.predecessor.template);
        self.phase == Phase::Expected
            && template.owners.first().is_some_and(|owner| *owner.uid == *controller_uid)
            && (!template.is_owned_by("StatefulSet") || *predecessor.key.name == *name)
    }
}

impl NominationTable {
    pub(crate) fn expect_replacement(&mut self, predecessor: Arc<Pod>, node: InternedString, now: Seconds) {
        let timeout =
            if predecessor.template.is_owned_by("StatefulSet") { NAMED_CREATION_TIMEOUT } else { CREATION_TIMEOUT };
        self.nominations.push(Nomination { predecessor, node, phase: Phase::Expected, deadline: now + timeout });
    }

    /// Stops expecting the replacement of `predecessor`, or with None, every replacement.
    pub(crate) fn withdraw(&mut self, predecessor: Option<&Pod>) {
        let is_selected = |nomination: &Nomination| predecessor.is_none_or(|pod| pod.uid == nomination.predecessor.uid);
        self.nominations.retain(|nomination| nomination.phase != Phase::Expected || !is_selected(nomination));
    }

    /// Returns the gate for a new pod, if it is an expected replacement.
    pub(crate) fn claim_gate(&mut self, controller_uid: &str, name: &str, now: Seconds) -> Option<NominationGate> {
        let mut open = self.nominations.iter_mut().filter(|nomination| now < nomination.deadline);
        let nomination = open.find(|nomination| nomination.expects(controller_uid, name))?;
        self.serial = self.serial.wrapping_add(1);
        let gate = NominationGate { owner: self.owner.clone()?, until: now + GATE_DURATION, serial: self.serial };
        (nomination.phase, nomination.deadline) = (Phase::Gated(gate.clone()), gate.until);
        Some(gate)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.nominations.is_empty() && self.gated_pods.is_empty()
    }

    /// Whether some pod has, or is about to have, a gate of this process.
    pub(crate) fn has_open_gates(&self) -> bool {
        self.nominations.iter().any(|Nomination { phase, .. }| match phase {
            Phase::Expected => false,
            Phase::Gated(_) => true,
            Phase::Created(_, uid) => self.gated_pods.values().any(|pod| pod.uid == *uid),
        })
    }

    /// `is_new` means that the cache did not have the pod.
    pub(crate) fn observe_pod(&mut self, pod: &Arc<Pod>, is_new: bool, now: Seconds) {
        if let Some(gate) = pod.nomination_gate() {
            self.gated_pods.insert(pod.key.clone(), pod.clone());
            let phase = Phase::Gated(gate.clone());
            if let Some(nomination) = self.nominations.iter_mut().find(|nomination| nomination.phase == phase) {
                (nomination.phase, nomination.deadline) =
                    (Phase::Created(gate.clone(), pod.uid.clone()), now + BINDING_TIMEOUT);
            }
            return;
        }
        self.forget_gate(pod);
        let controller_uid = pod.template.owners.first().map_or("", |owner| &owner.uid);
        let get_result = |(index, nomination): (usize, &Nomination)| match &nomination.phase {
            Phase::Created(_, uid) if *uid == pod.uid => {
                let is_honoured = *pod.node.as_ref()? == nomination.node;
                Some((index, if is_honoured { NominationResult::Honoured } else { NominationResult::Elsewhere }))
            }
            _ => (is_new && nomination.expects(controller_uid, &pod.key.name))
                .then_some((index, NominationResult::NotGated)),
        };
        if let Some((index, result)) = self.nominations.iter().enumerate().find_map(get_result) {
            self.nominations.remove(index);
            self.results.push(result);
            self.miss_count = if result == NominationResult::Honoured { 0 } else { self.miss_count + 1 };
            if self.miss_count >= MAX_MISS_COUNT {
                (self.miss_count, self.fallback_until) = (0, now + FALLBACK_DURATION);
            }
        }
    }

    pub(crate) fn forget_gate(&mut self, pod: &Pod) {
        if self.gated_pods.get(&pod.key).is_some_and(|gated| gated.uid == pod.uid) {
            self.gated_pods.remove(&pod.key);
        }
    }

    pub(crate) fn is_in_fallback(&self, now: Seconds) -> bool {
        now < self.fallback_until
    }

    /// Returns the gates of this installation if this process leads it, and those that have expired.
    pub(crate) fn list_due_removals(&mut self, now: Seconds) -> Vec<GateRemoval> {
        self.nominations.retain(|nomination| now < nomination.deadline);
        let build_removal = |pod: &Arc<Pod>| {
            let gate = pod.nomination_gate()?;
            let is_own = |nomination: &&Nomination| matches!(&nomination.phase, Phase::Created(own, _) if own == gate);
            let node = self.nominations.iter().find(is_own).map(|nomination| nomination.node.clone());
            let is_expired = !(now + 1..=now + 2 * GATE_DURATION).contains(&gate.until);
            (node.is_some() || is_expired || self.owner.as_ref() == Some(&gate.owner))
                .then(|| GateRemoval { pod: pod.clone(), node })
        };
        self.gated_pods.values().filter_map(build_removal).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fixtures::{ClusterBuilder, NOW, cpu, on};
    use serde_json::json;

    const CONTROLLER_UID: &str = "ReplicaSet-web-v1";

    fn build_pod(uid: &str, node: &str, gate: Option<&NominationGate>) -> Arc<Pod> {
        let gates = json!({ "schedulingGates": gate.map(|gate| [json!({ "name": gate.to_string() })]) });
        let cluster = ClusterBuilder::new().deployment("web", cpu("1").spec(gates), on([node]));
        cluster.patch_object("web-0", json!({ "metadata": { "uid": uid } })).build().pods.iter().next().unwrap().clone()
    }

    fn build_expecting_table() -> NominationTable {
        let mut table = NominationTable { owner: Some("own".into()), ..Default::default() };
        table.expect_replacement(build_pod("old", "a", None), "b".into(), NOW);
        table
    }

    #[test]
    fn only_an_expected_replacement_is_gated_and_only_once() {
        let mut table = build_expecting_table();
        assert_eq!(table.claim_gate("another controller", "", NOW), None);
        assert_eq!(table.claim_gate(CONTROLLER_UID, "", NOW + CREATION_TIMEOUT), None);
        assert!(table.claim_gate(CONTROLLER_UID, "", NOW).is_some());
        assert_eq!(table.claim_gate(CONTROLLER_UID, "", NOW), None);

        let mut table = build_expecting_table();
        table.withdraw(Some(&build_pod("old", "a", None)));
        assert_eq!(table.claim_gate(CONTROLLER_UID, "", NOW), None);
    }

    #[test]
    fn three_consecutive_misses_start_the_fallback() {
        let mut table = build_expecting_table();
        for (node, expected) in [("c", false), ("c", false), ("b", false), ("c", false), ("c", false), ("c", true)] {
            let gated = build_pod("new", "", table.claim_gate(CONTROLLER_UID, "", NOW).as_ref());
            table.observe_pod(&gated, true, NOW);
            assert_eq!(table.list_due_removals(NOW), [GateRemoval { pod: gated, node: Some("b".into()) }]);
            table.observe_pod(&build_pod("new", node, None), false, NOW);
            assert!(table.is_idle());
            assert_eq!(table.is_in_fallback(NOW), expected);
            table.expect_replacement(build_pod("old", "a", None), "b".into(), NOW);
        }
        assert!(!table.is_in_fallback(NOW + FALLBACK_DURATION));
    }

    #[test]
    fn an_unknown_gate_is_removed_by_its_leader_or_once_it_has_expired() {
        for (owner, until, is_due) in
            [("own", NOW + 1, true), ("other", NOW + 1, false), ("other", NOW, true), ("other", Seconds::MAX, true)]
        {
            let mut table = build_expecting_table();
            let pod = build_pod("new", "", Some(&NominationGate { owner: owner.into(), until, serial: 1 }));
            table.observe_pod(&pod, true, NOW);
            assert_eq!(table.list_due_removals(NOW), Vec::from_iter(is_due.then_some(GateRemoval { pod, node: None })));
        }
    }
}
