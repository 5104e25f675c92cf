//! Loading and validating policy files.

use descheduler_policy::{DEFAULT_POLICY, Policy, load, parse};
use fixtures::build_policy_text;

fn list_diagnostics(text: &str) -> Vec<String> {
    parse("p.yaml", text)
        .err()
        .unwrap_or_else(|| panic!("the policy was unexpectedly accepted: {text}"))
        .0
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn load_bytes(bytes: &[u8]) -> Result<Policy, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    load(file.path()).map(|loaded| loaded.policy).map_err(|diagnostics| diagnostics.to_string())
}

#[test]
fn every_error_is_reported_in_one_pass_with_its_location() {
    let text = "apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictPerNodes: 1
profiles:
- name: a
  pluginConfig:
  - name: RemoveDuplicates
    args:
      namespaces: {include: [a], exclude: [b]}
  plugins:
    deschedule:
      enabled: [RemoveDuplicates]
";
    assert_eq!(
        list_diagnostics(text),
        [
            "p.yaml:3:1: maxNoOfPodsToEvictPerNodes: unknown key: did you mean `maxNoOfPodsToEvictPerNode`?",
            "p.yaml:9:34: profiles[0].pluginConfig[0].args.namespaces.exclude: `include` and `exclude` cannot be used \
             together: keep one of them",
            "p.yaml:12:17: profiles[0].plugins.deschedule.enabled[0]: RemoveDuplicates does not run here: list it under \
             `plugins.balance`",
        ]
    );
}

#[test]
fn each_error_suggests_a_fix() {
    for (top_level_keys, plugin, expected) in [
        (
            "nodeFit: true",
            ("RemoveDuplicates", ""),
            "it belongs at profiles[].pluginConfig[name=DefaultEvictor].args.nodeFit",
        ),
        ("nodeSelector: a in b", ("RemoveDuplicates", ""), "key in (a,b)"),
        ("replacementTimeout: 60", ("RemoveDuplicates", ""), "a duration such as 90s"),
        ("maxUnavailablePerWorkload: 120%", ("RemoveDuplicates", ""), "\"0%\" to \"100%\""),
        ("", ("RemoveDuplicates", "colour: red"), "unknown key: use namespaces, excludeOwnerKinds"),
        ("", ("PodLifeTime", ""), "this would evict every pod"),
        ("", ("PodLifeTime", "states: [Runing]"), "did you mean `Running`?"),
        ("", ("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 0"), "use 1 or more"),
        ("", ("RemovePodsViolatingNodeAffinity", "nodeAffinityType: []"), "this is required"),
        ("", ("HighNodeUtilization", "thresholds: {cpu: 101}"), "use 0 to 100"),
        ("", ("HighNodeUtilization", "thresholds: {cpu: 9}, numberOfNodes: 3, maxNodesToProcess: 2"), "use 3 or more"),
        ("", ("LowNodeUtilization", "thresholds: {cpu: 60}, targetThresholds: {cpu: 50}"), "use 50 or less"),
    ] {
        let diagnostics = list_diagnostics(&build_policy_text(top_level_keys, &[plugin]));
        assert!(diagnostics.len() == 1 && diagnostics[0].contains(expected), "{diagnostics:?}");
    }
}

#[test]
fn an_unknown_top_level_key_is_only_a_warning() {
    let loaded = parse("p.yaml", &format!("{DEFAULT_POLICY}\nstrategies: {{}}")).unwrap();

    assert_eq!(loaded.warnings.iter().map(|warning| &warning.path).collect::<Vec<_>>(), ["strategies"]);
}

#[test]
fn a_disabled_strategy_does_not_run() {
    let text = build_policy_text("", &[("RemoveDuplicates", "")])
        .replace("balance: {", "balance: {disabled: [RemoveDuplicates], ");

    assert_eq!(parse("p.yaml", &text).unwrap().policy.strategies().count(), 0);
}

#[test]
fn every_encoding_and_syntax_variant_loads_the_same_policy() {
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let indented = DEFAULT_POLICY.replace('\n', "\n    ");
    let merged = DEFAULT_POLICY.replace("- name: default", "- <<: *named");
    let variants: [(&str, Vec<u8>); 7] = [
        ("CRLF", DEFAULT_POLICY.replace('\n', "\r\n").into()),
        ("a byte order mark", format!("\u{feff}{DEFAULT_POLICY}").into()),
        ("UTF-16", utf16(DEFAULT_POLICY.replace('\n', "\r\n"))),
        ("nulls and comments", format!("# mine\n{DEFAULT_POLICY}nodeSelector: ~ # later\nmetricsProviders:\n").into()),
        ("anchors and merge keys", format!("x-shared: &named {{name: default}}\n{merged}").into()),
        ("several documents", format!("---\nkind: Namespace\n---\n{DEFAULT_POLICY}---\n").into()),
        ("a ConfigMap", format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  policy.yaml: |\n    {indented}").into()),
    ];
    for (variant, bytes) in variants {
        assert_eq!(load_bytes(&bytes), load_bytes(DEFAULT_POLICY.as_bytes()), "{variant}");
    }
}

#[test]
fn input_that_exceeds_a_limit_is_rejected() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let bomb = format!("{DEFAULT_POLICY}a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    for (text, expected) in [
        ("# x\n".repeat(1 << 20), "at most 2 MiB"),
        (bomb, "cannot read the YAML"),
        (format!("a: {}", "[".repeat(100_000)), "cannot read the YAML"),
        (format!("{DEFAULT_POLICY}---\n{DEFAULT_POLICY}"), "a second policy"),
        (String::new(), "the file is empty"),
    ] {
        let error = load_bytes(text.as_bytes()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
