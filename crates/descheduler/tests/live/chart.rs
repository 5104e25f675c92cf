//! Installs each variant of the Helm chart, and runs the binary with its pod's configuration.

use crate::{harness::*, surge_cluster::SurgeCluster, usage::serve_metrics_api};
use fixtures::{ClusterBuilder, cpu, on};
use serde_json::{Value, json};
use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};
use testbed::{Client, ControlPlane, MockServer, Process, Protocol, get_string, program, wait_until};

pub(crate) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const NOBODY_UID: u32 = 65534;

pub(crate) fn run_helm(args: &[&str], values: &Path) -> String {
    let mut command = Command::new(program("helm"));
    command.env_clear().env("KUBECONFIG", "/dev/null").current_dir(ROOT).args(args).arg("charts/descheduler");
    let output = command.arg("-f").arg(values).output().unwrap();
    assert!(output.status.success(), "{args:?} {values:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Renders the chart, creates its objects with strict validation, and returns them.
fn install_chart(control_plane: &ControlPlane, release: &str, values: &Path) -> Vec<Value> {
    run_helm(&["lint", "--strict"], values);
    let mut objects: Vec<Value> =
        serde_saphyr::from_multiple(&run_helm(&["template", release, "--no-hooks", "-n", "default"], values)).unwrap();
    objects.retain(|object| object["kind"] != "ServiceMonitor");
    for object in &objects {
        control_plane.api.request(
            "POST",
            &format!("{}?fieldValidation=Strict", Client::get_collection_path(object)),
            object,
        );
    }
    objects
}

pub(crate) fn create_token(control_plane: &ControlPlane, account: &str) -> String {
    let path = format!("/api/v1/namespaces/default/serviceaccounts/{account}/token");
    get_string(&control_plane.api.request("POST", &path, &json!({})), "/status/token").to_owned()
}

/// Returns a kubeconfig for a service account in `default`, and its user name, once its role is in effect.
pub(crate) fn build_service_account_kubeconfig(control_plane: &ControlPlane, account: &str) -> (PathBuf, String) {
    let user = format!("system:serviceaccount:default:{account}");
    control_plane.wait_for_permission(&user, "list", "nodes");
    (control_plane.write_kubeconfig(&create_token(control_plane, account), control_plane.port), user)
}

/// Builds a command with the container's arguments and service account, as non-root, in a read-only directory.
fn build_pod_command(control_plane: &ControlPlane, objects: &[Value], policy: &str) -> (Command, String) {
    let pointers = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
    let pod = objects.iter().find_map(|object| pointers.iter().find_map(|pointer| object.pointer(pointer))).unwrap();
    let (kubeconfig, user) = build_service_account_kubeconfig(control_plane, get_string(pod, "/serviceAccountName"));

    let mut command = Command::new(control_plane.directory().join("descheduler"));
    command
        .env_clear()
        .current_dir("/")
        .args(pod["containers"][0]["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    command.arg("--kubeconfig").arg(kubeconfig);
    command.arg("--policy-config-file").arg(control_plane.write_file("policy.yaml", policy));
    command.args(["--bind-address=127.0.0.1", &format!("--secure-port={}", testbed::find_free_port())]);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY_UID).gid(NOBODY_UID);
    }
    (command, user)
}

#[test]
fn each_variant_runs_without_a_forbidden_request() {
    let secret = json!({ "metadata": { "namespace": "default" }, "stringData": { "prometheusAuthToken": "token" } });
    let nodes = build_tainted_cluster(0).node("spare", cpu("16")).object("v1/Secret", "prometheus-token", secret);
    let control_plane = ControlPlane::start(nodes.pod("resident", cpu("1"), "spare").objects);
    fs::set_permissions(control_plane.directory(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(build_command().get_program(), control_plane.directory().join("descheduler")).unwrap();
    let _metrics = serve_metrics_api(&control_plane);
    let prometheus = MockServer::start(Protocol::Http, |_| {
        r#"{"status":"success","data":{"resultType":"vector","result":[]}}"#.into()
    });

    let mut variants: Vec<PathBuf> =
        fs::read_dir(format!("{ROOT}/charts/descheduler/ci")).unwrap().map(|entry| entry.unwrap().path()).collect();
    variants.sort();
    for values in variants {
        let name = values.file_name().unwrap().to_str().unwrap().trim_end_matches("-values.yaml");
        let objects = install_chart(&control_plane, name, &values);
        let rendered = objects.iter().find_map(|object| object["data"]["policy.yaml"].as_str());
        let policy = (rendered.unwrap_or(policy::DEFAULT_POLICY))
            .replace("profiles:", "replacementTimeout: 1s\nprofiles:")
            .replace("https://127.0.0.1:9090", &format!("http://127.0.0.1:{}", prometheus.port))
            .replace("- name: ConsolidateNodes", "- args: {minNodeAge: 0s}\n    name: ConsolidateNodes");
        let (mut command, user) = build_pod_command(&control_plane, &objects, &policy);
        let violating_pods = ClusterBuilder::new().deployment(name, cpu("10m"), on(["old", "old"])).objects;
        control_plane.api.create_all(violating_pods.into_iter().filter(|object| object["kind"] == "Pod"));

        let mut run = Process::start(&mut command);
        run.wait_for_log(CYCLE_END_MESSAGE);
        if objects.iter().any(|object| object["kind"] == "Deployment") {
            run.terminate();
        }

        assert_eq!(run.wait_for_exit(), Some(0), "{name}");
        let requests: Vec<_> =
            control_plane.read_audit_log().into_iter().filter(|request| request.user == user).collect();
        assert!(
            requests.iter().any(|request| request.resource == "pods"),
            "{name}: the audit log has no request by {user}"
        );
        assert_eq!(requests.iter().find(|request| request.code == 403), None, "{name}");
        let has_evicted = requests.iter().any(|request| request.resource == "pods/eviction" && request.code == 201);
        assert_eq!(has_evicted, !["dry-run", "metrics"].contains(&name), "{name}");
        control_plane.api.patch(
            "/api/v1/nodes/old",
            json!({ "spec": { "taints": [{ "key": "retired", "effect": "NoSchedule" }] } }),
        );
    }
    assert_eq!(prometheus.heard().len(), 1);
}

#[test]
fn chart_and_manifests_have_the_default_policy() {
    let rendered = run_helm(&["template"], Path::new("charts/descheduler/ci/cronjob-values.yaml"));
    let manifest_policy = fs::read_to_string(format!("{ROOT}/deploy/base/policy.yaml")).unwrap();
    let parse_policy = |text| policy::parse("a policy", text).unwrap().policy;

    assert_eq!(
        [parse_policy(&rendered), parse_policy(&manifest_policy)],
        [(); 2].map(|()| parse_policy(policy::DEFAULT_POLICY))
    );
}

#[test]
fn no_job_is_retried_and_no_role_may_create_a_config_map() {
    let rendered = run_helm(&["template", "--no-hooks"], Path::new("charts/descheduler/ci/cronjob-values.yaml"));
    let files = ["base/rbac", "base/state", "job/job", "cronjob/cronjob"];
    let manifests = files.map(|name| fs::read_to_string(format!("{ROOT}/deploy/{name}.yaml")).unwrap()).join("---\n");

    for (text, job_count) in [(rendered, 1), (manifests, 2)] {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let pointers = ["/spec/backoffLimit", "/spec/jobTemplate/spec/backoffLimit"];
        let limits: Vec<_> =
            objects.iter().filter_map(|object| pointers.iter().find_map(|pointer| object.pointer(pointer))).collect();
        assert_eq!(limits, vec![0; job_count]);
        let rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
        let verbs: Vec<_> =
            rules.filter(|rule| rule["resources"][0] == "configmaps").map(|rule| &rule["verbs"]).collect();
        assert_eq!(verbs, [&json!(["get", "update"])]);
        let is_state = |object: &Value| object["kind"] == "ConfigMap" && object["data"].is_null();
        assert_eq!(objects.iter().filter(|object| is_state(object)).count(), 1);
    }
}

#[test]
fn the_role_can_surge_and_can_change_nothing_else_of_a_pod() {
    let cluster = SurgeCluster::start();
    let control_plane = &cluster.control_plane;
    install_chart(control_plane, "descheduler", Path::new("charts/descheduler/ci/cronjob-values.yaml"));
    let (kubeconfig, _) = build_service_account_kubeconfig(control_plane, "descheduler");
    let client = control_plane.api.with_token(&create_token(control_plane, "descheduler"));
    let path = format!("/api/v1/namespaces/shop/pods/{}?dryRun=All", cluster.deploy_misplaced("web"));
    let get_denial = |patch: &Value| client.try_request("PATCH", &path, patch).err().unwrap_or_default();
    let image = json!({ "spec": { "containers": [cluster.list_pods("web")[0]["spec"]["containers"][0].take()] } });
    let image: Value = serde_json::from_str(&image.to_string().replace("web:1", "other:1")).unwrap();
    wait_until("the admission policy is active", || get_denial(&image).contains("may not change a pod's spec"));
    let owner = json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "other" });
    let assert_all_denied = || {
        for patch in [
            image.clone(),
            json!({ "spec": { "activeDeadlineSeconds": 1 } }),
            json!({ "metadata": { "finalizers": ["example.com/keep"] } }),
            json!({ "metadata": { "labels": { "app": "other" } } }),
            json!({ "metadata": { "labels": { "app": null } } }),
            json!({ "metadata": { "labels": { "pod-template-hash": "other" } } }),
            json!({ "metadata": { "annotations": { "other": "value" } } }),
            json!({ "metadata": { "annotations": { "descheduler.io/surge": "{}" } } }),
            json!({ "metadata": { "ownerReferences": [owner] } }),
        ] {
            assert!(get_denial(&patch).contains("ValidatingAdmissionPolicy"), "{patch}: {}", get_denial(&patch));
        }
    };
    let run_cycle = |settings| {
        let (code, log) = run_with_kubeconfig(control_plane, &kubeconfig, &build_taint_policy(settings));
        assert!(code == Some(0) && !log.contains("Failed to patch"), "{log}");
    };

    assert_all_denied();
    cluster.kubelet.set_paused(true);
    run_cycle("replacementTimeout: 0s");
    assert_eq!(cluster.count_released_pods("web"), 1);
    assert_all_denied();
    let stored = cluster
        .list_pods("web")
        .iter()
        .find_map(|pod| pod["metadata"]["annotations"]["descheduler.io/surge"].as_str().map(str::to_owned));
    let updated = stored.unwrap().replace("\"otherNode\"", r#"{"node":"new"}"#);
    assert_eq!(get_denial(&json!({ "metadata": { "annotations": { "descheduler.io/surge": updated } } })), "");

    run_cycle("surge: Never");
    cluster.kubelet.set_paused(false);
    cluster.wait_for_owned_pods("web", &["old"]);
    run_cycle("");
    cluster.wait_for_owned_pods("web", &["new"]);
}

#[test]
fn the_permission_to_patch_pods_comes_only_with_its_admission_policy() {
    let find_policy = |text: &str| {
        let objects: Vec<Value> = serde_saphyr::from_multiple(text).unwrap();
        objects
            .into_iter()
            .find(|object| object["kind"] == "ValidatingAdmissionPolicy")
            .map(|mut policy| policy["spec"].take())
    };
    let expected = find_policy(&fs::read_to_string(format!("{ROOT}/deploy/surge/admission-policy.yaml")).unwrap());
    for (flag, is_granted) in
        [("--kube-version=1.30.0", true), ("--kube-version=1.29.9", false), ("--set=rbac.surge=false", false)]
    {
        let args = ["template", "--no-hooks", "-n", "kube-system", "--set=serviceAccount.name=descheduler-sa", flag];
        let rendered = run_helm(&args, Path::new("charts/descheduler/ci/cronjob-values.yaml"));

        assert_eq!(rendered.contains("resources: [pods], verbs: [patch]"), is_granted, "{flag}");
        assert_eq!(find_policy(&rendered), expected.clone().filter(|_| is_granted), "{flag}");
    }
}
