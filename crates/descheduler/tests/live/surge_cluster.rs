//! A cluster with real Deployments, for the tests of surges and drains.

use crate::harness::*;
use cluster::SURGE_ANNOTATION;
use fixtures::{ClusterBuilder, ObjectBuilder, cpu};
use serde_json::{Value, json};
use testbed::{ControlPlane, FakeKubelet, Permissions, Process, get_string, wait_until};

pub(crate) const RELEASED_MESSAGE: &str = "\"Released pod for a surge\"";
pub(crate) const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";

/// It has the nodes `old` and `new`.
pub(crate) struct SurgeCluster {
    pub(crate) control_plane: ControlPlane,
    pub(crate) kubelet: FakeKubelet,
}

impl SurgeCluster {
    pub(crate) fn start() -> Self {
        let mut control_plane = ControlPlane::start(ClusterBuilder::new().nodes(["old", "new"], cpu("16")).objects);
        control_plane.start_scheduler(json!({}));
        control_plane.start_controllers_with(&["deployment", "endpointslice", "garbagecollector"]);
        Self { kubelet: FakeKubelet::start(&control_plane.api), control_plane }
    }

    pub(crate) fn create_objects(&self, builder: ClusterBuilder) {
        self.control_plane.api.create_all(builder.objects.into_iter().filter(|object| object["kind"] != "Namespace"));
    }

    /// Creates a Deployment whose pods run on `old`, and then leaves that node with `taints` and no cordon.
    pub(crate) fn deploy_on_old_node(&self, name: &str, pod: ObjectBuilder, patch: Value, taints: &[&str]) {
        let api = &self.control_plane.api;
        let replica_count = patch["spec"]["replicas"].as_u64().unwrap_or(1);
        api.patch("/api/v1/nodes/old", json!({ "spec": { "taints": null, "unschedulable": null } }));
        let pod = pod.node_affinity(fixtures::HOST, "In", &["old"], Some(100));
        self.create_objects(ClusterBuilder::new().deployment_object(name, pod, patch));
        wait_until("the Deployment is Ready on the old node", || {
            let is_ready =
                api.try_get(&format!("{DEPLOYMENTS}/{name}")).unwrap()["status"]["readyReplicas"] == replica_count;
            // The scheduler may not have seen the node's change in time.
            let misplaced: Vec<_> =
                self.list_pods(name).into_iter().filter(|pod| pod["spec"]["nodeName"] == "new").collect();
            misplaced.iter().for_each(|pod| _ = api.force_delete_pod(pod));
            is_ready && misplaced.is_empty()
        });
        let taints: Vec<_> = taints.iter().map(|key| json!({ "key": key, "effect": "NoSchedule" })).collect();
        api.patch("/api/v1/nodes/old", json!({ "spec": { "taints": taints } }));
    }

    /// Creates a one-replica Deployment that does not tolerate the taint of its node, and returns its pod's name.
    pub(crate) fn deploy_misplaced(&self, name: &str) -> String {
        self.deploy_on_old_node(name, cpu("100m"), json!({}), &["retired"]);
        get_string(&self.list_pods(name)[0], "/metadata/name").to_owned()
    }

    pub(crate) fn delete_deployment(&self, name: &str) {
        self.control_plane.api.request("DELETE", &format!("{DEPLOYMENTS}/{name}"), &Value::Null);
        self.wait_for_owned_pods(name, &[]);
    }

    pub(crate) fn list_pods(&self, app: &str) -> Vec<Value> {
        self.control_plane.api.list(&format!("/api/v1/namespaces/shop/pods?labelSelector=app%3D{app}"))
    }

    pub(crate) fn count_released_pods(&self, app: &str) -> usize {
        let is_released = |pod: &&Value| {
            pod["metadata"]["annotations"][SURGE_ANNOTATION].is_string()
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        self.list_pods(app).iter().filter(is_released).count()
    }

    /// Waits until the app has exactly one pod on each of `nodes`, owned only by a ReplicaSet and with no surge state.
    #[track_caller]
    pub(crate) fn wait_for_owned_pods(&self, app: &str, nodes: &[&str]) {
        wait_until(&format!("{app} has only owned pods, on {nodes:?}"), || {
            let pods = self.list_pods(app);
            let is_owned = |pod: &Value| {
                let metadata = &pod["metadata"];
                let owners = metadata["ownerReferences"].as_array().map_or(&[][..], Vec::as_slice);
                matches!(owners, [owner] if owner["kind"] == "ReplicaSet" && owner["controller"] == true)
                    && metadata["labels"]["pod-template-hash"].is_string()
                    && metadata["annotations"][SURGE_ANNOTATION].is_null()
            };
            pods.iter().map(|pod| get_string(pod, "/spec/nodeName")).eq(nodes.iter().copied())
                && pods.iter().all(is_owned)
        });
    }

    /// Starts a surge for `app` while no pod can start, and kills the process once the replacement is scheduled.
    pub(crate) fn leave_surge_in_progress(&self, app: &str) {
        self.kubelet.set_paused(true);
        let run = start_descheduler(&self.control_plane, &build_taint_policy(""), &[]);
        wait_until("the replacement is scheduled", || self.kubelet.list_pod_nodes(app) == ["new", "old"]);
        drop(run);
        assert_eq!(self.count_released_pods(app), 1);
    }

    pub(crate) fn start_command(&self, args: &[&str]) -> Process {
        let user = self.control_plane.create_user(&Permissions::full());
        Process::start(build_command().args(args).arg("--kubeconfig").arg(user.kubeconfig))
    }

    /// Returns the exit code and the output.
    pub(crate) fn run_command(&self, args: &[&str]) -> (Option<i32>, String) {
        let mut process = self.start_command(args);
        (process.wait_for_exit(), process.read_log())
    }
}
