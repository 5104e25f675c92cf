//! Benchmarks on snapshots.

use crate::{
    Options,
    measurement::{Measurement, compute_median, measure},
    policies,
};
use fixtures::fleet::{self, Scenario};
use serde::de::IgnoredAny;
use serde_json::Value;
use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Write},
    path::Path,
    process::Command,
    time::Instant,
};
use tempfile::NamedTempFile;

pub(crate) fn write_json(objects: impl Iterator<Item = Value>, writer: impl Write) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    write!(writer, r#"{{"apiVersion":"v1","items":["#)?;
    for (index, object) in objects.enumerate() {
        writeln!(writer, "{}{object}", if index == 0 { "" } else { "," })?;
    }
    writeln!(writer, r#"],"kind":"List"}}"#).and_then(|()| writer.flush())
}

fn write_yaml(objects: impl Iterator<Item = Value>, writer: impl Write) -> anyhow::Result<()> {
    let mut writer = BufWriter::new(writer);
    writeln!(writer, "apiVersion: v1\nitems:")?;
    for object in objects {
        writer.write_all(serde_saphyr::to_string(&[object])?.as_bytes())?;
    }
    Ok(writeln!(writer, "kind: List").and_then(|()| writer.flush())?)
}

struct SnapshotBenchmark<'a> {
    options: &'a Options,
    binary: &'a Path,
    snapshot: NamedTempFile,
}

impl<'a> SnapshotBenchmark<'a> {
    fn new(options: &'a Options, binary: &'a Path, nodes: usize, scenario: Scenario) -> anyhow::Result<Self> {
        let snapshot = NamedTempFile::new()?;
        write_json(fleet::objects(nodes, options.seed, scenario), &snapshot)?;
        Ok(Self { options, binary, snapshot })
    }

    /// Measures one command and prints a table row, which includes the summary line of a plan.
    fn measure_row(&self, title: &str, policy: &str, args: &[&str]) -> anyhow::Result<Measurement> {
        let file = NamedTempFile::new()?;
        fs::write(&file, policy)?;
        let mut summary = String::new();
        let measurement = Measurement::compute_median(self.options.runs, || {
            let mut command = Command::new(self.binary);
            command.args(args).arg("--policy-config-file").arg(file.path());
            if !args.contains(&"--demo") {
                command.arg("--snapshot").arg(self.snapshot.path());
            }
            let (measurement, output) = measure(&mut command, None)?;
            summary = output
                .lines()
                .last()
                .filter(|_| args == ["plan"] || args == ["simulate"])
                .unwrap_or_default()
                .to_owned();
            Ok(measurement)
        })?;
        println!("{title:44} {measurement}  {}", summary.split(", of ").next().unwrap_or_default());
        Ok(measurement)
    }
}

fn measure_median_seconds(runs: u16, operation: impl Fn() -> anyhow::Result<IgnoredAny>) -> anyhow::Result<f64> {
    let time = |started_at: Instant| operation().map(|_| started_at.elapsed().as_secs_f64());
    Ok(compute_median((0..runs).map(|_| time(Instant::now())).collect::<Result<_, _>>()?))
}

pub(crate) fn measure_commands(options: &Options, binary: &Path) -> anyhow::Result<()> {
    let mut benchmark = SnapshotBenchmark::new(options, binary, options.nodes, Scenario::Usual)?;
    let (path, policy) = (benchmark.snapshot.path(), policies::build_chart_default());
    let open = || File::open(path).map(|file| BufReader::with_capacity(64 << 10, file));
    let streamed = measure_median_seconds(options.runs, || Ok(serde_json::from_reader(open()?)?))?;
    let buffered = measure_median_seconds(options.runs, || Ok(serde_json::from_slice(&fs::read(path)?)?))?;
    let size = fs::metadata(path)?.len() >> 20;
    println!(
        "{} nodes, {size} MiB of JSON. Skipping every value: {streamed:.2} s streamed, {buffered:.2} s read whole.",
        options.nodes
    );
    println!("{:44} {}", "", Measurement::HEADER);

    let list_commands = |pod, node| {
        let html_flags = ["-o", "html"];
        [
            vec!["plan"],
            vec!["plan", "-o", "json"],
            [&["plan"][..], &html_flags].concat(),
            vec!["explain", pod],
            vec!["explain", node],
        ]
        .into_iter()
        .chain([vec!["simulate"], [&["simulate"][..], &html_flags].concat(), vec!["snapshot"]])
    };
    for args in list_commands("team-0/logs-node-00001", "node/node-00001") {
        benchmark.measure_row(&args.join(" "), &policy, &args)?;
    }
    for args in list_commands("shop/web-1", "node/west-2").map(|args| [args, vec!["--demo"]].concat()) {
        benchmark.measure_row(&args.join(" "), &policy, &args)?;
    }
    for (name, policy) in policies::build_for_each_strategy() {
        benchmark.measure_row(name, &policy, &["plan"])?;
    }
    benchmark.snapshot = NamedTempFile::new()?;
    write_yaml(fleet::objects(options.nodes, options.seed, Scenario::Usual), &benchmark.snapshot)?;
    benchmark.measure_row("plan, on YAML", &policy, &["plan"]).map(drop)
}

pub(crate) fn measure_worst_cases(options: &Options, binary: &Path) -> anyhow::Result<()> {
    println!("{:44} {}", format!("{} nodes", options.nodes), Measurement::HEADER);
    let mut baseline = None;
    for scenario in Scenario::ALL {
        let measurement = SnapshotBenchmark::new(options, binary, options.nodes, scenario)?.measure_row(
            &format!("{scenario:?}"),
            &policies::build_chart_default(),
            &["plan"],
        )?;
        println!("{:44} {}", "", measurement.format_ratios(*baseline.get_or_insert(measurement)));
    }
    Ok(())
}

pub(crate) fn measure_growth(options: &Options, binary: &Path) -> anyhow::Result<()> {
    println!("{:44} {}", "", Measurement::HEADER);
    let measure_plan = |nodes| {
        SnapshotBenchmark::new(options, binary, nodes, Scenario::Usual)?.measure_row(
            &format!("{nodes} nodes"),
            &policies::build_chart_default(),
            &["plan"],
        )
    };
    let small = measure_plan(options.nodes)?;
    println!("{:44} {}", "", measure_plan(10 * options.nodes)?.format_ratios(small));
    Ok(())
}
