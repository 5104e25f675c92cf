//! Surges with the real scheduler and controllers.

use crate::{harness::*, surge_cluster::*};
use fixtures::{ClusterBuilder, cpu};
use serde_json::{Value, json};
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};
use testbed::{Interception, Interceptor, Permissions, Process, get_string, wait_until};

const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices";

fn count_ready_endpoints(slice: &Value) -> usize {
    slice["endpoints"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|endpoint| endpoint["conditions"]["ready"] == true)
        .count()
}

#[test]
fn a_one_replica_service_has_a_ready_endpoint_at_every_revision() {
    let cluster = SurgeCluster::start();
    let (control_plane, api) = (&cluster.control_plane, &cluster.control_plane.api);
    let selector = json!({ "app": "web" });
    let service = json!({ "spec": { "selector": selector, "ports": [{ "port": 80 }] } });
    let pdb = json!({ "spec": { "selector": { "matchLabels": selector }, "minAvailable": 1 } });
    cluster.create_objects(ClusterBuilder::new().object("v1/Service", "web", service).object(
        "policy/v1/PodDisruptionBudget",
        "web",
        pdb,
    ));
    cluster.deploy_misplaced("web");
    wait_until("the Service has an endpoint", || api.list(SLICES).iter().map(count_ready_endpoints).eq([1]));
    let first_version = get_string(&api.list(SLICES)[0], "/metadata/resourceVersion").to_owned();
    let (writer, is_done) = (api.clone(), Arc::new(AtomicBool::new(false)));
    let autoscaler = thread::spawn({
        let is_done = is_done.clone();
        move || {
            while !is_done.load(Ordering::Relaxed) {
                writer.patch(&format!("{DEPLOYMENTS}/web/scale"), json!({ "spec": { "replicas": 1 } }));
                thread::sleep(Duration::from_millis(100));
            }
        }
    });

    let log = run_once(control_plane, &build_taint_policy(""), &[]);
    assert!(log.contains("outcome=\"as-predicted\" method=\"surge\"") && log.contains("totalEvicted=1"), "{log}");
    cluster.wait_for_owned_pods("web", &["new"]);

    api.patch("/api/v1/nodes/old", json!({ "spec": { "taints": null } }));
    let (code, output) = cluster.run_command(&["drain", "new"]);
    assert_eq!(code, Some(0), "{output}");
    cluster.wait_for_owned_pods("web", &["old"]);

    let serving_uid = cluster.list_pods("web")[0]["metadata"]["uid"].take();
    cluster.kubelet.fail_image_pulls("web:1");
    api.patch("/api/v1/nodes/new", json!({ "spec": { "unschedulable": null } }));
    api.patch("/api/v1/nodes/old", json!({ "spec": { "taints": [{ "key": "retired", "effect": "NoSchedule" }] } }));
    let logs = [(); 2].map(|()| run_once(control_plane, &build_taint_policy(""), &[]));
    assert!(logs[0].contains("outcome=\"cannot-start\"") && !logs[1].contains(RELEASED_MESSAGE), "{logs:?}");
    cluster.wait_for_owned_pods("web", &["old"]);
    assert_eq!(cluster.list_pods("web")[0]["metadata"]["uid"], serving_uid);

    is_done.store(true, Ordering::Relaxed);
    autoscaler.join().unwrap();
    let path = format!("{SLICES}?watch=1&timeoutSeconds=1&resourceVersion={first_version}");
    let events = api.get_response(&path, "application/json").unwrap().text().unwrap();
    let count_in_event = |line| count_ready_endpoints(&serde_json::from_str::<Value>(line).unwrap()["object"]);
    let counts: Vec<_> = events.lines().map(count_in_event).collect();
    assert!(counts.len() >= 4 && counts.iter().all(|&count| count >= 1) && counts.contains(&2), "{counts:?}");
    assert_eq!(api.try_get(&format!("{DEPLOYMENTS}/web")).unwrap()["metadata"]["generation"], 1);
}

/// Kills a run when it sends its `write_number`-th write to a pod, which then reaches the server or is lost.
fn kill_at_write(cluster: &SurgeCluster, write_number: usize, is_delivered: bool) {
    let (control_plane, write_count) = (&cluster.control_plane, AtomicUsize::new(0));
    let run: Arc<Mutex<Option<Process>>> = Arc::default();
    let killed_run = run.clone();
    let user = control_plane.create_user(&Permissions::full());
    let interceptor = Interceptor::start(control_plane, &user.name, move |method, target| {
        let is_pod_write = method != "GET" && target.contains("/pods/");
        if !is_pod_write || write_count.fetch_add(1, Ordering::Relaxed) + 1 != write_number {
            return Interception::Forward;
        }
        let killed_run = killed_run.clone();
        let kill = move || drop(killed_run.lock().unwrap().take());
        if is_delivered {
            return Interception::ForwardAndThen(Box::new(kill));
        }
        kill();
        Interception::Reject(500, "lost")
    });
    let mut command = build_run_command(control_plane, &interceptor.kubeconfig, &build_taint_policy(""));
    *run.lock().unwrap() = Some(Process::start(&mut command));
    wait_until("the run is killed", || run.lock().unwrap().is_none());
}

#[test]
fn one_run_completes_a_surge_that_was_killed_at_any_step() {
    let cluster = SurgeCluster::start();
    // The first write is the release. The second is the eviction or, if the replacement fails, the restoration.
    for (index, (can_start, write_number, is_delivered)) in [
        (true, 1, false),
        (true, 1, true),
        (true, 2, false),
        (true, 2, true),
        (false, 1, true),
        (false, 2, false),
        (false, 2, true),
    ]
    .into_iter()
    .enumerate()
    {
        let app = format!("app{index}");
        cluster.deploy_misplaced(&app);
        if !can_start {
            cluster.kubelet.fail_image_pulls(&format!("{app}:1"));
        }
        cluster.kubelet.reset_min_ready_count(&app);

        kill_at_write(&cluster, write_number, is_delivered);
        run_once(&cluster.control_plane, &build_taint_policy(""), &[]);

        assert_eq!(cluster.count_released_pods(&app), 0, "{app}");
        cluster.wait_for_owned_pods(&app, &[if can_start { "new" } else { "old" }]);
        assert_eq!(cluster.kubelet.get_min_ready_count(&app), 1, "{app}");
        cluster.delete_deployment(&app);
    }
}

#[test]
fn no_released_pod_outlasts_a_change_of_its_deployment() {
    let cluster = SurgeCluster::start();
    let api = &cluster.control_plane.api;
    let rollout = |history_limit| {
        let template = json!({ "metadata": { "annotations": { "revision": "2" } } });
        json!({ "spec": { "revisionHistoryLimit": history_limit, "template": template } })
    };
    for (app, patch, expected_nodes) in [
        ("rollout", rollout(10), &["new"][..]),
        ("pruned", rollout(0), &["new"]),
        ("grown", json!({ "spec": { "replicas": 2 } }), &["new", "new"]),
        ("stopped", json!({ "spec": { "replicas": 0 } }), &[]),
    ] {
        cluster.deploy_misplaced(app);
        cluster.kubelet.reset_min_ready_count(app);
        cluster.leave_surge_in_progress(app);

        api.patch(&format!("{DEPLOYMENTS}/{app}"), patch);
        cluster.kubelet.set_paused(false);
        cluster.kubelet.wait_until_stable();
        run_once(&cluster.control_plane, &build_taint_policy(""), &[]);

        cluster.wait_for_owned_pods(app, expected_nodes);
        assert_eq!(cluster.kubelet.get_min_ready_count(app), expected_nodes.len().min(1), "{app}");
    }

    cluster.deploy_misplaced("deleted");
    cluster.leave_surge_in_progress("deleted");
    cluster.kubelet.set_paused(false);
    cluster.delete_deployment("deleted");
}

#[test]
fn a_slow_surge_spans_runs_and_is_finished_between_cycles() {
    let cluster = SurgeCluster::start();
    let (control_plane, policy) = (&cluster.control_plane, build_taint_policy("replacementTimeout: 1s"));
    let original = cluster.deploy_misplaced("jvm");
    cluster.kubelet.set_paused(true);

    let logs = [(); 2].map(|()| run_once(control_plane, &policy, &[]));
    assert_eq!(logs.each_ref().map(|log| log.matches(RELEASED_MESSAGE).count()), [1, 0]);
    assert!(logs.iter().all(|log| log.contains("surgesInProgress=1")), "{logs:?}");

    let run = start_descheduler(control_plane, &policy, &["--descheduling-interval=1h"]);
    run.wait_for_log(CYCLE_END_MESSAGE);
    cluster.kubelet.set_paused(false);

    cluster.wait_for_owned_pods("jvm", &["new"]);
    assert_eq!((control_plane.list_evicted_pods(), run.count_in_log(CYCLE_END_MESSAGE)), (vec![original], 1));
}

#[test]
fn a_surge_is_reverted_when_it_is_disabled_stopped_or_cleaned_up() {
    let cluster = SurgeCluster::start();
    let control_plane = &cluster.control_plane;
    let original = cluster.deploy_misplaced("web");
    let assert_reverted = || {
        assert_eq!(cluster.count_released_pods("web"), 0);
        cluster.kubelet.set_paused(false);
        cluster.wait_for_owned_pods("web", &["old"]);
        assert_eq!(cluster.list_pods("web")[0]["metadata"]["name"], original);
    };

    cluster.leave_surge_in_progress("web");
    run_once(control_plane, &build_taint_policy("surge: Never"), &[]);
    assert_reverted();

    cluster.kubelet.set_paused(true);
    let mut run = start_descheduler(control_plane, &build_taint_policy(""), &[]);
    run.wait_for_log(RELEASED_MESSAGE);
    run.terminate();
    assert_eq!(run.wait_for_exit(), Some(0));
    assert_reverted();

    // The replacement is Ready, so the ReplicaSet alone might have kept it.
    cluster.leave_surge_in_progress("web");
    cluster.kubelet.set_paused(false);
    cluster.kubelet.wait_until_stable();
    let (code, output) = cluster.run_command(&["cleanup"]);
    assert!(code == Some(0) && output.contains("Surges that were reverted: 1"), "{output}");
    assert_reverted();
    assert_eq!(control_plane.list_evicted_pods().len(), 1);
}

#[test]
fn without_the_permission_to_patch_pods_one_notice_says_why_they_are_held() {
    let cluster = SurgeCluster::start();
    cluster.deploy_misplaced("web");
    cluster.deploy_on_old_node("api", cpu("100m"), json!({}), &["retired"]);
    let user = cluster.control_plane.create_user(&Permissions::full().without("patch", "pods"));

    let (code, log) = run_with_kubeconfig(&cluster.control_plane, &user.kubeconfig, &build_taint_policy(""));

    let counts = ["RBAC permission to patch pods would help", "grant the RBAC permissions"]
        .map(|text| log.matches(text).count());
    assert_eq!((code, counts), (Some(0), [1, 2]), "{log}");
    assert!(cluster.control_plane.read_audit_log().iter().all(|request| request.code != 403));
}
