//! Formats plans, explanations and simulations as tables, JSON, YAML or HTML.

#![warn(missing_docs)]

mod drain;
mod html;
mod node;
mod plan;
mod pod;
mod recommendation;
mod savings;
mod simulation;
mod table;

pub use drain::DrainReport;
pub use node::NodeReport;
pub use plan::PlanReport;
pub use pod::PodReport;
pub use recommendation::RecommendationReport;
pub use simulation::SimulationReport;
pub use table::replace_control_characters;

use serde::Serialize;
use std::io::{self, Write};

/// The output format of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Tables for a terminal.
    Text,
    /// Indented JSON.
    Json,
    /// YAML, with the same keys as the JSON.
    Yaml,
}

/// The output of a command. Its serialized keys are a stable interface.
pub trait Report: Serialize + Sized {
    /// Writes the report to `out` as [`Format::Text`].
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;

    /// Writes the report to `out` in `format`.
    fn write(&self, format: Format, mut out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => self.write_text(out),
            Format::Json => {
                serde_json::to_writer_pretty(&mut out, self).map_err(io::Error::from).and_then(|()| writeln!(out))
            }
            Format::Yaml => out.write_all(serde_saphyr::to_string(self).map_err(io::Error::other)?.as_bytes()),
        }
    }
}
