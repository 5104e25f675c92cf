//! The lifecycle of a Helm release: install, upgrade and uninstall.

use crate::{
    chart::{ROOT, build_service_account_kubeconfig},
    harness::*,
    state::build_state_data,
    surge_cluster::SurgeCluster,
    taints::{build_taint_patch, list_taints},
};
use fixtures::{ClusterBuilder, cpu};
use serde_json::{Value, json};
use std::process::Command;
use testbed::{ControlPlane, Process, get_string, program, wait_until};

const CHART: &str = "charts/descheduler";

/// Runs Helm to completion, executing its hook Jobs in place of a kubelet. Returns the number of Jobs.
#[track_caller]
fn run_helm(control_plane: &ControlPlane, args: &[&str]) -> usize {
    let mut command = Command::new(program("helm"));
    command
        .env_clear()
        .env("HOME", control_plane.directory())
        .env("KUBECONFIG", control_plane.write_kubeconfig("admin", control_plane.port));
    let (mut helm, mut job_count) = (Process::start(command.current_dir(ROOT).args(args)), 0);
    wait_until("Helm has exited", || {
        for job in
            control_plane.api.list("/apis/batch/v1/jobs").iter().filter(|job| job["status"]["succeeded"].is_null())
        {
            run_job(control_plane, job);
            job_count += 1;
        }
        !helm.is_running()
    });
    assert_eq!(helm.wait_for_exit(), Some(0), "{args:?}");
    job_count
}

fn run_job(control_plane: &ControlPlane, job: &Value) {
    let pod = &job["spec"]["template"]["spec"];
    let (kubeconfig, _) = build_service_account_kubeconfig(control_plane, get_string(pod, "/serviceAccountName"));
    let args = pod["containers"][0]["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
    assert_eq!(Process::start(build_command().args(args).arg("--kubeconfig").arg(kubeconfig)).wait_for_exit(), Some(0));
    let now = format!("{:.0}", jiff::Timestamp::now());
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({ "type": kind, "status": "True" }));
    let status = json!({ "succeeded": 1, "startTime": now, "completionTime": now, "conditions": conditions });
    let path = format!("/apis/batch/v1/namespaces/default/jobs/{}/status", get_string(job, "/metadata/name"));
    control_plane.api.patch(&path, json!({ "status": status }));
}

#[test]
fn upgrade_keeps_the_state_whoever_created_it() {
    let data = build_state_data("web");
    let metadata = json!({ "namespace": "default", "labels": { "app.kubernetes.io/managed-by": "descheduler" } });
    let existing = json!({ "metadata": metadata, "data": data });
    let control_plane = ControlPlane::start(
        ClusterBuilder::new().object("v1/ConfigMap", "existing-descheduler-state", existing).objects,
    );

    for release in ["existing", "fresh"] {
        let path = format!("/api/v1/namespaces/default/configmaps/{release}-descheduler-state");
        run_helm(&control_plane, &["install", release, CHART]);
        if release == "fresh" {
            control_plane.api.patch(&path, json!({ "data": data }));
        }
        assert_eq!(
            run_helm(&control_plane, &["upgrade", release, CHART, "--reset-then-reuse-values", "--set=suspend=true"]),
            0
        );
        assert_eq!(control_plane.api.try_get(&path).unwrap()["data"], data, "{release}");
    }
}

#[test]
fn taints_are_removed_when_the_release_loses_its_permission_to_patch_nodes() {
    let control_plane = ControlPlane::start(ClusterBuilder::new().node("a", cpu("4")).objects);
    let consolidate = "--values=charts/descheduler/ci/consolidate-values.yaml";
    run_helm(&control_plane, &["install", "descheduler", CHART]);

    for args in [
        &["upgrade", "descheduler", CHART, "--reset-values"][..],
        &["upgrade", "descheduler", CHART, consolidate, "--set=cmdOptions.dry-run=true"],
        &["uninstall", "descheduler"],
    ] {
        assert_eq!(run_helm(&control_plane, &["upgrade", "descheduler", CHART, consolidate]), 0);
        control_plane
            .api
            .patch("/api/v1/nodes/a", build_taint_patch("descheduler.io/fence", "default-descheduler-state"));

        assert_eq!((run_helm(&control_plane, args), list_taints(&control_plane)), (1, Vec::new()), "{args:?}");
        let roles = control_plane.api.list("/apis/rbac.authorization.k8s.io/v1/clusterroles");
        assert!(roles.iter().all(|role| role["metadata"]["name"] != "descheduler-cleanup"));
    }
}

#[test]
fn surges_are_reverted_when_the_release_loses_its_permission_to_patch_pods() {
    let cluster = SurgeCluster::start();
    cluster.deploy_misplaced("web");

    for args in
        [&["upgrade", "descheduler", CHART, "--set=deschedulerPolicy.surge=Never"][..], &["uninstall", "descheduler"]]
    {
        assert_eq!(
            run_helm(&cluster.control_plane, &["upgrade", "--install", "descheduler", CHART, "--reset-values"]),
            0
        );
        cluster.leave_surge_in_progress("web");

        assert_eq!((run_helm(&cluster.control_plane, args), cluster.count_released_pods("web")), (1, 0), "{args:?}");
        cluster.kubelet.set_paused(false);
        cluster.wait_for_owned_pods("web", &["old"]);
    }
}
