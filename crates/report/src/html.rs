//! A self-contained HTML page. Its script renders the report's JSON as text nodes, never as markup.

use std::io::{self, Write};

const PAGE: &str = include_str!("../page/page.html");
const STYLE: &str = include_str!("../page/page.css");
const SCRIPT: &str = concat!(include_str!("../page/savings.js"), include_str!("../page/page.js"));

pub(crate) fn write(report: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    // In JSON a `<` occurs only within a string, where this escape keeps it from ending the script element.
    let data = serde_json::to_string(report)?.replace('<', "\\u003c");
    let page = PAGE.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
    out.write_all(page.replacen("/* data */", &data, 1).as_bytes())
}
