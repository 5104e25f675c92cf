//! Oversized and malformed input.

use crate::*;

/// Runs the binary with its data segment limited to 256 MiB.
fn run_with_memory_limit(args: &str, input: &[u8]) -> CommandOutput {
    run_command(Command::new("/bin/sh").args(["-c", &format!("ulimit -d 262144 && exec \"$0\" {args}"), BINARY]), input)
}

#[test]
fn input_over_a_limit_is_rejected_within_256_mib() {
    const VALIDATE_ARGS: &str = "validate --policy-config-file /dev/stdin";
    const PLAN_ARGS: &str = "plan --snapshot -";
    let build_alias_level =
        |depth: usize| format!("a{depth}: &a{depth} [{}]\n", vec![format!("*a{}", depth - 1); 9].join(", "));
    let alias_bomb = format!("a0: &a0 [x]\n{}", (1..12).map(build_alias_level).collect::<String>());
    let valid_snapshot = run("snapshot --demo").stdout;
    for (args, input, expected_error) in [
        (VALIDATE_ARGS, "# x\n".repeat(25 << 20), "at most 2 MiB"),
        (VALIDATE_ARGS, alias_bomb.clone(), "cannot read the YAML"),
        (VALIDATE_ARGS, "[".repeat(1 << 20), "cannot read the YAML"),
        (PLAN_ARGS, alias_bomb, "standard input"),
        (PLAN_ARGS, "[".repeat(1 << 20), "recursion limit"),
        (PLAN_ARGS, format!(r#"{{"kind":"Pod","metadata":{{"name":"{}"#, "x".repeat(300 << 20)), "at most 16 MiB"),
        (PLAN_ARGS, valid_snapshot[..valid_snapshot.len() - 4].to_owned(), "cut off"),
    ] {
        let output = run_with_memory_limit(args, input.as_bytes());
        assert!(
            output.code == Some(1) && output.stderr.contains(expected_error) && output.stdout.is_empty(),
            "{expected_error}: {}",
            output.stderr
        );
    }
}

#[test]
fn terminal_escape_sequences_from_a_cluster_are_not_printed() {
    let snapshot = run("snapshot --demo").stdout.replace("maintenance", r"\u001b[2J");
    for command in ["plan", "explain shop/search-1", "explain node/west-2"] {
        let text = run_with_stdin(&snapshot, &format!("{command} --snapshot -")).stdout;
        assert!(text.contains("[2J") && !text.contains('\u{1b}'), "{text}");
    }
}
