//! The subcommands, on the demo cluster.

use crate::*;
use serde_json::{Value, json};

fn run_demo_json(args: &str) -> Value {
    serde_json::from_str(&run(&format!("{args} --demo -o json")).stdout).unwrap()
}

#[test]
fn exit_code_reflects_the_result() {
    for (args, code, expected_error) in [
        ("plan --demo", 0, ""),
        ("plan --demo --detailed-exitcode", 3, ""),
        ("plan --demo --detailed-exitcode -n other", 0, ""),
        ("plan --snapshot missing.json", 1, "missing.json: No such file"),
        ("explain shop/wbe-1 --demo", 1, "did you mean \"shop/web-1\"?"),
        ("explain render-0 --demo", 1, "did you mean \"shop/render-0\"?"),
        ("simulate --demo --remove-node east", 1, "did you mean \"east-1\"?"),
        ("drain north-1 --demo --dry-run=server --pod-selector app=web --ignore-daemonsets=true", 0, ""),
        ("drain -l topology.kubernetes.io/zone=west --demo --dry-run", 1, ""),
        ("drain west-2 --demo", 1, "require --dry-run"),
        ("drain west-2 --demo --dry-run=none", 1, "require --dry-run"),
        ("drain west --demo --dry-run", 1, "there is no node named \"west\""),
        ("drain -l pool=none --demo --dry-run", 1, "no node matches"),
        ("drain --selector= --demo --dry-run", 2, "must not be empty"),
        ("plan --demo --snapshot x", 2, "cannot be used with"),
        ("--policy-config-file p --feature-gates Unknown=true", 2, "EvictionsInBackground"),
        ("--policy-config-file p --tls-sni-cert-key a,b", 2, "only one certificate"),
        ("--policy-config-file p --leader-elect --leader-elect-lease-duration 1m30s", 2, "must be longer"),
        (
            "--policy-config-file=p --dry-run=F -v=3 --vmodule=a=1 --descheduling-interval=1h30m",
            1,
            "--vmodule has no meaning",
        ),
    ] {
        let output = run(args);
        assert!(
            output.code == Some(code) && output.stderr.contains(expected_error),
            "{args}: {:?} {}",
            output.code,
            output.stderr
        );
    }
}

#[test]
fn explain_agrees_with_the_plan() {
    let plan = run_demo_json("plan");
    for (list, verdict) in [("evictions", "evict"), ("held", "hold")] {
        let rows = plan[list].as_array().unwrap();
        assert!(!rows.is_empty(), "the plan has no {list}");
        for row in rows {
            let explanation = run_demo_json(&format!("explain -n shop {}", row["pod"].as_str().unwrap()));
            let decision = explanation["strategies"]
                .as_array()
                .unwrap()
                .iter()
                .find(|entry| entry["strategy"] == row["strategy"])
                .unwrap();
            assert_eq!(decision["verdict"], verdict, "{row}");
            assert!(decision["reason"].as_str().unwrap().ends_with(row["reason"].as_str().unwrap()), "{row}");
            assert!(verdict == "hold" || explanation["landing"]["best"][0]["node"] == row["destination"], "{row}");
        }
    }
    let expected_setting = "remove PodsWithPVC from podProtections.extraEnabled";
    assert_eq!(run_demo_json("explain shop/postgres-0")["protections"][0]["liftedBy"], expected_setting);
}

#[test]
fn snapshot_round_trip_preserves_the_plan() {
    assert_eq!(run_with_stdin(&run("snapshot --demo").stdout, "plan --snapshot -").stdout, run("plan --demo").stdout);
}

#[test]
fn snapshot_version_1_is_fully_read_and_a_later_version_is_rejected() {
    let backoff =
        json!({ "namespace": "shop", "kind": "ReplicaSet", "name": "search", "failures": 1, "until": 1_893_456_600 });
    let plan_with_version = |version| {
        let metadata = json!({
            "apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerSnapshot", "version": version,
            "time": "2030-01-01T00:00:00Z", "minorVersion": 34, "kinds": ["Pod", "Node"], "rotationOffset": 0,
            "state": { "version": 1, "backoffs": [backoff], "pause": null, "rotations": {} }, "samples": {}, "notices": ["noted"],
        });
        run_with_stdin(&format!("{}{metadata}", run("snapshot --demo").stdout), "plan --snapshot -")
    };

    assert!(
        plan_with_version(1).stdout.contains("moves wait another 10m")
            && plan_with_version(1).stdout.contains("warning: noted")
    );
    assert!(plan_with_version(3).stderr.contains("needs a later release"));
}

#[test]
fn v1alpha1_policy_suggests_convert_and_converts_to_a_valid_policy() {
    let v1alpha1_policy =
        "apiVersion: descheduler/v1alpha1\nkind: DeschedulerPolicy\nevictLocalStoragePods: true\nstrategies:
  RemoveDuplicates: {enabled: false}
  PodLifeTime:
    enabled: true
    params: {thresholdPriority: 10, nodeFit: true, podLifeTime: {podStatusPhases: [Pending], states: [PodInitializing]}}
  HighNodeUtilization:
    enabled: true
    params: {namespaces: {exclude: [a]}, nodeResourceUtilizationThresholds: {thresholds: {cpu: 20}}}";
    assert!(
        run_with_stdin(v1alpha1_policy, "validate --policy-config-file /dev/stdin")
            .stderr
            .contains("descheduler policy convert")
    );

    let converted = run_with_stdin(v1alpha1_policy, "policy convert /dev/stdin");

    let profiles = serde_saphyr::from_str::<Value>(&converted.stdout).unwrap()["profiles"].take();
    let args = |profile: usize, plugin: usize| &profiles[profile]["pluginConfig"][plugin]["args"];
    assert_eq!(args(0, 0), &json!({ "evictLocalStoragePods": true, "priorityThreshold": { "value": 10 } }));
    assert_eq!(args(0, 1), &json!({ "states": ["Pending", "PodInitializing"] }));
    assert_eq!(args(1, 1), &json!({ "evictableNamespaces": { "exclude": ["a"] }, "thresholds": { "cpu": 20 } }));
    assert!(converted.stderr.contains("params.nodeFit: left out"));
    assert_eq!(run_with_stdin(&converted.stdout, "validate --policy-config-file /dev/stdin").code, Some(0));
}

#[test]
fn validate_warns_of_conflicting_strategies_unless_their_nodes_differ() {
    let low_utilization_policy = fixtures::build_policy_text(
        "",
        &[("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}")],
    );
    let count_warnings = |selector: &str| {
        let config = "pluginConfig: [{name: ConsolidateNodes}], plugins: {balance: {enabled: [ConsolidateNodes]}}";
        let text = format!(
            "{low_utilization_policy}  nodeSelector: pool=web\n- {{name: packing, nodeSelector: '{selector}', {config}}}"
        );
        run_with_stdin(&text, "validate --policy-config-file /dev/stdin")
            .stderr
            .matches("spreads them on the same nodes")
            .count()
    };

    assert_eq!(["", "pool=web", "pool=batch", "pool!=web"].map(count_warnings), [1, 1, 0, 0]);
}

#[test]
fn simulate_compares_two_policies() {
    let files = "--policy-config-file deploy/base/policy.yaml --policy-config-file /dev/stdin";
    let unchecked_policy = format!("{}landingCheck: false\n", policy::DEFAULT_POLICY);

    let text = run_with_stdin(&unchecked_policy, &format!("simulate --demo {files}")).stdout;

    let row: Vec<_> =
        text.lines().find(|line| line.starts_with("pods without a node")).unwrap().split_whitespace().collect();
    assert_eq!(row[4..], ["0", "0", "1"]);
}

#[test]
fn runs_as_a_kubectl_plugin_and_ignores_a_broken_pipe() {
    let directory = tempfile::tempdir().unwrap();
    let link = directory.path().join("kubectl-descheduler");
    std::os::unix::fs::symlink(BINARY, &link).unwrap();
    assert!(
        run_command(Command::new(&link).args(["plan", "--help"]), b"")
            .stdout
            .contains("Usage: kubectl descheduler plan")
    );
    assert!(run("completions bash").stdout.contains("--detailed-exitcode"));

    for command in ["plan", "snapshot"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(&link).args([command, "--demo"]).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    }
}

#[test]
fn the_recommended_policy_is_valid_and_simulates_to_the_printed_figures() {
    use fixtures::{ClusterBuilder, cpu, on};
    let names = ["a", "b", "c", "d", "e", "f"];
    let nodes = ClusterBuilder::new().nodes(names, cpu("8").label("kubernetes.azure.com/agentpool", "web"));
    let pinned = cpu("100m").annotation("karpenter.sh/do-not-disrupt", "true");
    let wasteful =
        nodes.clone().deployment("web", cpu("1"), on(names)).deployment("pinned", pinned, on(["a", "b", "c"]));
    let policy_file = tempfile::NamedTempFile::new().unwrap();
    let path = policy_file.path().display();
    let run_on = |cluster: &ClusterBuilder, args: &str| {
        run_with_stdin(&json!(cluster.objects).to_string(), &format!("{args} --snapshot -")).stdout
    };

    let text = run_on(
        &wasteful,
        &format!("recommend --node-cost kubernetes.azure.com/agentpool=web:0.5 --write-policy {path}"),
    );

    assert!(text.contains("frees 3 nodes, 24 cores, 192 GiB, $1,095 a month; takes 3 moves, no downtime"), "{text}");
    assert!(text.contains("would free 2 more nodes"), "{text}");
    assert_eq!(run(&format!("validate --policy-config-file {path}")).stderr, "");
    let simulated = run_on(&wasteful, &format!("simulate --policy-config-file {path}"));
    assert!(
        simulated.contains("frees 3 nodes, 24 cores, 192 GiB, $1,095 a month") && simulated.contains("and 3 evictions")
    );
    assert!(run_on(&nodes.deployment("web", cpu("6"), on(names)), "recommend").contains("nothing to do"));
}
