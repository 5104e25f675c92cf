//! Credentials and proxies in a kubeconfig.

use crate::harness::*;
use fixtures::{ClusterBuilder, cpu};
use serde_json::{Value, json};
use std::{fs, thread, time::Duration};
use testbed::{ControlPlane, Permissions, Process, find_free_port};

fn start_control_plane() -> ControlPlane {
    ControlPlane::start(ClusterBuilder::new().node("a", cpu("1")).objects)
}

fn start_with_kubeconfig(
    control_plane: &ControlPlane,
    edit_kubeconfig: impl FnOnce(&mut Value),
    flags: &[&str],
) -> Process {
    let mut config =
        serde_json::from_slice(&fs::read(control_plane.create_user(&Permissions::full()).kubeconfig).unwrap()).unwrap();
    edit_kubeconfig(&mut config);
    Process::start(
        build_run_command(
            control_plane,
            &control_plane.write_file("changed", &config.to_string()),
            &build_taint_policy(""),
        )
        .args(flags),
    )
}

#[test]
fn rotated_token_is_reloaded() {
    let control_plane = start_control_plane();
    let user = json!({ "tokenFile": control_plane.write_file("token", "expired") });
    let run = start_with_kubeconfig(&control_plane, |config| config["users"][0]["user"] = user, &[ONE_SECOND_INTERVAL]);
    run.wait_for_log("HTTP 401");
    thread::sleep(Duration::from_secs(1));

    control_plane.write_file("token", &control_plane.create_user(&Permissions::full()).name);

    run.wait_for_log(CYCLE_END_MESSAGE);
}

#[test]
fn credential_plugin_is_rerun_after_a_401() {
    const API_VERSION: &str = "client.authentication.k8s.io/v1";
    let control_plane = start_control_plane();
    let write_credential = |token: &str| {
        let credential = json!({ "apiVersion": API_VERSION, "kind": "ExecCredential", "status": { "token": token } });
        control_plane.write_file("credential", &credential.to_string())
    };
    let plugin = json!({ "apiVersion": API_VERSION, "command": "/bin/cat", "args": [write_credential("revoked")], "interactiveMode": "Never" });
    let run = start_with_kubeconfig(
        &control_plane,
        |config| config["users"][0]["user"] = json!({ "exec": plugin }),
        &[ONE_SECOND_INTERVAL],
    );
    run.wait_for_log("HTTP 401");

    write_credential(&control_plane.create_user(&Permissions::full()).name);

    run.wait_for_log(CYCLE_END_MESSAGE);
}

#[test]
fn proxy_is_never_bypassed() {
    let (control_plane, closed_proxy_url) = (start_control_plane(), format!("http://127.0.0.1:{}", find_free_port()));

    let mut run = start_with_kubeconfig(
        &control_plane,
        |config| config["clusters"][0]["cluster"]["proxy-url"] = closed_proxy_url.into(),
        &["--dry-run"],
    );

    assert_eq!(run.wait_for_exit(), Some(1));
    assert_eq!(run.count_in_log("cannot reach the API server"), 1);
}
