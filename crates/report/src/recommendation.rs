use crate::{
    Report,
    plan::write_section,
    savings::{KeptNodeRow, SavingsRow, list_kept_rows, write_kept_nodes},
    table::{format_count, replace_control_characters},
};
use serde::Serialize;
use simulation::Recommendation;
use std::io::{self, Write};

/// The output of `descheduler recommend`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RecommendationReport<'a> {
    pools: Vec<PoolRow<'a>>,
    strategies: Vec<StrategyRow<'a>>,
    savings: SavingsRow,
    moves: usize,
    moves_with_downtime: usize,
    pending_pods_scheduled: usize,
    /// How many more nodes would be freed if the pods of `blocked_nodes` could move.
    blocked_node_count: usize,
    blocked_nodes: Vec<KeptNodeRow<'a>>,
    warnings: &'a [String],
    policy: &'a str,
}

#[derive(Serialize)]
struct PoolRow<'a> {
    selector: &'a str,
    nodes: usize,
    cpu: f64,
    memory: f64,
    freed: usize,
}

#[derive(Serialize)]
struct StrategyRow<'a> {
    name: &'static str,
    moves: usize,
    purpose: &'a str,
}

impl<'a> RecommendationReport<'a> {
    /// `notices` are the warnings from reading the cluster.
    pub fn new(recommendation: &'a Recommendation, notices: &'a [String]) -> Self {
        let Recommendation { policy_text, strategies, simulation, pools, blocked_node_count, blocked_nodes } =
            recommendation;
        let list_evictions = || simulation.list_moves().map(|pod_move| &pod_move.eviction);
        let pools = pools.iter().map(|(selector, pool)| {
            let [cpu, memory] = pool.percent_sums.map(|sum| (sum / pool.node_count as f64).round());
            PoolRow { selector, nodes: pool.node_count, cpu, memory, freed: pool.freed_count }
        });
        let strategies = strategies.iter().map(|(name, purpose)| StrategyRow {
            name,
            moves: list_evictions().filter(|eviction| eviction.origin.strategy == *name).count(),
            purpose,
        });
        let [before, after] = [&simulation.before, &simulation.after].map(|state| state.figures.pods_without_node);
        Self {
            pools: pools.collect(),
            strategies: strategies.collect(),
            savings: (&simulation.savings).into(),
            moves: list_evictions().count(),
            moves_with_downtime: list_evictions().filter(|eviction| eviction.causes_downtime).count(),
            pending_pods_scheduled: before.saturating_sub(after),
            blocked_node_count: *blocked_node_count,
            blocked_nodes: list_kept_rows(blocked_nodes),
            warnings: notices,
            policy: policy_text,
        }
    }

    fn format_gain(&self) -> String {
        let parts = [
            (self.savings.nodes > 0).then(|| format!("frees {}", self.savings.format_amounts())),
            (self.pending_pods_scheduled > 0)
                .then(|| format!("schedules {}", format_count(self.pending_pods_scheduled, "pending pod"))),
            Some(format!("takes {}", format_count(self.moves, "move"))),
        ];
        let downtime = match self.moves_with_downtime {
            0 => "no downtime".to_owned(),
            count => format!("{count} with downtime"),
        };
        format!("The recommended policy {}, {downtime}.", Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }
}

impl Report for RecommendationReport<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let format_pool = |&PoolRow { selector, nodes, cpu, memory, freed }: &PoolRow| {
            let name = if selector.is_empty() { "(no pool label)" } else { selector };
            vec![name.to_owned(), nodes.to_string(), format!("{cpu}%"), format!("{memory}%"), freed.to_string()]
        };
        write_section(
            out,
            &["POOL", "NODES", "CPU", "MEMORY", "FREED"],
            self.pools.iter().map(format_pool),
            &Default::default(),
        )?;
        let format_strategy =
            |row: &StrategyRow| vec![row.name.to_owned(), row.moves.to_string(), row.purpose.to_owned()];
        write_section(
            out,
            &["STRATEGY", "MOVES", "WHY"],
            self.strategies.iter().map(format_strategy),
            &Default::default(),
        )?;
        write_kept_nodes(out, &self.blocked_nodes)?;
        for warning in self.warnings {
            writeln!(out, "warning: {}", replace_control_characters(warning))?;
        }
        match self.strategies.is_empty() {
            true => writeln!(out, "There is nothing to do: no simulated policy improves this cluster.")?,
            false => writeln!(out, "{}", self.format_gain())?,
        }
        if self.blocked_node_count > 0 {
            let pods = format_count(self.blocked_nodes.iter().map(|row| row.pods.len()).sum(), "pod");
            writeln!(
                out,
                "Moving the {pods} above would free {}.",
                format_count(self.blocked_node_count, "more node")
            )?;
        }
        Ok(())
    }
}
