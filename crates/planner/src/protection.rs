//! Which of DefaultEvictor's protections apply to a pod.

use crate::{
    context::{MatchingPdbs, PlanningContext},
    profile::ResolvedProfile,
    protection_kind::{PodProtection, PodProtections},
};
use cluster::{DoNotDisrupt, NamespacedName, Phase, Pod, PodId};
use policy::args::{Evictor, NoEvictionPolicy, Protection, SYSTEM_CRITICAL_PRIORITY};

pub(crate) fn evaluate_protections(context: &PlanningContext, profile: &ResolvedProfile, id: PodId) -> PodProtections {
    let (pod, evictor) = (context.pod(id), &profile.config.evictor);
    let (template, flags) = (&pod.template, pod.template.flags);
    let mut protections = PodProtections::default();
    protections.add(PodProtection::Unreadable, flags.unreadable);
    let namespaces = &evictor.namespace_label_selector;
    protections.add(
        PodProtection::NamespaceLabels,
        !namespaces.is_empty() && !namespaces.matches(context.snapshot.get_namespace_labels(id)),
    );
    if flags.evict_annotation {
        return protections;
    } else if let Some(drain) = &profile.config.drain {
        protections.add(PodProtection::NoOwner, template.owners.is_empty() && !drain.evicts_unmanaged_pods);
        protections.add(PodProtection::LocalStorage, flags.has_empty_dir && !drain.deletes_empty_dir_data);
        protections.add(PodProtection::DoNotDisrupt, has_active_do_not_disrupt(context, pod));
        return protections;
    }

    let protects = |protection| evictor.protects(protection);
    let has_failed = pod.status.phase == Phase::Failed;
    protections.add(PodProtection::Static, flags.is_static);
    protections.add(PodProtection::NoOwner, template.owners.is_empty() && !has_failed);
    protections.add(
        PodProtection::FailedWithNoOwner,
        template.owners.is_empty() && has_failed && protects(Protection::FailedBarePods),
    );
    protections.add(PodProtection::DaemonSet, template.is_owned_by("DaemonSet") && protects(Protection::DaemonSetPods));
    if let Some(priority) =
        template.priority.filter(|&priority| priority >= profile.priority_threshold.min(SYSTEM_CRITICAL_PRIORITY))
    {
        let protection_kind =
            if priority >= SYSTEM_CRITICAL_PRIORITY { PodProtection::Critical } else { PodProtection::Priority };
        protections.add(protection_kind, protects(Protection::SystemCriticalPods));
    }
    protections.add(PodProtection::LocalStorage, flags.local_storage && protects(Protection::PodsWithLocalStorage));
    protections.add(
        PodProtection::DoNotDisrupt,
        has_active_do_not_disrupt(context, pod) && protects(Protection::DoNotDisruptPods),
    );
    let is_mandatory = evictor.no_eviction_policy == NoEvictionPolicy::Mandatory;
    protections.add(PodProtection::PrefersNoEviction, flags.prefers_no_eviction && is_mandatory);
    protections.add(
        PodProtection::PersistentVolumeClaim,
        !pod.claims().is_empty() && has_protected_claim(context, evictor, pod),
    );
    protections.add(
        PodProtection::NoBudget,
        protects(Protection::PodsWithoutPDB) && matches!(context.get_matching_pdbs(id), MatchingPdbs::None),
    );
    protections.add(
        PodProtection::DeviceClaim,
        !template.resource_claims.is_empty() && protects(Protection::PodsWithResourceClaims),
    );
    protections.add(PodProtection::Labels, !evictor.label_selector.matches(pod));
    if let ([owner], 2..) = (&*template.owners, evictor.min_replicas) {
        protections.add(
            PodProtection::FewReplicas,
            context.count_active_pods(&owner.uid) + u64::from(pod.is_finished()) < evictor.min_replicas,
        );
    }
    if let Some(age) = evictor.min_pod_age {
        protections
            .add(PodProtection::Young, pod.started.is_none_or(|started| context.get_age(started) < age.0.as_secs()));
    }
    protections
}

fn has_active_do_not_disrupt(context: &PlanningContext, pod: &Pod) -> bool {
    match pod.template.do_not_disrupt {
        // The annotation guards work in progress.
        _ if pod.is_finished() => false,
        Some(DoNotDisrupt::Ever) => true,
        Some(DoNotDisrupt::For(span)) => {
            pod.started.is_none_or(|started| context.input.now < started.saturating_add(span))
        }
        None => false,
    }
}

fn has_protected_claim(context: &PlanningContext, evictor: &Evictor, pod: &Pod) -> bool {
    let class_of = |name: &str| {
        context.input.cluster.claims.get(&NamespacedName::new(&pod.key.namespace, name))?.storage_class.as_ref()
    };
    let is_protected =
        |class: &cluster::InternedString| evictor.protected_storage_classes().any(|listed| *class == listed);
    evictor.protects(Protection::PodsWithPVC)
        && (evictor.protected_storage_classes().len() == 0
            || pod.claims().iter().any(|name| class_of(name).is_none_or(is_protected)))
}
