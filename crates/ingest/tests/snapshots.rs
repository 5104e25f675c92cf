//! Snapshots in every supported encoding and layout, and invalid ones.

use cluster::Cluster;
use descheduler_ingest::snapshot;
use fixtures::{ClusterBuilder, cpu, on};
use serde_json::{Value, json};

/// Returns the `Debug` output of the decoded cluster, which is equal for equal objects.
fn read_snapshot(mut bytes: &[u8]) -> Result<String, String> {
    let mut cluster = Cluster::default();
    snapshot::read("s", &mut bytes, &mut cluster).map_err(|error| error.to_string())?;
    Ok(format!("{cluster:?}"))
}

fn build_objects() -> Vec<Value> {
    ClusterBuilder::new().node("a", cpu("4")).deployment("web", cpu("500m"), on(["a", "a"])).pdb("web", 1).objects
}

fn build_list() -> Value {
    json!({ "apiVersion": "v1", "items": build_objects(), "kind": "List" })
}

#[test]
fn every_encoding_and_syntax_variant_decodes_to_the_same_cluster() {
    let (json, yaml) = (format!("{:#}\n", build_list()), serde_saphyr::to_string(&build_list()).unwrap());
    let utf16 = |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let documents: String = build_objects()
        .iter()
        .map(|object| format!("---\n# one\n{}", serde_saphyr::to_string(object).unwrap()))
        .collect();
    let foreign = json!({ "apiVersion": "serving.knative.dev/v1", "kind": "Service", "spec": { "selector": 7 } });
    let annotated = json.replacen("\"labels\"", "\"annotations\": {\"by\": \"Zoë\"}, \"labels\"", 1);
    let variants: [(&str, Vec<u8>); 11] = [
        ("Latin-1 JSON", annotated.chars().map(|letter| letter as u8).collect()),
        ("YAML", yaml.clone().into()),
        ("CRLF", yaml.replace('\n', "\r\n").into()),
        ("a byte order mark", format!("\u{feff}{json}").into()),
        ("UTF-16 JSON", utf16(&json)),
        ("UTF-16 YAML", utf16(&yaml)),
        ("several YAML documents", documents.into()),
        (
            "one object on each line",
            build_objects().iter().map(|object| format!("{object}\n")).collect::<String>().into(),
        ),
        ("kinds that are not used", format!("{json}{foreign}").into()),
        ("nulls", json.replace("\"containers\"", "\"affinity\": null, \"volumes\": null, \"containers\"").into()),
        (
            "other spellings",
            json.replace("\"500m\"", "0.5")
                .replace("64Gi", "68719476736e0")
                .replace("T00:00:00Z", "T01:00:00.5+01:00")
                .into(),
        ),
    ];
    for (variant, bytes) in variants {
        assert!(read_snapshot(&bytes).unwrap() == read_snapshot(json.as_bytes()).unwrap(), "{variant}");
    }
}

#[test]
fn a_truncated_list_is_always_an_error() {
    for text in [format!("{:#}", build_list()), serde_saphyr::to_string(&build_list()).unwrap()] {
        let end = text.rfind("kind").unwrap();
        for length in (0..end).step_by(13) {
            assert!(read_snapshot(&text.as_bytes()[..length]).is_err(), "{}", &text[..length]);
        }
    }
}

/// Builds a list that is several times the size of the JSON reader's buffer.
fn build_large_list() -> Value {
    let mut items = ClusterBuilder::new().deployment("web", cpu("1"), on(vec!["a"; 900])).objects;
    items[500]["metadata"]["annotations"] = json!({ "large": "é\"]}".repeat(200_000) });
    json!({ "apiVersion": "v1", "items": items, "kind": "List" })
}

#[test]
fn a_large_list_decodes_to_the_same_cluster_in_any_layout() {
    let list = build_large_list();
    let items = list["items"].as_array().unwrap();
    let expected = read_snapshot(items.iter().map(Value::to_string).collect::<String>().as_bytes()).unwrap();
    assert!(expected.contains("web-899"));
    let mut pods = Value::from(&items[2..]);
    for pod in pods.as_array_mut().unwrap() {
        pod.as_object_mut().unwrap().remove("kind");
    }
    let (others, padding) = (Value::from(&items[..2]), " ".repeat(1 << 20));
    for (layout, text) in [
        ("compact", list.to_string()),
        ("indented, with CRLF", format!("{list:#}").replace('\n', "\r\n")),
        ("a bare array", list["items"].to_string()),
        ("a list in a list", format!(r#"{{"items": [{list}], "kind": "List"}}"#)),
        ("very deep", format!("{}{list}{}", "[".repeat(20), "]".repeat(20))),
        ("typed", format!(r#"{others}{{"kind": "PodList", "metadata": {{"items": []}}, "items": {pods}}}"#)),
        ("padded", format!(r#"{{"items": [{padding}],{padding}"kind": "List"}}{padding}{list}{padding}"#)),
    ] {
        assert!(read_snapshot(text.as_bytes()).unwrap() == expected, "{layout}");
    }
}

#[test]
fn a_syntax_error_in_a_large_list_has_the_position_that_serde_json_reports() {
    let mut rng = fastrand::Rng::with_seed(1);
    for text in [format!("{:#}", build_large_list()), build_large_list().to_string()] {
        let commas: Vec<_> = text.match_indices(',').map(|(offset, _)| offset).collect();
        let between_items =
            text.match_indices(if text.contains('\n') { "\n    }," } else { "}},{" }).map(|(offset, _)| offset);
        let between_items = between_items.step_by(300).map(|offset| offset + text[offset..].find(',').unwrap());
        let offsets = (0..8).filter_map(|_| rng.choice(&commas)).chain(commas.last()).copied().chain(between_items);
        for offset in offsets {
            let (before, after) = (&text[..offset], &text[offset + 1..]);
            for corrupted in [before.to_owned(), format!("{before} {after}"), format!("{before},,{after}")] {
                let expected = serde_json::from_str::<Value>(&corrupted).unwrap_err();
                let error = read_snapshot(corrupted.as_bytes()).unwrap_err();
                assert!(error.ends_with(&expected.to_string()), "{error}, and not {expected}");
                assert_eq!(error.contains("cut off"), expected.is_eof());
            }
        }
    }
}

#[test]
fn daemon_set_pods_share_a_template_and_keep_their_node_affinity() {
    let daemon = |node: &str| {
        let term = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [node] }] });
        let required = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } });
        let metadata =
            json!({ "labels": { "app": "logs" }, "ownerReferences": [{ "kind": "DaemonSet", "name": "logs" }] });
        json!({ "kind": "Pod", "metadata": metadata, "spec": { "nodeName": node, "affinity": { "nodeAffinity": required } } })
    };
    let mut builder = ClusterBuilder::new().nodes(["a", "b"], cpu("1"));
    for node in ["a", "b"] {
        builder.objects.push_mut(daemon(node))["metadata"]["name"] = node.into();
    }

    let cluster = builder.build();

    let pods: Vec<_> = cluster.pods.iter().collect();
    assert_eq!(pods[0].template, pods[1].template);
    let allowed = |pod: &cluster::Pod| {
        cluster.nodes.iter().map(|node| pod.node_affinity().matches_required(node)).collect::<Vec<_>>()
    };
    assert_eq!([allowed(pods[0]), allowed(pods[1])], [[true, false], [false, true]]);
}

#[test]
fn invalid_input_is_rejected_with_its_location_and_cause() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    for (text, expected) in [
        (
            format!("{:#}", build_list()).replace("500m", "500 m"),
            "s: ReplicaSet shop/web-v1: cpu: \"500 m\" is not a quantity",
        ),
        (format!("{:#}", build_list()).replace("2026-01-01T00:00:00Z", "01/02/2026"), "\"01/02/2026\" is not a time"),
        ("kind: pod".to_owned(), "write Pod"),
        ("kind: Ｐｏｄ".to_owned(), "use only ASCII letters"),
        (format!("{{\"kind\": \"Pod\", \"x\": \"{}\"}}", "x".repeat(17 << 20)), "at most 16 MiB at line 1"),
        ("[".repeat(100_000), "recursion limit"),
        (format!("a: {}", "[".repeat(100_000)), "line 1"),
        (format!("a0: &a0 [x]\n{}kind: Pod", (1..12).map(level).collect::<String>()), "line"),
        ("NAME READY STATUS\nweb-0 1/1 Running".to_owned(), "as `kubectl get -o json`"),
        ("prose ".repeat(10_000), "text that begins \"prose prose"),
        (format!("// saved\n{:#}", build_list()), "JSON may have no comments: expected value at line 1 column 1"),
        (
            format!("{:#}", build_list()).replacen('\n', "\n  /* é */\n", 1),
            "no comments: key must be a string at line 2",
        ),
    ] {
        let error = read_snapshot(text.as_bytes()).unwrap_err();
        assert!(error.contains(expected) && error.len() < 300, "{error}");
    }
}

#[test]
fn effective_requests_match_kube_scheduler() {
    let requests = |cpu: &str| json!({ "requests": { "cpu": cpu } });
    let init = |cpu| json!({ "resources": requests(cpu) });
    let sidecar = |cpu| json!({ "resources": requests(cpu), "restartPolicy": "Always" });
    let resizing = json!({ "containerStatuses": [{ "name": "main", "resources": requests("3") }] });
    for (patch, millis) in [
        (json!({ "spec": { "containers": [init("1")] } }), 2000),
        (json!({ "spec": { "initContainers": [init("500m"), init("1500m")] } }), 1500),
        (json!({ "spec": { "initContainers": [sidecar("1"), init("1500m")] } }), 2500),
        (json!({ "spec": { "initContainers": [init("1500m"), sidecar("1")] } }), 2000),
        (json!({ "spec": { "overhead": { "cpu": "250m" } } }), 1250),
        (json!({ "spec": { "resources": requests("4") } }), 4000),
        (json!({ "status": resizing }), 3000),
    ] {
        let cluster = ClusterBuilder::new().pod("one", cpu("1").with(patch.clone()), "a").build();
        assert_eq!(cluster.pods.iter().next().unwrap().template.requests.cpu, millis, "{patch}");
    }
}
