use crate::{
    Report,
    plan::{format_move, format_node, serialize_evictions, serialize_holds},
    table::{format_count, format_table, replace_control_characters},
};
use planner::{BlockReason, DrainPlan, Eviction, Hold, MoveMethod, PodProtection};
use serde::Serialize;
use std::io::{self, Write};

/// The plan of `descheduler drain`. Its tables are never shortened.
#[derive(Serialize)]
pub struct DrainReport<'a> {
    #[serde(serialize_with = "serialize_evictions")]
    evictions: Vec<&'a Eviction>,
    #[serde(serialize_with = "serialize_holds")]
    held: &'a [Hold],
    #[serde(serialize_with = "serialize_holds")]
    awaited: &'a [Hold],
    warnings: &'a [String],
}

impl<'a> DrainReport<'a> {
    /// Builds the report. `notices` are warnings from before planning.
    pub fn new(DrainPlan { plan, awaited }: &'a DrainPlan, notices: &'a [String]) -> Self {
        Self { evictions: plan.evictions().collect(), held: &plan.held, awaited, warnings: notices }
    }

    /// Writes a table of pods that cannot move, each with its cause and the flag that overrides it.
    pub fn write_held_pods(held: &[Hold], out: &mut dyn Write) -> io::Result<()> {
        let format_row = |Hold { pod, reason, .. }: &Hold| {
            vec![pod.key.to_string(), format_node(pod), list_overriding_flags(reason).join(" "), reason.to_string()]
        };
        write_table(out, &["CANNOT MOVE", "ON", "OVERRIDE", "WHY"], held.iter().map(format_row))
    }
}

fn list_overriding_flags(reason: &BlockReason) -> Vec<&'static str> {
    let get_flag = |protection| match protection {
        PodProtection::NoOwner => Some("--force"),
        PodProtection::LocalStorage => Some("--delete-emptydir-data"),
        _ => None,
    };
    match reason {
        BlockReason::Protected(protections) => protections.iter().filter_map(get_flag).collect(),
        BlockReason::CannotSurge(reason, _) => list_overriding_flags(reason),
        BlockReason::NoController => vec!["--force"],
        BlockReason::LastReplica | BlockReason::SharedClaim(_) => vec!["--allow-downtime"],
        BlockReason::RunsToCompletion => vec!["--wait-for-completion or --allow-lost-work"],
        BlockReason::SafeToEvictOnCompletion => vec!["--wait-for-completion"],
        BlockReason::GangMember => vec!["--allow-lost-work"],
        _ => Vec::new(),
    }
}

fn write_table(
    out: &mut dyn Write,
    header: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) -> io::Result<()> {
    if rows.len() == 0 { Ok(()) } else { writeln!(out, "{}\n", format_table(header, rows)) }
}

impl Report for DrainReport<'_> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        write_table(out, &["MOVE", "FROM", "TO", "METHOD", "WAVE"], self.evictions.iter().copied().map(format_move))?;
        let format_row = |Hold { pod, .. }: &Hold| vec![pod.key.to_string(), format_node(pod)];
        write_table(out, &["WAIT FOR COMPLETION", "ON"], self.awaited.iter().map(format_row))?;
        Self::write_held_pods(self.held, out)?;
        for warning in self.warnings {
            writeln!(out, "warning: {}", replace_control_characters(warning))?;
        }
        let surge_count = self.evictions.iter().filter(|eviction| eviction.method == MoveMethod::Surge).count();
        let (move_count, held_count) =
            (format_count(self.evictions.len(), "move"), format_count(self.held.len(), "pod"));
        writeln!(out, "{move_count} ({surge_count} by surge), and {held_count} that cannot move.")
    }
}
