use crate::{
    Report,
    plan::{count_by_name, list_warnings, serialize_evictions, serialize_holds, write_section},
    table::{format_count, format_table, replace_control_characters},
};
use cluster::{Cluster, Resource};
use planner::{Eviction, Hold, NodeExplanation};
use serde::Serialize;
use std::io::{self, Write};

/// The explanation of a node: its usage, its planned evictions, and the pods that block a drain.
#[derive(Serialize)]
pub struct NodeReport<'a> {
    node: &'a str,
    /// Why the node accepts no pods, or `None` if it does.
    #[serde(rename = "closed")]
    unavailable_reason: Option<&'static str>,
    taints: Vec<String>,
    usage: Vec<UsageRow>,
    classes: Vec<ClassRow<'a>>,
    #[serde(serialize_with = "serialize_evictions")]
    evictions: Vec<&'a Eviction>,
    /// The number of pods that a drain would have to move.
    #[serde(rename = "tenants")]
    reschedulable_count: usize,
    #[serde(serialize_with = "serialize_holds")]
    blockers: &'a [Hold],
    /// Whether an annotation prevents the autoscaler from removing the node.
    #[serde(rename = "kept")]
    is_scale_down_disabled: bool,
    warnings: Vec<String>,
}

/// In millicores for CPU, and in whole units for the rest.
#[derive(Serialize)]
struct UsageRow {
    resource: String,
    allocatable: i64,
    requested: i64,
    measured: Option<i64>,
}

#[derive(Serialize)]
struct ClassRow<'a> {
    profile: &'a str,
    strategy: &'a str,
    class: &'static str,
}

impl<'a> NodeReport<'a> {
    /// Builds the report. `cluster` supplies the measured usage, and `notices` are warnings from before planning.
    pub fn new(
        NodeExplanation { node, requested, plan, reschedulable_count, blockers }: &'a NodeExplanation,
        cluster: &Cluster,
        notices: &[String],
    ) -> Self {
        let measured = cluster.node_usage.get(&node.key).and_then(|usage| usage.used.as_ref());
        let usage = node.allocatable.iter().map(|(resource, allocatable)| UsageRow {
            resource: resource.to_string(),
            allocatable,
            requested: requested.get(&resource),
            measured: measured.filter(|_| resource != Resource::Pods).and_then(|used| used.get_if_present(&resource)),
        });
        let classes = plan.classes.iter().map(|classes| ClassRow {
            profile: &classes.origin.profile,
            strategy: classes.origin.strategy,
            class: match () {
                () if classes.underutilized.contains(&node.name) => "underutilized",
                () if classes.overutilized.contains(&node.name) => "overutilized",
                () => "other",
            },
        });
        Self {
            node: &node.name,
            unavailable_reason: node.get_unavailable_reason(),
            taints: node.taints.iter().map(ToString::to_string).collect(),
            usage: usage.collect(),
            classes: classes.collect(),
            evictions: plan.evictions().filter(|eviction| eviction.pod.node.as_ref() == Some(&node.name)).collect(),
            reschedulable_count: *reschedulable_count,
            blockers,
            is_scale_down_disabled: node.is_scale_down_disabled,
            warnings: list_warnings(plan, notices),
        }
    }
}

impl UsageRow {
    fn format_cells(&self) -> Vec<String> {
        let format_amount = |amount: i64| match &*self.resource {
            "cpu" => format!("{}", amount as f64 / 1000.0),
            _ if self.allocatable >= 1 << 20 => format!("{:.1}Gi", amount as f64 / f64::from(1 << 30)),
            _ => amount.to_string(),
        };
        let format_with_percentage =
            |used: i64| format!("{} ({:.0}%)", format_amount(used), 100.0 * used as f64 / self.allocatable as f64);
        vec![
            self.resource.clone(),
            format_amount(self.allocatable),
            format_with_percentage(self.requested),
            self.measured.map_or("-".to_owned(), format_with_percentage),
        ]
    }
}

impl Report for NodeReport<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let attributes = self
            .unavailable_reason
            .into_iter()
            .map(str::to_owned)
            .chain(self.taints.iter().map(|taint| format!("tainted {taint}")));
        let heading: Vec<_> = [format!("node {}", self.node)].into_iter().chain(attributes).collect();
        writeln!(out, "{}\n", replace_control_characters(&heading.join(", ")))?;
        writeln!(
            out,
            "{}\n",
            format_table(
                &["RESOURCE", "ALLOCATABLE", "REQUESTED", "MEASURED"],
                self.usage.iter().map(UsageRow::format_cells)
            )
        )?;
        let format_row = |row: &ClassRow| [row.strategy, row.profile, row.class].map(str::to_owned).into();
        write_section(
            out,
            &["STRATEGY", "PROFILE", "CLASS"],
            self.classes.iter().map(format_row),
            &Default::default(),
        )?;
        let format_row = |eviction: &Eviction| {
            vec![eviction.pod.key.to_string(), eviction.origin.strategy.to_owned(), eviction.reason.clone()]
        };
        let totals = count_by_name(self.evictions.iter().map(|eviction| eviction.origin.strategy));
        write_section(out, &["EVICT", "STRATEGY", "WHY"], self.evictions.iter().copied().map(format_row), &totals)?;
        let format_row = |hold: &Hold| vec![hold.pod.key.to_string(), hold.reason.to_string()];
        let totals = count_by_name(self.blockers.iter().map(|hold| hold.reason.code()));
        write_section(out, &["CANNOT MOVE", "WHY NOT"], self.blockers.iter().map(format_row), &totals)?;

        match (self.reschedulable_count, self.blockers.len()) {
            (0, _) => writeln!(out, "It is empty, but for any DaemonSet and static pods.")?,
            (pods, 0) => writeln!(out, "It could be drained by moving {}.", format_count(pods, "pod"))?,
            (pods, blockers) => {
                writeln!(out, "It cannot be drained: {blockers} of its {} cannot move.", format_count(pods, "pod"))?
            }
        }
        if self.is_scale_down_disabled {
            writeln!(out, "An annotation tells the autoscaler to keep it.")?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", replace_control_characters(warning)))
    }
}
