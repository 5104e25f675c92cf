//! Seeded runs that drop, delay and reorder events, and that crash at any step.

use crate::fake_cluster::{Behavior, FakeCluster, Replacement, build_deployments, parse_policy};
use descheduler_executor::EvictionResult;
use fastrand::Rng;
use planner::Eviction;
use std::time::Duration;

struct RandomFaults(Rng);

impl Behavior for RandomFaults {
    fn reply(&mut self) -> (EvictionResult, bool) {
        match self.0.u8(..20) {
            0 => (EvictionResult::Denied, false),
            1 => (EvictionResult::Throttled(Duration::from_secs(1)), false),
            2 | 3 => (EvictionResult::Unknown { is_unreachable: true }, self.0.bool()),
            _ => (EvictionResult::Evicted, true),
        }
    }

    fn get_replacement(&mut self) -> Replacement {
        match self.0.u8(..30) {
            0 => Replacement::NeverReady,
            1 => Replacement::NotCreated,
            _ => Replacement::ReadyAfter(self.0.u64(..8)),
        }
    }

    fn get_watch_delay(&mut self) -> Option<Duration> {
        (self.0.u8(..15) > 0).then(|| Duration::from_millis(self.0.u64(..3000)))
    }

    fn reorder(&mut self, results: &mut [(Eviction, EvictionResult)]) {
        self.0.shuffle(results);
    }

    fn crashes(&mut self) -> bool {
        self.0.u8(..60) == 0
    }
}

#[test]
fn no_fault_breaks_a_limit_or_takes_a_workload_down() {
    let (mut eviction_count, mut crash_count) = (0, 0);
    for seed in 0..90 {
        let mut rng = Rng::with_seed(seed);
        let (size, max_unavailable, max_total) = (rng.usize(2..7), rng.usize(1..4), rng.usize(2..12));
        let settings = format!(
            "maxUnavailablePerWorkload: {max_unavailable}\nmaxNoOfPodsToEvictTotal: {max_total}\nlandingCheck: {}",
            rng.bool()
        );
        let policy = parse_policy(&settings, ("PodLifeTime", "maxPodLifeTimeSeconds: 30"));
        let mut cluster = FakeCluster::new(&build_deployments(&vec![size; rng.usize(1..6)]));
        let mut faults = RandomFaults(rng);

        for _ in 0..6 {
            let count_before = cluster.evictions.len();
            crash_count += usize::from(cluster.run_cycle(&policy, &mut faults).is_none());
            assert!(cluster.evictions.len() - count_before <= max_total, "seed {seed}: {:?}", cluster.evictions);
            cluster.advance_time(Duration::from_secs(faults.0.u64(..20)), &mut faults);
        }

        let min_ready_count = size.saturating_sub(max_unavailable).max(1);
        let is_available = cluster.evictions.iter().all(|&(_, ready_count)| ready_count >= min_ready_count);
        assert!(is_available, "seed {seed}: fewer than {min_ready_count} Ready pods in {:?}", cluster.evictions);
        eviction_count += cluster.evictions.len();
    }
    assert!(eviction_count > 900 && crash_count > 90, "{eviction_count} evictions and {crash_count} crashes");
}

#[test]
fn no_fault_takes_a_surging_workload_down_or_leaves_a_released_pod() {
    struct Healthy;
    impl Behavior for Healthy {}

    let mut eviction_count = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (size, workload_count) = (rng.usize(1..4), rng.usize(1..5));
        let settings = format!("surge: Always\nlandingCheck: {}", rng.bool());
        let policy = parse_policy(&settings, ("PodLifeTime", "maxPodLifeTimeSeconds: 30"));
        let builder = (0..workload_count).fold(build_deployments(&[]), |cluster, index| {
            cluster.surgeable_deployment(&format!("app{index}"), fixtures::cpu("100m"), vec!["a".to_owned(); size])
        });
        let (mut cluster, mut faults) = (FakeCluster::new(&builder), RandomFaults(rng));

        for _ in 0..6 {
            cluster.run_cycle(&policy, &mut faults);
            assert!(cluster.count_pods().0 <= (size + 1) * workload_count, "seed {seed}: {:?}", cluster.count_pods());
            cluster.advance_time(Duration::from_secs(faults.0.u64(..20)), &mut faults);
        }
        cluster.run_cycle(&parse_policy("surge: Never", ("RemoveFailedPods", "")), &mut Healthy);

        assert!(
            cluster.evictions.iter().all(|&(_, ready_count)| ready_count >= size),
            "seed {seed}: {:?}",
            cluster.evictions
        );
        assert_eq!(cluster.count_pods(), (size * workload_count, 0), "seed {seed}");
        eviction_count += cluster.evictions.len();
    }
    assert!(eviction_count > 300, "{eviction_count} evictions");
}
