use crate::{
    Report, html,
    plan::{PodColumns, count_by_name, serialize_holds, write_section},
    savings::{KeptNodeRow, SavingsRow, list_kept_rows, write_kept_nodes},
    table::{format_count, format_table, replace_control_characters},
};
use planner::{Hold, StrategyRef};
use serde::Serialize;
use simulation::{Figures, Move, MoveResult, NodeUse, Simulation, Verdict};
use std::io::{self, Write};

/// The output of `descheduler simulate`: the cycles and the final state of one cluster under each policy.
#[derive(Serialize)]
pub struct SimulationReport<'a> {
    source: &'a str,
    runs: Vec<Run<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    policy: &'a str,
    /// `None` for a single plan.
    #[serde(rename = "settles")]
    converges: Option<bool>,
    verdict: String,
    #[serde(rename = "fighting")]
    conflicting_strategies: Vec<String>,
    warnings: Vec<String>,
    before: MetricsRow,
    after: MetricsRow,
    savings: SavingsRow,
    #[serde(rename = "keptNodes")]
    kept_nodes: Vec<KeptNodeRow<'a>>,
    cycles: Vec<CycleRow>,
    nodes: Vec<NodeRow<'a>>,
    moves: Vec<MoveRow<'a>>,
    #[serde(serialize_with = "serialize_holds")]
    held: &'a [Hold],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MetricsRow {
    utilization_spread: f64,
    duplicates: usize,
    skew: i64,
    nodes_in_use: usize,
    pods_without_node: usize,
}

#[derive(Serialize)]
struct CycleRow {
    cycle: usize,
    evictions: usize,
    futile: usize,
    held: usize,
    #[serde(flatten)]
    figures: MetricsRow,
}

#[derive(Serialize)]
struct NodeRow<'a> {
    name: &'a str,
    zone: Option<&'a str>,
    before: UsageRow,
    after: UsageRow,
}

#[derive(Serialize)]
struct UsageRow {
    cpu: f64,
    memory: f64,
    pods: i64,
    closed: Option<&'static str>,
}

#[derive(Serialize)]
struct MoveRow<'a> {
    cycle: usize,
    #[serde(flatten)]
    pod_columns: PodColumns<'a>,
    reason: &'a str,
    method: &'static str,
    downtime: bool,
    to: Option<&'a str>,
    outcome: &'static str,
}

fn round_to_tenths(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}

impl From<Figures> for MetricsRow {
    fn from(Figures { utilization_spread, duplicates, skew, nodes_in_use, pods_without_node }: Figures) -> Self {
        Self {
            utilization_spread: round_to_tenths(utilization_spread),
            duplicates,
            skew,
            nodes_in_use,
            pods_without_node,
        }
    }
}

impl MetricsRow {
    const TITLES: [&str; 5] =
        ["utilization spread", "duplicates", "skew beyond maxSkew", "nodes in use", "pods without a node"];

    fn format_cells(&self) -> [String; 5] {
        let Self { utilization_spread, duplicates, skew, nodes_in_use, pods_without_node } = self;
        [
            format!("{utilization_spread:.0} points"),
            duplicates.to_string(),
            skew.to_string(),
            nodes_in_use.to_string(),
            pods_without_node.to_string(),
        ]
    }
}

impl From<&NodeUse> for UsageRow {
    fn from(node: &NodeUse) -> Self {
        Self {
            cpu: round_to_tenths(node.cpu),
            memory: round_to_tenths(node.memory),
            pods: node.pods,
            closed: node.closed,
        }
    }
}

impl<'a> MoveRow<'a> {
    fn new(cycle: usize, pod_move: &'a Move) -> Self {
        let (to, outcome) = match &pod_move.result {
            MoveResult::Placed(node) if pod_move.is_futile() => (Some(&**node), "returned"),
            MoveResult::Placed(node) => (Some(&**node), "placed"),
            MoveResult::Stranded => (None, "stranded"),
            MoveResult::NotReplaced => (None, "not-replaced"),
            MoveResult::Reverted => (None, "reverted"),
        };
        Self {
            cycle,
            pod_columns: PodColumns::new(&pod_move.eviction.pod, &pod_move.eviction.origin),
            reason: &pod_move.eviction.reason,
            method: pod_move.eviction.method.name(),
            downtime: pod_move.eviction.causes_downtime,
            to,
            outcome,
        }
    }
}

impl<'a> Run<'a> {
    fn new(policy: &'a str, simulation: &'a Simulation, notices: &[String]) -> Self {
        let Simulation { before, cycles, after, held, kept_nodes, savings, warnings, verdict } = simulation;
        let format_origin = |origin: &StrategyRef| format!("{} of profile {}", origin.strategy, origin.profile);
        let conflicting_strategies = if let Verdict::NeverConverges(origins) = verdict {
            origins.iter().map(format_origin).collect()
        } else {
            Vec::new()
        };
        let (cycle_count, evictions) = (
            format_count(cycles.len(), "cycle"),
            format_count(cycles.iter().map(|cycle| cycle.moves.len()).sum(), "eviction"),
        );
        let enumerate_cycles = || (1..).zip(cycles);
        Self {
            policy,
            converges: (*verdict != Verdict::OneCycle).then_some(*verdict == Verdict::Converges),
            verdict: match (verdict, &conflicting_strategies[..]) {
                (Verdict::OneCycle, _) => format!("{evictions} and {} held.", held.len()),
                (Verdict::Converges, _) if cycles.is_empty() => "Nothing moves.".to_owned(),
                (Verdict::Converges, _) => format!("It converges after {cycle_count} and {evictions}."),
                (Verdict::Unfinished, _) => {
                    format!("It has not converged after {cycle_count} and {evictions}: try more --cycles.")
                }
                (_, [one]) => format!("It never converges: {one} evicts the same pods again and again."),
                (_, several) => format!("It never converges: {} evict the same pods in turn.", several.join(" and ")),
            },
            conflicting_strategies,
            warnings: notices.iter().cloned().chain(warnings.iter().map(ToString::to_string)).collect(),
            before: before.figures.into(),
            after: after.figures.into(),
            savings: savings.into(),
            kept_nodes: list_kept_rows(kept_nodes),
            cycles: enumerate_cycles()
                .map(|(number, cycle)| CycleRow {
                    cycle: number,
                    evictions: cycle.moves.len(),
                    futile: cycle.moves.iter().filter(|pod_move| pod_move.is_futile()).count(),
                    held: cycle.held,
                    figures: cycle.figures.into(),
                })
                .collect(),
            nodes: (before.nodes.iter().zip(&after.nodes))
                .map(|(before, after)| NodeRow {
                    name: &before.name,
                    zone: before.zone.as_deref(),
                    before: before.into(),
                    after: after.into(),
                })
                .collect(),
            moves: enumerate_cycles()
                .flat_map(|(number, cycle)| cycle.moves.iter().map(move |pod_move| MoveRow::new(number, pod_move)))
                .collect(),
            held,
        }
    }

    fn write_details(&self, out: &mut dyn Write) -> io::Result<()> {
        let format_row = |MoveRow { cycle, pod_columns, method, to, outcome, .. }: &MoveRow| {
            let to = if *outcome == "placed" { to.unwrap_or_default().to_owned() } else { format!("({outcome})") };
            let pod = format!("{}/{}", pod_columns.namespace, pod_columns.pod);
            vec![
                cycle.to_string(),
                pod,
                pod_columns.node.unwrap_or_default().to_owned(),
                to,
                method.to_string(),
                pod_columns.strategy.to_owned(),
            ]
        };
        let totals = count_by_name(self.moves.iter().map(|row| row.pod_columns.strategy));
        write_section(
            out,
            &["CYCLE", "EVICT", "FROM", "TO", "METHOD", "STRATEGY"],
            self.moves.iter().map(format_row),
            &totals,
        )?;
        let format_row =
            |row: &CycleRow| [row.cycle, row.evictions, row.futile, row.held].map(|number| number.to_string()).into();
        write_section(
            out,
            &["CYCLE", "EVICTIONS", "FUTILE", "HELD"],
            self.cycles.iter().map(format_row),
            &Default::default(),
        )?;
        write_kept_nodes(out, &self.kept_nodes)?;
        if self.savings.nodes > 0 {
            writeln!(out, "It frees {}.\n", self.savings.format_amounts())?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", replace_control_characters(warning)))
    }
}

impl<'a> SimulationReport<'a> {
    /// `source` names the cluster. Each of `runs` is a policy's name, its simulation, and the warnings from before it.
    pub fn new(source: &'a str, runs: &'a [(String, Simulation, Vec<String>)]) -> Self {
        Self {
            source,
            runs: runs.iter().map(|(policy, simulation, notices)| Run::new(policy, simulation, notices)).collect(),
        }
    }

    /// Writes the report to `out` as a self-contained HTML page.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        html::write(self, out)
    }
}

impl Report for SimulationReport<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (Some(first), is_comparison) = (self.runs.first(), self.runs.len() > 1) else { return Ok(()) };
        let names: Vec<_> = self
            .runs
            .iter()
            .map(|run| if is_comparison { replace_control_characters(run.policy) } else { "AFTER".to_owned() })
            .collect();
        for (run, name) in self.runs.iter().zip(&names) {
            if is_comparison {
                writeln!(out, "With {name}:\n")?;
            }
            run.write_details(out)?;
        }

        let build_total_row = |title: &str, get_count: fn(&CycleRow) -> usize| {
            let sums = self.runs.iter().map(|run| run.cycles.iter().map(get_count).sum::<usize>().to_string());
            [title.to_owned(), String::new()].into_iter().chain(sums).collect()
        };
        let build_metric_row = |(index, title): (usize, &str)| {
            let states = [&first.before].into_iter().chain(self.runs.iter().map(|run| &run.after));
            [title.to_owned()].into_iter().chain(states.map(|figures| figures.format_cells()[index].clone())).collect()
        };
        let header: Vec<_> = ["", "BEFORE"].into_iter().chain(names.iter().map(String::as_str)).collect();
        let totals =
            [build_total_row("evictions", |row| row.evictions), build_total_row("futile evictions", |row| row.futile)];
        writeln!(
            out,
            "{}\n",
            format_table(&header, MetricsRow::TITLES.into_iter().enumerate().map(build_metric_row).chain(totals))
        )?;
        for (run, name) in self.runs.iter().zip(&names) {
            writeln!(
                out,
                "{}{}",
                if is_comparison { format!("{name}: ") } else { String::new() },
                replace_control_characters(&run.verdict)
            )?;
        }
        Ok(())
    }
}
