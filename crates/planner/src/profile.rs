//! A profile, resolved against a cluster.

use crate::{context::PlanningContext, plan::Warning};
use cluster::{InternedString, NamespacedName, NodeId, NodeSet, PodId};
use policy::{
    Profile, WindowStatus,
    args::{Protection, SYSTEM_CRITICAL_PRIORITY},
};

pub(crate) struct ResolvedProfile<'c> {
    pub(crate) config: &'c Profile,
    pub(crate) name: InternedString,
    /// The nodes that its strategies look at.
    pub(crate) nodes: NodeSet,
    /// The nodes that `nodeFit` looks at.
    pub(crate) fit_nodes: NodeSet,
    pub(crate) priority_threshold: i32,
    pub(crate) window_status: WindowStatus,
}

impl<'c> ResolvedProfile<'c> {
    /// None if the profile cannot run.
    pub(crate) fn new(context: &PlanningContext, profile: &'c Profile, warnings: &mut Vec<Warning>) -> Option<Self> {
        let (cluster, snapshot, evictor) = (context.input.cluster, context.snapshot, &profile.evictor);
        let name = InternedString::from(&*profile.name);

        let selectors = [&context.input.policy.node_selector, &profile.node_selector];
        let nodes = snapshot.select_nodes(|node| match &profile.drain {
            Some(drain) => drain.nodes.contains(&*node.name),
            None => node.ready && selectors.iter().all(|selector| selector.matches(node)),
        });
        if nodes.is_clear() {
            warnings.push(Warning::NoNodes { profile: name });
            return None;
        }

        let selector = &evictor.namespace_label_selector;
        if !selector.is_empty()
            && !cluster.namespaces.iter().any(|namespace| selector.matches(&namespace.labels))
            && !snapshot.pod_ids().any(|pod| selector.matches(snapshot.get_namespace_labels(pod)))
        {
            warnings.push(Warning::NoNamespaceMatches { profile: name });
            return None;
        }

        let class = &evictor.priority_threshold.name;
        let priority_threshold = if class.is_empty() || !evictor.protects(Protection::SystemCriticalPods) {
            evictor.priority_threshold.value.unwrap_or(SYSTEM_CRITICAL_PRIORITY)
        } else if let Some(class) = cluster.priority_classes.get(&NamespacedName::cluster_scoped(class)) {
            class.value
        } else {
            warnings.push(Warning::NoPriorityClass { profile: name, class: class.clone() });
            return None;
        };

        let fit_nodes = &snapshot.select_nodes(|node| evictor.node_selector.0.matches(node)) & context.destinations();
        let window_status = profile.windows.get_status(context.input.now);
        if window_status != WindowStatus::Now {
            warnings.push(Warning::OutsideWindow { profile: name.clone(), status: window_status });
        }
        Some(Self { config: profile, name, nodes, fit_nodes, priority_threshold, window_status })
    }

    /// Returns the staying pods of `nodes`, finished ones included, in name order.
    pub(crate) fn list_pods(&self, context: &PlanningContext) -> impl Iterator<Item = (PodId, NodeId)> {
        let placed = context.snapshot.pod_ids().filter_map(|pod| Some((pod, context.snapshot.get_pod_node(pod)?)));
        placed.filter(|&(pod, node)| self.nodes.contains(node) && context.is_staying(pod))
    }

    /// Like `list_pods`, filtered by `predicate` and ordered by node.
    pub(crate) fn list_pods_by_node(
        &self,
        context: &PlanningContext,
        predicate: impl Fn(PodId, NodeId) -> bool,
    ) -> Vec<(PodId, NodeId)> {
        let mut pods: Vec<_> = self.list_pods(context).filter(|&(pod, node)| predicate(pod, node)).collect();
        pods.sort_by_key(|&(_, node)| node);
        pods
    }

    /// Sorts pods so that those which are cheapest to evict come first.
    pub(crate) fn sort_for_eviction(&self, context: &PlanningContext, pods: &mut [PodId]) {
        pods.sort_by_cached_key(|&pod| self.get_eviction_rank(context, pod));
    }

    pub(crate) fn get_eviction_rank(&self, context: &PlanningContext, pod: PodId) -> impl Ord + use<> {
        let (node, pod) = (context.snapshot.get_pod_node(pod), context.pod(pod));
        let loses_work = self.config.landing_check && pod.template.is_owned_by("Job");
        let is_on_preferred_node = self.config.landing_check
            && node.is_some_and(|node| pod.node_affinity().get_preference_weight(context.snapshot.node(node)) > 0);
        (
            loses_work,
            pod.template.priority,
            pod.status.qos,
            pod.template.flags.prefers_no_eviction,
            is_on_preferred_node,
        )
    }
}
