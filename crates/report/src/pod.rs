use crate::{
    Report,
    table::{format_count, format_table, replace_control_characters},
};
use planner::{MoveMethod, PodExplanation, Verdict};
use scheduler::Ranking;
use serde::Serialize;
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

/// The explanation of a pod: each strategy's verdict, its protections, and the ranking of nodes for its replacement.
#[derive(Serialize)]
pub struct PodReport<'a> {
    namespace: &'a str,
    pod: &'a str,
    node: Option<&'a str>,
    workload: Option<String>,
    evicted: bool,
    /// `None` unless it is evicted.
    method: Option<&'static str>,
    summary: String,
    strategies: Vec<VerdictRow<'a>>,
    protections: Vec<ProtectionRow<'a>>,
    /// `None` if the pod would get no replacement.
    #[serde(rename = "landing")]
    prediction: Option<PredictionRow<'a>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct VerdictRow<'a> {
    profile: &'a str,
    strategy: &'a str,
    verdict: &'static str,
    reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProtectionRow<'a> {
    profile: &'a str,
    reason: &'static str,
    lifted_by: Option<&'static str>,
}

#[derive(Serialize)]
struct PredictionRow<'a> {
    feasible: usize,
    best: Vec<NodeScoreRow<'a>>,
    refused: Vec<String>,
}

#[derive(Serialize)]
struct NodeScoreRow<'a> {
    node: &'a str,
    chance: Option<f64>,
    total: i64,
    scores: BTreeMap<String, i64>,
}

impl<'a> From<&'a Ranking> for PredictionRow<'a> {
    fn from(ranking: &'a Ranking) -> Self {
        let best = ranking.best.iter().map(|rank| NodeScoreRow {
            node: &rank.node,
            chance: rank.probability,
            total: rank.scores.iter().map(|(_, score)| score).sum(),
            scores: rank.scores.iter().map(|(plugin, score)| (format!("{plugin:?}"), *score)).collect(),
        });
        Self {
            feasible: ranking.feasible,
            best: best.collect(),
            refused: ranking.unschedulable_reasons.format_counts(),
        }
    }
}

impl<'a> PodReport<'a> {
    /// Builds the report. `notices` are warnings from before planning.
    pub fn new(
        PodExplanation { pod, plan, verdicts, protections, ranking }: &'a PodExplanation,
        notices: &[String],
    ) -> Self {
        let eviction = plan.evictions().find(|eviction| eviction.pod.key == pod.key);
        let reservation = plan.taint_additions().find(|taint| taint.beneficiary.as_ref() == Some(&pod.key));
        let summary = match (eviction, reservation, plan.held.iter().find(|hold| hold.pod.key == pod.key)) {
            (Some(eviction), ..) => {
                let to =
                    eviction.destination.as_ref().map(|to| format!(", and its replacement is expected on {}", to.node));
                let consequence = match eviction.method {
                    MoveMethod::Surge => " It moves by surge, so it runs until its replacement is available.",
                    _ if eviction.causes_downtime => " That leaves its workload with no available pod.",
                    MoveMethod::Evict => "",
                };
                format!(
                    "{} evicts it in wave {}{}.{consequence}",
                    eviction.origin.strategy,
                    eviction.wave,
                    to.unwrap_or_default()
                )
            }
            (_, Some(taint), _) => format!("Capacity is freed for it on {}.", taint.node),
            (.., Some(hold)) => format!("It stays, though {} selects it: {}.", hold.origin.strategy, hold.reason),
            _ if pod.surge().is_some() => "It is released for a surge, and waits for its replacement.".to_owned(),
            _ if plan.dry_run_evictions().any(|eviction| eviction.pod.key == pod.key) => {
                "It stays: only a profile with dryRun would evict it.".to_owned()
            }
            _ => "It stays: no strategy selects it.".to_owned(),
        };
        let verdict_rows = verdicts.iter().map(|(origin, verdict)| {
            let (verdict, reason) = match verdict {
                Verdict::Evicts(eviction) => ("evict", eviction.reason.clone()),
                Verdict::Holds { proposal_reason: Some(proposal_reason), block_reason } => {
                    ("hold", format!("{proposal_reason}; but: {block_reason}"))
                }
                Verdict::Holds { proposal_reason: None, block_reason } => ("hold", block_reason.to_string()),
                Verdict::Leaves(skip_reason) => ("leave", skip_reason.clone()),
            };
            VerdictRow { profile: &origin.profile, strategy: origin.strategy, verdict, reason }
        });
        let protections = protections.iter().flat_map(|(profile, protections)| {
            protections.iter().map(|protection| ProtectionRow {
                profile,
                reason: protection.description(),
                lifted_by: protection.lifted_by(),
            })
        });
        Self {
            namespace: &pod.key.namespace,
            pod: &pod.key.name,
            node: pod.node.as_deref(),
            workload: pod.template.workload.as_ref().map(ToString::to_string),
            evicted: eviction.is_some(),
            method: eviction.map(|eviction| eviction.method.name()),
            summary,
            strategies: verdict_rows.collect(),
            protections: protections.collect(),
            prediction: ranking.as_ref().map(PredictionRow::from),
            warnings: crate::plan::list_warnings(plan, notices),
        }
    }
}

impl Report for PodReport<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let workload_suffix = self.workload.as_ref().map(|workload| format!(", of {workload}")).unwrap_or_default();
        let heading = format!("{}/{} on {}{workload_suffix}", self.namespace, self.pod, self.node.unwrap_or("no node"));
        writeln!(out, "{}\n{}\n", replace_control_characters(&heading), replace_control_characters(&self.summary))?;
        let format_row =
            |row: &VerdictRow| [row.strategy, row.profile, row.verdict, &row.reason].map(str::to_owned).into();
        writeln!(
            out,
            "{}\n",
            format_table(&["STRATEGY", "PROFILE", "VERDICT", "WHY"], self.strategies.iter().map(format_row))
        )?;
        let format_row =
            |row: &ProtectionRow| [row.reason, row.profile, row.lifted_by.unwrap_or("-")].map(str::to_owned).into();
        match &self.protections[..] {
            [] => writeln!(out, "No protection applies.\n")?,
            protections => writeln!(
                out,
                "{}\n",
                format_table(
                    &["PROTECTION", "PROFILE", "TO LIFT IT, IN DefaultEvictor"],
                    protections.iter().map(format_row)
                )
            )?,
        }
        match &self.prediction {
            Some(prediction) => prediction.write(if self.node.is_some() { "A replacement" } else { "It" }, out)?,
            None => writeln!(out, "No pod would replace it.")?,
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", replace_control_characters(warning)))
    }
}

impl PredictionRow<'_> {
    fn write(&self, subject: &str, out: &mut dyn Write) -> io::Result<()> {
        let others = if self.refused.is_empty() {
            String::new()
        } else {
            format!(" Of the others, {}.", self.refused.join(", "))
        };
        writeln!(
            out,
            "{subject} would fit {}.{}",
            format_count(self.feasible, "node"),
            replace_control_characters(&others)
        )?;
        let Some(first) = self.best.first() else { return Ok(()) };
        let header: Vec<_> =
            ["NODE", "CHANCE", "SCORE"].into_iter().chain(first.scores.keys().map(String::as_str)).collect();
        let format_row = |row: &NodeScoreRow| {
            let chance = row.chance.map_or("?".to_owned(), |chance| format!("{:.0}%", chance * 100.0));
            [row.node.to_owned(), chance, row.total.to_string()]
                .into_iter()
                .chain(row.scores.values().map(i64::to_string))
                .collect()
        };
        writeln!(out, "{}", format_table(&header, self.best.iter().map(format_row)))
    }
}
