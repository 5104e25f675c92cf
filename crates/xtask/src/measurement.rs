//! Measures a process through `/proc`, which unlike `getrusage` excludes memory inherited from its parent.

use anyhow::{Context, ensure};
use std::{
    fmt, fs,
    io::{Read, Seek},
    process::Command,
    thread,
    time::{Duration, Instant},
};

const TICKS_PER_SECOND: f64 = 100.0;
const RUN_TIMEOUT: Duration = Duration::from_secs(300);
pub(crate) const CYCLE_END_MESSAGE: &str = "Number of evictions/requests";

#[derive(Clone, Copy)]
pub(crate) struct Measurement {
    pub(crate) wall_seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
}

impl Measurement {
    pub(crate) const HEADER: &str = "   wall s     CPU s  peak MiB";

    pub(crate) fn compute_median(
        run_count: u16,
        mut run: impl FnMut() -> anyhow::Result<Self>,
    ) -> anyhow::Result<Self> {
        let measurements: Vec<_> = (0..run_count).map(|_| run()).collect::<Result<_, _>>()?;
        let get_median = |get_value: fn(&Self) -> f64| compute_median(measurements.iter().map(get_value).collect());
        Ok(Self {
            wall_seconds: get_median(|measurement| measurement.wall_seconds),
            cpu_seconds: get_median(|measurement| measurement.cpu_seconds),
            peak_mib: get_median(|measurement| measurement.peak_mib),
        })
    }

    pub(crate) fn format_ratios(self, other: Self) -> String {
        format!(
            "{:8.1}x {:8.1}x {:8.1}x",
            self.wall_seconds / other.wall_seconds,
            self.cpu_seconds / other.cpu_seconds,
            self.peak_mib / other.peak_mib
        )
    }
}

pub(crate) fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:9.2} {:9.2} {:9.0}", self.wall_seconds, self.cpu_seconds, self.peak_mib)
    }
}

/// Returns the resident set size: the current one if `field` is VmRSS, or the peak if it is VmHWM.
pub(crate) fn read_memory_mib(process: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// Returns the CPU seconds of a process, and whether it has exited.
pub(crate) fn read_cpu_seconds(process: u32) -> anyhow::Result<(f64, bool)> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields: Vec<_> = stat.rsplit_once(") ").context("unexpected format of /proc/PID/stat")?.1.split(' ').collect();
    Ok(((fields[11].parse::<f64>()? + fields[12].parse::<f64>()?) / TICKS_PER_SECOND, fields[0] == "Z"))
}

/// Runs `command` until it exits or logs `stop_message`. Returns its measurement and its combined output.
pub(crate) fn measure(command: &mut Command, stop_message: Option<&str>) -> anyhow::Result<(Measurement, String)> {
    let output = tempfile::NamedTempFile::new()?;
    let (started_at, mut reader) = (Instant::now(), output.reopen()?);
    let mut child = command.stdout(output.as_file().try_clone()?).stderr(output.as_file().try_clone()?).spawn()?;
    let (mut peak_mib, mut log_buffer) = (0.0, Vec::new());
    let (cpu_seconds, has_exited) = loop {
        peak_mib = read_memory_mib(child.id(), "VmHWM").unwrap_or(peak_mib);
        let (cpu_seconds, has_exited) = read_cpu_seconds(child.id())?;
        let mut has_logged = |text: &str| {
            log_buffer.drain(..log_buffer.len().saturating_sub(text.len()));
            reader.read_to_end(&mut log_buffer).is_ok() && String::from_utf8_lossy(&log_buffer).contains(text)
        };
        if has_exited || stop_message.is_some_and(&mut has_logged) || started_at.elapsed() > RUN_TIMEOUT {
            break (cpu_seconds, has_exited);
        }
        thread::sleep(Duration::from_millis(2));
    };
    let wall_seconds = started_at.elapsed().as_secs_f64();
    child.kill()?;
    let (status, mut text) = (child.wait()?, String::new());
    reader.rewind().and_then(|()| reader.read_to_string(&mut text))?;
    ensure!(!has_exited || status.success(), "{command:?} failed: {}", text.lines().last().unwrap_or_default());
    if wall_seconds > RUN_TIMEOUT.as_secs_f64() {
        println!("The next run timed out after {} s.", RUN_TIMEOUT.as_secs());
    }
    Ok((Measurement { wall_seconds, cpu_seconds, peak_mib }, text))
}
