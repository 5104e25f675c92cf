//! Checks the docs against the binary. With `UPDATE_DOCS=1`, rewrites the generated parts.

use crate::*;
use serde_json::Value;
use std::{fmt::Write as _, fs, path::PathBuf};

const MARKER: &str = "<!-- The rest of this page is generated from the code. -->\n";

fn assert_up_to_date(path: &PathBuf, text: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, text).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == text, "{path:?} is out of date: run the tests with UPDATE_DOCS=1");
}

fn build_command_reference() -> String {
    let commands = [
        "",
        "plan",
        "explain",
        "simulate",
        "snapshot",
        "drain",
        "cleanup",
        "validate",
        "policy convert",
        "completions",
    ];
    let format_section = |command| {
        format!(
            "\n### {}\n\n```text\n{}```\n",
            format!("descheduler {command}").trim(),
            run(&format!("{command} -h")).stdout
        )
    };
    commands.map(format_section).concat()
}

/// Appends a row for each key of `schema`, without descending into types that Kubernetes defines.
fn append_rows(schema: &Value, prefix: &str, table: &mut String) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let (item, path) = (property.get("items").unwrap_or(property), format!("{prefix}{key}"));
        let choices = item["enum"].as_array().map(|values| {
            values.iter().filter_map(Value::as_str).filter(|value| !value.is_empty()).collect::<Vec<_>>().join(", ")
        });
        let kind = match (item["format"].as_str(), item["type"][0].as_str()) {
            (Some("go-duration"), _) => "duration",
            (Some(format @ ("selector" | "label-selector" | "count-or-percent")), _) => format,
            (_, Some("object") | None) => "mapping",
            (_, Some(kind)) => kind,
        };
        let (list, description) = (
            if property.get("items").is_some() { "list of " } else { "" },
            property["description"].as_str().unwrap_or_default(),
        );
        let is_kubernetes_type = kind == "label-selector" || ["plugins", "schedulerConfig"].contains(&key.as_str());
        if is_kubernetes_type || item.get("properties").is_none() || !description.is_empty() {
            writeln!(
                table,
                "| `{path}` | {list}{} | {} |",
                choices.as_deref().unwrap_or(kind),
                description.replace('\n', " ")
            )
            .unwrap();
        }
        if !is_kubernetes_type {
            append_rows(item, &format!("{path}{}.", if list.is_empty() { "" } else { "[]" }), table);
        }
    }
}

fn build_policy_reference() -> String {
    let schema: Value = serde_json::from_str(&run("policy schema").stdout).unwrap();
    let format_section = |title: &str, schema: &Value| {
        let description = schema["description"].as_str().map(|text| format!("{}\n\n", text.replace('\n', " ")));
        let mut text =
            format!("\n## {title}\n\n{}| Key | Value | Meaning |\n|---|---|---|\n", description.unwrap_or_default());
        append_rows(schema, "", &mut text);
        text
    };
    let plugins =
        schema.pointer("/properties/profiles/items/properties/pluginConfig/items/oneOf").unwrap().as_array().unwrap();
    let format_plugin = |plugin: &Value| {
        format_section(plugin["properties"]["name"]["const"].as_str().unwrap(), &plugin["properties"]["args"])
    };
    format_section("Top level and profiles", &schema) + &plugins.iter().map(format_plugin).collect::<String>()
}

/// Validates each policy, and returns the page with the current output of each console example.
fn run_examples(page: &str) -> String {
    let rerun = |(index, part): (usize, &str)| match part.split_once('\n').filter(|_| index % 2 == 1) {
        Some(("yaml", policy)) => {
            let output = run_with_stdin(policy, "validate --policy-config-file /dev/stdin");
            assert_eq!((output.code, &*output.stderr), (Some(0), ""), "{policy}");
            part.to_owned()
        }
        Some(("console", session)) => {
            let commands = session.lines().filter_map(|line| line.strip_prefix("$ descheduler "));
            commands
                .fold("console\n".to_owned(), |text, args| format!("{text}$ descheduler {args}\n{}", run(args).stdout))
        }
        _ => part.to_owned(),
    };
    page.split("```").enumerate().map(rerun).collect::<Vec<_>>().join("```")
}

#[test]
fn references_and_examples_are_current() {
    let pages = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    for path in pages
        .chain([format!("{ROOT}/README.md").into()])
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
    {
        let page = run_examples(&fs::read_to_string(&path).unwrap());
        let page = match page.split_once(MARKER) {
            Some((preamble, _)) if path.ends_with("policy.md") => {
                format!("{preamble}{MARKER}{}", build_policy_reference())
            }
            Some((preamble, _)) => format!("{preamble}{MARKER}{}", build_command_reference()),
            None => page,
        };
        assert_up_to_date(&path, &page);
    }
}

#[test]
fn no_documented_upgrade_discards_values() {
    let pages = ["README.md", "CHANGELOG.md", "docs/install.md", "docs/migrating.md", "docs/operating.md"];
    let text = pages.map(|page| fs::read_to_string(format!("{ROOT}/{page}")).unwrap()).concat();
    let upgrades: Vec<_> = text.lines().filter(|line| line.starts_with("helm upgrade")).collect();

    assert!(!upgrades.is_empty() && upgrades.iter().all(|line| line.contains("reuse-values")), "{upgrades:#?}");
}
