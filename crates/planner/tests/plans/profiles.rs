use crate::*;
use fixtures::{HOST, ZONE, cpu, on};

fn build_two_pools() -> ClusterBuilder {
    let nodes = ClusterBuilder::new().node("a", cpu("4").label("pool", "web").zone("a")).node("b", cpu("4").zone("b"));
    nodes.deployment("web", cpu("1m"), on(["a"])).deployment("api", cpu("1m"), on(["b"]))
}

/// `profiles` are the extra keys of each profile, which evicts every pod.
fn build_plan_for_profiles(top_level_yaml: &str, profiles: &[&str]) -> Plan {
    let profiles: Vec<_> = profiles.iter().map(|&extra_key| (extra_key, &[EVICT_ALL_PODS][..])).collect();
    let policy = parse_profiles(&format!("{ALLOW_DOWNTIME}\n{top_level_yaml}"), &profiles);
    build_plan_with_state(&PersistedState::default(), &policy, &build_two_pools().build())
}

#[test]
fn a_profile_evicts_only_from_nodes_that_match_its_selector() {
    assert_eq!(list_evicted_pods(&build_plan_for_profiles("", &["nodeSelector: pool=web"])), ["web-0"]);
}

#[test]
fn a_dry_run_profile_does_not_affect_the_evictions_of_live_profiles() {
    let plan = build_plan_for_profiles("", &["dryRun: true", "nodeSelector: pool=web"]);

    assert_eq!(list_evicted_pods(&plan), ["web-0"]);
    assert_eq!(plan.dry_run_evictions().map(|eviction| &*eviction.pod.key.name).collect::<Vec<_>>(), ["api-0"]);
}

#[test]
fn a_dry_run_eviction_keeps_the_hold_of_a_live_profile() {
    let cluster = build_two_pools().build();
    let live = ("", &[("DefaultEvictor", "minPodAge: 25h"), EVICT_ALL_PODS][..]);
    let dry_run = ("dryRun: true", &[EVICT_ALL_PODS][..]);
    for (profiles, live_name) in [([live, dry_run], "p0"), ([dry_run, live], "p1")] {
        let plan =
            build_plan_with_state(&PersistedState::default(), &parse_profiles(ALLOW_DOWNTIME, &profiles), &cluster);

        let holds: Vec<_> = plan.held.iter().map(|hold| (&*hold.pod.key.name, &*hold.origin.profile)).collect();
        assert_eq!(holds, [("api-0", live_name), ("web-0", live_name)]);
        assert_eq!((plan.evictions().count(), plan.dry_run_evictions().count()), (0, 2));
    }
}

#[test]
fn a_closed_maintenance_window_holds_pods_and_reports_the_next_opening() {
    let window = |hour| format!("maintenanceWindows: [{{schedule: '0 {hour} * * *', duration: 2h}}]");

    assert_eq!(build_plan_for_profiles(&window(23), &[""]).evictions().count(), 2);
    assert_eq!(
        list_hold_reasons(&build_plan_for_profiles(&window(22), &[""])),
        ["outside the maintenance windows, and the next opens at 2026-01-02T22:00:00Z"]
    );
    assert_eq!(
        list_hold_reasons(&build_plan_for_profiles(&window(23), &[&window(12)])),
        ["outside the maintenance windows, which never open"]
    );
}

#[test]
fn preferred_anti_affinity_moves_a_pod_only_if_enabled_and_effective() {
    let anti_affine =
        |nodes| build_two_pools().deployment("shy", cpu("1m").peers("podAntiAffinity", "shy", HOST, Some(50)), nodes);
    let plan = |args, cluster| build_plan("", &[("RemovePodsViolatingInterPodAntiAffinity", args)], &cluster);

    assert_eq!(list_moves(&plan("includePreferred: true", anti_affine(on(["a", "a"])))), ["a>b"]);
    assert_eq!(list_moves(&plan("includePreferred: true", anti_affine(on(["a", "a", "b"])))), EMPTY);
    assert_eq!(list_moves(&plan("", anti_affine(on(["a", "a"])))), EMPTY);
}

#[test]
fn spread_applies_the_default_constraints_of_the_scheduler() {
    let constraint = format!("{{maxSkew: 1, topologyKey: {ZONE}, whenUnsatisfiable: DoNotSchedule}}");
    let args = format!("{{defaultingType: List, defaultConstraints: [{constraint}]}}");
    let config =
        format!("schedulerConfig: {{profiles: [{{pluginConfig: [{{name: PodTopologySpread, args: {args}}}]}}]}}");
    let cluster = build_two_pools().deployment("plain", cpu("1m"), on(["a"; 4]));

    assert_eq!(list_moves(&build_plan(&config, &[SPREAD], &cluster)), ["a>b", "a>b"]);
    assert_eq!(list_moves(&build_plan("", &[SPREAD], &cluster)), EMPTY);
}
