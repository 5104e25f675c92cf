//! Standard output and the progress spinner.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
    time::Duration,
};

pub(crate) fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Calls `write` with buffered standard output. A broken pipe is not an error.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<ExitCode> {
    let mut out = stdout();
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Shows a spinner with `message` while `operation` runs, if standard error is a terminal.
pub(crate) fn with_progress<T>(message: String, operation: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear).with_message(message);
    spinner.set_style(ProgressStyle::with_template("{spinner} {msg} ({elapsed})").unwrap_or_else(|_| spinner.style()));
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    operation()
}
