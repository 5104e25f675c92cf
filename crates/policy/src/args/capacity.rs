//! Strategies that free capacity on a node, and taint it while they move its pods.

use super::utilization::Thresholds;
use crate::{
    diagnostic::{Cursor, Validate},
    values::{CountOrPercent, GoDuration, LabelSelector, Namespaces, SelectorText},
};
use cluster::Seconds;

block! {
    /// Drains underutilized nodes onto the remaining ones, so that an autoscaler can remove them. It works with the
    /// default scheduler configuration.
    pub struct Consolidation {
        /// A node may be drained when its requests are at or below all of these percentages. Default: cpu 50,
        /// memory 50.
        thresholds: Thresholds,
        /// No destination is filled above any of these percentages. Default: as full as the scheduler allows.
        pub target_thresholds: Thresholds,
        /// The maximum number of nodes drained in one cycle, as a count or a percentage of the eligible nodes (rounded
        /// down, at least 1). 0 means no limit. Default: 1.
        max_nodes_to_process: Option<CountOrPercent>,
        /// Only nodes that match are drained.
        pub node_selector: SelectorText,
        /// Nodes younger than this are not drained. Default: 10m.
        min_node_age: Option<GoDuration>,
        /// Each zone keeps at least this many nodes in use. Default: 0.
        pub min_nodes_per_zone: u32,
        /// The nodes that stay must have the capacity for all pods after the loss of any one zone. Default: false.
        pub survive_zone_loss: bool,
        /// How long a drained node keeps its taint, so that the autoscaler can remove it. Default: 30m.
        fence_duration: Option<GoDuration>,
    }

    /// Moves the fewest pods needed to free capacity for an unschedulable pod.
    pub struct MakeRoom {
        /// Capacity is freed only for pending pods in these namespaces.
        pub namespaces: Namespaces,
        /// Capacity is freed only for pending pods that match this selector.
        pub label_selector: LabelSelector,
        /// How long a pod must have been unschedulable. Default: 60s.
        min_pending_time: Option<GoDuration>,
        /// The maximum number of pods moved for one pending pod. Default: 8.
        #[schemars(range(min = 1, max = 32))]
        max_moves: Option<u32>,
    }
}

fn to_seconds_or(duration: Option<GoDuration>, default: Seconds) -> Seconds {
    duration.map_or(default, |duration| duration.0.as_secs() as Seconds)
}

impl Consolidation {
    /// Returns `thresholds` or its default.
    pub fn thresholds(&self) -> Thresholds {
        let default = || Thresholds(["cpu", "memory"].map(|name| (name.to_owned(), 50.0)).into());
        if self.thresholds.0.is_empty() { default() } else { self.thresholds.clone() }
    }

    /// Returns the maximum number of nodes to drain in one cycle, out of `candidate_count` eligible nodes.
    pub fn get_node_limit(&self, candidate_count: usize) -> usize {
        self.max_nodes_to_process
            .map_or(1, |limit| if limit.is_zero() { candidate_count } else { limit.resolve(candidate_count) })
    }

    /// Returns `minNodeAge` or its default.
    pub fn min_node_age(&self) -> Seconds {
        to_seconds_or(self.min_node_age, 10 * 60)
    }

    /// Returns `fenceDuration` or its default.
    pub fn fence_duration(&self) -> Seconds {
        to_seconds_or(self.fence_duration, 30 * 60)
    }
}

impl Validate for Consolidation {
    fn validate(&self, args: &mut Cursor) {
        if self.fence_duration() < 1 {
            args.key("fenceDuration").error("this is too short: use 1s or more");
        }
    }
}

impl MakeRoom {
    /// Returns `minPendingTime` or its default.
    pub fn min_pending_time(&self) -> Seconds {
        to_seconds_or(self.min_pending_time, 60)
    }

    /// Returns `maxMoves` or its default.
    pub fn max_moves(&self) -> usize {
        self.max_moves.unwrap_or(8) as usize
    }
}

impl Validate for MakeRoom {
    fn validate(&self, args: &mut Cursor) {
        self.namespaces.validate(args);
    }
}
