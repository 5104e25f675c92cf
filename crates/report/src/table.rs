//! Tables for a terminal.

use comfy_table::{Attribute, Cell, ContentArrangement, Table, presets};

/// Wraps the cells to the terminal's width if the output is a terminal.
pub(crate) fn format_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        table.set_header(header);
    } else {
        table.set_header(header.iter().map(|title| Cell::new(title).add_attribute(Attribute::Bold)));
    }
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|text| replace_control_characters(&text))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Prevents text from the cluster from injecting terminal escape sequences.
pub fn replace_control_characters(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub(crate) fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
