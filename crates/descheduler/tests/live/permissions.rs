//! The Helm chart and the manifests grant exactly the RBAC permissions that the policy crate lists. No cluster is used.

use policy::Permission;
use serde_json::{Value, json};
use std::{collections::BTreeSet, fs, process::Command};

const REPOSITORY_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const NAMESPACE: &str = "kube-system";

/// Top-level keys with which a policy needs only the core kinds.
const MINIMAL: &str = "landingCheck: false, maxUnavailablePerWorkload: 100%";
const PROMETHEUS_PROVIDER: &str =
    "metricsProviders: [{source: Prometheus, prometheus: {url: 'https://127.0.0.1:9090'}}]";
const PROMETHEUS_PROVIDER_WITH_SECRET: &str = "metricsProviders: [{source: Prometheus, prometheus: \
    {url: 'https://127.0.0.1:9090', authToken: {secretReference: {namespace: monitoring, name: token}}}}]";

/// Returns the manifests that the chart renders from `values`.
fn render_chart(values: &Value) -> String {
    let values_file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&values_file, values.to_string()).unwrap();
    let mut command = Command::new(testbed::program("helm"));
    command.env_clear().env("KUBECONFIG", "/dev/null").current_dir(REPOSITORY_ROOT);
    command.args(["template", "descheduler", "charts/descheduler", "--no-hooks", "--namespace", NAMESPACE, "--values"]);
    let output = command.arg(values_file.path()).output().unwrap();
    assert!(output.status.success(), "helm template failed for {values}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Expands the rules of every Role and ClusterRole in `manifests`.
fn list_granted_permissions(manifests: &str) -> BTreeSet<Permission> {
    fn list_strings(array: &Value) -> Vec<&str> {
        array.as_array().into_iter().flatten().map(|item| item.as_str().unwrap()).collect()
    }
    let mut permissions = BTreeSet::new();
    for role in serde_saphyr::from_multiple::<Value>(manifests).unwrap() {
        let namespace = role["metadata"]["namespace"].as_str().map(str::to_owned);
        for rule in role["rules"].as_array().into_iter().flatten() {
            let resource_names: Vec<Option<String>> = match rule.get("resourceNames") {
                Some(names) => serde_json::from_value(names.clone()).unwrap(),
                None => vec![None],
            };
            for api_group in list_strings(&rule["apiGroups"]) {
                for resource in list_strings(&rule["resources"]) {
                    for verb in list_strings(&rule["verbs"]) {
                        permissions.extend(resource_names.iter().map(|resource_name| Permission {
                            namespace: namespace.clone(),
                            resource_name: resource_name.clone(),
                            ..Permission::new(verb, api_group, resource)
                        }));
                    }
                }
            }
        }
    }
    permissions
}

/// Returns the permissions of the policy in `policy_text`, plus those on the state ConfigMap.
fn list_expected_permissions(policy_text: &str, dry_run: bool) -> BTreeSet<Permission> {
    let mut permissions = policy::parse("policy.yaml", policy_text).unwrap().policy.list_permissions(dry_run);
    let state_verbs: &[&str] = if dry_run { &["get"] } else { &["get", "update"] };
    for verb in state_verbs {
        permissions.insert(Permission::new(verb, "", "configmaps").limit_to_object(NAMESPACE, "descheduler-state"));
    }
    permissions
}

/// Returns a description of the difference, or `None` if the chart grants exactly what its rendered policy needs.
fn find_chart_mismatch(values: &Value, dry_run: bool) -> Option<String> {
    let manifests = render_chart(values);
    let (granted, expected) = (list_granted_permissions(&manifests), list_expected_permissions(&manifests, dry_run));
    let format_difference = |left: &BTreeSet<Permission>, right| -> Vec<String> {
        left.difference(right).map(|permission| format!("{} {}", permission.verb, permission.resource)).collect()
    };
    let (missing, excess) = (format_difference(&expected, &granted), format_difference(&granted, &expected));
    (granted != expected).then(|| format!("missing {missing:?}, excess {excess:?}"))
}

/// Builds chart values from the policy's top-level keys and the keys of each profile, all as YAML flow mapping entries.
fn build_values(top_level_keys: &str, profiles: &[String]) -> Value {
    let parse = |entries: &str| serde_saphyr::from_str::<Value>(&format!("{{{entries}}}")).unwrap();
    let mut policy = parse(top_level_keys);
    policy["profiles"] = profiles.iter().map(|profile| parse(profile)).collect();
    json!({ "deschedulerPolicy": policy })
}

fn enable_strategy(extension_point: &str, name: &str, args: &str) -> String {
    format!("plugins: {{{extension_point}: {{enabled: [{name}]}}}}, pluginConfig: [{{name: {name}, args: {{{args}}}}}]")
}

fn configure_evictor(args: &str) -> String {
    format!("pluginConfig: [{{name: DefaultEvictor, args: {{{args}}}}}]")
}

#[test]
fn the_chart_grants_exactly_the_permissions_of_its_policy() {
    let duplicates = enable_strategy("balance", "RemoveDuplicates", "");
    let consolidation = enable_strategy("balance", "ConsolidateNodes", "");
    let anti_affinity = |args| enable_strategy("deschedule", "RemovePodsViolatingInterPodAntiAffinity", args);
    let preferred = anti_affinity("includePreferred: true");
    let utilization = |source: &str| {
        let args = format!("thresholds: {{MetricResource: 20}}, metricsUtilization: {{{source}}}");
        enable_strategy("balance", "HighNodeUtilization", &args)
    };
    let metrics_api = utilization("source: KubernetesMetrics");
    let prometheus = utilization("source: Prometheus, prometheus: {query: load}");
    let disable = |profile: &str, name: &str| profile.replace("enabled:", &format!("disabled: [{name}], enabled:"));
    let classes = "config: {PodsWithPVC: {protectedStorageClasses: [{name: local}]}}";
    let protected_classes = configure_evictor(&format!("podProtections: {{extraEnabled: [PodsWithPVC], {classes}}}"));
    let measured =
        "thresholds: {cpu: 20}, targetThresholds: {cpu: 70}, metricsUtilization: {source: KubernetesMetrics}";
    let priority_class = configure_evictor("priorityThreshold: {name: high}");

    let cases = [
        ("only core kinds", MINIMAL, vec![duplicates.clone()]),
        ("no profiles", "", vec![]),
        ("availability rules", "landingCheck: false", vec![duplicates.clone()]),
        ("prediction by default", "maxUnavailablePerWorkload: 100%", vec![duplicates.clone()]),
        ("a profile enables prediction", MINIMAL, vec![duplicates.clone(), "landingCheck: true".into()]),
        ("a profile disables prediction", "", vec!["landingCheck: false".into()]),
        ("surge is off", "surge: Never", vec![duplicates.clone()]),
        ("surge and prediction are off", "surge: Never, landingCheck: false", vec![duplicates.clone()]),
        ("a profile enables surge", MINIMAL, vec!["surge: Always".into()]),
        ("a profile disables surge", "surge: Always", vec!["surge: Never".into()]),
        ("surge only in a dryRun profile", "", vec!["dryRun: true".into(), "surge: Never".into()]),
        ("required anti-affinity", MINIMAL, vec![anti_affinity("")]),
        ("preferred anti-affinity", MINIMAL, vec![preferred.clone()]),
        (
            "disabled preferred anti-affinity",
            MINIMAL,
            vec![disable(&preferred, "RemovePodsViolatingInterPodAntiAffinity")],
        ),
        ("ConsolidateNodes", MINIMAL, vec![consolidation.clone()]),
        ("disabled ConsolidateNodes", MINIMAL, vec![disable(&consolidation, "ConsolidateNodes")]),
        ("MakeRoomForPendingPods", MINIMAL, vec![enable_strategy("balance", "MakeRoomForPendingPods", "")]),
        ("only dryRun profiles", MINIMAL, vec![format!("dryRun: true, {consolidation}")]),
        (
            "taints only in a dryRun profile",
            MINIMAL,
            vec![format!("dryRun: true, {consolidation}"), duplicates.clone()],
        ),
        ("a PriorityClass", MINIMAL, vec![priority_class.clone()]),
        ("a priority value", MINIMAL, vec![configure_evictor("priorityThreshold: {value: 10}")]),
        ("an ignored second entry", MINIMAL, vec![priority_class.replace("[", "[{name: DefaultEvictor}, ")]),
        ("storage classes", MINIMAL, vec![protected_classes.clone()]),
        ("storage classes with prediction", "", vec![protected_classes]),
        (
            "storage classes with ignorePvcPods",
            MINIMAL,
            vec![configure_evictor(&format!("ignorePvcPods: true, podProtections: {{{classes}}}"))],
        ),
        ("ignored storage classes", MINIMAL, vec![configure_evictor(&format!("podProtections: {{{classes}}}"))]),
        ("the metrics API", MINIMAL, vec![metrics_api.clone()]),
        ("steering by measured usage", "", vec![enable_strategy("balance", "LowNodeUtilization", measured)]),
        (
            "measured usage without the landing check",
            MINIMAL,
            vec![enable_strategy("balance", "LowNodeUtilization", measured)],
        ),
        ("metricsServer", MINIMAL, vec![utilization("metricsServer: true")]),
        ("a disabled metrics strategy", MINIMAL, vec![disable(&metrics_api, "HighNodeUtilization")]),
        ("no usage source", MINIMAL, vec![utilization("")]),
        ("Prometheus without a Secret", PROMETHEUS_PROVIDER, vec![prometheus.clone()]),
        ("Prometheus with a Secret", PROMETHEUS_PROVIDER_WITH_SECRET, vec![prometheus]),
        ("an unused Prometheus provider", PROMETHEUS_PROVIDER_WITH_SECRET, vec![duplicates]),
        (
            "metricsServer overrides Prometheus",
            PROMETHEUS_PROVIDER_WITH_SECRET,
            vec![utilization("source: Prometheus, metricsServer: true")],
        ),
    ];

    let mut mismatches = Vec::new();
    for (name, top_level_keys, profiles) in cases {
        if let Some(mismatch) = find_chart_mismatch(&build_values(top_level_keys, &profiles), false) {
            mismatches.push(format!("{name}: {mismatch}"));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn the_chart_grants_exactly_the_permissions_of_the_default_policy() {
    assert_eq!(find_chart_mismatch(&json!({}), false), None);
}

#[test]
fn the_chart_grants_exactly_the_permissions_of_a_nomination() {
    let mut values =
        build_values("nominateDestinations: true, surge: Never", &[enable_strategy("balance", "RemoveDuplicates", "")]);
    values["kind"] = "Deployment".into();
    assert_eq!(find_chart_mismatch(&values, false), None);
}

#[test]
fn the_chart_grants_no_write_permission_in_a_dry_run() {
    let mut values = build_values("", &[enable_strategy("balance", "ConsolidateNodes", "")]);
    values["cmdOptions"] = json!({ "dry-run": true });

    assert_eq!(find_chart_mismatch(&values, true), None);
    let granted = list_granted_permissions(&render_chart(&values));
    assert!(granted.iter().all(|permission| ["get", "list", "watch"].contains(&permission.verb.as_str())));
}

#[test]
fn the_manifests_grant_exactly_the_permissions_of_the_default_policy() {
    let read_roles = |directory| fs::read_to_string(format!("{REPOSITORY_ROOT}/deploy/{directory}/rbac.yaml")).unwrap();
    let manifests = ["base", "surge"].map(read_roles).join("---\n");

    assert_eq!(list_granted_permissions(&manifests), list_expected_permissions(policy::DEFAULT_POLICY, false));
}
