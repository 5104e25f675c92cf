//! Finds the policy in a file, which may hold other manifests too, or the ConfigMap that carries it.

use crate::{
    diagnostic::Diagnostics,
    tree::{Node, SourceLocation},
};
use serde_saphyr::{DuplicateKeyPolicy, UserMessageFormatter};

pub(crate) const API_VERSION: &str = "descheduler/v1alpha2";
pub(crate) const OLD_API_VERSION: &str = "descheduler/v1alpha1";
const KIND: &str = "DeschedulerPolicy";

/// Returns the one policy document in `text`, if it has the expected `api_version`.
pub(crate) fn find_policy(text: &str, api_version: &str, diagnostics: &mut Diagnostics) -> Option<Node> {
    let (mut policies, mut others) = (Vec::new(), Vec::new());
    for document in parse_documents(text, 0, diagnostics)? {
        match get_kind(&document) {
            Some(KIND) => policies.push(document),
            Some("ConfigMap") if list_embedded_policies(&document).next().is_some() => {
                for (line, text) in list_embedded_policies(&document) {
                    policies.extend(parse_documents(text, line, diagnostics)?);
                }
            }
            _ => others.push(document),
        }
    }
    if let [first, second, ..] = &policies[..] {
        let message = format!("a second policy, after the one on line {}: merge their profiles", first.location.line);
        diagnostics.error(&second.location, message);
        return None;
    }
    let Some(document) = policies.pop().or(others.into_iter().next()) else {
        diagnostics.error(
            &SourceLocation::default(),
            format!("the file is empty: a policy starts with `apiVersion: {API_VERSION}`"),
        );
        return None;
    };
    has_policy_header(&document, api_version, diagnostics).then_some(document)
}

fn get_kind(document: &Node) -> Option<&str> {
    document.get("kind")?.text()
}

/// Returns the text of each policy in a ConfigMap, with the line of its key.
fn list_embedded_policies(config_map: &Node) -> impl Iterator<Item = (u64, &str)> {
    let files = config_map.get("data").map_or(&[][..], Node::entries);
    files.iter().filter_map(|(_, file)| Some((file.location.line, file.text().filter(|text| text.contains(KIND))?)))
}

fn parse_documents(text: &str, line_offset: u64, diagnostics: &mut Diagnostics) -> Option<Vec<Node>> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! { max_nodes: 200_000, enforce_alias_anchor_ratio: false },
    };
    match serde_saphyr::from_multiple_with_options::<Node>(text, options) {
        Ok(mut documents) => {
            documents.retain(|document| !document.is_null());
            for document in &mut documents {
                document.assign_locations(String::new(), line_offset);
            }
            Some(documents)
        }
        Err(error) => {
            let (line, column) =
                error.location().map_or((0, 0), |location| (location.line() + line_offset, location.column()));
            let message = format!("cannot read the YAML: {}", error.render_with_formatter(&UserMessageFormatter));
            diagnostics.error(&SourceLocation { line, column, path: String::new() }, message);
            None
        }
    }
}

fn has_policy_header(document: &Node, api_version: &str, diagnostics: &mut Diagnostics) -> bool {
    let mut is_valid = true;
    for (key, expected) in [("apiVersion", api_version), ("kind", KIND)] {
        let found = document.get(key);
        let message = match found.and_then(Node::text) {
            Some(text) if text == expected => continue,
            Some(OLD_API_VERSION) => {
                "v1alpha1 is no longer read: `descheduler policy convert` turns it into v1alpha2".to_owned()
            }
            Some(text) => format!("expected {expected}, found {text:?}"),
            None => format!("a policy is a mapping with `{key}: {expected}`"),
        };
        diagnostics.error(&found.map_or_else(|| document.location.key(key), |node| node.location.clone()), message);
        is_valid = false;
    }
    is_valid
}
