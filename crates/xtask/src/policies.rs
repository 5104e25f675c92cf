//! The policies that are measured. Pacing is disabled, so that another descheduler does the same work.

use fixtures::build_policy_text;

const NO_PACING: &str = "maxUnavailablePerWorkload: \"100%\"\nreplacementTimeout: 0s\n";
const HIGH_NODE_UTILIZATION: (&str, &str) = ("HighNodeUtilization", "thresholds: {cpu: 30, memory: 30, pods: 30}");

pub(crate) const TAINTING_STRATEGIES: [(&str, &str); 2] =
    [("ConsolidateNodes", "minNodeAge: 0s"), ("MakeRoomForPendingPods", "")];

const OTHER_STRATEGIES: [(&str, &str); 10] = [
    ("PodLifeTime", "maxPodLifeTimeSeconds: 60"),
    ("RemoveFailedPods", "minPodLifetimeSeconds: 0"),
    ("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 100"),
    ("RemovePodsViolatingNodeTaints", ""),
    (
        "RemovePodsViolatingNodeAffinity",
        "nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution, preferredDuringSchedulingIgnoredDuringExecution]",
    ),
    ("RemovePodsViolatingInterPodAntiAffinity", "includePreferred: true"),
    ("RemoveDuplicates", ""),
    ("RemovePodsViolatingTopologySpreadConstraint", "constraints: [DoNotSchedule, ScheduleAnyway]"),
    ("LowNodeUtilization", "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}"),
    HIGH_NODE_UTILIZATION,
];

pub(crate) fn build_for_strategy((name, args): (&'static str, &str)) -> (&'static str, String) {
    (name, build_policy_text(NO_PACING, &[(name, args)]))
}

pub(crate) fn build_for_each_strategy() -> impl Iterator<Item = (&'static str, String)> {
    OTHER_STRATEGIES.into_iter().chain(TAINTING_STRATEGIES).map(build_for_strategy)
}

pub(crate) fn build_chart_default() -> String {
    format!("{}{NO_PACING}", policy::DEFAULT_POLICY)
}

/// Returns the policies that kubernetes-sigs/descheduler can also run.
pub(crate) fn build_comparable() -> [(&'static str, String); 4] {
    let node_fit = "- name: DefaultEvictor\n        args:\n          nodeFit: true";
    [
        ("idle", build_for_strategy(("RemovePodsHavingTooManyRestarts", "podRestartThreshold: 1000000")).1),
        ("chart-default", build_chart_default()),
        ("bin-pack", build_policy_text(NO_PACING, &[("DefaultEvictor", "nodeFit: true"), HIGH_NODE_UTILIZATION])),
        ("node-fit", build_chart_default().replace("- name: DefaultEvictor\n        args:", node_fit)),
    ]
}
