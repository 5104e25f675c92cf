//! Balancing by measured usage.

use crate::harness::*;
use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use serde_json::{Value, json};
use std::process::Command;
use testbed::{ControlPlane, MockServer, Process, Protocol, build_https_client, find_free_port, program, wait_until};

/// Builds a cluster in which node `hot` is overutilized only by measured usage, not by requests.
fn build_cluster() -> ClusterBuilder {
    let nodes = ClusterBuilder::new().nodes(["hot", "cold", "unsampled"], cpu("10"));
    nodes.fill("unsampled").deployment("web", cpu("100m"), on(["hot", "hot"]))
}

/// Registers a metrics API that has no sample for the node `unsampled`.
pub(crate) fn serve_metrics_api(control_plane: &ControlPlane) -> MockServer {
    let server = MockServer::start(Protocol::Https(&control_plane.certificates), |request| {
        let usage = |cpu: &str| json!({ "cpu": cpu, "memory": "1Gi" });
        let node = |(name, cpu)| json!({ "metadata": { "name": name }, "usage": usage(cpu) });
        let pod = |name| json!({ "metadata": { "namespace": "shop", "name": name }, "containers": [{ "usage": usage("3") }] });
        let (kind, items) = match request.path.rsplit('/').next() {
            Some("nodes") => ("NodeMetricsList", json!([("hot", "7500000000n"), ("cold", "1")].map(node))),
            Some("pods") => ("PodMetricsList", json!(["web-0", "web-1"].map(pod))),
            _ => return json!({ "kind": "APIResourceList", "groupVersion": "metrics.k8s.io/v1beta1" }).to_string(),
        };
        json!({ "kind": kind, "apiVersion": "metrics.k8s.io/v1beta1", "items": items }).to_string()
    });
    let service = json!({ "namespace": "shop", "name": "metrics", "port": server.port });
    let api = json!({ "spec": {
        "group": "metrics.k8s.io", "version": "v1beta1", "service": service,
        "insecureSkipTLSVerify": true, "groupPriorityMinimum": 100, "versionPriority": 100,
    } });
    let objects = ClusterBuilder { objects: Vec::new() }
        .object("v1/Service", "metrics", json!({ "spec": { "type": "ExternalName", "externalName": "localhost" } }))
        .object("apiregistration.k8s.io/v1/APIService", "v1beta1.metrics.k8s.io", api);
    control_plane.api.create_all(objects.objects);
    wait_until("the metrics API is served", || {
        control_plane.api.try_get("/apis/metrics.k8s.io/v1beta1/nodes").is_some()
    });
    server
}

#[test]
fn metrics_api_is_listed_once_and_a_node_without_a_sample_is_skipped() {
    let control_plane = ControlPlane::start(build_cluster().objects);
    let args = "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}, metricsUtilization: {source: KubernetesMetrics}";
    let policy = build_policy_text(NO_PACING, &[("LowNodeUtilization", args)]);
    let mut run_without_metrics = start_descheduler(&control_plane, &policy, &[]);
    assert_eq!(run_without_metrics.wait_for_exit(), Some(1));
    assert!(run_without_metrics.count_in_log("error: cannot list nodes.metrics.k8s.io") > 0);

    let server = serve_metrics_api(&control_plane);
    let plan = run_json_command(&control_plane, &policy, &["plan", "-o", "json"]);
    let snapshot = control_plane
        .write_file("snapshot.json", &run_json_command(&control_plane, &policy, &["snapshot"]).to_string());
    let count_list_requests = || {
        server
            .heard()
            .iter()
            .filter(|request| request.path.contains("/nodes") || request.path.contains("/pods"))
            .count()
    };
    let before = count_list_requests();
    let log = run_once(&control_plane, &policy, &[]);

    assert_eq!((control_plane.list_evicted_pods(), count_list_requests() - before), (vec!["web-0".to_owned()], 2));
    assert!(log.contains("missing, stale or out of range: unsampled"));
    assert_eq!(plan["evictions"][0]["reason"], "its node is at 75% of cpu, above the target of 50%");
    assert_eq!(
        run_json_command(&control_plane, &policy, &["plan", "-o", "json", "--snapshot", snapshot.to_str().unwrap()]),
        plan
    );
}

fn build_prometheus_policy(provider: &str, query: &str) -> String {
    let source = format!("metricsUtilization: {{source: Prometheus, prometheus: {{query: {}}}}}", json!(query));
    let args = format!("thresholds: {{MetricResource: 20}}, targetThresholds: {{MetricResource: 50}}, {source}");
    let settings = format!("{NO_PACING}\nmetricsProviders: [{{source: Prometheus, prometheus: {{{provider}}}}}]");
    build_policy_text(&settings, &[("LowNodeUtilization", &args)])
}

#[test]
fn real_prometheus_serves_the_query_and_scrapes_the_metrics() {
    let (control_plane, descheduler_port, prometheus_port) =
        (ControlPlane::start(build_cluster().objects), find_free_port(), find_free_port());
    let config = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [{
        "job_name": "descheduler",
        "scheme": "https",
        "tls_config": { "insecure_skip_verify": true },
        "static_configs": [{ "targets": [format!("127.0.0.1:{descheduler_port}")] }],
    }] });
    control_plane.write_file("prometheus.yml", &config.to_string());
    let address = format!("127.0.0.1:{prometheus_port}");
    let _prometheus = Process::start(
        Command::new(program("prometheus"))
            .current_dir(control_plane.directory())
            .args(["--web.listen-address", &address]),
    );
    let query_value = |query: &str| {
        let response =
            build_https_client(None).get(format!("http://{address}/api/v1/query?query={query}")).send().ok()?;
        Some(
            serde_json::from_str::<Value>(&response.text().ok()?).ok()?["data"]["result"][0]["value"][1]
                .as_str()?
                .to_owned(),
        )
    };
    wait_until("Prometheus is up", || query_value("vector(1)").is_some());
    let sample = |(node, value)| format!(r#"label_replace(vector({value}), "instance", "{node}", "", "")"#);
    let query = [("hot", 0.9), ("cold", 0.1), ("unsampled", 7.0)].map(sample).join(" or ");

    let policy = build_prometheus_policy(&format!("url: 'http://{address}'"), &query);
    let run = start_descheduler(
        &control_plane,
        &policy,
        &["--descheduling-interval=1h", &format!("--secure-port={descheduler_port}")],
    );

    wait_until("the eviction is scraped", || query_value("descheduler_pods_evicted_total").as_deref() == Some("1"));
    assert_eq!(control_plane.list_evicted_pods(), ["web-0"]);
    assert_eq!(run.count_in_log("out of range: unsampled"), 1);
}

#[test]
fn token_is_reloaded_from_its_secret_and_never_logged() {
    let secret = |token| json!({ "metadata": { "namespace": "shop" }, "stringData": { "prometheusAuthToken": token } });
    let control_plane =
        ControlPlane::start(build_cluster().object("v1/Secret", "token", secret("first-secret")).objects);
    let server = MockServer::start(Protocol::Http, |request| {
        json!({ "status": "error", "error": format!("no to {}", request.authorization) }).to_string()
    });
    let provider = format!(
        "url: 'http://127.0.0.1:{}', authToken: {{secretReference: {{namespace: shop, name: token}}}}",
        server.port
    );
    let has_received_token =
        |token: &str| server.heard().iter().any(|request| request.authorization == format!("Bearer {token}"));

    let run = start_descheduler(
        &control_plane,
        &build_prometheus_policy(&provider, "load"),
        &[ONE_SECOND_INTERVAL, "--v=10"],
    );
    wait_until("the first token is sent", || has_received_token("first-secret"));
    control_plane.api.patch("/api/v1/namespaces/shop/secrets/token", secret("second-secret"));

    wait_until("the second token is sent", || has_received_token("second-secret"));
    run.wait_for_log("cannot query Prometheus: no to Bearer <token>");
    assert_eq!(run.count_in_log("-secret"), 0);
}
