//! Strategies that select pods by their own status.

use crate::{
    diagnostic::{Cursor, Validate},
    values::{LabelSelector, Namespaces},
};

const PHASES: [&str; 5] = ["Pending", "Running", "Succeeded", "Failed", "Unknown"];
const POD_REASONS: [&str; 6] =
    ["DeadlineExceeded", "Evicted", "NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError"];
const WAITING_REASONS: [&str; 8] = [
    "ContainerCreating",
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "PodInitializing",
];
const EXIT_REASONS: [&str; 5] = ["Completed", "ContainerCannotRun", "Error", "OOMKilled", "StartError"];

fn list_states() -> Vec<&'static str> {
    [&PHASES[..], &POD_REASONS, &WAITING_REASONS, &EXIT_REASONS].concat()
}

block! {
    /// Evicts pods that meet every given criterion, oldest first.
    pub struct Lifetime {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match this selector are evicted.
        pub label_selector: LabelSelector,
        /// Selects pods by the kinds of their owners.
        pub owner_kinds: OwnerKinds,
        /// The pod was created more than this many seconds ago.
        pub max_pod_life_time_seconds: Option<u64>,
        /// The pod's phase or reason, or a container's waiting or termination reason, is one of these.
        #[schemars(extend("items" = { "type": "string", "enum": list_states() }))]
        pub states: Vec<String>,
        /// One of the pod's conditions matches one of these filters.
        pub conditions: Vec<ConditionFilter>,
        /// A container terminated with one of these exit codes.
        pub exit_codes: Vec<i32>,
        /// `states` and `exitCodes` also apply to init containers.
        pub including_init_containers: bool,
        /// `states` also applies to ephemeral containers.
        pub including_ephemeral_containers: bool,
    }

    pub struct OwnerKinds {
        /// Only pods with an owner of one of these kinds.
        pub include: Vec<String>,
        /// Pods with an owner of one of these kinds are not evicted.
        pub exclude: Vec<String>,
    }

    /// Matches a pod condition that has every specified field.
    pub struct ConditionFilter {
        /// The condition's type, such as `Ready`.
        #[serde(rename = "type")]
        pub kind: String,
        /// The condition's status: `True`, `False` or `Unknown`.
        pub status: String,
        /// The condition's reason.
        pub reason: String,
        /// The condition last changed at least this many seconds ago.
        pub min_time_since_last_transition_seconds: Option<u64>,
    }

    /// Evicts pods in the Failed phase.
    pub struct FailedPods {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match this selector are evicted.
        pub label_selector: LabelSelector,
        /// Pods with an owner of one of these kinds are not evicted.
        pub exclude_owner_kinds: Vec<String>,
        /// Only pods created at least this many seconds ago. Default: 3600.
        pub min_pod_lifetime_seconds: Option<u64>,
        /// The pod's reason, or a container's waiting or termination reason, is one of these.
        pub reasons: Vec<String>,
        /// A container terminated with one of these exit codes.
        pub exit_codes: Vec<i32>,
        /// `reasons` and `exitCodes` also apply to init containers.
        pub including_init_containers: bool,
    }

    /// Evicts pods whose containers keep restarting.
    pub struct Restarts {
        /// The namespaces whose pods may be evicted.
        pub namespaces: Namespaces,
        /// Only pods that match this selector are evicted.
        pub label_selector: LabelSelector,
        /// The minimum total restart count of the pod's containers. Required.
        #[schemars(range(min = 1))]
        pub pod_restart_threshold: i32,
        /// Count init containers too.
        pub including_init_containers: bool,
        /// Only pods in this phase, or with a container that waits for this reason.
        #[schemars(extend("items" = { "type": "string", "enum": ["Running", "CrashLoopBackOff"] }))]
        pub states: Vec<String>,
    }
}

impl Validate for Lifetime {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
        let OwnerKinds { include, exclude } = &self.owner_kinds;
        args.key("ownerKinds").forbid_both(("include", !include.is_empty()), ("exclude", !exclude.is_empty()));
        for (index, filter) in self.conditions.iter().enumerate() {
            if *filter == ConditionFilter::default() {
                (args.key("conditions").item(index)).report_missing(
                    "this would match any pod: set `type`, `status`, `reason` or `minTimeSinceLastTransitionSeconds`",
                );
            }
        }
        let list_lengths = [self.states.len(), self.conditions.len(), self.exit_codes.len()];
        if self.max_pod_life_time_seconds.is_none() && list_lengths == [0; 3] {
            args.report_missing(
                "this would evict every pod: set `maxPodLifeTimeSeconds`, `states`, `conditions` or `exitCodes`",
            );
        }
    }
}

impl FailedPods {
    /// Returns `minPodLifetimeSeconds` or its default.
    pub fn min_age_seconds(&self) -> u64 {
        self.min_pod_lifetime_seconds.unwrap_or(3600)
    }
}

impl Validate for FailedPods {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
    }
}

impl Validate for Restarts {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
        if self.pod_restart_threshold < 1 {
            args.key("podRestartThreshold").report_missing("this is required: set a restart count of 1 or more");
        }
    }
}
