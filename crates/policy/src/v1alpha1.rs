//! Converts a v1alpha1 policy to v1alpha2. Each strategy gets its own profile, because each had its own evictor
//! settings.

use crate::{diagnostic::Diagnostics, document::API_VERSION, plugin::STRATEGIES, suggest, tree::Node};
use serde_json::{Map, Value, json};

const TOP_LEVEL_KEYS: [&str; 4] =
    ["nodeSelector", "maxNoOfPodsToEvictPerNode", "maxNoOfPodsToEvictPerNamespace", "maxNoOfPodsToEvictTotal"];
const EVICTOR_KEYS: [&str; 5] =
    ["evictFailedBarePods", "evictLocalStoragePods", "evictSystemCriticalPods", "evictDaemonSetPods", "ignorePvcPods"];
const TOPOLOGY_SPREAD: &str = "RemovePodsViolatingTopologySpreadConstraint";

pub(crate) fn convert(root: &Node, diagnostics: &mut Diagnostics) -> Value {
    let mut policy = json!({ "apiVersion": API_VERSION, "kind": "DeschedulerPolicy" });
    let mut evictor = Map::new();
    for (key, node) in list_non_null_entries(root) {
        match key {
            "apiVersion" | "kind" | "strategies" => {}
            _ if TOP_LEVEL_KEYS.contains(&key) => policy[key] = node.to_json(),
            _ if EVICTOR_KEYS.contains(&key) => {
                evictor.insert(key.to_owned(), node.to_json());
            }
            _ => diagnostics.warn(&node.location, "left out, because v1alpha1 has no such key"),
        }
    }
    let strategies = root.get("strategies").into_iter().flat_map(list_non_null_entries);
    let enabled = strategies.filter(|(_, node)| node.get("enabled").is_some_and(|enabled| enabled.to_json() == true));
    let mut profiles = Vec::new();
    for (name, node) in enabled {
        profiles.extend(convert_strategy(name, node, evictor.clone().into(), diagnostics));
    }
    policy["profiles"] = profiles.into();
    policy
}

fn list_non_null_entries(node: &Node) -> impl Iterator<Item = (&str, &Node)> {
    node.entries().iter().filter(|(_, node)| !node.is_null()).map(|(key, node)| (key.as_str(), node))
}

fn convert_strategy(name: &str, strategy: &Node, mut evictor: Value, diagnostics: &mut Diagnostics) -> Option<Value> {
    let Some((_, point)) = STRATEGIES.iter().find(|(known, _)| *known == name) else {
        let names: Vec<_> = STRATEGIES.iter().map(|&(name, _)| name).collect();
        diagnostics
            .error(&strategy.location, format!("this is not a strategy: {}", suggest::format_hint(name, &names)));
        return None;
    };
    let is_utilization = name.ends_with("Utilization");
    let mut args = json!({});
    for (key, node) in strategy.get("params").into_iter().flat_map(list_non_null_entries) {
        let value = node.to_json();
        match (key, name) {
            ("nodeFit", _) if name != "PodLifeTime" => evictor[key] = value,
            ("thresholdPriority", _) => evictor["priorityThreshold"]["value"] = value,
            ("thresholdPriorityClassName", _) => evictor["priorityThreshold"]["name"] = value,
            ("namespaces", _) => args[if is_utilization { "evictableNamespaces" } else { key }] = value,
            ("labelSelector", _) if !is_utilization && name != "RemoveDuplicates" => args[key] = value,
            ("includeSoftConstraints", TOPOLOGY_SPREAD) if value == true => {
                args["constraints"] = json!(["DoNotSchedule", "ScheduleAnyway"])
            }
            ("includeSoftConstraints", TOPOLOGY_SPREAD) => {}
            ("nodeAffinityType", "RemovePodsViolatingNodeAffinity")
            | ("includePreferNoSchedule" | "excludedTaints" | "includedTaints", "RemovePodsViolatingNodeTaints") => {
                args[key] = value
            }
            ("nodeResourceUtilizationThresholds", "LowNodeUtilization" | "HighNodeUtilization")
            | ("podsHavingTooManyRestarts", "RemovePodsHavingTooManyRestarts")
            | ("podLifeTime", "PodLifeTime")
            | ("removeDuplicates", "RemoveDuplicates")
            | ("failedPods", "RemoveFailedPods") => {
                for (key, node) in list_non_null_entries(node) {
                    merge_argument(&mut args, key, node);
                }
            }
            _ => diagnostics.warn(&node.location, format!("left out, because it had no effect on {name}")),
        }
    }
    Some(json!({
        "name": name,
        "pluginConfig": [{ "name": "DefaultEvictor", "args": evictor }, { "name": name, "args": args }],
        "plugins": { point.key(): { "enabled": [name] } },
    }))
}

/// Sets `key` in `args`. `podStatusPhases` is merged into `states`.
fn merge_argument(args: &mut Value, key: &str, node: &Node) {
    match (&mut args[if key == "podStatusPhases" { "states" } else { key }], node.to_json()) {
        (Value::Array(existing), Value::Array(more)) => existing.extend(more),
        (slot, value) => *slot = value,
    }
}
