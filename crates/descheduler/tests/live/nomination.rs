//! Nominates replacements through the chart's webhook, role and admission policy.

use crate::{chart::*, harness::*};
use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use testbed::{
    ControlPlane, FakeKubelet, Interception, Interceptor, Permissions, Process, find_free_port, get_string, wait_until,
};

const SETTINGS: &str = "nominateDestinations: true\nmaxUnavailablePerWorkload: 100%";
const PODS: &str = "/api/v1/namespaces/shop/pods";

struct NominatingCluster {
    control_plane: ControlPlane,
    kubelet: FakeKubelet,
    webhook_port: u16,
}

impl NominatingCluster {
    /// Installs the chart, with its webhook on loopback.
    fn start(cluster: ClusterBuilder) -> Self {
        let (control_plane, kubelet) = start_full_cluster(cluster, json!({}));
        let values = json!({ "kind": "Deployment", "leaderElection": { "enabled": true }, "deschedulerPolicy": {
            "nominateDestinations": true,
            "profiles": [{ "name": "test", "plugins": { "balance": { "enabled": ["ConsolidateNodes"] } }, "pluginConfig": [{ "name": "ConsolidateNodes" }] }],
        } });
        let values = control_plane.write_file("values.json", &values.to_string());
        let rendered = run_helm(&["template", "descheduler", "--no-hooks", "-n", "default"], &values);
        let webhook_port = find_free_port();
        for mut object in serde_saphyr::from_multiple::<Value>(&rendered).unwrap() {
            if let Some(config) = object.pointer_mut("/webhooks/0/clientConfig") {
                let url = format!("https://127.0.0.1:{webhook_port}{}", get_string(config, "/service/path"));
                *config =
                    json!({ "url": url, "caBundle": ByteString(control_plane.certificates.authority.clone().into()) });
            }
            control_plane.api.create(&object);
        }
        Self { control_plane, kubelet, webhook_port }
    }

    fn start_loop(&self, kubeconfig: &Path, policy: &str, flags: &[&str]) -> Process {
        let mut command = build_run_command(&self.control_plane, kubeconfig, policy);
        command.current_dir(self.control_plane.directory()).args([ONE_SECOND_INTERVAL, HIGH_QPS]);
        command.args([
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--state-configmap=default/descheduler-state",
        ]);
        Process::start(command.arg(format!("--secure-port={}", self.webhook_port)).args(flags))
    }

    fn count_gated_pods(&self) -> usize {
        self.control_plane.api.list(PODS).iter().filter(|pod| pod["spec"]["schedulingGates"].is_array()).count()
    }

    fn count_nominations(&self, result: &str) -> usize {
        let prefix = format!("descheduler_nominations_total{{result=\"{result}\"}} ");
        let metrics = fetch_endpoint(self.webhook_port, "/metrics").unwrap_or_default().1;
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or(0)
    }
}

/// Consolidates `node_count` nodes under the chart's service account, and compares the result with a simulation.
fn assert_consolidation_follows_its_nominations(node_count: usize) {
    let (mut rng, names) =
        (fastrand::Rng::with_seed(1), Vec::from_iter((0..node_count).map(|index| format!("n{index:03}"))));
    let mut builder = ClusterBuilder::new().nodes(names.iter().map(String::as_str), cpu("8"));
    for (index, nodes) in names.chunks(3).chain(names.chunks(4)).enumerate() {
        let (app, pod) = (format!("app{index}"), cpu(rng.choice(["500m", "1", "1500m", "2"]).unwrap()));
        builder = builder.deployment(&app, pod, nodes.to_vec());
    }
    let cluster = NominatingCluster::start(builder);
    let control_plane = &cluster.control_plane;
    let policy = build_policy_text(SETTINGS, &[("ConsolidateNodes", "minNodeAge: 0s, maxNodesToProcess: 25%")]);
    let simulated = &run_json_command(control_plane, &policy, &["simulate", "-o", "json", "--cycles", "50"])["runs"][0];

    let run = cluster.start_loop(&build_service_account_kubeconfig(control_plane, "descheduler").0, &policy, &[]);
    for _ in 0..=simulated["cycles"].as_array().unwrap().len() {
        let count = run.count_in_log(CYCLE_END_MESSAGE);
        wait_until("another cycle has ended", || run.count_in_log(CYCLE_END_MESSAGE) > count);
    }
    cluster.kubelet.wait_until_stable();

    let mut nodes = cluster.kubelet.list_pod_nodes("app");
    nodes.dedup();
    let (evicted_count, honoured_count) =
        (control_plane.list_evicted_pods().len(), cluster.count_nominations("honoured"));
    println!(
        "{honoured_count} of {evicted_count} replacements were bound as nominated, and {} nodes are left",
        nodes.len()
    );
    assert!(evicted_count > 0 && 100 * honoured_count >= 99 * evicted_count, "{}", run.read_log());
    assert_eq!(nodes.len(), simulated["after"]["nodesInUse"]);
    assert_eq!(cluster.count_gated_pods(), 0);
}

#[test]
fn a_consolidation_follows_its_nominations() {
    assert_consolidation_follows_its_nominations(12);
}

#[test]
#[ignore = "takes minutes"]
fn a_consolidation_of_300_nodes_follows_its_nominations() {
    assert_consolidation_follows_its_nominations(300);
}

#[test]
fn no_pod_stays_gated_after_a_crash_at_any_step() {
    let cluster = NominatingCluster::start(build_tainted_cluster(0));
    let (control_plane, policy) = (&cluster.control_plane, build_taint_policy(SETTINGS));
    let user = control_plane.create_user(&Permissions::full());
    // The process is killed before the nomination, or between it and the gate's removal.
    for (index, (is_status_blocked, is_cleaned_up)) in
        [(true, false), (false, false), (true, true)].into_iter().enumerate()
    {
        let (app, is_hit) = (format!("web{index}"), Arc::new(AtomicBool::new(false)));
        let flag = is_hit.clone();
        let interceptor = Interceptor::start(control_plane, &user.name, move |method, target| {
            if method == "PATCH" && target.contains("/pods/") && (is_status_blocked || !target.contains("/status")) {
                flag.store(true, Relaxed);
                return Interception::Reject(500, "InternalError");
            }
            Interception::Forward
        });
        let mut objects = ClusterBuilder::new().deployment(&app, cpu("100m"), on(["old"])).objects;
        // The ReplicaSet adopts the pod, and would create another if it came first.
        let (mut pod, replica_set) = (objects.remove(2), objects.remove(1));
        pod["metadata"]["ownerReferences"].take();
        control_plane.api.create(&pod);
        control_plane.api.create_all([replica_set]);

        let run = cluster.start_loop(&interceptor.kubeconfig, &policy, &[]);
        wait_until("the replacement is gated", || is_hit.load(Relaxed));
        drop(run);
        assert_eq!(cluster.count_gated_pods(), 1);
        // Pods are admitted while the webhook is down.
        let other = ClusterBuilder::new().deployment(&format!("other{index}"), cpu("100m"), on([""])).objects.remove(1);
        control_plane.api.create_all([other]);
        wait_until("the other pod is scheduled", || {
            cluster.kubelet.list_pod_nodes(&format!("other{index}")) == ["new"]
        });

        match is_cleaned_up {
            true => assert!(
                build_command().arg("cleanup").arg("--kubeconfig").arg(&user.kubeconfig).status().unwrap().success()
            ),
            false => {
                _ = run_once(control_plane, &build_taint_policy(""), &["--state-configmap=default/descheduler-state"])
            }
        }
        assert_eq!(cluster.count_gated_pods(), 0);
        wait_until("the replacement is scheduled", || cluster.kubelet.list_pod_nodes(&app) == ["new"]);
    }
}

#[test]
fn an_unreachable_webhook_leads_to_prediction() {
    let cluster = NominatingCluster::start(build_tainted_cluster(4));
    let kubeconfig = cluster.control_plane.create_user(&Permissions::full()).kubeconfig;

    let run = cluster.start_loop(
        &kubeconfig,
        &build_taint_policy(SETTINGS),
        &[&format!("--secure-port={}", find_free_port())],
    );

    run.wait_for_log("falls back to prediction: recent nominations were not honoured");
    wait_until("every pod has moved", || cluster.kubelet.list_pod_nodes("web") == ["new"; 4]);
}

#[test]
fn the_role_can_nominate_and_label_its_own_pod_and_nothing_else() {
    let gates = json!({ "schedulingGates": [{ "name": "descheduler.io/nomination-other-9-1" }, { "name": "example.com/wait" }] });
    let own_pod = cpu("1").namespace("default").spec(json!({ "serviceAccountName": "descheduler" }));
    let builder = build_tainted_cluster(0)
        .pod("gated", cpu("1").spec(gates), "")
        .pod("plain", cpu("1"), "new")
        .pod("own", own_pod, "new");
    let cluster = NominatingCluster::start(builder);
    let control_plane = &cluster.control_plane;
    let (kubeconfig, _) = build_service_account_kubeconfig(control_plane, "descheduler");
    let client = control_plane.api.with_token(&create_token(control_plane, "descheduler"));
    let is_denied = |path: &str, patch: &Value| {
        let result = client.try_request("PATCH", &format!("{PODS}/{path}?dryRun=All"), patch);
        result.inspect_err(|error| assert!(error.contains("the descheduler may"), "{error}")).is_err()
    };
    let (nomination, label) = (
        json!({ "status": { "nominatedNodeName": "new" } }),
        json!({ "metadata": { "labels": { "descheduler.io/leader": "true" } } }),
    );
    wait_until("the admission policy is active", || is_denied("plain", &label));

    for (path, patch, expected) in [
        ("gated/status", nomination.clone(), false),
        ("gated", json!({ "spec": { "schedulingGates": [{ "name": "example.com/wait" }] } }), false),
        ("gated", json!({ "spec": { "schedulingGates": null } }), true),
        (
            "gated",
            json!({ "spec": { "schedulingGates": [{ "name": "example.com/wait" }], "nodeSelector": { "a": "b" } } }),
            true,
        ),
        ("gated/status", json!({ "status": { "phase": "Failed" } }), true),
        ("gated/status", json!({ "metadata": { "labels": { "app": "other" } } }), true),
        ("plain/status", nomination, true),
        ("plain", json!({ "spec": { "activeDeadlineSeconds": 1 } }), true),
    ] {
        assert_eq!(is_denied(path, &patch), expected, "{path} {patch}");
    }

    let _run = cluster.start_loop(&kubeconfig, &build_taint_policy(SETTINGS), &["--leader-elect", "--leader-pod=own"]);
    wait_until("the leader is labelled, and the expired gate is removed", || {
        let get = |path: &str| control_plane.api.try_get(path).unwrap();
        get("/api/v1/namespaces/default/pods/own")["metadata"]["labels"]["descheduler.io/leader"] == "true"
            && get(&format!("{PODS}/gated"))["spec"]["schedulingGates"] == json!([{ "name": "example.com/wait" }])
    });
}
