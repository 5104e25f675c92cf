//! When each eviction is sent, for one behavior of the cluster at a time.

use crate::fake_cluster::{Behavior, FakeCluster, Replacement, build_deployments, parse_policy};
use descheduler_executor::{EvictionResult, Notice};
use fixtures::{ClusterBuilder, HOST, cpu, on};
use std::time::Duration;

const OLD_PODS: (&str, &str) = ("PodLifeTime", "maxPodLifeTimeSeconds: 3600");

/// The first replies are scripted, and the later ones succeed.
struct Scripted(Vec<EvictionResult>, Replacement);

impl Behavior for Scripted {
    fn reply(&mut self) -> (EvictionResult, bool) {
        let result = if self.0.is_empty() { EvictionResult::Evicted } else { self.0.remove(0) };
        let is_evicted = matches!(result, EvictionResult::Evicted);
        (result, is_evicted)
    }

    fn get_replacement(&mut self) -> Replacement {
        self.1
    }
}

fn list_eviction_seconds(cluster: &FakeCluster) -> Vec<u64> {
    cluster.evictions.iter().map(|&(second, _)| second).collect()
}

#[test]
fn evictions_follow_the_replies_and_the_replacements() {
    use EvictionResult::{Denied, Failed, Forbidden, Throttled};
    let (healthy, throttled) = (Replacement::ReadyAfter(10), Throttled(Duration::from_secs(3)));
    for (case, sizes, replies, replacement, expected_seconds) in [
        ("each wave waits for the last", &[3][..], vec![], healthy, &[0, 10, 20][..]),
        ("a replacement is never Ready", &[3], vec![], Replacement::NeverReady, &[0]),
        ("no replacement is created", &[3], vec![], Replacement::NotCreated, &[0]),
        ("a denial skips one pod", &[3], vec![Denied], healthy, &[0, 10]),
        ("a failure ends its workload", &[3, 2], vec![Failed], healthy, &[0, 10]),
        ("RBAC ends the namespace", &[3, 2], vec![Forbidden], healthy, &[]),
        ("throttling is retried", &[2], vec![throttled.clone(); 4], healthy, &[12, 22]),
        ("lasting throttling ends the cycle", &[2, 2], vec![throttled; 5], healthy, &[]),
        ("four are in flight at first", &[2; 6], vec![], Replacement::NotCreated, &[0, 0, 0, 0]),
    ] {
        let mut cluster = FakeCluster::new(&build_deployments(sizes));
        let policy = parse_policy("maxUnavailablePerWorkload: 1", OLD_PODS);

        let totals = cluster.run_cycle(&policy, &mut Scripted(replies, replacement)).unwrap();

        assert_eq!(list_eviction_seconds(&cluster), expected_seconds, "{case}");
        assert_eq!(
            (totals.evicted, totals.evicted + totals.held),
            (expected_seconds.len(), sizes.iter().sum()),
            "{case}"
        );
    }
}

#[test]
fn an_open_circuit_breaker_survives_a_restart() {
    let (mut cluster, policy) = (FakeCluster::new(&build_deployments(&[2; 6])), parse_policy("", OLD_PODS));
    cluster.run_cycle(&policy, &mut Scripted(vec![], Replacement::NotCreated));
    assert!(cluster.notices.iter().any(|notice| matches!(notice, Notice::CircuitBreakerOpened(_))));

    let totals = cluster.run_cycle(&policy, &mut Scripted(vec![], Replacement::ReadyAfter(1))).unwrap();

    assert_eq!((totals.evicted, cluster.evictions.len()), (0, 4));
}

fn build_underutilized_cluster() -> ClusterBuilder {
    let build_pod = || cpu("500m").node_affinity(HOST, "In", &["b"], Some(100));
    (ClusterBuilder::new().nodes(["a", "b"], cpu("8")))
        .deployment("api", build_pod(), on(["a"]))
        .deployment("web", build_pod(), on(["a"]))
        .deployment("load", cpu("2"), on(["b", "b"]))
}

#[test]
fn a_denial_abandons_the_rest_of_a_drain() {
    let policy = parse_policy("allowDowntime: true", ("HighNodeUtilization", "thresholds: {cpu: 20}"));
    for (replies, expected_count) in [(vec![], 2), (vec![EvictionResult::Denied], 0)] {
        let mut cluster = FakeCluster::new(&build_underutilized_cluster());
        let totals = cluster.run_cycle(&policy, &mut Scripted(replies, Replacement::ReadyAfter(1))).unwrap();
        assert_eq!(totals.evicted, expected_count);
    }
}

#[test]
fn no_pod_is_evicted_from_a_node_that_could_not_be_tainted() {
    let mut cluster = FakeCluster::new(&build_underutilized_cluster());

    cluster.run_cycle(
        &parse_policy("allowDowntime: true", ("ConsolidateNodes", "")),
        &mut Scripted(vec![], Replacement::ReadyAfter(1)),
    );

    let deferred_count = cluster.notices.iter().filter(|notice| matches!(notice, Notice::Deferred(..))).count();
    assert_eq!((cluster.evictions.len(), deferred_count), (0, 2));
}
