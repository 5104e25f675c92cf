//! Invariants of every plan, checked on seeded clusters and policies.

use crate::*;
use cluster::{Effect, Resource, Resources, TaintPurpose};
use fastrand::Rng;
use fixtures::{HOST, cpu, on};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::LazyLock};

const SEED_COUNT: u64 = 180;
/// A property that is checked less often than this would pass vacuously.
const MIN_CHECK_COUNT: usize = 100;
const STRATEGIES: [Plugin; 10] = [
    TAINTS,
    DUPLICATES,
    (SPREAD.0, "constraints: [DoNotSchedule, ScheduleAnyway]"),
    ("PodLifeTime", "maxPodLifeTimeSeconds: 1, labelSelector: {matchLabels: {tier: web}}"),
    ("RemovePodsViolatingInterPodAntiAffinity", ""),
    (
        "RemovePodsViolatingNodeAffinity",
        "nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution, preferredDuringSchedulingIgnoredDuringExecution]",
    ),
    ("LowNodeUtilization", "thresholds: {cpu: 25}, targetThresholds: {cpu: 50}"),
    ("HighNodeUtilization", "thresholds: {cpu: 25}"),
    (CONSOLIDATE.0, "maxNodesToProcess: 2, thresholds: {cpu: 80}"),
    MAKE_ROOM,
];

/// The cases are generated once for all tests.
static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| (0..SEED_COUNT).map(generate_case).collect());

#[derive(Clone)]
struct Case {
    objects: Vec<Value>,
    /// The names of the pods that were given a protection.
    protected: Vec<String>,
    policy: policy::Policy,
    plan: Plan,
}

/// Adds pods that each select one node, and request slightly more CPU than it has free.
fn add_pending_pods(mut cluster: ClusterBuilder, rng: &mut Rng) -> ClusterBuilder {
    let model = cluster.build();
    for node in rng.choose_multiple(model.nodes.iter(), 2) {
        let pods = model.pods.iter().filter(|pod| pod.node.as_ref() == Some(&node.name));
        let free_millicores = node.allocatable.cpu - pods.map(|pod| pod.template.requests.cpu).sum::<i64>();
        let pod = cpu(&format!("{}m", free_millicores.max(0) + rng.i64(1..300)))
            .spec(json!({ "nodeSelector": { HOST: &*node.name } }));
        cluster = cluster.deployment(&format!("pending-{}", node.name), pod, on([""]));
    }
    cluster
}

fn generate_case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let cluster = fixtures::random::generate_cluster(seed, rng.usize(3..25));
    let mut objects = add_pending_pods(cluster, &mut rng).objects;
    // A command with a taint is all-or-nothing, so low limits and frequent protections would reject most of them.
    let favors_taints = seed.is_multiple_of(3);
    let (limit_factor, protection_range) = if favors_taints { (5, ..250) } else { (1, ..25) };
    let mut protected = Vec::new();
    for pod in objects.iter_mut().filter(|object| object["kind"] == "Pod") {
        match rng.u32(protection_range) {
            0 => pod["metadata"]["annotations"] = json!({ "karpenter.sh/do-not-disrupt": "true" }),
            1 => pod["metadata"]["annotations"] = json!({ "kubernetes.io/config.mirror": "x" }),
            2 => pod["metadata"]["ownerReferences"] = Value::Null,
            3 => pod["spec"]["priority"] = 2_000_000_000.into(),
            4 => pod["spec"]["volumes"] = json!([{ "hostPath": {} }]),
            _ => continue,
        }
        protected.push(pod["metadata"]["name"].as_str().unwrap().to_owned());
    }
    let top_level_yaml = format!(
        "landingCheck: {}\nmaxNoOfPodsToEvictTotal: {}\nmaxNoOfPodsToEvictPerNode: {}\nmaxNoOfPodsToEvictPerNamespace: {}",
        rng.bool(),
        limit_factor * rng.u32(..30),
        limit_factor * rng.u32(1..5),
        limit_factor * rng.u32(1..20),
    );
    let mut plugins = STRATEGIES.to_vec();
    rng.shuffle(&mut plugins);
    let enabled_count = if favors_taints { plugins.len() } else { rng.usize(1..=plugins.len()) };
    let policy = parse_policy(&top_level_yaml, &plugins[..enabled_count]);
    let plan = build_plan_with_state(&PersistedState::default(), &policy, &fixtures::build_model(&objects));
    Case { objects, protected, policy, plan }
}

fn for_each_case(mut check: impl FnMut(u64, Case)) {
    for (seed, case) in (0..).zip(CASES.iter()) {
        check(seed, case.clone());
    }
}

#[test]
fn the_cases_exercise_every_strategy_and_taint_purpose() {
    const MIN_CASE_COUNT: usize = 5;
    let eviction_count: usize = CASES.iter().map(|case| case.plan.evictions().count()).sum();
    assert!(eviction_count > 3 * CASES.len(), "only {eviction_count} evictions");
    for (strategy, _) in STRATEGIES {
        let has_eviction = |case: &&Case| case.plan.evictions().any(|eviction| eviction.origin.strategy == strategy);
        let case_count = CASES.iter().filter(has_eviction).count();
        assert!(case_count >= MIN_CASE_COUNT, "{strategy} evicts in only {case_count} cases");
    }
    for purpose in [TaintPurpose::Drain, TaintPurpose::ReserveCapacity, TaintPurpose::Avoid] {
        let has_taint = |case: &&Case| case.plan.taint_additions().any(|taint| taint.purpose == purpose);
        let case_count = CASES.iter().filter(has_taint).count();
        assert!(case_count >= MIN_CASE_COUNT, "{purpose:?} is planned in only {case_count} cases");
    }
}

/// Returns the size of the largest group of evictions that have the same key.
fn get_max_group_size<K: Ord>(plan: &Plan, key: impl Fn(&Eviction) -> K) -> u64 {
    let mut counts = BTreeMap::new();
    plan.evictions().for_each(|eviction| *counts.entry(key(eviction)).or_insert(0) += 1);
    counts.into_values().max().unwrap_or(0)
}

#[test]
fn the_plan_does_not_depend_on_the_order_of_the_input() {
    for_each_case(|seed, mut case| {
        Rng::with_seed(seed).shuffle(&mut case.objects);
        assert!(
            build_plan_with_state(&PersistedState::default(), &case.policy, &fixtures::build_model(&case.objects))
                == case.plan,
            "seed {seed}"
        );
    });
}

#[test]
fn no_limit_is_exceeded() {
    for_each_case(|seed, Case { plan, policy, .. }| {
        assert!(Some(get_max_group_size(&plan, |_| ())) <= policy.limits.total, "seed {seed}");
        assert!(
            Some(get_max_group_size(&plan, |eviction| eviction.pod.node.clone())) <= policy.limits.per_node,
            "seed {seed}"
        );
        assert!(
            Some(get_max_group_size(&plan, |eviction| eviction.pod.key.namespace.clone()))
                <= policy.limits.per_namespace,
            "seed {seed}"
        );
        assert!(get_max_group_size(&plan, |eviction| eviction.pod.key.clone()) <= 1, "seed {seed}");
        for eviction in plan.evictions() {
            let is_concurrent = |other: &&Eviction| {
                other.wave == eviction.wave && other.pod.template.workload == eviction.pod.template.workload
            };
            assert!(
                plan.evictions().filter(is_concurrent).count() as u32 <= (eviction.workload_size / 4).max(1),
                "seed {seed}"
            );
        }
    });
}

#[test]
fn no_protected_pod_is_evicted() {
    for_each_case(|seed, Case { plan, protected, .. }| {
        assert_eq!(
            list_evicted_pods(&plan)
                .into_iter()
                .find(|&name| protected.iter().any(|protected_name| protected_name == name)),
            None,
            "seed {seed}"
        );
    });
}

#[test]
fn every_wave_leaves_each_workload_an_available_pod() {
    for_each_case(|seed, mut case| {
        let spec = json!({ "selector": {} });
        let pdb = json!({ "spec": spec, "status": { "disruptionsAllowed": 1 + seed % 9 } });
        case.objects =
            ClusterBuilder { objects: case.objects }.object("policy/v1/PodDisruptionBudget", "all", pdb).objects;
        let cluster = fixtures::build_model(&case.objects);
        let plan = build_plan_with_state(&PersistedState::default(), &case.policy, &cluster);
        for eviction in plan.evictions() {
            let workload = eviction.pod.template.workload.as_ref().unwrap();
            let is_concurrent = |other: &&Eviction| {
                other.wave == eviction.wave && other.pod.template.workload.as_ref() == Some(workload)
            };
            let ready_count = cluster.list_workload_pods(workload).filter(|pod| pod.is_ready()).count();
            assert!(plan.evictions().filter(is_concurrent).count() < ready_count, "seed {seed}: {workload}");
            assert!(!eviction.causes_downtime, "seed {seed}: {workload}");
        }
    });
}

#[test]
fn a_node_gets_at_most_one_taint_and_it_is_in_the_command_that_needs_it() {
    for_each_case(|seed, Case { plan, .. }| {
        let mut tainted_nodes = std::collections::BTreeSet::new();
        assert!(plan.taint_additions().all(|taint| tainted_nodes.insert(&taint.node)), "seed {seed}");
        for command in &plan.commands {
            let purpose = match command.origin.strategy {
                strategy if strategy == CONSOLIDATE.0 => TaintPurpose::Drain,
                strategy if strategy == MAKE_ROOM.0 => TaintPurpose::ReserveCapacity,
                _ => continue,
            };
            let taints: Vec<_> = command.taints.iter().map(|taint| (Some(&taint.node), taint.purpose)).collect();
            for eviction in &command.evictions {
                assert_eq!(taints, [(eviction.pod.node.as_ref(), purpose)], "seed {seed}: {}", eviction.pod.key);
            }
        }
    });
}

#[test]
fn no_destination_has_a_planned_no_schedule_taint() {
    let mut checked_count = 0;
    for_each_case(|seed, Case { plan, .. }| {
        for taint in plan.taint_additions().filter(|taint| taint.purpose.effect() == Effect::NoSchedule) {
            for destination in plan.evictions().filter_map(|eviction| eviction.destination.as_ref()) {
                assert_ne!(destination.node, taint.node, "seed {seed}: {:?}", taint.purpose);
                checked_count += 1;
            }
        }
    });
    assert!(checked_count >= MIN_CHECK_COUNT, "only {checked_count} pairs of a taint and a destination");
}

#[test]
fn the_replacements_and_the_pending_pods_fit_their_nodes() {
    let mut checked_count = 0;
    for_each_case(|seed, Case { plan, objects, .. }| {
        let cluster = fixtures::build_model(&objects);
        let replacements =
            plan.evictions().filter_map(|eviction| Some((&eviction.pod, &eviction.destination.as_ref()?.node)));
        let beneficiaries = plan
            .taint_additions()
            .filter_map(|taint| Some((cluster.pods.get(taint.beneficiary.as_ref()?).unwrap(), &taint.node)));
        let added_pods: Vec<_> = replacements.chain(beneficiaries).collect();
        let remaining_pods = (cluster.pods.iter())
            .filter(|pod| plan.evictions().all(|eviction| eviction.pod.key != pod.key))
            .filter_map(|pod| Some((pod, pod.node.as_ref()?)));
        let mut pods_by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (pod, node) in remaining_pods.chain(added_pods.iter().copied()) {
            pods_by_node.entry(node).or_default().push(pod);
        }
        for (pod, node_name) in added_pods {
            let allocatable = &cluster.nodes.iter().find(|node| node.name == *node_name).unwrap().allocatable;
            let mut requested = Resources::default();
            for other in &pods_by_node[node_name] {
                requested.add(&other.template.requests, 1);
            }
            assert!(
                pods_by_node[node_name].len() as i64 <= allocatable.get(&Resource::Pods),
                "seed {seed}: {node_name}"
            );
            // A generated node may be overcommitted from the start in a resource that the pod does not request.
            for (resource, _) in pod.template.requests.iter().filter(|&(_, amount)| amount > 0) {
                assert!(
                    requested.get(&resource) <= allocatable.get(&resource),
                    "seed {seed}: {resource} of {node_name}"
                );
            }
            checked_count += 1;
        }
    });
    assert!(checked_count >= MIN_CHECK_COUNT, "only {checked_count} pods have a predicted node");
}
