//! Memory over time, while every workload's pods are replaced by pods of a new template.

use crate::{
    Options,
    live::LiveBenchmark,
    measurement::{CYCLE_END_MESSAGE, read_cpu_seconds, read_memory_mib},
    policies,
};
use anyhow::Context;
use fixtures::fleet::{self, Scenario};
use serde_json::{Value, json};
use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};
use testbed::{Client, Process};

const GENERATION_COUNT: u32 = 10;
const IDLE_DURATION: Duration = Duration::from_secs(60);

pub(crate) fn run(options: &Options, binary: &Path, minutes: u64) -> anyhow::Result<()> {
    let benchmark = LiveBenchmark::new(options);
    let start_loop = |interval| {
        let run = Process::start(benchmark.build_command(binary, &policies::build_chart_default()).args([
            "--dry-run",
            "--descheduling-interval",
            interval,
        ]));
        run.wait_for_log(CYCLE_END_MESSAGE);
        run
    };
    let generate_pods =
        || fleet::objects(options.nodes, options.seed, Scenario::Usual).filter(|object| object["kind"] == "Pod");
    let (run, started_at) = (start_loop("20s"), Instant::now());
    let step = Duration::from_secs(60 * minutes) / (GENERATION_COUNT * generate_pods().count() as u32);
    let mut due_at = started_at;
    for generation in 1..=GENERATION_COUNT {
        for pod in generate_pods() {
            due_at += step;
            thread::sleep(due_at.saturating_duration_since(Instant::now()));
            benchmark.control_plane.api.request(
                "DELETE",
                &Client::get_object_path(&build_pod_generation(&pod, generation - 1)),
                &json!({ "gracePeriodSeconds": 0 }),
            );
            benchmark.control_plane.api.create(&build_pod_generation(&pod, generation));
        }
        let memory = read_memory_mib(run.id(), "VmRSS").context("the process has exited")?;
        println!(
            "minute {:4.1}: each pod replaced {generation:2} times, {memory:.1} MiB",
            started_at.elapsed().as_secs_f64() / 60.0
        );
    }

    let run = start_loop("1h");
    let before = read_cpu_seconds(run.id())?.0;
    thread::sleep(IDLE_DURATION);
    println!("An idle minute between cycles costs {:.2} CPU s.", read_cpu_seconds(run.id())?.0 - before);
    Ok(())
}

/// Returns `pod` with the name, template hash, owner and image of rollout number `generation`.
fn build_pod_generation(pod: &Value, generation: u32) -> Value {
    let mut pod = pod.clone();
    if generation > 0 {
        for pointer in [
            "/metadata/name",
            "/metadata/labels/pod-template-hash",
            "/metadata/ownerReferences/0/name",
            "/spec/containers/0/image",
        ] {
            if let Some(Value::String(text)) = pod.pointer_mut(pointer) {
                *text += &format!("-{generation}");
            }
        }
        pod["metadata"]["uid"].take();
    }
    pod
}
