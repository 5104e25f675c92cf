//! The constraints in a pod's spec that determine its node.

use crate::{Effect, InternedString, Labeled, Labels, Node, Operator, Selector, Taint};

/// A pod's node selector and node affinity, which depend only on a node's name and labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeAffinity {
    /// `spec.nodeSelector`.
    pub selector: Selector,
    /// If set, a node must match one of the terms.
    pub required: Option<Box<[NodeTerm]>>,
    /// The preferred terms, each after its weight.
    pub preferred: Box<[(i32, NodeTerm)]>,
}

impl NodeAffinity {
    /// Whether `node` matches the node selector and the required affinity.
    pub fn matches_required(&self, node: &Node) -> bool {
        self.selector.matches(node)
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// Returns the total weight of the preferred terms that `node` matches.
    pub fn get_preference_weight(&self, node: &Node) -> i64 {
        self.preferred.iter().filter(|(_, term)| term.matches(node)).map(|&(weight, _)| i64::from(weight)).sum()
    }
}

/// A node selector term.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    /// `matchExpressions`.
    pub labels: Selector,
    /// `matchFields`, which apply to `metadata.name`.
    pub name: Box<[Operator]>,
}

impl NodeTerm {
    /// Whether `node` meets every requirement. An empty term matches no node.
    pub fn matches(&self, node: &Node) -> bool {
        !(self.labels.is_empty() && self.name.is_empty())
            && self.labels.matches(node)
            && self.name.iter().all(|operator| operator.matches(Some(&node.name)))
    }
}

/// A toleration's operator and value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueTest {
    /// `Exists`: matches every taint value.
    Any,
    /// `Equal`: matches this value.
    Equal(InternedString),
    /// `Gt`: matches a greater integer.
    Above(i64),
    /// `Lt`: matches a smaller integer.
    Below(i64),
}

/// An entry of `spec.tolerations`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// `None` tolerates every key.
    pub key: Option<InternedString>,
    /// The taint values that are tolerated.
    pub value: ValueTest,
    /// `None` tolerates every effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        let number = || taint.value.parse::<i64>().ok().filter(|number| *number.to_string() == *taint.value);
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && match &self.value {
                ValueTest::Any => true,
                ValueTest::Equal(value) => *value == taint.value,
                ValueTest::Above(bound) => number().is_some_and(|number| number > *bound),
                ValueTest::Below(bound) => number().is_some_and(|number| number < *bound),
            }
    }
}

/// All tolerations of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tolerations(pub Box<[Toleration]>);

impl Tolerations {
    /// Whether any toleration matches `taint`.
    pub fn tolerate(&self, taint: &Taint) -> bool {
        self.0.iter().any(|toleration| toleration.tolerates(taint))
    }
}

/// The type of a pod affinity term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PodAffinityEffect {
    /// Required affinity.
    Needs,
    /// Required anti-affinity.
    Forbids,
    /// Preferred affinity, or with a negative weight, preferred anti-affinity.
    Prefers(i32),
}

/// A pod affinity or anti-affinity term, with `matchLabelKeys` and the default namespace filled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    /// Whether the term is required or preferred, and affinity or anti-affinity.
    pub effect: PodAffinityEffect,
    /// The node label that defines the domains.
    pub topology_key: InternedString,
    /// `labelSelector`.
    pub selector: Selector,
    /// The namespaces that the term matches by name.
    pub namespaces: Box<[InternedString]>,
    /// Matches further namespaces by label.
    pub namespace_selector: Option<Selector>,
}

impl PodAffinityTerm {
    /// Whether the term applies to pods in `namespace`, which has `labels`.
    pub fn matches_namespace(&self, namespace: &InternedString, labels: &Labels) -> bool {
        self.namespaces.contains(namespace)
            || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}

/// A topology spread constraint, with `matchLabelKeys` filled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologySpreadConstraint {
    /// The node label that defines the domains.
    pub topology_key: InternedString,
    /// `maxSkew`.
    pub max_skew: i64,
    /// Whether `whenUnsatisfiable` is `DoNotSchedule`.
    pub hard: bool,
    /// `labelSelector`.
    pub selector: Selector,
    /// `minDomains`.
    pub min_domains: usize,
    /// Whether `nodeAffinityPolicy` is `Honor`.
    pub honours_affinity: bool,
    /// Whether `nodeTaintsPolicy` is `Honor`.
    pub honours_taints: bool,
}

impl TopologySpreadConstraint {
    /// Whether the constraint counts `pod`. Unlike other selectors, an empty one matches no pod.
    pub fn selects(&self, pod: &impl Labeled) -> bool {
        !self.selector.is_empty() && self.selector.matches(pod)
    }
}

/// A port that a container binds on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `hostPort`.
    pub port: i32,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: InternedString,
    /// `hostIP`. `None` binds every address.
    pub address: Option<InternedString>,
}

impl HostPort {
    /// Whether the two ports cannot be bound on the same node.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}
