//! Benchmarks against a real API server.

use crate::{
    Options,
    measurement::{CYCLE_END_MESSAGE, Measurement, measure, read_memory_mib},
    policies,
};
use anyhow::Context;
use fixtures::fleet::{self, Scenario};
use serde_json::{Value, json};
use std::{collections::HashSet, path::Path, process::Command, time::Instant};
use testbed::{Client, ControlPlane, Permissions, Process, User, find_free_port, get_string, wait_until};

const EVICTION_FLAGS: [&str; 3] =
    ["--descheduling-interval=1h", "--client-connection-qps=5000", "--client-connection-burst=5000"];

pub(crate) struct LiveBenchmark<'a> {
    options: &'a Options,
    pub(crate) control_plane: ControlPlane,
    user: User,
    /// The number of audit log entries whose evictions have been reverted.
    reverted_event_count: usize,
}

impl<'a> LiveBenchmark<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        let mut control_plane = ControlPlane::start_etcd();
        // Without a limit, garbage doubles the API server's memory, which the peer needs.
        control_plane.api_server_memory_mib = Some(2048 + 2 * options.nodes);
        control_plane.write_to_etcd(fleet::objects(options.nodes, options.seed, Scenario::Usual).map(fleet::as_stored));
        control_plane.start_api_server();
        Self { options, user: control_plane.create_user(&Permissions::full()), control_plane, reverted_event_count: 0 }
    }

    pub(crate) fn build_command(&self, binary: &Path, policy: &str) -> Command {
        let mut command = Command::new(binary);
        command.current_dir(self.control_plane.directory()).arg("--kubeconfig").arg(&self.user.kubeconfig);
        command.arg("--policy-config-file").arg(self.control_plane.write_file("policy.yaml", policy));
        command.args(["--bind-address=127.0.0.1", &format!("--secure-port={}", find_free_port()), "--v=1"]);
        command
    }

    /// Returns the seconds and bytes of the fastest of three protobuf downloads of all pods and nodes.
    fn measure_download(&self) -> anyhow::Result<(f64, u64)> {
        let mut best = (f64::INFINITY, 0);
        for _ in 0..3 {
            let (started_at, mut bytes) = (Instant::now(), 0);
            for path in ["/api/v1/pods?resourceVersion=0", "/api/v1/nodes?resourceVersion=0"] {
                bytes += self
                    .control_plane
                    .api
                    .get_response(path, "application/vnd.kubernetes.protobuf")?
                    .copy_to(&mut std::io::sink())?;
            }
            best = (best.0.min(started_at.elapsed().as_secs_f64()), bytes);
        }
        Ok(best)
    }

    /// Runs one cycle, and then restores the evicted pods. Returns the measurement and the eviction count.
    fn measure_evictions(&mut self, binary: &Path, policy: &str) -> anyhow::Result<(Measurement, usize)> {
        let (measurement, _) =
            measure(self.build_command(binary, policy).args(EVICTION_FLAGS), Some(CYCLE_END_MESSAGE))?;
        let requests = self.control_plane.read_audit_log().split_off(self.reverted_event_count);
        self.reverted_event_count += requests.len();
        let evicted = requests.into_iter().filter(|request| request.resource == "pods/eviction" && request.code == 201);
        let evicted: HashSet<_> = evicted.map(|request| request.name).collect();

        let was_evicted =
            |object: &Value| object["kind"] == "Pod" && evicted.contains(get_string(object, "/metadata/name"));
        if !evicted.is_empty() {
            let objects = fleet::objects(self.options.nodes, self.options.seed, Scenario::Usual);
            let changed: Vec<_> = objects
                .filter(|object| was_evicted(object) || object["kind"] == "PodDisruptionBudget")
                .map(fleet::as_stored)
                .collect();
            let last_pod_path = changed
                .iter()
                .rfind(|object| was_evicted(object))
                .map(Client::get_object_path)
                .context("no evicted pod is in the generated cluster")?;
            self.control_plane.write_to_etcd(changed.into_iter());
            wait_until("the watch cache contains the restored pods", || {
                let pod = self.control_plane.api.try_get(&format!("{last_pod_path}?resourceVersion=0"));
                pod.is_some_and(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            });
        }
        Ok((measurement, evicted.len()))
    }

    /// Returns the peak memory in MiB of a process in Deployment mode that has relisted the whole cluster.
    fn measure_relist(&mut self, binary: &Path) -> anyhow::Result<f64> {
        let flags = ["--dry-run", "--descheduling-interval=10s", "--v=4"];
        let run = Process::start(self.build_command(binary, &policies::build_chart_default()).args(flags));
        run.wait_for_log(CYCLE_END_MESSAGE);
        self.control_plane
            .api
            .patch("/api/v1/namespaces/default", json!({ "metadata": { "labels": { "moved": "on" } } }));
        self.control_plane.kill_api_server();
        self.control_plane.start_api_server();
        run.wait_for_log(r#"the list is read again" kind="Pod""#);
        let cycle_count = run.count_in_log(CYCLE_END_MESSAGE);
        wait_until("two more cycles have run", || run.count_in_log(CYCLE_END_MESSAGE) > cycle_count + 1);
        read_memory_mib(run.id(), "VmHWM").context("the process has exited")
    }
}

pub(crate) fn run(options: &Options, binary: &Path, peer: Option<&Path>) -> anyhow::Result<()> {
    let mut benchmark = LiveBenchmark::new(options);
    let (download_seconds, bytes) = benchmark.measure_download()?;
    println!(
        "{} nodes. Downloading {} MiB of pods and nodes takes {download_seconds:.2} s.",
        options.nodes,
        bytes >> 20
    );
    println!("{:32} {}  of the download", "dry run", Measurement::HEADER);
    for (name, policy) in
        policies::build_comparable().into_iter().chain(policies::TAINTING_STRATEGIES.map(policies::build_for_strategy))
    {
        let measurement = Measurement::compute_median(options.runs, || {
            Ok(measure(benchmark.build_command(binary, &policy).arg("--dry-run"), None)?.0)
        })?;
        println!("{name:32} {measurement} {:15.2}x", measurement.wall_seconds / download_seconds);
    }
    println!("Through a relist, Deployment mode peaks at {:.0} MiB.", benchmark.measure_relist(binary)?);

    println!("{:32} {}  evictions", "one run with evictions", Measurement::HEADER);
    let (measurement, evictions) = benchmark.measure_evictions(binary, &policies::build_chart_default())?;
    println!("{:32} {measurement} {evictions:10}", "chart-default, landing check");
    let Some(peer) = peer else { return Ok(()) };
    for (name, policy) in policies::build_comparable() {
        let policy = format!("{policy}landingCheck: false\n");
        let (own_result, peer_result) =
            (benchmark.measure_evictions(binary, &policy)?, benchmark.measure_evictions(peer, &policy)?);
        println!(
            "{name:32} {} {:10}\n{:32} {} {:10}",
            own_result.0, own_result.1, "  the peer", peer_result.0, peer_result.1
        );
        println!("{:32} {}", "", peer_result.0.format_ratios(own_result.0));
    }
    Ok(())
}
