//! The nodes that a consolidation frees, and those that it keeps.

use crate::{
    plan::{count_by_name, write_section},
    table::format_count,
};
use planner::KeptNode;
use serde::Serialize;
use simulation::Savings;
use std::io::{self, Write};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavingsRow {
    pub(crate) nodes: usize,
    cores: f64,
    memory_gib: f64,
    monthly_cost: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct KeptNodeRow<'a> {
    node: &'a str,
    reason: &'static str,
    pub(crate) pods: Vec<BlockerRow<'a>>,
}

#[derive(Serialize)]
pub(crate) struct BlockerRow<'a> {
    namespace: &'a str,
    pod: &'a str,
    code: &'static str,
    reason: String,
    remedy: Option<String>,
}

impl From<&Savings> for SavingsRow {
    fn from(Savings { nodes, cores, memory_gib, monthly_cost }: &Savings) -> Self {
        let round = |amount: f64| (amount * 100.0).round() / 100.0;
        Self {
            nodes: nodes.len(),
            cores: round(*cores),
            memory_gib: round(*memory_gib),
            monthly_cost: monthly_cost.map(round),
        }
    }
}

impl SavingsRow {
    /// Returns a text such as `5 nodes, 40 cores, 160 GiB, $1,400 a month`.
    pub(crate) fn format_amounts(&self) -> String {
        let format_cost = |cost: f64| {
            let digits: Vec<_> = format!("{cost:.0}").chars().collect();
            format!(", ${} a month", Vec::from_iter(digits.rchunks(3).rev().map(String::from_iter)).join(","))
        };
        let cost = self.monthly_cost.map(format_cost).unwrap_or_default();
        format!("{}, {:.0} cores, {:.0} GiB{cost}", format_count(self.nodes, "node"), self.cores, self.memory_gib)
    }
}

pub(crate) fn list_kept_rows(kept_nodes: &[KeptNode]) -> Vec<KeptNodeRow<'_>> {
    let mut rows = Vec::new();
    for KeptNode { node, cause, blockers } in kept_nodes {
        let pods = blockers.iter().map(|(pod, reason)| BlockerRow {
            namespace: &pod.key.namespace,
            pod: &pod.key.name,
            code: reason.code(),
            reason: reason.to_string(),
            remedy: reason.describe_remedy(),
        });
        rows.push(KeptNodeRow { node, reason: cause, pods: pods.collect() });
    }
    rows.sort_by_key(|row| (row.pods.is_empty(), row.pods.len(), row.node));
    rows
}

/// Writes a row for each pod that keeps a node, and for each node that stays for another reason.
pub(crate) fn write_kept_nodes(out: &mut dyn Write, kept_nodes: &[KeptNodeRow]) -> io::Result<()> {
    let mut rows = Vec::new();
    for KeptNodeRow { node, reason, pods } in kept_nodes {
        let build_row = |pod: String, reason: &str, remedy: Option<&str>| {
            vec![node.to_string(), pod, reason.to_owned(), remedy.unwrap_or("-").to_owned()]
        };
        rows.extend(pods.is_empty().then(|| build_row("-".to_owned(), &reason.replace("its node", "the node"), None)));
        rows.extend(
            pods.iter()
                .map(|row| build_row(format!("{}/{}", row.namespace, row.pod), &row.reason, row.remedy.as_deref())),
        );
    }
    let totals = count_by_name(kept_nodes.iter().flat_map(|row| &row.pods).map(|pod| pod.code));
    write_section(out, &["KEPT NODE", "POD", "WHY", "TO FREE IT"], rows.into_iter(), &totals)
}
