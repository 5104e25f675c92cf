//! Helpers that start clusters and run the binary.

use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use std::{collections::BTreeSet, path::Path, process::Command};
use testbed::{
    Breakpoint, ControlPlane, FakeKubelet, MockServer, Permissions, Process, Protocol, build_https_client, get_string,
    wait_until,
};

pub(crate) const EVICTED_MESSAGE: &str = "\"Evicted pod\"";
pub(crate) const CYCLE_END_MESSAGE: &str = "\"Number of evictions/requests\"";
pub(crate) const ONE_SECOND_INTERVAL: &str = "--descheduling-interval=1s";
pub(crate) const HIGH_QPS: &str = "--client-connection-qps=100";
/// The request that follows the first eviction. The second eviction is not sent until it has completed.
pub(crate) const FIRST_EVENT: &str = "/events";
pub(crate) const TAINT_STRATEGY: (&str, &str) = ("RemovePodsViolatingNodeTaints", "");

/// Policy settings for a control plane without controllers, where no replacement is ever created.
pub(crate) const NO_PACING: &str = "replacementTimeout: 0s\nmaxUnavailablePerWorkload: 100%";

pub(crate) fn build_command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_descheduler"));
    command.env_clear();
    command
}

pub(crate) fn build_run_command(control_plane: &ControlPlane, kubeconfig: &Path, policy: &str) -> Command {
    let mut command = build_command();
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg("--policy-config-file")
        .arg(control_plane.write_file("policy.yaml", policy));
    command.args(["--bind-address=127.0.0.1", "--secure-port=0", "--v=4"]);
    command
}

/// Starts the binary with all RBAC permissions that it can use.
pub(crate) fn start_descheduler(control_plane: &ControlPlane, policy: &str, flags: &[&str]) -> Process {
    Process::start(
        build_run_command(control_plane, &control_plane.create_user(&Permissions::full()).kubeconfig, policy)
            .args(flags),
    )
}

/// Starts one cycle, and returns once it is blocked at its first POST to a path that ends with `path_suffix`.
pub(crate) fn run_to_breakpoint(
    control_plane: &ControlPlane,
    policy: &str,
    path_suffix: &'static str,
) -> (Process, Breakpoint) {
    let breakpoint =
        Breakpoint::start(control_plane, &control_plane.create_user(&Permissions::full()).name, path_suffix);
    let run = Process::start(&mut build_run_command(control_plane, &breakpoint.interceptor.kubeconfig, policy));
    breakpoint.wait_until_hit();
    (run, breakpoint)
}

/// Runs one cycle, which must succeed, and returns its log.
#[track_caller]
pub(crate) fn run_once(control_plane: &ControlPlane, policy: &str, flags: &[&str]) -> String {
    let mut process = start_descheduler(control_plane, policy, flags);
    assert_eq!(process.wait_for_exit(), Some(0));
    process.read_log()
}

/// Runs one cycle with a kubeconfig, and returns its exit code and log.
pub(crate) fn run_with_kubeconfig(
    control_plane: &ControlPlane,
    kubeconfig: &Path,
    policy: &str,
) -> (Option<i32>, String) {
    let mut process = Process::start(build_run_command(control_plane, kubeconfig, policy).arg(HIGH_QPS));
    (process.wait_for_exit(), process.read_log())
}

/// Registers a webhook that denies the eviction of each pod for which `get_denial` returns a Status.
/// It must deny the eviction of `denied_pod`, which is used to wait until the webhook is active.
pub(crate) fn start_eviction_webhook(
    control_plane: &ControlPlane,
    denied_pod: &str,
    get_denial: impl Fn(&str) -> Option<Value> + Send + Sync + 'static,
) -> MockServer {
    let webhook = MockServer::start(Protocol::Https(&control_plane.certificates), move |http_request| {
        let mut review: Value = serde_json::from_slice(&http_request.body).unwrap();
        let request = review["request"].take();
        let status = get_denial(get_string(&request, "/name"));
        review["response"] = json!({ "uid": request["uid"], "allowed": status.is_none(), "status": status });
        review.to_string()
    });
    let authority = ByteString(control_plane.certificates.authority.clone().into());
    control_plane.api.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": { "name": "evictions" },
        "webhooks": [{
            "name": "evictions.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": { "url": format!("https://127.0.0.1:{}", webhook.port), "caBundle": authority },
            "rules": [{ "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"] }],
        }],
    }));
    let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": denied_pod } });
    let path = format!("/api/v1/namespaces/shop/pods/{denied_pod}/eviction?dryRun=All");
    wait_until("the webhook is active", || control_plane.api.try_request("POST", &path, &eviction).is_err());
    webhook
}

/// Runs a read-only command, and returns its JSON output.
#[track_caller]
pub(crate) fn run_json_command(control_plane: &ControlPlane, policy: &str, args: &[&str]) -> Value {
    let mut command = build_command();
    command.args(args).arg("--policy-config-file").arg(control_plane.write_file("read-only-policy.yaml", policy));
    if !args.contains(&"--snapshot") {
        command.arg("--kubeconfig").arg(control_plane.create_user(&Permissions::full()).kubeconfig);
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Starts a control plane with kube-scheduler, the controllers and a fake kubelet.
pub(crate) fn start_full_cluster(cluster: ClusterBuilder, scheduler_profile: Value) -> (ControlPlane, FakeKubelet) {
    let mut control_plane = ControlPlane::start(cluster.objects);
    control_plane.start_scheduler(scheduler_profile);
    control_plane.start_controllers();
    let kubelet = FakeKubelet::start(&control_plane.api);
    (control_plane, kubelet)
}

/// Returns the status code and body of a GET to the binary's HTTPS server.
pub(crate) fn fetch_endpoint(port: u16, path: &str) -> Option<(u16, String)> {
    let response = build_https_client(None).get(format!("https://127.0.0.1:{port}{path}")).send().ok()?;
    Some((response.status().as_u16(), response.text().ok()?))
}

pub(crate) fn build_most_allocated_profile() -> Value {
    json!({ "pluginConfig": [{ "name": "NodeResourcesFit", "args": { "scoringStrategy": { "type": "MostAllocated" } } }] })
}

/// Builds a cluster whose `web` replicas do not tolerate the taint of their node `old`. Node `new` has free capacity.
pub(crate) fn build_tainted_cluster(replica_count: usize) -> ClusterBuilder {
    ClusterBuilder::new().node("old", cpu("16").taint("retired", "NoSchedule")).node("new", cpu("16")).deployment(
        "web",
        cpu("100m"),
        on(vec!["old"; replica_count]),
    )
}

pub(crate) fn build_taint_policy(top_level_settings: &str) -> String {
    build_policy_text(top_level_settings, &[TAINT_STRATEGY])
}

#[track_caller]
pub(crate) fn assert_none_evicted_twice(control_plane: &ControlPlane) {
    let evicted = control_plane.list_evicted_pods();
    assert_eq!(evicted.iter().collect::<BTreeSet<_>>().len(), evicted.len(), "{evicted:?}");
}
