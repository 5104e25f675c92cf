//! Credentials and user names are omitted from errors and snapshots.

use crate::harness::*;
use fixtures::build_policy_text;
use serde_json::{Value, json};
use std::fs;
use testbed::{ControlPlane, Permissions, find_free_port};

const SECRET: &str = "hunter2";

fn build_kubeconfig(mut cluster: Value, user: Value) -> String {
    cluster
        .as_object_mut()
        .unwrap()
        .entry("server")
        .or_insert(format!("https://127.0.0.1:{}", find_free_port()).into());
    cluster["insecure-skip-tls-verify"] = true.into();
    json!({
        "current-context": "test",
        "clusters": [{ "name": "test", "cluster": cluster }],
        "users": [{ "name": "test", "user": user }],
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
    })
    .to_string()
}

#[test]
fn connection_error_names_its_cause_and_no_credential() {
    let with_plugin = |script: &str| {
        let plugin = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "/bin/sh",
            "args": ["-c", script],
            "interactiveMode": "Never",
        });
        build_kubeconfig(json!({}), json!({ "exec": plugin }))
    };
    let with_url = |key: &str, scheme| {
        build_kubeconfig(json!({ key: format!("{scheme}://user:{SECRET}@127.0.0.1:{}", find_free_port()) }), json!({}))
    };
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("kubeconfig");
    for (kubeconfig, expected) in [
        (format!("users:\n- name: a\n  user:\n    token: {SECRET}\n   oops: 1\n"), "kubeconfig at line 5"),
        (format!("users:\n- name: a\n  user: {SECRET}\n"), "kubeconfig at line 3"),
        (format!("users:\n- user: {{exec: {{interactiveMode: {SECRET}}}}}\n"), "kubeconfig at line 2"),
        (format!("users:\n- user: {{{SECRET}: 1, {SECRET}: 2}}\n"), "kubeconfig at line 2"),
        (with_plugin(&format!("echo {SECRET}; echo expired >&2; exit 3")), "/bin/sh failed (exit status: 3) expired"),
        (with_plugin(&format!("echo {SECRET}")), "the output of the credential plugin"),
        (with_url("proxy-url", "ftp"), "the proxy ftp://127.0.0.1"),
        (with_url("proxy-url", "http"), "cannot reach the API server"),
        (with_url("server", "https"), "cannot reach the API server at https://127.0.0.1"),
    ] {
        fs::write(&path, &kubeconfig).unwrap();
        let by_flag = build_command().args(["plan", "--kubeconfig"]).arg(&path).output().unwrap();
        let by_variable = build_command().arg("plan").env("KUBECONFIG", &path).output().unwrap();
        for output in [by_flag, by_variable] {
            let error = String::from_utf8(output.stderr).unwrap();
            assert!(error.contains(expected) && !error.contains(SECRET), "{kubeconfig}: {error}");
        }
    }
}

#[test]
fn snapshot_does_not_name_its_caller() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let user = control_plane.create_user(&Permissions::upstream());
    let args = "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}, metricsUtilization: {source: KubernetesMetrics}";
    let policy = control_plane.write_file("policy.yaml", &build_policy_text("", &[("LowNodeUtilization", args)]));

    let mut command = build_command();
    command.args(["snapshot", "--kubeconfig"]).arg(&user.kubeconfig).arg("--policy-config-file").arg(policy);
    let snapshot = String::from_utf8(command.output().unwrap().stdout).unwrap();

    assert!(snapshot.contains("list nodes.metrics.k8s.io") && !snapshot.contains(&user.name), "{snapshot}");
}
