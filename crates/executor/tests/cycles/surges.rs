//! How a surge ends, for one behavior of its replacement at a time.

use crate::fake_cluster::{Behavior, FakeCluster, Replacement, parse_policy};
use descheduler_executor::Notice;
use fixtures::{ClusterBuilder, cpu, on};
use std::time::Duration;

const CRON_INTERVAL: Duration = Duration::from_secs(120);

struct Scripted(Replacement, Option<&'static str>);

impl Behavior for Scripted {
    fn get_replacement(&mut self) -> Replacement {
        self.0
    }

    fn get_node(&mut self) -> Option<&'static str> {
        self.1
    }
}

#[test]
fn a_surge_ends_with_an_eviction_only_once_its_replacement_is_available_on_an_acceptable_node() {
    use Replacement::{NeverReady, NotCreated, ReadyAfter};
    // Node `small` is acceptable but not predicted, and a pod on `tainted` would be evicted again.
    let builder = (ClusterBuilder::new().nodes(["old", "tainted"], cpu("8").taint("retired", "PreferNoSchedule")))
        .node("large", cpu("64"))
        .node("small", cpu("2"))
        .surgeable_deployment("web", cpu("1"), on(["old"]));
    let policy = parse_policy("", ("RemovePodsViolatingNodeTaints", "includePreferNoSchedule: true"));
    for (replacement, node, expected) in [
        (ReadyAfter(10), None, ("as-predicted", 1, 1)),
        (ReadyAfter(90), None, ("available", 2, 1)),
        (ReadyAfter(600), Some("small"), ("available", 4, 1)),
        (ReadyAfter(10), Some("tainted"), ("misplaced", 1, 0)),
        (ReadyAfter(0), Some("old"), ("misplaced", 1, 0)),
        (NotCreated, None, ("not-created", 1, 0)),
        (NeverReady, None, ("expired", 11, 0)),
    ] {
        let (mut cluster, mut behavior) = (FakeCluster::new(&builder), Scripted(replacement, node));
        let mut run_count = 1;
        while cluster.run_cycle(&policy, &mut behavior).unwrap().surging > 0 {
            cluster.advance_time(CRON_INTERVAL, &mut behavior);
            run_count += 1;
        }

        let get_label = |notice: &Notice| match notice {
            Notice::Concluded(end) => Some(end.outcome.get_label(end.record.placement.as_deref()).to_owned()),
            _ => None,
        };
        let labels: String = cluster.notices.iter().filter_map(get_label).collect();
        assert_eq!((&*labels, run_count, cluster.evictions.len()), expected, "{replacement:?} on {node:?}");
        assert_eq!(cluster.count_pods(), (1, 0));
    }
}
