use crate::{
    Report,
    savings::{KeptNodeRow, SavingsRow, list_kept_rows, write_kept_nodes},
    table::{format_count, format_table, replace_control_characters},
};
use cluster::{Cluster, Pod, TaintPurpose};
use planner::{Eviction, Hold, Plan, StrategyRef};
use serde::{Serialize, Serializer};
use simulation::Savings;
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

/// A table shows at most this many rows, and counts the rest.
const MAX_ROW_COUNT: usize = 50;

/// The output of `descheduler plan`: taints, evictions, holds and warnings.
#[derive(Serialize)]
pub struct PlanReport<'a> {
    #[serde(serialize_with = "serialize_evictions")]
    evictions: Vec<&'a Eviction>,
    /// The evictions of the profiles with `dryRun`.
    #[serde(serialize_with = "serialize_evictions", rename = "dryRunEvictions")]
    dry_run_evictions: Vec<&'a Eviction>,
    #[serde(serialize_with = "serialize_holds")]
    held: &'a [Hold],
    #[serde(rename = "fences")]
    taints: Vec<TaintRow<'a>>,
    savings: SavingsRow,
    #[serde(rename = "keptNodes")]
    kept_nodes: Vec<KeptNodeRow<'a>>,
    warnings: Vec<String>,
    summary: Summary,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    nodes: usize,
    pods: usize,
    evictions: usize,
    evictions_with_downtime: usize,
    held: usize,
    waves: u32,
    evictions_by_strategy: BTreeMap<&'static str, usize>,
    held_by_code: BTreeMap<&'static str, usize>,
}

#[derive(Serialize)]
struct TaintRow<'a> {
    node: &'a str,
    action: &'static str,
    reason: String,
}

#[derive(Serialize)]
pub(crate) struct PodColumns<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) pod: &'a str,
    pub(crate) node: Option<&'a str>,
    profile: &'a str,
    pub(crate) strategy: &'static str,
}

impl<'a> PodColumns<'a> {
    pub(crate) fn new(pod: &'a Pod, origin: &'a StrategyRef) -> Self {
        let (profile, strategy) = (&*origin.profile, origin.strategy);
        Self { namespace: &pod.key.namespace, pod: &pod.key.name, node: pod.node.as_deref(), profile, strategy }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EvictionRow<'a> {
    #[serde(flatten)]
    pod_columns: PodColumns<'a>,
    reason: &'a str,
    method: &'static str,
    wave: u32,
    downtime: bool,
    destination: Option<&'a str>,
    nominated: bool,
    #[serde(rename = "chance")]
    probability: Option<f64>,
    #[serde(rename = "chanceOfHelping")]
    success_probability: Option<f64>,
}

#[derive(Serialize)]
struct HoldRow<'a> {
    #[serde(flatten)]
    pod_columns: PodColumns<'a>,
    reason: String,
    code: &'static str,
}

pub(crate) fn serialize_evictions<S: Serializer>(evictions: &[&Eviction], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(evictions.iter().map(|eviction| {
        let destination = eviction.destination.as_ref();
        let probabilities = destination.and_then(|destination| destination.probabilities);
        let round_probability = |probability: f64| (probability * 1e4).round() / 1e4;
        EvictionRow {
            pod_columns: PodColumns::new(&eviction.pod, &eviction.origin),
            reason: &eviction.reason,
            method: eviction.method.name(),
            wave: eviction.wave,
            downtime: eviction.causes_downtime,
            destination: destination.map(|destination| &*destination.node),
            nominated: destination.is_some_and(|destination| destination.is_nominated),
            probability: probabilities.map(|probabilities| round_probability(probabilities.of_destination)),
            success_probability: probabilities.map(|probabilities| round_probability(probabilities.of_success)),
        }
    }))
}

pub(crate) fn serialize_holds<S: Serializer>(holds: &[Hold], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(holds.iter().map(|Hold { pod, origin, reason }| HoldRow {
        pod_columns: PodColumns::new(pod, origin),
        reason: reason.to_string(),
        code: reason.code(),
    }))
}

/// Returns `notices`, the warnings from before planning, followed by the plan's warnings.
pub(crate) fn list_warnings(plan: &Plan, notices: &[String]) -> Vec<String> {
    notices.iter().cloned().chain(plan.warnings.iter().map(ToString::to_string)).collect()
}

fn list_taint_rows(plan: &Plan) -> Vec<TaintRow<'_>> {
    let removals = plan.taint_removals.iter().map(|removal| TaintRow {
        node: &removal.node,
        action: "lift",
        reason: removal.cause.to_string(),
    });
    let mut additions: Vec<_> = plan.taint_additions().collect();
    additions.sort_by_key(|taint| taint.purpose == TaintPurpose::Avoid);
    let additions = additions.into_iter().map(|taint| {
        let (action, reason) = match (&taint.beneficiary, taint.purpose) {
            (Some(pod), _) => ("fence", format!("capacity is freed for {pod}")),
            (_, TaintPurpose::Avoid) => ("avoid", "replacements are to go elsewhere".to_owned()),
            _ => ("fence", "it is being drained".to_owned()),
        };
        TaintRow { node: &taint.node, action, reason }
    });
    removals.chain(additions).collect()
}

pub(crate) fn count_by_name(names: impl Iterator<Item = &'static str>) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

impl<'a> PlanReport<'a> {
    /// Builds the report of `plan` for `cluster`. `notices` are warnings from before planning.
    pub fn new(plan: &'a Plan, cluster: &Cluster, savings: &Savings, notices: &[String]) -> Self {
        Self {
            evictions: plan.evictions().collect(),
            held: &plan.held,
            dry_run_evictions: plan.dry_run_evictions().collect(),
            taints: list_taint_rows(plan),
            savings: savings.into(),
            kept_nodes: list_kept_rows(&plan.kept_nodes),
            warnings: list_warnings(plan, notices),
            summary: Summary {
                nodes: cluster.nodes.iter().len(),
                pods: cluster.pods.iter().len(),
                evictions: plan.evictions().count(),
                evictions_with_downtime: plan.evictions().filter(|eviction| eviction.causes_downtime).count(),
                held: plan.held.len(),
                waves: plan.evictions().map(|eviction| eviction.wave).max().unwrap_or(0),
                evictions_by_strategy: count_by_name(plan.evictions().map(|eviction| eviction.origin.strategy)),
                held_by_code: count_by_name(plan.held.iter().map(|hold| hold.reason.code())),
            },
        }
    }
}

impl Report for PlanReport<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let format_hold = |Hold { pod, origin, reason }: &Hold| {
            vec![pod.key.to_string(), format_node(pod), origin.strategy.to_owned(), reason.to_string()]
        };
        let Summary { nodes, pods, evictions, held, waves, held_by_code, .. } = &self.summary;
        let format_taint = |row: &TaintRow| vec![row.node.to_owned(), row.action.to_owned(), row.reason.clone()];
        write_section(
            out,
            &["NODE", "TAINT", "WHY"],
            self.taints.iter().map(format_taint),
            &count_by_name(self.taints.iter().map(|row| row.action)),
        )?;
        for (title, evictions) in [("EVICT", &self.evictions), ("ONLY IN A DRY RUN", &self.dry_run_evictions)] {
            let totals = count_by_name(evictions.iter().map(|eviction| eviction.origin.strategy));
            let format_row = |eviction: &&Eviction| {
                [format_move(eviction), vec![eviction.origin.strategy.to_owned(), eviction.reason.clone()]].concat()
            };
            let header = [title, "FROM", "TO", "METHOD", "WAVE", "STRATEGY", "WHY"];
            write_section(out, &header, evictions.iter().map(format_row), &totals)?;
        }
        write_section(out, &["HOLD", "ON", "WANTED BY", "WHY NOT"], self.held.iter().map(format_hold), held_by_code)?;
        write_kept_nodes(out, &self.kept_nodes)?;
        if self.savings.nodes > 0 {
            writeln!(out, "It frees {}.", self.savings.format_amounts())?;
        }
        for warning in &self.warnings {
            writeln!(out, "warning: {}", replace_control_characters(warning))?;
        }
        let waves = if *waves > 1 { format!(" in {waves} waves") } else { String::new() };
        let downtime = match self.summary.evictions_with_downtime {
            0 => String::new(),
            count => format!(" ({count} with downtime)"),
        };
        writeln!(
            out,
            "{}{downtime}{waves} and {held} held, of {} on {}.",
            format_count(*evictions, "eviction"),
            format_count(*pods, "pod"),
            format_count(*nodes, "node")
        )
    }
}

pub(crate) fn format_node(pod: &Pod) -> String {
    pod.node.as_deref().unwrap_or_default().to_owned()
}

/// Returns the cells for the pod, both nodes, the method and the wave.
pub(crate) fn format_move(Eviction { pod, method, destination, wave, causes_downtime, .. }: &Eviction) -> Vec<String> {
    let to = destination.as_ref().map_or("-".to_owned(), |destination| match destination.probabilities {
        _ if destination.is_nominated => format!("{} (nominated)", destination.node),
        Some(probabilities) => {
            format!("{} ({:.0}%)", destination.node, (probabilities.of_destination * 100.0).max(1.0))
        }
        None => destination.node.to_string(),
    });
    let name = format!("{}{}", pod.key, if *causes_downtime { " (downtime)" } else { "" });
    vec![name, format_node(pod), to, method.name().to_owned(), wave.to_string()]
}

pub(crate) fn write_section(
    out: &mut dyn Write,
    header: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    totals: &BTreeMap<&str, usize>,
) -> io::Result<()> {
    let row_count = rows.len();
    if row_count == 0 {
        return Ok(());
    }
    writeln!(out, "{}", format_table(header, rows.take(MAX_ROW_COUNT)))?;
    if row_count > MAX_ROW_COUNT {
        let totals: Vec<_> = totals.iter().map(|(name, count)| format!("{count} {name}")).collect();
        let totals = if totals.is_empty() { String::new() } else { format!(" In all: {}.", totals.join(", ")) };
        writeln!(out, "... and {} more, which -o json lists.{totals}", row_count - MAX_ROW_COUNT)?;
    }
    writeln!(out)
}
