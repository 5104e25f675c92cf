//! The state ConfigMap, under transient errors and a concurrent writer.

use crate::harness::*;
use fixtures::{cpu, on};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering};
use testbed::{ControlPlane, Interception, Interceptor, Permissions, get_string};

const STATE_PATH: &str = "/api/v1/namespaces/default/configmaps/descheduler-state";

/// Returns the `data` of a state ConfigMap, as release 0.1.0 wrote it, with a backoff for one Deployment.
pub(crate) fn build_state_data(deployment: &str) -> Value {
    let until = jiff::Timestamp::now().as_second() + 3600;
    let backoff =
        json!({ "namespace": "shop", "kind": "Deployment", "name": deployment, "failures": 1, "until": until });
    json!({ "state.json": json!({ "version": 1, "backoffs": [backoff], "pause": null, "rotations": {} }).to_string() })
}

fn start_control_plane() -> ControlPlane {
    let state =
        json!({ "metadata": { "namespace": "default", "labels": { "team": "a" } }, "data": build_state_data("web") });
    let cluster = build_tainted_cluster(2).deployment("api", cpu("100m"), on(["old"; 2]));
    ControlPlane::start(cluster.object("v1/ConfigMap", "descheduler-state", state).objects)
}

#[test]
fn nothing_is_evicted_until_the_state_has_been_read() {
    let control_plane = start_control_plane();
    let run_with_failures = |failure_count: usize| {
        let request_count = AtomicUsize::new(0);
        let interceptor = Interceptor::start(
            &control_plane,
            &control_plane.create_user(&Permissions::full()).name,
            move |_, target| match (target == STATE_PATH).then(|| request_count.fetch_add(1, Ordering::Relaxed)) {
                Some(index) if index < failure_count => Interception::Reject([429, 503][index % 2], "try again"),
                _ => Interception::Forward,
            },
        );
        run_with_kubeconfig(&control_plane, &interceptor.kubeconfig, &build_taint_policy("replacementTimeout: 0s")).0
    };

    assert_eq!((run_with_failures(usize::MAX), control_plane.list_evicted_pods()), (Some(1), Vec::new()));
    assert_eq!((run_with_failures(2), control_plane.list_evicted_pods()), (Some(0), vec!["api-0".to_owned()]));
    assert!(get_string(&control_plane.api.try_get(STATE_PATH).unwrap(), "/data/state.json").contains("api-0"));
}

#[test]
fn save_is_retried_and_keeps_the_backoffs_of_a_concurrent_writer() {
    let control_plane = start_control_plane();
    let (api, update_count) = (control_plane.api.clone(), AtomicUsize::new(0));
    let interceptor =
        Interceptor::start(&control_plane, &control_plane.create_user(&Permissions::full()).name, move |method, _| {
            if method != "PUT" || update_count.fetch_add(1, Ordering::Relaxed) > 0 {
                return Interception::Forward;
            }
            api.patch(STATE_PATH, json!({ "data": build_state_data("concurrent") }));
            Interception::Reject(503, "try again")
        });

    let policy = build_taint_policy("replacementTimeout: 0s");
    assert_eq!(run_with_kubeconfig(&control_plane, &interceptor.kubeconfig, &policy).0, Some(0));

    let state = control_plane.api.try_get(STATE_PATH).unwrap();
    assert!(
        ["web", "concurrent", "api-0"].iter().all(|name| get_string(&state, "/data/state.json").contains(name)),
        "{state}"
    );
    assert_eq!(state["metadata"]["labels"]["team"], "a");
}
