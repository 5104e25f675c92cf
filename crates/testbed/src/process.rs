//! Child processes, free ports and polling.

use rustix::process::{Pid, Signal, kill_process};
use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
    thread,
    time::{Duration, Instant},
};
use tempfile::NamedTempFile;

/// Timeout for [`wait_until`]. It allows for a machine that runs several control planes at once.
const WAIT_TIMEOUT: Duration = Duration::from_secs(150);

/// Polls until `condition` returns true. On timeout, panics with `description`.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(started_at.elapsed() < WAIT_TIMEOUT, "timed out after {WAIT_TIMEOUT:?} waiting until {description}");
        thread::sleep((started_at.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// Returns a free port below the ephemeral range, so that it stays free while its server restarts.
pub fn find_free_port() -> u16 {
    static NEXT_PORT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(12_000..30_000)));
    let mut ports = std::iter::repeat_with(|| NEXT_PORT.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// A child process that is killed on drop. If the test is panicking, the tail of its output is printed.
pub struct Process {
    child: Child,
    name: String,
    log: NamedTempFile,
}

impl Process {
    /// Spawns `command` with its standard output and standard error captured in one log.
    pub fn start(command: &mut Command) -> Self {
        let (log, name) = (NamedTempFile::new().unwrap(), command.get_program().display().to_string());
        let clone_log_file = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(clone_log_file()).stderr(clone_log_file()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {name}: {error}")), name, log }
    }

    /// The process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns the output so far.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Returns the number of occurrences of `text` in the output.
    pub fn count_in_log(&self, text: &str) -> usize {
        self.read_log().matches(text).count()
    }

    /// Waits until the output contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log contains {text:?}"), || self.count_in_log(text) > 0);
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// Returns whether the process has not yet exited.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the process to exit, and returns its exit code, or `None` if a signal killed it.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        wait_until("the process has exited", || !self.is_running());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.read_log();
            let is_server = self.name.contains("kube-") || self.name.ends_with("etcd");
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(if is_server { 2 } else { 40 })..];
            eprintln!("--- {}\n{}", self.name, tail.join("\n"));
        }
    }
}
