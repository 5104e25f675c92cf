//! Whether, when and from what template a controller replaces an evicted pod.

use crate::{
    InternedString, NamespacedName, Seconds,
    owners::{ReplicaController, StatefulSetRules},
    pod::Pod,
    quota::{QuotaEntry, ResourceQuota},
    store::Cluster,
    template::PodTemplate,
};
use std::{fmt, sync::Arc};

/// Why a pod that has a controller would not be replaced now.
#[derive(Clone, Debug, PartialEq)]
pub enum CreationObstacle {
    /// The controller has a `deletionTimestamp`.
    OwnerBeingDeleted,
    /// The controller has the condition `ReplicaFailure`.
    ReplicaFailure,
    /// A Job without `completions` starts no pod once one has succeeded.
    WorkQueueDone,
    /// An OrderedReady StatefulSet creates no pod while one with a lower ordinal is unavailable.
    LowerOrdinalUnavailable,
    /// This ResourceQuota is exceeded in this resource, or requires a value for it.
    Quota(NamespacedName, InternedString),
    /// The namespace's Pod Security level forbids the pod's value of this field.
    PodSecurity(&'static str),
    /// This PriorityClass does not exist.
    MissingPriorityClass(InternedString),
}

impl fmt::Display for CreationObstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OwnerBeingDeleted => write!(f, "its controller is being deleted"),
            Self::ReplicaFailure => write!(f, "its controller reports ReplicaFailure"),
            Self::WorkQueueDone => write!(f, "its Job has no completions, and one of its pods has succeeded"),
            Self::LowerOrdinalUnavailable => write!(f, "its StatefulSet waits for a pod with a lower ordinal"),
            Self::Quota(quota, resource) => write!(f, "the ResourceQuota {quota} would refuse it for {resource}"),
            Self::PodSecurity(field) => write!(f, "Pod Security admission would refuse it for {field}"),
            Self::MissingPriorityClass(name) => write!(f, "its PriorityClass {name} does not exist"),
        }
    }
}

/// Whether evicting `pod` makes its controller want a new pod. `must_leave_node` means that it violates a rule of its
/// node.
pub fn is_created(pod: &Pod, must_leave_node: bool) -> bool {
    // A DaemonSet creates a pod only for the same node.
    pod.will_be_replaced() && !(must_leave_node && pod.template.is_owned_by("DaemonSet"))
}

/// Returns what keeps the controller from creating the replacement, or the API server from admitting it.
pub fn find_creation_obstacle(cluster: &Cluster, pod: &Pod, now: Seconds) -> Option<CreationObstacle> {
    let (controller, job) = (cluster.find_controller(pod), cluster.find_job(pod));
    if controller.is_some_and(|owner| owner.being_deleted) || job.is_some_and(|job| job.being_deleted) {
        Some(CreationObstacle::OwnerBeingDeleted)
    } else if controller.is_some_and(|owner| owner.fails_to_create_pods) {
        Some(CreationObstacle::ReplicaFailure)
    } else if job.is_some_and(|job| job.is_work_queue_done) {
        Some(CreationObstacle::WorkQueueDone)
    } else if controller.is_some_and(|owner| waits_for_lower_ordinal(cluster, owner, pod, now)) {
        Some(CreationObstacle::LowerOrdinalUnavailable)
    } else {
        find_admission_obstacle(cluster, pod)
    }
}

/// Returns why admission would refuse a copy of `pod`, once `pod` is deleted.
pub fn find_admission_obstacle(cluster: &Cluster, pod: &Pod) -> Option<CreationObstacle> {
    let admission = &pod.template.admission;
    // The API server creates the two system classes itself.
    if let Some(name) = admission.priority_class.as_ref().filter(|name| !name.starts_with("system-"))
        && cluster.priority_classes.has_synced()
        && cluster.priority_classes.get(&NamespacedName::cluster_scoped(name)).is_none()
    {
        return Some(CreationObstacle::MissingPriorityClass(name.clone()));
    }
    if let Some(namespace) = cluster.namespaces.get(&NamespacedName::cluster_scoped(&pod.key.namespace))
        && !cluster.lacks_security_contexts
        && let Some(violation) = admission
            .security_violations
            .iter()
            .find(|violation| violation.is_enforced(&namespace.labels, cluster.minor_version))
    {
        return Some(CreationObstacle::PodSecurity(violation.field));
    }
    let (quota, _, entry) = list_quota_counts(cluster, pod).find(|&(_, count, _)| count < 0)?;
    Some(CreationObstacle::Quota(quota.key.clone(), entry.name.clone()))
}

/// Returns each quota that limits pods like `pod`, with the result of [`ResourceQuota::count_admitted_pods`].
pub fn list_quota_counts<'c>(
    cluster: &'c Cluster,
    pod: &Pod,
) -> impl Iterator<Item = (&'c Arc<ResourceQuota>, i64, &'c QuotaEntry)> {
    let quotas = cluster.quotas.in_namespace(&pod.key.namespace);
    quotas.filter_map(|quota| quota.count_admitted_pods(pod).map(|(count, entry)| (quota, count, entry)))
}

/// Returns the pod's position in its StatefulSet, from 0.
fn get_position(controller: &ReplicaController, rules: &StatefulSetRules, pod: &Pod) -> Option<u32> {
    let ordinal: u32 = pod.key.name.strip_prefix(&*controller.key.name)?.strip_prefix('-')?.parse().ok()?;
    ordinal.checked_sub(rules.first_ordinal)
}

fn waits_for_lower_ordinal(cluster: &Cluster, controller: &ReplicaController, pod: &Pod, now: Seconds) -> bool {
    let Some(rules) = controller.stateful_set.as_deref().filter(|rules| rules.is_ordered) else { return false };
    let position = get_position(controller, rules, pod).unwrap_or(0);
    let is_available_predecessor = |other: &&Arc<Pod>| {
        get_position(controller, rules, other).is_some_and(|other| other < position)
            && other.is_available(controller.min_ready_seconds, now)
    };
    let pods = cluster.pods.with_name_prefix(&pod.key.namespace, &controller.key.name);
    pods.filter(is_available_predecessor).count() < position as usize
}

/// Whether a StatefulSet would create the replacement from another revision than `pod` has, or might.
pub fn changes_revision(cluster: &Cluster, pod: &Pod) -> bool {
    let Some(controller) = cluster.find_controller(pod) else { return false };
    let Some(rules) = controller.stateful_set.as_deref().filter(|rules| !rules.update_revision.is_empty()) else {
        return false;
    };
    let is_below_partition = get_position(controller, rules, pod).is_some_and(|position| position < rules.partition);
    let revision = if is_below_partition { &rules.current_revision } else { &rules.update_revision };
    let mut labels = pod.template.labels.iter();
    rules.is_status_stale || labels.any(|(key, value)| *key == "controller-revision-hash" && value != revision)
}

/// Whether the replacement is created only once `pod` is deleted, and not while it is terminating.
pub fn is_created_after_deletion(cluster: &Cluster, pod: &Pod) -> bool {
    pod.template.flags.has_zero_grace_period
        || pod.template.is_owned_by("StatefulSet")
        || pod.template.is_owned_by("DaemonSet")
        || cluster.find_job(pod).is_some_and(|job| job.replaces_after_deletion)
        // A terminating pod still counts against a quota.
        || list_quota_counts(cluster, pod).any(|(_, count, _)| count == 0)
}

/// Returns the `nodeName` of the controller's template, with which the replacement bypasses the scheduler.
pub fn get_pinned_node<'c>(cluster: &'c Cluster, pod: &Pod) -> Option<&'c InternedString> {
    match cluster.find_controller(pod) {
        Some(controller) => controller.template.node_name.as_ref(),
        None => cluster.find_job(pod)?.node_name.as_ref(),
    }
}

/// Returns the replacement's template if it differs from that of `pod`: a container that was resized below the
/// controller's template gets its request back. Injected containers and higher requests are kept, since the webhook
/// that has set them may do so again.
pub fn build_grown_template(cluster: &Cluster, pod: &Pod) -> Option<PodTemplate> {
    let mut growth = [0; 2];
    for (name, current) in &pod.template.container_requests {
        let specified = &cluster.find_controller(pod)?.template.container_requests;
        if let Some((_, specified)) = specified.iter().find(|(other, _)| other == name) {
            growth = [0, 1]
                .map(|index| specified[index].saturating_sub(current[index]).max(0).saturating_add(growth[index]));
        }
    }
    let mut template = (growth != [0; 2]).then(|| PodTemplate::clone(&pod.template))?;
    let [cpu, memory] = &mut template.scored_requests;
    for (amounts, growth) in
        [[&mut template.requests.cpu, cpu], [&mut template.requests.memory, memory]].into_iter().zip(growth)
    {
        for amount in amounts {
            *amount = amount.saturating_add(growth);
        }
    }
    Some(template)
}
