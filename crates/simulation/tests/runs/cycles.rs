//! Convergence, backoff and what-if changes.

use crate::*;
use descheduler_simulation::Move;

fn build_crowded_cluster() -> ClusterBuilder {
    ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", cpu("200m"), on(["a", "a", "a", "b", "b", "b"]))
}

#[test]
fn without_the_landing_check_futile_evictions_go_on_for_ever() {
    let cluster = build_crowded_cluster().node("c", cpu("4")).fill("c");
    let policy = |top| build_policy_text(top, &[("RemoveDuplicates", "")]);

    let (checked, unchecked) = (
        run_simulation(&cluster, &policy(""), &[], 9),
        run_simulation(&cluster, &policy("landingCheck: false"), &[], 9),
    );

    assert_eq!((checked.verdict, checked.cycles.len()), (Verdict::Converges, 0));
    assert!(matches!(unchecked.verdict, Verdict::NeverConverges(_)));
    assert_eq!(unchecked.cycles.iter().filter(|cycle| cycle.moves.iter().any(Move::is_futile)).count(), 9);
}

#[test]
fn conflicting_strategies_are_named() {
    let cluster = ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", cpu("1"), on(["a", "b"]));
    let plugins = [("RemoveDuplicates", ""), ("PodLifeTime", "maxPodLifeTimeSeconds: 200")];
    let drawn_together = cluster.pod("ballast", cpu("2500m"), "b").fill("b");

    let Verdict::NeverConverges(strategies) =
        run_simulation(&drawn_together, &build_policy_text("landingCheck: false", &plugins), &[], 9).verdict
    else {
        panic!("the simulation converged");
    };

    assert_eq!(
        strategies.iter().map(|origin| origin.strategy).collect::<Vec<_>>(),
        ["PodLifeTime", "RemoveDuplicates"]
    );
}

#[test]
fn failed_replacements_end_a_cycle_and_the_backoff_delays_the_rest() {
    let tainted = ClusterBuilder::new().node("a", cpu("4").taint("maintenance", "NoSchedule"));
    let cluster =
        (0..6).fold(tainted, |cluster, index| cluster.deployment(&format!("app{index}"), cpu("100m"), on(["a", "a"])));
    let settings = "landingCheck: false\nmaxUnavailablePerWorkload: 1";

    let simulation =
        run_simulation(&cluster, &build_policy_text(settings, &[("RemovePodsViolatingNodeTaints", "")]), &[], 9);

    let move_counts: Vec<_> = simulation.cycles.iter().map(|cycle| cycle.moves.len()).collect();
    assert_eq!(move_counts, [4, 1, 1], "4 are in flight at first, and 1 after the circuit breaker has opened");
}

#[test]
fn nodes_can_be_added_removed_and_tainted_first() {
    let taint = cluster::Taint { key: "x".into(), value: "".into(), effect: cluster::Effect::NoSchedule };
    for (change, expected) in [
        (WhatIf::Add { like: "a".into(), count: 1 }, &[2, 2, 2][..]),
        (WhatIf::Remove("a".into()), &[6]),
        (WhatIf::Taint("a".into(), taint), &[0, 6]),
    ] {
        let after = run_simulation(&build_crowded_cluster(), policy::DEFAULT_POLICY, &[change], 9).after;
        assert_eq!(after.nodes.iter().map(|node| node.pods).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn single_replicas_are_consolidated_by_surge() {
    let names = ["a", "b", "c", "d"];
    let cluster = names.into_iter().fold(ClusterBuilder::new().nodes(names, cpu("4")), |cluster, node| {
        cluster.surgeable_deployment(&format!("app-{node}"), cpu("500m"), on([node]))
    });

    let simulation = run_simulation(&cluster, &build_policy_text("", &[("ConsolidateNodes", "")]), &[], 9);

    let moves: Vec<_> = simulation.cycles.iter().flat_map(|cycle| &cycle.moves).collect();
    assert!(moves.iter().all(|pod_move| pod_move.eviction.method.name() == "surge" && !pod_move.is_futile()));
    let pod_count: i64 = simulation.after.nodes.iter().map(|node| node.pods).sum();
    assert_eq!((simulation.verdict, simulation.after.figures.nodes_in_use, pod_count), (Verdict::Converges, 1, 4));
}
