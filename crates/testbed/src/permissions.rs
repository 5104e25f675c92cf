//! Users with chosen RBAC permissions.

use crate::{ControlPlane, wait_until};
use serde_json::json;
use std::{path::PathBuf, sync::atomic::Ordering};

/// The number of users in the API server's token file. Each token equals its user name.
pub(crate) const MAX_USERS: usize = 32;

/// Pairs of a verb and a resource, such as `create` and `events.events.k8s.io`.
#[derive(Clone, Debug)]
pub struct Permissions(pub Vec<(&'static str, &'static str)>);

impl Permissions {
    /// Returns the permissions of the kubernetes-sigs/descheduler ClusterRole.
    pub fn upstream() -> Self {
        let writes =
            [("create", "pods/eviction"), ("create", "events.events.k8s.io"), ("update", "events.events.k8s.io")];
        Self(writes.into()).with(
            &["get", "list", "watch"],
            &[
                "pods",
                "nodes",
                "namespaces",
                "persistentvolumeclaims",
                "poddisruptionbudgets.policy",
                "priorityclasses.scheduling.k8s.io",
            ],
        )
    }

    /// Returns every permission that any policy can use.
    pub fn full() -> Self {
        let optional_resources = [
            "persistentvolumes",
            "services",
            "replicationcontrollers",
            "csinodes.storage.k8s.io",
            "jobs.batch",
            "replicasets.apps",
            "statefulsets.apps",
            "deployments.apps",
            "networkpolicies.networking.k8s.io",
            "resourcequotas",
            "csidrivers.storage.k8s.io",
            "csistoragecapacities.storage.k8s.io",
            "storageclasses.storage.k8s.io",
            "deviceclasses.resource.k8s.io",
            "devicetaintrules.resource.k8s.io",
            "resourceclaims.resource.k8s.io",
            "resourceclaimtemplates.resource.k8s.io",
            "resourceslices.resource.k8s.io",
        ];
        Self::upstream()
            .with(&["list", "watch"], &optional_resources)
            .with(&["get", "create", "update"], &["configmaps", "leases.coordination.k8s.io"])
            .with(&["list"], &["nodes.metrics.k8s.io", "pods.metrics.k8s.io"])
            .with(&["get"], &["secrets"])
            .with(&["patch"], &["nodes", "pods", "pods/status"])
    }

    /// Adds each of `verbs` on each of `resources`.
    pub fn with(mut self, verbs: &[&'static str], resources: &[&'static str]) -> Self {
        self.0.extend(verbs.iter().flat_map(|&verb| resources.iter().map(move |&resource| (verb, resource))));
        self
    }

    /// Removes the permission for `verb` on `resource`.
    pub fn without(mut self, verb: &str, resource: &str) -> Self {
        self.0.retain(|&permission| permission != (verb, resource));
        self
    }
}

/// A user that is bound to its own ClusterRole.
pub struct User {
    /// The user name, which is also its bearer token.
    pub name: String,
    /// A kubeconfig that authenticates as this user.
    pub kubeconfig: PathBuf,
}

impl ControlPlane {
    /// Creates a user with `permissions`, and waits until they are in effect.
    pub fn create_user(&self, permissions: &Permissions) -> User {
        let name = format!("user-{}", self.user_count.fetch_add(1, Ordering::Relaxed));
        let build_rule = |&(verb, resource): &(&str, &str)| {
            let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
            json!({ "verbs": [verb], "apiGroups": [group], "resources": [resource] })
        };
        let mut rules: Vec<_> = permissions.0.iter().map(build_rule).collect();
        rules.push(build_rule(&("get", "probes")));
        let (api_version, metadata) = ("rbac.authorization.k8s.io/v1", json!({ "name": name }));
        self.api
            .create(&json!({ "apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": rules }));
        self.api.create(&json!({
            "apiVersion": api_version,
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": { "kind": "ClusterRole", "name": name },
            "subjects": [{ "kind": "User", "name": name }],
        }));
        self.wait_for_permission(&name, "get", "probes");
        User { kubeconfig: self.write_kubeconfig(&name, self.port), name }
    }

    /// Waits until the authorizer allows `user` to perform `verb` on `resource`. Bindings propagate asynchronously.
    pub fn wait_for_permission(&self, user: &str, verb: &str, resource: &str) {
        let spec = json!({ "user": user, "resourceAttributes": { "verb": verb, "resource": resource } });
        let review = json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec });
        wait_until("the RBAC permissions are in effect", || self.api.create(&review)["status"]["allowed"] == true);
    }
}
