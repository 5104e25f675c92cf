//! Tests of the binary without a cluster.

mod commands;
mod contracts;
mod docs;
mod input;

use std::{
    io::Write,
    process::{Command, Stdio},
};

const BINARY: &str = env!("CARGO_BIN_EXE_descheduler");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

struct CommandOutput {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run_command(command: &mut Command, input: &[u8]) -> CommandOutput {
    let piped = command.env_clear().env("KUBECONFIG", "/dev/null").current_dir(ROOT).stdin(Stdio::piped());
    let mut child = piped.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The process may reject the input and exit before reading all of it.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let decode = |bytes| String::from_utf8(bytes).unwrap();
    CommandOutput { code: output.status.code(), stdout: decode(output.stdout), stderr: decode(output.stderr) }
}

fn run_with_stdin(input: &str, args: &str) -> CommandOutput {
    run_command(Command::new(BINARY).args(args.split_whitespace()), input.as_bytes())
}

fn run(args: &str) -> CommandOutput {
    run_with_stdin("", args)
}
