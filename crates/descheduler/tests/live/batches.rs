//! Evictions without a rate limit.

use crate::harness::*;
use fixtures::{cpu, on};
use testbed::{ControlPlane, Permissions, Process, get_string};

const UNLIMITED_QPS: &str = "--client-connection-qps=-1";

/// All pods violate a taint. The 12 pods of `api` are planned first and have a PDB. The 30 of `web` have none.
fn start_control_plane(disruptions_allowed: u32) -> ControlPlane {
    ControlPlane::start(
        build_tainted_cluster(30)
            .deployment("api", cpu("100m"), on(["old"; 12]))
            .pdb("api", disruptions_allowed)
            .objects,
    )
}

#[test]
fn evictions_without_a_prediction_are_concurrent_and_respect_every_limit() {
    let (control_plane, policy) =
        (start_control_plane(9), build_taint_policy(&format!("{NO_PACING}\nlandingCheck: false")));

    let log = run_once(&control_plane, &policy, &[UNLIMITED_QPS]);

    let evicted = control_plane.list_evicted_pods();
    let list_indices = |app: &str| {
        (0..).zip(&evicted).filter(|(_, pod)| pod.starts_with(app)).map(|(index, _)| index).collect::<Vec<u32>>()
    };
    assert_eq!([list_indices("api").len(), list_indices("web").len()], [9, 30]);
    assert!(
        list_indices("web").first() < list_indices("api").last(),
        "no web pod was evicted before the last pod of the PDB: {evicted:?}"
    );
    assert_none_evicted_twice(&control_plane);
    assert_eq!(control_plane.api.list("/api/v1/namespaces/shop/events").len(), 39);
    assert!(log.contains("totalEvicted=39"));
}

#[test]
fn evictions_with_a_prediction_keep_their_order() {
    let (control_plane, policy) = (start_control_plane(12), build_taint_policy(NO_PACING));
    let plan = run_json_command(&control_plane, &policy, &["plan", "-o", "json"]);
    let planned: Vec<_> =
        plan["evictions"].as_array().unwrap().iter().map(|eviction| get_string(eviction, "/pod")).collect();

    run_once(&control_plane, &policy, &[UNLIMITED_QPS]);

    assert_eq!(planned.len(), 42);
    assert_eq!(control_plane.list_evicted_pods(), planned);
}

#[test]
fn missing_eviction_permission_stops_after_one_request() {
    let (control_plane, policy) =
        (start_control_plane(12), build_taint_policy(&format!("{NO_PACING}\nlandingCheck: false")));
    let user = control_plane.create_user(&Permissions::full().without("create", "pods/eviction"));

    let mut run = Process::start(build_run_command(&control_plane, &user.kubeconfig, &policy).arg(UNLIMITED_QPS));

    assert_eq!(run.wait_for_exit(), Some(1));
    assert_eq!(control_plane.read_audit_log().iter().filter(|request| request.resource == "pods/eviction").count(), 1);
}
