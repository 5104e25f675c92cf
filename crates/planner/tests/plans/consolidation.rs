//! Which nodes a consolidation drains, and where a nomination sends their pods.

use crate::*;
use cluster::{NodeGroup, TaintPurpose};
use fixtures::{cpu, on};

const DRAIN_ALL: Plugin = ("ConsolidateNodes", "maxNodesToProcess: 0");
const NO_PACING: &str = "maxUnavailablePerWorkload: 100%";

fn list_drained_nodes(plan: &Plan) -> Vec<&str> {
    let drains = plan.taint_additions().filter(|taint| taint.purpose == TaintPurpose::Drain);
    let mut nodes: Vec<_> = drains.map(|taint| &*taint.node).collect();
    nodes.sort_unstable();
    nodes
}

#[test]
fn the_most_expensive_node_is_drained_or_without_prices_the_largest() {
    let cluster = (ClusterBuilder::new().node("large", cpu("8")).node("small", cpu("4").label("price", "high")))
        .deployment("web", cpu("1"), on(["large", "large", "small"]));
    for (costs, expected) in [("[]", "large"), ("[{nodeSelector: price=high, hourly: 2}, {hourly: 1}]", "small")] {
        let plan = build_plan(&format!("{NO_PACING}\nnodeCosts: {costs}"), &[DRAIN_ALL], &cluster);
        assert_eq!(list_drained_nodes(&plan), [expected]);
    }
}

#[test]
fn minimums_of_zones_and_node_groups_keep_nodes() {
    let names = ["a1", "a2", "a3", "b1", "b2", "b3"];
    let nodes =
        names.into_iter().fold(ClusterBuilder::new(), |cluster, name| cluster.node(name, cpu("4").zone(&name[..1])));
    let builder = nodes.deployment("web", cpu("1"), on(names));
    for (args, group_min_size, expected_count) in [
        ("minNodesPerZone: 0", 0, 4),
        ("minNodesPerZone: 2", 0, 2),
        ("surviveZoneLoss: true", 0, 2),
        ("minNodesPerZone: 0", 3, 3),
    ] {
        let mut cluster = builder.build();
        cluster.node_groups =
            vec![NodeGroup { name: "https://groups.example/agrp".to_owned(), min_size: group_min_size }];
        let policy = parse_policy(NO_PACING, &[(DRAIN_ALL.0, &format!("{}, {args}", DRAIN_ALL.1))]);

        let plan = build_plan_with_state(&PersistedState::default(), &policy, &cluster);

        assert_eq!(list_drained_nodes(&plan).len(), expected_count, "{args} {group_min_size}");
        assert_eq!(plan.kept_nodes.len(), names.len() - expected_count);
    }
}

#[test]
fn a_kept_node_names_each_pod_that_keeps_it_and_the_remedy() {
    let pinned = cpu("1").annotation("karpenter.sh/do-not-disrupt", "true");
    let cluster = (ClusterBuilder::new().nodes(["a", "b"], cpu("8")).pod("load", cpu("5"), "b"))
        .deployment("pinned", pinned, on(["a"]))
        .stateful_set("single", cpu("1"), on(["a"]));

    let plan = build_plan("", &[CONSOLIDATE], &cluster);

    let blockers = plan.kept_nodes.iter().flat_map(|kept| &kept.blockers);
    assert_eq!(
        Vec::from_iter(blockers.map(|(pod, reason)| format!(
            "{}: {}",
            pod.key.name,
            reason.describe_remedy().unwrap()
        ))),
        [
            "pinned-0: list DoNotDisruptPods in podProtections.defaultDisabled",
            "single-0: add a replica, or set allowDowntime"
        ]
    );
}

#[test]
fn a_nomination_needs_no_soft_taint_and_follows_the_pods_preferences() {
    for (pod, expected) in
        [(cpu("1"), "a>full"), (cpu("1").node_affinity(fixtures::HOST, "In", &["half"], Some(1)), "a>half")]
    {
        let cluster = (ClusterBuilder::new().nodes(["a", "empty", "full", "half"], cpu("8")))
            .pod("large", cpu("7"), "full")
            .pod("medium", cpu("4"), "half")
            .deployment("web", pod, on(["a"]));

        let plan = build_plan(&format!("{NO_PACING}\nnominateDestinations: true"), &[CONSOLIDATE], &cluster);

        assert_eq!((list_moves(&plan), plan.taint_additions().count()), (vec![expected.to_owned()], 1));
        assert!(plan.evictions().all(|eviction| eviction.destination.as_ref().unwrap().is_nominated));
    }
}
