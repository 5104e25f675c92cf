//! The first validation pass: checks the YAML tree against the JSON Schema, and reports and removes each invalid value.

use crate::{
    diagnostic::Diagnostics,
    suggest,
    tree::{Node, SourceLocation, Value},
    values,
};
use serde_json::Value as Json;
use std::collections::{HashMap, HashSet};

pub(crate) fn remove_invalid_values(root: &mut Node, schema: &Json, diagnostics: &mut Diagnostics) {
    let mut key_paths = Vec::new();
    collect_key_paths(schema, "", &mut key_paths);
    Checker { key_paths, diagnostics }.check_node(root, schema, false);
}

struct Checker<'a> {
    /// Each key of the format, with a path at which it is valid.
    key_paths: Vec<(&'a str, String)>,
    diagnostics: &'a mut Diagnostics,
}

impl Checker<'_> {
    /// Returns false if `node` must be removed. If `in_args` is true, every unknown key is an error.
    fn check_node(&mut self, node: &mut Node, schema: &Json, in_args: bool) -> bool {
        let mut schema = unwrap_nullable(schema);
        if let Some(variants) = schema["oneOf"].as_array() {
            let Some(variant) = self.select_variant(node, variants, schema["x-open"] == true) else { return false };
            schema = variant;
        }
        if let Err(message) = check_type(node, schema) {
            self.diagnostics.error(&node.location, message);
            return false;
        }
        match &mut node.value {
            Value::Scalar(_) => {}
            Value::Sequence(items) => items.retain_mut(|item| {
                let is_valid = item.is_null() || self.check_node(item, &schema["items"], in_args);
                if !is_valid {
                    node.removed_keys.push(String::new());
                }
                is_valid && !item.is_null()
            }),
            Value::Mapping(entries) => self.check_entries(entries, &mut node.removed_keys, schema, in_args),
        }
        // If a child was removed, an error about the remainder would be spurious.
        match check_value(node, schema) {
            Err(message) if node.removed_keys.is_empty() => self.diagnostics.error(&node.location, message),
            result => return result.is_ok(),
        }
        false
    }

    fn check_entries(
        &mut self,
        entries: &mut Vec<(String, Node)>,
        removed_keys: &mut Vec<String>,
        schema: &Json,
        in_args: bool,
    ) {
        let mut last_lines = HashMap::new();
        entries.reverse();
        entries.retain(|(key, node)| match last_lines.get(key) {
            None => last_lines.insert(key.clone(), node.location.line).is_none(),
            Some(line) => {
                self.diagnostics.warn(&node.location, format!("ignored, because line {line} sets it again"));
                false
            }
        });
        entries.reverse();

        entries.retain_mut(|(key, node)| {
            let value_schema = match schema["properties"].as_object() {
                Some(properties) => properties.get(key),
                None => Some(&schema["additionalProperties"]),
            };
            let Some(value_schema) = value_schema else {
                self.report_unknown_key(key, node, schema, in_args);
                return false;
            };
            let is_valid = node.is_null() || self.check_node(node, value_schema, in_args || key == "args");
            if !is_valid {
                removed_keys.push(key.clone());
            }
            is_valid && !node.is_null()
        });
    }

    /// Selects a plugin's schema by its `name`. If `is_open` is true, an unknown name is only a warning.
    fn select_variant<'s>(&mut self, node: &mut Node, variants: &'s [Json], is_open: bool) -> Option<&'s Json> {
        let names: Vec<_> = variants.iter().filter_map(get_variant_name).collect();
        let Some((name, location)) = node.get("name").and_then(|name| Some((name.text()?, &name.location))) else {
            self.diagnostics.error(&node.location, "expected a plugin's `name`, and its `args` if it has any");
            return None;
        };
        let Some(index) = names.iter().position(|candidate| *candidate == name) else {
            if is_open && suggest::find_nearest(name, names.iter().copied()).is_none() {
                self.diagnostics.warn(location, format!("{name:?} is not modelled, so its arguments are ignored"));
            } else {
                self.diagnostics
                    .error(location, format!("{name:?} is not a plugin: {}", suggest::format_hint(name, &names)));
            }
            return None;
        };
        let args = node.get("args").filter(|args| !args.is_null());
        if args.is_none_or(|args| !matches!(args.value, Value::Mapping(_))) {
            let mut empty_args =
                Node { location: node.location.key("args"), value: Value::Mapping(Vec::new()), ..Node::default() };
            if let Some(args) = args {
                self.diagnostics.error(&args.location, format!("expected a mapping, found {}", format_value(args)));
                empty_args.removed_keys.push(String::new());
            }
            if let Value::Mapping(entries) = &mut node.value {
                entries.retain(|(key, _)| key != "args");
                entries.push(("args".to_owned(), empty_args));
            }
        }
        Some(&variants[index])
    }

    fn report_unknown_key(&mut self, key: &str, Node { location, .. }: &Node, schema: &Json, in_args: bool) {
        if location.path.ends_with(".args.apiVersion") || location.path.ends_with(".args.kind") {
            return;
        }
        let siblings: Vec<&str> = list_keys(schema).collect();
        if let Some(suggestion) = suggest::find_nearest(key, siblings.iter().copied()) {
            self.diagnostics.error(location, format!("unknown key: did you mean `{suggestion}`?"));
        } else if let Some(suggestion) = suggest::find_nearest(key, list_keys(&schema["properties"]["args"])) {
            self.diagnostics.error(location, format!("`{suggestion}` does nothing here: it belongs under `args`"));
        } else if let Some(key_paths) = self.format_valid_paths(key, location) {
            let alternatives = if in_args { format!(". Here, use {}", siblings.join(", ")) } else { String::new() };
            self.diagnostics
                .error(location, format!("this key does nothing here: it belongs at {key_paths}{alternatives}"));
        } else if in_args {
            self.diagnostics.error(location, format!("unknown key: use {}", siblings.join(", ")));
        } else {
            self.diagnostics.warn(location, "unknown key, which is ignored");
        }
    }

    fn format_valid_paths(&self, key: &str, location: &SourceLocation) -> Option<String> {
        const MAX_PATHS_SHOWN: usize = 3;
        // `schedulerConfig` is a separate format, so no key is suggested across its boundary.
        let is_in_scheduler_config = |path: &str| path.starts_with("schedulerConfig.");
        let key_paths = || {
            self.key_paths
                .iter()
                .filter(|(_, path)| is_in_scheduler_config(path) == is_in_scheduler_config(&location.path))
        };
        let suggestion = suggest::find_nearest(key, key_paths().map(|&(key, _)| key))?;
        let paths: Vec<&str> =
            key_paths().filter(|&&(key, _)| key == suggestion).map(|(_, path)| path.as_str()).collect();
        let more = if paths.len() > MAX_PATHS_SHOWN { ", or at a similar path" } else { "" };
        Some(format!("{}{more}", paths[..paths.len().min(MAX_PATHS_SHOWN)].join(" or ")))
    }
}

fn list_keys(schema: &Json) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

fn get_variant_name(variant: &Json) -> Option<&str> {
    variant["properties"]["name"]["const"].as_str()
}

fn unwrap_nullable(schema: &Json) -> &Json {
    schema["anyOf"].get(0).unwrap_or(schema)
}

fn collect_key_paths<'a>(schema: &'a Json, path: &str, key_paths: &mut Vec<(&'a str, String)>) {
    let schema = unwrap_nullable(schema);
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        key_paths.push((key, path.clone()));
        collect_key_paths(inner, &path, key_paths);
    }
    if let Some(items) = schema.get("items") {
        match items["oneOf"].as_array() {
            None => collect_key_paths(items, &format!("{path}[]"), key_paths),
            Some(variants) => {
                for variant in variants {
                    collect_key_paths(
                        variant,
                        &format!("{path}[name={}]", get_variant_name(variant).unwrap_or_default()),
                        key_paths,
                    );
                }
            }
        }
    }
}

fn format_value(node: &Node) -> String {
    match &node.value {
        Value::Scalar(Json::String(text)) => format!("the string {text:?}"),
        Value::Scalar(scalar) => scalar.to_string(),
        Value::Sequence(_) => "a list".to_owned(),
        Value::Mapping(_) => "a mapping".to_owned(),
    }
}

fn check_type(node: &Node, schema: &Json) -> Result<(), String> {
    let types: HashSet<&str> = match &schema["type"] {
        Json::Array(types) => types.iter().filter_map(Json::as_str).collect(),
        Json::String(single_type) => [single_type.as_str()].into(),
        _ => return Ok(()),
    };
    let scalar = |predicate: fn(&Json) -> bool| matches!(&node.value, Value::Scalar(scalar) if predicate(scalar));
    let json_types = [
        ("boolean", "true or false", scalar(Json::is_boolean)),
        ("integer", "an integer", scalar(|number| number.is_i64() || number.is_u64())),
        ("number", "a number", scalar(Json::is_number)),
        ("string", "a string", scalar(Json::is_string)),
        ("array", "a list", matches!(node.value, Value::Sequence(_))),
        ("object", "a mapping", matches!(node.value, Value::Mapping(_))),
    ];
    let expected = || json_types.iter().filter(|(name, ..)| types.contains(name));
    if expected().any(|&(.., matches)| matches) {
        return Ok(());
    }
    let hint = match (types.contains("string"), node.text()) {
        (true, None) if matches!(node.value, Value::Scalar(_)) => {
            values::get_format_hint(schema).unwrap_or(": put it in quotes")
        }
        (false, Some(text)) if text.parse::<Json>().is_ok() => ": remove the quotes",
        _ => values::get_format_hint(schema).unwrap_or_default(),
    };
    let expected: Vec<_> = expected().map(|&(_, description, _)| description).collect();
    Err(format!("expected {}, found {}{hint}", expected.join(" or "), format_value(node)))
}

fn check_value(node: &Node, schema: &Json) -> Result<(), String> {
    if let (Some(choices), Some(text)) = (schema["enum"].as_array(), node.text()) {
        let choices: Vec<_> = choices.iter().filter_map(Json::as_str).collect();
        if !choices.contains(&text) {
            let choices: Vec<_> = choices.into_iter().filter(|choice| !choice.is_empty()).collect();
            return Err(format!("{text:?} is not allowed here: {}", suggest::format_hint(text, &choices)));
        }
    }
    if let Value::Scalar(Json::Number(number)) = &node.value {
        let (minimum, maximum) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
        if minimum.is_some_and(|_| number.as_f64() < minimum) || maximum.is_some_and(|_| number.as_f64() > maximum) {
            return Err(match (minimum, maximum) {
                (Some(minimum), Some(maximum)) => format!("{number} is out of range: use {minimum} to {maximum}"),
                (Some(minimum), None) => format!("{number} is too small: use {minimum} or more"),
                (None, maximum) => format!("{number} is too large: use {} or less", maximum.unwrap_or_default()),
            });
        }
    }
    schema["format"].as_str().map_or(Ok(()), |format| values::check_format(format, || node.to_json()))
}
