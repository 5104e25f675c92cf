//! Converts ReplicaSets, StatefulSets, ReplicationControllers and Jobs.

use super::{
    error::Invalid,
    requests::list_container_requests,
    rules,
    values::{clamp_to_u32, intern_non_empty},
};
use crate::wire::{controllers as wire, meta::ObjectMeta};
use cluster::{
    ControllerTemplate, Interned, Job, JobDisruption, Kind, NamespacedName, ReplicaController, Selector,
    StatefulSetRules, Workload,
};

/// Typical exit codes of an evicted container: a generic error, SIGKILL and SIGTERM.
const EXIT_CODES_ON_EVICTION: [i32; 3] = [1, 137, 143];

const DEFAULT_BACKOFF_LIMIT: i32 = 6;

/// The fields that the three kinds of replica controller share.
struct CommonSpec<'a> {
    replicas: Option<i32>,
    min_ready_seconds: i32,
    selector: Selector,
    template: &'a wire::PodTemplateSpec,
}

pub(super) fn convert_replica_set(
    key: NamespacedName,
    wire::ReplicaSet { metadata, spec, status }: wire::ReplicaSet,
) -> Result<ReplicaController, Invalid> {
    let wire::ReplicaSetSpec { replicas, min_ready_seconds, ref selector, ref template } = spec;
    let spec = CommonSpec { replicas, min_ready_seconds, selector: rules::convert_selector(Some(selector))?, template };
    build_replica_controller(Kind::ReplicaSet, key, &metadata, spec, &status.conditions)
}

pub(super) fn convert_replication_controller(
    key: NamespacedName,
    wire::ReplicationController { metadata, spec, status }: wire::ReplicationController,
) -> Result<ReplicaController, Invalid> {
    let wire::ReplicationControllerSpec { replicas, min_ready_seconds, ref selector, ref template } = spec;
    let spec = CommonSpec { replicas, min_ready_seconds, selector: rules::convert_match_labels(selector), template };
    build_replica_controller(Kind::ReplicationController, key, &metadata, spec, &status.conditions)
}

pub(super) fn convert_stateful_set(
    key: NamespacedName,
    wire::StatefulSet { metadata, spec, status }: wire::StatefulSet,
) -> Result<ReplicaController, Invalid> {
    let rules = StatefulSetRules {
        is_ordered: spec.pod_management_policy == "OrderedReady",
        first_ordinal: clamp_to_u32(spec.ordinals.start),
        partition: clamp_to_u32(match &spec.update_strategy.rolling_update {
            Some(rolling_update) => rolling_update.partition,
            None if spec.update_strategy.kind == "RollingUpdate" => status.current_replicas,
            None => 0,
        }),
        current_revision: status.current_revision.as_str().into(),
        update_revision: status.update_revision.as_str().into(),
        is_status_stale: status.observed_generation < metadata.generation,
    };
    let wire::StatefulSetSpec { replicas, min_ready_seconds, ref selector, ref template, .. } = spec;
    let spec = CommonSpec { replicas, min_ready_seconds, selector: rules::convert_selector(Some(selector))?, template };
    let controller = build_replica_controller(Kind::StatefulSet, key, &metadata, spec, &[])?;
    Ok(ReplicaController { stateful_set: Some(Box::new(rules)), ..controller })
}

fn build_replica_controller(
    kind: Kind,
    key: NamespacedName,
    metadata: &ObjectMeta,
    CommonSpec { replicas, min_ready_seconds, selector, template }: CommonSpec,
    conditions: &[wire::ReplicaCondition],
) -> Result<ReplicaController, Invalid> {
    let (replicas, spec) = (clamp_to_u32(replicas.unwrap_or(1)), &template.spec);
    // Most ReplicaSets are old revisions, whose templates would only take memory.
    let template = match replicas {
        0 => ControllerTemplate::default(),
        _ => {
            let containers = spec.containers.iter().chain(&spec.init_containers);
            let containers = containers.map(|container| (container.name.as_str(), &container.resources));
            let container_requests = list_container_requests(containers, &spec.resources)?;
            ControllerTemplate { node_name: intern_non_empty(&spec.node_name), container_requests }
        }
    };
    let reports_failure = |condition: &wire::ReplicaCondition| {
        condition.kind == "ReplicaFailure" && condition.status == "True" && condition.reason != "FailedDelete"
    };
    Ok(ReplicaController {
        workload: Workload::from_controller(
            key.namespace.clone(),
            kind.name(),
            &key.name,
            &metadata.labels.iter().collect(),
        ),
        key,
        uid: metadata.uid.as_str().into(),
        replicas,
        min_ready_seconds: clamp_to_u32(min_ready_seconds),
        selector,
        template: Interned::new(template),
        being_deleted: metadata.deletion_timestamp.is_some(),
        fails_to_create_pods: conditions.iter().any(reports_failure),
        stateful_set: None,
    })
}

pub(super) fn convert_job(
    key: NamespacedName,
    wire::Job { metadata, spec, status }: wire::Job,
) -> Result<Job, Invalid> {
    let has_succeeded_pod = status.succeeded > 0 || !status.uncounted_terminated_pods.succeeded.is_empty();
    Ok(Job {
        key,
        disruption: classify_disruption(&spec, &status),
        replaces_after_deletion: spec.pod_replacement_policy == "Failed" || spec.pod_failure_policy.is_some(),
        is_work_queue_done: spec.completions.is_none() && has_succeeded_pod,
        being_deleted: metadata.deletion_timestamp.is_some(),
        node_name: intern_non_empty(&spec.template.spec.node_name),
    })
}

/// Determines how an eviction counts against the Job's pod failure policy and backoff limits.
fn classify_disruption(spec: &wire::JobSpec, status: &wire::JobStatus) -> JobDisruption {
    const FATAL: JobDisruption = JobDisruption::Counted { spare: 0 };
    if spec.active_deadline_seconds.is_some() {
        // A restarted pod may exceed `activeDeadlineSeconds`.
        return FATAL;
    }
    let mut may_be_counted = false;
    for rule in spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules) {
        let always_matches = (rule.on_pod_conditions.iter())
            .any(|pattern| pattern.kind == "DisruptionTarget" && matches!(pattern.status.as_str(), "" | "True"));
        let may_match = rule.on_exit_codes.as_ref().is_some_and(|codes| {
            EXIT_CODES_ON_EVICTION.iter().any(|code| codes.values.contains(code) == (codes.operator == "In"))
        });
        match rule.action.as_str() {
            _ if !always_matches && !may_match => {}
            "Ignore" if always_matches && !may_be_counted => return JobDisruption::Ignored,
            "Ignore" => {}
            "Count" => may_be_counted = true,
            _ => return FATAL,
        }
        if always_matches {
            break;
        }
    }
    // The index of a failed pod is unknown, so every failure counts against `backoffLimitPerIndex`.
    let limit = [spec.backoff_limit, spec.backoff_limit_per_index].into_iter().flatten().min();
    let failed = clamp_to_u32(status.failed) + clamp_to_u32(status.terminating);
    let failed = failed.saturating_add(status.uncounted_terminated_pods.failed.len() as u32);
    JobDisruption::Counted { spare: clamp_to_u32(limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)).saturating_sub(failed) }
}
