//! Compares the predicted admission of a replacement with the API server's dry-run create.

use cluster::replacement;
use fastrand::Rng;
use fixtures::{ClusterBuilder, ObjectBuilder, build_model, cpu};
use serde_json::{Value, json};
use testbed::{Client, ControlPlane, wait_until};

const NAMESPACE_COUNT: usize = 60;
const POD_COUNT: usize = 2000;

fn pick(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// Returns a pod that meets the restricted level, except for up to two fields.
fn generate_pod(rng: &mut Rng) -> ObjectBuilder {
    let mut pod = cpu(rng.choice(["0", "100m", "1"]).unwrap())
        .spec(json!({ "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } } }))
        .container(
            json!({ "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } } }),
        );
    let resources = json!([{}, { "requests": { "memory": "1Gi" } }, { "limits": { "cpu": "2", "memory": "1Gi" } }]);
    pod = pod.container(json!({ "resources": pick(rng, resources) }));
    pod = pod.spec(pick(rng, json!([{}, {}, { "activeDeadlineSeconds": 60 }])));
    pod = pod
        .spec(json!({ "priorityClassName": pick(rng, json!([null, null, null, "high", "high", "high", "deleted"])) }));
    let container_contexts = json!([
        { "privileged": true, "allowPrivilegeEscalation": true },
        { "allowPrivilegeEscalation": null },
        { "capabilities": null },
        { "capabilities": { "add": ["NET_BIND_SERVICE"] } },
        { "capabilities": { "add": ["CHOWN"] } },
        { "capabilities": { "add": ["NET_ADMIN"] } },
        { "runAsUser": 0 },
        { "runAsNonRoot": false },
        { "seccompProfile": { "type": "Unconfined" } },
        { "appArmorProfile": { "type": "Unconfined" } },
        { "seLinuxOptions": { "type": "container_engine_t" } },
        { "seLinuxOptions": { "user": "root" } },
    ]);
    let specs = json!([
        { "hostNetwork": true },
        { "hostPID": true },
        { "hostIPC": true },
        { "securityContext": { "runAsNonRoot": null } },
        { "securityContext": { "runAsUser": 0 } },
        { "securityContext": { "sysctls": [{ "name": "net.ipv4.tcp_keepalive_time", "value": "1" }] } },
        { "securityContext": { "sysctls": [{ "name": "kernel.msgmax", "value": "1" }] } },
        { "volumes": [{ "name": "data", "hostPath": { "path": "/data" } }] },
        { "volumes": [{ "name": "data", "nfs": { "server": "nfs", "path": "/" } }] },
        { "volumes": [{ "name": "data", "iscsi": { "targetPortal": "portal", "iqn": "iqn.2001-04.com.example:a", "lun": 0 } }] },
        { "volumes": [{ "name": "data", "csi": { "driver": "disks.example" } }] },
        { "volumes": [{ "name": "data", "secret": { "secretName": "data" } }] },
        { "initContainers": [{ "name": "init", "image": "init" }] },
    ]);
    let containers = json!([
        { "ports": [{ "containerPort": 80, "hostPort": 80 }] },
        { "livenessProbe": { "tcpSocket": { "host": "other", "port": 80 } } },
        { "lifecycle": { "preStop": { "httpGet": { "host": "other", "port": 80 } } } },
    ]);
    match rng.u32(..7) {
        0..=2 => pod = pod.container(json!({ "securityContext": pick(rng, container_contexts) })),
        3 => pod = pod.container(pick(rng, containers)),
        _ => {}
    }
    if rng.bool() { pod.spec(pick(rng, specs)) } else { pod }
}

fn add_namespace(rng: &mut Rng, cluster: ClusterBuilder, name: &str) -> ClusterBuilder {
    let versions = json!(["latest", "latest", "v1.18", "v1.22", "v1.28", "v1.31", "v1.33"]);
    let labels = json!({
        "pod-security.kubernetes.io/enforce": pick(rng, json!(["privileged", "baseline", "restricted"])),
        "pod-security.kubernetes.io/enforce-version": pick(rng, versions),
    });
    let select_class = |operator| json!({ "matchExpressions": [{ "scopeName": "PriorityClass", "operator": operator, "values": ["high"] }] });
    let mut spec = pick(
        rng,
        json!([
            {}, {}, { "scopes": ["Terminating"] }, { "scopes": ["NotTerminating", "NotBestEffort"] },
            { "scopeSelector": select_class("In") }, { "scopeSelector": select_class("NotIn") },
        ]),
    );
    let (resource, hard, used) = rng
        .choice([
            ("pods", "3", "2"),
            ("pods", "3", "3"),
            ("cpu", "2", "1"),
            ("requests.cpu", "2", "1500m"),
            ("limits.cpu", "4", "2"),
            ("limits.memory", "2Gi", "1025Mi"),
            ("requests.memory", "2Gi", "1Gi"),
        ])
        .unwrap();
    spec["hard"] = json!({ resource: hard });
    let status = json!({ "hard": spec["hard"], "used": { resource: used } });
    let quota = json!({ "metadata": { "namespace": name }, "spec": spec, "status": status });
    let cluster = cluster.namespace(name, labels);
    if rng.bool() { cluster.object("v1/ResourceQuota", "quota", quota) } else { cluster }
}

fn try_dry_run(api: &Client, pod: &Value) -> Result<Value, String> {
    api.try_request("POST", &format!("{}?dryRun=All", Client::get_collection_path(pod)), pod)
}

#[test]
fn the_predicted_admission_agrees_with_a_dry_run_create() {
    let mut rng = Rng::with_seed(1);
    let mut cluster = ClusterBuilder::new();
    for class in ["high", "deleted"] {
        cluster = cluster.object("scheduling.k8s.io/v1/PriorityClass", class, json!({ "value": 1 }));
    }
    cluster =
        (0..NAMESPACE_COUNT).fold(cluster, |cluster, index| add_namespace(&mut rng, cluster, &format!("n{index}")));
    let control_plane = ControlPlane::start(cluster.objects.clone());
    let api = &control_plane.api;
    let build_pod = |builder| ClusterBuilder::new().pod("pod", builder, "node").objects.pop().unwrap();

    // Each pod is first defaulted in a namespace that admits everything.
    let mut pods: Vec<_> =
        (0..POD_COUNT).map(|_| try_dry_run(api, &build_pod(generate_pod(&mut rng))).unwrap()).collect();
    api.request("DELETE", "/apis/scheduling.k8s.io/v1/priorityclasses/deleted", &Value::Null);
    cluster.objects.retain(|object| object["metadata"]["name"] != "deleted");
    let orphan = build_pod(cpu("1").spec(json!({ "priorityClassName": "deleted" })));
    wait_until("admission has seen the deletion", || try_dry_run(api, &orphan).is_err());

    let (mut model, mut refusal_count) = (build_model(&cluster.objects), 0);
    model.minor_version = api.try_get("/version").unwrap()["minor"].as_str().unwrap().parse().ok();
    for pod in &mut pods {
        pod["metadata"] = json!({ "name": "pod", "namespace": format!("n{}", rng.usize(..NAMESPACE_COUNT)) });
        model.clear(cluster::Kind::Pod);
        ingest::snapshot::read("a pod", &mut pod.to_string().as_bytes(), &mut model).unwrap();
        let decoded = model.pods.iter().next().unwrap();
        let obstacle = replacement::find_admission_obstacle(&model, decoded);
        // The quotas do not count the pod yet, as after its eviction.
        let exceeds_quota = replacement::list_quota_counts(&model, decoded).any(|(_, count, _)| count < 1);
        let result = try_dry_run(api, pod);
        assert_eq!(obstacle.is_some() || exceeds_quota, result.is_err(), "{obstacle:?} {result:?} {pod}");
        assert!(result.as_ref().err().is_none_or(|error| error.contains("Forbidden")), "{result:?}");
        refusal_count += usize::from(result.is_err());
    }
    println!("{POD_COUNT} pods, {refusal_count} refused");
    assert!((POD_COUNT / 4..POD_COUNT * 3 / 4).contains(&refusal_count), "{refusal_count}");
}
