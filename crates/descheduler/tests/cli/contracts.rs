//! Pins the machine-readable names of the commands' output. `docs.rs` pins the flags and the policy keys.

use crate::*;
use serde_json::Value;
use std::collections::BTreeSet;

/// Keys whose values come from a fixed set.
const ENUM_KEYS: [&str; 8] = ["action", "apiVersion", "class", "code", "kind", "method", "outcome", "verdict"];
/// Keys of mappings whose own keys are user data.
const MAP_KEYS: [&str; 6] = ["allocatable", "capacity", "evictionsByStrategy", "labels", "matchLabels", "requests"];

const POLICY: &str = "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
allowDowntime: true
profiles:
  - name: live
    plugins: {balance: {enabled: [ConsolidateNodes]}}
    pluginConfig: [{name: ConsolidateNodes, args: {minNodeAge: 0s}}, {name: DefaultEvictor, args: {}}]
  - name: trial
    dryRun: true
    plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}
    pluginConfig: [{name: RemovePodsViolatingNodeTaints}]
";

fn collect_paths(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    let key = path.rsplit('.').next().unwrap_or_default();
    match value {
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                collect_paths(item, &format!("{path}[]"), paths);
            }
        }
        Value::Object(fields) if !MAP_KEYS.contains(&key) => {
            for (key, field) in fields {
                collect_paths(field, &format!("{path}.{key}"), paths);
            }
        }
        Value::String(text) if ENUM_KEYS.contains(&key) && !text.contains(' ') => {
            _ = paths.insert(format!("{path}={text}"))
        }
        _ => _ = paths.insert(path.to_owned()),
    }
}

#[test]
fn json_keys_and_enum_values_keep_their_spelling() {
    let mut paths = BTreeSet::new();
    for (name, args) in [
        ("plan", "plan -o json"),
        ("plan", "plan -o json --policy-config-file /dev/stdin"),
        ("explain-pod", "explain shop/postgres-0 -o json"),
        ("explain-pod", "explain shop/search-1 -o json"),
        ("explain-node", "explain node/west-2 -o json"),
        ("simulate", "simulate -o json"),
        ("recommend", "recommend -o json"),
        ("drain", "drain west-2 --dry-run -o json"),
        ("snapshot", "snapshot"),
    ] {
        let output = run_with_stdin(POLICY, &format!("{args} --demo")).stdout;
        collect_paths(&serde_json::from_str(&output).unwrap(), name, &mut paths);
    }

    let expected: BTreeSet<_> = include_str!("contracts.txt").lines().map(str::to_owned).collect();
    assert!(paths == expected, "differences: {:#?}", Vec::from_iter(paths.symmetric_difference(&expected)));
}
