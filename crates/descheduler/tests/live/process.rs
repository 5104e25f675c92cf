//! Operational interfaces: probes, metrics, logs, traces and the policy file.

use crate::harness::*;
use fixtures::{build_policy_text, cpu, on};
use serde_json::{Value, json};
use std::{io::Write, net::TcpStream, process::Command};
use testbed::{
    Certificates, ControlPlane, MockServer, Permissions, Process, Protocol, Proxy, ProxyState, build_https_client,
    find_free_port, wait_until,
};

const ONE_HOUR_INTERVAL: &str = "--descheduling-interval=1h";

/// Runs one cycle that evicts one pod and holds another. Returns the running process and its HTTPS port.
fn run_first_cycle(control_plane: &ControlPlane, kubeconfig: &std::path::Path) -> (Process, u16) {
    let low_utilization = ("LowNodeUtilization", "thresholds: {cpu: 0}, targetThresholds: {cpu: 90}");
    let (port, policy) = (
        find_free_port(),
        build_policy_text(&format!("{NO_PACING}\nmaxNoOfPodsToEvictPerNode: 1"), &[TAINT_STRATEGY, low_utilization]),
    );
    let run = Process::start(
        build_run_command(control_plane, kubeconfig, &policy)
            .args([ONE_HOUR_INTERVAL, &format!("--secure-port={port}")]),
    );
    run.wait_for_log(CYCLE_END_MESSAGE);
    (run, port)
}

#[test]
fn probes_and_metrics_report_the_process_state() {
    let control_plane = ControlPlane::start(build_tainted_cluster(2).objects);
    let (user, proxy) = (control_plane.create_user(&Permissions::full()), Proxy::start(control_plane.port));
    let (_run, port) = run_first_cycle(&control_plane, &control_plane.write_kubeconfig(&user.name, proxy.port));
    let get_status = |path| fetch_endpoint(port, path).unwrap().0;

    let metrics = fetch_endpoint(port, "/metrics").unwrap().1;
    let strategy_label = r#"strategy="RemovePodsViolatingNodeTaints"}"#;
    for line in [
        format!(
            r#"pods_evicted_total{{namespace="shop",node="old",profile="test",result="success",{strategy_label} 1"#
        ),
        format!(
            r#"pods_evicted{{namespace="shop",node="old",profile="test",result="maximum number of evicted pods per node reached",{strategy_label} 1"#
        ),
        format!(r#"pods_held{{profile="test",reason="limit",{strategy_label} 1"#),
        format!(r#"strategy_duration_seconds_count{{profile="test",{strategy_label} 1"#),
        r#"nodes{class="other",profile="test",strategy="LowNodeUtilization"} 2"#.to_owned(),
        "loop_duration_seconds_count 1".to_owned(),
        "last_successful_cycle_timestamp_seconds 1".to_owned(),
    ] {
        assert!(metrics.contains(&format!("\ndescheduler_{line}")), "{line} is not in {metrics}");
    }

    let idle_connections: Vec<_> = (0..100).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    let _ = (&idle_connections[99]).write_all(&[0x16; 1 << 20]);
    // Above the 16 KiB limit, but small enough to be written in full before the server closes the connection.
    let oversized = build_https_client(None)
        .get(format!("https://127.0.0.1:{port}/healthz"))
        .header("x", "x".repeat(48 << 10))
        .send();
    assert_eq!(oversized.unwrap().status(), 431);
    assert_eq!(["/healthz", "/readyz", "/other"].map(get_status), [200, 200, 404]);
    proxy.set_state(ProxyState::Closed);
    wait_until("/readyz fails", || get_status("/readyz") == 503);
    assert_eq!(get_status("/healthz"), 200);
    proxy.set_state(ProxyState::Open);
    wait_until("/readyz succeeds", || get_status("/readyz") == 200);
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let control_plane = ControlPlane::start(build_tainted_cluster(2).objects);
    let (_run, port) = run_first_cycle(&control_plane, &control_plane.create_user(&Permissions::full()).kubeconfig);
    let metrics = fetch_endpoint(port, "/metrics").unwrap().1;
    assert!(metrics.contains("\ndescheduler_pods_evicted_total{"), "{metrics}");
    let metrics = std::fs::File::open(control_plane.write_file("metrics", &metrics)).unwrap();

    let lint_output = Command::new("promtool").args(["check", "metrics"]).stdin(metrics).output().unwrap();

    // The label names of build_info match kubernetes-sigs/descheduler, so their lint warning is accepted.
    let lint_warnings = String::from_utf8(lint_output.stderr).unwrap();
    assert!(
        lint_warnings.lines().all(|line| line.starts_with("descheduler_build_info label names")),
        "{lint_warnings}"
    );
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring");
    for args in [["check", "rules", "alerts.yaml"], ["test", "rules", "alerts.test.yaml"]] {
        assert!(
            Command::new("promtool").args(args).current_dir(directory).output().unwrap().status.success(),
            "{args:?}"
        );
    }
}

#[test]
fn configured_certificate_is_served_and_reloaded() {
    let (control_plane, port) = (ControlPlane::start([]), find_free_port());
    let write_certificates = |certificates: &Certificates| {
        [
            control_plane.write_file("own.pem", &certificates.certificate),
            control_plane.write_file("own.key", &certificates.key),
        ]
    };
    let [certificate, key] = write_certificates(&control_plane.certificates).map(|path| path.display().to_string());
    let flags = ["--tls-cert-file", &certificate, "--tls-private-key-file", &key, "--tls-min-version=VersionTLS13"];
    let run = start_descheduler(
        &control_plane,
        &build_taint_policy(""),
        &[&flags[..], &[ONE_HOUR_INTERVAL, "--disable-metrics", &format!("--secure-port={port}")]].concat(),
    );
    run.wait_for_log(CYCLE_END_MESSAGE);
    let get_status = |certificates: &Certificates, path| {
        let response =
            build_https_client(Some(&certificates.authority)).get(format!("https://127.0.0.1:{port}{path}")).send();
        response.ok().map(|response| response.status().as_u16())
    };
    let rotated = Certificates::generate();
    assert_eq!(
        [get_status(&control_plane.certificates, "/metrics"), get_status(&rotated, "/healthz")],
        [Some(404), None]
    );

    write_certificates(&rotated);

    assert_eq!(get_status(&rotated, "/healthz"), Some(200));
}

#[test]
fn changed_policy_is_reloaded_unless_it_is_invalid() {
    let (control_plane, port) = (ControlPlane::start(build_tainted_cluster(1).objects), find_free_port());
    let run = start_descheduler(
        &control_plane,
        &build_policy_text("", &[("RemoveFailedPods", "")]),
        &[ONE_SECOND_INTERVAL, &format!("--secure-port={port}")],
    );
    run.wait_for_log(CYCLE_END_MESSAGE);

    control_plane.write_file("policy.yaml", &build_taint_policy("maxNoOfPodsToEvictPerNodes: 1"));
    run.wait_for_log("the last good policy stays in use");
    let cycle_count = run.count_in_log(CYCLE_END_MESSAGE);
    wait_until("two more cycles have run", || run.count_in_log(CYCLE_END_MESSAGE) > cycle_count + 1);
    assert_eq!(
        (run.count_in_log("the last good policy stays in use"), control_plane.list_evicted_pods().len()),
        (1, 0)
    );
    assert!(fetch_endpoint(port, "/metrics").unwrap().1.contains("descheduler_policy_valid 0"));

    control_plane.write_file("policy.yaml", &build_taint_policy(NO_PACING));
    run.wait_for_log("totalEvicted=1");
}

#[test]
fn logs_can_be_json_and_traces_reach_a_collector() {
    let control_plane = ControlPlane::start(build_tainted_cluster(1).objects);
    let collector = MockServer::start(Protocol::Grpc, |_| "\0".repeat(5));
    let endpoint = format!("--otel-collector-endpoint=127.0.0.1:{}", collector.port);
    let flags =
        [&*endpoint, "--otel-trace-namespace=platform", "--logging-format=json", "--dry-run=false", "--enable-http2"];

    let log = run_once(&control_plane, &build_taint_policy(NO_PACING), &flags);

    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines[0]["msg"], "The flag --enable-http2 has no meaning here, and is ignored");
    assert_eq!(
        lines.iter().find(|line| line["msg"] == "Evicted pod").unwrap()["pod"],
        json!({ "name": "web-0", "namespace": "shop" })
    );
    assert_eq!(lines.last().unwrap()["totalEvicted"], 1);
    let requests = collector.heard();
    assert_eq!(requests[0].path, "/opentelemetry.proto.collector.trace.v1.TraceService/Export");
    let spans: String = requests.iter().map(|request| String::from_utf8_lossy(&request.body)).collect();
    for text in ["runDeschedulerLoop", TAINT_STRATEGY.0, "EvictPod", "web-0", "platform"] {
        assert!(spans.contains(text), "{text}");
    }
}

#[test]
fn background_eviction_counts_against_the_limits_and_is_not_repeated() {
    let virtual_machine = cpu("1").annotation("descheduler.alpha.kubernetes.io/request-evict-only", "");
    let control_plane =
        ControlPlane::start(build_tainted_cluster(0).deployment("vm", virtual_machine, on(["old"; 3])).objects);
    let denial = json!({ "code": 429, "message": "Eviction triggered evacuation of VMI" });
    let _webhook = start_eviction_webhook(&control_plane, "vm-2", move |_| Some(denial.clone()));
    let pods_path = "/api/v1/namespaces/shop/pods";
    let policy = build_taint_policy(&format!("{NO_PACING}\nmaxNoOfPodsToEvictTotal: 2"));
    let list_eviction_requests = || {
        control_plane
            .read_audit_log()
            .into_iter()
            .filter(|request| request.resource == "pods/eviction")
            .map(|request| request.name)
            .collect::<Vec<_>>()
    };

    let run = start_descheduler(
        &control_plane,
        &policy,
        &[ONE_SECOND_INTERVAL, "--feature-gates=AllBeta=false,EvictionsInBackground=true"],
    );
    wait_until("three cycles have run", || run.count_in_log(CYCLE_END_MESSAGE) >= 3);
    assert_eq!(
        (list_eviction_requests(), run.count_in_log("evictionRequests=2")),
        (vec!["vm-0".to_owned(), "vm-1".to_owned()], 1)
    );

    control_plane.api.force_delete_pod(&control_plane.api.try_get(&format!("{pods_path}/vm-0")).unwrap()).unwrap();
    run.wait_for_log("evictionRequests=1");
    assert_eq!(list_eviction_requests(), ["vm-0", "vm-1", "vm-2"]);
}
