//! An API server whose cache is stale, whose watches lag, or whose authorizer is not ready.

use crate::harness::*;
use fixtures::{ClusterBuilder, cpu, on};
use serde_json::{Value, json};
use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};
use testbed::{ControlPlane, Interception, Interceptor, Permissions, Process, get_string, wait_until};

/// From now on, cached lists of pods return the current state, and watches of pods deliver nothing.
fn freeze_pod_cache(control_plane: &ControlPlane) -> Interceptor {
    let version =
        get_string(&control_plane.api.request("GET", "/api/v1/pods", &Value::Null), "/metadata/resourceVersion")
            .to_owned();
    Interceptor::start(control_plane, &control_plane.create_user(&Permissions::full()).name, move |_, target| {
        match target.strip_prefix("/api/v1/pods?") {
            Some(query) if query.contains("watch=") => Interception::Rewrite(format!("{target}&labelSelector=none")),
            Some(query) if query.contains("resourceVersion=0") => {
                Interception::Rewrite(format!("/api/v1/pods?resourceVersion={version}&resourceVersionMatch=Exact"))
            }
            _ => Interception::Forward,
        }
    })
}

fn delete_pod(control_plane: &ControlPlane, name: &str) {
    control_plane
        .api
        .force_delete_pod(&control_plane.api.try_get(&format!("/api/v1/namespaces/shop/pods/{name}")).unwrap())
        .unwrap();
}

#[test]
fn one_shot_runs_do_not_plan_on_a_stale_cache() {
    let control_plane = ControlPlane::start(build_tainted_cluster(4).objects);
    let interceptor = freeze_pod_cache(&control_plane);

    for _ in 0..3 {
        let (code, _) =
            run_with_kubeconfig(&control_plane, &interceptor.kubeconfig, &build_taint_policy("replacementTimeout: 1s"));
        assert_eq!(code, Some(0));
        delete_terminating_pods(&control_plane);
    }

    assert_eq!(control_plane.list_evicted_pods(), ["web-0"]);
}

fn delete_terminating_pods(control_plane: &ControlPlane) {
    for pod in
        control_plane.api.list("/api/v1/pods").iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string())
    {
        control_plane.api.force_delete_pod(pod).unwrap();
    }
}

#[test]
fn deleted_pod_counts_as_unavailable_despite_a_stale_watch() {
    // `web-0` is the first to be evicted, and `api-1` is expected to keep its workload available.
    let cluster = (ClusterBuilder::new().nodes(["old", "new"], cpu("8")))
        .deployment("web", cpu("100m"), on(["old"; 4]))
        .deployment("api", cpu("100m"), on(["old", "new"]));
    let control_plane = ControlPlane::start(cluster.objects);
    let interceptor = freeze_pod_cache(&control_plane);
    let run = Process::start(
        build_run_command(&control_plane, &interceptor.kubeconfig, &build_taint_policy("replacementTimeout: 1s"))
            .arg(ONE_SECOND_INTERVAL),
    );
    run.wait_for_log(CYCLE_END_MESSAGE);

    delete_pod(&control_plane, "web-0");
    delete_pod(&control_plane, "api-1");
    control_plane
        .api
        .patch("/api/v1/nodes/old", json!({ "spec": { "taints": [{ "key": "retired", "effect": "NoSchedule" }] } }));

    wait_until("two cycles have tried to evict the deleted pod", || {
        run.count_in_log("The pod is already deleted") >= 2
    });
    assert_eq!(control_plane.list_evicted_pods(), [""; 0]);
    assert!(run.count_in_log("shop/api-1 is no longer available") > 0);
}

#[test]
fn watch_that_ends_cleanly_with_queued_events_is_not_treated_as_synced() {
    let cluster = ClusterBuilder::new().nodes(["old", "new"], cpu("8")).deployment("web", cpu("100m"), on(["old"]));
    let control_plane = ControlPlane::start(cluster.objects);
    let interceptor =
        Interceptor::start(&control_plane, &control_plane.create_user(&Permissions::full()).name, |_, target| {
            match target.starts_with("/api/v1/nodes?watch") {
                true => Interception::ThrottleWatch {
                    delay: Duration::from_millis(150),
                    timeout: Duration::from_millis(2100),
                },
                false => Interception::Forward,
            }
        });
    let run = Process::start(
        build_run_command(&control_plane, &interceptor.kubeconfig, &build_taint_policy(NO_PACING))
            .arg(ONE_SECOND_INTERVAL),
    );
    run.wait_for_log(CYCLE_END_MESSAGE);
    let queue_events = |count, taints: Value| {
        for index in 0..count {
            let metadata = json!({ "labels": { "index": format!("{index}") } });
            control_plane.api.patch("/api/v1/nodes/old", json!({ "metadata": metadata, "spec": { "taints": taints } }));
        }
    };

    // The taint has long been removed when the watch delivers it.
    queue_events(70, Value::Null);
    queue_events(30, json!([{ "key": "retired", "effect": "NoSchedule" }]));
    queue_events(1, Value::Null);
    let marker = ClusterBuilder::new().node("last", cpu("8").taint("retired", "NoSchedule"));
    control_plane.api.create_all(marker.deployment("api", cpu("100m"), on(["last"])).objects.into_iter().skip(1));

    run.wait_for_log("totalEvicted=1");
    assert_eq!(control_plane.list_evicted_pods(), ["api-0"]);
}

#[test]
fn denials_while_the_api_server_starts_are_not_reported_as_missing_permissions() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let first_request_at = OnceLock::new();
    let interceptor =
        Interceptor::start(&control_plane, &control_plane.create_user(&Permissions::full()).name, move |_, _| {
            match first_request_at.get_or_init(Instant::now).elapsed().as_secs() {
                0..3 => Interception::Reject(503, "starting"),
                3..6 => Interception::Reject(403, r#"User "a" cannot list resource "b""#),
                _ => Interception::Forward,
            }
        });

    let (code, log) = run_with_kubeconfig(&control_plane, &interceptor.kubeconfig, &build_taint_policy(NO_PACING));

    assert_eq!((code, control_plane.list_evicted_pods().len()), (Some(0), 1));
    assert!(!log.contains("permission denied") && !log.contains("would help"), "{log}");
}
