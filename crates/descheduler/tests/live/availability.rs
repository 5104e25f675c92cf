//! No outage and no lost work under default settings, with the real scheduler and controllers.

use crate::harness::*;
use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use serde_json::json;
use testbed::{ControlPlane, FakeKubelet, Permissions, find_free_port, wait_until};

const STATE_PATH: &str = "/api/v1/namespaces/default/configmaps/descheduler-state";

/// Starts a cluster with 12 Deployments, `app0` to `app11`, on the tainted node.
fn start_many_workloads(replica_count: usize) -> (ControlPlane, FakeKubelet) {
    let cluster = (0..12).fold(build_tainted_cluster(0), |cluster, index| {
        let pod = cpu("100m").container(json!({ "image": "app:1" }));
        cluster.deployment(&format!("app{index}"), pod, on(vec!["old"; replica_count]))
    });
    start_full_cluster(cluster, json!({}))
}

/// Rejects every new pod with an admission policy, which no plan can predict.
fn reject_new_pods(control_plane: &ControlPlane) {
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] });
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [{ "expression": "false" }] }),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({ "policyName": "reject", "validationActions": ["Deny"] })),
    ] {
        let version = "admissionregistration.k8s.io/v1";
        control_plane
            .api
            .create(&json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "reject" }, "spec": spec }));
    }
    let probe = ClusterBuilder::new().pod("probe", cpu("1m"), "").objects.pop().unwrap();
    wait_until("pods are rejected", || {
        control_plane.api.try_request("POST", "/api/v1/namespaces/shop/pods?dryRun=All", &probe).is_err()
    });
}

#[test]
fn default_policy_balances_an_ordinary_cluster_without_an_outage_or_lost_work() {
    let build_run_once_pod = || cpu("500m").spec(json!({ "restartPolicy": "Never" }));
    let owner = json!({ "apiVersion": "actions.github.com/v1alpha1", "kind": "RunnerSet", "name": "ci", "uid": "ci", "controller": true });
    let runner = build_run_once_pod().label("app", "ci").with(json!({ "metadata": { "ownerReferences": [owner] } }));
    let cluster = (ClusterBuilder::new().node("hot", cpu("8")).nodes(["cold-1", "cold-2"], cpu("16")))
        .pod("resident", cpu("2"), "hot")
        .deployment("admin", cpu("1"), on(["hot"]))
        .stateful_set("db", cpu("1"), on(["hot"]))
        .deployment("web", cpu("500m"), on(["hot"; 4]))
        .job("report", build_run_once_pod(), on(["hot"; 2]), json!({ "manualSelector": true }))
        .pod("ci-0", runner.clone(), "hot")
        .pod("ci-1", runner, "hot");
    let (control_plane, kubelet) = start_full_cluster(cluster, json!({}));

    for _ in 0..2 {
        run_once(&control_plane, policy::DEFAULT_POLICY, &[HIGH_QPS]);
    }

    kubelet.wait_until_stable();
    assert_eq!(["admin", "db", "web", "report", "ci"].map(|app| kubelet.get_min_ready_count(app)), [1, 1, 3, 2, 2]);
}

#[test]
fn registry_outage_opens_the_circuit_breaker_for_later_runs_too() {
    let (control_plane, kubelet) = start_many_workloads(1);
    kubelet.fail_image_pulls("app:1");
    assert!(run_once(&control_plane, &build_taint_policy(""), &[]).contains("totalEvicted=0"));
    let (policy, port) = (build_taint_policy("allowDowntime: true"), find_free_port());

    let run = start_descheduler(
        &control_plane,
        &policy,
        &[HIGH_QPS, "--descheduling-interval=1h", &format!("--secure-port={port}")],
    );
    run.wait_for_log(CYCLE_END_MESSAGE);
    let later_log = run_once(&control_plane, &policy, &[HIGH_QPS]);

    assert_eq!(
        (
            control_plane.list_evicted_pods().len(),
            run.count_in_log("Replacement failed"),
            run.count_in_log("downtime=true")
        ),
        (4, 4, 4)
    );
    assert_eq!((run.count_in_log("as-predicted"), run.count_in_log("schedulerConfig")), (0, 0));
    let metrics = fetch_endpoint(port, "/metrics").unwrap().1;
    assert!(metrics.contains(&format!(
        r#"{{method="evict",outcome="cannot-start",profile="test",strategy="{}"}} 4"#,
        TAINT_STRATEGY.0
    )));
    assert!(metrics.contains("descheduler_circuit_breaker_open 1"));
    assert!(later_log.contains("the circuit breaker is open"));
}

#[test]
fn rejected_replacements_open_the_circuit_breaker_even_without_a_state_config_map() {
    let (control_plane, _kubelet) = start_many_workloads(2);
    reject_new_pods(&control_plane);
    let user = control_plane.create_user(&Permissions::upstream());

    let [first_log, second_log] =
        [(); 2].map(|()| run_with_kubeconfig(&control_plane, &user.kubeconfig, &build_taint_policy("")).1);

    assert_eq!(
        (control_plane.list_evicted_pods().len(), first_log.matches(r#"outcome="not-created""#).count()),
        (4, 4)
    );
    assert!(second_log.contains("the circuit breaker is open"));
}

#[test]
fn slow_replacements_stay_in_flight_across_runs_and_then_raise_the_limit() {
    let (control_plane, kubelet) = start_many_workloads(1);
    kubelet.set_paused(true);
    let policy = build_taint_policy("allowDowntime: true\nreplacementTimeout: 1s");

    let logs = [(); 2].map(|()| run_once(&control_plane, &policy, &[HIGH_QPS])).concat();
    assert_eq!(control_plane.list_evicted_pods().len(), 4);
    assert!(logs.contains("4 earlier replacements are not available yet") && !logs.contains("Replacement failed"));

    kubelet.set_paused(false);
    kubelet.wait_until_stable();
    kubelet.set_paused(true);
    let log = run_once(&control_plane, &policy, &[HIGH_QPS]);
    assert_eq!((control_plane.list_evicted_pods().len(), log.matches(r#"outcome="as-predicted""#).count()), (12, 4));
}

#[test]
fn evictions_stop_after_one_wave_if_replacements_crash_before_min_ready_seconds() {
    let min_ready = json!({ "spec": { "minReadySeconds": 30 } });
    for (settings, has_pdb) in [("", false), ("", true), ("replacementTimeout: 0s", true)] {
        let cluster = build_tainted_cluster(8).patch_object("web-v1", min_ready.clone());
        let (control_plane, kubelet) =
            start_full_cluster(if has_pdb { cluster.pdb("web", 2) } else { cluster }, json!({}));
        kubelet.crash_after_ready("web:1");

        let (user, mut logs) = (control_plane.create_user(&Permissions::full()), String::new());
        wait_until("the crash is reported", || {
            logs += &run_with_kubeconfig(&control_plane, &user.kubeconfig, &build_taint_policy(settings)).1;
            logs.contains("its workload's last move failed") || control_plane.list_evicted_pods().len() > 2
        });

        assert_eq!(
            (control_plane.list_evicted_pods().len(), kubelet.get_min_ready_count("web")),
            (2, 6),
            "{settings} {has_pdb}"
        );
        assert!(logs.contains(r#"outcome="failed-after-ready""#) && !logs.contains("as-predicted"), "{logs}");
    }
}

#[test]
fn workload_of_unreadable_size_does_not_shrink_when_its_replacements_are_rejected() {
    let with_state = Permissions::upstream().with(&["get", "create", "update"], &["configmaps"]);
    for (permissions, has_state) in [(Permissions::upstream(), false), (with_state, true)] {
        let (control_plane, kubelet) = start_full_cluster(build_tainted_cluster(4), json!({}));
        reject_new_pods(&control_plane);
        let user = control_plane.create_user(&permissions);

        for _ in 0..4 {
            let (code, _) =
                run_with_kubeconfig(&control_plane, &user.kubeconfig, &build_taint_policy("replacementTimeout: 1s"));
            assert_eq!(code, Some(0));
            kubelet.wait_until_stable();
        }

        assert_eq!((control_plane.list_evicted_pods().len(), kubelet.get_min_ready_count("web")), (1, 3));
        assert_eq!(control_plane.api.try_get(STATE_PATH).is_some(), has_state);
        let is_renewed = control_plane
            .read_audit_log()
            .iter()
            .any(|request| request.resource == "events" && request.verb == "update" && request.code == 200);
        assert_eq!(is_renewed, !has_state);
    }
}

#[test]
fn workload_of_unreadable_size_is_evicted_again_once_its_replacement_runs() {
    let (control_plane, kubelet) = start_full_cluster(build_tainted_cluster(4), json!({}));
    let (user, policy) =
        (control_plane.create_user(&Permissions::upstream()), build_taint_policy("replacementTimeout: 0s"));

    wait_until("a second pod is evicted", || {
        run_with_kubeconfig(&control_plane, &user.kubeconfig, &policy);
        kubelet.wait_until_stable();
        control_plane.list_evicted_pods().len() == 2
    });

    assert_eq!(kubelet.get_min_ready_count("web"), 3);
}

#[test]
fn webhook_denial_does_not_fail_the_cycle_with_any_status_code() {
    let control_plane = ControlPlane::start(build_tainted_cluster(10).objects);
    let _webhook = start_eviction_webhook(&control_plane, "web-0", |pod| {
        let code = [400, 403, 404, 500].get(pod.strip_prefix("web-")?.parse::<usize>().ok()?)?;
        Some(json!({ "code": code, "message": "you cannot evict this resource now" }))
    });

    let log =
        run_once(&control_plane, &build_taint_policy(&format!("{NO_PACING}\nmaxNoOfPodsToEvictTotal: 6")), &[HIGH_QPS]);

    assert_eq!(control_plane.list_evicted_pods(), ["web-4", "web-5"]);
    assert_eq!((log.matches("Error evicting pod").count(), log.contains("The cycle failed")), (4, false));
}

#[test]
fn metrics_outage_does_not_fail_a_run_that_has_evicted() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let args = "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}, metricsUtilization: {source: KubernetesMetrics}";

    let log =
        run_once(&control_plane, &build_policy_text(NO_PACING, &[TAINT_STRATEGY, ("LowNodeUtilization", args)]), &[]);

    assert!(log.contains("The cycle failed") && log.contains("totalEvicted=1"));
}

#[test]
fn virtual_machine_is_evicted_only_if_that_migrates_it() {
    let virtual_machine = cpu("1").annotation("descheduler.alpha.kubernetes.io/request-evict-only", "");
    let cluster = build_tainted_cluster(0).deployment("live", virtual_machine.clone(), on(["old"])).deployment(
        "pinned",
        virtual_machine,
        on(["old"]),
    );
    let control_plane = ControlPlane::start(cluster.objects);
    let denial = json!({ "code": 429, "message": "Eviction triggered evacuation of VMI" });
    let _webhook =
        start_eviction_webhook(&control_plane, "live-0", move |pod| (pod == "live-0").then(|| denial.clone()));

    let log = run_once(
        &control_plane,
        &build_taint_policy("replacementTimeout: 0s"),
        &["--feature-gates=EvictionsInBackground=true"],
    );

    assert!(log.contains("totalEvicted=0 evictionRequests=1") && log.contains("instead of migrating it"), "{log}");
    let pods = control_plane.api.list("/api/v1/pods");
    assert_eq!(pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count(), 2);
}
